# Batches and tiles: finding their data, staging it in, and storing what a kernel made of it.

cdef inline char* row_data(const Batch* batch, int operand, Index run) noexcept nogil:
    return batch.data[operand] + run * batch.plan.job.rows.dim[1].stride[operand]


cdef void locate_batch(Batch* batch, Index number) noexcept nogil:
    cdef const Plan* plan = batch.plan
    cdef const Dimensions* rows = &plan.job.rows
    cdef Index first_row = 0, first_run = 0, position, end
    cdef int k, i
    if rows.count == 1:
        first_row = min(number * plan.run_rows, plan.even_rows)
    else:
        first_row = min(number % plan.inner_batches * plan.run_rows, plan.even_rows)
        number //= plan.inner_batches
        first_run = number % plan.second_batches * plan.runs
        number //= plan.second_batches
    for k in range(OPERANDS):
        batch.data[k] = plan.job.operand[k].data + first_row * rows.dim[0].stride[k]
    for i in range(1, rows.count):
        position = first_run
        if i > 1:
            position = number % rows.dim[i].size
            number //= rows.dim[i].size
        for k in range(OPERANDS):
            batch.data[k] += position * rows.dim[i].stride[k]
    end = plan.even_rows if first_row < plan.even_rows else rows.dim[0].size
    batch.run_rows = min(plan.run_rows, end - first_row)
    batch.runs = min(plan.runs, rows.dim[1].size - first_run)
    batch.rows = batch.runs * batch.run_rows
    batch.groups = ceil_div(batch.rows, WIDTH)


cdef void read_labels(Batch* batch) noexcept nogil:
    cdef Index stride = batch.plan.job.rows.dim[0].stride[LABEL]
    cdef const char* source
    batch.labels = <const int64_t*>batch.data[LABEL]
    if batch.runs > 1 or stride != sizeof(int64_t):
        batch.labels = batch.gathered_labels
        for run in range(batch.runs):
            source = row_data(batch, LABEL, run)
            for i in range(batch.run_rows):
                batch.gathered_labels[run * batch.run_rows + i] = (
                    <const int64_t*>(source + i * stride)
                )[0]


cdef inline void read_row_values(Batch* batch, int operand, Lanes* to, real absent) noexcept nogil:
    cdef const Job* job = batch.plan.job
    for group in range(batch.groups):
        to[group] = splat(absent)
    for run in range(batch.runs if has(batch, operand) else 0):
        read_line(
            <real*>to + run * batch.run_rows, row_data(batch, operand, run),
            job.rows.dim[0].stride[operand], batch.run_rows, &job.operand[operand],
        )


cdef void read_weights(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.plan.job
    cdef real* row_weights = <real*>batch.row_weights
    cdef real* label_weights = <real*>batch.label_weights
    cdef const int64_t* labels = batch.labels
    cdef int64_t ignored = job.options.ignore_index
    cdef Index rows = batch.rows
    read_row_values(batch, ROW_WEIGHT, batch.row_weights, absent=1)
    batch.weights = batch.row_weights
    if labels == NULL:
        return
    for i in range(rows):
        row_weights[i] = row_weights[i] * (labels[i] != ignored)
    for group in range(batch.groups):
        batch.label_weights[group] = batch.row_weights[group]
    if job.options.class_weight != NULL:
        for i in range(rows):
            if 0 <= labels[i] < job.classes.size:
                label_weights[i] = <real>(label_weights[i] * job.options.class_weight[labels[i]])
        if job.options.smoothing == 0:
            batch.weights = batch.label_weights


cdef void begin_batch(Batch* batch, Index number) noexcept nogil:
    cdef const Job* job = batch.plan.job
    locate_batch(batch, number)
    batch.labels = NULL
    batch.weights = NULL
    if has(batch, LABEL):
        read_labels(batch)
    if job.ignores_labels or job.options.class_weight != NULL or has(batch, ROW_WEIGHT):
        read_weights(batch)
    for k in range(job.kernel.results, job.kernel.results + job.kernel.row_inputs):
        read_row_values(batch, RESULT + k, batch.results[k], absent=0)


cdef inline double total_of_rows(const Lanes* values, Index rows) noexcept nogil:
    cdef const real* scalars = <const real*>values
    cdef double partial[8]
    cdef double total = 0
    cdef Index i = 0, j
    if rows >= 8:
        for j in range(8):
            partial[j] = 0
        while i + 8 <= rows:
            for j in range(8):
                partial[j] += scalars[i + j]
            i += 8
        for j in range(4):
            total += partial[j] + partial[j + 4]
    for j in range(i, rows):
        total += scalars[j]
    return total


cdef void end_batch(const Batch* batch, double* totals) noexcept nogil:
    """Store the batch's results, or add them to `totals`."""
    cdef const Job* job = batch.plan.job
    cdef const real* values
    cdef Index stride
    cdef char* to
    cdef int k
    for k in range(job.kernel.results):
        if job.sums_results:
            totals[k] += total_of_rows(batch.results[k], batch.rows)
        elif has(batch, RESULT + k):
            stride = job.rows.dim[0].stride[RESULT + k]
            for run in range(batch.runs):
                values = <const real*>batch.results[k] + run * batch.run_rows
                to = row_data(batch, RESULT + k, run)
                if job.operand[RESULT + k].storage != INT64:
                    write_line(to, stride, values, batch.run_rows, &job.operand[RESULT + k])
                    continue
                for i in range(batch.run_rows):
                    (<int64_t*>(to + i * stride))[0] = (
                        <int64_t>values[i] + <int64_t>values[i + MAX_ROWS]
                    )


cdef Index class_offset(const Dimensions* classes, int operand, Index position) noexcept nogil:
    cdef Index offset = 0
    for i in range(classes.count - 1):
        offset += position % classes.dim[i].size * classes.dim[i].stride[operand]
        position //= classes.dim[i].size
    return offset + position * classes.dim[classes.count - 1].stride[operand]


cdef void copy_tile(const Batch* batch, const Tile* tile, int k) noexcept nogil:
    """Move operand k between its array and its buffer, one block of regular strides at a time."""
    cdef const Job* job = batch.plan.job
    cdef const Dimension* inner = &job.classes.dim[0]
    cdef Index pitch = batch.plan.pitch, row_stride = job.rows.dim[0].stride[k]
    cdef Index done = 0, position, count, offset
    cdef Block block
    block.operand = &job.operand[k]
    block.pitch = pitch
    while done < tile.length:
        position = tile.start + done
        count = tile.length
        offset = position * inner.stride[k]
        if job.classes.count > 1:
            count = min(tile.length - done, inner.size - position % inner.size)
            offset = class_offset(&job.classes, k, position)
        if tile.across:
            block.lines, block.line_stride = count, inner.stride[k]
            block.length, block.stride = batch.run_rows, row_stride
        else:
            block.lines, block.line_stride = batch.run_rows, row_stride
            block.length, block.stride = count, inner.stride[k]
        for run in range(batch.runs):
            block.data = row_data(batch, k, run) + offset
            if tile.across:
                block.buffer = tile.stream[k].data + done * pitch + run * batch.run_rows
            else:
                block.buffer = tile.stream[k].data + run * batch.run_rows * pitch + done
            copy_block(&block, k >= OUTPUT)
        done += count


cdef inline bint is_staged(const Batch* batch, int k) noexcept nogil:
    cdef Access access = batch.plan.access[k]
    return access == STAGED or access == DIRECT and batch.plan.across and batch.rows % WIDTH != 0


cdef inline void aim_stream(
    Stream* stream, const Batch* batch, int k, Index start, bint writes
) noexcept nogil:
    """Point the stream at operand k's own memory, and its prefetches at what comes next."""
    cdef const Plan* plan = batch.plan
    cdef Index row_stride = plan.job.rows.dim[0].stride[k]
    cdef Index class_stride = plan.job.classes.dim[0].stride[k]
    cdef Index next_tile = plan.piece_length * class_stride
    if k == OUTPUT and plan.terms_in_output and not plan.across:
        next_tile = NEAR_PREFETCH * class_stride
    elif k >= OUTPUT and plan.whole:
        next_tile = 0
    elif writes and not plan.across and plan.access[k] == DIRECT:  # one sweep: L1 need hold no more
        next_tile = NEAR_PREFETCH * class_stride
    elif plan.whole and plan.inner_batches > 1:
        next_tile = plan.run_rows * row_stride
    elif plan.whole:
        next_tile = plan.runs * plan.job.rows.dim[1].stride[k]
    stream.data = <real*>(batch.data[k] + start * class_stride)
    stream.upcoming = <const char*>(<size_t>stream.data + next_tile)
    stream.upcoming_line_step = row_stride * (WIDTH if plan.across else 1)
    stream.upcoming_step = class_stride
    if not plan.across or row_stride > class_stride:
        stream.upcoming_step *= WIDTH
    stream.line_step = stream.upcoming_line_step // <Index>sizeof(real)
    stream.step = class_stride // <Index>sizeof(real) if plan.across else WIDTH


cdef void locate_labels(const Batch* batch, Workspace* workspace) noexcept nogil:
    cdef real* local = <real*>workspace.labels
    cdef const int64_t* labels = batch.labels
    cdef uint64_t start = workspace.tile.start, length = workspace.tile.length
    cdef Index rows = batch.rows
    workspace.labels[batch.groups - 1] = splat(length)
    for i in range(rows):
        local[i] = <int32_t>min(<uint64_t>labels[i] - start, length)
    workspace.tile.labels = workspace.labels


cdef void open_tile(
    const Batch* batch, Workspace* workspace, Index piece, bint writes
) noexcept nogil:
    """Make workspace.tile show this piece of the batch, with its inputs staged."""
    cdef const Plan* plan = batch.plan
    cdef const Job* job = plan.job
    cdef Tile* tile = &workspace.tile
    cdef real* buffer = <real*>workspace.scratch
    cdef Stream* stream
    cdef int k
    tile.settings = batch.settings
    tile.across, tile.whole = plan.across, plan.whole
    tile.rows, tile.groups = batch.rows, batch.groups
    tile.start = piece * plan.piece_length
    tile.length = min(plan.piece_length, job.classes.size - tile.start)
    tile.streaming = plan.streaming and tile.length >= ALIGNED_FROM
    tile.weights = batch.weights
    tile.labels = NULL
    if batch.labels != NULL:
        locate_labels(batch, workspace)

    for k in range(TERMS):
        stream = &tile.stream[k]
        if plan.access[k] == ABSENT:
            stream[0] = Stream(NULL, 0, 0, <const char*>tile, 0, 0)
        elif plan.access[k] == CONSTANT:
            stream[0] = Stream(
                <real*>&workspace.constants[k - FACTOR], 0, 0, <const char*>tile, 0, 0
            )
            read_line(stream.data, batch.data[k], 0, WIDTH if tile.length else 0, &job.operand[k])
        else:
            aim_stream(stream, batch, k, tile.start, writes)
            if is_staged(batch, k):
                stream.data = buffer
                stream.line_step = WIDTH if plan.across else plan.pitch
                stream.step = plan.pitch if plan.across else WIDTH
                buffer += plan.buffer_size
                if k < OUTPUT:
                    copy_tile(batch, tile, k)
    if tile.streaming:
        tile.stream[OUTPUT].upcoming, tile.stream[OUTPUT].upcoming_line_step = <const char*>tile, 0
        tile.stream[OUTPUT].upcoming_step = 0
    for k in range(TERMS, TERMS + job.kernel.term_buffers):
        tile.stream[k].data = buffer
        tile.stream[k].line_step = tile.length * WIDTH if plan.across else round_up(tile.length)
        tile.stream[k].step = WIDTH
        buffer += plan.buffer_size
    tile.piece_peak = NULL
    if plan.terms_in_output:
        tile.stream[TERMS] = tile.stream[OUTPUT]
        if not plan.whole:
            tile.piece_peak = <real*>&batch.piece_peaks[piece]
    if job.prepares:
        job.kernel.prepare(tile)


cdef void store_outputs(const Batch* batch, const Tile* tile) noexcept nogil:
    for k in range(OUTPUT, SECOND_OUTPUT + 1):
        if is_staged(batch, k):
            copy_tile(batch, tile, k)
