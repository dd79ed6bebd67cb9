"""Turns a user's table, target and weights into arrays.

``tables`` wraps the input, and ``encoding`` makes a float64 matrix of it, with ``numbers`` and
``levels``. The estimators, the command and the exports all read cells by these rules.
"""
