"""The scoring query: a chain of steps that read, route, score and normalise each row."""

from __future__ import annotations

from collections.abc import Iterable

from .._config.limits import check_limit
from .._model.tree import Tree
from .._model.view import View
from .shared import LEAST_EXPONENT, may_be_boolean, plain_labels
from .sql_dialects import Dialect
from .sql_expressions import greatest, grouped
from .sql_inputs import Input
from .sql_reasons import Reasons
from .sql_scoring import Scoring
from .sql_steps import Steps

MAX_SQL_COEFFICIENTS = 200_000


class Query:
    """``points`` is the tree of a scorecard."""

    def __init__(
        self,
        view: View,
        dialect: Dialect,
        keep: list[str],
        points: Tree | None,
        reasons: Reasons | None,
    ) -> None:
        self._view, self._tree, self._encoding = view, view.tree, view.encoding
        self._dialect, self._points, self._reasons = dialect, points, reasons
        self._labels, self._keep = plain_labels(view), keep
        self._may_be_boolean = may_be_boolean(view).tolist()
        self._kept = [f"kept{position}" for position in range(len(keep))]

    def on(self, table: str) -> str:
        self._check_names()
        columns = [*self._keep, *(self._encoding.columns[j] for j in self._view.used_features)]
        steps, kept, reasons = Steps(self._dialect, table, columns), self._kept, self._reasons
        self._check_size(steps)
        scoring = Scoring(self._view, self._dialect, self._points)
        inputs = dict(zip(kept, map(self._column, self._keep), strict=True))
        inputs |= zip(scoring.features, map(self._read, self._view.used_features), strict=True)
        steps.add("inputs", [], inputs or {"unused": "0"})
        scores = dict(zip(scoring.outputs, scoring.add_routes(steps, kept), strict=True))
        results = {"leaf": "node"}
        if scoring.points:
            results["points"] = f"CAST({scoring.points.of(0)} AS BIGINT)"
        for_reasons = [*scoring.features, *scoring.position] if reasons else []
        steps.add("scores", [*kept, *for_reasons], scores | results)
        carried = [*kept, *results, *for_reasons, *(scores if reasons else ())]
        numbers, shares = self._normalise(steps, carried, list(scores))
        values = [self._label(shares), *shares, *results] if shares else [*numbers, *results]
        if reasons:
            values += reasons.add_to(steps, scoring, kept, [*results, *numbers], shares)
        names = map(self._dialect.identifier, [*self._keep, *self._output_names(list(results))])
        return steps.query(dict(zip(names, [*kept, *values], strict=True)))

    def _check_size(self, steps: Steps) -> None:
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
        seen: dict[str, str] = {}
        for name in names:
            if (folded := self._dialect.folded(name)) in seen:
                return seen[folded], name
            seen[folded] = name
        return None

    def _output_names(self, results: list[str]) -> list[str]:
        shares = [f"probability_{label}" for label in self._labels]
        if self._clash(shares):
            shares = [f"probability_{position}" for position in range(len(shares))]
        kept = set(map(self._dialect.folded, self._keep))
        names = ["prediction", *shares, *results, *(self._reasons.names if self._reasons else ())]
        return [name + "_" * (self._dialect.folded(name) in kept) for name in names]

    def _column(self, name: str) -> str:
        """Unqualified, SQLite would read a misspelt name as a string."""
        return f"source.{self._dialect.identifier(name)}"

    def _read(self, feature: int) -> str:
        encoding = self._encoding
        cell = Input(encoding, feature, self._column(encoding.columns[feature]), self._dialect)
        is_numeric = encoding.levels[feature] is None
        return cell.number(self._may_be_boolean[feature]) if is_numeric else cell.code()

    def _normalise(
        self, steps: Steps, carried: list[str], scores: list[str]
    ) -> tuple[list[str], list[str]]:
        """The columns that the prediction needs, and the probabilities in terms of them.

        The softmax cannot overflow or underflow. The first of two classes scores 0.
        """
        if not self._labels:
            return scores, []
        dialect, floor = self._dialect, self._dialect.double(LEAST_EXPONENT)
        logits = [dialect.double(0.0)] * (len(self._labels) == 2) + scores
        steps.add("top", [*carried, *scores], {"top_score": greatest(logits, dialect)})
        odds = {
            f"odds{position}": (
                f"CASE WHEN {logit} < top_score "
                f"THEN EXP({greatest([f'{logit} - top_score', floor], dialect)}) "
                f"ELSE {dialect.double(1.0)} END"
            )
            for position, logit in enumerate(logits)
        }
        steps.add("odds", carried, odds)
        total = grouped(list(odds), lambda group: f"({' + '.join(group)})")
        steps.add("total", [*carried, *odds], {"top_share": f"1 / {total}"})
        return [*odds, "top_share"], [f"{name} * top_share" for name in odds]

    def _label(self, shares: list[str]) -> str:
        whens = "".join(
            f"\n    WHEN {share} = top_share THEN {self._dialect.value(label)}"
            for share, label in zip(shares, self._labels, strict=True)
        )
        return f"CASE{whens} END"
