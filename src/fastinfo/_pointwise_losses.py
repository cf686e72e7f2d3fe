"""Losses with one prediction per element.

`target` has the predictions' shape or is a scalar. Weights broadcast to that shape; an element of
weight 0 costs 0 whatever it holds, and the mean divides by the sum of `sample_weight`.
"""

from typing import Any

from fastinfo._engine import has_negative, pointwise_loss
from fastinfo._losses import checked_hess_scale
from fastinfo._types import Array, ArrayLike, Out, Reduction, Result


def binary_cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> Result:
    """-pos_weight * y * log_sigmoid(x) - (1 - y) * log_sigmoid(-x), for logits x and targets y.

    >>> print(f"{binary_cross_entropy([0.0, float('inf')], [1.0, 1.0], reduction='sum'):.4f}")
    0.6931
    """
    return pointwise_loss(
        "binary_cross_entropy", (logits, target), reduction, sample_weight, out, pos_weight
    )


def binary_cross_entropy_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> tuple[Result, Array]:
    """`binary_cross_entropy` and its gradient with respect to `logits`, which `out` takes.

    >>> binary_cross_entropy_and_grad([0.0, 0.0], [1.0, 0.0])[1]
    array([-0.25,  0.25])
    """
    return pointwise_loss(
        "binary_cross_entropy_and_grad", (logits, target), reduction, sample_weight, out, pos_weight
    )


def binary_cross_entropy_grad_hess(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    hess_scale: float = 1.0,
    out: tuple[Out, Out] | None = None,
) -> tuple[Array, Array]:
    """Each element's gradient p - y and Hessian hess_scale * p (1 - p), weighted, for boosting.

    >>> binary_cross_entropy_grad_hess([0.0], [1.0])
    (array([-0.5]), array([0.25]))
    """
    return pointwise_loss(
        "binary_cross_entropy_grad_hess", (logits, target), "none", sample_weight, out,
        pos_weight, checked_hess_scale(hess_scale),
    )  # fmt: skip


def squared_error(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> Result:
    """(prediction - target)².

    >>> print(squared_error([1.0, 4.0], [1.0, 2.0]))
    2.0
    """
    return pointwise_loss("squared_error", (prediction, target), reduction, sample_weight, out)


def squared_error_and_grad(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> tuple[Result, Array]:
    """`squared_error` and its gradient with respect to `prediction`, which `out` takes.

    >>> squared_error_and_grad([1.0, 4.0], [1.0, 2.0])[1]
    array([0., 2.])
    """
    return pointwise_loss("squared_error_and_grad", (prediction, target), reduction, sample_weight, out)


def _gaussian(
    suffix: str, mean: ArrayLike, target: ArrayLike, variance: Any, options: tuple[str, Any, Out]
) -> Result:
    if variance <= 0 if type(variance) in (float, int) else has_negative(variance, True):
        raise ValueError("variance must be positive")
    return pointwise_loss("gaussian_nll" + suffix, (mean, target, variance), *options)


def gaussian_nll(
    mean: ArrayLike,
    target: ArrayLike,
    variance: ArrayLike = 1.0,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> Result:
    """Minus the normal log density: ((mean - target)² / variance + log(2π variance)) / 2.

    >>> print(f"{gaussian_nll([0.0], [0.0]):.4f}")
    0.9189
    """
    return _gaussian("", mean, target, variance, (reduction, sample_weight, out))


def gaussian_nll_and_grad(
    mean: ArrayLike,
    target: ArrayLike,
    variance: ArrayLike = 1.0,
    *,
    sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    out: Out = None,
) -> tuple[Result, Array]:
    """`gaussian_nll` and its gradient with respect to `mean`, which `out` takes.

    >>> gaussian_nll_and_grad([3.0], [1.0], 4.0)[1]
    array([0.5])
    """
    return _gaussian("_and_grad", mean, target, variance, (reduction, sample_weight, out))
