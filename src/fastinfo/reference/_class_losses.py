"""Losses over a class axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastinfo.reference._common import (
    Axis,
    Floats,
    Pair,
    Weights,
    _check_target,
    _floats,
    _loss_of,
    _quiet,
    _reduce,
    _times,
    _weighted,
    _weights,
)
from fastinfo.reference._measures import _kl_terms, _log_softmax_pair, _total
from fastinfo.reference._softmax import log_softmax


def _classes_first(x: ArrayLike, axis: Axis) -> Floats:
    """The class axes merged into one leading axis, so that per-row values broadcast."""
    x = np.atleast_1d(_floats(x))
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    x = np.moveaxis(x, axes, range(len(axes)))
    return x.reshape(np.prod(x.shape[: len(axes)], dtype=int), *x.shape[len(axes) :])


def _restore(values: Floats, original: ArrayLike, axis: Axis) -> Floats:
    """Undo _classes_first."""
    restored = np.empty(np.shape(original), values.dtype)
    positions = _classes_first(np.arange(restored.size).reshape(restored.shape), axis)
    restored.flat[positions.astype(int)] = values
    return restored[()]


def _softmax_residual(log_p: Floats, y: Floats) -> Floats:
    """p sum(y) - y. It sums to 0, which gives a confident class its value without cancelling."""
    p = np.exp(log_p)
    residual, confident = p * y.sum(0) - y, p > 0.75
    return np.where(confident, -(~confident * residual).sum(0), residual)


def _class_targets(
    logits: ArrayLike, target: ArrayLike, axis: Axis, ignore_index: int, sample_weight: Weights
) -> tuple[Floats, Any, bool]:
    """Targets as probabilities with classes first, which rows count, and whether from labels."""
    if np.shape(target) == np.shape(logits) != ():
        y, whole = _classes_first(target, axis), np.asarray(target).dtype.kind in "iub"
        if ignore_index != -100:
            raise ValueError("ignore_index applies to labels only")
        if whole and len(y) == 1:
            raise ValueError("an integer target over one class: use binary_cross_entropy")
        _check_target(y, 1 if whole else np.inf, sample_weight)
        return y, True, False
    labels, scores = _floats(target), _classes_first(logits, axis)
    one_hot = np.equal.outer(np.arange(len(scores)), labels)
    if np.any(~one_hot.any(0) & (labels != ignore_index)):
        raise IndexError("label out of range")
    return one_hot.astype(scores.dtype), labels != ignore_index, True


@_quiet
def cross_entropy_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: Axis = -1,
    weight: Weights = None,
    sample_weight: Weights = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: str = "mean",
) -> Pair:
    """-sum weight ((1 - s) y + s/K) log softmax(x/T), and its gradient."""
    log_p = log_softmax(_classes_first(logits, axis), 0, temperature=temperature)
    y, counted, from_labels = _class_targets(logits, target, axis, ignore_index, sample_weight)
    class_weight = _weights(weight, log_p.T).T
    shares = (class_weight * y).sum(0) if from_labels else 1.0
    smoothing = log_p.dtype.type(label_smoothing)
    y = class_weight * ((1 - smoothing) * y + smoothing / len(y))
    losses = _total(_times(y, -log_p), 0, None, False)
    if from_labels and not smoothing:
        counted = counted & (shares != 0)
    loss, grad = _reduce(
        losses,
        _softmax_residual(log_p, y) / temperature,
        _weights(sample_weight, losses) * counted,
        reduction,
        shares,
    )
    return loss, _restore(grad, logits, axis)


cross_entropy = _loss_of(cross_entropy_and_grad)


@_quiet
def cross_entropy_grad_hess(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    axis: Axis = -1,
    sample_weight: Weights = None,
    ignore_index: int = -100,
    hess_scale: float = 1.0,
) -> Pair:
    """p sum(y) - y and hess_scale p (1 - p) sum(y), both times sample_weight."""
    log_p = log_softmax(_classes_first(logits, axis), 0)
    y, counted, _ = _class_targets(logits, target, axis, ignore_index, sample_weight)
    weights = _weights(sample_weight, y.sum(0)) * counted
    hess = hess_scale * np.exp(log_p) * -np.expm1(log_p) * y.sum(0)
    return (
        _restore(_weighted(weights, _softmax_residual(log_p, y)), logits, axis),
        _restore(_weighted(weights, hess), logits, axis),
    )


@_quiet
def distillation_loss_and_grad(
    student: ArrayLike,
    teacher: ArrayLike,
    *,
    axis: Axis = -1,
    temperature: float = 1.0,
    sample_weight: Weights = None,
    reduction: str = "mean",
) -> Pair:
    """T² KL(softmax(teacher/T) ‖ softmax(student/T)), and its gradient."""
    pair = _log_softmax_pair(teacher, student, axis, temperature)
    log_teacher, log_student = (_classes_first(log_p, axis) for log_p in pair)
    losses = temperature**2 * _total(_kl_terms(log_teacher, log_student), 0, None, False)
    grad = temperature * _softmax_residual(log_student, np.exp(log_teacher))
    loss, grad = _reduce(losses, grad, sample_weight, reduction)
    return loss, _restore(grad, pair[1], axis)


distillation_loss = _loss_of(distillation_loss_and_grad)
