"""Prediction: from a `Forest` and a matrix to leaves and their values."""
