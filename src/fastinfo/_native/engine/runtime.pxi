# The engine's process-wide state: kernel tables, threads, and the check for Ctrl-C.

cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()
    PyObject* raise_pending "PyErr_Occurred"() except *
    unsigned long this_thread "PyThread_get_thread_native_id"() nogil

cdef extern from "system/cpu.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()

cdef extern from "system/cores.h":
    int count_cores "cores::count"() except +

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

cdef unsigned long main_thread = threading.main_thread().native_id


def _become_main_thread():
    global main_thread
    main_thread = this_thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_main_thread)


cdef bint interrupted(int64_t* last_check) noexcept nogil:
    """Run Python's signal handlers. If one raises, its exception stays set.

    Only the main thread has handlers to run. No other may ask for the GIL: if Python is exiting,
    that crashes, or ends the thread while workers still use its stack.
    """
    if last_check[0] == 0:
        last_check[0] = now()
    if now() - last_check[0] < SIGNAL_CHECK_NANOSECONDS:
        return False
    last_check[0] = now()
    if this_thread() != main_thread:
        return False
    with gil:
        return check_signals() != 0


cdef Services services
services.parallel_for, services.interrupted = parallel_for, interrupted
services.take_scratch, services.return_scratch = take_scratch, return_scratch
services.scratch_bytes = SCRATCH_BYTES
cdef Runtime loaded = Runtime(services=&services, float_kernels=NULL, double_kernels=NULL)
runtime = PyCapsule_New(&loaded, "fastinfo.runtime", NULL)
initialise()
THREAD_CEILING = MAX_THREADS


@cython.final
cdef class Handle:
    """Stands for one kernel, in every precision and instruction set."""

    cdef readonly str name
    cdef readonly int number  # in a kernel module's table

    def __repr__(self):
        return f"kernels.{self.name}"


# A handle for each kernel that is registered. Python looks up a module's attributes fastest.
kernels = types.ModuleType("kernels")
cdef Handle CHECKED_SUM


def use_kernels(float_table, double_table) -> None:
    global CHECKED_SUM
    cdef Handle handle
    loaded.float_kernels = <KernelModule*>PyCapsule_GetPointer(float_table, "fastinfo.kernels")
    loaded.double_kernels = <KernelModule*>PyCapsule_GetPointer(double_table, "fastinfo.kernels")
    for number in range(loaded.float_kernels.count):
        handle = Handle()
        handle.name, handle.number = loaded.float_kernels.kernels[number].name.decode(), number
        setattr(kernels, handle.name, handle)
    CHECKED_SUM = kernels.checked_sum


def cpu_features() -> dict[str, bool]:
    return {"baseline": True, "avx2": cpu_has_avx2(), "avx512": cpu_has_avx512()}


def usable_cores() -> int:
    return count_cores()


def get_threads() -> int:
    return get_thread_limit()


def set_threads(int threads) -> None:
    set_thread_limit(threads)


@cython.final
cdef class borrowed_threads:
    """Within `with`, this thread's calls run on up to `threads` of another library's.

    `loop` is the address of that library's parallel loop: see Lender in pool.h.
    """

    cdef size_t loop
    cdef int threads

    def __cinit__(self, size_t loop, int threads):
        self.loop, self.threads = loop, threads

    def __enter__(self):
        borrow_threads(self.loop, self.threads)

    def __exit__(self, kind, error, traceback):
        borrow_threads(0, MAX_THREADS)
