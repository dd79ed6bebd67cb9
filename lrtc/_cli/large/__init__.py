"""Reads tables that do not fit in memory, in pieces, with Dask.

``engine`` decides whether that is needed. ``pieces`` cuts the table and draws an ``excerpt``, from
which ``cleaning`` decides how to read every piece.
"""
