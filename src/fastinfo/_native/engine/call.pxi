# One call, as it is put together: its inputs, their shape and axes, and its results.
#
# Beside each Call goes `arrays`, a list by operand number of ndarrays, Python scalars and None.

cdef enum Form:  # how the kernel goes through its operands
    ROWS
    ELEMENTS
    STACK  # of matrices
    PAIRS  # each row of one matrix with each row of another

cdef struct Call:
    int kernel  # its number
    Form form
    Options options
    bint prepares, ignores_labels, sums_results  # as in Job
    bint broadcasts  # the input arrays differ in shape
    bint in_double  # whatever the inputs' dtype
    bint writes_out  # some output is the caller's own array
    int named_inputs  # how many came from a library that names axes
    Storage storage  # of input-sized results
    int ndim
    Index shape[MAX_DIMS]
    uint64_t class_axes  # a bit per axis
    int row_ndim
    Index row_shape[MAX_DIMS]  # the shape without the class axes
    int line_axis, class_axis  # of a STACK
    int single_pair  # for PAIRS, the kernel that measures one pair of rows
    double total[2]  # what the job summed

cdef Options DEFAULT_OPTIONS = default_options()
cdef SharedPointer spare_arrays  # a list of None to use again, for the sake of small calls


cdef inline const Kernel* contract_of(const Call* call) noexcept:
    return &loaded.float_kernels.kernels[call.kernel]


cdef str name_of(const Call* call):
    return contract_of(call).name.decode()


cdef inline bint is_set(list arrays, int k) noexcept:
    return PyList_GET_ITEM(arrays, k) != <PyObject*>None


cdef inline list start(Call* call, int kernel):
    """Make the call one with no operands and default options, and return its `arrays`."""
    call.kernel = kernel
    call.options = DEFAULT_OPTIONS
    call.prepares = call.ignores_labels = call.sums_results = False
    call.in_double = call.writes_out = call.broadcasts = False
    call.ndim = call.named_inputs = 0
    cdef PyObject* spare = <PyObject*>spare_arrays.exchange(NULL)
    if spare == NULL:
        return [None] * OPERANDS
    cdef list arrays = <list>spare
    Py_XDECREF(spare)
    return arrays


cdef inline object finish(list arrays, result):
    """Let go of the operands, and pass on what the caller gets."""
    for k in range(OPERANDS):
        if is_set(arrays, k):
            arrays[k] = None
    Py_INCREF(arrays)
    Py_XDECREF(<PyObject*>spare_arrays.exchange(<void*>arrays))
    return result


cdef list begin(Call* call, Handle kernel, tuple inputs, tuple names, int target=-1):
    """Start a call with these inputs, and find their common shape and dtype.

    Only the input at position `target` may be categorical.
    """
    if kernel is None or not 0 < len(inputs) <= min(FACTOR + 1, len(names)):
        raise TypeError("a call takes a kernel's handle, one to three inputs, and a name for each")
    cdef list arrays = start(call, kernel.number)
    cdef int k, storages = 0
    for k in range(len(inputs)):
        value = inputs[k]
        if k == INPUT or not is_python_scalar(value):
            if not is_ready(value):
                call.named_inputs += is_named(value)
                value = as_array(value, names[k], categorical=k == target)
            if not is_python_scalar(inputs[k]):
                storages |= 1 << storage_of(value)
            if not broadcast(call, value):
                shapes = [f"{name} of shape {np.shape(each)}" for name, each in zip(names, inputs)]
                raise ValueError(f"{' and '.join(shapes)} cannot be broadcast together")
            call.broadcasts |= k > INPUT and not same_shape(value, arrays[INPUT])
        arrays[k] = value
    call.storage = promoted(storages)
    call.in_double = call.storage == FLOAT64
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
    array = as_array(value, name)
    cdef int own = PyArray_NDIM(raw(array))
    cdef bint fits = own <= ndim
    for i in range(own if fits else 0):
        fits &= PyArray_DIMS(raw(array))[i] in (1, shape[ndim - own + i])
    if not fits:
        raise ValueError(
            f"{name} of shape {array.shape} cannot be broadcast to {shape_tuple(ndim, shape)}"
        )
    return array


cdef int axis_number(const Call* call, axis, name="axis") except -1:
    cdef Index number, count = max(call.ndim, 1)  # a 0-d array is one row of one class
    try:
        number = PyNumber_AsSsize_t(axis, OverflowError)
    except TypeError:
        raise _errors.not_an_axis(name_of(call), axis, name) from None
    if not -count <= number < count:
        raise np.exceptions.AxisError(number, call.ndim, None if name == "axis" else name)
    return number + count if number < 0 else number


cdef int add_class_axes(Call* call, axes) except -1:
    cdef uint64_t bit
    try:
        for each in axes:
            bit = <uint64_t>1 << axis_number(call, each)
            if call.class_axes & bit:
                raise ValueError(f"axis {axes} names an axis twice")
            call.class_axes |= bit
    except (TypeError, ValueError) as error:
        # In entropy(p, q), the second distribution lands here.
        if isinstance(error, TypeError) or isinstance(axes, list):
            raise _errors.not_an_axis(name_of(call), axes) from error
        raise
    return 0


cdef int set_axes(Call* call, axis) except -1:
    call.form = ELEMENTS if axis is ELEMENTWISE else ROWS
    call.class_axes = 0
    if axis is None or axis is ELEMENTWISE:
        call.class_axes = ~call.class_axes
    elif type(axis) is int or not isinstance(axis, (tuple, list)):
        call.class_axes = <uint64_t>1 << axis_number(call, axis)
    else:
        add_class_axes(call, axis)
    call.row_ndim = 0
    for i in range(call.ndim):
        if not call.class_axes >> i & 1:
            call.row_shape[call.row_ndim] = call.shape[i]
            call.row_ndim += 1
    return 0


cdef int refuse_stretched_classes(const Call* call, list arrays, tuple names) except -1:
    """Broadcast along the classes, any distribution turns uniform. Only a scalar can mean that."""
    cdef int missing, k, i
    for k in range(INPUT, SECOND_INPUT + 1 if call.form == ROWS else INPUT):
        array = arrays[k]
        if not PyArray_CheckExact(array) or PyArray_NDIM(raw(array)) == 0:
            continue
        missing = call.ndim - PyArray_NDIM(raw(array))
        for i in range(call.ndim):
            if call.class_axes >> i & 1 and call.shape[i] > 1 and (
                i < missing or PyArray_DIMS(raw(array))[i - missing] == 1
            ):
                raise ValueError(
                    f"{names[k]} of shape {array.shape} has one class where {names[1 - k]} has "
                    f"{call.shape[i]} (axis {i - call.ndim}): only the other axes broadcast, "
                    "and a scalar stands for the uniform distribution"
                )
    return 0


cdef int add_mask(Call* call, list arrays, where) except -1:
    arrays[SECOND_INPUT] = fitted(where, "where", call.ndim, call.shape)
    if storage_of(arrays[SECOND_INPUT]) != BOOL:
        raise TypeError(f"where must be boolean, not {arrays[SECOND_INPUT].dtype}")
    call.prepares = True
    return 0


cdef int add_row_inputs(const Call* call, list arrays, tuple values) except -1:
    cdef const Kernel* contract = contract_of(call)
    cdef int k
    if len(values) != contract.row_inputs:
        raise TypeError(f"{name_of(call)} takes {contract.row_inputs} row_inputs")
    for k in range(contract.row_inputs):
        arrays[RESULT + contract.results + k] = fitted(
            values[k], "a row input", call.row_ndim, call.row_shape
        )
    return 0


cdef int add_outputs(Call* call, list arrays, out, int first, int count) except -1:
    """Make, or take from `out`, input-sized operands."""
    cdef int k
    dtype = FLOAT64_DTYPE if call.storage == FLOAT64 else FLOAT32_DTYPE
    like = arrays[INPUT]
    if call.storage == FLOAT16 or call.storage == BFLOAT16:
        dtype = (like if PyArray_ITEMSIZE(raw(like)) == 2 else arrays[SECOND_INPUT]).dtype
        dtype = dtype if out is not None else _arrays.result_type(dtype)
    if out is None:
        like = like if has_shape(like, call.ndim, call.shape) else None
        for k in range(first, first + count):
            arrays[k] = new_result(dtype, call.ndim, call.shape, like)
        return 0

    if count == 2 and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError("out must be a tuple of two arrays")
    for k in range(count):
        given = out[k] if count == 2 else out
        arrays[first + k] = as_output(given, dtype, call.ndim, call.shape)
    if count == 2 and overlap(arrays[first], arrays[first + 1]):
        raise ValueError("the two out arrays overlap")
    for k in range(count):
        protect_inputs(arrays, arrays[first + k])
        given = out[k] if count == 2 else out
        if given is not arrays[first + k]:
            _arrays.announce_write(given)
    call.writes_out = True
    return 0


cdef int protect_inputs(list arrays, output) except -1:
    """Copy each input that writing this output would change before it is read."""
    cdef int k
    for k in range(OPERANDS):
        if is_set(arrays, k) and k != OUTPUT and k != SECOND_OUTPUT:
            value = arrays[k]
            if PyArray_CheckExact(value) and not (k < OUTPUT and same_view(value, output)):
                if overlap(value, output):
                    arrays[k] = making_room(value.copy, "K")
    return 0


cdef int add_row_results(Call* call, list arrays, tuple given=None) except -1:
    """Make the kernel's results per row, unless they are `given`."""
    cdef int count = contract_of(call).results, k
    if given is not None and len(given) != count:
        raise TypeError(f"{name_of(call)} has {count} results for each row")
    for k in range(count):
        dtype = FLOAT64_DTYPE if call.storage == FLOAT64 else FLOAT32_DTYPE
        if contract_of(call).ends_with_index and k == count - 1:
            dtype = INT64_DTYPE
        if given is None:
            arrays[RESULT + k] = new_result(dtype, call.row_ndim, call.row_shape, None)
        else:
            arrays[RESULT + k] = as_output(given[k], dtype, call.row_ndim, call.row_shape)
    return 0


# What the caller gets back.

cdef inline object array_or_scalar(array):
    """As in NumPy, a new result with no axes becomes a scalar."""
    if PyArray_NDIM(raw(array)) > 0:
        return array
    return PyArray_Scalar(PyArray_BYTES(raw(array)), PyArray_DESCR(raw(array)), <PyObject*>array)


cdef inline object output(list arrays, out, int k=OUTPUT):
    return array_or_scalar(arrays[k]) if out is None else out


cdef tuple outputs(const Call* call, list arrays, out):
    if contract_of(call).outputs < 2:
        return (output(arrays, out),) if contract_of(call).outputs else ()
    if out is None:
        return output(arrays, None), output(arrays, None, SECOND_OUTPUT)
    return tuple(out)


cdef object row_result(const Call* call, list arrays, int k, bint keepdims):
    if not (keepdims and call.ndim):
        return array_or_scalar(arrays[RESULT + k])
    cdef Index shape[MAX_DIMS]
    for i in range(call.ndim):
        shape[i] = 1 if call.class_axes >> i & 1 else call.shape[i]
    return arrays[RESULT + k].reshape(shape_tuple(call.ndim, shape))


cdef tuple row_results(const Call* call, list arrays, bint keepdims):
    return tuple([row_result(call, arrays, k, keepdims) for k in range(contract_of(call).results)])
