# What the traversal and the kernels both know: runs, batches and tiles.
#
# A batch is up to MAX_ROWS rows, and a group is WIDTH of them, one for each lane. Rows that are too
# long for the cache are cut into pieces, and a tile is one piece of one batch. A tile's vectors
# run either along each row, or across the rows of a group.

from libc.stdint cimport int64_t

from fastinfo._native.job.job cimport *
from fastinfo._native.simd.lanes cimport *
from fastinfo._native.system.float_mode cimport FloatMode


cdef extern from "<atomic>" nogil:
    cppclass SharedInt "std::atomic<int>":
        int load()
        void store(int value)

cdef extern from "<thread>" nogil:
    cppclass ThreadId "std::thread::id":
        bint operator==(ThreadId)
    ThreadId this_thread "std::this_thread::get_id"()

cdef extern from *:
    const Index MAX_ROWS "(1024 / (Py_ssize_t)sizeof(lanes::real))"
    enum:
        MAX_GROUPS "(1024 / sizeof(lanes::Lanes))"

cdef enum:
    # A tile's streams are the operands up to SECOND_OUTPUT, and then two buffers for terms that
    # one sweep stores and a later one reads.
    TERMS = 6
    SECOND_TERMS = 7
    STREAMS = 8

    MOST_LANES = 16
    ALIGNED_FROM = 256  # in rows of this many classes, stores are aligned
    MOST_PIECES_IN_OUTPUT = 512  # of a row whose terms wait in the output

# The job's options in the kernel's precision.
cdef struct Settings:
    bint untempered
    real temperature, inverse_temperature
    real rate  # log2(e) / temperature
    real period, period_error  # their sum is 1 / rate to more than the precision
    real tempered_error  # period_error, or 0 where RELATIVE leaves it out, so that the two agree
    real scale, smoothing, pseudocount, hessian_scale, most_cancellation
    real beta, beta_complement

# The state of one job while it runs, which all its threads share.
cdef struct Run:
    Job* job
    Settings settings
    bint streaming  # the output is written past the cache
    SharedInt outcome
    ThreadId caller
    FloatMode caller_mode
    int64_t last_signal_check

# Where a tile's vectors are. A line is one row (along) or one group (across).
cdef struct Stream:
    real* data  # NULL if the call has no such operand
    Index line_step, step  # in reals: between lines, and between a line's vectors
    const char* upcoming  # memory to prefetch: the next tile or, in whole rows, an output's own
    Index upcoming_line_step, upcoming_step  # in bytes

cdef struct Tile:
    Stream stream[STREAMS]
    Settings settings
    bint across, whole, streaming
    Index rows, groups
    Index start, length  # the classes it covers
    const Lanes* weights  # by row, or NULL; sweeps pass over rows of weight 0
    const Lanes* labels  # by row, counted from `start`, or NULL; `length` if not in this tile
    real* piece_peak  # where to note this piece's peak while its terms wait in the output, or NULL
    real term_rescale  # from those terms to the whole row's
    Index summary_step  # 1, or 2 for a tile function that fills in every other summary
    char* spare  # room for 48 Lanes a group, for what would crowd the stack

# Reads a tile and `rows`, the kernel's values for each group, and may write a summary per group.
ctypedef void (*TileFunction)(const Tile* tile, const void* rows, void* summaries) noexcept nogil
# Makes `first` the summary of its own classes and those of `second`, which follow them.
ctypedef void (*Merge)(void* first, const void* second, const Settings* settings) noexcept nogil

cdef enum Access:
    ABSENT
    CONSTANT  # one value everywhere
    DIRECT  # read or written in place
    STAGED  # copied through a buffer

# How a job is cut into batches and pieces. Kernels have no business with it.
cdef struct Plan:
    Job* job
    bint across, whole, streaming
    bint terms_in_output  # the output serves as a long row's term buffer
    bint splits_rows  # threads share the pieces of a batch rather than the batches
    Index run_rows, runs  # a batch is `runs` runs of `run_rows` rows of the innermost dimension
    Index even_rows  # of a run; any more are a batch of their own, which spares the rest staging
    Index inner_batches, second_batches, batches, batches_per_task
    Index piece_length, pieces
    Index pitch, buffer_size  # in reals: between the lines of a buffer, and between buffers
    Access access[TERMS]

# What one thread needs to open tiles.
cdef struct Workspace:
    Tile tile
    Lanes labels[MAX_GROUPS]
    Lanes constants[2]
    char* scratch

cdef struct Batch:
    Run* run
    Settings settings
    bint whole  # each row is one piece
    bint across
    bint guessing  # a kernel clears it to skip a shortcut for the rest of the task
    Index rows, groups, classes
    const int64_t* labels
    const Lanes* weights  # whichever of the next two is 0 for rows that cannot matter, or NULL
    Lanes row_weights[MAX_GROUPS]  # sample weights; 0 for an ignored label
    Lanes label_weights[MAX_GROUPS]  # the same times the label's class weight
    # What kernels find, and then their row inputs. An integer result is the sum of its own entry
    # and the next.
    Lanes results[MAX_RESULTS + 1][MAX_GROUPS]
    # The rest is the traversal's own.
    const Plan* plan
    Workspace* workspace
    char* free_space
    char* data[OPERANDS]
    Index runs, run_rows
    int64_t gathered_labels[MAX_GROUPS * WIDTH]
    real piece_peaks[MOST_PIECES_IN_OUTPUT]


cdef inline Index ceil_div(Index a, Index b) noexcept nogil:
    return a > 0 if a <= b else (a + b - 1) // b  # small calls would notice the division


cdef inline Index round_up(Index count) noexcept nogil:
    return (count + WIDTH - 1) & -WIDTH


cdef inline Index clamp(Index value, Index low, Index high) noexcept nogil:
    return max(low, min(value, high))


cdef inline void fill(real* to, real value, Index count) noexcept nogil:
    cdef Index i = 0
    while i + WIDTH <= count:
        store(to + i, splat(value))
        i += WIDTH
    store_first(to + i, splat(value), count - i)


cdef inline bint is_uniform(const Tile* tile, int operand) noexcept nogil:
    """Whether this operand is one constant."""
    return tile.stream[operand].step == tile.stream[operand].line_step == 0


cdef inline void* group_array(Batch* batch, Index size) noexcept nogil:
    """A struct of Lanes for each group, until the batch ends. There is room for 96 Lanes a group.

    Such arrays would overflow a small thread stack.
    """
    batch.free_space += batch.groups * size
    return batch.free_space - batch.groups * size


cdef inline bint has(const Batch* batch, int operand) noexcept nogil:
    return batch.run.job.operand[operand].data != NULL


cdef inline Lanes row_input(const Batch* batch, int number, Index group) noexcept nogil:
    return batch.results[batch.run.job.kernel.results + number][group]


cdef inline bint any_row(const Batch* batch, Index group, Mask condition) noexcept nogil:
    """Whether `condition` holds in a lane of this group that is a row rather than padding."""
    return lane_flags(condition & first_lanes(min(batch.rows - group * WIDTH, WIDTH))) != 0


cdef inline Lanes sample_weight(const Batch* batch, Index group) noexcept nogil:
    return splat(1) if batch.weights == NULL else batch.row_weights[group]


cdef inline Lanes label_weight(const Batch* batch, Index group) noexcept nogil:
    return splat(1) if batch.weights == NULL else batch.label_weights[group]


cdef inline Mask counts(const Batch* batch, Index group) noexcept nogil:
    """The rows that sweeps do not pass over."""
    return first_lanes(WIDTH) if batch.weights == NULL else batch.weights[group] != 0


cdef inline void refuse_negative(Batch* batch, Index group, Lanes lowest) noexcept nogil:
    if any_row(batch, group, lowest < 0):
        batch.run.outcome.store(NEGATIVE_INPUT)


cdef inline void refuse_out_of_range(
    Batch* batch, Index group, Lanes lowest, Lanes highest
) noexcept nogil:
    """Refuse the call if a row that counts has an extreme outside the options' valid range."""
    cdef const Options* options = &batch.run.job.options
    outside: Mask = (lowest < <real>options.lowest_valid) | (highest > <real>options.highest_valid)
    if any_row(batch, group, outside & counts(batch, group)):
        batch.run.outcome.store(OUT_OF_RANGE)
