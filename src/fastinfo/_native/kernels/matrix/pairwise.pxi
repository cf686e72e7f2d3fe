# The mathematics of divergence matrices, for one stretch of classes at a time.
#
# A panel is prepared as planes of one vector per class. Rows are scaled to a total of
# 2^WORKING_EXPONENT by a factor that is exact to twice the precision.

from fastinfo._native.maths.elementary cimport (
    EXPONENT_UNIT, LN2, Sum, add_exactly, add_to, empty_sum, octaves_above_one, or_nan,
    power_of_two, twice_atanh,
)
from fastinfo._native.maths.terms cimport (
    WORKING_EXPONENT, above_zero, divergence_term, with_pseudocount,
)

cdef extern from "maths/coefficients.h":
    const real* JS_NEAR
    const real* JS_FAR

cdef extern from *:
    const real UNSUPPORTED_MARK "(lanes::SINGLE ? 0x1p100 : 0x1p920)"  # far above any finite KL
    enum:
        BLOCK_ROWS "(lanes::WIDTH < 4 ? lanes::WIDTH : 4)"  # rows of p summed at once

cdef enum:
    CHAIN = 32  # terms summed plainly: equal ones all round the same way

    # Planes:
    HEAD = 0  # the scaled probability is HEAD + TAIL
    TAIL = STRETCH
    OCTAVES = 2 * STRETCH  # its logarithm is OCTAVES log 2 + FRACTION
    FRACTION = 3 * STRETCH

cdef enum Method:
    KL_BY_TERMS
    JS_BY_TERMS

cdef extern from * nogil:
    """
    #define split_by(method) SPECIALISE(split_panel, method)
    #define sum_by(method) SPECIALISE(sum_pair_terms, method)
    #define finish_by(method) SPECIALISE(finish_row, method)
    """
    PreparePanel split_by(Method method)
    AddTerms sum_by(Method method)
    FinishRow finish_by(Method method)


cdef inline Lanes smoothed(const Pairwise* pairwise, Lanes count) noexcept nogil:
    return with_pseudocount(count, &pairwise.run.settings) if pairwise.run.job.prepares else count


cdef void find_factors(
    const Pairwise* pairwise, const Side* side, Index panel, Lanes* counts
) noexcept nogil:
    """2^WORKING_EXPONENT over each row's total, to twice the precision; NaN if out of range."""
    total: Sum = empty_sum()
    lowest, highest = splat(0), splat(0)
    not_finite: Lanes = splat(0)  # becomes NaN
    for stretch in range(pairwise.stretches):
        if stretch % 1024 == 1023 and must_stop(pairwise.run):
            break
        stage_panel(pairwise, side, panel, stretch, counts)
        part: Sum = Sum(total.error, splat(0))
        for c in range(stretch_length(pairwise, stretch)):
            count: Lanes = smoothed(pairwise, counts[c])
            add_exactly(&part, count)
            lowest, highest = minimum(count, lowest), maximum(count, highest)
            not_finite = mul_add(count, splat(0), not_finite)
        total.error = part.error
        add_exactly(&total, part.value)
    if lane_flags(lowest < 0):
        pairwise.run.outcome.store(NEGATIVE_INPUT)
    mass: Lanes = power_of_two(splat(WORKING_EXPONENT))
    in_range: Mask = (total.value > 2.0 ** -40) & (total.value < 2.0 ** 50)
    factor: Lanes = or_nan(in_range, mass / total.value)
    shortfall: Lanes = mul_add(-factor, total.error, exact_mul_add(-factor, total.value, mass))
    undefined: Lanes = where(highest > 0, not_finite, splat(1))
    side.surveys[panel] = Survey(factor, shortfall / total.value, undefined)


cdef inline void split_panel "split_panel"(
    Method method, const Pairwise* pairwise, const Side* side, Index number, Index stretch,
    Lanes* panel,
) noexcept nogil:
    """Turn a panel of counts into planes."""
    cdef Sum factor = Sum(side.surveys[number].factor, side.surveys[number].factor_error)
    cdef Index classes = stretch_length(pairwise, stretch)
    stage_panel(pairwise, side, number, stretch, panel)
    for c in range(classes):
        x: Lanes = smoothed(pairwise, panel[c])
        high: Lanes = above_zero(x, factor.value)
        panel[HEAD + c] = high
        panel[TAIL + c] = mul_add(x, factor.error, exact_mul_add(x, factor.value, -high))
        if method == JS_BY_TERMS:
            k: Bits = octaves_above_one(high)
            mantissa: Lanes = from_bits(bits_of(high) - k)
            panel[OCTAVES + c] = signed_value(k) * <real>(1.0 / EXPONENT_UNIT)
            panel[FRACTION + c] = twice_atanh((mantissa - 1) / (mantissa + 1))


cdef inline Lanes of_row(const Lanes* p, Index row, Index vector) noexcept nogil:
    return splat((<const real*>p)[vector * WIDTH + row])


cdef inline Lanes scaled_difference(const Lanes* p, Index row, const Lanes* q) noexcept nogil:
    return (of_row(p, row, HEAD) - q[HEAD]) + (of_row(p, row, TAIL) - q[TAIL])


cdef inline Lanes kl_term(const Lanes* p, Index row, const Lanes* q) noexcept nogil:
    own: Lanes = of_row(p, row, HEAD)
    floor: Lanes = above_zero(splat(0), splat(0))
    unsupported: Mask = (q[HEAD] == floor) & (own > floor)
    divergence: Lanes = divergence_term(own, q[HEAD], scaled_difference(p, row, q))
    return where(unsupported, splat(UNSUPPORTED_MARK), divergence)


cdef inline Lanes js_term(const Lanes* p, Index row, const Lanes* q) noexcept nogil:
    """p log(2p / s) + q log(2q / s) with s = p + q, from one division: d = |p - q| / s.

    It is s d^2 P(d^2) for small d, and otherwise s log(1 + d) - min(p, q) |log p - log q|.
    """
    own: Lanes = of_row(p, row, HEAD)
    total: Lanes = own + q[HEAD]
    gap: Lanes = magnitude(scaled_difference(p, row, q))
    d: Lanes = gap / total
    log_gap: Lanes = mul_add(
        of_row(p, row, OCTAVES) - q[OCTAVES], splat(LN2), of_row(p, row, FRACTION) - q[FRACTION]
    )
    far: Lanes = mul_add(-minimum(own, q[HEAD]), magnitude(log_gap), total * polynomial(d, JS_FAR))
    return where(d < 0.5, gap * d * polynomial(d * d, JS_NEAR), far)


cdef inline void sum_chain(
    const Panels* panels, Index row, Index panel, Index start, Method method
) noexcept nogil:
    """One chain of classes, for BLOCK_ROWS rows of p and one of q's panels."""
    cdef Lanes sums[BLOCK_ROWS]
    cdef const Lanes* p = panels.p
    cdef const Lanes* q = panels.q + panel * panels.size
    cdef real* to = panels.sums + row * panels.pitch + panel * WIDTH
    cdef int i
    for i in range(BLOCK_ROWS):
        sums[i] = splat(0)
    for c in range(start, min(start + CHAIN, panels.classes)):
        for i in range(BLOCK_ROWS):
            if method == KL_BY_TERMS:
                sums[i] = sums[i] + kl_term(p + c, row + i, q + c)
            else:
                sums[i] = sums[i] + js_term(p + c, row + i, q + c)
    for i in range(BLOCK_ROWS):
        if panels.adds or start > 0:
            sums[i] = sums[i] + load(to + i * panels.pitch)
        store(to + i * panels.pitch, sums[i])


cdef inline void sum_pair_terms "sum_pair_terms"(
    Method method, const Panels* panels, Index first
) noexcept nogil:
    for panel in range(first, panels.count):
        for block in range(ceil_div(panels.rows, BLOCK_ROWS)):
            for chain in range(ceil_div(panels.classes, CHAIN)):
                sum_chain(panels, block * BLOCK_ROWS, panel, chain * CHAIN, method)


cdef void carry_sums(
    const Panels* panels, Index first, real* carried, Index stretch, bint last
) noexcept nogil:
    """Move a long row's plain sums into `carried`, leaving what that rounds off; at last, back."""
    for i in range(panels.rows):
        for panel in range(first, panels.count):
            at = i * panels.pitch + panel * WIDTH
            total: Sum = empty_sum()
            if stretch >= PLAIN_STRETCHES:
                total.value = load(carried + at)
            add_to(&total, load(panels.sums + at))
            store(carried + at, total.value)
            store(panels.sums + at, total.value if last else total.error)


cdef inline bint finish_row "finish_row"(
    Method method, const PairTile* tile, Index first, real* values
) noexcept nogil:
    """Turn sums into divergences, and say if one is NaN."""
    cdef Index panels = ceil_div(tile.columns, WIDTH)
    mass: Lanes = power_of_two(splat(WORKING_EXPONENT))
    scale: Lanes = splat(tile.pairwise.run.settings.scale)
    inverse_mass: Lanes = splat(0.5 if method == JS_BY_TERMS else 1) / mass
    missing: Mask = first_lanes(0)
    inside: Mask = first_lanes(WIDTH)
    for panel in range(first, panels):
        total: Lanes = load(values + panel * WIDTH)
        value: Lanes = total * inverse_mass
        # Below this is only the factors' rounding: the rows are proportional.
        value = only(not_below(value, splat(256 * EPSILON * EPSILON * EPSILON * EPSILON)), value)
        if method == JS_BY_TERMS:
            value = minimum(splat(LN2), value)
        else:
            value = where(total > UNSUPPORTED_MARK / 2, splat(INF), value)
        if panel == panels - 1:
            inside = first_lanes(tile.columns - panel * WIDTH)
        missing = missing | ((value != value) & inside)
        store(values + panel * WIDTH, value * scale)
    return lane_flags(missing) != 0


cdef void pairwise_kl(void* run) noexcept nogil:
    traverse_pairs(<Run*>run, PairMeasure(
        planes=2, symmetric=False, survey=find_factors, carry=carry_sums,
        prepare=split_by(KL_BY_TERMS), add_terms=sum_by(KL_BY_TERMS), finish=finish_by(KL_BY_TERMS),
    ))


cdef void pairwise_js(void* run) noexcept nogil:
    traverse_pairs(<Run*>run, PairMeasure(
        planes=4, symmetric=True, survey=find_factors, carry=carry_sums,
        prepare=split_by(JS_BY_TERMS), add_terms=sum_by(JS_BY_TERMS), finish=finish_by(JS_BY_TERMS),
    ))


register("pairwise_kl", pairwise_kl, contract(results=1, cost=1.5, on_matrices=True))
register("pairwise_js", pairwise_js, contract(results=1, cost=1.5, on_matrices=True))
