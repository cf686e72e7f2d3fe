# The sum of exp(x / T) over a row, on which everything computed from logits stands.
#
# The sum is kept as exp(peak / T) (1 + rest). With the winner's term out of `rest`, log1p(rest)
# and 1 - p stay accurate however confident the row is.

cdef enum:
    HEADROOM = 8  # the winner's term is near 2^8, so that terms 2^-126 times as large survive
    LARGE_PEAK = 3000  # in octaves: over twice the exponent's range, and short of 4096

    # Flags for sweeps. What to find besides the sum:
    WITH_STASH = OWN_FLAG  # leave each term in STASH
    WITH_MOMENT = OWN_FLAG << 1
    WITH_ARGMAX = OWN_FLAG << 2
    ORDINARY = OWN_FLAG << 3  # T is 1 and no peak is large, which saves three operations a term
    STASHED = OWN_FLAG << 4
    KEPT = OWN_FLAG << 5  # OUTPUT holds the terms, shifted for this piece's peak

cdef struct Normaliser:
    Lanes peak
    Lanes rest  # the sum of exp((x - peak) / T) over all classes but one winner; NaN if an x is
    Lanes top  # the winner's `term`, in whose units the others are
    Lanes moment  # the sum of exp((x - peak) / T) (peak - x) / T
    Lanes picked  # x at the label
    Lanes argmax_start, argmax_offset  # each is exact in a float; their sum need not be

# How a row's terms are kept from overflowing.
cdef struct Shift:
    Lanes peak, base, rounder, floor


cdef inline Shift shift_for(Lanes peak, const Settings* settings) noexcept nogil:
    """Subtracting a small peak would round, so the exponent is shifted instead.

    A large peak is within a factor 2 of every x that matters, and then subtracting it is exact.
    """
    octaves: Lanes = peak * settings.rate
    small: Mask = magnitude(octaves) < LARGE_PEAK
    base: Lanes = only(~small, maximum(minimum(peak, splat(LARGEST)), splat(-LARGEST)))
    rounder: Lanes = splat(ROUNDER + EXPONENT_BIAS + HEADROOM) - only(small, octaves)
    return Shift(peak, base, rounder, exp_floor(rounder, settings))


cdef bint find_shifts(const Tile* tile, Shift* shifts) noexcept nogil:
    """Returns whether the tile is ORDINARY."""
    cdef unsigned large = 0
    for group in range(tile.groups):
        shifts[group] = shift_for(extremes(tile, group, HIGH).high, &tile.settings)
        large |= lane_flags((shifts[group].base != 0) & live_rows(tile, group))
    return not large and tile.settings.untempered


cdef inline Lanes offset(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    return x if at.flags & ORDINARY else x - per_row(at, &shift.base)


cdef inline Lanes floored(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    return maximum(per_row(at, &shift.floor), offset(at, x, shift))


cdef inline Exponential term_factors(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    return shifted_exp(
        floored(at, x, shift), per_row(at, &shift.rounder), &at.tile.settings,
        RELATIVE if at.flags & ORDINARY else TEMPERED,
    )


cdef inline Lanes term(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    """exp(x / T), times a factor that is the same throughout the row."""
    return value_of(term_factors(at, x, shift))


cdef inline Lanes top_term(const Shift* shift, const Settings* settings, int flags) noexcept nogil:
    if flags & ORDINARY:
        return value_of(shifted_exp(shift.peak, shift.rounder, settings, RELATIVE))
    return floored_exp(shift.peak - shift.base, shift.rounder, settings, TEMPERED)


cdef inline void prepare_terms(
    const Batch* batch, const Normaliser* row, Shift* shift
) noexcept nogil:
    """Set the shift that term_again needs."""
    if not batch.plan.whole:
        shift[0] = shift_for(row.peak, &batch.settings)


cdef inline Lanes term_again(const Cursor* at, int k, int stash, const Shift* shift) noexcept nogil:
    """Operand k's term in a later round: stashed if the row is whole, else kept or recomputed."""
    if at.flags & KEPT:
        return read(at, OUTPUT) * at.tile.kept_scale
    if at.flags & STASHED or not at.flags & ORDINARY and at.tile.whole:
        return read(at, stash)
    return term(at, read(at, k), shift)


cdef inline Totals sweep_again(
    const Tile* tile, Index group, Step step, const void* row, int flags, Mask large
) noexcept nogil:
    """Sweep with a step that calls term_again. `large` marks the rows whose shift has a base."""
    if tile.whole:
        return sweep(tile, group, step, row, flags & ~ALL_AHEAD | STASHED)
    if tile.settings.untempered and not lane_flags(large & live_rows(tile, group)):
        return sweep(tile, group, step, row, flags | ORDINARY)
    return sweep(tile, group, step, row, flags)


cdef inline void write_from_terms(
    const Tile* tile, Index group, Step step, const void* row, int flags, const Shift* shift
) noexcept nogil:
    """sweep_again for one operand, whose terms OUTPUT may have kept.

    Between two shifts that have no base lies a power of two, so the bits are the same either way.
    """
    cdef Tile kept
    cdef Shift own
    if tile.kept_peak != NULL:
        own = shift_for(splat(tile.kept_peak[0]), &tile.settings)
        if first_lane(own.base) == 0 and first_lane(shift.base) == 0:
            kept = tile[0]
            octaves: Lanes = maximum(shift.rounder - own.rounder, splat(-EXPONENT_BIAS))
            kept.across, kept.kept_scale = False, first_lane(power_of_two(octaves))
            sweep(&kept, group, step, row, flags & ~AHEAD_X | KEPT)
            return
    sweep_again(tile, group, step, row, flags, shift.base != 0)


cdef inline Lanes log_total(const Normaliser* row) noexcept nogil:
    """Minus the winner's log-probability; NaN if the row defines no distribution."""
    return or_nan(is_finite(row.peak), log1p(row.rest))


cdef inline Lanes total_of_terms(const Normaliser* row) noexcept nogil:
    return or_nan(is_finite(row.peak), mul_add(row.rest, row.top, row.top))


cdef inline Lanes entropy_of(const Normaliser* row) noexcept nogil:
    return log_total(row) + row.moment / (row.rest + 1)


cdef inline void count_loser(Totals* totals, Mask loses) noexcept nogil:
    totals.sum[1] = add_where(loses, totals.sum[1], splat(1))


cdef inline void add_loser(Totals* totals, Mask loses, Lanes value) noexcept nogil:
    totals.sum[0] = add_where(loses, totals.sum[0], value)
    count_loser(totals, loses)


cdef inline Lanes rest_from(const Tile* tile, const Totals* totals, Lanes top) noexcept nogil:
    """The losers' sum in units of `top`, plus 1 for each further class that ties with the peak."""
    ties: Lanes = maximum(splat(tile.length - 1) - totals.sum[1], splat(0))
    top = maximum(top, splat(SMALLEST_NORMAL))  # it is 0 or NaN if the peak is infinite
    return totals.sum[0] / top + ties


cdef inline void normaliser_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Shift* shift = <const Shift*>at.row
    x, peak = read(at, INPUT), per_row(at, &shift.peak)
    factors: Exponential = term_factors(at, x, shift)
    if at.flags & (WITH_STASH | WITH_MOMENT):  # these need the product anyway
        add_loser(totals, x != peak, value_of(factors))
    else:
        totals.sum[0] = mul_add_where(x != peak, factors.mantissa, factors.power, totals.sum[0])
        count_loser(totals, x != peak)
    if at.flags & WITH_MOMENT:  # the floor keeps the gap of a masked class finite
        gap: Lanes = offset(at, peak, shift) - floored(at, x, shift)
        totals.sum[2] = mul_add(value_of(factors), gap, totals.sum[2])
    if at.flags & WITH_ARGMAX:
        totals.low = where(x != peak, totals.low, minimum(at.position, totals.low))
    if at.flags & WITH_STASH:
        write(at, STASH, value_of(factors))


cdef inline void first_nan_step(const Cursor* at, Totals* totals) noexcept nogil:
    x: Lanes = read(at, INPUT)
    totals.low = where(x != x, minimum(at.position, totals.low), totals.low)


cdef inline void clear_extras(Normaliser* row) noexcept nogil:
    """Merging reads these, whether or not the kernel wants them."""
    row.moment = row.picked = row.argmax_start = row.argmax_offset = splat(0)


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
                row.top > 0, totals.sum[2] / row.top * tile.settings.inverse_temperature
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
        sum_terms(tile, shifts, <Normaliser*>rows, flags | ORDINARY)
    else:
        sum_terms(tile, shifts, <Normaliser*>rows, flags)
    if tile.labels != NULL:
        pick_labels(tile, <Normaliser*>rows)


cdef void find_normalisers(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    normalise_tile(tile, rows, AHEAD_X)


cdef inline void note_kept_peak(const Tile* tile, const Normaliser* row) noexcept nogil:
    if tile.kept_peak != NULL:
        tile.kept_peak[0] = first_lane(row.peak)


cdef void find_and_stash(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    """For kernels that go on to call term_again."""
    if tile.whole or tile.kept_peak != NULL:
        normalise_tile(tile, rows, WITH_STASH | AHEAD_X | AHEAD_OUT)
    else:
        find_normalisers(tile, NULL, rows)
    note_kept_peak(tile, <Normaliser*>rows)


cdef inline void merge_scaled(
    Normaliser* first, const Normaliser* second, Lanes factor, Lanes gap
) noexcept nogil:
    """Merge, given the lower peak's probability relative to the higher's: factor = exp(-gap)."""
    later: Mask = second.peak > first.peak
    tied: Mask = first.peak == second.peak  # perhaps at 0 or inf, where the caller has NaN
    factor, gap = where(tied, splat(1), factor), only(~tied & (factor > 0), gap)
    lower_total: Lanes = where(later, first.rest, second.rest) + 1
    lower_moment: Lanes = mul_add(gap, lower_total, where(later, first.moment, second.moment))
    later_argmax: Mask = (later | (second.rest != second.rest)) & (first.rest == first.rest)
    first.argmax_start = where(later_argmax, second.argmax_start, first.argmax_start)
    first.argmax_offset = where(later_argmax, second.argmax_offset, first.argmax_offset)
    first.rest = mul_add(lower_total, factor, where(later, second.rest, first.rest))
    first.moment = mul_add(lower_moment, factor, where(later, second.moment, first.moment))
    first.top = where(later, second.top, first.top)
    first.peak = where(later, second.peak, first.peak)
    first.picked = first.picked + second.picked


cdef inline Lanes odds(Lanes low, Lanes high, const Settings* settings) noexcept nogil:
    """exp((low - high) / T). The gap's rounding error would be a relative error of the result."""
    gap: Lanes = high - low
    error: Lanes = only(gap * settings.rate < 2 * EXPONENT_BIAS, subtraction_error(high, low, gap))
    factor: Lanes = floored_exp(-gap, splat(ROUNDER + EXPONENT_BIAS), settings, TEMPERED)
    return mul_add(factor, error * -settings.inverse_temperature, factor)


cdef void merge_normalisers(
    void* first, const void* second, const Settings* settings
) noexcept nogil:
    cdef Normaliser* a = <Normaliser*>first
    cdef const Normaliser* b = <const Normaliser*>second
    high, low = maximum(a.peak, b.peak), minimum(a.peak, b.peak)
    merge_scaled(a, b, odds(low, high, settings), (high - low) * settings.inverse_temperature)


cdef inline void normalise(Batch* batch, Visit find, Normaliser* rows) noexcept nogil:
    summarise(batch, find, NULL, rows, sizeof(Normaliser), merge_normalisers)
