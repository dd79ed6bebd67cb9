"""A model's residuals, summed over the intervals of one feature, and the shapes that they show."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from lrtc._native.cells cimport doubles_of, ints_of
from lrtc._native.workspace cimport Workspace, fill
from lrtc._simd.table cimport beats, intp
from lrtc._solver.residuals cimport Residuals
from lrtc._training.dataset cimport TermTable

from lrtc._config import method, tuning


cdef intp MOST_BINS = tuning.MOST_BINS, MOST_STEPS = method.MOST_STEPS
cdef double STEP_RIDGE = method.STEP_RIDGE


cdef class Bins(Workspace):
    """Filled for one feature at a time."""

    cdef TermTable table
    cdef const int32_t* row
    cdef const double* count
    cdef readonly intp n_outputs
    cdef intp n_rows, n_bins, width
    cdef double* residuals  # by row: r, then h, for each output
    cdef double* edge  # the least value of each bin but the first
    cdef double* sums  # of the residuals: 0, then the running total after each bin
    cdef double noise  # the residuals' variance, over what the model expects
    cdef double* weight
    cdef double* low
    cdef double* high
    cdef char* is_cut  # before each bin

    def __init__(self, Residuals model):
        cdef intp t, k, size = 2 * MOST_BINS + 2
        self.keep(model)
        self.table, self.row = model.design.table, ints_of(model.design.rows)
        self.n_rows, self.n_outputs = model.design.n_rows, model.n_outputs
        self.count, self.width = model.design.count, 2 * model.n_outputs
        self.residuals = self.doubles(self.n_rows * self.width)
        self.edge, self.weight = self.doubles(2 * size), self.doubles(size)
        self.low, self.high = self.doubles(size), self.doubles(size)
        self.sums, self.is_cut = self.doubles((size + 1) * self.width), <char*>self.take(size + 1)
        cdef double* own
        cdef double squares = 0, expected = 1e-300
        for t in range(model.design.n_tiles):
            own = self.residuals + t * model.design.stride * self.width
            for k in range(self.n_outputs):
                model.read(t, k, own + k, own + self.n_outputs + k, self.width)
        for t in range(self.n_rows):
            own = self.residuals + t * self.width
            for k in range(self.n_outputs):
                squares += own[k] * own[k] / self.count[t]
                expected += own[self.n_outputs + k]
        self.noise = min(squares / expected, 1)

    def sum_up(self, intp feature, ordered, weights):
        """`ordered` is a sorted sample of the feature, which sets the bins. Returns how many."""
        cdef const double* values = doubles_of(ordered)
        cdef const double* weight = NULL if weights is None else doubles_of(weights)
        cdef intp n = len(ordered)
        with nogil:
            self._place_edges(values, weight, n)
            self._add_rows(feature)
            self._accumulate()
        return self.n_bins

    cdef void _place_edges(self, const double* values, const double* weight,
                           intp n) noexcept nogil:
        """Each value has a bin if there is room, and a heavy one always."""
        cdef intp i, n_distinct = 0
        cdef double quota, total = 0, filled = 0, own = 0
        while n and values[n - 1] != values[n - 1]:
            n -= 1
        for i in range(n):
            n_distinct += i == 0 or values[i] != values[i - 1]
            total += weight[i] if weight else 1
        quota = 0 if n_distinct <= MOST_BINS else 2 * total / MOST_BINS * (1 + 1e-9)
        self.n_bins = 1
        for i in range(n):
            own += weight[i] if weight else 1
            if i + 1 == n or values[i + 1] != values[i]:
                if filled and max(filled, own) > quota:
                    self.edge[self.n_bins - 1], filled = values[i], 0
                    self.n_bins += 1
                filled, own = filled + own, 0

    cdef void _add_rows(self, intp feature) noexcept nogil:
        cdef intp i, k, at, step, top = 1, width = self.width
        cdef double x
        cdef double* own
        while top < self.n_bins:
            top *= 2
        fill(self.edge + self.n_bins - 1, top - self.n_bins + 1, INFINITY)
        fill(self.sums, (self.n_bins + 1) * width, 0)
        fill(self.weight, self.n_bins, 0)
        fill(self.low, self.n_bins, INFINITY)
        fill(self.high, self.n_bins, -INFINITY)
        for i in range(self.n_rows):
            x = self.table.codes.ordinary(feature, self.table.cells.at(self.row[i], feature))
            if x != x:
                continue
            at, step = 0, top >> 1
            while step:
                at += step * (self.edge[at + step - 1] <= x)
                step >>= 1
            own = self.sums + (at + 1) * width
            for k in range(width):
                own[k] += self.residuals[i * width + k]
            self.weight[at] += self.count[i]
            self.low[at], self.high[at] = min(self.low[at], x), max(self.high[at], x)

    cdef void _accumulate(self) noexcept nogil:
        """Drop the empty bins, and turn the sums into running totals."""
        cdef intp b, k, n = 0, width = self.width
        for b in range(self.n_bins):
            if self.weight[b] > 0:
                self.weight[n] = self.weight[b]
                self.low[n], self.high[n] = self.low[b], self.high[b]
                for k in range(width):
                    self.sums[(n + 1) * width + k] = (
                        self.sums[n * width + k] + self.sums[(b + 1) * width + k]
                    )
                n += 1
        self.n_bins = n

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
