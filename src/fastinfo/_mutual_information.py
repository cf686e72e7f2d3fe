"""Mutual information of contingency tables."""

from fastinfo._docs import documented
from fastinfo._engine import kernels, run_on_stack
from fastinfo._types import ArrayLike, Result

__all__ = ["mutual_information"]


@documented()
def mutual_information(
    joint: ArrayLike, *, base: float | None = None, pseudocount: float = 0.0, keepdims: bool = False
) -> Result:
    """KL(joint ‖ the product of its marginals), for tables on the last two axes.

    It is never negative, and stays accurate for tables that are nearly independent.

    Parameters
    ----------
    joint : array_like of shape (..., m, n)
        Tables of probabilities or counts, which are normalised. None may be negative.

    Returns
    -------
    ndarray or scalar
        One value for each table. A table that is all zero, or holds inf or NaN, gives NaN.

    Examples
    --------
    >>> print(f"{mutual_information([[5, 0], [0, 5]], base=2):.4f}")
    1.0000
    """
    return run_on_stack(
        kernels.mutual_information, joint, -2, -1, names=("joint",), base=base,
        pseudocount=pseudocount, keepdims=keepdims,
    )  # fmt: skip
