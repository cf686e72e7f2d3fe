# Labels and weights: checked, and totalled for the mean, before any output is written.

cdef double sum_of(array, bint refuses_zero=False) except? -2:
    """The sum of an array in double precision, or -1 if it has a negative value."""
    cdef Call call
    arrays = begin(&call, "checked_sum", (array,))
    set_axes(&call, ELEMENTWISE)
    call.wide = call.job.sums_results = True
    call.job.options.lowest_valid = 5e-324 if refuses_zero else 0
    return -1 if execute(&call, arrays) == NEGATIVE_INPUT else call.job.total[0]


cdef double mean_weight(Call* call, weights, name) except -1:
    """Check an array of weights and return their mean."""
    cdef double total = sum_of(weights)
    if not 0 <= total < INFINITY:
        raise ValueError(f"{name} must be finite and not negative")
    cdef double mean = total / max(PyArray_SIZE(raw(weights)), 1)
    call.wide |= mean != 0 and not 1e-12 <= mean <= 1e12  # their products could leave float's range
    return mean


cdef int sole_axis(const Call* call, what) except -1:
    if call.row_ndim != call.ndim - 1:
        raise ValueError(f"with {what}, axis must be a single axis of the logits")
    cdef int axis = 0
    while not call.class_axes >> axis & 1:
        axis += 1
    return axis


cdef Index add_labels(Call* call, list arrays, labels) except -1:
    """Check the labels and make them an operand; return how many are not ignored."""
    cdef int64_t ignored = call.job.options.ignore_index, classes, kept
    if not has_shape(labels, call.row_ndim, call.row_shape):
        raise ValueError(
            f"target of shape {labels.shape} does not fit logits of shape "
            f"{shape_tuple(call.ndim, call.shape)}: labels need the shape "
            f"{shape_tuple(call.row_ndim, call.row_shape)}"
        )
    classes = call.shape[sole_axis(call, "labels")]
    if storage_of(labels) != INT64 or not PyArray_IS_C_CONTIGUOUS(raw(labels)):
        labels = _arrays.as_labels(labels, classes)
    kept = float_kernels.count_labels(
        <const int64_t*>PyArray_BYTES(raw(labels)), PyArray_SIZE(raw(labels)), classes, ignored
    )
    if kept < 0:
        wrong = (labels != ignored) & ((labels < 0) | (labels >= classes))
        raise _arrays.label_out_of_range(labels, wrong, classes)
    arrays[LABEL] = labels
    call.job.ignores_labels = kept < PyArray_SIZE(raw(labels))
    return kept


cdef double total_label_weight(const Options* options, labels, sample_weight) except -1:
    """The sum of class weight times sample weight over the labels that are not ignored."""
    cdef const int64_t* values = <const int64_t*>PyArray_BYTES(raw(labels))
    cdef const double* row_weights = NULL
    cdef Index count = PyArray_SIZE(raw(labels)), start, i
    cdef double total = 0, block, weight
    if sample_weight is not None:
        row_weights = <const double*>PyArray_BYTES(raw(sample_weight))
    for start in range(0, count, 1024):  # in blocks, to keep the rounding error small
        block = 0
        for i in range(start, min(start + 1024, count)):
            if values[i] != options.ignore_index:
                weight = 1 if options.class_weight == NULL else options.class_weight[values[i]]
                block += weight if row_weights == NULL else weight * row_weights[i]
        total += block
    return total
