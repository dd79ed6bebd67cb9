"""Estimators, data and helpers that several test files share."""

import os
import subprocess
import sys
import textwrap
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import is_classifier

from lrtc import (
    LinearModelTree,
    LogisticModelTree,
    MultiwayLogisticTree,
    ObliqueLinearTree,
    ObliqueLogisticTree,
)

CLASSIFIERS = [LogisticModelTree, ObliqueLogisticTree, MultiwayLogisticTree]
REGRESSORS = [LinearModelTree, ObliqueLinearTree]
ESTIMATORS = CLASSIFIERS + REGRESSORS


def recipe(**params):
    """CART with a scaled logistic regression in each leaf."""
    settings = {
        "criterion": "gini",
        "leaf_model": "independent",
        "alpha": 1.0,
        "clip": False,
        "prune": None,
        "max_depth": 4,
        "min_samples_leaf": 40,
    }
    return LogisticModelTree(**settings | params)


def pytest_configure():
    """Give each test worker one BLAS thread: more would spin on the other workers' cores."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def warning_filters_in_subprocesses(pytestconfig):
    """So that a deprecation fails in a script or a Dask worker too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONWARNINGS", ",".join(pytestconfig.getini("filterwarnings")))
        yield


@pytest.fixture(params=ESTIMATORS, ids=lambda make: make.__name__)
def estimator(request):
    """Each of the five estimators, at its defaults."""
    return request.param()


@pytest.fixture(params=CLASSIFIERS, ids=lambda make: make.__name__)
def classifier(request):
    return request.param()


@pytest.fixture(params=REGRESSORS, ids=lambda make: make.__name__)
def regressor(request):
    return request.param()


def without_ties(model):
    """Stop above the tiny nodes in which many splits are equally good."""
    return model.set_params(max_depth=3, min_samples_leaf=25)


@pytest.fixture
def off_screen():
    """Figures are drawn without a display, and closed after the test."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def empty_pictures(monkeypatch):
    """Pictures are laid out but not rendered, which saves most of the time of a report."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def self_sizing(model):
    """The multiway tree is unpruned by default, so it needs telling."""
    return model.set_params(prune="cv")


def target_for(model, signal, seed=0, n_classes=2):
    """Noisy labels or numbers, whichever the model takes, that follow ``signal``."""
    rng = np.random.default_rng([seed, 99])
    signal = np.asarray(signal, dtype=float)
    if not is_classifier(model):
        return signal + 0.5 * rng.normal(size=len(signal))
    if n_classes == 2:
        return (rng.random(len(signal)) < expit(signal)).astype(int)
    noisy = signal + rng.logistic(size=len(signal))
    return np.digitize(noisy, np.quantile(noisy, np.arange(1, n_classes) / n_classes))


def numeric_data(model, n_rows=500, seed=0, n_classes=2, n_features=4):
    """Two regimes, parted by column 0, that differ in level and in slopes."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_features))
    signal = np.where(X[:, 0] > 0, 1.5 + 3 * X[:, 1], -1.5 - 2 * X[:, 1] + X[:, 2])
    return X, target_for(model, signal, seed, n_classes)


def mixed_data(model, n_rows=500, seed=0, n_classes=2):
    """Two regimes in a frame of numbers and text, with gaps in both."""
    rng = np.random.default_rng(seed)
    age, income, debt = rng.normal(size=(3, n_rows))
    region = rng.choice(4, n_rows, p=[0.4, 0.3, 0.2, 0.1])
    owner = rng.random(n_rows) < 0.3
    signal = np.where(age > 0, 1.5 + 3 * income, -1.5 - 2 * income + debt)
    signal += np.array([-1, 1.5, 0, 0.5])[region] + owner
    regions = np.array(["north", "south", "east", "west"], dtype=object)[region]
    X = pd.DataFrame(
        {
            "age": age,
            "income": income,
            "debt": np.where(rng.random(n_rows) < 0.15, np.nan, debt),
            "region": np.where(rng.random(n_rows) < 0.1, None, regions),
            "owner": np.where(owner, "yes", "no"),
        }
    )
    return X, target_for(model, signal, seed, n_classes)


def output(model, X):
    """Probabilities from a classifier, and predictions from a regressor."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def held_out_loss(model, X, y):
    """The log loss of a classifier, and the squared error of a regressor."""
    if not is_classifier(model):
        return np.mean((model.predict(X) - y) ** 2)
    return -np.log(model.predict_proba(X)[np.arange(len(y)), model.classes_.searchsorted(y)]).mean()


def assert_same_partition(first, second):
    """Two labellings put the same rows together."""
    assert len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def assert_same_model(first, X_first, second, X_second, atol=1e-6):
    """Two models part their own forms of the same rows alike, and predict alike."""
    assert first.get_n_leaves() == second.get_n_leaves()
    assert_same_partition(first.apply(X_first), second.apply(X_second))
    np.testing.assert_allclose(output(first, X_first), output(second, X_second), rtol=0, atol=atol)


def assert_identical(first, second):
    """Two trees, or parts of trees, agree bit for bit."""
    for field in fields(first):
        ours, theirs = getattr(first, field.name), getattr(second, field.name)
        if isinstance(ours, np.ndarray | bool):
            np.testing.assert_array_equal(ours, theirs, err_msg=field.name)
        else:
            assert type(ours) is type(theirs)
            assert_identical(ours, theirs)


def run_python(code, *arguments, **environment):
    """Run a script in a new interpreter that can import this file. Returns what it printed."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
