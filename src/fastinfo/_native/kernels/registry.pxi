# The table of kernels that the engine is given. Each kernel's file registers it.

from fastinfo._native.maths.elementary cimport settings_for


cdef Outcome run_job(Job* job) noexcept nogil:
    cdef Run run
    run.caller_mode = enter_kernel_mode()
    start_run(&run, job, settings_for(&job.options))
    if job.rows.size and job.kernel.on_matrices:
        job.kernel.compute(&run)
    elif job.rows.size:
        traverse_rows(&run)
    restore_mode(run.caller_mode)
    return <Outcome>run.outcome.load()


cdef Options plain_options = default_options()
cdef Tile one_row  # what every short run starts from
one_row.settings, one_row.whole = settings_for(&plain_options), True
one_row.rows = one_row.groups = 1


cdef void run_short(
    const Kernel* kernel, Index count, const char* first, Index first_stride,
    const char* second, Index second_stride, char* output, Index output_stride,
) noexcept nogil:
    cdef FloatMode caller_mode = enter_kernel_mode()
    traverse_short_run(
        kernel, &one_row, count, first, first_stride, second, second_stride, output, output_stride
    )
    restore_mode(caller_mode)


cdef enum:
    MOST_KERNELS = 128

cdef Kernel kernels[MOST_KERNELS]
cdef list names = []  # keeps alive the text that the table points to
cdef KernelModule module = KernelModule(
    kernels=&kernels[0], count=0, run=run_job, count_labels=count_labels, run_short=run_short
)


def contract(
    *, outputs=0, results=0, row_inputs=0, term_buffers=0, cost=1.0, on_matrices=False,
    needs_whole_rows=False, ends_with_index=False, stretches_classes=False, refuses_negative=False,
):
    """What a kernel writes, reads and costs. `Kernel` in job.pxd explains each field."""
    if not (outputs <= 2 and results + row_inputs <= MAX_RESULTS and term_buffers <= 2):
        raise ValueError("a kernel has at most 2 outputs, 4 values a row and 2 term buffers")
    return (
        outputs, results, row_inputs, term_buffers, cost, on_matrices, needs_whole_rows,
        ends_with_index, stretches_classes, refuses_negative,
    )


cdef int register(
    str name, Compute compute, tuple terms, Prepare prepare=NULL,
    TileFunction tile_function=NULL,
) except -1:
    encoded = name.encode()
    if module.count == MOST_KERNELS or encoded in names:
        raise ValueError(f"cannot register {name}: its name is taken, or the table is full")
    names.append(encoded)
    cdef Kernel* kernel = &kernels[module.count]
    kernel.outputs, kernel.results, kernel.row_inputs, kernel.term_buffers = terms[:4]
    kernel.cost, kernel.on_matrices, kernel.needs_whole_rows = terms[4:7]
    kernel.ends_with_index, kernel.stretches_classes, kernel.refuses_negative = terms[7:]
    kernel.name, kernel.compute, kernel.prepare = encoded, compute, prepare
    kernel.tile_function = <void*>tile_function
    module.count += 1
    return 0
