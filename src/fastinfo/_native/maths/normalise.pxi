# The passes that find each row's Normaliser.
#
# Any shift gives the same terms but for a power of two, so long as none overflows. So the peak is
# guessed from a few classes, and the loop that sums the terms finds the true one. A tile is read
# first for its exact peaks if its sample is masked or widely spread, and again if a guess fails.

from fastinfo._native.loop.lookups cimport extremes, extremes_of_first, pick, take_in_row
from fastinfo._native.maths.elementary cimport Exponential, exp_stages, power_of_two, value_of
from fastinfo._native.maths.normaliser cimport (
    HEADROOM, MOMENT, Normaliser, PLAIN_TOTAL, REST, SMALL_UNTEMPERED, STORE_TERMS, Shift,
    WITH_ARGMAX, WITH_DRIFT, WITH_MOMENT, clear_extras, floored, in_units_of, merge_scaled, odds,
    offset, shift_for, shift_with_headroom, term, term_factors,
)

cdef enum:
    SAMPLE = 16  # classes
    SHORTEST_GUESSED = 48  # classes
    FEWEST_GUESSED = 1024  # elements in a tile
    MASKED_GAP = 7000  # octaves; a sample with a wider gap holds a mask, which is harmless
    # A guess holds if the peak is at most EXPONENT_BIAS less this many octaves above it. A sum of
    # terms then cannot overflow, nor the inverse of a sum of stored terms underflow.
    GUESS_MARGIN = 36
    # A fused sum does not flush a masked class's term, so the others are made this much larger.
    MORE_HEADROOM = 12

cdef struct Shifts:
    Shift of_group[MAX_GROUPS]
    bint guessed, small
    int extra  # octaves of headroom


cdef bint is_worth_guessing(const Tile* tile) noexcept nogil:
    """Judge by the first group's samples and, if that costs little, by its first row's peak."""
    cdef real wide = (EXPONENT_BIAS - GUESS_MARGIN) * 0.6 / tile.settings.rate
    cdef Totals first
    sample: Totals = extremes_of_first(tile, 0, HIGH | LOW, SAMPLE)
    spread: Lanes = sample.high - sample.low
    unmasked: Mask = spread * tile.settings.rate < MASKED_GAP
    if lane_flags((spread > wide) & unmasked & live_rows(tile, 0)):
        return False
    if tile.across or tile.rows < 4 or is_passed_over(tile, 0):
        return True
    clear(&first)
    take_in_row(&first, tile.stream[INPUT].data, tile.length)
    return not lane_flags(first.high > first_lane(sample.high) + wide * 1.5)


cdef bint guess_shifts(const Tile* tile, Shifts* shifts) noexcept nogil:
    """Return False if a sample is masked, or too large to shift by the exponent alone."""
    cdef unsigned large = 0
    for group in range(tile.groups):
        guess: Lanes = extremes_of_first(tile, group, HIGH, SAMPLE).high
        shifts.of_group[group] = shift_with_headroom(guess, &tile.settings, HEADROOM + shifts.extra)
        large |= lane_flags((shifts.of_group[group].base != 0) & live_rows(tile, group))
    return not large


cdef inline void find_exact_shift(
    const Tile* tile, Index group, Shifts* shifts, int headroom
) noexcept nogil:
    shift: Shift = shift_with_headroom(extremes(tile, group, HIGH).high, &tile.settings, headroom)
    shifts.of_group[group] = shift
    if lane_flags(shift.base != 0) and lane_flags((shift.base != 0) & live_rows(tile, group)):
        shifts.small = False


cdef void find_shifts(const Tile* tile, Shifts* shifts, bint may_guess) noexcept nogil:
    shifts.guessed = (
        may_guess and tile.length >= SHORTEST_GUESSED and tile.rows * tile.length >= FEWEST_GUESSED
        and is_worth_guessing(tile) and guess_shifts(tile, shifts)
    )
    shifts.small = True
    cdef int headroom = HEADROOM + shifts.extra
    if not shifts.guessed:
        each_group(find_exact_shift, tile, shifts, headroom)


cdef bint confirm_guesses(const Tile* tile, const Shifts* shifts, Normaliser* rows) noexcept nogil:
    """Set each row's rescale, and return whether the guesses held."""
    cdef unsigned failed = 0
    for group in range(tile.groups):
        row = &rows[group * tile.summary_step]
        exact: Shift = shift_for(row.peak, &tile.settings)
        octaves: Lanes = exact.rounder - shifts.of_group[group].rounder
        holds: Mask = (exact.base == 0) & (octaves >= GUESS_MARGIN - EXPONENT_BIAS - shifts.extra)
        failed |= lane_flags(~holds & live_rows(tile, group))
        row.rescale = power_of_two(only(holds, octaves))
        row.top = row.top * <real>(1 << shifts.extra) * row.rescale
    return not failed


cdef inline void rest_step(const Cursor* at, Totals* totals) noexcept nogil:
    """Where no term is needed by itself, the order is free, and that saves two operations."""
    factors: Exponential = term_factors(at, hold_back_peak(at, totals), <const Shift*>at.row)
    if at.stage == LAST_STEP:
        totals.greatest = value_of(factors)
    else:
        add_product(totals, REST, factors.mantissa, factors.power)


cdef inline void normaliser_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Shift* shift = <const Shift*>at.row
    x = read(at, INPUT)
    value: Lanes = term(at, x, shift)
    if at.flags & PLAIN_TOTAL:
        add(totals, REST, value)
    else:
        add_but_greatest(totals, value)
    if at.flags & WITH_MOMENT:  # the floor keeps the gap of a masked class finite
        gap: Lanes = offset(at, per_row(at, &shift.peak), shift) - floored(at, x, shift)
        add_product(totals, MOMENT, value, hand_over(at, 2, gap))
    else:
        totals.high = maximum(x, totals.high)
    if at.flags & WITH_DRIFT:  # the clamp replaces the NaN of a class that both inputs mask
        add_product(totals, MOMENT, value, minimum(read(at, SECOND_INPUT) - x, splat(LARGEST)))
    if at.flags & WITH_ARGMAX:
        wins: Mask = x == per_row(at, &shift.peak)
        totals.low = where(wins, minimum(at.position, totals.low), totals.low)
    if at.flags & STORE_TERMS:
        write(at, TERMS, value)


cdef inline void first_nan_step(const Cursor* at, Totals* totals) noexcept nogil:
    x: Lanes = read(at, INPUT)
    totals.low = where(x != x, minimum(at.position, totals.low), totals.low)


cdef void explain_nans(const Tile* tile, Normaliser* rows) noexcept nogil:
    """An infinite logit's term is NaN too, but `rest` is to be NaN only if a logit is.

    As in NumPy, the first NaN is the maximum.
    """
    for group in range(tile.groups):
        row = &rows[group * tile.summary_step]
        if lane_flags((row.rest != row.rest) & live_rows(tile, group)):
            first_nan: Lanes = sweep(tile, group, first_nan_step, NULL, LOW).low
            row.rest = only((row.rest == row.rest) | (first_nan < INF), row.rest)
            row.argmax_offset = where(first_nan < INF, first_nan, row.argmax_offset)


cdef inline void sum_terms(
    const Tile* tile, Index group, Shifts* shifts, Normaliser* rows, int flags
) noexcept nogil:
    rescale: Lanes = splat(1.0 / (1 << MORE_HEADROOM) if flags & PEAK_LAST else 1)
    cdef Step step = rest_step if flags & PEAK_LAST else normaliser_step
    row, shift = &rows[group * tile.summary_step], &shifts.of_group[group]
    totals: Totals = sweep(tile, group, step, shift, flags)
    row.peak, row.rescale = shift.peak if flags & WITH_MOMENT else totals.high, rescale
    if not tile.whole:
        clear_extras(row)
    if flags & PLAIN_TOTAL:
        row.rest = totals.sum[REST]
        return
    row.rest = in_units_of(totals.greatest, totals.sum[REST])
    row.top = totals.greatest * rescale
    if flags & (WITH_MOMENT | WITH_DRIFT):
        moment: Lanes = only(totals.greatest > 0, totals.sum[MOMENT] / totals.greatest)
        row.moment = moment * tile.settings.inverse_temperature
    if flags & WITH_ARGMAX:
        row.argmax_start, row.argmax_offset = splat(tile.start), totals.low


cdef inline void normalise_tile(const Tile* tile, void* found, int flags) noexcept nogil:
    """With PLAIN_TOTAL, `rest` is left as the sum of the stored terms, and `top` is not set.

    A moment is taken about the peak, so that cannot be guessed.
    """
    cdef Normaliser* rows = <Normaliser*>found
    cdef Shifts shifts
    flags |= exp_stages() | PINS | (TWO_SUMS if flags & (WITH_MOMENT | WITH_DRIFT) else ONE_SUM)
    flags |= (0 if flags & PLAIN_TOTAL else GREATEST) | (0 if flags & WITH_MOMENT else HIGH)
    flags |= LOW if flags & WITH_ARGMAX else 0
    flags |= 0 if flags & (STORE_TERMS | WITH_MOMENT) else PEAK_LAST
    shifts.extra = MORE_HEADROOM if flags & PEAK_LAST else 0
    shifts.guessed = not flags & WITH_MOMENT
    while True:
        find_shifts(tile, &shifts, may_guess=shifts.guessed)
        small_untempered = shifts.small and tile.settings.untempered
        if small_untempered:
            each_group(sum_terms, tile, &shifts, rows, flags | SMALL_UNTEMPERED)
        else:
            each_group(sum_terms, tile, &shifts, rows, flags)
        if flags & WITH_ARGMAX or not (flags & PLAIN_TOTAL or small_untempered):
            explain_nans(tile, rows)
        if not shifts.guessed or confirm_guesses(tile, &shifts, rows):
            break
        shifts.guessed = False
    if tile.piece_peak != NULL:
        tile.piece_peak[0] = first_lane(shifts.of_group[0].peak)
    if tile.labels != NULL:
        pick_labels(tile, rows)


cdef inline void pick_label(const Tile* tile, Index group, Normaliser* rows) noexcept nogil:
    rows[group * tile.summary_step].picked = pick(tile, group)


cdef void pick_labels(const Tile* tile, Normaliser* rows) noexcept nogil:
    each_group(pick_label, tile, rows)


cdef void find_normalisers(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    normalise_tile(tile, rows, PREFETCH_INPUT)


cdef void find_and_store_terms(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    """For kernels that go on to call term_again."""
    if tile.whole or tile.piece_peak != NULL:
        normalise_tile(tile, rows, STORE_TERMS | PREFETCH_INPUT | PREFETCH_OUTPUT)
    else:
        find_normalisers(tile, NULL, rows)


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


cdef void find_moments_and_terms(const Tile* tile, const void* unused, void* rows) noexcept nogil:
    if tile.whole or tile.piece_peak != NULL:
        normalise_tile(tile, rows, WITH_MOMENT | STORE_TERMS | PREFETCH_INPUT | PREFETCH_OUTPUT)
    else:
        find_moments(tile, NULL, rows)
