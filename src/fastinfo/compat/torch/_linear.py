"""PyTorch's linear_cross_entropy, with the logits in blocks and only for the rows that count.

The forward pass has each block's gradient at hand, so it takes the products of the backward pass
too, where that keeps little memory. The backward pass then only scales by the upstream gradient.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from fastinfo import _linear_blocks
from fastinfo._linear_blocks import Block, BlockedLoss, LinearGradients
from fastinfo._linear_layer import Layer
from fastinfo.compat.torch import _bridge, _internals, _linear_layers
from fastinfo.compat.torch._bridge import tensor_view, view
from fastinfo.compat.torch._functional import cross_entropy

_AUTOCAST_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_FLOATS = (*_AUTOCAST_FLOATS, torch.float64)

# Blocks pay if the logits are many. For a layer of many classes they also pay if the product is
# large, or if the ignored rows spare enough multiplications.
_MANY_LOGITS = 2**22
_MANY_CLASSES = 256
_LARGE_PRODUCT = 2**27
_SPARED_PRODUCT = 2**23

_Operands = Sequence[Any]  # the input, the linear weight and the bias, which may be None


def autocast_dtype() -> torch.dtype | None:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None


@dataclasses.dataclass
class Settings:
    """What a call of the loss has besides its operands and target."""

    reduction: str = "mean"
    weight: Tensor | None = None
    ignore_index: int = -100
    label_smoothing: float = 0.0
    most_rows: int | None = None  # in a block
    upcasts: bool = False  # Whether 16-bit logits give a float32 loss, as they do under autocast.
    autocast: torch.dtype | None = dataclasses.field(default_factory=autocast_dtype)

    def logits_dtype(self, operand: Tensor) -> torch.dtype:
        return (operand.dtype in _AUTOCAST_FLOATS and self.autocast) or operand.dtype

    def loss_dtype(self, input: Tensor) -> torch.dtype:
        widens = self.autocast or self.upcasts
        return torch.promote_types(input.dtype, torch.float32) if widens else input.dtype


def _unfused(operands: _Operands, target: Tensor, settings: Settings) -> Tensor:
    logits = linear(*operands)
    return cross_entropy(
        _bridge.widened(logits) if settings.upcasts else logits,
        target,
        settings.weight,
        ignore_index=settings.ignore_index,
        reduction=settings.reduction,
        label_smoothing=settings.label_smoothing,
    )


def _blocked(
    operands: _Operands, target: Tensor, settings: Settings, row_mask: Any = None
) -> BlockedLoss:
    dtype = settings.logits_dtype(operands[0])
    input, coef, bias = operands
    if dtype is torch.bfloat16 and _linear_layers.multiplies_bfloat16():
        input, coef = input.to(dtype), coef.to(dtype)
        bias = None if bias is None else bias.to(dtype)
    else:
        dtype = torch.promote_types(dtype, torch.float32)
    array_dtype = view(torch.empty(1, dtype=dtype)).dtype
    layer = _linear_layers.fastest_layer(len(input), view(coef), view(bias), array_dtype)
    return BlockedLoss(
        layer,
        view(input),
        view(target),
        rows=(len(input),),
        options=(view(settings.weight), settings.ignore_index, settings.label_smoothing, 1.0),
        reduction=settings.reduction,
        sample_weight=row_mask,
        most_rows=settings.most_rows,
    )


def _gradients(
    layer: Layer, blocks: Iterable[Block], rows: int, wanted: Sequence[bool], has_blocks: bool
) -> list[Any]:
    """New tensors of the wanted gradients, in at least single precision; None for the others."""
    dtype = torch.float64 if layer.dtype == np.float64 else torch.float32
    classes, width = layer.coef.shape
    shapes = ((rows, width), (classes, width), (classes,))
    gradients: list[Any] = [None] * 3
    for number, shape in enumerate(shapes):
        if wanted[number]:
            gradients[number] = _bridge.new_tensor(shape, dtype)
            if number != 1 or not has_blocks:  # The first block overwrites the weight's.
                gradients[number].zero_()
    out = LinearGradients(*map(view, gradients))
    _bridge.on_pytorch_threads(_linear_blocks.backward, layer, blocks, out)
    return gradients


def _scaled(blocks: Iterable[Block], factors: Tensor) -> Iterator[Block]:
    """The blocks, with each row's gradient multiplied by its factor."""
    for block in blocks:
        own = factors[block.rows]
        if not (own == 1).all():
            tensor_view(block.gradient).mul_(own.unsqueeze(1))
        yield block


@dataclasses.dataclass
class _Prepared:
    """What the forward pass leaves for one backward pass."""

    gradients: list[Any]  # for an upstream gradient of 1
    kept: Any  # the positions of the rows that count
    layer: Layer
    block: Block | None = None  # From it come the gradients of the weight and the bias.

    def finish(self, upstream: Tensor, rows: int, wanted: Sequence[bool]) -> list[Any]:
        # A row that does not count keeps its gradient of 0, even under an infinite upstream one.
        factors = upstream.new_zeros(rows)
        factors[self.kept] = upstream[self.kept] if upstream.ndim else upstream
        for_input, *for_layer = self.gradients
        if for_input is not None:
            for_input.mul_(factors.unsqueeze(1))
        if self.block is not None:
            blocks = _scaled([self.block], factors)
            for_layer = _gradients(self.layer, blocks, rows, (False, *wanted[1:]), True)[1:]
        elif len(self.kept):
            for gradient in for_layer:
                if gradient is not None and upstream != 1:
                    gradient.mul_(upstream)
        return [for_input, *for_layer]


def _prepare(blocked: BlockedLoss, rows: int, wanted: Sequence[bool]) -> _Prepared | None:
    """Find the loss, and what the wanted gradients need, unless that takes too much memory."""
    trains_layer = wanted[1] or wanted[2]
    if trains_layer and blocked.count == 1:
        # One block takes less memory than a large layer's gradient, of which a loop over time
        # steps would keep one for each step.
        block: Block
        (block,) = _bridge.on_pytorch_threads(list, blocked.forward(with_gradient=True))
        gradients = _gradients(blocked.layer, [block], rows, (wanted[0], False, False), True)
        block = block._replace(features=block.features.copy())
        return _Prepared(gradients, blocked.kept, blocked.layer, block)
    if trains_layer and not blocked.is_reduced:
        wanted = (False, False, False)  # Each row needs its upstream gradient before the sum.
    blocks = blocked.forward(with_gradient=any(wanted))
    gradients = _gradients(blocked.layer, blocks, rows, wanted, blocked.count > 0)
    return _Prepared(gradients, blocked.kept, blocked.layer) if any(wanted) else None


def _differentiable_gradients(
    saved: Sequence[Any], settings: Settings, upstream: Tensor, wanted: Sequence[bool]
) -> list[Any]:
    autocast = torch.autocast("cpu", settings.autocast, enabled=settings.autocast is not None)
    with torch.enable_grad(), autocast:
        # Fresh aliases keep the derivatives partial when one operand was made from another.
        operands = [each if each is None else each.view_as(each) for each in saved[:3]]
        loss = _unfused(operands, saved[3], settings)
    chosen: list[Any] = [operand for operand, wants in zip(operands, wanted, strict=True) if wants]
    found = iter(torch.autograd.grad(loss, chosen, upstream, create_graph=torch.is_grad_enabled()))
    return [next(found) if wants else None for wants in wanted]


class FastinfoLinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")
    def forward(ctx: Any, input: Tensor, coef: Tensor, bias: Any, target: Tensor, call: Any) -> Any:
        ctx.settings, wanted = call
        blocked = _blocked((input, coef, bias), target, ctx.settings)
        ctx.rows, ctx.prepared = len(input), _prepare(blocked, len(input), wanted)
        ctx.prepares = ctx.prepared is not None
        if any(wanted):
            ctx.save_for_backward(input, coef, bias, target, ctx.settings.weight)
        return _bridge.copy_to_tensor(blocked.loss, ctx.settings.loss_dtype(input))

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, upstream: Tensor) -> Any:
        # Whoever gets the prepared gradients may change them, so a second pass starts afresh.
        prepared, ctx.prepared = ctx.prepared, None
        wanted = ctx.needs_input_grad[:3]
        if torch.is_grad_enabled() or _bridge.must_hand_over(upstream):
            gradients = _differentiable_gradients(ctx.saved_tensors, ctx.settings, upstream, wanted)
        elif ctx.prepares:
            if prepared is None:
                *operands, target, _ = ctx.saved_tensors
                prepared = _prepare(_blocked(operands, target, ctx.settings), ctx.rows, wanted)
            gradients = prepared.finish(upstream, ctx.rows, wanted)
        else:
            *operands, target, _ = ctx.saved_tensors
            blocked = _blocked(operands, target, ctx.settings, row_mask=view(upstream != 0))
            blocks = _scaled(blocked.forward(with_gradient=True), upstream)
            gradients = _gradients(blocked.layer, blocks, ctx.rows, wanted, blocked.count > 0)
        return *gradients, None, None


_record_loss = _internals.direct_apply(FastinfoLinearCrossEntropy)


def _gains_from_blocks(input: Tensor, coef: Tensor, target: Tensor, ignore_index: int) -> bool:
    rows, (classes, width) = input.shape[0], coef.shape
    is_wide = classes >= _MANY_CLASSES
    if rows * classes >= _MANY_LOGITS or (is_wide and rows * classes * width >= _LARGE_PRODUCT):
        return True
    labels = view(target) if target.dtype is torch.int64 else None
    ignored = 0 if labels is None else np.count_nonzero(labels == ignore_index)
    if not ignored or _bridge.must_hand_over(input):
        return False
    if is_wide and ignored * classes * width >= _SPARED_PRODUCT:
        return True
    # NaN in an ignored row must not reach the weight's gradient, whatever the size of the call.
    return not math.isfinite(input.detach().sum())


def _suits_blocks(operands: _Operands, target: Tensor, settings: Settings) -> bool:
    """Whether the call is a well-formed one of plain CPU matrices, and gains from blocks."""
    input, coef, _ = operands
    weight = settings.weight
    if (
        torch.compiler.is_compiling()
        or input.dtype not in _FLOATS
        or not _gains_from_blocks(input, coef, target, settings.ignore_index)
        or _bridge.must_hand_over(*operands, target, weight)
    ):
        return False
    rows, classes = len(input), len(coef)
    has_labels = target.shape == (rows,) and target.dtype is torch.int64
    loss_dtype = settings.loss_dtype(input)
    return (
        (has_labels or (target.shape == (rows, classes) and target.dtype is loss_dtype))
        and len({settings.logits_dtype(each) for each in operands if each is not None}) == 1
        and not target.requires_grad
        and (weight is None or (weight.dtype is loss_dtype and not weight.requires_grad))
    )


def head_loss(operands: _Operands, target: Tensor, settings: Settings) -> Tensor:
    """cross_entropy(linear(*operands), target), for two matrices and a bias that fit together."""
    if _suits_blocks(operands, target, settings):
        records = _bridge.records_graph()
        wanted = [records and each is not None and each.requires_grad for each in operands]
        try:
            return _record_loss(*operands, target, (settings, wanted))
        except IndexError, TypeError, ValueError:
            pass  # PyTorch refuses it in its own words or, as with a negative weight, accepts it.
    return _unfused(operands, target, settings)


def _missing(*arguments: Any, **options: Any) -> Any:
    raise RuntimeError(f"this needs PyTorch 2.13's linear_cross_entropy, not {torch.__version__}")


# It is bound now, as users may put ours in its place.
_pytorchs = getattr(torch.nn.functional, "linear_cross_entropy", _missing)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: nn.LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """cross_entropy(linear(input, linear_weight, linear_bias), target), as PyTorch 2.13 has it.

    The logits exist a block of rows at a time, of at most 104 MiB. Ignored rows are left out
    before any large product, and no product is taken for a tensor that needs no gradient.

    Parameters
    ----------
    input : Tensor
        The features, of shape (rows, width) or (width,).
    linear_weight : Tensor
        The layer's weight, of shape (classes, width). More axes hand the call to PyTorch.
    target : Tensor
        int64 labels of shape (rows,), or probabilities of shape (rows, classes).
    linear_bias : Tensor, optional
        The layer's bias, of shape (classes,).
    weight, reduction, label_smoothing
        As in `torch.nn.functional.cross_entropy`.
    ignore_index : int, optional
        The label of rows to leave out. None stands for -100.
    options : torch.nn.LinearCrossEntropyOptions, optional
        Its `batch_chunk_size` limits a block's rows. Blocks are used without it too.

    Returns
    -------
    Tensor
        A scalar or, with `reduction="none"`, a loss for each row.

    Examples
    --------
    >>> linear_cross_entropy(torch.ones(3, 4), torch.ones(2, 4), torch.tensor([0, 1, -100]))
    tensor(0.6931)
    """
    if (
        not torch.overrides.has_torch_function((input, linear_weight, target, linear_bias, weight))
        and input.ndim == linear_weight.ndim == 2
        and input.shape[1] == linear_weight.shape[1]
        and (linear_bias is None or linear_bias.shape == linear_weight.shape[:1])
        and (ignore_index is None or target.ndim == 1)
        and (options is None or input.is_cpu)
    ):
        settings = Settings(
            reduction=reduction,
            weight=weight,
            ignore_index=-100 if ignore_index is None else ignore_index,
            label_smoothing=label_smoothing,
            most_rows=None if options is None else options.batch_chunk_size,
        )
        return head_loss((input, linear_weight, linear_bias), target, settings)
    return _pytorchs(
        input,
        linear_weight,
        target,
        linear_bias=linear_bias,
        weight=weight,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        options=options,
    )


class _MissingModule(nn.Module):
    __init__ = _missing


class LinearCrossEntropyLoss(getattr(nn, "LinearCrossEntropyLoss", _MissingModule)):  # type: ignore[misc]
    """`torch.nn.LinearCrossEntropyLoss` on fastinfo's kernels: see `linear_cross_entropy`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if self.out_features:
            return super().forward(input, target)
        return linear_cross_entropy(
            input,
            self.linear.weight,
            target,
            linear_bias=self.linear.bias,
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            options=self.options,
        )
