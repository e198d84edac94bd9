"""Rotations estimated from the images themselves."""
