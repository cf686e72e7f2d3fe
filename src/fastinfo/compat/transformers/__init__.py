"""Faster training and sampling for transformers' causal language models, on the CPU.

    fastinfo.compat.transformers.fuse_head(model)  # then model(..., labels=...) or Trainer

docs/transformers.md says what each name changes.
"""

from fastinfo.compat.transformers._head import causal_lm_loss, fuse_head
from fastinfo.compat.transformers._sampler import Sampler

__all__ = ["Sampler", "causal_lm_loss", "fuse_head"]
