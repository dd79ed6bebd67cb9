"""Define the fitted attributes that are computed from the stored ones.

``fit`` stores only the attributes of ``FittedModel``. These are properties, so a saved model needs
nothing more. ``documenting`` copies their opening paragraphs to each estimator's docstring.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model.fitted import FittedModel, fitted_tree
from .._model.records import Pruning
from .._model.view import View
from .._typing import Floats

if TYPE_CHECKING:
    import pandas as pd


class AttributesMixin(FittedModel):
    """The derived attributes that all five estimators have."""

    @property
    def n_features_in_(self) -> int:
        """The number of columns that ``fit`` saw.

        Returns
        -------
        int
            The count, which includes ``ignored_features_``.

        Examples
        --------
        >>> import lrtc
        >>> lrtc.LogisticModelTree().fit(*lrtc.datasets.make_loans(1000)).n_features_in_
        6
        """
        fitted_tree(self)
        return self.encoding_.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns that ``fit`` saw.

        This attribute exists only if all the names were text.

        Returns
        -------
        ndarray of shape (n_features,)
            The names, in order, as objects.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree().fit(X, y)
        >>> model.feature_names_in_[:2].tolist()
        ['age', 'income (k)']
        """
        fitted_tree(self)
        if self.encoding_.names is None:
            raise AttributeError("feature_names_in_ is set only when X has text column names.")
        return np.array(self.encoding_.names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """Tools such as shap set this to None on a copy, to which they then pass arrays."""
        fitted_tree(self)
        if names is not None:
            names = tuple(map(str, names))
            if len(set(names)) != len(names) or len(names) != self.n_features_in_:
                raise ValueError(f"feature_names_in_ must be {self.n_features_in_} distinct names.")
        self.encoding_ = replace(self.encoding_, names=names)

    @property
    def ignored_features_(self) -> list[str]:
        """The columns that were left out as identifiers.

        Returns
        -------
        list of str
            The names of the columns that have a different value in each row, and hold either text,
            or integers under a name like ``id``.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> lrtc.LogisticModelTree().fit(X.assign(id=range(1000)), y).ignored_features_
        ['id']
        """
        fitted_tree(self)
        return [self.encoding_.labels[j] for j in np.flatnonzero(self.encoding_.n_levels == 0)]

    @property
    def special_values_(self) -> dict[str, list[float]]:
        """The values of each feature that have terms of their own.

        These are the values that you gave in ``special_values``, and those that the fit found. It
        finds a value if its rows do not follow the feature's line or curve. That may be a code far
        from all other values, such as -999, or in the joint model any single value.

        Returns
        -------
        dict
            From a feature's name to a list of those values.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> lrtc.LogisticModelTree().fit(X.fillna(-999), y).special_values_
        {'income (k)': [-999.0]}
        """
        found = fitted_tree(self).leaves.terms.special_values | self.encoding_.special_values
        return {self.encoding_.labels[j]: values.tolist() for j, values in found.items()}

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the model's effect, through splits and leaves.

        A split counts by how far it moves the mean score. A feature in a leaf counts by the spread
        of its effect there. With constant leaves, the importances are those of CART.

        Returns
        -------
        ndarray of shape (n_features,)
            Shares that sum to 1, or zeros if the model uses no feature.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(max_depth=0, leaf_features=["age"]).fit(X, y)
        >>> model.feature_importances_.tolist()
        [1.0, 0.0, 0.0, 0.0, 0.0, 0.0]
        """
        return View(self).importances

    @property
    def n_iter_(self) -> int:
        """The number of Newton steps in the joint model's last fit.

        In any other model, it is the largest number of steps that a leaf took.

        Returns
        -------
        int
            The number of steps, which is at least 1.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree().fit(X, y)
        >>> model.n_iter_ < model.max_iter
        True
        """
        return max(int(np.bincount(fitted_tree(self).history[:, 0].astype(int)).max()) - 1, 1)

    @property
    def convergence_(self) -> pd.DataFrame:
        """Each leaf's penalised loss and gradient norm, from its start and after each iteration.

        The joint model fits all leaves together, so they all have the history of its last fit.

        Returns
        -------
        DataFrame of shape (n_steps, 5)
            The ``leaf``, ``iteration``, ``loss``, ``gradient_norm``, and whether the leaf
            ``converged`` in the end.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree().fit(X, y)
        >>> bool(model.convergence_["converged"].all())
        True
        """
        import pandas as pd

        tree = fitted_tree(self)
        leaf = tree.history[:, 0].astype(int)
        return pd.DataFrame(
            {
                "leaf": leaf,
                "iteration": np.arange(len(leaf)) - leaf.searchsorted(leaf),
                "loss": tree.history[:, 1],
                "gradient_norm": tree.history[:, 2],
                "converged": tree.converged[leaf],
            }
        )

    @property
    def prune_multiplier_(self) -> float | None:
        """The value of ``prune`` that cross-validation chose.

        Returns
        -------
        float or None
            It is None if no folds were used, which is the default in the model trees.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(prune="cv").fit(X, y)
        >>> model.prune_multiplier_ == model.cv_results_.query("chosen")["multiplier"].item()
        True
        """
        fitted_tree(self)
        return self.pruning_.multiplier if self.pruning_ else None

    @property
    def cv_results_(self) -> pd.DataFrame:
        """The held-out loss of every choice that cross-validation tried.

        The table is empty if no folds were used. That is the default in the model trees, so pass
        ``prune="cv"`` to get it. Outside the joint model, it is also empty if the first splits were
        too weak to need folds.

        Returns
        -------
        DataFrame of shape (n_choices, 4)
            A line for each choice. ``multiplier`` is the value of ``prune``, and ``parent_share``
            is how much of its parent's model is blended into each node, which is 0 in the joint
            model. ``held_out_loss`` is their mean loss, and ``chosen`` marks the choice that was
            taken.

        Examples
        --------
        >>> import lrtc
        >>> X, y = lrtc.datasets.make_loans(1000)
        >>> model = lrtc.LogisticModelTree(prune="cv").fit(X, y)
        >>> model.cv_results_.query("chosen").shape
        (1, 4)
        """
        import pandas as pd

        fitted_tree(self)
        pruning = self.pruning_ or Pruning(0, 0, np.empty(0), np.empty(0), np.empty((0, 0)))
        multiplier, share = np.meshgrid(pruning.multipliers, pruning.shares, indexing="ij")
        return pd.DataFrame(
            {
                "multiplier": multiplier.ravel(),
                "parent_share": share.ravel(),
                "held_out_loss": pruning.loss.ravel(),
                "chosen": ((multiplier == pruning.multiplier) & (share == pruning.share)).ravel(),
            }
        )
