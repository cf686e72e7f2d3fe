"""The losses on Dask arrays.

A mean is the sum of every block's loss over the sum of every block's weight. Averaging the
blocks' means instead would be wrong whenever chunks, weights or ignored rows are uneven.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fastinfo
from fastinfo import _alignment, _engine
from fastinfo._types import Axis
from fastinfo.compat.dask._blocks import Blocks, lazy_form_of, without
from fastinfo.compat.dask._inputs import DaskArray, read


@lazy_form_of(fastinfo.cross_entropy)
def cross_entropy(
    logits: Any,
    target: Any,
    *,
    axis: Axis = -1,
    weight: Any = None,
    sample_weight: Any = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: str = "mean",
) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> cross_entropy([[0.0, 800.0]], [0]).compute()
    np.float64(800.0)
    """
    blocks, target = Blocks.over("logits", logits, axis), read(target, "target")
    has_labels = target.array.ndim < len(blocks.shape)
    blocks.add("target", target, blocks.row_axes if has_labels else blocks.all_axes)
    blocks.add("weight", weight, blocks.class_axes)
    _alignment.check_class_order(weight, "weight")
    loss = partial(
        fastinfo.cross_entropy,
        axis=axis,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        temperature=temperature,
    )
    return _reduced(loss, blocks, sample_weight, reduction, ignore_index if has_labels else None)


@lazy_form_of(fastinfo.perplexity)
def perplexity(logits: Any, target: Any, *, axis: int = -1, ignore_index: int = -100) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> perplexity([[0.0, -800.0]], [0]).compute()
    np.float64(1.0)
    """
    return np.exp(cross_entropy(logits, target, axis=axis, ignore_index=ignore_index))


@lazy_form_of(fastinfo.token_stats)
def token_stats(
    logits: Any, target: Any, *, reference: Any = None, axis: int = -1, **options: Any
) -> Any:
    """The lazy form, whose named tuple holds Dask arrays.

    Compute the fields together, as in ``dask.compute(*result)``, to read the logits once.

    Examples
    --------
    >>> token_stats([[0.0, 9.0]], [0]).argmax.compute()
    array([1])
    """
    blocks = Blocks.over("logits", logits, axis)
    blocks.add("target", read(target, "target"), blocks.row_axes)
    blocks.add("reference", reference, blocks.all_axes)
    return blocks.map(partial(fastinfo.token_stats, axis=axis, **options), blocks.row_axes)


@lazy_form_of(fastinfo.distillation_loss)
def distillation_loss(
    student: Any,
    teacher: Any,
    *,
    axis: Axis = -1,
    temperature: float = 1.0,
    sample_weight: Any = None,
    reduction: str = "mean",
) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> distillation_loss([[1.0, 2.0]], [[11.0, 12.0]]).compute()
    np.float64(0.0)
    """
    blocks = Blocks.over("student", student, axis)
    blocks.add("teacher", teacher, blocks.all_axes)
    loss = partial(fastinfo.distillation_loss, axis=axis, temperature=temperature)
    return _reduced(loss, blocks, sample_weight, reduction)


@lazy_form_of(fastinfo.binary_cross_entropy)
def binary_cross_entropy(
    logits: Any,
    target: Any,
    *,
    sample_weight: Any = None,
    pos_weight: Any = None,
    reduction: str = "mean",
) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> binary_cross_entropy([800.0], [0]).compute()
    np.float64(800.0)
    """
    blocks = _elementwise_blocks("logits", logits, target, pos_weight=pos_weight)
    if np.ndim(pos_weight) == 1 < len(blocks.shape):
        _alignment.check_class_order(pos_weight, "pos_weight")
    return _reduced(fastinfo.binary_cross_entropy, blocks, sample_weight, reduction)


@lazy_form_of(fastinfo.squared_error)
def squared_error(
    prediction: Any, target: Any, *, sample_weight: Any = None, reduction: str = "mean"
) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> squared_error([1.0, 5.0], [1.0, 3.0]).compute()
    np.float64(2.0)
    """
    blocks = _elementwise_blocks("prediction", prediction, target)
    return _reduced(fastinfo.squared_error, blocks, sample_weight, reduction)


@lazy_form_of(fastinfo.gaussian_nll)
def gaussian_nll(
    mean: Any,
    target: Any,
    variance: Any = 1.0,
    *,
    sample_weight: Any = None,
    reduction: str = "mean",
) -> DaskArray:
    """The lazy form, for Dask arrays.

    Examples
    --------
    >>> gaussian_nll([0.0], [0.0], reduction="none").compute()
    array([0.9189...])
    """
    blocks = _elementwise_blocks("mean", mean, target, variance=variance)
    return _reduced(fastinfo.gaussian_nll, blocks, sample_weight, reduction)


def _elementwise_blocks(name: str, first: Any, target: Any, **broadcast: Any) -> Blocks:
    blocks = Blocks.over(name, first)
    blocks.add("target", target, blocks.all_axes)
    for other, values in broadcast.items():
        blocks.add(other, values, blocks.all_axes, broadcast=True)
    return blocks


def _reduced(
    loss: Callable[..., Any],
    blocks: Blocks,
    sample_weight: Any,
    reduction: str,
    ignored_label: int | None = None,
) -> DaskArray:
    """Reduce a loss over all blocks. ``ignored_label`` is None unless the target is labels."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    rows = blocks.row_axes
    blocks.add("sample_weight", sample_weight, rows, broadcast=True)
    if reduction == "none":
        return blocks.map(partial(loss, reduction="none"), rows)
    block_totals = partial(
        _loss_and_weight, loss, next(iter(blocks.arguments)), blocks.class_axes, ignored_label
    )
    totals = blocks.map(block_totals, rows, ones=rows)
    if reduction == "sum":
        return totals.loss.sum()
    return totals.loss.sum().map_blocks(_mean, totals.weight.sum(), meta=np.empty(()))


class _Totals(NamedTuple):
    """A block's summed loss, and what it adds to the denominator of the mean."""

    loss: np.ndarray
    weight: np.ndarray


def _loss_and_weight(
    loss: Callable[..., Any],
    first_name: str,
    class_axes: tuple[int, ...],
    ignored_label: int | None,
    **block: Any,
) -> _Totals:
    total = loss(**block, reduction="sum")
    shape, sample_weight = block[first_name].shape, block["sample_weight"]
    if ignored_label is None:
        weight = _engine.mean_divisor(shape, axis=class_axes, sample_weight=sample_weight)
    else:
        weight = _engine.mean_divisor(
            shape,
            block["target"],
            axis=class_axes,
            weight=block["weight"],
            sample_weight=sample_weight,
            ignore_index=ignored_label,
        )
    ones = (1,) * len(without(shape, class_axes))
    return _Totals(np.full(ones, total), np.full(ones, weight))


def _mean(loss: np.float64, weight: np.float64) -> np.float64:
    return loss / weight if weight else np.float64(np.nan)
