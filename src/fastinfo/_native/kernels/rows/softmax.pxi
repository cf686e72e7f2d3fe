# softmax, log_softmax, logsumexp and entropy_from_logits.

cdef struct Softmax:
    Shift shift
    Lanes total, inverse, inverse_error

cdef struct LogSoftmax:
    Lanes peak, log_winner


cdef inline void mask_step(const Cursor* at, Totals* totals) noexcept nogil:
    write(at, LOGITS, where(read(at, INCLUDED) != 0, read(at, LOGITS), splat(-INF)))


cdef void mask_logits(const void* tile) noexcept nogil:
    sweep_tile(<const Tile*>tile, mask_step)


cdef inline void set_total(Softmax* row, Lanes total) noexcept nogil:
    """The inverse is kept to twice the precision, so that a sole class gets exactly 1."""
    row.total = total
    row.inverse = splat(1) / total
    row.inverse_error = mul_add(-total, row.inverse, splat(1)) * row.inverse


cdef inline void softmax_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Softmax* row = <const Softmax*>at.row
    value: Lanes = term_again(at, LOGITS, STASH, &row.shift)
    if FUSED:
        correction: Lanes = value * per_row(at, &row.inverse_error)
        write(at, OUTPUT, mul_add(value, per_row(at, &row.inverse), correction))
    else:
        write(at, OUTPUT, value / per_row(at, &row.total))


cdef void write_softmax(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    cdef const Softmax* row
    for group in range(tile.groups):
        row = <const Softmax*>rows + group
        write_from_terms(tile, group, softmax_step, row, AHEAD_X | AHEAD_OUT, &row.shift)


cdef inline void total_step(const Cursor* at, Totals* totals) noexcept nogil:
    value: Lanes = term(at, read(at, LOGITS), <const Shift*>at.row)
    totals.sum[0] = totals.sum[0] + value
    write(at, STASH, value)


cdef inline void sum_and_stash(
    const Tile* tile, const Shift* shifts, Softmax* rows, int flags
) noexcept nogil:
    for group in range(tile.groups):
        set_total(&rows[group], sweep(tile, group, total_step, &shifts[group], flags).sum[0])


cdef inline void find_totals(const Tile* tile, Shift* shifts, Softmax* rows) noexcept nogil:
    """Probabilities need only the plain total, which is cheaper than leaving out the winner."""
    if find_shifts(tile, shifts):
        sum_and_stash(tile, shifts, rows, ONE_SUM | AHEAD_X | AHEAD_OUT | ORDINARY)
    else:
        sum_and_stash(tile, shifts, rows, ONE_SUM | AHEAD_X | AHEAD_OUT)


cdef void whole_softmax(const Tile* tile, const void* no_rows, void* unused) noexcept nogil:
    cdef Shift shifts[MAX_GROUPS]
    cdef Softmax rows[MAX_GROUPS]
    find_totals(tile, shifts, rows)
    write_softmax(tile, rows, NULL)


cdef void find_rough_normalisers(const Tile* tile, const void* unused, void* found) noexcept nogil:
    """Only 1 + rest is accurate."""
    cdef Shift shifts[MAX_GROUPS]
    cdef Softmax rows[MAX_GROUPS]
    find_totals(tile, shifts, rows)
    for group in range(tile.groups):
        row = <Normaliser*>found + group
        row.peak, row.top = shifts[group].peak, top_term(&shifts[group], &tile.settings, 0)
        row.rest = rows[group].total / maximum(row.top, splat(SMALLEST_NORMAL)) - 1
        clear_extras(row)
    note_kept_peak(tile, <Normaliser*>found)


cdef void softmax_in_rounds(Batch* batch, Visit find) noexcept nogil:
    cdef Normaliser normalisers[MAX_GROUPS]
    cdef Softmax rows[MAX_GROUPS]
    normalise(batch, find, normalisers)
    for group in range(batch.groups):
        batch.results[0][group] = normalisers[group].peak + log1p(normalisers[group].rest)
        prepare_terms(batch, &normalisers[group], &rows[group].shift)
        set_total(&rows[group], total_of_terms(&normalisers[group]))
    emit(batch, write_softmax, rows)


cdef void softmax_and_logsumexp(void* batch) noexcept nogil:
    softmax_in_rounds(<Batch*>batch, find_and_stash)


cdef void softmax(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    if batch.plan.whole:
        emit(batch, whole_softmax, NULL)
    else:
        softmax_in_rounds(batch, find_and_stash if batch.plan.across else find_rough_normalisers)


cdef void logsumexp(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Normaliser rows[MAX_GROUPS]
    normalise(batch, find_normalisers, rows)
    for group in range(batch.groups):
        batch.results[0][group] = rows[group].peak + log1p(rows[group].rest)


cdef inline void log_softmax_step(const Cursor* at, Totals* totals) noexcept nogil:
    """(x - peak) / T and the winner's log-probability are both <= 0, so nothing cancels."""
    cdef const LogSoftmax* row = <const LogSoftmax*>at.row
    gap: Lanes = read(at, LOGITS) - per_row(at, &row.peak)
    inverse_temperature: Lanes = splat(at.tile.settings.inverse_temperature)
    write(at, OUTPUT, mul_add(gap, inverse_temperature, per_row(at, &row.log_winner)))


cdef void write_log_softmax(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    for group in range(tile.groups):
        sweep_light(
            tile, group, log_softmax_step, <const LogSoftmax*>rows + group, AHEAD_X | AHEAD_OUT
        )


cdef void find_before_writing(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    if tile.whole:
        normalise_tile(tile, rows, AHEAD_X | AHEAD_OUT)
    else:
        find_normalisers(tile, NULL, rows)


cdef void log_softmax(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Normaliser normalisers[MAX_GROUPS]
    cdef LogSoftmax rows[MAX_GROUPS]
    normalise(batch, find_before_writing, normalisers)
    for group in range(batch.groups):
        rows[group] = LogSoftmax(normalisers[group].peak, -log_total(&normalisers[group]))
    emit(batch, write_log_softmax, rows)


cdef void find_moments(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    normalise_tile(tile, rows, WITH_MOMENT | AHEAD_X)


cdef void entropy_from_logits(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Normaliser rows[MAX_GROUPS]
    normalise(batch, find_moments, rows)
    for group in range(batch.groups):
        batch.results[0][group] = entropy_of(&rows[group]) * batch.settings.scale


register("softmax", softmax, contract(outputs=1, term_buffers=1), NULL, mask_logits)
register("log_softmax", log_softmax, contract(outputs=1), NULL, mask_logits)
register("logsumexp", logsumexp, contract(results=1, cost=0.8), NULL, mask_logits)
register(
    "softmax_and_logsumexp", softmax_and_logsumexp, contract(outputs=1, results=1, term_buffers=1)
)
register("entropy_from_logits", entropy_from_logits, contract(results=1))
