# Scores the held-out rows of cross-validation.
#
# This file is part of `linear_model.pyx`. `_growth/sizing.py` scores the rows at each node that
# they reach, and then adds up the losses for each way to prune the tree (a "choice"). A "share" is
# the weight of the ancestors' model in a node's score. A "place" is an index into the held-out
# rows.


@cython.final
cdef class HeldOutLosses:
    """Holds the held-out rows that reach a node, and their losses there, by row and then share."""

    cdef readonly object places, rows, losses

    def part(self, is_kept):
        """Return the rows for which the mask `is_kept` is true, with their losses."""
        cdef HeldOutLosses part = HeldOutLosses.__new__(HeldOutLosses)
        part.places, part.rows = self.places[is_kept], self.rows[is_kept]
        part.losses = self.losses.reshape(len(is_kept), -1)[is_kept]
        return part


cdef struct Scores:
    void* held_out
    const int32_t* place
    const double* own
    const double* above
    double* losses
    intp n


cdef struct LossSpan:  # a node's losses, and the choices under which its rows end there
    const int32_t* place
    const double* losses
    intp n, first, end


cdef struct LossSpans:
    void* held_out
    LossSpan* spans
    intp n_choices
    const double* reference  # by place, the loss that is subtracted; or NULL


@cython.final
cdef class HeldOut(Workspace):
    """Computes the losses of one fold's held-out `rows`, for each of `shares`.

    For regression, the loss is the squared error or the deviance. For classes it is
    -log(p + floor), with the probability and the floor of the row's class. Without `floors`, it is
    the Brier score.
    """

    cdef Cells cells
    cdef Targets targets
    cdef const int32_t* row
    cdef const double* share
    cdef const double* floor
    cdef double* target
    cdef double* weight
    cdef double* latest
    cdef readonly double total_weight
    cdef intp n_rows, n_shares

    def __init__(self, Cells cells, Targets targets, rows, shares, floors):
        cdef intp i, n = len(rows)
        self.keep((rows, shares, floors))
        self.cells = cells
        self.targets = targets
        self.row = ints_of(rows)
        self.n_rows = n
        self.floor = optional_doubles(floors)
        self.share = doubles_of(shares)
        self.n_shares = len(shares)
        self.target = self.doubles(n)
        self.weight = self.doubles(n)
        self.latest = self.doubles(n)
        with nogil:
            for i in range(n):
                self.target[i] = targets.value[self.row[i]]
                self.weight[i] = targets.count(self.row[i], NULL) * targets.cost(self.row[i])
                self.total_weight += self.weight[i]

    def visit(self, places, own, above):
        """Return the `HeldOutLosses` of the rows at `places`.

        For each share, the score is (1 - share) times that of the scorer `own`, plus the share
        times that of `above`. If `above` is None, only `own` is used.
        """
        cdef HeldOutLosses visit = HeldOutLosses.__new__(HeldOutLosses)
        cdef intp n = len(places)
        cdef intp n_out = max(self.targets.n_outputs, 2)
        cdef intp i
        cdef const int32_t* place = ints_of(places)
        visit.places = places
        visit.rows = new_ints(n)
        visit.losses = new_doubles(n * self.n_shares)
        cdef int32_t* row = <int32_t*>ints_of(visit.rows)
        for i in range(n):
            row[i] = self.row[place[i]]
        first = own.score_rows(self.cells, visit.rows)
        second = first if above is None else above.score_rows(self.cells, visit.rows)
        cdef Scores scores = Scores(<void*>self, place, doubles_of(first), doubles_of(second),
                                    <double*>doubles_of(visit.losses), n)
        cdef Workspace space = Workspace()
        cdef Sweep sweep
        with nogil:
            plan(&sweep, space, (n + BLOCK_ROWS - 1) // BLOCK_ROWS,
                 32.0 * n * self.n_shares * n_out, 0, 3 * (min(n, BLOCK_ROWS) * n_out + 8))
            run(&sweep, score_blocks, &scores)
        return visit

    cdef void _score_block(self, const Scores* given, intp start, double* scratch) noexcept nogil:
        """Write the losses of the block of rows that begins at `start`, and update `latest`."""
        cdef intp n = min(BLOCK_ROWS, given.n - start)
        cdef intp n_out = self.targets.n_outputs
        cdef intp s, i
        cdef const int32_t* place = given.place + start
        cdef const double* own = given.own + start * n_out
        cdef const double* above = given.above + start * n_out
        cdef double* losses = given.losses + start * self.n_shares
        for s in range(self.n_shares):
            if s and own == above:
                for i in range(n):
                    losses[i * self.n_shares + s] = losses[i * self.n_shares]
                continue
            for i in range(n * n_out):
                scratch[i] = (1 - self.share[s]) * own[i] + self.share[s] * above[i]
            self._to_losses(place, n, scratch)
            for i in range(n):
                losses[i * self.n_shares + s] = scratch[i]
        for i in range(n):
            self.latest[place[i]] = losses[i * self.n_shares + self.n_shares // 2]

    cdef void _to_losses(self, const int32_t* place, intp n, double* scores) noexcept nogil:
        """Replace the `scores` of `n` rows by their losses, in place.

        The memory after the scores is used as scratch, and must hold twice as many again.
        """
        cdef intp i, k, label, width = max(self.targets.n_outputs, 2)
        cdef double* probabilities = scores + n * width + 8
        if self.targets.loss == SQUARED:
            for i in range(n):
                scores[i] = (scores[i] - self.target[place[i]]) ** 2
            return
        if self.targets.loss == TWEEDIE:
            for i in range(n):
                scores[i] = self._deviance(self.row[place[i]], scores[i])
            return
        for i in range(n if self.targets.known else 0):
            scores[i] += self.targets.known[self.row[place[i]]]
        to_probabilities(scores, n, self.targets.n_outputs, probabilities + n * width,
                         probabilities)
        for i in range(n):
            label = <intp>self.target[place[i]]
            scores[i] = probabilities[i * width + label]
            if self.floor:
                scores[i] += self.floor[label]
                continue
            scores[i] = 1 - 2 * scores[i]
            for k in range(width):
                scores[i] += probabilities[i * width + k] ** 2
        if self.floor:
            fill(scores + n, 8, 1)
            simd.minus_log(scores, round_up(n, simd.width))

    cdef double _deviance(self, intp row, double score) noexcept nogil:
        """Return one row's Tweedie deviance, from a tile of one register."""
        cdef double[8] target, weight, fitted, precision, gradient
        fill(target, 8, self.targets.value[row])
        fill(weight, 8, 2.0 / simd.width)
        fill(fitted, 8, score)
        fill(precision, 8, self.targets.known[row])
        cdef Tile tile = Tile(TWEEDIE, simd.width, 8, 1, NULL, &target[0], &weight[0], False,
                              &fitted[0], &precision[0], self.targets.shape, NULL)
        return simd.evaluate(&tile, gradient)

    def latest_loss(self):
        """Return the total loss under the middle share, with each row at the last node it
        visited.
        """
        return simd.dot(self.latest, self.weight, self.n_rows)

    def add_up(self, spans, intp n_choices, intp reference=-1):
        """Return the weighted sums of the losses and of their squares, as (2, n_choices *
        n_shares).

        Each of `spans` is (HeldOutLosses, first, end). Its rows end at that node under the choices
        in range(first, end). If `reference` is the index of a column of the result, each row's loss
        under that choice and share is subtracted first.
        """
        cdef intp n = len(spans)
        cdef intp size = n_choices * self.n_shares
        cdef intp n_losses = 0
        cdef intp i, j
        cdef Workspace space = Workspace()
        cdef LossSpans given = LossSpans(<void*>self, <LossSpan*>space.take(n * sizeof(LossSpan)),
                                         n_choices, NULL)
        cdef double* subtracted = space.doubles(self.n_rows)
        cdef LossSpan span
        cdef HeldOutLosses visit
        cdef Sweep sweep
        for j, (visit, span.first, span.end) in enumerate(spans):
            span.place, span.n = ints_of(visit.places), len(visit.places)
            span.losses = doubles_of(visit.losses)
            n_losses = n_losses + span.n
            given.spans[j] = span
            if reference >= 0 and span.first <= reference // self.n_shares < span.end:
                given.reference = subtracted
                for i in range(span.n):
                    subtracted[span.place[i]] = span.losses[i * self.n_shares
                                                            + reference % self.n_shares]
        with nogil:
            plan(&sweep, space, n, 16.0 * n_losses * self.n_shares, 2 * size, 0)
            run(&sweep, add_spans, &given)
        return copy_of(sweep.sums, 2 * size).reshape(2, size)

    cdef void _add_span(self, const LossSpan* span, const LossSpans* given,
                        double* sums) noexcept nogil:
        """Add one span's losses and their squares to the sums of each of its choices."""
        cdef intp i, s, choice
        cdef double loss, first, second
        for s in range(self.n_shares):
            first = second = 0
            for i in range(span.n):
                loss = span.losses[i * self.n_shares + s]
                loss -= given.reference[span.place[i]] if given.reference else 0
                first += self.weight[span.place[i]] * loss
                second += self.weight[span.place[i]] * loss * loss
            for choice in range(span.first, span.end):
                sums[choice * self.n_shares + s] += first
                sums[(given.n_choices + choice) * self.n_shares + s] += second


cdef void score_blocks(void* scores, intp first, intp end, double* sums,
                       double* scratch) noexcept nogil:
    cdef intp block
    for block in range(first, end):
        (<HeldOut>(<Scores*>scores).held_out)._score_block(<Scores*>scores, block * BLOCK_ROWS,
                                                           scratch)


cdef void add_spans(void* context, intp first, intp end, double* sums,
                    double* scratch) noexcept nogil:
    cdef LossSpans* given = <LossSpans*>context
    cdef intp j
    for j in range(first, end):
        (<HeldOut>given.held_out)._add_span(given.spans + j, given, sums)
