"""Model files, and the plain form of a fitted model that pickles hold too. docs/model-format.md describes both."""
