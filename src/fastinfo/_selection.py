"""Choosing classes from logits: the likeliest, or one at random."""

from typing import Any, NamedTuple

import numpy as np

from fastinfo._docs import documented
from fastinfo._engine import run_sample, run_top_k
from fastinfo._softmax import logsumexp
from fastinfo._types import Array, ArrayLike, Indices

__all__ = ["TopK", "sample", "top_k"]


class TopK(NamedTuple):
    """Each row's likeliest classes, best first."""

    index: Indices  # type: ignore[assignment]  # it hides the method tuple.index
    log_prob: Array


@documented()
def top_k(logits: ArrayLike, k: int = 1, *, axis: int = -1, temperature: float = 1.0) -> TopK:
    """The k classes with the greatest log softmax(logits / T), without sorting the row.

    The best comes first, and of classes that tie, the lower index. NaN counts as the greatest
    value, as in `numpy.argmax`.

    Parameters
    ----------
    logits : array_like
        Scores for each class. A logit of -inf masks its class, which then ranks last.
    k : int
        How many classes to return, from 1 to all.
    axis : int
        The class axis.

    Returns
    -------
    TopK
        A named tuple of `index` and `log_prob`, each with k along `axis`. `log_prob` is that of
        the whole row's softmax. It is NaN for a row that is all masked, or holds +inf or NaN.

    Examples
    --------
    >>> index, log_prob = top_k(np.log([0.2, 0.5, 0.1, 0.2]), 2)
    >>> print(index, np.exp(log_prob))
    [1 0] [0.5 0.2]
    """
    return TopK._make(run_top_k(logits, k, axis, temperature=temperature))


@documented(like=top_k)
def sample(
    logits: ArrayLike,
    *,
    axis: int = -1,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    rng: Any = None,
) -> Indices:
    """Draw one class for each row from softmax(logits / T), after the filters that are given.

    As in transformers, the filters apply in the order top-k, top-p, min-p, each to the
    distribution that the one before leaves. The likeliest class always stays.

    Parameters
    ----------
    logits : array_like
        Scores for each class. A logit of -inf masks its class, which is then never drawn.
    top_k : int
        Keep the `top_k` likeliest classes, and any that tie with the last of them.
    top_p : float
        Keep the fewest likeliest classes whose probabilities sum to at least `top_p`. Of classes
        that tie, the lower index is kept first.
    min_p : float
        Keep the classes that are at least `min_p` times as likely as the likeliest.
    rng : int, numpy.random.Generator, or whatever else `numpy.random.default_rng` takes
        The source of chance, of which each row uses one number. A seed gives the same draws for
        any number of threads. Pass a Generator to go on with new draws in each call.

    Returns
    -------
    ndarray or scalar of int64
        One class for each row.

    Raises
    ------
    ValueError
        If a row defines no distribution: it is all masked, or holds +inf or NaN.

    Examples
    --------
    >>> drawn = sample(np.log([[0.2, 0.5, 0.3]] * 1000), top_p=0.7, rng=0)
    >>> np.unique(drawn)
    array([1, 2])
    """
    drawn = run_sample(
        logits, axis, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p, rng=rng
    )
    if drawn is None:
        raise _no_distribution(logits, axis)
    return drawn


def _no_distribution(logits: ArrayLike, axis: int) -> ValueError:
    totals = np.atleast_1d(logsumexp(logits, axis))
    row = tuple(np.argwhere(~np.isfinite(totals))[0].tolist())
    fault = "is all -inf" if totals[row] < 0 else "holds +inf" if totals[row] > 0 else "holds NaN"
    return ValueError(
        f"row {row[0] if len(row) == 1 else row} of logits {fault}, so it defines no distribution"
    )
