"""Grows a tree, chooses its size, and freezes it into a ``Tree``. Start reading at ``fitting``.

There are two ways to grow. The default of the model trees is in ``joint``, where all nodes are one
sparse model. Every other tree fits each node by itself: the ``grower`` asks a ``split_rule`` where
to cut and ``leaf_models`` for the equations, and ``sizing`` prunes the result.

Both ways share the ``split_search``, the user's ``segments``, ``monotone`` growth and ``binning``.
"""
