"""A pytest plugin that runs scikit-learn's own forest tests, from its installed package, on our classes."""

import pytest
import sklearn.ensemble

import quickwood

PRIVATE = "touches private internals"
STREAM = "depends on scikit-learn's random stream"
DELIBERATE = "meets a deliberate difference"

# The tests that cannot pass, and why. Each must fail, and every other test must pass.
REASONS = {
    "test_forest_multioutput_integral_regression_target": f"{STREAM}: it redraws the samples from NumPy's generator",
    "test_distribution": f"{PRIVATE}: the order in which nodes are numbered",
    "test_random_trees_embedding_feature_names_out": f"{PRIVATE}: the order in which nodes are numbered",
    "test_random_trees_embedding_raise_error_oob": f"{PRIVATE}: _set_oob_score_and_attributes",
    "test_validate_y_class_weight": f"{PRIVATE}: _validate_y_class_weight",
    "test_class_weights_forest": f"{PRIVATE}: _sample_weight",
    "test_oob_not_computed_twice": f"{PRIVATE}: _set_oob_score_and_attributes",
    "test_max_samples_geq_one": f"{PRIVATE}: _n_samples_bootstrap",
    "test_mse_criterion_object_segfault_smoke_test": f"{PRIVATE}: a Cython Criterion object",
    "test_fit_categorical_raw_labels_are_reencoded": f"{PRIVATE}: _categorical_encoder",
    "test_categorical_from_dtype_propagated_to_trees": f"{PRIVATE}: _preprocessor",
    "test_backend_respected": f"{DELIBERATE}: our own threads, whatever the joblib backend",
    "test_fit_categorical_missing_and_unknown_values": f"{DELIBERATE}: an unseen level is not a missing value",
    "test_categorical_absolute_error_unsupported": f"{DELIBERATE}: absolute error supports categories",
    "test_extratrees_high_cardinality_categorical": f"{DELIBERATE}: there is no limit of 255 levels",
    "test_warm_start_with_categorical_features_raises": f"{DELIBERATE}: a warm start supports categories",
}

for name in ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor"):
    setattr(sklearn.ensemble, name, getattr(quickwood, name))
sklearn.ensemble.RandomTreesEmbedding = quickwood.RandomTreesEmbedding


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    if gone := REASONS.keys() - {item.originalname for item in items}:
        raise pytest.UsageError(f"scikit-learn no longer has {sorted(gone)}. Take them out of REASONS.")
    for item in items:
        if item.originalname in REASONS:
            item.add_marker(pytest.mark.xfail(reason=REASONS[item.originalname], strict=True))
