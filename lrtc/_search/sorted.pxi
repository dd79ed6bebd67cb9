# A node's rows in the order of each feature.
#
# This file is part of `_splitter.pyx`. The columns are sorted once, and children inherit the order
# by stable partition. A scan for cuts then never needs to read the table.


cdef uint64_t MISSING_KEY = 0xFFFFFFFFFFFFFFFFULL


cdef enum:
    KEYS_AT_ONCE = 1 << 20
    KEYS_TO_SHARE = 1 << 16


cdef struct Outputs:  # where the next entry of each side goes
    uint32_t* left
    uint32_t* right
    uint32_t* left_end
    uint32_t* right_end
    uint32_t* spare


cdef struct Partition:
    void* whole
    void* left
    void* right
    const int32_t* side
    const uint32_t* move


cdef inline uint64_t sort_key(double x) noexcept nogil:
    """Return an integer that sorts as x does, with NaN last. Trailing zero bits stay zero."""
    cdef uint64_t key, sign = 1ULL << 63
    memcpy(&key, &x, 8)
    key = sign - (key ^ sign) if key & sign else sign + key
    return MISSING_KEY if x != x else key


cdef inline int bits_for(intp n) noexcept nogil:
    cdef int n_bits = 1
    while n >> n_bits:
        n_bits += 1
    return n_bits


cdef int compare_keys(const void* a, const void* b) noexcept nogil:
    cdef uint64_t first = (<const uint64_t*>a)[0]
    cdef uint64_t second = (<const uint64_t*>b)[0]
    return (first > second) - (first < second)


@cython.final
cdef class SortedColumns(Workspace):
    """Holds a column of 32-bit entries for each of `features`, over a node's `rows`.

    A numeric column is sorted by value, with its `n_present` numbers before the missing ones. An
    entry is `position << 1 | changed`. The position is an index into `rows`, and `changed` is 1 if
    the value differs from the one before. A categorical column holds each row's code, unsorted.

    `n_levels` has an entry for every feature of `cells`, which is negative for a numeric one.
    """

    cdef readonly Cells cells
    cdef readonly object rows, features, n_levels
    cdef intp n_rows, n_columns
    cdef const int32_t* row
    cdef const int32_t* feature
    cdef const int32_t* levels_of
    cdef uint32_t* entries
    cdef int32_t* n_present

    def __init__(self, Cells cells, rows, features, n_levels):
        self._allocate(cells, rows, features, n_levels)
        # Several columns at once use more of each cache line that is fetched.
        cdef intp step = max(KEYS_AT_ONCE // self.n_rows, min(self.n_columns // 4, 8), 1)
        cdef intp n = self.n_columns
        if self.n_rows * n > KEYS_TO_SHARE and team_size() > 1:
            step = max(min(step, n // (2 * team_size())), 1)
        map_calls(self._sort, [(j, min(step, n - j)) for j in range(0, n, step)], self._work_of)

    def _work_of(self, group):
        return 64.0 * group[1] * self.n_rows

    cdef int _allocate(self, Cells cells, rows, features, n_levels) except -1:
        self.cells = cells
        self.rows = rows
        self.features = features
        self.n_levels = n_levels
        self.row = ints_of(rows)
        self.feature = ints_of(features)
        self.levels_of = ints_of(n_levels)
        self.n_rows = len(rows)
        self.n_columns = len(features)
        self.entries = <uint32_t*>self.ints(self.n_rows * self.n_columns + 1)
        self.n_present = self.ints(self.n_columns)
        return 0

    def _sort(self, group):
        """Fill a group of columns, given as (first column, number of columns).

        It sorts keys whose lowest bits are replaced by the row's position, which is far faster than
        an argsort.
        """
        cdef intp n_numeric = 0
        cdef intp first = group[0]
        cdef intp n_columns = group[1]
        cdef intp j
        for j in range(first, first + n_columns):
            n_numeric += self.levels_of[self.feature[j]] < 0
        array = np.empty((max(n_numeric, 1), self.n_rows), dtype=np.uint64)
        cdef uint64_t* keys = <uint64_t*>longs_of(array.view(np.int64))
        cdef Workspace space = Workspace()
        cdef uint64_t* seen = <uint64_t*>space.zeros(n_columns)
        cdef uint64_t low_bits = (1ULL << bits_for(self.n_rows)) - 1
        with nogil:
            self._read_keys(first, n_columns, keys, seen)
        array[:n_numeric].sort()
        with nogil:
            n_numeric = 0
            for j in range(n_columns):
                if self.levels_of[self.feature[first + j]] < 0:
                    self._finish(first + j, keys + n_numeric * self.n_rows,
                                 seen[j] & low_bits == 0)
                    n_numeric += 1
                note_work(64 * self.n_rows)

    cdef void _read_keys(self, intp first, intp n_columns, uint64_t* keys,
                         uint64_t* seen) noexcept nogil:
        """Write the sort keys of a group's numeric columns, and copy the codes of the others.

        `seen` gets the bitwise OR of each column's full keys. It shows whether the positions
        replaced any bits that were in use.
        """
        cdef uint64_t key, used, high_bits = ~((1ULL << bits_for(self.n_rows)) - 1)
        cdef intp block, i, j, feature, n = self.n_rows
        cdef uint64_t* out
        for block in range(0, n, 128):
            out = keys
            for i in range(block + 128, min(block + 256, n)):
                for j in range(0, min(n_columns, 64), 8):
                    self.cells.fetch(self.row[i], self.feature[first + j])
            for j in range(n_columns):
                feature = self.feature[first + j]
                used = 0
                if self.levels_of[feature] >= 0:
                    for i in range(block, min(block + 128, n)):
                        self.column(first + j)[i] = <uint32_t>self.cells.at(self.row[i], feature)
                    continue
                for i in range(block, min(block + 128, n)):
                    key = sort_key(self.cells.at(self.row[i], feature))
                    used |= 0 if key == MISSING_KEY else key
                    out[i] = key & high_bits | <uint64_t>i
                seen[j] |= used
                out += n

    cdef void _finish(self, intp column, uint64_t* keys, bint lossless) noexcept nogil:
        """Turn a column's sorted keys into entries, and count its numbers.

        Unless the keys are `lossless`, different values may have tied. So each run of ties is then
        sorted again.
        """
        cdef int n_bits = bits_for(self.n_rows)
        cdef uint64_t low_bits = (1ULL << n_bits) - 1, previous = 0
        cdef uint32_t* out = self.column(column)
        cdef intp i, start, n = self.n_rows
        for i in range(n):
            out[i] = <uint32_t>((keys[i] & low_bits) << 1) | (keys[i] >> n_bits != previous)
            previous = keys[i] >> n_bits
        while n and keys[n - 1] | low_bits == MISSING_KEY:
            n -= 1
        self.n_present[column] = n
        i = n if lossless else 1
        while i < n:
            if not out[i] & 1:
                start = i - 1
                while i < n and not out[i] & 1:
                    i += 1
                self._order_run(column, keys + start, i - start, out + start)
            i += 1

    cdef void _order_run(self, intp column, uint64_t* keys, intp n, uint32_t* out) noexcept nogil:
        """Sort a run of `n` tied entries by the low bits that their keys lost. Overwrites
        `keys`.
        """
        cdef uint64_t lost, differ = 0, low_bits = (1ULL << bits_for(self.n_rows)) - 1
        cdef intp i
        for i in range(n):
            lost = sort_key(self.cells.at(self.row[out[i] >> 1], self.feature[column])) & low_bits
            keys[i] = lost << 32 | out[i] >> 1
            differ |= lost ^ keys[0] >> 32
        if differ:
            qsort(keys, n, sizeof(uint64_t), compare_keys)
            for i in range(n):
                out[i] = <uint32_t>keys[i] << 1 | (i == 0 or keys[i] >> 32 != keys[i - 1] >> 32)

    cdef SortedColumns _part(self, rows):
        cdef SortedColumns part = SortedColumns.__new__(SortedColumns)
        part._allocate(self.cells, rows, self.features, self.n_levels)
        return part

    def partition(self, branch, left_rows, right_rows):
        """Return the sorted columns of two children, without sorting again.

        `branch` is 0 or 1 for each row, and `left_rows` and `right_rows` come from `split_rows`.
        """
        cdef const int32_t* side = ints_of(branch)
        cdef SortedColumns left = self._part(left_rows), right = self._part(right_rows)
        moves = new_ints(self.n_rows)
        cdef uint32_t* move = <uint32_t*>ints_of(moves)
        cdef Partition job = Partition(<void*>self, <void*>left, <void*>right, side, move)
        cdef intp i, n_right = 0
        with nogil:
            for i in range(self.n_rows):
                move[i] = (n_right if side[i] else i - n_right) << 1 | side[i]
                n_right += side[i]
            for_blocks(partition_columns, &job, self.n_columns, 8.0 * self.n_rows * self.n_columns)
        return left, right

    cdef void _partition_column(self, intp column, const int32_t* side, const uint32_t* move,
                                SortedColumns left, SortedColumns right) noexcept nogil:
        """Divide one column's entries between `left` and `right`, keeping their order.

        `move` has `new position << 1 | side` for each row.
        """
        cdef const uint32_t* own = self.column(column)
        cdef intp n = self.n_present[column]
        cdef uint32_t spare
        cdef Outputs outputs = Outputs(left.column(column), right.column(column),
                                       left.column(column + 1), right.column(column + 1), &spare)
        if self.levels_of[self.feature[column]] >= 0:
            partition_entries(True, own, self.n_rows, <const uint32_t*>side, &outputs)
            return
        partition_entries(False, own, n, move, &outputs)
        left.n_present[column] = outputs.left - left.column(column)
        right.n_present[column] = n - left.n_present[column]
        partition_entries(False, own + n, self.n_rows - n, move, &outputs)

    cdef inline uint32_t* column(self, intp column) noexcept nogil:
        return self.entries + column * self.n_rows

    cdef inline double value(self, intp column, intp index) noexcept nogil:
        return self.cells.at(self.row[self.column(column)[index] >> 1], self.feature[column])


cdef void partition_columns(void* context, intp first, intp end, double* sums,
                            double* scratch) noexcept nogil:
    cdef Partition* own = <Partition*>context
    cdef intp j
    for j in range(first, end):
        (<SortedColumns>own.whole)._partition_column(j, own.side, own.move,
                                                     <SortedColumns>own.left,
                                                     <SortedColumns>own.right)


cdef inline void partition_entries(const bint are_codes, const uint32_t* entries, intp n,
                                   const uint32_t* move, Outputs* outputs) noexcept nogil:
    """Append each of `n` entries to its side, with its new position and `changed` bit.

    If the entries `are_codes`, they are copied as they are, and `move` holds only the sides.

    Each entry is written to both sides and only one advances, which avoids an unpredictable jump. A
    full side writes to a spare place, since the next column may be another thread's.
    """
    cdef uint32_t side, target, changed_left = 0, changed_right = 0
    cdef uint32_t* left
    cdef uint32_t* right
    cdef intp i, first = 0, end, n_right, left_room, right_room
    while first < n:
        left_room, right_room = outputs.left_end - outputs.left, outputs.right_end - outputs.right
        end = min(first + (min(left_room, right_room) or n), n)
        left, right = outputs.left, outputs.right
        if not left_room:
            left = outputs.spare
        if not right_room:
            right = outputs.spare
        n_right = 0
        for i in range(first, end):
            if are_codes:
                side = move[i]
                left[i - first - n_right] = right[n_right] = entries[i]
            else:
                target = move[entries[i] >> 1]
                side = target & 1
                changed_left |= entries[i] & 1
                changed_right |= entries[i] & 1
                left[i - first - n_right] = target ^ side | changed_left
                right[n_right] = target ^ side | changed_right
                changed_left &= side
                changed_right &= side ^ 1
            n_right += side
        outputs.left = outputs.left + (end - first - n_right)
        outputs.right = outputs.right + n_right
        first = end
