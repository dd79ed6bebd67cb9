"""The ``Scorecard`` that ``lrtc.scorecard`` returns.

Its constructor runs the steps from slots to rounded points. The points are then held as a ``Tree``,
so that the model's own scorer and the SQL export can add them up.
"""

from __future__ import annotations

import math
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._explain.wording import class_text, number
from .._model.fitted import FittedModel, are_alike, shallow_copy
from .._model.prediction import predict
from .._model.scorer import Output
from .._model.tree import Tree
from .._model.view import View
from .._typing import Ints, Table
from .lines import CardContents, card_text
from .rounding import round_points
from .segments import parts_of, points_tree, segments_of
from .slots import Bin, slots_of

if TYPE_CHECKING:
    import pandas as pd


class Scale(NamedTuple):
    """The user's scale of points, on which a score is ``origin + factor * log(odds of good)``."""

    pdo: float
    base_score: float
    base_odds: float

    @property
    def factor(self) -> float:
        """The points for a unit of the log-odds of good."""
        return self.pdo / math.log(2)

    @property
    def origin(self) -> float:
        """The score at even odds."""
        return self.base_score - self.factor * math.log(self.base_odds)


def _copy_with_tree(model: FittedModel, tree: Tree) -> FittedModel:
    """Return a shallow copy of the model that holds ``tree``. A later ``fit`` leaves it alone."""
    other = shallow_copy(model)
    other.tree_ = tree
    return other


class Scorecard:
    """Whole points by segment, feature and bin.

    :func:`lrtc.scorecard` makes it. It prints as the card, and ``table`` and ``segments`` hold the
    same for a program. A later ``fit`` of the model does not change it.

    Attributes
    ----------
    max_error : float
        The most by which any score differs from the model's, in points.
    pdo : float
        The points that double the odds.
    base_score : float
        The score at ``base_odds``.
    base_odds : float
        The odds of good to bad at ``base_score``.
    target : class label
        The bad class.
    source : Tree
        The model's ``tree_``.
    tree : Tree
        That tree with whole points in place of its coefficients.

    Examples
    --------
    >>> import lrtc, pandas as pd
    >>> X = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> y = [0] * 90 + [1] * 10 + [0] * 60 + [1] * 40
    >>> model = lrtc.LogisticModelTree(max_depth=0).fit(X, y)
    >>> card = lrtc.scorecard(model, pdo=40)
    >>> card.pdo, card.base_score, card.base_odds, card.max_error < 1
    (40.0, 600.0, 50.0, True)
    """

    def __init__(self, view: View, scale: Scale, bad: int) -> None:
        self.pdo, self.base_score, self.base_odds = self._scale = scale
        self.target = view.classes[bad]
        self._bad = bad
        factor = -scale.factor if bad else scale.factor
        self._slots = {feature: slots_of(view, feature) for feature in view.used_features}
        root = segments_of(view, self._slots, scale.origin, factor)
        orders = list(view.summary.record.orders) if view.summary.record else []
        round_points(root, view.tree, self._slots, orders, factor)
        self.max_error = float(max(abs(error) for end in root.ends() for error in end.errors()))
        self._parts = parts_of(root, view.tree.has_base)
        self.source = view.tree
        self.tree = points_tree(view.tree, self._parts, self._slots)
        self._original = _copy_with_tree(view.model, self.source)
        self._rounded = _copy_with_tree(view.model, self.tree)

    def score(self, X: Table) -> Ints:
        """Add up each row's points: those of the lines of ``table`` that apply to it.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that the model's ``fit`` saw.

        Returns
        -------
        ndarray of int64 of shape (n_samples,)
            A higher score means a lower risk.

        Examples
        --------
        >>> import lrtc, pandas as pd
        >>> X = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
        >>> y = [0] * 90 + [1] * 10 + [0] * 60 + [1] * 40
        >>> model = lrtc.LogisticModelTree(max_depth=0).fit(X, y)
        >>> lrtc.scorecard(model).score(pd.DataFrame({"home": ["own", "rent"]})).tolist()
        [548, 500]
        """
        return predict(self._rounded, X, Output.SCORES)[:, 0].astype(np.int64)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each bin of points.

        An applicant gets those of every row that applies.

        Returns
        -------
        DataFrame of shape (n_bins, 15)
            The ``segment``, ``rule``, ``feature`` and ``bin`` say to whom a row applies; a
            segment's constant has no ``feature``. ``points`` are whole. ``rows`` counts the
            training rows that it applied to, by weight, and ``event_rate`` is their share of the
            bad class.

            ``woe`` is the bin's weight of evidence among the rows of its segment: the logarithm of
            its share of the good rows over its share of the bad. ``information_value`` is that of
            its feature there. A bin that lacks a class has no ``woe``, and adds nothing to that.

            The other columns give ``bin`` to a program. It takes a missing value if ``missing``,
            and any value in ``among``. Of the values not in ``excluded``, it takes
            ``low < x <= high``, or all if ``others``.

        Examples
        --------
        >>> import lrtc, pandas as pd
        >>> X = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
        >>> y = [0] * 90 + [1] * 10 + [0] * 60 + [1] * 40
        >>> model = lrtc.LogisticModelTree(max_depth=0).fit(X, y)
        >>> lrtc.scorecard(model).table[["bin", "points", "rows"]].head(3)
                bin  points  rows
        0  everyone     524   200
        1       own      24   100
        2      rent     -24   100
        """
        import pandas as pd

        contents = self._contents
        names = self._original.encoding_.columns
        cells = [
            (
                *(line.segment, contents.rules[line.segment]),
                *(None if line.feature is None else names[line.feature], line.text),
                *(line.points, line.rows, line.event_rate, *line.bin),
                *(line.woe, line.information_value),
            )
            for line in contents.lines
        ]
        columns = ["segment", "rule", "feature", "bin", "points", "rows", "event_rate"]
        table = pd.DataFrame(cells, columns=[*columns, *Bin._fields, "woe", "information_value"])
        return table.astype({"rows": np.int64}) if (table["rows"] % 1 == 0).all() else table

    @property
    def bins(self) -> dict[Any, list[Any]]:
        """Each feature's edges or groups of levels, in the form of the parameter ``bins``.

        Edit them, and pass them to a new fit. To keep the card's special values too, also pass the
        model's ``special_values_`` as ``special_values``.

        Returns
        -------
        dict
            A new dict, by feature name, or by index if the features have no names.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(2000)
        >>> bins = lrtc.scorecard(lrtc.LogisticModelTree(binned=True).fit(X, y)).bins
        >>> bins["age"] = [25, 40, 60]
        >>> lrtc.scorecard(lrtc.LogisticModelTree(binned=True, bins=bins).fit(X, y)).bins["age"]
        [25.0, 40.0, 60.0]
        """
        names = self._original.encoding_.names
        return {names[j] if names else j: self._contents.bins_of(j) for j in self._slots}

    @cached_property
    def segments(self) -> pd.DataFrame:
        """A row for each condition of each segment.

        An applicant is in a segment if all of its conditions hold.

        Returns
        -------
        DataFrame of shape (n_conditions, 9)
            The ``segment``, the ``feature``, the ``rule`` in words, and a bin as in ``table``.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(binned=True, segments=[("age", 30)], max_depth=1)
        >>> lrtc.scorecard(model.fit(X, y)).segments[["segment", "feature", "low", "high"]]
           segment feature   low  high
        0        1     age  -inf  30.0
        1        2     age  30.0   inf
        """
        import pandas as pd

        names = self._original.encoding_.columns
        cells = [
            (segment, names[condition.feature], condition.text, *condition.bin)
            for segment, conditions in self._contents.conditions.items()
            for condition in conditions
        ]
        return pd.DataFrame(cells, columns=["segment", "feature", "rule", *Bin._fields])

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write the card as a workbook, with a sheet that scores an applicant by live formulas.

        Parameters
        ----------
        path : str or path-like
            The file to write, which ends in ``.xlsx``. A failed write leaves an old file whole.

        Examples
        --------
        >>> import lrtc, os, tempfile
        >>> model = lrtc.LogisticModelTree(binned=True).fit(*lrtc.datasets.make_loans(1000))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lrtc.scorecard(model).to_excel(f"{folder}/card.xlsx")
        ...     os.listdir(folder)
        ['card.xlsx']
        """
        from .workbook import write_workbook

        write_workbook(path, self._contents, self._notes(), self._scale.origin, self._scale.factor)

    def is_of(self, model: FittedModel) -> bool:
        """Tell whether the card was made from this model, or from a copy of it.

        Parameters
        ----------
        model : estimator
            A fitted lrtc estimator.

        Returns
        -------
        bool
            True if its splits, coefficients and levels are those that the card was made from.

        Examples
        --------
        >>> import lrtc, pandas as pd
        >>> X = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
        >>> y = [0] * 90 + [1] * 10 + [0] * 60 + [1] * 40
        >>> model = lrtc.LogisticModelTree(max_depth=0).fit(X, y)
        >>> card = lrtc.scorecard(model)
        >>> card.is_of(model), card.is_of(model.refit(X[50:], y[50:]))
        (True, False)
        """
        return are_alike(self._original, model)

    def __repr__(self) -> str:
        return card_text(self._contents, self._notes())

    @cached_property
    def _contents(self) -> CardContents:
        return CardContents(View(self._original), self._slots, self._parts, self._bad)

    def _notes(self) -> list[str]:
        """Write the sentences that head the printed card and the workbook."""
        summary = self._original.summary_
        pdo, score, odds = (number(each, None) for each in self._scale)
        bound = math.ceil(10 * self.max_error) / 10
        notes = [
            f"Scorecard. Bad: {class_text(self.target, summary.target)}.",
            f"{score} points mean odds of {odds} good to 1 bad, and {pdo} more double the odds.",
            "Add the points of every row whose segment and bin both fit the applicant.",
            f"The sum is within {bound} points of the model's exact score.",
        ]
        if self.source.class_offset.any() or (summary.record and len(summary.record.class_weights)):
            notes.append("The odds are those under the class weights; rows and rates are not.")
        return notes
