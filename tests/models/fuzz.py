"""Alters the committed models and mends their checksums. Each must then be refused, or work.

NUMBA_BOUNDSCHECK=1 python tests/models/fuzz.py ROUNDS [SEED [NAME ...]]
"""

import collections
import faulthandler
import json
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from write import HERE, answers, frame_of, inputs_for

import quickwood
from quickwood.store.container import read_arrays, write_arrays
from quickwood.structure import COMBINATION, LEVELS, Structure

ODD_VALUES = [None, True, -1, 0, 1, 2, 31, 10**4, 2**31, 2**63, 10**30, 0.5, "", "gini", "category", [], [[]], {}]


def alter_array(array, choose):
    array, way = array.copy(), choose.randrange(10)
    if way == 0 or array.size == 0:
        shapes = [array[1:], array[:0], np.concatenate([array, array[-1:]]), array[None], array.ravel(), array[::-1]]
        return choose.choice([*shapes, array.astype(choose.choice(["u1", "i4", "i8", "f4", "f8"]))])
    words = array.reshape(-1).view(f"u{array.itemsize}")
    at, top = choose.randrange(len(words)), 2 ** (8 * array.itemsize)
    flipped, other = int(words[at]) ^ 1 << choose.randrange(8 * array.itemsize), int(choose.choice(words))
    near, edge = int(words[at]) + choose.choice([-2, -1, 1, 2]), choose.choice([0, -1, top // 2, top // 2 - 1])
    words[at] = choose.choice([flipped, flipped, other, near, edge]) % top
    return array


def slots_of(value):
    """Every (container, key) in a JSON value."""
    for key in list(value) if isinstance(value, dict) else range(min(len(value), 8)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots_of(value[key])


def alter_description(text, choose):
    description = json.loads(text.tobytes())
    slots = list(slots_of(description))
    (container, key), (donor, donor_key) = choose.choice(slots), choose.choice(slots)
    if choose.random() < 0.15:
        del container[key]
    else:
        container[key] = json.loads(json.dumps(choose.choice([*ODD_VALUES, *[donor[donor_key]] * 4])))
    return np.frombuffer(json.dumps(description).encode(), np.uint8)


def use(model, frame):
    """Run everything that follows a model's indices. Input may no longer suit it, which is a ValueError."""
    structure, forest = Structure(model._current().forest), model._current().forest
    children = np.concatenate([structure.left[structure.splits], structure.left[structure.splits] + 1])
    assert sorted([*children, *forest.node_starts[:-1]]) == list(range(structure.size))
    assert (structure.trees[children] == np.tile(structure.trees[structure.splits], 2)).all()
    assert len(structure.thresholds) == len(structure.impurities) == len(structure.threshold_remainders)
    for node in np.flatnonzero(structure.kinds == LEVELS)[:20]:
        structure.levels_left(node)
    for node in np.flatnonzero(structure.kinds == COMBINATION):
        structure.terms(node)
    X = inputs_for(model, frame)
    try:
        if hasattr(model, "decision_path"):
            model.decision_path(X)
        if isinstance(X, np.ndarray):
            model.predict(sparse.csr_array(X * (X > 0)))
        answers(model, frame)
    except ValueError:
        return "unsuited"
    return "worked"


def fuzz(n_rounds, seed, paths, target):
    choose, outcomes = random.Random(seed), collections.Counter()
    frame = frame_of(np.load(paths[0].parent / "inputs.npz"))
    for number in range(n_rounds):
        faulthandler.dump_traceback_later(300, exit=True)
        arrays, version = read_arrays(path := choose.choice(paths))
        names = choose.choices(
            [*arrays, *["forest.nodes", "forest.records", "description"] * 5], k=choose.choice([1, 2])
        )
        for name in names:
            arrays[name] = (alter_description if name == "description" else alter_array)(arrays[name], choose)
        write_arrays(target, arrays, version)
        try:
            try:
                model = quickwood.load(target)
            except ValueError:
                outcomes["refused"] += 1
            else:
                outcomes[use(model, frame)] += 1
        except Exception as error:
            error.add_note(f"Round {number} altered {names} in {path.name}.")
            raise
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rounds, seed, *chosen = [*sys.argv[1:], "0"] if len(sys.argv) == 2 else sys.argv[1:]
    files = [path for path in sorted(HERE.glob("format-*/*.qw")) if not chosen or path.stem in chosen]
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(fuzz(int(rounds), int(seed), files, Path(folder, "altered.qw"))))
