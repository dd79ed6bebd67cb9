# Lists, for each row of a dense table, the indicators that are 1.
#
# This file is part of `dataset.pyx`. `TermTable` keeps these lists in place of columns of zeros and
# ones.


cdef struct Indicators:  # a flag, or all levels of one feature
    intp feature, first_term
    bint is_flag
    double value  # that a flag indicates; or the commonest level, which is not listed


cdef enum:
    RUN_ROWS = 4096


@cython.final
cdef class Listing(Workspace):
    """Holds the lists: row i has the indicators `term[start[i]:start[i + 1]]`.

    Terms are numbered from the first indicator. A feature's commonest level is never listed, since
    it is `implied` by the others. If the feature has two levels, that one also `is_reference`, and
    gets no coefficient.
    """

    cdef int64_t* start  # by row
    cdef int32_t* term
    cdef int32_t* implied  # by term
    cdef char* is_reference
    cdef Indicators* sources
    cdef intp n_sources, n_rows, width
    cdef const double* cells

    def __init__(self, Cells cells, terms):
        cdef intp n_slopes = terms.n_slopes
        cdef intp n = len(terms) - n_slopes
        cdef intp j, end
        cdef const int32_t* feature = ints_of(terms.feature) + n_slopes
        cdef const int32_t* level = ints_of(terms.level) + n_slopes
        cdef double* count = self.zeros(n)
        cdef Indicators* own
        self.cells = cells.data
        self.n_rows = cells.n_rows
        self.width = cells.n_columns
        self.sources = <Indicators*>self.take(n * sizeof(Indicators))
        self.implied = <int32_t*>memset(self.ints(n), -1, n * sizeof(int32_t))
        self.is_reference = <char*>memset(self.take(n), 0, n)
        special = iter(terms.special.tolist())
        for j in range(n):
            if level[j] > 0:
                continue
            own = self.sources + self.n_sources
            end = j + 1
            own[0] = Indicators(feature[j], j, level[j] < 0, NAN)
            self.n_sources = self.n_sources + 1
            while end < n and level[end] > 0:
                end += 1
            if not own.is_flag:
                self._choose_implied(own, end - j, count + j)
            elif level[j] != MISSING:
                own.value = next(special)
        self.start = <int64_t*>self.take((self.n_rows + 1) * sizeof(int64_t))
        self.term = self.ints(self.n_rows * self.n_sources + 1)
        with nogil:
            list_rows(self)

    cdef void _choose_implied(self, Indicators* source, intp n_levels,
                              double* count) noexcept nogil:
        """Make a feature's commonest level the implied one, judged by up to 256 evenly spaced
        rows.
        """
        cdef intp i, common = 0
        for i from 0 <= i < self.n_rows by 1 + self.n_rows // 256:
            count[<intp>self.cells[i * self.width + source.feature]] += 1
        for i in range(n_levels):
            common = i if count[i] > count[common] else common
        for i in range(n_levels):
            self.implied[source.first_term + i] = source.first_term + common
        source.value = common
        self.is_reference[source.first_term + common] = n_levels == 2

    cdef inline intp _list_row(self, intp row, int32_t* out) noexcept nogil:
        """Write a row's indicators to `out`, and return how many there are."""
        cdef const Indicators* source
        cdef intp j, n = 0
        cdef double x
        for j in range(self.n_sources):
            source = self.sources + j
            x = self.cells[row * self.width + source.feature]
            if source.is_flag:
                out[n] = source.first_term
                n += x == source.value if source.value == source.value else x != x
            else:
                out[n] = source.first_term + <int32_t>x
                n += x != source.value
        return n


cdef int list_rows(Listing listing) except -1 nogil:
    """Fill the lists. Threads list runs of rows apart, and the gaps are then closed."""
    cdef intp first, last, i, n_runs = (listing.n_rows + RUN_ROWS - 1) // RUN_ROWS
    cdef int64_t gap
    listing.start[0] = 0
    for_blocks(list_runs, <void*>listing, n_runs, 12.0 * listing.n_rows * listing.n_sources)
    for first from RUN_ROWS <= first < listing.n_rows by RUN_ROWS:
        last = min(first + RUN_ROWS, listing.n_rows)
        gap = first * listing.n_sources - listing.start[first]
        memmove(listing.term + listing.start[first], listing.term + first * listing.n_sources,
                (listing.start[last] - first * listing.n_sources) * sizeof(int32_t))
        for i in range(first + 1, last + 1):
            listing.start[i] -= gap
    return 0


cdef void list_runs(void* listing, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    """List some runs of rows, each at the offset that it would have if all lists were full."""
    cdef intp i
    cdef int64_t n = 0
    for i in range(first * RUN_ROWS, min(end * RUN_ROWS, (<Listing>listing).n_rows)):
        if i % RUN_ROWS == 0:
            n = i * (<Listing>listing).n_sources
        n += (<Listing>listing)._list_row(i, (<Listing>listing).term + n)
        (<Listing>listing).start[i + 1] = n
