"""The base of the compiled classes: memory that lives as long as they do."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    NOWAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdlib cimport abort
from libc.string cimport memset

from lrtc._simd.table cimport round_up

cnp.import_array()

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
    return (CHUNK_BYTES // 4 << size // 4) * (4 + size % 4)


cdef inline intp size_for(intp n_bytes) noexcept nogil:
    """The smallest of the sizes that holds so many bytes."""
    cdef intp size = 0
    while bytes_of_size(size) < n_bytes:
        size += 1
    return size


cdef Chunk* take_spare(intp size) noexcept nogil:
    """A freed chunk of that size, or NULL."""
    global spare_bytes
    cdef Chunk* chunk = NULL
    if PyThread_acquire_lock(spare_lock, NOWAIT_LOCK):
        chunk = spare[size]
        if chunk:
            spare[size], spare_bytes = chunk.previous, spare_bytes - chunk.size
        PyThread_release_lock(spare_lock)
    return chunk


cdef void release(Chunk* chunk) noexcept nogil:
    """Keep a chunk as a spare if there is room, and else free it."""
    global spare_bytes
    cdef intp size
    if not LRTC_CHECKED and PyThread_acquire_lock(spare_lock, NOWAIT_LOCK):
        if spare_bytes + chunk.size <= MOST_SPARE_BYTES:
            size = size_for(chunk.size)
            chunk.previous, spare_bytes = spare[size], spare_bytes + chunk.size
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
    """Bounds checks do not see raw pointers, so a checked build guards each array's ends."""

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
        cdef Chunk* chunk = NULL
        if not LRTC_CHECKED:  # whose guards lie right beside the bytes asked for
            chunk, n_bytes = take_spare(size_for(n_bytes)), bytes_of_size(size_for(n_bytes))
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
        self.cursor, self.room = self.cursor + size, self.room - size
        return self.cursor - size

    cdef double* doubles(self, intp n) except NULL nogil:
        return <double*>self.take(n * sizeof(double))

    cdef double* zeros(self, intp n) except NULL nogil:
        return <double*>memset(self.doubles(n), 0, n * sizeof(double))

    cdef int32_t* ints(self, intp n) except NULL nogil:
        return <int32_t*>self.take(n * sizeof(int32_t))
