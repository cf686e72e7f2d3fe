# Cython's view of lanes.h, which documents each primitive.

from libc.stdint cimport uint16_t, uint64_t


cdef extern from "simd/lanes.h" namespace "lanes" nogil:
    ctypedef double real  # float or double, as this module is compiled
    ctypedef uint64_t word

    enum:
        WIDTH
        QUAD
    const int MANTISSA_BITS, EXPONENT_BIAS, TABLE_BITS
    const bint SINGLE, FUSED, TABLE_IN_MEMORY
    const real LARGEST, SMALLEST_NORMAL, EPSILON, INF, NOT_A_NUMBER

    cppclass Mask:
        Mask operator&(Mask)
        Mask operator|(Mask)
        Mask operator~()

    cppclass Lanes:
        Lanes operator+(Lanes)
        Lanes operator+(real)
        Lanes operator-(Lanes)
        Lanes operator-(real)
        Lanes operator*(Lanes)
        Lanes operator*(real)
        Lanes operator/(Lanes)
        Lanes operator/(real)
        Lanes operator-()
        Mask operator<(Lanes)
        Mask operator<(real)
        Mask operator<=(Lanes)
        Mask operator<=(real)
        Mask operator>(Lanes)
        Mask operator>(real)
        Mask operator>=(Lanes)
        Mask operator>=(real)
        Mask operator==(Lanes)
        Mask operator==(real)
        Mask operator!=(Lanes)
        Mask operator!=(real)

    cppclass Bits:
        Bits operator+(Bits)
        Bits operator+(word)
        Bits operator-(Bits)
        Bits operator&(word)
        Bits operator<<(int)

    Lanes splat(real value)
    Lanes lane_numbers()
    real first_lane(Lanes a)
    Bits bits_of(Lanes a)
    Lanes from_bits(Bits a)
    Lanes signed_value(Bits a)

    Lanes where(Mask m, Lanes yes, Lanes no)
    Lanes only(Mask m, Lanes a)
    Lanes add_where(Mask m, Lanes total, Lanes a)
    Mask is_finite(Lanes a)
    Mask not_below(Lanes a, Lanes b)
    Mask first_lanes(Py_ssize_t count)
    unsigned lane_flags(Mask m)

    real upper_half(real a)
    Lanes magnitude(Lanes a)
    Lanes maximum(Lanes a, Lanes b)
    Lanes minimum(Lanes a, Lanes b)
    Lanes mul_add(Lanes a, Lanes b, Lanes c)
    Lanes exact_mul_add(Lanes a, Lanes b, Lanes c)
    Lanes polynomial(Lanes x, const real* coefficients)
    Bits look_up(const word* table, Lanes index)
    Bits look_up_stored(const word* table, const Lanes* index)

    Lanes load(const real* source)
    Lanes load_first(const real* source, Py_ssize_t count)
    void store(real* to, Lanes a)
    void store_first(real* to, Lanes a, Py_ssize_t count)
    void store_streaming(real* to, Lanes a)
    void finish_streaming()
    void prefetch(const void* base, Py_ssize_t offset)

    Lanes fold_sums(const Lanes* vectors, Py_ssize_t count)
    Lanes fold_maxima(const Lanes* vectors, Py_ssize_t count)
    Lanes fold_minima(const Lanes* vectors, Py_ssize_t count)
    Lanes fold_greatest(const Lanes* vectors, Py_ssize_t count, Lanes* sums)
    void lines_to_columns(
        real* columns, Py_ssize_t pitch, const real* lines, Py_ssize_t step, Py_ssize_t count
    )
    void pairs_to_columns(real* columns, Py_ssize_t pitch, const real* pairs)
    void columns_to_pairs(real* pairs, const real* columns, Py_ssize_t pitch)
    void columns_to_lines(
        real* lines, Py_ssize_t step, const real* columns, Py_ssize_t pitch, Py_ssize_t count
    )

    float bfloat_to_float(uint16_t half)
    float half_to_float(uint16_t half)
    uint16_t float_to_bfloat(float value)
    uint16_t float_to_half(float value)
    void halves_to_reals(real* to, const uint16_t* source, Py_ssize_t count)
    void reals_to_halves(uint16_t* to, const real* source, Py_ssize_t count)
