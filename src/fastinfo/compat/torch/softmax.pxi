# softmax and log_softmax.

cdef enum:
    # A tensor is small if PyTorch's forward and backward passes take less time than the kernels
    # and a graph node that PyTorch has to call through Python. It is slow on a narrow last axis.
    NARROW = 16
    SMALL_IF_NARROW = 1024  # elements


cdef class Variant:
    """What differs between softmax and log_softmax."""

    cdef object kernel, backward_kernel, pytorch_forward
    cdef int64_t small  # elements
    cdef Limit confident  # PyTorch loses digits in a row that reaches this result

    def __init__(self, name, small, confident):
        self.kernel = getattr(kernels, name)
        self.backward_kernel = getattr(kernels, f"{name}_backward")
        self.pytorch_forward = getattr(torch, name)
        self.small, self.confident = small, Limit(confident)


# PyTorch rounds a row's sum, so it knows the winner's 1 - p only to within epsilon. That costs 5
# bits of log p at the second of these limits, and 10 bits of softmax's gradient at the first.
cdef Variant SOFTMAX = Variant("softmax", small=80_000, confident=1 - 2.0 ** -10)
cdef Variant LOG_SOFTMAX = Variant("log_softmax", small=50_000, confident=-(2.0 ** -5))


cdef object softmax_forward(Variant variant, input, cnp.ndarray logits, dim):
    # PyTorch's result is contiguous whatever the input's order, and callers go on to view it.
    result = new_like(input, None, contiguous=True)
    with threads_for(logits):
        run(variant.kernel, (logits,), dim, out=view(result))
    return result


cdef object softmax_backward_in_pytorch(Variant variant, result, upstream, dim):
    result, upstream = widened(result), widened(upstream)
    if variant is SOFTMAX:
        return result * (upstream - (result * upstream).sum(dim, keepdim=True))
    return upstream - result.exp() * upstream.sum(dim, keepdim=True)


class FastinfoSoftmax(torch.autograd.Function):
    """The graph node of both variants. Like PyTorch's, it saves only the result."""

    @staticmethod
    def forward(ctx, input, tuple call):
        variant, logits, dim = call
        result = softmax_forward(variant, input, logits, dim)
        ctx.call = variant, dim
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx, upstream):
        cdef Variant variant
        variant, dim = ctx.call
        result, = ctx.saved_tensors
        if not is_grad_enabled() and not is_intercepted(upstream):
            operands = view(result), view(upstream)
            if operands[0] is not None and operands[1] is not None:
                gradient = new_like(result)
                with threads_for(operands[0]):
                    run(variant.backward_kernel, operands, dim, out=view(gradient))
                return gradient, None
        return softmax_backward_in_pytorch(variant, result, upstream, dim), None


cdef object record_softmax = _internals.direct_apply(FastinfoSoftmax)


cdef bint is_small(Variant variant, tensor) except -1:
    cdef DLTensor source
    cdef int64_t size = 1
    if is_unsupported() or in_func_transform() or not describe(tensor, &source) or source.ndim == 0:
        return False
    for axis in range(source.ndim):
        size *= source.shape[axis]
    return size <= (SMALL_IF_NARROW if source.shape[source.ndim - 1] < NARROW else variant.small)


cdef object implicit_dim(Variant variant, int ndim, stacklevel):
    """PyTorch's choice for `dim=None`, with its warning word for word, so that filters match."""
    warnings.warn(
        f"Implicit dimension choice for {variant.kernel.name} has been deprecated. "
        "Change the call to include dim=X as an argument.",
        stacklevel=stacklevel - 1,  # PyTorch warns from one Python frame further down.
    )
    return 0 if ndim in (1, 3) else 1


cdef object normalise(Variant variant, input, dim, stacklevel, dtype):
    if dtype is not None:
        if not is_float(dtype) or is_intercepted(input) or view(input) is None:
            return None
        input = input.to(dtype)
    cdef bint needs_graph = is_plain(input) and input.requires_grad and records_graph()
    if needs_graph and type(dim) is int and is_small(variant, input):
        result = variant.pytorch_forward(input, dim)
        if all_below(result, variant.confident):
            return result
    logits = None if is_intercepted(input) else view(input)
    if logits is None or not is_float(input.dtype):
        return None
    cdef int ndim = cnp.PyArray_NDIM(logits)
    if dim is None and ndim > 0:
        dim = implicit_dim(variant, ndim, stacklevel)
    if not (type(dim) is int or isinstance(dim, np.integer)) or not -ndim <= dim < ndim:
        return None
    if needs_graph:
        return record_softmax(input, (variant, logits, dim))
    return softmax_forward(variant, input, logits, dim)


def softmax(input, dim, stacklevel, dtype):
    return normalise(SOFTMAX, input, dim, stacklevel, dtype)


def log_softmax(input, dim, stacklevel, dtype):
    return normalise(LOG_SOFTMAX, input, dim, stacklevel, dtype)
