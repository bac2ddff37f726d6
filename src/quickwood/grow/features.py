"""Draws the features that a node tries, among those that it may use."""

import numpy as np

from quickwood.grow.flags import FEATURE_WEIGHTS
from quickwood.grow.state import DRAFT_FIELDS, FEATURE, PARENT, Features, Growth
from quickwood.native.lanes import select
from quickwood.native.memory import Span
from quickwood.native.primitives import below, fraction, random_bits
from quickwood.native.routines import kernel, routine

_MOST_REJECTIONS = 16


@kernel
def _pick_by_weight(weights: Span[np.float64], order: Span[np.int32], size: int, bits: int) -> int:
    """By rejection, which is quick unless the weights differ widely, and then by their running sum."""
    for attempt in range(_MOST_REJECTIONS):
        pick = below(random_bits(bits, 2 * attempt), size)
        if fraction(random_bits(bits, 2 * attempt + 1)) < weights[order[pick]]:
            return pick
    total = 0.0
    for at in range(size):
        total += weights[order[at]]
    pick, point = 0, total * fraction(bits) - weights[order[0]]
    while point >= 0 and pick + 1 < size:
        pick += 1
        point -= weights[order[pick]]
    return pick


@kernel
def draw_feature(features: Features, order: Span[np.int32], size: int, n_drawn: int, key: int) -> int:
    """One step of a Fisher-Yates shuffle of `order`."""
    if FEATURE_WEIGHTS:
        pick = n_drawn + _pick_by_weight(features.weights, order + n_drawn, size - n_drawn, random_bits(key, n_drawn))
    else:
        pick = n_drawn + below(random_bits(key, n_drawn), size - n_drawn)
    feature = order[pick]
    order[pick], order[n_drawn] = order[n_drawn], feature
    return feature


@kernel
def set_aside(order: Span[np.int32], at: int, n_constant: int, is_constant: bool) -> int:
    """Move a feature that is constant to the front, where the node's descendants skip it."""
    front = select(is_constant, n_constant, at)
    order[at], order[front] = order[front], order[at]
    return n_constant + is_constant


@routine
def restrict_features(work: Growth) -> int:
    """Set aside those that share no set with all the features on the node's path. No descendant may use them either."""
    rules, features, number, n_owners = work.interactions, work.features, work.search.node.number, 0
    rules.parents[number] = above = work.draft.nodes[number * DRAFT_FIELDS + PARENT]
    for word in range(rules.n_words):
        rules.open_sets[word] = -1
    while above >= 0:
        feature = work.draft.nodes[above * DRAFT_FIELDS + FEATURE]
        for word in range(rules.n_words):
            rules.open_sets[word] &= rules.sets[feature * rules.n_words + word]
        n_owners += 1 - rules.on_path[rules.owners[feature]]
        rules.on_path[rules.owners[feature]], above = 1, rules.parents[above]
    for feature in range(features.size):
        shared = 0
        for word in range(rules.n_words):
            shared |= rules.open_sets[word] & rules.sets[feature * rules.n_words + word]
        has_room = n_owners < rules.most_owners or rules.on_path[rules.owners[feature]] != 0
        rules.is_allowed[feature] = (shared != 0) & has_room & (rules.is_usable[feature] != 0)
    for feature in range(features.size):
        rules.on_path[feature] = 0
    for at in range(features.n_constant, features.size):
        is_forbidden = rules.is_allowed[features.order[at]] == 0
        features.n_constant = set_aside(features.order, at, features.n_constant, is_forbidden)
    return 0
