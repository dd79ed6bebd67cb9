"""From a file to the features and target of a fit, with an account of every column."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..._data.conventions import PLAIN, Conventions, Style
from ..._data.identifiers import (
    FILLED_IN,
    are_row_labels,
    is_named_code,
    is_named_id,
    may_label_rows,
)
from ..._data.spelling import MISSING, MISSING_NUMBER
from ..._explain.wording import count
from ..._typing import Bools, Floats, Ints
from ..console import print_table, quoted, remarks
from . import kinds
from .column import SAMPLE_ROWS, Column
from .dates import rank_dates
from .levels import learn_levels
from .marks import RETYPE, NumberColumns
from .table import Table
from .target import Target, find_unlabelled, read_target

_MOST_UNLABELLED = 0.75  # past it, the last column is more likely notes than a target


@dataclass(frozen=True)
class Dataset:
    X: pd.DataFrame
    y: pd.Series
    has_classes: bool
    times: Ints | None = None  # each row's place among the distinct times
    groups: Ints | None = None
    weights: Floats | None = None
    # X is clean. These let a model that was fitted on it read the file as it is written.
    names: tuple[str, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)


def read_dataset(
    options: Namespace, tree: str | None = None, table: Table | None = None
) -> Dataset:
    """Read the whole table, and print how it was read."""
    table = table or Table(options)
    reader = DatasetReader(options, table)
    dataset = reader.read(tree, table.read())
    reader.print_account(len(dataset.y), reader.n_unlabelled)
    return dataset


class DatasetReader:
    def __init__(self, options: Namespace, table: Table) -> None:
        self.options, self.table = options, table
        self.drop, self.only, self.keep, self.levels, self.numbers = (
            table.find_all(getattr(options, name))
            for name in ("drop", "only", "keep", "levels", "numbers")
        )
        self.time, self.group, self.weight, self._named_target = (
            None if name is None else table.find(name)
            for name in (options.time, options.group, options.weight, options.target)
        )
        table.used -= set(self.drop)
        table.has_levels |= dict.fromkeys(self.levels, True) | dict.fromkeys(self.numbers, False)
        if self.weight is not None:
            table.has_levels[self.weight] = False
        self.account: dict[int, tuple[str, str]] = {}
        self.styles: dict[int, Style] = {}  # by position in the file
        self.n_unlabelled = 0

    def read(self, tree: str | None, columns: list[Column], share: float = 1.0) -> Dataset:
        """``share`` is the part of the table's rows that the columns hold."""
        self.columns, self._share = columns, share
        if len(columns) == 1:
            raise ValueError(
                f"{self.table.path} has only one column, {quoted(columns[0].name)}. --separator "
                "sets what divides the cells."
            )
        self.target = self._last_column() if self._named_target is None else self._named_target
        self._refuse_conflicts()
        separator = self.table.file.separator
        self.number_columns = NumberColumns(columns, separator, self.options.decimal)
        y, has_classes, *_ = self._read_target(tree)
        features = {}
        for j in range(len(columns)):
            if j != self.target and (values := self._read_feature(j)) is not None:
                self.table.used.add(j)
                features[j] = values
        self.table.refuse_unequal_copies(self.columns)
        if not features:
            reasons = [
                f"{self.table.names[j]!r}: {why}"
                for j, (use, why) in self.account.items()
                if use != "target"
            ]
            why = remarks(*reasons[:4]) or "the others are empty"
            raise ValueError(f"No column is left to predict {y.name!r} from: {why}.")
        X = pd.DataFrame({self.table.names[j]: x for j, x in features.items()}, copy=False)
        folding = self._read_times(), self._read_groups(), self._read_weights()
        return Dataset(X, y, has_classes, *folding, *self._as_written(list(features)))

    def _as_written(self, features: list[int]) -> tuple[tuple[str, ...], Conventions]:
        header, is_feature = self.table.file.header, set(features)
        names = tuple(
            header.written[j] if header.names[j] else self.table.names[j] for j in features
        )
        as_in_pandas = [name or f"Unnamed: {j}" for j, name in enumerate(header.written)]
        for j in self.table.copies:
            as_in_pandas[j] += f".{header.names[:j].count(header.names[j])}"
        others = tuple(name for j, name in enumerate(as_in_pandas) if j not in is_feature)
        styles = {k: self.styles[j] for k, j in enumerate(features) if self.styles[j] != PLAIN}
        return names, Conventions(styles, tuple(sorted(self.table.missing)), others)

    def print_account(self, n_rows: int, n_unlabelled: int) -> None:
        facts = self.table.file.facts
        if "," in self.number_columns.marks.values():
            facts = [*facts, "decimal commas"]
        print(f"Read {count(n_rows, 'row')} from {self.table.path} ({', '.join(facts)}).")
        unlabelled = [f"{count(n_unlabelled, 'row')} with no target"]
        if skipped := self.table.passed.described() + (unlabelled if n_unlabelled else []):
            print(f"Left out {' and '.join(skipped)}.")
        print()
        print_table([(self.table.names[j], *self.account[j]) for j in sorted(self.account)])

    def _last_column(self) -> int:
        n_own = len(self.columns) - len(self.table.source.parts[0].keys)  # not those of folders
        taken = (*self.drop, *self.table.copies, self.time, self.group, self.weight)
        for j in reversed(range(n_own)):
            if not self._is_spare(j) and j not in taken:
                return self.table.find(self.table.names[j])
        raise ValueError("No column is left to be the target.")

    def _is_spare(self, j: int) -> bool:
        """As are the notes beside a table."""
        return not self.table.file.names[j] and self.columns[j].are_blank().mean() > 0.5

    def _refuse_conflicts(self) -> None:
        conflicts: list[tuple[str, list[int], list[Any]]] = [
            ("--levels and --numbers", self.levels, self.numbers),
            ("--drop and --keep or --only", self.drop, self.keep + self.only),
            ("the target and --drop", [self.target], self.drop),
            ("the target and --time or --group", [self.target], [self.time, self.group]),
            ("the target and --weight", [self.target], [self.weight]),
        ]
        for words, columns, others in conflicts:
            if both := [self.table.names[j] for j in columns if j in others]:
                raise ValueError(f"Column {both[0]!r} cannot be both {words}.")

    def _kind(self, j: int) -> kinds.Kind:
        if j in self.levels or j in self.numbers:
            return kinds.Kind("levels" if j in self.levels else "numbers")
        return kinds.infer_kind(self.columns[j])

    def _read_target(self, tree: str | None) -> Target:
        """Leaves out the rows that have none."""
        j, options, numbers = self.target, self.options, self.number_columns
        unlabelled = find_unlabelled(self.columns[j], self._kind(j), numbers, options.keep_class)
        if self._named_target is None and unlabelled.mean() > _MOST_UNLABELLED:
            raise ValueError(
                f"The last column, {self.table.names[j]!r}, is blank in most rows. Name the column "
                "to predict with --target."
            )
        self.n_unlabelled = int(unlabelled.sum())
        if self.n_unlabelled:
            self.columns = [each.select(~unlabelled) for each in self.columns]
        held = numbers if self._kind(j).name == "numbers" else None
        target = read_target(self.columns[j], held, options, tree, j in self.numbers)
        self.styles[j], self.account[j] = target.style, ("target", target.description)
        return target

    def _read_feature(self, j: int) -> Any:
        """The column's values, or None if it is left out."""
        column = self.columns[j]
        is_wanted = j in self.keep or j in self.only or j in self.levels or j in self.numbers
        if j in self.table.copies:
            return self._leave_out(j, "repeats an earlier column")
        roles = {self.time: "time", self.group: "group", self.weight: "weight"}
        if j in roles and j not in self.keep:
            self.account[j] = (roles[j], "orders the folds" if j == self.time else "")
            return None
        if j in self.drop or (self.only and j not in self.only and j not in self.keep):
            return self._leave_out(j, "as asked")
        kind = self._kind(j)
        if kind.name == "empty":
            return self._leave_out(j, "empty") if self.table.file.names[j] else None
        if not is_wanted and self._is_spare(j):
            return self._leave_out(j, "no name, and mostly empty")
        if kind.name == "dates":
            return self._leave_out(j, "dates (see --time and --levels)")
        name = self.table.file.names[j] or f"Unnamed: {j}"
        is_unnamed = name.startswith("Unnamed: ")  # row numbers, or else the first column's classes
        if not is_wanted and may_label_rows(name) and not (is_unnamed and kind.name == "levels"):
            use = kinds.use_as_identifier(column)
            is_id = (is_named_id(name) or is_named_code(name)) and not is_unnamed
            if is_id and not use and kinds.repeats_units(column, self._share):
                return self._group_by(j)
            if is_named_id(name) or (use and _labels_rows(name, column, self._share)):
                return self._read_identifier(j, use, "an id (--keep uses it)")
        if kind.name == "levels" or (not is_wanted and is_named_code(name)):
            return self._read_levels(j, kind.remark)
        numbers, self.styles[j] = self.number_columns.learn(column, RETYPE)
        remark = "counts up (--drop leaves it out)" if _counts_up(numbers) else ""
        self.account[j] = ("numbers", remarks(_count_missing(np.isnan(numbers)), remark))
        return numbers

    def _read_levels(self, j: int, remark: str) -> pd.Categorical | None:
        if use := kinds.use_as_identifier(self.columns[j]):
            example = quoted(max(self.columns[j].head(SAMPLE_ROWS).spellings(), key=bool))
            why = remarks(f"another value in nearly every row, such as {example}", remark)
            return self._read_identifier(j, use, why)
        column = self.columns[j]
        mark = None if column.is_typed else self.number_columns.mark_of_codes(column)
        levels, self.styles[j], merged = learn_levels(column, self.options.match_case, mark=mark)
        size = count(len(levels.categories), "level")
        if kinds.repeats_units(self.columns[j], self._share):
            size += " of a few rows each (if they are ids, pass --group)"
        self.account[j] = ("levels", remarks(size, _count_missing(levels.isna()), remark, merged))
        return levels

    def _read_identifier(self, j: int, use: str | None, why: str) -> pd.Categorical | None:
        if use != "presence":
            return self._leave_out(j, why)
        column = self.columns[j]
        blank = column.are_blank()
        self.styles[j] = Style(
            is_text=column.stays_text, by_presence=True, blank_share=float(blank.mean())
        )
        self.account[j] = ("filled in or not", remarks("an id", _count_missing(blank)))
        return filled_in(blank)

    def _group_by(self, j: int) -> Any:
        if self.group is not None:
            return self._leave_out(j, "an id (--keep uses it)")
        self.group, self.account[j] = j, ("group", "an id that repeats (--keep uses it)")

    def _leave_out(self, j: int, why: str) -> Any:
        self.account[j] = ("left out", why)

    def _read_times(self) -> Ints | None:
        if self.time is None:
            return None
        column = complete(self.columns[self.time], "--time", MISSING_NUMBER)
        if self._kind(self.time).name == "numbers" and not self.options.date_format:
            return pd.factorize(self.number_columns.learn(column)[0], sort=True)[0]
        return rank_dates(column, self.options.date_format)

    def _read_weights(self) -> Floats | None:
        if self.weight is None:
            return None
        return self.number_columns.weights(self.columns[self.weight])

    def _read_groups(self) -> Ints | None:
        if self.group is None:
            return None
        column = self.columns[self.group]
        if self.options.group:  # in an id that was found, the gaps are one group
            complete(column, "--group", MISSING)
        levels = learn_levels(column, self.options.match_case).values
        if len(levels.categories) < 2:
            raise ValueError(f"--group needs two groups or more, but {column.name!r} has one.")
        use, remark = self.account[self.group]
        if use == "group":
            self.account[self.group] = (use, remarks(count(len(levels.categories), use), remark))
        return levels.codes


def filled_in(blank: Bools) -> pd.Categorical:
    return pd.Categorical.from_codes(-blank.astype(int), [FILLED_IN])


def _labels_rows(name: str, column: Column, share: float) -> bool:
    numbers = column.plain_numbers
    if is_named_code(name) or numbers is None:
        return is_named_code(name)
    numbers = np.unique(numbers[~np.isnan(numbers)])
    # Row numbers are known by how densely they lie, which a sample hides.
    return not (numbers % 1).any() and are_row_labels(name, numbers * share)


def _counts_up(numbers: Floats) -> bool:
    return len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def complete(column: Column, option: str, missing_words: frozenset[str]) -> Column:
    missing = column.is_missing(missing_words)
    if missing.any():
        raise ValueError(
            f"{option} needs a value in every row, but {column.name!r} has {column.first(missing)}."
        )
    return column


def _count_missing(missing: np.ndarray) -> str:
    return f"{missing.sum():,} missing" if missing.any() else ""
