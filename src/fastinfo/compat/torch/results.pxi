# New tensors for the kernels to write into.
#
# PyTorch allocates them, as only its own storage can be resized. It takes a large block fresh from
# the system each time, and faulting that in by small pages takes longer than filling it.

cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define ask_for_huge_pages(start, size) madvise((void*)(start), size, MADV_HUGEPAGE)
    #else
    #define ask_for_huge_pages(start, size) ((void)(start), (void)(size))
    #endif
    """
    void ask_for_huge_pages(size_t start, size_t size)

cdef enum:
    HUGE_PAGE = 2 << 20

cdef object empty_like = torch.empty_like, contiguous_format = torch.contiguous_format
# `empty_like` of one of these is the quickest way to a 0-d tensor.
cdef dict SCALARS = {
    dtype: torch.empty((), dtype=dtype, device="cpu")
    for dtype in (float16, bfloat16, float32, float64)
}


cdef object on_huge_pages(tensor):
    cdef DLTensor fresh
    if not describe(tensor, &fresh):
        return tensor
    cdef size_t start = <size_t>fresh.data, size = fresh.bits // 8
    for axis in range(fresh.ndim):
        size *= fresh.shape[axis]
    cdef size_t first_page = (start + HUGE_PAGE - 1) // HUGE_PAGE
    cdef size_t end_page = (start + size) // HUGE_PAGE
    if first_page < end_page:
        ask_for_huge_pages(first_page * HUGE_PAGE, (end_page - first_page) * HUGE_PAGE)
    return tensor


cpdef object new_tensor(shape, dtype):
    """An uninitialised contiguous tensor."""
    return on_huge_pages(torch.empty(shape, dtype=dtype, device="cpu"))


cdef bint has_contiguous_strides(tensor) except -1:
    """Unlike `is_contiguous`, this holds axes of length 1 to their usual strides too."""
    cdef DLTensor source
    cdef int64_t expected = 1
    if not describe(tensor, &source):
        return False
    for axis in range(source.ndim - 1, -1, -1):
        if source.strides[axis] != expected:
            return False
        expected *= source.shape[axis]
    return True


cpdef object new_like(tensor, dtype=None, bint contiguous=False):
    """An uninitialised tensor of the same shape and, by default, dtype and memory order."""
    if contiguous and not has_contiguous_strides(tensor):  # Each keyword costs 0.3 µs.
        return on_huge_pages(empty_like(tensor, dtype=dtype, memory_format=contiguous_format))
    if dtype is None or dtype is tensor.dtype:
        return on_huge_pages(empty_like(tensor))
    return on_huge_pages(empty_like(tensor, dtype=dtype))


cdef object new_scalar(double value, dtype):
    cdef DLTensor fresh
    tensor = empty_like(SCALARS[dtype])
    if is_half(dtype):
        return tensor.copy_(new_scalar(value, float64))
    describe(tensor, &fresh)
    if dtype is float32:
        (<float*>fresh.data)[0] = <float>value
    else:
        (<double*>fresh.data)[0] = value
    return tensor


cpdef object copy_to_tensor(values, dtype=None):
    """An ordinary tensor with the engine's small result, which may be an array or a scalar."""
    if dtype is not None and not cnp.PyArray_CheckExact(values):
        return new_scalar(values, dtype)
    borrowed = tensor_view(np.asarray(values))
    return borrowed.clone() if dtype is None else borrowed.to(dtype, copy=True)
