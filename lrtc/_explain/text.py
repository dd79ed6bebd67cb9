"""The whole model as indented text."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._model.equations import Equation
from .._model.fitted import FittedModel
from .._model.tree import SLOPE, STOP
from .._typing import Floats, Ints
from .equations import expression
from .phrases import Phrases
from .reader import Reader
from .wording import check_count, columns, count, largest, listing, number, printable, signed

_INDENT = "|    "


def export_text(
    model: FittedModel,
    *,
    max_depth: int | None = None,
    max_terms: int | None = 40,
    max_classes: int | None = 10,
    precision: int | None = 4,
) -> str:
    """The tree's rules, with each leaf's size, class shares and equation.

    The text holds all that it takes to work out a prediction by hand, and says so where a limit
    leaves something out. None lifts a limit.

    Parameters
    ----------
    model : fitted lrtc estimator
    max_depth : int, default=None
        Deeper subtrees are summed up in a line.
    max_terms : int, default=40
        The most terms in an equation, strongest first, and the most levels in a condition.
    max_classes : int, default=10
        The most classes in a leaf, by their share of its rows.
    precision : int, default=4
        Significant digits. None prints every number exactly.
    """
    check_count(max_depth, "max_depth", 0, optional=True)
    check_count(max_terms, "max_terms", 0, optional=True)
    check_count(max_classes, "max_classes", 1, optional=True)
    check_count(precision, "precision", 1, optional=True)
    writer = _Writer(Reader(model, precision), max_depth, max_terms, max_classes)
    return "\n".join([*writer.heading(), "", *writer.subtree(0, "")]) + "\n"


def headline(reader: Reader) -> str:
    tree = reader.tree
    return (
        f"{type(reader.model).__name__}: {count(len(tree.leaf_nodes), 'leaf', 'leaves')}, "
        f"depth {tree.depth.max()}, {count(tree.weight[0], 'training row')}"
    )


def key(reader: Reader) -> Iterator[str]:
    """How to read the equations."""
    leaves, planes = reader.tree.leaves, reader.tree.planes
    if len(leaves.terms) and reader.n_outputs > 1:
        yield "A class's probability is exp(its logit) / (the sum of exp(logit) over the classes)."
    elif len(leaves.terms) and len(reader.classes) == 2:
        yield f"The probability of {reader.label(1)} is 1 / (1 + exp(-log-odds))."
    if np.isfinite(leaves.low).any():
        yield "clip(x, low, high) holds x to that range."
    if (leaves.terms.level != SLOPE).any() or (planes.terms.level != SLOPE).any():
        yield "[...] is 1 if true, else 0. A level is unseen if training did not have it."
    if ignored := reader.model.ignored_features_:
        yield f"Left out as identifiers: {listing(map(printable, ignored[:10]), len(ignored))}."


class _Writer:
    def __init__(
        self, reader: Reader, max_depth: int | None, max_terms: int | None, max_classes: int | None
    ) -> None:
        self.reader, self.tree, self.phrases = reader, reader.tree, Phrases(reader)
        self.max_depth, self.max_terms, self.max_classes = max_depth, max_terms, max_classes

    def heading(self) -> list[str]:
        return [headline(self.reader), *filter(None, [self.reader.dependence()]), *key(self.reader)]

    def subtree(self, node: int, indent: str) -> Iterator[str]:
        if not self.tree.n_children[node]:
            yield from (indent + line for line in self._end("leaf", node))
        elif self.tree.depth[node] == self.max_depth:
            yield f"{indent}{self._summary('node', node)}; splits further"
        else:
            yield from self._split(node, indent)

    def _split(self, node: int, indent: str) -> Iterator[str]:
        subject, most = None, self.max_terms
        if self.tree.plane[node] >= 0:
            subject = f"plane {node}"
            lines = self._terms(self.reader.planes.at(node), np.array([0]), [])
            yield from (indent + line for line in [f"{subject} =", *lines])
        for branch, child in enumerate(self.tree.children(node)):
            yield f"{indent}|--- {self.phrases.branch(node, branch, subject, True, most)}"
            yield from self.subtree(child, indent + _INDENT)
        if stop := self.reader.regions.stop(node):
            test = f"{self.phrases.subject(node)} is unseen"
            if stop.allowed.any():
                test = self.phrases.branch(node, STOP, None, True, most)
            yield f"{indent}|--- {test}"
            yield from (indent + _INDENT + line for line in self._end("stops at node", node))

    def _summary(self, kind: str, node: int) -> str:
        reader = self.reader
        return f"{kind} {node}: {reader.size(node)} ({reader.outcome(node, self.max_classes)})"

    def _end(self, kind: str, node: int) -> list[str]:
        equation = self.reader.leaves.at(node)
        lines = self._model(node, equation) if equation.coef.any() else [self._constant(node)]
        return [self._summary(kind, node), *lines]

    def _constant(self, node: int) -> str:
        reader = self.reader
        prediction = reader.constant_prediction(node)
        if not reader.classes:
            return f"predicts {reader.target_value(prediction)}"
        chances = reader.probabilities(reader.constant_score(node))
        shown = np.sort(largest(chances, self.max_classes))
        parts = (f"P({reader.label(k)}) = {number(chances[k], reader.digits)}" for k in shown)
        return f"predicts {reader.text_of(prediction)}: {listing(parts, len(chances))}"

    def _model(self, node: int, equation: Equation) -> list[str]:
        reader, offset = self.reader, self.tree.class_offset
        outputs = reader.main_outputs(node, self.max_classes)
        intercept = equation.intercept(equation.origin)[outputs]
        first = [[*self._figures(intercept), "", ""]]
        if not reader.classes:
            first[0][0] = "+" * bool(intercept[0] >= 0) + reader.target_value(intercept[0])
        if offset.any():
            first.append([*self._figures(offset[outputs]), "(class weights)", ""])
        if reader.n_outputs == 1:
            return [f"{reader.score_name()} =", *self._terms(equation, outputs, first)]
        lines = self._terms(equation, outputs, [[*map(reader.label, outputs), "", ""], *first])
        if hidden := reader.n_outputs - len(outputs):
            more = count(hidden, "rarer class", "rarer classes")
            lines.append(f"  ... and {more} (max_classes=None shows all)")
        return ["logits =", *lines]

    def _terms(self, equation: Equation, outputs: Ints, first: list[list[str]]) -> list[str]:
        moving = equation.strongest(None, outputs)
        rows = [
            [
                *self._figures(equation.coef[outputs, i]),
                f"* {expression(self.reader, equation, i)}",
                self._gap_note(equation, i),
            ]
            for i in moving[: self.max_terms]
        ]
        lines = columns(first + rows, len(outputs))
        if hidden := len(moving) - len(rows):
            lines.append(f"... and {count(hidden, 'weaker term')} (max_terms=None shows all)")
        return [f"  {line}" for line in lines]

    def _figures(self, values: Floats) -> list[str]:
        return [signed(value, self.reader.digits) for value in values]

    def _gap_note(self, equation: Equation, i: int) -> str:
        term, value = equation.index[i], equation.stand_in[i]
        level = equation.terms.level[term]
        if level == SLOPE:
            feature = equation.terms.feature[term]
            codes = (number(code, None) for code in equation.terms.special_values.get(feature, ()))
            gaps = " or ".join(["missing", *codes])
            return f"{gaps} counts as {self.reader.value(feature, value)}"
        if level < 0 or not value:
            return ""
        return f"unseen counts as {number(value, self.reader.digits)}"
