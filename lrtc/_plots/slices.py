"""Choose the plane through the features on which ``surface.py`` draws a model.

The plane has two features or two principal components as its axes. This module places the user's
rows on it, and turns points of it back into rows that any model can score.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._config.params import feature_indices
from .._data.encoding import UNSEEN, refuse_infinity
from .._explain.reader import Reader
from .._explain.wording import largest, percent
from .._typing import Floats, Ints, Table
from .style import shortened

_MOST_POINTS = 2_000
_MOST_LEVELS = 12
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a slice: a feature or a principal component.

    ``points`` are the positions of the sampled rows. A categorical axis shows the levels ``codes``
    at 0, 1, 2 and so on.
    """

    label: str
    points: Floats
    feature: int = -1
    direction: Floats | None = None  # of a principal component, in the features' own units
    codes: Ints | None = None

    def limits(self) -> tuple[float, float]:
        if self.codes is not None:
            return -0.5, len(self.codes) - 0.5
        known = self.points[~np.isnan(self.points)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        margin = 0.06 * (high - low) or max(abs(low), 1) / 2
        return low - margin, high + margin

    def grid(self, resolution: int) -> Floats:
        """Return the middles of equal cells between the limits."""
        return np.linspace(*self.limits(), 2 * resolution + 1)[1::2]

    def move(self, rows: Floats, places: Floats) -> None:
        """Move typical rows, in place, to these positions on the axis."""
        if self.direction is not None:
            rows += places[:, None] * self.direction
        else:
            rows[:, self.feature] = (
                places if self.codes is None else self.codes[places.round().astype(int)]
            )


class Slice:
    """A plane through a typical row, or a line if only one feature is drawn."""

    def __init__(self, reader: Reader, X: Table, features: Any) -> None:
        self.reader, self.encoding = reader, reader.encoding.unbinned
        matrix = self.encoding.transform(X, type(reader.model).__name__)
        refuse_infinity(matrix, self.encoding)
        self.n_rows, n_features = matrix.shape
        n_points = min(self.n_rows, _MOST_POINTS, max(_CELLS_AT_ONCE // n_features, 10))
        self.sample = np.random.default_rng(0).choice(self.n_rows, n_points, replace=False)
        rows = matrix[self.sample]
        self.rows = rows.toarray() if sparse.issparse(rows) else rows
        for feature, codes in reader.special.items():  # they have no place on an axis
            self.rows[np.isin(self.rows[:, feature], codes), feature] = np.nan
        self.typical = self._typical_row()
        offsets = list(self.encoding.offsets.roles)
        numeric = np.setdiff1d(np.flatnonzero(self.encoding.n_levels < 0), offsets)
        if features is None and len(numeric) > 2 and n_points > 1:
            self.axes = self._principal_axes(numeric)
        else:
            self.axes = [self._feature_axis(j) for j in self._chosen(features)]

    def tables(self, places: list[Floats]) -> Iterator[Table]:
        """Yield batches of the rows at these positions on the axes, with levels decoded."""
        step = max(_CELLS_AT_ONCE // len(self.typical), 1)
        for start in range(0, len(places[0]), step):
            parts = [each[start : start + step] for each in places]
            rows = np.tile(self.typical, (len(parts[0]), 1))
            for axis, part in zip(self.axes, parts, strict=True):
                axis.move(rows, part)
            yield self._decoded(rows)

    def _decoded(self, rows: Floats) -> Table:
        """Turn encoded rows into a table with the user's column names and levels."""
        import pandas as pd

        names, categorical = self.encoding.names, np.flatnonzero(self.encoding.n_levels >= 0)
        if not names and not len(categorical):
            return rows
        table = pd.DataFrame(rows, columns=names, copy=False)
        for j in categorical.tolist():
            levels = np.array([*self.reader.levels(j), None], dtype=object)  # UNSEEN is the last
            table[table.columns[j]] = pd.Series(levels[rows[:, j].astype(int)]).infer_objects()
        return table

    def _typical_row(self) -> Floats:
        """Return a row of medians and most common levels, with an exposure of 1 and no offset."""
        ordered = np.sort(self.rows, axis=0)
        middle = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0) // 2
        typical = np.nan_to_num(ordered[middle, np.arange(len(middle))])
        for j in np.flatnonzero(self.encoding.n_levels >= 0).tolist():
            typical[j] = self._common_codes(j)[0]
        return self.encoding.offsets.neutralised(typical[None], in_place=True)[0]

    def _common_codes(self, feature: int) -> Ints:
        """Return the codes of the commonest levels, commonest first."""
        codes = self.rows[:, feature].astype(int)
        codes, counts = np.unique(codes[codes != UNSEEN], return_counts=True)
        return codes[largest(counts, _MOST_LEVELS)] if len(codes) else np.array([UNSEEN])

    def _chosen(self, features: Any) -> list[int]:
        """Return the indices of the user's features, or else of the two most important."""
        names, n_features = self.encoding.names, self.encoding.n_features
        if features is None:
            return np.sort(largest(self.reader.model.feature_importances_, 2)).tolist()
        given = [features] if np.ndim(features) == 0 else list(features)
        chosen = list(feature_indices(given, names, n_features, "features"))
        if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
            raise ValueError(
                f"features must be one feature or two different ones, not {features!r}."
            )
        return chosen

    def _feature_axis(self, feature: int) -> Axis:
        label, values = shortened(self.reader.name(feature), 48), self.rows[:, feature]
        if self.encoding.levels[feature] is None:
            return Axis(label, values, feature)
        codes = np.sort(self._common_codes(feature))
        places = np.where(np.isin(values, codes), codes.searchsorted(values), np.nan)
        jitter = np.random.default_rng(feature).uniform(-0.3, 0.3, len(places))
        return Axis(label, places + jitter, feature, codes=codes)

    def _principal_axes(self, numeric: Ints) -> list[Axis]:
        """Return the first two principal components of the standardised numeric features.

        This also moves the typical row to the means of those features.
        """
        values = np.where(np.isnan(self.rows), self.typical, self.rows)[:, numeric]
        unit = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
        values /= unit  # now the moments cannot overflow
        mean, scale = values.mean(axis=0), values.std(axis=0)
        self.typical[numeric] = mean * unit
        standard = (values - mean) / np.where(scale > 0, scale, 1)
        _, sizes, components = randomized_svd(standard, 2, n_iter=7, random_state=0)
        directions = np.zeros((2, len(self.typical)))
        directions[:, numeric] = components * scale * unit
        shares = sizes**2 / (np.square(standard).sum() or 1)
        return [
            Axis(
                f"principal component {i + 1} ({percent(shares[i])} of variance)",
                standard @ components[i],
                direction=directions[i],
            )
            for i in range(2)
        ]
