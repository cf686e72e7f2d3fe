# The sum of exp(x / T) over a row, on which everything computed from logits stands.
#
# The sum is kept as exp(peak / T) (1 + rest). With the winner's term out of `rest`, log1p(rest)
# and 1 - p stay accurate however confident the row is.

from fastinfo._native.job.job cimport *
from fastinfo._native.loop.step cimport *
from fastinfo._native.loop.sweep cimport *
from fastinfo._native.loop.types cimport *
from fastinfo._native.maths.elementary cimport (
    EXP_ROUNDER, Exponential, RELATIVE, ROUNDER, TEMPERED, exp_floor, floored_exp, log1p, or_nan,
    power_of_two, shifted_exp, subtraction_error, value_of,
)
from fastinfo._native.simd.lanes cimport *


cdef enum:
    # The sums:
    REST = 0
    MOMENT = 1

    HEADROOM = 8  # the winner's term is near 2^8, so that terms 2^-126 times as large survive
    LARGE_PEAK = 3000  # in octaves: over twice the exponent's range, and short of 4096

    # Flags for sweeps. What to find besides the sum:
    STORE_TERMS = OWN_FLAG  # leave each term in TERMS
    WITH_MOMENT = OWN_FLAG << 1
    WITH_DRIFT = OWN_FLAG << 2  # `moment` weights the second input less x, instead of peak - x
    WITH_ARGMAX = OWN_FLAG << 3
    PLAIN_TOTAL = OWN_FLAG << 4  # the winner's term stays in the sum
    # Where terms come from:
    SMALL_UNTEMPERED = OWN_FLAG << 5  # T is 1 and no peak is large, which saves three operations
    TERMS_STORED = OWN_FLAG << 6
    TERMS_IN_OUTPUT = OWN_FLAG << 7  # OUTPUT holds them, shifted for this piece's peak

cdef struct Normaliser:
    Lanes peak
    Lanes rest  # the sum of exp((x - peak) / T) over all classes but one winner; NaN if an x is
    Lanes top  # the winner's `term`, in whose units the others are
    Lanes rescale  # a power of two, from the terms that were stored to those units
    Lanes moment  # the sum of exp((x - peak) / T) (peak - x) / T
    Lanes picked  # x at the label
    Lanes argmax_start, argmax_offset  # each is exact in a float; their sum need not be

# How a row's terms are kept from overflowing. The functions below pin these in slots 0 to 3.
cdef struct Shift:
    Lanes peak, base, rounder, floor, rescale


cdef inline Shift shift_with_headroom(
    Lanes peak, const Settings* settings, int headroom
) noexcept nogil:
    """Subtracting a small peak would round, so the exponent is shifted instead.

    A large peak is within a factor 2 of every x that matters, and then subtracting it is exact.
    """
    octaves: Lanes = peak * settings.rate
    small: Mask = magnitude(octaves) < LARGE_PEAK
    base: Lanes = only(~small, maximum(minimum(peak, splat(LARGEST)), splat(-LARGEST)))
    rounder: Lanes = splat(EXP_ROUNDER + headroom) - only(small, (octaves + ROUNDER) - ROUNDER)
    return Shift(peak, base, rounder, floor=exp_floor(rounder, settings), rescale=splat(1))


cdef inline Shift shift_for(Lanes peak, const Settings* settings) noexcept nogil:
    return shift_with_headroom(peak, settings, HEADROOM)


cdef inline Lanes offset(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    return x if at.flags & SMALL_UNTEMPERED else x - pinned(at, 0, &shift.base)


cdef inline Lanes floored(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    return maximum(pinned(at, 1, &shift.floor), offset(at, x, shift))


cdef inline Exponential term_factors(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    return shifted_exp(
        at, floored(at, x, shift), pinned(at, 2, &shift.rounder), &at.tile.settings,
        RELATIVE if at.flags & SMALL_UNTEMPERED else TEMPERED,
    )


cdef inline Lanes term(const Cursor* at, Lanes x, const Shift* shift) noexcept nogil:
    """exp(x / T), times a factor that is the same throughout the row."""
    return value_of(term_factors(at, x, shift))


cdef inline Lanes top_term(const Shift* shift, const Settings* settings, int flags) noexcept nogil:
    if flags & SMALL_UNTEMPERED:
        return value_of(shifted_exp(NULL, shift.peak, shift.rounder, settings, RELATIVE))
    return floored_exp(shift.peak - shift.base, shift.rounder, settings, TEMPERED)


cdef inline void prepare_terms(
    const Batch* batch, const Normaliser* row, Shift* shift
) noexcept nogil:
    """Set the shift that term_again needs."""
    if batch.whole:
        shift.rescale = row.rescale
    else:
        shift[0] = shift_for(row.peak, &batch.settings)


cdef inline Lanes term_again(
    const Cursor* at, int k, int buffer, const Shift* shift
) noexcept nogil:
    """Operand k's term in a later pass. It is computed again only if it had nowhere to wait."""
    if at.flags & TERMS_IN_OUTPUT:
        return read(at, OUTPUT) * at.tile.term_rescale
    if at.flags & TERMS_STORED or not at.flags & SMALL_UNTEMPERED and at.tile.whole:
        return read(at, buffer) * pinned(at, 3, &shift.rescale)
    return term(at, read(at, k), shift)


cdef inline Lanes probability_again(
    const Cursor* at, int k, int buffer, const Shift* shift, const Lanes* inverse_total
) noexcept nogil:
    """term_again times a factor that is near the inverse of the total, in one multiplication."""
    if at.flags & TERMS_STORED:
        return read(at, buffer) * (per_row(at, &shift.rescale) * per_row(at, inverse_total))
    return term_again(at, k, buffer, shift) * per_row(at, inverse_total)


cdef inline Totals sweep_again(
    const Tile* tile, Index group, Step step, const void* row, int flags, Mask large
) noexcept nogil:
    """Sweep with a step that calls term_again. `large` marks the rows whose shift has a base."""
    if tile.whole:
        return sweep_quickly(tile, group, step, row, flags & ~PREFETCH_ALL | TERMS_STORED)
    if tile.settings.untempered and not lane_flags(large & live_rows(tile, group)):
        return sweep(tile, group, step, row, flags & ~QUICK | SMALL_UNTEMPERED)
    return sweep(tile, group, step, row, flags & ~QUICK)


cdef inline void write_from_terms(
    const Tile* tile, Index group, Step step, const void* row, int flags, const Shift* shift
) noexcept nogil:
    """sweep_again for one operand, whose terms may be waiting in the output.

    Between two shifts that have no base lies a power of two, so the bits are the same either way.
    """
    cdef Tile piece
    cdef Shift own
    if tile.piece_peak != NULL:
        own = shift_for(splat(tile.piece_peak[0]), &tile.settings)
        octaves: Lanes = shift.rounder - own.rounder
        if lane_flags((own.base == 0) & (shift.base == 0) & (octaves > -EXPONENT_BIAS)) & 1:
            copy_tile_fields(&piece, tile)
            piece.across, piece.term_rescale = False, first_lane(power_of_two(octaves))
            sweep_quickly(&piece, group, step, row, flags & ~PREFETCH_INPUT | TERMS_IN_OUTPUT)
            return
    sweep_again(tile, group, step, row, flags, shift.base != 0)


cdef inline Mask is_distribution(const Normaliser* row) noexcept nogil:
    return is_finite(row.peak) & (row.rest == row.rest)


cdef inline Lanes log_total(const Normaliser* row) noexcept nogil:
    """Minus the winner's log-probability; NaN if the row defines no distribution."""
    return or_nan(is_finite(row.peak), log1p(row.rest))


cdef inline Lanes total_of_terms(const Normaliser* row) noexcept nogil:
    return or_nan(is_finite(row.peak), mul_add(row.rest, row.top, row.top))


cdef inline Lanes entropy_of(const Normaliser* row) noexcept nogil:
    return log_total(row) + row.moment / (row.rest + 1)


cdef inline Lanes in_units_of(Lanes top, Lanes total) noexcept nogil:
    """A row without a finite logit has a top of 0, and a total of 0 too."""
    return total / maximum(splat(SMALLEST_NORMAL), top)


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
    factor: Lanes = floored_exp(-gap, splat(EXP_ROUNDER), settings, TEMPERED)
    return mul_add(factor, error * -settings.inverse_temperature, factor)


cdef inline void clear_extras(Normaliser* row) noexcept nogil:
    """Merging reads these, whether or not the kernel wants them."""
    row.moment = row.picked = row.argmax_start = row.argmax_offset = splat(0)


cdef inline Lanes label_loss(const Normaliser* row, const Settings* settings) noexcept nogil:
    return mul_add(row.peak - row.picked, splat(settings.inverse_temperature), log_total(row))
