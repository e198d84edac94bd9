"""The training loop, its step, optimizer and checkpoint, several processes, and fine-tuning."""
