"""Define the model trees, which split on one feature and hold a linear model in each leaf.

The docstring of ``LogisticModelTree`` describes every parameter that several estimators share.
After a change to it, run ``python docs/_ext/parameter_page.py``.
"""

from __future__ import annotations

from typing import Any, ClassVar

from .._config.params import Rule, one_of
from .._data.encoding import Encoding
from .._growth.split_rule import ImpurityRule, ModelRule, SplitRule
from .base import BaseTree
from .documenting import documented
from .predicting import TreeClassifier, TreeRegressor


class _ModelTree(BaseTree):
    """What the classifier and the regressor share: their split rules, and fitting on Dask."""

    criterion: str
    _fits_partitions = True

    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        return ModelRule if self.criterion == "model" else ImpurityRule


@documented()
class LogisticModelTree(_ModelTree, TreeClassifier):
    """A small decision tree with a regularised logistic regression in each leaf.

    The model starts from one logistic regression for all rows, called the base, in which each
    numeric feature may have a curve. The tree then splits the rows into segments, and each segment
    changes a few terms of the base. If no split helps, the result is a single leaf.

    By default, the base and all changes are fitted together, as the joint model, and the data
    decide its curves, splits and penalties. A numeric ``alpha``, or another ``leaf_model``, fits
    each node by itself instead. See :doc:`/parameters` for the parameters that apply in each mode.

    Parameters
    ----------
    criterion : {"model", "gini", "log_loss"}, default="model"
        How a split is chosen. "model" takes the split that improves the leaves' models most. "gini"
        and "log_loss" take the split that makes the classes purest, as CART does.
    leaf_model : {"pooled", "independent", "constant"}, default="pooled"
        What each leaf holds.

        - "pooled": a linear model that is shrunk toward its parent's, so that a small leaf stays
          stable.
        - "independent": a linear model of the leaf's own rows alone.
        - "constant": the class shares or the mean, as in an ordinary decision tree.
    alpha : "auto" or float, default="auto"
        The strength of the penalty on the coefficients. "auto" estimates a penalty for each
        coefficient from the data. With pooled leaves, "auto" also fits all nodes together, as the
        joint model (see :doc:`/method`).

        A number is one penalty for all coefficients. It applies to the summed loss, with the
        features standardised in each node. So it is ``1 / C`` of scikit-learn's
        ``LogisticRegression``, or ``alpha`` of its ``Ridge``.

        A number also switches off most of what the fit would decide from the data:

        - There is no joint model. Each node is fitted by itself.
        - No curves are found. Effects are straight lines, unless ``n_hinges`` is a number.
        - No terms are selected. ``select_terms=True`` and ``max_coefficients`` are refused.
        - No codes, such as -999, are found. Name them in ``special_values``.
        - Long tails are not capped, and trends do not go on past the training range (see ``clip``).
        - The data do not set the size of the tree directly. ``prune="auto"`` uses cross-validation,
          which is slower.
        - Copies of a row, and rows that depend on each other, count in full. Only the folds allow
          for them.
        - ``weight_kind="auto"`` reads all whole-number weights as counts, and does not rescale the
          others.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty, from 0 to 1. A higher value sets more coefficients to
        exactly zero, at some cost in accuracy. In the joint model, it does so by asking for more
        evidence: the squared z-score of every coefficient must reach ``l1_ratio**2 * 2 * log(1 +
        terms)``.
    n_hinges : "auto" or int, default="auto"
        How the effect of a numeric feature may bend. 0 keeps every effect a straight line. A higher
        number lets the slope change at that many quantiles of the feature.

        In the joint model, "auto" gives each feature the bends and steps that the data support, and
        a segment may change a bend (see :doc:`/method`). In any other model, "auto" means 0. It
        also means 0 for the mostly empty columns of wide sparse input.
    select_terms : "auto" or bool, default="auto"
        Whether to drop the terms, and the changes in each segment, for which the data give too
        little evidence (see :doc:`/method`). Only the joint model can do this. "auto" means True in
        the joint model, and False in any other. With False, slopes and levels are shrunk but never
        dropped, and every segment may change all of them.
    max_coefficients : int or None, default=None
        The largest number of coefficients in the model, as ``get_n_coefficients`` counts them. The
        weakest terms and splits are dropped first. None sets no limit. A limit needs the joint
        model, with ``select_terms`` on.
    binned : bool, default=False
        Whether to cut each numeric feature into bins, so that its effect is a step function. A
        scorecard needs this (see :doc:`/scorecard`).
    bins : dict or None, default=None
        Your own knots, edges or groups of levels for some features, as in ``{"age": [25, 40],
        "purpose": [["car", "home"]]}``. The rest of the model is fitted around them. It needs the
        joint model. A scorecard's ``bins`` has this form (see :doc:`/scorecard`).

        - Numbers are the knots of a curve, which bends nowhere else. An empty list gives a straight
          line. The feature is not split on unless ``split_features`` or ``segments`` names it.
        - With ``binned=True``, numbers are edges instead: ``age <= 25``, ``25 < age <= 40`` and
          ``age > 40``. A split falls only at an edge, or at a cut of ``segments``. Missing values,
          and the codes that ``special_values`` names, have bins of their own.
        - The levels of a group share their coefficients, and no split parts them. None names the
          missing level. A level that is in no group stands alone.

        These terms are shrunk, but are neither dropped nor merged for lack of evidence. Only
        ``coef_signs``, ``l1_ratio`` or ``max_coefficients`` can make two bins equal.
    clip : bool, default=True
        Whether to protect the leaves' models from extreme values of a numeric feature. False lets
        every line go on without limit. True does up to three things:

        - **It holds a value to the training range.** A value outside the range is scored as the
          nearest end. The range is that of all training rows in the joint model, and that of the
          leaf's rows in any other model.
        - **It caps long tails,** so that a few extreme training rows cannot set the slope for all.
          The line stops before the tail. The joint model does this unless the rows in the tail show
          that the line goes on. With ``alpha="auto"``, any other model of classes or
          rates always does it.
        - **It lets a regressor follow a trend.** With ``alpha="auto"``, the range is widened as far
          as the training rows confirm that the line is straight. This is for squared error only.

        With a numeric ``alpha``, only the first of these applies.
    smoothing : float, default=1.0
        The number of rows that is added to each class (Laplace smoothing), so that no probability
        is 0. It applies to constant leaves, and to other leaves that lack a class. The joint model
        does not need it.
    prune : {"auto", "cv"}, float or None, default="auto"
        How strongly the grown tree is cut back. Each subtree has a charge, which grows with its
        size. The subtree stays only if its gain is more than ``prune`` times that charge.

        - A number is that multiplier. A higher one gives a smaller tree.
        - None keeps all that was grown.
        - "cv" chooses the multiplier by cross-validation. Everything is fitted again in each fold.
        - "auto" lets the joint model choose the multiplier from the training rows, without folds.
          In any other model it means "cv". It also means "cv" if ``cv`` is a splitter or a list.
    cv : int, splitter or list of (train, test) indices, default=5
        The folds on which cross-validation chooses ``prune``. Pass their number, a scikit-learn
        splitter, or the folds themselves. Given a number, lrtc makes folds that respect any order,
        repeated units or copies in the rows (see :doc:`/data`). The joint model uses a number
        only with ``prune="cv"``.
    max_depth : int or None, default=10
        The largest number of splits on the way to a leaf. 0 gives a single leaf. None goes as deep
        as lrtc allows (see :doc:`/limits`).
    max_leaf_nodes : int or None, default=None
        The largest number of leaves. The best splits are taken first. None sets no limit. The joint
        model is first grown and pruned as usual, and then keeps its best splits, from the top down.
    min_samples_split : int or float, default=2
        The smallest size of a node that may be split. An integer is a number of rows, and a float
        is a share of all rows. Rows count by their sample weight, and copies of a row count once
        (see :doc:`/data`).
    min_samples_leaf : int or float, default=10
        The smallest size of a leaf. It is counted in the same way as ``min_samples_split``.
    min_impurity_decrease : float, default=0.0
        The smallest gain for which a split is made. The gain is measured by the ``criterion``, and
        divided by the total weight of the rows.
    categorical_features : "from_dtype" or list, default="from_dtype"
        The numeric columns whose values are levels and not amounts, such as a postcode. Pass names,
        indices or a mask. Text and category columns are always treated as levels.
    split_features : list or None, default=None
        The features that splits may use. Pass names, indices or a mask. None means all.
    leaf_features : list or None, default=None
        The features that the leaves' models may use. Pass names, indices or a mask. None means all.
    change_features : list or None, default=None
        The features whose effects a segment may change, such as a treatment. All others act alike
        in every segment. Pass names, indices or a mask. None means all. It needs the joint model.
        See :doc:`/uncertainty`.

        A listed feature always keeps its line or levels in the base, however weak they are.

        A split on a treatment would let the other features act differently in each arm. So a
        listed feature that has levels, or only two values, is not split on unless
        ``split_features`` names it.
    coef_signs : dict or None, default=None
        The direction of a feature's effect, as in ``{"debt": 1, "income": -1}``. With 1, the score
        never falls as the feature grows. With -1, it never rises. This holds over the whole model,
        across splits too (see :doc:`/scorecard`).

        The feature must be numeric, have two levels, or be an ordered category. The target must
        have two classes or be numeric. In an oblique tree, the leaves must not be constant.
    segments : list or None, default=None
        Splits that you impose at the top of the tree, such as ``["region", ("age", 30)]``. Each
        entry divides every segment that the entries before it made. These splits are never pruned.
        Below them, the tree is grown and pruned as usual. To get your segments and no others, also
        pass ``split_features=[]``.

        Give a feature by its name or its index. An entry has one of these forms:

        - ``"region"`` makes a segment for each level, and one for missing values if training has
          some.
        - ``("region", ["north", "east"])`` makes one segment of those levels, and one of the rest.
          A single level needs no list.
        - ``("region", [["north"], ["east", "west"]])`` makes a segment for each group, and one for
          the rest. None names the missing level.
        - ``"age"`` cuts each segment in two, at the best place by the ``criterion``. If that finds
          no cut, the most even cut is used.
        - ``("age", 30)`` makes ``age <= 30`` and ``age > 30``.
        - ``("age", [30, 60])`` makes three bands.
        - ``("age", [30, np.nan])`` makes two bands, and one for missing values.

        A missing number goes to the side of your cut that has more training weight, unless
        ``np.nan`` gives it a segment. An unseen level goes with the rest. If there is no rest, it
        also goes to the side with more weight.

        Every split has two sides, so n levels or bands use ``ceil(log2(n))`` of ``max_depth``.
        ``fit`` raises an error if ``max_depth``, ``max_leaf_nodes`` or ``max_coefficients`` leaves
        too little room.

        A segment needs only one row, whatever ``min_samples_leaf`` is. A pooled leaf with few rows
        stays close to its parent. A split is left out where one side would have no training rows.
        ``fit`` warns if a cut is made nowhere, or if training lacks a level. It raises an error if
        all levels of an entry are unknown.

        You lose little accuracy if your segments do not really differ. For that case, a second tree
        is fitted to all rows and repeated in each segment, and it is kept if it is expected to
        predict better. This doubles the time of the fit. It is done only with ``select_terms`` and
        pruning, and without ``min_impurity_decrease``. A repeated split is left out of a segment in
        which it would break ``min_samples_leaf``, so lower that if your segments are small.
    special_values : dict or None, default=None
        The codes of numeric features, as in ``{"age": [-1, 999]}``. A code is a value that is not
        an amount, such as -1 for "no history". A row with a code is scored as if it had the
        feature's median, plus a term for that code. The code plays no part in the feature's curve,
        sign, range, median or scale. It may lie among the ordinary values. This works with any
        ``alpha`` or ``n_hinges``, and with sparse input.

        - The term of a code is zero if the data show no effect, or if no training row has the code.
        - With ``alpha="auto"``, the fit also finds codes by itself: values that are far from all
          others, and whose rows do not follow the feature's line or curve. The joint model may give
          any single value a term. ``special_values_`` lists these together with yours.
        - A split treats a code as the number that it is, so every rule means what it says. To give
          -1 its own segment, cut at -1.
        - Codes are terms of the leaves' models. So ``leaf_model="constant"`` refuses them, and they
          are not used for a feature outside ``leaf_features``.
    offset : str, int or None, default=None
        The name or index of a column of X that is added to the score, with a fixed coefficient of
        1. Use it for an effect that is known already, such as the score of another model. The
        column is no feature, and every table that the model scores must have it. A classifier must
        have two classes, and leaves that are not constant.
    class_weight : dict, "balanced" or None, default=None
        How much each class counts, as a dict from class to weight. "balanced" gives all classes the
        same total weight. Pooled leaves are fitted without these weights, and their logits are then
        shifted. Other leaves use them as weights in the loss (see :doc:`/data`).
    weight_kind : {"auto", "count", "relative"}, default="auto"
        What ``sample_weight`` means. With "count", a weight of 3 stands for three rows, and so for
        more evidence. With "relative", the weights only say how much each row matters, and are
        rescaled to mean 1. "auto" reads small whole numbers, and the weights of a frequency table,
        as counts.
    max_iter : int, default=100
        The largest number of Newton steps in one fit of the joint model, or of a single node.
    tol : "auto" or float, default="auto"
        The tolerance of the solver. A fit has converged when its Newton decrement is below this. In
        the joint model, it applies to the last fit. "auto" means 0.02, or 1e-10 if ``alpha`` is a
        number.
    n_jobs : int or None, default=None
        The number of threads for fitting and predicting. It does not change the model. None uses
        the cores that the process may use, within ``OMP_NUM_THREADS`` and the share of a joblib
        worker. -1 uses all cores. See :doc:`/scaling`.
    random_state : int, RandomState or None, default=0
        The seed for any folds, and for the samples that are drawn from large tables and nodes.
    verbose : int, default=0
        A value above 0 shows a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. The columns of ``predict_proba`` are in this order.
    encoding_ : Encoding
        What training learnt about the columns. ``names`` holds their names. ``levels`` holds the
        levels of each categorical feature, and None for each numeric one. See :doc:`/file-format`.
    folds_ : FoldRecord or None
        How the rows were found to depend on each other (see :doc:`/data`). It is None in a
        model from a file of format version 1.
    pruning_ : Pruning or None
        The arrays behind ``prune_multiplier_`` and ``cv_results_``. It is None if no folds were
        used.
    summary_ : Summary
        The name of the ``target``, and a ``record`` of the fit from which reasons and pictures are
        made. It holds no training rows. See :doc:`/file-format`.
    tree_ : Tree
        The nodes, in breadth-first order, and their equations, as read-only arrays. ``feature``,
        ``threshold``, ``first_child``, ``n_children`` and ``weight`` have shape (n_nodes,).
        ``value`` holds class shares, of shape (n_nodes, n_classes), or means, of shape
        (n_nodes, 1). For the others, see :doc:`/file-format`.

    See Also
    --------
    LinearModelTree : The same for a numeric target.
    ObliqueLogisticTree : Splits on a logistic regression.
    MultiwayLogisticTree : The textbook tree, with a branch for each level.

    Examples
    --------
    Text columns and missing values need no preparation.

    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> model.classes_.tolist()
    ['current', 'default']
    >>> model.predict_proba(X[:3]).shape
    (3, 2)
    >>> model.summary_.target, model.encoding_.levels[4], model.folds_.kind
    ('status', ('own', 'rent', 'with family'), 'shuffled')

    Impose two segments, grow no others, and let debt only raise the risk.

    >>> model = lrtc.LogisticModelTree(
    ...     segments=[("age", 30)], split_features=[], coef_signs={"debt (%)": 1}
    ... ).fit(X, y)
    >>> model.tree_.weight.tolist(), model.pruning_
    ([1000.0, 128.0, 872.0], None)

    Give codes terms of their own.

    >>> model = lrtc.LogisticModelTree(special_values={"late payments": [0, 99]}).fit(X, y)
    >>> model.special_values_
    {'late payments': [0.0, 99.0]}
    """

    _own_rules: ClassVar[dict[str, Rule]] = {"criterion": one_of("model", "gini", "log_loss")}

    def __init__(
        self,
        *,
        criterion: str = "model",
        leaf_model: str = "pooled",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        n_hinges: int | str = "auto",
        select_terms: bool | str = "auto",
        max_coefficients: int | None = None,
        binned: bool = False,
        bins: Any = None,
        clip: bool = True,
        smoothing: float = 1.0,
        prune: float | str | None = "auto",
        cv: Any = 5,
        max_depth: int | None = 10,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 10,
        min_impurity_decrease: float = 0.0,
        categorical_features: Any = "from_dtype",
        split_features: Any = None,
        leaf_features: Any = None,
        change_features: Any = None,
        coef_signs: Any = None,
        segments: Any = None,
        special_values: Any = None,
        offset: str | int | None = None,
        class_weight: Any = None,
        weight_kind: str = "auto",
        max_iter: int = 100,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())


@documented(like=LogisticModelTree)
class LinearModelTree(_ModelTree, TreeRegressor):
    """A small decision tree with a linear, Poisson, gamma or Tweedie regression in each leaf.

    The model starts from one linear regression for all rows, called the base, in which each numeric
    feature may have a curve. The tree then splits the rows into segments, and each segment changes
    a few terms of the base. If no split helps, the result is a single leaf.

    By default, the base and all changes are fitted together, as the joint model, and the data
    decide its curves, splits and penalties. A numeric ``alpha``, or another ``leaf_model``, fits
    each node by itself instead. See :doc:`/parameters` for the parameters that apply in each mode.

    Parameters
    ----------
    loss : {"squared_error", "poisson", "gamma", "tweedie"}, default="squared_error"
        The loss that the fit minimises. Use "poisson" for counts, "gamma" for amounts above 0, and
        "tweedie" for amounts with zeros. These three model the logarithm of the mean, so effects
        multiply and predictions are positive. See :doc:`/rates`.

        With these three, the predictions of the training rows add up to the observed total. The
        exception is a single leaf with a numeric ``alpha``, which is scikit-learn's
        ``TweedieRegressor`` with ``alpha`` divided by the sum of the weights.
    power : float, default=1.5
        The power of the mean that the variance is proportional to, from 1 (Poisson) to 2 (gamma).
        Only ``loss="tweedie"`` uses it.
    exposure : str, int or None, default=None
        The name or index of a column of X that says how much was observed in each row, such as
        years insured or people at risk. The target is then the row's total. The model learns the
        rate for one unit, and ``predict`` multiplies it by the exposure. The column is no feature.
        It needs a loss other than "squared_error".

        A rate as the target, with the exposure as ``sample_weight``, gives the same model. So under
        these losses, weights are exposures unless ``weight_kind`` is "count".
    criterion : {"model", "squared_error"}, default="model"
        How a split is chosen. "model" takes the split that improves the leaves' models most.
        "squared_error" takes the split that lowers the variance of the target most, as CART does.

    See Also
    --------
    LogisticModelTree : The same for classes.
    ObliqueLinearTree : Splits on a linear regression.

    Examples
    --------
    The slope of the second feature changes sign with the first.

    >>> import lrtc, numpy as np
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    >>> y = np.where(X[:, 0] > 0, 3 * X[:, 1], -X[:, 1])
    >>> model = lrtc.LinearModelTree().fit(X, y)
    >>> model.predict([[0.5, 0.5], [-0.5, 0.5]]).round(1).tolist()
    [1.5, -0.5]
    """

    _own_rules: ClassVar[dict[str, Rule]] = {"criterion": one_of("model", "squared_error")}

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        power: float = 1.5,
        criterion: str = "model",
        leaf_model: str = "pooled",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        n_hinges: int | str = "auto",
        select_terms: bool | str = "auto",
        max_coefficients: int | None = None,
        binned: bool = False,
        bins: Any = None,
        clip: bool = True,
        prune: float | str | None = "auto",
        cv: Any = 5,
        max_depth: int | None = 10,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 10,
        min_impurity_decrease: float = 0.0,
        categorical_features: Any = "from_dtype",
        split_features: Any = None,
        leaf_features: Any = None,
        change_features: Any = None,
        coef_signs: Any = None,
        segments: Any = None,
        special_values: Any = None,
        exposure: str | int | None = None,
        offset: str | int | None = None,
        weight_kind: str = "auto",
        max_iter: int = 100,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())
