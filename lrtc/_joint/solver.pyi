# Types of the compiled solver. The docstrings of `solver.pyx` and its `.pxi` files say more.

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from scipy import sparse

from .._native.runtime import Cells, Workspace
from .._training.dataset import Targets
from .._typing import Bools, Floats, Ints

TERM: np.dtype[np.void]  # `Term` in solver.pxd explains the fields

COEFFICIENT: np.dtype[np.void]  # `Coefficient` in solver.pxd explains the fields

class TermKind(IntEnum):
    INTERCEPT = 0
    LINE = 1
    FLAG = 2
    INDICATOR = 3
    TAIL = 4
    BEND = 5
    POINT = 6

class Role(IntEnum):
    BASE = 0
    CURVE = 1
    CHANGE = 2
    SHIFT = 3
    FIXED = 4

class Segment:
    """A node of the growing tree. Read `coefficients` again after a call that adds any."""

    positions: Ints | None
    n_coefficients: int
    depth: int
    parent: Segment | None
    children: Sequence[Segment]
    split: Any  # what divides it between its children, as the caller describes that
    coefficients: np.ndarray
    unsplit: np.ndarray  # its coefficients before the split, which `undo_split` restores
    weight: float
    loss: float
    gain: float
    charge: float
    n_failures: int  # the splits in a row above it that did not pay for themselves
    is_imposed: bool  # whether the user asked for its split
    constant_terms: bytes
    def __init__(
        self, first: int, n_rows: int, parent: Segment | None = None, positions: Ints | None = None
    ) -> None: ...
    @property
    def rows(self) -> slice: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_used(self) -> int: ...
    def take_totals(self, other: Segment) -> None: ...
    def undo_split(self) -> None: ...
    def walk(self) -> list[Segment]: ...
    def all_coefficients(self) -> tuple[np.ndarray, Ints]: ...
    def reset_candidates(self) -> None: ...
    def add_intercepts(self, n_outputs: int, role: Role, slab: float) -> None: ...
    def forget_unused(self, first_term: int = 0) -> None: ...

class TermMatrix(Workspace):
    """The training rows and their scores. `partition` reorders them, so index them by `order`."""

    n_rows: int
    n_outputs: int
    n_terms: int
    n_plain: int  # the number of terms before curves added any
    order: Ints  # the source row at each position
    scores: Floats  # (n_outputs, n_rows), by position
    has_dispersion: bool
    is_single: bool
    rise_limit: float
    fall_limit: float
    rounding: float
    def __init__(
        self,
        cells: Cells,
        targets: Targets,
        has_dispersion: bool,
        terms: np.ndarray,
        features: Ints,
        masked: Mapping[int, Any],
        entries: tuple[Ints, Ints, Floats | None] | None,
        is_single: bool,
        order: Ints | None = None,
    ) -> None: ...
    @property
    def terms(self) -> np.ndarray: ...
    def column(self, j: int) -> Floats: ...
    def dense_columns(self) -> Floats: ...
    def n_curved(self, root: Segment) -> int: ...
    def changeable_terms(self, root: Segment) -> Ints: ...
    def reset_scores(self) -> None: ...
    def sides(self, segment: Segment, branch: Ints) -> tuple[Segment, Segment]: ...
    def partition(self, segment: Segment) -> None: ...

def level_totals(
    cells: Cells, weights: Floats | None, features: Ints, firsts: Ints, n_levels: int
) -> Floats: ...
def level_entries(
    cells: Cells, features: Ints, firsts: Ints, is_listed: Bools, first_term: int
) -> tuple[Ints, Ints, None]: ...

class Priors(Workspace):
    """The learnt variances and the dispersion. Pass the same object to every solver of a fit."""

    unit: float
    total_weight: float
    n_used: int
    dispersion: float
    least_price: float
    price_factor: float
    variances: list[float]
    def __init__(
        self, unit: float, total_weight: float, n_groups: int, price_factor: float = 1
    ) -> None: ...
    def scale_to_base(self) -> None: ...

class Newton:
    converged: bool
    @property
    def history(self) -> list[tuple[float, float]]: ...

class Likelihood(Workspace):
    def __init__(
        self,
        matrix: TermMatrix,
        tops: Sequence[Segment],
        unscored: bool = False,
        ties_outputs: bool = False,
    ) -> None: ...

class Posterior(Workspace):
    def __init__(self, likelihood: Likelihood) -> None: ...

def sums_at(
    likelihood: Likelihood, values: Floats, with_hessians: bool
) -> tuple[float, Floats, Floats | None]: ...
def replace_hessians(posterior: Posterior, hessians: Floats) -> None: ...
def log_evidence(posterior: Posterior, dispersion: float, gradient: Floats) -> float: ...
def step_matrix(posterior: Posterior) -> sparse.csc_array: ...

class Solver(Newton):
    """Fits the coefficients of some subtrees. Make a new one after adding candidates or splits."""

    posterior: Posterior
    def __init__(
        self,
        matrix: TermMatrix,
        tops: Sequence[Segment],
        priors: Priors,
        unscored: bool = False,
        ties_outputs: bool = False,
    ) -> None: ...
    def fit(
        self, n_updates: int, tol: float, max_steps: int, selects: bool = True, share: float = 0
    ) -> None: ...
    def rescore(self) -> None: ...
    def fit_with(self, guide: Any) -> None: ...
    def describe(self, least_z: float = 0) -> None: ...
    def predicted_gain(self) -> float: ...
