# KL, JS and cross-entropy between two rows of probabilities or counts, p (P_COUNTS) and q (Q_COUNTS).
#
# The divergences sum a log(a / b) - a + b, which is never negative, from the exact difference
# a - b. Rounded totals leave the two rows' masses apart by some small fraction z; to second
# order that adds a known multiple of z^2, which is taken off at the end.

cdef enum:
    RESCUE_EXPONENT = 64  # rows whose totals are out of range are summed again, 2^±this larger

cdef struct Pair:
    Lanes p_scale, q_scale  # powers of two
    Lanes inverse_total, ratio  # after scaling: 1 over p's total, and p's total over q's
    Lanes q_peak
    Mask valid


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


cdef inline Lanes divergence_term(Lanes a, Lanes b, Lanes difference) noexcept nogil:
    """a log(a / b) - a + b. The first-order terms are cancelled by hand: 2 a s = gap + s gap."""
    ratio: Ratio = reduce_ratio(a, b, difference)
    square: Lanes = ratio.s * ratio.s
    higher_order: Lanes = add_octaves(ratio.k, polynomial(square, ATANH_TAIL) * (square * ratio.s))
    return mul_add(a, higher_order, mul_add(ratio.gap, ratio.s, b - ratio.near))


cdef inline void add_js_term(Totals* totals, Lanes a, Lanes b, Lanes difference) noexcept nogil:
    middle: Lanes = (a + b) * 0.5
    half: Lanes = difference * 0.5
    both: Lanes = divergence_term(a, middle, half) + divergence_term(b, middle, -half)
    totals.sum[0] = totals.sum[0] + both
    totals.sum[1] = totals.sum[1] + difference


cdef inline Lanes without_excess(Lanes divergence, Lanes excess) noexcept nogil:
    """divergence - excess, or exactly 0 if that is only their rounding error."""
    result: Lanes = divergence - excess
    return only(not_below(result, excess * (32 * EPSILON)), result)


cdef inline Lanes js_from_sums(const Totals* totals, Lanes inverse_mass) noexcept nogil:
    z: Lanes = totals.sum[1] * inverse_mass
    return minimum(splat(LN2), without_excess(totals.sum[0] * inverse_mass * 0.5, z * z * 0.125))


cdef inline void survey_step(const Cursor* at, Totals* totals) noexcept nogil:
    p, q = read(at, P_COUNTS), read(at, Q_COUNTS)
    totals.sum[0], totals.sum[1] = totals.sum[0] + p, totals.sum[1] + q
    totals.high, totals.low = maximum(q, totals.high), minimum(minimum(p, q), totals.low)


cdef void survey_pair(const Tile* tile, const void* unused, void* found) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep_light(
            tile, group, survey_step, NULL, TWO_SUMS | HIGH | LOW | AHEAD_X | AHEAD_Y
        )


cdef inline void rescue_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Pair* row = <const Pair*>at.row
    totals.sum[0] = totals.sum[0] + read(at, P_COUNTS) * per_row(at, &row.p_scale)
    totals.sum[1] = totals.sum[1] + read(at, Q_COUNTS) * per_row(at, &row.q_scale)


cdef void survey_rescaled(const Tile* tile, const void* rows, void* found) noexcept nogil:
    sweep_pair(tile, rows, found, rescue_step, TWO_SUMS)


cdef inline Lanes rescue_scale(Lanes total) noexcept nogil:
    """1, unless this total overflowed or may have lost subnormal terms."""
    up, down = power_of_two(splat(RESCUE_EXPONENT)), power_of_two(splat(-RESCUE_EXPONENT))
    return where(total < up * SMALLEST_NORMAL, up, where(total == INF, down, splat(1)))


cdef inline Lanes rescale(Lanes* scale, Lanes total, Lanes exponent, Lanes target) noexcept nogil:
    """Set the scale that brings a total near 2^exponent to near 2^target; return that total."""
    shift: Lanes = maximum(target - exponent, splat(1 - EXPONENT_BIAS))
    scale[0] = power_of_two(shift)
    mantissa: Lanes = from_bits((bits_of(total) & EXPONENT_UNIT - 1) + bits_of(splat(1)))
    return mantissa * power_of_two(exponent + shift)


cdef void scale_pair(Batch* batch, Pair* rows) noexcept nogil:
    cdef Totals found[MAX_GROUPS]
    cdef Pair* row
    cdef bint rescues = False
    summarise(batch, survey_pair, NULL, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        row = &rows[group]
        refuse_negative(batch, group, found[group].low)
        row.q_peak = found[group].high
        row.p_scale = rescue_scale(found[group].sum[0])
        row.q_scale = rescue_scale(found[group].sum[1])
        rescues |= any_row(batch, group, (row.p_scale != 1) | (row.q_scale != 1))
    if rescues:
        summarise(batch, survey_rescaled, rows, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        row = &rows[group]
        p_total, q_total = found[group].sum[0], found[group].sum[1]
        row.valid = (p_total > 0) & (p_total < INF) & (q_total > 0) & (q_total < INF)
        p_exponent: Lanes = exponent_of(p_total) - exponent_of(row.p_scale)
        q_exponent: Lanes = exponent_of(q_total) - exponent_of(row.q_scale)
        reachable: Lanes = minimum(p_exponent, q_exponent) + EXPONENT_BIAS
        target: Lanes = minimum(reachable, splat(WORKING_EXPONENT))
        p_total = rescale(&row.p_scale, p_total, p_exponent, target)
        row.inverse_total = splat(1) / p_total
        row.ratio = p_total / rescale(&row.q_scale, q_total, q_exponent, target)


cdef inline void compare(Batch* batch, Visit visit, Pair* rows, Totals* found) noexcept nogil:
    scale_pair(batch, rows)
    summarise(batch, visit, rows, found, sizeof(Totals), merge_totals)


cdef inline void sweep_pair(
    const Tile* tile, const void* rows, void* found, Step step, int flags
) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep(
            tile, group, step, <const Pair*>rows + group, flags | AHEAD_X | AHEAD_Y
        )


cdef inline void note_unsupported(const Cursor* at, Totals* totals) noexcept nogil:
    """`high` becomes positive if q lacks a class that p has."""
    totals.high = where(read(at, Q_COUNTS) == 0, maximum(read(at, P_COUNTS), totals.high), totals.high)


cdef inline void set_measure(
    Batch* batch, Index group, const Pair* row, const Totals* found, Lanes value
) noexcept nogil:
    value = where(found.high > 0, splat(INF), value)
    batch.results[0][group] = or_nan(row.valid, value * batch.settings.scale)


cdef struct Masses:
    Lanes p, q, difference


cdef inline Masses read_masses(const Cursor* at) noexcept nogil:
    """p and q, scaled to the same total."""
    cdef const Pair* row = <const Pair*>at.row
    p: Lanes = above_zero(read(at, P_COUNTS), per_row(at, &row.p_scale))
    q: Lanes = above_zero(read(at, Q_COUNTS), per_row(at, &row.q_scale))
    ratio: Lanes = per_row(at, &row.ratio)
    return Masses(p, q * ratio, exact_mul_add(-q, ratio, p))


cdef inline void kl_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    totals.sum[0] = totals.sum[0] + divergence_term(masses.p, masses.q, masses.difference)
    totals.sum[1] = totals.sum[1] + masses.difference
    note_unsupported(at, totals)


cdef void sum_kl(const Tile* tile, const void* rows, void* found) noexcept nogil:
    sweep_pair(tile, rows, found, kl_step, TWO_SUMS | HIGH)


cdef inline void unscaled_kl_step(const Cursor* at, Totals* totals) noexcept nogil:
    scale: Lanes = power_of_two(splat(WORKING_EXPONENT))
    p, q = above_zero(read(at, P_COUNTS), scale), above_zero(read(at, Q_COUNTS), scale)
    totals.sum[0] = totals.sum[0] + divergence_term(p, q, p - q)
    totals.sum[1] = totals.sum[1] + (p - q)
    totals.sum[2] = totals.sum[2] + p
    totals.low = minimum(minimum(p, q), totals.low)
    note_unsupported(at, totals)


cdef void sum_unscaled_kl(const Tile* tile, const void* no_rows, void* found) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep(
            tile, group, unscaled_kl_step, NULL, THREE_SUMS | HIGH | LOW | AHEAD_X | AHEAD_Y
        )


cdef bint kl_in_one_pass(Batch* batch) noexcept nogil:
    """Guess that the rows are about normalised; return False if one is not.

    With totals P and Q, the sum of terms exceeds P KL by exactly the term of P and Q. Taking that
    off is accurate while it is the smaller part.
    """
    cdef Totals found[MAX_GROUPS]
    summarise(batch, sum_unscaled_kl, NULL, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        terms, gap, mass = found[group].sum[0], found[group].sum[1], found[group].sum[2]
        excess: Lanes = divergence_term(mass, mass - gap, gap)
        sound: Mask = (
            (excess + excess <= terms) & is_finite(terms + mass * 4) & (magnitude(gap + gap) < mass)
            & (mass > power_of_two(splat(WORKING_EXPONENT - 8))) & (found[group].low > 0)
        )
        if any_row(batch, group, ~sound):
            return False
        divergence: Lanes = where(found[group].high > 0, splat(INF), (terms - excess) / mass)
        batch.results[0][group] = divergence * batch.settings.scale
    return True


cdef void kl_divergence(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Pair rows[MAX_GROUPS]
    cdef Totals found[MAX_GROUPS]
    if batch.guessing and kl_in_one_pass(batch):
        return
    batch.guessing = False
    compare(batch, sum_kl, rows, found)
    for group in range(batch.groups):
        inverse: Lanes = rows[group].inverse_total
        z: Lanes = found[group].sum[1] * inverse
        divergence: Lanes = without_excess(found[group].sum[0] * inverse, z * z * 0.5)
        set_measure(batch, group, &rows[group], &found[group], divergence)


cdef inline void js_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    add_js_term(totals, masses.p, masses.q, masses.difference)


cdef void sum_js(const Tile* tile, const void* rows, void* found) noexcept nogil:
    sweep_pair(tile, rows, found, js_step, TWO_SUMS)


cdef void js_divergence(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Pair rows[MAX_GROUPS]
    cdef Totals found[MAX_GROUPS]
    compare(batch, sum_js, rows, found)
    for group in range(batch.groups):
        divergence: Lanes = js_from_sums(&found[group], rows[group].inverse_total)
        set_measure(batch, group, &rows[group], &found[group], divergence)


cdef inline void cross_entropy_step(const Cursor* at, Totals* totals) noexcept nogil:
    """-log(q / total) = log(peak / q) + log1p(rest), as for logits."""
    cdef const Pair* row = <const Pair*>at.row
    q, peak, scale = read(at, Q_COUNTS), per_row(at, &row.q_peak), per_row(at, &row.q_scale)
    add_loser(totals, q != peak, q * scale)
    surprise: Lanes = log_ratio(peak * scale, above_zero(q, scale))
    totals.sum[2] = mul_add(read(at, P_COUNTS) * per_row(at, &row.p_scale), surprise, totals.sum[2])
    note_unsupported(at, totals)


cdef void sum_cross_entropy(const Tile* tile, const void* rows, void* found) noexcept nogil:
    cdef Totals* totals = <Totals*>found
    sweep_pair(tile, rows, found, cross_entropy_step, THREE_SUMS | HIGH)
    for group in range(tile.groups):  # count winners: a count of losers could outgrow a float
        totals[group].sum[1] = splat(tile.length) - totals[group].sum[1]


cdef void cross_entropy_from_probs(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Pair rows[MAX_GROUPS]
    cdef Totals found[MAX_GROUPS]
    cdef const Pair* row
    compare(batch, sum_cross_entropy, rows, found)
    for group in range(batch.groups):
        row = &rows[group]
        rest: Lanes = found[group].sum[0] / (row.q_peak * row.q_scale) + (found[group].sum[1] - 1)
        value: Lanes = found[group].sum[2] * row.inverse_total + log1p(rest)
        set_measure(batch, group, row, &found[group], value)


register("kl_divergence", kl_divergence, contract(results=1, cost=1.6), NULL, add_pseudocount)
register("js_divergence", js_divergence, contract(results=1, cost=2.4), NULL, add_pseudocount)
register(
    "cross_entropy_from_probs", cross_entropy_from_probs, contract(results=1, cost=1.4), NULL, add_pseudocount
)
