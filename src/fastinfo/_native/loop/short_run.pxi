# A pointwise function on a few elements, for which making a plan would take longer than the work.

cdef enum:
    SHORT_RUN = 240  # elements at a time: whole vectors, and too few to have their stores aligned


cdef inline void gather_vectors(
    real* to, const char* source, Index stride, Index count
) noexcept nogil:
    """Fill whole vectors, with zeros after the last element: masked stores are slow."""
    cdef Index start = 0
    if stride == sizeof(real):
        while start + WIDTH <= count:
            store(to + start, load(<const real*>source + start))
            start += WIDTH
    # Lanes are put together in a register, as a load would have to wait for stores of its parts.
    while start < count:
        vector: Lanes = splat(0)
        for lane in range(min(count - start, WIDTH)):
            value = (<const real*>(source + (start + lane) * stride))[0]
            vector = where(lane_numbers() == lane, splat(value), vector)
        store(to + start, vector)
        start += WIDTH


cdef inline void scatter(char* to, Index stride, const real* source, Index count) noexcept nogil:
    cdef Index start = 0
    if stride == sizeof(real):
        while start + WIDTH <= count:
            store(<real*>to + start, load(source + start))
            start += WIDTH
    while start < count:
        (<real*>(to + start * stride))[0] = source[start]
        start += 1


cdef inline void traverse_short_run(
    const Kernel* kernel, const Tile* blank, Index count, const char* first, Index first_stride,
    const char* second, Index second_stride, char* output, Index output_stride,
) noexcept nogil:
    cdef real buffers[3][SHORT_RUN]
    cdef Totals unused
    cdef Tile tile = blank[0]
    cdef Index start = 0, length
    tile.stream[INPUT].data, tile.stream[OUTPUT].data = buffers[0], buffers[2]
    tile.stream[SECOND_INPUT].data = <real*>NULL if second == NULL else <real*>buffers[1]
    while start < count:
        length = min(count - start, SHORT_RUN)
        tile.length = length + WIDTH - 1 & -WIDTH
        gather_vectors(buffers[0], first + start * first_stride, first_stride, length)
        if second != NULL:
            gather_vectors(buffers[1], second + start * second_stride, second_stride, length)
        (<TileFunction>kernel.tile_function)(&tile, NULL, &unused)
        scatter(output + start * output_stride, output_stride, buffers[2], length)
        start += SHORT_RUN
