"""The graph node that the measures of logits share.

It saves only its inputs. The backward kernels normalise each row again, while it is in the cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastinfo._engine import Handle, run
from fastinfo.compat.torch import _internals
from fastinfo.compat.torch._bridge import (
    copy_to_tensor,
    must_hand_over,
    new_like,
    on_pytorch_threads,
    records_graph,
    view,
)


class Measure(NamedTuple):
    """The ways to compute one measure and its gradients."""

    formula: Callable[..., tuple[Tensor, ...]]
    kernel: Handle
    backward_kernels: tuple[Handle, ...]  # one for each tensor of logits


def _from_kernel(
    measure: Measure, logits: tuple[Tensor, ...], dim: Any, mask: Tensor | None, options: Any
) -> tuple[Tensor, ...]:
    found = on_pytorch_threads(
        run, measure.kernel, tuple(map(view, logits)), dim, row_weight=view(mask), **options
    )
    if "labels" in options:  # Then there are several results.
        return tuple(map(copy_to_tensor, found))
    result = copy_to_tensor(found)
    return (result if mask is None else result.masked_fill_(~mask, 0),)


def _differentiate_formula(
    ctx: Any, logits: list[Tensor], upstream: tuple[Tensor, ...]
) -> list[Tensor | None]:
    options = dict(ctx.options) if ctx.mask is None else {**ctx.options, "mask": ctx.mask}
    if "labels" in options:
        options["labels"] = copy_to_tensor(options["labels"].astype(np.int64))
    with torch.enable_grad():
        # Fresh aliases keep the derivatives partial when one argument was made from the other.
        logits = [each.view_as(each) for each in logits]
        results = ctx.measure.formula(*logits, dim=ctx.dim, **options)
    wanted = [each for each in logits if each.requires_grad]
    gradients = iter(
        torch.autograd.grad(
            results[: len(upstream)], wanted, upstream, create_graph=torch.is_grad_enabled()
        )
    )
    return [next(gradients) if each.requires_grad else None for each in logits]


def _differentiate_on_kernels(
    ctx: Any, logits: list[Tensor], upstream: tuple[Tensor, ...]
) -> list[Tensor | None]:
    inputs, row_inputs = tuple(map(view, logits)), tuple(map(view, upstream))
    counts = row_inputs[0] if len(row_inputs) == 1 else np.logical_or(*row_inputs)
    if ctx.mask is not None:
        counts = np.logical_and(counts, view(ctx.mask))
    dtypes = logits[0].dtype, logits[-1].dtype
    dtype = None if dtypes[0] is dtypes[1] else torch.promote_types(*dtypes)
    gradients: list[Tensor | None] = []
    for tensor, kernel, is_wanted in zip(
        logits, ctx.measure.backward_kernels, ctx.needs_input_grad[1:], strict=True
    ):
        gradients.append(new_like(tensor, dtype) if is_wanted else None)
        if is_wanted:
            on_pytorch_threads(
                run, kernel, inputs, ctx.dim,
                out=view(gradients[-1]), row_weight=counts, row_inputs=row_inputs, **ctx.options,
            )  # fmt: skip
    return gradients


class FastinfoMeasure(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *logits: Tensor) -> tuple[Tensor, ...]:
        ctx.measure, ctx.dim, ctx.mask, ctx.options = call
        ctx.save_for_backward(*logits)
        ctx.watches = [_internals.EditWatch(each) for each in logits]
        return _from_kernel(ctx.measure, logits, ctx.dim, ctx.mask, ctx.options)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        logits, upstream = ctx.saved_tensors, upstream[:2]  # An index may follow those two.
        for watch, saved in zip(ctx.watches, logits, strict=True):
            watch.check(saved)
        if torch.is_grad_enabled() or must_hand_over(*upstream, *logits):
            return None, *_differentiate_formula(ctx, logits, upstream)
        return None, *_differentiate_on_kernels(ctx, logits, upstream)


_record = _internals.direct_apply(FastinfoMeasure)


def evaluate(
    measure: Measure, logits: tuple[Tensor, ...], dim: Any, mask: Tensor | None, **options: Any
) -> tuple[Tensor, ...]:
    """The measure's results from the kernels, for tensors that they can read, all of one shape.

    `options` are the engine's. Any array among them must be the caller's own copy.
    """
    if not (records_graph() and (logits[0].requires_grad or logits[-1].requires_grad)):
        return _from_kernel(measure, logits, dim, mask, options)
    # A teacher's logits are often made in inference mode, and PyTorch will not save those.
    logits = tuple(each.clone() if each.is_inference() else each for each in logits)
    return _record((measure, dim, None if mask is None else mask.clone(), options), *logits)
