"""How unsure an ensemble is, and how much of that is its members' disagreement."""

from typing import NamedTuple

from fastinfo._docs import documented
from fastinfo._engine import kernels, run_on_stack
from fastinfo._types import ArrayLike, Result

__all__ = ["EnsembleUncertainty", "ensemble_uncertainty"]


class EnsembleUncertainty(NamedTuple):
    """One value per row; total = expected + disagreement."""

    total: Result  # H(mean p)
    expected: Result  # mean H(p)
    disagreement: Result  # mean KL(p ‖ mean p)


@documented()
def ensemble_uncertainty(
    logits: ArrayLike,
    *,
    member_axis: int = 0,
    axis: int = -1,
    base: float | None = None,
    keepdims: bool = False,
) -> EnsembleUncertainty:
    """H(mean p) = mean H(p) + mean KL(p ‖ mean p), over members that predict p = softmax(logits).

    The last term is the mutual information between member and class. It is never negative, stays
    accurate when the members nearly agree, and is exactly 0 when they are identical.

    Parameters
    ----------
    logits : array_like
        Each member's scores for each class. A logit of -inf masks its class.
    member_axis : int
        The axis along which the members lie.
    axis : int
        The class axis.

    Returns
    -------
    EnsembleUncertainty
        A named tuple of the three terms, `total`, `expected` and `disagreement`, each in the
        logits' shape without the two axes.

    Examples
    --------
    >>> print(ensemble_uncertainty([[0.0, -900.0], [-900.0, 0.0]], base=2).disagreement.round(4))
    1.0
    """
    terms = run_on_stack(
        kernels.ensemble_uncertainty, logits, member_axis, axis, names=("logits",), base=base,
        keepdims=keepdims,
    )  # fmt: skip
    return EnsembleUncertainty._make(terms)
