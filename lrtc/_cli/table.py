"""A user's file as named columns, without its empty rows and totals."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._data.spelling import fold, name_key
from .._explain.wording import count
from .._typing import Bools
from .batches import Batch
from .column import Column
from .console import listed, progress
from .formats import open_file
from .layout import is_total


class Table:
    def __init__(self, options: Namespace) -> None:
        self.path = options.file
        self.file = open_file(self.path, options)
        self.names = [name or f"column {j + 1}" for j, name in enumerate(self.file.names)]
        self.missing = frozenset(map(fold, options.missing))
        self._n_empty_rows = 0
        self._totals_row: int | None = None
        self._by_key = defaultdict(list)
        for j, name in enumerate(self.names):
            self._by_key[name_key(name)].append(j)

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """A column's position. Letter case counts only where it tells two columns apart."""
        alike = self._by_key.get(name_key(name), [])
        found = [j for j in alike if self.names[j] == name] or alike
        if not found:
            raise ValueError(f"There is no column {name!r}. The columns are {listed(self.names)}.")
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return found[0]

    def find_all(self, lists: Sequence[str]) -> list[int]:
        """The columns that an option names, each time singly or joined by commas."""
        names = (name for text in lists for name in ([text] if self.has(text) else text.split(",")))
        return list(dict.fromkeys(map(self.find, names)))

    def skipped(self) -> list[str]:
        """The rows that were passed over, known once all are read."""
        empty = [count(self._n_empty_rows, "empty row")] if self._n_empty_rows else []
        return empty + ([f"the totals in row {self._totals_row}"] if self._totals_row else [])

    def stream(self, action: str) -> Iterator[list[Column]]:
        return map(self._columns, self._batches(action))

    def read(self) -> list[Column]:
        batches = list(self._batches("Reading"))
        pieces = zip(*(batch.columns for batch in batches), strict=True)
        rows = np.concatenate([batch.rows for batch in batches])
        return self._columns(Batch([pa.chunked_array(each) for each in pieces], rows))

    def _columns(self, batch: Batch) -> list[Column]:
        return [
            Column(name, cells, batch.rows, self.missing, self.file.is_typed)
            for name, cells in zip(self.names, batch.columns, strict=True)
        ]

    def _batches(self, action: str) -> Iterator[Batch]:
        held = None  # one is held back, since only the last can end in totals
        with progress(None, action, "rows") as bar:
            for batch in self.file.batches:
                bar.update(len(batch.rows))
                if not self.file.is_typed:
                    self._refuse_open_quote(batch)
                    batch = self._without_empty_rows(batch)
                if len(batch.rows):
                    if held is not None:
                        yield held
                    held = batch
        if held is None:
            raise ValueError(f"{self.path} has column names, but no rows of data.")
        yield held if self.file.is_typed else self._without_totals(held)

    def _refuse_open_quote(self, batch: Batch) -> None:
        """In the last column, an open quote swallows the rows below without making one ragged."""
        cells, separator = batch.columns[-1], self.file.separator
        if separator in (None, " "):
            return
        for i in pc.indices_nonzero(pc.match_substring(cells, "\n")).to_pylist():
            lines = cells[i].as_py().splitlines()[1:]
            if lines and lines[0].count(separator) == len(self.names) - 1 > 1:
                raise ValueError(f"Row {batch.rows[i]} has a quote that is not closed.")

    def _without_empty_rows(self, batch: Batch) -> Batch:
        empty = np.arange(len(batch.rows))
        for cells in batch.columns:
            blank = pc.match_substring_regex(cells.take(empty), r"^[\s\pZ]*(:?[-=]{3,}:?\s*)?$")
            empty = empty[np.asarray(blank.fill_null(True))]
            if not len(empty):
                return batch
        self._n_empty_rows += len(empty)
        return _select(batch, ~np.isin(np.arange(len(batch.rows)), empty))

    def _without_totals(self, batch: Batch) -> Batch:
        cells = next(cells for cells in batch.columns if cells[-1].is_valid)
        label = cells[-1].as_py()
        if len(batch.rows) < 2 or not is_total(label) or label in cells[:-1].to_pylist():
            return batch
        self._totals_row = int(batch.rows[-1])
        return _select(batch, batch.rows != self._totals_row)


def _select(batch: Batch, kept: Bools) -> Batch:
    return Batch([cells.filter(pa.array(kept)) for cells in batch.columns], batch.rows[kept])
