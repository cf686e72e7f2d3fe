"""Language-model metrics, and the loss of a linear classifier."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastinfo import LinearGradients, TokenStats
from fastinfo.reference._class_losses import cross_entropy, cross_entropy_and_grad
from fastinfo.reference._common import Floats, Weights, _floats, _loss_of, _quiet
from fastinfo.reference._measures import _in_base, entropy_from_logits, kl_from_logits


def token_stats(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    reference: ArrayLike | None = None,
    axis: int = -1,
    ignore_index: int = -100,
    temperature: float = 1.0,
    base: float | None = None,
) -> TokenStats:
    """Per position: log p[target], H(p), argmax p and KL(reference ‖ p)."""

    def unless_ignored(values: Any, filler: int) -> Any:
        return np.where(_floats(target) == ignore_index, filler, values)[()]

    options: dict[str, Any] = {"axis": axis, "temperature": temperature}
    loss = cross_entropy(logits, target, ignore_index=ignore_index, reduction="none", **options)
    kl = None if reference is None else kl_from_logits(reference, logits, base=base, **options)
    return TokenStats(
        _in_base(0.0 - loss, base),
        unless_ignored(entropy_from_logits(logits, base=base, **options), 0),
        unless_ignored(_floats(logits).argmax(axis), -1),
        None if kl is None else unless_ignored(kl, 0),
    )


@_quiet
def perplexity(
    logits: ArrayLike, target: ArrayLike, *, axis: int = -1, ignore_index: int = -100
) -> Floats:
    """exp of the mean cross-entropy."""
    return np.exp(cross_entropy(logits, target, axis=axis, ignore_index=ignore_index))


@_quiet
def linear_cross_entropy_and_grad(
    features: ArrayLike,
    coef: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    l2: float = 0.0,
    weight: Weights = None,
    sample_weight: Weights = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: str = "mean",
    wrt: tuple[str, ...] = ("features", "coef", "bias"),
) -> tuple[Floats, LinearGradients]:
    """cross_entropy(features @ coef.T + bias) + l2 sum(coef²), and its gradients."""
    x, w = _floats(features), _floats(coef)
    loss, grad = cross_entropy_and_grad(
        x @ w.T + (0.0 if bias is None else _floats(bias)),
        target,
        weight=weight,
        sample_weight=sample_weight,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        temperature=temperature,
        reduction=reduction,
    )
    rows = tuple(range(x.ndim - 1))
    x = np.where(grad.any(-1, keepdims=True), x, 0.0)  # an ignored row may hold NaN
    grads = {
        "features": grad @ w,
        "coef": np.tensordot(grad, x, (rows, rows)) + 2 * l2 * w,
        "bias": None if bias is None else grad.sum(rows),
    }
    wanted = {name: value if name in wrt else None for name, value in grads.items()}
    return loss + l2 * (w**2).sum(), LinearGradients(**wanted)


linear_cross_entropy = _loss_of(linear_cross_entropy_and_grad)
