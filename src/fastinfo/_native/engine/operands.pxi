# Arrays as operands: their dtypes, and how they may share memory with an output.

cdef object FLOAT32_DTYPE = np.dtype(np.float32)
cdef object FLOAT64_DTYPE = np.dtype(np.float64)
cdef object INT64_DTYPE = np.dtype(np.int64)

cdef enum:
    UNSUPPORTED = -1


cdef inline PyArrayObject* raw(array) noexcept:
    return <PyArrayObject*>array


cdef int storage_of(array) except -2:
    cdef PyArray_Descr* dtype = PyArray_DESCR(raw(array))
    cdef Index size = PyArray_ITEMSIZE(raw(array))
    cdef int log_size = (size >= 2) + (size >= 4) + (size >= 8)
    if dtype.type_num == NPY_FLOAT:
        return FLOAT32
    if dtype.type_num == NPY_DOUBLE:
        return FLOAT64
    if dtype.type_num == NPY_HALF:
        return FLOAT16
    if dtype.kind == b"i":
        return INT8 + log_size
    if dtype.kind == b"u":
        return UINT8 + log_size
    if dtype.kind == b"b":
        return BOOL
    return BFLOAT16 if size == 2 and _arrays.is_bfloat16(<object>dtype) else UNSUPPORTED


cdef inline bint is_ready(value) except -1:
    """Whether kernels can read this value as it is."""
    return (
        PyArray_CheckExact(value)
        and PyArray_ISBEHAVED_RO(raw(value))
        and storage_of(value) != UNSUPPORTED
    )


cdef inline object as_array(value, name, bint categorical=True):
    return value if is_ready(value) else making_room(_arrays.as_array, value, name, categorical)


cdef inline bint is_python_scalar(value) noexcept:
    return type(value) is float or type(value) is int or type(value) is bool


cdef inline int is_named(value) except -1:
    """1 if the value comes from a library that names axes, and otherwise 0."""
    if value is None or PyArray_CheckExact(value) or type(value) is list:
        return 0
    return _arrays.library_of(value) in _alignment.LIBRARIES


cdef Storage promoted(int storages) noexcept:
    """The storage of input-sized results, given a bit for each input's storage."""
    if storages == 1 << FLOAT16:
        return FLOAT16
    if storages == 1 << BFLOAT16:
        return BFLOAT16
    return FLOAT32 if 0 < storages < 1 << BOOL and not storages & 1 << FLOAT64 else FLOAT64


cdef bint has_shape(array, int ndim, const Index* shape) noexcept:
    if PyArray_NDIM(raw(array)) != ndim:
        return False
    for i in range(ndim):
        if PyArray_DIMS(raw(array))[i] != shape[i]:
            return False
    return True


cdef inline bint same_shape(first, second) noexcept:
    return has_shape(first, PyArray_NDIM(raw(second)), PyArray_DIMS(raw(second)))


cdef tuple shape_tuple(int ndim, const Index* shape):
    return tuple([shape[i] for i in range(ndim)])


cdef (size_t, size_t) memory_bounds(array) noexcept:
    cdef size_t low = <size_t>PyArray_BYTES(raw(array)), high = low + PyArray_ITEMSIZE(raw(array))
    cdef Index reach
    for i in range(PyArray_NDIM(raw(array))):
        reach = (PyArray_DIMS(raw(array))[i] - 1) * PyArray_STRIDES(raw(array))[i]
        low += min(reach, 0)
        high += max(reach, 0)
    return low, high


cdef bint overlap(first, second) except -1:
    cdef (size_t, size_t) a = memory_bounds(first), b = memory_bounds(second)
    if a[1] <= b[0] or b[1] <= a[0]:
        return False
    return np.may_share_memory(first, second, max_work=10_000)


cdef bint same_view(first, second) noexcept:
    if PyArray_BYTES(raw(first)) != PyArray_BYTES(raw(second)) or not same_shape(first, second):
        return False
    for i in range(PyArray_NDIM(raw(first))):
        if PyArray_DIMS(raw(first))[i] > 1:
            if PyArray_STRIDES(raw(first))[i] != PyArray_STRIDES(raw(second))[i]:
                return False
    return PyArray_ITEMSIZE(raw(first)) == PyArray_ITEMSIZE(raw(second))


cdef bint overlaps_itself(array) except -1:
    """True unless each axis steps over everything that the axes with smaller strides reach."""
    if PyArray_IS_C_CONTIGUOUS(raw(array)):
        return False
    reach = array.itemsize
    for stride, size in sorted(zip(np.abs(array.strides).tolist(), array.shape)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


cdef object as_output(out, dtype, int ndim, const Index* shape):
    """The caller's `out` as an ndarray, once it is known to be fit for the result."""
    array = out if PyArray_CheckExact(out) else _arrays.as_output(out)
    if <object>PyArray_DESCR(raw(array)) is not dtype and not _arrays.same_type(array.dtype, dtype):
        raise TypeError(f"out must have the result's dtype {dtype}, not {array.dtype}")
    if not has_shape(array, ndim, shape):
        raise ValueError(
            f"out must have the result's shape {shape_tuple(ndim, shape)}, not {array.shape}"
        )
    if not PyArray_ISWRITEABLE(raw(array)):
        raise ValueError("out is read-only")
    if overlaps_itself(array):
        raise ValueError("out has elements that overlap each other in memory")
    return array
