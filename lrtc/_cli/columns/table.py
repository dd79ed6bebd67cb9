"""A user's file or files as named columns, without empty rows and totals."""

from __future__ import annotations

import copy
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._data.spelling import fold, name_key
from ..console import listed, progress
from ..files.batches import Batch, joined
from ..files.data_rows import Skipped
from ..files.memory import in_units, memory_limit, size_of
from ..files.sources import Part, naming, open_source
from ..files.value_labels import LABELLED, codes_or_labels
from .column import ROWS_PER_FILE, Column


class Table:
    def __init__(self, options: Namespace, needs: Sequence[str] = ()) -> None:
        """``needs`` are the columns of the model that will read the table, if there is one."""
        self.path = options.file
        self.source = open_source(Namespace(**vars(options), needs=needs))
        self.file = self.source.layout
        self.names = [name or f"column {j + 1}" for j, name in enumerate(self.file.names)]
        self.missing = frozenset(map(fold, options.missing))
        self.has_levels: dict[int, bool] = {}  # by position, where a model or the user has said
        self.passed = Skipped()  # known once all rows are read
        self.used: set[int] = set()  # the columns that were looked up
        self.copies: dict[int, int] = {}  # for a column whose name repeats, the first of that name
        self._files = {part.number: part.name for part in self.source.parts}
        self._by_key: dict[str, dict[str, int]] = defaultdict(dict)
        for j, name in enumerate(self.names):
            if (first := self._by_key[name_key(name)].setdefault(name, j)) != j:
                self.copies[j] = first

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """A column's position. Letter case counts only where it tells two columns apart."""
        alike = self._by_key.get(name_key(name), {})
        found = [alike[name]] if name in alike else list(alike.values())
        if not found:
            raise ValueError(f"There is no column {name!r}. The columns are {listed(self.names)}.")
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        self.used.update(found)
        return found[0]

    def refuse_unequal_copies(self, columns: list[Column]) -> None:
        for j, first in self.copies.items():
            if first in self.used and not columns[j].text.equals(columns[first].text):
                name, n_columns = self.names[j], self.names.count(self.names[j])
                raise ValueError(f"{n_columns} columns are named {name!r}, and differ. Rename one.")

    def find_all(self, lists: Sequence[str]) -> list[int]:
        """The columns that an option names, each time singly or joined by commas."""
        names = (
            name
            for text in lists
            for name in ([text] if self.has(text) else re.split("[,，]", text))
        )
        return list(dict.fromkeys(map(self.find, names)))

    def stream(self, action: str) -> Iterator[list[Column]]:
        return map(self.columns, self._batches(action))

    def read(self) -> list[Column]:
        return self.columns(joined(list(self._batches("Reading"))))

    def refuse_if_too_large(self) -> None:
        """For work that has no form on partitions. One file is tried whatever its size."""
        limit = getattr(self.source.options, "memory", None) or memory_limit()
        if len(self.source.parts) > 1 and (need := size_of(self.source).n_bytes) > limit:
            raise ValueError(
                f"This needs all of {self.path} in memory, about {in_units(need)} of "
                f"{in_units(limit)}. Name fewer files."
            )

    def columns(self, batch: Batch, files: Mapping[int, str] | None = None) -> list[Column]:
        shared = batch.rows, self.missing, self.file.is_typed, files or self._files
        columns = []
        for j, (name, cells) in enumerate(zip(self.names, batch.columns, strict=True)):
            if cells.type == LABELLED:
                cells = codes_or_labels(name, cells, self.has_levels.get(j))
            columns.append(Column(name, cells, *shared, tuple(self.source.options.unit)))
        self.refuse_unequal_copies(columns)
        return columns

    def without_parts(self) -> Table:
        """A small copy, which still reads any part that it is given."""
        twin = copy.copy(self)
        options = Namespace(**vars(self.source.options) | {"file": None})
        twin.source, twin._files = replace(self.source, parts=[], options=options), {}
        twin.path, twin.passed = str(self.path), Skipped()
        return twin

    def remarks(self) -> list[str]:
        """How the rows were read, for a command that prints no account of them."""
        skipped = " and ".join(self.passed.described())
        return list(filter(None, [self.file.guess, skipped and f"Left out {skipped}."]))

    def no_rows(self) -> ValueError:
        return ValueError(f"{self.path} has column names, but no rows of data.")

    def _batches(self, action: str) -> Iterator[Batch]:
        batch = None
        with progress(None, action, "rows") as bar:
            for part in self.source.parts:
                for batch in self.batches_of(part, self.passed):
                    bar.update(len(batch.rows))
                    yield batch
        if batch is None:
            raise self.no_rows()

    def batches_of(self, part: Part, skipped: Skipped) -> Iterator[Batch]:
        with naming(part.name):
            for batch in self.source.batches(part, skipped):
                yield batch._replace(rows=batch.rows.astype(np.int64) + part.number * ROWS_PER_FILE)
