# softmax, log_softmax, logsumexp and entropy_from_logits.

from fastinfo._native.maths.elementary cimport log1p
from fastinfo._native.maths.normaliser cimport (
    Normaliser, REST, SMALL_UNTEMPERED, Shift, clear_extras, entropy_of, log_total, prepare_terms,
    term, term_again, top_term, total_of_terms, write_from_terms,
)

cdef struct Softmax:
    Shift shift
    Lanes total, inverse, inverse_error

cdef struct LogSoftmax:
    Lanes peak, log_winner


cdef inline void set_total(Softmax* row, Lanes total) noexcept nogil:
    """The inverse is kept to twice the precision, so that a sole class gets exactly 1."""
    row.total = total
    row.inverse = splat(1) / total
    row.inverse_error = mul_add(-total, row.inverse, splat(1)) * row.inverse


cdef inline void softmax_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Softmax* row = <const Softmax*>at.row
    value: Lanes = term_again(at, LOGITS, TERMS, &row.shift)
    if FUSED:
        correction: Lanes = value * per_row(at, &row.inverse_error)
        write(at, OUTPUT, mul_add(value, per_row(at, &row.inverse), correction))
    else:
        write(at, OUTPUT, value / per_row(at, &row.total))


cdef void write_softmax(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    cdef const Softmax* row
    for group in range(tile.groups):
        row = <const Softmax*>rows + group
        write_from_terms(
            tile, group, softmax_step, row, PREFETCH_INPUT | PREFETCH_OUTPUT, &row.shift
        )


cdef inline void total_step(const Cursor* at, Totals* totals) noexcept nogil:
    value: Lanes = term(at, read(at, LOGITS), <const Shift*>at.row)
    add(totals, REST, value)
    write(at, TERMS, value)


cdef inline void sum_and_store_terms(
    const Tile* tile, const Shift* shifts, Softmax* rows, int flags
) noexcept nogil:
    for group in range(tile.groups):
        set_total(&rows[group], sweep(tile, group, total_step, &shifts[group], flags).sum[REST])


cdef inline void find_totals(const Tile* tile, Shift* shifts, Softmax* rows) noexcept nogil:
    """Probabilities need only the plain total, which is cheaper than leaving out the winner."""
    if find_shifts(tile, shifts):
        sum_and_store_terms(
            tile, shifts, rows, ONE_SUM | PREFETCH_INPUT | PREFETCH_OUTPUT | SMALL_UNTEMPERED
        )
    else:
        sum_and_store_terms(tile, shifts, rows, ONE_SUM | PREFETCH_INPUT | PREFETCH_OUTPUT)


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
    note_piece_peak(tile, <Normaliser*>found)


cdef void softmax_in_passes(Batch* batch, TileFunction find) noexcept nogil:
    rows = <Softmax*>group_array(batch, sizeof(Softmax))
    normalisers = normalise(batch, find)
    for group in range(batch.groups):
        batch.results[0][group] = normalisers[group].peak + log1p(normalisers[group].rest)
        prepare_terms(batch, &normalisers[group], &rows[group].shift)
        set_total(&rows[group], total_of_terms(&normalisers[group]))
    write_outputs(batch, write_softmax, rows)


cdef void softmax_and_logsumexp(void* batch) noexcept nogil:
    softmax_in_passes(<Batch*>batch, find_and_store_terms)


cdef void softmax(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    if batch.whole:
        write_outputs(batch, whole_softmax, NULL)
    else:
        softmax_in_passes(batch, find_and_store_terms if batch.across else find_rough_normalisers)


cdef void logsumexp(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = normalise(batch, find_normalisers)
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
            tile, group, log_softmax_step, <const LogSoftmax*>rows + group,
            PREFETCH_INPUT | PREFETCH_OUTPUT
        )


cdef void find_before_writing(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    if tile.whole:
        normalise_tile(tile, rows, PREFETCH_INPUT | PREFETCH_OUTPUT)
    else:
        find_normalisers(tile, NULL, rows)


cdef void log_softmax(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = <LogSoftmax*>group_array(batch, sizeof(LogSoftmax))
    normalisers = normalise(batch, find_before_writing)
    for group in range(batch.groups):
        rows[group] = LogSoftmax(normalisers[group].peak, -log_total(&normalisers[group]))
    write_outputs(batch, write_log_softmax, rows)


cdef void entropy_from_logits(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    rows = normalise(batch, find_moments)
    for group in range(batch.groups):
        batch.results[0][group] = entropy_of(&rows[group]) * batch.settings.scale


register("softmax", softmax, contract(outputs=1, term_buffers=1), mask_logits)
register("log_softmax", log_softmax, contract(outputs=1), mask_logits)
register("logsumexp", logsumexp, contract(results=1, cost=0.8), mask_logits)
register(
    "softmax_and_logsumexp", softmax_and_logsumexp, contract(outputs=1, results=1, term_buffers=1)
)
register("entropy_from_logits", entropy_from_logits, contract(results=1))
