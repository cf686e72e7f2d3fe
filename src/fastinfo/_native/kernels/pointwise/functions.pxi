# Functions of one element, and sums that check their terms.

from fastinfo._native.maths.elementary cimport (
    EXPONENT_UNIT, EXP_ROUNDER, NATURAL, exp, exp_stages, floored_exp, log, log1p, log_sigmoid,
    or_nan, sigmoid, staged_log,
)


cdef inline void sigmoid_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, OUTPUT, sigmoid(at, read(at, INPUT)))


cdef void write_sigmoid(const Tile* tile, const void* no_rows, void* found) noexcept nogil:
    sweep_groups(sigmoid_step, STREAMS_THROUGH | exp_stages(), 0, tile, NULL, found)


cdef inline void log_sigmoid_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, OUTPUT, log_sigmoid(read(at, INPUT), &at.tile.settings))


cdef inline Lanes subnormal_decay(const Cursor* at, Lanes x) noexcept nogil:
    """exp(-|x|) where that is below the normal range.

    Arithmetic would flush it to zero, but its bits are its value in units of the least subnormal.
    """
    shift = EXPONENT_BIAS - 1 + MANTISSA_BITS
    rounder = splat(EXP_ROUNDER + shift)
    units = floored_exp(-magnitude(x), rounder, &at.tile.settings, NATURAL)
    anchor = splat(<real>EXPONENT_UNIT)
    return from_bits(bits_of(units + anchor) - bits_of(anchor))


cdef inline void expit_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The sigmoid with its subnormal results, as SciPy has them."""
    x = read(at, INPUT)
    result: Lanes = sigmoid(at, x)
    if lane_flags(result == 0):
        result = where(result == 0, subnormal_decay(at, x), result)
    write(at, OUTPUT, result)


cdef inline void log_expit_step(const Cursor* at, Totals* totals) noexcept nogil:
    x = read(at, INPUT)
    result: Lanes = log_sigmoid(x, &at.tile.settings)
    if lane_flags(result == 0):
        result = where(result == 0, -subnormal_decay(at, x), result)
    write(at, OUTPUT, result)


cdef inline void surprisal_step(const Cursor* at, Totals* totals) noexcept nogil:
    p: Lanes = read(at, INPUT)
    take_in(totals, p)
    write(at, OUTPUT, mul_add(staged_log(at, p), splat(-at.tile.settings.scale), splat(0)))


cdef inline void product_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The scale times one input or two: the chain rule for a loss's gradient."""
    product: Lanes = read(at, INPUT) * at.tile.settings.scale
    write(at, OUTPUT, product * read(at, SECOND_INPUT) if present(at, SECOND_INPUT) else product)


cdef inline void checked_sum_step(const Cursor* at, Totals* totals) noexcept nogil:
    """A second input holds weights, and values of weight 0 are summed but not checked."""
    x: Lanes = read(at, INPUT)
    add(totals, TOTAL, x)
    take_in(totals, or_nan(read(at, SECOND_INPUT) != 0, x) if present(at, SECOND_INPUT) else x)


cdef inline void exp_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, OUTPUT, exp(read(at, INPUT), &at.tile.settings))


cdef inline void log_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, OUTPUT, log(read(at, INPUT)))


cdef inline void log1p_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, OUTPUT, log1p(read(at, INPUT)))


register_function("sigmoid", write_sigmoid)
register_function("expit", sweep_with(expit_step, STREAMS_THROUGH, 0))
register_function("log_sigmoid", sweep_with(log_sigmoid_step, STREAMS_THROUGH, 0), cost=1.5)
register_function("log_expit", sweep_with(log_expit_step, STREAMS_THROUGH, 0), cost=1.5)
register_function("product", sweep_with(product_step, PREFETCH_INPUT, 0), cost=0.5)
register(
    "surprisal", pointwise_on_probabilities, contract(outputs=1, refuses_negative=True), NULL,
    sweep_with(surprisal_step, LOW | STREAMS_THROUGH | TWO_STAGES, 0),
)
register(
    "checked_sum", pointwise, contract(results=1, cost=0.3), NULL,
    sweep_with(checked_sum_step, ONE_SUM | CHECKED | PREFETCH_INPUT, 0),
)
# These let the tests measure the elementary functions' errors.
register_function("exp", sweep_with(exp_step, 0, 0))
register_function("log", sweep_with(log_step, 0, 0))
register_function("log1p", sweep_with(log1p_step, 0, 0))
