"""Measures, each defined once on log-probabilities. Counts enter as the logits log(count)."""

import numpy as np
from numpy.typing import ArrayLike

from fastinfo import EnsembleUncertainty
from fastinfo.reference._common import Axis, Floats, _floats, _quiet, _times
from fastinfo.reference._softmax import log_softmax, logsumexp


def _in_base(nats: Floats, base: float | None) -> Floats:
    return (nats if base is None else nats / np.log(nats.dtype.type(base)))[()]


def _total(terms: Floats, axis: Axis, base: float | None, keepdims: bool) -> Floats:
    total = terms.sum(axis, keepdims=keepdims)
    # An empty axis holds no distribution.
    return _in_base(total if terms.size else total * np.nan, base)


def _cross_entropy_terms(log_p: Floats, log_q: Floats) -> Floats:
    """-p log q. A p that merely underflows is not a zero."""
    impossible = np.isfinite(log_p) & np.isneginf(log_q)
    return np.where(impossible, np.inf, _times(np.exp(log_p), -log_q))


def _kl_terms(log_p: Floats, log_q: Floats) -> Floats:
    """p log(p/q) - p + q: these sum to KL, and none is negative, so nothing cancels."""
    p, q, gap = np.exp(log_p), np.exp(log_q), log_q - log_p
    terms = np.where(abs(gap) < 1, p * (np.expm1(gap) - gap), q - p - p * gap)
    return np.where(np.isneginf(log_p), q, np.where(np.isneginf(gap), np.inf, terms))


def _log_mixture(log_members: Floats) -> Floats:
    """log of the mean probability over the first axis."""
    top = log_members.max(0, initial=-np.inf)
    mean_shortfall = np.expm1(log_members - top).sum(0) / len(log_members)
    return np.where(np.isneginf(top), top, top + np.log1p(mean_shortfall))


def _log_softmax_pair(p: ArrayLike, q: ArrayLike, axis: Axis, temperature: float = 1.0) -> Floats:
    pair = np.broadcast_arrays(_floats(p), _floats(q))
    for given in filter(np.ndim, (p, q)):  # a scalar stands for the uniform distribution
        own = np.array(given, ndmin=pair[0].ndim).shape
        axes = range(len(own)) if axis is None else np.atleast_1d(axis)
        if any(own[a] < pair[0].shape[a] for a in axes):
            raise ValueError("a class axis of length 1 does not broadcast")
    return np.stack([log_softmax(x, axis, temperature=temperature) for x in pair])


@_quiet
def _log_counts(p: ArrayLike, pseudocount: float) -> Floats:
    if np.any(_floats(p) < 0):
        raise ValueError("negative probability; for logits use the _from_logits function")
    return np.log(_floats(p) + pseudocount)


@_quiet
def entropy_from_logits(
    x: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    base: float | None = None,
    keepdims: bool = False,
) -> Floats:
    """H(softmax(x/T))."""
    log_p = log_softmax(x, axis, temperature=temperature)
    return _total(_cross_entropy_terms(log_p, log_p), axis, base, keepdims)


@_quiet
def kl_from_logits(
    p_logits: ArrayLike,
    q_logits: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    base: float | None = None,
    keepdims: bool = False,
) -> Floats:
    """KL(softmax(p_logits/T) ‖ softmax(q_logits/T))."""
    log_p, log_q = _log_softmax_pair(p_logits, q_logits, axis, temperature)
    return _total(_kl_terms(log_p, log_q), axis, base, keepdims)


@_quiet
def js_from_logits(
    p_logits: ArrayLike,
    q_logits: ArrayLike,
    axis: Axis = -1,
    *,
    temperature: float = 1.0,
    beta: float = 0.5,
    base: float | None = None,
    keepdims: bool = False,
) -> Floats:
    """β KL(p ‖ m) + (1 - β) KL(q ‖ m), where m = β p + (1 - β) q, p and q being softmaxes."""
    log_p, log_q = pair = _log_softmax_pair(p_logits, q_logits, axis, temperature)
    share = pair.dtype.type(beta)
    top, top_share = np.maximum(log_p, log_q), np.where(log_p > log_q, share, 1 - share)
    other_share, gap = np.where(log_p > log_q, 1 - share, share), -abs(log_p - log_q)
    shortfall = other_share * np.expm1(gap)  # m / exp(top) - 1, which keeps near-equal rows exact
    log_ratio = np.where(
        shortfall > -0.5, np.log1p(shortfall), np.log(top_share + other_share * np.exp(gap))
    )
    p_terms, q_terms = _kl_terms(pair, np.where(np.isneginf(top), top, top + log_ratio))
    return _total(share * p_terms + (1 - share) * q_terms, axis, base, keepdims)


@_quiet
def surprisal(p: ArrayLike, *, base: float | None = None) -> Floats:
    """-log p."""
    return _in_base(0.0 - _log_counts(p, 0.0), base)


def entropy(
    p: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Floats:
    """-sum p log p."""
    return entropy_from_logits(_log_counts(p, pseudocount), axis, base=base, keepdims=keepdims)


def kl_divergence(
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Floats:
    """sum p log(p/q)."""
    log_p, log_q = _log_counts(p, pseudocount), _log_counts(q, pseudocount)
    return kl_from_logits(log_p, log_q, axis, base=base, keepdims=keepdims)


def js_divergence(
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Floats:
    """(KL(p ‖ m) + KL(q ‖ m)) / 2, where m = (p + q) / 2."""
    log_p, log_q = _log_counts(p, pseudocount), _log_counts(q, pseudocount)
    return js_from_logits(log_p, log_q, axis, base=base, keepdims=keepdims)


@_quiet
def cross_entropy_from_probs(
    p: ArrayLike,
    q: ArrayLike,
    axis: Axis = -1,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    keepdims: bool = False,
) -> Floats:
    """-sum p log q."""
    pair = _log_softmax_pair(_log_counts(p, pseudocount), _log_counts(q, pseudocount), axis)
    return _total(_cross_entropy_terms(*pair), axis, base, keepdims)


@_quiet
def mutual_information(
    joint: ArrayLike, *, base: float | None = None, pseudocount: float = 0.0, keepdims: bool = False
) -> Floats:
    """KL(joint ‖ product of its marginals), for tables on the last two axes."""
    log_joint = log_softmax(_log_counts(joint, pseudocount), (-2, -1))
    rows = log_softmax(logsumexp(log_joint, -1, keepdims=True), -2)
    columns = log_softmax(logsumexp(log_joint, -2, keepdims=True), -1)
    return _total(_kl_terms(log_joint, rows + columns), (-2, -1), base, keepdims)


def pairwise_kl(
    p: ArrayLike, q: ArrayLike | None = None, *, base: float | None = None, pseudocount: float = 0.0
) -> Floats:
    """result[i, j] = KL(p[i] ‖ q[j])."""
    columns = p if q is None else q
    return kl_divergence(_floats(p)[:, None], columns, base=base, pseudocount=pseudocount)


def pairwise_js(
    p: ArrayLike, q: ArrayLike | None = None, *, base: float | None = None, pseudocount: float = 0.0
) -> Floats:
    """result[i, j] = JS(p[i], q[j])."""
    columns = p if q is None else q
    return js_divergence(_floats(p)[:, None], columns, base=base, pseudocount=pseudocount)


@_quiet
def ensemble_uncertainty(
    logits: ArrayLike,
    *,
    member_axis: int = 0,
    axis: int = -1,
    base: float | None = None,
    keepdims: bool = False,
) -> EnsembleUncertainty:
    """H(mean p), mean H(p), and their difference, which is mean KL(p ‖ mean p)."""
    members = np.moveaxis(log_softmax(logits, axis), member_axis, 0)
    mixture = _log_mixture(members)
    parts = (
        _cross_entropy_terms(members, mixture),
        _cross_entropy_terms(members, members),
        _kl_terms(members, mixture),
    )
    return EnsembleUncertainty(
        *(
            _total(
                np.moveaxis(terms, 0, member_axis) / len(members),
                (member_axis, axis),
                base,
                keepdims,
            )
            for terms in parts
        )
    )
