# Labels and weights: checked, and totalled for the mean, before any output is written.

cdef double count_of(int ndim, const Index* shape) noexcept:
    cdef double count = 1
    for i in range(ndim):
        count *= shape[i]
    return count


cdef double total_weight(Call* call, weights, name, double count=1) except -1:
    """Check an array of weights, and return their sum when broadcast to `count` elements."""
    total = checked_sum(weights, 0)
    if total is None or not total < INFINITY:
        raise ValueError(f"{name} must be finite and not negative")
    if total == 0 and storage_of(weights) == FLOAT64:  # the kernel flushes a subnormal sum to 0
        total = weights.sum()
    cdef double size = max(PyArray_SIZE(raw(weights)), 1), exact = total
    call.in_double |= exact != 0 and not suits_float(exact / size)
    return exact * (count / size)


cdef int sole_axis(const Call* call, what) except -1:
    if call.row_ndim != call.ndim - 1:
        raise ValueError(f"with {what}, axis must be a single axis of the logits")
    cdef int axis = 0
    while not call.class_axes >> axis & 1:
        axis += 1
    return axis


cdef Index add_labels(Call* call, list arrays, labels) except -1:
    """Check the labels and make them an operand; return how many are not ignored."""
    cdef int64_t ignored = call.options.ignore_index, classes, counted
    if not has_shape(labels, call.row_ndim, call.row_shape):
        raise ValueError(
            f"target of shape {labels.shape} does not fit logits of shape "
            f"{shape_tuple(call.ndim, call.shape)}: labels need the shape "
            f"{shape_tuple(call.row_ndim, call.row_shape)}"
        )
    classes = call.shape[sole_axis(call, "labels")]
    if storage_of(labels) != INT64 or not PyArray_IS_C_CONTIGUOUS(raw(labels)):
        labels = making_room(_arrays.as_labels, labels, classes)
    counted = loaded.float_kernels.count_labels(
        <const int64_t*>PyArray_BYTES(raw(labels)), PyArray_SIZE(raw(labels)), classes, ignored
    )
    if counted < 0:
        wrong = (labels != ignored) & ((labels < 0) | (labels >= classes))
        raise _errors.label_out_of_range(labels, wrong, classes)
    arrays[LABEL] = labels
    call.ignores_labels = counted < PyArray_SIZE(raw(labels))
    return counted


cdef double total_label_weight(
    const Options* options, labels, sample_weight, double enough
) except -1:
    """Sum class weight times sample weight over the labels not ignored, or until it is `enough`."""
    cdef const int64_t* values = <const int64_t*>PyArray_BYTES(raw(labels))
    cdef const double* row_weights = NULL
    cdef Index count = PyArray_SIZE(raw(labels)), first, i
    cdef double total = 0, block, weight
    if sample_weight is not None:
        row_weights = <const double*>PyArray_BYTES(raw(sample_weight))
    for first in range(0, count, 1024):  # in blocks, to keep the rounding error small
        block = 0
        for i in range(first, min(first + 1024, count)):
            if values[i] != options.ignore_index:
                weight = 1 if options.class_weight == NULL else options.class_weight[values[i]]
                block += weight if row_weights == NULL else weight * row_weights[i]
        total += block
        if total >= enough:
            break
    return total


cdef double add_row_weights(
    Call* call, list arrays, labels, weight, sample_weight, bint for_mean
) except -1:
    """Add the labels and weights of a loss over classes, any of which may be None.

    Return the divisor of the mean, which is complete only if it is `for_mean`.
    """
    cdef double rows = count_of(call.row_ndim, call.row_shape), divisor = rows
    arrays[FACTOR] = 1.0
    if weight is not None:
        shape = shape_tuple(call.ndim, call.shape)
        arrays[FACTOR] = _arrays.as_class_weights(weight, shape, sole_axis(call, "weight"))
        total_weight(call, arrays[FACTOR], "weight")
        call.options.class_weight = <const double*>PyArray_BYTES(raw(arrays[FACTOR]))
    if sample_weight is not None:
        sample_weight = fitted(sample_weight, "sample_weight", call.row_ndim, call.row_shape)
        divisor = total_weight(call, sample_weight, "sample_weight", rows)
    if labels is not None:
        divisor = add_labels(call, arrays, labels)
        if sample_weight is not None:
            sample_weight = making_room(_arrays.one_double_per_row, sample_weight, labels.shape)
        if sample_weight is not None or weight is not None:
            divisor = total_label_weight(
                &call.options, arrays[LABEL], sample_weight, INFINITY if for_mean else 1e-6 * rows
            )
            # The weights that count may be tiny, although the others are not.
            call.in_double |= divisor != 0 and not suits_float(divisor / rows)
    arrays[ROW_WEIGHT] = sample_weight
    return divisor


def mean_divisor(
    shape, labels=None, *, axis=-1, weight=None, sample_weight=None, ignore_index=-100
) -> float:
    """What the mean of a loss divides by, for logits of this shape; it checks the arguments too.

    `labels` is None for soft targets, and `axis` is () for a loss with a value for each element.
    """
    cdef Call call
    cdef list arrays = start(&call, CHECKED_SUM.number)
    broadcast(&call, np.broadcast_to(0, shape))
    set_axes(&call, axis)
    set_ignore_index(&call, ignore_index)
    labels = None if labels is None else as_array(labels, "target")
    return add_row_weights(&call, arrays, labels, weight, sample_weight, for_mean=True)
