"""Summarises the features of a table, and what each of them adds to a row's score.

A fit stores each feature's distribution. Reasons and contributions later compare a row's score with
its mean over that distribution. Equations are evaluated by `scorer`.
"""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, ceil, exp2, fabs, log2, nextafter
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from lrtc._model.scorer cimport Scorer, branch_of, scorer_of
from lrtc._native.runtime cimport (
    Cells, Sweep, Workspace, doubles_of, fill, ints_of, new_doubles, new_ints, optional_doubles,
    plan, run,
)
from lrtc._native.team cimport note_work
from lrtc._simd.table cimport intp

import numpy as np

from lrtc._model.tree import SPECIAL

include "tally.pxi"
include "redraw.pxi"
