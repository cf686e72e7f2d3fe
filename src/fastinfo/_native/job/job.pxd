# What the engine, which knows Python, hands to a kernel module, which knows the CPU.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

ctypedef Py_ssize_t Index

# The operands. Each family of kernels gives them names of its own, such as LOGITS and TARGET.
cdef enum:
    # These have a value for each element:
    INPUT = 0
    SECOND_INPUT = 1  # or a mask
    FACTOR = 2  # a third input, which is often one constant
    ELEMENT_WEIGHT = 3  # the sample weights of a pointwise loss, likewise
    OUTPUT = 4
    SECOND_OUTPUT = 5
    # These have a value for each row:
    LABEL = 6
    ROW_WEIGHT = 7
    RESULT = 8  # a kernel's results start here, and its `row_inputs` follow them
    MAX_RESULTS = 4  # of the two together
    OPERANDS = 12

    MAX_DIMS = 64
    CACHE_LINE = 64
    PAGE = 4096

cdef extern from *:
    const double OVERFLOW_GUARD "0x1p40"  # a job's loss is total[0] + OVERFLOW_GUARD * total[1]

cdef enum Storage:
    FLOAT32
    FLOAT64
    FLOAT16
    BFLOAT16
    BOOL
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64

cdef enum Outcome:
    DONE
    NEGATIVE_INPUT  # a probability or a count
    OUT_OF_RANGE  # a value outside the options' valid range
    INTERRUPTED
    OUT_OF_MEMORY

cdef struct Operand:
    char* data  # NULL if the call has no such operand
    Storage storage
    Index itemsize

cdef struct Dimension:
    Index size
    Index stride[OPERANDS]  # bytes

cdef struct Dimensions:
    Dimension dim[MAX_DIMS]  # innermost first; the first two always exist
    int count
    Index size  # the product of their sizes

cdef struct Options:
    double temperature
    double scale  # multiplies a measure or a gradient
    double smoothing
    double pseudocount
    double hessian_scale
    double beta  # the first distribution's share of a Jensen-Shannon mixture
    Index top_k  # the filters of `sample`; 0, 1 and 0 leave all classes in
    double top_p, min_p
    double most_cancellation  # that an entry of a KL matrix may suffer and still be trusted
    # A loss refuses a target, or a variance, outside this range unless its weight is 0.
    double lowest_valid, highest_valid
    int64_t ignore_index
    const double* class_weight  # or NULL


cdef inline Options default_options() noexcept nogil:
    return Options(
        temperature=1, scale=1, smoothing=0, pseudocount=0, hessian_scale=1, beta=0.5,
        top_k=0, top_p=1, min_p=0, most_cancellation=0, lowest_valid=-INFINITY,
        highest_valid=INFINITY, ignore_index=0, class_weight=NULL,
    )


ctypedef void (*Task)(void* context, Index task) noexcept nogil

cdef struct Services:
    void (*parallel_for)(Task task, void* context, Index count, double nanoseconds) noexcept nogil
    char* (*take_scratch)() noexcept nogil
    void (*return_scratch)(char* scratch) noexcept nogil
    bint (*interrupted)(int64_t* last_check) noexcept nogil
    Index scratch_bytes

ctypedef void (*Compute)(void* batch) noexcept nogil
ctypedef void (*Prepare)(const void* tile) noexcept nogil

cdef struct Kernel:
    const char* name
    int outputs  # arrays of the input's size
    int results  # values per row
    int row_inputs  # values per row that it reads, besides labels and weights
    int term_buffers  # tile-sized, for values that a later sweep reads back
    double cost  # roughly the time per element, relative to softmax
    bint on_matrices  # its `compute` takes the whole Run rather than a Batch of rows
    bint needs_whole_rows  # threads may not share the pieces of a row
    bint ends_with_index  # its last result per row is an int64
    bint stretches_classes  # an input may broadcast along the class axis
    bint refuses_negative  # it does so as it writes, so the engine looks first to spare an `out`
    Compute compute
    void* tile_function  # what a `compute` that many kernels share does with each tile
    Prepare prepare  # applies `where` or `pseudocount`

cdef struct Job:
    const Kernel* kernel
    const Services* services
    Operand operand[OPERANDS]
    Options options
    int threads
    bint prepares  # call kernel.prepare on a copy of each tile
    bint ignores_labels  # some label equals ignore_index
    bint sums_results  # add up the first two results instead of storing them
    double total[2]  # those sums
    bint symmetric  # for pairs of rows: the two inputs are one
    # For pairs of rows: the same measure, for a pair that needs more care.
    const Kernel* single_pair
    # For a stack of matrices, `rows` is the stack and `classes` a matrix's two axes: along its
    # lines, and then between them. For pairs of rows, `rows` has the second input's first.
    Dimensions rows
    Dimensions classes

cdef struct KernelModule:
    Kernel* kernels
    int count
    Outcome (*run)(Job* job) noexcept nogil
    int64_t (*count_labels)(
        const int64_t* labels, Index count, int64_t classes, int64_t ignored
    ) noexcept nogil
    # Runs a kernel that only writes one output for each element, on this thread and without a
    # plan, which suits a few hundred elements. Operands are of `real`, and `second` may be NULL.
    void (*run_short)(
        const Kernel* kernel, Index count, const char* first, Index first_stride,
        const char* second, Index second_stride, char* output, Index output_stride,
    ) noexcept nogil
