# KL from logits in one pass, by the chain rule, so that a long row's terms are computed once.
#
# With P and Q the masses that p and q give to the parts of a row,
#     KL(p || q) = KL(P || Q) + sum(P KL(p || q within the part)).
# No term is negative, and a part enters KL(P || Q) as one class would, with its centre for x - y.

from fastinfo._native.maths.elementary cimport or_nan
from fastinfo._native.maths.normaliser cimport (
    Normaliser, TERMS_STORED, clear_extras, odds, total_of_terms,
)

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


cdef void find_part_kl(const Tile* piece, const void* unused, void* found) noexcept nogil:
    cdef PartKL* parts = <PartKL*>found
    cdef Normalisers* normalisers = <Normalisers*>piece.spare
    cdef LogitPair row
    cdef Tile tile = piece[0]
    tile.spare = <char*>(normalisers + tile.groups)
    tile.whole = True  # as a row of its own, whose terms are stored
    find_plain_pair(&tile, NULL, normalisers)
    for group in range(tile.groups):
        clear_extras(&normalisers[group].p)
        clear_extras(&normalisers[group].q)
        parts[group].normalisers = normalisers[group]
        centre_pair(&normalisers[group], &row, &tile.settings)
        totals: Totals = sweep(&tile, group, logit_kl_step, &row, TWO_SUMS | TERMS_STORED)
        settle_part(&parts[group], &row, &totals, &tile.settings)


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
        within = add_where(part.normalisers.p.peak > -INF, within, p * part.divergence)
    settle_part(both, &row, &between, settings)
    # The centres are known to about EPSILON^2. Their noise must not part rows that are equal.
    above_noise: Lanes = only(both.divergence > EPSILON * EPSILON * EPSILON / 64, both.divergence)
    both.divergence = minimum(above_noise + within, splat(INF))


cdef void measure_kl_by_parts(Batch* batch, Lanes* results, real scale) noexcept nogil:
    rows = <PartKL*>summarise(batch, find_part_kl, NULL, sizeof(PartKL), merge_part_kls)
    for group in range(batch.groups):
        row = &rows[group]
        total: Lanes = total_of_terms(&row.normalisers.p) + total_of_terms(&row.normalisers.q)
        results[group] = or_nan(total == total, row.divergence * scale)
