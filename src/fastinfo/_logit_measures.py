"""Information measures of softmax(logits / temperature), computed without forming it."""

from typing import NamedTuple

import numpy as np

from fastinfo._docs import documented
from fastinfo._engine import kernels, run
from fastinfo._losses import cross_entropy, require_same_shape
from fastinfo._types import ArrayLike, Axis, Indices, MaybeNone, Result

__all__ = [
    "TokenStats",
    "entropy_from_logits",
    "js_from_logits",
    "kl_from_logits",
    "perplexity",
    "token_stats",
]


@documented()
def entropy_from_logits(
    x: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    base: float | None = None,
    keepdims: bool = False,
) -> Result:
    """The entropy -Σ p log p of p = softmax(x / T) along `axis`.

    Parameters
    ----------
    x : array_like
        Logits or log-probabilities. A logit of -inf masks its class.

    Returns
    -------
    ndarray or scalar
        One value for each row. A row that is all masked, or holds +inf or NaN, gives NaN.

    Examples
    --------
    >>> print(entropy_from_logits([5.0, 5.0, -np.inf], base=2))
    1.0
    """
    return run(
        kernels.entropy_from_logits, (x,), axis, temperature=temperature, base=base,
        keepdims=keepdims,
    )  # fmt: skip


@documented(like=entropy_from_logits)
def kl_from_logits(
    p_logits: ArrayLike,
    q_logits: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    base: float | None = None,
    keepdims: bool = False,
) -> Result:
    """KL(p ‖ q) = Σ p log(p / q), for p = softmax(p_logits / T) and q = softmax(q_logits / T).

    It is never negative, and stays accurate for near-equal rows.

    Parameters
    ----------
    p_logits : array_like
        Logits or log-probabilities. A logit of -inf masks its class.
    q_logits : array_like
        Likewise, over the same classes. The other axes broadcast against those of `p_logits`. A
        scalar stands for the uniform distribution.

    Examples
    --------
    >>> print(f"{kl_from_logits([0.0, 0.0], [0.0, 1e-9]):.4g}")
    1.25e-19
    """
    return run(
        kernels.kl_from_logits, (q_logits, p_logits), axis, names=("q_logits", "p_logits"),
        temperature=temperature, base=base, keepdims=keepdims,
    )  # fmt: skip


@documented(like=kl_from_logits)
def js_from_logits(
    p_logits: ArrayLike,
    q_logits: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    beta: float = 0.5,
    base: float | None = None,
    keepdims: bool = False,
) -> Result:
    """The Jensen-Shannon divergence β KL(p ‖ m) + (1 - β) KL(q ‖ m), for m = β p + (1 - β) q.

    Here p = softmax(p_logits / T) and q = softmax(q_logits / T).

    Parameters
    ----------
    beta : float
        β, the share of p in the mixture, strictly between 0 and 1.

    Examples
    --------
    >>> print(f"{js_from_logits([0.0, -900.0], [-900.0, 0.0], base=2):.4f}")
    1.0000
    """
    return run(
        kernels.js_from_logits, (q_logits, p_logits), axis, names=("q_logits", "p_logits"),
        temperature=temperature, beta=beta, base=base, keepdims=keepdims,
    )  # fmt: skip


@documented()
def perplexity(
    logits: ArrayLike, target: ArrayLike, *, axis: int = -1, ignore_index: int = -100
) -> np.float64:
    """exp of the mean `cross_entropy` over the positions that are not ignored.

    Parameters
    ----------
    logits : array_like
        Scores for each class. A logit of -inf masks its class.
    target : array_like
        Labels, in the logits' shape without `axis`.
    axis : int
        The class axis.

    Returns
    -------
    np.float64
        The number of equally likely classes that would give the same loss.

    Examples
    --------
    >>> print(f"{perplexity([[0.0] * 6], [2]):.4f}")
    6.0000
    """
    loss = cross_entropy(logits, target, axis=axis, ignore_index=ignore_index)
    return np.float64(np.inf if loss > _LARGEST_LOG else np.exp(loss))


_LARGEST_LOG = 709.782712893384  # of a float64; np.exp warns beyond it


class TokenStats(NamedTuple):
    """One value per position; ignored positions hold 0, 0, -1 and 0."""

    log_prob: Result  # of the target
    entropy: Result
    argmax: Indices  # the first on ties
    kl: Result | MaybeNone  # KL(reference ‖ logits), or None without a reference


@documented(like=perplexity)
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
    """log p[target], H(p), argmax p and KL(reference ‖ p) at each position, from one pass.

    Here p = softmax(logits / T), and the reference is tempered likewise.

    Parameters
    ----------
    reference : array_like
        Another model's logits for the same positions.

    Returns
    -------
    TokenStats
        A named tuple of `log_prob`, `entropy`, `argmax` (the first on ties) and `kl`, each in the
        shape of `target`. Ignored positions hold 0, 0, -1 and 0. Without a reference `kl` is None.

    Examples
    --------
    >>> token_stats([[0.0, 1.0], [3.0, 3.0]], [-100, 1], base=2)
    TokenStats(log_prob=array([ 0., -1.]), entropy=array([0., 1.]), argmax=array([-1,  0]), kl=None)
    """
    if target is None:  # the engine would take this for a kernel that needs no labels
        raise TypeError("target must hold labels, not be None")
    if reference is not None:
        require_same_shape(logits, reference, names=("logits", "reference"))
    found = run(
        kernels.token_stats if reference is None else kernels.token_stats_and_kl,
        (logits,) if reference is None else (logits, reference),
        axis, names=("logits", "reference"), labels=target, ignore_index=ignore_index,
        temperature=temperature, base=base,
    )  # fmt: skip
    return TokenStats(found[0], found[1], found[-1], None if reference is None else found[2])
