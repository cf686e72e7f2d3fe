# The passes that find each row's Normaliser.

from fastinfo._native.loop.lookups cimport extremes, pick
from fastinfo._native.maths.elementary cimport Exponential, value_of
from fastinfo._native.maths.normaliser cimport (
    MOMENT, Normaliser, REST, SMALL_UNTEMPERED, STORE_TERMS, Shift, WITH_ARGMAX, WITH_MOMENT,
    add_loser, clear_extras, count_loser, floored, merge_scaled, odds, offset, rest_from, shift_for,
    term_factors, top_term,
)


cdef bint find_shifts(const Tile* tile, Shift* shifts) noexcept nogil:
    """Returns whether the tile is SMALL_UNTEMPERED."""
    cdef unsigned large = 0
    for group in range(tile.groups):
        shifts[group] = shift_for(extremes(tile, group, HIGH).high, &tile.settings)
        large |= lane_flags((shifts[group].base != 0) & live_rows(tile, group))
    return not large and tile.settings.untempered


cdef inline void normaliser_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Shift* shift = <const Shift*>at.row
    x, peak = read(at, INPUT), per_row(at, &shift.peak)
    factors: Exponential = term_factors(at, x, shift)
    if at.flags & (STORE_TERMS | WITH_MOMENT):  # these need the product anyway
        add_loser(totals, x != peak, value_of(factors))
    else:
        totals.sum[REST] = mul_add_where(
            x != peak, factors.mantissa, factors.power, totals.sum[REST]
        )
        count_loser(totals, x != peak)
    if at.flags & WITH_MOMENT:  # the floor keeps the gap of a masked class finite
        gap: Lanes = offset(at, peak, shift) - floored(at, x, shift)
        add_product(totals, MOMENT, value_of(factors), gap)
    if at.flags & WITH_ARGMAX:
        totals.low = where(x != peak, totals.low, minimum(at.position, totals.low))
    if at.flags & STORE_TERMS:
        write(at, TERMS, value_of(factors))


cdef inline void first_nan_step(const Cursor* at, Totals* totals) noexcept nogil:
    x: Lanes = read(at, INPUT)
    totals.low = where(x != x, minimum(at.position, totals.low), totals.low)


cdef inline void sum_terms(
    const Tile* tile, const Shift* shifts, Normaliser* rows, int flags
) noexcept nogil:
    cdef Normaliser* row
    flags |= (THREE_SUMS if flags & WITH_MOMENT else TWO_SUMS) | (LOW if flags & WITH_ARGMAX else 0)
    for group in range(tile.groups):
        row = &rows[group]
        row.peak, row.top = shifts[group].peak, top_term(&shifts[group], &tile.settings, flags)
        totals: Totals = sweep(tile, group, normaliser_step, &shifts[group], flags)
        row.rest = rest_from(tile, &totals, row.top)
        if not tile.whole:
            clear_extras(row)
        if flags & WITH_MOMENT:
            row.moment = only(
                row.top > 0, totals.sum[MOMENT] / row.top * tile.settings.inverse_temperature
            )
        if flags & WITH_ARGMAX:
            row.argmax_start, row.argmax_offset = splat(tile.start), totals.low
            if lane_flags(row.rest != row.rest):  # as in NumPy, the first NaN is the maximum
                first_nan: Lanes = sweep(tile, group, first_nan_step, NULL, LOW).low
                row.argmax_offset = where(first_nan < INF, first_nan, totals.low)


cdef void pick_labels(const Tile* tile, Normaliser* rows) noexcept nogil:
    for group in range(tile.groups):
        rows[group].picked = pick(tile, group)


cdef inline void normalise_tile(const Tile* tile, void* rows, int flags) noexcept nogil:
    cdef Shift shifts[MAX_GROUPS]
    if find_shifts(tile, shifts):
        sum_terms(tile, shifts, <Normaliser*>rows, flags | SMALL_UNTEMPERED)
    else:
        sum_terms(tile, shifts, <Normaliser*>rows, flags)
    if tile.labels != NULL:
        pick_labels(tile, <Normaliser*>rows)


cdef void find_normalisers(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    normalise_tile(tile, rows, PREFETCH_INPUT)


cdef inline void note_piece_peak(const Tile* tile, const Normaliser* row) noexcept nogil:
    if tile.piece_peak != NULL:
        tile.piece_peak[0] = first_lane(row.peak)


cdef void find_and_store_terms(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    """For kernels that go on to call term_again."""
    if tile.whole or tile.piece_peak != NULL:
        normalise_tile(tile, rows, STORE_TERMS | PREFETCH_INPUT | PREFETCH_OUTPUT)
    else:
        find_normalisers(tile, NULL, rows)
    note_piece_peak(tile, <Normaliser*>rows)


cdef void merge_normalisers(
    void* first, const void* second, const Settings* settings
) noexcept nogil:
    cdef Normaliser* a = <Normaliser*>first
    cdef const Normaliser* b = <const Normaliser*>second
    high, low = maximum(a.peak, b.peak), minimum(a.peak, b.peak)
    merge_scaled(a, b, odds(low, high, settings), (high - low) * settings.inverse_temperature)


cdef inline Normaliser* normalise(Batch* batch, TileFunction find) noexcept nogil:
    return <Normaliser*>summarise(batch, find, NULL, sizeof(Normaliser), merge_normalisers)


cdef void find_moments(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    normalise_tile(tile, rows, WITH_MOMENT | PREFETCH_INPUT)
