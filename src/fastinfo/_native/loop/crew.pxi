# Threads for the kernels that work on whole matrices, and the sums that they share.

from libc.stdlib cimport free, malloc

from fastinfo._native.job.matrix_job cimport MatrixJob


cdef extern from "<thread>" nogil:
    cppclass ThreadId "std::thread::id":
        bint operator==(ThreadId)
    ThreadId this_thread "std::this_thread::get_id"()

ctypedef void (*Work)(const void* context, Index task, char* scratch) noexcept nogil

cdef struct Crew:
    Plan plan  # only its job and what is set while running
    Settings settings
    ThreadId caller

cdef struct Shared:
    Crew* crew
    Work work
    const void* context


cdef void start_crew(Crew* crew, Job* job) noexcept nogil:
    crew.plan.job, crew.plan.streaming = job, False
    crew.plan.outcome.store(DONE)
    crew.plan.last_signal_check = 0
    crew.plan.caller_mode = enter_kernel_mode()
    crew.settings = settings_for(&job.options)
    crew.caller = this_thread()


cdef Outcome dismiss_crew(Crew* crew) noexcept nogil:
    restore_mode(crew.plan.caller_mode)
    return <Outcome>crew.plan.outcome.load()


cdef bint must_stop(Crew* crew) noexcept nogil:
    """Whether the job has failed or been interrupted. Any thread may ask."""
    if this_thread() == crew.caller:
        return stopped(&crew.plan)
    return crew.plan.outcome.load() != DONE


cdef void do_work(void* context, Index task) noexcept nogil:
    cdef const Shared* shared = <const Shared*>context
    cdef Workspace workspace
    if not (task and must_stop(shared.crew)) and open_workspace(&workspace, &shared.crew.plan):
        shared.work(shared.context, task, workspace.scratch)
        close_workspace(&workspace, &shared.crew.plan)


cdef void share_work(
    Crew* crew, Work work, const void* context, Index tasks, Index elements
) noexcept nogil:
    """Run the tasks, each with a scratch block. `elements` is their total size."""
    cdef Shared shared = Shared(crew, work, context)
    crew.plan.job.services.parallel_for(do_work, &shared, tasks, nanoseconds(&crew.plan, elements))


cdef struct Heap:
    void* block  # to be freed
    char* data  # aligned for Lanes; NULL if memory has run out


cdef Heap take_heap(Crew* crew, Index size) noexcept nogil:
    cdef void* block = malloc(size + sizeof(Lanes))
    if block == NULL:
        crew.plan.outcome.store(OUT_OF_MEMORY)
        return Heap(NULL, NULL)
    return Heap(block, <char*>block + (-<size_t>block & (sizeof(Lanes) - 1)))


# A sum that keeps what rounding took from it (Kahan).
cdef struct Sum:
    Lanes value, error


cdef inline Sum empty_sum() noexcept nogil:
    return Sum(splat(0), splat(0))


cdef inline void add_to(Sum* total, Lanes x) noexcept nogil:
    addend: Lanes = x + total.error
    value: Lanes = total.value + addend
    total.error = (total.value - value) + addend
    total.value = value


cdef inline void add_exactly(Sum* total, Lanes x) noexcept nogil:
    """Keeps all that is rounded off, but only in `error`. Its chain of dependence is shorter."""
    value: Lanes = total.value + x
    total.error = total.error + subtraction_error(total.value, -x, value)
    total.value = value
