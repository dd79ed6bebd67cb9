"""The same values give the same model in any container, and the input is never changed."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import assert_identical, mixed_data, numeric_data, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from lrtc import LogisticModelTree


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
