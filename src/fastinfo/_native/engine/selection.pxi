# The calls that choose classes: top_k and sample. Their kernels write their own results.

cdef Index set_class_axis(Call* call, axis) except -1:
    """Return the number of classes."""
    if axis is None or isinstance(axis, (tuple, list)):
        raise TypeError(f"{name_of(call)} needs one class axis, not {axis!r:.60}")
    set_axes(call, axis)
    return call.shape[axis_number(call, axis)] if call.ndim else 1


cdef object as_count(value, name):
    try:
        count = PyNumber_Index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r:.60}") from None
    if count < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return count


cdef double as_share(value, name) except -1:
    cdef double share = as_real(value, name)
    if not 0 <= share <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return share


def run_top_k(logits, k, axis, *, temperature):
    """Return the classes and their log-probabilities, with k along `axis`."""
    cdef Call call
    cdef list arrays = begin(&call, kernels.top_k, (logits,), ("logits",))
    cdef Index classes = set_class_axis(&call, axis)
    set_temperature(&call, temperature)
    k = as_count(k, "k")
    if k > classes:
        raise ValueError(f"k is {k}, but logits has only {classes} classes")
    call.options.top_k = call.row_shape[call.row_ndim] = k
    dtype = FLOAT64_DTYPE if call.storage == FLOAT64 else FLOAT32_DTYPE
    index = new_result(INT64_DTYPE, call.row_ndim + 1, call.row_shape, None)
    log_prob = new_result(dtype, call.row_ndim + 1, call.row_shape, None)
    arrays[RESULT], arrays[RESULT + 1] = index[..., 0], log_prob[..., 0]
    execute(&call, arrays)
    if axis_number(&call, axis) == call.row_ndim:
        return index, log_prob
    return np.moveaxis(index, -1, axis), np.moveaxis(log_prob, -1, axis)


def run_sample(logits, axis, *, temperature, top_k, top_p, min_p, rng):
    """Return a class for each row, or None if a row defines no distribution."""
    cdef Call call
    cdef list arrays = begin(&call, kernels.sample, (logits,), ("logits",))
    cdef Index classes = set_class_axis(&call, axis)
    if classes == 0:
        raise ValueError("logits has no classes to draw from")
    set_temperature(&call, temperature)
    call.options.top_k = classes if top_k is None else min(as_count(top_k, "top_k"), classes)
    call.options.top_p = 1 if top_p is None else as_share(top_p, "top_p")
    call.options.min_p = 0 if min_p is None else as_share(min_p, "min_p")
    arrays[RESULT] = new_result(INT64_DTYPE, call.row_ndim, call.row_shape, None)
    arrays[RESULT + 1] = np.random.default_rng(rng).random(arrays[RESULT].shape)
    return array_or_scalar(arrays[RESULT]) if execute(&call, arrays) == DONE else None
