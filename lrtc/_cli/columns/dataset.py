"""Makes the features and the target of a fit from a table, and says how each column was used.

``fit`` and ``compare`` call ``read_dataset``. For a large table, ``large.cleaning`` runs the
``DatasetReader`` on an excerpt.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from shlex import quote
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
from ..._data.levels import LARGEST_EXACT_WHOLE
from ..._data.offsets import OffsetColumns
from ..._data.spelling import MISSING, MISSING_NUMBER, fold
from ..._explain.wording import count
from ..._typing import Bools, Floats, Ints
from ..console import listed, print_table, quoted, remarks
from .column import SAMPLE_ROWS, FileColumn
from .kinds import ColumnKind, infer_kind, rank_dates, repeats_units, use_as_identifier
from .levels import learn_levels
from .marks import RETYPE, NumberColumns
from .table import FileTable

_MOST_UNLABELLED = 0.75  # with more blanks, the last column is probably notes, not a target

# A target of whole numbers with more values than this is a quantity.
_MOST_NUMBERED_CLASSES = 20
# A word for missing in more of a target's rows than this may be the name of a class.
_DOUBTFUL_SHARE = 0.05


@dataclass(frozen=True)
class Dataset:
    """The clean data of a fit.

    X holds floats and categoricals, and each array has a value per row.
    """

    X: pd.DataFrame
    y: pd.Series
    has_classes: bool
    times: Ints | None = None  # each row's place among the distinct times
    groups: Ints | None = None
    weights: Floats | None = None
    # X has been cleaned. With these two, a model that was fitted on X can read the original file.
    names: tuple[str, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)


def read_dataset(
    options: Namespace, tree: str | None = None, table: FileTable | None = None
) -> Dataset:
    """Read the whole table, and print how it was read."""
    table = table or FileTable(options)
    reader = DatasetReader(options, table)
    dataset = reader.read(tree, table.read())
    reader.print_summary(len(dataset.y), reader.n_unlabelled)
    return dataset


class DatasetReader:
    """Decides the use of each column, from the options and the cells, and reads it.

    Columns are known by their positions in the file. ``uses`` records, for each, its use and a
    remark for ``print_summary``.
    """

    def __init__(self, options: Namespace, table: FileTable) -> None:
        self.options, self.table = options, table
        self.drop, self.only, self.keep, self.levels, self.numbers = (
            table.find_all(getattr(options, name))
            for name in ("drop", "only", "keep", "levels", "numbers")
        )
        self.time, self.group, self.weight, self._named_target = (
            None if name is None else table.find(name)
            for name in (options.time, options.group, options.weight, options.target)
        )
        # The exposure and the offset stay in X, where the model finds them by name.
        self._offsets = {
            table.find(name): role
            for role in OffsetColumns._fields
            if (name := getattr(options, role, None)) is not None
        }
        self.numbers = [*self.numbers, *self._offsets]
        self.keep = [*self.keep, *self._offsets]
        table.used -= set(self.drop)
        table.has_levels |= dict.fromkeys(self.levels, True) | dict.fromkeys(self.numbers, False)
        if self.weight is not None:
            table.has_levels[self.weight] = False
        self.uses: dict[int, tuple[str, str]] = {}
        self.styles: dict[int, Style] = {}  # by position in the file
        self.n_unlabelled = 0

    def read(self, tree: str | None, columns: list[FileColumn], share: float = 1.0) -> Dataset:
        """Return the data set for the kind of tree that ``--tree`` names.

        ``share`` is the fraction of the table's rows that the columns hold.
        """
        self.columns, self._share = columns, share
        if len(columns) == 1:
            raise ValueError(
                f"{self.table.path} has only one column, {quoted(columns[0].name)}. If it should "
                "have more, give the character between the cells with --separator."
            )
        self.target = self._last_column() if self._named_target is None else self._named_target
        self._refuse_conflicts()
        self.number_columns = self.table.number_columns(columns)
        y, has_classes = self._read_target(tree)
        features = {}
        for j in range(len(columns)):
            if j != self.target and (values := self._read_feature(j)) is not None:
                self.table.used.add(j)
                features[j] = values
        self.table.refuse_unequal_copies(self.columns)
        if not features:
            reasons = [
                f"{self.table.names[j]!r}: {why}"
                for j, (use, why) in self.uses.items()
                if use != "target"
            ]
            why = remarks(*reasons[:4]) or "the others are empty"
            raise ValueError(f"No column is left to predict {y.name!r} from: {why}.")
        X = pd.DataFrame({self.table.names[j]: x for j, x in features.items()}, copy=False)
        folding = self._read_times(), self._read_groups(), self._read_weights()
        return Dataset(X, y, has_classes, *folding, *self._as_written(list(features)))

    def _as_written(self, features: list[int]) -> tuple[tuple[str, ...], Conventions]:
        """Return the features' names and conventions for reading the original file again."""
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

    def print_summary(self, n_rows: int, n_unlabelled: int) -> None:
        facts = self.table.file.facts
        if "," in self.number_columns.marks.values():
            facts = [*facts, "decimal commas"]
        print(f"Read {count(n_rows, 'row')} from {self.table.path} ({', '.join(facts)}).")
        unlabelled = [f"{count(n_unlabelled, 'row')} with no target"]
        if skipped := self.table.skipped.described() + (unlabelled if n_unlabelled else []):
            print(f"Left out {' and '.join(skipped)}.")
        print()
        print_table([(self.table.names[j], *self.uses[j]) for j in sorted(self.uses)])

    def _last_column(self) -> int:
        """Return the default target, which is the last column that has no other use."""
        n_own = len(self.columns) - len(self.table.parts[0].keys)  # not those of folders
        taken = (*self.drop, *self.table.copies, self.time, self.group, self.weight, *self._offsets)
        for j in reversed(range(n_own)):
            if not self._is_margin_note(j) and j not in taken:
                return self.table.find(self.table.names[j])
        raise ValueError("No column is left to be the target.")

    def _is_margin_note(self, j: int) -> bool:
        """Return whether a column has no name and is mostly empty, like notes beside a table."""
        return not self.table.file.names[j] and self.columns[j].are_blank().mean() > 0.5

    def _refuse_conflicts(self) -> None:
        conflicts: list[tuple[str, list[int], list[Any]]] = [
            ("the target and --exposure or --offset", [self.target], list(self._offsets)),
            (
                "--exposure or --offset and --drop or --levels",
                list(self._offsets),
                self.drop + self.levels,
            ),
            ("--levels and --numbers", self.levels, self.numbers),
            ("--drop and --keep or --only", self.drop, self.keep + self.only),
            ("the target and --drop", [self.target], self.drop),
            ("the target and --time or --group", [self.target], [self.time, self.group]),
            ("the target and --weight", [self.target], [self.weight]),
        ]
        for words, columns, others in conflicts:
            if both := [self.table.names[j] for j in columns if j in others]:
                raise ValueError(f"Column {both[0]!r} cannot be both {words}.")

    def _kind(self, j: int) -> ColumnKind:
        if j in self.levels or j in self.numbers:
            return ColumnKind("levels" if j in self.levels else "numbers")
        return infer_kind(self.columns[j])

    def _read_target(self, tree: str | None) -> tuple[pd.Series, bool]:
        """Return y and whether it holds classes. Remove the rows without one from all columns."""
        j, options, numbers = self.target, self.options, self.number_columns
        column, kind = self.columns[j], self._kind(j).name
        unlabelled = are_unlabelled(
            column, numbers if kind == "numbers" else None, options.keep_class
        )
        if kind == "dates" or unlabelled.all():
            raise _unusable_target(column, "holds dates" if kind == "dates" else "is empty")
        if kind != "numbers":
            _refuse_doubtful_class(column, options.keep_class)
        if self._named_target is None and unlabelled.mean() > _MOST_UNLABELLED:
            raise ValueError(
                f"The last column, {self.table.names[j]!r}, is blank in most rows. Name the column "
                "to predict with --target."
            )
        self.n_unlabelled = int(unlabelled.sum())
        if self.n_unlabelled:
            self.columns = [each.select(~unlabelled) for each in self.columns]
        y, has_classes, remark = self._target_values(tree)
        if y.nunique() < 2:
            raise _unusable_target(column, "has only one value")
        if has_classes and use_as_identifier(self.columns[j]):
            raise _unusable_target(column, "has a different value in nearly every row")
        self.uses[j] = "target", remarks(_describe_target(y, has_classes), remark)
        return y, has_classes

    def _target_values(self, tree: str | None) -> tuple[pd.Series, bool, str]:
        """Return y, whether it holds classes, and a remark on merged spellings."""
        j, options = self.target, self.options
        column = self.columns[j]
        if self._kind(j).name == "numbers":
            values, self.styles[j] = self.number_columns.learn(column)
            has_classes = _are_classes(column.name, values, tree, j in self.numbers)
            y = pd.Series(values.astype(np.int64) if has_classes else values, name=column.name)
            return y, has_classes, ""
        levels, self.styles[j], remark = learn_levels(
            column, options.match_case, options.keep_class
        )
        if tree == "linear":
            raise ValueError(
                f"--tree linear predicts a number, but the target, {column.name!r}, holds "
                f"{listed(levels.categories, 3)}. Choose another tree or --target."
            )
        return pd.Series(levels, name=column.name), True, remark

    def _read_feature(self, j: int) -> Any:
        """Return a column's numbers or levels, or None if it is not a feature."""
        column = self.columns[j]
        is_wanted = j in self.keep or j in self.only or j in self.levels or j in self.numbers
        if j in self.table.copies:
            return self._leave_out(j, "repeats an earlier column")
        roles = {self.time: "time", self.group: "group", self.weight: "weight"}
        if j in roles and j not in self.keep:
            self.uses[j] = (roles[j], "orders the folds" if j == self.time else "")
            return None
        if j in self.drop or (self.only and j not in self.only and j not in self.keep):
            return self._leave_out(j, "as asked")
        kind = self._kind(j)
        if kind.name == "empty":
            return self._leave_out(j, "empty") if self.table.file.names[j] else None
        if not is_wanted and self._is_margin_note(j):
            return self._leave_out(j, "no name, and mostly empty")
        if kind.name == "dates":
            return self._leave_out(j, "dates (see --time and --levels)")
        name = self.table.file.names[j] or f"Unnamed: {j}"
        is_unnamed = name.startswith("Unnamed: ")  # it holds row numbers, or levels
        if not is_wanted and may_label_rows(name) and not (is_unnamed and kind.name == "levels"):
            use = use_as_identifier(column)
            is_id = (is_named_id(name) or is_named_code(name)) and not is_unnamed
            if is_id and not use and repeats_units(column, self._share):
                return self._group_by(j)
            if is_named_id(name) or (use and _labels_rows(name, column, self._share)):
                return self._read_identifier(j, use, "an id (--keep uses it)")
        if kind.name == "levels" or (not is_wanted and is_named_code(name)):
            return self._read_levels(j, kind.remark)
        numbers, self.styles[j] = self.number_columns.learn(column, RETYPE)
        remark = "counts up (--drop leaves it out)" if _counts_up(numbers) else ""
        self.uses[j] = (
            self._offsets.get(j, "numbers"),
            remarks(_count_missing(np.isnan(numbers)), remark),
        )
        return numbers

    def _read_levels(self, j: int, remark: str) -> pd.Categorical | None:
        """Return a column as a categorical, or None if it is an id."""
        if use := use_as_identifier(self.columns[j]):
            example = quoted(max(self.columns[j].head(SAMPLE_ROWS).spellings(), key=bool))
            why = remarks(f"a different value in nearly every row, such as {example}", remark)
            return self._read_identifier(j, use, why)
        column = self.columns[j]
        mark = None if column.is_typed else self.number_columns.mark_of_codes(column)
        levels, self.styles[j], merged = learn_levels(column, self.options.match_case, mark=mark)
        size = count(len(levels.categories), "level")
        if repeats_units(self.columns[j], self._share):
            size += " of a few rows each (if they are ids, pass --group)"
        self.uses[j] = ("levels", remarks(size, _count_missing(levels.isna()), remark, merged))
        return levels

    def _read_identifier(self, j: int, use: str | None, why: str) -> pd.Categorical | None:
        """Return whether each row has an id if ``use`` is "presence", or else leave it out."""
        if use != "presence":
            return self._leave_out(j, why)
        column = self.columns[j]
        blank = column.are_blank()
        self.styles[j] = Style(
            is_text=column.stays_text, by_presence=True, blank_share=float(blank.mean())
        )
        self.uses[j] = ("filled in or not", remarks("an id", _count_missing(blank)))
        return filled_in(blank)

    def _group_by(self, j: int) -> Any:
        """Take an id that repeats for the groups, unless there are groups already."""
        if self.group is not None:
            return self._leave_out(j, "an id (--keep uses it)")
        self.group, self.uses[j] = j, ("group", "an id that repeats (--keep uses it)")

    def _leave_out(self, j: int, why: str) -> Any:
        self.uses[j] = ("left out", why)

    def _read_times(self) -> Ints | None:
        """Return each row's rank among the values of ``--time``, or None without that option."""
        if self.time is None:
            return None
        column = require_values(self.columns[self.time], "--time", MISSING_NUMBER)
        if self._kind(self.time).name == "numbers" and not self.options.date_format:
            return pd.factorize(self.number_columns.learn(column)[0], sort=True)[0]
        return rank_dates(column, self.options.date_format)

    def _read_weights(self) -> Floats | None:
        if self.weight is None:
            return None
        return self.number_columns.weights(self.columns[self.weight])

    def _read_groups(self) -> Ints | None:
        """Return the code of each row's group, or None if there are no groups."""
        if self.group is None:
            return None
        column = self.columns[self.group]
        if self.options.group:  # in an id that was found, the gaps are one group
            require_values(column, "--group", MISSING)
        levels = learn_levels(column, self.options.match_case).values
        if len(levels.categories) < 2:
            raise ValueError(f"--group needs two groups or more, but {column.name!r} has one.")
        use, remark = self.uses[self.group]
        if use == "group":
            self.uses[self.group] = (use, remarks(count(len(levels.categories), use), remark))
        return levels.codes


def filled_in(blank: Bools) -> pd.Categorical:
    """Return a categorical with one level, "filled in", that is missing in the blank rows."""
    return pd.Categorical.from_codes(-blank.astype(int), [FILLED_IN])


def _labels_rows(name: str, column: FileColumn, share: float) -> bool:
    """Return whether a column with a different value in each row is an id and not a quantity."""
    numbers = column.plain_numbers
    if is_named_code(name) or numbers is None:
        return is_named_code(name)
    numbers = np.unique(numbers[~np.isnan(numbers)])
    # Row numbers are known by how densely they lie, which a sample hides.
    return not (numbers % 1).any() and are_row_labels(name, numbers * share)


def _counts_up(numbers: Floats) -> bool:
    """Return whether the numbers are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def require_values(column: FileColumn, option: str, missing_words: frozenset[str]) -> FileColumn:
    """Return the column, or raise ValueError if it has a missing cell."""
    missing = column.is_missing(missing_words)
    if missing.any():
        raise ValueError(
            f"{option} needs a value in every row, but {column.name!r} has {column.first(missing)}."
        )
    return column


def _count_missing(missing: np.ndarray) -> str:
    return f"{missing.sum():,} missing" if missing.any() else ""


def are_unlabelled(
    target: FileColumn, numbers: NumberColumns | None, classes: Sequence[str]
) -> Bools:
    """Return which rows have no target.

    ``numbers`` is None unless the target holds numbers. ``classes`` are the words of
    ``--keep-class``, which do not count as missing.
    """
    if numbers is None:
        return target.is_missing(MISSING - set(map(fold, classes)))[target.codes]
    return np.isnan(numbers.learn(target, RETYPE)[0])


def _refuse_doubtful_class(target: FileColumn, classes: Sequence[str]) -> None:
    """Raise ValueError if a word such as NA is so common that it may be a class."""
    words = MISSING - target.missing_words - {"", "?", *map(fold, classes)}
    counts = target.counts * target.is_among(words)
    if counts.max() > _DOUBTFUL_SHARE * len(target.rows):
        word = target.values[counts.argmax()].as_py().strip()
        raise ValueError(
            f"The target, {target.name!r}, is {word!r} in {count(counts.max(), 'row')}. Pass "
            f"--keep-class={quote(word)} if that is a class, or --missing={quote(word)} to leave "
            "those rows out."
        )


def _are_classes(name: str, numbers: Floats, tree: str | None, is_quantity: bool) -> bool:
    """Return whether a numeric target holds classes. ``is_quantity`` is set by ``--numbers``."""
    whole = not (numbers % 1).any() and np.abs(numbers).max() < LARGEST_EXACT_WHOLE
    if tree in ("logistic", "multiway"):
        if not whole:
            raise ValueError(
                f"--tree {tree} predicts classes, but the target, {name!r}, is a quantity. "
                "Pass --tree linear, or name another with --target."
            )
        return True
    if tree == "linear" or is_quantity or not whole:
        return False
    return len(pd.unique(numbers)) <= max(2, min(_MOST_NUMBERED_CLASSES, len(numbers) // 2))


def _unusable_target(column: FileColumn, problem: str) -> ValueError:
    return ValueError(f"The target, {column.name!r}, {problem}. Name another with --target.")


def _describe_target(y: pd.Series, has_classes: bool, most: int = 6) -> str:
    if not has_classes:
        return f"a quantity, from {y.min():g} to {y.max():g}"
    counts = y.value_counts()
    shown = [f"{label} ({n:,})" for label, n in counts.head(most).items()]
    return f"{len(counts)} classes: {', '.join(shown + ['...'] * (len(counts) > most))}"
