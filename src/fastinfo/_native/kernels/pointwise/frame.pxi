# What all pointwise kernels share. Each one is a step and a row that registers it.
#
# A step that calls `check` has the call refused if a value is outside the options' valid range.

cdef extern from "loop/specialise.h":
    Visit for_each_element "SPECIALISE"(
        void (*driver)(Step, int, const Tile*, const void*, void*) noexcept nogil, Step, int
    )

cdef enum:
    CHECKED = HIGH | LOW  # flags for a step that calls `check`
    UNWEIGHTED_SUM = OWN_FLAG  # every weight is 1, and only the sum of the losses is wanted


cdef inline void check(Totals* totals, Lanes value) noexcept nogil:
    """NaN passes."""
    totals.high, totals.low = maximum(value, totals.high), minimum(value, totals.low)


cdef inline void check_weighted(const Cursor* at, Totals* totals, Lanes value) noexcept nogil:
    """An element of weight 0 may hold anything."""
    if not at.flags & UNWEIGHTED_SUM:
        value = or_nan(read(at, ELEMENT_WEIGHT) != 0, value)
    check(totals, value)


cdef inline void record_loss(
    const Cursor* at, Totals* totals, Lanes loss, Lanes gradient
) noexcept nogil:
    """Weight, sum and write. A second sum, scaled down, stands in if the first overflows."""
    if at.flags & UNWEIGHTED_SUM:
        gradient = gradient * at.tile.settings.scale
    else:
        weight: Lanes = read(at, ELEMENT_WEIGHT)
        loss = weighted(weight, loss)
        gradient = only(weight != 0, gradient * (weight * at.tile.settings.scale))
        if present(at, LOSSES):
            write(at, LOSSES, loss)
    totals.sum[0] = totals.sum[0] + loss
    totals.sum[1] = mul_add(loss, splat(1.0 / OVERFLOW_GUARD), totals.sum[1])
    if present(at, GRADIENT):
        write(at, GRADIENT, gradient)


cdef inline void sweep_loss(
    Step step, int flags, const Tile* tile, const void* rows, void* found
) noexcept nogil:
    cdef Totals* totals = <Totals*>found
    cdef bint unweighted = is_uniform(tile, ELEMENT_WEIGHT) and (
        tile.stream[ELEMENT_WEIGHT].data[0] == 1
    )
    flags |= TWO_SUMS | AHEAD_X | AHEAD_Y
    for group in range(tile.groups):
        if unweighted and tile.stream[LOSSES].data == NULL:
            totals[group] = sweep(tile, group, step, rows, flags | UNWEIGHTED_SUM)
        else:
            totals[group] = sweep(tile, group, step, rows, flags)


cdef void sum_elements(Batch* batch, Totals* found) noexcept nogil:
    """The sum is result 0 + OVERFLOW_GUARD * result 1, or just the first if that is all it has."""
    cdef const Kernel* kernel = batch.plan.job.kernel
    summarise(batch, <Visit>kernel.tile_function, NULL, found, sizeof(Totals), merge_totals, True)
    for group in range(batch.groups):
        fits: Mask = is_finite(found[group].sum[0]) if kernel.results == 2 else first_lanes(WIDTH)
        batch.results[0][group] = only(fits, found[group].sum[0])
        batch.results[1][group] = only(~fits, found[group].sum[1])


cdef void pointwise(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Totals found[MAX_GROUPS]
    sum_elements(batch, found)
    for group in range(batch.groups):
        refuse_out_of_range(batch, group, &found[group])


cdef void pointwise_on_probabilities(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    cdef Totals found[MAX_GROUPS]
    sum_elements(batch, found)
    for group in range(batch.groups):
        refuse_negative(batch, group, found[group].low)


cdef int register_function(name, Visit function, double cost=1) except -1:
    """Register a function that writes one output for each element."""
    return register(name, pointwise, contract(outputs=1, cost=cost), function)


cdef int register_loss(name, Visit loss, double cost=1) except -1:
    """Register a loss, and its twin `name_and_grad`."""
    register(name, pointwise, contract(results=2, cost=cost), loss)
    return register(
        f"{name}_and_grad", pointwise, contract(outputs=1, results=2, cost=cost + 0.3), loss
    )
