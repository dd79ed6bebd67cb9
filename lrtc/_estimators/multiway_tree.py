"""Define the textbook tree, which has one branch for each value of an attribute.

Its splits come from ``MultiwayRule``.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._config.params import Rule, one_of
from .._config.warning import warn_caller
from .._data.encoding import Encoding
from .._data.targets import read_class_weights
from .._growth.multiway_rule import MultiwayRule
from .._growth.split_rule import SplitRule
from .._model.fitted import fitted_tree
from .._model.tree import CRITERIA
from .._typing import Floats
from .documenting import documented
from .model_trees import LogisticModelTree
from .predicting import TreeClassifier

if TYPE_CHECKING:
    import pandas as pd


@documented(like=LogisticModelTree)
class MultiwayLogisticTree(TreeClassifier):
    """The logistic-regression decision tree of Zhou Zhihua's *Machine Learning* (对率回归决策树).

    Each node takes the attribute on which a logistic regression alone is most accurate, and gives
    each of its values a branch; a numeric attribute is cut in two. A row whose value the node has
    not seen takes the node's class shares. The tree is unpruned by default, as in the book.

    Parameters
    ----------
    criterion : {"logistic", "information_gain", "gain_ratio", "gini"}, default="logistic"
        How an attribute is scored. "logistic" uses the training accuracy of a logistic regression
        on that attribute alone, and a tie goes to the lower log loss. The others are the scores of
        ID3, C4.5 and CART, in that order. Any other tie goes to the first column.

    See Also
    --------
    LogisticModelTree : Gives better probabilities on real data.
    export_dict : The tree as the nested dict of the textbook exercise.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.load_watermelon("en")
    >>> model = lrtc.MultiwayLogisticTree().fit(X, y)
    >>> model.score(X, y)
    1.0
    >>> lrtc.export_dict(model)["texture"]["clear"]
    {'density': {'<= 0.3815': 'no', '> 0.3815': 'yes'}}
    """

    _own_rules: ClassVar[dict[str, Rule]] = {"criterion": one_of(*CRITERIA)}

    class_weight: Any

    def __init__(
        self,
        *,
        criterion: str = "logistic",
        smoothing: float = 1.0,
        prune: float | str | None = None,
        cv: Any = 5,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity_decrease: float = 0.0,
        categorical_features: Any = "from_dtype",
        split_features: Any = None,
        class_weight: Any = None,
        weight_kind: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_params(locals())

    def _split_rule(self, encoding: Encoding) -> type[SplitRule]:
        for feature in np.flatnonzero(encoding.n_levels == 0):
            name = encoding.labels[feature]
            warn_caller(
                f"Column {name!r} has a level per row, like an identifier, so it is left out."
            )
        return MultiwayRule

    @property
    def attribute_scores_(self) -> pd.DataFrame:
        """Every criterion's score of every attribute at every inner node.

        The table is empty if X has more than 1,000 columns.

        Returns
        -------
        DataFrame of shape (n_scores, 9)
            A row for each inner ``node`` and ``attribute`` that could split it, and whether that
            was ``chosen``. ``logistic`` is the training accuracy, and ``rows_right`` that times the
            node's weight. ``information_gain`` is in bits, ``gain_ratio`` is that over the entropy
            of the branches' sizes, and ``gini`` is the drop in the gini impurity: higher is better
            in all of these. ``gini_index`` is the book's Gini index (基尼指数), the mean impurity
            of the branches, in which lower is better.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.load_watermelon("en")
        >>> model = lrtc.MultiwayLogisticTree().fit(X, y)
        >>> root = model.attribute_scores_.query("node == 0 and chosen")
        >>> root[["attribute", "rows_right", "information_gain"]].round(3)
          attribute  rows_right  information_gain
        3   texture        14.0             0.381
        """
        import pandas as pd

        tree = fitted_tree(self)
        scores = tree.attribute_scores
        node, feature = np.nonzero(~np.isnan(scores).all(axis=2) & (tree.n_children > 0)[:, None])
        table = pd.DataFrame(scores[node, feature].reshape(-1, len(CRITERIA)), columns=CRITERIA)
        table.insert(0, "node", node)
        table.insert(1, "attribute", np.array(self.encoding_.labels)[feature])
        table.insert(2, "chosen", tree.feature[node] == feature)
        table.insert(3, "rows_right", (table["logistic"] * tree.weight[node]).round(9))
        return table.assign(gini_index=(self._impurity()[node] - table["gini"]).clip(lower=0))

    def _impurity(self) -> Floats:
        """Return each node's Gini impurity, with the class weights that scored its attributes."""
        shares, record = self.tree_.value, self.summary_.record
        if record and len(record.class_weights):
            shares = shares * record.class_weights
        elif not record and self.class_weight is not None:
            shares = shares * read_class_weights(self.class_weight, self.classes_, shares[0])
        return 1 - np.square(shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
