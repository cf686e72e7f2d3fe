"""A linear layer's cross-entropy, a block of rows at a time, for NumPy and PyTorch alike.

The layer does the products, and our kernel turns each block of logits into its gradient in place.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastinfo import _arrays
from fastinfo._engine import kernels, mean_divisor, row_loss
from fastinfo._linear_layer import Layer
from fastinfo._types import Array, ArrayLike, MaybeNone

_LOSS, _LOSS_AND_GRADIENT = kernels.cross_entropy, kernels.cross_entropy_and_grad

# The cross-entropy's weight, ignore_index, label_smoothing and temperature.
Options = tuple[ArrayLike | None, int, float, float]


class LinearGradients(NamedTuple):
    """A gradient for each argument, or None where it was not asked for."""

    features: Array | MaybeNone
    coef: Array | MaybeNone
    bias: Array | MaybeNone


class Block(NamedTuple):
    rows: slice | Array  # their flat positions
    features: Any
    gradient: Array  # with respect to the logits; the next block overwrites it


def loss_of_logits(
    logits: Array,
    target: Array,
    options: Options,
    reduction: str,
    with_gradient: object,
    sample_weight: Array | None = None,
    divisor: float | None = None,
) -> Any:
    """The loss. If `with_gradient` is true, the logits are replaced by its gradient."""
    kernel, out = (_LOSS_AND_GRADIENT, logits) if with_gradient else (_LOSS, None)
    weight, ignore_index, label_smoothing, temperature = options
    found = row_loss(
        kernel,
        logits,
        target,
        -1,
        reduction,
        sample_weight=sample_weight,
        temperature=temperature,
        out=out,
        weight=weight,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        checks_target=True,
        divisor=divisor,
    )
    return found[0] if with_gradient else found


def _rows_that_count(
    count: int, labels: Array | None, sample_weight: Array | None, options: Options
) -> Array:
    """The positions of the rows whose loss and gradient need not be 0."""
    weight, ignore_index, label_smoothing, _ = options
    counts = np.ones(count, bool) if sample_weight is None else sample_weight != 0
    if labels is not None:
        counts &= labels != ignore_index
        if weight is not None and not label_smoothing and counts.any():
            counts &= _arrays.as_numbers(weight)[labels * counts] != 0
    return np.flatnonzero(counts)


def _take(values: Any, rows: slice | Array) -> Any:
    """These rows of an array whose last axis is not one of rows; a view where that is possible."""
    if values.ndim <= 2:
        return (values if values.ndim == 2 else values[np.newaxis])[rows]
    positions = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return values[np.unravel_index(positions, values.shape[:-1])]


class BlockedLoss:
    """One call of the loss. `forward` yields its blocks, and `backward` consumes them.

    `rows` is the shape of the unreduced loss, and `target` is int64 labels of that shape or else
    probabilities. Rows that are ignored or of weight 0 are in no block.
    """

    def __init__(
        self,
        layer: Layer,
        features: Any,
        target: Array,
        *,
        rows: tuple[int, ...],
        options: Options,
        reduction: str,
        sample_weight: ArrayLike | None = None,
        most_rows: int | None = None,
    ) -> None:
        self.layer, self.features, self.options = layer, features, options
        self.reduction, self.is_reduced = reduction, reduction != "none"
        self.has_labels = target.shape == rows
        self.target = target.reshape(-1) if self.has_labels else target

        # These two calls check the options, labels and weights before any work is done.
        nothing = np.empty((0, len(layer.coef)), layer.dtype)
        no_target = np.empty((0,) if self.has_labels else nothing.shape, target.dtype)
        loss_of_logits(nothing, no_target, options, reduction, with_gradient=False)
        divisor = mean_divisor(
            (*rows, len(layer.coef)),
            target if self.has_labels else None,
            weight=options[0],
            sample_weight=sample_weight,
            ignore_index=options[1],
        )
        self.divisor = divisor if reduction == "mean" else None

        self.weights = None
        if sample_weight is not None:
            self.weights = np.broadcast_to(_arrays.as_numbers(sample_weight), rows).reshape(-1)
        labels = self.target if self.has_labels else None
        self.kept = _rows_that_count(math.prod(rows), labels, self.weights, options)
        loss_dtype = np.float64 if layer.dtype == np.float64 else np.float32
        self.loss: Any = np.float64(0) if self.is_reduced else np.zeros(rows, loss_dtype)
        if self.divisor == 0:
            self.loss, self.kept = np.float64(np.nan), self.kept[:0]

        fitting = layer.block_rows(0 if self.has_labels else len(layer.coef) * target.itemsize)
        self.count = math.ceil(len(self.kept) / min(fitting, most_rows or fitting))

    def forward(self, with_gradient: bool) -> Iterator[Block]:
        """Make each block's logits, and add their loss to `self.loss`."""
        size = math.ceil(len(self.kept) / max(self.count, 1))  # so that the blocks are even
        buffer = np.empty((size, len(self.layer.coef)), self.layer.dtype)
        for start in range(0, len(self.kept), max(size, 1)):
            kept = self.kept[start : start + size]
            is_run = kept[-1] - kept[0] == len(kept) - 1
            rows = slice(kept[0], kept[-1] + 1) if is_run else kept
            features = self.layer.operand(_take(self.features, rows))
            target = self.target[rows] if self.has_labels else _take(self.target, rows)
            logits = self.layer.forward(features, buffer[: len(kept)])
            weights = None if self.weights is None else self.weights[rows]
            loss = loss_of_logits(
                logits, target, self.options, self.reduction, with_gradient, weights, self.divisor
            )
            if self.is_reduced:
                self.loss += loss
            else:
                self.loss.reshape(-1)[rows] = loss
            yield Block(rows, features, logits)


def backward(layer: Layer, blocks: Iterable[Block], out: LinearGradients) -> None:
    """Write the blocks' gradients to those contiguous arrays of `out` that are not None.

    `out.features` and `out.bias` must hold zeros. `out.coef` need not, unless there is no block.
    """
    wrt: Collection[str] = [name for name, array in out._asdict().items() if array is not None]
    for number, block in enumerate(blocks):
        features, _, bias = layer.backward(
            block.features, block.gradient, wrt, out.coef, adds=number > 0
        )
        if features is not None:
            rows = math.prod(out.features.shape[:-1])
            out.features.reshape(rows, features.shape[1])[block.rows] = features
        if bias is not None:
            out.bias[...] += bias
