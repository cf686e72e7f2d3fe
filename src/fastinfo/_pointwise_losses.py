"""Losses with one prediction per element. A loss's docstring serves its `_and_grad` twin too."""

from fastinfo._docs import documented
from fastinfo._engine import kernels, pointwise_loss
from fastinfo._gradient_twin import gradient_twin
from fastinfo._types import Array, ArrayLike, Out, Reduction, Result

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_and_grad", "binary_cross_entropy_grad_hess",
    "gaussian_nll", "gaussian_nll_and_grad",
    "squared_error", "squared_error_and_grad",
]  # fmt: skip


@documented()
def squared_error(
    prediction: ArrayLike, target: ArrayLike, *,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean", out: Out = None,
) -> Result:  # fmt: skip
    """(prediction - target)² for each element.

    Parameters
    ----------
    prediction : array_like
        The predicted values.
    target : array_like
        The true values, in the same shape, or one value for all.
    out : ndarray or CPU tensor
        Receives the gradient if one is returned. Otherwise it receives the losses, and needs
        ``reduction="none"``. It must have their shape and dtype, and may be an input.

    Returns
    -------
    np.float64 or ndarray
        The mean or the sum or, with ``reduction="none"``, the loss of each element.

    Examples
    --------
    >>> print(squared_error([1.0, 4.0], 2.0), squared_error_and_grad([1.0, 4.0], 2.0)[1])
    2.5 [-1.  2.]
    """
    return pointwise_loss(
        kernels.squared_error, (prediction, target), reduction, sample_weight=sample_weight,
        out=out,
    )  # fmt: skip


@documented(like=squared_error)
def gaussian_nll(
    mean: ArrayLike, target: ArrayLike, variance: ArrayLike = 1.0, *,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean", out: Out = None,
) -> Result:  # fmt: skip
    """((mean - target)² / variance + log(2π variance)) / 2: minus the normal log density.

    Parameters
    ----------
    mean : array_like
        The predicted means.
    variance : array_like
        The predicted variances, which must be positive. They broadcast to the shape of `mean`.

    Examples
    --------
    >>> print(gaussian_nll(0.0, 0.0).round(4), gaussian_nll_and_grad([3.0], [1.0], 4.0)[1])
    0.9189 [0.5]
    """
    return pointwise_loss(
        kernels.gaussian_nll, (mean, target, variance), reduction,
        names=("mean", "target", "variance"), sample_weight=sample_weight, out=out,
        kernel_checks_third=True,
    )  # fmt: skip


@documented(like=squared_error)
def binary_cross_entropy(
    logits: ArrayLike, target: ArrayLike, *, sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, reduction: Reduction = "mean", out: Out = None,
) -> Result:  # fmt: skip
    """-pos_weight · y log sigmoid(x) - (1 - y) log sigmoid(-x), for logits x and targets y.

    Parameters
    ----------
    logits : array_like
        The log-odds of the positive class.
    target : array_like
        Labels or probabilities from 0 to 1, in the same shape, or one value for all.
    pos_weight : array_like
        Multiplies the positive class's term, and broadcasts to the logits' shape.

    Examples
    --------
    >>> print(binary_cross_entropy([0.0, np.inf], [1, 1], reduction="sum").round(4))
    0.6931
    >>> binary_cross_entropy_and_grad([0.0, 0.0], [1, 0])[1]
    array([-0.25,  0.25])
    """
    return pointwise_loss(
        kernels.binary_cross_entropy, (logits, target), reduction, names=("logits", "target"),
        sample_weight=sample_weight, pos_weight=pos_weight, out=out, target_range=(0.0, 1.0),
    )  # fmt: skip


squared_error_and_grad = gradient_twin(squared_error)
gaussian_nll_and_grad = gradient_twin(gaussian_nll)
binary_cross_entropy_and_grad = gradient_twin(binary_cross_entropy)


@documented(like=binary_cross_entropy)
def binary_cross_entropy_grad_hess(
    logits: ArrayLike, target: ArrayLike, *, sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, hess_scale: float = 1.0,
    out: tuple[Out, Out] | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The gradient m p - pos_weight · y and Hessian m p (1 - p) of `binary_cross_entropy`.

    Here p is sigmoid(logits), y is the target, and m = pos_weight · y + 1 - y, which is 1 without
    `pos_weight`. Gradient boosting needs these two.

    Parameters
    ----------
    out : pair of ndarrays or CPU tensors
        Receive the gradient and the Hessian, and must have their shape and dtype.

    Returns
    -------
    grad, hess : ndarray
        In the logits' shape, multiplied by `sample_weight` and not averaged.

    Examples
    --------
    >>> binary_cross_entropy_grad_hess([0.0], [1])
    (array([-0.5]), array([0.25]))
    """
    return pointwise_loss(
        kernels.binary_cross_entropy_grad_hess, (logits, target), "none",
        names=("logits", "target"), sample_weight=sample_weight, pos_weight=pos_weight,
        hess_scale=hess_scale, out=out, target_range=(0.0, 1.0),
    )  # fmt: skip
