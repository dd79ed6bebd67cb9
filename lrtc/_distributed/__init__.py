"""Fits and scores Dask collections. Dask is imported only when one is passed.

``fitting`` has the steps. A first pass makes a ``summary`` of the table, and a second draws a
sample (``sampling``). The tree is grown on that sample, with the ``corrections`` that it needs.
Further passes fit its coefficients to all rows (``summing``). ``partitions`` runs the passes.
"""
