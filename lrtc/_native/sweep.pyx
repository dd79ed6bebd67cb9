"""A pass over rows in blocks, which threads share.

The blocks depend on the work alone and their sums are added in order, so the result is the same,
to the bit, for any number of threads.
"""

from libc.math cimport INFINITY

from lrtc._native.team cimport BLOCK_WORK, n_seats, note_work, share
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport round_up


cdef enum:
    MOST_BLOCKS = 256
    WORK_PER_SUM = 256  # that a block must do, so that adding up the blocks costs next to nothing
    LINE = 16  # doubles that keep two threads' memory off each other's cache lines


cdef intp count_blocks(intp n_items, double work, intp n_sums) noexcept nogil:
    """A power of two, which shares out evenly. Blocks grow with the work, as hand-overs cost."""
    cdef double most = min(work / (BLOCK_WORK + WORK_PER_SUM * n_sums), <double>n_items)
    cdef intp count = 1
    while count < MOST_BLOCKS and 2 * count * max(count // 8, 1) <= most:
        count *= 2
    return count


cdef int plan(Sweep* sweep, Workspace space, intp n_items, double work, intp n_sums,
              intp n_scratch, intp n_least=0) except -1 nogil:
    """`work` is roughly the multiplications. The first `n_least` of the sums are minimums."""
    sweep.n_items, sweep.work, sweep.n_least = n_items, work, n_least
    sweep.n_blocks = count_blocks(n_items, work, n_sums)
    sweep.n_seats = n_seats(work) if sweep.n_blocks > 1 else 1
    sweep.n_sums, sweep.n_scratch = round_up(n_sums, LINE), round_up(n_scratch, LINE)
    sweep.sums = space.doubles(
        sweep.n_sums * (sweep.n_blocks if sweep.n_seats > 1 else min(sweep.n_blocks, 2))
    )
    sweep.scratch = space.doubles(sweep.n_scratch * sweep.n_seats)
    return 0


cdef int run(Sweep* sweep, Block block, void* context) except -1 nogil:
    """Leaves the totals in `sweep.sums`."""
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
    """A pass that needs neither sums nor scratch."""
    cdef Sweep sweep = Sweep(n_items, count_blocks(n_items, work, 0), 0, 0, 0, 0, work, NULL, NULL,
                             block, context)
    return share(run_task, &sweep, sweep.n_blocks, work)


cdef void run_task(void* sweep, intp index, intp seat) noexcept nogil:
    run_block(<Sweep*>sweep, index, index, seat)


cdef inline void run_block(Sweep* sweep, intp index, intp place, intp seat) noexcept nogil:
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
