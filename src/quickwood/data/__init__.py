"""Turns what users have (arrays, frames, dicts, sparse matrices) into the engine's `Matrix`."""
