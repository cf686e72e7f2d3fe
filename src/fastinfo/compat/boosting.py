"""Softmax and logistic objectives for XGBoost and LightGBM, as a base for objectives of one's own.

They grow the same models as the built-in objectives, and no faster. Each function takes both
forms in which these libraries call it: ``(scores, dataset)`` from ``train`` and ``cv``, and
``(labels, scores, sample_weight)`` from the scikit-learn estimators. Neither library is imported.
"""

from typing import Any

import numpy as np

import fastinfo
from fastinfo._docs import documented

__all__ = [
    "lightgbm_logistic_objective",
    "lightgbm_softmax_metric",
    "lightgbm_softmax_objective",
    "xgboost_logistic_objective",
    "xgboost_softmax_metric",
    "xgboost_softmax_objective",
]

GradientAndHessian = tuple[np.ndarray, np.ndarray]

# XGBoost raises its Hessians to this, so that a leaf of confident rows never divides by zero.
_XGBOOST_HESSIAN_FLOOR = 1e-16


@documented()
def xgboost_softmax_objective(
    first: Any, second: Any, sample_weight: Any = None
) -> GradientAndHessian:
    """XGBoost's ``multi:softprob``: gradient p - y and Hessian 2 p (1 - p), at least 1e-16.

    Parameters
    ----------
    first : array_like
        The raw scores, from ``train`` and ``cv``; or the labels, from an estimator.
    second : data set or array_like
        The library's data set, which has the labels and weights; or the raw scores.
    sample_weight : array_like
        A weight for each sample, from an estimator.

    Returns
    -------
    gradient, hessian : ndarray
        In the shape of the scores, times the sample weights.

    Examples
    --------
    >>> xgboost_softmax_objective([1], [[0.0, 0.0]])
    (array([[ 0.5, -0.5]]), array([[0.5, 0.5]]))
    """
    scores, labels, weights = _softmax_inputs(first, second, sample_weight)
    gradient, hessian = fastinfo.cross_entropy_grad_hess(
        scores, labels, sample_weight=weights, hess_scale=2.0
    )
    return gradient, np.maximum(hessian, _XGBOOST_HESSIAN_FLOOR, out=hessian)


@documented(like=xgboost_softmax_objective)
def lightgbm_softmax_objective(
    first: Any, second: Any, sample_weight: Any = None
) -> GradientAndHessian:
    """LightGBM's ``multiclass``: gradient p - y and Hessian p (1 - p) K / (K - 1) for K classes.

    Examples
    --------
    >>> lightgbm_softmax_objective([1], [[0.0, 0.0]])
    (array([[ 0.5, -0.5]]), array([[0.5, 0.5]]))
    """
    scores, labels, weights = _softmax_inputs(first, second, sample_weight)
    classes = scores.shape[1]
    return fastinfo.cross_entropy_grad_hess(
        scores, labels, sample_weight=weights, hess_scale=classes / (classes - 1)
    )


@documented(like=xgboost_softmax_objective)
def xgboost_logistic_objective(
    first: Any, second: Any, sample_weight: Any = None
) -> GradientAndHessian:
    """XGBoost's ``binary:logistic``: gradient p - y and Hessian p (1 - p), at least 1e-16.

    Examples
    --------
    >>> xgboost_logistic_objective([1, 0], [0.0, -800.0])[1]
    array([2.5e-01, 1.0e-16])
    """
    scores, labels, weights = _logistic_inputs(first, second, sample_weight)
    gradient, hessian = fastinfo.binary_cross_entropy_grad_hess(
        scores, labels, sample_weight=weights
    )
    # Unlike in its softmax, XGBoost applies this floor before the weights.
    floor = _XGBOOST_HESSIAN_FLOOR * (1 if weights is None else weights)
    return gradient, np.maximum(hessian, floor, out=hessian)


@documented(like=xgboost_softmax_objective)
def lightgbm_logistic_objective(
    first: Any, second: Any, sample_weight: Any = None
) -> GradientAndHessian:
    """LightGBM's ``binary`` and ``cross_entropy``: gradient p - y and Hessian p (1 - p).

    Examples
    --------
    >>> lightgbm_logistic_objective([1], [0.0])
    (array([-0.5]), array([0.25]))
    """
    scores, labels, weights = _logistic_inputs(first, second, sample_weight)
    return fastinfo.binary_cross_entropy_grad_hess(scores, labels, sample_weight=weights)


@documented(like=xgboost_softmax_objective)
def xgboost_softmax_metric(
    first: Any, second: Any, sample_weight: Any = None
) -> tuple[str, float] | float:
    """XGBoost's ``mlogloss``: the mean of -log softmax(scores)[label].

    XGBoost passes raw scores only if the objective is a function. Otherwise it passes
    probabilities, so rows that lie in [0, 1] and all sum to 1 are refused.

    Returns
    -------
    tuple or float
        ``("softmax_loss", loss)`` for a data set; the loss alone for the estimators.

    Examples
    --------
    >>> round(xgboost_softmax_metric([1], [[0.0, 0.0]]), 4)
    0.6931
    """
    scores, labels, weights = _softmax_inputs(first, second, sample_weight)
    # Raw scores start at `base_score`, so that they can lie in [0, 1] for some rounds.
    if _within_0_and_1(scores) and np.allclose(scores.sum(axis=1), 1, rtol=0, atol=1e-5):
        raise _not_raw_scores("mlogloss")
    loss = float(fastinfo.cross_entropy(scores, labels, sample_weight=weights))
    return ("softmax_loss", loss) if _is_dataset(second) else loss


@documented(like=xgboost_softmax_objective)
def lightgbm_softmax_metric(
    first: Any, second: Any, sample_weight: Any = None
) -> tuple[str, float, bool]:
    """LightGBM's ``multi_logloss``: the mean of -log softmax(scores)[label].

    LightGBM passes raw scores only if the objective is a function. They start at 0 and spread
    to both sides of it, so scores that all lie in [0, 1] are refused as probabilities.

    Returns
    -------
    tuple
        ``("softmax_loss", loss, False)``, the last for "higher is not better".

    Examples
    --------
    >>> lightgbm_softmax_metric([1], [[0.0, 0.0]])
    ('softmax_loss', 0.693..., False)
    """
    scores, labels, weights = _softmax_inputs(first, second, sample_weight)
    if _within_0_and_1(scores) and scores.any():  # `multiclassova`'s rows do not sum to 1
        raise _not_raw_scores("multi_logloss")
    loss = float(fastinfo.cross_entropy(scores, labels, sample_weight=weights))
    return "softmax_loss", loss, False


def _within_0_and_1(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 1)


def _not_raw_scores(built_in: str) -> ValueError:
    return ValueError(
        "this metric needs raw scores, but these look like the probabilities that a built-in "
        f"objective passes: give the objective as a function, or use the metric {built_in!r}"
    )


def _is_dataset(value: Any) -> bool:
    return hasattr(value, "get_label")


def _inputs(first: Any, second: Any, sample_weight: Any) -> tuple[np.ndarray, Any, Any]:
    """Return (scores, labels, weights or None) from either form of call."""
    if not _is_dataset(second):
        return np.asarray(second), first, sample_weight
    weights = second.get_weight()  # if there are none: None in LightGBM, empty in XGBoost
    return first, second.get_label(), weights if weights is not None and len(weights) else None


def _softmax_inputs(first: Any, second: Any, sample_weight: Any) -> tuple[np.ndarray, Any, Any]:
    scores, labels, weights = _inputs(first, second, sample_weight)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise ValueError(
            f"softmax needs raw scores of shape (samples, classes), not {scores.shape}: give the "
            "objective as a function and set num_class, or use the logistic objective"
        )
    return scores, labels, weights


def _logistic_inputs(first: Any, second: Any, sample_weight: Any) -> tuple[np.ndarray, Any, Any]:
    scores, labels, weights = _inputs(first, second, sample_weight)
    labels = np.asarray(labels)
    if labels.size != scores.size:
        raise ValueError(
            f"got {labels.size} labels for scores of shape {scores.shape}: with a score for "
            "each class, use the softmax objective"
        )
    if not _within_0_and_1(labels):
        raise ValueError("the logistic loss needs labels in [0, 1]")
    if weights is not None:
        weights = np.reshape(weights, (-1, 1)) if scores.ndim == 2 else np.asarray(weights)
    # XGBoost flattens the labels of a model with several outputs.
    return scores, labels.reshape(scores.shape), weights
