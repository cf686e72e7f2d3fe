# A call's loop nest: its axes sorted by stride, and merged wherever every operand allows.

cdef Dimension UNIT_DIMENSION  # its strides are 0
UNIT_DIMENSION.size = 1


cdef Index spread(const Dimension* dim) noexcept:
    """Axes go innermost first by this. One along which the inputs only repeat goes last."""
    cdef Index widest = max(max(dim.stride[INPUT], -dim.stride[INPUT]), max(dim.stride[SECOND_INPUT], -dim.stride[SECOND_INPUT]))
    return widest if widest else PY_SSIZE_T_MAX


cdef void insert_dimension(Dimensions* dims, const Dimension* new) noexcept:
    cdef int place = dims.count
    while place and spread(&dims.dim[place - 1]) > spread(new):
        dims.dim[place] = dims.dim[place - 1]
        place -= 1
    dims.dim[place] = new[0]
    dims.count += 1


cdef bint continues(const Call* call, const Dimension* inner, const Dimension* outer) noexcept:
    for i in range(call.used):
        if outer.stride[call.operands[i]] != inner.stride[call.operands[i]] * inner.size:
            return False
    return True


cdef void merge_dimensions(const Call* call, Dimensions* dims) noexcept:
    cdef int last = 0
    for i in range(1, dims.count):
        if continues(call, &dims.dim[last], &dims.dim[i]):
            dims.dim[last].size *= dims.dim[i].size
        else:
            last += 1
            dims.dim[last] = dims.dim[i]
    dims.count = min(dims.count, last + 1)


cdef void complete_dimensions(Dimensions* dims) noexcept:
    dims.size = 1
    for i in range(dims.count):
        dims.size *= dims.dim[i].size
    if dims.size == 0:
        dims.count = 0
    for i in range(dims.count, 2):
        dims.dim[i] = UNIT_DIMENSION
    if dims.size == 0:
        dims.dim[0].size = 0
    dims.count = max(dims.count, 1)


cdef int describe_operands(Call* call, list arrays) except -1:
    cdef Operand* operand
    call.used = 0
    for k in range(OPERANDS):
        operand = &call.job.operand[k]
        if not is_set(arrays, k):
            operand.data = NULL
            continue
        value = arrays[k]
        if PyArray_CheckExact(value):
            operand.data, operand.itemsize = PyArray_BYTES(raw(value)), PyArray_ITEMSIZE(raw(value))
            operand.storage = <Storage>storage_of(value)
            call.operands[call.used] = k
            call.used += 1
        else:
            call.constants[k] = value
            operand[0] = Operand(<char*>&call.constants[k], FLOAT64, sizeof(double))
    return 0


cdef int lay_out(Call* call, list arrays) except -1:
    cdef Job* job = &call.job
    cdef Dimension dim
    cdef PyArrayObject* array
    cdef int from_end, rows_from_end = 0, own_axis, k
    cdef bint is_class
    cdef double size = 1
    describe_operands(call, arrays)
    job.rows.count = job.classes.count = 0
    for from_end in range(1, call.ndim + 1):
        is_class = call.class_axes >> (call.ndim - from_end) & 1
        rows_from_end += not is_class
        if call.shape[call.ndim - from_end] == 1:
            continue
        dim = UNIT_DIMENSION
        dim.size = call.shape[call.ndim - from_end]
        size *= max(dim.size, 1)
        for i in range(call.used):
            k = call.operands[i]
            array = <PyArrayObject*>PyList_GET_ITEM(arrays, k)
            own_axis = PyArray_NDIM(array) - (from_end if k < LABEL else rows_from_end)
            if own_axis >= 0 and (k < LABEL or not is_class) and PyArray_DIMS(array)[own_axis] != 1:
                dim.stride[k] = PyArray_STRIDES(array)[own_axis]
        insert_dimension(&job.classes if is_class else &job.rows, &dim)
    if size > 2.0 ** 42:
        raise ValueError(f"a call can cover at most 2**42 elements, not {size:.3g}")
    merge_dimensions(call, &job.rows)
    merge_dimensions(call, &job.classes)
    if call.pointwise:  # any cut into rows will do, and this one needs the least copying
        for i in range(1, job.classes.count):
            insert_dimension(&job.rows, &job.classes.dim[i])
        job.classes.count = min(job.classes.count, 1)
    complete_dimensions(&job.rows)
    complete_dimensions(&job.classes)
    return 0
