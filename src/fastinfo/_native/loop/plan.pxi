# How a job is cut into batches and pieces.
#
# The cut depends on shapes, strides and dtypes alone, never on addresses or threads, and so do the
# bits of the result.

cdef enum:
    # Sizes found by measurement. Bytes are those of one operand's tile unless stated.
    SHORT_ROW = 47  # up to this many classes, transposing is cheaper than folding
    SHORT_ROW_OF_DOUBLES = 31  # the same, if narrow vectors must transpose an output too
    TILE_BYTES = 128 * 1024  # of all a tile's streams together with each input's next tile
    PIECE_BYTES = 128 * 1024
    STRIP_BYTES = 16 * 1024  # of a tile whose vectors run across rows in place
    STRIP_PIECE_BYTES = 64 * 1024
    L2_BYTES = 256 * 1024  # up to this size, a row stays whole and its terms are stored
    BUFFER_BYTES = 600 * 1024  # of all buffers together
    STREAMED_FROM = 32 << 20  # bytes of a whole output, which no cache would keep
    SURELY_WHOLE = 128  # elements
    NEAR_PREFETCH = 512  # elements
    TASK_ELEMENTS = 16384


cdef inline Index power_of_two_within(Index limit) noexcept nogil:
    cdef Index power = 1
    while 2 * power <= limit:
        power *= 2
    return power


cdef inline bint is_native(const Operand* operand) noexcept nogil:
    return operand.storage == (FLOAT32 if SINGLE else FLOAT64)


cdef Index widest_stride(const Dimension* dim) noexcept nogil:
    return max(
        max(dim.stride[INPUT], -dim.stride[INPUT]), max(
            dim.stride[SECOND_INPUT], -dim.stride[SECOND_INPUT]
        )
    )


cdef bint is_constant(const Dimensions* dims, int operand) noexcept nogil:
    for i in range(dims.count):
        if dims.dim[i].stride[operand] != 0:
            return False
    return True


cdef inline bint crowds_cache(const Plan* plan, int operand) noexcept nogil:
    """Whether a strip's lines all fall in a few cache sets, and so are gone by the next sweep."""
    cdef const Dimensions* classes = &plan.job.classes
    cdef bint aliased = <size_t>(classes.dim[0].stride[operand] + 8) % (PAGE // 2) <= 16
    return plan.across and classes.size > 6 and aliased


cdef Index choose_access(Plan* plan) noexcept nogil:
    """Decide how each operand is reached; return how many buffers a tile may need."""
    cdef Job* job = plan.job
    cdef const Dimension* vector_dim = (&job.rows if plan.across else &job.classes).dim
    cdef bint regular = plan.runs == 1 and job.classes.dim[1].size == 1
    cdef Index buffers = job.kernel.term_buffers
    cdef int k
    for k in range(TERMS):
        if job.operand[k].data == NULL:
            plan.access[k] = ABSENT
        elif FACTOR <= k < OUTPUT and is_constant(&job.rows, k) and is_constant(&job.classes, k):
            plan.access[k] = CONSTANT
        else:
            plan.access[k] = STAGED
            if regular and is_native(&job.operand[k]) and vector_dim.stride[k] == sizeof(real):
                if (k >= OUTPUT or not job.prepares) and not crowds_cache(plan, k):
                    plan.access[k] = DIRECT
            # Across rows, a batch that ends in a partial group is staged whatever its strides.
            buffers += plan.access[k] == STAGED or plan.across
    return max(buffers, 1)


cdef inline Index tile_rows(const Plan* plan) noexcept nogil:
    """With the padding that fills a last group."""
    return round_up(plan.runs * plan.run_rows) if plan.across else plan.runs * plan.run_rows


cdef inline Index classes_within(const Plan* plan, Index tile_bytes, Index buffers) noexcept nogil:
    """The most classes that a tile of this size holds, if its buffers are to fit too."""
    cdef Index rows = tile_rows(plan), buffer_rows = rows + (WIDTH if plan.across else 0)
    return min(tile_bytes // rows, BUFFER_BYTES // (buffers * buffer_rows)) // <Index>sizeof(real)


cdef void choose_rows(Plan* plan, Index row_bytes, Index tile_bytes) noexcept nogil:
    """Decide which way vectors run, and how many rows make a batch."""
    cdef const Job* job = plan.job
    cdef Index run = job.rows.dim[0].size, rows = MAX_ROWS
    if job.kernel.term_buffers == 2:  # such kernels keep so many values a row that they fill L1
        rows //= 2
    if rows * row_bytes > tile_bytes:
        rows = max(tile_bytes // row_bytes, 1)
    cdef bint interleaved = (  # neighbours in memory are in different rows
        run > 1 and 0 < widest_stride(&job.rows.dim[0]) < widest_stride(&job.classes.dim[0])
    )
    cdef bint transposes_twice = job.kernel.outputs and not SINGLE and WIDTH <= 4
    cdef Index longest = SHORT_ROW_OF_DOUBLES if transposes_twice else SHORT_ROW
    plan.across = (
        (job.classes.size <= longest and job.rows.size >= QUAD) or (interleaved and run >= WIDTH)
    )
    if interleaved and plan.across:  # wide strips use each page and cache line well
        rows = clamp(STRIP_BYTES // row_bytes, MAX_ROWS // 2, MAX_ROWS)
    elif interleaved:
        rows = max(rows, run)
    if plan.across or rows > WIDTH:
        rows = max(rows & -WIDTH, WIDTH)
    plan.runs, plan.run_rows = 1, min(rows, run)
    if 2 * run <= rows and run < 2 * WIDTH and (plan.across or run * job.classes.size < 256):
        plan.runs = min(rows // run, job.rows.dim[1].size)


cdef void choose_pieces(Plan* plan, Index classes, Index tile_bytes, Index buffers) noexcept nogil:
    cdef const Job* job = plan.job
    cdef Index inputs = 1 + (job.operand[SECOND_INPUT].data != NULL), most_rows
    cdef Index limit = L2_BYTES if job.kernel.term_buffers else tile_bytes
    if plan.across and job.kernel.term_buffers < 2:
        limit = L2_BYTES // inputs
    plan.whole = (
        job.rows.size * classes <= SURELY_WHOLE or classes <= classes_within(plan, limit, buffers)
    )
    plan.piece_length = classes
    if plan.whole:
        return
    limit = PIECE_BYTES // inputs
    if plan.across:
        # The summaries of every level of the merge tree must fit in SUMMARY_BYTES.
        most_rows = MAX_ROWS if classes < 1 << 19 else MAX_ROWS // 4
        plan.runs = min(plan.runs, max(most_rows // plan.run_rows, 1))
        plan.run_rows = min(most_rows // plan.runs, job.rows.dim[0].size)
        limit = STRIP_PIECE_BYTES
    plan.piece_length = power_of_two_within(classes_within(plan, limit, buffers))


cdef bint can_store_terms_in_output(const Plan* plan) noexcept nogil:
    """The output is then written while the exponentials keep the CPU busy, and scaled in cache."""
    cdef const Job* job = plan.job
    if job.kernel.term_buffers != 1 or plan.access[OUTPUT] == ABSENT:
        return False
    for k in range(OUTPUT):
        if job.operand[k].data == job.operand[OUTPUT].data:
            return False
    return plan.whole or (
        plan.access[OUTPUT] == DIRECT and not plan.across and plan.runs * plan.run_rows == 1
        and plan.pieces <= MOST_PIECES_IN_OUTPUT
    )


cdef bint can_stream(const Plan* plan) noexcept nogil:
    cdef const Job* job = plan.job
    cdef size_t lead = (<size_t>job.operand[OUTPUT].data - <size_t>job.operand[INPUT].data) % PAGE
    # With the output just ahead of the input in a page, each load would wait for a streamed store.
    cdef bint reads_input = not (plan.whole and job.kernel.term_buffers)
    return (
        plan.access[OUTPUT] == DIRECT and not plan.across and job.classes.size >= ALIGNED_FROM
        and job.rows.size * job.classes.size * <Index>sizeof(real) >= STREAMED_FROM
        and job.operand[OUTPUT].data != job.operand[INPUT].data
        and not (reads_input and 0 < lead < PAGE // 4)
    )


cdef void make_plan(Plan* plan, Job* job) noexcept nogil:
    cdef Index classes = max(job.classes.size, 1), run = job.rows.dim[0].size, rows
    cdef Index streams = (
        2 if job.operand[SECOND_INPUT].data == NULL else 4
    ) + job.kernel.term_buffers
    cdef Index tile_bytes = TILE_BYTES // (streams + job.kernel.outputs)
    cdef Index task_elements = clamp(job.rows.size * classes // 8, TASK_ELEMENTS, 4 * TASK_ELEMENTS)
    plan.job = job
    choose_rows(plan, classes * sizeof(real), tile_bytes)
    choose_pieces(plan, classes, tile_bytes, choose_access(plan))
    plan.pieces = 1 if plan.whole else ceil_div(classes, plan.piece_length)

    # A spare vector per line takes the overshoot of staging, and keeps lines off one cache set.
    rows = plan.runs * plan.run_rows
    plan.pitch = round_up(rows if plan.across else plan.piece_length) + WIDTH
    plan.buffer_size = plan.pitch * (plan.piece_length if plan.across else rows) + 5 * WIDTH
    # An output cannot both hold terms and stream. Only the widest vectors outrun the memory.
    plan.terms_in_output = can_store_terms_in_output(plan)
    plan.streaming = can_stream(plan) and (WIDTH >= 16 or not plan.terms_in_output)
    plan.terms_in_output &= not plan.streaming

    plan.even_rows = run
    if plan.across and plan.access[INPUT] == DIRECT and run > 4 * WIDTH:
        plan.even_rows = run & -WIDTH
    plan.inner_batches = ceil_div(plan.even_rows, plan.run_rows) + (plan.even_rows < run)
    plan.second_batches = ceil_div(job.rows.dim[1].size, plan.runs)
    plan.batches = plan.inner_batches * plan.second_batches
    for i in range(2, job.rows.count):
        plan.batches *= job.rows.dim[i].size
    plan.batches_per_task = max(task_elements // (rows * classes), 1) if plan.batches > 1 else 1
