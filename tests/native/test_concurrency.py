"""Threads, forks and Ctrl-C."""

import importlib.util
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import assert_identical, mixed_data, numeric_data, output, run_python
from numpy.testing import assert_array_equal
from sklearn.base import clone

from lrtc import LogisticModelTree


@pytest.mark.parametrize(("n_rows", "n_classes"), [(4000, 3), (16_000, 2)])
def test_the_model_does_not_depend_on_n_jobs(estimator, n_rows, n_classes):
    X, y = mixed_data(estimator, n_rows, n_classes=n_classes)
    estimator.set_params(prune="cv", max_depth=4).fit(X, y)
    n_threads = threading.active_count()
    assert_identical(clone(estimator).set_params(n_jobs=3).fit(X, y).tree_, estimator.tree_)
    assert threading.active_count() == n_threads


def test_predictions_do_not_depend_on_n_jobs(estimator):
    estimator.fit(*numeric_data(estimator, n_classes=3))
    X = np.random.default_rng(0).normal(size=(100_003, 4))
    expected = output(estimator, X), estimator.apply(X)
    assert_array_equal(output(estimator.set_params(n_jobs=-1), X), expected[0])
    assert_array_equal(estimator.set_params(n_jobs=3).apply(X), expected[1])
    X[-1, 2] = np.inf
    with pytest.raises(ValueError, match="'x2' contains infinity"):
        estimator.predict(X)


def test_fits_at_once_in_threads(estimator):
    X, y = mixed_data(estimator.set_params(n_jobs=2, max_depth=4), 3000)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: clone(estimator).fit(X, y).tree_, range(3))
    for tree in (*others, estimator.fit(X, y).tree_):
        assert_identical(tree, first)


def test_one_model_serves_many_threads():
    model = LogisticModelTree()
    X, y = mixed_data(model, 3000)
    expected = clone(model).fit(X, y).predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.fit(X, y).predict_proba, [X] * 12):
            assert_array_equal(result, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_fit_after_a_fork():
    printed = run_python("""
        import multiprocessing
        from conftest import ESTIMATORS, assert_identical, numeric_data

        def fit(make):
            model = make(n_jobs=2, max_depth=3)
            return model.fit(*numeric_data(model, 8000)).tree_

        before = [fit(make) for make in ESTIMATORS]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            after = pool.map_async(fit, ESTIMATORS).get(timeout=120)
        for pair in zip(before, after):
            assert_identical(*pair)
        print(len(after))
    """)
    assert printed.split() == ["5"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_fits_that_would_take_hours():
    """A fit that ignored it would run into the time limit of ``run_python``."""
    printed = run_python("""
        import os, signal, threading
        import numpy as np
        from conftest import numeric_data, recipe
        from lrtc import LogisticModelTree

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = numeric_data(recipe(), 20_000, n_classes=5, n_features=10)
        endless = {"tol": 0, "max_iter": 10**9}
        many_folds = [(np.arange(2000), np.arange(2000, 2010))] * 2000
        for model in (
            recipe(max_depth=0, **endless),
            recipe(max_depth=2, n_jobs=2, **endless),
            LogisticModelTree(cv=many_folds, n_jobs=2, **endless),
        ):
            timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
            timer.start()
            try:
                model.fit(X, y)
            except KeyboardInterrupt:
                timer.join()
                print(threading.active_count(), hasattr(model, "tree_"))
    """)
    assert printed.splitlines() == ["1 False"] * 3


@pytest.mark.skipif(not importlib.util.find_spec("gevent"), reason="needs gevent")
@pytest.mark.parametrize("before_patching", ["", "from lrtc import LogisticModelTree"])
def test_greenlets_of_gevent_get_the_usual_result(before_patching, tmp_path):
    """A server may import its application before it patches, or after."""
    run_python(
        f"""
        import faulthandler, sys, warnings
        faulthandler.dump_traceback_later(120, exit=True)
        warnings.simplefilter("ignore")  # gevent's own, of patching late
        {before_patching}
        import gevent.monkey
        gevent.monkey.patch_all()
        import numpy as np
        from conftest import LogisticModelTree, mixed_data

        def scores(n_jobs):
            model = LogisticModelTree(n_jobs=n_jobs, max_depth=2)
            return model.fit(*mixed_data(model, 8000)).predict_proba(mixed_data(model, 60_000)[0])

        np.save(sys.argv[1], [job.get() for job in [gevent.spawn(scores, n) for n in (None, 3)]])
        """,
        tmp_path / "scores.npy",
    )
    model = LogisticModelTree(max_depth=2)
    expected = model.fit(*mixed_data(model, 8000)).predict_proba(mixed_data(model, 60_000)[0])
    assert_array_equal(np.load(tmp_path / "scores.npy"), [expected] * 2)
