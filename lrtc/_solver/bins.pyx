"""A model's residuals, summed over the intervals of one feature, and the shapes that they show."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t
from libc.string cimport memset

from lrtc._native.workspace cimport Workspace, fill
from lrtc._simd.table cimport beats, intp
from lrtc._solver.binning cimport Binning, Intervals
from lrtc._solver.residuals cimport Residuals

from lrtc._config import method, tuning


cdef intp MOST_BINS = tuning.MOST_BINS, MOST_STEPS = method.MOST_STEPS
cdef double STEP_RIDGE = method.STEP_RIDGE


cdef inline void add_to_bins(const intp width, double* sums, const double* values,
                             const uint16_t* bin_of_row, intp n) noexcept nogil:
    cdef intp i, k
    cdef double first, second
    cdef double* own
    for i in range(n):
        own = sums + bin_of_row[i] * width
        for k from 0 <= k < width by 2:
            first, second = own[k] + values[i * width + k], own[k + 1] + values[i * width + k + 1]
            own[k], own[k + 1] = first, second


@cython.final
cdef class Bins(Workspace):
    """Filled for one feature at a time. The residuals are of the rows that were binned."""

    cdef Binning binning
    cdef Residuals residuals
    cdef readonly intp n_outputs
    cdef intp n_bins, width
    cdef double* sums  # of the residuals: 0, then the running total after each bin
    cdef double noise  # the residuals' variance, over what the model expects
    cdef const double* weight
    cdef const double* low
    cdef const double* high
    cdef char* is_cut  # before each bin

    def __init__(self, Binning binning, Residuals residuals):
        cdef intp i, k, size = min(2 * MOST_BINS + 2, binning.n_sampled) + 2
        cdef double row_squares, squares = 0, expected = 1e-300
        self.binning, self.residuals = binning, residuals
        self.n_outputs, self.width = residuals.n_outputs, 2 * residuals.n_outputs
        self.sums, self.is_cut = self.doubles(size * self.width), <char*>self.take(size)
        for i in range(residuals.n_rows):
            row_squares = 0
            for k in range(self.n_outputs):
                row_squares += residuals.values[i * self.width + k] ** 2
            squares += row_squares / residuals.count[i] if residuals.is_weighted else row_squares
        for k in range(self.n_outputs):
            expected += residuals.uncertainty[k]
        self.noise = min(squares / expected, 1)

    def sum_up(self, intp place):
        """Turn to one of the binned features. Returns how many bins it has."""
        cdef Intervals own = self.binning.intervals[place]
        self.n_bins, self.weight, self.low, self.high = own.n_bins, own.weight, own.low, own.high
        if own.n_bins > 2:
            with nogil:
                self._add_rows(own.of_row)
        return own.n_bins

    cdef void _add_rows(self, const uint16_t* bin_of_row) noexcept nogil:
        cdef intp i, width = self.width
        fill(self.sums, (self.n_bins + 2) * width, 0)
        if width == 2:
            add_to_bins(2, self.sums + 2, self.residuals.values, bin_of_row, self.residuals.n_rows)
        else:
            add_to_bins(width, self.sums + width, self.residuals.values, bin_of_row,
                        self.residuals.n_rows)
        for i in range(self.n_bins * width):
            self.sums[i + width] += self.sums[i]

    cdef inline double _sum(self, intp b, intp column) noexcept nogil:
        return self.sums[(b + 1) * self.width + column] - self.sums[b * self.width + column]

    cdef inline double _value(self, intp b, double start, double stop) noexcept nogil:
        return min(max(self.low[b] / 2 + self.high[b] / 2, start), stop)

    def quarters(self):
        """Three knots that part the weight evenly. A heavy value takes no more than one part."""
        cdef double cap = INFINITY, total = 0, reach = 0
        cdef intp b, _, n_found = 0
        for _ in range(4):
            total = 0
            for b in range(self.n_bins):
                total += min(self.weight[b], cap)
            cap = total / 4
        total = 0
        for b in range(self.n_bins):
            total += min(self.weight[b], cap)
        knots = []
        for b in range(self.n_bins):
            reach += min(self.weight[b], cap)
            while n_found < 3 and reach >= total * (n_found + 1) / 4 * (1 - 1e-9):
                knots.append(self.high[b] if 0 < b < self.n_bins - 1 else None)
                n_found += 1
        return knots

    def bend(self, double knot, double start, double stop):
        """The score statistic for a bend at `knot` in a line from `start` to `stop`."""
        cdef double x, u, r, h, score = 0, slope, along
        cdef double s, sx, su, sxx, sxu, suu, rs, rx, ru
        cdef double unit = 1 / (min(self.high[self.n_bins - 1], stop) / 2
                                - max(self.low[0], start) / 2)
        cdef intp b, k
        for k in range(self.n_outputs):
            s = sx = su = sxx = sxu = suu = rs = rx = ru = 0
            for b in range(self.n_bins):
                x = (self._value(b, start, stop) / 2 - knot / 2) * unit
                u = max(x, 0)
                r, h = self._sum(b, k), self._sum(b, self.n_outputs + k)
                s, sx, su = s + h, sx + h * x, su + h * u
                rs, rx, ru = rs + r, rx + r * x, ru + r * u
                sxx, sxu, suu = sxx + h * x * x, sxu + h * x * u, suu + h * u * u
            s += 1e-300
            sxx, sxu, suu = sxx - sx * sx / s + 1e-300, sxu - sx * su / s, suu - su * su / s
            slope = sxu / sxx
            along = ru - rs * su / s - slope * (rx - rs * sx / s)
            score += along * along / (suu - slope * sxu + 1e-9 * suu + 1e-300)
        return score / self.noise

    cdef inline double _level(self, intp first, intp end) noexcept nogil:
        """The score statistic for a level of their own for some bins."""
        cdef const double* before = self.sums + first * self.width
        cdef const double* after = self.sums + end * self.width
        cdef intp k, h = self.n_outputs
        cdef double score = 0
        for k in range(self.n_outputs):
            score += (after[k] - before[k]) ** 2 / (after[h + k] - before[h + k] + STEP_RIDGE)
        return score

    def steps(self, double threshold):
        """The start and stop of a rise at each cut that gains over `threshold`."""
        cdef intp b
        self._cut(threshold)
        cuts = [0] + [b for b in range(1, self.n_bins + 1) if self.is_cut[b]]
        return [self._rise(cuts[b - 1], cuts[b], cuts[b + 1]) for b in range(1, len(cuts) - 1)]

    cdef void _cut(self, double threshold) noexcept nogil:
        """Best first. A single value may be cut out of its surroundings, which takes two cuts."""
        cdef intp first, end, b, best, n_cuts = 0, n_found = 0
        cdef double whole, gain, most
        memset(self.is_cut, 0, self.n_bins + 1)
        self.is_cut[self.n_bins] = True
        while n_found < MOST_STEPS:
            most, best, first = threshold, 0, 0
            for end in range(1, self.n_bins + 1):
                if not self.is_cut[end]:
                    continue
                whole = self._level(first, end)
                for b in range(first + 1, end):
                    gain = self._level(first, b) - whole
                    if beats(gain + self._level(b, end), most):
                        most, best, n_cuts = gain + self._level(b, end), b, 1
                    if b + 1 < end and self.low[b] == self.high[b]:
                        gain += self._level(b, b + 1) + self._level(b + 1, end) - threshold / 4
                        if beats(gain, most):
                            most, best, n_cuts = gain, b, 2
                first = end
            if not best:
                return
            memset(self.is_cut + best, True, n_cuts)
            n_found += n_cuts

    cdef tuple _rise(self, intp first, intp cut, intp end):
        """Sudden, or from the middle of one part to that of the next, whichever fits better."""
        cdef double below = self.high[cut - 1], above = self.low[cut]
        cdef double start = self.low[self._middle(first, cut)]
        cdef double stop = self.high[self._middle(cut, end)]
        if beats(self._ramp(first, end, start, stop), self._ramp(first, end, below, above)):
            return start, stop
        return below, above

    cdef intp _middle(self, intp first, intp end) noexcept nogil:
        cdef double left = 0
        cdef intp b
        for b in range(first, end):
            left += self.weight[b] / 2 * (1 - 1e-9)
        for b in range(first, end):
            left -= self.weight[b]
            if left <= 0:
                break
        return b

    cdef double _ramp(self, intp first, intp end, double start, double stop) noexcept nogil:
        """The score statistic for a ramp, within some bins."""
        cdef double x, r, h, s, sx, sxx, rs, rx, score = 0
        cdef intp b, k
        for k in range(self.n_outputs):
            s, sx, sxx, rs, rx = 1e-300, 0, 0, 0, 0
            for b in range(first, end):
                x = (self._value(b, start, stop) / 2 - start / 2) / (stop / 2 - start / 2)
                r, h = self._sum(b, k), self._sum(b, self.n_outputs + k)
                s, sx, sxx, rs, rx = s + h, sx + h * x, sxx + h * x * x, rs + r, rx + r * x
            score += (rx - rs * sx / s) ** 2 / (sxx - sx * sx / s + 1e-9 * s)
        return score
