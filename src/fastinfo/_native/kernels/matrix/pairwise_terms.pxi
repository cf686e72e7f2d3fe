# The mathematics of divergence matrices, for one run of classes.
#
# A panel holds WIDTH rows, one in each lane, as planes of one vector per class. Rows are scaled to
# a total of 2^WORKING_EXPONENT by a factor that is exact to twice the precision.

cdef extern from "maths/coefficients.h":
    const real* JS_NEAR
    const real* JS_FAR

cdef extern from *:
    const real UNSUPPORTED_MARK "(lanes::SINGLE ? 0x1p100 : 0x1p920)"  # far above any finite KL
    enum:
        BLOCK_ROWS "(lanes::WIDTH < 4 ? lanes::WIDTH : 4)"  # rows of p summed at once

cdef enum:
    RUN = 64  # classes in a panel
    CHAIN = 32  # terms summed plainly: equal ones all round the same way

    # Planes:
    HEAD = 0  # the scaled probability is HEAD + TAIL
    TAIL = RUN
    OCTAVES = 2 * RUN  # its logarithm is OCTAVES log 2 + FRACTION
    FRACTION = 3 * RUN

cdef enum Method:
    KL_BY_TERMS
    JS_BY_TERMS

# One panel of p against some of q. The sums for p's rows are `pitch` reals apart.
cdef struct Panels:
    const Lanes* p
    const Lanes* q
    Index rows, count, size  # of p; of q's panels; vectors in each of those
    Index classes
    real* sums
    Index pitch
    bint adds  # to the sums, rather than starting them


cdef inline Index planes_of(Method method) noexcept nogil:
    return 4 if method == JS_BY_TERMS else 2


cdef inline void split_panel(Lanes* panel, Index classes, Sum factor, Method method) noexcept nogil:
    """Turn a panel of counts into planes."""
    for c in range(classes):
        x: Lanes = panel[c]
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


cdef void sum_pair_terms(const Panels* panels, Index first, Method method) noexcept nogil:
    for panel in range(first, panels.count):
        for block in range(ceil_div(panels.rows, BLOCK_ROWS)):
            for chain in range(ceil_div(panels.classes, CHAIN)):
                if method == KL_BY_TERMS:
                    sum_chain(panels, block * BLOCK_ROWS, panel, chain * CHAIN, KL_BY_TERMS)
                else:
                    sum_chain(panels, block * BLOCK_ROWS, panel, chain * CHAIN, JS_BY_TERMS)
