"""PyTorch, eager or compiled, on tensors made beforehand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from fastinfo.bench.cases import DTYPES
from fastinfo.bench.inputs import numpy_dtype
from fastinfo.bench.peers.base import Array, Call, Recipe, flatten
from fastinfo.bench.peers.formulas import ArrayLibrary, Arrays


class Torch(ArrayLibrary):
    version = f"{torch.__version__} ({torch.backends.cpu.get_cpu_capability()})"
    dtypes = DTYPES
    xp = torch
    sigmoid = staticmethod(torch.sigmoid)
    log_sigmoid = staticmethod(functional.logsigmoid)
    binary_cross_entropy_via_builtin = staticmethod(functional.binary_cross_entropy_with_logits)
    squared_error_via_builtin = staticmethod(functional.mse_loss)

    def __init__(self, name: str, threads: int) -> None:
        super().__init__(name, threads)
        torch.set_num_threads(threads)

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        return partial(recipe, *map(_share_as_tensor, arrays), **options)

    @contextmanager
    def setting(self, function: str) -> Iterator[None]:
        torch.set_flush_denormal(True)
        try:
            with torch.inference_mode(not function.endswith("_and_grad")):
                yield
        finally:
            torch.set_flush_denormal(False)

    def results(self, returned: Any) -> list[np.ndarray]:
        return flatten(returned, _share_as_array)

    def softmax(self, x: Array, axis: int = -1) -> Array:
        return torch.softmax(x, axis)

    def log_softmax(self, x: Array, axis: int = -1) -> Array:
        return torch.log_softmax(x, axis)

    def logsumexp(self, x: Array, axis: int = -1) -> Array:
        return torch.logsumexp(x, axis)

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        return x.gather(axis, labels.unsqueeze(axis)).squeeze(axis)

    def minus_one_hot(self, scratch: Array, labels: Array, axis: int) -> Array:
        index = labels.unsqueeze(axis)
        return scratch.scatter_add_(axis, index, scratch.new_full(index.shape, -1))

    def expectation(self, p: Array, scratch: Array, axis: int) -> Array:
        # Vectorised, unlike torch.xlogy and torch.special.entr.
        return scratch.mul_(p).nansum(axis)

    def _row_max(self, x: Array, axis: int) -> Array:
        return x.amax(axis, keepdim=True)

    def cross_entropy(self, x: Array, labels: Array, axis: int = -1) -> Array:
        # The built-in loss wants the classes on axis 1.
        if axis == -1 and x.ndim > 2:
            x, labels = x.flatten(0, -2), labels.flatten()
        elif axis not in (-1, 1):
            x = x.movedim(axis, 1)
        return functional.cross_entropy(x, labels)

    def top_k(self, x: Array, k: int, axis: int = -1) -> Arrays:
        log_p, index = torch.log_softmax(x, axis).topk(k, axis)
        return index, log_p

    def top_k_via_logsumexp(self, x: Array, k: int, axis: int = -1) -> Arrays:
        best, index = x.topk(k, axis)
        return index, best - torch.logsumexp(x, axis, keepdim=True)

    def cross_entropy_via_logsumexp(self, x: Array, labels: Array, axis: int = -1) -> Array:
        return (torch.logsumexp(x, axis) - self.pick(x, labels, axis)).mean()

    def cross_entropy_and_grad_via_autograd(
        self, x: Array, labels: Array, axis: int = -1
    ) -> Arrays:
        return _with_gradients(self.cross_entropy, [x], labels, axis)

    def binary_cross_entropy_and_grad_via_autograd(self, x: Array, target: Array) -> Arrays:
        return _with_gradients(functional.binary_cross_entropy_with_logits, [x], target)

    def linear_cross_entropy(self, features: Array, coef: Array, labels: Array) -> Array:
        return functional.linear_cross_entropy(features, coef, labels)

    def linear_cross_entropy_via_chunks(self, features: Array, coef: Array, labels: Array) -> Array:
        options = torch.nn.LinearCrossEntropyOptions()
        return functional.linear_cross_entropy(features, coef, labels, options=options)

    def linear_cross_entropy_and_grad(self, features: Array, coef: Array, labels: Array) -> Arrays:
        return _with_gradients(self.linear_cross_entropy, [features, coef], labels)

    def linear_cross_entropy_and_grad_via_chunks(
        self, features: Array, coef: Array, labels: Array
    ) -> Arrays:
        return _with_gradients(self.linear_cross_entropy_via_chunks, [features, coef], labels)


class CompiledTorch(Torch):
    def recipes(self, function: str, dtype: str) -> dict[str, Recipe]:
        # Forget the last cell's graphs: past a few shapes, torch.compile falls back to eager.
        torch.compiler.reset()
        recipes = super().recipes(function, dtype)
        return {how: recipe for how, recipe in recipes.items() if not how}

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        call = super().prepare(torch.compile(recipe, dynamic=False), arrays, options)
        call()  # compiles
        return call


def _share_as_tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _share_as_array(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
    return tensor.detach().numpy()


def _with_gradients(loss_function: Recipe, variables: list[Array], *others: object) -> Arrays:
    leaves = [variable.detach().requires_grad_() for variable in variables]
    loss = loss_function(*leaves, *others)
    return loss, *torch.autograd.grad(loss, leaves)
