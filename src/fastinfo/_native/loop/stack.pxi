# Traversal of a stack of matrices: tables, or the members and classes of ensembles.
#
# A tile shows a band of a matrix's lines and a strip of their length, and the lines are its rows.
# Vectors run along each line, so that a group is WIDTH lines; or across WIDTH matrices, so that a
# group is one line of each. Either way a kernel sweeps groups as usual. The cut depends on shapes
# and strides alone.

cdef enum:
    STRIP_VECTORS = 256
    SHORT_LINE = 48  # up to this length, vectors may run across matrices
    MOST_LINES_ACROSS = 2048
    MOST_PLAIN_LINES = 8192  # with more, a column's plain sum would drift
    MOST_PARTS = 8
    PART_ELEMENTS = 1 << 16
    # A scratch block holds two buffers, then a kernel's values by position, then those by group.
    STACK_BUFFER_BYTES = 264 * 1024
    POSITION_BYTES = 64 * 1024
    STACK_SPARE_BYTES = 256 * 1024  # at the block's end
    GROUPS_OFFSET = 2 * STACK_BUFFER_BYTES + POSITION_BYTES + 1024

cdef struct Matrix

# Writes one Lanes for each of the kernel's results.
ctypedef void (*Measure)(Matrix* matrix, Lanes* results) noexcept nogil

cdef struct Stack:
    Run* run
    Measure measure
    Index lines, line_stride, length, stride
    bint across, staged
    bint whole  # all of a matrix stays in the buffer
    Index groups, band_groups, bands, strip_length, strips
    Index pitch  # in reals, between the lines of a buffer
    Index group_bytes  # of a kernel's values for each group
    Index at_once, inner_steps, steps, steps_per_task  # a step is `at_once` matrices

cdef struct Matrix:
    const Stack* stack
    const char* data
    Index count  # of matrices in the lanes, or 1
    char* scratch
    void* by_group
    Tile tile
    Index first_group  # of the open tile
    Index band, strip  # what was last staged


cdef inline bint suits_across(
    const Job* job, Index lines, Index length, Index stride
) noexcept nogil:
    cdef const Dimension* inner = &job.rows.dim[0]
    cdef bint interleaved = inner.size >= WIDTH and 0 < widest_stride(inner) < max(stride, -stride)
    # A line along the lanes costs its vectors and about one more for the fold.
    cdef bint fills_lanes = min(inner.size, WIDTH) * (round_up(length) + WIDTH) > length * WIDTH
    return lines <= MOST_LINES_ACROSS and (
        interleaved or (inner.size > 1 and length <= SHORT_LINE and fills_lanes)
    )


cdef void cut_stack(Stack* stack, const Job* job) noexcept nogil:
    cdef const Dimension* along = &job.classes.dim[0]
    cdef const Dimension* between = &job.classes.dim[1]
    cdef Index lines_per_group, line_bytes
    stack.length, stack.stride = along.size, along.stride[INPUT]
    stack.lines, stack.line_stride = between.size, between.stride[INPUT]
    stack.across = suits_across(job, stack.lines, stack.length, stack.stride)
    stack.staged = (
        stack.across or job.prepares
        or stack.stride != sizeof(real) or not is_native(&job.operand[INPUT])
    )
    stack.at_once = WIDTH if stack.across else 1
    lines_per_group = WIDTH // stack.at_once
    stack.strip_length = min(stack.length, STRIP_VECTORS * lines_per_group)
    stack.strips = ceil_div(stack.length, stack.strip_length)
    stack.pitch = (strip_vectors(stack) + (0 if stack.across else 1)) * WIDTH
    line_bytes = stack.pitch * sizeof(real)
    stack.whole = stack.strips == 1 and stack.lines * line_bytes <= STACK_BUFFER_BYTES
    stack.groups = ceil_div(stack.lines, lines_per_group)
    stack.band_groups = clamp(STACK_BUFFER_BYTES // (lines_per_group * line_bytes), 1, MAX_GROUPS)
    stack.bands = ceil_div(stack.groups, stack.band_groups)
    stack.inner_steps = ceil_div(job.rows.dim[0].size, stack.at_once)
    stack.steps = stack.inner_steps * (job.rows.size // job.rows.dim[0].size)
    stack.steps_per_task = max(TASK_ELEMENTS // (stack.at_once * job.classes.size), 1)


cdef void stage_lines(const Matrix* matrix, const char* corner, Index lines) noexcept nogil:
    cdef const Stack* stack = matrix.stack
    cdef const Job* job = stack.run.job
    cdef real* buffer = matrix.tile.stream[INPUT].data
    cdef Index length = matrix.tile.length
    cdef Block block = Block(
        <char*>corner, &job.operand[INPUT], lines, stack.line_stride, length, stack.stride, buffer,
        stack.pitch,
    )
    if not stack.across:
        copy_block(&block, False)
        return
    if matrix.count < WIDTH:
        fill(buffer, 0, lines * stack.pitch)
    if stack.strips == 1 and stack.line_stride == length * stack.stride:
        lines, length = 1, lines * length
    block.lines, block.line_stride, block.pitch = length, stack.stride, WIDTH
    block.length, block.stride = matrix.count, job.rows.dim[0].stride[INPUT]
    for line in range(lines):
        block.data = <char*>corner + line * stack.line_stride
        block.buffer = buffer + line * stack.pitch
        copy_block(&block, False)


cdef inline void aim_prefetches(
    Stream* stream, const Stack* stack, const char* corner
) noexcept nogil:
    """Prefetch what is likely to be opened next."""
    cdef Index gap = stack.run.job.rows.dim[0].stride[INPUT], distance = gap * stack.at_once
    if stack.strips > 1:
        distance = stack.strip_length * stack.stride
    elif not stack.whole:
        distance = stack.band_groups * (1 if stack.across else WIDTH) * stack.line_stride
    stream.upcoming = <const char*>(<size_t>corner + distance)
    stream.upcoming_line_step, stream.upcoming_step = stack.line_stride, stack.stride * WIDTH
    if stack.across and stack.line_stride < gap:
        stream.upcoming_line_step *= WIDTH
    if stack.across and stack.stride > gap:
        stream.upcoming_step = stack.stride


cdef Tile* open_band(Matrix* matrix, Index band, Index strip) noexcept nogil:
    """Show these lines and positions. A whole matrix must first be opened band by band."""
    cdef const Stack* stack = matrix.stack
    cdef const Job* job = stack.run.job
    cdef Tile* tile = &matrix.tile
    cdef Index first_group = band * stack.band_groups
    cdef Index first = first_group * (1 if stack.across else WIDTH), lines
    cdef real* buffer = <real*>matrix.scratch + (first * stack.pitch if stack.whole else 0)
    cdef bint moved = band != matrix.band or strip != matrix.strip
    cdef bint fresh = band > matrix.band if stack.whole else moved
    cdef const char* corner
    matrix.first_group = first_group
    tile.groups = min(stack.band_groups, stack.groups - first_group)
    lines = tile.groups if stack.across else min(tile.groups * WIDTH, stack.lines - first)
    tile.rows = lines * stack.at_once
    tile.start = strip * stack.strip_length
    tile.length = min(stack.strip_length, stack.length - tile.start)
    tile.whole = stack.whole
    corner = matrix.data + first * stack.line_stride + tile.start * stack.stride
    tile.stream[INPUT].data = buffer if stack.staged else <real*>corner
    tile.stream[TERMS].data = buffer + STACK_BUFFER_BYTES // sizeof(real)
    aim_prefetches(&tile.stream[INPUT], stack, corner)
    if fresh:
        matrix.band, matrix.strip = band, strip
        if stack.staged:
            stage_lines(matrix, corner, lines)
        if job.prepares:
            job.kernel.prepare(tile)
    return tile


cdef void prepare_matrix(Matrix* matrix, const Stack* stack, char* scratch) noexcept nogil:
    """Set what all the matrices of a task have in common."""
    cdef Tile* tile = &matrix.tile
    matrix.stack, matrix.scratch, matrix.band, matrix.strip = stack, scratch, -1, -1
    tile.settings, tile.across = stack.run.settings, stack.across
    tile.weights = tile.labels = NULL
    tile.streaming, tile.summary_step = False, 1
    tile.piece_peak = NULL
    tile.spare = scratch + stack.run.job.services.scratch_bytes - STACK_SPARE_BYTES
    for k in range(STREAMS):
        tile.stream[k] = Stream(NULL, stack.pitch, WIDTH, scratch, 0, 0)
    if not stack.staged:
        tile.stream[INPUT].line_step = stack.line_stride // <Index>sizeof(real)


cdef inline void* by_position(const Matrix* matrix) noexcept nogil:
    return matrix.scratch + GROUPS_OFFSET - POSITION_BYTES


cdef inline Index strip_vectors(const Stack* stack) noexcept nogil:
    return stack.strip_length if stack.across else round_up(stack.strip_length) // WIDTH


cdef inline bint gives_up(const Matrix* matrix) noexcept nogil:
    """Ask between tiles, so that Ctrl-C stops even one huge matrix."""
    return not matrix.stack.whole and must_stop(matrix.stack.run)


cdef inline Lanes of_first_line(const Matrix* matrix, Lanes values) noexcept nogil:
    """From the first group's values, each matrix's first line's, in all of that matrix's lanes."""
    return values if matrix.stack.across else splat(first_lane(values))


cdef inline Lanes of_real_lines(const Matrix* matrix, Index group, Lanes values) noexcept nogil:
    """A group's values, with 0 in the lanes that are padding."""
    cdef const Stack* stack = matrix.stack
    cdef Index count = matrix.count if stack.across else min(stack.lines - group * WIDTH, WIDTH)
    return only(first_lanes(count), values)


cdef inline Lanes over_lines(const Matrix* matrix, Lanes total) noexcept nogil:
    """Each matrix's total, from the sum over all groups of what of_real_lines gave."""
    return total if matrix.stack.across else of_first_line(matrix, fold_sums(&total, 1))


cdef inline Lanes over_positions(
    const Matrix* matrix, Step step, const void* values
) noexcept nogil:
    """Sweep the open tile's first line alone, and return each matrix's first sum."""
    cdef Tile line = matrix.tile
    line.rows = 1
    return of_first_line(matrix, sweep(&line, 0, step, values, ONE_SUM).sum[0])


cdef Index step_offset(const Stack* stack, Index step, int operand) noexcept nogil:
    cdef const Dimensions* rows = &stack.run.job.rows
    cdef Index offset = 0
    if rows.count > 1:
        position = step // stack.inner_steps
        step -= position * stack.inner_steps
        for i in range(1, rows.count):
            offset += position % rows.dim[i].size * rows.dim[i].stride[operand]
            position //= rows.dim[i].size
    return offset + step * stack.at_once * rows.dim[0].stride[operand]


cdef void measure_matrices(const void* context, Index task, char* scratch) noexcept nogil:
    cdef const Stack* stack = <const Stack*>context
    cdef const Job* job = stack.run.job
    cdef const Dimension* inner = &job.rows.dim[0]
    cdef Index first = task * stack.steps_per_task, size = stack.groups * stack.group_bytes
    cdef Heap values = Heap(NULL, scratch + GROUPS_OFFSET)
    cdef Lanes results[MAX_RESULTS]
    cdef Matrix matrix
    cdef int k
    if task and must_stop(stack.run):
        return
    if size > job.services.scratch_bytes - GROUPS_OFFSET - STACK_SPARE_BYTES:
        values = take_heap(stack.run, size)
    prepare_matrix(&matrix, stack, scratch)
    matrix.by_group = values.data
    for step in range(first, min(first + stack.steps_per_task, stack.steps)):
        if stack.run.outcome.load() != DONE:
            break
        matrix.data, matrix.band = job.operand[INPUT].data + step_offset(stack, step, INPUT), -1
        matrix.count = min(stack.at_once, inner.size - step % stack.inner_steps * stack.at_once)
        for k in range(job.kernel.results):
            results[k] = splat(NOT_A_NUMBER)
        stack.measure(&matrix, results)
        for k in range(RESULT, RESULT + job.kernel.results):
            write_line(
                job.operand[k].data + step_offset(stack, step, k), inner.stride[k],
                <const real*>&results[k - RESULT], matrix.count, &job.operand[k],
            )
    free(values.block)


cdef void measure_stack(Run* run, Measure measure, Index group_bytes) noexcept nogil:
    cdef Stack stack
    stack.run, stack.measure, stack.group_bytes = run, measure, group_bytes
    cut_stack(&stack, run.job)
    share_work(
        run, measure_matrices, &stack, ceil_div(stack.steps, stack.steps_per_task),
        run.job.rows.size * run.job.classes.size,
    )


cdef void transpose_if_quicker(Job* job) noexcept nogil:
    """For a measure that is the same for a matrix and its transpose."""
    cdef Dimension along = job.classes.dim[0], between = job.classes.dim[1]
    if along.size == 1 or (between.size > 1 and widest_stride(&between) < widest_stride(&along)):
        along, between = between, along
    if between.size > along.size and (along.size < WIDTH or between.size > MOST_PLAIN_LINES):
        if not suits_across(job, between.size, along.size, along.stride[INPUT]):
            along, between = between, along
    job.classes.dim[0], job.classes.dim[1] = along, between


# A large matrix is cut into parts, which are runs of bands that threads can share.
ctypedef void (*PartFunction)(const void* values, Matrix* matrix, Index part) noexcept nogil

cdef struct Parts:
    const Matrix* matrix
    PartFunction function
    const void* values


cdef inline Index count_parts(const Stack* stack) noexcept nogil:
    cdef Index most = 1 if stack.whole else min(stack.bands, MOST_PARTS)
    return clamp(stack.lines * stack.pitch // PART_ELEMENTS, 1, most)


cdef void process_part(const void* context, Index part, char* scratch) noexcept nogil:
    cdef const Parts* parts = <const Parts*>context
    cdef Matrix matrix = parts.matrix[0]
    prepare_matrix(&matrix, matrix.stack, scratch)
    parts.function(parts.values, &matrix, part)


cdef inline void for_each_part(
    Matrix* matrix, Index count, PartFunction function, const void* values
) noexcept nogil:
    cdef const Stack* stack = matrix.stack
    cdef Parts parts = Parts(matrix, function, values)
    if count == 1:
        function(values, matrix, 0)
    else:
        share_work(stack.run, process_part, &parts, count, stack.lines * stack.pitch // 2)
