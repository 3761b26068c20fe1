"""Datasets, and the reading of a user's files into them."""
