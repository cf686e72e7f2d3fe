# Backward passes for automatic differentiation. They read a forward result, and the gradient of
# some later value with respect to it.
#
# The usual formulas cancel at a class that has nearly all the probability. A row has at most one
# class above 3/4, its winner, whose terms are summed apart from the others'.

from fastinfo._native.maths.elementary cimport EXP_EXCESS, exp_of_non_positive

cdef enum:
    FORWARD_RESULT = INPUT
    UPSTREAM = SECOND_INPUT

    # The sums:
    FROM_OTHERS = 0
    WINNER_SHORTFALL = 1  # its 1 - p or its log p
    WINNER_UPSTREAM = 2

cdef struct Backward:
    Lanes total  # what the formula for the other classes needs of the whole row
    Lanes at_winner  # the accurate value of the difference that would cancel


cdef inline Mask is_winning_probability(Lanes p) noexcept nogil:
    return p > 0.75


cdef inline Mask is_winning_logarithm(Lanes log_p) noexcept nogil:
    return log_p > -0.2876820724517809  # log(3/4)


cdef inline void softmax_sums_step(const Cursor* at, Totals* totals) noexcept nogil:
    p, upstream = read(at, FORWARD_RESULT), read(at, UPSTREAM)
    wins = is_winning_probability(p)
    add_if(totals, FROM_OTHERS, ~wins, p * upstream)
    add_if(totals, WINNER_SHORTFALL, ~wins, p)
    add_if(totals, WINNER_UPSTREAM, wins, upstream)


cdef inline void softmax_backward_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Backward* row = <const Backward*>at.row
    p = read(at, FORWARD_RESULT)
    centred: Lanes = read(at, UPSTREAM) - per_row(at, &row.total)
    write(at, GRADIENT, p * where(is_winning_probability(p), per_row(at, &row.at_winner), centred))


cdef void softmax_backward(void* context) noexcept nogil:
    """p (g - sum(p g)), with the winner's 1 - p taken as the sum of the other probabilities."""
    cdef Batch* batch = <Batch*>context
    rows = <Backward*>group_array(batch, sizeof(Backward))
    found = sum_rows(batch, sweep_with(softmax_sums_step, THREE_SUMS | PREFETCH_INPUTS, 0))
    for group in range(batch.groups):
        others, own = found[group].sum[FROM_OTHERS], found[group].sum[WINNER_UPSTREAM]
        complement = found[group].sum[WINNER_SHORTFALL]
        centred = mul_add(own, complement, -others)
        rows[group] = Backward(own - centred, centred)
    write_outputs(batch, sweep_with(softmax_backward_step, PREFETCH_OUTPUT, sizeof(Backward)), rows)


cdef inline void log_softmax_sums_step(const Cursor* at, Totals* totals) noexcept nogil:
    log_p, upstream = read(at, FORWARD_RESULT), read(at, UPSTREAM)
    wins = is_winning_logarithm(log_p)
    add_if(totals, FROM_OTHERS, ~wins, upstream)
    add_if(totals, WINNER_SHORTFALL, wins, log_p)
    add_if(totals, WINNER_UPSTREAM, wins, upstream)


cdef inline void log_softmax_backward_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Backward* row = <const Backward*>at.row
    log_p = read(at, FORWARD_RESULT)
    gradient = mul_add(
        -exp_of_non_positive(log_p, &at.tile.settings), per_row(at, &row.total), read(at, UPSTREAM)
    )
    write(at, GRADIENT, where(is_winning_logarithm(log_p), per_row(at, &row.at_winner), gradient))


cdef void log_softmax_backward(void* context) noexcept nogil:
    """g - p sum(g), with the winner's p - 1 taken as expm1(log p)."""
    cdef Batch* batch = <Batch*>context
    rows = <Backward*>group_array(batch, sizeof(Backward))
    found = sum_rows(batch, sweep_with(log_softmax_sums_step, THREE_SUMS | PREFETCH_INPUTS, 0))
    for group in range(batch.groups):
        others, own = found[group].sum[FROM_OTHERS], found[group].sum[WINNER_UPSTREAM]
        log_p = found[group].sum[WINNER_SHORTFALL]
        total: Lanes = others + own
        expm1 = mul_add(polynomial(log_p, EXP_EXCESS) * log_p, log_p, log_p)
        rows[group] = Backward(total, mul_add(-expm1, total, -others))
    write_outputs(
        batch, sweep_with(log_softmax_backward_step, PREFETCH_OUTPUT, sizeof(Backward)), rows
    )


register("softmax_backward", softmax_backward, contract(outputs=1))
register("log_softmax_backward", log_softmax_backward, contract(outputs=1, cost=1.2))
