# The entropies of rows of different lengths that lie end to end, as in a CSR matrix.
#
# Zeros add nothing to an entropy. So each task pads its rows of about one length into a dense
# block, which stays in its core's cache, and runs the ordinary kernel on that block.

cdef enum:
    # A task takes rows until their entries, plus ROW_COST for each, reach TASK_COST. With a last
    # row of that many entries and the padding, they take under 400 KiB of a scratch block.
    TASK_COST = 1 << 14
    ROW_COST = 4
    MOST_TASK_ROWS = TASK_COST // ROW_COST
    LENGTH_CLASSES = 64  # enough for rows of up to TASK_COST entries

cdef struct RaggedRows:
    const KernelModule* module
    const Kernel* kernel
    double scale
    Operand values, results
    const Index* offsets  # row r runs from offsets[r] to offsets[r + 1]
    Index rows
    Outcome outcome  # DONE, or the failure of some task

cdef struct Block:  # the rows of one length class
    Index rows, width
    Index first  # of its rows, in the task's `results`
    char* end  # of the rows that are padded so far

cdef struct TaskSpace:  # the start of a scratch block; the padded rows follow
    Job job
    Block block[LENGTH_CLASSES]
    uint8_t length_class[MOST_TASK_ROWS]
    double results[MOST_TASK_ROWS]  # or as many floats


cdef void run_in_turn(Task task, void* context, Index count, double nanoseconds) noexcept nogil:
    for number in range(count):
        task(context, number)


cdef bint never_interrupted(int64_t* last_check) noexcept nogil:
    return False


# For a kernel that runs inside a task, and so must keep to its thread.
cdef Services own_thread = runtime.services[0]
own_thread.parallel_for, own_thread.interrupted = run_in_turn, never_interrupted
assert own_thread.scratch_bytes >= 400 << 10


cdef inline int length_class(Index length) noexcept nogil:
    """There are four to an octave, so padding a row to the longest of its class adds under 25%."""
    cdef double as_float = length | 3
    cdef uint64_t bits
    memcpy(&bits, &as_float, sizeof(bits))
    return (bits >> 50) - (1023 << 2)  # the exponent, and two bits of the mantissa


cdef Index first_row_from(const RaggedRows* ragged, Index cost) noexcept nogil:
    """The first row such that those before it cost at least this much."""
    cdef Index low = 0, high = ragged.rows
    while low < high:
        middle = (low + high) // 2
        if ragged.offsets[middle] + ROW_COST * middle < cost:
            low = middle + 1
        else:
            high = middle
    return low


cdef void set_axis(Dimensions* axes, Index size, Index stride, Index result_stride) noexcept nogil:
    memset(axes.dim, 0, 2 * sizeof(Dimension))
    axes.count, axes.size, axes.dim[0].size, axes.dim[1].size = 1, size, size, 1
    if size > 1:
        axes.dim[0].stride[INPUT], axes.dim[0].stride[RESULT] = stride, result_stride


cdef void measure_block(
    RaggedRows* ragged, Job* job, char* values, Index rows, Index width, char* results
) noexcept nogil:
    memset(job, 0, <char*>&job.rows - <char*>job)
    job.kernel, job.services, job.threads = ragged.kernel, &own_thread, 1
    job.options = default_options()
    job.options.scale = ragged.scale
    job.operand[INPUT], job.operand[RESULT] = ragged.values, ragged.results
    job.operand[INPUT].data, job.operand[RESULT].data = values, results
    set_axis(&job.rows, rows, width * ragged.values.itemsize, ragged.results.itemsize)
    set_axis(&job.classes, width, ragged.values.itemsize, 0)
    outcome = ragged.module.run(job)
    if outcome != DONE:
        ragged.outcome = outcome


cdef void measure_padded(
    RaggedRows* ragged, TaskSpace* space, Index first, Index rows
) noexcept nogil:
    cdef const Index* offsets = ragged.offsets + first
    cdef Index itemsize = ragged.values.itemsize, result_size = ragged.results.itemsize, placed = 0
    cdef char* padded = <char*>(space + 1)
    cdef char* end = padded
    cdef Block* block
    memset(space.block, 0, sizeof(space.block))
    for row in range(rows):
        length = offsets[row + 1] - offsets[row]
        space.length_class[row] = length_class(length)
        block = &space.block[space.length_class[row]]
        block.rows, block.width = block.rows + 1, max(block.width, length, 1)
    for kind in range(LENGTH_CLASSES):
        block = &space.block[kind]
        block.first, block.end = placed, end
        placed, end = placed + block.rows, end + block.rows * block.width * itemsize
    memset(padded, 0, end - padded)
    for row in range(rows):
        block = &space.block[space.length_class[row]]
        memcpy(
            block.end, ragged.values.data + offsets[row] * itemsize,
            (offsets[row + 1] - offsets[row]) * itemsize,
        )
        block.end += block.width * itemsize

    for kind in range(LENGTH_CLASSES):
        block = &space.block[kind]
        if block.rows:
            results = <char*>space.results + block.first * result_size
            measure_block(ragged, &space.job, padded, block.rows, block.width, results)
        padded = block.end
    for row in range(rows):
        block = &space.block[space.length_class[row]]
        if result_size == sizeof(double):
            (<double*>ragged.results.data)[first + row] = space.results[block.first]
        else:
            (<float*>ragged.results.data)[first + row] = (<float*>space.results)[block.first]
        block.first += 1


cdef void entropies_task(void* context, Index task) noexcept nogil:
    cdef RaggedRows* ragged = <RaggedRows*>context
    cdef Index first = first_row_from(ragged, task * TASK_COST)
    cdef Index end = first_row_from(ragged, (task + 1) * TASK_COST)
    if first == end:
        return
    cdef TaskSpace* space = <TaskSpace*>own_thread.take_scratch()
    if space == NULL:
        ragged.outcome = OUT_OF_MEMORY
        return
    cdef Index last_length = ragged.offsets[end] - ragged.offsets[end - 1]
    if last_length > TASK_COST:  # only a task's last row can be this long; it is read in place
        end -= 1
        measure_block(
            ragged, &space.job, ragged.values.data + ragged.offsets[end] * ragged.values.itemsize,
            1, last_length, ragged.results.data + end * ragged.results.itemsize,
        )
    measure_padded(ragged, space, first, end - first)
    own_thread.return_scratch(<char*>space)


cdef Operand operand_of(cnp.ndarray array) except *:
    cdef Index size = array.dtype.itemsize
    cdef int log_size = (size >= 2) + (size >= 4) + (size >= 8)
    cdef int storage = {
        "b": BOOL, "i": INT8 + log_size, "u": UINT8 + log_size,
        "f": FLOAT32 if size == 4 else FLOAT64 if size == 8 else FLOAT16,
    }[array.dtype.kind]
    return Operand(array.data, <Storage>storage, size)


def row_entropies(cnp.ndarray values, cnp.ndarray offsets, double scale):
    """Return each row's entropy in nats times `scale`, or None if a value is negative.

    Both arrays are contiguous. `offsets`, of np.intp, rises from 0 to at most `len(values)`.
    """
    cdef bint in_float = values.dtype.char in "ef"
    cdef cnp.ndarray results = np.empty(len(offsets) - 1, np.float32 if in_float else np.float64)
    cdef const KernelModule* module = runtime.float_kernels if in_float else runtime.double_kernels
    cdef RaggedRows ragged = RaggedRows(
        module=module, kernel=&module.kernels[<int>_engine.kernels.entropy.number], scale=scale,
        values=operand_of(values), results=operand_of(results),
        offsets=<const Index*>offsets.data, rows=len(results), outcome=DONE,
    )
    cdef Index cost = ragged.offsets[ragged.rows] + ROW_COST * ragged.rows
    share_out(entropies_task, &ragged, parts_of(cost, TASK_COST), nanoseconds=2.0 * cost)
    if ragged.outcome == OUT_OF_MEMORY:
        raise MemoryError("no memory for a thread's scratch block")
    return results if ragged.outcome == DONE else None
