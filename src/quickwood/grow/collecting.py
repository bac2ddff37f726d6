"""Gathers batches of trees from the threads into one `Forest`, while other batches are still growing.

The large arrays go straight to their final place once it is known, which is when all earlier batches are in.
Joining them at the end would touch twice as much fresh memory, which takes a tenth of a regression fit.
"""

import threading
from collections import deque
from typing import Any

import numpy as np

from quickwood.forest import STARTS, Forest, narrowest
from quickwood.grow.prepared import Prepared
from quickwood.grow.state import Output
from quickwood.support.parallel import map_each

_MARGIN = 1.25  # over the size that the first batches suggest. Room that is never touched takes no memory.
_MOST_MOVES = 6  # by one thread between two batches, so that the last thread does not do them all
_BYTES_PER_THREAD = 1 << 22


class _Pile:
    """An array of unknown length, filled from its start. Should the room run out, it goes on in another piece."""

    def __init__(self) -> None:
        self.pieces: list[np.ndarray] = []
        self.used = 0  # of the last piece

    def reserve(self, like: np.ndarray, n_to_come: int) -> np.ndarray:
        if not self.pieces or self.used + len(like) > len(self.pieces[-1]):
            self.pieces[-1:] = [piece[: self.used] for piece in self.pieces[-1:]]
            room = len(like) + int(len(like) * n_to_come * _MARGIN)
            self.pieces.append(np.empty((room, *like.shape[1:]), like.dtype))
            self.used = 0
        self.used += len(like)
        return self.pieces[-1][self.used - len(like) : self.used]

    def whole(self) -> np.ndarray:
        *full, last = self.pieces
        return np.concatenate([*full, last[: self.used]]) if full else last[: self.used]


class Collector:
    def __init__(self, prepared: Prepared, n_batches: int) -> None:
        self.prepared, self.lock, self.turn = prepared, threading.Lock(), 0
        self.piles = {name: _Pile() for name in ("nodes", "values", "records")}
        self.small: list[Any] = [None] * n_batches
        self.early: dict[int, list[np.ndarray]] = {}
        self.moves: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def add(self, number: int, used: Output, arrays: dict[str, np.ndarray]) -> None:
        """Take a batch out of a thread's output, of which `used` has the counts."""
        self.small[number] = (
            narrowest(arrays["leaf_counts"][: used.n_leaves], used.top_count),
            narrowest(arrays["leaf_weights"][: used.n_leaves], used.top_weight, not self.prepared.has_real_weights),
            narrowest(arrays["impurities"][: used.n_values], used.top_impurity),
        )
        large = [arrays[name][: getattr(used, f"n_{name}")] for name in self.piles]
        if number != self.turn:  # nobody else can end this turn, so no lock is needed
            large = [part.copy() for part in large]
        with self.lock:
            self.early[number] = large
            moves = self._place_waiting()
            self.moves += moves[_MOST_MOVES:]
            del moves[_MOST_MOVES:]
            while self.moves and len(moves) < _MOST_MOVES:
                moves.append(self.moves.popleft())
        for move in moves:
            np.copyto(*move)

    def _place_waiting(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Where each part goes, for the batches whose turn has come. The caller's own come first."""
        moves = []
        while self.turn in self.early:
            for pile, part in zip(self.piles.values(), self.early.pop(self.turn), strict=True):
                moves.append((pile.reserve(part, len(self.small) - self.turn - 1), part))
            self.turn += 1
        return moves

    def forest(self, seeds: np.ndarray, sizes: np.ndarray, n_threads: int) -> Forest:
        n_threads = min(n_threads, 1 + self.piles["nodes"].pieces[0].nbytes // _BYTES_PER_THREAD)
        map_each(lambda move: np.copyto(*move), self.moves, n_threads)
        leaf_counts, leaf_weights, impurities = map_each(np.concatenate, list(zip(*self.small, strict=True)), n_threads)
        starts = np.zeros((len(STARTS), len(seeds) + 1), np.int64)
        np.cumsum(sizes.T, axis=1, out=starts[:, 1:])
        return Forest(
            criterion=self.prepared.settings.rule.name,
            n_levels=self.prepared.problem.n_levels,
            n_classes=self.prepared.problem.n_classes,
            seeds=seeds.copy(),
            leaf_counts=leaf_counts,
            leaf_weights=leaf_weights,
            impurities=impurities,
            **{name: pile.whole() for name, pile in self.piles.items()},
            **dict(zip(STARTS, starts, strict=True)),
        )
