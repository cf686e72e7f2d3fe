"""Losses with one term per element. Each is written as its value and slope at one point."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastinfo.reference._common import (
    Floats,
    Pair,
    Weights,
    _check_target,
    _floats,
    _loss_of,
    _named,
    _quiet,
    _reduce,
    _times,
    _weighted,
    _weights,
)
from fastinfo.reference._softmax import log_sigmoid, sigmoid


def _twins(
    formula: Callable[..., Pair], binary: bool = False
) -> tuple[Callable[..., Floats], Callable[..., Pair]]:
    """The loss and its `_and_grad` twin: `formula` on floats, then weighted and reduced."""

    @_quiet
    def twin(
        *args: Any, sample_weight: Weights = None, reduction: str = "mean", **own: Any
    ) -> Pair:
        own = {name: _floats(value) for name, value in own.items() if value is not None}
        if binary:
            _check_target(own["target"] if "target" in own else _floats(args[1]), 1, sample_weight)
        return _reduce(*formula(*map(_floats, args), **own), sample_weight, reduction)

    shared = inspect.signature(twin).parameters
    parameters = inspect.signature(formula).parameters.values()
    signature = inspect.Signature([*parameters, shared["sample_weight"], shared["reduction"]])
    _named(twin, f"{formula.__name__.lstrip('_')}_and_grad", formula, signature)
    return _loss_of(twin), twin


def _squared_error(prediction: Floats, target: Floats) -> Pair:
    """(prediction - target)²."""
    error = prediction - target
    return error**2, 2 * error


def _gaussian_nll(mean: Floats, target: Floats, variance: Floats = 1.0) -> Pair:
    """(log(2π variance) + (mean - target)² / variance) / 2."""
    error = mean - target
    return (np.log(2 * np.pi) + np.log(variance) + error**2 / variance) / 2, error / variance


def _binary_cross_entropy(logits: Floats, target: Floats, *, pos_weight: Weights = None) -> Pair:
    """-pos_weight y log sigmoid(x) - (1 - y) log sigmoid(-x), for logits x and targets y."""
    positive, negative = _weights(pos_weight, logits) * target, 1 - target
    losses = _times(positive, -log_sigmoid(logits)) + _times(negative, -log_sigmoid(-logits))
    return losses, negative * sigmoid(logits) - positive * sigmoid(-logits)


squared_error, squared_error_and_grad = _twins(_squared_error)
gaussian_nll, gaussian_nll_and_grad = _twins(_gaussian_nll)
binary_cross_entropy, binary_cross_entropy_and_grad = _twins(_binary_cross_entropy, binary=True)


@_quiet
def binary_cross_entropy_grad_hess(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: Weights = None,
    pos_weight: Weights = None,
    hess_scale: float = 1.0,
) -> Pair:
    """The gradient and hess_scale (pos_weight y + 1 - y) p (1 - p), both times sample_weight."""
    x, y = _floats(logits), _floats(target)
    _check_target(y, 1, sample_weight)
    _, grad = _binary_cross_entropy(x, y, pos_weight=pos_weight)
    hess = hess_scale * (_weights(pos_weight, x) * y + (1 - y)) * sigmoid(x) * sigmoid(-x)
    weights = _weights(sample_weight, x)
    return _weighted(weights, grad), _weighted(weights, hess)
