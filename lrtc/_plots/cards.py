"""Choose the text and the colour of each box in the picture of a tree.

The result is a tree of ``Card`` objects, which ``tree.py`` lays out and draws.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import matplotlib as mpl
import numpy as np

from .._explain.phrases import Phrases, bins_text, shared_name, slope_name
from .._explain.profiles import curve_pieces
from .._explain.reader import Reader
from .._explain.wording import count, largest, percent
from .._model.equations import Equation
from .._model.tree import STOP
from .._typing import Floats, Ints
from .style import LISTED_LEVELS, class_colours, coefficient_text, shortened, tinted, with_symbols

_MOST_ENDS = 32  # the most boxes without children, at the default depth
_MOST_BRANCHES = 30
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

    def __init__(self, reader: Reader, max_depth: int, max_terms: int) -> None:
        self.reader, self.tree, self.phrases = reader, reader.tree, Phrases(reader)
        self.max_depth, self.max_terms = max_depth, max_terms
        self.colours = class_colours(len(reader.classes))
        self.curves = curve_pieces(reader)
        has_changes = self.tree.has_base and self.tree.n_nodes > 1
        self.changes = ChangeList(reader) if has_changes else None

    def subtree(self, node: int = 0) -> Card:
        """Return a node's card, with the cards below it as its children."""
        if not self.tree.n_children[node]:
            return self._leaf(node)
        if self.tree.depth[node] == self.max_depth:
            notes = [self._outcome(node), "splits further"]
            return Card(f"node {node}: {self.reader.size(node)}", notes, [], _WHITE, dashed=True)
        card = self._inner_node(node)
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
            if not self.changes:
                return Card(subject, [size])
            notes, term_lines = self._changed(self.changes, node)
            return Card(f"split on {subject}", [f"node {node}: {size}", *notes], term_lines)
        term_lines = self._terms(self.reader.planes.at(node), 0, max(self.max_terms, 1))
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
        if self.changes:
            notes, term_lines = self._changed(self.changes, node)
            return Card(heading, [outcome, *notes], term_lines, colour)
        output = int(reader.main_outputs(node, 1)[0])
        score = "rate" if reader.multiplies else reader.score_name(output)
        notes = [outcome, f"{shortened(score, 30)}, per unit:"]
        term_lines = self._terms(equation, output, self.max_terms)
        return Card(heading, notes[: 1 + bool(term_lines)], term_lines, colour)

    def _changed(self, changes: ChangeList, node: int) -> tuple[list[str], list[tuple[str, str]]]:
        """Return the notes and the terms that say what a node changes."""
        reader, entries = self.reader, changes.strongest(node)
        if not node:
            return [f"the base has {count(len(entries), 'term')}"], []
        if not self.max_terms:
            return [], []
        if not len(entries):
            has_constant = self.tree.changes.intercept[node].any()
            return ["changes only the constant" if has_constant else "no changes"], []
        term_lines = []
        for entry in _first(entries, self.max_terms):
            number, name = changes.words(entry)
            if reader.n_outputs > 1:
                name = f"{name}, for {reader.label(self.tree.changes.output[entry])}"
            term_lines.append((number, shortened(name, _LINE_LENGTH + 4)))
        score = "logits" if reader.n_outputs > 1 else shortened(reader.score_name(), 30)
        heading = "multiplies the rate:" if reader.multiplies else f"adds to the {score}:"
        return [heading], _with_rest(term_lines, len(entries))

    def _terms(self, equation: Equation, output: int, most: int) -> list[tuple[str, str]]:
        """Return the number and the name of each of an equation's strongest terms.

        A curve takes one line, at the place of its strongest slope.
        """
        terms, moving = equation.terms, equation.strongest(None, np.array([output]))
        groups = self.reader.shared_terms(equation, moving)
        moving = np.array([group[0] for group in groups], dtype=np.intp)
        index = equation.index[moving]
        for feature, slopes in self.curves.items():
            index[np.isin(index, slopes)] = ~feature
        firsts = np.sort(np.unique(index, return_index=True)[1])
        term_lines = []
        for i in _first(firsts, most):
            if index[i] < 0:
                number, name = "curve", self.reader.name(~index[i])
            else:
                number = coefficient_text(
                    equation.coef[output, moving[i]],
                    self.reader.multiplies,
                    moving[i] < len(equation.low),
                )
                name = shared_name(self.reader, terms, equation.index[groups[i]], LISTED_LEVELS)
            term_lines.append((number, shortened(name, 32)))
        return _with_rest(term_lines, len(firsts)) if most else []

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


class ChangeList:
    """Ranks and words the entries of ``Tree.changes``, for the cards of a tree with a base."""

    def __init__(self, reader: Reader) -> None:
        tree = reader.tree
        self.reader, self.changes, self.terms = reader, tree.changes, tree.leaves.terms
        self._scale, self._centre = map(tree.node_means, (tree.leaves.scale, tree.leaves.centre))

    def strongest(self, node: int) -> Ints:
        """Return a node's entries, ordered by how far they move the scores.

        Levels that share a coefficient are represented by their first entry.
        """
        entries = np.flatnonzero(self.changes.node == node)
        firsts, group = np.unique(self.reader.tree.first_sharer[entries], return_inverse=True)
        share = np.bincount(group, self._centre[node, self.changes.term[entries]]).clip(0, 1)
        term = self.changes.term[firsts]
        is_slope = term < self.terms.n_slopes
        spread = np.where(is_slope, self._scale[node, term], np.sqrt(share * (1 - share)))
        return firsts[largest(np.abs(self.changes.coef[firsts]) * spread, None)]

    def words(self, entry: int) -> tuple[str, str]:
        """Return an entry's number as text, and the words for what it applies to.

        A ramp shows its whole rise, because the slope of a narrow ramp would be huge.
        """
        reader, terms, term = self.reader, self.terms, self.changes.term[entry]
        coef = reader.sign * self.changes.coef[entry]
        if term >= terms.n_slopes:
            sharing = self.changes.term[reader.tree.first_sharer == entry]
            return coefficient_text(coef, reader.multiplies), f"if {self._name(sharing)}"
        name, length = slope_name(reader, terms, term), terms.stop[term] - terms.start[term]
        if np.isinf(length):
            joiner = "per" if reader.multiplies else "×"
            return coefficient_text(coef, reader.multiplies, is_slope=True), f"{joiner} {name}"
        return coefficient_text(coef * length, reader.multiplies), f"over {name}"

    def _name(self, sharing: Ints) -> str:
        """Name terms that share a coefficient. Neighbouring bins are named as one range."""
        reader, feature = self.reader, self.terms.feature[sharing[0]]
        if not (bins := reader.encoding.bins.get(feature)):
            return shared_name(reader, self.terms, sharing, LISTED_LEVELS)
        codes = self.terms.level[sharing]
        starts = 1 + np.flatnonzero((np.diff(codes) > 1) & (codes[1:] < bins.n_intervals))
        runs = np.split(codes, starts)
        return " or ".join(bins_text(reader.name(feature), bins, run) for run in runs)


def _first(items: Ints, most: int) -> Ints:
    """Return the first ``most`` items, or all of them if only one would be left out."""
    return items if len(items) == most + 1 else items[:most]


def _with_rest(term_lines: list[tuple[str, str]], total: int) -> list[tuple[str, str]]:
    """Add a line that counts the terms that are left out, if there are any."""
    return term_lines + [("…", f"{total - len(term_lines):,} more")] * (total > len(term_lines))
