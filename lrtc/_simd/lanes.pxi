# The register types in which all kernels are written, and basic functions of them.
#
# `lanes` is one SIMD register of WIDTH doubles, as wide as this build's instruction set allows.
# `singles` is the same register full of floats. Arithmetic on them is ordinary Cython. `splat`
# copies a number to every lane. `less` and `same` compare lane by lane, and give a mask for
# `choose`. A compiler without vector types gets a single lane.

cdef extern from *:
    """
    #include <string.h>
    #if defined(__GNUC__)
      #if defined(__AVX512F__)
        #define WIDTH 8
        #define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
        #define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
      #elif defined(__AVX2__)
        #define WIDTH 4
        #define EVEN_LANES 0, 2, 4, 6
        #define ODD_LANES 1, 3, 5, 7
      #else
        #define WIDTH 2
        #define EVEN_LANES 0, 2
        #define ODD_LANES 1, 3
      #endif
      typedef double lanes __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
      typedef unsigned long long bits __attribute__((vector_size(8 * WIDTH)));
      typedef float singles __attribute__((vector_size(8 * WIDTH), aligned(4), may_alias));
      typedef float half_full __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
      #define load_floats(p) __builtin_convertvector(*(const half_full*)(p), lanes)
      #define store_floats(p, x) (*(half_full*)(p) = __builtin_convertvector(x, half_full))
      #define no_singles() ((singles){0})
      #define as_bits(x) ((bits)(x))
      #define as_lanes(x) ((lanes)(x))
      #define splat(x) ((double)(x) - (lanes){0})
      #define less(a, b) ((bits)((a) < (b)))
      #define same(a, b) ((bits)((a) == (b)))
      #if defined(__AVX512F__)
        #include <immintrin.h>
        #define at_least(x, bound) _mm512_max_pd(x, bound)
        #define at_most(x, bound) _mm512_min_pd(x, bound)
      #elif defined(__AVX2__)
        #include <immintrin.h>
        #define at_least(x, bound) _mm256_max_pd(x, bound)
        #define at_most(x, bound) _mm256_min_pd(x, bound)
        #define HAS_PAIRED_ADDS 1
        static inline lanes four_sums(singles a, singles b, singles c, singles d) {
          __m256 x = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
          return _mm256_cvtps_pd(_mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1));
        }
      #endif
      #if defined(__clang__)
        #define evens(a, b) __builtin_shufflevector(a, b, EVEN_LANES)
        #define odds(a, b) __builtin_shufflevector(a, b, ODD_LANES)
      #else
        #define evens(a, b) __builtin_shuffle(a, b, (bits){EVEN_LANES})
        #define odds(a, b) __builtin_shuffle(a, b, (bits){ODD_LANES})
      #endif
    #else
      #define WIDTH 1
      typedef double lanes;
      typedef unsigned long long bits;
      typedef float singles;
      #define load_floats(p) ((double)*(p))
      #define store_floats(p, x) (*(p) = (float)(x))
      #define no_singles() 0.0f
      static inline bits as_bits(lanes x) { bits y; memcpy(&y, &x, 8); return y; }
      static inline lanes as_lanes(bits x) { lanes y; memcpy(&y, &x, 8); return y; }
      #define splat(x) ((double)(x))
      #define evens(a, b) (a)
      #define odds(a, b) (b)
      #define less(a, b) (0ULL - (bits)((a) < (b)))
      #define same(a, b) (0ULL - (bits)((a) == (b)))
    #endif
    #if !defined(HAS_PAIRED_ADDS)
      #define HAS_PAIRED_ADDS 0
      #define four_sums(a, b, c, d) splat(0)
    #endif
    #if !defined(at_least)
      #define lrtc_pick(mask, a, b) as_lanes((as_bits(a) & (mask)) | (as_bits(b) & ~(mask)))
      #define at_least(x, bound) lrtc_pick(less(bound, x), x, bound)
      #define at_most(x, bound) lrtc_pick(less(x, bound), x, bound)
    #endif
    """
    enum: WIDTH
    ctypedef double lanes
    ctypedef float singles
    ctypedef unsigned long long bits
    lanes load_floats(const float* source) noexcept nogil
    void store_floats(float* target, lanes x) noexcept nogil
    bint HAS_PAIRED_ADDS
    lanes four_sums(singles a, singles b, singles c, singles d) noexcept nogil
    singles no_singles() noexcept nogil
    bits as_bits(lanes x) noexcept nogil
    lanes as_lanes(bits x) noexcept nogil
    lanes splat(double x) noexcept nogil
    bits less(lanes a, lanes b) noexcept nogil
    bits same(lanes a, lanes b) noexcept nogil
    lanes at_least(lanes x, lanes bound) noexcept nogil  # the larger; the bound if x is NaN
    lanes at_most(lanes x, lanes bound) noexcept nogil
    lanes evens(lanes a, lanes b) noexcept nogil  # a's, then b's
    lanes odds(lanes a, lanes b) noexcept nogil


cdef inline lanes load(const double* source) noexcept nogil:
    return (<const lanes*>source)[0]


cdef inline void store(double* target, lanes x) noexcept nogil:
    (<lanes*>target)[0] = x


cdef inline lanes choose(bits mask, lanes yes, lanes no) noexcept nogil:
    return as_lanes((as_bits(yes) & mask) | (as_bits(no) & ~mask))


cdef inline lanes pair_sums(lanes a, lanes b) noexcept nogil:
    """Return the sums of neighbouring lanes: first those of a, then those of b."""
    return evens(a, b) + odds(a, b)


cdef inline void transpose(lanes* x) noexcept nogil:
    """Transpose in place the square matrix whose rows are the WIDTH registers at x."""
    cdef lanes y[WIDTH]
    cdef intp i, size = 1
    while size < WIDTH:
        for i in range(WIDTH // 2):
            y[i] = evens(x[2 * i], x[2 * i + 1])
            y[WIDTH // 2 + i] = odds(x[2 * i], x[2 * i + 1])
        for i in range(WIDTH):
            x[i] = y[i]
        size *= 2


cdef inline double sum_lanes(lanes x) noexcept nogil:
    cdef int n = WIDTH
    while n > 1:
        x = pair_sums(x, x)
        n = n // 2
    return (<double*>&x)[0]


cdef inline void sum_four(double* out, const lanes* x) noexcept nogil:
    """Set out[i] to the sum of register x[i], for four registers at nearly the cost of one."""
    cdef lanes first, second
    cdef int i
    if WIDTH < 4:
        for i in range(4):
            out[i] = sum_lanes(x[i])
        return
    first = pair_sums(x[0], x[1])
    second = pair_sums(x[2], x[3])
    first = pair_sums(first, second)
    if WIDTH == 8:
        first = pair_sums(first, first)
    for i in range(4):
        out[i] = (<double*>&first)[i]


cdef inline lanes exp_lanes(lanes x) noexcept nogil:
    """Return exp(x) for x <= 700, as 2^k exp(r) with a Taylor series for |r| <= log(2) / 2.

    The result is at least exp(-200), so that products of a few never become subnormal and slow.
    """
    x = at_least(x, splat(-200))
    # Adding 1.5 * 2^52 rounds to a whole number, which lands in the lowest bits.
    cdef lanes shifted = x * 1.4426950408889634 + 6755399441055744.0
    cdef lanes whole = shifted - 6755399441055744.0
    cdef lanes r = x - whole * 0.6931471803691238 - whole * 1.9082149292705877e-10
    cdef lanes r2 = r * r
    cdef lanes r4 = r2 * r2
    cdef lanes low = r + r2 * (0.5 + r * (1.0 / 6))
    cdef lanes middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040))
    cdef lanes high = ((1.0 / 40320 + r * (1.0 / 362880))
                       + r2 * (1.0 / 3628800 + r * (1.0 / 39916800)) + r4 * (1.0 / 479001600))
    cdef lanes taylor = 1.0 + (low + r4 * (middle + r4 * high))
    return as_lanes(as_bits(taylor) + (as_bits(shifted) << 52))


cdef inline lanes log_lanes(lanes x) noexcept nogil:
    """Return log(x) for an x > 0 that is not subnormal.

    With x = 2^e m, this is e log(2) + 2 atanh(s), where s = (m - 1) / (m + 1) and |s| < 0.172.
    """
    cdef bits exponent = (as_bits(x) + 0x00095f6200000000ULL) >> 52
    cdef lanes mantissa = as_lanes(as_bits(x) - ((exponent - 1023ULL) << 52))
    cdef lanes e = as_lanes(exponent | 0x4330000000000000ULL) - 4503599627371519.0
    cdef lanes s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef lanes s2 = s * s
    cdef lanes s4 = s2 * s2
    cdef lanes low = (2.0 + s2 * (2.0 / 3)) + s4 * (2.0 / 5 + s2 * (2.0 / 7))
    cdef lanes high = ((2.0 / 9 + s2 * (2.0 / 11))
                       + s4 * ((2.0 / 13 + s2 * (2.0 / 15)) + s4 * (2.0 / 17 + s2 * (2.0 / 19))))
    return e * 0.6931471805599453 + s * (low + s4 * s4 * high)
