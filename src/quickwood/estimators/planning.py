"""Turns a forest's parameters and its rows' weights into a sampling plan.

A row that expects L draws is in a tree's bag with chance 1 - exp(-L), so a heavy row would be in every bag, and
nothing could be said of it out of bag. The plans here put no row in more bags than a plain bootstrap does.
"""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from quickwood.forest.sampling import MOST_DRAWS, Sampling
from quickwood.grow.problem import Problem
from quickwood.support.warning import warn

_IN_BAG = 0.632  # the share of the rows in a bootstrap sample
_LEAST_CHANCE = 0.25  # so that a tree which sets the heavy rows aside still has rows to draw
_LEAST_RATE = 1e-280
_STEPS = 8


class Drawing(NamedTuple):
    """How a forest's parameters ask its trees to draw."""

    max_samples: Any = None  # a dict has the classes' numbers for keys
    replace: bool = True
    is_balanced: bool = False  # each tree weighs its sample by class
    is_honest: bool = False  # needs `replace` off


def by_class_number(max_samples: Any, classes: tuple[np.ndarray, ...]) -> Any:
    if not isinstance(max_samples, Mapping | str):
        return max_samples
    if len(classes) != 1:
        raise ValueError("max_samples for each class needs a classifier of one output. Give a count or a share.")
    if isinstance(max_samples, str):
        return max_samples
    places = {label: place for place, label in enumerate(classes[0].tolist())}
    for label in max_samples.keys() - places.keys():
        raise ValueError(f"max_samples names the class {label!r}, which y does not have. It has {list(places)[:10]}.")
    return {places[label]: given for label, given in max_samples.items()}


def with_sampling(problem: Problem, drawing: Drawing, groups: np.ndarray | None = None) -> Problem:
    """The problem with a plan in place of its weights, and with those weights that the trees must still apply."""
    n_rows, weights, (max_samples, replace, is_balanced, is_honest) = len(problem.targets), problem.weights, drawing
    if groups is None and not is_honest and not isinstance(max_samples, dict | str):
        return _by_weights(problem, max_samples, replace, is_balanced)
    noun = "rows" if groups is None else "groups"
    members = np.arange(n_rows) if groups is None else groups
    is_drawable = np.bincount(members, weights) > 0
    order = np.flatnonzero(is_drawable)
    if isinstance(max_samples, dict | str):
        classes = _classes_of_units(problem, members)[order]
        order, plan = order[np.argsort(classes, kind="stable")], _by_class(problem, drawing, np.bincount(classes))
    else:
        asked = 0.5 if is_honest and max_samples is None else max_samples
        plan = Sampling(n_rows, _n_draws(asked, replace, len(order), len(order), problem, noun), replace)
    if is_honest and plan.n_draws < 2:
        raise ValueError(
            f"An honest tree needs at least 2 {noun}, one for its splits and one for its leaves, but each draws 1 "
            f"sample of the {len(order)}. Give more {noun}, or raise max_samples."
        )
    numbers = np.full(len(is_drawable), -1, np.int32)
    numbers[order] = np.arange(len(order))
    # A tree adds up whole weights in 32 bits. This bound on their sum fails less than once in 1e12 trees.
    if (2 * plan.n_draws / len(order) * n_rows + 60 * np.bincount(members).max()) * problem.targets.shape[
        1
    ] > MOST_DRAWS:
        weights = np.full(n_rows, 0.5) * (1 if weights is None else weights)
    is_reweighted = is_balanced or weights is not None
    plan = dataclasses.replace(plan, is_reweighted=is_reweighted, has_groups=groups is not None, is_honest=is_honest)
    if groups is not None or plan.strata is not None or not is_drawable.all():
        plan = dataclasses.replace(plan, units=numbers[members])
    return dataclasses.replace(problem, weights=weights, sampling=plan)


def _classes_of_units(problem: Problem, members: np.ndarray) -> np.ndarray:
    rows = slice(None) if problem.weights is None else problem.weights > 0
    classes = np.zeros(members.max() + 1, np.intp)
    classes[members[rows]] = problem.targets[rows, 0]
    if (classes[members] != problem.targets[:, 0])[rows].any():
        raise ValueError(
            "With groups, max_samples for each class draws whole groups of that class, but a group has rows of "
            'several. Use class_weight="balanced" instead.'
        )
    return classes


def _by_class(problem: Problem, drawing: Drawing, sizes: np.ndarray) -> Sampling:
    """For units in order of class, with this many of each."""
    max_samples, replace = drawing.max_samples, drawing.replace
    present, strata = np.flatnonzero(sizes).tolist(), []
    for number in present:
        size = int(sizes[number] if isinstance(max_samples, dict) else sizes[present].min())
        given = max_samples.get(number) if isinstance(max_samples, dict) else None
        given = max(1, int(given * size)) if isinstance(given, float | np.floating) else given
        strata.append((sizes[number], _n_draws(given, replace, size, size, problem, "of one class")))
    counts, draws = np.array(strata, np.int64).T
    plan = Sampling(len(problem.targets), _within_limit(int(draws.sum()), problem), replace, strata=np.array(strata))
    if (draws <= counts).all():
        return plan
    rates, chances = _with_set_aside(draws / counts, _IN_BAG, None)
    chances = np.where(draws > counts, chances, 1)
    return dataclasses.replace(plan, rates=rates.repeat(counts), chances=chances.repeat(counts))


def _by_weights(problem: Problem, max_samples: Any, replace: bool, is_balanced: bool) -> Problem:
    n_rows, weights, units = len(problem.targets), problem.weights, None
    if weights is not None and not weights.all():
        units = np.where(weights > 0, np.cumsum(weights > 0, dtype=np.int32) - 1, np.int32(-1))
        weights = weights[weights > 0]
    n_units = n_rows if weights is None else len(weights)
    if weights is None or weights.min() == weights.max():
        n_draws = _n_draws(max_samples, replace, n_units, n_units, problem)
        plan = Sampling(n_rows, n_draws, replace, units, is_reweighted=is_balanced)
        return dataclasses.replace(problem, weights=None, sampling=plan)
    n_draws = _n_draws(max_samples, replace, n_units, weights.sum(), problem)
    shares, drawable = np.maximum(weights / weights.sum(), _LEAST_RATE), slice(None) if units is None else units >= 0
    classes = problem.targets[drawable] if problem.n_classes else None
    if replace:
        # A user who asks for more draws than rows has asked for fuller bags.
        asked = int(max_samples) / n_units if isinstance(max_samples, Integral) else max_samples or 1
        rates, chances = _with_set_aside(n_draws * shares, max(_IN_BAG, -math.expm1(-asked)), classes)
        plan = Sampling(n_rows, n_draws, True, units, rates, chances, is_balanced)
        return dataclasses.replace(problem, weights=None, sampling=plan)
    if max_samples is None:
        n_draws = max(1, int(n_draws * _thinning(n_units * shares, _IN_BAG, classes)))
    chances, left_over = _capped(shares, n_draws), np.zeros(n_rows)
    left_over[drawable] = shares / chances
    rates = -np.log1p(-np.minimum(chances, 1 - 1e-9))  # at which a unit has that chance to arrive by time 1
    plan = Sampling(n_rows, n_draws, False, units, rates, is_reweighted=True)
    return dataclasses.replace(problem, weights=left_over / left_over[drawable].min(), sampling=plan)


def _n_draws(given: Any, replace: bool, n_units: int, total_weight: float, problem: Problem, noun: str = "rows") -> int:
    if isinstance(given, Integral):
        n_draws = int(given)
    elif not replace:
        n_draws = max(1, int((_IN_BAG if given is None else given) * n_units))
    elif given is None:
        n_draws = n_units
    else:
        n_draws = max(1, int(given * total_weight))
        if n_draws < max(10, n_units ** (1 / 3)) and noun == "rows":
            message = f"Using the fractional value max_samples={given} results in a low number ({n_draws})"
            warn(f"{message} of bootstrap samples. It is a share of the total sample weight; an int gives a count.")
    if not replace and n_draws > n_units:
        raise ValueError(f"max_samples asks for {n_draws} {noun}, but replace=False has only {n_units} to draw from.")
    return _within_limit(n_draws, problem)


def _within_limit(n_draws: int, problem: Problem) -> int:
    if n_draws > (most := MOST_DRAWS // problem.targets.shape[1]):
        raise ValueError(f"max_samples asks for {n_draws} draws, but the limit is {most}. Lower it.")
    return n_draws


def _thinning(expected: np.ndarray, most: float, classes: np.ndarray | None) -> float:
    """The factor on every row's chance to be in a bag that brings the fullest class down to `most`.

    Deep trees feel class weights only through how many distinct rows of each class they have. Thinning the
    heavy class alone would undo the weights, and cost about five points of balanced accuracy.
    """
    if classes is None:
        return 1.0
    in_bag, fullest = -np.expm1(-expected), most
    for own in classes.T:
        totals = np.bincount(own, expected)
        fullest = max(fullest, (np.bincount(own, expected * in_bag)[totals > 0] / totals[totals > 0]).max())
    return most / fullest


def _with_set_aside(expected: np.ndarray, most: float, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's rate, and its chance c of not being set aside.

    At the rate L / c it still expects L draws, and is in the bag with chance c * (1 - exp(-L / c)).
    """
    wanted = np.minimum(-np.expm1(-expected) * _thinning(expected, most, classes), most)
    chances = np.ones(len(expected))
    for _ in range(_STEPS):
        chances = np.clip(wanted / -np.expm1(-expected / chances), _LEAST_CHANCE, 1)
    # Rounded, since the last bits of an exponential differ between processors.
    chances = np.ceil(chances * 1024 - 1e-6) / 1024
    return expected / chances, chances


def _capped(shares: np.ndarray, n_draws: int) -> np.ndarray:
    """Chances that add up to `n_draws`, in proportion to the shares but for a cap."""
    most, ordered = max(_IN_BAG, n_draws / len(shares)), np.sort(shares)
    # If only the k lightest stay below the cap, they are scaled by this. The true factor is the largest.
    factors = (n_draws - most * np.arange(len(shares))[::-1]) / np.cumsum(ordered)
    return np.minimum(shares * factors.max(), most)
