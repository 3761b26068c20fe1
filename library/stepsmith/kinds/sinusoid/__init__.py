"""Fit a sine wave from a few points. This is the smallest kind, and the one to imitate."""
