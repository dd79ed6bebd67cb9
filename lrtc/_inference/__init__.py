"""Standard errors for the leaves, from rows that played no part in choosing them."""

from ._table import leaf_inference

__all__ = ["leaf_inference"]
