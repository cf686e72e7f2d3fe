"""Libraries that compete for one or two rows only."""

import importlib.metadata
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fastinfo.bench.peers.base import Array, Call, Peer, Recipe


class ScikitLearn(Peer):
    """The compiled losses behind its gradient boosting."""

    def __init__(self, name: str, threads: int) -> None:
        super().__init__(name, threads)
        from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss

        self.version = importlib.metadata.version("scikit-learn")
        self._binomial = HalfBinomialLoss()
        self._multinomial = HalfMultinomialLoss()

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        # It takes flat labels of the logits' dtype, and one row of logits for each.
        logits, labels = arrays
        axis = options.get("axis", -1)
        rows = np.moveaxis(logits, axis, -1)
        flat = rows.reshape(-1) if labels.shape == logits.shape else rows.reshape(labels.size, -1)
        call = partial(recipe, flat, labels.astype(logits.dtype, order="C").reshape(-1))
        if flat.shape == logits.shape and axis == -1:
            return call
        if axis == -1:
            return lambda: [result.reshape(rows.shape) for result in call()]
        return lambda: [np.moveaxis(result.reshape(rows.shape), -1, axis) for result in call()]

    def cross_entropy_grad_hess(self, x: Array, labels: Array) -> tuple[Array, Array]:
        return self._multinomial.gradient_hessian(labels, x, n_threads=self.threads)

    def binary_cross_entropy_grad_hess(self, x: Array, labels: Array) -> tuple[Array, Array]:
        return self._binomial.gradient_hessian(labels, x, n_threads=self.threads)


class NumKong(Peer):
    def __init__(self, name: str, threads: int) -> None:
        super().__init__(name, threads)
        import numkong

        self.version = importlib.metadata.version("numkong")
        self._cdist: Recipe = numkong.cdist

    def pairwise_js(self, p: Array, q: Array) -> Array:
        # It expects normalised rows in C order, and returns the root of the divergence.
        p, q = (np.divide(x, x.sum(-1, keepdims=True), order="C") for x in (p, q))
        roots = self._cdist(
            p, q, metric="jensenshannon", out_dtype=p.dtype.name, threads=self.threads
        )
        return np.square(roots)


class FastJsd(Peer):
    """At its best with Numba installed."""

    def __init__(self, name: str, threads: int) -> None:
        super().__init__(name, threads)
        import fastjsd

        self.version = fastjsd.__version__
        self._matrix = fastjsd.jsd_matrix

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        call = super().prepare(recipe, arrays, options)
        call()  # Numba compiles on the first call
        return call

    def pairwise_js(self, p: Array, q: Array) -> Array:
        return self._matrix(p, q, base=math.e, squared=True, check=False, threads=self.threads)
