# Groups equal rows by their hashes, and summarises the groups.
#
# This file is part of `dataset.pyx`, and serves the search for dependent rows. A group's code is a
# whole number from 0, given in the order of first appearance.


cdef enum:
    PART_ROWS = 16_384  # the rows of a part, few enough that its hash table stays in the cache
    MOST_PARTS = 256
    SPARSITY = 4  # slots per row, since a collision costs a mispredicted branch


@cython.final
cdef class Matching(Workspace):
    """Finds, for each row, the first row with the same hash.

    The rows are first divided into parts by the low bits of their hashes. Each part then has its
    own small hash table, and threads share the parts.
    """

    cdef Buckets parts
    cdef const uint64_t* hashes
    cdef int32_t* row  # part after part
    cdef uint64_t* hash_at  # in the same places
    cdef int32_t* earlier  # by row; -1 for a first one

    cdef int find(self, const uint64_t* hashes, intp n, int32_t* earlier) except -1 nogil:
        """Write to `earlier` the first row with each row's hash, or -1 if the row is that first."""
        cdef intp part, largest = 0, n_parts = 1
        cdef Sweep sweep
        while n_parts < MOST_PARTS and n_parts * PART_ROWS < n:
            n_parts *= 2
        self.hashes, self.earlier = hashes, earlier
        self.row = self.ints(n)
        self.hash_at = <uint64_t*>self.doubles(n)
        self.parts.count(<const uint16_t*>hashes, 4, n, n_parts, n_parts)
        share(scatter_chunk, <void*>self, n_parts, 16.0 * n)
        for part in range(n_parts):
            largest = max(largest, self._table_size(part))
        plan(&sweep, self, n_parts, 32.0 * n, 0, largest // 2 + 1)
        return run(&sweep, match_parts, <void*>self)

    cdef inline intp _table_size(self, intp part) noexcept nogil:
        """Return the size of a part's hash table.

        A part that is far larger than the average consists mostly of repeats, so it needs fewer
        slots per row.
        """
        cdef intp n = self.parts.start[part + 1] - self.parts.start[part]
        return max(SPARSITY * min(n, 2 * self.parts.n_rows // self.parts.n_keys), n + 1)

    cdef void scatter(self, intp chunk) noexcept nogil:
        """Copy the rows of a chunk, and their hashes, to their parts."""
        cdef int32_t* places = self.parts.places_of(chunk)
        cdef intp row, place
        for row in range(self.parts.first_row(chunk), self.parts.first_row(chunk + 1)):
            place = places[self.parts.key(row)]
            places[self.parts.key(row)] = place + 1
            self.row[place] = row
            self.hash_at[place] = self.hashes[row]
            self.earlier[row] = -1

    cdef void match(self, intp part, int32_t* table) noexcept nogil:
        """Match the rows of one part, by linear probing in the scratch `table`."""
        cdef intp place, slot, size = self._table_size(part)
        cdef const uint64_t* hashes = self.hash_at
        memset(table, -1, size * sizeof(int32_t))
        for place in range(self.parts.start[part], self.parts.start[part + 1]):
            slot = <uint32_t>(hashes[place] >> 16) * <uint64_t>size >> 32
            while table[slot] >= 0 and hashes[table[slot]] != hashes[place]:
                slot = slot + 1 if slot + 1 < size else 0
            if table[slot] < 0:
                table[slot] = place
            else:
                self.earlier[self.row[place]] = self.row[table[slot]]


cdef void scatter_chunk(void* own, intp chunk, intp seat) noexcept nogil:
    (<Matching>own).scatter(chunk)


cdef void match_parts(void* own, intp first, intp end, double* sums,
                      double* scratch) noexcept nogil:
    cdef intp part
    for part in range(first, end):
        (<Matching>own).match(part, <int32_t*>scratch)


def number_rows(hashes):
    """Return each row's code, equal for equal `hashes`, and the number of codes."""
    hashes = np.ascontiguousarray(hashes, np.uint64)
    cdef const uint64_t* own = <const uint64_t*>cnp.PyArray_DATA(hashes)
    cdef intp i, earlier, n = len(hashes), n_codes = 0
    codes = new_ints(n)
    cdef int32_t* code = <int32_t*>ints_of(codes)
    cdef Matching matching = Matching()
    matching.parts = Buckets()
    with nogil:
        matching.find(own, n, code)
        for i in range(n):
            earlier = code[i]
            code[i] = n_codes
            code[i] = code[i if earlier < 0 else earlier]
            n_codes += earlier < 0
    return codes, n_codes


cdef class Coded:
    """Holds codes from 0 up as int32, converted from any integer type, and counts them."""

    cdef object array
    cdef const int32_t* code
    cdef intp n_rows, n_codes

    def __cinit__(self, code_of_row):
        cdef int32_t last = -1
        cdef intp i
        self.array = np.ascontiguousarray(code_of_row, np.int32)
        self.code, self.n_rows = ints_of(self.array), len(self.array)
        for i in range(self.n_rows):
            last = max(last, self.code[i])
        self.n_codes = last + 1


def first_rows(code_of_row):
    """Return the first row that has each code."""
    cdef Coded rows = Coded(code_of_row)
    result = np.zeros(rows.n_codes, np.int32)
    cdef int32_t* first = <int32_t*>ints_of(result)
    cdef intp i
    for i in range(rows.n_rows - 1, -1, -1):
        first[rows.code[i]] = i
    return result


def totals_by_code(code_of_row, weights):
    """Return the weight of each code, as `np.bincount` does but without copying int32 codes."""
    cdef Coded rows = Coded(code_of_row)
    cdef const double* weight = optional_doubles(weights)
    result = new_doubles(rows.n_codes)
    cdef double* total = <double*>doubles_of(result)
    cdef intp i
    for i in range(rows.n_rows):
        total[rows.code[i]] += weight[i] if weight else 1
    return result


def dissolved(code_of_row, is_dissolved):
    """Return new codes, in which each row of a group that `is_dissolved` has its own code."""
    cdef Coded rows = Coded(code_of_row)
    cdef const uint8_t* is_apart = flags_of(is_dissolved)
    result = new_ints(rows.n_rows)
    new_codes = np.full(rows.n_codes, -1, np.int32)
    cdef int32_t* code = <int32_t*>ints_of(result)
    cdef int32_t* new = <int32_t*>ints_of(new_codes)
    cdef intp i, old, n_codes = 0
    cdef bint is_first
    for i in range(rows.n_rows):
        old = rows.code[i]
        is_first = is_apart[old] | (new[old] < 0)
        code[i] = new[old] = n_codes if is_first else new[old]
        n_codes += is_first
    return result
