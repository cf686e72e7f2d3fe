"""``scipy.stats.entropy`` and ``scipy.spatial.distance.jensenshannon``."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

import fastinfo
from fastinfo._docs import documented
from fastinfo.compat.scipy._inputs import Axis, common_float, mask_of, peer, real_array

_NAN_POLICIES = ("propagate", "omit", "raise")


@documented()
def entropy(
    pk: ArrayLike,
    qk: ArrayLike | None = None,
    base: float | None = None,
    axis: Axis = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    """-sum(p log p), or with ``qk`` the divergence sum(p log(p / q)): ``scipy.stats.entropy``.

    Parameters
    ----------
    pk : array_like
        Probabilities or counts, which are normalised. Masked entries are dropped. A missing
        value, such as ``pandas.NA``, counts as NaN.
    qk : array_like
        Likewise. The two are broadcast first, and what is dropped from one is dropped from both.
    axis : int, tuple of int or None
        The axes of a distribution; None means all.
    nan_policy : {"propagate", "omit", "raise"}
        Whether a NaN gives NaN, is dropped from both inputs, or is a ValueError.

    Returns
    -------
    ndarray or scalar
        One value for each distribution.

    Examples
    --------
    >>> round(float(entropy([9, 1], base=2)), 3)
    0.469
    """
    inputs = [pk] if qk is None else [pk, qk]
    arrays = [array for array in map(real_array, inputs) if array is not None]
    if len(arrays) < len(inputs):
        return peer("stats").entropy(pk, qk, base, axis, nan_policy=nan_policy, keepdims=keepdims)
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or `None`.")
    if nan_policy not in _NAN_POLICIES:
        raise ValueError(f"nan_policy must be one of {_NAN_POLICIES}, not {nan_policy!r}")

    masks = [mask_of(values) for values in inputs]
    dropped = [mask for mask in masks if mask is not None]
    if nan_policy != "propagate":
        dropped += _nans_to_omit(arrays, masks, nan_policy)
    aligned = _broadcast(arrays + dropped, flatten=axis is None)
    arrays, dropped = aligned[: len(arrays)], aligned[len(arrays) :]
    if dropped:
        # A probability of zero adds nothing to the total or to the measure.
        unwanted: Any = np.logical_or.reduce(dropped)
        arrays = [np.where(unwanted, array.dtype.type(0), array) for array in arrays]

    if qk is None:
        result = _measure(fastinfo.entropy, arrays, axis, keepdims, if_mixed_signs=-np.inf)
    else:
        result = _measure(fastinfo.kl_divergence, arrays, axis, keepdims, if_mixed_signs=np.inf)
    if dropped:
        result = np.where(unwanted.all(axis, keepdims=keepdims), 0, result)
    if base is not None:
        result = result / math.log(base)
    dtype = np.promote_types(common_float(*inputs), np.float32)
    return result.astype(dtype, copy=False)[()]


def _nans_to_omit(
    arrays: Sequence[np.ndarray], masks: Sequence[np.ndarray | None], nan_policy: str
) -> list[np.ndarray]:
    """Return the NaN positions of each array that has some outside its mask."""
    positions = (
        np.isnan(array) if mask is None else np.isnan(array) & ~mask
        for array, mask in zip(arrays, masks, strict=True)
    )
    found = [nans for nans in positions if nans.any()]
    if found and nan_policy == "raise":
        raise ValueError("The input contains nan values")
    return found


def _broadcast(arrays: Sequence[Any], flatten: bool) -> list[np.ndarray]:
    """Give the arrays one shape of at least one dimension."""
    if arrays[0].ndim and all(array.shape == arrays[0].shape for array in arrays):
        return list(arrays)
    if flatten:  # SciPy's axis=None pairs the entries in C order, whatever the shapes.
        ndim = max(array.ndim for array in arrays)
        arrays = [array.reshape((1,) * (ndim - 1) + (array.size,)) for array in arrays]
    try:
        return list(np.broadcast_arrays(*map(np.atleast_1d, arrays)))
    except ValueError as error:
        raise ValueError("Array shapes are incompatible for broadcasting.") from error


@documented(like=entropy)
def jensenshannon(
    p: ArrayLike,
    q: ArrayLike,
    base: float | None = None,
    *,
    axis: Axis = 0,
    keepdims: bool = False,
) -> Any:
    """sqrt((KL(p ‖ m) + KL(q ‖ m)) / 2), m = (p + q) / 2: ``scipy.spatial.distance``'s function.

    Parameters
    ----------
    p : array_like
        Probabilities or counts, which are normalised.
    q : array_like
        Likewise. The two are broadcast afterwards.

    Returns
    -------
    ndarray or scalar
        The distance, which is the square root of `fastinfo.js_divergence`.

    Examples
    --------
    >>> round(float(jensenshannon([1, 0], [0, 1], base=2)), 12)
    1.0
    """
    left, right = real_array(p), real_array(q)
    if left is None or right is None or not _rows_match(left, right, axis):
        return peer("spatial.distance").jensenshannon(p, q, base, axis=axis, keepdims=keepdims)
    result = _measure(fastinfo.js_divergence, [left, right], axis, keepdims, if_mixed_signs=np.inf)
    if base is not None:
        result = result / float(np.log(base))
    return np.sqrt(result)


def _rows_match(p: np.ndarray, q: np.ndarray, axis: Axis) -> bool:
    """Whether normalising before broadcasting, as SciPy does, is the same as normalising after.

    If not, SciPy sums over rows that are not distributions.
    """
    if p.shape == q.shape:
        return True
    shape = np.broadcast_shapes(p.shape, q.shape)

    def reduced_lengths(lengths: tuple[int, ...]) -> dict[int, int]:
        ndim = len(lengths)
        axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
        return {each - ndim: lengths[each] for each in axes if lengths[each] != 1}

    if p.ndim == 0 or q.ndim == 0:
        return math.prod(shape) == 1
    return reduced_lengths(p.shape) == reduced_lengths(q.shape) == reduced_lengths(shape)


def _measure(
    function: Callable[..., Any],
    arrays: Sequence[np.ndarray],
    axis: Axis,
    keepdims: bool,
    if_mixed_signs: float,
) -> Any:
    """Apply one of our measures with SciPy's answers for empty rows and negative entries."""
    try:
        result = function(*arrays, axis, keepdims=keepdims)
    except ValueError:
        if not any((array < 0).any() for array in arrays):
            raise
        # SciPy divides by the total first, so a row that is all negative acts as positive.
        with np.errstate(invalid="ignore"):
            shares = np.broadcast_arrays(*(x / x.sum(axis, keepdims=True) for x in arrays))
        result = function(*np.abs(shares), axis, keepdims=keepdims)
        lower: Any = np.min(shares, axis=0)
        lowest = lower.min(axis, keepdims=keepdims)  # NaN if any share is
        return np.where(lowest < 0, if_mixed_signs, result)[()]
    return result if all(array.size for array in arrays) else np.zeros_like(result)[()]
