"""Hand-written NumPy, working in place wherever it can."""

from typing import Any

import numpy as np

from fastinfo.bench.peers.base import Array
from fastinfo.bench.peers.formulas import ArrayLibrary, Arrays


class NumPy(ArrayLibrary):
    version = np.__version__
    xp: Any = np

    def softmax(self, x: Array, axis: int = -1) -> Array:
        terms, _ = self._shifted_exp(x, axis)
        terms /= terms.sum(axis, keepdims=True)
        return terms

    def log_softmax(self, x: Array, axis: int = -1) -> Array:
        shifted = x - x.max(axis, keepdims=True)
        shifted -= np.log(np.exp(shifted).sum(axis, keepdims=True))
        return shifted

    def logsumexp(self, x: Array, axis: int = -1) -> Array:
        return self._logsumexp_by_hand(x, axis)

    def sigmoid(self, x: Array) -> Array:
        denominator = self.exp_in_place(-x)
        denominator += 1
        return np.reciprocal(denominator, out=denominator)

    def log_sigmoid(self, x: Array) -> Array:
        return np.minimum(x, 0) - np.log1p(self.exp_in_place(-np.abs(x)))

    def cross_entropy(self, x: Array, labels: Array, axis: int = -1) -> Array:
        return (self.logsumexp(x, axis) - self.pick(x, labels, axis)).mean()

    def cross_entropy_and_grad(self, x: Array, labels: Array, axis: int = -1) -> Arrays:
        p, log_total = self.softmax_and_logsumexp(x, axis)
        grad = self.minus_one_hot(p, labels, axis)
        grad *= 1 / labels.size
        return (log_total - self.pick(x, labels, axis)).mean(), grad

    def top_k(self, x: Array, k: int, axis: int = -1) -> Arrays:
        index = np.argpartition(x, -k, axis).take(range(-k, 0), axis)
        order = np.argsort(-np.take_along_axis(x, index, axis), axis)
        index = np.take_along_axis(index, order, axis)
        log_total = np.expand_dims(self.logsumexp(x, axis), axis)
        return index, np.take_along_axis(x, index, axis) - log_total

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        return x[_at_labels(labels, axis)]

    def minus_one_hot(self, scratch: Array, labels: Array, axis: int) -> Array:
        scratch[_at_labels(labels, axis)] -= 1
        return scratch

    def expectation(self, p: Array, scratch: Array, axis: int) -> Array:
        # fmax makes the -inf or NaN beside a zero probability finite, so its term is 0.
        return self.xp.vecdot(p, np.fmax(scratch, -1e30, out=scratch), axis=axis)

    def _mean_product(self, a: Array, b: Array) -> Array:
        return np.vdot(a, b) / a.size


def _at_labels(labels: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    index: list[np.ndarray] = list(np.indices(labels.shape, sparse=True))
    index.insert(axis % (labels.ndim + 1), labels)
    return tuple(index)
