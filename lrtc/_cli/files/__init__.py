"""Reads files of any format as batches of cells.

``formats.open_file`` is the entry. This file imports nothing, since ``--help`` loads ``paths``.
"""
