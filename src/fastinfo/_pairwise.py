"""Matrices of divergences between two sets of distributions."""

from typing import Any

from fastinfo._arrays import check_labels_agree
from fastinfo._docs import documented
from fastinfo._engine import run_pairwise
from fastinfo._kl_product import fill_by_product
from fastinfo._types import Array, ArrayLike

__all__ = ["pairwise_js", "pairwise_kl"]


def _check_classes_agree(p: Any, q: Any) -> None:
    """Two DataFrames must have the same columns; their rows have nothing to do with each other."""
    if hasattr(p, "columns") and hasattr(q, "columns"):
        check_labels_agree(p.dtypes, q.dtypes)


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
    _check_classes_agree(p, q)
    return run_pairwise("pairwise_kl", "kl_divergence", p, q, base, pseudocount, fill_by_product)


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
    _check_classes_agree(p, q)
    return run_pairwise("pairwise_js", "js_divergence", p, q, base, pseudocount)
