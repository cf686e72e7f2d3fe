# Backward passes for automatic differentiation. FORWARD_RESULT is a forward result, and UPSTREAM is the gradient of
# some later value with respect to it.
#
# The usual formulas cancel at a class that has nearly all the probability. A row has at most one
# class above 3/4, its winner, whose terms are summed apart from the others'.

cdef enum:
    FORWARD_RESULT = INPUT
    UPSTREAM = SECOND_INPUT

cdef struct Backward:
    Lanes total  # what the formula for the other classes needs of the whole row
    Lanes at_winner  # the accurate value of the difference that would cancel


cdef inline Mask is_winning_probability(Lanes p) noexcept nogil:
    return p > 0.75


cdef inline Mask is_winning_logarithm(Lanes log_p) noexcept nogil:
    return log_p > -0.2876820724517809  # log(3/4)


cdef inline void sum_backward(const Tile* tile, Step step, void* found) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep(tile, group, step, NULL, THREE_SUMS | AHEAD_X | AHEAD_Y)


cdef inline void write_backward(const Tile* tile, Step step, const void* rows) noexcept nogil:
    for group in range(tile.groups):
        sweep(tile, group, step, <const Backward*>rows + group, AHEAD_OUT)


cdef inline void softmax_sums_step(const Cursor* at, Totals* totals) noexcept nogil:
    p, upstream = read(at, FORWARD_RESULT), read(at, UPSTREAM)
    wins = is_winning_probability(p)
    totals.sum[0] = add_where(~wins, totals.sum[0], p * upstream)
    totals.sum[1] = add_where(~wins, totals.sum[1], p)
    totals.sum[2] = add_where(wins, totals.sum[2], upstream)


cdef void sum_for_softmax(const Tile* tile, const void* no_rows, void* found) noexcept nogil:
    sum_backward(tile, softmax_sums_step, found)


cdef inline void softmax_backward_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Backward* row = <const Backward*>at.row
    p = read(at, FORWARD_RESULT)
    centred: Lanes = read(at, UPSTREAM) - per_row(at, &row.total)
    write(at, GRADIENT, p * where(is_winning_probability(p), per_row(at, &row.at_winner), centred))


cdef void write_softmax_backward(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    write_backward(tile, softmax_backward_step, rows)


cdef void softmax_backward(void* context) noexcept nogil:
    """p (g - sum(p g)), with the winner's 1 - p taken as the sum of the other probabilities."""
    cdef Batch* batch = <Batch*>context
    cdef Totals found[MAX_GROUPS]
    cdef Backward rows[MAX_GROUPS]
    summarise(batch, sum_for_softmax, NULL, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        others, complement, own = found[group].sum[0], found[group].sum[1], found[group].sum[2]
        centred = mul_add(own, complement, -others)
        rows[group] = Backward(own - centred, centred)
    emit(batch, write_softmax_backward, rows)


cdef inline void log_softmax_sums_step(const Cursor* at, Totals* totals) noexcept nogil:
    log_p, upstream = read(at, FORWARD_RESULT), read(at, UPSTREAM)
    wins = is_winning_logarithm(log_p)
    totals.sum[0] = add_where(~wins, totals.sum[0], upstream)
    totals.sum[1] = add_where(wins, totals.sum[1], log_p)
    totals.sum[2] = add_where(wins, totals.sum[2], upstream)


cdef void sum_for_log_softmax(const Tile* tile, const void* no_rows, void* found) noexcept nogil:
    sum_backward(tile, log_softmax_sums_step, found)


cdef inline void log_softmax_backward_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Backward* row = <const Backward*>at.row
    log_p = read(at, FORWARD_RESULT)
    gradient = mul_add(-exp_of_non_positive(log_p, &at.tile.settings), per_row(at, &row.total), read(at, UPSTREAM))
    write(at, GRADIENT, where(is_winning_logarithm(log_p), per_row(at, &row.at_winner), gradient))


cdef void write_log_softmax_backward(
    const Tile* tile, const void* rows, void* unused
) noexcept nogil:
    write_backward(tile, log_softmax_backward_step, rows)


cdef void log_softmax_backward(void* context) noexcept nogil:
    """g - p sum(g), with the winner's p - 1 taken as expm1(log p)."""
    cdef Batch* batch = <Batch*>context
    cdef Totals found[MAX_GROUPS]
    cdef Backward rows[MAX_GROUPS]
    summarise(batch, sum_for_log_softmax, NULL, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        others, log_p, own = found[group].sum[0], found[group].sum[1], found[group].sum[2]
        total: Lanes = others + own
        expm1 = mul_add(polynomial(log_p, EXP_EXCESS) * log_p, log_p, log_p)
        rows[group] = Backward(total, mul_add(-expm1, total, -others))
    emit(batch, write_log_softmax_backward, rows)


register("softmax_backward", softmax_backward, contract(outputs=1))
register("log_softmax_backward", log_softmax_backward, contract(outputs=1, cost=1.2))
