"""PyTorch's softmax and losses on fastinfo's kernels, and measures of logits with autograd.

    from fastinfo.compat.torch import cross_entropy  # in place of torch.nn.functional's

The drop-ins have PyTorch's signatures, dtypes and errors. docs/pytorch.md lists the calls that are
handed to PyTorch, and where results differ on purpose.
"""

from fastinfo.compat.torch._functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    log_softmax,
    softmax,
)
from fastinfo.compat.torch._linear import LinearCrossEntropyLoss, linear_cross_entropy
from fastinfo.compat.torch._measures import (
    TokenStats,
    entropy_from_logits,
    js_from_logits,
    kl_from_logits,
    logsumexp,
    token_stats,
)
from fastinfo.compat.torch._modules import BCEWithLogitsLoss, CrossEntropyLoss, KLDivLoss

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "LinearCrossEntropyLoss",
    "TokenStats",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "entropy_from_logits",
    "js_from_logits",
    "kl_div",
    "kl_from_logits",
    "linear_cross_entropy",
    "log_softmax",
    "logsumexp",
    "softmax",
    "token_stats",
]
