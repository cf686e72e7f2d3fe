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
    ours, theirs = (
        partial(forward_and_backward, getattr(module, name), leaf, *args, **options)
        for module in (drop_in, functional)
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


def confident_cases() -> Iterator[Pair]:
    """Small tensors that stay on the kernels because PyTorch would lose digits."""
    for rows, classes in SHAPES[:3]:
        x, upstream = torch.randn(2, rows, classes)
        x[:, 0] += 30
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
