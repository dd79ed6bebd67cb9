"""Give the leaves' coefficients standard errors, from rows that played no part in the fit.

``table`` directs the work. ``terms`` chooses what to refit. Then, for each leaf, ``leaf_rows``
prepares the rows, ``regression`` fits them, and ``contrasts`` converts the fitted coefficients to
the lines of the table.
"""

from .table import leaf_inference

__all__ = ["leaf_inference"]
