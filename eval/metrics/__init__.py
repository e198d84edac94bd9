"""Scores of single neurons: arrays in, numbers out. The other metrics are in ``discnn.metrics``."""
