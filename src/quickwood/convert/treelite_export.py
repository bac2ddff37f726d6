"""`to_treelite`. Treelite's builder takes several calls for each node, so trees are written as whole arrays."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.convert.exportable import checked_parts, left_within_trees, voting_forest
from quickwood.convert.level_sets import LevelSets, level_sets
from quickwood.extras import require
from quickwood.forest import Forest
from quickwood.structure import LEVELS, THRESHOLD, Structure

_NUMERICAL, _CATEGORICAL = 1, 2  # values of node_type
_AT_MOST = 3  # a value of cmp
MOST_MEMBERS = 2**29  # 2 GiB of codes


def to_treelite(model: Any) -> Any:
    """The model as a `treelite.Model`, which takes the float64 matrix that `encode` makes.

    It predicts (rows, outputs, classes): shares in the order of `classes_`, or in regression one value.
    """
    treelite, forest = require("treelite", "treelite"), voting_forest(model, "Treelite")
    exported, number, n_members = _empty_model(treelite, forest, model._schema.to_json()), 0, 0
    for part in checked_parts(model, forest, "Treelite"):
        sets = level_sets(part)
        if (n_members := n_members + sets.sizes.sum()) > MOST_MEMBERS:
            raise ValueError(
                f"Treelite lists the levels of each split, and this model needs more than the limit of "
                f"{MOST_MEMBERS:,}. Fit fewer or smaller trees."
            )
        for fields in _trees(part, sets):
            accessor = exported.get_tree_accessor(number)
            for name, array in fields.items():
                accessor.set_field(name, array)
            number += 1
    return exported


def _empty_model(treelite: Any, forest: Forest, schema: dict[str, Any]) -> Any:
    """The right header, and a lone leaf in the place of each tree."""
    building, n_classes = treelite.model_builder, forest.output_sizes.tolist()
    shape = (len(n_classes), max(n_classes))
    is_classifier, (target, own_class) = max(n_classes) > 1, (-1 if size > 1 else 0 for size in shape)
    builder = building.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=building.Metadata(
            num_feature=forest.n_features,
            task_type="kMultiClf" if is_classifier else "kRegressor",
            average_tree_output=True,
            num_target=shape[0],
            num_class=n_classes,
            leaf_vector_shape=shape,
        ),
        tree_annotation=building.TreeAnnotation(
            num_tree=forest.n_trees, target_id=[target] * forest.n_trees, class_id=[own_class] * forest.n_trees
        ),
        postprocessor=building.PostProcessorFunc(name="identity_multiclass" if is_classifier else "identity"),
        base_scores=[0.0] * (shape[0] * shape[1]),
        attributes={"quickwood.schema": json.dumps(schema)},
    )
    for _ in range(forest.n_trees):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * (shape[0] * shape[1]) if forest.width > 1 else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _trees(part: Structure, sets: LevelSets) -> Iterator[dict[str, np.ndarray]]:
    """Each tree's fields, as version 4 of Treelite's format names them."""
    starts, values = part.forest.node_starts, part.forest.by_output(part.leaf_values).reshape(part.size, -1)
    vector_sizes = part.is_leaf * (values.shape[1] if part.forest.width > 1 else 0)
    left, on_numbers, on_levels = left_within_trees(part), part.kinds == THRESHOLD, part.kinds == LEVELS
    of_nodes = {
        "node_type": (on_numbers * _NUMERICAL + on_levels * _CATEGORICAL).astype(np.int8),
        "cleft": left.astype(np.int32),
        "cright": (left + ~part.is_leaf).astype(np.int32),
        "split_index": np.maximum(part.features, -1).astype(np.int32),
        "default_left": part.missing_left.view(np.uint8),
        "leaf_value": np.where(vector_sizes, 0, values[:, 0]),
        "threshold": np.where(on_numbers, part.thresholds, 0),
        "cmp": (on_numbers * _AT_MOST).astype(np.int8),
        "category_list_right_child": sets.go_right.view(np.uint8),
        "data_count": part.counts.astype(np.uint64),
        "data_count_present": np.ones(part.size, np.uint8),
        "sum_hess": part.weights,
        "sum_hess_present": np.ones(part.size, np.uint8),
    }
    for start, end in itertools.pairwise(starts):
        fields = {name: array[start:end] for name, array in of_nodes.items()}
        fields["num_nodes"] = np.array([end - start], np.int32)
        fields["has_categorical_split"] = np.array([on_levels[start:end].any()], np.uint8)
        fields["leaf_vector"] = values[start:end][vector_sizes[start:end] > 0].ravel()
        fields["category_list"] = sets.members(np.arange(start, end)).view(np.uint32)
        for name, sizes in (("leaf_vector", vector_sizes[start:end]), ("category_list", sets.sizes[start:end])):
            fields[f"{name}_end"] = sizes.cumsum().astype(np.uint64)
            fields[f"{name}_begin"] = fields[f"{name}_end"] - sizes.astype(np.uint64)
        yield fields
