"""Assembles the statement that ``to_sql`` returns.

It is a chain of steps that read the columns, route each row, score it and apply the inverse link.
Points and reasons are added on request.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._config.limits import check_limit
from .._explain.reader import class_index
from .._explain.wording import check_count
from .._model.tree import Tree
from .._model.view import View
from .shared import may_be_boolean, plain_labels
from .sql_dialects import SqlDialect
from .sql_inputs import SqlInput, addend
from .sql_reasons import SqlReasons
from .sql_scoring import SqlScoring, add_inverse_link
from .sql_syntax import SqlSteps

MAX_SQL_COEFFICIENTS = 200_000


class SqlQuery:
    """Writes the scoring statement of one model.

    ``points`` is the tree of a scorecard, and ``keep`` lists the columns to copy.
    """

    def __init__(
        self,
        view: View,
        dialect: SqlDialect,
        keep: list[str],
        points: Tree | None,
        reasons: SqlReasons | None,
    ) -> None:
        self._view, self._tree, self._encoding = view, view.tree, view.encoding
        self._dialect, self._points, self._reasons = dialect, points, reasons
        self._labels, self._keep = plain_labels(view), keep
        self._may_be_boolean = may_be_boolean(view).tolist()
        self._kept = [f"kept{position}" for position in range(len(keep))]

    def on(self, table: str) -> str:
        """Write the statement for the table of this name."""
        self._check_names()
        columns = [*self._keep, *(self._encoding.columns[j] for j in self._view.needed_columns)]
        steps, kept, reasons = SqlSteps(self._dialect, table, columns), self._kept, self._reasons
        self._check_size(steps)
        scoring = SqlScoring(self._view, self._dialect, self._points)
        inputs = dict(zip(kept, map(self._column, self._keep), strict=True))
        inputs |= {f"x{j}": self._read(j) for j in self._view.needed_columns}
        steps.add("inputs", [], inputs or {"unused": "0"})
        offsets = [f"x{j}" for j in self._encoding.offsets.roles]
        formulas = scoring.add_routes(steps, [*kept, *offsets])
        scores = dict(zip(scoring.outputs, formulas, strict=True))
        results = {"leaf": "node"}
        if scoring.points:
            results["points"] = f"CAST({scoring.points.of(0)} AS BIGINT)"
        for_reasons = [*scoring.features, *scoring.position] if reasons else []
        steps.add("scores", [*kept, *offsets, *for_reasons], scores | results)
        carried = [*kept, *results, *for_reasons, *(scores if reasons else ())]
        family, totals = self._view.family, self._add_offsets(steps, carried, list(scores))
        numbers, means = add_inverse_link(steps, self._dialect, family, carried, totals)
        shares = means if family.has_classes else []
        values = [self._label(shares) if shares else means[0], *shares, *results]
        if reasons:
            values += reasons.add_to(steps, scoring, kept, [*results, *numbers], shares)
        names = map(self._dialect.identifier, [*self._keep, *self._output_names(list(results))])
        return steps.query(dict(zip(names, [*kept, *values], strict=True)))

    def _add_offsets(self, steps: SqlSteps, carried: list[str], scores: list[str]) -> list[str]:
        """Add any exposure and offset to the score. Returns the columns of the whole scores.

        The sum has a column of its own, since reasons compare scores without it.
        """
        addends = [addend(self._encoding, j, self._dialect) for j in self._encoding.offsets.roles]
        if not addends:
            return scores
        steps.add("offsets", carried, {"whole_score": " + ".join([*scores, *addends])})
        return ["whole_score"]

    def _check_size(self, steps: SqlSteps) -> None:
        count = self._tree.n_written_coefficients
        check_limit(count, MAX_SQL_COEFFICIENTS, "coefficients for one SQL statement")
        widest = max(len(self._view.used_features), len(self._labels))
        steps.check_width(len(self._keep) + widest + 2)  # at the least, before any work is done

    def _check_names(self) -> None:
        if not all(isinstance(name, str) for name in self._keep):
            raise TypeError(f"keep must list column names, but it is {self._keep!r}.")
        for names in (self._encoding.columns, self._keep):
            if clash := self._clash(names):
                raise ValueError(
                    f"Cannot export columns {clash[0]!r} and {clash[1]!r}: "
                    f"they are one name to {self._dialect.name}."
                )

    def _clash(self, names: Iterable[str]) -> tuple[str, str] | None:
        """Return the first two names that the database cannot tell apart, or None."""
        seen: dict[str, str] = {}
        for name in names:
            if (folded := self._dialect.folded(name)) in seen:
                return seen[folded], name
            seen[folded] = name
        return None

    def _output_names(self, results: list[str]) -> list[str]:
        """Name the result's columns. A name that a kept column has taken gains an underscore."""
        shares = [f"probability_{label}" for label in self._labels]
        if self._clash(shares):
            shares = [f"probability_{position}" for position in range(len(shares))]
        kept = set(map(self._dialect.folded, self._keep))
        names = ["prediction", *shares, *results, *(self._reasons.names if self._reasons else ())]
        return [name + "_" * (self._dialect.folded(name) in kept) for name in names]

    def _column(self, name: str) -> str:
        """Refer to a column of the user's table.

        Without the table's alias, SQLite would read a misspelt name as a string.
        """
        return f"source.{self._dialect.identifier(name)}"

    def _read(self, feature: int) -> str:
        encoding = self._encoding
        cell = SqlInput(encoding, feature, self._column(encoding.columns[feature]), self._dialect)
        is_numeric = encoding.levels[feature] is None
        return cell.number(self._may_be_boolean[feature]) if is_numeric else cell.code()

    def _label(self, shares: list[str]) -> str:
        """Write the label of the first class that has the greatest probability."""
        whens = "".join(
            f"\n    WHEN {share} = top_share THEN {self._dialect.value(label)}"
            for share, label in zip(shares, self._labels, strict=True)
        )
        return f"CASE{whens} END"


def chosen_reasons(view: View, dialect: SqlDialect, count: Any, target: Any) -> SqlReasons | None:
    """Check the arguments ``reasons`` and ``target`` of ``to_sql``.

    Returns the writer of the reasons, or None.
    """
    check_count(count, "reasons", 0, optional=True)
    position = None if target is None else class_index(view.classes, target)
    return SqlReasons(view, dialect, int(count), position) if count else None
