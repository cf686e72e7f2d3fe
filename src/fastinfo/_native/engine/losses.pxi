# The two kinds of loss: over a class axis, and with one prediction for each element.

cdef enum:
    DEFAULT_IGNORE_INDEX = -100

cdef enum Reduction:
    MEAN
    SUM
    NONE


cdef int reduction_of(name) except -1:
    if isinstance(name, str):
        if name == "mean":
            return MEAN
        if name == "sum":
            return SUM
        if name == "none":
            return NONE
    raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {name!r:.60}")


cdef int set_reduction(Call* call, int reduction, double divisor) except -1:
    call.sums_results = reduction != NONE
    if reduction == MEAN:
        if divisor and not 1e-290 < divisor < 1e290:
            raise ValueError(f"the weights sum to {divisor}: scale them nearer to 1")
        call.options.scale = 1 / divisor if divisor else 0
    return 0


cdef object reduced_loss(const Call* call, double divisor):
    cdef double loss = NAN
    if divisor:  # dividing first, as the mean may fit where the sum does not
        loss = call.total[0] / divisor + call.total[1] / divisor * OVERFLOW_GUARD
    return PyArray_Scalar(&loss, <PyArray_Descr*>FLOAT64_DTYPE, NULL)


cdef int set_soft_target_rules(Call* call, target) except -1:
    """Refuse what a target with the logits' shape cannot mean, and set the range of its values."""
    cdef bint whole = storage_of(target) >= BOOL, one_class = True
    for i in range(call.ndim):
        one_class &= call.shape[i] == 1 or not call.class_axes >> i & 1
    if whole and one_class:
        raise ValueError(
            f"logits and an integer target of shape {target.shape} have a single class, whose loss "
            "is always 0: for one score per sample use binary_cross_entropy"
        )
    if call.options.ignore_index != DEFAULT_IGNORE_INDEX:
        raise ValueError(
            "ignore_index applies to labels, but target has the logits' shape: "
            "pass labels, or give the rows to leave out a sample_weight of 0"
        )
    call.options.lowest_valid = 0
    call.options.highest_valid = 1 if whole else INFINITY
    return 0


cdef object target_out_of_range(const Call* call, target):
    return _errors.target_out_of_range(
        _arrays.as_numbers(target), call.options.lowest_valid, call.options.highest_valid,
        by_row=call.form == ROWS,
    )


cdef int check_target_first(const Call* call, target, weights) except -1:
    """Check the target's range in a pass of its own: the kernel finds a fault only as it writes."""
    cdef Call check = call[0]
    cdef list arrays = [None] * OPERANDS
    arrays[INPUT] = target
    arrays[ROW_WEIGHT if call.form == ROWS else SECOND_INPUT] = weights
    check.kernel, check.sums_results = CHECKED_SUM.number, True
    check.options.class_weight = NULL
    if execute(&check, arrays) != DONE:
        raise target_out_of_range(call, target)
    return 0


def row_loss(
    kernel, logits, target, axis, reduction, *, tuple names=("logits", "target"),
    sample_weight=None, temperature=1.0, out=None, weight=None, ignore_index=-100,
    label_smoothing=0.0, hess_scale=1.0, bint checks_target=False, divisor=None, loss_out=None,
):
    """Return a loss per row, or their sum or mean, then the kernel's input-sized outputs.

    `target` is the second input if it has the shape of `logits`, and otherwise labels.
    """
    cdef Call call
    cdef list arrays
    cdef int reducing = reduction_of(reduction)
    if len(names) != 2:
        raise TypeError("names needs those of the logits and the target")
    x, y = as_array(logits, names[0], categorical=False), as_array(target, names[1])
    cdef bint soft = same_shape(x, y)
    arrays = begin(&call, kernel, (x, y) if soft else (x,), names)
    set_axes(&call, axis)
    set_temperature(&call, temperature)
    set_smoothing(&call, label_smoothing)
    set_hessian_scale(&call, hess_scale)
    set_ignore_index(&call, ignore_index)
    if is_named(weight) or is_named(logits) + is_named(target) + is_named(sample_weight) > 1:
        full, per_row = {names[0]: logits}, {"sample_weight": sample_weight}
        (full if soft else per_row)[names[1]] = target
        _alignment.check_rows(call.ndim, axis, full=full, per_row=per_row, weight=weight)

    cdef double total = add_row_weights(
        &call, arrays, None if soft else y, weight, sample_weight,
        for_mean=reducing == MEAN and divisor is None,
    )
    if divisor is not None:
        total = divisor
        call.in_double |= not 1e-12 <= total <= 1e24
    class_weights = arrays[FACTOR]  # this name keeps alive what options.class_weight points to
    if weight is not None and not call.in_double:
        arrays[FACTOR] = class_weights.astype(FLOAT32_DTYPE)
    set_reduction(&call, reducing, total)
    if reducing == MEAN and total == 0:  # no row counts, even with smoothing
        arrays[ROW_WEIGHT] = 0.0
    if soft and checks_target:
        set_soft_target_rules(&call, y)
        if out is not None:
            check_target_first(&call, y, arrays[ROW_WEIGHT])

    if reducing == NONE:
        add_row_results(&call, arrays, None if loss_out is None else (loss_out,))
    if contract_of(&call).outputs:
        add_outputs(&call, arrays, out, OUTPUT, contract_of(&call).outputs)
    if execute(&call, arrays) != DONE:
        raise target_out_of_range(&call, y)
    if contract_of(&call).results == 0:
        return outputs(&call, arrays, out)
    if reducing == NONE:
        loss = output(arrays, loss_out, RESULT)
    else:
        loss = reduced_loss(&call, total if reducing == MEAN else 1)
    return finish(arrays, (loss, output(arrays, out)) if contract_of(&call).outputs else loss)


cdef int check_positive(Call* call, value, name, bint reads_array) except -1:
    if is_python_scalar(value):
        call.in_double |= not suits_float(value)
        if not value <= 0:  # NaN passes, as it does in an array
            return 0
    elif not reads_array or checked_sum(value, SMALLEST_POSITIVE) is not None:
        return 0
    raise ValueError(f"{name} must be positive")


cdef double add_element_weights(Call* call, list arrays, sample_weight, pos_weight) except -1:
    """Add the weights of a pointwise loss, and return the divisor of its mean."""
    cdef double count = count_of(call.ndim, call.shape)
    if pos_weight is not None:
        arrays[FACTOR] = fitted(pos_weight, "pos_weight", call.ndim, call.shape)
        total_weight(call, arrays[FACTOR], "pos_weight")
        if is_named(pos_weight) and arrays[FACTOR].ndim == 1 < call.ndim:
            _alignment.check_class_order(pos_weight, "pos_weight")
    elif not is_set(arrays, FACTOR):
        arrays[FACTOR] = 1.0
    if sample_weight is None:
        arrays[ELEMENT_WEIGHT] = 1.0
        return count
    arrays[ELEMENT_WEIGHT] = fitted(sample_weight, "sample_weight", call.ndim, call.shape)
    return total_weight(call, arrays[ELEMENT_WEIGHT], "sample_weight", count)


def pointwise_loss(
    kernel, tuple inputs, reduction, *, tuple names=("prediction", "target"), sample_weight=None,
    out=None, pos_weight=None, hess_scale=1.0, tuple target_range=None,
    bint kernel_checks_third=False, divisor=None, loss_out=None,
):
    """Return a loss per element, or their sum or mean, then the kernel's input-sized outputs.

    The inputs are a prediction, a target and perhaps a positive parameter, such as a variance.
    `out` takes the kernel's outputs or, if it has none, the unreduced loss.
    """
    cdef Call call
    cdef int reducing = reduction_of(reduction)
    if len(inputs) < 2:
        raise TypeError("a loss takes a prediction and a target")
    cdef list arrays = begin(&call, kernel, inputs, names, target=1)
    cdef const Kernel* contract = contract_of(&call)
    set_axes(&call, ELEMENTWISE)
    set_hessian_scale(&call, hess_scale)
    x, y, third = arrays[INPUT], arrays[SECOND_INPUT], arrays[FACTOR]
    if PyArray_CheckExact(y) and PyArray_NDIM(raw(y)) and not same_shape(x, y):
        raise ValueError(f"{names[1]} must be a scalar or have the shape {x.shape}, not {y.shape}")
    if PyArray_CheckExact(third):
        fitted(third, names[2], PyArray_NDIM(raw(x)), PyArray_DIMS(raw(x)))
    if call.named_inputs + is_named(sample_weight) + is_named(pos_weight) > 1:
        _alignment.check_broadcast(
            dict(zip(names, inputs), sample_weight=sample_weight, pos_weight=pos_weight)
        )
    if third is not None:
        check_positive(&call, third, names[2], out is not None or not kernel_checks_third)
    cdef double total = add_element_weights(&call, arrays, sample_weight, pos_weight)
    if divisor is not None:
        total = divisor
    set_reduction(&call, reducing, total)
    kernel_checks_third &= third is not None
    if kernel_checks_third:
        call.options.lowest_valid = 0
    elif target_range is not None:
        call.options.lowest_valid, call.options.highest_valid = target_range
        if out is not None:
            check_target_first(&call, y, None if sample_weight is None else arrays[ELEMENT_WEIGHT])

    if not contract.outputs and out is not None:
        if reducing != NONE:
            raise ValueError("out needs reduction='none': a reduced loss is a scalar")
        loss_out = out
    if contract.results and reducing == NONE:
        add_outputs(&call, arrays, loss_out, SECOND_OUTPUT, 1)
    if contract.outputs:
        add_outputs(&call, arrays, out, OUTPUT, contract.outputs)
    if execute(&call, arrays) != DONE:
        if kernel_checks_third:
            raise ValueError(f"{names[2]} must be positive")
        raise target_out_of_range(&call, y)
    if contract.results == 0:
        return outputs(&call, arrays, out)
    if reducing == NONE:
        loss = output(arrays, loss_out, SECOND_OUTPUT)
    else:
        loss = reduced_loss(&call, total if reducing == MEAN else 1)
    return finish(arrays, (loss, output(arrays, out)) if contract.outputs else loss)
