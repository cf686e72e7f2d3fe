# The terms of entropy and of the divergences, one for each element, as SciPy's ufuncs define them.
# Nothing is normalised, and input outside a term's domain gives an infinity or NaN, not an error.
#
# Each step takes the shortest way for ordinary values and zeros. A vector that has others, such as
# negative, subnormal, huge or NaN ones, goes on to a function that is right for them.

from fastinfo._native.maths.elementary cimport (
    EXPONENT_UNIT, log, log_ratio, octaves_above_one, octaves_between, or_nan, staged_log_ratio,
    staged_logarithm, weighted,
)
from fastinfo._native.maths.terms cimport divergence_term, reduced_term


cdef inline Mask suits_log_ratio(Lanes x, Lanes y) noexcept nogil:
    return (minimum(x, y) >= 2 * SMALLEST_NORMAL) & (maximum(x, y) < LARGEST / 4)


cdef inline bint has_others(const Cursor* at, Mask ordinary) noexcept nogil:
    return at.stage != FIRST_STAGE and lane_flags(ordinary) != lane_flags(first_lanes(WIDTH))


cdef Lanes extreme_xlogy(Lanes x, Lanes y) noexcept nogil:
    """x log y for any x and y. An x of 0 gives 0 unless y is NaN."""
    return only((x != 0) | (y != y), x * or_nan(y >= 0, log(y)))


cdef inline Mask suits_xlogy(Lanes x, Lanes y) noexcept nogil:
    y = add_where(x == 0, y, splat(1))  # so that 0 log 0 is ordinary
    return suits_log_ratio(y, y)


cdef inline void entr_step(const Cursor* at, Totals* totals) noexcept nogil:
    """-x log x, which is 0 at 0 and -inf below."""
    x = read(at, INPUT)
    term: Lanes = weighted(x, -staged_log_ratio(at, x, splat(1)))
    ordinary: Mask = suits_xlogy(x, x)
    if has_others(at, ordinary):
        term = where(ordinary, term, where(x < 0, splat(-INF), -extreme_xlogy(x, x)))
    write(at, OUTPUT, term)


cdef inline void xlogy_step(const Cursor* at, Totals* totals) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    term: Lanes = weighted(x, staged_log_ratio(at, y, splat(1)))
    ordinary: Mask = suits_xlogy(x, y)
    if has_others(at, ordinary):
        term = where(ordinary, term, extreme_xlogy(x, y))
    write(at, OUTPUT, term)


cdef inline void xlog1py_step(const Cursor* at, Totals* totals) noexcept nogil:
    """1 + y is rounded, so its gap from the nearest power of two is taken from y itself."""
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    whole: Lanes = y + 1
    k: Bits = octaves_above_one(whole)
    power: Lanes = from_bits(bits_of(splat(1)) + k)
    s: Lanes = (y - (power - 1)) / (whole + power)
    logarithm: Lanes = staged_logarithm(at, signed_value(k), s)
    term: Lanes = weighted(x, where(magnitude(y) < 4 * SMALLEST_NORMAL, y, logarithm))
    ordinary: Mask = suits_xlogy(x, whole)
    if has_others(at, ordinary):  # for these, rounding 1 + y does no harm
        term = where(ordinary, term, extreme_xlogy(x, whole))
    write(at, OUTPUT, term)


# rel_entr is x log(x / y), and kl_div is that "balanced" by y - x, so that it is never negative.

cdef Lanes extreme_ratio_term(Lanes x, Lanes y, bint balanced) noexcept nogil:
    """The term for any x and y, but for x = 0 with y >= 0.

    Scaling both scales the term. A pair that no scale brings into range is so far apart that the
    difference of its logarithms does not cancel.
    """
    scale: Lanes = where(maximum(x, y) > 1, splat(0.125), splat(4.0 * EXPONENT_UNIT))
    a: Lanes = x * scale
    b: Lanes = y * scale
    far_apart: Lanes = x * (log(x) - log(y))
    if balanced:
        far_apart = far_apart + (y - x)
    scaled: Lanes = divergence_term(a, b, a - b) if balanced else a * log_ratio(a, b)
    term: Lanes = where(suits_log_ratio(a, b), scaled / scale, far_apart)
    return or_nan((x == x) & (y == y), where((x > 0) & (y > 0), term, splat(INF)))


cdef inline void write_ratio_term(const Cursor* at, Lanes term, bint balanced) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    absent: Mask = (x == 0) & (y >= 0)
    term = where(absent, y, term) if balanced else only(~absent, term)
    ordinary: Mask = absent | suits_log_ratio(x, y)
    if has_others(at, ordinary):
        term = where(ordinary, term, extreme_ratio_term(x, y, balanced))
    write(at, OUTPUT, term)


cdef inline void rel_entr_step(const Cursor* at, Totals* totals) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    write_ratio_term(at, x * staged_log_ratio(at, x, y), balanced=False)


cdef inline void kl_div_step(const Cursor* at, Totals* totals) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    k: Bits = octaves_between(x, y)
    near: Lanes = from_bits(bits_of(y) + k)
    octaves: Lanes = hand_over(at, 0, signed_value(k))
    s: Lanes = hand_over(at, 1, (x - near) / (x + near))
    near = hand_over(at, 2, near)
    write_ratio_term(at, reduced_term(x, y, near, x - near, s, octaves), balanced=True)


cdef enum:
    TERM_SWEEP = PREFETCH_INPUT | PREFETCH_OUTPUT | TWO_STAGES
    PAIR_TERM_SWEEP = TERM_SWEEP | PREFETCH_INPUTS

register_function("entr", sweep_with(entr_step, TERM_SWEEP, 0), cost=1.2)
register_function("xlogy", sweep_with(xlogy_step, PAIR_TERM_SWEEP, 0), cost=1.4)
register_function("xlog1py", sweep_with(xlog1py_step, PAIR_TERM_SWEEP, 0), cost=1.4)
register_function("rel_entr", sweep_with(rel_entr_step, PAIR_TERM_SWEEP, 0), cost=1.4)
register_function("kl_div", sweep_with(kl_div_step, PAIR_TERM_SWEEP, 0), cost=1.4)
