"""Text held as bytes, and fractions held as float32, score as the plain values do."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from command_cases import run_fixture  # noqa: F401
from export_engines import assert_agrees, engine_fixture, engines_fixture, everywhere  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lrtc
from lrtc._data.encoding import Encoding

RNG = np.random.default_rng(0)
HOMES = pd.DataFrame({"home": RNG.choice(["own", "rent", "café"], 300)})
BYTES = HOMES.map(str.encode)
IS_BAD = RNG.random(300) < np.where(HOMES["home"] == "rent", 0.8, 0.2)
TENTHS = pd.DataFrame({"ratio": RNG.integers(0, 8, 3000) / 10})
LATE = RNG.random(3000) < TENTHS["ratio"] + 0.1

HOLDERS = {
    "object": lambda: BYTES,
    "category": lambda: BYTES.astype("category"),
    "names": lambda: BYTES.rename(columns=str.encode),
    "arrow": lambda: pa.table(BYTES),
    "arrow in pandas": lambda: pa.table(BYTES).to_pandas(types_mapper=pd.ArrowDtype),
    "dictionary": lambda: pa.table({"home": pa.array(BYTES["home"]).dictionary_encode()}),
    "polars": lambda: pytest.importorskip("polars").from_arrow(pa.table(BYTES)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_bytes_are_the_levels_of_their_text(holder):
    X, plain = HOLDERS[holder](), lrtc.LogisticModelTree().fit(HOMES, IS_BAD)
    model = lrtc.LogisticModelTree().fit(X, IS_BAD)
    assert model.encoding_.names == ("home",)
    assert model.encoding_.levels == (("café", "own", "rent"),)
    for rows in (X, X[:1]):
        assert_array_equal(plain.predict_proba(rows), model.predict_proba(HOMES[: len(rows)]))


def test_other_bytes_are_refused_by_their_column():
    with pytest.raises(ValueError, match=r"'home'.*not UTF-8"):
        lrtc.LogisticModelTree().fit(HOMES.map(lambda x: x.encode("cp1252")), IS_BAD)


def test_an_earlier_release_kept_the_spelling_of_bytes():
    codes = Encoding(("home",), (("b'own'", "b'rent'"),)).transform(
        pd.DataFrame({"home": [b"rent", b"own"]})
    )
    assert codes.tolist() == [[1], [0]]


@everywhere
def test_exports_write_bytes_as_text(engine):
    y = np.where(IS_BAD, "yes", "no")
    model = lrtc.LogisticModelTree().fit(BYTES, y.astype(bytes))
    assert_agrees(engine.score(model, HOMES), lrtc.LogisticModelTree().fit(HOMES, y), HOMES)
    assert "b'" not in lrtc.export_text(model, target="no")


def with_cuts(X, **params):
    return lrtc.LogisticModelTree(segments=[("ratio", [0.1, 0.3])], **params).fit(X, LATE)


MODELS = {
    "edges": lambda: lrtc.LogisticModelTree(binned=True).fit(TENTHS, LATE),
    "segments": lambda: with_cuts(TENTHS),
    "segments of float32": lambda: with_cuts(TENTHS.astype(np.float32), binned=True),
    "midpoints": lambda: lrtc.MultiwayLogisticTree().fit(TENTHS * 2, LATE),
    "code": lambda: lrtc.LogisticModelTree(special_values={"ratio": [0.3]}).fit(
        TENTHS, LATE | (TENTHS["ratio"] == 0.3)
    ),
    "code of float32": lambda: lrtc.LogisticModelTree(special_values={"ratio": [0.3]}).fit(
        TENTHS.astype(np.float32), LATE | (TENTHS["ratio"] == 0.3)
    ),
}
ROWS = pd.DataFrame({"ratio": [*np.arange(15) / 10, np.nan]})
WIDENED = ROWS.astype(np.float32).astype(float)


@pytest.mark.parametrize("name", MODELS)
def test_float32_gets_the_same_leaf_and_score(name, tmp_path):
    model, widened = MODELS[name](), WIDENED.copy()
    lrtc.save(model, tmp_path / "model.json")
    for each in (model, lrtc.load(tmp_path / "model.json")):
        for rows in (ROWS.astype(np.float32), widened, widened[1:2]):
            plain = ROWS.loc[rows.index]
            assert_array_equal(each.apply(rows), model.apply(plain))
            assert_allclose(each.predict_proba(rows), model.predict_proba(plain), atol=1e-6)
    assert widened.equals(WIDENED)


@everywhere
@pytest.mark.parametrize("name", ["edges", "segments", "code"])
def test_exports_read_float32_as_the_model_does(engine, name):
    model, rows = MODELS[name](), pd.concat([ROWS, WIDENED], ignore_index=True)
    assert_agrees(engine.score(model, rows), model, rows)
    if engine.dialect in ("duckdb", "postgres"):
        engine.create(ROWS, types={"ratio": "REAL"})
        assert_agrees(engine.query(model), model, WIDENED)


def test_a_card_gives_the_same_points_but_still_parts_neighbouring_doubles():
    card = lrtc.scorecard(MODELS["edges"]())
    assert_array_equal(card.score(TENTHS.astype(np.float32)), card.score(TENTHS))
    on, above = card.score(pd.DataFrame({"ratio": [0.1, np.nextafter(0.1, 1)]}))
    assert on != above


def test_imposed_cuts_part_the_training_rows_alike():
    single, double = (with_cuts(TENTHS.astype(kind), max_depth=2) for kind in (np.float32, float))
    assert_array_equal(single.tree_.weight[:3], double.tree_.weight[:3])


def test_a_wide_sparse_table():
    encoding = Encoding(None, (None,) * 300).with_twins({1: [0.1]}, {})
    read = encoding.transform(sparse.eye_array(300, dtype=np.float32).tocsr() * np.float32(0.1))
    assert read.diagonal()[:2].tolist() == [float(np.float32(0.1)), 0.1]


def test_the_command_reads_a_float32_file_alike(run):
    lrtc.save(model := MODELS["segments"](), "model.json")
    ROWS.astype(np.float32).to_parquet("rows.parquet")
    run("predict", "model.json", "rows.parquet", "-o", "scores.csv")
    shares = pd.read_csv("scores.csv").filter(like="probability")
    assert_allclose(shares, model.predict_proba(ROWS), atol=1e-5)
