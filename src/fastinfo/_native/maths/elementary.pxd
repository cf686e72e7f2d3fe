# exp and log on lanes. Errors are the worst over all instruction sets, in units in the last place.

from libc.math cimport fma

from fastinfo._native.job.job cimport Options
from fastinfo._native.loop.types cimport Settings
from fastinfo._native.simd.lanes cimport *


cdef extern from "maths/coefficients.h":
    const real* EXP_TAIL
    const real* ATANH_TAIL
    const real* EXP_EXCESS

cdef extern from *:
    """
    constexpr double LN2 = 0.6931471805599453, LN2_ERROR = 2.3190468138462996e-17;
    constexpr double LOG_TAU = 1.8378770664093453;
    constexpr lanes::word EXPONENT_UNIT = lanes::word(1) << lanes::MANTISSA_BITS;
    constexpr lanes::real ROUNDER = 1.5 * EXPONENT_UNIT;
    """
    const double LN2, LN2_ERROR, LOG_TAU
    const word EXPONENT_UNIT  # the lowest bit of a float's exponent
    const real ROUNDER  # adding it rounds to an integer, and leaves that in the lowest bits


cdef inline Settings settings_for(const Options* options) noexcept nogil:
    cdef Settings settings
    cdef double temperature = options.temperature, period = LN2 * temperature
    cdef double error = LN2_ERROR * temperature
    if temperature != 1:
        error += fma(LN2, temperature, -period)
    settings.untempered = temperature == 1
    settings.temperature, settings.inverse_temperature = <real>temperature, <real>(1 / temperature)
    settings.rate = <real>(1 / period)
    settings.period = <real>period if FUSED else upper_half(<real>period)
    settings.period_error = <real>(period - settings.period + error)
    settings.tempered_error = 0 if temperature == 1 and SINGLE and FUSED else settings.period_error
    settings.scale, settings.smoothing = <real>options.scale, <real>options.smoothing
    settings.pseudocount, settings.beta = <real>options.pseudocount, <real>options.beta
    settings.beta_complement = <real>(1 - options.beta)
    settings.hessian_scale = <real>options.hessian_scale
    settings.most_cancellation = <real>options.most_cancellation
    return settings


cdef inline Lanes or_nan(Mask valid, Lanes x) noexcept nogil:
    return where(valid, x, splat(NOT_A_NUMBER))


cdef inline Lanes weighted(Lanes weight, Lanes x) noexcept nogil:
    """weight * x, where 0 * inf = 0 * NaN = 0."""
    return only(weight != 0, weight * x)


cdef inline Lanes subtraction_error(Lanes a, Lanes b, Lanes difference) noexcept nogil:
    """What rounding took from difference = a - b (Knuth's two-sum)."""
    b_part: Lanes = a - difference
    return (a - (difference + b_part)) + (b_part - b)


cdef inline Lanes power_of_two(Lanes exponent) noexcept nogil:
    """2^exponent, for whole exponents in the normal range."""
    return from_bits(bits_of(exponent + (ROUNDER + EXPONENT_BIAS)) << MANTISSA_BITS)


cdef inline Lanes exponent_of(Lanes x) noexcept nogil:
    """floor(log2 x) for normal x > 0; -EXPONENT_BIAS for 0 and subnormals."""
    unit: Lanes = splat(1.0 / EXPONENT_UNIT)
    return mul_add(signed_value(bits_of(x) & -EXPONENT_UNIT), unit, splat(-EXPONENT_BIAS))


cdef enum Reduction:  # how x / temperature becomes n log 2 + r
    TEMPERED
    NATURAL  # the temperature is 1
    # Also leave out period_error where FMA allows: log 2 is within 2.7e-9 of a float, so ratios of
    # results err by at most 2.7e-9 times the difference of their arguments.
    RELATIVE

cdef struct Exponential:
    Lanes mantissa, power  # it is their product


cdef inline Exponential shifted_exp(
    Lanes x, Lanes rounder, const Settings* settings, Reduction reduction
) noexcept nogil:
    """2^k exp(x / temperature), where rounder = ROUNDER + EXPONENT_BIAS + k; NaN for NaN.

    The shift acts on the exponent alone, so it rounds nothing. The result must not overflow, and
    x must be at least exp_floor, where the result is exactly 0.
    """
    rounded: Lanes = mul_add(x, splat(settings.rate), rounder)
    minus_n: Lanes = rounder - rounded
    r: Lanes = mul_add(minus_n, splat(settings.period), x)  # exact, for |n| < 4096
    if reduction == TEMPERED:
        r = mul_add(minus_n, splat(settings.tempered_error), r) * settings.inverse_temperature
    elif reduction == NATURAL or not (SINGLE and FUSED):
        r = mul_add(minus_n, splat(settings.period_error), r)
    mantissa: Lanes = mul_add(polynomial(r, EXP_TAIL), r, splat(1))
    return Exponential(mantissa, from_bits(bits_of(rounded) << MANTISSA_BITS))


cdef inline Lanes exp_floor(Lanes rounder, const Settings* settings) noexcept nogil:
    """The x whose power of two has an exponent field of 0."""
    return (splat(ROUNDER) - rounder) * (settings.period + settings.period_error)


cdef inline Lanes value_of(Exponential factors) noexcept nogil:
    return factors.mantissa * factors.power


cdef inline Lanes floored_exp(
    Lanes x, Lanes rounder, const Settings* settings, Reduction reduction
) noexcept nogil:
    """shifted_exp for any x that does not overflow."""
    return value_of(
        shifted_exp(maximum(exp_floor(rounder, settings), x), rounder, settings, reduction)
    )


cdef inline Lanes exp_of_non_positive(Lanes x, const Settings* settings) noexcept nogil:
    """exp x for x <= 0; exactly 0 below the normal range, and NaN for NaN. Worst error: 3 ULP."""
    return floored_exp(x, splat(ROUNDER + EXPONENT_BIAS), settings, NATURAL)


cdef inline Lanes exp(Lanes x, const Settings* settings) noexcept nogil:
    """exp x for all x; exactly 0 below the normal range, and NaN for NaN. Worst error: 3 ULP."""
    # The largest results are found at half their size, as their own power of two would overflow.
    halved: Lanes = only(x > 1, splat(1))
    x = minimum(splat((EXPONENT_BIAS + 1.25) * LN2), x)
    result: Lanes = floored_exp(x, splat(ROUNDER + EXPONENT_BIAS) - halved, settings, NATURAL)
    return result * (halved + 1)


# Every logarithm writes its argument as 2^k (1 + s) / (1 - s) with |s| <= 1/5, and is then
# k log 2 + 2 atanh(s). k stays in the exponent's bits, where it is found and where it is applied.

cdef inline Bits octaves_above_one(Lanes x) noexcept nogil:
    return (bits_of(x) - bits_of(splat(0.7071067811865476))) & -EXPONENT_UNIT


cdef inline Bits octaves_between(Lanes a, Lanes b) noexcept nogil:
    """k such that a / (2^k b) is in [2/3, 3/2]: a float's bits are nearly its logarithm."""
    return (bits_of(a) + EXPONENT_UNIT // 2 - bits_of(b)) & -EXPONENT_UNIT


cdef inline Lanes add_octaves(Bits k, Lanes logarithm) noexcept nogil:
    return mul_add(signed_value(k), splat(LN2 / EXPONENT_UNIT), logarithm)


cdef inline Lanes twice_atanh(Lanes s) noexcept nogil:
    square: Lanes = s * s
    return s * mul_add(polynomial(square, ATANH_TAIL), square, splat(2))


cdef inline Lanes log_ratio(Lanes a, Lanes b) noexcept nogil:
    """log(a / b) for normal a and b below LARGEST / 4. Finite, but meaningless, for b = 0."""
    k: Bits = octaves_between(a, b)
    near: Lanes = from_bits(bits_of(b) + k)
    return add_octaves(k, twice_atanh((a - near) / (a + near)))


cdef inline Lanes log1p(Lanes x) noexcept nogil:
    """log(1 + x) for 0 <= x <= LARGEST / 4, and NaN for NaN. Worst error: 3 ULP."""
    whole: Lanes = x + 1
    k: Bits = octaves_above_one(whole)
    power: Lanes = from_bits(bits_of(splat(1)) + k)
    twice_s: Lanes = (x - (power - 1)) / ((whole + power) * 0.5)
    square: Lanes = twice_s * twice_s * 0.25
    tail: Lanes = polynomial(square, ATANH_TAIL) * square
    return add_octaves(k, mul_add(tail, twice_s * 0.5, twice_s))


cdef inline Lanes log(Lanes x) noexcept nogil:
    """log x for all x >= 0, subnormals and inf included, and NaN for NaN. Worst error: 3 ULP."""
    subnormal: Mask = x < SMALLEST_NORMAL
    normal: Lanes = where(subnormal, x * <real>EXPONENT_UNIT, x)
    k: Bits = octaves_above_one(normal)
    mantissa: Lanes = from_bits(bits_of(normal) - k)
    result: Lanes = add_octaves(k, twice_atanh((mantissa - 1) / (mantissa + 1)))
    result = add_where(subnormal, result, splat(-MANTISSA_BITS * LN2))
    return where(x < INF, where(x == 0, splat(-INF), result), x)


cdef inline Lanes sigmoid(Lanes x, const Settings* settings) noexcept nogil:
    """1 / (1 + exp(-x)). At the clamps, exp's power of two is exactly 0 and inf."""
    clamped: Lanes = minimum(splat(EXPONENT_BIAS * LN2), x)
    clamped = maximum(splat(-(EXPONENT_BIAS + 1) * LN2), clamped)
    against: Exponential = shifted_exp(-clamped, splat(ROUNDER + EXPONENT_BIAS), settings, NATURAL)
    return splat(1) / mul_add(against.mantissa, against.power, splat(1))


cdef inline Lanes log_sigmoid(Lanes x, const Settings* settings) noexcept nogil:
    return minimum(x, splat(-0.0)) - log1p(exp_of_non_positive(-magnitude(x), settings))


cdef struct Logistic:
    Lanes decay  # exp(-|x|), which cannot overflow
    Lanes p, complement  # sigmoid(x) and sigmoid(-x)


cdef inline Logistic logistic(Lanes x, const Settings* settings) noexcept nogil:
    """Both classes' probabilities, each to full relative accuracy."""
    decay: Lanes = exp_of_non_positive(-magnitude(x), settings)
    larger: Lanes = splat(1) / (decay + 1)
    smaller: Lanes = decay * larger
    return Logistic(decay, where(x < 0, smaller, larger), where(x < 0, larger, smaller))


# A sum that keeps what rounding took from it (Kahan).
cdef struct Sum:
    Lanes value, error


cdef inline Sum empty_sum() noexcept nogil:
    return Sum(splat(0), splat(0))


cdef inline void add_to(Sum* total, Lanes x) noexcept nogil:
    addend: Lanes = x + total.error
    value: Lanes = total.value + addend
    total.error = (total.value - value) + addend
    total.value = value


cdef inline void add_exactly(Sum* total, Lanes x) noexcept nogil:
    """Keeps all that is rounded off, but only in `error`. Its chain of dependence is shorter."""
    value: Lanes = total.value + x
    total.error = total.error + subtraction_error(total.value, -x, value)
    total.value = value
