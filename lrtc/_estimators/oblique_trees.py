"""Define the oblique trees, whose inner nodes route rows by a linear model.

Their splits come from ``ObliqueRule``.
"""

from __future__ import annotations

from typing import Any, ClassVar

from .._config.params import Rule, one_of
from .._data.encoding import Encoding
from .._growth.oblique_rule import ObliqueRule
from .._growth.split_rule import SplitRule
from .base import BaseTree
from .documenting import documented
from .model_trees import LogisticModelTree
from .predicting import TreeClassifier, TreeRegressor


class _ObliqueTree(BaseTree):
    """What the classifier and the regressor share: their split rule."""

    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        return ObliqueRule


@documented(like=LogisticModelTree)
class ObliqueLogisticTree(_ObliqueTree, TreeClassifier):
    """A tree in which the sign of a logistic regression routes the rows at each inner node.

    A split is a plane through several features, so a slanted boundary takes few leaves.

    Parameters
    ----------
    criterion : {"log_loss", "gini"}, default="log_loss"
        The impurity by which a node places its cut, and chooses among its candidate planes.
    node_classes : {"best", "majority", "pair"}, default="best"
        How a node with more than two classes forms the two sides of its regression. "majority" sets
        the largest class against the rest. "pair" takes the two classes that are easiest to
        separate. "best" tries both, and also that pair with every other class joined to the nearer
        of the two.
    cut : {"search", "half"}, default="search"
        Where a node cuts along its fitted direction. "search" takes the best place by the
        ``criterion``. "half" cuts at probability 0.5. With ``node_classes="majority"``, "half" is
        the classic method, which often fails to split a node whose classes are imbalanced.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The largest number of features in one plane. An integer is a count, and a float is a share
        of all features. "sqrt" and "log2" apply that function to the number of features. None means
        all.
    alpha : "auto" or float, default="auto"
        The strength of the penalty on the planes and on the leaves. "auto" estimates a penalty for
        each coefficient. A number is one penalty for all, on the same scale as in
        ``LogisticModelTree``.

        With "auto" and the other defaults, a node also tries a split on the best single feature,
        and a classifier refits its plane to the sides that it chose for the classes. A number
        switches both off. As in the model trees, it also switches off the search for codes, the
        second and third meanings of ``clip``, and the allowance for dependent rows.

    See Also
    --------
    ObliqueLinearTree : The same for a numeric target.
    LogisticModelTree : Splits on one feature, and is easier to read.

    Examples
    --------
    One plane follows a diagonal boundary.

    >>> import lrtc, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = lrtc.ObliqueLogisticTree().fit(X, X[:, 0] > X[:, 1])
    >>> model.get_n_leaves(), model.predict([[2, 1], [1, 2]]).tolist()
    (2, [True, False])
    """

    _own_rules: ClassVar[dict[str, Rule]] = {"criterion": one_of("gini", "log_loss")}

    def __init__(
        self,
        *,
        criterion: str = "log_loss",
        node_classes: str = "best",
        cut: str = "search",
        max_features: float | str | None = None,
        leaf_model: str = "constant",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        n_hinges: int = 0,
        clip: bool = True,
        smoothing: float = 1.0,
        prune: float | str | None = "cv",
        cv: Any = 5,
        max_depth: int | None = 20,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 3,
        min_impurity_decrease: float = 0.0,
        categorical_features: Any = "from_dtype",
        split_features: Any = None,
        leaf_features: Any = None,
        coef_signs: Any = None,
        class_weight: Any = None,
        weight_kind: str = "auto",
        max_iter: int = 100,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())


@documented(like=ObliqueLogisticTree)
class ObliqueLinearTree(_ObliqueTree, TreeRegressor):
    """A tree in which a linear regression routes the rows at each inner node.

    A split is a plane through several features. Leaves hold means, or linear models.

    Parameters
    ----------
    criterion : {"squared_error"}, default="squared_error"
        The cut along a plane is the one that lowers the squared error most.

    See Also
    --------
    ObliqueLogisticTree : The same for classes.
    LinearModelTree : Splits on one feature, and is easier to read.

    Examples
    --------
    One plane follows a diagonal step.

    >>> import lrtc, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = lrtc.ObliqueLinearTree(max_depth=1).fit(X, 10.0 * (X[:, 0] > X[:, 1]))
    >>> model.predict([[2, 1], [1, 2]]).round().tolist()
    [10.0, 0.0]
    """

    _own_rules: ClassVar[dict[str, Rule]] = {"criterion": one_of("squared_error")}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_features: float | str | None = None,
        leaf_model: str = "constant",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        n_hinges: int = 0,
        clip: bool = True,
        prune: float | str | None = "cv",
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
        weight_kind: str = "auto",
        max_iter: int = 100,
        tol: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())
