# Calls of the kernels that work on whole matrices, whose axes lay_out would sort and merge.

from fastinfo._native.job.matrix_job cimport MatrixJob


cdef extern from "numpy/arrayobject.h":
    bint PyArray_ISONESEGMENT(PyArrayObject* array)  # contiguous, in C or Fortran order

cdef enum:
    FEW_ROWS = 4  # below this, preparing the other side's rows costs more than it saves


cdef Dimension axis_of(array, int operand, int axis) noexcept:
    cdef Dimension dim = UNIT_DIMENSION
    dim.size = PyArray_DIMS(raw(array))[axis]
    dim.stride[operand] = PyArray_STRIDES(raw(array))[axis]
    return dim


cdef int execute_on_matrices(Call* call, name, int single_pair=0, bint symmetric=False) except -1:
    cdef const KernelModule* module = double_kernels if call.wide else float_kernels
    cdef Job* job = &call.job
    cdef MatrixJob task = MatrixJob(job, &module.kernels[single_pair], symmetric, DONE)
    job.kernel, job.services = &module.kernels[call.number], &services
    job.threads = usable_threads()
    if job.rows.size * job.classes.size < KEEPS_GIL:
        job.kernel.compute(&task)
    else:
        with nogil:
            job.kernel.compute(&task)
    if task.outcome == INTERRUPTED:
        raise_pending()
    if task.outcome == OUT_OF_MEMORY:
        raise MemoryError(f"no working memory for {name}")
    if task.outcome == NEGATIVE_INPUT:
        raise _arrays.negative_probability(name)
    return 0


def run_on_stack(name, values, line_axis, axis, bint keepdims, base, double pseudocount=0.0):
    """Return the kernel's results for each matrix that lies on these two axes; a sole one bare."""
    cdef Call call
    cdef list arrays = begin(&call, name, (values,)), results = []
    if call.ndim < 2:
        raise ValueError(f"{name} needs at least two axes, not the shape {arrays[INPUT].shape}")
    set_axes(&call, (line_axis, axis))
    set_measure_options(&call, base, pseudocount)
    add_row_results(
        &call, arrays, results, float_kernels.kernels[call.number].results, keepdims, False
    )
    lay_out(&call, arrays)
    call.job.classes.dim[0] = axis_of(arrays[INPUT], INPUT, axis_number(axis, call.ndim))
    call.job.classes.dim[1] = axis_of(arrays[INPUT], INPUT, axis_number(line_axis, call.ndim))
    if call.job.classes.size:
        execute_on_matrices(&call, name)
    else:
        for result in results:
            result.fill(NAN)
    return deliver(results, None)


cdef bint suits_product(double rows, double columns, double classes) noexcept:
    """Whether a product saves more than it costs: per call, per entry and per input element."""
    cdef double entries = rows * columns
    return classes <= 1 << 16 and (
        entries * classes > 150_000 + 5 * entries + 10 * (rows + columns) * classes
    )


def run_pairwise(name, single_pair, p, q, base, double pseudocount, by_product=None):
    """Return a kernel's matrix for the rows of p and q.

    `single_pair` names its row-wise twin. `by_product` fills a matrix that is large enough to pay.
    """
    cdef Call call
    cdef Job* job = &call.job
    cdef Index shape[2]
    x = as_array(p)
    y = x if q is None else as_array(q)
    if PyArray_NDIM(raw(x)) != 2 or PyArray_NDIM(raw(y)) != 2 or (
        PyArray_DIMS(raw(x))[1] != PyArray_DIMS(raw(y))[1]
    ):
        shapes = f"{x.shape}" if q is None else f"{x.shape} and {y.shape}"
        raise ValueError(
            f"{name} takes matrices of shape (rows, classes), alike in classes, not {shapes}"
        )
    shape[0], shape[1] = PyArray_DIMS(raw(x))[0], PyArray_DIMS(raw(y))[0]
    if min(shape[0], shape[1]) < FEW_ROWS or PyArray_SIZE(raw(x)) == 0:
        return run(single_pair, (x[:, None], y), -1, base=base, pseudocount=pseudocount)

    cdef list arrays = begin(&call, name, (x,))
    call.wide = promoted(name, x, y, None) == FLOAT64
    arrays[SECOND_INPUT] = y
    arrays[RESULT] = new_result(FLOAT64_DTYPE if call.wide else FLOAT32_DTYPE, 2, shape, None)
    set_measure_options(&call, base, pseudocount)
    if by_product is not None and suits_product(shape[0], shape[1], PyArray_DIMS(raw(x))[1]):
        by_product(arrays[RESULT], x, y, base, pseudocount)
        return arrays[RESULT]
    describe_operands(&call, arrays)
    job.rows.dim[0], job.rows.dim[1] = axis_of(y, SECOND_INPUT, 0), axis_of(x, INPUT, 0)
    job.rows.dim[0].stride[RESULT] = PyArray_STRIDES(raw(arrays[RESULT]))[1]
    job.rows.dim[1].stride[RESULT] = PyArray_STRIDES(raw(arrays[RESULT]))[0]
    job.classes.dim[0] = axis_of(x, INPUT, 1)
    job.classes.dim[0].stride[SECOND_INPUT] = PyArray_STRIDES(raw(y))[1]
    job.rows.count, job.classes.count = 2, 1
    complete_dimensions(&job.rows)
    complete_dimensions(&job.classes)
    execute_on_matrices(&call, name, kernel_numbers[single_pair], x is y)
    return arrays[RESULT]


cdef Storage promoted(name, x, y, z) except *:
    """The storage of input-sized results for these arrays, whatever their shapes. z may be None."""
    cdef Call call
    if storage_of(x) == storage_of(y) <= FLOAT64 and (z is None or storage_of(z) == storage_of(x)):
        return <Storage>storage_of(x)
    begin(&call, name, tuple([np.empty((), each.dtype) for each in (x, y, z) if each is not None]))
    return call.storage


def linear_operands(features, coef, bias, target, ignore_index):
    """Check the arguments of linear_cross_entropy, and return them as arrays; labels as int64.

    Then follow the dtype to compute in, that of the gradients, and the logits' size in bytes. That
    is 0 unless every row counts and the matrices suit BLAS as they are.
    """
    cdef Call call
    cdef list arrays = [None] * OPERANDS
    x, w, y = as_array(features), as_array(coef), as_array(target)
    b = None if bias is None else as_array(bias)
    call.ndim = PyArray_NDIM(raw(x))
    if call.ndim == 0 or PyArray_NDIM(raw(w)) != 2 or (
        PyArray_DIMS(raw(x))[call.ndim - 1] != PyArray_DIMS(raw(w))[1]
    ):
        raise ValueError(
            "features must have the shape (..., width) and coef (classes, width), "
            f"not {x.shape} and {w.shape}"
        )
    if b is not None and not has_shape(b, 1, PyArray_DIMS(raw(w))):
        raise ValueError(
            f"bias must have one value for each of {len(w)} classes, not shape {b.shape}"
        )
    for i in range(call.ndim - 1):
        call.shape[i] = PyArray_DIMS(raw(x))[i]
    call.shape[call.ndim - 1] = PyArray_DIMS(raw(w))[0]
    cdef bint soft = has_shape(y, call.ndim, call.shape), plain = call.ndim == 2 and not soft
    if not soft:
        call.job.options.ignore_index = PyNumber_Index(ignore_index)
        set_axes(&call, -1)
        plain &= add_labels(&call, arrays, y) == call.shape[0]
        y = arrays[LABEL]

    cdef Storage storage = promoted("cross_entropy", x, w, b)
    if soft:
        storage = promoted("cross_entropy", np.empty((), dtype_of(storage, x)), y, None)
    dtype = FLOAT64_DTYPE if storage == FLOAT64 else FLOAT32_DTYPE
    for each in (x, w):
        plain &= storage_of(each) == storage <= FLOAT64 and PyArray_ISONESEGMENT(raw(each))
    size = count_of(call.ndim, call.shape) * PyArray_ITEMSIZE(raw(x)) if plain else 0
    return x, w, b, y, dtype, dtype_of(storage, x), size


cdef object dtype_of(Storage storage, like):
    if storage == FLOAT16 or storage == BFLOAT16:
        return _arrays.result_type(like.dtype)
    return FLOAT64_DTYPE if storage == FLOAT64 else FLOAT32_DTYPE
