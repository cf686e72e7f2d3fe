"""``scipy.special``'s softmax, log_softmax and logsumexp."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

import fastinfo
from fastinfo import _engine
from fastinfo._docs import documented
from fastinfo.compat.scipy._inputs import Axis, common_float, peer, real_array


@documented()
def softmax(x: ArrayLike, axis: Axis = None) -> Any:
    """exp(x) / sum(exp(x)): ``scipy.special.softmax``.

    Parameters
    ----------
    x : array_like
        Real logits.
    axis : int, tuple of int or None
        The axes to normalise over. The default, None, means the whole array.

    Returns
    -------
    ndarray
        Probabilities, in the shape of ``x``.

    Examples
    --------
    >>> softmax([[0.0, 0.0], [0.0, 0.0]]).tolist()
    [[0.25, 0.25], [0.25, 0.25]]
    """
    array = real_array(x)
    if array is None:
        return peer("special").softmax(x, axis)
    return _normalise(array, axis, log=False)


@documented(like=softmax)
def log_softmax(x: ArrayLike, axis: Axis = None) -> Any:
    """x - log(sum(exp(x))): ``scipy.special.log_softmax``.

    Returns
    -------
    ndarray
        Log-probabilities, in the shape of ``x``.

    Examples
    --------
    >>> log_softmax([0.0, -40.0]).round(20).tolist()
    [-4.25e-18, -40.0]
    """
    array = real_array(x)
    if array is None:
        return peer("special").log_softmax(x, axis)
    return _normalise(array, axis, log=True)


def _normalise(x: np.ndarray, axis: Axis, log: bool) -> Any:
    if x.dtype.kind == "b":
        raise TypeError("softmax and log_softmax do not take booleans; cast them to a float")
    if isinstance(axis, list):
        raise TypeError("axis must be an integer, a tuple of integers or None, not a list")
    if x.dtype.kind in "iu" and x.itemsize < 4:  # like np.exp, use the least float that holds them
        x = x.astype(np.promote_types(x.dtype, np.float16))
    result = (fastinfo.log_softmax if log else fastinfo.softmax)(x, axis)
    if x.ndim == 0:
        result = np.asarray(result)
    if _has_nan(_first_along(result, axis)):
        # A row without a finite total is all NaN, so its first entry gives it away. SciPy has
        # -inf beside a +inf in log_softmax, and NumPy's "invalid value" warning for inf - inf.
        total = fastinfo.logsumexp(x, axis, keepdims=True)
        np.subtract(x if log else total, total, out=result, where=np.isinf(total))
    return result if result.ndim else result[()]


def _has_nan(array: np.ndarray) -> bool:
    """argmax stops at a NaN, and on a few values costs a fraction of ``isnan(array).any()``."""
    return array.size > 0 and math.isnan(array.item(array.argmax()))


def _first_along(array: np.ndarray, axis: Axis) -> np.ndarray:
    """Return a view of the first entry of every row. Like SciPy, refuse empty rows."""
    if axis is None or array.ndim == 0:
        axes = tuple(range(array.ndim))
    else:
        axes = normalize_axis_tuple(axis, array.ndim)
    index: list[Any] = [slice(None)] * array.ndim
    for reduced in axes:
        if array.shape[reduced] == 0:
            raise ValueError(f"cannot normalise over axis {reduced}, which is empty")
        index[reduced] = 0
    return array[(*index, ...)]


@documented()
def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b exp(a))): ``scipy.special.logsumexp``.

    Parameters
    ----------
    a : array_like
        The logarithms of the terms.
    axis : int, tuple of int or None
        The axes to sum over. The default, None, means the whole array.
    b : array_like, optional
        Weights, broadcast against ``a``. A weight of 0 hides its term, even a NaN.
    return_sign : bool
        Also return the sum's sign. Without it, a negative sum gives NaN.

    Returns
    -------
    ndarray or scalar, or a pair of them
        The logarithm; with ``return_sign``, that of the sum's magnitude, and then its sign.

    Examples
    --------
    >>> float(logsumexp([1000.0, 1000.0], b=0.5))
    1000.0
    """
    logs = real_array(a)
    weights = None if b is None else real_array(b)
    if logs is None or (weights is None and b is not None):
        return peer("special").logsumexp(a, axis, b, keepdims, return_sign)
    logs = np.atleast_1d(logs)
    if weights is None and not return_sign:
        result = fastinfo.logsumexp(logs, axis, keepdims=keepdims)
        return result.astype(common_float(logs), copy=False)

    dtype = common_float(logs) if b is None else common_float(a, b)
    working = np.promote_types(dtype, np.float32)
    terms = logs.astype(working, copy=False), np.asarray(1 if b is None else weights, working)
    result, sign = _engine.run(
        _engine.kernels.weighted_logsumexp, terms, axis, names=("a", "b"), keepdims=keepdims
    )
    if not return_sign:
        return np.where(sign < 0, np.nan, result).astype(dtype, copy=False)[()]
    if not all(term.size for term in terms):
        sign = sign - 1  # SciPy gives an empty sum the sign -1, not 0
    return result.astype(dtype, copy=False), sign.astype(dtype, copy=False)
