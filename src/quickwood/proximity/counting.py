"""Counts, for one row at a time, the trees in which it meets each column.

There is a counter for each column, packed into 32-bit words. Listed leaves raise counters one at a time,
and bit sets a vector at a time. The counters are then read and cleared: through the same lists if those
were short, and otherwise by a scan that passes over a whole vector when no counter in it is high enough.
"""

import numpy as np

from quickwood.native.lanes import LANES, Ints, ints, lane_sum, load, mask_bits, reals, smaller, store
from quickwood.native.memory import Span, Struct, prefetch, view
from quickwood.native.primitives import lowest_bit
from quickwood.native.routines import Flag, kernel, routine
from quickwood.proximity.members import BLOCK, WIDE_COUNTERS, Members, counter_bits

# What is made of a row's scores. With none of these, they are all written out.
LENGTHS = Flag("lengths")  # how many are not zero
SQUARES = Flag("squares")  # the sum of their squares
BEST = Flag("best")  # as many of the highest as there is room for
OUT_OF_BAG = Flag("out_of_bag")  # a score is not a count, but its share of the trees that left out both rows

_SETS_AT_ONCE = 15  # what four bits can count
_NIBBLE_ONES = 0x11111111
_COLUMNS_PER_VISIT = 64  # scanning this many counters costs about as much as going back to one
_TREES_AHEAD = 6


class Counting(Struct):
    members: Members
    is_square: int  # rows and columns are the same, and each row meets itself
    own_score: float
    bag_words: int
    left_out: Span[np.int64]  # (rows, bag_words): a bit for each tree
    first_row: int
    end_row: int
    row_step: int
    # Results: a total for each row, or the three arrays of a CSR matrix whose scores start as zeros.
    totals: Span[np.float64]
    starts: Span[np.int64]
    columns: Span[np.int32]
    scores: Span[np.float64]
    # Scratch.
    counters: Span[np.int32]
    set_starts: Span[np.int64]
    row: int
    at: int
    end: int


@kernel
def _counter(counters: Span[np.int32], column: int) -> int:
    return view(counters, np.uint16)[column] if WIDE_COUNTERS else view(counters, np.uint8)[column]


@kernel
def _set_counter(counters: Span[np.int32], column: int, count: int) -> None:
    if WIDE_COUNTERS:
        view(counters, np.uint16)[column] = count
    else:
        view(counters, np.uint8)[column] = count


@kernel
def _in_each_counter(value: int) -> Ints:
    return ints(value * (0x00010001 if WIDE_COUNTERS else 0x01010101))


@kernel
def _listed(members: Members, tree: int, row: int) -> Span[np.int32]:
    return members.lists + (tree * members.n_columns + members.places[tree * members.n_rows + row])


@kernel
def _add_lists(job: Counting) -> tuple[int, int]:
    """Returns how many columns were visited, and how many leaves are bit sets, now in `set_starts`."""
    members, counters, row, n_visits, n_sets = job.members, job.counters, job.row, 0, 0
    for tree in range(members.n_trees):
        ahead = _listed(members, smaller(tree + _TREES_AHEAD, members.n_trees - 1), row)
        for line in range(4):
            prefetch(ahead, line * LANES)
        size, columns = members.sizes[tree * members.n_rows + row], _listed(members, tree, row)
        if size > members.most_listed:
            job.set_starts[n_sets] = members.places[tree * members.n_rows + row] * members.n_blocks * LANES
            n_sets += 1
            continue
        for at in range(size):
            column = columns[at]
            _set_counter(counters, column, _counter(counters, column) + 1)
        n_visits += size
    return n_visits, n_sets


@kernel
def _add_nibbles(counters: Span[np.int32], nibbles: Ints) -> None:
    for nibble in range(counter_bits() // 4):
        at = 4 * nibble * LANES
        store(counters, at, load(counters, at) + (nibbles >> 4 * nibble & _in_each_counter(15)))


@kernel
def _add_bit_sets(job: Counting, set_starts: Span[np.int64], n_sets: int) -> None:
    """Sums the sets in four vectors of nibbles first, each of which takes every fourth bit."""
    for block in range(job.members.n_blocks):
        bit_sets, counters = job.members.bit_sets + block * LANES, job.counters + block * counter_bits() * LANES
        first = second = third = fourth = ints(0)
        for number in range(n_sets):
            bits = load(bit_sets, set_starts[number])
            first, second = first + (bits & _NIBBLE_ONES), second + (bits >> 1 & _NIBBLE_ONES)
            third, fourth = third + (bits >> 2 & _NIBBLE_ONES), fourth + (bits >> 3 & _NIBBLE_ONES)
        _add_nibbles(counters, first)
        _add_nibbles(counters + LANES, second)
        _add_nibbles(counters + 2 * LANES, third)
        _add_nibbles(counters + 3 * LANES, fourth)


@kernel
def _trees_without_both(job: Counting, column: int) -> int:
    total = 0
    for word in range(job.bag_words):
        bits = job.left_out[job.row * job.bag_words + word] & job.left_out[column * job.bag_words + word]
        bits -= bits >> 1 & 0x5555555555555555
        bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
        total += (bits + (bits >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56
    return total


@kernel
def _is_worse(score: float, column: int, other_score: float, other_column: int) -> bool:
    return (score < other_score) | ((score == other_score) & (column > other_column))


@kernel
def _keep_if_better(scores: Span[np.float64], columns: Span[np.int32], size: int, score: float, column: int) -> None:
    """The entries are a heap, with the worst first."""
    if _is_worse(score, column, scores[0], columns[0]):
        return
    at, child = 0, 1
    while child < size:
        other = smaller(child + 1, size - 1)
        child += _is_worse(scores[other], columns[other], scores[child], columns[child])
        if _is_worse(score, column, scores[child], columns[child]):
            break
        scores[at], columns[at] = scores[child], columns[child]
        at, child = child, 2 * child + 1
    scores[at], columns[at] = score, column


@kernel
def _record(job: Counting, column: int, score: float) -> None:
    if LENGTHS or SQUARES:
        job.totals[job.row] += 1.0 if LENGTHS else score * score
    else:
        job.scores[job.at], job.columns[job.at] = score, column
        job.at += 1


@kernel
def _offer(job: Counting, column: int, count: int) -> int:
    """Returns the least count that is still of interest."""
    score = count / _trees_without_both(job, column) if OUT_OF_BAG else float(count)
    if not BEST:
        _record(job, column, score)
        return 1
    _keep_if_better(job.scores + job.at, job.columns + job.at, job.end - job.at, score, column)
    return 1 if OUT_OF_BAG else max(1, int(job.scores[job.at]))


@kernel
def _read_through_lists(job: Counting, least: int) -> None:
    members, counters = job.members, job.counters
    for tree in range(members.n_trees):
        columns = _listed(members, tree, job.row)
        for at in range(members.sizes[tree * members.n_rows + job.row]):
            column = columns[at]
            count = _counter(counters, column)
            _set_counter(counters, column, 0)
            if count >= least:
                least = _offer(job, column, count)


@kernel
def _offer_word(job: Counting, word: int, least: int) -> int:
    per_word = 32 // counter_bits()
    for column in range(word * per_word, (word + 1) * per_word):
        count = _counter(job.counters, column)
        if count >= least:
            least = _offer(job, column, count)
            if BEST:  # columns come in order, so a later one must beat the worst that is kept
                worst = job.scores[job.at]
                least = (job.members.n_trees + 1 if worst == 1 else 1) if OUT_OF_BAG else int(worst) + 1
    return least


@kernel
def _read_by_scan(job: Counting, least: int) -> None:
    counters, top_bit = job.counters, 1 << counter_bits() - 1
    lift = _in_each_counter(top_bit - least)  # carries a counter of at least `least` into its top bit
    for at in range(0, job.members.n_blocks * counter_bits() * LANES, LANES):
        lanes = mask_bits((load(counters, at) + lift & _in_each_counter(top_bit)) != 0)
        while lanes:
            least = _offer_word(job, at + lowest_bit(lanes), least)
            lanes, lift = lanes & lanes - 1, _in_each_counter(top_bit - least)
        store(counters, at, 0)


@kernel
def _sum_squares_by_scan(job: Counting) -> None:
    counters, total = job.counters, reals(0.0)
    for at in range(0, job.members.n_blocks * counter_bits() * LANES, LANES):
        words, squares = load(counters, at), ints(0)
        for shift in range(0, 32, counter_bits()):
            counts = words >> shift & (1 << counter_bits()) - 1
            squares += counts * counts
        total += reals(squares)
        store(counters, at, 0)
    job.totals[job.row] += lane_sum(total)


@routine
def count_rows(job: Counting) -> int:
    for row in range(job.first_row, job.end_row, job.row_step):
        job.row = row
        if not (LENGTHS or SQUARES):
            job.at, job.end = job.starts[row], job.starts[row + 1]
        n_visits, n_sets = _add_lists(job)
        for first in range(0, n_sets, _SETS_AT_ONCE):
            _add_bit_sets(job, job.set_starts + first, smaller(_SETS_AT_ONCE, n_sets - first))
        if job.is_square:
            _set_counter(job.counters, row, 0)
            _record(job, row, job.own_score)
        least = job.members.n_trees + 1 if BEST and job.at == job.end else 1
        if n_sets == 0 and n_visits * _COLUMNS_PER_VISIT < job.members.n_blocks * BLOCK:
            _read_through_lists(job, least)
        elif SQUARES and not OUT_OF_BAG:
            _sum_squares_by_scan(job)
        else:
            _read_by_scan(job, least)
    return 0
