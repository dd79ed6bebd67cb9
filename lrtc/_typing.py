"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# What a user passes as X: an array, a DataFrame, a sparse matrix or nested lists.
Table: TypeAlias = Any

# An encoded table: a C-ordered float64 array, or a CSR matrix if it is wide and sparse.
Matrix: TypeAlias = Any

Level: TypeAlias = str | int | float | bool | None
