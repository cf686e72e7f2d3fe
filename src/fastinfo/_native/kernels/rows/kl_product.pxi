# The two ends of pairwise KL as a matrix product, which BLAS computes in between.
#
# With D(a, b) the sum of a log(a / b) - a + b, and any centre m,
#     KL(p || q) = D(p, m) + D(m, q) + sum((p - m) log(m / q)).
# If m is a mean of the rows, all three are of the rows' typical divergence, however small that is.
# They cancel only for a pair that is much closer than is typical.

from fastinfo._native.maths.elementary cimport add_octaves, or_nan, twice_atanh
from fastinfo._native.maths.terms cimport DIVERGENCE, Ratio, divergence_term, reduce_ratio


cdef inline void p_factor_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    add(totals, DIVERGENCE, divergence_term(masses.q, masses.p, -masses.difference))
    write(at, OUTPUT, -masses.difference * per_row(at, &(<const Pair*>at.row).inverse_total))


cdef inline void q_factor_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    ratio: Ratio = reduce_ratio(masses.p, masses.q, masses.difference)
    add(totals, DIVERGENCE, divergence_term(masses.p, masses.q, masses.difference))
    write(at, OUTPUT, add_octaves(ratio.k, twice_atanh(ratio.s)))


cdef void find_factor(Batch* batch, TileFunction write_factor) noexcept nogil:
    rows = scale_pair(batch)
    found = sum_rows(batch, write_factor, rows, writes=True)
    for group in range(batch.groups):
        divergence: Lanes = found[group].sum[DIVERGENCE] * rows[group].inverse_total
        batch.results[0][group] = or_nan(rows[group].valid, divergence)


cdef void kl_p_factor(void* batch) noexcept nogil:
    """For m and p: p - m, and D(p, m)."""
    find_factor(<Batch*>batch, sweep_with(p_factor_step, ONE_SUM | PREFETCH_INPUTS, sizeof(Pair)))


cdef void kl_q_factor(void* batch) noexcept nogil:
    """For m and q: log(m / q), finite even where q is 0, and D(m, q)."""
    find_factor(<Batch*>batch, sweep_with(q_factor_step, ONE_SUM | PREFETCH_INPUTS, sizeof(Pair)))


cdef inline void kl_entry_step(const Cursor* at, Totals* totals) noexcept nogil:
    """The product plus the two D, or NaN if they exceed that over `most_cancellation` times.

    The rounding of the rows' totals adds about EPSILON^2 to an entry.
    """
    typical: Lanes = read(at, SECOND_INPUT) + read(at, FACTOR)
    entry: Lanes = read(at, INPUT) + typical
    trusted: Mask = entry * at.tile.settings.most_cancellation >= typical + 4 * EPSILON
    write(at, OUTPUT, or_nan(trusted, entry * at.tile.settings.scale))


register("kl_p_factor", kl_p_factor, contract(outputs=1, results=1, cost=2), add_pseudocount)
register("kl_q_factor", kl_q_factor, contract(outputs=1, results=1, cost=2), add_pseudocount)
register_function("kl_entries", sweep_with(kl_entry_step, 0, 0), cost=0.5)
