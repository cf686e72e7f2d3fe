# Copies between users' arrays, of any dtype and strides, and buffers of `real`.

ctypedef fused Number:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    CHUNK = 1024  # reals converted at a time on the way to or from a transpose

# `lines` lines of `length` elements. In the buffer each line is contiguous, `pitch` from the next.
cdef struct Block:
    char* data
    const Operand* operand
    Index lines, line_stride
    Index length, stride
    real* buffer
    Index pitch


cdef inline void convert(
    real* to, const Number* source, Index step, Index count, Storage storage
) noexcept nogil:
    for i in range(count):
        if storage == FLOAT16:
            to[i] = half_to_float(<uint16_t>source[i * step])
        elif storage == BFLOAT16:
            to[i] = bfloat_to_float(<uint16_t>source[i * step])
        elif storage == BOOL:
            to[i] = source[i * step] != 0
        else:
            to[i] = <real>source[i * step]


cdef inline void convert_common_steps(
    real* to, const Number* source, Index step, Index count, Storage storage
) noexcept nogil:
    """A constant step lets the compiler vectorise the loop."""
    if step == 1:
        convert(to, source, 1, count, storage)
    elif (Number is float or Number is double) and step == 2:
        convert(to, source, 2, count, storage)
    elif (Number is float or Number is double) and step == -1:
        convert(to, source, -1, count, storage)
    else:
        convert(to, source, step, count, storage)


cdef inline void copy_reals(real* to, const real* source, Index count) noexcept nogil:
    cdef Index i = 0
    while i + WIDTH <= count:
        store(to + i, load(source + i))
        i += WIDTH
    if i < count:
        store_first(to + i, load_first(source + i, count - i), count - i)


cdef void copy_lines(
    real* to, Index to_step, const real* source, Index source_step, Index lines, Index length
) noexcept nogil:
    for line in range(lines):
        copy_reals(to + line * to_step, source + line * source_step, length)


cdef void read_line(
    real* to, const char* source, Index stride, Index count, const Operand* operand
) noexcept nogil:
    cdef Storage storage = operand.storage
    if stride == sizeof(real) and is_native(operand):
        copy_reals(to, <const real*>source, count)
    elif stride == 0 and count > 1:
        read_line(to, source, 0, 1, operand)
        fill(to, to[0], count)
    elif storage == FLOAT32:
        convert_common_steps(to, <const float*>source, stride >> 2, count, FLOAT32)
    elif storage == FLOAT64:
        convert_common_steps(to, <const double*>source, stride >> 3, count, FLOAT64)
    elif storage == FLOAT16 and stride == 2:
        halves_to_reals(to, <const uint16_t*>source, count)
    elif storage == FLOAT16:
        convert(to, <const uint16_t*>source, stride >> 1, count, FLOAT16)
    elif storage == BFLOAT16:
        convert_common_steps(to, <const uint16_t*>source, stride >> 1, count, BFLOAT16)
    elif storage == BOOL:
        convert_common_steps(to, <const uint8_t*>source, stride, count, BOOL)
    elif storage == INT64:
        convert_common_steps(to, <const int64_t*>source, stride >> 3, count, INT64)
    elif storage == INT32:
        convert_common_steps(to, <const int32_t*>source, stride >> 2, count, INT32)
    elif storage == UINT8:
        convert_common_steps(to, <const uint8_t*>source, stride, count, UINT8)
    elif storage == INT16:
        convert(to, <const int16_t*>source, stride >> 1, count, INT16)
    elif storage == INT8:
        convert(to, <const int8_t*>source, stride, count, INT8)
    elif storage == UINT16:
        convert(to, <const uint16_t*>source, stride >> 1, count, UINT16)
    elif storage == UINT32:
        convert(to, <const uint32_t*>source, stride >> 2, count, UINT32)
    else:
        convert(to, <const uint64_t*>source, stride >> 3, count, UINT64)


cdef inline void narrow(
    char* to, Index stride, const real* source, Index count, Storage storage
) noexcept nogil:
    for i in range(count):
        if storage == FLOAT16:
            (<uint16_t*>(to + i * stride))[0] = float_to_half(<float>source[i])
        elif storage == BFLOAT16:
            (<uint16_t*>(to + i * stride))[0] = float_to_bfloat(<float>source[i])
        elif storage == FLOAT32:
            (<float*>(to + i * stride))[0] = <float>source[i]
        else:
            (<double*>(to + i * stride))[0] = source[i]


cdef void write_line(
    char* to, Index stride, const real* source, Index count, const Operand* operand
) noexcept nogil:
    if stride == sizeof(real) and is_native(operand):
        copy_reals(<real*>to, source, count)
    elif operand.storage == FLOAT16 and stride == 2:
        reals_to_halves(<uint16_t*>to, source, count)
    elif operand.storage == BFLOAT16 and stride == 2:
        narrow(to, 2, source, count, BFLOAT16)
    else:
        narrow(to, stride, source, count, operand.storage)


cdef inline Index transposable(Index lines, Index step, Index width) noexcept nogil:
    """How many lines whole groups cover. Lines under QUAD wide need one more to spill into."""
    if width >= QUAD or step == width == 2:
        return lines & -WIDTH
    return (lines - 1) & -WIDTH if step >= width else 0


cdef inline void transpose_quad(
    real* columns, Index pitch, real* lines, Index step, Index group, Index first, Index count,
    bint writes,
) noexcept nogil:
    """Move `count` columns, from the one numbered `first`, of one group of lines."""
    columns += first * pitch + group * WIDTH
    lines += group * WIDTH * step + first
    if writes:
        columns_to_lines(lines, step, columns, pitch, count)
    else:
        lines_to_columns(columns, pitch, lines, step, count)


cdef inline void transpose_groups(
    real* columns, Index pitch, real* lines, Index step, Index groups, Index width, bint writes
) noexcept nogil:
    """Move whole groups of lines to their columns or, if `writes`, from them."""
    # The last quad overlaps the one before it, rather than reach past the line.
    cdef Index last = width - QUAD, quads = (width + QUAD - 1) // QUAD
    if step == width == 2:
        for group in range(groups):
            if writes:
                columns_to_pairs(lines + 2 * WIDTH * group, columns + WIDTH * group, pitch)
            else:
                pairs_to_columns(columns + WIDTH * group, pitch, lines + 2 * WIDTH * group)
    elif width < QUAD:
        for group in range(groups):
            transpose_quad(columns, pitch, lines, step, group, 0, width, writes)
    elif step == width and width * sizeof(real) <= CACHE_LINE:  # the longer loop goes inside
        for i in range(quads):
            for group in range(groups):
                first = min(i * QUAD, last)
                transpose_quad(columns, pitch, lines, step, group, first, QUAD, writes)
    else:
        for group in range(groups):
            for i in range(quads):
                first = min(i * QUAD, last)
                transpose_quad(columns, pitch, lines, step, group, first, QUAD, writes)


cdef void transpose_in(
    real* columns, Index pitch, const real* source, Index step, Index lines, Index width
) noexcept nogil:
    """columns[j * pitch + i] = source[i * step + j]; a last partial vector is padded with 0."""
    cdef Index done = transposable(lines, step, width)
    transpose_groups(columns, pitch, <real*>source, step, done // WIDTH, width, writes=False)
    if done < lines:
        for j in range(width):
            store(columns + j * pitch + round_up(lines) - WIDTH, splat(0))
        for i in range(done, lines):
            for j in range(width):
                columns[j * pitch + i] = source[i * step + j]


cdef void transpose_out(
    real* to, Index step, const real* columns, Index pitch, Index lines, Index width
) noexcept nogil:
    """to[i * step + j] = columns[j * pitch + i]."""
    # A narrow line's spill is overwritten by the next line only if no gap lies between them.
    cdef Index done = transposable(lines, step, width) if width >= QUAD or step == width else 0
    transpose_groups(<real*>columns, pitch, to, step, done // WIDTH, width, writes=True)
    for i in range(done, lines):
        for j in range(width):
            to[i * step + j] = columns[j * pitch + i]


cdef void transpose_converting(const Block* block, bint writes) noexcept nogil:
    """Transpose a block whose dtype is not `real`, a chunk at a time."""
    cdef real chunk[CHUNK]
    cdef Index itemsize = block.operand.itemsize, left = 0, top, width, lines, run, i
    cdef real* columns
    cdef char* corner
    while left < block.lines:
        width = min(block.lines - left, CHUNK // WIDTH)
        top = 0
        while top < block.length:
            lines = min(block.length - top, CHUNK // width & -WIDTH)
            corner = block.data + top * block.stride + left * itemsize
            columns = block.buffer + left * block.pitch + top
            run = lines if block.stride == width * itemsize else 1  # lines converted at once
            if writes:
                transpose_out(chunk, width, columns, block.pitch, lines, width)
            i = 0
            while i < lines:
                if writes:
                    write_line(
                        corner + i * block.stride, itemsize, chunk + i * width, run * width,
                        block.operand,
                    )
                else:
                    read_line(
                        chunk + i * width, corner + i * block.stride, itemsize, run * width,
                        block.operand,
                    )
                i += run
            if not writes:
                transpose_in(columns, block.pitch, chunk, width, lines, width)
            top += lines
        left += width


cdef void copy_block(const Block* block, bint writes) noexcept nogil:
    """Fill the block's buffer from its array or, if `writes`, the array from the buffer."""
    cdef Index itemsize = block.operand.itemsize, step = block.stride // <Index>sizeof(real)
    cdef Index line_step = block.line_stride // <Index>sizeof(real)
    cdef real* array = <real*>block.data
    cdef real* line
    cdef char* data
    if block.stride == sizeof(real) and is_native(block.operand):
        if writes:
            copy_lines(array, line_step, block.buffer, block.pitch, block.lines, block.length)
        else:
            copy_lines(block.buffer, block.pitch, array, line_step, block.lines, block.length)
    elif block.lines == 1 or block.line_stride != itemsize or block.stride in (0, itemsize):
        for i in range(block.lines):
            line = block.buffer + i * block.pitch
            data = block.data + i * block.line_stride
            if writes:
                write_line(data, block.stride, line, block.length, block.operand)
            else:
                read_line(line, data, block.stride, block.length, block.operand)
    elif not is_native(block.operand):
        transpose_converting(block, writes)
    elif writes:
        transpose_out(array, step, block.buffer, block.pitch, block.length, block.lines)
    else:
        transpose_in(block.buffer, block.pitch, array, step, block.length, block.lines)
