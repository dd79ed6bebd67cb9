# The standardised terms of one node's rows: the matrix A of its linear model.
#
# This file is part of `linear_model.pyx`. `NodeLoss` and `BlockHessian` multiply by this matrix.
#
# Column 0 is the intercept, and terms that are constant in the node have no column. Dense columns
# are held in tiles, as doubles or, if the design `is_single`, as floats. Sparse columns are never
# centred in memory. Instead, `to_raw` and `from_raw` move the centring to the coefficients. A "raw"
# vector is one that matches the values as they are stored.


cdef double FEW_INDICATORS = tuning.FEW_INDICATORS
cdef double COLUMNS_PER_ENTRY = tuning.COLUMNS_PER_ENTRY


cdef inline intp lanes_for(intp n_out) noexcept nogil:
    return 1 if n_out == 1 else round_up(n_out, simd.width)


@cython.final
cdef class NodeDesign(Measures):
    """Holds a node's design matrix, with the dense columns before the sparse ones."""

    cdef int build(self, bint is_single) except -1 nogil:
        """Build a column for each term that varies. Runs only once, so solvers can share a
        design.
        """
        if self.dense:
            return 0
        self.measure()
        if self._prefers_sparse():
            self._add_columns(self.table.n_dense)
            self._add_sparse_columns()
        else:
            self._add_columns(self.table.n_terms)
        return self._fill(is_single)

    cdef bint _prefers_sparse(self) noexcept nogil:
        """Return whether to store the indicators as lists of entries. A few are cheaper dense."""
        cdef intp j, n = 0
        for j in range(self.table.n_dense, self.table.n_terms):
            n += self.spread[j] > 0
        return self.table.cells.is_sparse or n > min(
            FEW_INDICATORS + COLUMNS_PER_ENTRY * self.own_entries_per_row, 4 * FEW_INDICATORS
        )

    cdef int _add_columns(self, intp n_terms) except -1 nogil:
        """Add a dense column for the intercept, and for each of the first `n_terms` that varies."""
        cdef intp j, room = self.table.n_terms + 1
        self.term, self.factor = self.ints(room), self.doubles(room)
        self.n_dense = 1
        self.term[0] = -1
        self.factor[0] = 1
        for j in range(n_terms):
            if self.spread[j]:
                self.term[self.n_dense] = j
                self.factor[self.n_dense] = 1 / self.spread[j]
                self.n_dense += 1
        return 0

    cdef int _add_sparse_columns(self) except -1 nogil:
        """Add a sparse column for each listed term that varies, with its origin and factor."""
        cdef intp j, s, n_terms = self.table.n_terms
        self.origin, self.entry_factor = self.doubles(n_terms), self.doubles(n_terms)
        self.implied, self.slot = self.ints(n_terms), self.ints(n_terms)
        for j in range(self.table.n_dense, n_terms):
            s = self.slot[j] = self.n_sparse if self.spread[j] else -1
            if s >= 0:
                self.n_sparse += 1
                self.origin[s] = self.share[j] - (self.table.implied[j] == j)
                self.entry_factor[s] = self._entry_unit(j) / self.spread[j]
                self.term[self.n_dense + s] = j
                self.factor[self.n_dense + s] = 1 / self.spread[j]
        for s in range(self.n_sparse):
            j = self.table.implied[self.term[self.n_dense + s]]
            self.implied[s] = self.slot[j] if j >= 0 else -1
        return 0

    cdef int _fill(self, bint is_single) except -1 nogil:
        """Allocate the columns in the given precision, and fill them from the table."""
        cdef int64_t n_entries = 0
        cdef intp t
        self.is_single = is_single
        self.precision = &simd.floats if is_single else &simd.doubles
        self.n_columns = self.n_dense + self.n_sparse
        self.dense = <char*>self.take(self.n_tiles * self.n_dense * self.stride
                                      * self.precision.item_size)
        if self.n_sparse:
            self.first_entry = <int64_t*>self.take(self.n_tiles * sizeof(int64_t))
            for t in range(self.n_tiles):
                self.first_entry[t] = n_entries
                n_entries = n_entries + self.tile_entries[t]
            self.entry_start = self.ints(self.n_tiles * (self.stride + 1))
            self.entry_row, self.entry_slot = self.ints(n_entries), self.ints(n_entries)
            if self.table.entry_value:
                self.entry_value = <char*>self.take(n_entries * self.precision.item_size)
        return for_blocks(fill_tiles, <void*>self, self.n_tiles,
                          6.0 * self.n_rows * self.n_dense + 16 * n_entries)

    cdef void _fill_dense(self, intp t) noexcept nogil:
        """Write the standardised dense columns of tile `t`."""
        cdef intp j, n = self.padded_rows(t)
        cdef Scaling scaling
        cdef TileReader reader
        fill(reader.values, n, 1)
        self.precision.convert(self.column(t, 0), reader.values, n)
        if self.n_dense > 1:
            move_to(&reader, self, t, self.n_dense - 1)
        for j in range(1, self.n_dense):
            scaling = scaling_of(self.table, self.term[j], self.centre[self.term[j]],
                                 self.factor[j])
            self.precision.standardise(self.column(t, j),
                                       read_term(&reader, self.table, self.term[j]), n, &scaling)

    cdef void _fill_sparse(self, intp t) noexcept nogil:
        """Copy the entries of tile `t`, leaving out those of terms that have no column."""
        cdef const int64_t* listed = self.table.entry_start
        cdef const int32_t* term = self.table.entry_term
        cdef const int32_t* rows = self.row + t * self.stride
        cdef const int32_t* slot_of = self.slot + self.table.n_dense
        cdef Entries entries = self.entries(t)
        cdef int32_t i, slot, n = 0
        cdef int64_t e
        for i in range(entries.n_rows):
            (<int32_t*>entries.start)[i] = n
            for e in range(listed[rows[i]], listed[rows[i] + 1]):
                slot = slot_of[term[e]]
                (<int32_t*>entries.row)[n] = i
                (<int32_t*>entries.slot)[n] = slot
                if entries.value and self.is_single:
                    (<float*>entries.value)[n] = self.table.entry_value[e]
                elif entries.value:
                    (<double*>entries.value)[n] = self.table.entry_value[e]
                n += slot >= 0
        (<int32_t*>entries.start)[entries.n_rows] = n

    def class_sums(self, bint is_single):
        """Return each class's weighted sum of each column, as (n_classes, n_columns)."""
        cdef intp n_classes = self.targets.n_classes
        cdef Sweep sweep
        with nogil:
            self.build(is_single)
            plan(&sweep, self, self.n_tiles, self.pass_work(n_classes), self.raw_size(n_classes),
                 n_classes * self.stride)
            run(&sweep, add_class_sums, <void*>self)
        result = new_doubles(n_classes * self.n_columns)
        self.from_raw(sweep.sums, n_classes, <double*>doubles_of(result))
        return result.reshape(n_classes, self.n_columns)

    cdef Entries entries(self, intp t) noexcept nogil:
        """Return the sparse entries of tile `t`."""
        cdef int64_t first = self.first_entry[t]
        cdef const char* values = self.entry_value
        if values:
            values += first * self.precision.item_size
        return Entries(self.tile_rows(t), self.entry_start + t * (self.stride + 1),
                       self.entry_row + first, self.entry_slot + first, values)

    cdef intp raw_size(self, intp n_out) noexcept nogil:
        """Return the length of a raw vector for `n_out` outputs.

        It holds the dense columns' values by output, and then the sparse columns' by column.
        """
        return round_up(n_out * self.n_dense, 8) + round_up(self.n_sparse * lanes_for(n_out), 8)

    cdef void to_raw(self, const double* coef, intp n_out, double* raw) noexcept nogil:
        """Convert `coef`, (n_out, n_columns), to coefficients of the stored values, in `raw`.

        The centring of sparse columns moves to the intercept. The coefficient of an implied level
        is subtracted from those of its feature's other levels.
        """
        cdef double* by_slot = raw + round_up(n_out * self.n_dense, 8)
        cdef intp k, s, other, step = lanes_for(n_out)
        cdef const double* own
        cdef double value, shift
        for k in range(n_out):
            memcpy(raw + k * self.n_dense, coef + k * self.n_columns, self.n_dense * sizeof(double))
            own = coef + k * self.n_columns + self.n_dense
            shift = 0
            for s in range(self.n_sparse):
                value = own[s] * self.entry_factor[s]
                other = self.implied[s]
                shift += value * self.origin[s]
                if other >= 0:
                    value -= own[other] * self.entry_factor[other]
                by_slot[s * step + k] = value
            raw[k * self.n_dense] -= shift
        if self.is_single:
            self.precision.convert(raw, raw, round_up(n_out * self.n_dense, 8))

    cdef void from_raw(self, double* raw, intp n_out, double* sums) noexcept nogil:
        """Convert the sums of `add_sums` to sums over the columns, as (n_out, n_columns).

        This is the transpose of `to_raw`. It overwrites `raw`.
        """
        cdef double* by_slot = raw + round_up(n_out * self.n_dense, 8)
        cdef intp k, s, other, step = lanes_for(n_out)
        cdef double* own
        cdef double total
        for s in range(self.n_sparse):
            other = self.implied[s]
            if other >= 0 and other != s:
                for k in range(n_out):
                    by_slot[other * step + k] -= by_slot[s * step + k]
        for k in range(n_out):
            memcpy(sums + k * self.n_columns, raw + k * self.n_dense, self.n_dense * sizeof(double))
            own = sums + k * self.n_columns + self.n_dense
            total = raw[k * self.n_dense]
            for s in range(self.n_sparse):
                own[s] = (by_slot[s * step + k] - self.origin[s] * total) * self.entry_factor[s]

    cdef void scores(self, intp t, const double* raw, intp n_out, double* out) noexcept nogil:
        """Write A w for the rows of tile `t` to `out`, (n_out, stride). `raw` is w from
        `to_raw`.
        """
        self.precision.combine(out, n_out, raw, self.column(t, 0), self.stride, self.n_dense,
                               self.padded_rows(t))
        cdef Entries entries
        if self.n_sparse:
            entries = self.entries(t)
            self.precision.add_sparse_scores(out, self.stride, n_out,
                                             raw + round_up(n_out * self.n_dense, 8), &entries,
                                             entries.value)

    cdef void add_sums(self, intp t, double* factor, intp n_out, double* raw) noexcept nogil:
        """Add tile `t`'s part of A' factor to `raw`. `factor`, (n_out, stride), is overwritten."""
        cdef intp k, n = self.padded_rows(t)
        cdef Entries entries
        for k in range(n_out if self.is_single else 0):
            self.precision.convert(<float*>factor + k * self.stride, factor + k * self.stride, n)
        self.precision.add_inner(raw, self.n_dense, factor, n_out, self.column(t, 0), self.n_dense,
                                 self.stride, n, False)
        if self.n_sparse:
            entries = self.entries(t)
            self.precision.add_sparse_sums(raw + round_up(n_out * self.n_dense, 8), factor,
                                           self.stride, n_out, &entries)


cdef void fill_tiles(void* design, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<NodeDesign>design)._fill_dense(t)
        if (<NodeDesign>design).n_sparse:
            (<NodeDesign>design)._fill_sparse(t)


cdef void add_class_sums(void* design, intp first, intp end, double* sums,
                         double* scratch) noexcept nogil:
    """Add some tiles to the raw sums of `class_sums`."""
    cdef intp n_classes = (<NodeDesign>design).targets.n_classes
    cdef intp t, k, i, stride = (<NodeDesign>design).stride
    cdef const double* target
    cdef const double* weight
    for t in range(first, end):
        target = (<NodeDesign>design).target + t * stride
        weight = (<NodeDesign>design).weights(t)
        for k in range(n_classes):
            for i in range(stride):
                scratch[k * stride + i] = weight[i] if target[i] == k else 0
        (<NodeDesign>design).add_sums(t, scratch, n_classes, sums)
