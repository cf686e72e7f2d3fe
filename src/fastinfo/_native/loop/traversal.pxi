# The traversal of rows: batches over threads, and the pieces of long rows through a fixed tree.

cdef enum:
    WAVE_NANOSECONDS = 8_000_000  # work between chances to notice Ctrl-C
    WORTH_SPLITTING = 20_000  # nanoseconds in a row, if there are other rows to share instead
    WAVE_TASKS = 1024
    MAX_BRANCHES = 64
    # A scratch block holds the buffers, then the Workspace, the tile's spare room, the Batch and
    # its group arrays, and last the summaries of the merge tree.
    WORKSPACE_OFFSET = 640 * 1024
    SPARE_BYTES = 48 * 1024
    SUMMARY_BYTES = 288 * 1024

# One pass over all the pieces of a batch.
cdef struct Pass:
    Batch* batch
    TileFunction function
    Merge merge  # NULL if there are no summaries
    const void* rows
    Index summary_size
    bint writes

# The part of a pass whose branches threads share.
cdef struct Fork:
    const Pass* current
    Index first, end
    int depth
    char* summaries

ctypedef double TaskTotals[2]

# The tasks that run between two checks for signals.
cdef struct Wave:
    Run* run
    const Plan* plan
    Index first_task
    TaskTotals* totals


cdef inline Index wave_elements(const Run* run) noexcept nogil:
    return <Index>(WAVE_NANOSECONDS / nanoseconds(run, 1))


cdef inline Workspace* workspace_in(char* scratch) noexcept nogil:
    cdef Workspace* workspace = <Workspace*>(scratch + WORKSPACE_OFFSET)
    workspace.scratch, workspace.tile.spare = scratch, <char*>(workspace + 1)
    workspace.tile.summary_step = 1
    return workspace


cdef inline char* summary_space(const Workspace* workspace, const Run* run) noexcept nogil:
    return workspace.scratch + run.job.services.scratch_bytes - SUMMARY_BYTES


cdef inline Index summaries_size(const Pass* current) noexcept nogil:
    return current.batch.groups * current.summary_size


cdef void merge_groups(const Pass* current, char* first, const char* second) noexcept nogil:
    cdef Index size = current.summary_size
    if current.merge != NULL:
        for group in range(current.batch.groups):
            current.merge(first + group * size, second + group * size, &current.batch.settings)


cdef inline void process_tile(
    const Pass* current, const Tile* tile, char* summaries
) noexcept nogil:
    current.function(tile, current.rows, summaries)
    if current.writes:
        store_outputs(current.batch, tile)


cdef void process_pieces(
    const Pass* current, Workspace* workspace, Index first, Index end, char* summaries, char* spare
) noexcept nogil:
    """Merge by halves, so that rounding errors grow with the logarithm of the row's length."""
    cdef Index middle = (first + end) // 2
    if end - first == 1:
        open_tile(current.batch, workspace, first, current.writes)
        process_tile(current, &workspace.tile, summaries)
    else:
        process_pieces(current, workspace, first, middle, summaries, spare)
        process_pieces(current, workspace, middle, end, spare, spare + summaries_size(current))
        merge_groups(current, summaries, spare)


cdef void process_branch(const void* context, Index branch, char* scratch) noexcept nogil:
    cdef const Fork* fork = <const Fork*>context
    cdef Index first = fork.first, end = fork.end
    cdef Workspace* workspace = workspace_in(scratch)
    for level in range(fork.depth - 1, -1, -1):
        if branch >> level & 1:
            first = (first + end) // 2
        else:
            end = (first + end) // 2
    process_pieces(
        fork.current, workspace, first, end, fork.summaries + branch * summaries_size(fork.current),
        summary_space(workspace, fork.current.batch.run),
    )


cdef void share_pieces(
    const Pass* current, Index first, Index end, char* summaries, char* spare
) noexcept nogil:
    """The same tree as process_pieces, with its branches spread over threads."""
    cdef Run* run = current.batch.run
    cdef Index elements = (end - first) * current.batch.plan.piece_length * current.batch.rows
    cdef Index size = summaries_size(current), middle = (first + end) // 2, gap = 1, branch
    cdef Fork fork = Fork(current, first, end, 0, summary_space(current.batch.workspace, run))
    if elements > wave_elements(run) and end - first > 1:
        share_pieces(current, first, middle, summaries, spare)
        if not must_stop(run):
            share_pieces(current, middle, end, spare, spare + size)
            merge_groups(current, summaries, spare)
        return
    while 2 << fork.depth <= min(end - first, MAX_BRANCHES, SUMMARY_BYTES // max(size, 1)):
        fork.depth += 1
    share_work(run, process_branch, &fork, 1 << fork.depth, 0.75 * elements)
    while gap < 1 << fork.depth:
        branch = 0
        while branch < 1 << fork.depth:
            left = fork.summaries + branch * size
            merge_groups(current, left, left + gap * size)
            branch += 2 * gap
        gap *= 2
    if size:
        memcpy(summaries, fork.summaries, size)


cdef void run_pass(const Pass* current, char* summaries) noexcept nogil:
    cdef const Plan* plan = current.batch.plan
    cdef Workspace* workspace = current.batch.workspace
    if plan.whole:  # the tile was staged once for all passes
        process_tile(current, &workspace.tile, summaries)
    elif not plan.splits_rows:
        spare = summary_space(workspace, current.batch.run)
        process_pieces(current, workspace, 0, plan.pieces, summaries, spare)
    elif current.batch.run.outcome.load() == DONE:
        share_pieces(current, 0, plan.pieces, summaries, workspace.scratch)


cdef inline void* summarise(
    Batch* batch, TileFunction function, const void* rows, Index summary_size, Merge merge,
    bint writes=False,
) noexcept nogil:
    """Return a summary, of at most 20 Lanes, for each group's whole rows."""
    cdef Pass current = Pass(batch, function, merge, rows, summary_size, writes)
    cdef void* summaries = group_array(batch, summary_size)
    run_pass(&current, <char*>summaries)
    return summaries


cdef inline Totals* sum_rows(
    Batch* batch, TileFunction function, const void* rows=NULL, bint writes=False
) noexcept nogil:
    """`summarise` for a function whose summaries are what `sweep` returns."""
    return <Totals*>summarise(batch, function, rows, sizeof(Totals), merge_totals, writes)


cdef inline void write_outputs(
    Batch* batch, TileFunction function, const void* rows
) noexcept nogil:
    """The outputs may share memory with the inputs, so this must be the last pass."""
    summarise(batch, function, rows, 0, NULL, True)


cdef void run_task(const void* context, Index task, char* scratch) noexcept nogil:
    cdef const Wave* wave = <const Wave*>context
    cdef const Plan* plan = wave.plan
    cdef Index first = (wave.first_task + task) * plan.batches_per_task
    cdef Workspace* workspace = workspace_in(scratch)
    cdef Batch* batch = <Batch*>(workspace.tile.spare + SPARE_BYTES)
    cdef TaskTotals totals
    totals[0] = totals[1] = 0
    batch.run, batch.settings = wave.run, wave.run.settings
    batch.plan, batch.workspace = plan, workspace
    batch.whole, batch.across, batch.classes = plan.whole, plan.across, plan.job.classes.size
    batch.guessing = plan.job.operand[INPUT].storage < BOOL and not plan.job.prepares
    for number in range(first, min(first + plan.batches_per_task, plan.batches)):
        batch.free_space = <char*>(batch + 1)
        begin_batch(batch, number)
        if plan.whole:
            open_tile(batch, workspace, 0, False)
        plan.job.kernel.compute(batch)
        if wave.run.outcome.load() != DONE:
            break
        end_batch(batch, totals)
    wave.totals[task][0], wave.totals[task][1] = totals[0], totals[1]


cdef void traverse_rows(Run* run) noexcept nogil:
    cdef Job* job = run.job
    cdef Plan plan
    cdef TaskTotals sole_totals
    cdef Wave wave = Wave(run, &plan, 0, &sole_totals)
    cdef Index tasks, task_elements, wave_tasks, count
    cdef double total
    make_plan(&plan, job)
    run.streaming = plan.streaming
    if plan.whole and plan.batches == 1:  # a small call has no time for the sums below
        share_work(run, run_task, &wave, 1, 0)
        job.total[0], job.total[1] = sole_totals[0], sole_totals[1]
        return
    tasks = ceil_div(plan.batches, plan.batches_per_task)
    # Each row also costs about as much as ten more classes would.
    task_elements = plan.batches_per_task * plan.runs * plan.run_rows * (job.classes.size + 10)
    wave_tasks = clamp(wave_elements(run) // task_elements, 1, min(tasks, WAVE_TASKS))
    cdef bint uneven = wave_tasks < 4 * job.threads and wave_tasks % job.threads != 0
    plan.splits_rows = not plan.whole and not job.kernel.needs_whole_rows and (
        task_elements > wave_elements(run)
        or uneven and (wave_tasks == 1 or nanoseconds(run, task_elements) > WORTH_SPLITTING)
    )
    if wave_tasks > 1:
        wave.totals = <TaskTotals*>take_scratch(run)
        if wave.totals == NULL:
            return
    while True:
        count = min(wave_tasks, tasks - wave.first_task)
        share_work(run, run_task, &wave, count, 0 if plan.splits_rows else count * task_elements)
        for k in range(2):
            total = 0
            for task in range(count):
                total += wave.totals[task][k]
            job.total[k] += total
        wave.first_task += count
        if wave.first_task == tasks or must_stop(run):
            break
    if wave_tasks > 1:
        job.services.return_scratch(<char*>wave.totals)


cdef int64_t count_labels(
    const int64_t* labels, Index count, int64_t classes, int64_t ignored
) noexcept nogil:
    """How many labels are not ignored, or -1 if one of those is out of range."""
    cdef int64_t kept = 0, valid = 0
    for i in range(count):
        kept += labels[i] != ignored
        valid += (labels[i] != ignored) & (<uint64_t>labels[i] < <uint64_t>classes)
    return kept if valid == kept else -1
