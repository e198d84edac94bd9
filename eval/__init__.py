"""Experiments, scores and reports."""
