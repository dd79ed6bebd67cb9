"""The estimators' fitted attributes that are derived from the stored ones."""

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
    @property
    def n_features_in_(self) -> int:
        """The number of columns that ``fit`` saw.

        Returns
        -------
        int
            It includes ``ignored_features_``.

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

        It is absent unless they were all text.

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
            Those of text with a value per row, or of such integers under a name like ``id``.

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
        """By feature, the values that have terms of their own.

        They are those of ``special_values``, and those whose rows were found to leave the feature's
        line or curve: a far code such as -999, or in the joint model any single value.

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

        With constant leaves they are CART's. Otherwise a split counts by how far it moves the mean
        score, and a feature in a leaf by the spread of its summed effect.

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
        """The Newton steps of the joint model's last fit, or else the most that a leaf took.

        Returns
        -------
        int
            It is at least 1.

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
        """The multiple of the charge that cross-validation chose.

        Returns
        -------
        float or None
            None if no folds were used, as in the model trees by default.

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

        It is empty if no folds were used, as in the model trees by default: pass ``prune="cv"``.
        Outside the joint model, it is also empty if the first splits were too weak to need folds.

        Returns
        -------
        DataFrame of shape (n_choices, 4)
            The ``multiplier`` of the charge, the ``parent_share`` that is blended into each node's
            model, their mean ``held_out_loss``, and whether they were ``chosen``. The joint model
            blends nothing, so its ``parent_share`` is 0.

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
