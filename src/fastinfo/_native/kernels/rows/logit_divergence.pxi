# Divergences between p = softmax(y / T) and q = softmax(x / T).
#
# With u = log q - log p, KL(p || q) is the sum of p (e^u - 1 - u), whose terms are never
# negative. u comes from the exact difference of the logits, so it is accurate when it is tiny.
# An error z in the constant that centres it adds z^2 / 2, which is taken off at the end.

from fastinfo._native.maths.elementary cimport (
    EXP_EXCESS, add_octaves, or_nan, power_of_two, subtraction_error, twice_atanh, weighted,
)
from fastinfo._native.maths.normaliser cimport (
    Normaliser, Shift, prepare_terms, probability_again, sweep_again, total_of_terms,
)
from fastinfo._native.maths.terms cimport (
    DIVERGENCE, Ratio, WORKING_EXPONENT, above_zero, add_js_term, js_from_sums, reduce_ratio,
    without_excess,
)

cdef enum:
    FEWEST_FOR_PLAIN = 8  # classes; with fewer, some row of a group nearly always needs care
    DRIFT = 1  # the sum of p u, beside the DIVERGENCE

cdef struct Normalisers:
    Normaliser q, p

cdef struct Centre:
    Lanes peak_gap, peak_gap_error  # their sum is exactly q's peak less p's
    Lanes log_ratio  # T log((1 + q's rest) / (1 + p's rest))

cdef struct LogitPair:
    Shift q_shift, p_shift
    Lanes q_scale, p_scale  # from terms to probabilities
    # T u = x - y - centre. The centre's parts differ too much in size to be added up.
    Centre centre
    Lanes gradient_scale

cdef struct Comparison:
    Lanes p, q
    Lanes difference  # q - p
    Lanes drift  # p u
    Lanes divergence  # p (e^u - 1 - u)


cdef inline void swap_inputs(Tile* tile) noexcept nogil:
    """The normaliser's passes read the first input, and store its terms in the first buffer."""
    tile.stream[Q_LOGITS], tile.stream[P_LOGITS] = tile.stream[P_LOGITS], tile.stream[Q_LOGITS]
    tile.stream[TERMS] = tile.stream[SECOND_TERMS]
    tile.labels = NULL


cdef inline void find_pair(
    const Tile* tile, Normalisers* rows, TileFunction find_q, TileFunction find_p
) noexcept nogil:
    cdef Tile side = tile[0]
    side.summary_step = 2
    find_q(&side, NULL, &rows.q)
    swap_inputs(&side)
    find_p(&side, NULL, &rows.p)


cdef void find_plain_pair(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    find_pair(tile, <Normalisers*>rows, find_and_store_terms, find_and_store_terms)


cdef void merge_pairs(void* first, const void* second, const Settings* settings) noexcept nogil:
    merge_normalisers(&(<Normalisers*>first).q, &(<const Normalisers*>second).q, settings)
    merge_normalisers(&(<Normalisers*>first).p, &(<const Normalisers*>second).p, settings)


cdef inline void centre_pair(
    const Normalisers* normalisers, LogitPair* row, const Settings* settings
) noexcept nogil:
    q, p = &normalisers.q, &normalisers.p
    row.q_scale, row.p_scale = splat(1) / total_of_terms(q), splat(1) / total_of_terms(p)
    ratio: Ratio = reduce_ratio(q.rest + 1, p.rest + 1, q.rest - p.rest)
    peak_gap: Lanes = q.peak - p.peak
    row.centre = Centre(
        peak_gap, subtraction_error(q.peak, p.peak, peak_gap),
        add_octaves(ratio.k, twice_atanh(ratio.s)) * settings.temperature,
    )


cdef inline Normalisers* normalise_pair(Batch* batch, TileFunction find) noexcept nogil:
    return <Normalisers*>summarise(batch, find, NULL, sizeof(Normalisers), merge_pairs)


cdef LogitPair* pair_logits(Batch* batch, const Normalisers* normalisers) noexcept nogil:
    rows = <LogitPair*>group_array(batch, sizeof(LogitPair))
    for group in range(batch.groups):
        prepare_terms(batch, &normalisers[group].q, &rows[group].q_shift)
        prepare_terms(batch, &normalisers[group].p, &rows[group].p_shift)
        centre_pair(&normalisers[group], &rows[group], &batch.settings)
    return rows


cdef inline Comparison compare_masses(
    Lanes p, Lanes q, Lanes gap, const Settings* settings
) noexcept nogil:
    """gap = T u."""
    gap = minimum(gap, splat(LARGEST))  # replaces the NaN of a class that p lacks
    u: Lanes = gap * settings.inverse_temperature
    drift: Lanes = p * gap * settings.inverse_temperature  # u may overflow where p is 0
    close: Mask = magnitude(u) < 0.5
    series: Lanes = polynomial(u, EXP_EXCESS) * (u * drift)
    return Comparison(
        p, q, where(close, drift + series, q - p), drift, where(close, series, q - p - drift)
    )


cdef inline Comparison compare_logits(const Cursor* at) noexcept nogil:
    cdef const LogitPair* row = <const LogitPair*>at.row
    cdef const Centre* centre = &row.centre
    x, y = read(at, Q_LOGITS), read(at, P_LOGITS)
    q: Lanes = probability_again(at, Q_LOGITS, TERMS, &row.q_shift, &row.q_scale)
    p: Lanes = probability_again(at, P_LOGITS, SECOND_TERMS, &row.p_shift, &row.p_scale)
    gap: Lanes = x - y
    # The clamp replaces NaN, so that the gap is -inf if q alone is masked.
    error: Lanes = maximum(subtraction_error(x, y, gap), splat(-LARGEST))
    gap = (
        (gap - per_row(at, &centre.peak_gap)) + (error - per_row(at, &centre.peak_gap_error))
    ) - per_row(at, &centre.log_ratio)
    return compare_masses(p, q, hand_over(at, 2, gap), &at.tile.settings)


cdef inline void add_comparison(Totals* totals, const Comparison* comparison) noexcept nogil:
    add(totals, DIVERGENCE, comparison.divergence)
    add(totals, DRIFT, comparison.drift)


cdef inline Lanes centring_error(const Totals* totals) noexcept nogil:
    """z, the sum of p (e^u - 1), or 0 where it is only the noise of a large divergence."""
    z: Lanes = totals.sum[DIVERGENCE] + totals.sum[DRIFT]
    return only(magnitude(z) < 1e-4, z)


cdef inline Lanes kl_from_sums(const Totals* totals) noexcept nogil:
    z: Lanes = centring_error(totals)
    # A NaN is an underflowed p times -inf.
    total: Lanes = minimum(totals.sum[DIVERGENCE], splat(INF))
    return without_excess(total, z * z * 0.5)


cdef inline void logit_kl_step(const Cursor* at, Totals* totals) noexcept nogil:
    comparison: Comparison = compare_logits(at)
    add_comparison(totals, &comparison)
    if at.flags & ZERO_IF_PASSED_OVER:
        scale: Lanes = per_row(at, &(<const LogitPair*>at.row).gradient_scale)
        write(at, GRADIENT, comparison.difference * scale)


cdef inline void sweep_logits(
    const Tile* tile, Index group, const void* rows, void* found, Step step, int flags
) noexcept nogil:
    row = <const LogitPair*>rows + group
    (<Totals*>found)[group] = sweep_again(
        tile, group, step, row, flags | TWO_SUMS | PREFETCH_INPUTS,
        (row.p_shift.base != 0) | (row.q_shift.base != 0),
    )


cdef void sum_logit_kl(const Tile* tile, const void* rows, void* found) noexcept nogil:
    each_group(sweep_logits, tile, rows, found, logit_kl_step, 0)


cdef void sum_logit_kl_and_grad(const Tile* tile, const void* rows, void* found) noexcept nogil:
    cdef int flags = ZERO_IF_PASSED_OVER | PREFETCH_OUTPUT
    each_group(sweep_logits, tile, rows, found, logit_kl_step, flags)


cdef inline Mask both_defined(const LogitPair* row) noexcept nogil:
    return (row.p_scale == row.p_scale) & (row.q_scale == row.q_scale)


cdef void measure_kl(
    Batch* batch, const LogitPair* rows, Lanes* results, real scale
) noexcept nogil:
    cdef bint writes = has(batch, GRADIENT)
    found = sum_rows(batch, sum_logit_kl_and_grad if writes else sum_logit_kl, rows, writes)
    for group in range(batch.groups):
        results[group] = or_nan(both_defined(&rows[group]), kl_from_sums(&found[group]) * scale)


cdef void find_kl(Batch* batch, real scale, real gradient_scale) noexcept nogil:
    if not has(batch, GRADIENT) and (batch.classes >= FEWEST_FOR_PLAIN or not batch.whole):
        measure_kl_by_parts(batch, batch.results[0], scale)
        return
    rows = pair_logits(batch, normalise_pair(batch, find_plain_pair))
    for group in range(batch.groups):
        rows[group].gradient_scale = sample_weight(batch, group) * gradient_scale
    measure_kl(batch, rows, batch.results[0], scale)


cdef void kl_from_logits(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    find_kl(batch, batch.settings.scale, 0)


cdef void distillation(void* context) noexcept nogil:
    """T^2 KL(p || q), whose gradient is T (q - p)."""
    cdef Batch* batch = <Batch*>context
    cdef real temperature = batch.settings.temperature
    find_kl(batch, temperature * temperature, batch.settings.scale * temperature)
    for group in range(batch.groups):
        batch.results[0][group] = weighted(sample_weight(batch, group), batch.results[0][group])


cdef inline void logit_js_step(const Cursor* at, Totals* totals) noexcept nogil:
    comparison, mass = compare_logits(at), power_of_two(splat(WORKING_EXPONENT))
    q, p = above_zero(comparison.q, mass), above_zero(comparison.p, mass)
    q_share, p_share = at.tile.settings.beta_complement, at.tile.settings.beta
    add_js_term(totals, q, p, comparison.difference * mass, q_share, p_share)


cdef void sum_logit_js(const Tile* tile, const void* rows, void* found) noexcept nogil:
    each_group(sweep_logits, tile, rows, found, logit_js_step, 0)


cdef void js_from_logits(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = pair_logits(batch, normalise_pair(batch, find_plain_pair))
    found = sum_rows(batch, sum_logit_js, rows)
    inverse_mass: Lanes = power_of_two(splat(-WORKING_EXPONENT))
    for group in range(batch.groups):
        divergence: Lanes = js_from_sums(&found[group], inverse_mass, batch.run.job.options.beta)
        divergence = divergence * batch.settings.scale
        batch.results[0][group] = or_nan(both_defined(&rows[group]), divergence)


register("kl_from_logits", kl_from_logits, contract(results=1, term_buffers=2, cost=2.8))
register("js_from_logits", js_from_logits, contract(results=1, term_buffers=2, cost=5))
register("distillation", distillation, contract(results=1, term_buffers=2, cost=2.8))
register(
    "distillation_and_grad", distillation, contract(outputs=1, results=1, term_buffers=2, cost=3)
)
