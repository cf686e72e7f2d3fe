"""The cross-entropy of a linear classifier, from its features and coefficients."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from fastinfo import _alignment, _arrays, _linear_layer, _linear_sparse
from fastinfo._docs import documented
from fastinfo._engine import kernels, linear_operands, making_room, pointwise_loss
from fastinfo._linear_blocks import BlockedLoss, LinearGradients, Options, backward, loss_of_logits
from fastinfo._linear_layer import Layer, class_slices, converted, dense_layer, product_for
from fastinfo._types import Array, ArrayLike, Reduction, Result

__all__ = ["LinearGradients", "linear_cross_entropy", "linear_cross_entropy_and_grad"]

_EVERYTHING = LinearGradients._fields


def _check_names(given: dict[str, Any], row_axes: int, has_labels: bool) -> None:
    """Inputs with named axes must agree wherever the loss pairs them up."""
    rows = [*range(row_axes)]
    axes = {
        "features": [*rows, "width"],
        "coef": ["classes", "width"],
        "target": rows if has_labels else [*rows, "classes"],
        "bias": ["classes"],
        "weight": ["classes"],
        "sample_weight": rows,
    }
    _alignment.check_axes(**{name: (value, axes[name]) for name, value in given.items()})
    for name in ("weight", "bias"):
        _alignment.check_class_order(given[name], name)


def _in_blocks(
    features: Any,
    coef: Array,
    bias: Array | None,
    target: Array,
    wrt: Collection[str],
    dtype: np.dtype,
    stored: np.dtype,
    settings: dict[str, Any],
) -> tuple[Any, LinearGradients]:
    """The loss and its gradients, computed in `dtype`. That of the features is `stored`."""
    rows = features.shape[:-1]
    gradients = totals = LinearGradients(
        features=np.zeros(features.shape, stored) if "features" in wrt else None,
        coef=np.zeros(coef.shape, dtype) if "coef" in wrt else None,
        bias=np.zeros(len(coef), dtype) if "bias" in wrt and bias is not None else None,
    )
    if isinstance(features, np.ndarray):
        layer = dense_layer(math.prod(rows), coef, bias, dtype)
    else:
        features, used = _linear_sparse.as_rows(features, dtype, keeps_columns="features" in wrt)
        layer = _linear_sparse.SparseLayer(coef if used is None else coef[:, used], bias, dtype)
        if used is not None and "coef" in wrt:
            totals = gradients._replace(coef=np.zeros(layer.coef.shape, dtype))
    blocked = BlockedLoss(layer, features, target, rows=rows, **settings)
    backward(layer, blocked.forward(with_gradient=bool(wrt)), totals)
    if totals is not gradients:
        gradients.coef[:, used] = totals.coef
    return blocked.loss[()], gradients


def _penalty(coef: Array, l2: float, dtype: np.dtype, gradient: Array | None) -> float:
    """l2 * sum(coef**2), in the call's precision. Its derivative is added to `gradient`."""
    kernel = kernels.squared_error if gradient is None else kernels.squared_error_and_grad
    # A divisor is quicker than a weight, but has a narrower range.
    weight, divisor = (None, 1 / l2) if 1e-200 < l2 < 1e200 else (l2, 1.0)
    total = 0.0
    for classes in class_slices(coef, dtype):
        operands = converted(coef[classes], dtype), 0.0
        term = pointwise_loss(kernel, operands, "mean", sample_weight=weight, divisor=divisor)
        if gradient is not None:
            term, slope = term
            gradient[classes] += slope
        total += float(term)
    return total


@np.errstate(all="ignore")
def _evaluate(
    features: Any,
    coef: ArrayLike,
    target: ArrayLike,
    bias: ArrayLike | None,
    l2: float,
    sample_weight: ArrayLike | None,
    options: Options,
    reduction: Reduction,
    wrt: Collection[str],
) -> tuple[Any, Any]:
    if not 0 <= l2 < math.inf:
        raise ValueError(f"l2 must be finite and not negative, not {l2}")
    is_sparse = type(features) is not np.ndarray and _arrays.library_of(features) == "scipy.sparse"
    x, w, b, y, dtype, stored, plain_size = linear_operands(
        _linear_sparse.stand_in(features) if is_sparse else features, coef, bias, target, options[1]
    )
    if is_sparse:
        x, plain_size = features, 0
        wrt = ("coef", "bias") if wrt is _EVERYTHING else wrt
    weighted = sample_weight is not None or options[0] is not None
    if weighted or x is not features or w is not coef or y is not target or b is not bias:
        given = {"features": features, "coef": coef, "target": target, "bias": bias}
        given |= {"weight": options[0], "sample_weight": sample_weight}
        _check_names(given, row_axes=x.ndim - 1, has_labels=y.ndim < x.ndim)
    if b is not None:
        b = converted(b, dtype)

    gradients: Sequence[Any]
    if weighted or not 0 < plain_size <= _linear_layer.SMALL_BLOCK_BYTES:
        settings = {"options": options, "reduction": reduction, "sample_weight": sample_weight}
        loss, gradients = making_room(_in_blocks, x, w, b, y, wrt, dtype, stored, settings)
    else:  # The inputs are one small block as they stand.
        layer = Layer(w, b, dtype, product_for(len(x), w))
        logits = layer.forward(x)
        loss = loss_of_logits(logits, y, options, reduction, wrt)
        gradients = layer.backward(x, logits, wrt) if wrt else (None, None, None)

    if l2:
        loss += _penalty(w, float(l2), dtype, gradients[1])
    if stored is not dtype:
        gradients = [
            each if each is None else each.astype(stored, copy=False) for each in gradients
        ]
    return loss, gradients


@documented()
def linear_cross_entropy(
    features: ArrayLike,
    coef: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    l2: float = 0.0,
    weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: Reduction = "mean",
) -> Result:
    """cross_entropy(features @ coef.T + bias, target) + l2 * sum(coef**2).

    The logits exist only a block of rows at a time, of at most 104 MiB. Rows that are ignored or
    of weight 0 are left out before the product.

    Parameters
    ----------
    features : array_like or scipy.sparse array
        The samples, of shape (..., width). Sparse features are never made dense.
    coef : array_like
        The coefficients, of shape (classes, width).
    target : array_like
        Labels of shape (...), or probabilities of shape (..., classes).
    bias : array_like
        The intercepts, of shape (classes,).
    l2 : float
        The strength of the penalty on `coef`. With `reduction="none"` each row's loss includes it.

    Returns
    -------
    loss : float64 or ndarray
        A scalar or, with `reduction="none"`, a loss for each row.

    Examples
    --------
    >>> print(f"{linear_cross_entropy([[1.0, 2.0]], [[0.0, 1.0], [2.0, 0.0]], [0]):.4f}")
    0.6931
    """
    options = (weight, ignore_index, label_smoothing, temperature)
    return _evaluate(features, coef, target, bias, l2, sample_weight, options, reduction, ())[0]


@documented(like=linear_cross_entropy)
def linear_cross_entropy_and_grad(
    features: ArrayLike,
    coef: ArrayLike,
    target: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    l2: float = 0.0,
    weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    temperature: float = 1.0,
    reduction: Reduction = "mean",
    wrt: Collection[str] = _EVERYTHING,
) -> tuple[Result, LinearGradients]:
    """`linear_cross_entropy`, and its gradients G @ coef, G.T @ features + 2 l2 coef and sum(G).

    G is the gradient of the cross-entropy with respect to the logits.

    Parameters
    ----------
    wrt : collection of str
        The arguments whose gradients are computed. The default leaves out sparse features, as
        their gradient is a dense array of their shape.

    Returns
    -------
    loss : float64 or ndarray
        As from `linear_cross_entropy`.
    gradients : LinearGradients
        The fields `features`, `coef` and `bias`. Those not in `wrt`, and that of an absent `bias`,
        are None. With `reduction="none"` they are the gradients of `reduction="sum"`.

    Examples
    --------
    >>> linear_cross_entropy_and_grad([[4.0]], [[0.0], [0.0]], [1], wrt=["coef"])[1].coef
    array([[ 2.],
           [-2.]])
    """
    if wrt is not _EVERYTHING:
        wrt = {wrt} if isinstance(wrt, str) else set(wrt)
        if not wrt.issubset(_EVERYTHING):
            raise ValueError(f"wrt may name only {_EVERYTHING}, not {wrt.difference(_EVERYTHING)}")
    options = (weight, ignore_index, label_smoothing, temperature)
    loss, gradients = _evaluate(
        features, coef, target, bias, l2, sample_weight, options, reduction, wrt
    )
    return loss, tuple.__new__(LinearGradients, gradients)  # twice as quick as the constructor
