"""``sklearn.metrics``' log loss and mutual information, with its signatures, rules and warnings.

scikit-learn itself is imported only for input that this module declines. Most of that is
invalid, so the error is scikit-learn's own, in type and wording. The warnings repeat its
wording too, because callers filter on it.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastinfo
from fastinfo import _arrays
from fastinfo._docs import documented
from fastinfo._label_columns import Labels, read_labels
from fastinfo._labels import entropies_of, informations_of

__all__ = ["log_loss", "mutual_info_score", "normalized_mutual_info_score"]

_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: math.sqrt(a * b),
    "min": min,
    "max": max,
}


@documented()
def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike | str = "deprecated",
) -> float:
    """The mean of -log(y_proba[i, y_true[i]]): ``sklearn.metrics.log_loss``.

    Parameters
    ----------
    y_true : array_like
        A label for each sample, or an indicator matrix. Masked labels are refused.
    y_proba : array_like
        Probabilities, with a column for each label in sorted order. A single column is that of the
        greater of two labels. They are clipped to [eps, 1 - eps] of their dtype, not renormalised.
    normalize : bool
        Whether to return the mean rather than the sum.
    sample_weight : array_like, optional
        A weight for each sample.
    labels : array_like, optional
        Every label, for when ``y_true`` lacks some.
    y_pred : array_like
        scikit-learn's former name for ``y_proba``.

    Returns
    -------
    float

    Examples
    --------
    >>> round(log_loss(["spam", "ham"], [[0.1, 0.9], [0.8, 0.2]]), 4)
    0.1643
    """
    if not (isinstance(y_pred, str) and y_pred == "deprecated"):
        if y_proba is not None:
            raise ValueError(
                "Cannot use both `y_pred` and `y_proba`. "
                "`y_pred` is deprecated, use `y_proba` instead."
            )
        message = "`y_pred` was renamed to `y_proba` in version 1.9 and will be removed in 1.11."
        warnings.warn(message, FutureWarning, stacklevel=2)
        y_proba = y_pred
    _refuse_masked(y_true=y_true, labels=labels)
    try:
        if not isinstance(normalize, bool | np.bool_):
            raise TypeError(f"normalize must be True or False, not {normalize!r}")
        proba = _probabilities(y_proba)
        weights = _weights(sample_weight, len(proba))
        rows, picked = _true_class_probabilities(_label_array(y_true), proba, labels)
    except TypeError, ValueError:
        from sklearn import metrics

        return metrics.log_loss(
            y_true, y_proba, normalize=normalize, sample_weight=sample_weight, labels=labels
        )

    eps = float(np.finfo(proba.dtype).eps)
    _warn_unless_normalised(proba, tolerance=math.sqrt(eps) + 1e-8)
    picked = picked.astype(np.promote_types(proba.dtype, np.float32), copy=False)
    losses = fastinfo.surprisal(picked.clip(eps, 1 - eps, out=picked), out=picked)
    if weights is None:
        total, count = losses.sum(dtype=np.float64), len(proba)
    else:
        total, count = (losses * weights[rows]).sum(), weights.sum()
    return float(total) / float(count) if normalize else float(total)


@documented()
def mutual_info_score(
    labels_true: ArrayLike | None, labels_pred: ArrayLike | None, *, contingency: Any = None
) -> float:
    """sum(p(a, b) log(p(a, b) / (p(a) p(b)))), in nats: ``sklearn.metrics.mutual_info_score``.

    Parameters
    ----------
    labels_true : array_like
        A label for each sample.
    labels_pred : array_like
        Another label for each sample.
    contingency : array_like or sparse matrix
        How many samples have each pair of labels. If it is given, the labels are not read.

    Returns
    -------
    float

    Examples
    --------
    >>> round(mutual_info_score([0, 0, 1, 1], ["b", "b", "a", "a"]), 4)
    0.6931
    """
    _refuse_masked(labels_true=labels_true, labels_pred=labels_pred)
    try:
        if contingency is None:
            return float(informations_of(*_clusterings(labels_true, labels_pred)))
        return _information_of_table(contingency)
    except TypeError, ValueError:
        from sklearn import metrics

        return metrics.mutual_info_score(labels_true, labels_pred, contingency=contingency)


@documented(like=mutual_info_score)
def normalized_mutual_info_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, average_method: str = "arithmetic"
) -> float:
    """Mutual information over a mean of the two entropies, as in ``sklearn.metrics``.

    It runs from 0 to 1, and is 1 if neither labelling splits the samples.

    Parameters
    ----------
    average_method : {"arithmetic", "geometric", "min", "max"}
        Which mean of the entropies to divide by.

    Examples
    --------
    >>> round(normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 2, 3]), 4)
    0.6667
    """
    _refuse_masked(labels_true=labels_true, labels_pred=labels_pred)
    try:
        average = _AVERAGES[average_method]
        true, predicted = _clusterings(labels_true, labels_pred)
    except KeyError, TypeError, ValueError:
        from sklearn import metrics

        return metrics.normalized_mutual_info_score(
            labels_true, labels_pred, average_method=average_method
        )
    entropies = float(entropies_of(true)), float(entropies_of(predicted))
    if 0 in entropies:
        return float(entropies == (0, 0))
    return min(float(informations_of(true, predicted)) / average(*entropies), 1.0)


def _clusterings(*pair: Any) -> tuple[Labels, Labels]:
    """Read two vectors of labels. As in scikit-learn, a list is what NumPy makes of it."""
    true, predicted = (
        read_labels(np.asarray(values) if isinstance(values, list | tuple) else values, "labels")
        for values in pair
    )
    if true.shape or predicted.shape or not 0 < true.samples == predicted.samples:
        raise ValueError("the labels must be two vectors of one length, and not empty")
    return true, predicted


def _information_of_table(contingency: Any) -> float:
    is_sparse = _arrays.library_of(contingency) == "scipy.sparse"
    table = contingency if is_sparse else np.asarray(contingency)
    if table.ndim != 2 or table.dtype.kind not in "biu":
        raise ValueError("contingency must be a matrix of integers")
    if math.isnan(information := fastinfo.mutual_information(table)):
        raise ValueError("contingency counts no samples")
    return float(information)


def _refuse_masked(**arguments: Any) -> None:
    """scikit-learn would count what lies under the mask, or fail without saying why."""
    for name, values in arguments.items():
        if isinstance(values, np.ma.MaskedArray) and values.mask.any():
            raise TypeError(f"{name} has masked entries: leave those out of every argument")


def _probabilities(y_proba: Any) -> np.ndarray:
    """Return a float matrix with a row for each sample."""
    proba = np.asarray(y_proba)
    if proba.dtype.kind not in "biufO" or proba.ndim not in (1, 2) or proba.size == 0:
        raise ValueError("y_proba must be a vector or matrix of real numbers, and not empty")
    if proba.dtype.char not in "efd":
        proba = proba.astype(np.float64)
    if not (proba.min() >= 0 and proba.max() <= 1):
        raise ValueError("y_proba must lie in [0, 1]")
    return proba.reshape(len(proba), -1)


def _weights(sample_weight: Any, samples: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight).astype(np.float64, casting="same_kind", copy=False)
    if weights.shape != (samples,) or not np.isfinite(weights).all() or not weights.any():
        raise ValueError("sample_weight must have a finite number for each sample, not all zero")
    return weights


def _label_array(y_true: Any) -> np.ndarray:
    array = np.asarray(y_true)
    if array.dtype.kind == "U" and array is not y_true:
        return np.asarray(y_true, object)  # or a NaN among strings would pass as the label "nan"
    return array


def _true_class_probabilities(
    y_true: np.ndarray, proba: np.ndarray, labels: Any
) -> tuple[Any, np.ndarray]:
    """Return the probability of every true class, as a new vector, after an index of its row."""
    samples, width = proba.shape
    if y_true.shape in ((samples,), (samples, 1)):
        columns = _columns(y_true.reshape(samples), labels, classes=max(width, 2))
        if width == 1:
            # |p - 1| for the lesser label and p for the greater, without a branch.
            picked = proba[:, 0] - (columns == 0)
            return ..., np.abs(picked, out=picked)
        if proba.flags.c_contiguous:  # one flat index is several times faster than a pair
            return ..., proba.take(np.arange(0, proba.size, width) + columns)
        return ..., proba[np.arange(samples), columns]
    if width == 1:
        proba = np.hstack([1 - proba, proba])
    if y_true.shape != proba.shape or labels is not None:
        raise ValueError("y_true must be a label for each sample, or an indicator matrix")
    is_true = y_true == 1
    if y_true.dtype.kind not in "biuf" or not (is_true | (y_true == 0)).all():
        raise ValueError("an indicator matrix must hold only 0 and 1")
    positions = np.flatnonzero(is_true)
    return positions // proba.shape[1], proba.take(positions)


def _columns(y_true: np.ndarray, labels: Any, classes: int) -> np.ndarray:
    """Return the rank of each sample's label among ``labels``, by default those that occur."""
    names, columns = _distinct(y_true)
    if labels is not None:
        given = np.asarray(labels)
        if given.ndim != 1:
            raise ValueError("labels must be a vector")
        occurring, (names, _) = names, _distinct(given)
        if not set(occurring) <= set(names) or len(names) != len(given):
            raise ValueError("labels must name every value of y_true, once")
        if occurring != names:
            columns = np.searchsorted(names, occurring).take(columns)
    if len(names) != classes:
        raise ValueError(f"found {len(names)} labels, but probabilities for {classes} classes")
    if labels is not None and names != given.tolist():
        message = (
            f"Labels passed were {labels}. But this function assumes labels are ordered "
            f"lexicographically. Pass the ordered labels={np.sort(given).tolist()} and ensure "
            "that the columns of y_prob correspond to this ordering."
        )
        warnings.warn(message, UserWarning, stacklevel=4)
    return columns


def _distinct(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the sorted distinct labels and each value's rank, without sorting the values."""
    if values.dtype.kind in "OUT":
        texts = values.tolist()
        names = sorted(set(texts))
        if not all(isinstance(name, str) for name in names):
            raise ValueError("labels of dtype object must be strings")
        ranks = {name: rank for rank, name in enumerate(names)}
        return names, np.fromiter(map(ranks.__getitem__, texts), np.intp, len(texts))
    if values.dtype.kind not in "biuf":
        raise ValueError(f"labels must be strings or whole numbers, not {values.dtype}")
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.intp, copy=False)
    if not np.can_cast(values.dtype, np.intp) and (whole != values).any():
        raise ValueError("labels must be whole numbers that fit an index")
    lowest = int(whole.min())
    if int(whole.max()) - lowest > len(whole):  # too sparse for a table
        distinct, inverse = np.unique(whole, return_inverse=True)
        return distinct.tolist(), inverse
    offsets = whole - lowest if lowest else whole
    occurs = np.bincount(offsets) > 0
    names = (np.flatnonzero(occurs) + lowest).tolist()
    return names, offsets if occurs.all() else (occurs.cumsum() - 1).take(offsets)


def _warn_unless_normalised(proba: np.ndarray, tolerance: float) -> None:
    if proba.shape[1] == 1:
        return
    # einsum adds short rows several times faster than sum does.
    totals = np.einsum("ij->i", proba, dtype=np.promote_types(proba.dtype, np.float32))
    if totals.min() < 1 - tolerance or totals.max() > 1 + tolerance:
        message = "The y_prob values do not sum to one. Make sure to pass probabilities."
        warnings.warn(message, UserWarning, stacklevel=3)
