"""The measures in PyTorch's own operations, for other devices, transforms and second derivatives.

Each takes its logits in the order that its kernel does, and returns a tuple. Masked classes and
masked rows have finite gradients here too.
"""

import math

import torch
from torch import Tensor

_LOG_OF_ZERO = -1e4  # Its exponential is 0 in every dtype, and products with it stay finite.


def _log_softmax(logits: Tensor, dim: int, mask: Tensor | None, temperature: float) -> Tensor:
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if mask is not None:
        logits = logits.where(mask.unsqueeze(dim), 0)
    return (logits / temperature).log_softmax(dim)


def _sum(terms: Tensor, dim: int, mask: Tensor | None) -> Tensor:
    return terms.sum(dim) if mask is None else terms.sum(dim).where(mask, 0)


def _entropy_terms(log_p: Tensor) -> Tensor:
    return -log_p.exp() * log_p.clamp(min=_LOG_OF_ZERO)


def entropy(
    x: Tensor, *, dim: int, temperature: float, mask: Tensor | None = None
) -> tuple[Tensor]:
    return (_sum(_entropy_terms(_log_softmax(x, dim, mask, temperature)), dim, mask),)


def kl(
    q_logits: Tensor,
    p_logits: Tensor,
    *,
    dim: int,
    temperature: float,
    mask: Tensor | None = None,
) -> tuple[Tensor]:
    log_q = _log_softmax(q_logits, dim, mask, temperature)
    log_p = _log_softmax(p_logits, dim, mask, temperature)
    p = log_p.exp()
    vanishes = (p == 0) & ~log_q.isnan()
    return (_sum(p * (log_p - log_q).masked_fill(vanishes, 0), dim, mask),)


def js(
    q_logits: Tensor,
    p_logits: Tensor,
    *,
    dim: int,
    temperature: float,
    beta: float,
    mask: Tensor | None = None,
) -> tuple[Tensor]:
    log_q = _log_softmax(q_logits, dim, mask, temperature).clamp(min=_LOG_OF_ZERO)
    log_p = _log_softmax(p_logits, dim, mask, temperature).clamp(min=_LOG_OF_ZERO)
    # logaddexp would do, but its second derivative is NaN where the two are far apart.
    parts = torch.stack([log_p + math.log(beta), log_q + math.log1p(-beta)])
    log_m = parts.logsumexp(0)
    terms = beta * log_p.exp() * (log_p - log_m) + (1 - beta) * log_q.exp() * (log_q - log_m)
    return (_sum(terms, dim, mask),)


def token_stats(
    logits: Tensor, *, dim: int, temperature: float, labels: Tensor, ignore_index: int
) -> tuple[Tensor, Tensor, Tensor]:
    mask = labels.long() != ignore_index
    labels = labels.long().where(mask, 0)
    log_p = _log_softmax(logits, dim, mask, temperature)
    return (
        _sum(log_p.gather(dim, labels.unsqueeze(dim)), dim, mask),
        _sum(_entropy_terms(log_p), dim, mask),
        logits.argmax(dim).where(mask, -1),
    )


def logsumexp(x: Tensor, *, dim: tuple[int, ...]) -> tuple[Tensor]:
    return (x.to(torch.promote_types(x.dtype, torch.float32)).logsumexp(dim),)
