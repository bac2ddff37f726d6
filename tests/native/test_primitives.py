"""Each primitive against NumPy."""

import operator

import numpy as np
import pytest
from machine_code import Job, run
from numpy.testing import assert_array_equal

from quickwood.native import floats, lanes, memory, moves, primitives, reductions
from quickwood.native.compress import store_others, store_selected
from quickwood.native.lanes import LANES, lane_numbers, select
from quickwood.native.moves import load, store
from quickwood.native.partition import partition
from quickwood.native.routines import routine

RNG = np.random.default_rng(0)
WORDS = np.r_[-(2**31), 2**31 - 1, 0, -1, 5, RNG.integers(-(2**31), 2**31, 251)].astype(np.int32)
SMALL = np.r_[3, 31, 0, 1, 5, RNG.integers(32, size=251)].astype(np.int32)
FLOATS = np.r_[np.nan, 1.0, np.inf, -0.0, 2.5, -3.5, 1e-300, 7.0, RNG.normal(size=8) * 100, 2.0, np.nan, np.inf, 0, 2.5]
FLOATS = np.r_[FLOATS, RNG.normal(size=64 - len(FLOATS))]
LONGS = np.r_[1, 2**63 - 1, 2**32, 12, RNG.integers(1, 2**63, 12)]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def split_mix(key, counter):
    x = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (x ^ x >> np.uint64(31)).view(np.int64)


def assert_rows(written, expected):
    """The kernel wrote these, one after another."""
    expected = np.concatenate([np.ravel(row) for row in expected], dtype=written.dtype, casting="unsafe")
    assert_array_equal(written[: len(expected)], expected)


@pytest.mark.parametrize(
    ("function", "twin"),
    [(own, own) for own in [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]]
    + [(own, own) for own in [operator.lshift, operator.rshift]]
    + [(lanes.smaller, np.minimum), (lanes.larger, np.maximum)],
)
def test_arithmetic_on_integer_lanes(function, twin):
    @routine
    def combine(job: Job) -> int:
        store(job.out_words, 0, function(load(job.words, 0), load(job.others, 0)))
        store(job.out_words, LANES, function(load(job.words, 0), 3))
        store(job.out_words, 2 * LANES, function(-77, load(job.others, 0)))
        return 0

    words, small = WORDS[:LANES], SMALL[:LANES]
    assert_rows(run(combine, words=WORDS, others=SMALL)[0], [twin(words, small), twin(words, 3), twin(-77, small)])


@pytest.mark.parametrize(
    ("function", "twin"),
    [(own, own) for own in [operator.add, operator.sub, operator.mul, operator.truediv]]
    + [(lanes.smaller, lambda a, b: np.where(b < a, b, a)), (lanes.larger, lambda a, b: np.where(b > a, b, a))],
)
def test_arithmetic_on_float_lanes(function, twin):
    @routine
    def combine(job: Job) -> int:
        store(job.out_floats, 0, function(load(job.floats, 0), load(job.floats, LANES)))
        store(job.out_floats, LANES, function(load(job.words, 0), 0.3))
        job.out_floats[2 * LANES] = function(job.floats[4], job.floats[5])
        return 0

    expected = [twin(FLOATS[:LANES], FLOATS[LANES : 2 * LANES]), twin(WORDS[:LANES], 0.3), twin(FLOATS[4], FLOATS[5])]
    assert_rows(run(combine, words=WORDS, floats=FLOATS)[2], expected)


@pytest.mark.parametrize("compare", COMPARISONS)
def test_comparisons_and_masks(compare):
    @routine
    def test(job: Job) -> int:
        first, second = (
            compare(load(job.words, 0), load(job.others, 0)),
            compare(load(job.floats, 0), load(job.floats, LANES)),
        )
        store(job.out_words, 0, select(first, 1, 0))
        store(job.out_words, LANES, select(second, lane_numbers(), -1))
        job.out_longs[0], job.out_longs[1] = lanes.mask_bits(first ^ second), lanes.count(first & second | False)
        return 0

    first, second = compare(WORDS[:LANES], SMALL[:LANES]), compare(FLOATS[:LANES], FLOATS[LANES : 2 * LANES])
    words, longs, _ = run(test, words=WORDS, others=SMALL, floats=FLOATS)
    assert_rows(words, [first, np.where(second, np.arange(LANES), -1)])
    assert_rows(longs, [(first ^ second) @ 2 ** np.arange(LANES), (first & second).sum()])


def test_conversions_of_lanes():
    @routine
    def convert(job: Job) -> int:
        values, words = load(job.floats, 0), load(job.words, 0)
        store(job.out_words, 0, lanes.ints(values))
        store(job.out_words, LANES, select(lanes.is_above(words, 5), 1, 0))
        store(job.out_words, 2 * LANES, floats.single_bits(values))
        store(job.out_words, 3 * LANES, floats.nearest_exponent(lanes.magnitude(values)))
        store(job.out_words, 4 * LANES, lanes.zeros(job.words, words) + lanes.first_lane(words))
        store(job.out_floats, 0, lanes.rounded(values))
        store(job.out_floats, LANES, lanes.reals(words))
        store(job.out_floats, 2 * LANES, floats.from_single_bits(floats.single_bits(values)))
        store(job.out_floats, 3 * LANES, floats.power_of_two(words >> 22))
        return 0

    values, words = np.r_[2.5, -3.5, 0.7, 0.71, 1.41, 1.42, RNG.normal(size=10) * 1e4], WORDS[:LANES]
    out_words, _, out_floats = run(convert, floats=values, words=words)
    singles, exponents = values.astype(np.float32), np.rint(np.log2(abs(values)))
    assert_rows(out_words, [values, words.view(np.uint32) > 5, singles.view(np.int32), exponents, [words[0]] * LANES])
    assert_rows(out_floats, [np.rint(values), words, singles, 2.0 ** (words >> 22)])


def test_reductions():
    @routine
    def reduce(job: Job) -> int:
        words, values = load(job.words, 0), load(job.floats, 0)
        job.out_longs[0], job.out_longs[1] = reductions.lane_sum(words), reductions.lane_or(words & 0x3131)
        job.out_longs[2], job.out_longs[3] = reductions.lane_min(words), reductions.lane_max(words)
        store(job.out_words, 0, reductions.running_sum(words))
        store(job.out_words, LANES, reductions.last_lane(words))
        store(job.out_floats, 0, reductions.running_sum(values))
        job.out_floats[LANES], job.out_floats[LANES + 1] = reductions.lane_min(values), reductions.lane_max(values)
        job.out_floats[LANES + 2] = reductions.lane_sum(values)
        return 0

    words = WORDS[5:][:LANES] >> 6
    values = words[::-1] / 8  # their sums are exact in any order
    out_words, longs, out_floats = run(reduce, words=words, floats=values)
    assert_rows(longs, [words.sum(), np.bitwise_or.reduce(words & 0x3131), words.min(), words.max()])
    assert_rows(out_words, [words.cumsum(), [words[-1]] * LANES])
    assert_rows(out_floats, [values.cumsum(), values.min(), values.max(), values.sum()])


def test_gathers_and_pairs():
    @routine
    def copy(job: Job) -> int:
        firsts, seconds = moves.gather_pairs(job.words, job.others)
        moves.store_pairs(memory.view(job.out_words, np.int64), 1, seconds, firsts)
        store(job.out_words, 2 + 2 * LANES, moves.gather(job.words, job.others))
        store(job.out_floats, 0, moves.gather(job.floats, job.others))
        return 0

    places = np.random.default_rng(0).permutation(LANES).astype(np.int32)
    words, _, values = run(copy, words=WORDS, others=places, floats=FLOATS)
    assert_array_equal(words[2:][: 2 * LANES], WORDS[: 2 * LANES].reshape(-1, 2)[places, ::-1].ravel())
    assert_array_equal(words[2 + 2 * LANES :][:LANES], WORDS[places])
    assert_array_equal(values[:LANES], FLOATS[places])


def test_loads_of_every_width():
    @routine
    def copy(job: Job) -> int:
        store(job.out_words, 0, moves.load_two(job.words, 1))
        store(job.out_words, 2, moves.load_double(job.words + 3, 0))
        store(job.out_words, 2 + 2 * LANES, moves.load_quadruple(job.words + 9 - 2, 0))
        store(job.out_words, 2 + 6 * LANES, moves.gather_words(memory.view(job.words, np.uint8) + 1, job.others, 3))
        store(job.out_floats, 0, moves.load_like(job.floats, 5, moves.load_two(job.words, 0)))
        store(job.out_floats, 2, load(job.singles, 1))
        store(job.out_floats, 2 + LANES, 7)
        return 0

    singles = FLOATS.astype(np.float32)
    words, _, values = run(copy, words=WORDS, others=SMALL, floats=FLOATS, singles=singles)
    gathered = [np.frombuffer(WORDS, np.int32, 1, 1 + 3 * row) for row in SMALL[:LANES]]
    assert_rows(words, [WORDS[1:3], WORDS[3:][: 2 * LANES], WORDS[7:][: moves.QUADRUPLE], *gathered])
    assert_rows(values, [FLOATS[5:7], singles[1:][:LANES], [7] * LANES])


def test_float32_lanes_halves_and_counts_of_bits():
    @routine
    def compute(job: Job) -> int:
        store(job.out_words, 0, floats.single_bits(lanes.singles(load(job.words, 0)) / (load(job.others, 0) + 0.5) * 3))
        store(job.out_words, LANES, lanes.every_other(moves.load_double(job.words, 0), False))
        store(job.out_words, 2 * LANES, lanes.every_other(moves.load_double(job.words, 0), True))
        store(job.out_floats, 0, moves.load_four(job.floats, 3))
        for at in range(LANES):
            job.out_longs[at] = primitives.bit_count(job.longs[at])
        return 0

    words, longs, values = run(compute, words=WORDS, others=SMALL, floats=FLOATS, longs=LONGS)
    quotients = np.float32(WORDS[:LANES]) / np.float32(SMALL[:LANES] + 0.5) * np.float32(3)
    assert_rows(words, [quotients.view(np.int32), WORDS[: 2 * LANES : 2], WORDS[1 : 2 * LANES : 2]])
    assert_rows(values, [FLOATS[3:7]])
    assert_rows(longs, [np.bitwise_count(LONGS)])


def test_a_short_load_fills_up_with_zeros():
    @routine
    def copy(job: Job) -> int:
        store(job.out_words, 0, moves.load_first(job.words, 1, job.size))
        store(job.out_floats, 0, moves.load_first(job.floats, 1, job.size))
        return 0

    for size in range(1, LANES + 3):
        words, _, values = run(copy, size=size, words=WORDS[: size + 1], floats=FLOATS[: size + 1])
        assert_rows(words, [np.where(np.arange(LANES) < size, WORDS[1:][:LANES], 0)])
        assert_rows(values, [np.where(np.arange(LANES) < size, FLOATS[1:][:LANES], 0)])


def test_transpose():
    @routine
    def turn(job: Job) -> int:
        moves.transpose(job.words, LANES, job.out_words, LANES + 3)
        return 0

    assert_rows(run(turn, words=WORDS)[0], np.pad(WORDS.reshape(LANES, LANES).T, [(0, 0), (0, 3)]))


@pytest.mark.parametrize("function", [store_selected, store_others])
def test_compressing_with_every_mask(function):
    @routine
    def choose(job: Job) -> int:
        for bits in range(1 << LANES):
            mask = (1 << lane_numbers()) & bits != 0
            function(job.out_words, bits * LANES, load(job.words, 0), mask)
            function(job.out_floats, bits * LANES, load(job.floats, 0), mask)
        return 0

    masks = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1 == (function is store_selected)
    words, values = np.zeros(masks.shape, np.int32), np.zeros(masks.shape)
    choose(Job(words=WORDS, floats=FLOATS, out_words=words, out_floats=values))
    in_front = np.sort(masks)[:, ::-1]
    assert_array_equal(words[in_front], WORDS[masks.nonzero()[1]])
    assert_array_equal(values[in_front], FLOATS[masks.nonzero()[1]])


def test_partition_is_stable_and_leaves_the_rest():
    @routine
    def part(job: Job) -> int:
        return partition(job.words, job.out_words, job.others, job.size, 12)

    for size in (0, 1, 15, 16, 17, 100):
        words, is_right = WORDS.copy(), SMALL[:size] > 12
        assert part(Job(words=words, out_words=WORDS.copy(), others=SMALL, size=size)) == size - is_right.sum()
        assert_rows(words, [WORDS[np.argsort(is_right, kind="stable")], WORDS[size:]])


def test_scalars():
    @routine
    def compute(job: Job) -> int:
        for at in range(LANES):
            value, out = job.longs[at], job.out_longs + at
            bits = primitives.random_bits(value, at)
            out[0], out[LANES], out[2 * LANES] = bits, primitives.bit_length(value), primitives.lowest_bit(value)
            out[3 * LANES], out[4 * LANES] = primitives.below(bits, 1000), primitives.is_below(value, bits)
            out[5 * LANES], out[6 * LANES] = primitives.bits_of(job.floats[at]), primitives.whole(job.floats[at] * 9)
            job.out_floats[at], job.out_floats[LANES + at] = primitives.fraction(bits), primitives.from_bits(value)
        return 0

    values, bits = FLOATS[-LANES:], split_mix(LONGS, np.arange(LANES))
    unsigned, whole = bits.view(np.uint64), LONGS.tolist()
    _, longs, out_floats = run(compute, longs=LONGS, floats=values)
    lengths, lowest = [own.bit_length() for own in whole], [(own & -own).bit_length() - 1 for own in whole]
    below, is_below = [own * 1000 >> 64 for own in unsigned.tolist()], LONGS.view(np.uint64) < unsigned
    assert_rows(longs, [bits, lengths, lowest, below, is_below, values.view(np.int64), np.trunc(values * 9)])
    assert_rows(out_floats, [(unsigned >> np.uint64(11)) / 2.0**53, LONGS.view(np.float64)])


def test_spans_widen_narrow_and_count():
    @routine
    def access(job: Job) -> int:
        memory.prefetch(job.words, 1 << 40)
        job.out_longs[0], job.out_longs[1] = job.words[3], memory.view(job.words, np.uint32)[3]
        job.out_longs[2], job.out_longs[3] = memory.is_raised(job.longs), memory.reserve(job.longs, 5)
        job.out_longs[4], job.out_longs[5] = memory.is_raised(job.longs), memory.reserve(job.longs, 2)
        (job.out_words + 1)[-1] = (1 << 32) + 9
        return 0

    counter = np.zeros(1, np.int64)
    words, longs, _ = run(access, words=WORDS, longs=counter)
    assert_rows(longs, [-1, 2**32 - 1, False, 0, True, 5])
    assert (words[0], counter[0]) == (9, 7)
