"""From a source to the batches of training: the split, samplers, prefetch, augmentation and the feature cache."""
