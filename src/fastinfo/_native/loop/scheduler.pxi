# The one way in which work is spread over threads, and stopped early.

from libc.stdlib cimport free, malloc

from fastinfo._native.system.float_mode cimport FloatMode, enter_kernel_mode, restore_mode

ctypedef void (*Work)(const void* context, Index task, char* scratch) noexcept nogil

cdef struct SharedWork:
    Run* run
    Work work
    const void* context


cdef inline void start_run(Run* run, Job* job, Settings settings) noexcept nogil:
    run.job, run.settings, run.streaming = job, settings, False
    run.caller, run.last_signal_check = this_thread(), 0
    run.outcome.store(DONE)
    job.total[0] = job.total[1] = 0


cdef inline double nanoseconds(const Run* run, double elements) noexcept nogil:
    return elements * run.job.kernel.cost * (4.0 / WIDTH)


cdef bint must_stop(Run* run) noexcept nogil:
    """Whether the job has failed or been interrupted.

    On the calling thread, Python first handles its signals, in its own floating-point mode.
    """
    if run.outcome.load() == DONE and this_thread() == run.caller:
        restore_mode(run.caller_mode)
        if run.job.services.interrupted(&run.last_signal_check):
            run.outcome.store(INTERRUPTED)
        enter_kernel_mode()
    return run.outcome.load() != DONE


cdef inline char* take_scratch(Run* run) noexcept nogil:
    cdef char* scratch = run.job.services.take_scratch()
    if scratch == NULL:
        run.outcome.store(OUT_OF_MEMORY)
    return scratch


cdef void do_work(void* context, Index task) noexcept nogil:
    cdef const SharedWork* shared = <const SharedWork*>context
    cdef Run* run = shared.run
    cdef char* scratch = take_scratch(run) if run.outcome.load() == DONE else NULL
    cdef FloatMode own_mode
    if scratch != NULL:
        own_mode = enter_kernel_mode()
        shared.work(shared.context, task, scratch)
        if run.streaming:
            finish_streaming()
        restore_mode(own_mode)
        run.job.services.return_scratch(scratch)


cdef inline void share_work(
    Run* run, Work work, const void* context, Index tasks, double elements
) noexcept nogil:
    """Run the tasks, each with a scratch block. `elements` is their total size.

    A size of 0 keeps them on this thread.
    """
    cdef SharedWork shared = SharedWork(run, work, context)
    if tasks == 1:
        do_work(&shared, 0)
    else:
        run.job.services.parallel_for(do_work, &shared, tasks, nanoseconds(run, elements))


cdef struct Heap:
    void* block  # to be freed
    char* data  # aligned for Lanes; NULL if memory has run out


cdef Heap take_heap(Run* run, Index size) noexcept nogil:
    cdef void* block = malloc(size + sizeof(Lanes))
    if block == NULL:
        run.outcome.store(OUT_OF_MEMORY)
        return Heap(NULL, NULL)
    return Heap(block, <char*>block + (-<size_t>block & (sizeof(Lanes) - 1)))
