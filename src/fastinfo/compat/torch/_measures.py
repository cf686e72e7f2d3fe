"""Measures of logits, with autograd: entropy, divergences, token statistics and logsumexp."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fastinfo._docs import documented
from fastinfo._engine import kernels
from fastinfo.compat.torch import _formulas
from fastinfo.compat.torch._bridge import must_hand_over, view
from fastinfo.compat.torch._measure_node import Measure, evaluate

pytorch_logsumexp = torch.logsumexp  # This is bound now, because users assign ours over it.

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
# Up to this many elements, PyTorch's two passes take less time than a graph node in Python.
_SMALL_LOGSUMEXP = 4096

_ENTROPY = Measure(_formulas.entropy, kernels.entropy_from_logits, (kernels.entropy_backward,))
_KL = Measure(
    _formulas.kl, kernels.kl_from_logits, (kernels.kl_backward_for_q, kernels.kl_backward_for_p)
)
_JS = Measure(
    _formulas.js, kernels.js_from_logits, (kernels.js_backward_for_q, kernels.js_backward_for_p)
)
_TOKEN_STATS = Measure(_formulas.token_stats, kernels.token_stats, (kernels.token_stats_backward,))
_LOGSUMEXP = Measure(_formulas.logsumexp, kernels.logsumexp, (kernels.logsumexp_backward,))


class TokenStats(NamedTuple):
    """What `token_stats` finds for each token."""

    log_prob: Tensor
    entropy: Tensor
    argmax: Tensor


def _describe(value: Any) -> str:
    return f"a tensor of {value.dtype}" if isinstance(value, Tensor) else type(value).__name__


def _check_logits(name: str, logits: Any) -> None:
    if not isinstance(logits, Tensor) or logits.dtype not in _FLOATS:
        raise TypeError(f"{name} must be a tensor of floats, not {_describe(logits)}")
    if logits.ndim == 0:
        raise ValueError(f"{name} needs a class axis, but has no dimensions")


def _check_temperature(temperature: Any) -> None:
    if isinstance(temperature, Tensor):
        raise TypeError("temperature must be a number: to learn it, divide the logits by it")
    if not 0 < temperature < math.inf:
        raise ValueError(f"temperature must be positive and finite, not {temperature}")


def _class_axis(dim: int, ndim: int) -> int:
    if not -ndim <= operator.index(dim) < ndim:
        raise IndexError(f"dim {dim} is out of range for logits with {ndim} dimensions")
    return operator.index(dim) % ndim


def _checked_mask(mask: Any, shape: Sequence[int], dim: int) -> Tensor | None:
    if mask is None:
        return None
    if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
        raise TypeError(f"mask must be a tensor of torch.bool, not {_describe(mask)}")
    rows = (*shape[:dim], *shape[dim + 1 :])
    if tuple(mask.shape) != rows:
        raise ValueError(f"mask must have the rows' shape {rows}, not {tuple(mask.shape)}")
    return mask


def _broadcast_pair(p_logits: Tensor, q_logits: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The two with one shape, q first as the kernels take them. Only rows may be repeated."""
    _check_logits("p_logits", p_logits)
    _check_logits("q_logits", q_logits)
    if p_logits.shape == q_logits.shape:
        return q_logits, p_logits
    ndim = max(p_logits.ndim, q_logits.ndim)
    axis = _class_axis(dim, ndim)
    p_shape, q_shape = [(1,) * (ndim - each.ndim) + each.shape for each in (p_logits, q_logits)]
    for i in range(ndim):
        if p_shape[i] != q_shape[i] and (i == axis or 1 not in (p_shape[i], q_shape[i])):
            raise ValueError(
                f"p_logits of shape {tuple(p_logits.shape)} and q_logits of shape "
                f"{tuple(q_logits.shape)} must have the same classes, and rows that broadcast"
            )
    q_logits, p_logits = torch.broadcast_tensors(q_logits, p_logits)
    return q_logits, p_logits


def _measure_rows(
    measure: Measure, logits: tuple[Tensor, ...], dim: int, mask: Any, **options: float
) -> Tensor:
    _check_temperature(options["temperature"])
    dim = _class_axis(dim, logits[0].ndim)
    mask = _checked_mask(mask, logits[0].shape, dim)
    if is_dynamo_compiling() or must_hand_over(*logits, mask):
        return measure.formula(*logits, dim=dim, mask=mask, **options)[0]
    return evaluate(measure, logits, dim, mask, **options)[0]


@documented()
def entropy_from_logits(
    x: Tensor, dim: int = -1, *, temperature: float = 1.0, mask: Tensor | None = None
) -> Tensor:
    """-sum(p log p) for p = softmax(x / T), in nats.

    Parameters
    ----------
    x : Tensor
        The logits. A class whose logit is -inf has probability 0.
    dim : int
        The class axis.
    mask : Tensor of bool
        In the rows' shape. A row where it is False is skipped, and its value and gradient are 0.

    Returns
    -------
    Tensor
        One value for each row, in float64 if an input is, and otherwise in float32.

    Examples
    --------
    >>> entropy_from_logits(torch.zeros(2, 2), mask=torch.tensor([True, False]))
    tensor([0.6931, 0.0000])
    """
    _check_logits("x", x)
    return _measure_rows(_ENTROPY, (x,), dim, mask, temperature=temperature)


@documented(like=entropy_from_logits)
def kl_from_logits(
    p_logits: Tensor,
    q_logits: Tensor,
    dim: int = -1,
    *,
    temperature: float = 1.0,
    mask: Tensor | None = None,
) -> Tensor:
    """KL(p || q) = sum(p log(p / q)) for the softmaxes of the two logits over T, in nats.

    Both arguments are differentiable. Forward KL is `kl_from_logits(teacher, student)`, and
    reverse KL is `kl_from_logits(student, teacher)`. The result is not multiplied by T².

    Parameters
    ----------
    p_logits : Tensor
        The logits of p. A class whose logit is -inf has probability 0.
    q_logits : Tensor
        The logits of q. The two broadcast together, except along the class axis.

    Examples
    --------
    >>> kl_from_logits(torch.tensor([0.0, -torch.inf]), torch.tensor([1.0, 1.0]))
    tensor(0.6931)
    """
    logits = _broadcast_pair(p_logits, q_logits, dim)
    return _measure_rows(_KL, logits, dim, mask, temperature=temperature)


@documented(like=kl_from_logits)
def js_from_logits(
    p_logits: Tensor,
    q_logits: Tensor,
    dim: int = -1,
    *,
    temperature: float = 1.0,
    mask: Tensor | None = None,
    beta: float = 0.5,
) -> Tensor:
    """beta KL(p || m) + (1 - beta) KL(q || m), where m = beta p + (1 - beta) q, in nats.

    p and q are the softmaxes of the two logits over T. Both arguments are differentiable.

    Parameters
    ----------
    beta : float
        p's share of the mixture, strictly between 0 and 1.

    Examples
    --------
    >>> js_from_logits(torch.tensor([0.0, -torch.inf]), torch.tensor([-torch.inf, 0.0]))
    tensor(0.6931)
    """
    if isinstance(beta, Tensor):
        raise TypeError("beta must be a number, not a tensor")
    if not 0 < beta < 1:
        raise ValueError(f"beta must be strictly between 0 and 1, not {beta}: see kl_from_logits")
    logits = _broadcast_pair(p_logits, q_logits, dim)
    return _measure_rows(_JS, logits, dim, mask, temperature=temperature, beta=beta)


@documented()
def token_stats(
    logits: Tensor, target: Tensor, *, temperature: float = 1.0, ignore_index: int = -100
) -> TokenStats:
    """log p[target], the entropy of p and its likeliest class, for p = softmax(logits / T).

    Parameters
    ----------
    logits : Tensor
        The classes lie along the last axis.
    target : Tensor of ints
        One class for each row, in the logits' shape without the last axis.

    Returns
    -------
    TokenStats
        `log_prob` and `entropy`, which are differentiable and in float32 unless the logits are
        float64, and `argmax`. An ignored row has 0, 0 and -1.

    Examples
    --------
    >>> token_stats(torch.zeros(2, 2), torch.tensor([1, -100])).log_prob
    tensor([-0.6931,  0.0000])
    """
    _check_logits("logits", logits)
    _check_temperature(temperature)
    if not isinstance(target, Tensor) or target.is_floating_point() or target.is_complex():
        raise TypeError(f"target must be a tensor of integers, not {_describe(target)}")
    if target.shape != logits.shape[:-1]:
        raise ValueError(
            f"target must have the shape {tuple(logits.shape[:-1])} of the logits without their "
            f"last axis, not {tuple(target.shape)}"
        )
    options: dict[str, Any] = {"temperature": temperature, "ignore_index": ignore_index}
    if is_dynamo_compiling() or must_hand_over(logits, target):
        return TokenStats(*_formulas.token_stats(logits, dim=-1, labels=target, **options))
    return TokenStats(
        *evaluate(_TOKEN_STATS, (logits,), -1, None, labels=view(target).copy(), **options)
    )


def _distinct_axes(dim: Any, ndim: int) -> tuple[int, ...]:
    """The axes in order, or none unless `dim` names distinct axes that exist."""
    named = dim if isinstance(dim, tuple | list) else (dim,)
    if not all(isinstance(each, int | np.integer) and -ndim <= each < ndim for each in named):
        return ()
    axes = sorted({int(each) % ndim for each in named if not isinstance(each, bool)})
    return tuple(axes) if len(axes) == len(named) else ()


@documented()
def logsumexp(
    input: Tensor,
    dim: int | tuple[int, ...] | list[int],
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """log(sum(exp(input))) along `dim`, as `torch.logsumexp`.

    Parameters
    ----------
    input : Tensor
        The logits.
    dim : int or tuple of ints
        The axes to sum over.
    keepdim : bool
        Whether those axes stay in the result, with length 1.
    out : Tensor
        Receives the result. A call that gives it is handed to PyTorch.

    Returns
    -------
    Tensor
        In the input's dtype.

    Examples
    --------
    The smaller terms keep their digits, where PyTorch gives 0:

    >>> logsumexp(torch.tensor([0.0, -40.0]), 0)
    tensor(4.2484e-18)
    """
    if out is not None:
        return pytorch_logsumexp(input, dim, keepdim, out=out)
    if is_dynamo_compiling() or must_hand_over(input) or input.dtype not in _FLOATS:
        return pytorch_logsumexp(input, dim, keepdim)
    if input.requires_grad and input.numel() <= _SMALL_LOGSUMEXP and input.itemsize > 2:
        result = pytorch_logsumexp(input, dim, keepdim)
        # PyTorch loses digits of a result near 0, and of the gradient of a large one.
        sizes = list(map(abs, view(result).ravel().tolist()))
        if min(sizes) > 2**-5 and max(sizes) < 2**5:
            return result
    axes = _distinct_axes(dim, input.ndim)
    if not axes or type(keepdim) is not bool:
        return pytorch_logsumexp(input, dim, keepdim)
    (result,) = evaluate(_LOGSUMEXP, (input,), axes, None)
    if keepdim:
        result = result.view([1 if i in axes else size for i, size in enumerate(input.shape)])
    return result.to(input.dtype, copy=keepdim)  # PyTorch's result is not a view.
