# exp and log on lanes. Errors are the worst over all instruction sets, in units in the last place.

from libc.math cimport fma

from fastinfo._native.job.job cimport Options
from fastinfo._native.loop.step cimport (
    SECOND_STAGE, TWO_STAGES_ALONG, Cursor, hand_over, handed_at,
)
from fastinfo._native.loop.types cimport Settings
from fastinfo._native.simd.lanes cimport *


cdef extern from "maths/coefficients.h":
    const word* EXP_TABLE
    const real* EXP_TAIL
    const real* ATANH_TAIL
    const real* EXP_EXCESS

cdef extern from *:
    """
    constexpr double LN2 = 0.6931471805599453, LN2_ERROR = 2.3190468138462996e-17;
    constexpr double LOG_TAU = 1.8378770664093453;
    constexpr lanes::word EXPONENT_UNIT = lanes::word(1) << lanes::MANTISSA_BITS;
    constexpr lanes::real ROUNDER = 1.5 * EXPONENT_UNIT;
    constexpr lanes::real EXP_ROUNDER = ROUNDER / (1 << lanes::TABLE_BITS) + lanes::EXPONENT_BIAS;
    """
    const double LN2, LN2_ERROR, LOG_TAU
    const word EXPONENT_UNIT  # the lowest bit of a float's exponent
    const real ROUNDER  # adding it rounds to an integer, and leaves that in the lowest bits
    # Adding this rounds to a step of exp's table, and leaves a biased exponent in the lowest bits.
    const real EXP_ROUNDER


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


cdef inline int exp_stages() noexcept nogil:
    """The flag for a sweep whose step gives its cursor to shifted_exp."""
    return TWO_STAGES_ALONG if TABLE_IN_MEMORY else 0


cdef inline Exponential shifted_exp(
    const Cursor* at, Lanes x, Lanes rounder, const Settings* settings, Reduction reduction
) noexcept nogil:
    """2^k exp(x / temperature), where rounder = EXP_ROUNDER + k for a whole k; NaN for NaN.

    With x / temperature = n log 2 + r, and n a multiple of 2^-TABLE_BITS, a table gives 2^(n + k)
    and a polynomial e^r. The shift acts on the exponent alone, so it rounds nothing. The result
    must not overflow, and x must be at least exp_floor, where the result is exactly 0.

    Unless `at` is NULL, this hands over slots 0 and 1.
    """
    rounded: Lanes = mul_add(x, splat(settings.rate), rounder)
    minus_n: Lanes = rounder - rounded
    r: Lanes = mul_add(minus_n, splat(settings.period), x)  # exact, for |n| < 4096
    if reduction == TEMPERED:
        r = mul_add(minus_n, splat(settings.tempered_error), r) * settings.inverse_temperature
    elif reduction == NATURAL or not (SINGLE and FUSED):
        r = mul_add(minus_n, splat(settings.period_error), r)
    rounded, r = hand_over(at, 0, rounded), hand_over(at, 1, r)
    if at != NULL and at.stage == SECOND_STAGE:
        entry: Bits = look_up_stored(EXP_TABLE, handed_at(at, 0))
    else:
        entry = look_up(EXP_TABLE, rounded)
    exponent: Bits = bits_of(rounded) << (MANTISSA_BITS - TABLE_BITS)
    return Exponential(
        mantissa=mul_add(polynomial(r, EXP_TAIL), r, splat(1)),
        power=from_bits(exponent + entry),
    )


cdef inline Lanes exp_floor(Lanes rounder, const Settings* settings) noexcept nogil:
    """The x at which shifted_exp has fallen to 0.

    Without a table, its power of two has an exponent field of 0. With one, such powers would be
    subnormal, which is slow on Intel; so it is just below the least normal number, and is flushed.
    """
    cdef real exponent = 1 - 0.25 / (1 << TABLE_BITS) if TABLE_BITS else 0
    octaves: Lanes = (splat(EXP_ROUNDER - EXPONENT_BIAS) - rounder) + exponent
    return octaves * (settings.period + settings.period_error)


cdef inline Lanes value_of(Exponential factors) noexcept nogil:
    return factors.mantissa * factors.power


cdef inline Lanes floored_exp(
    Lanes x, Lanes rounder, const Settings* settings, Reduction reduction
) noexcept nogil:
    """shifted_exp for any x that does not overflow."""
    x = maximum(exp_floor(rounder, settings), x)
    return value_of(shifted_exp(NULL, x, rounder, settings, reduction))


cdef inline Lanes exp_of_non_positive(Lanes x, const Settings* settings) noexcept nogil:
    """exp x for x <= 0; exactly 0 below the normal range, and NaN for NaN. Worst error: 3 ULP."""
    return floored_exp(x, splat(EXP_ROUNDER), settings, NATURAL)


cdef inline Lanes exp(Lanes x, const Settings* settings) noexcept nogil:
    """exp x for all x; exactly 0 below the normal range, and NaN for NaN. Worst error: 3 ULP."""
    # The largest results are found at half their size, as their own power of two would overflow.
    halved: Lanes = only(x > 1, splat(1))
    x = minimum(splat((EXPONENT_BIAS + 1.25) * LN2), x)
    result: Lanes = floored_exp(x, splat(EXP_ROUNDER) - halved, settings, NATURAL)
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


cdef inline Lanes staged_logarithm(const Cursor* at, Lanes octaves, Lanes s) noexcept nogil:
    """add_octaves of twice_atanh. Like the other staged functions, it hands over slots 0 and 1."""
    octaves, s = hand_over(at, 0, octaves), hand_over(at, 1, s)
    return mul_add(octaves, splat(LN2 / EXPONENT_UNIT), twice_atanh(s))


cdef inline Lanes staged_log_ratio(const Cursor* at, Lanes a, Lanes b) noexcept nogil:
    k: Bits = octaves_between(a, b)
    near: Lanes = from_bits(bits_of(b) + k)
    return staged_logarithm(at, signed_value(k), (a - near) / (a + near))


cdef inline Lanes log_ratio(Lanes a, Lanes b) noexcept nogil:
    """log(a / b) for normal a and b below LARGEST / 4. Finite, but meaningless, for b = 0."""
    return staged_log_ratio(NULL, a, b)


cdef inline Lanes log1p(Lanes x) noexcept nogil:
    """log(1 + x) for 0 <= x <= LARGEST / 4, and NaN for NaN. Worst error: 3 ULP."""
    whole: Lanes = x + 1
    k: Bits = octaves_above_one(whole)
    power: Lanes = from_bits(bits_of(splat(1)) + k)
    twice_s: Lanes = (x - (power - 1)) / ((whole + power) * 0.5)
    square: Lanes = twice_s * twice_s * 0.25
    tail: Lanes = polynomial(square, ATANH_TAIL) * square
    return add_octaves(k, mul_add(tail, twice_s * 0.5, twice_s))


cdef inline Lanes staged_log(const Cursor* at, Lanes x) noexcept nogil:
    subnormal: Mask = x < SMALLEST_NORMAL
    normal: Lanes = where(subnormal, x * <real>EXPONENT_UNIT, x)
    k: Bits = octaves_above_one(normal)
    mantissa: Lanes = from_bits(bits_of(normal) - k)
    octaves: Lanes = add_where(
        subnormal, signed_value(k), splat(-MANTISSA_BITS * <real>EXPONENT_UNIT)
    )
    octaves = where(x < INF, where(x == 0, splat(-INF), octaves), x)
    return staged_logarithm(at, octaves, (mantissa - 1) / (mantissa + 1))


cdef inline Lanes log(Lanes x) noexcept nogil:
    """log x for all x >= 0, subnormals and inf included, and NaN for NaN. Worst error: 3 ULP."""
    return staged_log(NULL, x)


cdef inline Lanes sigmoid(const Cursor* at, Lanes x) noexcept nogil:
    """1 / (1 + exp(-x)). At the clamps, exp is negligible and inf. This hands over 0 and 1."""
    clamped: Lanes = minimum(splat((EXPONENT_BIAS + 1) * LN2), maximum(splat(-64), -x))
    against: Exponential = shifted_exp(at, clamped, splat(EXP_ROUNDER), &at.tile.settings, NATURAL)
    return splat(1) / mul_add(against.mantissa, against.power, splat(1))


cdef inline Lanes log_sigmoid(Lanes x, const Settings* settings) noexcept nogil:
    return minimum(x, splat(-0.0)) - log1p(exp_of_non_positive(-magnitude(x), settings))


cdef struct Logistic:
    Lanes decay  # exp(-|x|), which cannot overflow
    Lanes p, complement  # sigmoid(x) and sigmoid(-x)


cdef inline Logistic logistic(const Cursor* at, Lanes x) noexcept nogil:
    """Both classes' probabilities, each to full relative accuracy. Slot 0 is handed over."""
    decay: Lanes = hand_over(at, 0, exp_of_non_positive(-magnitude(x), &at.tile.settings))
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
