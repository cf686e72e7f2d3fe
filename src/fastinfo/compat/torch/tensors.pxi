# Tensors as arrays and arrays as tensors, sharing memory, through DLPack's C exchange table.
#
# Tensor.numpy() takes half as long as a whole small PyTorch call, knows no bfloat16, and leaves
# the caller's storage non-resizable for good. The table has none of these faults. Its layout is
# DLPack's stable ABI (major version 1), so nothing here is compiled against PyTorch.

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil

cdef extern from "numpy/arrayobject.h":
    # Takes over a reference to `dtype`.
    cnp.ndarray PyArray_NewFromDescr(
        type kind, cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* parent,
    )

cdef enum:
    MAX_DIMS = 64  # NumPy's limit

    # DLPack's codes for the device and for the kinds of number.
    CPU = 1
    INT = 0
    UINT = 1
    FLOAT = 2
    BFLOAT = 4
    BOOL = 6

cdef struct DLTensor:
    char* data
    int32_t device_type, device_id
    int32_t ndim
    uint8_t kind, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in elements
    uint64_t byte_offset

cdef struct DLManagedTensor:
    uint32_t major_version, minor_version
    PyObject* owner
    void (*release)(DLManagedTensor* managed) noexcept nogil
    uint64_t flags
    DLTensor tensor

cdef struct DLExchangeTable:
    uint32_t major_version, minor_version
    void* older_table
    void* allocate
    void* export_owned
    int (*import_owned)(DLManagedTensor* managed, PyObject** tensor) except -1
    int (*export_borrowed)(PyObject* tensor, DLTensor* description) noexcept
    void* current_stream

cdef const DLExchangeTable* table = NULL
if _internals.dlpack_table is not None:
    table = <DLExchangeTable*>PyCapsule_GetPointer(_internals.dlpack_table, "dlpack_exchange_api")
    if table.major_version != 1:
        missing_names.append("version 1 of DLPack")

cdef dict DTYPES = {  # by 256 * kind + bits
    256 * kind + 8 * np.dtype(dtype).itemsize: np.dtype(dtype)
    for kind, dtypes in [
        (FLOAT, ["f2", "f4", "f8"]), (BFLOAT, [BFLOAT16_BITS]),
        (INT, ["i1", "i2", "i4", "i8"]), (UINT, ["u1"]), (BOOL, ["?"]),
    ]
    for dtype in dtypes
}


cdef inline bint is_plain(tensor) noexcept:
    return type(tensor) is Tensor or type(tensor) is Parameter


cdef bint describe(tensor, DLTensor* description) except -1:
    """Fill in the description if this is an ordinary CPU tensor that has elements in memory."""
    if not is_plain(tensor) or missing_names:
        return False
    if table.export_borrowed(<PyObject*>tensor, description) != 0:  # sparse, nested and the like
        PyErr_Clear()
        return False
    for axis in range(description.ndim):
        if description.shape[axis] == 0:
            return False
    return description.device_type == CPU and description.data != NULL


cpdef cnp.ndarray view(tensor):
    """An array that shares the tensor's memory, or None if the kernels cannot read it.

    The array must not outlive the call that it is made for, as the tensor may be resized.
    """
    cdef DLTensor source
    cdef cnp.npy_intp[MAX_DIMS] shape, strides
    if not describe(tensor, &source) or is_negated_view(tensor):
        return None
    dtype = DTYPES.get(256 * source.kind + source.bits)
    if dtype is None or source.ndim > MAX_DIMS:
        return None
    for axis in range(source.ndim):
        shape[axis], strides[axis] = source.shape[axis], source.strides[axis] * (source.bits // 8)
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(
        cnp.ndarray, <cnp.dtype>dtype, source.ndim, shape, strides,
        source.data + source.byte_offset, cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
    cnp.set_array_base(array, tensor)
    return array


cdef void release(DLManagedTensor* managed) noexcept nogil:
    if Py_IsInitialized():  # a tensor may outlive the interpreter
        with gil:
            Py_DECREF(<object>managed.owner)
    free(managed)


cpdef object tensor_view(cnp.ndarray array):
    """A tensor that shares the memory of an array of floats or int64, with no negative stride.

    Its storage cannot be resized, so it is never given to the user.
    """
    cdef int ndim = cnp.PyArray_NDIM(array), itemsize = cnp.PyArray_ITEMSIZE(array)
    cdef bint is_bfloat = itemsize == 2 and cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT16
    cdef int kind = BFLOAT if is_bfloat else INT if cnp.PyArray_ISSIGNED(array) else FLOAT
    cdef PyObject* created
    cdef DLManagedTensor* managed = <DLManagedTensor*>malloc(
        sizeof(DLManagedTensor) + 2 * ndim * sizeof(int64_t)
    )
    if managed == NULL:
        raise MemoryError()
    cdef int64_t* shape = <int64_t*>(managed + 1)
    cdef int64_t* strides = shape + ndim
    for axis in range(ndim):
        shape[axis] = cnp.PyArray_DIM(array, axis)
        strides[axis] = cnp.PyArray_STRIDE(array, axis) // itemsize
    managed[0] = DLManagedTensor(
        1, 0, <PyObject*>array, release, 0,
        DLTensor(cnp.PyArray_BYTES(array), CPU, 0, ndim, kind, 8 * itemsize, 1, shape, strides, 0),
    )
    Py_INCREF(array)
    table.import_owned(managed, &created)
    tensor = <object>created
    Py_DECREF(tensor)  # the table gave us a reference of our own
    return tensor
