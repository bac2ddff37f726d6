"""Forests that tune themselves."""
