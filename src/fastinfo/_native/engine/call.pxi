# One call: from arrays and an axis to a Job, and from its outcome to results.

cdef enum:
    KEEPS_GIL = 4096  # fewer elements take less time than getting the GIL back may

cdef struct Call:
    Job job
    int number  # of the kernel
    bint wide  # compute in double
    bint pointwise
    Storage storage  # of input-sized results
    int ndim
    Index shape[MAX_DIMS]
    uint64_t class_axes  # a bit per axis
    int row_ndim
    Index row_shape[MAX_DIMS]  # the shape without the class axes
    double constants[OPERANDS]
    int used  # how many of the operand numbers below
    int operands[OPERANDS]

# A call's `arrays` is a list by operand number: an ndarray, a Python scalar or None.


cdef inline bint is_set(list arrays, int k) noexcept:
    return PyList_GET_ITEM(arrays, k) != <PyObject*>None


cdef list begin(Call* call, name, tuple inputs):
    """Take the inputs, find their common shape and dtype, and return the call's `arrays`."""
    cdef list arrays = [None] * OPERANDS
    cdef int k, kinds = 0
    call.number = kernel_numbers[name]
    call.job.options = default_options()
    call.job.prepares = call.job.ignores_labels = call.job.sums_results = call.pointwise = False
    call.ndim = 0
    for k in range(len(inputs)):
        value = inputs[k]
        if k == INPUT or not is_python_scalar(value):
            value = as_array(value)
            if not is_python_scalar(inputs[k]):
                kinds |= 1 << storage_of(value)
            if not broadcast(call, value):
                shapes = " and ".join([str(np.shape(each)) for each in inputs])
                raise ValueError(f"inputs of shapes {shapes} cannot be broadcast together")
        arrays[k] = value
    if len(inputs) > 1 and arrays[INPUT] is not inputs[INPUT] or len(inputs) > 2:
        _arrays.check_labels_agree(*inputs)

    if kinds == 1 << FLOAT16:
        call.storage = FLOAT16
    elif kinds == 1 << BFLOAT16:
        call.storage = BFLOAT16
    else:
        call.storage = FLOAT32 if 0 < kinds < 1 << BOOL and not kinds & 1 << FLOAT64 else FLOAT64
    call.wide = call.storage == FLOAT64
    return arrays


cdef bint broadcast(Call* call, array) noexcept:
    """Widen the call's shape to take in this array's, if NumPy's rules allow."""
    cdef int ndim = PyArray_NDIM(raw(array)), extra = ndim - call.ndim, i
    cdef Index size
    cdef Index* common
    if extra > 0:
        for i in range(ndim - 1, -1, -1):
            call.shape[i] = call.shape[i - extra] if i >= extra else 1
        call.ndim = ndim
    for i in range(ndim):
        size, common = PyArray_DIMS(raw(array))[i], &call.shape[call.ndim - ndim + i]
        if common[0] == 1:
            common[0] = size
        elif size != 1 and size != common[0]:
            return False
    return True


cdef object fitted(value, name, int ndim, const Index* shape):
    """An option's array, which must broadcast to `shape` without enlarging it."""
    array = as_array(value)
    cdef int own = PyArray_NDIM(raw(array))
    cdef bint fits = own <= ndim
    for i in range(own if fits else 0):
        fits &= PyArray_DIMS(raw(array))[i] in (1, shape[ndim - own + i])
    if not fits:
        raise ValueError(
            f"{name} of shape {array.shape} cannot be broadcast to {shape_tuple(ndim, shape)}"
        )
    return array


cdef int axis_number(axis, int ndim) except -1:
    cdef Index number = PyNumber_AsSsize_t(axis, OverflowError)
    if not -max(ndim, 1) <= number < max(ndim, 1):  # a 0-d array is one row of one class
        raise np.exceptions.AxisError(number, ndim)
    return number + max(ndim, 1) if number < 0 else number


cdef int set_axes(Call* call, axis) except -1:
    cdef uint64_t bit
    call.pointwise = axis is ELEMENTWISE
    call.class_axes = 0
    if axis is None or call.pointwise:
        call.class_axes = ~call.class_axes
    elif type(axis) is int or not isinstance(axis, (tuple, list)):
        call.class_axes = <uint64_t>1 << axis_number(axis, call.ndim)
    else:
        for each in axis:
            bit = <uint64_t>1 << axis_number(each, call.ndim)
            if call.class_axes & bit:
                raise ValueError(f"axis {axis} names an axis twice")
            call.class_axes |= bit
    call.row_ndim = 0
    for i in range(call.ndim):
        if not call.class_axes >> i & 1:
            call.row_shape[call.row_ndim] = call.shape[i]
            call.row_ndim += 1
    return 0


cdef int set_temperature(Call* call, double temperature) except -1:
    if not 1e-150 <= temperature <= 1e150:
        raise ValueError(f"temperature must be positive (1e-150 to 1e150), not {temperature}")
    call.job.options.temperature = temperature
    call.wide |= not 1e-6 <= temperature <= 1e6
    return 0


cdef int add_outputs(Call* call, list arrays, list results, out, int first, int count) except -1:
    """Make, or take from `out`, input-sized operands; append what the caller gets to `results`."""
    dtype = FLOAT64_DTYPE if call.storage == FLOAT64 else FLOAT32_DTYPE
    if call.storage == FLOAT16 or call.storage == BFLOAT16:
        dtype = arrays[INPUT if PyArray_ITEMSIZE(raw(arrays[INPUT])) == 2 else SECOND_INPUT].dtype
        dtype = dtype if out is not None else _arrays.result_type(dtype)
    if out is not None and count == 2 and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError("out must be a tuple of two arrays")
    for k in range(first, first + count):
        if out is None:
            like = arrays[INPUT] if has_shape(arrays[INPUT], call.ndim, call.shape) else None
            arrays[k] = new_result(dtype, call.ndim, call.shape, like)
            results.append(arrays[k])
        else:
            results.append(out[k - first] if count == 2 else out)
            arrays[k] = as_output(results[-1], dtype, call.ndim, call.shape)
    if out is not None:
        protect_inputs(arrays, first, count)
    return 0


cdef int protect_inputs(list arrays, int first, int count) except -1:
    """Copy each input that writing an output would change before it is read."""
    if count == 2 and overlap(arrays[first], arrays[first + 1]):
        raise ValueError("the two out arrays overlap")
    for output in arrays[first:first + count]:
        for k in (INPUT, SECOND_INPUT, FACTOR, ELEMENT_WEIGHT, LABEL, ROW_WEIGHT):
            value = arrays[k]
            if PyArray_CheckExact(value) and not (k < OUTPUT and same_view(value, output)):
                if overlap(value, output):
                    arrays[k] = value.copy(order="K")
    return 0


cdef int add_row_results(
    Call* call, list arrays, list results, int count, bint keepdims, bint ends_with_index
) except -1:
    cdef Index shape[MAX_DIMS]
    for i in range(call.ndim):
        shape[i] = 1 if call.class_axes >> i & 1 else call.shape[i]
    for k in range(RESULT, RESULT + count):
        dtype = FLOAT64_DTYPE if call.storage == FLOAT64 else FLOAT32_DTYPE
        if ends_with_index and k == RESULT + count - 1:
            dtype = INT64_DTYPE
        if keepdims and call.ndim:
            results.append(new_result(dtype, call.ndim, shape, None))
            arrays[k] = results[-1].reshape(shape_tuple(call.row_ndim, call.row_shape))
        else:
            arrays[k] = new_result(dtype, call.row_ndim, call.row_shape, None)
            results.append(arrays[k])
    return 0


cdef int execute(Call* call, list arrays) except -1:
    """Run the job. Returns DONE or NEGATIVE_INPUT."""
    cdef Job* job = &call.job
    cdef const KernelModule* module = double_kernels if call.wide else float_kernels
    cdef Outcome outcome
    cdef int k
    misfits = None  # outputs that kernels cannot write: unaligned, or in another byte order
    for k in range(OUTPUT, SECOND_OUTPUT + 1):
        if is_set(arrays, k) and not PyArray_ISBEHAVED_RO(raw(arrays[k])):
            misfits = (misfits or []) + [(k, arrays[k])]
            arrays[k] = _arrays.as_array(arrays[k])
    lay_out(call, arrays)
    job.kernel, job.services = &module.kernels[call.number], &services
    job.threads = usable_threads()
    if job.rows.size * job.classes.size < KEEPS_GIL:
        outcome = module.run(job)
    else:
        with nogil:
            outcome = module.run(job)
    if outcome == INTERRUPTED:
        raise_pending()
    if outcome == OUT_OF_MEMORY:
        raise MemoryError("no memory for a thread's scratch block")
    if outcome == NEGATIVE_INPUT or outcome == OUT_OF_RANGE:
        return NEGATIVE_INPUT
    if misfits is not None:
        for k, destination in misfits:
            destination[...] = arrays[k]
    return DONE


cdef object deliver(list results, out):
    """What the caller gets: as in NumPy, a 0-d array that we made becomes a scalar."""
    for i in range(len(results)):
        array = results[i]
        if not PyArray_CheckExact(array) or PyArray_NDIM(raw(array)) > 0:
            continue
        if array is not out and not isinstance(out, tuple):
            results[i] = PyArray_Scalar(
                PyArray_BYTES(raw(array)), PyArray_DESCR(raw(array)), <PyObject*>array
            )
    return results[0] if len(results) == 1 else tuple(results)
