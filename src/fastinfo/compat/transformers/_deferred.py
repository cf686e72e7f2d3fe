"""Logits that are computed only if something other than our loss asks for their values.

A model's own forward pass runs unchanged. Its head is given a `HeadInput`, of which a linear
layer makes `DeferredLogits`. Scaling keeps them deferred; any other operation computes them as the
layer would have. So a model can lose the speed-up by what it does with its logits, but not the
right result.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from fastinfo.compat.torch import _internals
from fastinfo.compat.torch._linear import autocast_dtype

# What a tensor can answer without its values.
_METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cpu")),
    *(Tensor.requires_grad.__get__, Tensor.size, Tensor.dim, Tensor.numel),  # type: ignore[attr-defined]
    Tensor.is_floating_point,
}
_PRODUCTS = {Tensor.mul, Tensor.__mul__, Tensor.__rmul__, torch.mul}
_QUOTIENTS = {Tensor.div, Tensor.__truediv__, torch.div}


def _with_plain_tensors(value: Any) -> Any:
    """An operation's arguments, with an ordinary tensor in place of each of ours."""
    if isinstance(value, DeferredLogits):
        return value.computed()
    if isinstance(value, HeadInput):
        return value.hidden
    if type(value) is dict:
        return {key: _with_plain_tensors(each) for key, each in value.items()}
    return type(value)(map(_with_plain_tensors, value)) if type(value) in (list, tuple) else value


def _call_plainly(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    return function(*_with_plain_tensors(args), **_with_plain_tensors(kwargs or {}))


class HeadInput(Tensor):
    """The hidden states on their way into the head."""

    hidden: Tensor

    @classmethod
    def of(cls, hidden: Tensor) -> HeadInput:
        marked = hidden.as_subclass(cls)
        marked.hidden = hidden
        return marked

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs and isinstance(args[0], cls):
            hidden, weight, bias = _with_plain_tensors((*args, None)[:3])
            if dtype := _logits_dtype(hidden, weight, bias):
                return DeferredLogits(_Product(hidden, weight, bias), scale=1.0, dtype=dtype)
        return _call_plainly(func, args, kwargs)


def _logits_dtype(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> torch.dtype | None:
    """The dtype that the layer gives, or None unless it is a well-formed one of plain tensors."""
    operands = [each for each in (hidden, weight, bias) if each is not None]
    if any(type(each) not in (Tensor, torch.nn.Parameter) for each in operands):
        return None
    if hidden.ndim < 2 or weight.ndim != 2 or not weight.is_cpu or not weight.numel():
        return None
    if bias is not None and bias.shape != weight.shape[:1]:
        return None
    with torch.no_grad():  # A layer of no classes checks the rest.
        return linear(hidden[:0], weight[:0], None if bias is None else bias[:0]).dtype


class _Product:
    """A linear layer's operands, and the modes in which it was called."""

    def __init__(self, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> None:
        self.hidden, self.weight = hidden.clone(), weight
        self.bias = None if bias is None else bias.clone()
        self.records_graph = torch.is_grad_enabled()
        self.autocast = autocast_dtype()
        # The weights are too large to copy, and fused optimisers do not bump their version.
        self.weight_sample = self._sample_weight()
        self.requires_grad = self.records_graph and any(
            each is not None and each.requires_grad for each in (hidden, weight, bias)
        )

    def _sample_weight(self) -> Tensor:
        """The bits of one weight for each class and of one for each feature."""
        weight = self.weight.detach()
        return torch.cat([weight[:, 0], weight[0]]).view(torch.uint8)

    def check_weight(self) -> None:
        if not torch.equal(self._sample_weight(), self.weight_sample):
            raise RuntimeError(
                "fuse_head left these logits to be computed on first use, but the head's weights "
                "have changed since: read them before the update, or call the model without labels"
            )

    def compute(self) -> Tensor:
        self.check_weight()
        with torch.autocast("cpu", self.autocast, enabled=self.autocast is not None):
            return linear(self.hidden, self.weight, self.bias)


def _refuse_gradient(_: Tensor) -> None:
    raise RuntimeError(
        "this model passes its logits to a custom autograd function, which fuse_head cannot "
        "follow: leave it unfused, and set model.loss_function = causal_lm_loss"
    )


class DeferredLogits(Tensor):
    """scale * linear(hidden, weight, bias), in `dtype`."""

    product: _Product
    scale: float
    result: Tensor | None  # the values, once they are computed

    def __new__(cls, product: _Product, scale: float, dtype: torch.dtype) -> DeferredLogits:
        shape = (*product.hidden.shape[:-1], len(product.weight))
        self = _internals.make_wrapper_subclass(
            cls,
            shape,
            dtype=dtype,
            device=product.hidden.device,
            requires_grad=product.requires_grad,
        )
        self.product, self.scale, self.result = product, scale, None
        if product.requires_grad:
            # Only code that goes round __torch_function__ can send a gradient to this stand-in.
            Tensor.__torch_function__(Tensor.register_hook, (), (self, _refuse_gradient))
        return self

    def computed(self) -> Tensor:
        if self.result is None:
            with torch.set_grad_enabled(self.product.records_graph):
                logits = self.product.compute().to(self.dtype)
                self.result = logits if self.scale == 1 else logits * self.scale
        return self.result

    def can_fuse(self) -> bool:
        """Whether the values are still to be computed, and PyTorch's modes are as they were."""
        modes = self.product.records_graph, self.product.autocast
        return self.result is None and modes == (torch.is_grad_enabled(), autocast_dtype())

    def operands(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """The rows of features, weight and bias of the linear layer that gives these logits."""
        self.product.check_weight()
        hidden, bias = self.product.hidden.flatten(end_dim=-2), self.product.bias
        if self.scale != 1:
            hidden, bias = hidden * self.scale, None if bias is None else bias * self.scale
        return hidden, self.product.weight, bias

    def _deferring(self, func: Any, operands: tuple[Any, ...]) -> Any:
        """The result of an operation that needs no values, or None for any other."""
        if self.result is not None or torch.is_grad_enabled() != self.product.records_graph:
            return None
        if not operands and func is Tensor.contiguous:
            return self
        if not operands and func is Tensor.float and self.dtype.itemsize <= 4:
            is_same = self.dtype is torch.float32
            return self if is_same else DeferredLogits(self.product, self.scale, torch.float32)
        # The hidden states take the factor, so it must not carry them out of float16's range.
        number: Any = operands[0] if len(operands) == 1 else None
        if func in _PRODUCTS | _QUOTIENTS and type(number) in (int, float) and 1e-3 < number < 1e3:
            factor = number if func in _PRODUCTS else 1 / number
            return DeferredLogits(self.product, self.scale * factor, self.dtype)
        return None

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and isinstance(args[0], cls) and args[0].result is None:
            if func in _METADATA:
                return super().__torch_function__(func, types, args, kwargs)
            if not kwargs and (deferred := args[0]._deferring(func, args[1:])) is not None:
                return deferred
        return _call_plainly(func, args, kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _call_plainly(func, args, kwargs)
