# A call's loop nest: its axes sorted by stride, and merged wherever every operand allows.

cdef Dimension UNIT_DIMENSION  # its strides are 0
UNIT_DIMENSION.size = 1

cdef struct Layout:
    Job job
    double constants[OPERANDS]  # the operands that are Python scalars
    int array_operands[OPERANDS]  # the numbers of the others
    int array_count


cdef Index sort_key(const Dimension* dim) noexcept:
    """Axes go innermost first by this. One along which the inputs only repeat goes last."""
    cdef Index first = dim.stride[INPUT], second = dim.stride[SECOND_INPUT]
    cdef Index widest = max(first, -first, second, -second)
    return widest if widest else PY_SSIZE_T_MAX


cdef void insert_dimension(Dimensions* dims, const Dimension* new) noexcept:
    cdef int place = dims.count
    while place and sort_key(&dims.dim[place - 1]) > sort_key(new):
        dims.dim[place] = dims.dim[place - 1]
        place -= 1
    dims.dim[place] = new[0]
    dims.count += 1


cdef bint continues(Layout* layout, const Dimension* inner, const Dimension* outer) noexcept:
    for k in layout.array_operands[:layout.array_count]:
        if outer.stride[k] != inner.stride[k] * inner.size:
            return False
    return True


cdef void merge_dimensions(Layout* layout, Dimensions* dims) noexcept:
    cdef int last = 0
    for i in range(1, dims.count):
        if continues(layout, &dims.dim[last], &dims.dim[i]):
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


cdef int describe_operands(Layout* layout, list arrays) except -1:
    cdef Operand* operand
    layout.array_count = 0
    for k in range(OPERANDS):
        operand = &layout.job.operand[k]
        if not is_set(arrays, k):
            operand.data = NULL
            continue
        value = arrays[k]
        if PyArray_CheckExact(value):
            operand.data, operand.itemsize = PyArray_BYTES(raw(value)), PyArray_ITEMSIZE(raw(value))
            operand.storage = <Storage>storage_of(value)
            layout.array_operands[layout.array_count] = k
            layout.array_count += 1
        else:
            layout.constants[k] = value
            operand[0] = Operand(<char*>&layout.constants[k], FLOAT64, sizeof(double))
    return 0


cdef int sort_axes(Layout* layout, const Call* call, list arrays) except -1:
    cdef Job* job = &layout.job
    cdef Dimension dim
    cdef PyArrayObject* array
    cdef int from_end, rows_from_end = 0, own_axis, k
    cdef bint is_class
    cdef double size = 1
    job.rows.count = job.classes.count = 0
    for from_end in range(1, call.ndim + 1):
        is_class = call.class_axes >> (call.ndim - from_end) & 1
        rows_from_end += not is_class
        if call.shape[call.ndim - from_end] == 1:
            continue
        dim = UNIT_DIMENSION
        dim.size = call.shape[call.ndim - from_end]
        size *= max(dim.size, 1)
        for k in layout.array_operands[:layout.array_count]:
            array = <PyArrayObject*>PyList_GET_ITEM(arrays, k)
            own_axis = PyArray_NDIM(array) - (from_end if k < LABEL else rows_from_end)
            if own_axis >= 0 and (k < LABEL or not is_class) and PyArray_DIMS(array)[own_axis] != 1:
                dim.stride[k] = PyArray_STRIDES(array)[own_axis]
        insert_dimension(&job.classes if is_class else &job.rows, &dim)
    if size > 2.0 ** 42:
        raise ValueError(f"a call can cover at most 2**42 elements, not {size:.3g}")
    merge_dimensions(layout, &job.rows)
    merge_dimensions(layout, &job.classes)
    if call.form == ELEMENTS:  # any cut into rows will do, and this one needs the least copying
        for i in range(1, job.classes.count):
            insert_dimension(&job.rows, &job.classes.dim[i])
        job.classes.count = min(job.classes.count, 1)
    return 0


cdef Dimension axis_of(array, int operand, int axis) noexcept:
    cdef Dimension dim = UNIT_DIMENSION
    dim.size = PyArray_DIMS(raw(array))[axis]
    dim.stride[operand] = PyArray_STRIDES(raw(array))[axis]
    return dim


cdef int pair_axes(Job* job, first, second, result) except -1:
    job.rows.dim[0], job.rows.dim[1] = axis_of(second, SECOND_INPUT, 0), axis_of(first, INPUT, 0)
    job.rows.dim[0].stride[RESULT] = PyArray_STRIDES(raw(result))[1]
    job.rows.dim[1].stride[RESULT] = PyArray_STRIDES(raw(result))[0]
    job.classes.dim[0] = axis_of(first, INPUT, 1)
    job.classes.dim[0].stride[SECOND_INPUT] = PyArray_STRIDES(raw(second))[1]
    job.rows.count, job.classes.count = 2, 1
    return 0


cdef int lay_out(Layout* layout, const Call* call, list arrays) except -1:
    """Fill in the job's operands and dimensions. job.pxd gives those of matrix kernels."""
    cdef Job* job = &layout.job
    describe_operands(layout, arrays)
    if call.form == PAIRS:
        pair_axes(job, arrays[INPUT], arrays[SECOND_INPUT], arrays[RESULT])
    else:
        sort_axes(layout, call, arrays)
    complete_dimensions(&job.rows)
    complete_dimensions(&job.classes)
    if call.form == STACK:
        job.classes.dim[0] = axis_of(arrays[INPUT], INPUT, call.class_axis)
        job.classes.dim[1] = axis_of(arrays[INPUT], INPUT, call.line_axis)
    return 0
