# Cross-entropy from logits, its gradient and its diagonal Hessian.
#
# A row's weighted target has two parts. The hard part is h, at the label. The dense part is t[c]
# for each class, which is the smoothed soft target times the class weight. With M = h + sum(t),
#     loss = (h (peak - x[label]) + sum(t (peak - x))) / T + M log1p(rest)
#     gradient = (M p - t - h at the label) / T
# No term of the loss is negative, so nothing in it cancels.

from fastinfo._native.loop.lookups cimport at_row_label, sweeps_for_labels
from fastinfo._native.maths.elementary cimport or_nan, weighted
from fastinfo._native.maths.normaliser cimport (
    Normaliser, Shift, TERMS_IN_OUTPUT, label_loss, log_total, prepare_terms, term_again,
    total_of_terms, write_from_terms,
)

cdef enum:
    LABELS_LATER = TERMS_IN_OUTPUT << 1  # a flag for sweeps
    DENSE_SWEEP = THREE_SUMS | HIGH | LOW | PREFETCH_SECOND

    # The sums of the dense part:
    WEIGHTED_GAPS = 0
    ON_LOSERS = 1
    ON_WINNERS = 2

cdef struct CrossEntropy:
    Shift shift
    # The dense part is class_weight * (from_soft * target + uniform).
    Lanes from_soft, uniform
    # Most classes' gradient is g = term_scale * term + dense_scale * t.
    Lanes term_scale, dense_scale
    # The label's gradient is label_scale * g + label_offset.
    Lanes label_scale, label_offset
    # M p - t would cancel at a class with p > 1/2, so its gradient is found apart. That class's
    # logit is sole_peak, which is NaN if there is none.
    Lanes sole_peak, winner_gradient
    Lanes inverse_total, winner_complement, hessian_scale


cdef inline Lanes dense_target(const Cursor* at, const CrossEntropy* row) noexcept nogil:
    share: Lanes = per_row(at, &row.uniform)
    if present(at, TARGET):
        share = mul_add(read(at, TARGET), per_row(at, &row.from_soft), share)
    return share * read(at, CLASS_WEIGHT)


cdef inline void dense_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const CrossEntropy* row = <const CrossEntropy*>at.row
    x, peak, target = read(at, LOGITS), per_row(at, &row.shift.peak), dense_target(at, row)
    add_if(totals, WEIGHTED_GAPS, target != 0, target * (peak - x))
    add_if(totals, ON_LOSERS, x != peak, target)
    add_if(totals, ON_WINNERS, x == peak, target)
    if present(at, TARGET):
        take_in(totals, read(at, TARGET))


cdef inline Lanes with_label(
    const Cursor* at, const CrossEntropy* row, Lanes gradient
) noexcept nogil:
    own: Lanes = mul_add(gradient, per_row(at, &row.label_scale), per_row(at, &row.label_offset))
    return where(at_label(at), own, gradient)


cdef inline void label_gradient_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const CrossEntropy* row = <const CrossEntropy*>at.row
    gradient: Lanes = term_again(at, LOGITS, TERMS, &row.shift) * pinned(at, 4, &row.term_scale)
    write(at, GRADIENT, gradient if at.flags & LABELS_LATER else with_label(at, row, gradient))


cdef inline void amend_labels(
    const Tile* tile, Index group, const CrossEntropy* row
) noexcept nogil:
    """with_label, on a gradient that is already written."""
    for lane in range(rows_in(tile, group)):
        gradient = at_row_label(tile, GRADIENT, group, lane)
        if gradient != NULL and not is_passed_over(tile, group * WIDTH + lane):
            own: Lanes = mul_add(splat(gradient[0]), row.label_scale, row.label_offset)
            gradient[0] = (<real*>&own)[lane]


cdef inline void label_gradient_of_group(
    const Tile* tile, Index group, const void* rows
) noexcept nogil:
    cdef int flags = ZERO_IF_PASSED_OVER | STREAMS_THROUGH
    row = <const CrossEntropy*>rows + group
    if sweeps_for_labels(tile) or tile.streaming:  # what was streamed is slow to read back
        write_from_terms(tile, group, label_gradient_step, row, flags, &row.shift)
    else:
        flags |= LABELS_LATER | QUICK | PINS
        write_from_terms(tile, group, label_gradient_step, row, flags, &row.shift)
        amend_labels(tile, group, row)


cdef void write_label_gradient(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    each_group(label_gradient_of_group, tile, rows)


cdef inline void general_gradient_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const CrossEntropy* row = <const CrossEntropy*>at.row
    value: Lanes = term_again(at, LOGITS, TERMS, &row.shift)
    wins: Mask = read(at, LOGITS) == per_row(at, &row.sole_peak)
    gradient: Lanes = mul_add(
        dense_target(at, row), per_row(at, &row.dense_scale), value * per_row(at, &row.term_scale)
    )
    if at.tile.labels != NULL:
        gradient = with_label(at, row, gradient)
    write(at, GRADIENT, where(wins, per_row(at, &row.winner_gradient), gradient))
    if present(at, HESSIAN):
        p: Lanes = value * per_row(at, &row.inverse_total)
        complement: Lanes = where(wins, per_row(at, &row.winner_complement), splat(1) - p)
        write(at, HESSIAN, p * complement * per_row(at, &row.hessian_scale))


cdef void write_general_gradient(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    cdef const CrossEntropy* row
    for group in range(tile.groups):
        row = <const CrossEntropy*>rows + group
        write_from_terms(
            tile, group, general_gradient_step, row, ZERO_IF_PASSED_OVER | PREFETCH_ALL, &row.shift
        )


cdef void cross_entropy_of_labels(Batch* batch, const Normaliser* normalisers) noexcept nogil:
    """The common case: no dense part and no Hessian."""
    rows = <CrossEntropy*>group_array(batch, sizeof(CrossEntropy))
    cdef const Normaliser* normaliser
    cdef CrossEntropy* row
    cdef const Settings* settings = &batch.settings
    for group in range(batch.groups):
        loss: Lanes = label_loss(&normalisers[group], settings)
        batch.results[0][group] = weighted(label_weight(batch, group), loss)
    if not has(batch, GRADIENT):
        return
    for group in range(batch.groups):
        normaliser, row = &normalisers[group], &rows[group]
        hard: Lanes = label_weight(batch, group) * (settings.scale * settings.inverse_temperature)
        right: Mask = normaliser.picked == normaliser.peak
        prepare_terms(batch, normaliser, &row.shift)
        row.term_scale = hard / total_of_terms(normaliser)
        # If the label wins, p - 1 = -rest p.
        row.label_scale = where(right, -normaliser.rest, splat(1))
        row.label_offset = only(~right, -hard)
    write_outputs(batch, write_label_gradient, rows)


cdef void cross_entropy_in_general(Batch* batch, const Normaliser* normalisers) noexcept nogil:
    rows = <CrossEntropy*>group_array(batch, sizeof(CrossEntropy))
    dense = <Totals*>group_array(batch, sizeof(Totals))
    cdef const Normaliser* normaliser
    cdef CrossEntropy* row
    cdef const Settings* settings = &batch.settings
    cdef real unsmoothed = <real>(1 - batch.run.job.options.smoothing)
    cdef real uniform = settings.smoothing / max(batch.classes, 1)
    for group in range(batch.groups):
        prepare_terms(batch, &normalisers[group], &rows[group].shift)
        rows[group].shift.peak = normalisers[group].peak
        rows[group].from_soft, rows[group].uniform = splat(unsmoothed), splat(uniform)
        clear(&dense[group])
    if has(batch, TARGET) or uniform != 0:
        dense = sum_rows(batch, sweep_with(dense_step, DENSE_SWEEP, sizeof(CrossEntropy)), rows)

    for group in range(batch.groups):
        normaliser, row = &normalisers[group], &rows[group]
        refuse_out_of_range(batch, group, dense[group].low, dense[group].high)
        weight: Lanes = sample_weight(batch, group)
        hard: Lanes = splat(0)
        if batch.labels != NULL:
            hard = label_weight(batch, group) * unsmoothed
        right: Mask = normaliser.picked == normaliser.peak
        on_losers: Lanes = mul_add(dense[group].sum[ON_LOSERS], weight, only(~right, hard))
        on_winners: Lanes = mul_add(dense[group].sum[ON_WINNERS], weight, only(right, hard))
        mass: Lanes = on_losers + on_winners
        gaps: Lanes = mul_add(
            dense[group].sum[WEIGHTED_GAPS], weight, weighted(
                hard, normaliser.peak - normaliser.picked
            )
        )
        loss: Lanes = mul_add(mass, log_total(normaliser), gaps * settings.inverse_temperature)
        batch.results[0][group] = only(counts(batch, group), loss)

        scale: Lanes = splat(settings.scale * settings.inverse_temperature)
        row.inverse_total = splat(1) / total_of_terms(normaliser)
        winner_p: Lanes = normaliser.top * row.inverse_total
        row.term_scale = mass * scale * row.inverse_total
        row.dense_scale = -(weight * scale)
        row.label_scale, row.label_offset = splat(1), -(hard * scale)
        row.sole_peak = or_nan(normaliser.rest < 1, normaliser.peak)
        row.winner_gradient = mul_add(-on_winners, normaliser.rest, on_losers) * winner_p * scale
        row.winner_complement = normaliser.rest * winner_p
        row.hessian_scale = mass * settings.hessian_scale
    if has(batch, GRADIENT):
        write_outputs(batch, write_general_gradient, rows)


cdef void cross_entropy(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    normalisers = normalise(
        batch, find_and_store_terms if has(batch, GRADIENT) else find_normalisers
    )
    if batch.labels != NULL and batch.settings.smoothing == 0 and not has(batch, HESSIAN):
        cross_entropy_of_labels(batch, normalisers)
    else:
        cross_entropy_in_general(batch, normalisers)


register("cross_entropy", cross_entropy, contract(results=1, cost=0.8))
register(
    "cross_entropy_and_grad", cross_entropy, contract(
        outputs=1, results=1, term_buffers=1, cost=1.2
    )
)
register("cross_entropy_grad_hess", cross_entropy, contract(outputs=2, term_buffers=1, cost=1.6))
