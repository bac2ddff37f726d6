"""Breiman's proximity tools: which rows are alike, which are odd, a map of them, and their missing values."""

from quickwood.proximity.embedding import Embedding, embed
from quickwood.proximity.imputer import ForestImputer
from quickwood.proximity.outliers import outlier_scores
from quickwood.proximity.pairs import proximity
from quickwood.proximity.unsupervised import UnsupervisedForest

__all__ = ["Embedding", "ForestImputer", "UnsupervisedForest", "embed", "outlier_scores", "proximity"]
