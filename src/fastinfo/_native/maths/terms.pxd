# The terms of divergences, and the scaling that keeps them in range.
#
# A divergence is summed as a log(a / b) - a + b, which is never negative, from the exact difference
# a - b. Rounded totals leave the two sides' masses apart by some small fraction z. To second order
# that adds a known multiple of z^2, the excess, which is taken off at the end.

from libc.math cimport log as scalar_log
from libc.math cimport log1p as scalar_log1p

from fastinfo._native.loop.step cimport Totals, add
from fastinfo._native.loop.types cimport Settings
from fastinfo._native.maths.elementary cimport ATANH_TAIL, EXPONENT_UNIT, LN2, octaves_between
from fastinfo._native.simd.lanes cimport *


cdef extern from *:
    # Rows are scaled by a power of two to about 2^this, where neither their sums overflow nor
    # their subnormal entries underflow.
    const int WORKING_EXPONENT "(lanes::SINGLE ? 80 : 900)"

cdef enum:
    RESCUE_EXPONENT = 64  # rows whose totals are out of range are summed again, 2^±this larger

    # The sums of a divergence:
    DIVERGENCE = 0
    IMBALANCE = 1  # how far the two sides' masses are apart


cdef inline Lanes with_pseudocount(Lanes count, const Settings* settings) noexcept nogil:
    """A negative count becomes -1, to be refused; a subnormal one could be flushed to 0."""
    return where(count < 0, splat(-1), count + settings.pseudocount)


cdef inline Lanes above_zero(Lanes x, Lanes scale) noexcept nogil:
    """x * scale, plus a floor far below anything that matters, which keeps 0 out of logarithms."""
    return mul_add(x, scale, splat(16 * SMALLEST_NORMAL))


cdef struct Ratio:
    Bits k  # a / b = 2^k (1 + s) / (1 - s)
    Lanes s, near, gap  # near = 2^k b, and gap = a - near


cdef inline Ratio reduce_ratio(Lanes a, Lanes b, Lanes difference) noexcept nogil:
    """For normal a and b, whose difference is known better than they are."""
    k: Bits = octaves_between(a, b)
    near: Lanes = from_bits(bits_of(b) + k)
    gap: Lanes = where(near != b, a - near, difference)
    return Ratio(k, gap / (a + near), near, gap)


cdef inline Lanes reduced_term(
    Lanes a, Lanes b, Lanes near, Lanes gap, Lanes s, Lanes octaves
) noexcept nogil:
    """a log(a / b) - a + b from its Ratio, with 2 a s = gap + s gap to cancel the first order."""
    square: Lanes = s * s
    tail: Lanes = polynomial(square, ATANH_TAIL) * (square * s)
    return mul_add(a, mul_add(octaves, splat(LN2 / EXPONENT_UNIT), tail), mul_add(gap, s, b - near))


cdef inline Lanes divergence_term(Lanes a, Lanes b, Lanes difference) noexcept nogil:
    """a log(a / b) - a + b, for normal a and b."""
    ratio: Ratio = reduce_ratio(a, b, difference)
    return reduced_term(a, b, ratio.near, ratio.gap, ratio.s, signed_value(ratio.k))


cdef inline Lanes without_excess(Lanes divergence, Lanes excess) noexcept nogil:
    """divergence - excess, or exactly 0 if that is only their rounding error."""
    result: Lanes = divergence - excess
    return only(not_below(result, excess * (32 * EPSILON)), result)


cdef inline Lanes excess_of(Lanes residual, Lanes mass) noexcept nogil:
    """Twice the divergence between a mass and one that is off by a small `residual`."""
    return only(mass > 0, residual * (residual / mass))


cdef inline void add_js_term(
    Totals* totals, Lanes a, Lanes b, Lanes difference, real a_share, real b_share
) noexcept nogil:
    """The two sides' terms against their mixture, each times its share of that mixture."""
    mixture: Lanes = mul_add(a, splat(a_share), b * b_share)
    from_a: Lanes = divergence_term(a, mixture, difference * b_share)
    from_b: Lanes = divergence_term(b, mixture, difference * -a_share)
    add(totals, DIVERGENCE, mul_add(from_a, splat(a_share), from_b * b_share))
    add(totals, IMBALANCE, difference)


cdef inline Lanes js_from_sums(
    const Totals* totals, Lanes inverse_mass, double beta
) noexcept nogil:
    """The divergence is at most the entropy of the shares, beta and 1 - beta."""
    cdef double most = LN2
    if beta != 0.5:
        most = -beta * scalar_log(beta) - (1 - beta) * scalar_log1p(-beta)
    z: Lanes = totals.sum[IMBALANCE] * inverse_mass
    excess: Lanes = z * z * <real>(beta * (1 - beta) / 2)
    return minimum(splat(<real>most), without_excess(totals.sum[DIVERGENCE] * inverse_mass, excess))
