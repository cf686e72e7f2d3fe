# KL from logits in one pass, by the quickest formula that is accurate for each row.
#
# The pieces of a long row are merged by the chain rule, so that its terms are computed once.
# With P and Q the masses that p and q give to the parts of a row,
#     KL(p || q) = KL(P || Q) + sum(P KL(p || q within the part)).
# No term is negative, and a part enters KL(P || Q) as one class would, with its centre for x - y.

from fastinfo._native.maths.elementary cimport EXP_EXCESS, or_nan, subtraction_error
from fastinfo._native.maths.normaliser cimport (
    Normaliser, STORE_TERMS, TERMS_STORED, WITH_DRIFT, clear_extras, is_distribution, odds,
    total_of_terms,
)
from fastinfo._native.maths.terms cimport DIVERGENCE, divergence_term

cdef enum:
    MOST_CANCELLATION = 12  # that the plain formula may suffer

cdef struct PartKL:
    Normalisers normalisers
    Lanes divergence  # within the part; inf or meaningless if p or q gives it no mass
    Centre centre  # T log(q's total / p's total)


cdef inline void settle_part(
    PartKL* part, const LogitPair* row, const Totals* totals, const Settings* settings
) noexcept nogil:
    z: Lanes = centring_error(totals)
    part.divergence, part.centre = kl_from_sums(totals), row.centre
    part.centre.log_ratio = mul_add(
        z - z * z * 0.5, splat(settings.temperature), row.centre.log_ratio
    )


cdef void find_drift(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    normalise_tile(tile, rows, STORE_TERMS | WITH_DRIFT | PREFETCH_INPUT)


cdef inline void gap_range_step(const Cursor* at, Totals* totals) noexcept nogil:
    take_in(totals, read(at, Q_LOGITS) - read(at, P_LOGITS))


cdef bint looks_narrow(const Tile* tile) noexcept nogil:
    """Whether x - y hardly varies over the first classes of the first rows."""
    cdef Tile sample = tile[0]
    sample.length = min(tile.length, SAMPLE)
    gaps: Totals = sweep(&sample, 0, gap_range_step, NULL, HIGH | LOW)
    narrow: Mask = magnitude(gaps.high - gaps.low) < tile.settings.temperature * 0.3
    return not lane_flags(~narrow & live_rows(tile, 0))


cdef inline void narrow_kl_step(const Cursor* at, Totals* totals) noexcept nogil:
    x, y = read(at, Q_LOGITS), read(at, P_LOGITS)
    gap: Lanes = x - y
    centred: Lanes = (gap - per_row(at, <const Lanes*>at.row)) + subtraction_error(x, y, gap)
    u: Lanes = only(maximum(y, x) != -INF, centred * at.tile.settings.inverse_temperature)
    totals.high = maximum(magnitude(u), totals.high)
    u = hand_over(at, 0, u)
    drift: Lanes = read(at, SECOND_TERMS) * u
    add_product(totals, DIVERGENCE, polynomial(u, EXP_EXCESS), u * drift)
    add(totals, DRIFT, drift)


cdef bint find_narrow_kl(const Tile* tile, PartKL* parts) noexcept nogil:
    """For whole rows in which u = (x - y) / T stays within 1/2 of its mean; False if one does not.

    Then q's exponentials are not needed. With A = sum(p (e^u - 1 - u)) and z = A + sum(p u), the
    divergence is A - (z - log1p z), and z is small.
    """
    cdef Normaliser* found = <Normaliser*>tile.spare
    cdef Tile other = tile[0]
    swap_inputs(&other)
    find_drift(&other, NULL, found)
    for group in range(tile.groups):
        p = &found[group]
        mean: Lanes = p.moment / (p.rest + 1) * tile.settings.temperature
        sums: Totals = sweep(
            tile, group, narrow_kl_step, &mean, TWO_SUMS | HIGH | TWO_STAGES | PREFETCH_INPUT
        )
        scale: Lanes = p.rescale / total_of_terms(p)
        series: Lanes = sums.sum[DIVERGENCE] * scale
        z: Lanes = mul_add(sums.sum[DRIFT], scale, series)
        excess: Lanes = divergence_term(splat(1), z + 1, -z)
        if lane_flags(~((sums.high < 0.5) & (excess * 2 <= series)) & live_rows(tile, group)):
            return False
        parts[group].normalisers.p = parts[group].normalisers.q = p[0]
        parts[group].divergence = series - excess
    return True


cdef void find_part_kl(const Tile* piece, const void* unused, void* found) noexcept nogil:
    """A large divergence is accurate by the plain formula, log(q's total / p's) - sum(p (x - y)).

    Its error is a few EPSILON of that logarithm's parts, and of 1. The other rows need
    the careful sweep.
    """
    cdef PartKL* parts = <PartKL*>found
    cdef Normalisers* normalisers = <Normalisers*>piece.spare
    cdef LogitPair row
    cdef Tile tile = piece[0]
    tile.whole = True  # as a row of its own, whose terms are stored
    if piece.whole and looks_narrow(&tile) and find_narrow_kl(&tile, parts):
        return
    find_pair(&tile, normalisers, find_and_store_terms, find_drift)
    for group in range(tile.groups):
        part, p, q = &parts[group], &normalisers[group].p, &normalisers[group].q
        centre_pair(&normalisers[group], &row, &tile.settings)
        peak_gap: Lanes = row.centre.peak_gap * tile.settings.inverse_temperature
        of_rests: Lanes = row.centre.log_ratio * tile.settings.inverse_temperature
        plain: Lanes = (peak_gap + of_rests) - p.moment / (p.rest + 1)
        cancelled: Lanes = magnitude(peak_gap) + magnitude(of_rests) + 3
        accurate: Mask = (plain * MOST_CANCELLATION > cancelled) & (plain < INF)
        part.divergence, part.centre = plain, row.centre
        if piece.whole:
            part.normalisers.p.peak, part.normalisers.q.peak = p.peak, q.peak
            part.normalisers.p.rest, part.normalisers.q.rest = p.rest, q.rest
        else:
            clear_extras(p)
            clear_extras(q)
            part.normalisers = normalisers[group]
        if lane_flags(~accurate & live_rows(&tile, group)):
            row.p_shift.rescale, row.q_shift.rescale = p.rescale, q.rescale
            totals: Totals = sweep(
                &tile, group, logit_kl_step, &row, TWO_SUMS | TWO_STAGES | TERMS_STORED
            )
            settle_part(part, &row, &totals, &tile.settings)
            part.divergence = where(accurate, plain, part.divergence)
            part.centre.log_ratio = where(accurate, row.centre.log_ratio, part.centre.log_ratio)


cdef inline Lanes mass_of(
    const Normaliser* part, const Normaliser* both, const Settings* settings
) noexcept nogil:
    mass: Lanes = odds(part.peak, both.peak, settings) * ((part.rest + 1) / (both.rest + 1))
    return only(part.peak > -INF, mass)


cdef void merge_part_kls(void* first, const void* second, const Settings* settings) noexcept nogil:
    cdef PartKL* both = <PartKL*>first
    cdef PartKL parts[2]
    cdef LogitPair row
    cdef Totals between
    parts[0], parts[1] = both[0], (<const PartKL*>second)[0]
    merge_pairs(&both.normalisers, &parts[1].normalisers, settings)
    centre_pair(&both.normalisers, &row, settings)
    clear(&between)
    within: Lanes = splat(0)
    lesser: Lanes = splat(1)
    for i in range(2):
        part = &parts[i]
        p: Lanes = mass_of(&part.normalisers.p, &both.normalisers.p, settings)
        q: Lanes = mass_of(&part.normalisers.q, &both.normalisers.q, settings)
        gap: Lanes = (
            (part.centre.peak_gap - row.centre.peak_gap)
            + (part.centre.peak_gap_error - row.centre.peak_gap_error)
        ) + (part.centre.log_ratio - row.centre.log_ratio)
        comparison: Comparison = compare_masses(p, q, gap, settings)
        add_comparison(&between, &comparison)
        lesser = minimum(p, lesser)
        within = add_where(part.normalisers.p.peak > -INF, within, p * part.divergence)
    settle_part(both, &row, &between, settings)
    # The centres are known to about EPSILON^2. Their noise must not part rows that are equal.
    noise: Lanes = lesser * (EPSILON * EPSILON * EPSILON / 32)
    above_noise: Lanes = only(both.divergence > noise, both.divergence)
    both.divergence = minimum(above_noise + within, splat(INF))


cdef void measure_kl_by_parts(Batch* batch, Lanes* results, real scale) noexcept nogil:
    rows = <PartKL*>summarise(batch, find_part_kl, NULL, sizeof(PartKL), merge_part_kls)
    for group in range(batch.groups):
        row = &rows[group]
        defined: Mask = is_distribution(&row.normalisers.p) & is_distribution(&row.normalisers.q)
        results[group] = or_nan(defined, row.divergence * scale)
