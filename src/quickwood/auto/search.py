"""Decides, from out-of-bag scores alone, which members a mixture has, how large they are and what they weigh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quickwood.auto.ground import Ground
from quickwood.auto.kinds import PLAIN, Kind
from quickwood.auto.members import Bagged, Boosted, Member, lengthen, new_member
from quickwood.auto.mixing import best_weights
from quickwood.predict.log_odds import shares_of

_LEAST_PLAIN_WEIGHT = 0.02  # the plain forest always stays, since intervals and proximities come from its trees
_PLAIN_TREES = 100  # by default


@dataclass(frozen=True)
class Blend:
    """The scores are `offset` plus each member's times its weight. The plain forest is the first member."""

    members: list[Member]
    weights: np.ndarray
    offset: np.ndarray

    def scores(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        weighted = (weight * own.scores[rows] for own, weight in zip(self.members, self.weights, strict=True))
        return sum(weighted, self.offset)

    def without_idle(self) -> "Blend":
        kept = np.flatnonzero(self.weights)
        return replace(self, members=[self.members[at] for at in kept], weights=self.weights[kept])


@dataclass(frozen=True)
class Choice:
    blend: Blend
    base: Blend  # the one whose residuals the later members were grown on
    gain: float  # the share of a plain forest's error that it saves


def choose(ground: Ground, n_trees: int | None) -> Choice:
    """`n_trees` fixes the size of each forest."""
    effort = ground.effort
    base = _extended(ground, Blend([], np.empty(0), ground.prior), (PLAIN, *effort.kinds), 1, n_trees)
    kinds = effort.on_residuals_of_classes if ground.n_classes else effort.on_residuals_of_numbers
    blend = _extended(ground, base, kinds, 2 + len(effort.kinds), n_trees) if kinds else base
    return Choice(blend, base, _gain(ground, blend))


def _gain(ground: Ground, blend: Blend) -> float:
    """Only some of a forest's trees vote on a row out of bag. That noise is taken off both sides."""
    loss, scores, plain = ground.loss, blend.scores(ground.judged), blend.members[0]
    assert isinstance(plain, Bagged)

    def error_of(own: np.ndarray) -> float:
        return loss.error(shares_of(own) if ground.n_classes else own)

    error = error_of(scores)
    for member, weight in zip(blend.members, blend.weights, strict=True):
        if isinstance(member, Bagged):
            error -= _noise(error_of, scores, member, weight) * (1 - member.n_votes / member.size)
    values = plain.scores[ground.judged] + (1 / ground.n_classes if ground.n_classes else 0)
    plain_error = loss.error(values) - _noise(loss.error, values, plain, 1) * (1 - plain.n_votes / _PLAIN_TREES)
    return min(1.0, 1 - error / plain_error) if plain_error > 0 else 0.0


def _extended(ground: Ground, base: Blend, kinds: Sequence[Kind], first_number: int, n_trees: int | None) -> Blend:
    """Try these kinds on what `base` leaves over. A forest gets a few trees, and then as many as pay."""
    scores = base.scores() if base.members else None
    members = [new_member(ground, kind, number, scores) for number, kind in enumerate(kinds, first_number)]
    forests = [member for member in members if isinstance(member, Bagged)]
    chains = [member for member in members if isinstance(member, Boosted)]
    for forest in forests:
        forest.grow_to(n_trees or ground.effort.first_trees)
    while chains := [chain for chain in chains if chain.next_size > chain.size]:
        gains = lengthen(chains, [chain.next_size for chain in chains], if_better=True)
        chains = [chain for chain, gain in zip(chains, gains, strict=True) if gain > ground.effort.least_gain]
    members = [member for member in members if member.size]
    blend = Blend(base.members + members, np.pad(base.weights, (0, len(members))), base.offset)
    while True:
        blend = _reweighed(ground, blend)
        forests = [own for own in forests if not n_trees and own.has_room and _doubling_pays(ground, blend, own)]
        if not forests:
            return blend.without_idle()
        for forest in forests:
            forest.grow_to(2 * forest.size)


def _reweighed(ground: Ground, blend: Blend) -> Blend:
    """The offset is any multiple of the prior. In numbers that are judged on later rows it is drift, and is dropped."""
    unit = ground.prior if ground.n_classes else np.ones(1)
    scores = [member.scores[ground.judged] for member in blend.members]
    members = np.stack(np.broadcast_arrays(*scores, unit, -unit))
    floors, multiple = np.zeros(len(members)), blend.offset @ unit / (unit @ unit or 1)
    floors[0] = _LEAST_PLAIN_WEIGHT
    weights = best_weights(ground.loss, members, floors, np.r_[blend.weights, multiple, -multiple])
    is_kept = bool(ground.n_classes or ground.weights.all())
    return Blend(blend.members, weights[:-2], (weights[-2] - weights[-1]) * unit * is_kept)


def _noise(loss: Callable[[np.ndarray], float], scores: np.ndarray, forest: Bagged, weight: float) -> float:
    """What endless trees would take off the out-of-bag loss. The change since halfway is as large as that noise."""
    change = (forest.scores - forest.halfway)[forest.ground.judged] * weight
    return (loss(scores + change) + loss(scores - change)) / 2 - loss(scores)


def _doubling_pays(ground: Ground, blend: Blend, forest: Bagged) -> bool:
    """It would halve the noise on new rows, on which all the trees vote."""
    scores, weight = blend.scores(ground.judged), blend.weights[blend.members.index(forest)]
    gain = _noise(ground.loss.of, scores, forest, weight) * forest.n_votes / forest.size / 2
    return gain > ground.effort.least_gain * ground.loss.of(scores)


def regrown(choice: Choice, ground: Ground) -> Blend:
    """The same kinds, sizes and weights on other rows."""
    first = _regrown(choice.base.members, ground, None)
    base = replace(choice.base, members=first)
    later = _regrown([own for own in choice.blend.members if own.base is not None], ground, base.scores())
    by_number = {member.number: member for member in first + later}
    return replace(choice.blend, members=[by_number[member.number] for member in choice.blend.members])


def _regrown(models: list[Member], ground: Ground, base: np.ndarray | None) -> list[Member]:
    sizes = {new_member(ground, model.kind, model.number, base): model.size for model in models}
    for member, size in sizes.items():
        if isinstance(member, Bagged):
            member.grow_to(size)
    while chains := [member for member, size in sizes.items() if isinstance(member, Boosted) and member.size < size]:
        lengthen(chains, [chain.next_size for chain in chains], if_better=False)
    return list(sizes)
