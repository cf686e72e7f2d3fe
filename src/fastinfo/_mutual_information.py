"""Mutual information of contingency tables."""

from typing import Never

from numpy import ndarray

from fastinfo import _sparse
from fastinfo._arrays import library_of
from fastinfo._docs import documented
from fastinfo._engine import kernels, run_on_stack
from fastinfo._types import ArrayLike, Result

__all__ = ["mutual_information"]


@documented()
def mutual_information(
    joint: ArrayLike,
    *_columns: Never,  # only so that the error can say where two columns go
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Result:
    """KL(joint ‖ the product of its marginals), for tables on the last two axes.

    It is never negative, and stays accurate for tables that are nearly independent. For two
    columns of labels, use `mutual_information_from_labels`.

    Parameters
    ----------
    joint : array_like of shape (..., m, n)
        Tables of probabilities or counts, which are normalised. None may be negative. A single
        table may be a scipy.sparse array.

    Returns
    -------
    ndarray or scalar
        One value for each table. A table that is all zero, or holds inf or NaN, gives NaN.

    Examples
    --------
    >>> print(f"{mutual_information([[5, 0], [0, 5]], base=2):.4f}")
    1.0000
    """
    if _columns:
        raise TypeError(
            "mutual_information takes one table of counts; "
            "for two columns of labels use mutual_information_from_labels(x, y)"
        )
    if type(joint) is not ndarray and library_of(joint) == "scipy.sparse":
        return _sparse.mutual_information(joint, base, pseudocount, keepdims)
    return run_on_stack(
        kernels.mutual_information, joint, -2, -1, names=("joint",), base=base,
        pseudocount=pseudocount, keepdims=keepdims,
    )  # fmt: skip
