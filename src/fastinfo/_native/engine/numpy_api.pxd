# The part of NumPy's C API that the engine uses.

from cpython.ref cimport PyObject


cdef extern from "numpy/arrayobject.h":
    ctypedef Py_ssize_t npy_intp
    ctypedef struct PyArrayObject
    ctypedef struct PyArray_Descr:
        char kind
        int type_num
    ctypedef enum NPY_ORDER:
        NPY_KEEPORDER
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* ctx, size_t size) noexcept
        void* (*calloc)(void* ctx, size_t count, size_t size) noexcept
        void* (*realloc)(void* ctx, void* block, size_t size) noexcept
        void (*free)(void* ctx, void* block, size_t size) noexcept
    ctypedef struct PyDataMem_Handler:
        char name[127]
        PyDataMemAllocator allocator
    enum:
        NPY_HALF
        NPY_FLOAT
        NPY_DOUBLE

    int _import_array() except -1
    bint PyArray_CheckExact(object value)
    int PyArray_NDIM(PyArrayObject* array)
    const npy_intp* PyArray_DIMS(PyArrayObject* array)
    const npy_intp* PyArray_STRIDES(PyArrayObject* array)
    char* PyArray_BYTES(PyArrayObject* array)
    npy_intp PyArray_SIZE(PyArrayObject* array)
    npy_intp PyArray_ITEMSIZE(PyArrayObject* array)
    PyArray_Descr* PyArray_DESCR(PyArrayObject* array)
    bint PyArray_ISBEHAVED_RO(PyArrayObject* array)  # aligned, in the machine's byte order
    bint PyArray_ISWRITEABLE(PyArrayObject* array)
    bint PyArray_IS_C_CONTIGUOUS(PyArrayObject* array)
    bint PyArray_ISONESEGMENT(PyArrayObject* array)  # contiguous, in C or Fortran order
    npy_intp PyDataType_ELSIZE(PyArray_Descr* dtype)
    object PyArray_Empty(int ndim, npy_intp* shape, PyArray_Descr* dtype, int fortran)
    object PyArray_NewLikeArray(
        PyArrayObject* like, NPY_ORDER order, PyArray_Descr* dtype, int subclass
    )
    object PyArray_Scalar(void* data, PyArray_Descr* dtype, PyObject* base)

    PyObject* PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)
