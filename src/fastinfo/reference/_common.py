"""Types, and the conventions that several definitions share."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Axis = int | tuple[int, ...] | None
Weights = ArrayLike | None
Floats = Any  # an array, or a NumPy scalar when there are no dimensions
Pair = tuple[Floats, Floats]

_quiet = np.errstate(all="ignore")


def _floats(x: Any) -> Floats:
    x = np.asarray(x.toarray() if hasattr(x, "toarray") else x)  # it may be sparse
    return x if x.dtype == np.longdouble else x.astype(np.float64)


def _times(weight: Floats, value: Floats) -> Floats:
    """A product in which 0 * inf is 0."""
    return np.where((weight == 0) & np.isinf(value), 0.0, weight * value)


def _weights(weights: Weights, like: Floats) -> Floats:
    return np.ones_like(like) * (1.0 if weights is None else _floats(weights))


def _weighted(weights: Floats, values: Floats) -> Floats:
    """What has no weight counts as 0, even NaN."""
    return np.where(weights == 0, 0.0, weights * values)[()]


def _check_target(target: Floats, highest: float, weights: Weights) -> None:
    """What has no weight may hold anything."""
    if np.any(((target < 0) | (target > highest)) & (_weights(weights, target) != 0)):
        raise ValueError(f"target must lie in [0, {highest}]")


def _reduce(
    losses: Floats, grad: Floats, weights: Weights, reduction: str, shares: Floats = 1.0
) -> Pair:
    """Weigh and reduce. `shares` is what each loss adds to a mean's divisor, before its weight."""
    weights = _weights(weights, losses)
    losses, grad = _weighted(weights, losses), _weighted(weights, grad)
    if reduction == "none":
        return losses, grad
    divisor = {"sum": 1.0, "mean": (weights * shares).sum()}[reduction]
    if divisor == 0:
        return np.float64(np.nan), 0 * grad
    return losses.sum() / divisor, grad / divisor


def _loss_of(twin: Callable[..., Any]) -> Callable[..., Floats]:
    """The loss that `twin` returns together with its gradient."""

    def loss(*args: Any, **options: Any) -> Floats:
        return twin(*args, **options)[0]

    parameters = inspect.signature(twin).parameters.values()
    signature = inspect.Signature([p for p in parameters if p.name != "wrt"])
    return _named(loss, twin.__name__.removesuffix("_and_grad"), twin, signature)


def _named(function: Any, name: str, model: Any, signature: inspect.Signature) -> Any:
    """Make a derived function look, to help() and pickle, as if defined beside `model`."""
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = model.__module__, model.__doc__
    function.__signature__ = signature
    return function
