# The state of PyTorch round a call: modes, autocast, threads and the graph.

# These are looked up once, as small calls have no time for it.
cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter
cdef object float16 = torch.float16, bfloat16 = torch.bfloat16
cdef object float32 = torch.float32, float64 = torch.float64
cdef object int64 = torch.int64, uint8 = torch.uint8
cdef object is_grad_enabled = torch.is_grad_enabled
cdef object in_inference_mode = torch.is_inference_mode_enabled
cdef object in_jit_trace = torch.jit.is_tracing
cdef object is_negated_view = torch.Tensor.is_neg
cdef object has_torch_function = torch.overrides.has_torch_function_unary
cdef object forward_ad = torch.autograd.forward_ad
cdef object FORWARD_MODE_LEVEL = _internals.FORWARD_MODE_LEVEL
cdef object count_dispatch_modes = _internals.count_dispatch_modes
cdef object in_func_transform = _internals.in_func_transform
cdef object graph_is_retained = _internals.graph_is_retained
cdef object parallel_for = _internals.parallel_for
cdef object run = _engine.run, row_loss = _engine.row_loss, pointwise_loss = _engine.pointwise_loss
cdef object kernels = _engine.kernels, borrowed_threads = _engine.borrowed_threads
globals()["graph_is_retained"] = graph_is_retained

cdef list missing_names = _internals.MISSING
cdef bint has_warned = False

cdef enum:
    NEVER_THREADED = 2048  # No kernel finds a use for a second thread in so few elements.


cdef bint is_unsupported() except -1:
    """Whether this PyTorch lacks something that the bridge needs. The first call warns of it."""
    global has_warned
    if missing_names and not has_warned:
        has_warned = True
        warnings.warn(
            f"PyTorch {torch.__version__} lacks {', '.join(missing_names)}, so "
            "fastinfo.compat.torch hands every call to PyTorch; it is tested with PyTorch 2.13",
            RuntimeWarning,
            stacklevel=2,
        )
    return len(missing_names) > 0


cdef bint is_intercepted(tensor) except -1:
    """Whether a subclass, mode, transform or tracer has to see each operation on the tensor."""
    return (
        is_unsupported()
        or has_torch_function(tensor)
        or count_dispatch_modes()
        or in_func_transform()
        or in_jit_trace()
        or getattr(forward_ad, FORWARD_MODE_LEVEL) >= 0
    )


def must_hand_over(*tensors):
    """Whether a call on these tensors is PyTorch's. Any but the first may be None."""
    if tensors[0] is None or is_intercepted(tensors[0]):
        return True
    return any([tensor is not None and view(tensor) is None for tensor in tensors])


cpdef bint records_graph() except -1:
    """Whether an operation on a tensor that needs a gradient gets a graph node."""
    return is_grad_enabled() and not in_inference_mode()


cdef inline bint is_half(dtype) noexcept:
    return dtype is bfloat16 or dtype is float16


cdef inline bint is_float(dtype) noexcept:
    return dtype is float32 or dtype is float64 or is_half(dtype)


cpdef object after_autocast(dtype):
    """Autocast gives the losses float32 copies. The kernels need only know the result's dtype."""
    return float32 if is_half(dtype) and torch.is_autocast_enabled("cpu") else dtype


cpdef object widened(tensor):
    """The tensor in float32 if it holds 16-bit floats, and otherwise itself."""
    return tensor.float() if is_half(tensor.dtype) else tensor


cdef object ON_THIS_THREAD = borrowed_threads(0, 1)


cdef object threads_for(cnp.ndarray largest):
    """A context that runs kernels on PyTorch's threads, which spin after each of its operations."""
    if cnp.PyArray_SIZE(largest) <= NEVER_THREADED:
        return ON_THIS_THREAD
    return borrowed_threads(parallel_for, torch.get_num_threads())


def on_pytorch_threads(function, *arguments, **options):
    with borrowed_threads(parallel_for, torch.get_num_threads()):
        return function(*arguments, **options)
