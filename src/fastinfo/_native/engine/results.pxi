# New result arrays.
#
# The system zeroes every fresh page, which for a large result costs as much as computing it. So
# NumPy's allocator is wrapped, for our large results alone, to keep the last blocks freed for the
# next result of the same size. The system may take a kept block's pages whenever it needs them.
# A block starts on a cache line, half a page from where the input starts in its page: x86 makes a
# load wait for a recent store to the same place in any page.

cdef extern from *:
    """
    #if defined(__unix__) || defined(__APPLE__)
    #include <sys/mman.h>
    #endif
    #ifdef MADV_FREE
    #define offer_pages(start, size) (madvise(start, size, MADV_FREE) == 0)
    #else
    #define offer_pages(start, size) 0
    #endif
    """
    bint offer_pages(void* start, size_t size) nogil

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* ctx, size_t size) noexcept
        void* (*calloc)(void* ctx, size_t count, size_t size) noexcept
        void* (*realloc)(void* ctx, void* block, size_t size) noexcept
        void (*free)(void* ctx, void* block, size_t size) noexcept
    ctypedef struct PyDataMem_Handler:
        PyDataMemAllocator allocator
    PyObject* PyDataMem_DefaultHandler
    object PyDataMem_SetHandler(object handler)

cdef extern from "<atomic>" nogil:
    cppclass SharedPointer "std::atomic<void*>":
        void* exchange(void* value)
        void* load()
        void store(void* value)

cdef enum:
    HUGE_PAGE = 2 << 20
    SMALLEST_HANDLED = 128 << 10  # for less, switching allocators costs more than it gains
    SMALLEST_OFFERED = 32 << 20  # malloc itself may hold on to blocks below this size
    LARGEST_KEPT = 1 << 30
    KEPT_BLOCKS = 2  # a loop's previous result, or a gradient and a Hessian

cdef struct Header:  # just before each of our blocks
    void* allocation
    size_t size

cdef PyDataMem_Handler reusing_handler = (
    <PyDataMem_Handler*>PyCapsule_GetPointer(<object>PyDataMem_DefaultHandler, "mem_handler")
)[0]
cdef PyDataMemAllocator numpy_allocator = reusing_handler.allocator
cdef SharedPointer kept_blocks[KEPT_BLOCKS]  # newest first
cdef SharedPointer input_address  # of the call that is allocating; only a hint


cdef inline Header* header(void* block) noexcept:
    return <Header*>block - 1


cdef inline size_t padded(size_t size) noexcept:
    return size + sizeof(Header) + PAGE


cdef void* place_block(void* allocation, size_t size) noexcept:
    if allocation == NULL:
        return NULL
    cdef size_t wanted = <size_t>input_address.load() // CACHE_LINE * CACHE_LINE + PAGE // 2
    cdef size_t first = <size_t>allocation + sizeof(Header)
    cdef void* block = <void*>(first + (wanted - first) % PAGE)
    header(block).allocation, header(block).size = allocation, size
    return block


cdef void release_block(void* block) noexcept:
    if block != NULL:
        numpy_allocator.free(
            numpy_allocator.ctx, header(block).allocation, padded(header(block).size)
        )


cdef void* take_block(void* context, size_t size) noexcept:
    cdef void* block
    for i in range(KEPT_BLOCKS):
        block = kept_blocks[i].exchange(NULL)
        if block != NULL and header(block).size == size:
            return place_block(header(block).allocation, size)
        release_block(kept_blocks[i].exchange(block))
    return place_block(numpy_allocator.malloc(context, padded(size)), size)


cdef void* take_zeroed_block(void* context, size_t count, size_t size) noexcept:
    return place_block(numpy_allocator.calloc(context, padded(count * size), 1), count * size)


cdef void keep_block(void* context, void* block, size_t unused_size) noexcept:
    if block == NULL:
        return
    cdef size_t size = header(block).size
    cdef size_t start = (<size_t>block // HUGE_PAGE + 1) * HUGE_PAGE  # whole huge pages only
    cdef size_t end = (<size_t>block + size) // HUGE_PAGE * HUGE_PAGE
    if size < SMALLEST_OFFERED or size <= LARGEST_KEPT and offer_pages(<void*>start, end - start):
        for i in range(KEPT_BLOCKS):
            if block != NULL:
                block = kept_blocks[i].exchange(block)
    release_block(block)


cdef void* resize_block(void* context, void* block, size_t size) noexcept:
    cdef void* resized = take_block(context, size)
    if resized != NULL and block != NULL:
        memcpy(resized, block, min(size, header(block).size))
        release_block(block)
    return resized


reusing_handler.allocator.malloc, reusing_handler.allocator.calloc = take_block, take_zeroed_block
reusing_handler.allocator.realloc, reusing_handler.allocator.free = resize_block, keep_block
cdef object reusing_capsule = PyCapsule_New(&reusing_handler, "mem_handler", NULL)


cdef object allocate(dtype, int ndim, const Index* shape, like):
    Py_INCREF(dtype)  # NumPy steals this reference
    if like is not None:
        return PyArray_NewLikeArray(<PyArrayObject*>like, NPY_KEEPORDER, <PyArray_Descr*>dtype, 0)
    return PyArray_Empty(ndim, <npy_intp*>shape, <PyArray_Descr*>dtype, 0)


cdef object new_result(dtype, int ndim, const Index* shape, like):
    """An uninitialised array, in the memory order of `like` unless that is None."""
    cdef double size = PyDataType_ELSIZE(<PyArray_Descr*>dtype)
    for i in range(ndim):
        size *= shape[i]
    if size < SMALLEST_HANDLED:
        return allocate(dtype, ndim, shape, like)
    if like is not None:
        input_address.store(PyArray_BYTES(<PyArrayObject*>like))
    previous = PyDataMem_SetHandler(reusing_capsule)
    try:
        return allocate(dtype, ndim, shape, like)
    finally:
        PyDataMem_SetHandler(previous)
