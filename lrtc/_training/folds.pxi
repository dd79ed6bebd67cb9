# Assigns rows to the folds of cross-validation, so that each stratum is shared out evenly.
#
# This file is part of `dataset.pyx`, and serves `folds.py`. `groups.pxi` also uses its `Buckets`.


@cython.final
cdef class Buckets(Workspace):
    """Does the counting half of a counting sort, so that threads can place chunks of rows apart."""

    cdef const uint16_t* keys
    cdef intp stride, mask, n_rows, n_keys, n_chunks, padded
    cdef int32_t* places  # by chunk and key, where its next row goes
    cdef int32_t* start  # by key, and one more

    cdef int count(self, const uint16_t* keys, intp stride, intp n_rows, intp n_keys,
                   intp n_chunks) except -1 nogil:
        """Count the keys in each chunk of rows, and set `start` and `places`.

        A row's key is as many of the low bits of `keys[row * stride]` as `n_keys` needs.
        """
        cdef intp key, chunk, size, total = 0
        self.keys = keys
        self.stride = stride
        self.n_rows = n_rows
        self.n_keys = n_keys
        self.n_chunks = n_chunks
        self.padded = round_up(n_keys, 32)
        self.mask = 0
        while self.mask < n_keys - 1:
            self.mask = 2 * self.mask + 1
        self.places = self.ints(n_chunks * self.padded)
        self.start = self.ints(n_keys + 1)
        share(count_chunk, <void*>self, n_chunks, 8.0 * n_rows)
        for key in range(n_keys):
            self.start[key] = total
            for chunk in range(n_chunks):
                size = self.places_of(chunk)[key]
                self.places_of(chunk)[key] = total
                total += size
        self.start[n_keys] = total
        return 0

    cdef inline intp key(self, intp row) noexcept nogil:
        return self.keys[row * self.stride] & self.mask

    cdef inline intp first_row(self, intp chunk) noexcept nogil:
        return self.n_rows * chunk // self.n_chunks

    cdef inline int32_t* places_of(self, intp chunk) noexcept nogil:
        return self.places + chunk * self.padded


cdef void count_chunk(void* own, intp chunk, intp seat) noexcept nogil:
    cdef int32_t* counts = (<Buckets>own).places_of(chunk)
    cdef intp row
    memset(counts, 0, (<Buckets>own).n_keys * sizeof(int32_t))
    for row in range((<Buckets>own).first_row(chunk), (<Buckets>own).first_row(chunk + 1)):
        counts[(<Buckets>own).key(row)] += 1


cdef enum:
    CHUNKS = 64


@cython.final
cdef class FoldAssigner:
    """Holds the rows' strata, counted by chunk, and the `folds` that are being assigned."""

    cdef Buckets strata
    cdef object folds
    cdef int32_t* fold
    cdef int32_t* order
    cdef uint32_t n_folds
    cdef uint64_t seed

    def __init__(self, strata, intp n_folds, intp n_chunks):
        strata = np.ascontiguousarray(strata, np.int16)
        cdef const uint16_t* keys = <const uint16_t*>cnp.PyArray_DATA(strata)
        cdef intp i, n = len(strata)
        cdef short last = 0
        self.strata = Buckets()
        self.folds = new_ints(n)
        self.n_folds = n_folds
        self.strata.keep(strata)
        self.fold = <int32_t*>ints_of(self.folds)
        with nogil:
            for i in range(n):
                last = max(last, <short>keys[i])
            self.strata.count(keys, 1, n, last + 1, n_chunks)

    cdef void deal(self, intp chunk) noexcept nogil:
        """Assign the rows of a chunk, in `order`, to the folds in turn within each stratum."""
        cdef int32_t* places = self.strata.places_of(chunk)
        cdef intp i, row
        for i in range(self.strata.first_row(chunk), self.strata.first_row(chunk + 1)):
            row = self.order[i]
            self.fold[row] = <uint32_t>places[self.strata.key(row)] % self.n_folds
            places[self.strata.key(row)] += 1

    cdef void shuffle(self, intp chunk) noexcept nogil:
        """Write a random order of a chunk's rows, by a Fisher-Yates shuffle with SplitMix64."""
        cdef intp i, other, first = self.strata.first_row(chunk)
        cdef uint64_t word
        for i in range(first, self.strata.first_row(chunk + 1)):
            word = ((self.seed << 32) + i + 1) * 0x9E3779B97F4A7C15ULL
            word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
            word = (word ^ word >> 27) * 0x94D049BB133111EBULL
            other = first + <intp>((word >> 32) * <uint64_t>(i - first + 1) >> 32)
            self.order[i] = self.order[other]
            self.order[other] = i


cdef void shuffle_and_deal(void* assigner, intp chunk, intp seat) noexcept nogil:
    (<FoldAssigner>assigner).shuffle(chunk)
    (<FoldAssigner>assigner).deal(chunk)


def deal_in_order(strata, order, intp n_folds):
    """Return each row's fold. Each stratum's rows go to the folds in turn, in that `order`."""
    cdef FoldAssigner assigner = FoldAssigner(strata, n_folds, 1)
    assigner.order = <int32_t*>ints_of(order)
    assigner.deal(0)
    return assigner.folds


def deal_in_chunks(strata, uint64_t seed, intp n_folds):
    """Return each row's fold, as `deal_in_order` does for a random order within each chunk."""
    cdef FoldAssigner assigner = FoldAssigner(strata, n_folds, CHUNKS)
    assigner.order = assigner.strata.ints(len(strata))
    assigner.seed = seed
    with nogil:
        share(shuffle_and_deal, <void*>assigner, CHUNKS, 32.0 * assigner.strata.n_rows)
    return assigner.folds


cdef void deal_runs(void* assigner, intp chunk, intp seat) noexcept nogil:
    cdef int32_t* places = (<FoldAssigner>assigner).strata.places_of(chunk)
    cdef const int32_t* start = (<FoldAssigner>assigner).strata.start
    cdef intp row, key, later
    for row in range((<FoldAssigner>assigner).strata.first_row(chunk),
                     (<FoldAssigner>assigner).strata.first_row(chunk + 1)):
        key = (<FoldAssigner>assigner).strata.key(row)
        places[key] += 1
        later = start[key + 1] - places[key]
        (<FoldAssigner>assigner).fold[row] = later * (<FoldAssigner>assigner).n_folds // (
            start[key + 1] - start[key]
        )


def deal_in_runs(strata, intp n_folds):
    """Return each row's fold, so that a fold has consecutive rows of each stratum.

    Fold 0 gets the last rows.
    """
    cdef intp n_chunks = min(1 + len(strata) // 10_000, CHUNKS)
    cdef FoldAssigner assigner = FoldAssigner(strata, n_folds, n_chunks)
    with nogil:
        share(deal_runs, <void*>assigner, n_chunks, 32.0 * assigner.strata.n_rows)
    return assigner.folds


def part_rows(fold_of_row, int32_t fold, intp size):
    """Return the rows outside `fold`, and the rows in it. `size` must be the number in it."""
    cdef const int32_t* own = ints_of(fold_of_row)
    cdef intp i, n_inside = 0, n = len(fold_of_row)
    others, members = new_ints(n - size + 1), new_ints(size + 1)
    cdef int32_t* outside = <int32_t*>ints_of(others)
    cdef int32_t* inside = <int32_t*>ints_of(members)
    with nogil:
        for i in range(n):
            outside[i - n_inside] = inside[n_inside] = i
            n_inside += own[i] == fold
    return others[:n - size], members[:size]
