# Backward passes for the measures of logits. Each reads the logits again and, as a row input, the
# gradient of some later value with respect to the row's measure. Rows of weight 0 get 0.
#
# The formulas here are gradients with respect to x / T, so each is divided by T at the end.

from fastinfo._native.maths.elementary cimport (
    add_octaves, or_nan, power_of_two, twice_atanh, weighted,
)
from fastinfo._native.maths.normaliser cimport (
    Shift, odds, prepare_terms, term_again, total_of_terms, write_from_terms,
)
from fastinfo._native.maths.terms cimport Ratio, WORKING_EXPONENT, above_zero, reduce_ratio


cdef inline Lanes upstream_of(const Batch* batch, int number, Index group) noexcept nogil:
    return row_input(batch, number, group) * batch.settings.inverse_temperature


# Measures of one distribution. With gap = (peak - x) / T, their gradients are
#     logsumexp:        p
#     entropy:          p (gap - sum(p gap)), which does not cancel at a confident winner
#     log-probability:  -p, and 1 - p at the label

cdef struct LineInGap:
    Shift shift
    Lanes slope, intercept  # The gradient is term * (slope * (peak - x) + intercept).
    Lanes label_gradient


cdef inline void line_in_gap_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const LineInGap* row = <const LineInGap*>at.row
    gap: Lanes = per_row(at, &row.shift.peak) - read(at, LOGITS)
    factor: Lanes = mul_add(gap, per_row(at, &row.slope), per_row(at, &row.intercept))
    gradient: Lanes = weighted(term_again(at, LOGITS, TERMS, &row.shift), factor)
    if at.tile.labels != NULL:
        gradient = where(at_label(at), per_row(at, &row.label_gradient), gradient)
    write(at, GRADIENT, gradient)


cdef void write_line_in_gap(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    cdef int flags = ZERO_IF_PASSED_OVER | PREFETCH_INPUT | PREFETCH_OUTPUT
    cdef const LineInGap* row
    for group in range(tile.groups):
        row = <const LineInGap*>rows + group
        write_from_terms(tile, group, line_in_gap_step, row, flags, &row.shift)


cdef void logsumexp_backward(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = <LineInGap*>group_array(batch, sizeof(LineInGap))
    normalisers = normalise(batch, find_and_store_terms)
    for group in range(batch.groups):
        normaliser, row = &normalisers[group], &rows[group]
        prepare_terms(batch, normaliser, &row.shift)
        row.shift.peak, row.slope = normaliser.peak, splat(0)
        row.intercept = upstream_of(batch, 0, group) / total_of_terms(normaliser)
    write_outputs(batch, write_line_in_gap, rows)


cdef void entropy_backward(void* context) noexcept nogil:
    """With labels, the row inputs are for the label's log-probability and then for the entropy."""
    cdef Batch* batch = <Batch*>context
    cdef real inverse_temperature = batch.settings.inverse_temperature
    cdef bint has_labels = batch.labels != NULL
    rows = <LineInGap*>group_array(batch, sizeof(LineInGap))
    normalisers = normalise(batch, find_moments_and_terms)
    for group in range(batch.groups):
        normaliser, row = &normalisers[group], &rows[group]
        for_label: Lanes = upstream_of(batch, 0, group) if has_labels else splat(0)
        for_entropy: Lanes = upstream_of(batch, 1 if has_labels else 0, group)
        mean_gap: Lanes = normaliser.moment / (normaliser.rest + 1)
        total: Lanes = total_of_terms(normaliser)
        prepare_terms(batch, normaliser, &row.shift)
        row.shift.peak = normaliser.peak
        row.slope = for_entropy * inverse_temperature / total
        row.intercept = -mul_add(for_entropy, mean_gap, for_label) / total
        if has_labels:
            gap: Lanes = (normaliser.peak - normaliser.picked) * inverse_temperature
            p: Lanes = odds(normaliser.picked, normaliser.peak, &batch.settings)
            p = p * (normaliser.top / total)
            complement: Lanes = where(gap == 0, normaliser.rest * p, splat(1) - p)
            from_entropy: Lanes = weighted(p, for_entropy * (gap - mean_gap))
            row.label_gradient = mul_add(for_label, complement, from_entropy)
    write_outputs(batch, write_line_in_gap, rows)


# Divergences. Let s be the side, p or q, whose logits are differentiated, and let a be s times the
# divergence's derivative in s, up to a multiple of s. The gradient is a - s sum(a), where
#     KL(p || q):  a = p log(p / q) for p, and a = q - p for q
#     JS:          a = s log(s / m), times s's share of the mixture m
# Each a comes from the exact difference of the logits. An error in the constant that centres that
# difference adds a multiple of s to a, which the formula takes off again.

cdef enum:
    # The sums of a:
    AT_LOSERS = 0
    AT_WINNER = 1

cdef struct SideOfPair:
    LogitPair pair
    Lanes total, winner_gradient, scale
    bint is_js, is_p

cdef struct Slope:
    Lanes probability, a


cdef inline Slope slope_of_side(const Cursor* at) noexcept nogil:
    cdef const SideOfPair* row = <const SideOfPair*>at.row
    cdef Slope slope
    cdef real p_share = at.tile.settings.beta, q_share = at.tile.settings.beta_complement
    both: Comparison = compare_logits(at)
    slope.probability = both.p if row.is_p else both.q
    if not row.is_js:
        slope.a = -both.drift if row.is_p else both.difference
        return slope
    mass: Lanes = power_of_two(splat(WORKING_EXPONENT))
    mixture: Lanes = mul_add(both.p, mass * p_share, above_zero(both.q, mass * q_share))
    excess: Lanes = both.difference * (mass * (-q_share if row.is_p else p_share))  # s - m
    ratio: Ratio = reduce_ratio(above_zero(slope.probability, mass), mixture, excess)
    slope.a = slope.probability * add_octaves(ratio.k, twice_atanh(ratio.s))
    return slope


cdef inline void slope_sums_step(const Cursor* at, Totals* totals) noexcept nogil:
    slope: Slope = slope_of_side(at)
    wins: Mask = is_winning_probability(slope.probability)
    add_if(totals, AT_LOSERS, ~wins, slope.a)
    add_if(totals, AT_WINNER, wins, slope.a)
    if at.tile.whole:  # The terms are used up, so their buffers can carry these to the next pass.
        write(at, TERMS, slope.probability)
        write(at, SECOND_TERMS, slope.a)


cdef inline void side_gradient_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const SideOfPair* row = <const SideOfPair*>at.row
    cdef Slope slope
    if at.tile.whole:
        slope = Slope(read(at, TERMS), read(at, SECOND_TERMS))
    else:
        slope = slope_of_side(at)
    wins: Mask = is_winning_probability(slope.probability)
    gradient: Lanes = mul_add(-slope.probability, per_row(at, &row.total), slope.a)
    gradient = where(wins, per_row(at, &row.winner_gradient), gradient)
    write(at, GRADIENT, gradient * per_row(at, &row.scale))


cdef void divergence_backward(Batch* batch, bint is_js, bint is_p) noexcept nogil:
    cdef const Settings* settings = &batch.settings
    cdef real share = (settings.beta if is_p else settings.beta_complement) if is_js else 1
    normalisers = normalise_pair(batch, find_plain_pair)
    pairs = pair_logits(batch, normalisers)
    rows = <SideOfPair*>group_array(batch, sizeof(SideOfPair))
    for group in range(batch.groups):
        rows[group].pair, rows[group].is_js, rows[group].is_p = pairs[group], is_js, is_p
        scale: Lanes = upstream_of(batch, 0, group) * share
        rows[group].scale = or_nan(both_defined(&pairs[group]), scale)
    found = sum_rows(
        batch, sweep_with(slope_sums_step, TWO_SUMS | PREFETCH_ALL, sizeof(SideOfPair)), rows
    )
    for group in range(batch.groups):
        rest: Lanes = normalisers[group].p.rest if is_p else normalisers[group].q.rest
        losers, winner = found[group].sum[AT_LOSERS], found[group].sum[AT_WINNER]
        rows[group].total = losers + winner
        # The winner's 1 - s is rest / (1 + rest), which spares a - s sum(a) its cancellation.
        rows[group].winner_gradient = mul_add(winner, rest, -losers) / (rest + 1)
    write_outputs(
        batch,
        sweep_with(side_gradient_step, ZERO_IF_PASSED_OVER | PREFETCH_ALL, sizeof(SideOfPair)),
        rows,
    )


cdef void kl_backward_for_p(void* batch) noexcept nogil:
    divergence_backward(<Batch*>batch, is_js=False, is_p=True)


cdef void kl_backward_for_q(void* batch) noexcept nogil:
    divergence_backward(<Batch*>batch, is_js=False, is_p=False)


cdef void js_backward_for_p(void* batch) noexcept nogil:
    divergence_backward(<Batch*>batch, is_js=True, is_p=True)


cdef void js_backward_for_q(void* batch) noexcept nogil:
    divergence_backward(<Batch*>batch, is_js=True, is_p=False)


cdef tuple OF_ONE = contract(outputs=1, row_inputs=1, term_buffers=1, cost=1.4)
cdef tuple OF_A_PAIR = contract(outputs=1, row_inputs=1, term_buffers=2, cost=5)
register("logsumexp_backward", logsumexp_backward, OF_ONE)
register("entropy_backward", entropy_backward, OF_ONE)
register(
    "token_stats_backward", entropy_backward,
    contract(outputs=1, row_inputs=2, term_buffers=1, cost=1.4),
)
register("kl_backward_for_p", kl_backward_for_p, OF_A_PAIR)
register("kl_backward_for_q", kl_backward_for_q, OF_A_PAIR)
register("js_backward_for_p", js_backward_for_p, OF_A_PAIR)
register("js_backward_for_q", js_backward_for_q, OF_A_PAIR)
