"""The trees whose inner nodes route rows by a linear model."""

from __future__ import annotations

from typing import Any, ClassVar

from .._config.params import Rule, one_of
from .._data.encoding import Encoding
from .._growth.oblique_rule import ObliqueRule
from .._growth.split_rule import SplitRule
from .base import BaseTree, TreeClassifier, TreeRegressor


class _ObliqueTree(BaseTree):
    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        return ObliqueRule


class ObliqueLogisticTree(_ObliqueTree, TreeClassifier):
    """A tree in which the sign of a logistic regression routes the rows at each inner node.

    The parameters that are not listed are those of :class:`LogisticModelTree`.

    Parameters
    ----------
    criterion : {"log_loss", "gini"}, default="log_loss"
        Places the cut, and chooses among a node's candidate planes.
    node_classes : {"best", "majority", "pair"}, default="best"
        The two-class problem of a node with more classes: its majority class against the rest,
        or its most separable pair. "best" tries both, and that pair with every other class
        joined to the nearer of them.
    cut : {"search", "half"}, default="search"
        Search along the fitted direction, or cut at probability 0.5.
    max_features : int, float, "sqrt" or "log2", default=None
        The most features in one plane.
    leaf_model : {"constant", "pooled", "independent"}, default="constant"
    alpha : "auto" or float, default="auto"
        The penalty of the planes and of the leaves. With "auto" and the other defaults, a node
        also tries the best single feature, and refits its plane to the classes' chosen sides.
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
        self._keep_params(locals())


class ObliqueLinearTree(_ObliqueTree, TreeRegressor):
    """A tree in which a linear regression routes the rows at each inner node.

    It takes the parameters of :class:`ObliqueLogisticTree` that apply to a numeric target. The
    cut is the one that lowers the squared error most. Leaves hold means, or linear models.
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
        self._keep_params(locals())
