"""Tests which terms and cuts would improve the joint model, without fitting them.

`_growth/joint` calls these tests between the fits of `solver`, to choose a segment's changes, its
cut, and the shape of each feature's curve and tails.
"""

cimport cython
from libc.math cimport INFINITY, fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from lrtc._joint.solver cimport (
    BEND, CHANGE, CURVE, LINE, PADDING, POINT, ROW_ARRAYS, SHIFT, TAIL, Coefficient, Priors,
    Segment, Span, Term, TermMatrix, column_to_read, part_of, position_of, value_of,
)
from lrtc._native.runtime cimport (
    Sweep, Workspace, doubles_of, fill, ints_of, optional_doubles, plan, run,
)
from lrtc._simd.table cimport (
    ONE_OUTPUT, SCORE_TEST, TILE_ROWS, TWEEDIE, Kernels, Offsets, Precision, Tile, beats,
    best_kernels, intp, offsets_of, prefetch, round_up,
)
from lrtc._splitter cimport Statistic

import numpy as np

from lrtc._config import method

cdef const Kernels* simd = best_kernels()

include "changes.pxi"
include "curves.pxi"
include "tails.pxi"
