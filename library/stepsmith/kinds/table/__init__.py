"""Fit a new group of a table, such as a store or a sensor, from a few of its rows."""
