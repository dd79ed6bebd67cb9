"""All that a search for splits may know of a node's model."""

cimport cython
from libc.math cimport sqrt

from lrtc._native.cells cimport doubles_of, optional_doubles
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._simd.table cimport Kernels, Tile, best_kernels
from lrtc._training.dataset cimport Targets, TermTable


cdef const Kernels* simd = best_kernels()


@cython.final
cdef class Residuals(Rows):
    """r = w (y - p) and h = w p (1 - p) at the model's `scores`, in units of its noise.

    A class that is neither among the rows nor among the `inherited` totals is left out, unless
    there are none of those.
    """

    def __init__(self, TermTable table, Targets targets, rows, boost, scores, NodeModel model,
                 inherited):
        cdef const double* present = optional_doubles(inherited)
        cdef Sweep sweep
        self.point_at(table, targets, rows, boost)
        self.keep(scores)
        self.score = doubles_of(scores)
        self.model, self.over_noise = model, 1 / sqrt(model.dispersion)
        with nogil:
            self.read()
            self.choose_outputs(present == NULL, present, False)
            self.values = self.doubles(2 * self.n_outputs * self.n_rows)
            plan(&sweep, self, self.n_tiles, 32.0 * self.n_rows * self.n_outputs,
                 self.n_outputs, 3 * self.n_outputs * self.stride)
            run(&sweep, list_tiles, <void*>self)
        self.uncertainty = sweep.sums

    cdef void _list_tile(self, intp t, double* sums, double* scratch) noexcept nogil:
        cdef intp i, k, n_out = self.n_outputs, stride = self.stride
        cdef double* out = self.values + 2 * n_out * t * stride
        cdef intp n_all = self.targets.n_outputs, last = self.tile_rows(t) - 1
        cdef const double* score = self.score + t * stride * n_all
        cdef Tile tile = self.tile(t, scratch + 2 * n_out * stride)
        for k in range(n_out):
            for i in range(tile.n):
                tile.fitted[k * stride + i] = score[min(i, last) * n_all + self.output(k)]
        simd.evaluate(&tile, scratch)
        simd.curvature(&tile, scratch + n_out * stride)
        for k in range(n_out):
            sums[k] += simd.total(scratch + (n_out + k) * stride, self.padded_rows(t))
            for i in range(self.tile_rows(t)):
                out[2 * n_out * i + k] = -self.over_noise * scratch[k * stride + i]
                out[2 * n_out * i + n_out + k] = scratch[(n_out + k) * stride + i]


cdef void list_tiles(void* residuals, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<Residuals>residuals)._list_tile(t, sums, scratch)
