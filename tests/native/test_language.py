"""A kernel does what Python would, in the variant that it is given."""

import math

import numpy as np
import pytest
from machine_code import Job, run
from numba.core.errors import NumbaError
from numpy.testing import assert_array_equal

from quickwood.native.memory import Amount, Slot, Span, Struct, call
from quickwood.native.routines import REAL_AMOUNTS, Flag, bind, hook, kernel, routine

LOUD, UNREAD = Flag("loud"), Flag("unread")


@kernel
def _parts(value: int) -> tuple[int, float]:
    return value // 3, value % 3


def _control_flow(job: Job) -> int:
    at, first, second = 0, 1, 2
    for value in range(job.size, -9, -3):
        first, second = second, first + value
        if value in (1, 4):
            continue
        for inner in range(value):
            if inner > 3 and not value & 1:
                break
            at += 1
        else:
            job.out_longs[at] = first if 0 < value <= 7 else ~second
    for _ in range(5, 2):
        at = 0
    while at > 9 or at == 7:
        at -= 2
    whole, rest = _parts(-job.size)
    half = at
    half = half / 2  # the name changes its type
    job.out_floats[0], job.out_floats[1] = half + whole + _parts(5)[1] * rest, math.sqrt(abs(whole)) + int(-half)
    job.out_floats[2], job.out_floats[3] = np.float32(half / 3), np.isnan(half * math.inf) + math.ceil(half)
    return at


@pytest.mark.parametrize("size", [-20, 0, 7, 10, 23])
def test_control_flow_and_scalars_are_pythons(size):
    expected = type("Job", (), {"size": size, "out_longs": np.zeros(1 << 10, int), "out_floats": np.zeros(1 << 10)})
    _control_flow(expected)
    _, longs, floats = run(routine(_control_flow), size=size)
    assert_array_equal(longs, expected.out_longs)
    assert_array_equal(floats, expected.out_floats)


@hook
def _scale(value: int) -> int: ...


@kernel
def _double(value: int) -> int:
    return 2 * value


@kernel
def _shout(value: int) -> int:
    return -value if LOUD else value


@routine
def _scaled(job: Job) -> int:
    return _scale(job.size)


def test_a_variant_chooses_kernels_and_branches():
    double, shout = bind(_scale, _double), bind(_scale, _shout)
    variants = [frozenset(flags) for flags in ([double], [double, LOUD], [shout], [shout, LOUD], [shout, UNREAD])]
    assert [_scaled(Job(size=4), variant) for variant in variants] == [8, 8, 4, -4, 4]
    assert len(set(map(_scaled.address, variants))) == 3


def test_a_dead_branch_needs_no_binding_and_a_live_one_names_its_line():
    @routine
    def maybe(job: Job) -> int:
        return _scale(1) if LOUD else 7

    assert maybe(Job()) == 7
    with pytest.raises(NumbaError, match=r"(?s)_scale.*test_language\.py"):
        maybe(Job(), frozenset([LOUD]))


def test_code_that_would_not_load_without_numba_is_refused():
    @routine
    def special(job: Job) -> int:
        return int(math.gamma(job.floats[0]))

    with pytest.raises(NumbaError, match="runtime"):
        special.entry()


class _Sums(Struct):
    words: Span[Amount]


class _Outer(Struct):
    sums: _Sums
    inner: Slot[_Sums]


@routine
def _first_amount(sums: _Sums) -> int:
    return sums.words[0] * 2


def test_only_a_routine_that_can_reach_an_amount_has_a_variant_for_it():
    @routine
    def same_name(job: Job) -> int:
        return job.words[0]

    @routine
    def nested(outer: _Outer) -> int:
        return outer.sums.words[1] * 2 + call(outer.inner, outer.sums)

    real = frozenset([REAL_AMOUNTS])
    assert same_name.address(real) == same_name.address()
    for variant, amounts in ((frozenset(), np.array([1, 4], np.int32)), (real, np.array([1.5, 3.5]))):
        assert nested(_Outer(sums=_Sums(words=amounts), inner=_first_amount.address(variant)), variant) == 10


def test_a_struct_refuses_what_it_cannot_hold():
    for fields in ({"sise": 1}, {"words": np.zeros(3)}, {"words": np.zeros(6, np.int32)[::2]}):
        with pytest.raises(TypeError):
            Job(**fields)
