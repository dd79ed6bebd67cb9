"""The trees that split on one feature and hold a linear model in each leaf."""

from __future__ import annotations

from typing import Any, ClassVar

from .._config.params import Rule, one_of
from .._data.encoding import Encoding
from .._growth.model_rule import ModelRule
from .._growth.split_rule import ImpurityRule, SplitRule
from .base import BaseTree
from .documenting import documented
from .predicting import TreeClassifier, TreeRegressor


class _ModelTree(BaseTree):
    criterion: str
    _fits_partitions = True

    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        return ModelRule if self.criterion == "model" else ImpurityRule


@documented()
class LogisticModelTree(_ModelTree, TreeClassifier):
    """A small decision tree with a regularised logistic regression in each leaf.

    The base has a curve for each feature, and each segment changes a few terms. With
    ``alpha="auto"`` and pooled leaves, as by default, all of these are fitted together as one joint
    model, whose curves, splits and penalties the evidence chooses. Where one logistic regression is
    best, the result is a single leaf.

    Parameters
    ----------
    criterion : {"model", "gini", "log_loss"}, default="model"
        "model" takes the split that helps the leaf models most; the others are CART's.
    leaf_model : {"pooled", "independent", "constant"}, default="pooled"
        What a leaf holds: a model shrunk toward its parent's, a model of the leaf's rows alone, or
        a constant, which is class shares or a mean.
    alpha : "auto" or float, default="auto"
        The penalty on the summed loss, with features standardised in each node: ``1 / C`` of
        scikit-learn's ``LogisticRegression``, or ``alpha`` of its ``Ridge``. "auto" estimates one
        for each coefficient. In a model tree with pooled leaves, "auto" also fits all nodes
        together, as the joint model (see :doc:`/method`). Otherwise each node is fitted by itself.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty, from 0 to 1. Above 0, it trades accuracy for coefficients
        that are exactly zero. In the joint model, it raises the squared z-score that every
        coefficient must reach to ``l1_ratio**2 * 2 * log(1 + terms)``.
    n_hinges : "auto" or int, default="auto"
        In the joint model, "auto" gives each numeric feature the bends and steps that the evidence
        supports, and a segment may change a bend (see :doc:`/method`). It means 0 in any other
        model, and for the mostly empty columns of wide sparse input. A number lets every slope
        change at that many quantiles, so 0 keeps straight lines.
    select_terms : "auto" or bool, default="auto"
        Keep only the terms, and the changes of each segment, that the rows give evidence for (see
        :doc:`/method`). True needs the joint model, that is ``alpha="auto"`` and pooled leaves, and
        "auto" is on with those. With False, lines and levels are shrunk but not dropped, and every
        segment may change them all.
    max_coefficients : int or None, default=None
        The most that ``get_n_coefficients`` may give. The weakest terms and splits go first. It
        needs ``select_terms``.
    binned : bool, default=False
        With True, every curve becomes a step function, as a scorecard needs (see
        :doc:`/scorecard`).
    clip : bool, default=True
        Hold inputs to the range of the training rows: all of them in the joint model, and else the
        leaf's. In the joint model, a line also stops short of a feature's long tail, unless the
        rows there show that it goes on. With ``alpha="auto"``, any other classifier's line always
        stops there, and a regressor's range takes in a trend as far as its rows confirm it.
    smoothing : float, default=1.0
        The Laplace count of constant and single-class leaves: what is added to each class's rows.
    prune : {"auto", "cv"}, float or None, default="auto"
        A subtree stays if it gains more than this multiple of its charge, which is the price of its
        size. None keeps all that was grown. "cv" chooses the multiple by cross-validation, with
        everything fitted again in each fold. "auto" lets the joint model choose it from the
        evidence, with no folds. It means "cv" if ``cv`` is a splitter or a list, and in any other
        model: an oblique or multiway tree, or one with a numeric ``alpha`` or leaves that are not
        pooled.
    cv : int, splitter or list of (train, test) indices, default=5
        The folds on which cross-validation chooses the multiple of ``prune``: a number of them, a
        scikit-learn splitter, or the folds themselves. A number of folds is cut so as to respect
        any order, repeated units or copies in the rows (see :doc:`/dependence`). The joint model
        reads a number only with ``prune="cv"``.
    max_depth : int or None, default=10
        The most splits on the way to a leaf. 0 gives a single leaf, and None goes as deep as lrtc
        allows (see :doc:`/limits`).
    max_leaf_nodes : int or None, default=None
        Take the best splits first, up to this many leaves. The joint model is grown and pruned
        first, and then keeps its best splits, from the top down.
    min_samples_split : int or float, default=2
        The least sample weight in a node that is split: a count, or a fraction of the total. Copies
        of a row count once (see :doc:`/dependence`).
    min_samples_leaf : int or float, default=10
        The least sample weight in a leaf, counted as for ``min_samples_split``.
    min_impurity_decrease : float, default=0.0
        The least gain of a split by the ``criterion``, divided by the total weight.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Numeric columns to treat as levels: names, indices or a mask. Text and category columns
        always are.
    split_features : list or None, default=None
        The features that splits may use: names, indices or a mask. None means all.
    leaf_features : list or None, default=None
        The features that leaves may use: names, indices or a mask. None means all.
    coef_signs : dict or None, default=None
        From feature to 1 or -1: the score never falls, or never rises, as that feature grows.
        This holds over the whole model, across splits too. A feature may be numeric, have two
        levels, or be an ordered category. It needs two classes or a numeric target, and leaves
        with slopes in an oblique tree. See :doc:`/deployment`.
    segments : list or None, default=None
        Splits that you impose at the top, such as ``["region", ("age", 30)]``. Each entry divides
        every segment that the entries before it made. Nothing prunes these splits, and the tree is
        grown and sized below them as usual, with any ``criterion`` and ``leaf_model``. A feature is
        a name or an index, and an entry has one of these forms:

        - ``"region"``: a segment for each level, and one for missing values if training has some.
        - ``("region", ["north", "east"])``: those levels together, and the rest. One level needs
          no list.
        - ``("region", [["north"], ["east", "west"]])``: each group, and the rest. None names the
          missing level.
        - ``"age"``: the two sides of the best cut by the ``criterion``, in each segment, or of the
          most even cut where the criterion has none.
        - ``("age", 30)``: ``age <= 30`` and ``age > 30``.
        - ``("age", [30, 60])``: three bands.
        - ``("age", [30, np.nan])``: two bands, and one for missing values.

        Every split has two sides, so n levels or bands take ``ceil(log2(n))`` of ``max_depth``.
        ``fit`` refuses if ``max_depth``, ``max_leaf_nodes`` or ``max_coefficients`` leaves too
        little room. ``split_features`` limits only the splits that are grown, so
        ``split_features=[]`` gives your segments and no others.

        One row is enough for a segment, whatever ``min_samples_leaf`` is; a pooled leaf of few rows
        stays near its parent. A split is left out where one side would have no training rows.
        ``fit`` warns of a cut that is made nowhere and of a level that training lacks, and refuses
        an entry whose levels are all unknown.

        Segments that do not differ cost little accuracy. A second tree is fitted to all rows and
        repeated in each segment, and is kept if it is expected to predict better. That doubles the
        time of a fit, and needs ``select_terms``, pruning and no ``min_impurity_decrease``. A
        repeated split is left out of a segment in which it would break ``min_samples_leaf``, so
        lower that if segments are small.

        A missing number follows the heavier side of your cut, unless ``np.nan`` gives it a segment.
        An unseen level goes with the rest, or with the heavier side if there is no rest.
    special_values : dict or None, default=None
        From numeric feature to its codes, as in ``{"age": [-1, 999]}``. A code, such as -1 for "no
        history", is no quantity, so it takes no part in its feature's curve, sign, range, median or
        scale. A row that has it is scored at the feature's median, plus the code's own term. This
        holds with any ``alpha`` or ``n_hinges`` and for sparse input, and a code may lie among the
        ordinary values.

        - A code without evidence of an effect, or without training rows, adds nothing to the score
          at the median.
        - Other values get terms unasked, if their rows leave the feature's line or curve: one that
          is far from all others, and in the joint model any single value. ``special_values_``
          lists them with yours.
        - A split compares a code as the number that it is, so every rule can be read as it is
          printed. To give -1 a segment, cut at -1.
        - Codes are terms of the leaves: ``leaf_model="constant"`` refuses them, and those of a
          feature outside ``leaf_features`` are unused.
    class_weight : dict, "balanced" or None, default=None
        From class to its weight; "balanced" gives all classes the same total. It shifts the logits
        of pooled leaves, and weights the loss of other leaves (see :doc:`/guide`).
    weight_kind : {"auto", "count", "relative"}, default="auto"
        Whether sample weights are repeated rows or are rescaled to mean 1. "auto" takes
        those of a frequency table, and small integers, as counts.
    max_iter : int, default=100
        The most Newton steps in one fit: of the joint model, or else of a node.
    tol : "auto" or float, default="auto"
        The Newton decrement at which the joint model's last fit, or else a node's, has converged.
        "auto" is 1e-10 if ``alpha`` is a number, and else 0.02.
    n_jobs : int or None, default=None
        Threads for fitting and predicting. None uses the cores that the process may use, within
        ``OMP_NUM_THREADS`` and a joblib worker's share, and -1 all cores. The model does not depend
        on it. See :doc:`/scaling`.
    random_state : int, RandomState or None, default=0
        Seeds the samples of large tables and nodes, and any folds.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. The columns of ``predict_proba`` are in this order.
    encoding_ : Encoding
        What training learnt of the columns: their ``names``, and in ``levels`` those of each
        categorical feature, with None for a number. See :doc:`/file-format`.
    folds_ : FoldRecord or None
        How the rows were found to depend on each other (see :doc:`/dependence`). None in a model
        from a file of format version 1.
    pruning_ : Pruning or None
        The arrays behind ``prune_multiplier_`` and ``cv_results_``. None if no folds were used.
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
        coef_signs: Any = None,
        segments: Any = None,
        special_values: Any = None,
        class_weight: Any = None,
        weight_kind: str = "auto",
        max_iter: int = 100,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep_params(locals())


@documented(like=LogisticModelTree)
class LinearModelTree(_ModelTree, TreeRegressor):
    """A small decision tree with a ridge regression in each leaf.

    The base has a curve for each feature, and each segment changes a few terms. With
    ``alpha="auto"`` and pooled leaves, as by default, all of these are fitted together as one joint
    model. Where one regression is best, the result is a single leaf.

    Parameters
    ----------
    criterion : {"model", "squared_error"}, default="model"
        "model" takes the split that helps the leaf models most; "squared_error" is CART's.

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
        criterion: str = "model",
        leaf_model: str = "pooled",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        n_hinges: int | str = "auto",
        select_terms: bool | str = "auto",
        max_coefficients: int | None = None,
        binned: bool = False,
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
        coef_signs: Any = None,
        segments: Any = None,
        special_values: Any = None,
        weight_kind: str = "auto",
        max_iter: int = 100,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep_params(locals())
