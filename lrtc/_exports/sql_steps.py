"""A chain of named SELECTs, each of which reads the one before it."""

from __future__ import annotations

from collections.abc import Sequence

from .._config.limits import check_limit
from .shared import free_name
from .sql_dialects import Dialect


class Steps:
    """Steps name their own columns, so that none can clash with the table's."""

    def __init__(self, dialect: Dialect, table: str, columns: Sequence[str]) -> None:
        """``columns`` are those of the table that the first step reads."""
        names = ", ".join({dialect.folded(x): dialect.identifier(x) for x in columns}.values())
        source = dialect.engine.source.format(columns=names, table=dialect.table(table))
        self._dialect, self._source = dialect, f"{source} AS source"
        self._prefix = free_name("lrtc_", self._source.lower())  # no step may hide the table
        self._steps: list[tuple[str, str]] = []

    def add(
        self, name: str, carried: Sequence[str], added: dict[str, str], by_group: bool = False
    ) -> None:
        """``by_group`` makes one row of those that agree on the carried columns."""
        select = self._select(carried, added) + f"\nGROUP BY {', '.join(carried)}" * by_group
        self._source = self._prefix + name
        self._steps.append((self._source, f"({select}{self._dialect.engine.fence})"))

    def repeat_rows(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """The next step reads each of its rows once beside each of these."""
        values = ",\n  ".join(f"({', '.join(row)})" for row in rows)
        self._steps[-1] = self._source, self._dialect.engine.once + self._steps[-1][1]
        self._steps.append((f"{self._prefix}{name}({', '.join(columns)})", f"(VALUES\n  {values})"))
        self._source += f" CROSS JOIN {self._prefix}{name}"

    def query(self, columns: dict[str, str]) -> str:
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
