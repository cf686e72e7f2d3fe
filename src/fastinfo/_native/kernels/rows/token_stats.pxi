# Per token: the label's log-probability, the entropy, KL from any reference logits, and the argmax.

from fastinfo._native.maths.normaliser cimport (
    Normaliser, STORE_TERMS, WITH_ARGMAX, WITH_MOMENT, entropy_of, label_loss,
)


cdef void find_token_stats(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    if tile.stream[P_LOGITS].data != NULL and tile.whole:
        normalise_tile(tile, rows, WITH_MOMENT | WITH_ARGMAX | STORE_TERMS | PREFETCH_INPUT)
    else:
        normalise_tile(tile, rows, WITH_MOMENT | WITH_ARGMAX | PREFETCH_INPUT)


cdef void find_token_pair(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    find_pair(tile, <Normalisers*>rows, find_token_stats, find_and_store_terms)


cdef inline void set_token_stats(
    Batch* batch, Index group, const Normaliser* row, int argmax
) noexcept nogil:
    counted, scale = counts(batch, group), splat(batch.settings.scale)
    batch.results[0][group] = only(counted, -label_loss(row, &batch.settings) * scale)
    batch.results[1][group] = only(counted, entropy_of(row) * scale)
    batch.results[argmax][group] = only(counted, row.argmax_start)
    batch.results[argmax + 1][group] = where(counted, row.argmax_offset, splat(-1))


cdef void token_stats(void* context) noexcept nogil:
    """Results: log-probability, entropy, argmax."""
    cdef Batch* batch = <Batch*>context
    rows = normalise(batch, find_token_stats)
    for group in range(batch.groups):
        set_token_stats(batch, group, &rows[group], 2)


cdef void token_stats_and_kl(void* context) noexcept nogil:
    """Results: log-probability, entropy, KL, argmax."""
    cdef Batch* batch = <Batch*>context
    normalisers = normalise_pair(batch, find_token_pair)
    rows = pair_logits(batch, normalisers)
    measure_kl(batch, rows, batch.results[2], batch.settings.scale)
    for group in range(batch.groups):
        batch.results[2][group] = only(counts(batch, group), batch.results[2][group])
        set_token_stats(batch, group, &normalisers[group].q, 3)


register("token_stats", token_stats, contract(results=3, cost=1.1, ends_with_index=True))
register(
    "token_stats_and_kl", token_stats_and_kl,
    contract(results=4, term_buffers=2, cost=3, ends_with_index=True),
)
