# Entropy of probabilities or counts. It is entropy_from_logits of log p, so it shares Normaliser:
# rest is the sum of p / peak without the winner, and moment that of (p / peak) log(peak / p).

cdef extern from *:
    # Rows are scaled by a power of two to about 2^this, where neither their sums overflow nor
    # their subnormal entries underflow.
    const int WORKING_EXPONENT "(lanes::SINGLE ? 80 : 900)"

cdef struct Scaled:
    Lanes scale, peak, scaled_peak

cdef struct Entropy:
    Normaliser normaliser
    Lanes lowest


cdef inline void refuse_negative(Batch* batch, Index group, Lanes lowest) noexcept nogil:
    if any_row(batch, group, lowest < 0):
        batch.plan.outcome.store(NEGATIVE_INPUT)


cdef inline void refuse_out_of_range(Batch* batch, Index group, const Totals* found) noexcept nogil:
    """Refuse the call if a row that counts has an extreme outside the options' valid range."""
    cdef const Options* options = &batch.plan.job.options
    outside: Mask = (
        (found.low < <real>options.lowest_valid) | (found.high > <real>options.highest_valid)
    )
    if any_row(batch, group, outside & counts(batch, group)):
        batch.plan.outcome.store(OUT_OF_RANGE)


cdef inline Lanes with_pseudocount(Lanes count, const Settings* settings) noexcept nogil:
    """A negative count becomes -1, to be refused; a subnormal one could be flushed to 0."""
    return where(count < 0, splat(-1), count + settings.pseudocount)


cdef inline void add_pseudocount_to(const Cursor* at, int k) noexcept nogil:
    write(at, k, with_pseudocount(read(at, k), &at.tile.settings))


cdef inline void pseudocount_step(const Cursor* at, Totals* totals) noexcept nogil:
    add_pseudocount_to(at, P_COUNTS)
    if present(at, Q_COUNTS):
        add_pseudocount_to(at, Q_COUNTS)


cdef void add_pseudocount(const void* tile) noexcept nogil:
    sweep_tile(<const Tile*>tile, pseudocount_step)


cdef inline void entropy_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Scaled* row = <const Scaled*>at.row
    p: Lanes = read(at, P_COUNTS)
    scaled: Lanes = p * per_row(at, &row.scale)
    add_loser(totals, p != per_row(at, &row.peak), scaled)
    totals.sum[2] = mul_add(scaled, log_ratio(per_row(at, &row.scaled_peak), scaled), totals.sum[2])


cdef void find_entropy(const Tile* tile, const void* unused, void* found) noexcept nogil:
    cdef Scaled scales[MAX_GROUPS]
    cdef Entropy* rows = <Entropy*>found
    cdef Normaliser* row
    for group in range(tile.groups):
        totals: Totals = extremes(tile, group, HIGH | LOW)
        exponent: Lanes = splat(WORKING_EXPONENT) - exponent_of(totals.high)
        scale: Lanes = power_of_two(minimum(exponent, splat(EXPONENT_BIAS)))
        scales[group] = Scaled(scale, totals.high, maximum(totals.high * scale, splat(EPSILON)))
        rows[group].lowest = totals.low
    for group in range(tile.groups):
        row = &rows[group].normaliser
        totals = sweep(tile, group, entropy_step, &scales[group], THREE_SUMS | AHEAD_X)
        row.peak, row.top = scales[group].peak, scales[group].scaled_peak
        row.rest = rest_from(tile, &totals, row.top)
        clear_extras(row)
        row.moment = totals.sum[2] / row.top


cdef void merge_entropies(void* first, const void* second, const Settings* settings) noexcept nogil:
    cdef Entropy* a = <Entropy*>first
    cdef const Entropy* b = <const Entropy*>second
    high: Lanes = maximum(a.normaliser.peak, b.normaliser.peak)
    low: Lanes = minimum(a.normaliser.peak, b.normaliser.peak)
    merge_scaled(&a.normaliser, &b.normaliser, low / high, -log(low / high))
    a.lowest = minimum(a.lowest, b.lowest)


cdef void entropy(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Entropy rows[MAX_GROUPS]
    summarise(batch, find_entropy, NULL, rows, sizeof(Entropy), merge_entropies)
    for group in range(batch.groups):
        refuse_negative(batch, group, rows[group].lowest)
        result: Lanes = entropy_of(&rows[group].normaliser) * batch.settings.scale
        batch.results[0][group] = or_nan(rows[group].normaliser.peak > 0, result)


register("entropy", entropy, contract(results=1), NULL, add_pseudocount)
