"""Model files and pickles. docs/model-format.md describes both."""

from quickwood.store.model_file import load as load
