"""Information measures of probabilities or counts."""

from fastinfo import _sparse
from fastinfo._arrays import library_of
from fastinfo._docs import documented
from fastinfo._engine import ELEMENTWISE, kernels, run
from fastinfo._types import ArrayLike, Axis, Out, Result

__all__ = ["cross_entropy_from_probs", "entropy", "js_divergence", "kl_divergence", "surprisal"]


@documented()
def surprisal(p: ArrayLike, *, base: float | None = None, out: Out = None) -> Result:
    """-log p for each element.

    Parameters
    ----------
    p : array_like
        Probabilities, which are taken as they are and not normalised.

    Returns
    -------
    ndarray or scalar
        In the shape of `p`.

    Examples
    --------
    >>> surprisal([1.0, 0.25, 0.0], base=2)
    array([ 0.,  2., inf])
    """
    return run(kernels.surprisal, (p,), ELEMENTWISE, names=("p",), base=base, out=out)


@documented()
def entropy(
    p: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Result:
    """The Shannon entropy -Σ p log p along `axis`, where 0 log 0 is 0.

    Unlike SciPy's function it takes one distribution. For two, use `kl_divergence`. It
    takes counts, which may be a scipy.sparse array. For a column of labels, use
    `entropy_from_labels`.

    Parameters
    ----------
    p : array_like
        Probabilities or counts, which are normalised along `axis`. None may be negative.

    Returns
    -------
    ndarray or scalar
        One value for each row. A row that is all zero, or holds inf or NaN, gives NaN.

    Examples
    --------
    >>> print(entropy([7, 7], base=2))
    1.0
    """
    try:
        return run(
            kernels.entropy, (p,), axis, names=("p",), base=base, pseudocount=pseudocount,
            keepdims=keepdims,
        )  # fmt: skip
    except TypeError:  # Asking first whether p is sparse would slow small calls by a twentieth.
        if library_of(p) != "scipy.sparse":
            raise
    return _sparse.entropy(p, axis, base, pseudocount, keepdims)


@documented(like=entropy)
def kl_divergence(
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Result:
    """KL(p ‖ q) = Σ p log(p / q) along `axis`.

    It is never negative, stays accurate for near-equal rows, and is inf if q is 0 where p is not.

    Parameters
    ----------
    q : array_like
        Likewise, over the same classes. The other axes broadcast against those of `p`. A scalar
        stands for the uniform distribution.

    Examples
    --------
    >>> print(f"{kl_divergence([1, 0], [1, 3], base=2):.4f}")
    2.0000
    """
    return run(
        kernels.kl_divergence, (p, q), axis, names=("p", "q"), base=base, pseudocount=pseudocount,
        keepdims=keepdims,
    )  # fmt: skip


@documented(like=kl_divergence)
def js_divergence(
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Result:
    """The Jensen-Shannon divergence (KL(p ‖ m) + KL(q ‖ m)) / 2, where m = (p + q) / 2.

    Its square root is the Jensen-Shannon distance, which SciPy's `jensenshannon` returns.

    Examples
    --------
    >>> print(f"{js_divergence([1, 0], [0, 1], base=2):.4f}")
    1.0000
    """
    return run(
        kernels.js_divergence, (p, q), axis, names=("p", "q"), base=base, pseudocount=pseudocount,
        keepdims=keepdims,
    )  # fmt: skip


@documented(like=kl_divergence)
def cross_entropy_from_probs(
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Result:
    """H(p, q) = -Σ p log q along `axis`.

    Examples
    --------
    >>> print(f"{cross_entropy_from_probs([1, 0, 0], [0.7, 0.2, 0.1]):.4f}")
    0.3567
    """
    return run(
        kernels.cross_entropy_from_probs, (p, q), axis, names=("p", "q"), base=base,
        pseudocount=pseudocount, keepdims=keepdims,
    )  # fmt: skip
