# Builds the `Kernels` table of table.pxd for one instruction set. baseline.pyx, avx2.pyx and
# avx512.pyx each include this file, and setup.py gives them different compiler flags.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport ceil, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from lrtc._simd.table cimport (
    GINI, LOGISTIC, ONE_OUTPUT, SCORE_TEST, SOFTMAX, SQUARED, TILE_ROWS, TWEEDIE, Entries, Kernels,
    Offsets, Precision, Ramp, Scaling, Scan, Tally, Tile, beats, intp, offsets_of, prefetch,
    round_up,
)

include "lanes.pxi"
include "packs.pxi"
include "algebra.pxi"
include "sparse.pxi"
include "columns.pxi"
include "losses.pxi"
include "scans.pxi"
include "scoring.pxi"


cdef void list_kernels(Precision* kernels, pack* kind) noexcept:
    """Fill `kernels` with the versions for one precision. Only the type of `kind` is used.

    The casts are needed because the table declares pointers to packs as `void*`.
    """
    kernels.item_size = item_size(kind)
    (<void**>&kernels.combine)[0] = <void*>combine[pack]
    (<void**>&kernels.add_inner)[0] = <void*>add_inner[pack]
    (<void**>&kernels.combine_some)[0] = <void*>combine_some[pack]
    (<void**>&kernels.add_inner_some)[0] = <void*>add_inner_some[pack]
    (<void**>&kernels.multiply_rows)[0] = <void*>multiply_rows[pack]
    (<void**>&kernels.convert)[0] = <void*>convert[pack]
    (<void**>&kernels.gather_rows)[0] = <void*>gather_rows[pack]
    (<void**>&kernels.standardise)[0] = <void*>standardise[pack]
    (<void**>&kernels.ramp)[0] = <void*>ramp[pack]
    (<void**>&kernels.indicate)[0] = <void*>indicate[pack]
    (<void**>&kernels.add_sparse_scores)[0] = <void*>add_sparse_scores[pack]
    (<void**>&kernels.add_sparse_sums)[0] = <void*>add_sparse_sums[pack]


cdef Kernels table
table.width = WIDTH
list_kernels(&table.doubles, <lanes*>NULL)
list_kernels(&table.floats, <singles*>NULL)
table.dot = dot
table.total = add_up
table.keep_large = keep_large
table.invert_cholesky = invert_cholesky
table.subtract_outer = subtract_outer
table.square_root = square_root
table.add_by_bin = add_by_bin
table.add_by_term = add_by_term
table.measure_column = measure_column
table.evaluate = evaluate
table.curvature = curvature
table.apply_curvature = apply_curvature
table.minus_log = minus_log
table.add_rows = add_rows
table.add_by_code = add_by_code
table.score_cut = score_cut
table.scan = scan
table.all_finite = all_finite
table.score_rows = score_rows
table.score_ramps = score_ramps
table.score_by_feature = score_by_feature
table.exponentiate = exponentiate

KERNELS = PyCapsule_New(&table, NULL, NULL)
N_LANES = WIDTH
