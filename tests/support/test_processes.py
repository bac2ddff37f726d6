"""Threads, signals and forks."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from quickwood import RandomForestRegressor
from quickwood.causal import CausalForest
from quickwood.forest.sampling import Sampling
from quickwood.support import parallel

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(3000, 6)), RNG.normal(size=3000)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def fit_and_predict(_=None):
    return RandomForestRegressor(8, n_jobs=2, random_state=0).fit(X, Y).predict(X)


def python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def output_of(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return printed


def test_fits_from_several_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        for predicted in pool.map(fit_and_predict, range(4)):
            assert_array_equal(predicted, fit_and_predict())


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict).get(timeout=120), expected)


@posix_only
def test_ctrl_c_stops_a_fit_in_the_middle_of_a_tree():
    forest = RandomForestRegressor(2, bootstrap=False, n_jobs=2).fit(X, Y)
    before = forest.predict(X)
    chain = np.arange(2_000_000.0)  # each split takes off one row, so one tree would take hours
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        forest.fit(chain[:, None], chain % 2)
    assert_array_equal(forest.predict(X), before)


LATE_WORK = """
def work():
    import numpy as np
    from quickwood import RandomForestRegressor
    from quickwood.inspection import shap_values
    from quickwood.tables import read_table

    X = np.random.default_rng(0).random((20_000, 5))
    model = RandomForestRegressor(8, max_depth=6, n_jobs=2).fit(X, X[:, 0])
    print(len(model.predict(X)), len(shap_values(model, X[:500]).values), len(read_table("examples/penguins.csv")))

def after_main():
    threading.main_thread().join()
    work()
"""


@pytest.mark.parametrize(
    ("start", "n_times"),
    [
        ("import quickwood; threading.Thread(target=after_main).start()", 1),
        ("atexit.register(work)", 1),  # even quickwood is first imported then
        ("work(); atexit.register(work); threading.Thread(target=after_main).start()", 3),
    ],
)
def test_work_goes_on_after_the_main_thread_has_ended(start, n_times, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    assert output_of(python(f"import atexit, threading{LATE_WORK}{start}")) == "20000 500 344\n" * n_times


def test_a_destructor_at_exit_does_not_wait_for_threads_that_have_stopped():
    code = """if True:
        from quickwood.support.parallel import map_each
        class Last:
            def __del__(self, map_each=map_each):
                print(map_each(abs, [-1, -2], 2))
        last = Last()
        map_each(abs, [-1, -2], 2)"""
    assert output_of(python(code)) == "[1, 2]\n"


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected = fit_and_predict()
    monkeypatch.setattr(parallel, "_pool", parallel._Pool)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_array_equal(fit_and_predict(), expected)
    done = []
    parallel.run_workers(done.extend, 3, 2, long=True)
    assert done == [0, 1, 2]


def test_a_thread_hands_over_its_error_and_keeps_no_data():
    def fail(data):
        parallel.run_workers(lambda tasks: data[9], 2, 2, long=True)

    data = np.zeros(1)
    alive = weakref.ref(data)
    with pytest.raises(IndexError):
        fail(data)
    del data
    assert alive() is None


def test_one_row_starts_no_thread(monkeypatch):
    forest = RandomForestRegressor(50, n_jobs=-1).fit(X, Y)
    expected = forest.predict(X)[:1]
    monkeypatch.setattr(parallel, "_pool", lambda: pytest.fail("a thread was used"))
    assert_array_equal(forest.predict(X[:1]), expected)


def test_a_joblib_worker_takes_only_its_share_of_the_cores():
    n_workers = max(2, joblib.cpu_count())
    shares = joblib.Parallel(n_workers)(joblib.delayed(parallel.thread_count)(n_jobs) for n_jobs in (None, -1, 3))
    assert shares == [1, 1, 3]


def test_the_stream_of_bootstrap_draws_never_changes():
    forest = RandomForestRegressor(1, random_state=0).fit(X[:9], Y[:9])
    mask, key = 2**64 - 1, forest[0].random_state

    def split_mix(key, counter):
        x = (key + (counter + 1) * 0x9E3779B97F4A7C15) & mask
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & mask
        x = (x ^ x >> 27) * 0x94D049BB133111EB & mask
        return x ^ x >> 31

    assert split_mix(0, 0) == 0xE220A8397B1DCDAF  # the generator's published first output
    key = split_mix(split_mix(key, 0), 0)
    assert list(forest.estimators_samples_[0]) == sorted(split_mix(key, draw) * 9 >> 64 for draw in range(9))


def test_a_checked_kernel_stops_at_a_stray_access(tmp_path):
    stray = "from quickwood.forest.sampling import *; s = Sampling(9, 9).sampler(); s.held['strata'][0, 0] = 99"
    stray += "; draw_rows(s)"
    process = python(stray, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert "out of bounds" in process.communicate(timeout=300)[0]
    assert process.returncode != 0


@posix_only
def test_ctrl_c_stops_a_causal_fit():
    cells = np.random.default_rng(0).random((20_000, 4))
    model = CausalForest(2, n_jobs=2).fit(cells[:200, 2:], cells[:200, 0], treatment=cells[:200, 1])
    before = model.oob_prediction_
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**6).fit(cells[:, 2:], cells[:, 0], treatment=cells[:, 1])
    assert model.oob_prediction_ is before


def test_a_large_sample_is_counted_as_a_small_one_is():
    n_rows = 140_001  # with up to twice as many draws they are counted in bytes, and with more in words
    in_bytes, in_words = (Sampling(n_rows, n_draws).counts(7) for n_draws in (2 * n_rows, 2 * n_rows + 1))
    assert np.abs(in_words - in_bytes).sum() == 1 and in_bytes.sum() == 2 * n_rows
