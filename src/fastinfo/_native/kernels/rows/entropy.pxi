# Entropy of probabilities or counts. It is entropy_from_logits of log p, so it shares Normaliser:
# rest is the sum of p / peak without the winner, and moment that of (p / peak) log(peak / p).

from fastinfo._native.loop.lookups cimport extremes
from fastinfo._native.maths.elementary cimport (
    exponent_of, log, or_nan, power_of_two, staged_log_ratio,
)
from fastinfo._native.maths.normaliser cimport (
    MOMENT, Normaliser, REST, clear_extras, entropy_of, merge_scaled,
)
from fastinfo._native.maths.terms cimport WORKING_EXPONENT

cdef enum:
    # The sums are the normaliser's REST and MOMENT.
    ENTROPY_SWEEP = TWO_SUMS | GREATEST | TWO_STAGES | PREFETCH_INPUT

cdef struct Scaled:
    Lanes scale, peak, scaled_peak

cdef struct Entropy:
    Normaliser normaliser
    Lanes lowest


cdef inline void entropy_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Scaled* row = <const Scaled*>at.row
    scaled: Lanes = mul_add(read(at, P_COUNTS), per_row(at, &row.scale), splat(0))  # never -0
    scaled = hand_over(at, 2, scaled)
    surprise: Lanes = staged_log_ratio(at, per_row(at, &row.scaled_peak), scaled)
    add_but_greatest(totals, scaled)
    add_product(totals, MOMENT, scaled, surprise)


cdef inline void choose_scale(
    const Tile* tile, Index group, Scaled* scales, Entropy* rows
) noexcept nogil:
    totals: Totals = extremes(tile, group, HIGH | LOW)
    exponent: Lanes = splat(WORKING_EXPONENT) - exponent_of(totals.high)
    scale: Lanes = power_of_two(minimum(exponent, splat(EXPONENT_BIAS)))
    scales[group] = Scaled(scale, totals.high, maximum(totals.high * scale, splat(EPSILON)))
    rows[group].lowest = totals.low


cdef inline void sum_surprises(
    const Tile* tile, Index group, const Scaled* scales, Entropy* rows
) noexcept nogil:
    row = &rows[group].normaliser
    totals: Totals = sweep(tile, group, entropy_step, &scales[group], ENTROPY_SWEEP)
    row.peak, row.top = scales[group].peak, scales[group].scaled_peak
    row.rest = totals.sum[REST] / row.top
    clear_extras(row)
    row.moment = totals.sum[MOMENT] / row.top


cdef void find_entropy(const Tile* tile, const void* unused, void* found) noexcept nogil:
    cdef Scaled scales[MAX_GROUPS]
    each_group(choose_scale, tile, scales, <Entropy*>found)
    each_group(sum_surprises, tile, scales, <Entropy*>found)


cdef void merge_entropies(void* first, const void* second, const Settings* settings) noexcept nogil:
    cdef Entropy* a = <Entropy*>first
    cdef const Entropy* b = <const Entropy*>second
    high: Lanes = maximum(a.normaliser.peak, b.normaliser.peak)
    low: Lanes = minimum(a.normaliser.peak, b.normaliser.peak)
    merge_scaled(&a.normaliser, &b.normaliser, low / high, -log(low / high))
    a.lowest = minimum(a.lowest, b.lowest)


cdef void entropy(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = <Entropy*>summarise(batch, find_entropy, NULL, sizeof(Entropy), merge_entropies)
    for group in range(batch.groups):
        refuse_negative(batch, group, rows[group].lowest)
        result: Lanes = entropy_of(&rows[group].normaliser) * batch.settings.scale
        batch.results[0][group] = or_nan(rows[group].normaliser.peak > 0, result)


register("entropy", entropy, contract(results=1), add_pseudocount)
