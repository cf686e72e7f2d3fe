# SciPy's logsumexp with a weight for each term.

cdef enum:
    TERM_WEIGHT = SECOND_INPUT

cdef struct WeightedRow:
    Shift shift
    Lanes winner  # what a weight at the peak is multiplied by: 1, or exp(peak) if that is 0 or inf
    Lanes scale  # of the weights: 1, unless their products would overflow or flush to zero


cdef inline void weighted_peak_step(const Cursor* at, Totals* totals) noexcept nogil:
    weight: Lanes = read(at, TERM_WEIGHT)
    totals.high = where(weight != 0, maximum(read(at, LOGITS), totals.high), totals.high)
    totals.low = minimum(-magnitude(weight), totals.low)


cdef void find_weighted_peaks(const Tile* tile, const void* no_rows, void* found) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep(
            tile, group, weighted_peak_step, NULL, HIGH | LOW | AHEAD_X | AHEAD_Y
        )


cdef inline void weighted_term_step(const Cursor* at, Totals* totals) noexcept nogil:
    """Weights at the peak are summed apart, so that they cancel exactly and hide no small term."""
    cdef const WeightedRow* row = <const WeightedRow*>at.row
    x: Lanes = read(at, LOGITS)
    weight: Lanes = read(at, TERM_WEIGHT) * per_row(at, &row.scale)
    wins: Mask = x == per_row(at, &row.shift.peak)
    value = weighted(weight, where(wins, per_row(at, &row.winner), term(at, x, &row.shift)))
    totals.sum[0] = add_where(wins, totals.sum[0], value)
    totals.sum[1] = add_where(~wins, totals.sum[1], value)


cdef void sum_weighted_terms(const Tile* tile, const void* rows, void* found) noexcept nogil:
    for group in range(tile.groups):
        (<Totals*>found)[group] = sweep(
            tile, group, weighted_term_step, <const WeightedRow*>rows + group,
            TWO_SUMS | AHEAD_X | AHEAD_Y,
        )


cdef void weighted_logsumexp(void* context) noexcept nogil:
    """The log of the magnitude, and the sign, of the sum of TERM_WEIGHT exp(LOGITS). A TERM_WEIGHT of 0 hides its LOGITS."""
    cdef Batch* batch = <Batch*>context
    cdef Totals found[MAX_GROUPS]
    cdef WeightedRow rows[MAX_GROUPS]
    cdef Shift* shift
    cdef Lanes peak, heaviest, top, winners, rest, total, correction, logarithm
    summarise(batch, find_weighted_peaks, NULL, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        peak, heaviest = found[group].high, -found[group].low
        rows[group].shift = shift_for(peak, &batch.settings)
        rows[group].winner = where(is_finite(peak), splat(1), maximum(peak, splat(0)))
        rows[group].scale = where(
            heaviest > LARGEST * 2.0 ** -48,
            splat(2.0 ** -48),
            where(heaviest < SMALLEST_NORMAL * 2.0 ** 64, splat(2.0 ** 64), splat(1)),
        )
    summarise(batch, sum_weighted_terms, rows, found, sizeof(Totals), merge_totals)
    for group in range(batch.groups):
        shift = &rows[group].shift
        top = top_term(shift, &batch.settings, 0)
        winners = found[group].sum[0]
        rest = found[group].sum[1] / where(is_finite(shift.peak), top, splat(1))
        total = winners + rest
        # log(total + error) = log(total) + error / total, which is log1p(rest) if winners = 1.
        correction = subtraction_error(winners, -rest, total) / total
        logarithm = add_where(is_finite(correction), log(magnitude(total)), correction)
        batch.results[0][group] = shift.peak + (logarithm - log(rows[group].scale))
        batch.results[1][group] = where(total > 0, splat(1), where(total < 0, splat(-1), total))


register("weighted_logsumexp", weighted_logsumexp, contract(results=2, cost=1.4))
