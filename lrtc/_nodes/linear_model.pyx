"""The linear model of one node, for the trees that fit each node by itself.

It has the node's rows, design matrix, loss, Hessian, fitted equation and residuals. `_leaf` fits
the model, and `_splitter` searches its residuals for a split. The data come from `_training`.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from lrtc._model.scorer cimport BLOCK_ROWS, to_probabilities
from lrtc._native.runtime cimport (
    Cells, Sweep, Workspace, doubles_of, fill, for_blocks, ints_of, new_doubles, new_ints,
    optional_doubles, plan, run,
)
from lrtc._simd.table cimport (
    LOGISTIC, SOFTMAX, SQUARED, TILE_ROWS, TWEEDIE, Entries, Kernels, Scaling, Scatter, Tile,
    best_kernels, intp, prefetch, round_up,
)
from lrtc._training.dataset cimport Targets, TermTable

from lrtc._config import method, tuning

cdef const Kernels* simd = best_kernels()

include "rows.pxi"
include "measures.pxi"
include "design.pxi"
include "loss.pxi"
include "hessian.pxi"
include "model.pxi"
include "held_out.pxi"
