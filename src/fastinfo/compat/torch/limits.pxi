# Whether all of a tensor's values are below a limit, in far less time than Tensor.max takes.

ctypedef fused Value:
    float
    double
    int16_t  # the bits of either 16-bit float


cdef inline Value rank(Value value, int16_t flip) noexcept:
    if Value is int16_t:
        return value ^ flip
    else:
        return value


cdef bint values_below(const Value* values, int64_t count, Value limit) noexcept:
    """As integers, negative floats are in reverse order, which matters if the limit is one."""
    cdef int16_t flip = 0x7FFF if limit < 0 else 0
    cdef Value bound = rank(limit, flip)
    cdef int64_t i, quarter = count // 4
    cdef int reached = 0
    for i in range(quarter):  # four streams at a time, as one comparison can serve them all
        reached |= -<int>(bound <= max(
            max(rank(values[i], flip), rank(values[i + quarter], flip)),
            max(rank(values[i + 2 * quarter], flip), rank(values[i + 3 * quarter], flip)),
        ))
    for i in range(4 * quarter, count):
        reached |= bound <= rank(values[i], flip)
    return not reached


cdef class Limit:
    """A number, ready for comparing with each float dtype."""

    cdef double value
    cdef int16_t float16_bits, bfloat16_bits

    def __init__(self, value):
        self.value = value
        self.float16_bits = np.float16(value).view(np.int16)
        self.bfloat16_bits = np.float32(value).view(np.int32) >> 16


cdef bint all_below(tensor, Limit limit) except -1:
    """For a tensor of floats. NaNs may count either way. False too if it is not contiguous."""
    cdef DLTensor source
    cdef int64_t count = 1
    if not (has_contiguous_strides(tensor) and describe(tensor, &source)):
        return False
    for axis in range(source.ndim):
        count *= source.shape[axis]
    cdef const char* data = source.data + source.byte_offset
    if source.bits == 32:
        return values_below[float](<const float*>data, count, <float>limit.value)
    if source.bits == 64:
        return values_below[double](<const double*>data, count, limit.value)
    return values_below[int16_t](
        <const int16_t*>data, count,
        limit.bfloat16_bits if source.kind == BFLOAT else limit.float16_bits,
    )
