"""Writes the whole model as indented text, for ``export_text``.

A writer walks the tree. It takes the tests of branches from ``phrases.py``, the equations from
``blocks.py``, and the closing notes from ``notes.py``.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._model.tree import SLOPE, STOP
from .._typing import Floats
from .blocks import Block, change_block, leaf_block, plane_block
from .notes import Notes
from .phrases import Phrases
from .reader import Reader
from .wording import PAGE_WIDTH, check_count, count, largest, listing, number, printable, wrapped

_INDENT = "|    "
_LEAST_ROOM = 60


@takes_pipelines
def export_text(
    model: FittedModel,
    *,
    form: str | None = None,
    target: Any = None,
    max_depth: int | None = None,
    max_terms: int | None = 40,
    max_classes: int | None = 10,
    precision: int | None = 4,
) -> str:
    """Write out the tree's rules and equations, with each node's size and class shares.

    The text holds all that it takes to work out a prediction by hand, and says so where a limit
    leaves something out. None lifts a limit.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    form : {"changes", "full"}, default=None
        The base once and then what each node changes, or an equation for each leaf. None means
        "changes" for a model whose terms were selected.
    target : class label, default=None
        The class that is shown. None means the second of two, or all of more.
    max_depth : int, default=None
        Deeper subtrees are summed up in a line.
    max_terms : int, default=40
        The most terms in an equation, strongest first, and the most levels in a condition. In a
        model with a base and changes, the most features, and the most levels of each.
    max_classes : int, default=10
        The most classes in an equation, by their share of its rows.
    precision : int, default=4
        Significant digits. None prints every number exactly.

    Returns
    -------
    str
        Lines to print. For their notation, see :doc:`/reading`.

    See Also
    --------
    export_dict : The tree as a nested dict.
    plot_tree : The tree as a picture.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.load_watermelon("en")
    >>> print(lrtc.export_text(lrtc.MultiwayLogisticTree(max_depth=1).fit(X, y)), end="")
    MultiwayLogisticTree: 3 leaves, depth 1, 4 coefficients, 17 training rows
    <BLANKLINE>
    node 0: 17 rows (no: 52.9%, yes: 47.1%)
    |--- texture = blurry
    |    leaf 1: 3 rows (no: 100%)
    |    predicts no: P(no) = 0.8, P(yes) = 0.2
    |--- texture = clear
    |    leaf 2: 9 rows (no: 22.2%, yes: 77.8%)
    |    predicts yes: P(no) = 0.2727, P(yes) = 0.7273
    |--- texture = slightly blurry
    |    leaf 3: 5 rows (no: 80%, yes: 20%)
    |    predicts no: P(no) = 0.7143, P(yes) = 0.2857
    |--- texture is unseen
    |    stops at node 0: 17 rows (no: 52.9%, yes: 47.1%)
    |    predicts no: P(no) = 0.5263, P(yes) = 0.4737
    """
    check_count(max_depth, "max_depth", 0, optional=True)
    check_count(max_terms, "max_terms", 0, optional=True)
    check_count(max_classes, "max_classes", 1, optional=True)
    check_count(precision, "precision", 1, optional=True)
    reader = Reader(model, precision, target)
    kind = _ChangesWriter if _shows_changes(reader, form) else _Writer
    writer = kind(reader, max_depth, max_terms, max_classes)
    body = list(writer.subtree(0, ""))
    return "\n".join([*writer.heading(), "", *body, *writer.notes.lines()]) + "\n"


def _shows_changes(reader: Reader, form: str | None) -> bool:
    """Check ``form``, and tell whether to print a base and changes instead of full equations."""
    tree = reader.tree
    if form not in (None, "changes", "full"):
        raise ValueError(f"form must be 'changes', 'full' or None, not {form!r}.")
    if form == "changes" and not tree.has_base:
        raise ValueError(
            "This model has no base and changes: only a model tree with pooled leaves and "
            "alpha='auto' is fitted as such. Its form is 'full'."
        )
    if form == "full" or not tree.has_base or (tree.n_nodes == 1 and not tree.changes.table.any()):
        return False
    return form == "changes" or bool(getattr(reader.model, "select_terms", True))


def headline(reader: Reader) -> str:
    """Write the model's class and size on one line."""
    tree = reader.tree
    return (
        f"{type(reader.model).__name__}: {count(len(tree.leaf_nodes), 'leaf', 'leaves')}, "
        f"depth {tree.depth.max()}, {count(tree.n_coefficients, 'coefficient')}, "
        f"{count(tree.weight[0], 'training row')}"
    )


class _Writer:
    """Writes the tree with a full equation for each leaf."""

    def __init__(
        self, reader: Reader, max_depth: int | None, max_terms: int | None, max_classes: int | None
    ) -> None:
        self.reader = reader
        self.tree = reader.tree
        self.phrases = Phrases(reader)
        self.max_depth = max_depth
        self.max_terms = max_terms
        self.max_classes = max_classes
        self.notes = Notes(reader)
        self.blocks: list[Block] = []

    def heading(self) -> list[str]:
        """Write the lines above the tree.

        Call this after ``subtree``, because it explains only the notation that was used.
        """
        return [headline(self.reader), *filter(None, [self.reader.dependence()]), *self._key()]

    def subtree(self, node: int, indent: str) -> Iterator[str]:
        """Yield the lines of a node and of everything below it."""
        is_leaf = not self.tree.n_children[node]
        is_cut = not is_leaf and self.tree.depth[node] == self.max_depth
        summary = self._summary("leaf" if is_leaf else "node", node) + "; splits further" * bool(
            is_cut
        )
        yield from (indent + line for line in [summary, *self._own(node, _room(indent))])
        if not is_leaf and not is_cut:
            yield from self._split(node, indent)

    def _key(self) -> Iterator[str]:
        """Yield a line for each piece of notation that the printed equations use."""
        reader = self.reader
        has_terms = len(self.tree.terms) > 0
        if has_terms and reader.family.link == "softmax" and reader.n_outputs > 1:
            yield "A class's probability is exp(its logit) / (the sum of exp(logit) over classes)."
        elif has_terms and reader.family.link == "logit":
            yield f"The probability of {reader.label(reader.positive)} is 1 / (1 + exp(-log-odds))."
        elif has_terms and reader.multiplies:
            yield "Multiply the factors. a ^ b is a to the power of b."
        yield from filter(None, [reader.offset_sentence()])
        items = [(block.equation, item) for block in self.blocks for item in block.items]
        if any(item.curve for _, item in items):
            what = "A curve's logarithm" if reader.multiplies else "A curve"
            yield f"{what} runs straight between the points of its table, and flat beyond them."
        if any(
            "clip(" in item.text or (item.curve and item.curve.tails.any()) for _, item in items
        ):
            yield "clip(x, low, high) holds x to that range."
        if any(each.terms.level[each.index[item.positions[0]]] != SLOPE for each, item in items):
            has_others = any(item.is_other for _, item in items)
            others = ' "any other" is a level of training that has no line of its own.'
            yield "[...] is 1 if true, else 0." + others * has_others
        if ignored := reader.model.ignored_features_:
            yield f"Left out as identifiers: {listing(map(printable, ignored[:10]), len(ignored))}."

    def _split(self, node: int, indent: str) -> Iterator[str]:
        """Yield each branch of a node with its subtree, and then the rows that stop at the node."""
        subject = None
        most = self.max_terms
        self.notes.split(node)
        if self.tree.plane[node] >= 0:
            subject = f"plane {node}"
            yield from (indent + line for line in [f"{subject} =", *self._plane(node, subject)])
        for branch, child in enumerate(self.tree.children(node)):
            yield from _branch(self.phrases.branch(node, branch, subject, most=most), indent)
            yield from self.subtree(child, indent + _INDENT)
        if stop := self.reader.regions.stop(node):
            test = f"{self.phrases.subject(node)} is unseen"
            if stop.allowed.any():
                test = self.phrases.branch(node, STOP, None, True, most)
            yield from _branch(test, indent)
            lines = [self._summary("stops at node", node), *self._end(node, _room(indent))]
            yield from (indent + _INDENT + line for line in lines)

    def _summary(self, kind: str, node: int) -> str:
        reader = self.reader
        return f"{kind} {node}: {reader.size(node)} ({reader.outcome(node, self.max_classes)})"

    def _plane(self, node: int, name: str) -> list[str]:
        """Write a plane's terms. Its intercept is left out, because the threshold absorbs it."""
        block = plane_block(self.reader, node, self.max_terms)
        self.blocks.append(block)
        self.notes.planes.equation(block, name)
        return block.lines([])

    def _own(self, node: int, room: int) -> list[str]:
        """Write the lines that follow a node's summary. Here only a leaf has any."""
        return [] if self.tree.n_children[node] else self._end(node, room)

    def _end(self, node: int, room: int) -> list[str]:
        """Write the equation, or the constant prediction, for the rows that end at a node."""
        outputs = self.reader.main_outputs(node, self.max_classes)
        block = leaf_block(self.reader, node, outputs, self.max_terms)
        if not block.equation.coef.any():
            return [self._constant(node)]
        self.blocks.append(block)
        self.notes.leaves.equation(
            block, f"{'node' if self.tree.n_children[node] else 'leaf'} {node}"
        )
        return [f"{self._score} =", *block.lines(self._constants(block), room)]

    @property
    def _score(self) -> str:
        if self.reader.multiplies:
            return self.reader.rate_name
        return "logits" if self.reader.n_outputs > 1 else self.reader.score_name()

    def _constants(self, block: Block) -> list[tuple[Floats, str]]:
        """List a block's intercept and any class offset, each with its remark."""
        offset = self.reader.offset
        constants = [(block.equation.intercept(block.origin), ""), (offset, "(class weights)")]
        return constants[: 1 + offset.any()]

    def _constant(self, node: int) -> str:
        """Write the prediction of a node whose equation has no terms."""
        reader = self.reader
        prediction = reader.constant_prediction(node)
        if not reader.family.has_classes:
            return f"predicts {reader.target_value(prediction)}"
        chances = reader.family.mean(reader.constant_score(node))
        shown = np.sort(largest(chances, self.max_classes))
        parts = (f"P({reader.label(k)}) = {number(chances[k], reader.digits)}" for k in shown)
        return f"predicts {reader.text_of(prediction)}: {listing(parts, len(chances))}"


class _ChangesWriter(_Writer):
    """Writes the tree with the base at the root, and at each other node what it changes."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.outputs = self.reader.main_outputs(0, self.max_classes)
        self.by_node: dict[int, Block] = {}

    def _key(self) -> Iterator[str]:
        if self.tree.n_nodes > 1:
            verb = "apply" if self.reader.multiplies else "add"
            yield f"Start from the base, and {verb} the changes of each node on a row's path."
        yield from super()._key()

    def _split(self, node: int, indent: str) -> Iterator[str]:
        if not node:
            yield from ["", f"Changes to the {self._score}"]
        yield from super()._split(node, indent)

    def _summary(self, kind: str, node: int) -> str:
        summary = super()._summary(kind, node)
        return summary if node or kind == "leaf" else summary.replace("node 0", "Base", 1)

    def _own(self, node: int, room: int) -> list[str]:
        block = self.by_node[node] = change_block(self.reader, node, self.outputs, self.max_terms)
        self.blocks.append(block)
        self.notes.leaves.numbers(block)
        if not self.tree.n_children[node]:
            self.notes.leaves.path([self.by_node[at] for at in self.tree.path(node)], node)
        constants = self._constants(block)
        if not node:
            return [f"{self._score} =", *block.lines(constants, room)]
        if constants[0][0].any():
            return block.lines(constants[:1], room)
        return block.lines([], room) if len(block.equation) else ["no changes"]


def _room(indent: str) -> int:
    return max(PAGE_WIDTH - len(indent), _LEAST_ROOM)


def _branch(test: str, indent: str) -> Iterator[str]:
    return (indent + line for line in wrapped(f"|--- {test}", _room(indent), _INDENT + "    "))
