"""Joins a mixture's members into one `Forest`, whose trees are averaged like any other's."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.auto.members import Boosted, Member
from quickwood.auto.search import Blend
from quickwood.fitted.mixture import Mixture
from quickwood.forest import Forest, join
from quickwood.forest.bags import Bags
from quickwood.forest.packed import LOG_ODDS
from quickwood.forest.sampling import Sampling
from quickwood.support.wording import counted


def assembled(
    blend: Blend, gain: float, has_weight: np.ndarray, origin: float, unit: float, targets_hash: int
) -> tuple[Forest, Bags, Mixture]:
    """It uses up the members. `has_weight` marks their rows among all, and `origin` and `unit` undo standardising."""
    members, weights = blend.members[::-1], blend.weights[::-1]  # the latest bags are then the plain forest's
    ground, runs = members[0].ground, [member.runs() for member in members]
    sizes = np.array([sum(forest.n_trees for forest, _ in own) for own in runs], np.int64)
    plans = {plan: _among_all(plan, has_weight) for own in runs for _, plan in own}
    bags = Bags(len(has_weight), tuple((forest.n_trees, plans[plan]) for own in runs for forest, plan in own))
    task: dict[str, Any] = {"criterion": LOG_ODDS, "n_classes": ground.problem.n_classes} if ground.n_classes else {}
    forests = []
    for own, factor in zip(runs, weights * unit * sizes.sum() / sizes, strict=True):
        while own:
            forest = own.pop(0)[0]
            values = forest.values * factor + (blend.offset * unit + origin)
            forests.append(replace(forest, values=values, impurities=np.zeros(len(values), np.uint8), **task))
    spreads = weights * [np.sqrt(member.scores.var(axis=0).sum()) for member in members]
    shares = spreads / spreads.sum() if spreads.any() else weights / weights.sum()
    mixture = Mixture(list(map(_description, members)), sizes, shares, ground.loss.reported, float(gain), targets_hash)
    return join(forests, ground.backend.n_threads), bags, mixture


def _among_all(plan: Sampling, has_weight: np.ndarray) -> Sampling:
    if has_weight.all():
        return plan
    units = np.full(len(has_weight), -1, np.int32)
    units[has_weight] = np.arange(plan.n_rows) if plan.units is None else plan.units
    return replace(plan, n_rows=len(units), units=units)


def _description(member: Member) -> str:
    settings = member.settings
    trees = "extra trees" if settings.random_cuts else "trees"
    if isinstance(member, Boosted):
        head = f"{len(member.plans)} chains of {member.size} boosted {trees} of depth {settings.max_depth}"
    else:
        head = f"{member.size} bagged {trees}"
    details = [head + " on the residuals" * (member.base is not None)]
    details += [f"{counted(settings.max_features, 'feature')} per node"]
    return ", ".join(details + [f"leaf size {settings.min_samples_leaf}"] * (settings.min_samples_leaf > 1))
