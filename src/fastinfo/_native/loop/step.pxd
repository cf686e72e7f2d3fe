# What a step can do. A step is the mathematics for one vector of elements, and `sweep` runs it.

from fastinfo._native.job.job cimport *
from fastinfo._native.loop.types cimport *
from fastinfo._native.simd.lanes cimport *


cdef enum:
    # Flags for `sweep`. The streams to prefetch; give them to a kernel's slowest sweep:
    PREFETCH_INPUT = 1 << INPUT
    PREFETCH_SECOND = 1 << SECOND_INPUT
    PREFETCH_INPUTS = PREFETCH_INPUT | PREFETCH_SECOND
    PREFETCH_OUTPUT = 1 << OUTPUT
    STREAMS_THROUGH = PREFETCH_INPUT | PREFETCH_OUTPUT
    PREFETCH_ALL = (1 << TERMS) - 1
    # The totals that the step accumulates; the others come back as `clear` left them:
    ONE_SUM = 1 << 6
    TWO_SUMS = 3 << 6
    THREE_SUMS = 7 << 6
    FOUR_SUMS = 15 << 6
    HIGH = 1 << 10
    LOW = 1 << 11
    GREATEST = 1 << 12  # the first sum then holds all but the greatest of its terms
    # How the step is run:
    ZERO_IF_PASSED_OVER = 1 << 13  # its outputs must be 0 in rows of weight 0
    PEAK_LAST = 1 << 14  # it calls hold_back_peak, and gets a LAST_STEP after each row
    TWO_STAGES = 1 << 15  # it calls hand_over, and runs as two loops that each do part of it
    TWO_STAGES_ALONG = 3 << 15  # the same, but not across rows
    PINS = 1 << 17  # the values that it pins stay in registers
    QUICK = 1 << 18  # it is so quick that the loop's own instructions matter
    # This bit and higher ones are for a step to read from `at.flags`:
    OWN_FLAG = 1 << 19

    BLOCK = 16  # vectors summed plainly; the blocks' sums are added with compensation
    MOST_HANDED = 4
    MOST_PINNED = 6

# What a step accumulates.
cdef struct Totals:
    Lanes sum[4]  # each kernel names its own
    Lanes high, low, greatest

cdef enum Stage:
    WHOLE_STEP
    BEFORE_ROW
    FIRST_STAGE
    SECOND_STAGE
    LAST_STEP

cdef struct Cursor:
    Tile tile
    const void* row  # the kernel's values for this group
    int flags
    Index group, lane, line, vector
    Index skew  # elements of the row before vector 0
    Lanes position  # of each element, counted from the tile's first class
    bint across, partial
    Index count  # elements in a partial vector
    Stage stage
    Lanes* handed  # what the first stage leaves for the second, for the vectors from `first` on
    Index first
    Lanes pinned[MOST_PINNED]

ctypedef void (*Step)(const Cursor* at, Totals* totals) noexcept nogil


cdef inline real* address(const Cursor* at, int k) noexcept nogil:
    cdef Index step = at.tile.stream[k].step
    if not (at.across or k == FACTOR or k == ELEMENT_WEIGHT):
        step = WIDTH
    return (
        at.tile.stream[k].data + at.line * at.tile.stream[k].line_step
        + (at.skew if step else 0) + at.vector * step
    )


cdef inline bint present(const Cursor* at, int k) noexcept nogil:
    return at.tile.stream[k].data != NULL


cdef inline bint only_writes(const Cursor* at) noexcept nogil:
    return not at.flags & FOUR_SUMS


cdef inline bint may_stream(const Cursor* at) noexcept nogil:
    return only_writes(at) and not at.across and not at.flags & QUICK


cdef inline Lanes read(const Cursor* at, int k) noexcept nogil:
    if at.stage == BEFORE_ROW:
        return splat(0)
    if at.partial:
        return load_first(address(at, k), at.count)
    return load(address(at, k))


cdef inline void write(const Cursor* at, int k, Lanes value) noexcept nogil:
    if at.stage == BEFORE_ROW or at.stage == FIRST_STAGE:
        return
    if at.flags & ZERO_IF_PASSED_OVER and at.across and at.tile.weights != NULL:
        value = only(at.tile.weights[at.group] != 0, value)
    if at.partial:
        store_first(address(at, k), value, at.count)
    elif k == OUTPUT and may_stream(at) and at.tile.streaming:
        store_streaming(address(at, k), value)
    else:
        store(address(at, k), value)


cdef inline Lanes* handed_at(const Cursor* at, int slot) noexcept nogil:
    return at.handed + slot * BLOCK + (at.vector - at.first)


cdef inline Lanes hand_over(const Cursor* at, int slot, Lanes value) noexcept nogil:
    """`value`, at a point where TWO_STAGES cuts the step. Each slot may serve once in a step.

    A CPU cannot look far enough ahead to overlap very long chains of operations. So the step runs
    twice over a block. The first time, only what it hands over and its extremes count. The second
    time it is given those values back, and the compiler drops the code that made them.

    Outside a sweep, `at` may be NULL.
    """
    if at == NULL:
        return value
    if at.stage == FIRST_STAGE:
        handed_at(at, slot)[0] = value
    return handed_at(at, slot)[0] if at.stage == SECOND_STAGE else value


cdef inline Lanes per_row(const Cursor* at, const Lanes* values) noexcept nogil:
    """For each element, its row's lane of `values`."""
    if at.across:
        return values[0]
    return splat((<const real*>values)[at.lane])


cdef inline Lanes pinned(const Cursor* at, int slot, const Lanes* values) noexcept nogil:
    """per_row. Under PINS, each slot may serve once in a step.

    A compiler reads per_row's values again after every store, which might have changed them. So
    the step first runs once BEFORE_ROW, when all that it does is to note them.
    """
    if at.across or not at.flags & PINS:
        return per_row(at, values)
    if at.stage == BEFORE_ROW:
        (<Cursor*>at).pinned[slot] = per_row(at, values)
    return at.pinned[slot]


cdef inline Mask at_label(const Cursor* at) noexcept nogil:
    return at.position == per_row(at, &at.tile.labels[at.group])


cdef inline void clear(Totals* totals) noexcept nogil:
    totals.sum[0] = totals.sum[1] = totals.sum[2] = totals.sum[3] = totals.greatest = splat(0)
    totals.high = splat(-INF)
    totals.low = splat(INF)


cdef inline void add(Totals* totals, int which, Lanes value) noexcept nogil:
    totals.sum[which] = totals.sum[which] + value


cdef inline void add_if(Totals* totals, int which, Mask condition, Lanes value) noexcept nogil:
    totals.sum[which] = add_where(condition, totals.sum[which], value)


cdef inline void add_product(Totals* totals, int which, Lanes a, Lanes b) noexcept nogil:
    totals.sum[which] = mul_add(a, b, totals.sum[which])


cdef inline void add_but_greatest(Totals* totals, Lanes value) noexcept nogil:
    """Add a value that is not negative to the first sum, or else the greatest so far."""
    add(totals, 0, minimum(totals.greatest, value))
    totals.greatest = maximum(value, totals.greatest)


cdef inline Lanes hold_back_peak(const Cursor* at, Totals* totals) noexcept nogil:
    """The input, reordered so that each lane's greatest value comes in the LAST_STEP."""
    if at.stage == LAST_STEP:
        return totals.high
    x, held = read(at, INPUT), totals.high
    totals.high = maximum(x, held)
    return minimum(held, x)


cdef inline void take_in(Totals* totals, Lanes x) noexcept nogil:
    """Update both extremes, unless x is NaN."""
    totals.high, totals.low = maximum(x, totals.high), minimum(x, totals.low)
