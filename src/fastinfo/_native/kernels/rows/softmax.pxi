# softmax, log_softmax, logsumexp and entropy_from_logits.

from fastinfo._native.maths.elementary cimport log1p
from fastinfo._native.maths.normaliser cimport (
    Normaliser, PLAIN_TOTAL, STORE_TERMS, Shift, TERMS_STORED, entropy_of, in_units_of, log_total,
    prepare_terms, shift_for, term_again, top_term, total_of_terms, write_from_terms,
)

cdef struct Softmax:
    Lanes total, inverse, inverse_error
    Shift shift  # for rows in pieces

cdef struct LogSoftmax:
    Lanes peak, log_winner


cdef inline void set_total(Softmax* row, Lanes total) noexcept nogil:
    """The inverse is kept to twice the precision, so that a sole class gets exactly 1."""
    row.total = total
    row.inverse = splat(1) / total
    row.inverse_error = mul_add(-total, row.inverse, splat(1)) * row.inverse


cdef inline void softmax_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Softmax* row = <const Softmax*>at.row
    # A whole row's total is in the units of its stored terms.
    stored = at.flags & TERMS_STORED
    value: Lanes = read(at, TERMS) if stored else term_again(at, LOGITS, TERMS, &row.shift)
    if FUSED:
        correction: Lanes = value * pinned(at, 4, &row.inverse_error)
        write(at, OUTPUT, mul_add(value, pinned(at, 5, &row.inverse), correction))
    else:
        write(at, OUTPUT, value / pinned(at, 4, &row.total))


cdef inline void softmax_of_group(const Tile* tile, Index group, const void* rows) noexcept nogil:
    row = <const Softmax*>rows + group
    write_from_terms(tile, group, softmax_step, row, STREAMS_THROUGH | QUICK | PINS, &row.shift)


cdef void write_softmax(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    each_group(softmax_of_group, tile, rows)


cdef void sum_plainly(const Tile* tile, Normaliser* rows) noexcept nogil:
    """Probabilities need only the plain total, which is cheaper than leaving out the winner."""
    normalise_tile(tile, rows, PLAIN_TOTAL | STORE_TERMS | PREFETCH_INPUT | PREFETCH_OUTPUT)


cdef void whole_softmax(const Tile* tile, const void* no_rows, void* unused) noexcept nogil:
    cdef Normaliser* found = <Normaliser*>tile.spare
    cdef Softmax* rows = <Softmax*>(found + tile.groups)
    sum_plainly(tile, found)
    for group in range(tile.groups):
        set_total(&rows[group], found[group].rest)
    write_softmax(tile, rows, NULL)


cdef void find_rough_normalisers(const Tile* tile, const void* unused, void* found) noexcept nogil:
    """Only 1 + rest is accurate."""
    sum_plainly(tile, <Normaliser*>found)
    for group in range(tile.groups):
        row = <Normaliser*>found + group
        shift: Shift = shift_for(row.peak, &tile.settings)
        row.top = top_term(&shift, &tile.settings, 0)
        row.rest = in_units_of(row.top, row.rest * row.rescale) - 1


cdef void softmax_in_passes(Batch* batch, TileFunction find) noexcept nogil:
    rows = <Softmax*>group_array(batch, sizeof(Softmax))
    normalisers = normalise(batch, find)
    for group in range(batch.groups):
        batch.results[0][group] = normalisers[group].peak + log1p(normalisers[group].rest)
        prepare_terms(batch, &normalisers[group], &rows[group].shift)
        total: Lanes = total_of_terms(&normalisers[group])
        set_total(&rows[group], total / normalisers[group].rescale if batch.whole else total)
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
    gap: Lanes = read(at, LOGITS) - pinned(at, 0, &row.peak)
    inverse_temperature: Lanes = splat(at.tile.settings.inverse_temperature)
    write(at, OUTPUT, mul_add(gap, inverse_temperature, pinned(at, 1, &row.log_winner)))


cdef inline void log_softmax_of_group(
    const Tile* tile, Index group, const void* rows
) noexcept nogil:
    row = <const LogSoftmax*>rows + group
    sweep_light(tile, group, log_softmax_step, row, STREAMS_THROUGH | QUICK | PINS)


cdef void write_log_softmax(const Tile* tile, const void* rows, void* unused) noexcept nogil:
    each_group(log_softmax_of_group, tile, rows)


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
