"""Branches and whole rules as text, for splits on features and on planes alike."""

from __future__ import annotations

import re

import numpy as np

from .equations import plane_equation
from .reader import Reader
from .rules import Interval, branch_condition, merged_conditions, steps
from .wording import number

_PLANE_TERMS = 6
_RULE_LEVELS = 100


class Phrases:
    """Words each plane once, however many rules pass through it."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._planes: dict[int, tuple[str, str]] = {}

    def subject(self, node: int) -> str:
        """What a node tests: a feature, or a weighted sum."""
        if self.reader.tree.plane[node] < 0:
            return self.reader.name(self.reader.tree.feature[node])
        return self._plane(node)[0]

    def branch(
        self,
        node: int,
        branch: int,
        subject: str | None = None,
        complete: bool = False,
        most: int | None = _RULE_LEVELS,
    ) -> str:
        """One branch's test. ``subject`` replaces the name of what is tested."""
        subject = self.subject(node) if subject is None else subject
        if self.reader.tree.plane[node] >= 0:
            return f"{subject} {'>' if branch else '<='} {self._plane(node)[1]}".lstrip()
        condition = branch_condition(self.reader, node, branch)
        return condition.text(self.reader, subject, complete, most).lstrip()

    def rule(self, node: int, most: int | None = _RULE_LEVELS) -> str:
        """All that is true of a node's rows."""
        return " and ".join(self.conditions(node, most)) or "all rows"

    def conditions(self, node: int, most: int | None, name_planes: bool = False) -> list[str]:
        """The parts of a rule: one for each plane, and one for each feature."""
        reader = self.reader
        parts = [
            self.branch(at, branch, f"plane {at}" if name_planes else None)
            for at, branch in steps(reader, node)
            if reader.tree.plane[at] >= 0
        ]
        for feature, condition in merged_conditions(reader, node).items():
            parts.append(condition.text(reader, reader.name(feature), False, most))
        if len(parts) > 1:
            parts = [f"({part})" if part.endswith(" or missing") else part for part in parts]
        return parts

    def also_takes(self, node: int) -> str:
        """The values that training lacked and that pass the node's rule."""
        return ", ".join(
            f"{'missing' if isinstance(each, Interval) else 'unseen'} {self.reader.name(feature)}"
            for feature, each in merged_conditions(self.reader, node).items()
            if each.takes_other and not self.reader.had_gaps[feature]
        )

    def _plane(self, node: int) -> tuple[str, str]:
        """The weighted sum, and its threshold, into which the intercept is moved."""
        if node not in self._planes:
            equation = plane_equation(self.reader, node)
            threshold = self.reader.tree.threshold[node] - equation.intercept(equation.origin)[0]
            spread = float(np.abs(equation.coef * equation.scale).sum())
            formula = re.sub("^- ", "-", equation.formula(0, _PLANE_TERMS).removeprefix("+ "))
            digits = self.reader.digits and self.reader.digits + 1
            self._planes[node] = formula or "0", number(threshold, digits, spread)
        return self._planes[node]
