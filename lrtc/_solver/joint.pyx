"""Measures the whole Hessian of the few coefficients that several classes were admitted."""

cimport cython

from lrtc._native.sweep cimport plan, run
from lrtc._simd.table cimport Tile


@cython.final
cdef class Joint(Curvature):

    cdef int prepare(self, bint tight) except -1 nogil:
        cdef intp j, k, n = 0, n_out = self.objective.n_outputs, p = self.design.n_columns
        self.places, self.first = self.ints(self.objective.size), self.ints(n_out + 1)
        for k in range(n_out):
            self.first[k] = n
            for j in range(p):
                self.places[n] = k * p + j
                n += not j or self.admission.admits(k, self.design.term[j])
        self.first[n_out], self.is_exact = n, True
        self._make_room(1, n)
        plan(&self.sweep, self, self.design.n_tiles, self.design.n_rows * n * (n / 2.0 + 12), n * n,
             self.design.stride * (1 + n + p))
        self.block = self.sweep.sums
        return 0

    cdef int measure(self, bint is_flat) except -1 nogil:
        cdef intp k
        run(&self.sweep, add_tiles, <void*>self)
        for k in range(self.objective.n_outputs):
            self.total[k] = max(self.diagonal(0, self.first[k]), 1e-100)
        return 0

    cdef void _add_tile(self, intp t, double* block, double* scratch) noexcept nogil:
        """An entry sums (a p) (b w (1 - p)) within a class, and -(a p) (b w q) across two."""
        cdef Tile tile = self.objective.tile(t)
        cdef intp i, k, first, end, n = self.n_core
        cdef intp step = tile.stride * self.design.precision.item_size
        cdef char* shared = <char*>(scratch + tile.stride)
        cdef char* own = shared + n * step
        cdef const double* p
        for k in reversed(range(tile.n_outputs)):
            first, end, p = self.first[k], self.first[k + 1], tile.fitted + k * tile.stride
            for i in range(tile.n):
                scratch[i] = p[i]
            self._weigh(t, k, scratch, shared + first * step)
            for i in range(tile.n):
                scratch[i] = tile.weight[i] * (1 - p[i])
            self._weigh(t, k, scratch, own)
            self.design.precision.add_inner(block + first * n + first, n, own, end - first,
                                            shared + first * step, end - first, tile.stride,
                                            tile.n, True)
            if end < n:
                for i in range(tile.n):
                    scratch[i] = -tile.weight[i] * p[i]
                self._weigh(t, k, scratch, own)
                self.design.precision.add_inner(block + first * n + end, n, own, end - first,
                                                shared + end * step, n - end, tile.stride, tile.n,
                                                False)

    cdef void _weigh(self, intp t, intp k, double* factor, char* out) noexcept nogil:
        """One output's columns, times the factor, which is overwritten."""
        cdef intp i, n = self.design.padded_rows(t)
        if self.design.is_single:
            self.design.precision.convert(factor, factor, n)
        for i in range(self.first[k], self.first[k + 1]):
            self.design.precision.multiply_rows(
                out, self.design.column(t, self.places[i] - k * self.n_columns), factor, 1, 0, n
            )
            out += self.design.stride * self.design.precision.item_size


cdef void add_tiles(void* curvature, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<Joint>curvature)._add_tile(t, sums, scratch)
