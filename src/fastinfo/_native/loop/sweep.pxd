# The one inner loop. `sweep` runs a step over a group of rows, and returns each row's totals in
# that row's lane.
#
# Everything here is inlined with constant arguments, so each sweep compiles to tight loops
# (across rows, along a row, a row's last vectors) that hold only what its step uses.

from fastinfo._native.job.job cimport *
from fastinfo._native.loop.step cimport *
from fastinfo._native.loop.types cimport *
from fastinfo._native.simd.lanes cimport *


cdef inline void prefetch_stream(const Cursor* at, int k, Index vectors) noexcept nogil:
    """Ask for the upcoming memory that matches this many vectors, one cache line at a time."""
    cdef const Stream* stream = &at.tile.stream[k]
    if at.flags & (1 << k):
        for i in range(1 if at.across else ceil_div(vectors * sizeof(Lanes), CACHE_LINE)):
            vector = at.vector + i * (CACHE_LINE // sizeof(Lanes))
            prefetch(
                stream.upcoming, at.line * stream.upcoming_line_step + vector * stream.upcoming_step
            )


cdef inline void take_step(Cursor* at, Step step, Totals* totals) noexcept nogil:
    step(at, totals)
    at.vector += 1
    at.position = at.position + (1 if at.across else WIDTH)


cdef inline Index steps_at_once(const Cursor* at) noexcept nogil:
    return 1 if at.across else 4 if at.flags & QUICK else 2


cdef inline bint splits_sum(const Cursor* at) noexcept nogil:
    """Whether a row's even and odd vectors have a sum each, so that a block can be longer."""
    return at.flags & (FOUR_SUMS | TWO_STAGES | QUICK) == ONE_SUM and not at.across


cdef inline void take_steps(Cursor* at, Step step, Totals* totals, Index end) noexcept nogil:
    cdef Index count = steps_at_once(at)
    other: Lanes = splat(0)
    while True:
        if at.stage != FIRST_STAGE:
            prefetch_stream(at, INPUT, count)
            prefetch_stream(at, SECOND_INPUT, count)
            prefetch_stream(at, OUTPUT, count)
        take_step(at, step, totals)
        if count > 1:
            if splits_sum(at):
                totals.sum[0], other = other, totals.sum[0]
            take_step(at, step, totals)
            if splits_sum(at):
                totals.sum[0], other = other, totals.sum[0]
        if count > 2:
            take_step(at, step, totals)
            take_step(at, step, totals)
        if at.vector == end:
            break
    if splits_sum(at):
        add(totals, 0, other)


cdef inline void sweep_block(Cursor* at, Step step, Totals* totals, Index end) noexcept nogil:
    cdef Lanes handed[BLOCK * MOST_HANDED]
    cdef Totals early = totals[0]
    position: Lanes = at.position
    at.first = at.vector
    if at.flags & TWO_STAGES:
        at.stage, at.handed = FIRST_STAGE, handed
        take_steps(at, step, &early, end)
        at.stage, at.vector, at.position = SECOND_STAGE, at.first, position
    take_steps(at, step, totals, end)
    if at.flags & TWO_STAGES:
        at.stage, totals.high, totals.low = WHOLE_STEP, early.high, early.low


cdef inline void add_block(Totals* sums, Totals* errors, Totals* block, int i) noexcept nogil:
    """Move a block's sum into the line's."""
    total: Lanes = sums.sum[i] + block.sum[i]
    errors.sum[i] = errors.sum[i] + ((sums.sum[i] - total) + block.sum[i])
    sums.sum[i], block.sum[i] = total, splat(0)


cdef inline Lanes with_error(const Totals* sums, const Totals* errors, int i) noexcept nogil:
    """The error of an infinite sum is meaningless."""
    return add_where(is_finite(errors.sum[i]), sums.sum[i], errors.sum[i])


cdef inline void sweep_line(Cursor* at, Step step, Totals* totals, Index vectors) noexcept nogil:
    """Take as many of the line's whole vectors as steps_at_once divides."""
    cdef Totals sums, errors
    at.vector, at.partial = 0, False
    if at.flags & PEAK_LAST and vectors:
        totals.high, at.vector = read(at, INPUT), 1
    cdef Index count = (vectors - at.vector) & -steps_at_once(at), end = at.vector + count
    cdef Index block = count
    if at.flags & (FOUR_SUMS | TWO_STAGES):
        block = 2 * BLOCK if splits_sum(at) else BLOCK
    if count == 0:
        return
    clear(&sums)
    clear(&errors)
    while at.vector < end:
        sweep_block(at, step, totals, min(at.vector + block, end))
        if count <= block:
            return
        add_block(&sums, &errors, totals, 0)
        add_block(&sums, &errors, totals, 1)
        add_block(&sums, &errors, totals, 2)
        add_block(&sums, &errors, totals, 3)
    totals.sum[0], totals.sum[1] = with_error(&sums, &errors, 0), with_error(&sums, &errors, 1)
    totals.sum[2], totals.sum[3] = with_error(&sums, &errors, 2), with_error(&sums, &errors, 3)


cdef inline void take_last_step(Cursor* at, Step step, Totals* totals) noexcept nogil:
    if at.flags & PEAK_LAST:
        at.stage = LAST_STEP
        step(at, totals)
        at.stage = WHOLE_STEP


cdef inline void take_partial_step(Cursor* at, Step step, Totals* totals) noexcept nogil:
    cdef Totals last = totals[0]
    at.partial = True
    prefetch_stream(at, INPUT, 1)
    prefetch_stream(at, SECOND_INPUT, 1)
    take_step(at, step, &last)
    inside: Mask = first_lanes(at.count)
    totals.sum[0] = where(inside, last.sum[0], totals.sum[0])
    totals.sum[1] = where(inside, last.sum[1], totals.sum[1])
    totals.sum[2] = where(inside, last.sum[2], totals.sum[2])
    totals.sum[3] = where(inside, last.sum[3], totals.sum[3])
    totals.high = where(inside, last.high, totals.high)
    totals.low = where(inside, last.low, totals.low)
    totals.greatest = where(inside, last.greatest, totals.greatest)


cdef inline void align_output(Cursor* at, Step step, Totals* totals) noexcept nogil:
    """Take a short first step, so that no later store straddles two cache lines."""
    cdef Index head = -(<size_t>address(at, OUTPUT) // sizeof(real)) % WIDTH
    if head:
        at.count = head
        take_partial_step(at, step, totals)
        at.vector = 0
        at.skew, at.position = head, lane_numbers() + head


cdef inline Totals sweep_row(Cursor* at, Step step) noexcept nogil:
    cdef Totals totals
    clear(&totals)
    at.position, at.skew, at.vector = lane_numbers(), 0, 0
    if at.flags & PINS:
        at.stage, at.partial = BEFORE_ROW, False
        step(at, &totals)
        at.stage = WHOLE_STEP
        clear(&totals)
    # Sums must not depend on addresses, so only a sweep that has none can do this.
    if only_writes(at) and present(at, OUTPUT) and at.tile.length >= ALIGNED_FROM:
        align_output(at, step, &totals)
    sweep_line(at, step, &totals, <size_t>(at.tile.length - at.skew) // WIDTH)
    while at.vector * WIDTH < at.tile.length - at.skew:
        at.count = min(at.tile.length - at.skew - at.vector * WIDTH, WIDTH)
        take_partial_step(at, step, &totals)
    take_last_step(at, step, &totals)
    return totals


cdef inline void zero_row(const Tile* tile, int k, Index row) noexcept nogil:
    if tile.stream[k].data != NULL:
        fill(tile.stream[k].data + row * tile.stream[k].line_step, 0, tile.length)


cdef inline void zero_outputs(const Tile* tile, Index row) noexcept nogil:
    """A loop over the streams would keep a copy of the tile out of registers."""
    zero_row(tile, OUTPUT, row)
    zero_row(tile, SECOND_OUTPUT, row)


# The totals of each row of a group, before they are folded into one lane each.
cdef struct Unfolded:
    Lanes* sum[4]
    Lanes* high
    Lanes* low
    Lanes* greatest


cdef inline void set_aside(
    Unfolded* rows, Index row, const Totals* totals, int flags
) noexcept nogil:
    if flags & ONE_SUM:
        rows.sum[0][row] = totals.sum[0]
    if flags & ONE_SUM << 1:
        rows.sum[1][row] = totals.sum[1]
    if flags & ONE_SUM << 2:
        rows.sum[2][row] = totals.sum[2]
    if flags & ONE_SUM << 3:
        rows.sum[3][row] = totals.sum[3]
    if flags & HIGH:
        rows.high[row] = totals.high
    if flags & LOW:
        rows.low[row] = totals.low
    if flags & GREATEST:
        rows.greatest[row] = totals.greatest


cdef inline Totals fold(Unfolded* rows, Index count, int flags) noexcept nogil:
    cdef Totals totals
    clear(&totals)
    if flags & GREATEST:
        totals.greatest = fold_greatest(rows.greatest, count, rows.sum[0])
        totals.sum[0] = rows.sum[0][0]
    elif flags & ONE_SUM:
        totals.sum[0] = fold_sums(rows.sum[0], count)
    if flags & ONE_SUM << 1:
        totals.sum[1] = fold_sums(rows.sum[1], count)
    if flags & ONE_SUM << 2:
        totals.sum[2] = fold_sums(rows.sum[2], count)
    if flags & ONE_SUM << 3:
        totals.sum[3] = fold_sums(rows.sum[3], count)
    if flags & HIGH:
        totals.high = fold_maxima(rows.high, count)
    if flags & LOW:
        totals.low = fold_minima(rows.low, count)
    return totals


cdef inline Index rows_in(const Tile* tile, Index group) noexcept nogil:
    return min(tile.rows - group * WIDTH, WIDTH)


cdef inline Mask live_rows(const Tile* tile, Index group) noexcept nogil:
    """The lanes that are neither padding nor passed over."""
    if tile.weights == NULL:
        return first_lanes(rows_in(tile, group))
    return first_lanes(rows_in(tile, group)) & (tile.weights[group] != 0)


cdef inline bint is_passed_over(const Tile* tile, Index row) noexcept nogil:
    return tile.weights != NULL and (<const real*>tile.weights)[row] == 0


cdef inline void copy_tile_fields "copy_tile_fields"(Tile* to, const Tile* tile) noexcept nogil:
    """Field by field, the compiler keeps the used ones in registers and drops the rest."""
    to.stream[0], to.stream[1], to.stream[2] = tile.stream[0], tile.stream[1], tile.stream[2]
    to.stream[3], to.stream[4], to.stream[5] = tile.stream[3], tile.stream[4], tile.stream[5]
    to.stream[6], to.stream[7], to.settings = tile.stream[6], tile.stream[7], tile.settings
    to.across, to.whole, to.streaming = tile.across, tile.whole, tile.streaming
    to.rows, to.groups, to.start, to.length = tile.rows, tile.groups, tile.start, tile.length
    to.weights, to.labels, to.term_rescale = tile.weights, tile.labels, tile.term_rescale
    to.piece_peak, to.summary_step = tile.piece_peak, tile.summary_step


cdef inline Totals sweep(
    const Tile* tile, Index group, Step step, const void* row, int flags
) noexcept nogil:
    cdef Cursor at
    cdef Totals totals
    # As separate arrays, those that the step does not use take no room on the stack.
    cdef Lanes[WIDTH] first, second, third, fourth, highs, lows, greatest
    cdef Unfolded unfolded
    unfolded.sum[0], unfolded.sum[1] = first, second
    unfolded.sum[2], unfolded.sum[3] = third, fourth
    unfolded.high, unfolded.low, unfolded.greatest = highs, lows, greatest
    copy_tile_fields(&at.tile, tile)
    at.row, at.group, at.flags = row, group, flags
    at.lane = at.count = at.skew = at.first = 0
    at.stage = WHOLE_STEP
    at.handed = NULL
    if tile.across:
        at.across, at.line, at.position = True, group, splat(0)
        # Such lines are mostly short, and then only the longest chains gain from two stages.
        if SINGLE or flags & TWO_STAGES_ALONG == TWO_STAGES_ALONG:
            at.flags &= ~TWO_STAGES
        clear(&totals)
        sweep_line(&at, step, &totals, at.tile.length)
        take_last_step(&at, step, &totals)
        return totals

    at.across = False
    for lane in range(rows_in(tile, group)):
        at.lane, at.line = lane, group * WIDTH + lane
        if is_passed_over(&at.tile, at.line):
            clear(&totals)
            if flags & ZERO_IF_PASSED_OVER:
                zero_outputs(tile, at.line)
        else:
            totals = sweep_row(&at, step)
        set_aside(&unfolded, lane, &totals, flags)
    return fold(&unfolded, rows_in(tile, group), flags)


cdef inline Totals sweep_quickly(
    const Tile* tile, Index group, Step step, const void* row, int flags
) noexcept nogil:
    """`sweep`, for flags that may include QUICK. A streamed output is never that."""
    if flags & QUICK and tile.streaming:
        return sweep(tile, group, step, row, flags & ~QUICK)
    return sweep(tile, group, step, row, flags)


cdef inline Totals sweep_light(
    const Tile* tile, Index group, Step step, const void* row, int flags
) noexcept nogil:
    """For a quick step: it prefetches only in long rows, where no slower sweep shares its pass."""
    if tile.whole:
        return sweep_quickly(tile, group, step, row, flags & ~PREFETCH_ALL)
    return sweep_quickly(tile, group, step, row, flags)


cdef extern from "loop/each_group.h" nogil:
    # each_group(function, tile, a, b) calls function(tile, group, a, b) for each group.
    void each_group(...)


cdef inline void sweep_group(
    const Tile* tile, Index group, Step step, int flags, Index row_size, const void* rows,
    void* found,
) noexcept nogil:
    totals: Totals = sweep(tile, group, step, <const char*>rows + group * row_size, flags)
    if flags & (FOUR_SUMS | HIGH | LOW) or found != NULL and row_size == 0:
        (<Totals*>found)[group] = totals


cdef inline void sweep_groups "sweep_groups"(
    Step step, int flags, Index row_size, const Tile* tile, const void* rows, void* found
) noexcept nogil:
    each_group(sweep_group, tile, step, flags, row_size, rows, found)


cdef extern from "loop/specialise.h" nogil:
    """
    #define sweep_with(step, flags, row_size) SPECIALISE(sweep_groups, step, flags, row_size)
    """
    # The function that sweeps each group of a tile with this step. The kernel's values for a group
    # take `row_size` bytes, or 0 if it has none.
    TileFunction sweep_with(Step step, int flags, Index row_size)


cdef inline void merge_totals(
    void* first, const void* second, const Settings* settings
) noexcept nogil:
    cdef Totals* a = <Totals*>first
    cdef const Totals* b = <const Totals*>second
    for i in range(4):
        a.sum[i] = a.sum[i] + b.sum[i]
    add_but_greatest(a, b.greatest)
    a.high, a.low = maximum(b.high, a.high), minimum(b.low, a.low)
