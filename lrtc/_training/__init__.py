"""Prepares the rows of one fit, before any tree is grown.

``arguments`` reads what the user passed into a ``TrainingSet``. ``dependence`` measures how its
rows depend on each other, and ``folds`` holds some of them out. ``signs`` reads ``coef_signs``,
``terms`` chooses the terms of nodes that are fitted by themselves, and ``family`` has all that
depends on the kind of target.
"""
