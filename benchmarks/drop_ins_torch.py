"""The PyTorch cases of benchmarks/drop_ins.py: forward plus backward, and whole training steps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from pairs import Pair, describe
from torch import Tensor, nn
from torch.nn import functional

from fastinfo.bench.cases import Data
from fastinfo.bench.measure import Call
from fastinfo.compat import torch as drop_in

SHAPES = [(1, 10), (10, 100), (10, 1000), (100, 1000), (100_000, 10), (1000, 1000), (200, 50_000)]
MODELS = [(32, 64, 10), (256, 128, 1000), (256, 64, 32_000)]  # batch, hidden width, classes
STEPS = 3  # in one timed call, so that each library's idle threads meet the other's work


def entropy_of(log_p: Tensor) -> Tensor:
    return -(log_p.exp() * log_p).sum(-1)


def plain_kl(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    log_p = p_logits.log_softmax(-1)
    return (log_p.exp() * (log_p - q_logits.log_softmax(-1))).sum(-1)


def plain_js(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    log_p, log_q = p_logits.log_softmax(-1), q_logits.log_softmax(-1)
    p, q = log_p.exp(), log_q.exp()
    log_m = ((p + q) / 2).log()
    return (p * (log_p - log_m) + q * (log_q - log_m)).sum(-1) / 2


def policy_terms(logits: Tensor, labels: Tensor) -> Tensor:
    found = drop_in.token_stats(logits, labels)
    return found.log_prob + found.entropy


def plain_policy_terms(logits: Tensor, labels: Tensor) -> Tensor:
    log_p = logits.log_softmax(-1)
    return log_p.gather(-1, labels[:, None])[:, 0] + entropy_of(log_p)


# What a user would write for the functions that torch.nn.functional lacks.
RECIPES: dict[str, Callable[..., Tensor]] = {
    "logsumexp": torch.logsumexp,
    "entropy_from_logits": lambda x: entropy_of(x.log_softmax(-1)),
    "kl_from_logits": plain_kl,
    "js_from_logits": plain_js,
    "token_stats": plain_policy_terms,
}


def forward_and_backward(
    function: Callable[..., Tensor],
    input: Tensor,
    upstream: Tensor | None,
    *args: Any,
    **options: Any,
) -> Tensor:
    return torch.autograd.grad(function(input, *args, **options), input, upstream)[0]


def pair(label: str, input: Tensor, *args: Any, **options: Any) -> Pair:
    """Make a case of the function that the label's first word names."""
    name, leaf = label.split()[0], input.detach().requires_grad_()
    peer = RECIPES.get(name) or getattr(functional, name)
    ours, theirs = (
        partial(forward_and_backward, function, leaf, *args, **options)
        for function in (policy_terms if name == "token_stats" else getattr(drop_in, name), peer)
    )
    return Pair("torch", label, describe(input), ours, theirs)


def function_cases() -> Iterator[Pair]:
    torch.manual_seed(0)
    for rows, classes in SHAPES:
        x, upstream, teacher = torch.randn(3, rows, classes)
        labels, p = torch.randint(classes, (rows,)), teacher.softmax(1)
        yield pair("softmax", x, upstream, 1)
        yield pair("log_softmax", x, upstream, 1)
        yield pair("cross_entropy", x, None, labels)
        yield pair("cross_entropy soft", x, None, p)
        yield pair("binary_cross_entropy_with_logits", x, None, (teacher > 0).float())
        yield pair("kl_div", x.log_softmax(1), None, p, reduction="batchmean")
        per_row = torch.randn(rows)
        yield pair("logsumexp", x, per_row, 1)
        yield pair("entropy_from_logits", x, per_row)
        yield pair("kl_from_logits", x, per_row, teacher)
        yield pair("js_from_logits", x, per_row, teacher)
        yield pair("token_stats", x, per_row, labels)


def confident_cases() -> Iterator[Pair]:
    """Small tensors that stay on the kernels because PyTorch would lose digits."""
    for rows, classes in SHAPES[:3]:
        x, upstream = torch.randn(2, rows, classes)
        x[:, 0] += 30
        upstream[:, 0] = 0  # Otherwise PyTorch's gradient is too far off to check ours against.
        for name in ("softmax", "log_softmax"):
            yield pair(f"{name} confident", x, upstream, 1)


def training_steps(loss: nn.Module, batch: int, width: int, classes: int) -> Call:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, classes))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    features, labels = torch.randn(batch, width), torch.randint(classes, (batch,))

    def train() -> None:
        for _ in range(STEPS):
            optimiser.zero_grad()
            loss(model(features), labels).backward()
            optimiser.step()

    return train


def training_cases() -> Iterator[Pair]:
    for batch, width, classes in MODELS:
        ours, theirs = (
            training_steps(module.CrossEntropyLoss(), batch, width, classes)
            for module in (drop_in, nn)
        )
        yield Pair("torch", f"{STEPS} training steps", Data((batch, width, classes)), ours, theirs)


def cases() -> Iterator[Pair]:
    yield from function_cases()
    yield from confident_cases()
    yield from training_cases()
