"""Scoring φ, tuning the baselines, and the result document that compares them."""
