"""Input past a limit is refused before it uses much memory, and lack of memory is an error."""

import ctypes
import json
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ESTIMATORS, numeric_data, recipe, run_python
from scipy import sparse

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree
from lrtc._config import limits

SPARE_BYTES = 200 * 2**20


def empty(n_rows, n_columns):
    return sparse.csr_array((n_rows, n_columns))


def labels(n_rows, n_classes=2):
    return np.arange(n_rows) % n_classes


def too_many_rows():
    n_rows = limits.MAX_ROWS + 1
    return LogisticModelTree(), np.broadcast_to(0.0, (n_rows, 1)), np.broadcast_to(0, n_rows)


def too_many_classes():
    return LogisticModelTree(), np.zeros((100_000, 1)), np.arange(100_000)


def too_many_levels():
    X = np.arange(limits.MAX_LEVELS + 1).repeat(2)[:, None]
    return LogisticModelTree(categorical_features=[0]), X, labels(len(X))


def too_deep():
    return LogisticModelTree(max_depth=limits.MAX_DEPTH + 1), np.eye(2), labels(2)


def too_many_hinges():
    return LogisticModelTree(n_hinges=limits.MAX_HINGES + 1), np.eye(2), labels(2)


def too_many_terms():
    return LinearModelTree(), empty(100, limits.MAX_TERMS + 1), labels(100)


def far_too_many_terms():
    return LinearModelTree(), empty(100, 2**30), labels(100)


def too_many_coefficients():
    return LogisticModelTree(), empty(1000, limits.MAX_COEFFICIENTS // 500 + 1), labels(1000, 500)


def too_large_to_densify():
    X = empty(limits.MAX_DENSIFIED_CELLS // 10_000 + 1, 10_000)
    return LogisticModelTree(categorical_features=[0]), X, labels(X.shape[0])


REFUSALS = {
    too_many_rows: "Too many rows",
    too_many_classes: "Too many classes",
    too_many_levels: "Too many levels",
    too_deep: "'max_depth'",
    too_many_hinges: "'n_hinges'",
    too_many_terms: "Too many",
    far_too_many_terms: "Too many",
    too_many_coefficients: "Too many terms times classes",
    too_large_to_densify: "Too many cells",
}


def fit_with_little_memory(model, X, y, spare_bytes, pipe):
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + spare_bytes, before[1]))
    try:
        model.fit(X, y)
        result = "fitted"
    except MemoryError:
        result = "MemoryError"
    except Exception as error:
        result = f"{type(error).__name__}: {error}"
    resource.setrlimit(resource.RLIMIT_AS, before)
    pipe.send(result)


def outcome(model, X, y, spare_bytes=SPARE_BYTES):
    """How a fit ends in a process that may grow by no more than ``spare_bytes``."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=fit_with_little_memory, args=(model, X, y, spare_bytes, theirs))
    child.start()
    child.join(60)
    child.kill()
    return ours.recv() if ours.poll() else f"exit code {child.exitcode}"


def print_outcomes():
    """Runs in a process of its own."""
    outcomes = {}
    for make in ESTIMATORS:
        X, y = numeric_data(make(), 100)
        make().fit(X, y)  # loads what a fit imports
    for make in ESTIMATORS:
        X, y = numeric_data(make(), 60_000, n_features=10)
        model = make(max_depth=1)
        outcomes[make.__name__] = [outcome(model, X, y, n * 2**20) for n in (1, 2, 4, 400)]
    model = recipe(n_jobs=2, max_depth=2)
    X, y = numeric_data(model, 10_000, n_features=40)
    outcomes["threads"] = [outcome(model, X, y, n * 2**20) for n in (8, 16, 24)]
    outcomes |= {case.__name__: outcome(*case()) for case in REFUSALS}
    print(json.dumps(outcomes))


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("RLIMIT_AS is enforced only on Linux")
    if hasattr(ctypes.CDLL(None), "__asan_init"):
        pytest.skip("AddressSanitizer cannot run under RLIMIT_AS")
    # These settings stop malloc from keeping memory in reserve, so each fit must ask anew.
    script = "from config import test_limits; test_limits.print_outcomes()"
    return json.loads(run_python(script, MALLOC_MMAP_THRESHOLD_="131072", MALLOC_ARENA_MAX="1"))


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: case.__name__)
def test_input_past_a_limit_is_refused_under_a_memory_cap(outcomes, case):
    assert outcomes[case.__name__].startswith("ValueError")
    assert REFUSALS[case] in outcomes[case.__name__]


@pytest.mark.parametrize("make", ESTIMATORS)
def test_a_fit_without_memory_raises_memory_error(outcomes, make):
    first, *between, last = outcomes[make.__name__]
    assert (first, last) == ("MemoryError", "fitted")
    assert set(between) <= {"MemoryError", "fitted"}


def test_so_does_a_fit_in_threads(outcomes):
    assert set(outcomes["threads"]) <= {"MemoryError", "fitted"}


def test_the_most_classes_can_be_fitted():
    y = labels(2 * limits.MAX_CLASSES, limits.MAX_CLASSES)
    model = LogisticModelTree(max_depth=1, prune=None).fit(y[:, None], y)
    assert model.predict_proba([[0]]).shape == (1, limits.MAX_CLASSES)


def test_a_tree_without_a_depth_stops_at_the_limit():
    """Alternating labels make every split take one row."""
    X, y = np.arange(300)[:, None], labels(300)
    model = MultiwayLogisticTree(criterion="gini", max_depth=None).fit(X, y)
    assert model.get_depth() == limits.MAX_DEPTH
    assert model.decision_path(X).sum(axis=1).max() == limits.MAX_DEPTH + 1
