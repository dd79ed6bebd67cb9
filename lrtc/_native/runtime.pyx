"""Gives every compiled module its memory, its access to arrays, and its passes over rows.

A `Workspace` owns memory, `Cells` is an encoded table, and a `Sweep` is a pass over rows in blocks.
The threads that share a sweep are in `team`, which is separate since it must load without NumPy.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    NOWAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport abort
from libc.string cimport memset

from lrtc._native.team cimport BLOCK_WORK, n_seats, note_work, share
from lrtc._simd.table cimport best_kernels, intp, round_up

cnp.import_array()


# The base of the compiled classes: memory that lives as long as they do.


cdef extern from *:
    """
    #ifndef LRTC_CHECKED
      #define LRTC_CHECKED 0
    #endif
    """
    bint LRTC_CHECKED


cdef enum:
    ALIGNMENT = 64
    UNSET_BYTE = 0x7F  # eight of them make a huge number, and four a huge index
    GUARD_BYTE = 0x01  # a tiny number, since adding to a huge one would leave no trace
    CHUNK_BYTES = 1 << 15  # a node needs dozens of small arrays, which share chunks
    HUGE_BYTES = 1 << 22  # from here on NumPy allocates, since it asks for huge pages
    MOST_SPARE_BYTES = 1 << 25
    N_SIZES = 32  # from CHUNK_BYTES to HUGE_BYTES, with four to each doubling

CHECKED = LRTC_CHECKED

# Freed chunks are kept by size. Handed back to the system, they would have to be paged in again
# for the next step of a fit, which can take a third of its time. Nobody waits for the lock.
cdef Chunk* spare[N_SIZES]
cdef intp spare_bytes = 0
cdef PyThread_type_lock spare_lock = PyThread_allocate_lock()


cdef inline intp bytes_of_size(intp size) noexcept nogil:
    """Return the bytes of a chunk in the given size class."""
    return (CHUNK_BYTES // 4 << size // 4) * (4 + size % 4)


cdef inline intp size_for(intp n_bytes) noexcept nogil:
    """Return the smallest size class that holds so many bytes."""
    cdef intp size = 0
    while bytes_of_size(size) < n_bytes:
        size += 1
    return size


cdef Chunk* take_spare(intp size) noexcept nogil:
    """Return a freed chunk of that size class, or NULL if there is none or the lock is busy."""
    global spare_bytes
    cdef Chunk* chunk = NULL
    if PyThread_acquire_lock(spare_lock, NOWAIT_LOCK):
        chunk = spare[size]
        if chunk:
            spare[size] = chunk.previous
            spare_bytes -= chunk.size
        PyThread_release_lock(spare_lock)
    return chunk


cdef void release(Chunk* chunk) noexcept nogil:
    """Keep a chunk as a spare if there is room, and else free it."""
    global spare_bytes
    cdef intp size
    if not LRTC_CHECKED and PyThread_acquire_lock(spare_lock, NOWAIT_LOCK):
        if spare_bytes + chunk.size <= MOST_SPARE_BYTES:
            size = size_for(chunk.size)
            chunk.previous = spare[size]
            spare_bytes += chunk.size
            spare[size], chunk = chunk, NULL
        PyThread_release_lock(spare_lock)
    PyMem_RawFree(chunk)


cdef inline char* aligned(char* address) noexcept nogil:
    return address + ALIGNMENT - <size_t>address % ALIGNMENT


cdef bint guards_are_intact(const Chunk* chunk) noexcept:
    cdef intp i
    for i in range(ALIGNMENT):
        if chunk.start[-1 - i] != GUARD_BYTE or chunk.start[chunk.size + i] != GUARD_BYTE:
            return False
    return True


@cython.no_gc
cdef class Workspace:
    """Owns memory that is freed with the object. Most compiled classes derive from it.

    Bounds checks do not see raw pointers. So a checked build puts guard bytes at both ends of each
    array, and aborts if they have changed when the array is freed.
    """

    def __dealloc__(self):
        cdef Chunk* chunk
        while self.chunks:
            chunk, self.chunks = self.chunks, self.chunks.previous
            if LRTC_CHECKED and not guards_are_intact(chunk):
                abort()
            release(chunk)

    cdef int keep(self, object owner) except -1:
        """Keep alive the owner of memory that this object points into."""
        self.kept = (owner, self.kept)
        return 0

    cdef int _add_chunk(self, intp n_bytes) except -1 nogil:
        """Put a chunk of at least `n_bytes` at the head of `self.chunks`."""
        cdef Chunk* chunk = NULL
        if not LRTC_CHECKED:  # whose guards lie right beside the bytes asked for
            chunk = take_spare(size_for(n_bytes))
            n_bytes = bytes_of_size(size_for(n_bytes))
        cdef intp size = sizeof(Chunk) + n_bytes + 3 * ALIGNMENT
        if not chunk:
            chunk = <Chunk*>PyMem_RawMalloc(size)
        if not chunk:
            with gil:
                raise MemoryError(f"Unable to allocate {n_bytes:,} bytes.")
        if LRTC_CHECKED:
            memset(chunk, GUARD_BYTE, size)
        chunk[0] = Chunk(self.chunks, aligned(<char*>(chunk + 1)) + ALIGNMENT, n_bytes)
        if LRTC_CHECKED:
            memset(chunk.start, UNSET_BYTE, n_bytes)
        self.chunks = chunk
        return 0

    cdef void* _take_huge(self, intp n_bytes) except NULL with gil:
        cdef cnp.npy_intp size = n_bytes + ALIGNMENT
        array = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.keep(array)
        return aligned(<char*>cnp.PyArray_DATA(array))

    cdef void* take(self, intp n_bytes) except NULL nogil:
        """Return uninitialised memory that starts a cache line, and lives as long as this object.
        """
        cdef intp size = round_up(n_bytes + 1, ALIGNMENT)
        if self.host:
            return (<Workspace>self.host).take(n_bytes)
        if size >= HUGE_BYTES and not LRTC_CHECKED:
            return self._take_huge(size)
        if size > CHUNK_BYTES // 2 or LRTC_CHECKED:
            self._add_chunk(n_bytes)
            return self.chunks.start
        if size > self.room:
            self._add_chunk(CHUNK_BYTES)
            self.cursor, self.room = self.chunks.start, CHUNK_BYTES
        self.cursor += size
        self.room -= size
        return self.cursor - size

    cdef double* doubles(self, intp n) except NULL nogil:
        return <double*>self.take(n * sizeof(double))

    cdef double* zeros(self, intp n) except NULL nogil:
        return <double*>memset(self.doubles(n), 0, n * sizeof(double))

    cdef int32_t* ints(self, intp n) except NULL nogil:
        return <int32_t*>self.take(n * sizeof(int32_t))


# How compiled code reads NumPy arrays and encoded tables.


cdef const void* data_of(object array, int dtype) except NULL:
    """Return the address of a C-ordered array, after checking its type.

    A typed memoryview would do, but taking one costs as much as a small node's arithmetic, and the
    first one in a module adds 800 kB to its C.
    """
    if not (
        cnp.PyArray_Check(array)
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_ISCARRAY_RO(array)
    ):
        raise TypeError(f"Expected a C-ordered {cnp.PyArray_DescrFromType(dtype)} array.")
    return cnp.PyArray_DATA(array)


cdef const double* doubles_of(object array) except NULL:
    return <const double*>data_of(array, cnp.NPY_FLOAT64)


cdef const int32_t* ints_of(object array) except NULL:
    return <const int32_t*>data_of(array, cnp.NPY_INT32)


cdef const int64_t* longs_of(object array) except NULL:
    return <const int64_t*>data_of(array, cnp.NPY_INT64)


cdef const uint8_t* flags_of(object array) except NULL:
    return <const uint8_t*>data_of(array, cnp.NPY_BOOL)


cdef object new_doubles(intp n):
    """Return a NumPy vector of n zeros."""
    return cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&n, cnp.NPY_FLOAT64, 0)


cdef object new_ints(intp n):
    """Return an uninitialised NumPy vector of n int32 values."""
    return cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&n, cnp.NPY_INT32, 0)


@cython.final
cdef class Cells:
    """An encoded table: a C-ordered array, or a CSR matrix with sorted int32 indices."""

    def __init__(self, matrix):
        self.matrix, self.listings = matrix, {}
        self.n_rows, self.n_columns = matrix.shape
        self.is_sparse = not cnp.PyArray_Check(matrix)
        self.data = doubles_of(matrix.data if self.is_sparse else matrix)
        if self.is_sparse:
            self.indices = ints_of(matrix.indices)
            self.indptr = ints_of(matrix.indptr)

    def all_finite(self):
        cdef intp n = self.indptr[self.n_rows] if self.is_sparse else self.n_rows * self.n_columns
        cdef bint finite
        with nogil:
            finite = best_kernels().all_finite(self.data, n)
        return finite


# A pass over rows in blocks, which threads share.
#
# The blocks depend on the work alone and their sums are added in order, so the result is the same,
# to the bit, for any number of threads.


cdef enum:
    MOST_BLOCKS = 256
    WORK_PER_SUM = 256  # that a block must do, so that adding up the blocks costs next to nothing
    LINE = 16  # doubles that keep two threads' memory off each other's cache lines


cdef intp count_blocks(intp n_items, double work, intp n_sums) noexcept nogil:
    """Return the number of blocks for a pass.

    It is a power of two, which threads share evenly. More work also makes each block larger, since
    handing a block to a thread takes time.
    """
    cdef double most = min(work / (BLOCK_WORK + WORK_PER_SUM * n_sums), <double>n_items)
    cdef intp count = 1
    while count < MOST_BLOCKS and 2 * count * max(count // 8, 1) <= most:
        count *= 2
    return count


cdef int plan(Sweep* sweep, Workspace space, intp n_items, double work, intp n_sums,
              intp n_scratch, intp n_least=0) except -1 nogil:
    """Prepare a sweep over `n_items` items, with memory from `space`.

    `work` is roughly the number of multiplications in the whole pass. Each block gets `n_sums`
    sums, of which the first `n_least` are combined as minimums. Each thread gets `n_scratch`
    doubles.
    """
    sweep.n_items = n_items
    sweep.work = work
    sweep.n_least = n_least
    sweep.n_blocks = count_blocks(n_items, work, n_sums)
    sweep.n_seats = n_seats(work) if sweep.n_blocks > 1 else 1
    sweep.n_sums = round_up(n_sums, LINE)
    sweep.n_scratch = round_up(n_scratch, LINE)
    sweep.sums = space.doubles(
        sweep.n_sums * (sweep.n_blocks if sweep.n_seats > 1 else min(sweep.n_blocks, 2))
    )
    sweep.scratch = space.doubles(sweep.n_scratch * sweep.n_seats)
    return 0


cdef int run(Sweep* sweep, Block block, void* context) except -1 nogil:
    """Call `block` on every block of a planned sweep, and leave the totals in `sweep.sums`."""
    cdef intp i
    cdef bint is_shared = 1 < n_seats(sweep.work) <= sweep.n_seats
    sweep.block, sweep.context = block, context
    if is_shared:
        share(run_task, sweep, sweep.n_blocks, sweep.work)
    for i in range(sweep.n_blocks):
        if not is_shared:
            run_block(sweep, i, min(i, 1), 0)
            note_work(sweep.work / sweep.n_blocks)
        if i:
            add_block(sweep, sweep.sums + (i if is_shared else 1) * sweep.n_sums)
    return 0


cdef int for_blocks(Block block, void* context, intp n_items, double work) except -1 nogil:
    """Call `block` on every block of a pass that needs neither sums nor scratch memory."""
    cdef Sweep sweep = Sweep(n_items, count_blocks(n_items, work, 0), 0, 0, 0, 0, work, NULL, NULL,
                             block, context)
    return share(run_task, &sweep, sweep.n_blocks, work)


cdef void run_task(void* sweep, intp index, intp seat) noexcept nogil:
    run_block(<Sweep*>sweep, index, index, seat)


cdef inline void run_block(Sweep* sweep, intp index, intp place, intp seat) noexcept nogil:
    """Reset the sums at `place`, and run block `index` with the scratch of the thread `seat`."""
    cdef double* sums = sweep.sums + place * sweep.n_sums
    fill(sums, sweep.n_least, INFINITY)
    fill(sums + sweep.n_least, sweep.n_sums - sweep.n_least, 0)
    sweep.block(sweep.context, sweep.n_items * index // sweep.n_blocks,
                sweep.n_items * (index + 1) // sweep.n_blocks, sums,
                sweep.scratch + seat * sweep.n_scratch)


cdef void add_block(Sweep* sweep, const double* part) noexcept nogil:
    cdef double* total = sweep.sums
    cdef intp i
    for i in range(sweep.n_least):
        total[i] = min(total[i], part[i])
    for i in range(sweep.n_least, sweep.n_sums):
        total[i] += part[i]
