"""What a model keeps of its training table, and how a stored summary is checked."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading_cases import fitted
from shipping_cases import make_table
from sklearn.base import clone

import lrtc
from lrtc._model.records import Order, Summary
from lrtc._storage import json_file


def test_a_summary_has_the_means_and_shares_of_the_table_and_few_values():
    model, X, y = fitted("one leaf")
    start, value, share = model.summary_.record.distributions
    values, shares = np.split(value, start[1:-1]), np.split(share, start[1:-1])
    assert shares[0] @ values[0] == pytest.approx(X["age"].mean())
    assert len(values[0]) < len(X) / 10  # a base keeps a histogram for its pictures
    lines = clone(model).set_params(alpha=1.0).fit(X, y)
    assert lines.summary_.record.distributions.start[1] <= 3
    assert shares[2][np.isnan(values[2])] == pytest.approx([X["debt"].isna().mean()])
    assert shares[4] == pytest.approx([(X["owner"] == level).mean() for level in ("no", "yes")])


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "y",
    [pd.Series([0, 1], name="late"), pl.Series("late", [0, 1]), pd.DataFrame({"late": [0, 1]})],
    ids=["pandas", "polars", "frame"],
)
def test_the_targets_name_is_kept(y, tmp_path):
    lrtc.save(lrtc.LogisticModelTree().fit([[0], [1]], y), tmp_path / "model.json")
    assert lrtc.load(tmp_path / "model.json").summary_.target == "late"


def test_orders_are_stored(tmp_path):
    model = copy.copy(fitted("one leaf")[0])
    orders = (Order(0, -1, ()), Order(4, 1, (1, 0)))
    model.summary_ = Summary(None, model.summary_.record._replace(orders=orders))
    lrtc.save(model, tmp_path / "model.json")
    assert lrtc.load(tmp_path / "model.json").summary_.record.orders == orders


@pytest.mark.parametrize(
    ("name", "position", "damage"),
    [
        ("start", 0, 1),
        ("start", 2, 0),
        ("start", -1, 10**6),
        ("value", 0, "inf"),
        ("value", 0, 10**400),
        *[("value", -1, code) for code in (2, -2, 0.5, "nan")],  # the last feature has two levels
        *[("share", 0, share) for share in (0, 0.99, -0.1, "nan", 1e308)],
        ("gaps", 0, 3),
        ("gaps", 0, 99),
        ("fingerprint", 1, "nan"),
        ("class_weights", None, {"shape": [1], "values": [1]}),
        ("weight_kind", None, "heavy"),
        ("lasso", None, 1),
        ("orders", None, 1),
        ("orders", None, [{"feature": 99, "sign": 1, "levels": []}]),
        ("orders", None, [{"feature": 0, "sign": 0, "levels": []}]),
        ("orders", None, [{"feature": 0, "sign": 1, "levels": [0]}]),
        ("orders", None, [{"feature": 4, "sign": 1, "levels": [0, 0]}]),
        ("orders", None, [{"feature": 0, "sign": 1, "levels": []}] * 2),
    ],
)
def test_a_damaged_summary_is_refused(name, position, damage, tmp_path):
    _, X, y = fitted("one leaf")
    path = tmp_path / "model.json"
    lrtc.save(lrtc.LogisticModelTree(max_depth=0).fit(X.drop(columns="year"), y), path)
    stored = json.loads(path.read_bytes())
    record = stored["fitted"]["summary"]["record"]
    if position is None:
        record[name] = damage
    else:
        record[name]["values"][position] = damage
    path.write_text(json.dumps(stored | {"checksum": json_file._checksum(stored["fitted"])}))
    with pytest.raises(ValueError, match="damaged"):
        lrtc.load(path)


def test_a_file_of_version_1_still_gives_reasons_after_it_is_saved_again(estimator, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "version-1" / f"{type(estimator).__name__}.json"
    model, row = lrtc.load(stored), make_table(1, 40)[0][:1]
    why = model.explain(row)
    assert why.reasons_for + why.reasons_against
    lrtc.save(model, tmp_path / "model.json")
    assert str(lrtc.load(tmp_path / "model.json").explain(row)) == str(why)
