"""The joint model: the default of the model trees, in which all nodes are fitted together.

A row's score is the *base*, at the root, plus the *changes* of the nodes on its path. A node is a
``Segment`` here. A coefficient is a *candidate* until its squared z-score reaches its *price*, and
a split stays if its *gain* beats a multiple of its *charge*. ``docs/method.md`` has the formulas.

``fitting`` has the steps in order: the ``terms`` and the ``base``, the ``growth`` of the tree below
any of the user's ``segments``, ``finishing``, and ``assembly``. The compiled ``_joint`` computes.
"""
