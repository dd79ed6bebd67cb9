# One build of the kernel table. setup.py compiles it with each instruction set's flags.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t

from lrtc._simd.table cimport (
    CENTRES, COEFS, ERRORS, GINI, HIGHS, LOGISTIC, LOWS, ONE_OUTPUT, SCORE_TEST, SOFTMAX, SQUARED,
    TILE_ROWS, Entries, Kernels, Offsets, Scan, Tally, Tile, beats, intp, offsets_of, round_up,
)

include "lanes.pxi"
include "algebra.pxi"
include "sparse.pxi"
include "columns.pxi"
include "losses.pxi"
include "scans.pxi"
include "scoring.pxi"

cdef Kernels table
table.width = WIDTH
table.dot = dot
table.combine = combine
table.add_inner = add_inner
table.multiply_rows = multiply_rows
table.keep_large = keep_large
table.gather_rows = gather_rows
table.invert_cholesky = invert_cholesky
table.add_sparse_scores = add_sparse_scores
table.add_sparse_sums = add_sparse_sums
table.clip_column = clip_column
table.add_moments = add_moments
table.rescale = rescale
table.evaluate = evaluate
table.curvature = curvature
table.apply_curvature = apply_curvature
table.add_rows = add_rows
table.add_by_code = add_by_code
table.score_cut = score_cut
table.scan = scan
table.all_finite = all_finite
table.score_slopes = score_slopes
table.exponentiate = exponentiate

KERNELS = PyCapsule_New(&table, NULL, NULL)
