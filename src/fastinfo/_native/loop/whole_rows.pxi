# For kernels that rank classes: they take one row at a time, whole and contiguous.

cdef enum:
    TRANSPOSED_BYTES = 4 << 20  # the most that is staged at once when rows are interleaved

cdef struct WholeRow:
    const real* values
    const char* upcoming  # the next row, to prefetch
    Index number  # within the batch
    char* space  # for the kernel's own use, aligned for Lanes

ctypedef void (*RowFunction)(Batch* batch, const WholeRow* row) noexcept nogil


cdef inline char* row_operand(const Batch* batch, int operand, const WholeRow* row) noexcept nogil:
    """Where an operand that has a value for each row has this row's."""
    cdef Index stride = batch.plan.job.rows.dim[0].stride[operand]
    if batch.runs == 1:
        return batch.data[operand] + row.number * stride
    return (
        row_data(batch, operand, row.number // batch.run_rows)
        + row.number % batch.run_rows * stride
    )


cdef inline void write_row_results(
    const Batch* batch, int operand, const WholeRow* row, const real* values, Index count
) noexcept nogil:
    """For an operand that points to the first of each row's contiguous results."""
    cdef const Operand* results = &batch.plan.job.operand[operand]
    narrow(row_operand(batch, operand, row), results.itemsize, values, count, results.storage)


cdef void for_each_whole_row(Batch* batch, RowFunction function, Index space) noexcept nogil:
    """Call `function` on each row of the batch, with `space` bytes to work in."""
    cdef const Job* job = batch.plan.job
    cdef const Operand* operand = &job.operand[INPUT]
    cdef Block block = Block(
        data=NULL, operand=operand, lines=0, line_stride=job.rows.dim[0].stride[INPUT],
        length=batch.classes, stride=job.classes.dim[0].stride[INPUT], buffer=NULL,
        pitch=round_up(batch.classes) + WIDTH,
    )
    cdef bint staged = not (is_native(operand) and block.stride == sizeof(real))
    cdef Index row_bytes = block.pitch * sizeof(real), together = 1, line = 0
    if batch.across:  # neighbouring rows share cache lines, so they are staged together
        together = clamp(TRANSPOSED_BYTES // row_bytes, 1, MOST_LANES)
    cdef Index staged_bytes = together * row_bytes if staged else 0
    cdef bint fits = staged_bytes + space <= job.services.scratch_bytes
    cdef Heap memory = (
        Heap(NULL, take_scratch(batch.run)) if fits else take_heap(batch.run, staged_bytes + space)
    )
    if memory.data == NULL:
        return
    cdef WholeRow row
    block.buffer, row.space = <real*>memory.data, memory.data + staged_bytes
    for row.number in range(batch.rows):
        block.data = row_operand(batch, INPUT, &row)
        row.values, row.upcoming = <const real*>block.data, block.data + block.line_stride
        if staged:
            if line == block.lines:
                line, block.lines = 0, min(together, batch.run_rows - row.number % batch.run_rows)
                copy_block(&block, writes=False)
            row.values = block.buffer + line * block.pitch
            row.upcoming = <const char*>row.values
            line += 1
        function(batch, &row)
    if fits:
        job.services.return_scratch(memory.data)
    else:
        free(memory.block)
