# A node's targets and weights, in tiles of rows that fit the cache.
#
# This file is part of `linear_model.pyx`. `Rows` is the base class of `Measures`, `NodeDesign` and
# `Residuals`.


cdef enum:
    ROWS_AHEAD = 32


cdef class Rows(Workspace):
    """Holds the targets and weights of some rows, in `n_tiles` tiles of `stride` rows.

    For a sample that was drawn by class, `boost` has a factor for each class's weights. A row's
    `count` is its sample weight times that factor, and its `weight` also includes its class weight.
    Rows that pad a tile weigh nothing. Nothing is read until `read` is called.
    """

    cdef int point_at(self, TermTable table, Targets targets, rows, boost) except -1:
        """Store the inputs and choose the size of a tile, without reading any row."""
        self.table = table
        self.targets = targets
        self.rows = rows
        self.boost = boost
        self.row = ints_of(rows)
        self.n_rows = len(rows)
        self.boosts = optional_doubles(boost)
        self.is_weighted = targets.weight or self.boosts
        self.padding = 2 * simd.width
        self.n_tiles = (self.n_rows + TILE_ROWS - 1) // TILE_ROWS
        self.stride = min(round_up(self.n_rows, self.padding), TILE_ROWS)
        return 0

    cdef int read(self) except -1 nogil:
        """Copy the targets and weights into tiles, and sum them by class. Runs only once."""
        cdef intp n = self.n_tiles * self.stride
        cdef intp n_sums = max(self.targets.n_classes, 2)
        cdef intp k
        cdef Sweep sweep
        if self.present:
            return 0
        self.target = self.doubles(n)
        self.count = self.doubles(n if self.is_weighted else 2 * self.stride)
        if not self.is_weighted:
            fill(self.count, 2 * self.stride, 1)
            k = self.tile_rows(self.n_tiles - 1)
            fill(self.count + k, self.stride - k, 0)
        if self.targets.class_weight:
            self.weight = self.doubles(n)
        if self.targets.known:
            self.known = self.doubles(n)
        plan(&sweep, self, self.n_tiles, n * (16.0 + 4 * self.targets.n_outputs), n_sums + 1, 0)
        run(&sweep, read_tiles, <void*>self)
        self.total_count, self.present = sweep.sums[0], sweep.sums + 1
        for k in range(self.targets.n_classes):
            self.n_present += self.present[k] > 0
        return 0

    cdef void _read_tile(self, intp t) noexcept nogil:
        """Copy the targets, counts and weights of tile `t`, and pad them with zeros."""
        cdef intp first = t * self.stride
        cdef intp n = self.tile_rows(t)
        cdef intp last = self.n_rows - 1 - first
        cdef intp i
        cdef const int32_t* row = self.row + first
        for i in range(n):
            prefetch(self.targets.value + row[min(i + ROWS_AHEAD, last)])
            self.target[first + i] = self.targets.label(row[i])
        fill(self.target + first + n, self.stride - n, 0)
        if self.is_weighted:
            for i in range(n):
                self.count[first + i] = self.targets.count(row[i], self.boosts)
            fill(self.count + first + n, self.stride - n, 0)
        if self.weight:
            for i in range(n):
                self.weight[first + i] = self.counts(t)[i] * self.targets.cost(row[i])
            fill(self.weight + first + n, self.stride - n, 0)
        if self.known:
            for i in range(n):
                self.known[first + i] = self.targets.known[row[i]]
            fill(self.known + first + n, self.stride - n, 0)

    cdef void _add_up_classes(self, intp t, double* sums) noexcept nogil:
        """Add tile `t` to `sums`, which holds the total count and then the entries of `present`."""
        cdef const double* target = self.target + t * self.stride
        cdef const double* weight = self.weights(t)
        cdef intp i, n = self.padded_rows(t)
        cdef double second
        sums[0] += simd.total(self.counts(t), n)
        if self.targets.n_classes > 2:
            for i in range(self.tile_rows(t)):
                sums[1 + <intp>target[i]] += weight[i]
            return
        if self.targets.loss == TWEEDIE:
            for i in range(n):
                sums[1] += weight[i] * self.known[t * self.stride + i]
                sums[2] += weight[i] * self.known[t * self.stride + i] * target[i]
            return
        second = simd.dot(weight, target, n)
        sums[2] += second
        if not self.targets.n_classes:
            sums[1] += simd.total(weight, n)
        elif not (self.is_weighted or self.weight):
            sums[1] += self.tile_rows(t) - second
        else:  # a subtraction would not leave an absent class at exactly zero
            second = 0
            for i in range(n):
                second += weight[i] * (1 - target[i])
            sums[1] += second

    cdef int choose_outputs(self, bint keeps_all, const double* inherited,
                            bint may_pair) except -1 nogil:
        """Choose the loss, and the classes that get an output.

        Unless `keeps_all`, a class gets none if it has no weight here or in `inherited`. If only
        two of several classes remain and they `may_pair`, they share one logit, which compares the
        second with the first, the `reference`.
        """
        cdef intp k, n = 0, n_classes = self.targets.n_classes
        cdef double* classes = self.doubles(n_classes + 1)
        self.loss = self.targets.loss
        for k in range(n_classes):
            classes[n] = k
            n += keeps_all or self.present[k] > 0 or inherited != NULL and inherited[k] > 0
        if self.loss == SOFTMAX and n == 1:
            classes[1] = (classes[0] + 1) % n_classes
            n = 2
        self.reference = -1
        if self.loss != SOFTMAX:
            classes[0], n = 1, 1
        elif n == 2 and may_pair:
            self.loss = LOGISTIC
            self.reference = <intp>classes[0]
            classes[0] = classes[1]
            n = 1
        self.classes = classes
        self.n_outputs = n
        return 0


cdef void read_tiles(void* rows, intp first, intp end, double* sums,
                     double* scratch) noexcept nogil:
    cdef intp t
    for t in range(first, end):
        (<Rows>rows)._read_tile(t)
        (<Rows>rows)._add_up_classes(t, sums)
