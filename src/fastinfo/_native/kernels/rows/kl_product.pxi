# The two ends of pairwise KL as a matrix product, which BLAS computes in between.
#
# With D(a, b) the sum of a log(a / b) - a + b, and any centre m,
#     KL(p || q) = D(p, m) + D(m, q) + sum((p - m) log(m / q)).
# If m is a mean of the rows, all three are of the rows' typical divergence, however small that is.
# They cancel only for a pair that is much closer than is typical.

cdef inline void p_factor_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    totals.sum[0] = totals.sum[0] + divergence_term(masses.q, masses.p, -masses.difference)
    write(at, OUTPUT, -masses.difference * per_row(at, &(<const Pair*>at.row).inverse_total))


cdef void write_p_factor(const Tile* tile, const void* rows, void* found) noexcept nogil:
    sweep_pair(tile, rows, found, p_factor_step, ONE_SUM)


cdef inline void q_factor_step(const Cursor* at, Totals* totals) noexcept nogil:
    masses: Masses = read_masses(at)
    ratio: Ratio = reduce_ratio(masses.p, masses.q, masses.difference)
    totals.sum[0] = totals.sum[0] + divergence_term(masses.p, masses.q, masses.difference)
    write(at, OUTPUT, add_octaves(ratio.k, twice_atanh(ratio.s)))


cdef void write_q_factor(const Tile* tile, const void* rows, void* found) noexcept nogil:
    sweep_pair(tile, rows, found, q_factor_step, ONE_SUM)


cdef void find_factor(Batch* batch, Visit visit) noexcept nogil:
    cdef Pair rows[MAX_GROUPS]
    cdef Totals found[MAX_GROUPS]
    scale_pair(batch, rows)
    summarise(batch, visit, rows, found, sizeof(Totals), merge_totals, True)
    for group in range(batch.groups):
        divergence: Lanes = found[group].sum[0] * rows[group].inverse_total
        batch.results[0][group] = or_nan(rows[group].valid, divergence)


cdef void kl_p_factor(void* batch) noexcept nogil:
    """For m (P_COUNTS) and p (Q_COUNTS): p - m, and D(p, m)."""
    find_factor(<Batch*>batch, write_p_factor)


cdef void kl_q_factor(void* batch) noexcept nogil:
    """For m (P_COUNTS) and q (Q_COUNTS): log(m / q), finite even where q is 0, and D(m, q)."""
    find_factor(<Batch*>batch, write_q_factor)


cdef inline void kl_entry_step(const Cursor* at, Totals* totals) noexcept nogil:
    # The rounding of the rows' totals adds about EPSILON^2 to an entry.
    typical: Lanes = read(at, Q_COUNTS) + read(at, FACTOR)
    entry: Lanes = read(at, P_COUNTS) + typical
    trusted: Mask = entry * at.tile.settings.most_cancellation >= typical + 4 * EPSILON
    write(at, OUTPUT, or_nan(trusted, entry * at.tile.settings.scale))


cdef void write_kl_entries(const Tile* tile, const void* no_rows, void* unused) noexcept nogil:
    sweep_tile(tile, kl_entry_step)


cdef void kl_entries(void* batch) noexcept nogil:
    """The product (P_COUNTS) plus the two D (Q_COUNTS, FACTOR), or NaN if they exceed that over `most_cancellation` times."""
    emit(<Batch*>batch, write_kl_entries, NULL)


register("kl_p_factor", kl_p_factor, contract(outputs=1, results=1, cost=2), NULL, add_pseudocount)
register("kl_q_factor", kl_q_factor, contract(outputs=1, results=1, cost=2), NULL, add_pseudocount)
register("kl_entries", kl_entries, contract(outputs=1, cost=0.5))
