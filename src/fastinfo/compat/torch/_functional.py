"""The functions, with the signatures of torch.nn.functional.

Each tries the kernels, which answer None if the call is PyTorch's to answer or to refuse.
TorchScript and torch.compile read this source, and see only PyTorch's function in it.
"""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting
from torch.nn import functional

from fastinfo._docs import documented
from fastinfo.compat.torch import _bridge

# These are bound now, because users assign the drop-ins over PyTorch's names.
pytorch_softmax = functional.softmax
pytorch_log_softmax = functional.log_softmax
pytorch_cross_entropy = functional.cross_entropy
pytorch_binary_cross_entropy = functional.binary_cross_entropy_with_logits
pytorch_kl_div = functional.kl_div


@documented()
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`, as `torch.nn.functional.softmax`.

    Parameters
    ----------
    input : Tensor
        The logits x.
    dim : int
        The class axis. Leaving it out is deprecated, as in PyTorch.
    dtype : torch.dtype
        The input is converted to this first.

    Returns
    -------
    Tensor
        Contiguous, with the input's shape.

    Examples
    --------
    >>> softmax(torch.tensor([0.0, 0.0]), dim=0)
    tensor([0.5000, 0.5000])
    """
    if not is_scripting() and not is_dynamo_compiling():
        result = _bridge.softmax(input, dim, _stacklevel, dtype)
        if result is not None:
            return result
    return pytorch_softmax(input, dim, _stacklevel + 1, dtype)


@documented(like=softmax)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """x - log(sum(exp(x))) along `dim`, as `torch.nn.functional.log_softmax`.

    Examples
    --------
    The winner of a confident row keeps its digits, where PyTorch gives 0:

    >>> log_softmax(torch.tensor([48.0, 3.0, -1.0]), dim=0)[0]
    tensor(-2.9149e-20)
    """
    if not is_scripting() and not is_dynamo_compiling():
        result = _bridge.log_softmax(input, dim, _stacklevel, dtype)
        if result is not None:
            return result
    return pytorch_log_softmax(input, dim, _stacklevel + 1, dtype)


# The brief signature leaves out `_stacklevel`, which holds a position and which TorchScript needs.
del vars(softmax)["__signature__"], vars(log_softmax)["__signature__"]


@documented()
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-sum(target * log_softmax(input)) along axis 1, as `torch.nn.functional.cross_entropy`.

    Parameters
    ----------
    input : Tensor
        Logits of shape (C,), (N, C) or (N, C, ...), for C classes.
    target : Tensor
        Labels of dtype int64 in the input's shape without C, or probabilities in its shape.
    weight : Tensor
        One weight for each class.
    size_average : bool
        Deprecated in favour of `reduction`. A call that gives it is handed to PyTorch.
    reduce : bool
        Deprecated in favour of `reduction`. A call that gives it is handed to PyTorch.
    reduction : {"mean", "sum", "none"}
        The mean divides by the total weight of the labels that are not ignored or, with
        probabilities, by the number of rows.

    Returns
    -------
    Tensor
        A scalar, or with `reduction="none"` one loss for each row.

    Examples
    --------
    A confident prediction keeps its loss and its gradient, where PyTorch gives 0:

    >>> cross_entropy(torch.tensor([[48.0, 3.0, -1.0]]), torch.tensor([0]))
    tensor(2.9149e-20)
    """
    if not is_scripting() and size_average is reduce is None and not is_dynamo_compiling():
        loss = _bridge.cross_entropy(
            input, target, weight, ignore_index, reduction, label_smoothing
        )
        if loss is not None:
            return loss
    return pytorch_cross_entropy(
        input, target, weight, size_average, ignore_index, reduce, reduction, label_smoothing
    )


@documented(like=cross_entropy)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """-pos_weight * target * log(sigmoid(input)) - (1 - target) * log(sigmoid(-input)).

    It stands in for `torch.nn.functional.binary_cross_entropy_with_logits`.

    Parameters
    ----------
    input : Tensor
        One logit for each yes-or-no question.
    target : Tensor
        The probabilities of yes, as floats in the input's shape.
    weight : Tensor
        Multiplies each loss, and broadcasts to the input.
    reduction : {"mean", "sum", "none"}
        The mean divides by the number of elements, whatever their weights.
    pos_weight : Tensor
        Multiplies the term for yes, and broadcasts to the input.

    Returns
    -------
    Tensor
        A scalar, or with `reduction="none"` one loss for each element, in the target's dtype.

    Examples
    --------
    >>> binary_cross_entropy_with_logits(torch.tensor([0.0]), torch.tensor([1.0]))
    tensor(0.6931)
    """
    if not is_scripting() and size_average is reduce is None and not is_dynamo_compiling():
        loss = _bridge.binary_cross_entropy(input, target, weight, reduction, pos_weight)
        if loss is not None:
            return loss
    return pytorch_binary_cross_entropy(
        input, target, weight, size_average, reduce, reduction, pos_weight
    )


@documented(like=cross_entropy)
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), as `torch.nn.functional.kl_div`.

    Parameters
    ----------
    input : Tensor
        The log-probabilities log q of KL(p || q).
    target : Tensor
        The probabilities p. The two tensors broadcast together.
    reduction : {"mean", "batchmean", "sum", "none"}
        "batchmean" divides the sum by the length of the input's first axis, which gives the mean
        divergence of the rows. "mean" divides by the number of elements, and warns.
    log_target : bool
        Whether the target holds log p.

    Returns
    -------
    Tensor
        A scalar, or with `reduction="none"` one term for each element.

    Examples
    --------
    A target of 0 costs 0 even against an input of -inf, where PyTorch gives NaN:

    >>> kl_div(torch.tensor([0.0, -torch.inf]), torch.tensor([1.0, 0.0]), reduction="sum")
    tensor(0.)
    """
    if not is_scripting() and size_average is reduce is None and not is_dynamo_compiling():
        loss = _bridge.kl_div(input, target, reduction, log_target)
        if loss is not None:
            return loss
    return pytorch_kl_div(input, target, size_average, reduce, reduction, log_target)
