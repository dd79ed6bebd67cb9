"""Compares candidate splits by one Newton step in each one's children."""

cimport cython

from lrtc._leaf cimport NodeSolver
from lrtc._nodes.rows cimport Rows
from lrtc._search.split cimport Split

from lrtc._native.team import map_calls
from lrtc._search.parting import split_rows


@cython.final
cdef class Trial:
    cdef readonly Split split
    cdef readonly object branch, parts, solvers
    cdef double cost, work

    def run(self):
        cdef NodeSolver left = self.solvers[0], right = self.solvers[1]
        with nogil:
            self.cost = left.try_step() + right.try_step()
        self.cost += self.split.luck


def best_trial(list splits, Rows sample, parent, make_solver):
    """The first that costs least, but for rounding."""
    cdef Trial trial, best
    trials = []
    for split in splits:
        trial = Trial.__new__(Trial)
        trial.split, trial.branch = split, split.route(sample.table.cells, sample.rows)
        trial.parts = split_rows(sample.rows, trial.branch, 2)
        trial.solvers = [make_solver(part, parent, sample.boost) for part in trial.parts]
        trial.work = sample.n_rows * 32.0 * (4 + sample.table.cells.n_columns + sample.n_outputs)
        trials.append(trial)
    map_calls(Trial.run, trials, work_of)
    best = trials[0]
    for trial in trials:
        if trial.cost < best.cost - 1e-9 * trial.cost:
            best = trial
    return best


def work_of(Trial trial):
    return trial.work
