"""Standard errors for the leaves, from rows that played no part in choosing them."""

from .table import leaf_inference

__all__ = ["leaf_inference"]
