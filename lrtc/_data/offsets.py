"""Reads the columns that ``exposure`` and ``offset`` name, which are added to the score.

They are columns of X, but no features. A fit takes their values out of the encoded table, and
leaves an exposure of 1 and an offset of 0 in their place. So the tree, and all that a model records
of its rows, describes one unit of exposure.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._config.params import feature_indices
from .._typing import Bools, Floats, Matrix


class RowOffsets(NamedTuple):
    """Each row's exposure and offset. Either is None if the model has no such column."""

    exposure: Floats | None = None
    offset: Floats | None = None

    def take(self, rows: Any) -> RowOffsets:
        return RowOffsets(*(None if each is None else each[rows] for each in self))

    @property
    def addends(self) -> list[Floats]:
        """What each column adds to the scores. An exposure of 0 adds minus infinity."""
        with np.errstate(divide="ignore"):
            logs = [] if self.exposure is None else [np.log(self.exposure)]
        return logs if self.offset is None else [*logs, self.offset]


class OffsetColumns(NamedTuple):
    """The positions in X of the exposure and of the offset, or None for one that is not used."""

    exposure: int | None = None
    offset: int | None = None

    @classmethod
    def named(
        cls, exposure: Any, offset: Any, names: Sequence[str] | None, n_columns: int
    ) -> OffsetColumns:
        """Return the columns that the two parameters give by name or index."""
        found = [
            None if given is None else feature_indices([given], names, n_columns, parameter)[0]
            for parameter, given in zip(cls._fields, (exposure, offset), strict=True)
        ]
        if found[0] is not None and found[0] == found[1]:
            raise ValueError("exposure and offset name the same column. Pass only one of them.")
        return cls(*found)

    @property
    def roles(self) -> dict[int, str]:
        """The word "exposure" or "offset", by the position of each column that is used."""
        return {j: role for role, j in zip(self._fields, self, strict=True) if j is not None}

    def of_matrix(self, matrix: Matrix, labels: Sequence[str]) -> RowOffsets:
        """Read and check the values in an encoded table."""

        def column(j: int) -> Floats:
            return matrix[:, j] if isinstance(matrix, np.ndarray) else matrix[:, [j]].toarray()

        return self.read(column, labels)

    def read(
        self, column: Callable[[int], Floats], labels: Sequence[str], counted: Bools | None = None
    ) -> RowOffsets:
        """Check the values that ``column`` returns for a position, in the ``counted`` rows."""
        found = {}
        for j, role in self.roles.items():
            what = f"The {role} {labels[j]!r}"
            try:
                values = np.array(column(j), np.float64).ravel()
            except (TypeError, ValueError) as error:
                raise ValueError(f"{what} must hold numbers: {error}") from None
            refuse_rows(np.isnan(values), counted, f"{what} is missing")
            refuse_rows(np.isinf(values), counted, f"{what} is infinite")
            if role == "exposure":
                refuse_rows(values < 0, counted, f"{what} is negative")
            found[role] = values
        return RowOffsets(**found)

    def neutralised(self, matrix: Matrix, in_place: bool) -> Matrix:
        """Return an encoded table with an exposure of 1 and an offset of 0 in every row.

        A sparse table is never changed in place.
        """
        if not self.roles:
            return matrix
        if isinstance(matrix, np.ndarray):
            matrix = matrix if in_place else matrix.copy()
            for j, role in self.roles.items():
                matrix[:, j] = role == "exposure"
            return matrix
        matrix = matrix.copy()
        matrix.data[np.isin(matrix.indices, list(self.roles))] = 0
        if self.exposure is not None:
            rows = np.arange(matrix.shape[0], dtype=np.int32)
            places = rows, np.full_like(rows, self.exposure)
            matrix = matrix + sparse.csr_array((np.ones(len(rows)), places), matrix.shape)
        return matrix


def refuse_rows(is_wrong: Bools, counted: Bools | None, fault: str, advice: str = "") -> None:
    """Raise an error that names the first wrong row among the ``counted`` ones, if there is one."""
    if counted is not None:
        is_wrong = is_wrong & counted
    if n_wrong := np.count_nonzero(is_wrong):
        others = f", and in {n_wrong - 1:,} more" if n_wrong > 1 else ""
        row = f"row {is_wrong.argmax()} (counting from 0)"
        raise ValueError(f"{fault} in {row}{others}. {advice}".rstrip())
