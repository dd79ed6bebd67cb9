"""Looks up the special values of a set of terms."""

cimport cython

from lrtc._native.cells cimport doubles_of, ints_of


cdef enum:
    SPECIAL = -3


@cython.final
cdef class Codes(Workspace):

    def __init__(self, terms):
        self.count = len(terms.special)
        if not self.count:
            return
        cdef const int32_t* feature = ints_of(terms.feature)
        cdef const int32_t* level = ints_of(terms.level)
        cdef intp j, i = 0, n_features = terms.feature.max() + 1
        self.keep(terms.special)
        self.value, self.start = doubles_of(terms.special), self.ints(n_features + 1)
        while level[self.first_term] != SPECIAL:
            self.first_term += 1
        for j in range(n_features + 1):
            while i < self.count and feature[self.first_term + i] < j:
                i += 1
            self.start[j] = i
