"""Sampling for `generate`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor

import fastinfo
from fastinfo.compat.torch import _bridge


class Sampler(LogitsProcessor):
    """Draws each row's token with `fastinfo.sample`, and sets the other scores to -inf.

    Give it to `generate` as the last of `logits_processor`, with `do_sample=False`: the greedy
    search then takes the token that was drawn. No row is sorted.

    Parameters
    ----------
    temperature : float, default 1.0
        Divides the scores, before the filters.
    top_k : int, optional
        Keeps this many of the likeliest tokens.
    top_p : float, optional
        Then keeps the fewest likeliest tokens whose probability reaches this.
    min_p : float, optional
        Then keeps the tokens that are at least this fraction as likely as the likeliest.
    rng : int or numpy.random.Generator, optional
        What `numpy.random.default_rng` takes. By default the draws follow `torch.manual_seed`.

    Examples
    --------
    >>> Sampler(top_p=0.9)(torch.tensor([[0]]), torch.tensor([[1.0, 9.0, 2.0]]))
    tensor([[-inf, 9., -inf]])
    """

    def __init__(
        self,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        rng: Any = None,
    ) -> None:
        self.filters: dict[str, Any] = {
            "temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p
        }  # fmt: skip
        self.rng = None if rng is None else np.random.default_rng(rng)
        fastinfo.sample([0.0], rng=0, **self.filters)  # This refuses a bad option at once.

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # type: ignore[override]
        rng = self.rng or int(torch.randint(2**62, (), device="cpu"))
        drawn = _bridge.on_pytorch_threads(
            fastinfo.sample, scores.detach().cpu(), rng=rng, **self.filters
        )
        tokens = torch.as_tensor(drawn, device=scores.device).unsqueeze(-1)
        return torch.full_like(scores, -math.inf).scatter_(-1, tokens, scores.gather(-1, tokens))
