"""Datasets, and the one path from an image to a network's input."""
