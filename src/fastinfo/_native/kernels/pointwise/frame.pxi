# What all pointwise kernels share. Each one is a step and a row that registers it.
#
# A step that gives a value to `take_in` has the call refused if that is outside the options'
# valid range.

from fastinfo._native.maths.elementary cimport or_nan, weighted

cdef extern from *:
    """
    #define loss_with(step, flags) SPECIALISE(sweep_loss, step, flags)
    """
    TileFunction loss_with(Step step, int flags)  # sweep_with, for a step that calls record_loss

cdef enum:
    TOTAL = 0  # the sums
    GUARDED_TOTAL = 1

    CHECKED = HIGH | LOW  # flags for a step that checks a value
    UNWEIGHTED_SUM = OWN_FLAG  # every weight is 1, and only the sum of the losses is wanted


cdef inline void check_weighted(const Cursor* at, Totals* totals, Lanes value) noexcept nogil:
    """An element of weight 0 may hold anything."""
    if not at.flags & UNWEIGHTED_SUM:
        value = or_nan(read(at, ELEMENT_WEIGHT) != 0, value)
    take_in(totals, value)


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
    add(totals, TOTAL, loss)
    add_product(totals, GUARDED_TOTAL, loss, splat(1.0 / OVERFLOW_GUARD))
    if present(at, GRADIENT):
        write(at, GRADIENT, gradient)


cdef inline void sweep_loss "sweep_loss"(
    Step step, int flags, const Tile* tile, const void* rows, void* found
) noexcept nogil:
    cdef Totals* totals = <Totals*>found
    cdef bint unweighted = is_uniform(tile, ELEMENT_WEIGHT) and (
        tile.stream[ELEMENT_WEIGHT].data[0] == 1
    )
    flags |= TWO_SUMS | PREFETCH_INPUTS
    for group in range(tile.groups):
        if unweighted and tile.stream[LOSSES].data == NULL:
            totals[group] = sweep(tile, group, step, rows, flags | UNWEIGHTED_SUM)
        else:
            totals[group] = sweep(tile, group, step, rows, flags)


cdef Totals* sum_elements(Batch* batch) noexcept nogil:
    """The sum is result 0 + OVERFLOW_GUARD * result 1, or just the first if that is all it has."""
    cdef const Kernel* kernel = batch.run.job.kernel
    found = sum_rows(batch, <TileFunction>kernel.tile_function, NULL, writes=True)
    for group in range(batch.groups):
        fits: Mask = (
            is_finite(found[group].sum[TOTAL]) if kernel.results == 2 else first_lanes(WIDTH)
        )
        batch.results[0][group] = only(fits, found[group].sum[TOTAL])
        batch.results[1][group] = only(~fits, found[group].sum[GUARDED_TOTAL])
    return found


cdef void pointwise(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    found = sum_elements(batch)
    for group in range(batch.groups):
        refuse_out_of_range(batch, group, found[group].low, found[group].high)


cdef void pointwise_on_probabilities(void* context) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    found = sum_elements(batch)
    for group in range(batch.groups):
        refuse_negative(batch, group, found[group].low)


cdef int register_function(name, TileFunction function, double cost=1) except -1:
    """Register a function that writes one output for each element."""
    return register(name, pointwise, contract(outputs=1, cost=cost), NULL, function)


cdef int register_loss(name, TileFunction loss, double cost=1) except -1:
    """Register a loss, and its twin `name_and_grad`."""
    register(name, pointwise, contract(results=2, cost=cost), NULL, loss)
    return register(
        f"{name}_and_grad", pointwise, contract(outputs=1, results=2, cost=cost + 0.3), NULL, loss
    )
