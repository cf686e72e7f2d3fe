# The engine's process-wide state: kernel tables, threads, and the check for Ctrl-C.

cdef extern from "system/cpu.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()

cdef extern from "system/pool.h" namespace "pool" nogil:
    const int MAX_THREADS
    const Index SCRATCH_BYTES
    void initialise()
    int get_thread_limit()
    void set_thread_limit(int threads)
    void borrow_threads(size_t loop, int threads)
    int usable_threads()
    int64_t now()
    void parallel_for(Task task, void* context, Index count, double nanoseconds)
    char* take_scratch()
    void return_scratch(char* scratch)

cdef enum:
    # Taking the GIL can mean waiting for another thread's turn to end, so it is done rarely.
    SIGNAL_CHECK_NANOSECONDS = 100_000_000

cdef const KernelModule* float_kernels
cdef const KernelModule* double_kernels
cdef dict kernel_numbers = {}


cdef bint interrupted(int64_t* last_check) noexcept nogil:
    """Run Python's signal handlers. If one raises, its exception stays set."""
    if last_check[0] == 0:
        last_check[0] = now()
    if now() - last_check[0] < SIGNAL_CHECK_NANOSECONDS:
        return False
    last_check[0] = now()
    with gil:
        return check_signals() != 0


cdef Services services
services.parallel_for, services.interrupted = parallel_for, interrupted
services.take_scratch, services.return_scratch = take_scratch, return_scratch
services.scratch_bytes = SCRATCH_BYTES
initialise()
THREAD_CEILING = MAX_THREADS


def cpu_features() -> dict[str, bool]:
    return {"baseline": True, "avx2": cpu_has_avx2(), "avx512": cpu_has_avx512()}


def use_kernels(float_table, double_table) -> None:
    global float_kernels, double_kernels
    float_kernels = <const KernelModule*>PyCapsule_GetPointer(float_table, "fastinfo.kernels")
    double_kernels = <const KernelModule*>PyCapsule_GetPointer(double_table, "fastinfo.kernels")
    for number in range(float_kernels.count):
        kernel_numbers[sys.intern(float_kernels.kernels[number].name.decode())] = number


def get_threads() -> int:
    return get_thread_limit()


def set_threads(int threads) -> None:
    set_thread_limit(threads)


def call_on_threads_of(size_t loop, int threads, function, tuple arguments):
    """Call it on up to `threads` of another library's; `loop` is a Lender's (see pool.h)."""
    borrow_threads(loop, threads)
    try:
        return function(*arguments)
    finally:
        borrow_threads(0, MAX_THREADS)
