"""A short pandas frame is converted whole, and must give the columns that a long one gives."""

import numpy as np
import pandas as pd
import pytest

from lrtc._data.tables import Source

COLUMNS = {
    "large": np.array([2**63 - 1, 2**63 - 2, -5]),
    "unsigned": np.array([2**64 - 1, 0, 1], np.uint64),
    "single": np.array([0.1, np.nan, 3e38], np.float32),
    "double": np.array([0.1, np.nan, 1e308]),
    "flag": np.array([True, False, True]),
    "text": np.array(["a", None, "7"], object),
}


@pytest.mark.parametrize("n_copies", [1, 200])
def test_columns_keep_their_types_and_values(n_copies):
    arrays = {name: np.tile(cells, n_copies) for name, cells in COLUMNS.items()}
    frame = pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in arrays.items()})
    for column, expected in zip(Source(frame).columns(), arrays.values(), strict=True):
        np.testing.assert_array_equal(column.values, expected, strict=True)
