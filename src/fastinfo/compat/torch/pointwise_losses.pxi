# The losses that have a term for each element, with PyTorch's conventions for dtypes and means.

cdef class PointwiseLoss(Loss):
    cdef object kernel, kernel_with_gradient
    cdef double divisor  # This is 1 unless the reduction is a mean.

    cdef tuple from_kernels(self, Operands operands, bint with_gradient):
        cdef bint is_reduced = self.reduction != "none"
        if not is_reduced and operands.common_dtype() is not self.dtype:
            operands.widen_input()  # Otherwise each term would be rounded to 16 bits on the way.
        dtype, like = operands.common_dtype(), operands.input
        inputs = operands.input_values, operands.target_values
        if not cnp.PyArray_SAMESHAPE(operands.input_values, operands.target_values):
            # PyTorch sums a broadcast gradient back to its argument's shape.
            inputs = tuple(np.broadcast_arrays(*inputs))
            like = like.expand(inputs[0].shape)
        terms = None if is_reduced else new_terms(operands, dtype)
        gradient = new_like(like, dtype) if with_gradient else None
        with threads_for(inputs[0]):
            found = pointwise_loss(
                self.kernel_with_gradient if with_gradient else self.kernel, inputs, self.reduction,
                sample_weight=view(self.weight), pos_weight=view(self.pos_weight),
                divisor=self.divisor, out=view(gradient), loss_out=view(terms),
            )
        if is_reduced:
            return new_scalar(found[0] if with_gradient else found, self.dtype), gradient
        return terms if dtype is self.dtype else terms.to(self.dtype), gradient


cdef object new_terms(Operands operands, dtype):
    """A tensor for the unreduced loss, with PyTorch's strides. Those follow the target's."""
    input, target = operands.input, operands.target
    if cnp.PyArray_SAMESHAPE(operands.input_values, operands.target_values):
        return new_like(target, dtype, cnp.PyArray_IS_C_CONTIGUOUS(operands.target_values))
    # When shapes differ both tensors have a say, so PyTorch is asked about a corner of each.
    shape = np.broadcast_shapes(input.shape, target.shape)
    input, target = [each.detach()[(slice(2),) * each.ndim] for each in (input, target)]
    strides = ((target * 1) * (target - input)).stride()
    order = np.argsort(strides, kind="stable")[::-1].tolist()
    return on_huge_pages(torch.empty_permuted(shape, order, dtype=dtype, device="cpu"))


cdef class BinaryCrossEntropy(PointwiseLoss):
    """With s = sigmoid(x), a term's gradient is weight ((1 - t) s - pos_weight t (1 - s))."""

    cdef object weighted(self, values):
        """Terms' derivatives times their weights, over the mean's divisor."""
        values = values / self.divisor
        return values if self.weight is None else values * self.weight

    cdef object target_slope(self, input, target):
        if self.pos_weight is None:
            return self.weighted(-input)
        return self.weighted(logsigmoid(-input) - self.pos_weight * logsigmoid(input))

    cdef object vanishing_terms(self, input, target):
        positive = target if self.pos_weight is None else target * self.pos_weight
        vanishing = torch.where(input < 0, positive == 0, target == 1)
        return vanishing if self.weight is None else vanishing | (self.weight == 0)

    cdef tuple second_derivatives(self, gradient, input, target, direction, bint for_target):
        input, target, direction = widened(input), widened(target), self.weighted(direction)
        pos_weight = 1 if self.pos_weight is None else self.pos_weight
        s, complement = input.sigmoid(), (-input).sigmoid()
        return (
            (1 - target + pos_weight * target) * s * complement * direction,
            -(s + pos_weight * complement) * direction if for_target else None,
        )


def binary_cross_entropy(input, target, weight, reduction, pos_weight):
    operands = read_operands(input, target)
    if operands is None or not (is_constant(weight) and is_constant(pos_weight)):
        return None
    if not cnp.PyArray_SAMESHAPE(operands.input_values, operands.target_values):
        return None
    if not is_float(target.dtype) or pos_weight is not None and pos_weight.dtype is torch.bool:
        return None
    cdef BinaryCrossEntropy loss = BinaryCrossEntropy.__new__(BinaryCrossEntropy)
    loss.dtype, loss.reduction = after_autocast(target.dtype), reduction
    loss.weight, loss.pos_weight = weight, pos_weight
    loss.kernel = kernels.binary_cross_entropy
    loss.kernel_with_gradient = kernels.binary_cross_entropy_and_grad
    # PyTorch's mean divides by the number of elements, whatever their weights.
    loss.divisor = cnp.PyArray_SIZE(operands.input_values) if reduction == "mean" else 1
    loss.needs_input = loss.needs_target = True
    return evaluate(loss, operands, copies_input=False, copies_target=False)


cdef class KLDivergence(PointwiseLoss):
    """A term is p (log p - x), where the target is p or log p. Its gradient is -p."""

    cdef bint log_target

    cdef object target_slope(self, input, target):
        if is_grad_enabled():  # A vanishing term's own derivatives have to be finite too.
            vanishing = (target.exp() if self.log_target else target) == 0
            input, target = input.where(~vanishing, 0), target.where(~vanishing, 1)
        if self.log_target:
            slope = (target - input).add_(1).div_(self.divisor) * target.exp()
        else:
            slope = (target.log() - input).add_(1).div_(self.divisor)
        return slope.where(~vanishing, 0) if is_grad_enabled() else slope

    cdef object vanishing_terms(self, input, target):
        p = target.exp() if self.log_target else target
        return p.abs() < 4 * torch.finfo(p.dtype).tiny  # The kernels may round these to 0.

    cdef tuple second_derivatives(self, gradient, input, target, direction, bint for_target):
        if not for_target:
            return None, None
        return None, direction * gradient if self.log_target else direction / -self.divisor


cdef object kl_from_kernels(input, target, reduction, log_target):
    operands = read_operands(input, target)
    if operands is None or not is_float(target.dtype) or type(log_target) is not bool:
        return None
    cdef KLDivergence loss = KLDivergence.__new__(KLDivergence)
    dtype = input.dtype
    if dtype is not target.dtype:
        dtype = torch.result_type(input, target)
    loss.dtype, loss.log_target = after_autocast(dtype), log_target
    if log_target:
        loss.kernel, loss.kernel_with_gradient = kernels.log_kl_terms, kernels.log_kl_terms_and_grad
    else:
        loss.kernel, loss.kernel_with_gradient = kernels.kl_terms, kernels.kl_terms_and_grad
    loss.reduction, loss.divisor = reduction, 1
    if reduction == "batchmean":
        loss.reduction, loss.divisor = "mean", len(operands.input_values) if input.ndim else 1
    elif reduction == "mean":
        loss.divisor = cnp.PyArray_SIZE(operands.input_values)
        if not cnp.PyArray_SAMESHAPE(operands.input_values, operands.target_values):
            loss.divisor = torch.broadcast_shapes(input.shape, target.shape).numel()
    loss.needs_input = loss.needs_target = target.requires_grad
    copies_target = log_target or not input.requires_grad
    return evaluate(loss, operands, copies_input=log_target, copies_target=copies_target)


cdef int warn_of_kl_mean() except -1:
    """Give PyTorch's warning, in its words and from its place, so that filters match."""
    message = (
        "reduction: 'mean' divides the total loss by both the batch size and the support size."
        "'batchmean' divides only by the batch size, and aligns with the KL div math definition."
        "'mean' will be changed to behave the same as 'batchmean' in the next major release."
    )
    caller = sys._getframe().f_back
    if caller is None or caller.f_globals.get("__name__") != "fastinfo.compat.torch._modules":
        warnings.warn(message, stacklevel=2)
        return 0
    forward = torch.nn.modules.loss.KLDivLoss.forward
    warnings.warn_explicit(
        message, UserWarning, forward.__code__.co_filename, forward.__code__.co_firstlineno,
        forward.__module__, forward.__globals__.setdefault("__warningregistry__", {}),
    )
    return 0


def kl_div(input, target, reduction, log_target):
    if reduction != "mean":
        return kl_from_kernels(input, target, reduction, log_target)
    if has_torch_function(input) or has_torch_function(target):
        return None
    warn_of_kl_mean()
    value = kl_from_kernels(input, target, reduction, log_target)
    if value is None:  # Asking PyTorch for the mean would warn a second time.
        value = pytorch_kl_div(input, target, reduction="none", log_target=log_target).mean()
    return value
