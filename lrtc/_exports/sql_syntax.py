"""Builds long SQL expressions, and chains of SELECT statements, within the databases' limits.

Databases limit how deeply expressions nest, and SQLite's parser holds only about 14 open CASEs. So
long sums and choices are grouped into shallow trees.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._config.limits import check_limit
from .shared import free_name
from .sql_dialects import SqlDialect

_GROUP = 32  # the most items in one sum, CASE or call


def grouped(items: Sequence[Any], join: Callable[[Sequence[Any]], Any]) -> Any:
    """Join the items into one, in groups of groups if they are many."""
    while len(items) > 1:
        groups = (items[first : first + _GROUP] for first in range(0, len(items), _GROUP))
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]


def choose(key: str, choices: Sequence[tuple[int, str]], otherwise: str | None = None) -> str:
    """Write the choice whose number equals ``key``.

    The numbers must ascend, so that a row tests few of them.
    """
    rest = "" if otherwise is None else f" ELSE {otherwise}"
    cases = []
    for first in range(0, len(choices), _GROUP):
        group = choices[first : first + _GROUP]
        whens = "".join(f"\n    WHEN {number} THEN {choice}" for number, choice in group)
        cases.append((group[-1][0], f"CASE {key}{whens}{rest} END"))
    return by_range(key, cases)


def by_range(key: str, choices: Sequence[tuple[int, str]]) -> str:
    """Write the first choice whose number is at least ``key``. The numbers must ascend."""

    def join(group: Sequence[tuple[int, str]]) -> tuple[int, str]:
        whens = "".join(f"\n    WHEN {key} <= {last} THEN {case}" for last, case in group[:-1])
        return group[-1][0], f"CASE{whens}\n    ELSE {group[-1][1]} END"

    return grouped(choices, join)[1]


def total(summands: Sequence[str]) -> str:
    return grouped(summands, lambda group: "(" + "\n      + ".join(group) + ")")


def greatest(values: Sequence[str], dialect: SqlDialect) -> str:
    return grouped(values, lambda group: f"{dialect.engine.greatest}({', '.join(group)})")


class SqlSteps:
    """A chain of named SELECTs, each of which reads the one before it.

    The first reads ``columns`` of the user's ``table``. The steps give their columns names of their
    own, so that none can clash with the table's.
    """

    def __init__(self, dialect: SqlDialect, table: str, columns: Sequence[str]) -> None:
        names = ", ".join({dialect.folded(x): dialect.identifier(x) for x in columns}.values())
        source = dialect.engine.source.format(columns=names, table=dialect.table(table))
        self._dialect, self._source = dialect, f"{source} AS source"
        self._prefix = free_name("lrtc_", self._source.lower())  # no step may hide the table
        self._steps: list[tuple[str, str]] = []

    def add(
        self, name: str, carried: Sequence[str], added: dict[str, str], by_group: bool = False
    ) -> None:
        """Add a step that passes on the ``carried`` columns and computes the ``added`` ones, given
        by name.

        ``by_group`` makes one row of those that agree on the carried columns.
        """
        select = self._select(carried, added) + f"\nGROUP BY {', '.join(carried)}" * by_group
        self._source = self._prefix + name
        self._steps.append((self._source, f"({select}{self._dialect.engine.fence})"))

    def repeat_rows(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Make the next step read each of its rows once beside each of these ``rows`` of
        literals.
        """
        values = ",\n  ".join(f"({', '.join(row)})" for row in rows)
        self._steps[-1] = self._source, self._dialect.engine.once + self._steps[-1][1]
        self._steps.append((f"{self._prefix}{name}({', '.join(columns)})", f"(VALUES\n  {values})"))
        self._source += f" CROSS JOIN {self._prefix}{name}"

    def query(self, columns: dict[str, str]) -> str:
        """Write the whole statement, whose result has these columns."""
        steps = ",\n".join(f"{name} AS {body}" for name, body in self._steps)
        return f"WITH {self._dialect.engine.advice}{steps}\n{self._select([], columns)}"

    def check_width(self, n_columns: int) -> None:
        dialect = self._dialect
        check_limit(n_columns, dialect.engine.max_columns, f"columns for {dialect.name}")

    def _select(self, carried: Sequence[str], added: dict[str, str]) -> str:
        carried = list(dict.fromkeys(carried))
        self.check_width(len(carried) + len(added))
        columns = [", ".join(carried)] if carried else []
        columns += [f"{expression} AS {name}" for name, expression in added.items()]
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {self._source}"
