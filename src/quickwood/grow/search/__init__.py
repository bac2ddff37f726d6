"""Finds the best cut of one column of keys in one node."""
