"""Explains a fitted forest: importances, out-of-bag diagnostics, SHAP values, partial dependence and rules."""

from quickwood.inspection.dependence import PartialDependence, partial_dependence
from quickwood.inspection.diagnostics import OutOfBagCurve, StrengthAndCorrelation, oob_curve, strength_and_correlation
from quickwood.inspection.importances import Importances
from quickwood.inspection.permutation_importance import oob_permutation_importance
from quickwood.inspection.reason_table import reasons
from quickwood.inspection.rules import export_text
from quickwood.inspection.shap_results import ShapValues, shap_values
from quickwood.inspection.tree_plot import plot_tree
from quickwood.inspection.unbiased import unbiased_importance

__all__ = [
    "Importances",
    "OutOfBagCurve",
    "PartialDependence",
    "ShapValues",
    "StrengthAndCorrelation",
    "export_text",
    "oob_curve",
    "oob_permutation_importance",
    "partial_dependence",
    "plot_tree",
    "reasons",
    "shap_values",
    "strength_and_correlation",
    "unbiased_importance",
]
