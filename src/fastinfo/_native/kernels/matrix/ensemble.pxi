# An ensemble's uncertainty. A matrix's lines are its members' logits.
#
# With r the mean of the members' p and u = log r - log p, the disagreement is the mean over members
# of sum(p (e^u - 1 - u)), whose terms are never negative. u comes from exact differences of logits.
# What rounding does to r and to each member's normaliser adds known squares, which are taken off.
# The total entropy is the disagreement plus the mean entropy, so nothing cancels.
#
# Probabilities are in units of the first member's largest, so log p = x - peak - offset, where the
# offset is small for a member that is like the first.

from fastinfo._native.maths.elementary cimport (
    EXP_EXCESS, Sum, add_octaves, add_to, empty_sum, exp_of_non_positive, log_ratio, or_nan,
    subtraction_error, twice_atanh,
)
from fastinfo._native.maths.normaliser cimport (
    Normaliser, Shift, TERMS_STORED, entropy_of, shift_for, sweep_again, term_again, total_of_terms,
)
from fastinfo._native.maths.terms cimport (
    DIVERGENCE, IMBALANCE, Ratio, excess_of, reduce_ratio, without_excess,
)

cdef enum:
    FEW_MEMBERS = 12  # a plain sum of this many is within 6 EPSILON

cdef struct Members:
    Shift shift
    Lanes scale  # from terms to p
    Lanes offset
    Lanes residual  # the sum of r - p over classes

cdef struct Mixture:
    Sum mass  # of p over members; from pivot_step on, r and the sum of r - p over members
    Lanes log_high, log_low  # their sum is log r

cdef struct Ensemble:
    Members members  # the group being swept
    Mixture* mixture  # by vector
    real count, inverse_count  # of members


cdef void normalise_members(
    Matrix* matrix, Index band, Index first, Index end, Normaliser* found
) noexcept nogil:
    """Merge the strips by halves, as process_pieces does."""
    cdef Normaliser* later = found + min(matrix.stack.band_groups, matrix.stack.groups)
    cdef Index middle = (first + end) // 2
    if end - first > 1:
        normalise_members(matrix, band, first, middle, found)
        if not gives_up(matrix):
            normalise_members(matrix, band, middle, end, later)
            for group in range(matrix.tile.groups):
                merge_normalisers(&found[group], &later[group], &matrix.tile.settings)
    else:
        find_moments_and_terms(open_band(matrix, band, first), NULL, found)


cdef inline Lanes member_mass(const Cursor* at) noexcept nogil:
    cdef const Members* members = &(<const Ensemble*>at.row).members
    return term_again(at, LOGITS, TERMS, &members.shift) * per_row(at, &members.scale)


cdef inline Sum member_log(const Cursor* at) noexcept nogil:
    """log p, as a sum of two parts."""
    cdef const Members* members = &(<const Ensemble*>at.row).members
    x, peak = read(at, LOGITS), per_row(at, &members.shift.peak)
    high: Lanes = x - peak
    return Sum(high, subtraction_error(x, peak, high) - per_row(at, &members.offset))


cdef inline void mixing_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Ensemble* ensemble = <const Ensemble*>at.row
    value: Lanes = term_again(at, LOGITS, TERMS, &ensemble.members.shift)
    if not at.flags & TERMS_STORED:
        write(at, TERMS, value)
    mass, scale = &ensemble.mixture[at.vector].mass, per_row(at, &ensemble.members.scale)
    if ensemble.count > FEW_MEMBERS:
        add_to(mass, value * scale)
    else:
        mass.value = mul_add(value, scale, mass.value)


cdef inline void pivot_step(const Cursor* at, Totals* totals) noexcept nogil:
    """Find r and its logarithm, which near the first member's is an offset from that one."""
    cdef const Ensemble* ensemble = <const Ensemble*>at.row
    cdef Mixture* mixture = &ensemble.mixture[at.vector]
    total: Lanes = mixture.mass.value
    all_like_first: Lanes = member_mass(at) * ensemble.count
    near: Mask = (total < all_like_first * 4) & (all_like_first < total * 4)
    same: Mask = magnitude(total - all_like_first) < total * (8 * EPSILON)
    reference: Lanes = where(near, all_like_first, splat(ensemble.count))
    logarithm: Lanes = only(~same, log_ratio(total, reference))
    first: Sum = member_log(at)
    mixture.log_high = where(near, first.value, logarithm)
    mixture.log_low = only(near, first.error + logarithm)
    # Far from it, r is taken back from its rounded logarithm, so that the two agree.
    r: Lanes = where(
        near, total * ensemble.inverse_count, exp_of_non_positive(logarithm, &at.tile.settings)
    )
    mixture.mass = Sum(only(total > 0, r), splat(0))


cdef inline void disagreement_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef Mixture* mixture = &(<const Ensemble*>at.row).mixture[at.vector]
    p, own = member_mass(at), member_log(at)
    u: Lanes = (mixture.log_high - own.value) + (mixture.log_low - own.error)
    u = minimum(u, splat(LARGEST))  # replaces a masked class's NaN
    drift: Lanes = p * u
    close: Mask = magnitude(u) < 0.5
    series: Lanes = polynomial(u, EXP_EXCESS) * u * drift
    gap: Lanes = mixture.mass.value - p
    difference: Lanes = where(close, drift + series, gap)
    add(totals, DIVERGENCE, where(close, series, gap - drift))
    add(totals, IMBALANCE, difference)
    mixture.mass.error = mixture.mass.error + difference


cdef inline void mixture_excess_step(const Cursor* at, Totals* totals) noexcept nogil:
    cdef const Sum* mass = &(<const Ensemble*>at.row).mixture[at.vector].mass
    add(totals, DIVERGENCE, excess_of(mass.error, mass.value))


cdef Lanes describe_members(Matrix* matrix, Lanes* unit) noexcept nogil:
    """Fill in the Members, set `unit` to a member's total mass, and return the summed entropy."""
    cdef Normaliser* found = <Normaliser*>matrix.tile.spare
    cdef Members* members
    cdef const Normaliser* own
    entropies: Sum = empty_sum()
    first_rest: Lanes = splat(0)
    for band in range(matrix.stack.bands):
        if band and gives_up(matrix):
            break
        normalise_members(matrix, band, 0, matrix.stack.strips, found)
        if band == 0:
            first_rest = of_first_line(matrix, found[0].rest)
            unit[0] = first_rest + 1
        for group in range(matrix.tile.groups):
            own, members = &found[group], <Members*>matrix.by_group + matrix.first_group + group
            ratio: Ratio = reduce_ratio(own.rest + 1, unit[0], own.rest - first_rest)
            members.shift = shift_for(own.peak, &matrix.tile.settings)
            members.scale = unit[0] / total_of_terms(own)
            members.offset = add_octaves(ratio.k, twice_atanh(ratio.s))
            members.residual = splat(0)
            add_to(&entropies, of_real_lines(matrix, matrix.first_group + group, entropy_of(own)))
    return over_lines(matrix, entropies.value)


cdef inline Tile* open_mixed_band(Matrix* matrix, Index band, Index strip) noexcept nogil:
    """After mixing, a strip of only one band still has its terms in the buffer."""
    cdef Tile* tile = open_band(matrix, band, strip)
    tile.whole |= matrix.stack.bands == 1
    return tile


cdef Lanes compare_strip(Matrix* matrix, Index strip, Sum* divergence) noexcept nogil:
    """Add these classes' terms to `divergence`, and return the excess from rounding their r."""
    cdef const Stack* stack = matrix.stack
    cdef Members* members = <Members*>matrix.by_group
    cdef const Tile* tile
    cdef Ensemble ensemble
    ensemble.mixture = <Mixture*>by_position(matrix)
    ensemble.count, ensemble.inverse_count = stack.lines, 1.0 / stack.lines
    for vector in range(strip_vectors(stack)):
        ensemble.mixture[vector].mass = empty_sum()
    for band in range(stack.bands):
        tile = open_band(matrix, band, strip)
        for group in range(tile.groups):
            ensemble.members = members[matrix.first_group + group]
            sweep_again(
                tile, group, mixing_step, &ensemble, 0, ensemble.members.shift.base != 0
            )
    open_mixed_band(matrix, 0, strip)
    ensemble.members = members[0]
    over_positions(matrix, pivot_step, &ensemble)
    for band in range(stack.bands):
        tile = open_mixed_band(matrix, band, strip)
        for group in range(tile.groups):
            number = matrix.first_group + group
            ensemble.members = members[number]
            if tile.whole:
                totals: Totals = sweep(
                    tile, group, disagreement_step, &ensemble,
                    TWO_SUMS | PREFETCH_INPUT | TERMS_STORED
                )
            else:
                totals = sweep(tile, group, disagreement_step, &ensemble, TWO_SUMS | PREFETCH_INPUT)
            add_to(divergence, of_real_lines(matrix, number, totals.sum[DIVERGENCE]))
            members[number].residual = members[number].residual + totals.sum[IMBALANCE]
    return over_positions(matrix, mixture_excess_step, &ensemble) * ensemble.inverse_count


cdef void measure_ensemble(Matrix* matrix, Lanes* results) noexcept nogil:
    cdef const Stack* stack = matrix.stack
    cdef real scale = matrix.tile.settings.scale / stack.lines
    unit: Lanes = splat(1)
    expected: Lanes = describe_members(matrix, &unit) * scale
    divergence: Sum = empty_sum()
    excess: Lanes = splat(0)
    for strip in range(stack.strips):
        if gives_up(matrix):
            return
        excess = excess + compare_strip(matrix, strip, &divergence)
    # What all members' residuals have in common is already in the classes' excess.
    residuals: Lanes = splat(0)
    squares: Lanes = splat(0)
    for group in range(stack.groups):
        residual: Lanes = of_real_lines(matrix, group, (<Members*>matrix.by_group)[group].residual)
        residuals, squares = residuals + residual, mul_add(residual, residual, squares)
    residuals = over_lines(matrix, residuals)
    spread: Lanes = over_lines(matrix, squares) - residuals * residuals / <real>stack.lines
    excess = maximum((excess + spread / unit) * 0.5, splat(0))
    total: Lanes = without_excess(over_lines(matrix, divergence.value), excess)
    disagreement: Lanes = or_nan(expected == expected, total / unit * scale)
    results[0], results[1], results[2] = expected + disagreement, expected, disagreement


cdef void ensemble_uncertainty(void* run) noexcept nogil:
    measure_stack(<Run*>run, measure_ensemble, sizeof(Members))


register(
    "ensemble_uncertainty", ensemble_uncertainty, contract(results=3, cost=3, on_matrices=True)
)
