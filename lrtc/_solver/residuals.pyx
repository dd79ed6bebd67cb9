"""All that the split search may know of a node's model."""

cimport cython
from libc.math cimport fabs, sqrt

from lrtc._simd.table cimport SQUARED, Tile, best_kernels


@cython.final
cdef class Residuals(Workspace):

    @staticmethod
    cdef Residuals of(object owner, Objective objective, const double* coef, double dispersion):
        """At the point that the objective last evaluated. `owner` holds `coef`."""
        cdef Residuals self = Residuals.__new__(Residuals)
        self.keep(owner)
        self.design, self.n_outputs = objective.design, objective.n_outputs
        self._objective, self._coef, self._over_noise = objective, coef, 1 / sqrt(dispersion)
        self._scratch = self.doubles(self.design.stride * self.n_outputs)
        return self

    cdef void read(self, intp tile, intp output, double* r, double* h, intp step) noexcept nogil:
        """One tile's r = w (y - p) and h = w p (1 - p), in units of the noise."""
        cdef Tile rows = self._objective.tile(tile)
        cdef const double* fitted = rows.fitted + output * rows.stride
        cdef double label = rows.classes[output]
        cdef intp i
        for i in range(self.design.tile_rows(tile)):
            if rows.loss == SQUARED:
                r[i * step] = rows.weight[i] * (rows.target[i] - fitted[i]) * self._over_noise
                h[i * step] = rows.weight[i]
            else:
                r[i * step] = rows.weight[i] * ((rows.target[i] == label) - fitted[i])
                h[i * step] = rows.weight[i] * fitted[i] * (1 - fitted[i])

    cdef void add_uncertainties(self, double* by_output) noexcept nogil:
        """Each output's sum of h."""
        cdef Tile rows
        cdef intp t, k, i
        for t in range(self.design.n_tiles):
            rows = self._objective.tile(t)
            best_kernels().curvature(&rows, self._scratch)
            for k in range(self.n_outputs):
                for i in range(rows.n):
                    by_output[k] += self._scratch[k * rows.stride + i]

    cdef double effect(self, intp output, intp column) noexcept nogil:
        """How far a column moves the score, per standard deviation."""
        return (fabs(self._coef[output * self.design.n_columns + column])
                * self.design.deviation(column))
