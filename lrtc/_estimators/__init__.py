"""The five scikit-learn estimators.

The public classes, in ``model_trees``, ``oblique_trees`` and ``multiway_tree``, hold little more
than their parameters and their split rule. They inherit ``fit`` and ``refit`` from ``base``, the
predictions from ``predicting``, and the ways to read a model from ``reading`` and ``attributes``.
"""
