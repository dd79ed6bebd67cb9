"""Long tables, which are read by column, in blocks and by several threads."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lrtc import LogisticModelTree
from lrtc._config.settings import resolve
from lrtc._data.doubts import made_up_rows
from lrtc._data.targets import encode_labels, standardise_target
from lrtc._native.team import Team
from lrtc._training.arguments import read_arguments

N_ROWS = 120_001
TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", ">i4", ">f8"]

threads = pytest.mark.parametrize("n_threads", [1, 3])


def taken(X, n_threads=1, weights=None):
    settings, y = resolve(vars(LogisticModelTree())), np.arange(len(X)) % 2
    with Team(n_threads):
        return read_arguments(settings, True, X, y, weights, None).data


def numbers(n_columns=6):
    return np.random.default_rng(0).normal(size=(N_ROWS, n_columns))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("order", "CF")
def test_numbers_of_any_type_and_order(dtype, order):
    whole = (40 * numbers()).astype(np.int64)  # the negative ones wrap to large unsigned ones
    X = whole.astype(dtype, order=order)[::-1]
    assert_array_equal(taken(X, 3).cells.matrix, X.astype(np.float64))


@threads
def test_a_mixed_frame(n_threads):
    rng = np.random.default_rng(0)
    few, many = rng.integers(0, 3, N_ROWS), rng.integers(0, 300, N_ROWS)
    words = np.array([f"w{i:03}" for i in range(300)])
    gappy = np.where(np.arange(N_ROWS) == N_ROWS - 1, np.nan, numbers(1)[:, 0])
    X = pd.DataFrame(
        {
            "id": rng.permutation(N_ROWS),
            "gappy": gappy,
            "small": few.astype(np.int8),
            "flag": few > 0,
            "nullable": pd.array(many, "Int64"),
            "category": pd.Categorical.from_codes(few - 1, ["b", "a", "unused"]),
            "text": pd.array(words[many], "string[pyarrow]"),
            "objects": pd.Series(words[many], dtype=object),
        }
    )
    labels = X.columns
    data = taken(X, n_threads)
    expected = np.column_stack(
        [np.full(N_ROWS, -1), gappy, few, few > 0, many, 2 - few, many, many]
    )
    assert_array_equal(data.cells.matrix, expected)
    assert data.encoding.levels[5] == ("a", "b", None)
    assert data.has_gaps.nonzero()[0].tolist() == [1]
    assert X.columns is labels
    with Team(n_threads):
        assert_array_equal(data.encoding.transform(X), expected)


@threads
def test_an_error_names_the_first_bad_column(n_threads):
    X = pd.DataFrame(numbers(3), columns=["a", "b", "c"])
    with pytest.raises(TypeError, match="column 'b'"):
        taken(X.astype({"b": complex, "c": complex}), n_threads)
    X.iloc[-1, 1] = X.iloc[0, 2] = -np.inf
    with pytest.raises(ValueError, match="'b' contains infinity"):
        taken(X, n_threads)


def test_doubts_are_raised_and_silenced_in_any_thread():
    X = pd.DataFrame(numbers(4), columns=list("abcd"))
    encoding, percentages = taken(X).encoding, X.assign(c="5%", d="5%")
    with Team(3):
        with pytest.warns(UserWarning, match="has numbers with %") as caught:
            encoding.transform(percentages)
        assert len(caught) == 2
        with made_up_rows(), np.testing.assert_no_warnings():
            encoding.transform(percentages)


@pytest.mark.parametrize("hold", [np.array, np.asfortranarray, pd.DataFrame])
def test_rows_of_no_weight_are_dropped_from_a_copy(hold):
    cells = numbers()
    X, kept = hold(cells.copy()), cells[:, 0] > -1
    assert_array_equal(taken(X, weights=1.0 * kept).cells.matrix, cells[kept])
    assert_array_equal(X, cells)


def test_a_frame_is_copied_at_most_once():
    cells = numbers(20)
    by_rows = pd.DataFrame(cells, copy=False)
    assert np.shares_memory(taken(by_rows).cells.matrix, cells)
    in_parts = pd.DataFrame(dict(enumerate(cells.T.astype(np.float32))), copy=False)
    tracemalloc.start()
    try:
        taken(in_parts, weights=1.0 * (cells[:, 0] > -1))
        assert tracemalloc.get_traced_memory()[1] < 1.4 * cells.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "classes", [[False, True], [0, 1, 2], [2, 5, 999], [-1, 1], [3, 1000], [0.0, 4.0], ["a", "b"]]
)
def test_labels(classes):
    y = np.random.default_rng(0).choice(classes, 5 * N_ROWS)
    with Team(3):
        found, codes = encode_labels(y)
    expected, positions = np.unique(y, return_inverse=True)
    assert_array_equal(found, expected, strict=True)
    assert_array_equal(codes, positions)


def test_a_target_is_standardised_alike_by_any_number_of_threads():
    y, weights = 1e6 + numbers().ravel(), np.abs(numbers().ravel()[::-1])
    alone, units = standardise_target(y, weights)
    with Team(3):
        assert_array_equal(standardise_target(y, weights)[0], alone)
    mean = np.average(y, weights=weights)
    deviation = np.sqrt(np.average((y - mean) ** 2, weights=weights))
    assert_allclose(units, (mean, deviation), rtol=1e-10)
    assert_allclose(alone, (y - mean) / deviation, atol=1e-8)
