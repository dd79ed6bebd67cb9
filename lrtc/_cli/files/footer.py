"""Removes empty rows, headings and the footer from a sheet, and refuses ragged rows.

``columns.table`` passes the batches of text files and workbooks through ``data_rows``. A footer is
found by its words, such as "Total" or "Source:", or by numbers that are sums or means.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.spelling import name_key
from ..._explain.wording import count
from ..._typing import Floats, Ints
from ..console import listed, quoted
from .batches import RowBatch, joined
from .header import MARGIN_ROWS, is_note

_MOST_ADVISED_FOOTER_ROWS = 20
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计"}
_WORDS = re.compile(r"(?:[^\W\d]+[.:]? ){3,30}[^\W\d]+[.:]?")

_LAST_ROWS = 5  # further up, it would be a subtotal with data below it
_FEWEST_VALUES = 5  # in a column that counts as evidence; small counts add up by chance
_MOST_ROWS, _MOST_COLUMNS = 1_000, 50
_ROUNDING = 1e-3  # relative error of a sum; for a mean, 10 times this in standard deviations
# If only some rows are in memory, a number counts as a sum from this many times their largest.
_SUM_FACTOR = 5


@dataclass
class SkippedRows:
    """A record of the rows that were left out, for the user."""

    n_empty_rows: int = 0
    footers: list[str] = field(default_factory=list)  # where they were
    n_notes: int = 0

    def __add__(self, other: SkippedRows) -> SkippedRows:
        return SkippedRows(*map(operator.add, astuple(self), astuple(other)))

    def described(self) -> list[str]:
        """Return a phrase for each kind of row that was left out."""
        empty = [count(self.n_empty_rows, "empty row")] if self.n_empty_rows else []
        where = self.footers if len(self.footers) < 2 else [count(len(self.footers), "file")]
        notes = [count(self.n_notes, "heading")] if self.n_notes else []
        return empty + notes + [f"the footer in {each}" for each in where]


def data_rows(
    batches: Iterator[RowBatch], n_footer: int | None, skipped: SkippedRows, file: str
) -> Iterator[RowBatch]:
    """Yield the batches with only their rows of data, and record the others in ``skipped``.

    ``n_footer`` is the number of rows in the footer, or None to look for one. ``file`` is the name
    for messages, or "" if there is only one file.
    """
    held: list[RowBatch] = []  # until enough rows have followed to hold any footer
    is_whole = True
    for batch in batches:
        if len(empty := _empty_rows(batch)):
            skipped.n_empty_rows += len(empty)
            batch = batch.select(~np.isin(np.arange(len(batch.rows)), empty))
        if len(batch.rows) >= (n_footer or MARGIN_ROWS):
            yield from (_refuse_ragged(_without_notes(each, skipped)) for each in held)
            held, is_whole = [], is_whole and not held
        held.append(batch)
    if not held:
        return
    last = joined(held)
    if n_footer is None:
        n_kept = _find_totals(last, _footer_start(last), is_whole)
    else:
        n_kept = max(len(last.rows) - n_footer, 0)
    if len(footer := last.rows[n_kept:]):
        rows = f"rows {footer[0]} to {footer[-1]}" if len(footer) > 1 else f"row {footer[0]}"
        rows += f" of {file}" if file else ""
        advice = "; --skip-footer 0 keeps it" * (n_footer is None)
        skipped.footers.append(f"{rows} ({quoted(_label(last, n_kept)[0])}{advice})")
    ragged = {number: row for number, row in last.ragged.items() if number not in footer}
    columns = [cells[:n_kept].combine_chunks() for cells in last.columns]
    yield _refuse_ragged(
        _without_notes(RowBatch(columns, last.rows[:n_kept], ragged), skipped), last.rows
    )


def _without_notes(batch: RowBatch, skipped: SkippedRows) -> RowBatch:
    """Remove lines that hold only four or more words, such as the heading of a second part."""
    notes = {i for i, row in batch.ragged.items() if len(row) == 1 and _WORDS.fullmatch(row[0])}
    if not notes or len(notes) == len(batch.rows):
        return batch
    skipped.n_notes += len(notes)
    ragged = {i: row for i, row in batch.ragged.items() if i not in notes}
    return batch.select(~np.isin(batch.rows, list(notes)))._replace(ragged=ragged)


def _empty_rows(batch: RowBatch) -> Ints:
    """Return the positions of the rows whose cells are all blank or horizontal rules."""
    empty = np.arange(len(batch.rows))
    for cells in batch.columns:
        blank = pc.match_substring_regex(cells.take(empty), r"^[\s\pZ]*(:?[-=]{3,}:?\s*)?$")
        empty = empty[np.asarray(blank.fill_null(True))]
        if not len(empty):
            break
    return empty


def _footer_start(batch: RowBatch) -> int:
    """Return the position where the totals and notes at the end start.

    Each of them must have a label that no row above has.
    """
    for i in range(len(batch.rows) - 1, 0, -1)[:MARGIN_ROWS]:
        label, is_new = _label(batch, i)
        row = [cells[i].as_py() or "" for cells in batch.columns]
        is_remark = len(row) > 1 and is_note(row, batch.rows[i] in batch.ragged)
        is_total = name_key(label).rstrip(":：") in _TOTALS
        if not (is_new and (is_total or is_remark)):
            return i + 1
    return len(batch.rows) if len(batch.rows) > MARGIN_ROWS else min(len(batch.rows), 1)


def _label(batch: RowBatch, i: int) -> tuple[str, bool]:
    """Return the first filled cell of row i, and whether no earlier row has it in that column."""
    cells = next(cells for cells in batch.columns if cells[i].is_valid)
    return cells[i].as_py(), pc.index(cells, cells[i]).as_py() == i


def _refuse_ragged(batch: RowBatch, last_rows: Ints | None = None) -> RowBatch:
    """Return the batch, or raise ValueError if a row has too many or too few cells.

    ``last_rows`` are the numbers of the file's last rows, if the batch is among them.
    """
    for number, row in batch.ragged.items():
        n_below = 0 if last_rows is None else int((last_rows >= number).sum())
        advice = ""
        if len(batch.ragged) == len(batch.rows):
            advice = f", or pass --skip-rows {number - 1} if the table starts there"
        elif 0 < n_below <= _MOST_ADVISED_FOOTER_ROWS and (batch.rows < number).any():
            advice = f", or pass --skip-footer {n_below} if the table ends above it"
        raise ValueError(
            f"Row {number} has {count(len(row), 'cell')} ({listed(row, 4)}), but the header has "
            f"{len(batch.columns)}. Correct that row{advice}."
        )
    return batch


def _find_totals(batch: RowBatch, n_rows: int, is_whole: bool) -> int:
    """Return the position of a row of sums or means among the first ``n_rows``, or ``n_rows``.

    ``is_whole`` says that the batch starts at the table's first row. A row that looks like data
    counts only if all of its numbers are sums.
    """
    if n_rows <= _FEWEST_VALUES:
        return n_rows
    start = max(n_rows - _MOST_ROWS, 0)
    columns = [cells[start:n_rows] for cells in batch.columns[:_MOST_COLUMNS]]
    x = np.column_stack(list(map(_numbers, columns)))
    for i in range(max(len(x) - _LAST_ROWS, _FEWEST_VALUES), len(x)):
        is_sure, is_likely = _sums_up(x[i], x[:i], is_whole and not start)
        if is_sure or (
            is_likely and all(_is_unlike_data(columns, x, k, i) for k in range(i, len(x)))
        ):
            return start + i
    return n_rows


def _sums_up(row: Floats, above: Floats, is_whole: bool) -> tuple[bool, bool]:
    """Return whether a row is surely a total of those above, and whether it is likely one.

    It is sure if all of its numbers are sums, and likely if half are sums or all are means. ``row``
    has shape (n_columns,), and ``above`` has shape (n_rows, n_columns).
    """
    has_numbers = np.isfinite(row) & np.isfinite(above).any(axis=0)
    row, above = row[has_numbers], above[:, has_numbers]
    is_sum = np.isclose(row, np.nansum(above, axis=0), _ROUNDING, 0)
    if not is_whole:
        is_sum = abs(row) > _SUM_FACTOR * np.nanmax(abs(above), axis=0)
    is_mean = abs(row - np.nanmean(above, axis=0)) <= 10 * _ROUNDING * np.nanstd(above, axis=0)
    n_values = 1 + (np.diff(np.sort(above, axis=0), axis=0) > 0).sum(axis=0)
    is_new = (above != row).all(axis=0)
    is_evidence = is_new & (n_values >= _FEWEST_VALUES)
    points = (2 * is_sum + is_mean) @ is_new
    is_likely = points >= max(len(row), 2) and (is_evidence & (is_sum | is_mean)).any()
    return bool(is_sum.all() and is_evidence.sum() > 1), bool(is_likely)


def _is_unlike_data(columns: list[pa.Array], x: Floats, row: int, n_above: int) -> bool:
    """Return whether a row has a new gap, a word among numbers, or a new level among few.

    ``x`` holds the columns as numbers. The first ``n_above`` rows are taken for data.
    """
    for cells, numbers in zip(columns, x.T, strict=True):
        above = cells[:n_above].to_pylist()
        if np.isnan(numbers[row]) and (cell := cells[row].as_py()) not in above:
            is_of_numbers = np.isfinite(numbers[:n_above]).all()
            if cell is None or is_of_numbers or 2 * len(set(above)) < n_above:
                return True
    return False


def _numbers(cells: pa.Array) -> Floats:
    """Read text as numbers, ignoring currency signs and thousands marks. Other text gives NaN."""
    has_commas = pc.any(pc.match_substring_regex(cells, r"[0-9],[0-9][0-9]?[^0-9]*$")).as_py()
    thousands = "." if has_commas else ","
    digits = pc.replace_substring_regex(cells, rf"[\s\pZ\p{{Sc}}'%{thousands}]", "")
    digits = pc.replace_substring(digits, ",", ".")
    is_number = pc.match_substring_regex(digits, r"^-?[0-9]{1,30}(\.[0-9]+)?$")
    return np.asarray(pc.if_else(is_number, digits, None).cast(pa.float64()))
