"""Choose the text and the colour of each box in the picture of a tree.

The result is a tree of ``Card`` objects, which ``tree.py`` lays out and draws.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import matplotlib as mpl
import numpy as np

from .._explain.blocks import Block, Item, change_block, leaf_block, plane_block
from .._explain.phrases import Phrases
from .._explain.reader import Reader
from .._explain.wording import count, largest, percent
from .._model.tree import STOP
from .._typing import Floats, Ints
from .._uncertainty.recurrence import Recurrence
from .._uncertainty.refits import Refits
from .style import LISTED_LEVELS, class_colours, coefficient_text, shortened, tinted, with_symbols

_MOST_ENDS = 32  # the most boxes without children, at the default depth
_MOST_BRANCHES = 30
_STABLE = 0.5
_LINE_LENGTH = 40  # characters in a line of a box
_GREY, _WHITE = np.full(3, 0.96), np.ones(3)


@dataclass(eq=False)
class Card:
    """The content of one box, with the test on the branch that leads to it.

    A ``dashed`` box stands for a subtree or branches that are left out, or a branch without rows.
    """

    title: str
    notes: list[str]
    term_lines: list[tuple[str, str]] = field(default_factory=list)  # (number, name) pairs
    colour: Floats = field(default_factory=lambda: _GREY)
    dashed: bool = False
    is_unstable: bool = field(default=False, kw_only=True)  # a split that most refits lack
    test: list[str] = field(default_factory=list)
    children: list[Card] = field(default_factory=list)


def readable_depth(reader: Reader) -> int:
    """Return the greatest depth, at least 1, at which the picture ends in few enough boxes."""
    tree = reader.tree
    added = np.maximum(np.minimum(tree.n_children, _MOST_BRANCHES) - 1, 0)
    ends = 1 + np.bincount(tree.depth, added).cumsum()
    return max(int(np.count_nonzero(ends <= _MOST_ENDS)), 1)


class Cards:
    """Makes the cards of a tree, down to ``max_depth`` and with about ``max_terms`` terms each."""

    def __init__(
        self, reader: Reader, max_depth: int, max_terms: int, refits: Refits | None = None
    ) -> None:
        self.reader, self.tree, self.phrases = reader, reader.tree, Phrases(reader)
        self.max_depth, self.max_terms = max_depth, max_terms
        self.colours = class_colours(len(reader.classes))
        self.has_changes = self.tree.has_base and self.tree.n_nodes > 1
        self.recurrence = refits and Recurrence(refits, reader)

    def subtree(self, node: int = 0) -> Card:
        """Return a node's card, with the cards below it as its children."""
        if not self.tree.n_children[node]:
            return self._leaf(node)
        if self.tree.depth[node] == self.max_depth:
            notes = [self._outcome(node), "splits further"]
            return Card(f"node {node}: {self.reader.size(node)}", notes, [], _WHITE, dashed=True)
        card = self._inner_node(node)
        if self.recurrence and not self.tree.is_imposed[node]:
            share = self.recurrence.share_of(node)
            card.is_unstable = share < _STABLE
            card.notes.insert(
                1, "unstable: " * card.is_unstable + f"found in {share:.0%} of refits"
            )
        children = np.array(self.tree.children(node))
        for branch in np.sort(largest(self.tree.weight[children], _MOST_BRANCHES)):
            card.children.append(self.subtree(children[branch]))
            card.children[-1].test = self._test(node, branch)
        if (hidden := len(children) - len(card.children)) > 0:
            title = count(hidden, "smaller branch", "smaller branches")
            card.children.append(Card(title, [], [], _WHITE, dashed=True, test=["other"]))
        stop = self.reader.regions.stop(node)
        if stop and stop.allowed.any():
            title = shortened(
                self.reader.text_of(self.reader.constant_prediction(node)), _LINE_LENGTH
            )
            test = self._test(node, STOP)
            card.children.append(Card(title, ["no rows"], [], _WHITE, dashed=True, test=test))
        return card

    def _inner_node(self, node: int) -> Card:
        """Return the card of an inner node, without its children."""
        size = self.reader.size(node)
        if self.tree.plane[node] < 0:
            subject = shortened(self.phrases.subject(node), _LINE_LENGTH)
            if not self.has_changes:
                return Card(subject, [size])
            notes, term_lines = self._changed(node)
            return Card(f"split on {subject}", [f"node {node}: {size}", *notes], term_lines)
        term_lines = self._terms(plane_block(self.reader, node, None), max(self.max_terms, 1))
        return Card(f"plane {node}: {size}", ["weighted sum of"], term_lines)

    def _test(self, node: int, branch: int) -> list[str]:
        """Return the lines of the label on a branch."""
        text = with_symbols(self.phrases.branch(node, branch, "", most=LISTED_LEVELS))
        text = text.removeprefix("= ").removeprefix("is ").removeprefix("in ")
        lines = text.replace(" or missing", "\nor missing")
        if len(text) > _LINE_LENGTH // 2:
            lines = lines.replace(", ", ",\n", LISTED_LEVELS)
        return [shortened(line, _LINE_LENGTH // 2 + 4) for line in lines.split("\n")]

    def _leaf(self, node: int) -> Card:
        """Return a leaf's card, with its constant prediction, its changes or its equation."""
        reader, equation = self.reader, self.reader.equation(node)
        heading, outcome = f"leaf {node}: {reader.size(node)}", self._outcome(node)
        if not equation.coef.any():
            prediction = reader.constant_prediction(node)
            title = (
                reader.text_of(prediction) if reader.classes else reader.target_value(prediction)
            )
            notes = [heading, outcome][: 1 + bool(reader.classes)]
            return Card(shortened(title, _LINE_LENGTH), notes, [], self._colour(node))
        colour = self._risk_colour(node) if len(reader.classes) == 2 else self._colour(node)
        if self.has_changes:
            notes, term_lines = self._changed(node)
            return Card(heading, [outcome, *notes], term_lines, colour)
        outputs = reader.main_outputs(node, 1)
        score = "rate" if reader.multiplies else reader.score_name(int(outputs[0]))
        notes = [outcome, f"{shortened(score, 30)}:"]
        term_lines = self._terms(leaf_block(reader, node, outputs, None), self.max_terms)
        return Card(heading, notes[: 1 + bool(term_lines)], term_lines, colour)

    def _changed(self, node: int) -> tuple[list[str], list[tuple[str, str]]]:
        """Return the notes and the terms that say what a node changes."""
        reader = self.reader
        outputs = np.arange(reader.n_outputs) if reader.only is None else np.array([reader.only])
        block = change_block(reader, node, outputs, None)
        if not node:
            return [f"the base has {count(len(block.items), 'term')}"], []
        if not self.max_terms:
            return [], []
        if not block.items:
            has_constant = self.tree.changes.intercept[node, outputs].any()
            return ["changes only the constant" if has_constant else "no changes"], []
        score = reader.score_name(outputs[0]) if len(outputs) == 1 else "logits"
        heading = (
            "multiplies the rate:" if reader.multiplies else f"adds to the {shortened(score, 30)}:"
        )
        return [heading], self._terms(block, self.max_terms)

    def _terms(self, block: Block, most: int) -> list[tuple[str, str]]:
        """Return the number and the name of a block's strongest items, as the text has them."""
        equation, items = block.equation, block.items
        sizes = np.abs(equation.coef[block.outputs]) * equation.scale
        by_item = np.array([sizes[:, item.positions].sum(axis=1) for item in items])
        term_lines = []
        for place in _first(largest(by_item.max(axis=1), None), most) if items else ():
            output = int(block.outputs[by_item[place].argmax()])
            number, name = self._words(block, items[place], output)
            if len(block.outputs) > 1:
                name += f", for {self.reader.label(output)}"
            term_lines.append((number, shortened(with_symbols(name), _LINE_LENGTH + 4)))
        return _with_rest(term_lines, len(items)) if most else []

    def _words(self, block: Block, item: Item, output: int) -> tuple[str, str]:
        reader, equation, i = self.reader, block.equation, item.positions[0]
        if item.curve:
            return "curve", f"in {reader.name(item.feature)}"
        is_slope = i < len(equation.low)
        number = coefficient_text(equation.coef[output, i] * item.unit, reader.multiplies, is_slope)
        if not is_slope:
            return number, f"if {item.text[1:].split(']  (')[0].removesuffix(']')}"
        step = "" if item.unit == 1 else f"{item.unit:,.15g} "
        name = reader.name(item.feature)
        if not block.is_whole_range(i):
            ends = equation.low[i], equation.high[i]
            name += " from {} to {}".format(
                *(reader.knot(item.feature, x, ends[1] - ends[0]) for x in ends)
            )
        return number, f"per {step}{name}"

    def _outcome(self, node: int) -> str:
        """Describe a node's mean, or the shares of its two main classes."""
        reader, shares = self.reader, self.tree.value[node]
        if not reader.classes:
            return reader.outcome(node, None)
        main = [k for k in largest(shares, 2) if shares[k]]
        parts = [f"{shortened(reader.label(k), 20)}: {percent(shares[k])}" for k in main]
        return ", ".join(parts + ["…"] * int(np.count_nonzero(shares) > 2))

    def _risk_colour(self, node: int) -> Floats:
        """Colour a two-class leaf by the class that is more common in it than overall.

        The majority class would say little, because a rare class may be the majority in no leaf.
        """
        shares, overall = self.tree.value[node], self.tree.value[0]
        k = (shares - overall).argmax()
        lead = 1 - shares[1 - k] / overall[1 - k] if overall[1 - k] else 0
        return tinted(self.colours[k], 0.08 + 0.3 * lead)

    def _colour(self, node: int) -> Floats:
        """Colour a leaf by its main class, more deeply if it is purer, or by a regressor's mean."""
        value = self.tree.value[node]
        if not self.reader.classes:
            rank = (value[0] - self.tree.value.min()) / (np.ptp(self.tree.value) or 1)
            return np.array(mpl.colormaps["Blues"](0.05 + 0.4 * rank)[:3])
        purity = value.max() - (np.sort(value)[-2] if len(value) > 1 else 0)
        return tinted(self.colours[value.argmax()], 0.08 + 0.3 * purity)


def _first(items: Ints, most: int) -> Ints:
    """Return the first ``most`` items, or all of them if only one would be left out."""
    return items if len(items) == most + 1 else items[:most]


def _with_rest(term_lines: list[tuple[str, str]], total: int) -> list[tuple[str, str]]:
    """Add a line that counts the terms that are left out, if there are any."""
    return term_lines + [("…", f"{total - len(term_lines):,} more")] * (total > len(term_lines))
