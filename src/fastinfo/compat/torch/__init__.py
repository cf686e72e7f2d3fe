"""PyTorch's softmax and losses on fastinfo's kernels, forward and backward.

    from fastinfo.compat.torch import cross_entropy  # in place of torch.nn.functional's

Signatures, dtypes and errors are PyTorch's. docs/pytorch.md lists the calls that are handed to
PyTorch, and where results differ on purpose.
"""

from fastinfo.compat.torch._functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    log_softmax,
    softmax,
)
from fastinfo.compat.torch._modules import BCEWithLogitsLoss, CrossEntropyLoss, KLDivLoss

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "log_softmax",
    "softmax",
]
