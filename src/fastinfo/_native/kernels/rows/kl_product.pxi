# The two ends of pairwise KL as a matrix product, which BLAS computes in between.
#
# Each row of p and of q becomes a factor and a term, and an entry of the matrix is the product of
# two factors plus the two terms. Where those cancel too much, the entry is marked with -inf, to be
# computed again. There are two ways to factor it.
#
# Plain, for rows that are far apart. With any small d,
#     KL(p || q) = sum(p log p) + sum(d log q) - sum((p + d) log q).
# The product is the cross-entropy, so an entry cancels if it is far below p's entropy.
#
# Centred, for rows that are alike. With D(a, b) the sum of a log(a / b) - a + b, and any centre m,
#     KL(p || q) = D(p, m) + D(m, q) + sum((p - m) log(m / q)).
# If m is a mean of the rows, all three are of the rows' typical divergence, however small that is,
# and an entry cancels only if it is far below that. No partial sum of the product is below
# -D(p, m) - D(m, q) or above the entry, because no class adds a negative amount to the entry.
#
# BLAS sums without compensation, and equal or tiny terms would all round the same way. So d is
# random, a dither, which makes the roundings independent. The caller dithers m likewise.

from fastinfo._native.maths.elementary cimport add_octaves, log_ratio, or_nan, twice_atanh
from fastinfo._native.maths.terms cimport (
    DIVERGENCE, IMBALANCE, Ratio, divergence_term, reduce_ratio, with_pseudocount,
)

cdef extern from *:
    # The caller adds at least this to a product whose q lacks a class that p has.
    const real UNSUPPORTED_PRODUCT "0x1p100"
    # Scaling a row rounds each count, which moves an entry by up to EPSILON times its root.
    const real LEAST_PLAIN_ENTRY "0x1p-7"
    # Below this, a centred entry is only the factors' rounding: the rows are proportional.
    const real LEAST_CENTRED_ENTRY "(lanes::SINGLE ? 0.0 : 0x1p-180)"

cdef enum:
    # The factors' inputs are one row, of the centre or of noise in [0, 1), and the counts.
    NOISE = P_COUNTS
    COUNTS = Q_COUNTS
    FACTOR_SWEEP = TWO_SUMS | LOW | PREFETCH_SECOND
    COARSE_MASS = IMBALANCE  # the plain factors' second sum

    # The entries' inputs, besides the term of each row of p.
    PRODUCT = INPUT
    Q_TERM = SECOND_INPUT
    ENTRY_SWEEP = ONE_SUM | PREFETCH_INPUT
    MARKED = 0  # their sum

cdef struct FactorRow:
    Pair pair  # first, where read_masses looks for it
    Lanes total  # of either input, after scaling
    Lanes imbalance  # the fraction by which rounding leaves the centre's mass above the row's


cdef inline Lanes dither(const Cursor* at) noexcept nogil:
    return mul_add(read(at, NOISE), splat(64 * EPSILON), splat(-32 * EPSILON))


cdef inline Mask note_if_counted(const Cursor* at, Totals* totals) noexcept nogil:
    """Where q is 0, either p is too or the entry is infinite, so any finite factor will do."""
    totals.low = minimum(read(at, COUNTS), totals.low)
    return read(at, COUNTS) != 0


cdef inline Lanes add_coarse_mass(Totals* totals, Lanes mass, Lanes total) noexcept nogil:
    """Sum the mass's leading bits, which rounds nothing, and return the rest of it."""
    rounder: Lanes = total * 2048
    coarse: Lanes = (mass + rounder) - rounder
    add(totals, COARSE_MASS, coarse)
    return mass - coarse


# A rounded total leaves a row's mass at 1 + z, which adds p's z to an entry and takes q's off. The
# plain terms make up for that. p's also gains sum(d), to dither it, and q's takes that back.

cdef inline void plain_p_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The factor is p + d, and the term is sum(p log p)."""
    cdef const FactorRow* row = <const FactorRow*>at.row
    mass, total = read_masses(at).q, per_row(at, &row.total)
    amends: Lanes = mul_add(dither(at), total, -add_coarse_mass(totals, mass, total))
    add(totals, DIVERGENCE, mul_add(mass, log_ratio(mass, total), amends))
    write(at, OUTPUT, mul_add(mass, per_row(at, &row.pair.inverse_total), dither(at)))


cdef inline void plain_q_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The factor is -log q, and the term is sum(d log q)."""
    mass, total = read_masses(at).q, per_row(at, &(<const FactorRow*>at.row).total)
    surprisal: Lanes = only(note_if_counted(at, totals), log_ratio(total, mass))
    fine_mass: Lanes = add_coarse_mass(totals, mass, total)
    add(totals, DIVERGENCE, mul_add(dither(at) * -total, surprisal + 1, fine_mass))
    write(at, OUTPUT, surprisal)


cdef inline Masses balanced_masses(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    imbalance: Lanes = per_row(at, &(<const FactorRow*>at.row).imbalance)
    masses.difference = mul_add(-imbalance, masses.q, masses.difference)
    add(totals, IMBALANCE, masses.difference)
    return masses


cdef inline void centred_p_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The factor is p - m, and the term is D(p, m)."""
    cdef const FactorRow* row = <const FactorRow*>at.row
    masses: Masses = balanced_masses(at, totals)
    add(totals, DIVERGENCE, divergence_term(masses.q, masses.p, -masses.difference))
    write(at, OUTPUT, -masses.difference * per_row(at, &row.pair.inverse_total))


cdef inline void centred_q_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The factor is log(m / q), and the term is D(m, q).

    A class that q lacks gets 0 and -m instead, which take back what it adds to D(p, m) if p is 0.
    """
    masses: Masses = balanced_masses(at, totals)
    counted: Mask = note_if_counted(at, totals)
    ratio: Ratio = reduce_ratio(masses.p, masses.q, masses.difference)
    term: Lanes = divergence_term(masses.p, masses.q, masses.difference)
    add(totals, DIVERGENCE, where(counted, term, -masses.p))
    write(at, OUTPUT, only(counted, add_octaves(ratio.k, twice_atanh(ratio.s))))


cdef FactorRow* scale_factor_rows(Batch* batch) noexcept nogil:
    pairs = scale_pair(batch)
    rows = <FactorRow*>group_array(batch, sizeof(FactorRow))
    for group in range(batch.groups):
        rows[group] = FactorRow(pairs[group], splat(1) / pairs[group].inverse_total, splat(0))
    return rows


cdef void set_terms(Batch* batch, const FactorRow* rows, const Totals* found) noexcept nogil:
    """The results are each row's term and, for q, its lowest count. An invalid row's are NaN."""
    for group in range(batch.groups):
        term: Lanes = found[group].sum[DIVERGENCE] * rows[group].pair.inverse_total
        batch.results[0][group] = or_nan(rows[group].pair.valid, term)
        batch.results[1][group] = or_nan(rows[group].pair.valid, found[group].low)


cdef void find_plain_factor(Batch* batch, TileFunction write_factor, real z_sign) noexcept nogil:
    rows = scale_factor_rows(batch)
    found = sum_rows(batch, write_factor, rows, writes=True)
    for group in range(batch.groups):
        excess: Lanes = found[group].sum[COARSE_MASS] - rows[group].total
        add(&found[group], DIVERGENCE, excess * z_sign)
    set_terms(batch, rows, found)


cdef void find_centred_factor(Batch* batch, TileFunction write_factor) noexcept nogil:
    """An imbalance z adds about z^2 to an entry.

    For rows so near the centre that this would show, the factor is written again without it.
    """
    cdef bint is_unbalanced = False
    rows = scale_factor_rows(batch)
    found = sum_rows(batch, write_factor, rows, writes=True)
    for group in range(batch.groups):
        pair = &rows[group].pair
        z: Lanes = found[group].sum[IMBALANCE] * pair.inverse_total
        term: Lanes = magnitude(found[group].sum[DIVERGENCE] * pair.inverse_total)
        shows: Mask = pair.valid & (z * z > term * EPSILON)
        rows[group].imbalance = only(shows, z)
        is_unbalanced |= any_row(batch, group, shows)
    if is_unbalanced:
        found = sum_rows(batch, write_factor, rows, writes=True)
    set_terms(batch, rows, found)


cdef void kl_plain_p_factor(void* batch) noexcept nogil:
    write_factor = sweep_with(plain_p_step, FACTOR_SWEEP, sizeof(FactorRow))
    find_plain_factor(<Batch*>batch, write_factor, z_sign=-1)


cdef void kl_plain_q_factor(void* batch) noexcept nogil:
    write_factor = sweep_with(plain_q_step, FACTOR_SWEEP, sizeof(FactorRow))
    find_plain_factor(<Batch*>batch, write_factor, z_sign=1)


cdef void kl_centred_p_factor(void* batch) noexcept nogil:
    find_centred_factor(<Batch*>batch, sweep_with(centred_p_step, FACTOR_SWEEP, sizeof(FactorRow)))


cdef void kl_centred_q_factor(void* batch) noexcept nogil:
    find_centred_factor(<Batch*>batch, sweep_with(centred_q_step, FACTOR_SWEEP, sizeof(FactorRow)))


cdef inline void write_entry(
    const Cursor* at, Totals* totals, Lanes entry, Mask cancels
) noexcept nogil:
    """The NaN of an invalid row fails every comparison, so it is kept and not marked."""
    unsupported: Mask = entry > UNSUPPORTED_PRODUCT / 2
    marked: Mask = cancels & ~unsupported
    entry = where(unsupported, splat(INF), entry) * at.tile.settings.scale
    add_if(totals, MARKED, marked, splat(1))
    write(at, OUTPUT, where(marked, splat(-INF), entry))


cdef inline void plain_entry_step(const Cursor* at, Totals* totals) noexcept nogil:
    product: Lanes = read(at, PRODUCT)
    entry: Lanes = product + (per_row(at, <const Lanes*>at.row) + read(at, Q_TERM))
    cancels: Mask = entry * at.tile.settings.most_cancellation < product
    write_entry(at, totals, entry, cancels | (entry < LEAST_PLAIN_ENTRY))


cdef inline void centred_entry_step(const Cursor* at, Totals* totals) noexcept nogil:
    p_term, q_term = per_row(at, <const Lanes*>at.row), read(at, Q_TERM)
    entry: Lanes = read(at, PRODUCT) + (p_term + q_term)
    least: Lanes = splat(LEAST_CENTRED_ENTRY)
    typical: Lanes = p_term + magnitude(q_term)
    cancels: Mask = (entry + least) * at.tile.settings.most_cancellation < typical
    write_entry(at, totals, only(not_below(entry, least), entry), cancels)


cdef void find_entries(Batch* batch, TileFunction write_entries) noexcept nogil:
    """The result is the number of entries marked in each row."""
    p_terms = <Lanes*>group_array(batch, sizeof(Lanes))
    for group in range(batch.groups):
        p_terms[group] = row_input(batch, 0, group)
    found = sum_rows(batch, write_entries, p_terms, writes=True)
    for group in range(batch.groups):
        batch.results[0][group] = found[group].sum[MARKED]


cdef void kl_plain_entries(void* batch) noexcept nogil:
    find_entries(<Batch*>batch, sweep_with(plain_entry_step, ENTRY_SWEEP, sizeof(Lanes)))


cdef void kl_centred_entries(void* batch) noexcept nogil:
    find_entries(<Batch*>batch, sweep_with(centred_entry_step, ENTRY_SWEEP, sizeof(Lanes)))


cdef inline void smooth_counts_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, COUNTS, with_pseudocount(read(at, COUNTS), &at.tile.settings))


cdef void smooth_counts(const void* tile) noexcept nogil:
    sweep_groups(smooth_counts_step, 0, 0, <const Tile*>tile, NULL, NULL)


cdef tuple FACTOR_CONTRACT = contract(outputs=1, results=2, cost=2)
cdef tuple ENTRY_CONTRACT = contract(outputs=1, results=1, row_inputs=1, cost=0.5)
register("kl_plain_p_factor", kl_plain_p_factor, FACTOR_CONTRACT, smooth_counts)
register("kl_plain_q_factor", kl_plain_q_factor, FACTOR_CONTRACT, smooth_counts)
register("kl_plain_entries", kl_plain_entries, ENTRY_CONTRACT)
register("kl_centred_p_factor", kl_centred_p_factor, FACTOR_CONTRACT, smooth_counts)
register("kl_centred_q_factor", kl_centred_q_factor, FACTOR_CONTRACT, smooth_counts)
register("kl_centred_entries", kl_centred_entries, ENTRY_CONTRACT)
