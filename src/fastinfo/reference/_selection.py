"""Choosing classes, by sorting each row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastinfo import TopK
from fastinfo.reference._common import Floats, _floats
from fastinfo.reference._softmax import log_softmax, softmax


def _ranking(x: Floats, axis: int) -> Any:
    """The classes from best to worst: NaN first, and the lower index first on ties."""
    return np.lexsort((-x, ~np.isnan(x)), axis)


def top_k(logits: ArrayLike, k: int = 1, *, axis: int = -1, temperature: float = 1.0) -> TopK:
    """The k best classes, and their log softmax(logits/T)."""
    x = np.atleast_1d(_floats(logits))
    index = _ranking(x, axis).take(range(k), axis)
    log_p = log_softmax(x, axis, temperature=temperature)
    return TopK(index, np.take_along_axis(log_p, index, axis))


def _filtered(
    x: Floats,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
) -> Floats:
    """The distribution that `sample` draws from, along the last axis."""
    if top_k is not None and top_k < x.shape[-1]:
        x = np.where(x < np.sort(x)[..., -top_k, None], -np.inf, x)
    if top_p is not None and top_p < 1:
        ranking = _ranking(x, -1)
        ranked = np.take_along_axis(softmax(x, temperature=temperature), ranking, -1)
        enough = np.roll(ranked.cumsum(-1) >= top_p, 1, -1)  # among the classes ranked above
        enough[..., 0] = False
        x = np.where(np.take_along_axis(enough, ranking.argsort(-1), -1), -np.inf, x)
    if min_p is not None:
        p = softmax(x, temperature=temperature)
        x = np.where(p < min_p * p.max(-1, keepdims=True), -np.inf, x)
    return softmax(x, temperature=temperature)


def sample(
    logits: ArrayLike,
    *,
    axis: int = -1,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    rng: Any = None,
) -> Any:
    """The first class at which the filtered probabilities' running sum passes a uniform number.

    With `top_p`, fastinfo's own draws have this distribution but are not these draws.
    """
    x = np.moveaxis(np.atleast_1d(_floats(logits)), axis, -1)
    if x.shape[-1] == 0 or np.isnan(softmax(x)).any():
        raise ValueError("a row of logits defines no distribution")
    running = _filtered(x, temperature, top_k, top_p, min_p).cumsum(-1)
    uniform = np.random.default_rng(rng).random((*x.shape[:-1], 1))
    return (running <= uniform * running[..., -1:]).sum(-1, np.int64)
