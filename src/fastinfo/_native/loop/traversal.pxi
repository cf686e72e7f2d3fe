# Running a job: batches over threads, and the pieces of long rows through a fixed merge tree.

cdef enum:
    WAVE_NANOSECONDS = 8_000_000  # work between chances to notice Ctrl-C
    WORTH_SPLITTING = 20_000  # nanoseconds in a row, if there are other rows to share instead
    WAVE_TASKS = 1024
    MAX_BRANCHES = 64
    SUMMARY_BYTES = 256 * 1024  # at the end of a scratch block

# Reads a tile and `rows`, the kernel's values for each group, and may write a summary per group.
ctypedef void (*Visit)(const Tile* tile, const void* rows, void* summaries) noexcept nogil
# Makes `first` the summary of its own classes and those of `second`, which follow them.
ctypedef void (*Merge)(void* first, const void* second, const Settings* settings) noexcept nogil

# One pass over all the pieces of a batch.
cdef struct Round:
    Batch* batch
    Visit visit
    Merge merge  # NULL if there are no summaries
    const void* rows
    Index summary_size
    bint writes

cdef struct Fork:
    const Round* round
    Index first, end
    int depth
    char* summaries

cdef struct Wave:
    Plan* plan
    Settings settings
    Index first_task
    double totals[WAVE_TASKS][2]


cdef inline double nanoseconds(const Plan* plan, Index elements) noexcept nogil:
    return elements * plan.job.kernel.cost * (4.0 / WIDTH)


cdef inline Index wave_elements(const Plan* plan) noexcept nogil:
    return <Index>(WAVE_NANOSECONDS / nanoseconds(plan, 1))


cdef bint stopped(Plan* plan) noexcept nogil:
    """Let Python handle signals, in the caller's floating-point mode. Calling thread only."""
    if plan.outcome.load() == DONE:
        restore_mode(plan.caller_mode)
        if plan.job.services.interrupted(&plan.last_signal_check):
            plan.outcome.store(INTERRUPTED)
        enter_kernel_mode()
    return plan.outcome.load() != DONE


cdef inline bint open_workspace(Workspace* workspace, Plan* plan) noexcept nogil:
    workspace.scratch = plan.job.services.take_scratch()
    if workspace.scratch == NULL:
        plan.outcome.store(OUT_OF_MEMORY)
        return False
    workspace.saved_mode = enter_kernel_mode()
    return True


cdef inline void close_workspace(Workspace* workspace, const Plan* plan) noexcept nogil:
    if plan.streaming:
        finish_streaming()
    restore_mode(workspace.saved_mode)
    plan.job.services.return_scratch(workspace.scratch)


cdef inline char* summary_space(const Workspace* workspace, const Plan* plan) noexcept nogil:
    return workspace.scratch + plan.job.services.scratch_bytes - SUMMARY_BYTES


cdef inline Index summaries_size(const Round* round) noexcept nogil:
    return round.batch.groups * round.summary_size


cdef void merge_groups(const Round* round, char* first, const char* second) noexcept nogil:
    cdef Index size = round.summary_size
    if round.merge != NULL:
        for group in range(round.batch.groups):
            round.merge(first + group * size, second + group * size, &round.batch.settings)


cdef void visit_pieces(
    const Round* round, Workspace* workspace, Index first, Index end, char* summaries, char* spare
) noexcept nogil:
    """Merge by halves, so that rounding errors grow with the logarithm of the row's length."""
    cdef Index middle = (first + end) // 2
    if end - first == 1:
        open_tile(round.batch, workspace, first, round.writes)
        round.visit(&workspace.tile, round.rows, summaries)
        if round.writes:
            store_outputs(round.batch, &workspace.tile)
    else:
        visit_pieces(round, workspace, first, middle, summaries, spare)
        visit_pieces(round, workspace, middle, end, spare, spare + summaries_size(round))
        merge_groups(round, summaries, spare)


cdef void visit_branch(void* context, Index branch) noexcept nogil:
    cdef const Fork* fork = <const Fork*>context
    cdef Plan* plan = fork.round.batch.plan
    cdef Index first = fork.first, end = fork.end
    cdef Workspace workspace
    for level in range(fork.depth - 1, -1, -1):
        if branch >> level & 1:
            first = (first + end) // 2
        else:
            end = (first + end) // 2
    if open_workspace(&workspace, plan):
        visit_pieces(
            fork.round, &workspace, first, end,
            fork.summaries + branch * summaries_size(fork.round), summary_space(&workspace, plan),
        )
        close_workspace(&workspace, plan)


cdef void share_pieces(
    const Round* round, Index first, Index end, char* summaries, char* spare
) noexcept nogil:
    """The same tree as visit_pieces, with its branches spread over threads."""
    cdef Plan* plan = round.batch.plan
    cdef Index elements = (end - first) * plan.piece_length * round.batch.rows
    cdef Index size = summaries_size(round), middle = (first + end) // 2, gap = 1, branch
    cdef Fork fork = Fork(round, first, end, 0, summary_space(round.batch.workspace, plan))
    if elements > wave_elements(plan) and end - first > 1:
        share_pieces(round, first, middle, summaries, spare)
        if not stopped(plan):
            share_pieces(round, middle, end, spare, spare + size)
            merge_groups(round, summaries, spare)
        return
    while 2 << fork.depth <= min(end - first, MAX_BRANCHES, SUMMARY_BYTES // max(size, 1)):
        fork.depth += 1
    plan.job.services.parallel_for(
        visit_branch, &fork, 1 << fork.depth, 0.75 * nanoseconds(plan, elements)
    )
    while gap < 1 << fork.depth:
        branch = 0
        while branch < 1 << fork.depth:
            left = fork.summaries + branch * size
            merge_groups(round, left, left + gap * size)
            branch += 2 * gap
        gap *= 2
    if size:
        memcpy(summaries, fork.summaries, size)


cdef void run_round(const Round* round, void* summaries) noexcept nogil:
    cdef Plan* plan = round.batch.plan
    cdef Workspace* workspace = round.batch.workspace
    if plan.whole:  # staged once for all rounds
        round.visit(&workspace.tile, round.rows, summaries)
        if round.writes:
            store_outputs(round.batch, &workspace.tile)
    elif not plan.splits_rows:
        visit_pieces(
            round, workspace, 0, plan.pieces, <char*>summaries, summary_space(workspace, plan)
        )
    elif plan.outcome.load() == DONE:
        share_pieces(round, 0, plan.pieces, <char*>summaries, workspace.scratch)


cdef inline void summarise(
    Batch* batch, Visit visit, const void* rows, void* summaries, Index summary_size, Merge merge,
    bint writes=False,
) noexcept nogil:
    """Find a summary, of at most 18 Lanes, for each group's whole rows."""
    cdef Round round = Round(batch, visit, merge, rows, summary_size, writes)
    run_round(&round, summaries)


cdef inline void emit(Batch* batch, Visit visit, const void* rows) noexcept nogil:
    """Write the outputs. They may share memory with the inputs, so this must be the last round."""
    summarise(batch, visit, rows, NULL, 0, NULL, True)


cdef void run_task(void* context, Index task) noexcept nogil:
    cdef Wave* wave = <Wave*>context
    cdef Plan* plan = wave.plan
    cdef Index first = (wave.first_task + task) * plan.batches_per_task
    cdef double totals[2]
    cdef Workspace workspace
    cdef Batch batch
    totals[0] = totals[1] = 0
    if open_workspace(&workspace, plan):
        batch.plan, batch.workspace, batch.settings = plan, &workspace, wave.settings
        batch.guessing = plan.job.operand[INPUT].storage < BOOL and not plan.job.prepares
        for number in range(first, min(first + plan.batches_per_task, plan.batches)):
            begin_batch(&batch, number)
            if plan.whole:
                open_tile(&batch, &workspace, 0, False)
            plan.job.kernel.compute(&batch)
            if plan.outcome.load() != DONE:
                break
            end_batch(&batch, totals)
        close_workspace(&workspace, plan)
    wave.totals[task][0], wave.totals[task][1] = totals[0], totals[1]


cdef Outcome run(Job* job) noexcept nogil:
    cdef Plan plan
    cdef Wave wave
    cdef Index tasks, task_elements, wave_tasks, count, task
    cdef double total
    job.total[0] = job.total[1] = 0
    if job.rows.size == 0:
        return DONE
    make_plan(&plan, job)
    plan.outcome.store(DONE)
    plan.last_signal_check = 0
    plan.caller_mode = enter_kernel_mode()
    wave.plan, wave.settings, wave.first_task = &plan, settings_for(&job.options), 0

    tasks = ceil_div(plan.batches, plan.batches_per_task)
    # Each row also costs about as much as ten more classes would.
    task_elements = plan.batches_per_task * plan.runs * plan.run_rows * (job.classes.size + 10)
    wave_tasks = clamp(wave_elements(&plan) // task_elements, 1, min(tasks, WAVE_TASKS))
    cdef bint uneven = wave_tasks < 4 * job.threads and wave_tasks % job.threads != 0
    plan.splits_rows = not plan.whole and (
        task_elements > wave_elements(&plan)
        or uneven and (wave_tasks == 1 or nanoseconds(&plan, task_elements) > WORTH_SPLITTING)
    )
    while True:
        count = min(wave_tasks, tasks - wave.first_task)
        if count == 1 or plan.splits_rows:
            for task in range(count):
                run_task(&wave, task)
        else:
            job.services.parallel_for(
                run_task, &wave, count, nanoseconds(&plan, count * task_elements)
            )
        for k in range(2):
            total = 0
            for task in range(count):
                total += wave.totals[task][k]
            job.total[k] += total
        wave.first_task += count
        if wave.first_task == tasks or stopped(&plan):
            break
    restore_mode(plan.caller_mode)
    return <Outcome>plan.outcome.load()


cdef int64_t count_labels(
    const int64_t* labels, Index count, int64_t classes, int64_t ignored
) noexcept nogil:
    """How many labels are not ignored, or -1 if one of those is out of range."""
    cdef int64_t kept = 0, valid = 0
    for i in range(count):
        kept += labels[i] != ignored
        valid += (labels[i] != ignored) & (<uint64_t>labels[i] < <uint64_t>classes)
    return kept if valid == kept else -1
