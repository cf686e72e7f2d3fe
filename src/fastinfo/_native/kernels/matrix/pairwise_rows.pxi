# The rows of a divergence matrix's inputs: their panels and totals, and the pairs of them that
# are left to the row-wise kernel.

cdef struct Side:
    int operand
    Index rows, row_stride, stride, panels
    Sum* factors  # by panel: what scales each row; NaN for a row left to the row-wise kernel

cdef struct Pairwise:
    Crew* crew
    const MatrixJob* task
    Method method
    Side p, q
    Index classes, runs
    Index tile_rows, tile_columns, column_tiles, panels_per_task


cdef void stage_panel(
    const Pairwise* pairwise, const Side* side, Index panel, Index run, Lanes* to
) noexcept nogil:
    cdef const Job* job = pairwise.task.job
    cdef const Operand* operand = &job.operand[side.operand]
    cdef Block block = Block(
        operand.data + panel * WIDTH * side.row_stride + run * RUN * side.stride, operand,
        run_length(pairwise, run), side.stride, min(side.rows - panel * WIDTH, WIDTH),
        side.row_stride, <real*>to, WIDTH,
    )
    if block.length < WIDTH:
        fill(block.buffer, 0, block.lines * WIDTH)
    copy_block(&block, False)
    if job.prepares:
        for c in range(block.lines):
            to[c] = with_pseudocount(to[c], &pairwise.crew.settings)


cdef inline Index run_length(const Pairwise* pairwise, Index run) noexcept nogil:
    return min(pairwise.classes - run * RUN, RUN)


cdef Sum find_factors(
    const Pairwise* pairwise, const Side* side, Index panel, Lanes* counts
) noexcept nogil:
    """2^WORKING_EXPONENT over each row's total, to twice the precision."""
    total: Sum = empty_sum()
    lowest: Lanes = splat(0)
    for run in range(pairwise.runs):
        if run % 1024 == 1023 and must_stop(pairwise.crew):
            break
        stage_panel(pairwise, side, panel, run, counts)
        part: Sum = Sum(total.error, splat(0))
        for c in range(run_length(pairwise, run)):
            add_exactly(&part, counts[c])
            lowest = minimum(counts[c], lowest)
        total.error = part.error
        add_exactly(&total, part.value)
    if lane_flags(lowest < 0):
        pairwise.crew.plan.outcome.store(NEGATIVE_INPUT)
    mass: Lanes = power_of_two(splat(WORKING_EXPONENT))
    in_range: Mask = (total.value > 2.0 ** -40) & (total.value < 2.0 ** 50)
    factor: Lanes = or_nan(in_range, mass / total.value)
    shortfall: Lanes = mul_add(-factor, total.error, exact_mul_add(-factor, total.value, mass))
    return Sum(factor, shortfall / total.value)


cdef void survey_rows(const void* context, Index task, char* scratch) noexcept nogil:
    """The factors of p's panels are followed by those of q's, unless they are the same."""
    cdef const Pairwise* pairwise = <const Pairwise*>context
    cdef Index first = task * pairwise.panels_per_task, own = pairwise.p.panels
    for panel in range(first, min(first + pairwise.panels_per_task, surveyed_panels(pairwise))):
        pairwise.p.factors[panel] = (
            find_factors(pairwise, &pairwise.p, panel, <Lanes*>scratch) if panel < own
            else find_factors(pairwise, &pairwise.q, panel - own, <Lanes*>scratch)
        )


cdef inline Index surveyed_panels(const Pairwise* pairwise) noexcept nogil:
    return pairwise.p.panels + (0 if pairwise.task.symmetric else pairwise.q.panels)


cdef inline Operand row_of(const Pairwise* pairwise, const Side* side, Index row) noexcept nogil:
    cdef Operand operand = pairwise.task.job.operand[side.operand]
    operand.data += row * side.row_stride
    return operand


cdef void compare_rows(
    const Pairwise* pairwise, Index row, Index column, real* entry
) noexcept nogil:
    """Run the row-wise kernel on one pair."""
    cdef const Job* whole = pairwise.task.job
    cdef Job job
    memcpy(&job, whole, <const char*>&whole.rows - <const char*>whole)
    job.kernel, job.threads = pairwise.task.single_pair, 1
    job.operand[P_COUNTS] = row_of(pairwise, &pairwise.p, row)
    job.operand[Q_COUNTS] = row_of(pairwise, &pairwise.q, column)
    job.operand[RESULT] = Operand(<char*>entry, FLOAT32 if SINGLE else FLOAT64, sizeof(real))
    job.rows.count = job.classes.count = job.rows.size = 1
    job.rows.dim[0] = job.rows.dim[1] = job.classes.dim[1] = whole.classes.dim[1]  # of size 1
    job.classes.dim[0], job.classes.size = whole.classes.dim[0], pairwise.classes
    outcome = run(&job)
    if outcome != DONE:
        pairwise.crew.plan.outcome.store(outcome)


cdef void redo_missing(
    const Pairwise* pairwise, Index row, Index left, Index columns, real* entries
) noexcept nogil:
    """Replace the NaN among these entries of a row."""
    for column in range(columns):
        if entries[column] != entries[column] and not must_stop(pairwise.crew):
            compare_rows(pairwise, row, left + column, entries + column)
