"""Define the estimators' methods for reading a fitted model.

The work is done in ``_explain``, ``_inference`` and ``_report``. Each is imported on first use,
so that a program that only fits and predicts does not wait for pandas or matplotlib.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._model.fitted import FittedModel, fitted_tree
from .._typing import Table

if TYPE_CHECKING:
    import pandas as pd

    from .._explain import Contributions, Explanation


class ReadingMixin(FittedModel):
    """The methods that describe a fitted model, and its display in a notebook."""

    def get_n_leaves(self) -> int:
        """Count the leaves.

        Returns
        -------
        int
            The number of leaves, which is 1 for a tree without splits.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.get_n_leaves()
        2
        """
        return len(fitted_tree(self).leaf_nodes)

    def get_n_coefficients(self) -> int:
        """Count the coefficients that a reader needs to recompute any prediction.

        Returns
        -------
        int
            The number of coefficients that are not zero, with the intercepts, over all classes. In
            the joint model these are the coefficients of the base and of all changes, and one that
            several levels share counts once. In any other model they are those of all equations.
            Thresholds and knots are not counted.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> lrtc.LogisticModelTree(max_coefficients=8).fit(X, y).get_n_coefficients() <= 8
        True
        """
        return fitted_tree(self).n_coefficients

    def get_depth(self) -> int:
        """Count the splits on the longest way to a leaf.

        Returns
        -------
        int
            The depth, which is 0 for a single leaf.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.get_depth()
        1
        """
        return int(fitted_tree(self).depth.max())

    def leaf_table(self, max_terms: int | None = None, *, target: Any = None) -> pd.DataFrame:
        """List each leaf's terms, with their coefficients and odds ratios.

        A row's score is the sum of ``coefficient * value`` over the terms of its leaf. A curve has
        one term for each of its straight pieces. The value of a term is:

        - for a number, that number held between ``low`` and ``high``;
        - for a statement about a level or a value, 1 if it is true and 0 if it is not;
        - for "intercept" and "class weights", 1;
        - for a missing number or a special value, ``if_missing``;
        - for a level that training did not have, ``if_unseen``.

        Parameters
        ----------
        max_terms : int, default=None
            Keep only this many terms of each leaf, those with the largest effect. None keeps all.
        target : class label, default=None
            The class that is shown. None means the second of two, or all of more.

        Returns
        -------
        DataFrame of shape (n_lines, n_columns)
            A line for each leaf and ``term`` of a ``feature``. With more than two classes, each
            class has its own lines.

            - ``leaf`` is the node that ``apply`` gives, and ``rows`` is its size.
            - ``rule`` leads to the leaf. ``also_takes`` lists the values that training did not have
              and that pass the rule too.
            - ``standardised`` is the coefficient times the term's standard deviation in the leaf.
            - ``odds_ratio`` multiplies the odds of ``class`` against ``against_class``, compared
              with a row that has ``relative_to`` instead.
            - ``multiplier`` takes its place with a log link. It multiplies the rate.
            - ``low_to_high`` is what a number adds over its whole interval.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(segments=[("age", 30)], max_depth=1).fit(X, y)
        >>> model.leaf_table().query("term == 'intercept'")[["leaf", "rule"]].values.tolist()
        [[1, 'age <= 30'], [2, 'age > 30']]
        """
        from .._explain import leaf_table

        return leaf_table(self, max_terms, target)

    def contributions(
        self, X: Table, background: Table | None = None, *, target: Any = None
    ) -> Contributions:
        """Split each row's score into a baseline and what each feature adds to it.

        The baseline and the values add up to ``decision_function``, or to ``predict`` for a
        regressor, or to its logarithm with a log link. By default, a feature gets the effect of its
        terms in the row's leaf, plus the change of the mean score at each split on it. With a
        ``background``, the values are exact interventional Shapley values instead. The column of an
        exposure or an offset gets what it adds to the score.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows to explain.
        background : table of shape (n_background, n_features), default=None
            The reference rows for Shapley values. They supply the features that are outside a
            coalition, and all have equal weight. An oblique tree whose planes mix features is
            limited to 16 used features, and its time grows with ``n_samples * n_background * 2 **
            n_used``.
        target : class label, default=None
            The class that is explained. None means the second of two, or all of more.

        Returns
        -------
        baseline : float or ndarray of shape (n_classes,)
            The mean score of the background, or else of the training rows. It is an array for more
            than two classes.
        values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
            What each feature adds to each row. For wide sparse input it is a CSR array, or a list
            with one for each class if there are more than two. Without a background, the features
            and the baseline of such input are measured from 0.

        Examples
        --------
        >>> from lrtc import LinearModelTree
        >>> X = [[a, b] for a in (0, 1) for b in (0, 1)] * 20
        >>> y = [10.0 * a * b for a, b in X]
        >>> model = LinearModelTree(leaf_model="constant", prune=None).fit(X, y)
        >>> baseline, values = model.contributions([[1, 1]], background=[[0, 0]])
        >>> round(baseline, 6), values.round(6).tolist()
        (0.0, [[5.0, 5.0]])
        """
        from .._explain import contributions

        return contributions(self, X, target, background)

    def explain(self, row: Any, n_reasons: int = 4, target: Any = None) -> Explanation:
        """Trace one row's path, and give the strongest reasons for and against its prediction.

        A reason's effect is how far the score would fall, on average, if that feature alone were
        drawn from its training distribution.

        Parameters
        ----------
        row : Series, dict, sequence of shape (n_features,) or table of shape (1, n_features)
            The row to explain.
        n_reasons : int, default=4
            The largest number of reasons to give for the prediction, and also against it.
        target : class label, default=None
            The class to explain. None means the predicted class.

        Returns
        -------
        Explanation
            It prints as text, and holds ``path``, ``reasons_for`` and ``reasons_against``.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree().fit(X, y)
        >>> applicant = {**X.iloc[0], "housing": "rent", "late payments": 4}
        >>> why = model.explain(applicant, target="default")
        >>> why.prediction, why.reasons_for[0].feature
        ('default', 'late payments')
        """
        from .._explain import explain

        return explain(self, row, n_reasons, target)

    def leaf_inference(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        confidence: float = 0.95,
        target: Any = None,
    ) -> pd.DataFrame:
        """Refit each leaf on held-out rows, with no penalty, for intervals and p-values.

        The model itself is not changed. For the table and its notes, see :doc:`/validation`.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Rows that ``fit`` has not seen. Intervals from the training rows would be too narrow, so
            those rows are refused if they chose splits, bins, the knots of an integer ``n_hinges``,
            or the terms of a lasso. If they chose only curves, those curves' lines get a note and a
            warning. Splits that you gave in ``segments`` were not chosen by the rows.
        y : array-like of shape (n_samples,)
            Their true classes or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Counts act as repeated rows. Relative weights give sandwich
            standard errors.
        confidence : float, default=0.95
            The share of intervals that should hold the true coefficient.
        target : class label, default=None
            The class that is shown. None means the second of two, or all of more.

        Returns
        -------
        DataFrame of shape (n_lines, n_columns)
            A line for each leaf and each term, or piece of a curve. A classifier has these lines
            for each ``class`` except the first in the leaf.

            The numbers are ``coefficient``, ``standard_error``, the interval from ``lower`` to
            ``upper``, and ``p_value``. A classifier also has ``odds_ratio``, with an interval from
            ``odds_ratio_lower`` to ``odds_ratio_upper``, and a log link has the same for its
            ``multiplier``. ``relative_to`` says what a term is compared with, as in ``leaf_table``.
            ``note`` says why a line has no numbers, or why not to trust them. ``robust`` marks
            sandwich errors, which noise that is clearly uneven or overdispersed gets.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(2000)
        >>> model = lrtc.LogisticModelTree(max_depth=0, n_hinges=0).fit(X[:1000], y[:1000])
        >>> table = model.leaf_inference(X[1000:], y[1000:]).set_index("term")
        >>> bool(table.loc["late payments", "odds_ratio_lower"] > 1)
        True
        """
        from .._inference import leaf_inference

        return leaf_inference(self, X, y, sample_weight, confidence, target)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """Add the tree to scikit-learn's diagram. Like that, it is absent if ``display="text"``."""
        diagram = super()._repr_html_
        return lambda: diagram() + self._tree_html()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._tree_html()
        return bundle

    def _tree_html(self) -> str:
        if "tree_" not in vars(self):
            return ""
        from .._report import tree_html

        return tree_html(self)
