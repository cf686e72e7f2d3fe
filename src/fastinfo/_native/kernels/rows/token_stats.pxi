# Per token: the label's log-probability, the entropy, KL(P_LOGITS || Q_LOGITS) if there is a P_LOGITS, and the argmax.

cdef void find_token_stats(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    if tile.stream[P_LOGITS].data != NULL and tile.whole:
        normalise_tile(tile, rows, WITH_MOMENT | WITH_ARGMAX | WITH_STASH | AHEAD_X)
    else:
        normalise_tile(tile, rows, WITH_MOMENT | WITH_ARGMAX | AHEAD_X)


cdef void find_token_pair(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    find_pair(tile, <Normalisers*>rows, find_token_stats)


cdef inline void set_token_stats(
    Batch* batch, Index group, const Normaliser* row, int argmax
) noexcept nogil:
    kept, scale = counts(batch, group), splat(batch.settings.scale)
    batch.results[0][group] = only(kept, -label_loss(row, &batch.settings) * scale)
    batch.results[1][group] = only(kept, entropy_of(row) * scale)
    batch.results[argmax][group] = only(kept, row.argmax_start)
    batch.results[argmax + 1][group] = where(kept, row.argmax_offset, splat(-1))


cdef void token_stats(void* context) noexcept nogil:
    """Results: log-probability, entropy, argmax."""
    cdef Batch* batch = <Batch*>context
    cdef Normaliser rows[MAX_GROUPS]
    normalise(batch, find_token_stats, rows)
    for group in range(batch.groups):
        set_token_stats(batch, group, &rows[group], 2)


cdef void token_stats_and_kl(void* context) noexcept nogil:
    """Results: log-probability, entropy, KL, argmax."""
    cdef Batch* batch = <Batch*>context
    cdef Normalisers normalisers[MAX_GROUPS]
    cdef LogitPair rows[MAX_GROUPS]
    pair_logits(batch, find_token_pair, normalisers, rows)
    measure_kl(batch, rows, batch.results[2], batch.settings.scale)
    for group in range(batch.groups):
        batch.results[2][group] = only(counts(batch, group), batch.results[2][group])
        set_token_stats(batch, group, &normalisers[group].q, 3)


register("token_stats", token_stats, contract(results=3, cost=1.1))
register("token_stats_and_kl", token_stats_and_kl, contract(results=4, term_buffers=2, cost=3))
