"""How many threads a call starts, that they change no bit, and that none outlives it."""

import itertools
import os
import sys
import threading
from unittest import mock

import joblib
import numpy as np
import pytest
from conftest import assert_identical, mixed_data, numeric_data, recipe, run_python
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from lrtc import LinearModelTree, LogisticModelTree
from lrtc._growth.grower import Grower
from lrtc._native.runtime import Cells
from lrtc._native.team import Team, map_calls, team_size
from lrtc._splitter import Impurity, SortedColumns, best_splits
from lrtc._training.dataset import Targets


def threads_used(model, X, y):
    """By a fit, with the caller's own."""
    start, caller, started = threading.Thread.start, threading.current_thread(), []

    def note(thread):
        started.append(threading.current_thread() is caller)
        start(thread)

    with mock.patch.object(threading.Thread, "start", note):
        model.fit(X, y)
    return 1 + sum(started)


def default_threads():
    """Of a root alone, which has only its blocks of rows to share."""
    model = LogisticModelTree(max_depth=0, n_hinges=0)
    return threads_used(model, *numeric_data(model, 20_000, n_features=12))


def numbers(model, n_classes=2):
    return model, *numeric_data(model, 10_000, n_classes=n_classes, n_features=12)


def levels(model):
    X, y = mixed_data(model, 20_000)
    X["shop"] = np.random.default_rng(1).integers(80, size=len(y))
    return model, X.astype({"shop": "category"}), y


def mostly_zeros(model):
    X, y = numeric_data(model, 8000, n_features=60)
    X[:, 3:] *= X[:, 3:] > 1
    return model, sparse.csr_array(X), y


CASES = {
    "two classes": lambda: numbers(LogisticModelTree(max_depth=2)),
    "four classes": lambda: numbers(LogisticModelTree(max_depth=2), 4),
    "regression": lambda: numbers(LinearModelTree(max_depth=2)),
    "levels": lambda: levels(LogisticModelTree(max_depth=2)),
    "sparse": lambda: mostly_zeros(LogisticModelTree(max_depth=2)),
    "recipe": lambda: numbers(recipe(max_depth=2), 3),
}


@pytest.mark.parametrize("case", CASES)
def test_any_number_of_threads_gives_the_same_bits(case):
    model, X, y = CASES[case]()
    assert threads_used(model.set_params(n_jobs=1), X, y) == 1
    assert model.get_n_leaves() > 1
    for n_jobs in (2, 3, 7):
        shared = clone(model).set_params(n_jobs=n_jobs)
        assert threads_used(shared, X, y) == n_jobs
        assert_identical(shared.tree_, model.tree_)


@pytest.mark.parametrize("case", CASES)
def test_the_rows_of_one_node_are_shared(case):
    model, X, y = CASES[case]()
    assert threads_used(model.set_params(max_depth=0, n_jobs=2), X, y) == 2


def test_threads_that_part_neighbouring_columns_spoil_neither():
    """One wrong entry seldom changes a model, but it changes the gain of its column."""
    X, y = numeric_data(LinearModelTree(), 2000, n_features=128)
    cells, targets = Cells(X), Targets(y, 0)
    rows, features, numeric = (np.int32(each) for each in (range(2000), range(128), [-1] * 128))
    branch = np.int32(X[:, 0] > 0)
    halves = rows[branch == 0], rows[branch == 1]

    def gains(columns):
        splits = best_splits(columns, Impurity(targets, columns.rows), 1, len(features))
        return [split.gain for split in splits]

    expected = [gains(SortedColumns(cells, half, features, numeric)) for half in halves]
    with Team(2):
        whole = SortedColumns(cells, rows, features, numeric)
        for _ in range(30):
            assert [gains(part) for part in whole.partition(branch, *halves)] == expected


def test_a_small_table_starts_no_thread():
    model = LogisticModelTree(n_jobs=3)
    assert threads_used(model, *numeric_data(model)) == 1


@pytest.fixture
def n_cores(monkeypatch):
    """With no limit from the environment of the tests."""
    if joblib.cpu_count() < 2:
        pytest.skip("one core leaves nothing to limit")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(joblib.cpu_count(), "openmp"):
        yield joblib.cpu_count()


def test_the_default_is_every_core(n_cores):
    assert default_threads() == n_cores


@pytest.mark.parametrize(("text", "limit"), [("1", 1), ("2", 2), ("1,2", 1), ("", 0), ("all", 0)])
def test_the_default_keeps_to_omp_num_threads(n_cores, monkeypatch, text, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert default_threads() == (limit or n_cores)


def test_the_default_keeps_to_threadpoolctl_and_a_number_does_not(n_cores):
    model, X, y = CASES["regression"]()
    with threadpool_limits(1):
        assert default_threads() == 1
        assert threads_used(model.set_params(n_jobs=2), X, y) == 2
    assert default_threads() == n_cores


def test_the_default_in_a_thread_of_joblib_is_one(n_cores):
    assert joblib.Parallel(2, backend="threading")([joblib.delayed(default_threads)()]) == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_the_default_keeps_to_a_workers_share_and_to_the_affinity(n_cores):
    printed = run_python(f"""
        import os, joblib
        from native.test_team import default_threads

        print(*joblib.Parallel(2, backend="loky")([joblib.delayed(default_threads)()]))
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
        print(default_threads())
    """)
    assert printed.split() == [str(n_cores // 2), "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_limits_hold_before_the_first_fit_and_after_it(n_cores):
    """The first limit is set before scikit-learn, and so OpenMP, is loaded."""
    printed = run_python(f"""
        import os, sys, lrtc
        from threadpoolctl import threadpool_limits

        assert "sklearn" not in sys.modules
        with threadpool_limits(1):
            from native.test_team import default_threads
            print(default_threads())
        print(default_threads())
        from lrtc._native.threads import team_for
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
        print(default_threads(), team_for(-1, None).size)
        os.environ["OMP_NUM_THREADS"] = "2"
        print(default_threads())
    """)
    assert printed.split() == ["1", str(n_cores), "1", "1", "1"]


@pytest.mark.parametrize("n_allowed", [0, 1])
def test_a_call_goes_on_with_the_threads_that_it_could_start(monkeypatch, n_allowed):
    model, X, y = CASES["two classes"]()
    expected = clone(model).set_params(n_jobs=1).fit(X, y)
    start, most, refused = threading.Thread.start, threading.active_count() + n_allowed, []

    def start_within_limit(thread):
        if threading.active_count() >= most:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_within_limit)
    assert_identical(model.set_params(n_jobs=4).fit(X, y).tree_, expected.tree_)
    many = np.tile(X, (10, 1))
    np.testing.assert_array_equal(model.predict_proba(many), expected.predict_proba(many))
    assert len(refused) == 2


def test_teams_may_end_in_any_order():
    """As those of two greenlets do, which share a thread."""
    first, second = Team(2).__enter__(), Team(3).__enter__()
    first.__exit__()
    assert team_size() == 3
    second.__exit__()
    assert team_size() == 1


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", ["MainThread", "lrtc_1", "lrtc_2"])
def test_an_error_in_any_thread_is_raised_and_leaves_none(error, failing):
    before, all_have_a_call = threading.enumerate(), threading.Barrier(3, timeout=60)

    def call(_):
        all_have_a_call.wait()
        if threading.current_thread().name == failing:
            raise error(failing)

    with pytest.raises(error, match=failing), Team(3):
        map_calls(call, range(3), lambda _: 1e9)
    assert threading.enumerate() == before
    assert team_size() == 1


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize("n_good", [0, 1, 4])
def test_an_error_in_one_node_ends_the_fit_and_its_threads(monkeypatch, error, n_good):
    model, X, y = CASES["two classes"]()
    before, calls, fit_node = threading.enumerate(), itertools.count(), Grower._fit_open_node

    def fail_once(grower, opened):
        if next(calls) == n_good:
            raise error("in one node")
        fit_node(grower, opened)

    monkeypatch.setattr(Grower, "_fit_open_node", fail_once)
    with pytest.raises(error, match="in one node"):
        model.set_params(n_jobs=3, alpha=1.0, prune=None).fit(X, y)
    assert threading.enumerate() == before
    assert not hasattr(model, "tree_")
