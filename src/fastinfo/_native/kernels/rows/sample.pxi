# sample: one class from each row, drawn after the top-k, top-p and min-p filters.
#
# Each class weighs exp((x - peak) / T), or 0 if top-k or min-p removes it, and a draw inverts the
# running sum of the weights. Top-p keeps a class if those ranked above it weigh less than p of the
# total, which one pass can test for the class that was drawn. If it fails, so does every class
# ranked below it, and the draw is repeated among the others. What is finally accepted has exactly
# the filtered distribution, after about 1 + log(1 / p) draws, and nothing is sorted.

from fastinfo._native.loop.lookups cimport take_in_row
from fastinfo._native.maths.elementary cimport EXP_ROUNDER, TEMPERED, floored_exp

cdef enum:
    DRAWN_CLASS = RESULT
    UNIFORM = RESULT + 1  # a float64 in [0, 1) for each row, its only source of chance

    SPAN = 128  # classes whose weights are summed together, so that a draw can skip over them

cdef struct Weights:
    real* of_class  # padded with zeros to whole vectors
    real* of_span
    Index classes, spans


cdef inline real sum_of_lanes(Lanes x) noexcept nogil:
    return first_lane(fold_sums(&x, 1))


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood, 2014), for the draws after a row's first."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ state[0] >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return ((bits ^ bits >> 31) >> 11) / 2.0 ** 53


cdef double sum_of(const real* weights, Index count) noexcept nogil:
    return total_of_rows(<const Lanes*>weights, count)


cdef Index locate(const real* weights, Index count, double* fraction) noexcept nogil:
    """The entry that lies this fraction of the way through the weights; never one of weight 0.

    The fraction becomes that of the way through the entry.
    """
    cdef double left = fraction[0] * sum_of(weights, count)
    cdef Index i = 0
    while i < count and left >= weights[i]:
        left -= weights[i]
        i += 1
    if i == count:  # rounding has carried it past the end
        i -= 1
        while i > 0 and weights[i] == 0:
            i -= 1
        left = weights[i]
    fraction[0] = left / weights[i]
    return i


cdef inline Index draw(const Weights* weights, double uniform) noexcept nogil:
    cdef Index start = 0
    if weights.spans > 1:
        start = SPAN * locate(weights.of_span, weights.spans, &uniform)
    return start + locate(weights.of_class + start, min(SPAN, weights.classes - start), &uniform)


cdef double weigh_classes(
    const Batch* batch, const WholeRow* row, real lowest, const Weights* weights
) noexcept nogil:
    """Weigh the classes from `lowest` up. Return their total before min-p, or NaN if it is none."""
    cdef Settings settings = batch.settings
    cdef const real* values = row.values
    cdef real* of_class = weights.of_class
    cdef Index classes = weights.classes
    cdef real min_p = <real>batch.run.job.options.min_p
    cdef double total = 0
    cdef Totals range_of_row
    clear(&range_of_row)
    take_in_row(&range_of_row, values, classes)
    peak: Lanes = splat(first_lane(fold_maxima(&range_of_row.high, 1)))
    for span in range(weights.spans):
        before_min_p: Lanes = splat(0)
        after_min_p: Lanes = splat(0)
        for vector in range(ceil_div(min(SPAN, classes - span * SPAN), WIDTH)):
            i = span * SPAN + vector * WIDTH
            prefetch(row.upcoming, i * sizeof(real))
            x: Lanes = load_or(values + i, classes - i, -INF)
            weight: Lanes = only(
                not_below(x, splat(lowest)),
                floored_exp(x - peak, splat(EXP_ROUNDER), &settings, TEMPERED),
            )
            before_min_p = before_min_p + weight
            weight = only(weight >= min_p, weight)
            after_min_p = after_min_p + weight
            store(of_class + i, weight)
        weights.of_span[span] = sum_of_lanes(after_min_p)
        total += sum_of_lanes(before_min_p)
    return total


cdef double keep_above(const real* values, Index drawn, const Weights* weights) noexcept nogil:
    """Leave only the classes that rank above the one drawn, and return their weight."""
    cdef real* of_class = weights.of_class
    cdef real bound = values[drawn]
    cdef Index classes = weights.classes
    # Of classes that tie, the lower ranks first. The span of the one drawn holds both kinds.
    for i in range(drawn, min((drawn // SPAN + 1) * SPAN, classes)):
        if values[i] == bound:
            of_class[i] = 0
    for span in range(weights.spans):
        if weights.of_span[span] != 0:
            kept: Lanes = splat(0)
            for vector in range(ceil_div(min(SPAN, classes - span * SPAN), WIDTH)):
                i = span * SPAN + vector * WIDTH
                x: Lanes = load_or(values + i, classes - i, -INF)
                weight: Lanes = only(
                    x > bound if span * SPAN > drawn else x >= bound, load(of_class + i)
                )
                kept = kept + weight
                store(of_class + i, weight)
            weights.of_span[span] = sum_of_lanes(kept)
    return sum_of(weights.of_span, weights.spans)


cdef inline bint filters_top_k(const Batch* batch) noexcept nogil:
    return batch.run.job.options.top_k < batch.classes


cdef void sample_row(Batch* batch, const WholeRow* row) noexcept nogil:
    cdef const Options* options = &batch.run.job.options
    cdef Weights weights = Weights(
        of_class=<real*>row.space, of_span=<real*>row.space + round_up(batch.classes),
        classes=batch.classes, spans=ceil_div(batch.classes, SPAN),
    )
    cdef double uniform = (<const double*>row_operand(batch, UNIFORM, row))[0], total, above
    cdef uint64_t state = <uint64_t>(uniform * 2.0 ** 53)
    cdef real lowest = -INF
    cdef Selection best
    if filters_top_k(batch):  # as in transformers, all classes that tie with the k-th stay
        best = select_best(row.values, batch.classes, options.top_k, row.space)
        if best.count >= best.k:
            keep_best(&best)
            lowest = best.bound
    total = weigh_classes(batch, row, lowest, &weights)
    if not total > 0:
        batch.run.outcome.store(OUT_OF_RANGE)
        return
    cdef Index drawn = draw(&weights, uniform)
    while options.top_p < 1:
        above = keep_above(row.values, drawn, &weights)
        if above < options.top_p * total or not above > 0:
            break
        drawn = draw(&weights, next_uniform(&state))
    (<int64_t*>row_operand(batch, DRAWN_CLASS, row))[0] = drawn


cdef void sample(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Index space = (round_up(batch.classes) + ceil_div(batch.classes, SPAN)) * sizeof(real)
    if filters_top_k(batch):
        space = max(space, selection_bytes(batch.classes, batch.run.job.options.top_k))
    for_each_whole_row(batch, sample_row, space)


register("sample", sample, contract(cost=2, needs_whole_rows=True))
