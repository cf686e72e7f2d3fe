# The graph node that all three losses share.
#
# A loss and its gradient come from one pass over the input. So the forward pass finds both and
# saves the gradient, which the backward pass multiplies by the upstream gradient. Nothing that
# happens to the input in between can change it. The gradient is also a second, hidden output of
# the node, so that PyTorch can differentiate it in turn.

cdef class Loss:
    """One call of a loss. A subclass has its kernels, and its other derivatives as formulas."""

    cdef object dtype  # of the result
    cdef object reduction
    cdef object weight, pos_weight  # tensors or None
    cdef bint needs_input, needs_target  # whether the formulas read them
    cdef bint gradient_is_in_a_graph

    cdef tuple from_kernels(self, Operands operands, bint with_gradient):
        """The loss, and the gradient of its sum with respect to the input, or else None."""
        raise NotImplementedError

    cdef object per_element(self, upstream, target):
        """The upstream gradient, shaped to broadcast against the input."""
        return upstream

    cdef object target_slope(self, input, target):
        """The gradient of the loss's sum with respect to the target."""
        raise NotImplementedError

    cdef object vanishing_terms(self, input, target):
        """Where a term is 0 by convention, so that its slope may be infinite though it is not."""
        raise NotImplementedError

    cdef tuple second_derivatives(self, gradient, input, target, direction, bint for_target):
        """The gradients of sum(direction * input's gradient): the input's and the target's."""
        raise NotImplementedError


cdef class Operands:
    """A loss's input and target, as tensors and as arrays, for the length of the forward pass."""

    cdef object input, target
    cdef cnp.ndarray input_values, target_values

    cdef object common_dtype(self):
        """The dtype in which the kernels write results of the input's size."""
        dtype, other = self.input.dtype, self.target.dtype
        return dtype if other is dtype or not is_float(other) else torch.promote_types(dtype, other)

    cdef int widen_input(self) except -1:
        self.input = widened(self.input)
        self.input_values = view(self.input)
        return 0


cdef Operands read_operands(input, target):
    """None unless the kernels can read both tensors, and the input holds floats."""
    if is_intercepted(input):
        return None
    cdef Operands operands = Operands.__new__(Operands)
    operands.input, operands.target = input, target
    operands.input_values, operands.target_values = view(input), view(target)
    if operands.input_values is None or operands.target_values is None:
        return None
    return operands if is_float(input.dtype) else None


cdef bint is_constant(weight) except -1:
    """Whether this is no weight, or one that the kernels can read and that needs no gradient."""
    return weight is None or view(weight) is not None and not weight.requires_grad


cdef object to_be_saved(tensor, bint pytorch_copies=False):
    """The tensor, or a copy if PyTorch's own loss would save only something made from it.

    In that case users are free to edit it before the backward pass, or make it in inference mode.
    """
    if tensor is None:
        return None
    dtype = tensor.dtype
    return tensor.clone() if pytorch_copies or after_autocast(dtype) is not dtype else tensor


cdef object chain(Loss loss, gradient, upstream, target):
    """The saved gradient times the upstream one, in its own memory if nothing else will read it."""
    cdef double factor = NAN  # This stays NaN unless the kernel can multiply.
    cdef tuple multipliers = ()
    cdef DLTensor described
    if is_grad_enabled():
        loss.gradient_is_in_a_graph = True
    elif not is_intercepted(upstream) and describe(upstream, &described):
        if described.ndim == 0:
            factor = upstream.item()
        elif upstream.dtype is gradient.dtype and not is_negated_view(upstream):
            factor, multipliers = 1, (view(loss.per_element(upstream, target)),)
    if not isfinite(factor) or not describe(gradient, &described):
        return gradient * loss.per_element(widened(upstream), target)

    cdef bint is_last_use = not (loss.gradient_is_in_a_graph or graph_is_retained())
    product = gradient.data if is_last_use else new_like(gradient)
    if factor != 1 or multipliers or not is_last_use:
        values = view(gradient)
        with threads_for(values):
            run(
                kernels.product, (values, *multipliers), _engine.ELEMENTWISE,
                out=view(product), scale=factor,
            )
    return product


cdef object target_gradient(Loss loss, input, target, upstream):
    """The target's gradient, with 0 wherever a vanishing term would make it infinite.

    A target that is the softmax of masked logits then passes on the true gradient, not 0 * inf.
    """
    dtype = target.dtype
    input, target = widened(input), widened(target)
    slope = loss.target_slope(input, target)
    upstream = loss.per_element(upstream, target)
    lowest, highest = slope.detach().aminmax()
    if max(-lowest.item(), highest.item()) < torch.finfo(dtype).max ** 0.5:  # NaN fails this too.
        return slope * upstream
    vanishing = loss.vanishing_terms(input, target)
    gradient = (slope.masked_fill(vanishing & ~slope.isfinite(), 0) * upstream).to(dtype)
    return gradient.masked_fill(vanishing & gradient.isinf(), 0)


cdef object plus(first, second):
    """The sum of two gradients, where None stands for 0."""
    return second if first is None else first if second is None else first + second


class FastinfoLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx, input, target, tuple call):
        cdef Loss loss
        cdef Operands operands
        loss, operands = call
        cdef bint with_gradient = input.requires_grad
        # In float16 a mean's gradient would underflow before a loss scale is applied to it. And a
        # gradient can be multiplied in place only by an upstream gradient of its own dtype.
        dtype = input.dtype
        if with_gradient and (
            dtype is float16 or dtype is not loss.dtype and loss.reduction == "none"
        ):
            operands.widen_input()
        value, gradient = outputs = loss.from_kernels(operands, with_gradient)
        ctx.loss = loss
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(
            gradient, input if loss.needs_input else None, target if loss.needs_target else None,
            loss.weight, loss.pos_weight,
        )
        loss.weight = loss.pos_weight = None  # Hooks may move or drop what is saved.
        return outputs

    @staticmethod
    def backward(ctx, upstream, direction):
        """`direction` is the hidden output's upstream gradient. Only a double backward has one."""
        cdef Loss loss = ctx.loss
        cdef bint wants_target = ctx.needs_input_grad[1]
        gradient, input, target, loss.weight, loss.pos_weight = ctx.saved_tensors
        for_input = for_target = None
        if direction is not None:
            for_input, for_target = loss.second_derivatives(
                gradient, input, target, widened(direction), wants_target
            )
        if upstream is not None and wants_target:
            for_target = plus(for_target, target_gradient(loss, input, target, upstream))
        if upstream is not None and gradient is not None:
            for_input = plus(for_input, chain(loss, gradient, upstream, target))
        return for_input, for_target, None


cdef object record_loss = _internals.direct_apply(FastinfoLoss)


cdef object evaluate(Loss loss, Operands operands, bint copies_input, bint copies_target):
    """The loss, or None if the kernels refuse it. The two flags are those of `to_be_saved`.

    What they refuse is PyTorch's to refuse in its own words or, like a negative weight, to accept.
    """
    input, target = operands.input, operands.target
    try:
        if not ((input.requires_grad or target.requires_grad) and records_graph()):
            return loss.from_kernels(operands, False)[0]
        loss.weight, loss.pos_weight = to_be_saved(loss.weight), to_be_saved(loss.pos_weight)
        if loss.needs_input:
            input = to_be_saved(input, copies_input)
        if loss.needs_target:
            target = to_be_saved(target, copies_target)
        return record_loss(input, target, (loss, operands))[0]
    except (IndexError, TypeError, ValueError):
        return None
