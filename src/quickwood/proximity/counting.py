"""Counts, for one row at a time, the trees in which it meets each column.

There is a counter for each column, packed into 32-bit words. Listed leaves raise counters one at a time.
If those were all the leaves, and short, the counters are read and cleared through the same lists.

Otherwise the columns are taken a block at a time, starting where the row's nearest columns are likely to be.
A block's bit sets are added a vector at a time, and only while one of its counters could still come high
enough to matter: each set that touches the block can add 1 at most.
"""

import numpy as np

from quickwood.native.lanes import LANES, Ints, ints, larger, mask_bits, reals, smaller
from quickwood.native.memory import Span, Struct, prefetch, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import bit_count, bit_length, lowest_bit
from quickwood.native.reductions import lane_sum
from quickwood.native.routines import Flag, expect, kernel, routine
from quickwood.proximity.leaf_sets import BLOCK, WIDE_COUNTERS, LeafSets, counter_bits

# What is made of a row's scores. With none of these, they are all written out.
LENGTHS = Flag("lengths")  # how many are not zero
SQUARES = Flag("squares")  # the sum of their squares
BEST = Flag("best")  # as many of the highest as there is room for
for _result in (LENGTHS, SQUARES, BEST):
    expect({_result: True})
OUT_OF_BAG = Flag("out_of_bag")  # a score is not a count, but its share of the trees that left out both rows

_SETS_AT_ONCE = 15  # what four bits can count
_NIBBLE_ONES = 0x11111111
_COLUMNS_PER_VISIT = 64  # scanning this many counters costs about as much as going back to one
_TREES_AHEAD = 6


class Counting(Struct):
    index: LeafSets
    is_square: int  # rows and columns are the same, and each row meets itself
    own_score: float
    homes: Span[np.int64]  # for each row, the block to start with
    row_ids: Span[np.int64]  # what the results call each row and each column
    column_ids: Span[np.int64]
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
    n_touching: Span[np.int32]  # for each block, how many of the row's bit sets touch it
    found_sets: Span[np.int64]  # size << 32 | number
    sets: Span[np.int64]  # their numbers, in the order in which they are added
    n_sets: int
    row: int
    total: float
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
def _listed(index: LeafSets, tree: int, row: int) -> Span[np.int32]:
    return index.lists + (tree * index.n_columns + index.places[tree * index.n_rows + row])


@kernel
def _add_lists(job: Counting) -> int:
    """Returns how many columns were visited. The leaves that are bit sets go into `found_sets`."""
    index, counters, row, n_visits, n_sets = job.index, job.counters, job.row, 0, 0
    for tree in range(index.n_trees):
        ahead = _listed(index, smaller(tree + _TREES_AHEAD, index.n_trees - 1), row)
        for line in range(4):
            prefetch(ahead, line * LANES)
        size, columns = index.sizes[tree * index.n_rows + row], _listed(index, tree, row)
        if size > index.most_listed:
            job.found_sets[n_sets] = size << 32 | index.places[tree * index.n_rows + row]
            n_sets += 1
            continue
        for at in range(size):
            column = columns[at]
            _set_counter(counters, column, _counter(counters, column) + 1)
        n_visits += size
    job.n_sets = n_sets
    return n_visits


@kernel
def _order_sets(job: Counting) -> None:
    """Roughly from small to large, since small sets rule a block out soonest."""
    found, sets, n_sets, n_placed, low = job.found_sets, job.sets, job.n_sets, 0, job.index.most_listed
    while n_placed < n_sets:
        for number in range(n_sets):
            size, sets[n_placed] = found[number] >> 32, found[number] & 0xFFFFFFFF
            n_placed += (low < size) & (size <= 2 * low)
        low *= 2


@kernel
def _count_touches(job: Counting) -> None:
    touches, stride, sets = job.index.touches, job.index.touch_stride, job.sets
    for at in range(0, stride, LANES):
        total = ints(0)
        for number in range(job.n_sets):
            total += load(touches, sets[number] * stride + at)
        store(job.n_touching, at, total)


@kernel
def _add_nibbles(counters: Span[np.int32], nibbles: Ints) -> None:
    for nibble in range(counter_bits() // 4):
        at = 4 * nibble * LANES
        store(counters, at, load(counters, at) + (nibbles >> 4 * nibble & _in_each_counter(15)))


@kernel
def _add_bit_sets(job: Counting, block: int, first_set: int, counters: Span[np.int32]) -> None:
    """Sums some sets in four vectors of nibbles first, each of which takes every fourth bit."""
    bit_sets, stride, sets = job.index.bit_sets + block * LANES, job.index.n_blocks * LANES, job.sets
    first = second = third = fourth = ints(0)
    for number in range(first_set, smaller(first_set + _SETS_AT_ONCE, job.n_sets)):
        bits = load(bit_sets, sets[number] * stride)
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
        total += bit_count(job.left_out[job.row * job.bag_words + word] & job.left_out[column * job.bag_words + word])
    return total


@kernel
def _replace_worst(scores: Span[np.float64], columns: Span[np.int32], size: int, score: float, column: int) -> None:
    """The entries are a heap, with the lowest score first."""
    at, child = 0, 1
    while child < size:
        child += scores[smaller(child + 1, size - 1)] < scores[child]
        if score <= scores[child]:
            break
        scores[at], columns[at] = scores[child], columns[child]
        at, child = child, 2 * child + 1
    scores[at], columns[at] = score, column


@kernel
def _record(job: Counting, column: int, score: float) -> None:
    if LENGTHS or SQUARES:
        job.total += 1.0 if LENGTHS else score * score
    else:
        job.scores[job.at], job.columns[job.at] = score, job.column_ids[column]
        job.at += 1


@kernel
def _offer(job: Counting, column: int, count: int) -> int:
    """Returns the least count that is still of interest."""
    score = count / _trees_without_both(job, column) if OUT_OF_BAG else float(count)
    if not BEST:
        _record(job, column, score)
        return 1
    scores = job.scores + job.at
    if score > scores[0]:
        _replace_worst(scores, job.columns + job.at, job.end - job.at, score, job.column_ids[column])
    if OUT_OF_BAG:  # any count may be a high share, but none is above 1
        return job.index.n_trees + 1 if scores[0] == 1 else 1
    return int(scores[0]) + 1


@kernel
def _read_through_lists(job: Counting, least: int) -> None:
    index, counters = job.index, job.counters
    for tree in range(index.n_trees):
        columns = _listed(index, tree, job.row)
        for at in range(index.sizes[tree * index.n_rows + job.row]):
            column = columns[at]
            count = _counter(counters, column)
            _set_counter(counters, column, 0)
            if count >= least:
                least = _offer(job, column, count)


@kernel
def _lanes_that_reach(counters: Span[np.int32], first: int, n_vectors: int, least: int) -> int:
    """A bit for each lane in which some counter is at least `least`. Adding `lift` sets such a counter's top bit."""
    top_bit = 1 << counter_bits() - 1
    lift, lifted = _in_each_counter(top_bit - larger(least, 0)), ints(0)
    for vector in range(first, first + n_vectors):
        lifted |= load(counters, vector * LANES) + lift
    return mask_bits((lifted & _in_each_counter(top_bit)) != 0)


@kernel
def _offer_block(job: Counting, block: int, least: int) -> int:
    per_word = 32 // counter_bits()
    for vector in range(block * counter_bits(), (block + 1) * counter_bits()):
        lanes = _lanes_that_reach(job.counters, vector, 1, least)
        while lanes:
            first, lanes = (vector * LANES + lowest_bit(lanes)) * per_word, lanes & lanes - 1
            for column in range(first, first + per_word):
                if _counter(job.counters, column) >= least:
                    least = _offer(job, column, _counter(job.counters, column))
    return least


@kernel
def _sum_of_squares(counters: Span[np.int32]) -> float:
    total = reals(0.0)
    for vector in range(counter_bits()):
        words, squares = load(counters, vector * LANES), ints(0)
        for shift in range(0, 32, counter_bits()):
            counts = words >> shift & (1 << counter_bits()) - 1
            squares += counts * counts
        total += reals(squares)
    return lane_sum(total)


@kernel
def _read_block(job: Counting, block: int, least: int) -> int:
    counters, n_touching = job.counters + block * counter_bits() * LANES, job.n_touching[block]
    for first_set in range(0, job.n_sets if n_touching else 0, _SETS_AT_ONCE):
        if not _lanes_that_reach(counters, 0, counter_bits(), least - smaller(n_touching, job.n_sets - first_set)):
            break
        _add_bit_sets(job, block, first_set, counters)
    if job.is_square and block == job.row // BLOCK:
        _set_counter(job.counters, job.row, 0)
    if _lanes_that_reach(counters, 0, counter_bits(), least):
        if SQUARES and not OUT_OF_BAG:
            job.total += _sum_of_squares(counters)
        else:
            least = _offer_block(job, block, least)
    for vector in range(counter_bits()):
        store(counters, vector * LANES, 0)
    return least


@kernel
def _read_by_blocks(job: Counting, least: int) -> None:
    _order_sets(job)
    _count_touches(job)
    home, n_blocks = job.homes[job.row], job.index.n_blocks
    for step in range(1 << bit_length(n_blocks - 1)):
        if home ^ step < n_blocks:  # this goes outwards from home, in runs that double
            least = _read_block(job, home ^ step, least)


@routine
def count_rows(job: Counting) -> int:
    for row in range(job.first_row, job.end_row, job.row_step):
        job.row, job.total, row_id = row, 0.0, job.row_ids[row]
        if not (LENGTHS or SQUARES):
            job.at, job.end = job.starts[row_id], job.starts[row_id + 1]
        n_visits = _add_lists(job)
        if job.is_square:
            _set_counter(job.counters, row, 0)
            _record(job, row, job.own_score)
        least = job.index.n_trees + 1 if BEST and job.at == job.end else 1
        if job.n_sets == 0 and n_visits * _COLUMNS_PER_VISIT < job.index.n_blocks * BLOCK:
            _read_through_lists(job, least)
        else:
            _read_by_blocks(job, least)
        if LENGTHS or SQUARES:
            job.totals[row_id] = job.total
    return 0
