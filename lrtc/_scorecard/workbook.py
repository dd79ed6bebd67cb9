"""Writes a scorecard as a workbook that scores an applicant by formulas.

The sheet "Scorecard" lists the points, and "Applicant" is the form. "Tests" finds the slot of each
value and the lines that apply, using the values on "Lists". Only this module of the scorecard needs
XlsxWriter, so ``card.py`` imports it on first use.
"""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter
from scipy.special import expit
from xlsxwriter.utility import xl_rowcol_to_cell

from .._config.limits import check_limit
from .._data.encoding import Encoding
from .._data.spelling import SPACES
from .._explain.wording import width
from .._native.files import atomic_write
from .._typing import Bools
from .lines import CardContents, CardLine
from .slots import Slots

# A cell holds a character for each slot, and a sheet has about a million rows.
_MOST_SLOTS = 30_000
_MOST_ROWS = 200_000
_LONGEST_LABEL = 2_000
_WIDEST_COLUMN = 48
_SCORE_ROW = 2
_FIRST_INPUT = 7
_POINTS, _APPLIES, _FEATURE = 4, 7, 2  # columns of the card
_UNREADABLE = "Enter a number"
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 14},
    "heading": {"bold": True, "bottom": 1, "bg_color": "#E7ECF2"},
    "right heading": {"bold": True, "bottom": 1, "bg_color": "#E7ECF2", "align": "right"},
    "score": {"bold": True, "num_format": "0", "align": "right"},
    "risk": {"num_format": "0.00%", "align": "right"},
    "number": {"bg_color": "#FFF8DC", "border": 1, "border_color": "#BBBBBB", "align": "right"},
    "problem": {"font_color": "#B00020", "indent": 1},
    "applies": {"bg_color": "#DFF0D8"},
}
_STYLES["text"] = _STYLES["number"] | {"num_format": "@"}  # so that 007 and =1 stay as typed
_STYLES["truth"] = _STYLES["number"] | {"num_format": '"TRUE";"TRUE";"FALSE"'}
_CARD_COLUMNS: dict[str, dict[str, Any]] = {
    "Segment": {"align": "left"},
    "Rule": {"text_wrap": True},
    "Feature": {"text_wrap": True},
    "Bin": {"text_wrap": True},
    "Points": {"num_format": "+0;-0;0", "bold": True},
    "Rows": {"num_format": "#,##0"},
    "Event rate": {"num_format": "0.0%"},
    "Applies": {"num_format": "0;;"},
}
# Spreadsheets treat numbers that agree to about 15 digits as equal, and tiny numbers as 0.
_APART = 2e-14
_TINY = 1e-300
_LONGEST_TEXT = 32_767
_UNWRITABLE = re.compile("[\ud800-\udfff]")


def write_workbook(
    path: str | os.PathLike[str],
    contents: CardContents,
    notes: list[str],
    origin: float,
    factor: float,
) -> None:
    """Write the workbook to ``path``. A score is ``origin + factor * log(odds of good)``."""
    if Path(path).suffix.lower() != ".xlsx":
        raise ValueError(f"Cannot write {os.fspath(path)}: a workbook's name must end in .xlsx.")
    n_slots = [len(slots) for slots in contents.slots.values()]
    check_limit(max(n_slots, default=0), _MOST_SLOTS, "levels of a feature in a workbook")
    check_limit(len(contents.lines) + sum(n_slots), _MOST_ROWS, "rows in a workbook")
    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    _Workbook(book, contents).write(notes, origin, factor)
    book.close()
    with atomic_write(path) as temporary:
        temporary.write_bytes(content.getvalue())


class _Workbook:
    """Fills in the four sheets.

    The workbook opens with an example applicant. Each formula is stored with its value for that
    applicant, for programs that do not calculate.
    """

    def __init__(self, book: Any, contents: CardContents) -> None:
        self._book = book
        self._contents = contents
        self._style = {name: book.add_format(style) for name, style in _STYLES.items()}
        self._card, self._form, self._tests, lists = (
            Sheet(book, name) for name in ("Scorecard", "Applicant", "Tests", "Lists")
        )
        self._lookups = Lookups(lists, contents.encoding, self._style["heading"])
        self._features = sorted(
            {line.feature for line in contents.lines if line.feature is not None}
            | {each.feature for own in contents.conditions.values() for each in own}
        )
        self._examples = {j: _example(contents, self._lookups, j) for j in self._features}
        self._slot_cells: dict[int, str] = {}
        self._tested: dict[tuple[int, bytes], str] = {}
        self._n_tests = 0

    def write(self, notes: list[str], origin: float, factor: float) -> None:
        headings = ["Test", "Slots that pass", "Result"]
        self._tests.put_row(0, headings, self._style["heading"])
        self._tests.page.set_column(0, 1, _WIDEST_COLUMN)
        for row, feature in enumerate(self._features, _FIRST_INPUT):
            self._write_input(row, feature)
        first = len(notes) + 2
        lines = self._contents.lines
        applied = self._write_card(notes, first)
        names, points, applies = (
            self._card.cells(first, len(lines), column) for column in (_FEATURE, _POINTS, _APPLIES)
        )
        self._write_form(applied, f"{points}*{applies}", names)
        self._write_score(applied, f"SUMPRODUCT({points},{applies})", origin, factor)
        for sheet in (self._card, self._form):
            sheet.page.hide_gridlines(2)
            sheet.page.fit_to_pages(1, 0)

    def _write_input(self, row: int, feature: int) -> None:
        """Write a feature's cell on the form, with its validation and the formula for its slot."""
        contents = self._contents
        form = self._form
        lookups = self._lookups
        slots, (slot, value) = contents.slots[feature], self._examples[feature]
        form.put(row, 0, contents.name(feature))
        kind = "truth" if isinstance(value, bool) else "number"
        form.put(row, 1, value, self._style["text" if lookups.takes_text(feature) else kind])
        found = lookups.slot(feature, slots, form.cell(row, 1))
        cell = self._add_test(f"Slot of {contents.name(feature)}", None, found, slot + 1)
        self._slot_cells[feature] = cell
        remark = '""'
        if slots.edges is not None:
            rule = {"validate": "decimal", "criteria": ">=", "value": -1e307}
            rule["error_message"] = "Enter a number, or leave the cell empty."
            form.page.data_validation(row, 1, row, 1, rule)
        elif not contents.encoding.style(feature).by_presence and lookups.levels(feature):
            rule = {"validate": "list", "source": f"={lookups.choices(feature)}"}
            rule |= {"error_type": "warning", "error_message": "Training had no such level."}
            form.page.data_validation(row, 1, row, 1, rule)
            remark = f'IF({cell}={len(slots)},"Not seen in training","")'
        remark = f'IF({cell}=0,"{_UNREADABLE}",{remark})'
        form.formula(row, 3, remark, "", self._style["problem"])

    def _add_test(self, name: str, passing: str | None, formula: str, value: int) -> str:
        """Add a row to the sheet of tests, and return the address of its result."""
        self._n_tests += 1
        self._tests.put_row(self._n_tests, [name[:_LONGEST_LABEL], passing])
        return self._tests.formula(self._n_tests, 2, formula, value)

    def _test(self, feature: int, chosen: Bools, name: str) -> str:
        """Return a cell that is 1 if the applicant is in a ``chosen`` slot, and else 0."""
        key = (feature, chosen.tobytes())
        slot = self._slot_cells[feature]
        if key not in self._tested:
            digits = "".join(map(str, chosen.astype(int).tolist()))
            formula = f'IF({slot}=0,0,IF(MID(B{self._n_tests + 2},{slot},1)="1",1,0))'
            self._tested[key] = self._add_test(name, digits, formula, self._holds(feature, chosen))
        return self._tested[key]

    def _holds(self, feature: int, chosen: Bools) -> int:
        """Return 1 if the example applicant is in one of the ``chosen`` slots, and else 0."""
        return int(chosen[self._examples[feature][0]])

    def _write_card(self, notes: list[str], first: int) -> list[CardLine]:
        """Write the sheet of points from row ``first``, and return the example's lines."""
        card = self._card
        contents = self._contents
        for row, note in enumerate(notes):
            card.put(row, 0, note, None if row else self._style["title"])
        for column, name in enumerate(_CARD_COLUMNS):
            card.put(
                first - 1, column, name, self._style["right " * (column >= _POINTS) + "heading"]
            )
        plain, ruled = (
            [
                self._book.add_format({"valign": "top", **own, **top})
                for own in _CARD_COLUMNS.values()
            ]
            for top in ({}, {"top": 1, "top_color": "#BBBBBB"})
        )
        segments = {node: self._segment(node) for node in contents.conditions}
        applied = []
        rows = []
        before = None
        for row, line in enumerate(contents.lines, first):
            styles = plain if before == (line.segment, line.feature) else ruled
            rows.append(self._cells(line, is_first=not before or before[0] != line.segment))
            for column, value in enumerate(rows[-1]):
                card.put(row, column, value, styles[column])
            formula, applies = segments[line.segment]
            if line.feature is not None and line.slots is not None:
                name = f"{contents.name(line.feature)}: {line.text}"
                formula += "*" + self._test(line.feature, line.slots, name)
                applies *= self._holds(line.feature, line.slots)
            card.formula(row, _APPLIES, formula, applies, styles[_APPLIES])
            applied += [line] * applies
            before = line.segment, line.feature
        self._lay_out_card(first, rows)
        return applied

    def _cells(self, line: CardLine, is_first: bool) -> list[Any]:
        rule = _shortened(self._contents.rules[line.segment]) if is_first else None
        name = None if line.feature is None else self._contents.name(line.feature)
        return [
            line.segment,
            rule,
            name,
            _shortened(line.text),
            line.points,
            line.rows,
            line.event_rate,
        ]

    def _segment(self, node: int) -> tuple[str, int]:
        """Add the test for a segment, and return its address and its value for the example."""
        conditions = self._contents.conditions[node]
        tests = [self._test(each.feature, each.slots, each.text) for each in conditions]
        holds = math.prod(self._holds(each.feature, each.slots) for each in conditions)
        return self._add_test(f"Segment {node}", None, "*".join(tests) or "1", holds), holds

    def _lay_out_card(self, first: int, rows: list[list[Any]]) -> None:
        page = self._card.page
        last = first + len(rows) - 1
        page.set_column(0, _APPLIES, 11)
        for column in range(1, _POINTS):
            widest = max(width(row[column] or "") for row in rows)
            page.set_column(column, column, min(max(widest, 10) + 3, _WIDEST_COLUMN))
        shading = {"type": "formula", "criteria": f"=$H{first + 1}=1"}
        page.conditional_format(
            first, _FEATURE, last, _APPLIES, shading | {"format": self._style["applies"]}
        )
        page.freeze_panes(first, 0)
        page.repeat_rows(first - 1)

    def _write_form(self, applied: list[CardLine], given: str, names: str) -> None:
        """Write the form's headings, and beside each value the points that its feature gets."""
        form = self._form
        style = self._style
        contents = self._contents
        form.put(0, 0, "Score an applicant", style["title"])
        form.put(_FIRST_INPUT - 2, 0, "Fill in the yellow cells. An empty cell is a missing value.")
        form.put_row(_FIRST_INPUT - 1, ["Feature", "Value", "Points", None], style["right heading"])
        form.put(_FIRST_INPUT - 1, 0, "Feature", style["heading"])
        last = _FIRST_INPUT + len(self._features)
        form.put(last, 0, "Base and segment")
        for row, feature in enumerate([*self._features, None], _FIRST_INPUT):
            own = f'{names}=""' if feature is None else f"EXACT({names},A{row + 1})"
            points = sum(line.points for line in applied if line.feature == feature)
            form.formula(row, 2, f"SUMPRODUCT(({own})*{given})", points)
        widest = max((width(contents.name(j)) for j in self._features), default=0)
        form.page.set_column(0, 0, min(max(widest, 18) + 3, _WIDEST_COLUMN))
        form.page.set_column(1, 3, 22)
        form.page.set_column(2, 2, 10)

    def _write_score(
        self, applied: list[CardLine], total: str, origin: float, factor: float
    ) -> None:
        """Write the total score and the probability of the bad class."""
        form = self._form
        score = sum(line.points for line in applied)
        if self._features:  # their slots are the first tests
            slots = self._tests.cells(1, len(self._features), 2)
            total = f'IF(MIN({slots})=0,"{_UNREADABLE}",{total})'
        form.put(_SCORE_ROW, 0, "Score")
        cell = form.formula(_SCORE_ROW, 1, total, score, self._style["score"])
        risk = f'IF(ISNUMBER({cell}),1/(1+EXP(MIN(({cell}-({origin:.17G}))/{factor:.17G},700))),"")'
        form.put(_SCORE_ROW + 1, 0, "Probability of bad")
        value = float(expit((origin - score) / factor))
        form.formula(_SCORE_ROW + 1, 1, risk, value, self._style["risk"])


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[:_LONGEST_LABEL] + " ..."


def _example(contents: CardContents, lookups: Lookups, feature: int) -> tuple[int, Any]:
    """Choose the example's slot and value for a feature, from its commonest bin if possible.

    The value is None, for an empty cell, if that bin has none that is safe to write.
    """
    slots = contents.slots[feature]
    lines = [line for line in contents.lines if line.feature == feature]
    commonest = max(lines, key=lambda line: line.rows, default=None)
    slot = 0 if commonest is None or commonest.slots is None else int(np.argmax(commonest.slots))
    if slots.edges is None:
        values = lookups.levels(feature)
        blank = contents.encoding.matchers[feature].null % len(slots)
    else:
        ends = slots.edges.tolist()
        values = [*ends, max(ends, default=0) + 1]
        blank = len(slots) - 1
    if slot >= len(values) or not _is_plain(values[slot], contents, feature):
        return blank, None
    return slot, values[slot]


def _is_plain(value: Any, contents: CardContents, feature: int) -> bool:
    """Tell whether a spreadsheet will surely read a value into the slot that it came from."""
    slots = contents.slots[feature]
    if slots.edges is None:
        return value != ""
    codes = [*slots.special, *contents.encoding.number_reader(feature).missing_numbers]
    return value not in codes and abs(value) < 1e15 and _safe_edge(value) == value


def _safe_edge(edge: float) -> float:
    """Lower an interval's end that is just under a short number.

    A spreadsheet would otherwise treat the two as equal, and put that number in the wrong interval.
    """
    if -_TINY < edge < 0:
        return -_TINY
    short = float(f"{edge:.12g}")
    lowered = short - _APART * abs(short)
    return lowered if lowered < edge < short else edge


class Lookups:
    """Writes formulas that find the slot of a typed value, as the model's encoding would.

    The formulas read lists of values and slots, which are written one below the other on a sheet.
    Slots are numbered from 1, and 0 means that the cell cannot be read.

    No MATCH, COUNTIF or lookup is used on a user's text, since those ignore case and read ``*``,
    ``?`` and ``<`` as patterns.
    """

    def __init__(self, sheet: Sheet, encoding: Encoding, heading: Any) -> None:
        self._sheet = sheet
        self._encoding = encoding
        self._row = 1
        sheet.put_row(0, ["Feature", "List", "Value", "Slot"], heading)
        sheet.page.set_column(0, 2, 24)
        sheet.page.freeze_panes(1, 0)

    def choices(self, feature: int) -> str:
        """List a feature's levels for a drop-down, and return their range."""
        levels = self.levels(feature)
        return self._list(feature, "choices", levels, range(1, len(levels) + 1))[0]

    def levels(self, feature: int) -> list[Any]:
        """Return a feature's levels as cells hold them. Long integers are text, to keep digits."""
        matcher = self._encoding.matchers[feature]
        return matcher.known if matcher.are_numbers else list(map(str, matcher.known))

    def takes_text(self, feature: int) -> bool:
        matcher = self._encoding.matchers.get(feature)
        return matcher is not None and not matcher.are_numbers

    def slot(self, feature: int, slots: Slots, cell: str) -> str:
        """Write the formula for the slot of the value in ``cell``."""
        if self.takes_text(feature):
            return self._of_text(feature, len(slots), cell)
        if slots.edges is None:
            matcher = self._encoding.matchers[feature]
            codes = matcher.by_number
            blank = matcher.null
            otherwise = str(len(slots))
        else:
            codes = {x: slots.n_intervals + i for i, x in enumerate(slots.special.tolist())}
            codes |= dict.fromkeys(self._encoding.number_reader(feature).missing_numbers, -1)
            blank = -1
            otherwise = "1"
            if edges := list(map(_safe_edge, slots.edges.tolist())):
                ends, _ = self._list(feature, "upper ends", edges, range(1, len(edges) + 1))
                otherwise = f"1+SUMPRODUCT(--({ends}<{cell}*1))"
        found = self._first(feature, "numbers", codes, len(slots), f"{{}}={cell}*1", otherwise)
        return f'IF(TRIM({cell})="",{blank % len(slots) + 1},IF(ISTEXT({cell}),0,{found}))'

    def _of_text(self, feature: int, n_slots: int, cell: str) -> str:
        """Write the formula for a text level: tried as typed, then trimmed, then in lower case."""
        matcher = self._encoding.matchers[feature]
        spaced = cell
        for space in SPACES.replace(" ", ""):
            spaced = f'SUBSTITUTE({spaced},_xlfn.UNICHAR({ord(space)})," ")'
        found = str(matcher.other % n_slots + 1)
        for name, codes, key in [
            ("in lower case", matcher.folded, f"LOWER(TRIM({spaced}))"),
            ("without padding", matcher.squeezed, f"TRIM({spaced})"),
            ("as typed", matcher.exact, cell),
        ]:
            found = self._first(feature, name, codes, n_slots, f"EXACT({{}},{key})", found)
        return f"IF(ISBLANK({cell}),{matcher.null % n_slots + 1},{found})"

    def _first(
        self, feature: int, name: str, codes: Mapping[Any, int], n_slots: int, test: str, rest: str
    ) -> str:
        """Write a formula for the slot of the listed value that passes ``test``.

        If no value passes, the formula gives ``rest``.
        """
        if not codes:
            return rest
        slots = [code % n_slots + 1 for code in codes.values()]
        values, found = self._list(feature, name, list(codes), slots)
        slot = f"SUMPRODUCT(MAX(({test.format(values)})*{found}))"
        return f"IF({slot}>0,{slot},{rest})"

    def _list(
        self, feature: int, name: str, values: list[Any], slots: Sequence[int]
    ) -> tuple[str, str]:
        """Append a list to the sheet, and return the ranges of its values and of their slots."""
        first = self._row
        sheet = self._sheet
        for row, pair in enumerate(zip(values, slots, strict=True), first):
            sheet.put_row(row, [self._encoding.labels[feature], name, *pair])
        self._row += len(values)
        return sheet.cells(first, len(values), 2), sheet.cells(first, len(values), 3)


class Sheet:
    """A worksheet on which a user's text stays text, and never becomes a formula or markup."""

    def __init__(self, book: Any, name: str) -> None:
        self.name = name
        self.page = book.add_worksheet(name)

    def put(self, row: int, column: int, value: Any, style: Any = None) -> None:
        """Write a value by its type. None and NaN leave the cell empty."""
        if isinstance(value, str):
            self._put_text(row, column, value, style)
        elif isinstance(value, bool):
            self.page.write_boolean(row, column, value, style)
        elif value is None or math.isnan(value):
            self.page.write_blank(row, column, None, style)
        else:
            self.page.write_number(row, column, value, style)

    def _put_text(self, row: int, column: int, text: str, style: Any) -> None:
        if len(text) > _LONGEST_TEXT or _UNWRITABLE.search(text):
            raise ValueError(
                f"A spreadsheet cannot hold {text[:40]!r}: "
                f"it is longer than {_LONGEST_TEXT:,} characters, or is not valid Unicode."
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would read it as markup
            self.page.write_rich_string(row, column, "<", "r", text[2:], *[style] * bool(style))
        else:
            self.page.write_string(row, column, text, style)

    def put_row(self, row: int, values: list[Any], style: Any = None) -> None:
        for column, value in enumerate(values):
            self.put(row, column, value, style)

    def formula(self, row: int, column: int, text: str, value: Any, style: Any = None) -> str:
        """Write a formula and return its address. Programs that do not calculate show ``value``."""
        self.page.write_formula(row, column, f"={text}", style, value)
        return self.cell(row, column)

    def cell(self, row: int, column: int) -> str:
        return f"{self.name}!{xl_rowcol_to_cell(row, column, True, True)}"

    def cells(self, first: int, count: int, column: int) -> str:
        """Return the address of ``count`` cells in a column, from row ``first`` down."""
        last = xl_rowcol_to_cell(first + count - 1, column, True, True)
        return f"{self.cell(first, column)}:{last}"
