"""Fits the coefficients of a finished tree again, and keeps its splits and terms.

Three jobs share this code: ``refit`` on new rows (``refitting``), the last fit of a Dask collection
on all its rows (``_distributed``), and making a grown tree monotone (``monotone``).

Each lists the coefficients that may move as one vector of ``Moves``, and sorts the rows into leaves
with ``TreeRows``. The ``optimiser`` then runs the joint model's solver on them, within any
``constraints``.
"""
