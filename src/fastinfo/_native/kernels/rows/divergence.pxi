# KL, JS and cross-entropy between two rows of probabilities or counts, p and q.

from fastinfo._native.maths.elementary cimport (
    EXPONENT_UNIT, exponent_of, log1p, log_ratio, octaves_between, or_nan, power_of_two,
)
from fastinfo._native.maths.normaliser cimport MOMENT, REST
from fastinfo._native.maths.terms cimport (
    DIVERGENCE, IMBALANCE, RESCUE_EXPONENT, WORKING_EXPONENT, above_zero, add_js_term,
    divergence_term, js_from_sums, reduced_term, without_excess,
)

cdef enum:
    PAIR_SWEEP = TWO_SUMS | PREFETCH_INPUTS
    UNSCALED_SWEEP = THREE_SUMS | HIGH | LOW | TWO_STAGES | PREFETCH_INPUTS
    # Any p that is not 0 is more than this many octaves above the floor that stands for q = 0.
    UNSUPPORTED_OCTAVES = 50

    P_TOTAL = 0  # the sums of a survey
    Q_TOTAL = 1
    UNSCALED_MASS = 2  # p's total, beside a divergence's sums

cdef struct Pair:
    Lanes p_scale, q_scale  # powers of two
    Lanes inverse_total, ratio  # after scaling: 1 over p's total, and p's total over q's
    Lanes q_peak
    Mask valid


cdef inline void survey_step(const Cursor* at, Totals* totals) noexcept nogil:
    p, q = read(at, P_COUNTS), read(at, Q_COUNTS)
    add(totals, P_TOTAL, p)
    add(totals, Q_TOTAL, q)
    totals.high, totals.low = maximum(q, totals.high), minimum(minimum(p, q), totals.low)


cdef void survey_pair(const Tile* tile, const void* unused, void* found) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep_light(
            tile, group, survey_step, NULL, TWO_SUMS | HIGH | LOW | PREFETCH_INPUTS
        )


cdef inline void rescue_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Pair* row = <const Pair*>at.row
    add(totals, P_TOTAL, read(at, P_COUNTS) * per_row(at, &row.p_scale))
    add(totals, Q_TOTAL, read(at, Q_COUNTS) * per_row(at, &row.q_scale))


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


cdef Pair* scale_pair(Batch* batch) noexcept nogil:
    rows = <Pair*>group_array(batch, sizeof(Pair))
    cdef Pair* row
    cdef bint rescues = False
    found = sum_rows(batch, survey_pair)
    for group in range(batch.groups):
        row = &rows[group]
        refuse_negative(batch, group, found[group].low)
        row.q_peak = found[group].high
        row.p_scale = rescue_scale(found[group].sum[P_TOTAL])
        row.q_scale = rescue_scale(found[group].sum[Q_TOTAL])
        rescues |= any_row(batch, group, (row.p_scale != 1) | (row.q_scale != 1))
    if rescues:
        found = sum_rows(batch, sweep_with(rescue_step, TWO_SUMS, sizeof(Pair)), rows)
    for group in range(batch.groups):
        row = &rows[group]
        p_total, q_total = found[group].sum[P_TOTAL], found[group].sum[Q_TOTAL]
        row.valid = (p_total > 0) & (p_total < INF) & (q_total > 0) & (q_total < INF)
        p_exponent: Lanes = exponent_of(p_total) - exponent_of(row.p_scale)
        q_exponent: Lanes = exponent_of(q_total) - exponent_of(row.q_scale)
        reachable: Lanes = minimum(p_exponent, q_exponent) + EXPONENT_BIAS
        target: Lanes = minimum(reachable, splat(WORKING_EXPONENT))
        p_total = rescale(&row.p_scale, p_total, p_exponent, target)
        row.inverse_total = splat(1) / p_total
        row.ratio = p_total / rescale(&row.q_scale, q_total, q_exponent, target)
    return rows


cdef inline void note_unsupported(const Cursor* at, Totals* totals) noexcept nogil:
    """`high` becomes positive if q lacks a class that p has."""
    totals.high = where(
        read(at, Q_COUNTS) == 0, maximum(read(at, P_COUNTS), totals.high), totals.high
    )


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
    add(totals, DIVERGENCE, divergence_term(masses.p, masses.q, masses.difference))
    add(totals, IMBALANCE, masses.difference)
    note_unsupported(at, totals)


cdef inline void unscaled_kl_step(const Cursor* at, Totals* totals) noexcept nogil:
    scale: Lanes = power_of_two(splat(WORKING_EXPONENT))
    p: Lanes = hand_over(at, 0, above_zero(read(at, P_COUNTS), scale))
    q: Lanes = hand_over(at, 1, above_zero(read(at, Q_COUNTS), scale))
    k: Bits = octaves_between(p, q)
    near: Lanes = from_bits(bits_of(q) + k)
    s: Lanes = hand_over(at, 2, (p - near) / (p + near))
    octaves: Lanes = hand_over(at, 3, signed_value(k))
    totals.high, totals.low = maximum(octaves, totals.high), minimum(minimum(p, q), totals.low)
    add(totals, DIVERGENCE, reduced_term(p, q, near, p - near, s, octaves))
    add(totals, IMBALANCE, p - q)
    add(totals, UNSCALED_MASS, p)


cdef bint kl_in_one_pass(Batch* batch) noexcept nogil:
    """Guess that the rows are about normalised; return False if one is not.

    With totals P and Q, the sum of terms exceeds P KL by exactly the term of P and Q. Taking that
    off is accurate while it is the smaller part.
    """
    cdef bint suspect = False
    found = sum_rows(batch, sweep_with(unscaled_kl_step, UNSCALED_SWEEP, 0))
    for group in range(batch.groups):
        terms, gap = found[group].sum[DIVERGENCE], found[group].sum[IMBALANCE]
        mass = found[group].sum[UNSCALED_MASS]
        excess: Lanes = divergence_term(mass, mass - gap, gap)
        sound: Mask = (
            (excess + excess <= terms) & is_finite(terms + mass * 4) & (magnitude(gap + gap) < mass)
            & (mass > power_of_two(splat(WORKING_EXPONENT - 8))) & (found[group].low > 0)
        )
        if any_row(batch, group, ~sound):
            return False
        batch.results[0][group] = (terms - excess) / mass * batch.settings.scale
        suspect |= any_row(
            batch, group, found[group].high > UNSUPPORTED_OCTAVES * <real>EXPONENT_UNIT
        )
    if suspect:
        found = sum_rows(batch, sweep_with(note_unsupported, HIGH, 0))
        for group in range(batch.groups):
            infinite: Mask = found[group].high > 0
            result: Lanes = splat(INF) * batch.settings.scale
            batch.results[0][group] = where(infinite, result, batch.results[0][group])
    return True


cdef void kl_divergence(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    if batch.guessing and kl_in_one_pass(batch):
        return
    batch.guessing = False
    rows = scale_pair(batch)
    found = sum_rows(batch, sweep_with(kl_step, PAIR_SWEEP | HIGH, sizeof(Pair)), rows)
    for group in range(batch.groups):
        inverse: Lanes = rows[group].inverse_total
        z: Lanes = found[group].sum[IMBALANCE] * inverse
        divergence: Lanes = without_excess(found[group].sum[DIVERGENCE] * inverse, z * z * 0.5)
        set_measure(batch, group, &rows[group], &found[group], divergence)


cdef inline void js_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    add_js_term(totals, masses.p, masses.q, masses.difference, 0.5, 0.5)


cdef void js_divergence(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = scale_pair(batch)
    found = sum_rows(batch, sweep_with(js_step, PAIR_SWEEP, sizeof(Pair)), rows)
    for group in range(batch.groups):
        divergence: Lanes = js_from_sums(&found[group], rows[group].inverse_total, beta=0.5)
        set_measure(batch, group, &rows[group], &found[group], divergence)


cdef inline void cross_entropy_step(const Cursor* at, Totals* totals) noexcept nogil:
    """-log(q / total) = log(peak / q) + log1p(rest), as for logits."""
    cdef const Pair* row = <const Pair*>at.row
    q, peak, scale = read(at, Q_COUNTS), per_row(at, &row.q_peak), per_row(at, &row.q_scale)
    add_but_greatest(totals, mul_add(q, scale, splat(0)))
    surprise: Lanes = log_ratio(peak * scale, above_zero(q, scale))
    add_product(totals, MOMENT, read(at, P_COUNTS) * per_row(at, &row.p_scale), surprise)
    note_unsupported(at, totals)


cdef void cross_entropy_from_probs(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = scale_pair(batch)
    found = sum_rows(
        batch, sweep_with(cross_entropy_step, PAIR_SWEEP | GREATEST | HIGH, sizeof(Pair)), rows
    )
    for group in range(batch.groups):
        row = &rows[group]
        rest: Lanes = found[group].sum[REST] / found[group].greatest
        value: Lanes = found[group].sum[MOMENT] * row.inverse_total + log1p(rest)
        set_measure(batch, group, row, &found[group], value)


register("kl_divergence", kl_divergence, contract(results=1, cost=1.6), add_pseudocount)
register("js_divergence", js_divergence, contract(results=1, cost=2.4), add_pseudocount)
register(
    "cross_entropy_from_probs", cross_entropy_from_probs, contract(results=1, cost=1.4),
    add_pseudocount
)
