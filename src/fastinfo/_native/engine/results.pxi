# New result arrays.
#
# The system zeroes every fresh page, which for a large result costs as much as computing it. So
# NumPy's allocator is wrapped, for our large results alone, to keep the last blocks freed for the
# next result of the same size.
# A block starts on a cache line, half a page from where the input starts in its page: x86 makes a
# load wait for a recent store to the same place in any page.

cdef extern from *:
    """
    #ifdef __GLIBC__
    #include <malloc.h>
    #define trim_heap() malloc_trim(0)
    #else
    #define trim_heap()
    #endif
    """
    void trim_heap()  # glibc holds on to freed blocks of under 32 MiB

cdef extern from "<atomic>" nogil:
    cppclass SharedPointer "std::atomic<void*>":
        void* exchange(void* value)
        void* load()
        void store(void* value)

cdef enum:
    SMALLEST_HANDLED = 128 << 10  # for less, switching allocators costs more than it gains
    MOST_KEPT_BYTES = 128 << 20  # in all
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


cdef bint release_block(void* block) noexcept:
    if block != NULL:
        numpy_allocator.free(
            numpy_allocator.ctx, header(block).allocation, padded(header(block).size)
        )
    return block != NULL


cdef bint release_kept_blocks() noexcept:
    """Return whether there were any."""
    cdef bint released = False
    for i in range(KEPT_BLOCKS):
        released |= release_block(kept_blocks[i].exchange(NULL))
    return released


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
    """Keep this block if it fits, and the newest other one if that fits beside it."""
    cdef size_t room
    if block != NULL and header(block).size <= MOST_KEPT_BYTES:
        room = MOST_KEPT_BYTES - header(block).size
        block = kept_blocks[0].exchange(block)
        if block == NULL:
            block = kept_blocks[1].exchange(NULL)
        if block != NULL and header(block).size > room:
            release_block(block)
            block = NULL
        block = kept_blocks[1].exchange(block)
    release_block(block)


cdef void* resize_block(void* context, void* block, size_t size) noexcept:
    cdef void* resized = take_block(context, size)
    if resized != NULL and block != NULL:
        memcpy(resized, block, min(size, header(block).size))
        release_block(block)
    return resized


strncpy(reusing_handler.name, "fastinfo_allocator", sizeof(reusing_handler.name))
reusing_handler.allocator.malloc, reusing_handler.allocator.calloc = take_block, take_zeroed_block
reusing_handler.allocator.realloc, reusing_handler.allocator.free = resize_block, keep_block
cdef object reusing_capsule = PyCapsule_New(&reusing_handler, "mem_handler", NULL)


def release_memory() -> None:
    release_kept_blocks()
    trim_heap()


def making_room(function, *arguments):
    """Call a function that allocates; if memory runs out, free the kept blocks and try again."""
    try:
        return function(*arguments)
    except MemoryError:
        if not release_kept_blocks():
            raise
    return function(*arguments)


cdef object allocate(dtype, int ndim, const Index* shape, like):
    while True:
        Py_INCREF(dtype)  # NumPy steals this reference
        try:
            if like is None:
                return PyArray_Empty(ndim, <npy_intp*>shape, <PyArray_Descr*>dtype, 0)
            return PyArray_NewLikeArray(
                <PyArrayObject*>like, NPY_KEEPORDER, <PyArray_Descr*>dtype, 0
            )
        except MemoryError:
            if not release_kept_blocks():
                raise


cdef object new_result(dtype, int ndim, const Index* shape, like):
    """An uninitialised array, in the memory order of `like` unless that is None."""
    cdef double size = PyDataType_ELSIZE(<PyArray_Descr*>dtype)
    for i in range(ndim):
        size *= shape[i]
    # A program that has set an allocator of its own, for pinned memory perhaps, gets that one.
    if size < SMALLEST_HANDLED or PyDataMem_GetHandler() is not <object>PyDataMem_DefaultHandler:
        return allocate(dtype, ndim, shape, like)
    if like is not None:
        input_address.store(PyArray_BYTES(<PyArrayObject*>like))
    previous = PyDataMem_SetHandler(reusing_capsule)
    try:
        return allocate(dtype, ndim, shape, like)
    finally:
        PyDataMem_SetHandler(previous)
