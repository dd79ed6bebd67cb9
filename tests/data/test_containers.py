"""The same values give the same model in any container, and the input is never changed."""

import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import assert_identical, mixed_data, numeric_data, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from lrtc import LogisticModelTree, MultiwayLogisticTree


def read_only(values):
    values = values.copy()
    values.setflags(write=False)
    return values


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


ARRAYS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "reversed strides": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "object": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
}


def columns_of(X):
    return {name: [None if pd.isna(cell) else cell for cell in X[name]] for name in X}


FRAMES = {
    "object": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "Arrow in pandas": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "sparse in pandas": lambda X: X.astype({"debt": "Sparse[float]"}),
    "odd index": lambda X: X.set_axis([7] * len(X)),
    "Arrow": lambda X: pa.table(columns_of(X)),
    "Arrow dictionary": lambda X: pa.Table.from_pandas(X.astype({"region": "category"})),
    "Arrow batch": lambda X: pa.RecordBatch.from_pydict(columns_of(X)),
    "Arrow in chunks": lambda X: pa.Table.from_batches(pa.table(columns_of(X)).to_batches(40)),
    "polars": lambda X: pl.DataFrame(columns_of(X)),
    "polars categorical": lambda X: pl.DataFrame(columns_of(X)).cast({"region": pl.Categorical}),
    "polars enum": lambda X: pl.DataFrame(columns_of(X)).cast({"owner": pl.Enum(["yes", "no"])}),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays(estimator, form):
    X, y = numeric_data(estimator, 150)
    X = (10 * X).round() + 0.0
    other = clone(estimator).fit(ARRAYS[form](X), y)
    assert_identical(other.tree_, estimator.fit(X, y).tree_)
    assert_array_equal(output(estimator, ARRAYS[form](X)), output(estimator, X))


@pytest.mark.parametrize("form", FRAMES)
def test_frames(estimator, form):
    X, y = mixed_data(estimator, 150)
    X["children"] = np.where(np.arange(150) % 7, np.arange(150) % 4, np.nan)
    frame = FRAMES[form](X)
    other = clone(estimator).fit(frame, y)
    assert_identical(other.tree_, estimator.fit(X, y).tree_)
    assert other.feature_names_in_.tolist() == X.columns.tolist()
    assert_array_equal(output(estimator, frame), output(estimator, X))


@pytest.mark.parametrize("form", FRAMES)
def test_single_rows_score_as_they_do_in_a_batch(form):
    model = LogisticModelTree()
    X, y = mixed_data(model)
    model.fit(X, y)
    X.loc[0, "debt"], X.loc[1, "region"], X.loc[2, "region"] = np.nan, None, "new"
    frame = FRAMES[form](X)
    singly = [model.predict_proba(frame[i : i + 1])[0] for i in range(12)]
    assert_allclose(singly, model.predict_proba(X)[:12], atol=1e-12)


def in_arrow(values, kind=None):
    return pa.table({"x": pa.array(values, kind)})


def in_pandas(values, kind=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=kind)})


def in_polars(values, kind=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=kind)})


def decimals(*texts):
    return [Decimal(text) for text in texts]


FRACTIONS, WHOLE = [0.1, 0.2, 1.5], [3, 20, 100]
DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
PARIS = ZoneInfo("Europe/Paris")
MOMENTS = list(pd.date_range("2024-01-01 22:30", periods=3, freq="45min", tz=PARIS))
MONTHS = list(pd.period_range("2024-01", periods=3, freq="M"))
BANDS = list(pd.interval_range(0, 3))
# The same three values in each.
HOLDERS = {
    "fractions": [
        in_pandas(FRACTIONS),
        in_pandas(FRACTIONS, np.float32),
        in_pandas(FRACTIONS, np.float32).astype(float),
        in_pandas(decimals("0.1", "0.2", "1.5")),
        in_pandas(decimals("0.10", "0.20", "1.50")),
        in_pandas(decimals("0.10", "0.20", "1.50"), pd.ArrowDtype(pa.decimal128(5, 2))),
        in_polars(FRACTIONS, pl.Float32),
        in_polars(decimals("0.10", "0.20", "1.50")),
        in_arrow(pa.array(FRACTIONS).dictionary_encode()),
        *(
            in_arrow(decimals("0.1", "0.2", "1.5"), getattr(pa, kind)(9, 3))
            for kind in ("decimal32", "decimal64", "decimal128", "decimal256")
            if hasattr(pa, kind)
        ),
    ],
    "whole": [
        in_pandas(WHOLE),
        in_pandas(WHOLE, "category"),
        in_pandas(decimals("3.0", "20.0", "1E2")),
        in_polars(WHOLE, pl.Int128),
        in_arrow(pa.array(WHOLE).dictionary_encode()),
        in_arrow(pa.array(WHOLE).dictionary_encode()).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    "days": [
        in_pandas(DAYS),
        in_pandas(DAYS, "datetime64[ns]"),
        in_pandas(DAYS, pd.ArrowDtype(pa.date32())),
        in_pandas(DAYS, "datetime64[s]").astype("category"),
        in_polars(DAYS),
        in_arrow(DAYS),
        in_arrow(pa.array(DAYS).dictionary_encode()),
    ],
    "months": [in_pandas(MONTHS, kind) for kind in (None, object, "category")],
    "bands": [in_pandas(BANDS, kind) for kind in (None, object, "category")],
    "moments": [
        in_pandas(MOMENTS),
        in_pandas(MOMENTS, object),
        in_pandas(MOMENTS, "category"),
        in_polars(MOMENTS),
        in_arrow(MOMENTS),
    ],
}


@pytest.mark.parametrize("kind", HOLDERS)
def test_a_level_is_the_same_in_any_type(kind):
    models = [MultiwayLogisticTree(categorical_features=["x"]) for _ in HOLDERS[kind]]
    for model, training in zip(models, HOLDERS[kind], strict=True):
        assert model.fit(training, list("abc")).encoding_.levels == models[0].encoding_.levels
        for table in HOLDERS[kind]:
            assert model.predict(table).tolist() == list("abc")


@pytest.mark.parametrize(("kind", "values"), [("fractions", FRACTIONS), ("whole", WHOLE)])
def test_a_number_is_the_same_in_any_type(kind, values):
    model = LogisticModelTree(max_depth=0).fit(in_pandas(values * 4), [0, 0, 1] * 4)
    expected = model.predict_proba(in_pandas(values * 4))
    assert np.ptp(expected[:, 1]) > 0.1
    for table in HOLDERS[kind]:
        assert_allclose(
            model.predict_proba(
                table[[0, 1, 2] * 4]
                if isinstance(table, pl.DataFrame)
                else table.take([0, 1, 2] * 4)
            ),
            expected,
            atol=1e-7,
        )


def test_masked_cells_are_missing():
    model = LogisticModelTree()
    X, y = numeric_data(model)
    masked = np.ma.masked_greater(X, 1)
    assert_identical(clone(model).fit(masked, y).tree_, model.fit(masked.filled(np.nan), y).tree_)


def test_lists_may_mix_text_and_numbers():
    model = LogisticModelTree()
    X, y = mixed_data(model)
    rows = X.fillna({"region": "none"}).to_numpy().tolist()
    assert model.fit(rows, y).encoding_.n_levels.tolist() == [-1, -1, -1, 5, 2]


@pytest.mark.filterwarnings("ignore::polars.exceptions.PerformanceWarning")
def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        LogisticModelTree().fit(pl.LazyFrame({"a": [0, 1]}), [0, 1])


def test_the_input_is_never_changed_nor_kept(estimator):
    X, y = numeric_data(estimator)
    X[::9, 2] = np.nan
    y, weights = y.astype(float), np.linspace(0.5, 2, len(y))
    before = [each.copy() for each in (X, y, weights)]
    expected = output(estimator.fit(X, y, weights), X)
    for given, original in zip((X, y, weights), before, strict=True):
        assert_array_equal(given, original)
        given[:] = 0
    assert_array_equal(output(estimator, before[0]), expected)


def test_a_frame_is_never_changed(estimator):
    X, y = mixed_data(estimator)
    before = X.copy(deep=True)
    estimator.fit(X, y).predict(X)
    pd.testing.assert_frame_equal(X, before)
