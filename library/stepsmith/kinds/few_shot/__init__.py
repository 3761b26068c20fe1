"""Classify new classes of images from a few examples."""
