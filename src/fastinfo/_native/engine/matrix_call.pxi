# Calls that work on whole matrices.

cdef enum:
    FEW_ROWS = 4  # below this, preparing the other side's rows costs more than it saves


def run_on_stack(
    kernel, values, line_axis, axis, *, tuple names=("x",), bint keepdims=False, base=None,
    pseudocount=0.0,
):
    """Return the kernel's results for each matrix that lies on these two axes; a sole one bare."""
    cdef Call call
    cdef list arrays = begin(&call, kernel, (values,), names)
    if call.ndim < 2:
        raise ValueError(f"{names[0]} needs at least two axes, not the shape {arrays[INPUT].shape}")
    call.line_axis = axis_number(&call, line_axis, "member_axis")
    call.class_axis = axis_number(&call, axis)
    if call.line_axis == call.class_axis:
        raise ValueError(f"member_axis and axis name axis {call.class_axis} twice")
    set_axes(&call, (line_axis, axis))
    call.form = STACK
    set_measure_options(&call, base, pseudocount)
    add_row_results(&call, arrays)
    if call.shape[call.line_axis] == 0 or call.shape[call.class_axis] == 0:
        for result in arrays[RESULT:RESULT + contract_of(&call).results]:
            result.fill(NAN)
    elif execute(&call, arrays) != DONE:
        raise negative_probability(&call, arrays, names)
    if contract_of(&call).results == 1:
        return row_result(&call, arrays, 0, keepdims)
    return row_results(&call, arrays, keepdims)


cdef bint suits_product(double rows, double columns, double classes, bint in_double) noexcept:
    """Whether a product saves more than it costs: per call, per entry and per input element."""
    cdef double entries = rows * columns
    return classes <= 1 << 16 and (
        entries * classes * (2.5 if in_double else 1)
        > 90_000 + 3.5 * entries + 4 * (rows + columns) * classes
    )


def run_pairwise(kernel, single_pair, p, q, *, base=None, pseudocount=0.0, by_product=None):
    """Return a kernel's matrix for the rows of p and q, or of p and p if q is None.

    `single_pair` is its row-wise twin. `by_product` fills a matrix that is large enough to pay.
    """
    cdef Call call
    cdef Index shape[2]
    cdef tuple names = ("p", "q")
    x = as_array(p, "p", categorical=False)
    y = x if q is None else as_array(q, "q", categorical=False)
    if PyArray_NDIM(raw(x)) != 2 or PyArray_NDIM(raw(y)) != 2 or (
        PyArray_DIMS(raw(x))[1] != PyArray_DIMS(raw(y))[1]
    ):
        shapes = f"{x.shape}" if q is None else f"{x.shape} and {y.shape}"
        raise ValueError(f"p and q must have the shape (rows, classes), alike in classes: {shapes}")
    if is_named(p) and is_named(q):  # their rows have nothing to do with each other
        _alignment.check_axes(p=(p, ["classes"]), q=(q, ["classes"]))
    shape[0], shape[1] = PyArray_DIMS(raw(x))[0], PyArray_DIMS(raw(y))[0]
    if min(shape[0], shape[1]) < FEW_ROWS or PyArray_SIZE(raw(x)) == 0:
        return run(
            single_pair, (x[:, None], y), -1, names=names, base=base, pseudocount=pseudocount
        )

    cdef list arrays = begin(&call, kernel, (x,), names)
    call.form, call.single_pair = PAIRS, (<Handle?>single_pair).number
    call.in_double = promoted(1 << storage_of(x) | 1 << storage_of(y)) == FLOAT64
    arrays[SECOND_INPUT] = y
    arrays[RESULT] = new_result(FLOAT64_DTYPE if call.in_double else FLOAT32_DTYPE, 2, shape, None)
    set_measure_options(&call, base, pseudocount)
    if by_product is not None and suits_product(
        shape[0], shape[1], PyArray_DIMS(raw(x))[1], call.in_double
    ):
        making_room(by_product, arrays[RESULT], x, y, base, pseudocount)
    elif execute(&call, arrays) != DONE:
        raise negative_probability(&call, arrays, names)
    return arrays[RESULT]


def linear_operands(features, coef, bias, target, ignore_index):
    """Check the arguments of linear_cross_entropy, and return them as arrays; labels as int64.

    `features` and `coef` are views, even if unaligned or byte-swapped. Then follow the dtype to
    compute in, that of the gradients, and the logits' size in bytes. That is 0 unless every row
    counts and the matrices suit BLAS as they are.
    """
    cdef Call call
    cdef list arrays = start(&call, CHECKED_SUM.number)
    x = features if is_ready(features) else _arrays.view(features, "features", False)
    w = coef if is_ready(coef) else _arrays.view(coef, "coef", False)
    y, b = as_array(target, "target"), None if bias is None else as_array(bias, "bias")
    call.ndim = PyArray_NDIM(raw(x))
    if call.ndim == 0 or PyArray_NDIM(raw(w)) != 2 or (
        PyArray_DIMS(raw(x))[call.ndim - 1] != PyArray_DIMS(raw(w))[1]
    ):
        raise ValueError(
            "features must have the shape (..., width) and coef (classes, width), "
            f"not {x.shape} and {w.shape}"
        )
    if b is not None and not has_shape(b, 1, PyArray_DIMS(raw(w))):
        raise ValueError(
            f"bias must have one value for each of {len(w)} classes, not shape {b.shape}"
        )
    for i in range(call.ndim - 1):
        call.shape[i] = PyArray_DIMS(raw(x))[i]
    call.shape[call.ndim - 1] = PyArray_DIMS(raw(w))[0]
    set_axes(&call, -1)
    set_ignore_index(&call, ignore_index)

    cdef bint soft = has_shape(y, call.ndim, call.shape), plain = call.ndim == 2 and not soft
    cdef int storages = 1 << storage_of(x) | 1 << storage_of(w)
    if b is not None:
        storages |= 1 << storage_of(b)
    if soft:
        storages |= 1 << storage_of(y)
    else:
        plain &= add_labels(&call, arrays, y) == call.shape[0]
        y = arrays[LABEL]
    cdef Storage storage = promoted(storages)
    stored = dtype = FLOAT64_DTYPE if storage == FLOAT64 else FLOAT32_DTYPE
    if storage == FLOAT16 or storage == BFLOAT16:
        stored = np.dtype(np.float16) if storage == FLOAT16 else _arrays.result_type(x.dtype)
    for each in (x, w):
        plain &= storage_of(each) == storage <= FLOAT64 and PyArray_ISONESEGMENT(raw(each))
        plain &= PyArray_ISBEHAVED_RO(raw(each))
    size = count_of(call.ndim, call.shape) * PyArray_ITEMSIZE(raw(x)) if plain else 0
    return x, w, b, y, dtype, stored, size
