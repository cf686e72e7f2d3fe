# SciPy's logsumexp with a weight for each term.

from fastinfo._native.maths.elementary cimport log, subtraction_error, weighted
from fastinfo._native.maths.normaliser cimport Shift, shift_for, term, top_term

cdef enum:
    TERM_WEIGHT = SECOND_INPUT

    AT_PEAK = 0  # the sums
    BELOW_PEAK = 1

cdef struct WeightedRow:
    Shift shift
    Lanes winner  # what a weight at the peak is multiplied by: 1, or exp(peak) if that is 0 or inf
    Lanes scale  # of the weights: 1, unless their products would overflow or flush to zero


cdef inline void weighted_peak_step(const Cursor* at, Totals* totals) noexcept nogil:
    weight: Lanes = read(at, TERM_WEIGHT)
    totals.high = where(weight != 0, maximum(read(at, LOGITS), totals.high), totals.high)
    totals.low = minimum(-magnitude(weight), totals.low)


cdef inline void weighted_term_step(const Cursor* at, Totals* totals) noexcept nogil:
    """Weights at the peak are summed apart, so that they cancel exactly and hide no small term."""
    cdef const WeightedRow* row = <const WeightedRow*>at.row
    x: Lanes = read(at, LOGITS)
    weight: Lanes = read(at, TERM_WEIGHT) * per_row(at, &row.scale)
    wins: Mask = x == per_row(at, &row.shift.peak)
    value = weighted(weight, where(wins, per_row(at, &row.winner), term(at, x, &row.shift)))
    add_if(totals, AT_PEAK, wins, value)
    add_if(totals, BELOW_PEAK, ~wins, value)


cdef void weighted_logsumexp(void* context) noexcept nogil:
    """The log of the magnitude, and the sign, of the sum of w exp(x). A weight of 0 hides its x."""
    cdef Batch* batch = <Batch*>context
    rows = <WeightedRow*>group_array(batch, sizeof(WeightedRow))
    cdef Shift* shift
    cdef Lanes peak, heaviest, top, winners, rest, total, correction, logarithm
    found = sum_rows(batch, sweep_with(weighted_peak_step, HIGH | LOW | PREFETCH_INPUTS, 0))
    for group in range(batch.groups):
        peak, heaviest = found[group].high, -found[group].low
        rows[group].shift = shift_for(peak, &batch.settings)
        rows[group].winner = where(is_finite(peak), splat(1), maximum(peak, splat(0)))
        rows[group].scale = where(
            heaviest > LARGEST * 2.0 ** -48,
            splat(2.0 ** -48),
            where(heaviest < SMALLEST_NORMAL * 2.0 ** 64, splat(2.0 ** 64), splat(1)),
        )
    found = sum_rows(
        batch, sweep_with(weighted_term_step, TWO_SUMS | PREFETCH_INPUTS, sizeof(WeightedRow)), rows
    )
    for group in range(batch.groups):
        shift = &rows[group].shift
        top = top_term(shift, &batch.settings, 0)
        winners = found[group].sum[AT_PEAK]
        rest = found[group].sum[BELOW_PEAK] / where(is_finite(shift.peak), top, splat(1))
        total = winners + rest
        # log(total + error) = log(total) + error / total, which is log1p(rest) if winners = 1.
        correction = subtraction_error(winners, -rest, total) / total
        logarithm = add_where(is_finite(correction), log(magnitude(total)), correction)
        batch.results[0][group] = shift.peak + (logarithm - log(rows[group].scale))
        batch.results[1][group] = where(total > 0, splat(1), where(total < 0, splat(-1), total))


register(
    "weighted_logsumexp", weighted_logsumexp, contract(results=2, cost=1.4, stretches_classes=True)
)
