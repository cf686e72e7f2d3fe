# The table of kernels that the engine is given. Each kernel's file registers it.

cdef enum:
    MOST_KERNELS = 128

cdef Kernel kernels[MOST_KERNELS]
cdef list names = []  # keeps alive the text that the table points to
cdef KernelModule module = KernelModule(
    kernels=&kernels[0], count=0, run=run, count_labels=count_labels, run_short=run_short
)


def contract(*, outputs=0, results=0, row_inputs=0, term_buffers=0, cost=1.0):
    """What a kernel writes, reads and costs. `Kernel` in job.pxd explains each field."""
    if not (outputs <= 2 and results + row_inputs <= MAX_RESULTS and term_buffers <= 2):
        raise ValueError("a kernel has at most 2 outputs, 4 values a row and 2 term buffers")
    return outputs, results, row_inputs, term_buffers, cost


cdef int register(
    str name, Compute compute, tuple terms, Visit tile_function=NULL, Prepare prepare=NULL
) except -1:
    encoded = name.encode()
    if module.count == MOST_KERNELS or encoded in names:
        raise ValueError(f"cannot register {name}: its name is taken, or the table is full")
    names.append(encoded)
    cdef Kernel* kernel = &kernels[module.count]
    kernel.outputs, kernel.results, kernel.row_inputs, kernel.term_buffers, kernel.cost = terms
    kernel.name, kernel.compute, kernel.prepare = encoded, compute, prepare
    kernel.tile_function = <void*>tile_function
    module.count += 1
    return 0
