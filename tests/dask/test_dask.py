"""Forests on a real cluster of worker processes."""

import asyncio
import os
import pickle
import signal
import socket
import threading
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

pytest.importorskip("distributed")

import dask
import dask.array as da
import dask.dataframe as dd
from distributed import Client, LocalCluster, Worker, WorkerPlugin

import quickwood
from quickwood import ExtraTreesClassifier, QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.causal import CausalForest
from quickwood.dask import cluster, connect, fit, predict, predict_proba, replicated
from quickwood.dask.blocks import fingerprint
from quickwood.forest import PARTS, STARTS
from quickwood.grow.batches import grow_forest
from quickwood.survival import RandomSurvivalForest

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
N_ROWS = 600
TWO_WORKERS = {
    "n_workers": 2,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "memory_limit": "2GB",
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # its health pages would still want port 8787
}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(threads_per_worker=1, **TWO_WORKERS) as workers, Client(workers) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    """Sorted by class. Some levels, and all the values of one column, are in a few partitions only."""
    random, place = np.random.default_rng(0), np.arange(N_ROWS)
    number = place * 3 // N_ROWS
    return pd.DataFrame(
        {
            "size": number + random.normal(size=N_ROWS),
            "late": np.where(place < 400, np.nan, random.normal(size=N_ROWS)),
            "id": 2**60 + random.permutation(N_ROWS),
            "colour": [f"c{level}" for level in 9 - 2 * number - random.integers(4, size=N_ROWS)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=N_ROWS), "D"),
            "kind": np.array(["ant", "bee", "cat"])[number],
            "amount": number + random.normal(size=N_ROWS),
            "weight": random.integers(4, size=N_ROWS),
        },
        index=pd.Index(place * 10, name="row"),
    )


FEATURES = ["size", "late", "id", "colour", "day"]


def numbers(n_rows=N_ROWS, n_features=6):
    X = np.random.default_rng(1).normal(size=(n_rows, n_features))
    return X, (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)


def forest(kind=RandomForestClassifier, **options):
    return kind(**{"n_estimators": 9, "random_state": 3} | options)


def assert_same(model, local):
    for part in (*PARTS, *STARTS, "seeds"):
        np.testing.assert_array_equal(
            getattr(model._current().forest, part), getattr(local._current().forest, part), strict=True
        )
    assert model._current().schema.to_plain() == local._current().schema.to_plain()
    assert vars(model).keys() == vars(local).keys()
    for name, value in vars(local).items():
        if isinstance(value, np.ndarray | float):
            np.testing.assert_array_equal(getattr(model, name), value, err_msg=name)


OPTIONS = [
    (forest(oob_score=True), "kind", None),
    (forest(oob_score=True, max_samples=100, voting="hard", max_depth=3), "kind", None),
    (forest(max_samples=200, replace=False, class_weight={"ant": 3, "bee": 1, "cat": 1}), "kind", None),
    (forest(class_weight="balanced_subsample"), "kind", "weight"),
    (forest(n_estimators="auto", max_samples=40), "kind", None),
    (forest(RandomForestRegressor, oob_score=True, max_samples=300), "amount", "weight"),
    (forest(RandomForestRegressor, oob_score=True), ["amount", "weight"], None),
]


@pytest.mark.parametrize("replicate", [None, False])
@pytest.mark.parametrize(("model", "target", "weight"), OPTIONS)
def test_a_frame_gives_the_local_forest(client, table, model, target, weight, replicate):
    lazy = dd.from_pandas(table, npartitions=7)
    local = clone(model).fit(table[FEATURES], table[target], weight and table[weight])
    fitted = fit(clone(model), lazy[FEATURES], lazy[target], sample_weight=weight and lazy[weight], replicate=replicate)
    assert_same(fitted, local)


@pytest.mark.parametrize("model", [forest(ExtraTreesClassifier), forest(n_combined_features=2)])
def test_data_in_memory_give_the_local_forest(client, model):
    X, y = numbers()
    assert_same(fit(clone(model), X[::-1], y, client), clone(model).fit(X[::-1], y))


def test_sparse_data_give_the_local_forest(client):
    X, y = sparse.random_array((N_ROWS, 200), density=0.01, format="csr", random_state=0), numbers()[1]
    local = forest(oob_score=True).fit(X, y)
    assert_same(fit(forest(oob_score=True), X, y), local)
    lazy = da.from_array(sparse.csr_matrix(X), chunks=(250, 200), asarray=False)
    sampled = fit(forest(), lazy, y, replicate=False)
    assert sampled.score(X, y) == pytest.approx(local.score(X, y), abs=0.05)
    np.testing.assert_array_equal(predict(local, lazy).compute(), local.predict(X))


@pytest.mark.parametrize("replicate", [True, False])
def test_a_warm_start_on_arrays_with_unlike_chunks_equals_one_fit(client, replicate):
    X, y = numbers()
    lazy, model = (da.from_array(X, chunks=(101, 4)), da.from_array(y, chunks=250)), forest(oob_score=replicate)
    fit(model.set_params(n_estimators=4, warm_start=True), *lazy, replicate=replicate)
    fit(model.set_params(n_estimators=9), *lazy, replicate=replicate)
    assert_same(model, forest(oob_score=replicate).fit(X, y))
    with pytest.raises(ValueError, match="Set oob_score=False"):
        fit(model.set_params(n_estimators=12, oob_score=True), lazy[0][::-1], y[::-1], replicate=replicate)


def test_quantiles_and_intervals(client, table):
    lazy, model = dd.from_pandas(table, npartitions=3), forest(QuantileForestRegressor, oob_score=True)
    with pytest.raises(ValueError, match="quantile forest keeps the leaf of every training row"):
        fit(model, lazy[FEATURES], lazy["amount"], replicate=False)
    assert_same(fit(model, lazy[FEATURES], lazy["amount"]), clone(model).fit(table[FEATURES], table["amount"]))
    for method, options, columns in [
        ("predict", {"quantiles": [0.1, 0.9]}, [0.1, 0.9]),
        ("predict_interval", {"coverage": 0.8}, ["lower", "upper"]),
    ]:
        expected = pd.DataFrame(getattr(model, method)(table, **options), table.index, columns)
        pd.testing.assert_frame_equal(predict(model, lazy, method, **options).compute(), expected, check_exact=True)


@pytest.mark.parametrize("dtype", [float, "Int64", "category", "string", object, "datetime64[ns]"])
def test_a_fingerprint_sees_any_two_rows_swapped(dtype):
    def frame(order):
        return pd.DataFrame({"same": 0, "moved": pd.Series(order).astype(dtype)})

    plain, swapped = frame(range(1000)), frame([0, 2, 1, *range(3, 1000)])
    for form in (pd.DataFrame, np.asarray):
        assert fingerprint(form(plain)) == fingerprint(form(frame(range(1000)))) != fingerprint(form(swapped))


def test_categories_that_differ_between_partitions_share_one_list_of_levels(client):
    parts = [pd.DataFrame({"code": pd.Categorical(levels * 20)}) for levels in ([7, 3], [], [5, 7, 1])]
    parts[1] = parts[0][:0]
    X = dd.from_map(lambda number: parts[number], range(3), meta=parts[1], enforce_metadata=False)
    y = np.array([1, 0] * 20 + [0, 1, 1] * 20)
    for replicate in (True, False):
        model = fit(forest(), X, y, replicate=replicate)
        assert model._current().schema.levels == {0: [1, 3, 5, 7]}
        np.testing.assert_array_equal(predict(model, X).compute(), y)


def test_sampled_extra_trees_do_not_depend_on_partitions_or_waves(client, monkeypatch):
    (X, y), model = numbers(), forest(ExtraTreesClassifier, bootstrap=True, max_samples=100)
    first = fit(clone(model), da.from_array(X, chunks=(300, 6)), y, replicate=False)
    monkeypatch.setattr(cluster, "room_within", lambda limit: 70_000)
    assert_same(fit(clone(model), da.from_array(X, chunks=(70, 6)), y), first)


def test_a_sample_that_cannot_fit_is_refused_with_a_size_that_does(client, monkeypatch):
    monkeypatch.setattr(cluster, "room_within", lambda limit: 100_000)
    X, y = numbers()
    lazy = da.from_array(X, chunks=(100, 6))
    with pytest.raises(ValueError, match=r"600 rows does not fit.*max_samples=\d+ ") as refusal:
        fit(forest(), lazy, y)
    size = int(str(refusal.value).split("max_samples=")[1].split()[0])
    assert_same(fit(forest(max_samples=size), lazy, y), forest(max_samples=size).fit(X, y))
    with pytest.raises(ValueError, match=f"bootstrap=True and max_samples={size} "):
        fit(forest(ExtraTreesClassifier), lazy, y)
    with pytest.raises(ValueError, match="Pass X as a Dask frame or array"):
        fit(forest(), X, y)


def test_rows_that_move_between_passes_are_refused(client):
    X, y = numbers()
    restless = da.from_array(X, chunks=(300, 6)).map_blocks(lambda block: np.random.default_rng().permutation(block))
    with pytest.raises(ValueError, match="another order"):
        fit(forest(), restless, y, replicate=False)


def test_rows_keep_their_targets_through_a_shuffle(client, table):
    lazy = dd.from_pandas(table.assign(copy=table["kind"]), npartitions=6).shuffle("weight")
    assert fit(forest(), lazy[["copy"]], lazy["kind"]).score(table[["kind"]].to_numpy(), table["kind"]) == 1


def test_bad_input_is_named_and_leaves_the_model_unfitted(client):
    (X, y), model = numbers(), forest()
    lazy = da.from_array(X, chunks=(300, 6))
    mixed = dd.from_map(lambda cell: pd.DataFrame({"a": [cell] * 300}), [1.5, "x"], enforce_metadata=False)
    for error, message, arguments in [
        (ValueError, "X has 600, y has 599", (model, lazy, y[1:])),
        (ValueError, "0 sample", (model, lazy[:0], y[:0])),
        (ValueError, "'a' holds text or categories in one partition and numbers", (model, mixed, y)),
        (ValueError, "n_estimators", (forest(n_estimators=0), lazy, y)),
        (TypeError, "DecisionTreeClassifier is not", (quickwood.DecisionTreeClassifier(), X, y)),
        (TypeError, "use connect", (model, X, y, client.scheduler.address)),
    ]:
        with pytest.raises(error, match=message):
            fit(*arguments)
    with pytest.raises(NotFittedError):
        predict(model, lazy)


def test_predictions_keep_partitions_and_index(client, table):
    model = forest().fit(table[FEATURES], table["kind"])
    lazy = dd.from_pandas(table, npartitions=5)
    lazy, rows = lazy[lazy["kind"] != "bee"], table[table["kind"] != "bee"]  # one partition is empty
    labels, shares = predict(model, lazy), predict_proba(model, lazy)
    expected = pd.DataFrame(model.predict_proba(rows), rows.index, ["ant", "bee", "cat"])
    truth = model.predict(rows).tolist()
    model.fit(*numbers())  # too late to matter
    assert labels.divisions == shares.divisions == lazy.divisions
    assert labels.compute().to_dict() == dict(zip(rows.index, truth, strict=True))
    pd.testing.assert_frame_equal(shares.compute(), expected)
    pd.testing.assert_series_equal(shares["bee"].compute(), expected["bee"])


def test_predictions_are_lazy_but_a_missing_column_is_named_at_once(client, table):
    model = forest().fit(table[FEATURES], table["kind"])
    unreadable = dd.from_map(lambda _: 1 / 0, [0], meta=table[:0])
    labels = predict(model, unreadable)
    with pytest.raises(ZeroDivisionError):
        labels.compute()
    with pytest.raises(ValueError, match="lacks the column 'size'"):
        predict(model, unreadable.drop(columns="size"))
    with pytest.raises(ValueError, match="method must be one of"):
        predict(model, unreadable, "fit")


def test_arrays_and_several_outputs_are_predicted(client):
    X, y = numbers()
    model, lazy = forest().fit(X, np.column_stack([y, np.arange(N_ROWS) % 3])), da.from_array(X, chunks=(250, 4))
    assert predict(model, lazy).chunks == ((250, 250, 100), (2,))
    for given in (lazy, dd.from_dask_array(lazy.rechunk({1: -1}))):
        np.testing.assert_array_equal(predict(model, given).compute(), model.predict(X))
        for shares, expected in zip(predict_proba(model, given), model.predict_proba(X), strict=True):
            np.testing.assert_array_equal(shares.compute(), expected)


def count_arrivals(client, kind):
    """A function that tells how many objects of this class each worker has unpickled from now on."""

    def start():
        restore, kind.arrivals = vars(kind).get("restore", kind.__setstate__), []
        kind.restore, kind.__setstate__ = restore, lambda self, state: kind.arrivals.append(restore(self, state))

    client.run(start)
    return lambda: list(client.run(lambda: len(kind.arrivals)).values())


def test_data_and_model_reach_each_worker_once(client):
    X, y = numbers()
    arrivals = count_arrivals(client, replicated.Prepared)
    model = fit(forest(n_estimators=40), X, y)
    assert arrivals() == [1, 1]
    arrivals, lazy = count_arrivals(client, RandomForestClassifier), da.from_array(X, chunks=(20, 6))
    for given in (lazy, dd.from_dask_array(lazy)):
        before = sum(arrivals())
        predict(model, given).compute()
        assert 1 <= sum(arrivals()) - before <= 2


@pytest.fixture
def slow_client(monkeypatch):
    """Four workers whose copies take several rounds of the memory manager. `copies` counts those of the data."""
    copies = Counter()

    def slowed(fetch, keys_at):
        async def slowly(worker, *args, **options):
            keys = args[keys_at] if args else options["who_has"]
            copies.update(worker.address for key in keys if "Prepared" in str(key))
            if max(copies.values(), default=0) < 3:  # so that a fit that keeps copying fails, and does not hang
                await asyncio.sleep(0.2)
            return await fetch(worker, *args, **options)

        return slowly

    monkeypatch.setattr(Worker, "gather", slowed(Worker.gather, 0))
    monkeypatch.setattr(Worker, "gather_dep", slowed(Worker.gather_dep, 1))
    settings = {"active-memory-manager.interval": "20ms", "work-stealing": False}
    options = TWO_WORKERS | {"n_workers": 4, "threads_per_worker": 1, "memory_limit": "64GB"}
    with (
        dask.config.set({f"distributed.scheduler.{name}": value for name, value in settings.items()}),
        LocalCluster(processes=False, protocol="tcp", **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        client.copies = copies
        yield client


@pytest.mark.parametrize("n_estimators", [4, 40, "auto"])
def test_on_a_slow_network_each_worker_gets_one_copy_and_keeps_none(slow_client, n_estimators):
    X, model = numbers()[0][:, :1], forest(n_estimators=n_estimators)
    y = X[:, 0] > 0
    assert_same(fit(clone(model), X, y, slow_client), model.fit(X, y))
    assert list(slow_client.copies.values()) == [1, 1, 1]  # the fourth has it from the client
    for _ in range(500):
        time.sleep(0.02 * bool(slow_client.cluster.scheduler.tasks))
    assert not slow_client.cluster.scheduler.tasks


def test_dask_knows_the_size_of_a_model_that_it_moves(client):
    class Sizes(WorkerPlugin):
        def setup(self, worker):
            self.worker, worker.largest = worker, 0

        def transition(self, key, start, finish, **_):
            if finish == "memory":
                self.worker.largest = max(self.worker.largest, self.worker.state.tasks[key].nbytes)

    X, y = numbers()
    model = forest().fit(X, y)
    client.register_plugin(Sizes(), name="sizes")
    predict(model, da.from_array(X[:60], chunks=(10, 6))).compute()
    client.unregister_worker_plugin("sizes")
    assert max(client.run(lambda dask_worker: dask_worker.largest).values()) > model._fitted.forest.nodes.nbytes


def test_a_task_uses_one_thread_whatever_n_jobs_says(client):
    X, y = numbers(20_000)
    model = fit(forest(n_jobs=8, n_estimators=70, max_depth=3), X, y)
    predict(model, da.from_array(X, chunks=(10_000, 6))).compute()
    pools = client.run(lambda: sum(thread.name.startswith("quickwood") for thread in threading.enumerate()))
    assert max(pools.values()) <= 2  # the pool may add a thread while its only other one is finishing
    assert model.n_jobs == 8


def test_ranks_survive_pickling():
    X, y = numbers(40_000, 16)  # enough for the copy by rows
    training = forest(max_depth=12)._read_forest_training(X, y, None)
    prepared, seeds = replicated.Prepared(training.problem, training.settings, 1), np.arange(1)
    expected, saved = grow_forest(prepared, seeds, 1), pickle.dumps(prepared)
    assert prepared.ranks.row_width
    prepared.ranks.held["by_column"][:] = prepared.ranks.held["by_row"][:] = X[:] = 0
    np.testing.assert_array_equal(grow_forest(pickle.loads(saved), seeds, 1).nodes, expected.nodes)


def test_another_version_on_a_worker_is_refused(client):
    X, y = numbers()
    model, lazy, worker = forest().fit(X, y), da.from_array(X), min(client.nthreads())
    planned = predict(model, lazy)

    def pretend(version):
        __import__("quickwood").__version__ = version

    client.run(pretend, "0.0.1", workers=[worker])
    try:
        for action in (
            lambda: fit(model, X, y),
            lambda: predict(model, lazy),
            lambda: connect(client.scheduler.address),
        ):
            with pytest.raises(RuntimeError, match=f"Worker {worker} has quickwood 0.0.1, but the client has"):
                action()
        with pytest.raises(RuntimeError, match=r"A worker has quickwood 0\.0\.1"):
            client.compute(planned, workers=[worker]).result()
    finally:
        client.run(pretend, quickwood.__version__)


def test_workers_that_stay_paused_end_the_fit(client, monkeypatch):
    def pause_at(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    def wait_until(status):
        while set(client.run(lambda dask_worker: dask_worker.status.name).values()) != {status}:
            time.sleep(0.05)

    monkeypatch.setattr(cluster, "_WAIT_FOR_RESULT", 0.1)
    X, y = numbers()
    client.run(pause_at, 0.001)
    try:
        wait_until("paused")
        with pytest.raises(MemoryError, match="Every worker has paused"):
            fit(forest(), da.from_array(X), y)
    finally:
        client.run(pause_at, 0.8)
        wait_until("running")


def test_cold_workers_compile_into_one_folder_at_once(tmp_path):
    (X, y), rising = (
        numbers(),
        RandomForestRegressor(20, monotonic_cst=[1] + [0] * 5, random_state=0),
    )  # no wheel has it
    with (
        LocalCluster(threads_per_worker=2, env={"NUMBA_CACHE_DIR": str(tmp_path)}, **TWO_WORKERS) as workers,
        Client(workers, set_as_default=False) as cold,
    ):
        model = fit(clone(rising), X, y, cold)
    assert list(tmp_path.rglob("*search_column*"))
    assert_same(model, rising.fit(X, y))


def test_connect_names_an_unreachable_scheduler():
    with socket.socket() as taken:  # bound, so that nothing else can listen there
        taken.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answered at {address} "):
            connect(address, timeout=0.3)


def test_a_closed_client_is_refused(client):
    with connect(client.scheduler.address) as other:
        assert len(other.nthreads()) == 2
    with pytest.raises(ConnectionError, match="closed"):
        fit(forest(), *numbers(), other)


@pytest.mark.parametrize(("replicate", "n_deaths"), [(True, 1), (True, 2), (False, 1)])
def test_workers_killed_in_mid_fit_change_nothing(client, tmp_path, replicate, n_deaths):
    """Two deaths take every copy of the data with them."""
    client.wait_for_workers(2)
    doomed = sorted(client.nthreads())[:n_deaths]

    class Death(WorkerPlugin):
        def setup(self, worker):
            self.address = worker.address

        def transition(self, key, start, finish, **_):
            if finish == "executing" and "grow" in str(key) and self.address in doomed:
                (tmp_path / str(os.getpid())).touch()
                signal.raise_signal(signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

    (X, y), model = numbers(), forest(n_estimators=40, oob_score=True)
    client.register_plugin(Death(), name="death")
    fitted = fit(clone(model), da.from_array(X, chunks=(100, 6)), y, replicate=replicate)
    client.unregister_worker_plugin("death")
    assert len(list(tmp_path.iterdir())) == n_deaths
    assert_same(fitted, model.fit(X, y))


@pytest.mark.parametrize("replicate", [True, False])
def test_groups_times_and_dates_work_on_a_cluster(client, replicate):
    random, groups = np.random.default_rng(0), np.arange(200).repeat(4)
    when = pd.Series(pd.date_range("2021-01-01", periods=800, freq="h", tz="Asia/Tokyo")).sample(frac=1, random_state=0)
    X = pd.DataFrame({"who": groups, "when": when.array, "a": random.random(200)[groups]})
    y, weights = X.when.dt.hour / 8 + random.normal(size=200)[groups], random.integers(0, 9, 800)
    local = RandomForestRegressor(40, oob_score=True, monotonic_cst={"a": 0}, random_state=0)
    local.fit(X, y, weights, groups="who", time="when")
    lazy = dd.from_pandas(X, npartitions=3)
    model = fit(clone(local), lazy, y, client, sample_weight=weights, groups="who", time="when", replicate=replicate)
    assert model.oob_score_ == pytest.approx(local.oob_score_, abs=0 if replicate else 0.05)
    assert np.array_equal(model.estimators_samples_[0], local.estimators_samples_[0])
    assert np.abs(model.predict(X) - local.predict(X)).mean() <= (0 if replicate else 0.1)


@pytest.mark.parametrize("kind", [quickwood.AutoForestClassifier, quickwood.AutoForestRegressor])
def test_a_self_tuning_forest_is_the_same_on_a_cluster(client, table, kind):
    X, y, model = table[["size", "late", "colour"]], np.arange(N_ROWS) * 3 // N_ROWS, kind(effort=1, random_state=0)
    here, there = clone(model).fit(X, y), fit(clone(model), dd.from_pandas(X, 3), y, client)
    assert "chains" in there.summary_
    for part in PARTS:
        np.testing.assert_array_equal(*(getattr(own._current().forest, part) for own in (here, there)))
    with pytest.raises(ValueError, match="X must fit on one worker"):
        fit(model, dd.from_pandas(X, 3), y, client, replicate=False)


def test_a_survival_forest_equals_a_local_one(client, table):
    X, y = table[["late", "colour", "day"]], pd.DataFrame({"event": table.index % 3, "time": table["size"].abs()})
    model, (lazy, lazy_y) = (
        RandomSurvivalForest(12, oob_score=True, random_state=0),
        (dd.from_pandas(own, 3) for own in (X, y)),
    )
    local, remote = clone(model).fit(X, y), fit(model, lazy, lazy_y, client)
    curves = predict(remote, lazy, "predict_survival_function", times=[1, 2]).compute()
    np.testing.assert_array_equal(curves[[1, 2]], local.predict_survival_function(X, times=[1, 2]))
    assert remote.oob_score_ == local.oob_score_
    with pytest.raises(ValueError, match="must fit on one worker"):
        fit(model, lazy, lazy_y, client, replicate=False)
    with pytest.raises(ValueError, match="needs times"):
        predict(remote, lazy, "predict_survival_function")


def test_an_honest_forest_equals_a_local_one_and_a_causal_forest_predicts(client, table):
    X, y, model = table[FEATURES], table["amount"], RandomForestRegressor(8, honest=True, random_state=0)
    lazy, lazy_y = dd.from_pandas(X, 3), dd.from_pandas(y, 3)
    local, remote = clone(model).fit(X, y), fit(model, lazy, lazy_y, client)
    np.testing.assert_array_equal(remote.predict(X, return_std=True), local.predict(X, return_std=True))
    with pytest.raises(ValueError, match="must fit on one worker"):
        fit(model, lazy, lazy_y, client, replicate=False)
    with pytest.raises(ValueError, match="return_std gives two results"):
        predict(remote, lazy, return_std=True)
    causal = CausalForest(8, random_state=0).fit(X, y, treatment=table["weight"])
    bounds = predict(causal, lazy, "predict_interval").compute()
    np.testing.assert_array_equal(bounds[["lower", "upper"]], causal.predict_interval(X))
    with pytest.raises(TypeError, match="Fit it on one machine"):
        fit(causal, lazy, lazy_y, client)


def test_an_isolation_forest_scores_on_a_cluster(client, table):
    model, lazy = quickwood.IsolationForest(8, random_state=0).fit(table[FEATURES]), dd.from_pandas(table[FEATURES], 3)
    np.testing.assert_array_equal(predict(model, lazy, "score_samples").compute(), model.score_samples(table))
    with pytest.raises(TypeError, match="Fit it on a sample"):
        fit(model, lazy, None, client)
