"""From scores to probabilities."""

from fastinfo._docs import documented
from fastinfo._engine import ELEMENTWISE, kernels, run
from fastinfo._types import Array, ArrayLike, Axis, Out, Result

__all__ = ["log_sigmoid", "log_softmax", "logsumexp", "sigmoid", "softmax", "softmax_and_logsumexp"]


@documented()
def softmax(
    x: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    where: ArrayLike | None = None,
    out: Out = None,
) -> Array:
    """exp(x / T) / Σ exp(x / T) along `axis`.

    Parameters
    ----------
    x : array_like
        Logits. A logit of -inf masks its class.

    Returns
    -------
    ndarray
        Probabilities, in the shape of `x`. Masked classes get exactly 0. A row that is all
        masked, or holds +inf or NaN, gives NaN.

    Examples
    --------
    >>> softmax([0.0, 0.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    return run(kernels.softmax, (x,), axis, temperature=temperature, where=where, out=out)


@documented(like=softmax)
def log_softmax(
    x: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    where: ArrayLike | None = None,
    out: Out = None,
) -> Array:
    """x / T - log Σ exp(x / T) along `axis`: the logarithm of `softmax`.

    It is accurate for very likely and very unlikely classes alike.

    Returns
    -------
    ndarray
        Log-probabilities, in the shape of `x`. Masked classes get -inf. A row that is all
        masked, or holds +inf or NaN, gives NaN.

    Examples
    --------
    >>> print(f"{log_softmax([50.0, 0.0])[0]:.4g}")
    -1.929e-22
    """
    return run(kernels.log_softmax, (x,), axis, temperature=temperature, where=where, out=out)


@documented(like=softmax)
def logsumexp(
    x: ArrayLike, axis: Axis = -1, *, where: ArrayLike | None = None, keepdims: bool = False
) -> Result:
    """log Σ exp(x) along `axis`, without overflow.

    Returns
    -------
    ndarray or scalar
        One value for each row. It is -inf for a row that is empty or all masked.

    Examples
    --------
    >>> print(f"{logsumexp([1000.0, 1000.0]):.4f}")
    1000.6931
    """
    return run(kernels.logsumexp, (x,), axis, where=where, keepdims=keepdims)


@documented(like=softmax)
def softmax_and_logsumexp(
    x: ArrayLike, axis: Axis = -1, *, keepdims: bool = False, out: Out = None
) -> tuple[Array, Result]:
    """exp(x) / Σ exp(x) and log Σ exp(x) from one pass, as in the E step of a mixture model.

    Returns
    -------
    probabilities : ndarray
        What `softmax` gives.
    log_total : ndarray or scalar
        What `logsumexp` gives.

    Examples
    --------
    >>> responsibilities, log_likelihood = softmax_and_logsumexp([-3.0, -3.0])
    >>> print(responsibilities, f"{log_likelihood:.4f}")
    [0.5 0.5] -2.3069
    """
    return run(kernels.softmax_and_logsumexp, (x,), axis, keepdims=keepdims, out=out)


@documented()
def sigmoid(x: ArrayLike, *, out: Out = None) -> Result:
    """1 / (1 + exp(-x)) for each element, accurate in both tails.

    Parameters
    ----------
    x : array_like
        Log-odds.

    Returns
    -------
    ndarray or scalar
        Probabilities, in the shape of `x`.

    Examples
    --------
    >>> sigmoid([0.0, np.inf])
    array([0.5, 1. ])
    """
    return run(kernels.sigmoid, (x,), ELEMENTWISE, out=out)


@documented(like=sigmoid)
def log_sigmoid(x: ArrayLike, *, out: Out = None) -> Result:
    """-log(1 + exp(-x)) for each element, accurate in both tails.

    Returns
    -------
    ndarray or scalar
        Log-probabilities, in the shape of `x`.

    Examples
    --------
    >>> print(log_sigmoid(-1000.0))
    -1000.0
    """
    return run(kernels.log_sigmoid, (x,), ELEMENTWISE, out=out)
