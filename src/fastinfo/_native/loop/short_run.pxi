# A pointwise function on a few elements, for which making a plan would take longer than the work.

cdef enum:
    SHORT_RUN = 256  # elements at a time


cdef inline void traverse_short_run(
    const Kernel* kernel, Settings settings, Index count, const char* first, Index first_stride,
    const char* second, Index second_stride, char* output, Index output_stride,
) noexcept nogil:
    cdef real buffers[3][SHORT_RUN + MOST_LANES]
    cdef Operand native = Operand(NULL, FLOAT32 if SINGLE else FLOAT64, sizeof(real))
    cdef Totals unused
    cdef Tile tile
    memset(&tile, 0, sizeof(Tile))
    tile.settings, tile.whole, tile.rows, tile.groups = settings, True, 1, 1
    tile.stream[INPUT].data, tile.stream[OUTPUT].data = buffers[0], buffers[2]
    tile.stream[SECOND_INPUT].data = <real*>NULL if second == NULL else <real*>buffers[1]
    while tile.start < count:
        tile.length = min(count - tile.start, SHORT_RUN)
        read_line(buffers[0], first + tile.start * first_stride, first_stride, tile.length, &native)
        if second != NULL:
            read_line(
                buffers[1], second + tile.start * second_stride, second_stride, tile.length, &native
            )
        (<TileFunction>kernel.tile_function)(&tile, NULL, &unused)
        write_line(
            output + tile.start * output_stride, output_stride, buffers[2], tile.length, &native
        )
        tile.start += SHORT_RUN
