"""What each box of a drawn tree says."""

from __future__ import annotations

from dataclasses import dataclass, field

import matplotlib as mpl
import numpy as np

from .._explain.phrases import Phrases, shared_name
from .._explain.reader import Reader
from .._explain.wording import count, largest, percent
from .._model.equations import Equation
from .._model.tree import STOP
from .._typing import Floats, Ints
from .changes import LISTED_LEVELS, ChangeList, curve_pieces
from .style import class_colours, figure_text, shortened, tinted, with_symbols

_MOST_ENDS = 32  # that the default depth shows
_MOST_BRANCHES = 30
_LINE = 40
_GREY, _WHITE = np.full(3, 0.96), np.ones(3)


@dataclass(eq=False)
class Card:
    """A box, and the test on the branch that leads to it. A ``dashed`` one is no node."""

    title: str
    notes: list[str]
    figures: list[tuple[str, str]] = field(default_factory=list)  # a number, and what it is of
    colour: Floats = field(default_factory=lambda: _GREY)
    dashed: bool = False
    test: list[str] = field(default_factory=list)
    children: list[Card] = field(default_factory=list)


def readable_depth(reader: Reader) -> int:
    """The greatest depth at which the tree ends in few enough boxes; 1 at the least."""
    tree = reader.tree
    added = np.maximum(np.minimum(tree.n_children, _MOST_BRANCHES) - 1, 0)
    ends = 1 + np.bincount(tree.depth, added).cumsum()
    return max(int(np.count_nonzero(ends <= _MOST_ENDS)), 1)


class Cards:
    def __init__(self, reader: Reader, max_depth: int, max_terms: int) -> None:
        self.reader, self.tree, self.phrases = reader, reader.tree, Phrases(reader)
        self.max_depth, self.max_terms = max_depth, max_terms
        self.colours = class_colours(len(reader.classes))
        self.curves = curve_pieces(reader)
        has_changes = self.tree.has_base and self.tree.n_nodes > 1
        self.changes = ChangeList(reader) if has_changes else None

    def subtree(self, node: int = 0) -> Card:
        if not self.tree.n_children[node]:
            return self._leaf(node)
        if self.tree.depth[node] == self.max_depth:
            notes = [self._outcome(node), "splits further"]
            return Card(f"node {node}: {self.reader.size(node)}", notes, [], _WHITE, dashed=True)
        card = self._question(node)
        children = np.array(self.tree.children(node))
        for branch in np.sort(largest(self.tree.weight[children], _MOST_BRANCHES)):
            card.children.append(self.subtree(children[branch]))
            card.children[-1].test = self._test(node, branch)
        if (hidden := len(children) - len(card.children)) > 0:
            title = count(hidden, "smaller branch", "smaller branches")
            card.children.append(Card(title, [], [], _WHITE, dashed=True, test=["other"]))
        stop = self.reader.regions.stop(node)
        if stop and stop.allowed.any():
            title = shortened(self.reader.text_of(self.reader.constant_prediction(node)), _LINE)
            test = self._test(node, STOP)
            card.children.append(Card(title, ["no rows"], [], _WHITE, dashed=True, test=test))
        return card

    def _question(self, node: int) -> Card:
        size = self.reader.size(node)
        if self.tree.plane[node] < 0:
            subject = shortened(self.phrases.subject(node), _LINE)
            if not self.changes:
                return Card(subject, [size])
            notes, figures = self._changed(self.changes, node)
            return Card(f"split on {subject}", [f"node {node}: {size}", *notes], figures)
        figures = self._terms(self.reader.planes.at(node), 0, max(self.max_terms, 1))
        return Card(f"plane {node}: {size}", ["weighted sum of"], figures)

    def _test(self, node: int, branch: int) -> list[str]:
        text = with_symbols(self.phrases.branch(node, branch, "", most=LISTED_LEVELS))
        text = text.removeprefix("= ").removeprefix("is ").removeprefix("in ")
        lines = text.replace(" or missing", "\nor missing")
        if len(text) > _LINE // 2:
            lines = lines.replace(", ", ",\n", LISTED_LEVELS)
        return [shortened(line, _LINE // 2 + 4) for line in lines.split("\n")]

    def _leaf(self, node: int) -> Card:
        reader, equation = self.reader, self.reader.equation(node)
        heading, outcome = f"leaf {node}: {reader.size(node)}", self._outcome(node)
        if not equation.coef.any():
            prediction = reader.constant_prediction(node)
            title = (
                reader.text_of(prediction) if reader.classes else reader.target_value(prediction)
            )
            notes = [heading, outcome][: 1 + bool(reader.classes)]
            return Card(shortened(title, _LINE), notes, [], self._colour(node))
        colour = self._risk_colour(node) if len(reader.classes) == 2 else self._colour(node)
        if self.changes:
            notes, figures = self._changed(self.changes, node)
            return Card(heading, [outcome, *notes], figures, colour)
        output = int(reader.main_outputs(node, 1)[0])
        notes = [outcome, f"{shortened(reader.score_name(output), 30)}, per unit:"]
        figures = self._terms(equation, output, self.max_terms)
        return Card(heading, notes[: 1 + bool(figures)], figures, colour)

    def _changed(self, changes: ChangeList, node: int) -> tuple[list[str], list[tuple[str, str]]]:
        """A card's last notes, and its figures."""
        reader, entries = self.reader, changes.strongest(node)
        if not node:
            return [f"the base has {count(len(entries), 'term')}"], []
        if not self.max_terms:
            return [], []
        if not len(entries):
            has_constant = self.tree.changes.intercept[node].any()
            return ["changes only the constant" if has_constant else "no changes"], []
        figures = []
        for entry in _first(entries, self.max_terms):
            figure, name = changes.words(entry)
            if reader.n_outputs > 1:
                name = f"{name}, for {reader.label(self.tree.changes.output[entry])}"
            figures.append((figure, shortened(name, _LINE + 4)))
        score = "logits" if reader.n_outputs > 1 else shortened(reader.score_name(), 30)
        return [f"adds to the {score}:"], _with_rest(figures, len(entries))

    def _terms(self, equation: Equation, output: int, most: int) -> list[tuple[str, str]]:
        """A curve takes one line, at the place of its strongest slope."""
        terms, moving = equation.terms, equation.strongest(None, np.array([output]))
        groups = self.reader.shared_terms(equation, moving)
        moving = np.array([group[0] for group in groups], dtype=np.intp)
        index = equation.index[moving]
        for feature, slopes in self.curves.items():
            index[np.isin(index, slopes)] = ~feature
        firsts = np.sort(np.unique(index, return_index=True)[1])
        figures = []
        for i in _first(firsts, most):
            if index[i] < 0:
                figure, name = "curve", self.reader.name(~index[i])
            else:
                figure = figure_text(equation.coef[output, moving[i]])
                name = shared_name(self.reader, terms, equation.index[groups[i]], LISTED_LEVELS)
            figures.append((figure, shortened(name, 32)))
        return _with_rest(figures, len(firsts)) if most else []

    def _outcome(self, node: int) -> str:
        reader, shares = self.reader, self.tree.value[node]
        if not reader.classes:
            return reader.outcome(node, None)
        main = [k for k in largest(shares, 2) if shares[k]]
        parts = [f"{shortened(reader.label(k), 20)}: {percent(shares[k])}" for k in main]
        return ", ".join(parts + ["…"] * int(np.count_nonzero(shares) > 2))

    def _risk_colour(self, node: int) -> Floats:
        """That of the class that is more common than overall: a rare one may lead no leaf."""
        shares, overall = self.tree.value[node], self.tree.value[0]
        k = (shares - overall).argmax()
        lead = 1 - shares[1 - k] / overall[1 - k] if overall[1 - k] else 0
        return tinted(self.colours[k], 0.08 + 0.3 * lead)

    def _colour(self, node: int) -> Floats:
        """The main class's, deeper for a purer leaf; for a regressor, deeper for a higher mean."""
        value = self.tree.value[node]
        if not self.reader.classes:
            rank = (value[0] - self.tree.value.min()) / (np.ptp(self.tree.value) or 1)
            return np.array(mpl.colormaps["Blues"](0.05 + 0.4 * rank)[:3])
        purity = value.max() - (np.sort(value)[-2] if len(value) > 1 else 0)
        return tinted(self.colours[value.argmax()], 0.08 + 0.3 * purity)


def _first(items: Ints, most: int) -> Ints:
    """One more, if it would take the place of the line that says "1 more"."""
    return items if len(items) == most + 1 else items[:most]


def _with_rest(figures: list[tuple[str, str]], total: int) -> list[tuple[str, str]]:
    return figures + [("…", f"{total - len(figures):,} more")] * (total > len(figures))
