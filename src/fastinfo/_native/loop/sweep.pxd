# The one inner loop. A kernel writes a step, the mathematics for one vector of elements, and
# `sweep` runs it over a group of rows and returns each row's totals in that row's lane.
#
# Everything here is inlined with constant arguments, so each sweep compiles to tight loops
# (across rows, along a row, a row's last partial vector) that hold only what its step uses.

from fastinfo._native.job.job cimport *
from fastinfo._native.loop.types cimport *
from fastinfo._native.simd.lanes cimport *


cdef enum:
    # Flags for `sweep`. The streams to prefetch; give them to a kernel's slowest sweep:
    PREFETCH_INPUT = 1 << INPUT
    PREFETCH_SECOND = 1 << SECOND_INPUT
    PREFETCH_INPUTS = PREFETCH_INPUT | PREFETCH_SECOND
    PREFETCH_OUTPUT = 1 << OUTPUT
    PREFETCH_ALL = (1 << TERMS) - 1
    # The totals that the step accumulates; the others come back as `clear` left them:
    ONE_SUM = 1 << 8
    TWO_SUMS = 3 << 8
    THREE_SUMS = 7 << 8
    FOUR_SUMS = 15 << 8
    HIGH = 1 << 12
    LOW = 1 << 13
    # The step writes outputs that must be 0 in rows of weight 0:
    ZERO_IF_PASSED_OVER = 1 << 14
    # This bit and higher ones are for a step to read from `at.flags`:
    OWN_FLAG = 1 << 15

    BLOCK = 16  # vectors summed plainly; the blocks' sums are added with compensation

# What a step accumulates.
cdef struct Totals:
    Lanes sum[4]  # each kernel names its own
    Lanes high, low

cdef struct Cursor:
    Tile tile
    const void* row  # the kernel's values for this group
    int flags
    Index group, lane, line, vector
    Index skew  # elements of the row before vector 0
    Lanes position  # of each element, counted from the tile's first class
    bint across, partial
    Index count  # elements in a partial vector

ctypedef void (*Step)(const Cursor* at, Totals* totals) noexcept nogil


cdef inline real* address(const Cursor* at, int k) noexcept nogil:
    cdef Index step = at.tile.stream[k].step
    if k >= TERMS or not (at.across or k == FACTOR or k == ELEMENT_WEIGHT):
        step = WIDTH
    return (
        at.tile.stream[k].data + at.line * at.tile.stream[k].line_step
        + (at.skew if step else 0) + at.vector * step
    )


cdef inline bint present(const Cursor* at, int k) noexcept nogil:
    return at.tile.stream[k].data != NULL


cdef inline bint only_writes(const Cursor* at) noexcept nogil:
    return not at.flags & FOUR_SUMS


cdef inline Lanes read(const Cursor* at, int k) noexcept nogil:
    if at.partial and k < TERMS:
        return load_first(address(at, k), at.count)
    return load(address(at, k))


cdef inline void write(const Cursor* at, int k, Lanes value) noexcept nogil:
    if at.flags & ZERO_IF_PASSED_OVER and at.across and at.tile.weights != NULL:
        value = only(at.tile.weights[at.group] != 0, value)
    if at.partial and (k < TERMS or only_writes(at)):
        store_first(address(at, k), value, at.count)
    elif k == OUTPUT and only_writes(at) and not at.across and at.tile.streaming:
        store_streaming(address(at, k), value)
    else:
        store(address(at, k), value)


cdef inline Lanes per_row(const Cursor* at, const Lanes* values) noexcept nogil:
    """For each element, its row's lane of `values`."""
    if at.across:
        return values[0]
    return splat((<const real*>values)[at.lane])


cdef inline Mask at_label(const Cursor* at) noexcept nogil:
    return at.position == per_row(at, &at.tile.labels[at.group])


cdef inline void clear(Totals* totals) noexcept nogil:
    totals.sum[0] = totals.sum[1] = totals.sum[2] = totals.sum[3] = splat(0)
    totals.high = splat(-INF)
    totals.low = splat(INF)


cdef inline void add(Totals* totals, int which, Lanes value) noexcept nogil:
    totals.sum[which] = totals.sum[which] + value


cdef inline void add_if(Totals* totals, int which, Mask condition, Lanes value) noexcept nogil:
    totals.sum[which] = add_where(condition, totals.sum[which], value)


cdef inline void add_product(Totals* totals, int which, Lanes a, Lanes b) noexcept nogil:
    totals.sum[which] = mul_add(a, b, totals.sum[which])


cdef inline void take_in(Totals* totals, Lanes x) noexcept nogil:
    """Update both extremes, unless x is NaN."""
    totals.high, totals.low = maximum(x, totals.high), minimum(x, totals.low)


cdef inline void prefetch_stream(const Cursor* at, int k) noexcept nogil:
    if at.flags & (1 << k):
        prefetch(
            at.tile.stream[k].upcoming,
            at.line * at.tile.stream[k].upcoming_line_step
            + at.vector * at.tile.stream[k].upcoming_step,
        )


cdef inline void take_step(Cursor* at, Step step, Totals* totals, bint prefetches) noexcept nogil:
    if prefetches:
        prefetch_stream(at, INPUT)
        prefetch_stream(at, SECOND_INPUT)
        prefetch_stream(at, OUTPUT)
        prefetch_stream(at, SECOND_OUTPUT)
    step(at, totals)
    at.vector += 1
    at.position = at.position + (1 if at.across else WIDTH)


cdef inline Totals sweep_block(Cursor* at, Step step, Index end) noexcept nogil:
    cdef Totals totals
    clear(&totals)
    if sizeof(Lanes) < CACHE_LINE and not at.across:  # two vectors share their prefetches
        while at.vector + 1 < end:
            take_step(at, step, &totals, prefetches=True)
            take_step(at, step, &totals, prefetches=False)
        if at.vector < end:
            take_step(at, step, &totals, prefetches=True)
        return totals
    while at.vector < end:
        take_step(at, step, &totals, prefetches=True)
    return totals


cdef inline void add_block(
    Totals* totals, Totals* errors, const Totals* block, int i
) noexcept nogil:
    total: Lanes = totals.sum[i] + block.sum[i]
    errors.sum[i] = errors.sum[i] + ((totals.sum[i] - total) + block.sum[i])
    totals.sum[i] = total


cdef inline void add_error(Totals* totals, const Totals* errors, int i) noexcept nogil:
    """The error of an infinite sum is meaningless."""
    totals.sum[i] = add_where(is_finite(errors.sum[i]), totals.sum[i], errors.sum[i])


cdef inline Totals sweep_line(Cursor* at, Step step, Index vectors) noexcept nogil:
    cdef Totals totals, errors, block
    at.vector, at.partial = 0, False
    if vectors <= BLOCK or not at.flags & FOUR_SUMS:
        return sweep_block(at, step, vectors)
    clear(&totals)
    clear(&errors)
    while at.vector < vectors:
        block = sweep_block(at, step, min(at.vector + BLOCK, vectors))
        add_block(&totals, &errors, &block, 0)
        add_block(&totals, &errors, &block, 1)
        add_block(&totals, &errors, &block, 2)
        add_block(&totals, &errors, &block, 3)
        totals.high, totals.low = maximum(block.high, totals.high), minimum(block.low, totals.low)
    add_error(&totals, &errors, 0)
    add_error(&totals, &errors, 1)
    add_error(&totals, &errors, 2)
    add_error(&totals, &errors, 3)
    return totals


cdef inline void take_partial_step(Cursor* at, Step step, Totals* totals) noexcept nogil:
    cdef Totals last = totals[0]
    at.partial = True
    take_step(at, step, &last, prefetches=True)
    inside: Mask = first_lanes(at.count)
    totals.sum[0] = where(inside, last.sum[0], totals.sum[0])
    totals.sum[1] = where(inside, last.sum[1], totals.sum[1])
    totals.sum[2] = where(inside, last.sum[2], totals.sum[2])
    totals.sum[3] = where(inside, last.sum[3], totals.sum[3])
    totals.high = where(inside, last.high, totals.high)
    totals.low = where(inside, last.low, totals.low)


cdef inline void align_output(Cursor* at, Step step, Totals* totals) noexcept nogil:
    """Take a short first step, so that no later store straddles two cache lines."""
    cdef Index head = -(<size_t>address(at, OUTPUT) // sizeof(real)) % WIDTH
    if head:
        at.count = head
        take_partial_step(at, step, totals)
        at.vector = 0
        at.skew, at.position = head, lane_numbers() + head


cdef inline Totals sweep_row(Cursor* at, Step step) noexcept nogil:
    cdef Totals totals, head
    clear(&head)
    at.position, at.skew, at.vector = lane_numbers(), 0, 0
    # Sums must not depend on addresses, so only a sweep that has none can do this.
    if only_writes(at) and present(at, OUTPUT) and at.tile.length >= ALIGNED_FROM:
        align_output(at, step, &head)
    at.count = (at.tile.length - at.skew) & (WIDTH - 1)
    totals = sweep_line(at, step, <size_t>(at.tile.length - at.skew) // WIDTH)
    if at.count:
        take_partial_step(at, step, &totals)
    if only_writes(at):
        totals.high, totals.low = maximum(head.high, totals.high), minimum(head.low, totals.low)
    return totals


cdef inline void zero_outputs(const Tile* tile, Index row) noexcept nogil:
    for k in range(OUTPUT, SECOND_OUTPUT + 1):
        if tile.stream[k].data != NULL:
            fill(tile.stream[k].data + row * tile.stream[k].line_step, 0, tile.length)


# The totals of each row of a group, before they are folded into one lane each.
cdef struct Unfolded:
    Lanes sum[4][WIDTH]
    Lanes high[WIDTH]
    Lanes low[WIDTH]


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


cdef inline Totals fold(const Unfolded* rows, Index count, int flags) noexcept nogil:
    cdef Totals totals
    clear(&totals)
    if flags & ONE_SUM:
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


cdef inline Totals sweep(
    const Tile* tile, Index group, Step step, const void* row, int flags
) noexcept nogil:
    cdef Cursor at
    cdef Totals totals
    cdef Unfolded unfolded
    at.tile, at.row, at.group, at.flags = tile[0], row, group, flags
    at.lane = at.count = at.skew = 0
    if tile.across:
        at.across, at.line, at.position = True, group, splat(0)
        return sweep_line(&at, step, at.tile.length)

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


cdef inline Totals sweep_light(
    const Tile* tile, Index group, Step step, const void* row, int flags
) noexcept nogil:
    """For a quick step: it prefetches only in long rows, where no slower sweep shares its pass."""
    if tile.whole:
        return sweep(tile, group, step, row, flags & ~PREFETCH_ALL)
    return sweep(tile, group, step, row, flags)


cdef inline void sweep_groups "sweep_groups"(
    Step step, int flags, Index row_size, const Tile* tile, const void* rows, void* found
) noexcept nogil:
    for group in range(tile.groups):
        totals: Totals = sweep(tile, group, step, <const char*>rows + group * row_size, flags)
        if flags & (FOUR_SUMS | HIGH | LOW) or found != NULL and row_size == 0:
            (<Totals*>found)[group] = totals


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
    a.high, a.low = maximum(b.high, a.high), minimum(b.low, a.low)
