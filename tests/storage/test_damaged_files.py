"""A stored model that is cut short, edited or too large gives a clear error, never a crash."""

import contextlib
import copy
import functools
import io
import json
import pickle
import random
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from shipping_cases import make_table

import lrtc
from lrtc._storage import json_file, values
from lrtc._storage.form import VERSION

STORED = Path(__file__).parents[1] / "stored" / "version-1"
ODD_VALUES = [
    *(-3, -2, -1, 0, 1, 2, 3, 7, 2**31 - 1, 2**31, -(2**31), 10**400),
    *(0.5, -1e308, "nan", "inf", "-inf", "", "AAAA", "好", None, True),
    *([], [[]], [0], [None], {}, {"items": [[[], 1]]}),
]


class StateKeeper(pickle.Unpickler):
    """Gives a stored estimator's state as it was written, with no migration."""

    def find_class(self, module, name):
        return type(name, (), {})


def pickled_state(name, version):
    content = (STORED.with_name(f"version-{version}") / f"{name}.pickle").read_bytes()
    return vars(StateKeeper(io.BytesIO(content)).load())


@functools.cache
def saved_again(name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        lrtc.save(lrtc.load(STORED.with_name("version-2") / f"{name}.json"), path)
        return path.read_bytes()


def document(name="LogisticModelTree", version=1):
    if version == VERSION:
        return json.loads(saved_again(name))
    return json.loads((STORED.with_name(f"version-{version}") / f"{name}.json").read_bytes())


@pytest.fixture
def load(tmp_path):
    """Loads bytes, or a document whose checksum is made to fit."""

    def write_and_load(content):
        if isinstance(content, dict):
            checksum = json_file._checksum(content.get("fitted"))
            content = json.dumps({**content, "checksum": checksum}).encode()
        (tmp_path / "model.json").write_bytes(content)
        return lrtc.load(tmp_path / "model.json")

    return write_and_load


def edit(stored, path, value):
    *keys, index = path.split(".")
    array = stored["fitted"]["tree"]
    for key in keys:
        array = array[key]
    array["values"][int(index)] = value


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def damage(stored, rng):
    """Replace, remove, nudge or swap one value anywhere in the document."""
    places = list(containers(stored))
    place = rng.choice(places)
    keys = list(place) if isinstance(place, dict) else range(len(place))
    key, other, action = rng.choice(keys), rng.choice(keys), rng.randrange(5)
    if action == 0:
        del place[key]
    elif action == 1:
        place[key], place[other] = place[other], place[key]
    elif action == 2 and type(place[key]) is int:
        place[key] += rng.choice([-1, 1])
    else:
        place[key] = copy.deepcopy(rng.choice(ODD_VALUES if action < 4 else places))


def use(model, X):
    """Whatever loads must score any rows, unless its columns are no longer theirs."""
    with warnings.catch_warnings(), contextlib.suppress(ValueError, TypeError):
        warnings.simplefilter("ignore")
        assert (model.tree_.equation[model.apply(X)] >= 0).all()
        assert len(model.predict(X)) == len(X)
        model.contributions(X)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_random_damage_is_refused_or_harmless(estimator, load, version):
    assert_damage_is_refused_or_harmless(type(estimator).__name__, version, load)


def test_random_damage_to_a_binned_model_is_refused_or_harmless(load):
    assert_damage_is_refused_or_harmless("binned", 2, load)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feature": -1}, "numeric features in order"),
        ({"feature": 5}, "numeric features in order"),
        ({"feature": 8}, "numeric features in order"),
        ({"edges": [2, 1]}, "does not ascend"),
        ({"special": [1, 1]}, "does not ascend"),
        ({"edges": [10**400]}, "not finite"),
        ({"edges": ["1"]}, "'edges'"),
        ({"edges": list(range(99))}, "each level|do not match the features"),
        ({"has_missing": 1}, "'has_missing'"),
    ],
)
def test_bins_must_fit_the_model(load, change, message):
    stored = document("binned", 2)
    stored["fitted"]["bins"][0] |= change
    with pytest.raises(ValueError, match=message):
        load(stored)


def assert_damage_is_refused_or_harmless(name, version, load):
    rng, X, errors = random.Random(0), make_table(1, 40)[0], []
    for _ in range(120):
        stored = document(name, version)
        for _ in range(rng.choice([1, 1, 3])):
            damage(stored, rng)
        try:
            model = load(stored)
        except ValueError as error:
            errors.append(str(error))
        else:
            use(model, X)
    assert len(errors) > 60
    assert all("model" in error.partition(".json. ")[2] for error in errors)


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("LogisticModelTree", "first_child.0", 0, "not a tree"),
        ("LogisticModelTree", "n_children.0", 3, "not a tree"),
        ("LogisticModelTree", "feature.0", 8, "does not exist"),
        ("LogisticModelTree", "feature.0", -2, "'plane'"),
        ("LogisticModelTree", "feature.-1", 0, "a split has none"),
        ("LogisticModelTree", "fallback.0", 2, "no child"),
        ("LogisticModelTree", "fallback.0", -1, "no equation"),
        ("LogisticModelTree", "equation.-1", 99, "'equation'"),
        ("LogisticModelTree", "threshold.0", "nan", "not a number"),
        ("LogisticModelTree", "level_start.-1", 0, "each level"),
        ("LogisticModelTree", "leaves.terms.feature.0", 5, "terms are out of order"),
        ("LogisticModelTree", "leaves.terms.level.-1", 0, "terms are out of order"),
        ("LogisticModelTree", "leaves.coef.0", "inf", "not finite"),
        ("LogisticModelTree", "leaves.low.0", 1e300, "range is empty"),
        ("MultiwayLogisticTree", "level_branch.0", 99, "no child"),
        ("ObliqueLinearTree", "plane.0", 1, "'plane'"),
        ("ObliqueLinearTree", "weight.1", 0, "no weight"),
        ("ObliqueLinearTree", "history.0", -1, "'history'"),
    ],
)
def test_each_broken_rule_is_named_in_files_and_pickles(load, name, path, value, message):
    state = pickled_state(name, 1)
    blank = getattr(lrtc, name)()
    for stored, restore in ((document(name), load), (state, blank.__setstate__)):
        edit(stored, path, value)
        with pytest.raises(ValueError, match=message):
            restore(stored)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("changes.node.-1", 99, "do not fit the tree"),
        ("changes.output.0", 1, "do not fit the tree"),
        ("changes.term.0", -1, "do not fit the tree"),
        ("changes.node.0", 1, "out of order"),
        ("changes.coef.0", 0, "coefficient of 0"),
        ("changes.centre.0", "nan", "not finite"),
        ("changes.intercept.0", "inf", "not finite"),
        ("leaves.low.0", -1e300, "differ in a slope's range"),
        ("changes.coef.-1", 12.5, "do not add up"),
        ("changes.intercept.-1", 12.5, "do not add up"),
        ("leaves.coef.0", 12.5, "do not add up"),
        ("leaves.intercept.0", 12.5, "do not add up"),
    ],
)
def test_changes_must_be_the_same_model_as_the_leaves(load, path, value, message):
    stored = document("LinearModelTree", 2)
    model = load(stored)
    for form, restore in (
        (stored, load),
        (pickled_state("LinearModelTree", 2), type(model)().__setstate__),
    ):
        edit(form, path, value)
        with pytest.raises(ValueError, match=f"damaged.*{message}"):
            restore(form)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("changes.table.0", "inf", "not finite"),
        ("changes.centre.0", "nan", "not finite"),
        ("statistics.centre.0", "inf", "not finite"),
        ("statistics.low.0", -1e300, "differ in a slope's range"),
        ("terms.level.-1", 0, "terms are out of order"),
    ],
)
def test_the_current_version_is_checked_in_files_and_pickles(load, path, value, message):
    stored = document("LinearModelTree", VERSION)
    model = load(stored)
    for form, restore in ((stored, load), (model.__getstate__(), type(model)().__setstate__)):
        edit(form, path, value)
        with pytest.raises(ValueError, match=f"damaged.*{message}"):
            restore(form)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("family", {"name": "other"}, "family or link is unknown"),
        ("family", {"link": "identity"}, "family or link is unknown"),
        ("family", {"name": "gaussian", "link": "identity"}, "family does not fit"),
        ("family", {"name": "multinomial", "link": "softmax"}, "family does not fit"),
        ("changes", {"has_base": False, "centre": {"shape": [0], "values": []}}, "do not fit"),
    ],
)
def test_the_family_and_the_base_must_fit_the_model(load, section, change, message):
    stored = document("LogisticModelTree", VERSION)
    stored["fitted"]["tree"][section] |= change
    with pytest.raises(ValueError, match=message):
        load(stored)


@pytest.mark.parametrize(("name", "shape"), [("intercept", [0, 0]), ("centre", [0]), ("term", [0])])
def test_changes_that_lack_an_array(load, name, shape):
    stored = document("LinearModelTree", 2)
    stored["fitted"]["tree"]["changes"][name] = {"shape": shape, "values": []}
    with pytest.raises(ValueError, match="damaged"):
        load(stored)


@pytest.mark.parametrize(
    "style",
    [
        {"feature": 99},
        {"mark": "x"},
        {"signs": "]'"},
        {"fraction_limit": -1},
        {"blank_share": "1"},
        {"null_level": "absent"},
        {"by_presence": True},
    ],
    ids=str,
)
def test_an_impossible_style(load, tmp_path, style):
    lrtc.save(load(document()), tmp_path / "new.json")
    stored = json.loads((tmp_path / "new.json").read_bytes())
    conventions = {"styles": [{"feature": 0}], "missing": [], "other_columns": None}
    stored["fitted"]["conventions"] = conventions
    assert load(stored).encoding_.conventions is not None
    conventions["styles"][0].update(style)
    with pytest.raises(ValueError, match="damaged"):
        load(stored)


def test_a_file_cut_short_anywhere(load):
    content = (STORED / "LinearModelTree.json").read_bytes()
    for length in range(0, len(content) - 2, 499):
        with pytest.raises(ValueError, match="cut short"):
            load(content[:length])


def test_an_edited_number_is_noticed_but_a_new_layout_is_not(load):
    stored = document()
    assert load(json.dumps(stored, indent=4, sort_keys=True).encode()).get_n_leaves() == 4
    stored["fitted"]["tree"]["leaves"]["coef"]["values"][0] += 0.01
    with pytest.raises(ValueError, match="changed since it was saved"):
        load(json.dumps(stored).encode())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade lrtc"),
        ({"format": "other"}, "not an lrtc model"),
        ({"estimator": "load"}, "unknown estimator"),
        ({"estimator": "LinearModelTree", "params": {}}, "'classes'"),
        ({"params": {"predict": 1}}, "no parameter 'predict'"),
        ({"params": {"n_jobs": "all"}}, "'n_jobs'"),
        ({"params": {"alpha": float("nan")}}, "NaN is not a JSON value"),
    ],
)
def test_a_wrong_header(load, change, message):
    with pytest.raises(ValueError, match=message):
        load(document() | change)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[]", "not an lrtc model"),
        (pickle.dumps([1]), "not an lrtc model"),
        (b"[" * 10**6, "deep"),
    ],
    ids=["list", "pickle", "nested"],
)
def test_a_file_that_is_no_model(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(json_file.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="Too many bytes in a model file: 1,073,741,825"):
        lrtc.load(tmp_path / "huge.json")


def test_small_files_cannot_claim_much_memory(load):
    with pytest.raises(ValueError, match="Too many values"):
        load(b"[" + b"[]," * (json_file.MAX_JSON_VALUES // 2) + b"[]]")
    stored = document()
    stored["fitted"]["tree"]["history"]["shape"] = [values.MAX_NUMBERS, 3]
    with pytest.raises(ValueError, match="Too many numbers"):
        load(stored)


def test_save_keeps_to_the_limit_and_leaves_the_old_file(load, tmp_path, monkeypatch):
    model = load(document())
    before = (tmp_path / "model.json").read_bytes()
    monkeypatch.setattr(json_file, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="Too many bytes"):
        lrtc.save(model, tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == before


@pytest.mark.parametrize("dtype", [np.float64, np.int32, bool])
def test_packed_arrays_come_back_bit_for_bit(dtype):
    items = [0.0, -0.0, np.nan, np.inf, 5e-324] if dtype is np.float64 else [0, 1, -7]
    array = np.random.default_rng(0).choice(items, (1001, 3)).astype(dtype)
    stored = {"array": values.encode_array(array)}
    assert "runs" in stored["array"]
    assert values.ArrayReader().read(stored, "array", dtype, None, 3).tobytes() == array.tobytes()


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("LinearModelTree", "leaves.terms.fill.0", "stand-in"),
        ("binned", "class_offset.0", "logit"),
    ],
)
@pytest.mark.parametrize("value", [1e308, -1e200])
def test_a_finite_value_that_no_fit_gives(load, name, path, message, value):
    stored = document(name, 2)
    edit(stored, path, value)
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        load(stored)
