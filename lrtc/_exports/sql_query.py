"""The scoring query: a chain of steps that read, route, score and normalise each row."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._config.limits import check_limit
from .._model.view import View
from .shared import LEAST_EXPONENT, free_name, plain_labels
from .sql_dialects import Dialect
from .sql_expressions import Routes, Scores, grouped
from .sql_inputs import Input

MAX_SQL_COEFFICIENTS = 200_000


class Query:
    """Steps name their own columns, so that none can clash with the table's."""

    def __init__(self, view: View, dialect: Dialect, keep: list[str]) -> None:
        self._tree, self._encoding, self._dialect = view.tree, view.encoding, dialect
        self._labels, self._keep = plain_labels(view), keep
        self._kept = [f"kept{position}" for position in range(len(keep))]
        self._features, self._regions = view.used_features, view.regions
        self._steps: list[str] = []
        self._source = self._prefix = ""

    def on(self, table: str) -> str:
        self._check_size()
        self._check_names()
        self._source = f"{self._dialect.table(table)} AS source"
        self._prefix = free_name("lrtc_", self._source.lower())  # no step may hide the table
        features = {f"x{feature}": self._read(feature) for feature in self._features}
        kept = dict(zip(self._kept, map(self._column, self._keep), strict=True))
        self._add_step("inputs", [], {**kept, **features} or {"unused": "0"})
        for count, route in enumerate(Routes(self._regions, self._dialect).steps()):
            self._add_step(f"route{count}", [*self._kept, *features], {"node": route})
        scores = self._scores([*self._kept, *features, "node"])
        self._add_step("scores", [*self._kept, "node"], scores)
        values = self._classify(list(scores)) if self._labels else ["score0"]
        names = map(self._dialect.identifier, [*self._keep, *self._output_names()])
        select = self._select([], dict(zip(names, [*self._kept, *values, "node"], strict=True)))
        return "WITH " + self._dialect.engine.advice + ",\n".join(self._steps) + "\n" + select

    def _check_size(self) -> None:
        count = self._tree.n_coefficients
        check_limit(count, MAX_SQL_COEFFICIENTS, "coefficients for one SQL statement")
        width = len(self._keep) + max(len(self._features) + 2, len(self._labels) + 2)
        check_limit(width, self._dialect.engine.max_columns, f"columns for {self._dialect.name}")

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

    def _output_names(self) -> list[str]:
        shares = [f"probability_{label}" for label in self._labels]
        if self._clash(shares):
            shares = [f"probability_{position}" for position in range(len(shares))]
        kept = set(map(self._dialect.folded, self._keep))
        return [
            name + "_" * (self._dialect.folded(name) in kept)
            for name in ("prediction", *shares, "leaf")
        ]

    def _select(self, carried: list[str], added: dict[str, str]) -> str:
        columns = [", ".join(carried)] if carried else []
        columns += [f"{expression} AS {name}" for name, expression in added.items()]
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {self._source}"

    def _add_step(self, name: str, carried: list[str], added: dict[str, str]) -> None:
        select = self._select(carried, added) + self._dialect.engine.fence
        self._source = self._prefix + name
        self._steps.append(f"{self._source} AS ({select})")

    def _column(self, name: str) -> str:
        """Unqualified, SQLite would read a misspelt name as a string."""
        return f"source.{self._dialect.identifier(name)}"

    def _read(self, feature: int) -> str:
        encoding = self._encoding
        cell = Input(encoding, feature, self._column(encoding.columns[feature]), self._dialect)
        is_numeric = encoding.levels[feature] is None
        return cell.number(self._may_be_boolean(feature)) if is_numeric else cell.code()

    def _may_be_boolean(self, feature: int) -> bool:
        """Whether all that the model remembers of the feature fits a column of 0 and 1."""
        tree = self._tree
        fits = np.isin(tree.threshold[tree.feature == feature], (0.5, np.inf)).all()
        for equations in (tree.leaves, tree.planes):
            slopes = np.flatnonzero(equations.terms.feature[: equations.terms.n_slopes] == feature)
            fits &= (np.abs(equations.centre[:, slopes] - 0.5) < 0.5 + 1e-9).all()
            for bounds in (equations.low, equations.high):
                fits &= np.isin(bounds[:, slopes], (-np.inf, 0, 1, np.inf)).all()
        return bool(fits)

    def _scores(self, carried: list[str]) -> dict[str, str]:
        """A score per class, or the prediction. The first of two classes scores 0."""
        formulas = Scores(self._tree, self._dialect)
        if place := formulas.place():
            self._add_step("places", carried, {"place": place})
        scores = [self._dialect.double(0.0)] * (len(self._labels) == 2)
        scores += map(formulas.of, range(len(self._tree.class_offset)))
        return {f"score{position}": score for position, score in enumerate(scores)}

    def _classify(self, scores: list[str]) -> list[str]:
        """The label and the probabilities, by a softmax that cannot overflow or underflow."""
        dialect, carried = self._dialect, [*self._kept, "node"]
        greatest, floor = dialect.engine.greatest, dialect.double(LEAST_EXPONENT)
        top = grouped(scores, lambda group: f"{greatest}({', '.join(group)})")
        self._add_step("top", carried + scores, {"top_score": top})
        odds = {
            f"odds{position}": (
                f"CASE WHEN {score} < top_score THEN EXP({greatest}({score} - top_score, {floor})) "
                f"ELSE {dialect.double(1.0)} END"
            )
            for position, score in enumerate(scores)
        }
        self._add_step("odds", carried, odds)
        total = grouped(list(odds), lambda group: f"({' + '.join(group)})")
        self._add_step("total", [*carried, *odds], {"top_share": f"1 / {total}"})
        shares = [f"{name} * top_share" for name in odds]
        whens = "".join(
            f"\n    WHEN {share} = top_share THEN {dialect.value(label)}"
            for share, label in zip(shares, self._labels, strict=True)
        )
        return [f"CASE{whens} END", *shares]
