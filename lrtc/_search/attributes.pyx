"""The textbook scores of dividing rows into branches."""

from libc.math cimport log2
from libc.stdint cimport int32_t

from lrtc._native.cells cimport ints_of
from lrtc._native.workspace cimport Workspace
from lrtc._simd.table cimport intp
from lrtc._training.dataset cimport Targets


cdef struct Purity:
    double weight
    double right
    double entropy  # times the weight, as is gini
    double gini


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log2(x) if x > 0 else 0


cdef Purity purity_of(const double* classes, intp n_classes) noexcept nogil:
    cdef Purity purity = Purity(0, 0, 0, 0)
    cdef intp k
    for k in range(n_classes):
        purity.weight += classes[k]
        purity.right = max(purity.right, classes[k])
        purity.entropy -= x_log_x(classes[k])
        purity.gini -= classes[k] * classes[k]
    if purity.weight:
        purity.entropy += x_log_x(purity.weight)
        purity.gini = purity.weight + purity.gini / purity.weight
    return purity


def score_branches(Targets targets, rows, branch, intp n_branches):
    """Returns (accuracy, information gain, gain ratio, drop in gini) and the least branch count.

    A logistic regression on one attribute has a parameter per branch, so as its ridge fades its
    probabilities become the branches' class shares: its accuracy is that of their majorities,
    and its log loss falls as the information gain rises.
    """
    cdef const int32_t* row = ints_of(rows)
    cdef const int32_t* side = ints_of(branch)
    cdef intp i, k, n_classes = targets.n_classes
    cdef Workspace scratch = Workspace()
    cdef double* table = scratch.zeros((n_branches + 1) * n_classes + n_branches)
    cdef double* whole = table + n_branches * n_classes
    cdef double* counts = whole + n_classes
    cdef double count, right = 0, spread = 0, least = 1e308
    for i in range(len(rows)):
        count, k = targets.count(row[i], NULL), <intp>targets.value[row[i]]
        table[side[i] * n_classes + k] += count * targets.cost(row[i])
        whole[k] += count * targets.cost(row[i])
        counts[side[i]] += count
    cdef Purity part, left = purity_of(whole, n_classes)
    for i in range(n_branches):
        part = purity_of(table + i * n_classes, n_classes)
        right, least = right + part.right, min(least, counts[i])
        left.entropy -= part.entropy
        left.gini -= part.gini
        spread -= x_log_x(part.weight / left.weight)
    cdef double gain = max(left.entropy, 0) / left.weight
    ratio = gain / spread if spread > 0 else 0.0
    return (right / left.weight, gain, ratio, max(left.gini, 0) / left.weight), least
