# The terms of entropy and of the divergences, one for each element, as SciPy's ufuncs define them.
# Nothing is normalised, and input outside a term's domain gives an infinity or NaN, not an error.

from fastinfo._native.maths.elementary cimport (
    EXPONENT_UNIT, log, log1p, log_ratio, or_nan, weighted,
)
from fastinfo._native.maths.terms cimport divergence_term


cdef inline void entr_step(const Cursor* at, Totals* totals) noexcept nogil:
    """-x log x, which is 0 at 0 and -inf below."""
    x = read(at, INPUT)
    write(at, OUTPUT, where(x < 0, splat(-INF), weighted(-x, log(x))))


cdef inline Lanes times_logarithm(Lanes x, Lanes y, Lanes logarithm, Mask defined) noexcept nogil:
    """x times a logarithm of y. An x of 0 gives 0 unless y is NaN."""
    return only((x != 0) | (y != y), x * or_nan(defined, logarithm))


cdef inline void xlogy_step(const Cursor* at, Totals* totals) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    write(at, OUTPUT, times_logarithm(x, y, log(y), y >= 0))


cdef inline void xlog1py_step(const Cursor* at, Totals* totals) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    logarithm: Lanes = where(magnitude(y) < SMALLEST_NORMAL, y, log1p(y))
    beyond_log1p: Mask = (y <= -1) | (y > LARGEST / 4)  # where rounding 1 + y does no harm
    if lane_flags(beyond_log1p):
        logarithm = where(beyond_log1p, log(y + 1), logarithm)
    write(at, OUTPUT, times_logarithm(x, y, logarithm, y >= -1))


# rel_entr is x log(x / y), and kl_div is that "balanced" by y - x, so that it is never negative.

cdef inline Mask suits_log_ratio(Lanes x, Lanes y) noexcept nogil:
    return (minimum(x, y) >= 2 * SMALLEST_NORMAL) & (maximum(x, y) < LARGEST / 4)


cdef inline Lanes ratio_term(Lanes x, Lanes y, bint balanced) noexcept nogil:
    return divergence_term(x, y, x - y) if balanced else x * log_ratio(x, y)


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
    term: Lanes = where(suits_log_ratio(a, b), ratio_term(a, b, balanced) / scale, far_apart)
    return or_nan((x == x) & (y == y), where((x > 0) & (y > 0), term, splat(INF)))


cdef inline void write_ratio_term(const Cursor* at, bint balanced) noexcept nogil:
    x, y = read(at, INPUT), read(at, SECOND_INPUT)
    absent: Mask = (x == 0) & (y >= 0)
    term: Lanes = where(absent, y if balanced else splat(0), ratio_term(x, y, balanced))
    extreme: Mask = ~(absent | suits_log_ratio(x, y))
    if lane_flags(extreme):
        term = where(extreme, extreme_ratio_term(x, y, balanced), term)
    write(at, OUTPUT, term)


cdef inline void rel_entr_step(const Cursor* at, Totals* totals) noexcept nogil:
    write_ratio_term(at, balanced=False)


cdef inline void kl_div_step(const Cursor* at, Totals* totals) noexcept nogil:
    write_ratio_term(at, balanced=True)


cdef enum:
    BOTH_STREAM_THROUGH = PREFETCH_INPUTS | PREFETCH_OUTPUT

register_function("entr", sweep_with(entr_step, PREFETCH_INPUT | PREFETCH_OUTPUT, 0), cost=1.2)
register_function("xlogy", sweep_with(xlogy_step, BOTH_STREAM_THROUGH, 0), cost=1.4)
register_function("xlog1py", sweep_with(xlog1py_step, BOTH_STREAM_THROUGH, 0), cost=1.4)
register_function("rel_entr", sweep_with(rel_entr_step, BOTH_STREAM_THROUGH, 0), cost=1.4)
register_function("kl_div", sweep_with(kl_div_step, BOTH_STREAM_THROUGH, 0), cost=1.4)
