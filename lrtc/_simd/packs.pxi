# Helpers that let one kernel serve both doubles and floats.
#
# A `pack` is a register of either precision. A pointer to packs may point at any number, so move it
# with `at`, which counts numbers and not registers. Several helpers take a pointer only for its
# type.

ctypedef fused pack:
    lanes
    singles


cdef inline intp item_size(pack* x) noexcept nogil:
    return 8 if pack is lanes else 4


cdef inline intp n_packed(pack* x) noexcept nogil:
    return sizeof(pack) // item_size(x)


cdef inline pack* at(pack* x, intp i) noexcept nogil:
    return <pack*>(<char*>x + i * item_size(x))


cdef inline pack zero_of(pack* x) noexcept nogil:
    if pack is lanes:
        return splat(0)
    else:
        return no_singles()


cdef inline pack times(pack x, pack* numbers, intp i) noexcept nogil:
    """Return x * numbers[i]."""
    if pack is lanes:
        return x * (<double*>numbers)[i]
    else:
        return x * (<float*>numbers)[i]


cdef inline void store_widened(double* out, pack x) noexcept nogil:
    """Store all the numbers of a pack as doubles."""
    cdef intp i
    if pack is lanes:
        store(out, x)
    else:
        for i from 0 <= i < n_packed(&x) by WIDTH:
            store(out + i, load_floats(<float*>&x + i))


cdef inline lanes folded(pack x) noexcept nogil:
    """Return one register of doubles that has the same sum as the pack."""
    if pack is lanes:
        return x
    else:
        if n_packed(&x) == WIDTH:
            return load_floats(<float*>&x)
        return load_floats(<float*>&x) + load_floats(<float*>&x + WIDTH)


cdef inline void sum_packs(double* out, pack a, pack b, pack c, pack d) noexcept nogil:
    """Write the sums of four packs to out[0] to out[3]."""
    cdef lanes wide[4]
    if pack is singles:
        if HAS_PAIRED_ADDS:
            store(out, four_sums(a, b, c, d))
            return
    wide[0] = folded(a)
    wide[1] = folded(b)
    wide[2] = folded(c)
    wide[3] = folded(d)
    sum_four(out, wide)


cdef inline lanes load_widened(pack* x, intp i) noexcept nogil:
    """Return WIDTH numbers from x[i] on, as doubles."""
    if pack is lanes:
        return at(x, i)[0]
    else:
        return load_floats(<float*>x + i)


cdef inline void store_narrowed(pack* out, intp i, lanes x) noexcept nogil:
    """Store WIDTH doubles from out[i] on, in the precision of `out`."""
    if pack is lanes:
        at(out, i)[0] = x
    else:
        store_floats(<float*>out + i, x)
