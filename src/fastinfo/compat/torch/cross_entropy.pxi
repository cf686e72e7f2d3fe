# cross_entropy in terms of the kernels, with PyTorch's conventions for dtypes, weights and means.
#
# Labels, smoothing, class weights and the mean all come down to one effective target y for each
# row. The row costs -sum(y log p), and its gradient is sum(y) p - y.

cdef class CrossEntropy(Loss):
    cdef int axis
    cdef bint has_labels
    cdef object ignore_index, smoothing

    cdef tuple from_kernels(self, Operands operands, bint with_gradient):
        gradient = new_like(operands.input, operands.common_dtype()) if with_gradient else None
        with threads_for(operands.input_values):
            found = row_loss(
                kernels.cross_entropy_and_grad if with_gradient else kernels.cross_entropy,
                operands.input_values, operands.target_values, self.axis, self.reduction,
                out=view(gradient), weight=view(self.weight), ignore_index=self.ignore_index,
                label_smoothing=self.smoothing,
            )
        return copy_to_tensor(found[0] if with_gradient else found, self.dtype), gradient

    cdef object per_element(self, upstream, target):
        if self.has_labels:  # An ignored row has no gradient, even if its upstream one is infinite.
            upstream = upstream.where(target.long() != self.ignore_index, 0)
        return upstream.unsqueeze(self.axis) if upstream.ndim else upstream

    cdef object class_factors(self, logits, target):
        """The class weights over the mean's divisor, shaped to broadcast against the logits."""
        classes = logits.shape[self.axis]
        weights = logits.new_ones(classes) if self.weight is None else widened(self.weight)
        if self.reduction == "mean" and self.has_labels:
            labels = target.long()
            weights = weights / weights[labels[labels != self.ignore_index]].sum()
        elif self.reduction == "mean":
            weights = weights / (logits.numel() // classes)
        return weights.reshape([-1] + [1] * (logits.ndim - self.axis - 1))

    cdef object effective_target(self, logits, target):
        factors = self.class_factors(logits, target)
        if self.has_labels:
            labels = target.long().unsqueeze(self.axis)
            counted = labels != self.ignore_index
            target = torch.zeros_like(logits).scatter_(self.axis, labels * counted, 1)
            factors = factors.where(counted, 0)
        classes = logits.shape[self.axis]
        return ((1 - self.smoothing) * widened(target) + self.smoothing / classes) * factors

    cdef object target_slope(self, input, target):
        log_p = normalise(LOG_SOFTMAX, input, self.axis, None, None)
        if log_p is None:
            log_p = input.log_softmax(self.axis)
        return log_p * ((self.smoothing - 1) * self.class_factors(input, target))

    cdef object vanishing_terms(self, input, target):
        return self.effective_target(input, target).abs() < torch.finfo(input.dtype).tiny

    cdef tuple second_derivatives(self, gradient, input, target, direction, bint for_target):
        """With d the direction less its mean under p, these are sum(y) p d and -d dy/dtarget."""
        gradient = widened(gradient)
        y = self.effective_target(gradient, target)
        total = y.sum(self.axis, keepdim=True)
        if self.needs_input:
            p = widened(input).softmax(self.axis)
        else:  # The gradient holds p, so the input need not be kept.
            p = (gradient + y) / total.where(total != 0, 1)
        centred = direction - (p * direction).sum(self.axis, keepdim=True)
        if not for_target:
            return total * p * centred, None
        return total * p * centred, (self.smoothing - 1) * self.class_factors(p, target) * centred


cdef object cross_entropy_dtype(Operands operands, weight, bint has_labels):
    """The result's dtype, or None if PyTorch refuses these dtypes."""
    dtype, target_dtype = after_autocast(operands.input.dtype), operands.target.dtype
    weight_dtype = dtype if weight is None else after_autocast(weight.dtype)
    if has_labels:
        takes_bytes = cnp.PyArray_NDIM(operands.input_values) <= 2
        fits = target_dtype is int64 or target_dtype is uint8 and takes_bytes
        return dtype if fits and weight_dtype is dtype else None
    if not is_float(target_dtype):
        return None
    for other in (after_autocast(target_dtype), weight_dtype):
        dtype = dtype if other is dtype else torch.promote_types(dtype, other)
    return dtype


def cross_entropy(input, target, weight, ignore_index, reduction, smoothing):
    operands = read_operands(input, target)
    if operands is None or not is_constant(weight) or not PyIndex_Check(ignore_index):
        return None
    cdef int ndim = cnp.PyArray_NDIM(operands.input_values)
    cdef bint has_labels = cnp.PyArray_NDIM(operands.target_values) < ndim
    cdef CrossEntropy loss = CrossEntropy.__new__(CrossEntropy)
    loss.dtype = cross_entropy_dtype(operands, weight, has_labels)
    if loss.dtype is None or ndim == 0 or not has_labels and ignore_index >= 0:
        return None
    loss.reduction, loss.weight, loss.smoothing = reduction, weight, smoothing
    loss.axis, loss.has_labels = min(ndim - 1, 1), has_labels
    loss.ignore_index = ignore_index if has_labels else -100
    loss.needs_input, loss.needs_target = not has_labels and target.requires_grad, True
    if has_labels:
        copies_target = not cnp.PyArray_IS_C_CONTIGUOUS(operands.target_values)
    else:
        copies_target = not isinstance(smoothing, (int, float)) or smoothing != 0
        copies_target = copies_target or not input.requires_grad
    return evaluate(loss, operands, copies_input=True, copies_target=copies_target)
