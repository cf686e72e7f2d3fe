# Things to find in a tile that need less than a sweep: each row's extremes, and its label's value.

from fastinfo._native.job.job cimport INPUT, Index
from fastinfo._native.loop.step cimport *
from fastinfo._native.loop.sweep cimport *
from fastinfo._native.loop.types cimport Stream, Tile
from fastinfo._native.simd.lanes cimport *


cdef inline void take_in_totals(Totals* totals, const Totals* other) noexcept nogil:
    totals.high, totals.low = maximum(other.high, totals.high), minimum(other.low, totals.low)


cdef inline void take_in_vectors(
    Totals* totals, const real* values, Index step, Index count
) noexcept nogil:
    """Four chains at a time, as one would wait on each comparison."""
    cdef Totals second, third, fourth
    cdef Index i = 0
    if count >= 8:
        second = third = fourth = totals[0]
        while i + 4 <= count:
            take_in(totals, load(values + i * step))
            take_in(&second, load(values + (i + 1) * step))
            take_in(&third, load(values + (i + 2) * step))
            take_in(&fourth, load(values + (i + 3) * step))
            i += 4
        take_in_totals(&third, &fourth)
        take_in_totals(totals, &second)
        take_in_totals(totals, &third)
    while i < count:
        take_in(totals, load(values + i * step))
        i += 1


cdef inline void take_in_row(Totals* totals, const real* values, Index length) noexcept nogil:
    """Order and repeats do not matter here, so a long row is read by whole cache lines."""
    cdef Index start = WIDTH
    if length < WIDTH:
        take_in(totals, where(first_lanes(length), load_first(values, length), splat(NOT_A_NUMBER)))
        return
    if length > 16 * WIDTH:
        start -= <size_t>values // sizeof(real) % WIDTH
    take_in(totals, load(values))
    take_in_vectors(totals, values + start, WIDTH, (length - start - 1) // WIDTH)
    take_in(totals, load(values + length - WIDTH))


cdef inline Totals extremes_of_first(
    const Tile* tile, Index group, int flags, Index length
) noexcept nogil:
    """Each row's greatest INPUT (HIGH) and least (LOW), passing over NaN."""
    cdef const Stream* x = &tile.stream[INPUT]
    cdef Totals totals
    cdef Lanes[WIDTH] highs, lows
    cdef Unfolded unfolded
    unfolded.high, unfolded.low = highs, lows
    clear(&totals)
    if tile.across:
        take_in_vectors(&totals, x.data + group * x.line_step, x.step, length)
        return totals
    for lane in range(rows_in(tile, group)):
        clear(&totals)
        if not is_passed_over(tile, group * WIDTH + lane):
            take_in_row(&totals, x.data + (group * WIDTH + lane) * x.line_step, length)
        set_aside(&unfolded, lane, &totals, flags)
    totals = fold(&unfolded, rows_in(tile, group), flags)
    return totals


cdef inline Totals extremes(const Tile* tile, Index group, int flags) noexcept nogil:
    totals: Totals = extremes_of_first(tile, group, flags, tile.length)
    totals.high = only(totals.high != 0, totals.high)  # whether 0 or -0 came first must not show
    return totals


cdef inline void pick_step(const Cursor* at, Totals* totals) noexcept nogil:
    totals.sum[0] = where(at_label(at), read(at, INPUT), totals.sum[0])


cdef inline bint sweeps_for_labels(const Tile* tile) noexcept nogil:
    """Whether comparing every position with its label is quicker than going to each label."""
    return tile.across and tile.length <= max(2 * WIDTH, 16)


cdef inline real* at_row_label(const Tile* tile, int k, Index group, Index lane) noexcept nogil:
    """Where stream k has this row's label, or NULL if the label is not in this tile."""
    cdef const Stream* stream = &tile.stream[k]
    cdef Index label = <Index>(<const real*>&tile.labels[group])[lane]
    if label >= tile.length:
        return NULL
    if tile.across:
        return stream.data + group * stream.line_step + label * stream.step + lane
    return stream.data + (group * WIDTH + lane) * stream.line_step + label


cdef inline Lanes pick(const Tile* tile, Index group) noexcept nogil:
    """Each row's INPUT at its label, or 0 if the label is not in this tile."""
    cdef Lanes picked = splat(0)
    if sweeps_for_labels(tile):
        return sweep(tile, group, pick_step, NULL, ONE_SUM).sum[0]
    for lane in range(rows_in(tile, group)):
        x = at_row_label(tile, INPUT, group, lane)
        if x != NULL:
            (<real*>&picked)[lane] = x[0]
    return picked
