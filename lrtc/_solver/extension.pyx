"""Asks the rows how far a fitted slope holds."""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.stdint cimport int32_t

from lrtc._model.scorer cimport to_probabilities
from lrtc._native.cells cimport doubles_of, ints_of, new_doubles
from lrtc._native.sweep cimport Sweep, plan, run
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._solver.node_model cimport NodeModel
from lrtc._training.dataset cimport Targets, TermTable


cdef enum:
    MOST_STEPS = 12
    AHEAD = 16
    LARGEST_LOGIT = 300


cdef struct Sums:  # of a loss in a line a + b x: its value, gradient and Hessian
    double loss, g, gx, h, hx, hxx


cdef inline void add(Sums* sums, double x, double g, double h) noexcept nogil:
    sums.g += g
    sums.gx += g * x
    sums.h += h
    sums.hx += h * x
    sums.hxx += h * x * x


cdef struct Row:  # in a tail
    const double* shares
    double target
    double weight, x, beyond


cdef class TailTest(Workspace):
    """Judges the caps of a `model`, whose `scores` of some `rows` are given."""

    cdef TermTable table
    cdef Targets targets
    cdef NodeModel model
    cdef const int32_t* row
    cdef intp n_rows, width
    cdef double* shares

    def __init__(self, TermTable table, Targets targets, NodeModel model, rows, scores):
        self.table, self.targets, self.model = table, targets, model
        self.keep(rows)
        cdef const double* score = doubles_of(scores)
        cdef intp i
        self.row, self.n_rows, self.width = ints_of(rows), len(rows), max(targets.n_outputs, 2)
        self.shares = self.doubles(self.n_rows * self.width)
        if targets.n_classes:
            to_probabilities(score, self.n_rows, targets.n_outputs,
                             self.doubles(scores.size + 8), self.shares)
            return
        for i in range(self.n_rows):
            self.shares[i * self.width] = score[i]

    def gain(self, intp slope, double start, double stop):
        """The drop in loss if the slope ran from `start` to `stop`, and was fitted again."""
        return Lifting(self).gain(slope, start, stop)


@cython.final
cdef class Lifting(Workspace):
    """The trial of one cap, with memory of its own, so that threads can try several."""

    cdef TailTest test
    cdef TermTable table
    cdef Targets targets
    cdef NodeModel model
    cdef intp width, n_tail
    cdef double* effect  # of the slope on each class's logit, per standard deviation
    cdef Row* tail
    cdef Sums body

    def __init__(self, TailTest test):
        self.test, self.table, self.targets, self.model = test, test.table, test.targets, test.model
        self.width, self.effect = test.width, self.zeros(test.width)
        self.tail = <Row*>self.take(test.n_rows * sizeof(Row))

    cdef double gain(self, intp slope, double start, double stop) except? -1:
        cdef double scale = doubles_of(self.model.scale)[slope]
        cdef double centre = doubles_of(self.model.centre)[slope]
        cdef intp k, n_outputs = self.targets.n_outputs
        cdef double loss
        if not scale:
            return 0.0
        for k in range(n_outputs):
            self.effect[self.width - n_outputs + k] = (
                scale * doubles_of(self.model.coef)[k * self.table.n_terms + slope]
            )
        with nogil:
            self._part_rows(slope, start, stop, centre, scale)
            loss = self._least_loss()
        return -loss / self.model.dispersion

    cdef void _part_rows(self, intp slope, double start, double stop, double centre,
                         double scale) noexcept nogil:
        """Logits change little in the body, so its loss is taken as quadratic."""
        cdef const int32_t* rows = self.test.row
        cdef intp i, n = self.test.n_rows
        cdef double x, capped, factor = 1 / scale
        cdef Sums body = Sums(0, 0, 0, 0, 0, 0)
        cdef Row row
        for i in range(n):
            self.table.cells.fetch(rows[min(i + AHEAD, n - 1)], self.table.feature[slope])
            x = min(max(self.table.filled(rows[i], slope), start), stop)
            capped = min(max(x, self.table.start[slope]), self.table.stop[slope])
            row = Row(self.test.shares + i * self.width, self.targets.value[rows[i]],
                      self.targets.count(rows[i], NULL) * self.targets.cost(rows[i]),
                      (x - centre) * factor, (x - capped) * factor)
            if x == capped:
                self._add_row(&body, &row, 0)
            else:
                self.tail[self.n_tail] = row
                self.n_tail += 1
        self.body = body

    cdef inline void _add_row(self, Sums* sums, const Row* row, double shift) noexcept nogil:
        """What the row's loss gains when the term is shifted, and its derivatives there."""
        cdef double odds, change, total = 0, mean = 0, square = 0
        cdef intp k
        if not self.targets.n_classes:
            change, mean = self.effect[1], row.shares[0] - row.target
            sums.loss += row.weight * change * shift * (mean + change * shift / 2)
            add(sums, row.x, row.weight * change * (mean + change * shift),
                row.weight * change * change)
            return
        for k in range(self.width):
            change = self.effect[k] - self.effect[<intp>row.target]
            odds = row.shares[k]
            if shift and change:
                odds *= exp(min(change * shift, LARGEST_LOGIT))
            total, mean = total + odds, mean + odds * change
            square += odds * change * change
        mean /= total
        if shift:
            sums.loss += row.weight * log(total)
        add(sums, row.x, row.weight * mean, row.weight * (square / total - mean * mean))

    cdef Sums _at(self, double a, double b) noexcept nogil:
        """The rise in loss once the cap is lifted and a + b x is added to the term."""
        cdef Sums sums = self.body
        cdef intp i
        sums.g += a * sums.h + b * sums.hx
        sums.gx += a * sums.hx + b * sums.hxx
        sums.loss = (a * (sums.g + self.body.g) + b * (sums.gx + self.body.gx)) / 2
        for i in range(self.n_tail):
            self._add_row(&sums, self.tail + i, self.tail[i].beyond + a + b * self.tail[i].x)
        return sums

    cdef double _least_loss(self) noexcept nogil:
        """Newton's method, from half the slope: one that stopped at a cap is too steep."""
        cdef double a = 0, b = -0.5, length = 1, det, step_a, step_b
        cdef Sums trial, best = self._at(a, b)
        cdef intp _
        for _ in range(MOST_STEPS):
            det = best.h * best.hxx - best.hx * best.hx
            step_a = (best.hx * best.gx - best.hxx * best.g) / det
            step_b = (best.hx * best.g - best.h * best.gx) / det
            if not -(step_a * best.g + step_b * best.gx) > 0.05 * self.model.dispersion:
                break
            length = min(length, 0.8 * (1 + b) / fabs(step_b)) if step_b < 0 else length
            trial = self._at(a + length * step_a, b + length * step_b)
            if trial.loss < best.loss:
                a, b, best, length = a + length * step_a, b + length * step_b, trial, 1
            else:
                length /= 4
        return best.loss


cdef struct Doubting:
    void* table
    void* targets
    const int32_t* row
    const double* score
    const double* centre
    const double* factor  # one over the scale


cdef void sum_residuals(void* context, intp first, intp end, double* totals,
                        double* scratch) noexcept nogil:
    """Their weight and squares, and then `Sums` for either side of each slope's mean."""
    cdef Doubting job = (<Doubting*>context)[0]
    cdef intp i, j, row, p = (<TermTable>job.table).n_dense
    cdef const double* start = (<TermTable>job.table).start
    cdef const double* stop = (<TermTable>job.table).stop
    cdef Sums* sums = <Sums*>(totals + 2)
    cdef double weight, residual
    for i in range(first, end):
        row, weight = job.row[i], (<Targets>job.targets).count(job.row[i], NULL)
        residual = (<Targets>job.targets).value[row] - job.score[i]
        (<TermTable>job.table).cells.fetch(job.row[min(i + AHEAD, end - 1)], 0)
        totals[0] += weight
        totals[1] += weight * residual * residual
        for j in range(p):
            scratch[j] = (<TermTable>job.table).filled(row, j)
        for j in range(p):  # apart, so that it is vectorised and has no branches
            scratch[j] = (min(max(scratch[j], start[j]), stop[j]) - job.centre[j]) * job.factor[j]
        for j in range(p):
            add(sums + (p & -<intp>(scratch[j] > 1e-9)) + j, scratch[j], weight * residual, weight)


def doubts(TermTable table, Targets targets, NodeModel model, rows, scores):
    """How far the rows leave each of a regressor's slopes in doubt.

    The result's two rows are for the values under the term's mean and over it. A doubt is any
    slope of the residuals there beyond two standard errors, plus half a standard error, which is
    about that of the whole slope.
    """
    cdef const double* scale = doubles_of(model.scale)
    cdef intp i, j, n = len(rows), p = table.n_dense
    cdef Workspace space = Workspace()
    cdef double* factor = space.doubles(p)
    cdef Doubting job = Doubting(<void*>table, <void*>targets, ints_of(rows), doubles_of(scores),
                                 doubles_of(model.centre), factor)
    cdef Sweep sweep
    cdef Sums own
    cdef double spread, error, bend
    result = new_doubles(2 * p)
    cdef double* out = <double*>doubles_of(result)
    with nogil:
        for j in range(p):
            factor[j] = 1 / scale[j]
        plan(&sweep, space, n, 16.0 * n * p, 2 + 2 * p * sizeof(Sums) // sizeof(double), p)
        run(&sweep, sum_residuals, &job)
        for i in range(2 * p):
            own, j = (<Sums*>(sweep.sums + 2))[i], i % p
            spread = own.hxx - own.hx * own.hx / own.h
            spread = spread if spread > 1e-9 * own.hxx else 0
            error = sqrt(sweep.sums[1] / sweep.sums[0] / spread)
            bend = max(fabs(own.gx - own.g * own.hx / own.h) / spread - 2 * error, 0)
            out[i] = (bend + error / 2) / scale[j] if spread else INFINITY
    return result.reshape(2, p)
