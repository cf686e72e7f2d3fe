"""Matrices of divergences between two sets of distributions."""

from fastinfo._docs import documented
from fastinfo._engine import kernels, run_pairwise
from fastinfo._kl_product import fill_by_product
from fastinfo._types import Array, ArrayLike

__all__ = ["pairwise_js", "pairwise_kl"]


@documented()
def pairwise_kl(
    p: ArrayLike, q: ArrayLike | None = None, *, base: float | None = None, pseudocount: float = 0.0
) -> Array:
    """The matrix of KL(p[i] ‖ q[j]), each as accurate as `kl_divergence`.

    Parameters
    ----------
    p : array_like of shape (m, classes)
        Rows of probabilities or counts, which are normalised. None may be negative.
    q : array_like of shape (n, classes)
        Likewise. The default is `p`.

    Returns
    -------
    ndarray of shape (m, n)
        One divergence for each pair of rows.

    Examples
    --------
    >>> pairwise_kl([[1, 0], [1, 1]], base=2)
    array([[ 0.,  1.],
           [inf,  0.]])
    """
    return run_pairwise(
        kernels.pairwise_kl, kernels.kl_divergence, p, q, base=base, pseudocount=pseudocount,
        by_product=fill_by_product,
    )  # fmt: skip


@documented(like=pairwise_kl)
def pairwise_js(
    p: ArrayLike, q: ArrayLike | None = None, *, base: float | None = None, pseudocount: float = 0.0
) -> Array:
    """The matrix of JS(p[i], q[j]), each as accurate as `js_divergence`.

    These are divergences. Their square roots are the Jensen-Shannon distances.

    Examples
    --------
    >>> pairwise_js([[1, 0], [0, 1]], base=2).round(4)
    array([[0., 1.],
           [1., 0.]])
    """
    return run_pairwise(
        kernels.pairwise_js, kernels.js_divergence, p, q, base=base, pseudocount=pseudocount
    )
