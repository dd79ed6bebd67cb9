"""Saved and pickled models come back whole."""

import copy
import datetime
import io
import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import ESTIMATORS, assert_identical, numeric_data, output
from scipy import sparse
from shipping_cases import binned_model, fitted, hard_rows, random_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import lrtc

STORED = Path(__file__).parents[1] / "stored"


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) in [("lrtc", each.__name__) for each in ESTIMATORS]
        return super().find_class(module, name)


class Subclass(lrtc.LogisticModelTree):
    pass


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


@pytest.fixture
def through_file(tmp_path):
    def save_and_load(model):
        lrtc.save(model, tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text(encoding="utf-8")
        json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
        return lrtc.load(str(tmp_path / "model.json"))

    return save_and_load


@pytest.fixture(params=["file", "pickle"])
def round_trip(request, through_file):
    return through_file if request.param == "file" else through_pickle


def assert_same(restored, model, X):
    assert type(restored) is type(model)
    assert restored.get_params() == model.get_params()
    assert repr(restored.encoding_) == repr(model.encoding_)
    assert_identical(restored.tree_, model.tree_)
    assert restored.prune_multiplier_ == model.prune_multiplier_
    pd.testing.assert_frame_equal(restored.cv_results_, model.cv_results_, check_exact=True)
    assert output(restored, X).tobytes() == output(model, X).tobytes()
    np.testing.assert_array_equal(restored.predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("seed", range(15))
def test_random_models_come_back_bit_for_bit(round_trip, seed):
    model, X = random_model(seed)
    assert_same(round_trip(model), model, hard_rows(model, X))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_binned_models_come_back_bit_for_bit(round_trip, n_classes):
    model, X = binned_model(n_classes)
    restored = round_trip(model)
    assert_same(restored, model, hard_rows(model, X))
    assert restored.special_values_ == {"x1": [-999, 0.1]}


def test_a_wide_model_is_packed(through_file, tmp_path):
    X = sparse.random(60, 30_000, 0.001, format="csr", random_state=0)
    model = lrtc.LogisticModelTree(max_depth=0).fit(X, np.arange(60) % 3)
    assert_same(through_file(model), model, X)
    assert (tmp_path / "model.json").stat().st_size < 2 * model.tree_.leaves.coef.nbytes


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([0, 1], np.float32),
        np.array([-3, 7], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1, 2**80], object),
        np.array(["1", "好\n\ud800"]),
        np.array(["nan", "yes"], object),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array([5]),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_label_types_are_kept(round_trip, labels):
    X = np.arange(20.0)[:, None]
    model = lrtc.MultiwayLogisticTree().fit(X, labels.repeat(20 // len(labels)))
    assert_same(round_trip(model), model, X)


def test_labels_that_are_objects_pickle_but_are_not_saved(through_file):
    days = [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]
    model = lrtc.MultiwayLogisticTree().fit([[0], [1]], days)
    assert through_pickle(model).predict([[0], [1]]).tolist() == days
    with pytest.raises(TypeError, match="JSON cannot hold labels"):
        through_file(model)


def test_parameters_that_json_lacks_do_not_stop_save(through_file):
    model = lrtc.LogisticModelTree(
        cv=TimeSeriesSplit(2),
        random_state=np.random.RandomState(0),
        prune=np.inf,
        max_depth=np.int64(2),
        class_weight={0: 1, np.int64(1): 2.5},
        split_features=np.array([0, 1]),
        leaf_features=(1, 2),
        coef_signs=pd.Series([0, 1, 0, 0]),
    )
    X, y = numeric_data(model)
    restored = through_file(through_file(model.fit(X, y)))
    assert restored.get_params() == model.get_params() | {
        "cv": "<unsaved TimeSeriesSplit>",
        "random_state": None,
        "split_features": [0, 1],
        "leaf_features": [1, 2],
        "coef_signs": {0: 0, 1: 1, 2: 0, 3: 0},
    }
    with pytest.raises(ValueError, match=r"'cv' parameter.*unsaved TimeSeriesSplit"):
        clone(restored).fit(X, y)


def test_the_file_records_library_versions(through_file, tmp_path):
    through_file(fitted(lrtc.LinearModelTree)[0])
    libraries = json.loads((tmp_path / "model.json").read_bytes())["libraries"]
    assert (libraries["lrtc"], libraries["numpy"]) == (lrtc.__version__, np.__version__)
    assert libraries["scikit-learn"] == sklearn.__version__


def test_what_save_refuses(through_file):
    X, y = [[0.0], [1.0]], [0, 1]
    with pytest.raises(NotFittedError):
        through_file(lrtc.LinearModelTree())
    with pytest.raises(TypeError, match="not a Pipeline"):
        through_file(make_pipeline(lrtc.LinearModelTree()).fit(X, y))
    with pytest.raises(TypeError, match="subclass"):
        through_file(Subclass().fit(X, y))


def test_a_pickle_names_only_the_public_estimator(estimator):
    model, X = fitted(type(estimator))
    assert_same(PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load(), model, X)
    assert vars(PublicNamesOnly(io.BytesIO(pickle.dumps(estimator))).load()) == vars(estimator)


def test_copies_keep_what_others_have_set(tmp_path):
    model = Subclass(max_depth=1, cv=TimeSeriesSplit(2))
    X, y = numeric_data(model)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight="exposure").fit(X, y)
        model.note, model.itself = np.arange(3), model
        joblib.dump(model, tmp_path / "model")
        from_joblib = joblib.load(tmp_path / "model", mmap_mode="r")
        for other in (through_pickle(model), copy.deepcopy(model), from_joblib):
            assert type(other) is Subclass
            assert other.get_metadata_routing().fit.requests["sample_weight"] == "exposure"
            assert (other.note.tolist(), other.itself, other.cv.n_splits) == ([0, 1, 2], other, 2)
            np.testing.assert_array_equal(other.predict_proba(X), model.predict_proba(X))
            assert not hasattr(clone(other), "tree_")


def test_a_parameter_newer_than_the_pickle_takes_its_default():
    model = lrtc.LinearModelTree()
    del model.clip
    assert through_pickle(model).clip is True


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("folder", sorted(STORED.glob("version-*")), ids=lambda path: path.name)
def test_models_stored_by_earlier_releases_open(estimator, folder, form):
    assert_opens(folder / type(estimator).__name__, form, type(estimator))


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("path", sorted(STORED.glob("version-*/binned.json")))
def test_binned_models_stored_by_earlier_releases_open(path, form):
    assert_opens(path.with_suffix(""), form, lrtc.LogisticModelTree)


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("path", sorted(STORED.glob("version-*/rates.json")))
def test_models_of_rates_stored_by_earlier_releases_open(path, form):
    assert_opens(path.with_suffix(""), form, lrtc.LinearModelTree)


@pytest.mark.parametrize("path", sorted(STORED.glob("version-*/card.pickle")))
def test_cards_pickled_by_earlier_releases_open(path):
    expected = lrtc.scorecard(lrtc.load(path.with_name("binned.json")), pdo=40)
    pd.testing.assert_frame_equal(pickle.loads(path.read_bytes()).table, expected.table)


def assert_opens(stem, form, kind):
    path = Path(f"{stem}.{form}")
    model = lrtc.load(path) if form == "json" else pickle.loads(path.read_bytes())
    expected = json.loads(Path(f"{stem}.expected.json").read_bytes())
    X = pd.DataFrame(expected["rows"], columns=model.feature_names_in_)
    assert type(model) is kind
    assert model.apply(X).tolist() == expected["leaf"]
    # Processors differ in the order in which they add.
    np.testing.assert_allclose(output(model, X), expected["output"], rtol=1e-12, atol=1e-12)
    if is_classifier(model):
        assert model.predict(X).tolist() == expected["prediction"]


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("name", ["LogisticModelTree", "LinearModelTree"])
def test_a_version_1_model_is_fitted_again_without_selection(name, form, through_file):
    path = STORED / "version-1" / f"{name}.{form}"
    model = lrtc.load(path) if form == "json" else pickle.loads(path.read_bytes())
    stored = json.loads(path.with_suffix(".json").read_bytes())["params"]
    for each in (model, through_file(model)):
        assert (each.n_hinges, each.select_terms) == (stored["n_hinges"], False)
        assert each.prune == stored["prune"]
        X, y = numeric_data(each)
        assert each.fit(X, y).tree_.leaves.coef.all()


@pytest.mark.parametrize("prune", ["auto", "cv"])
def test_a_model_keeps_how_its_size_was_chosen(round_trip, prune):
    model = lrtc.LogisticModelTree(prune=prune)
    restored = round_trip(model.fit(*numeric_data(model)))
    assert restored.prune == prune
    assert restored.cv_results_.equals(model.cv_results_)
    assert restored.cv_results_.empty == (restored.prune_multiplier_ is None) == (prune == "auto")


@pytest.mark.parametrize("estimator", [lrtc.LogisticModelTree, lrtc.LinearModelTree])
def test_a_base_and_its_changes_come_back(round_trip, estimator):
    model, X = fitted(estimator, 3)
    restored = round_trip(model)
    assert restored.tree_.has_base
    assert_same(restored, model, hard_rows(model, X))
    assert lrtc.export_text(restored) == lrtc.export_text(model)
