"""JAX: compiled beforehand, on device arrays made beforehand, waiting for each result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fastinfo._dispatch import supported_isas
from fastinfo.bench.cases import DTYPES
from fastinfo.bench.peers.base import Array, Call, Recipe
from fastinfo.bench.peers.formulas import ArrayLibrary

_WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}


class _WithWideVectors(partial[Any]):
    """Marks a recipe to be compiled for 512-bit vectors, which XLA avoids unless it is asked."""


class Jax(ArrayLibrary):
    version = jax.__version__
    dtypes = DTYPES
    xp = jnp
    softmax = staticmethod(jax.nn.softmax)
    log_softmax = staticmethod(jax.nn.log_softmax)
    sigmoid = staticmethod(jax.nn.sigmoid)
    log_sigmoid = staticmethod(jax.nn.log_sigmoid)

    def __init__(self, name: str, threads: int) -> None:
        super().__init__(name, threads)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        # Handing a call to another thread only adds latency when the caller waits for it.
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    def recipes(self, function: str, dtype: str) -> dict[str, Recipe]:
        recipes = super().recipes(function, dtype)
        # XLA often fuses its own gradient better than a written one.
        if function.endswith("_and_grad"):
            loss = getattr(self, function.removesuffix("_and_grad"))
            recipes["autodiff"] = jax.value_and_grad(loss, (0, 1) if "linear" in function else 0)
        if "avx512" in supported_isas():  # which width is faster depends on the CPU and the shape
            recipes |= {
                f"{how} 512-bit".strip(): _WithWideVectors(recipe)
                for how, recipe in recipes.items()
            }
        return recipes

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        on_device = jax.block_until_ready([jnp.array(array) for array in arrays])
        flags = _WIDE_VECTORS if type(recipe) is _WithWideVectors else None
        compiled = jax.jit(partial(recipe, **options)).lower(*on_device).compile(flags)

        def call() -> Array:
            result = compiled(*on_device)
            # The results of one computation become ready together.
            (result[0] if type(result) is tuple else result).block_until_ready()
            return result

        return call

    def logsumexp(self, x: Array, axis: int = -1) -> Array:
        return jax.nn.logsumexp(x, axis)

    def top_k(self, x: Array, k: int, axis: int = -1) -> tuple[Array, Array]:
        rows = jnp.moveaxis(x, axis, -1)
        best, index = jax.lax.top_k(rows, k)
        log_p = best - jax.nn.logsumexp(rows, -1, keepdims=True)
        return jnp.moveaxis(index, -1, axis), jnp.moveaxis(log_p, -1, axis)

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        return jnp.take_along_axis(x, jnp.expand_dims(labels, axis), axis).squeeze(axis)

    def minus_one_hot(self, scratch: Array, labels: Array, axis: int) -> Array:
        return scratch - jax.nn.one_hot(labels, scratch.shape[axis], dtype=scratch.dtype, axis=axis)

    def expectation(self, p: Array, scratch: Array, axis: int) -> Array:
        return jnp.where(p > 0, p * scratch, 0).sum(axis)

    def exp_in_place(self, scratch: Array) -> Array:
        return jnp.exp(scratch)

    def log_in_place(self, scratch: Array) -> Array:
        return jnp.log(scratch)

    def cross_entropy(self, x: Array, labels: Array, axis: int = -1) -> Array:
        return (self.logsumexp(x, axis) - self.pick(x, labels, axis)).mean()
