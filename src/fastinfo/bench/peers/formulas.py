"""Each function as a careful user would write it, once for all the array libraries.

The formulas give fastinfo's results (inputs are normalised, 0·log 0 = 0) in as few passes over
the data as eager code allows. Augmented assignment works in place where the library can.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

from fastinfo.bench.peers.base import Array, Peer

Arrays = tuple[Array, ...]


class ArrayLibrary(Peer, ABC):
    xp: Any  # the namespace that has exp and log

    # What each library supplies, beside softmax, log_softmax, logsumexp, sigmoid and log_sigmoid.

    softmax: Any
    log_softmax: Any
    logsumexp: Any
    sigmoid: Any
    log_sigmoid: Any

    @abstractmethod
    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        """Each row's entry at its label."""

    @abstractmethod
    def minus_one_hot(self, scratch: Array, labels: Array, axis: int) -> Array:
        """Subtract 1 from each row's entry at its label. May overwrite `scratch`."""

    @abstractmethod
    def expectation(self, p: Array, scratch: Array, axis: int) -> Array:
        """Σ p·scratch, without the terms where p is 0. May overwrite `scratch`."""

    def exp_in_place(self, scratch: Array) -> Array:
        return self.xp.exp(scratch, out=scratch)

    def log_in_place(self, scratch: Array) -> Array:
        return self.xp.log(scratch, out=scratch)

    # Scores to probabilities

    def softmax_and_logsumexp(self, x: Array, axis: int = -1) -> Arrays:
        terms, peak = self._shifted_exp(x, axis)
        total = terms.sum(axis, keepdims=True)
        terms /= total
        return terms, (self.xp.log(total) + peak).squeeze(axis)

    def _shifted_exp(self, x: Array, axis: int) -> Arrays:
        peak = self._row_max(x, axis)
        return self.exp_in_place(x - peak), peak

    def _row_max(self, x: Array, axis: int) -> Array:
        return x.max(axis, keepdims=True)

    def _logsumexp_by_hand(self, x: Array, axis: int = -1) -> Array:
        terms, peak = self._shifted_exp(x, axis)
        return self.xp.log(terms.sum(axis)) + peak.squeeze(axis)

    # Losses

    def cross_entropy(self, x: Array, labels: Array, axis: int = -1) -> Array:
        return -self.pick(self.log_softmax(x, axis), labels, axis).mean()

    def cross_entropy_and_grad(self, x: Array, labels: Array, axis: int = -1) -> Arrays:
        log_p = self.log_softmax(x, axis)
        loss = -self.pick(log_p, labels, axis).mean()
        grad = self.minus_one_hot(self.exp_in_place(log_p), labels, axis)
        grad *= 1 / math.prod(labels.shape)
        return loss, grad

    def cross_entropy_grad_hess(self, x: Array, labels: Array, axis: int = -1) -> Arrays:
        p = self.softmax(x, axis)
        hess = 1 - p
        hess *= p
        return self.minus_one_hot(p, labels, axis), hess

    def soft_cross_entropy(self, x: Array, target: Array, axis: int = -1) -> Array:
        return -self.expectation(target, self.log_softmax(x, axis), axis).mean()

    def soft_cross_entropy_and_grad(self, x: Array, target: Array, axis: int = -1) -> Arrays:
        log_p = self.log_softmax(x, axis)
        grad = self.xp.exp(log_p)
        grad *= target.sum(axis, keepdims=True)
        grad -= target
        grad *= x.shape[axis] / math.prod(x.shape)
        return -self.expectation(target, log_p, axis).mean(), grad

    def binary_cross_entropy(self, x: Array, target: Array) -> Array:
        losses = 1 - target
        losses *= x
        losses -= self.log_sigmoid(x)
        return losses.mean()

    def binary_cross_entropy_and_grad(self, x: Array, target: Array) -> Arrays:
        grad = self.sigmoid(x)
        grad -= target
        grad *= 1 / math.prod(x.shape)
        return self.binary_cross_entropy(x, target), grad

    def binary_cross_entropy_grad_hess(self, x: Array, target: Array) -> Arrays:
        p = self.sigmoid(x)
        hess = 1 - p
        hess *= p
        p -= target
        return p, hess

    def squared_error(self, prediction: Array, target: Array) -> Array:
        residual = prediction - target
        return self._mean_product(residual, residual)

    def squared_error_and_grad(self, prediction: Array, target: Array) -> Arrays:
        residual = prediction - target
        loss = self._mean_product(residual, residual)
        residual *= 2 / math.prod(prediction.shape)
        return loss, residual

    def gaussian_nll(self, mean: Array, target: Array, variance: Array) -> Array:
        return self._gaussian_nll_and_slope(mean, target, variance)[0]

    def gaussian_nll_and_grad(self, mean: Array, target: Array, variance: Array) -> Arrays:
        loss, slope = self._gaussian_nll_and_slope(mean, target, variance)
        slope *= 1 / math.prod(mean.shape)
        return loss, slope

    def _gaussian_nll_and_slope(self, mean: Array, target: Array, variance: Array) -> Arrays:
        residual = mean - target
        slope = residual / variance
        twice = self._mean_product(residual, slope) + self.xp.log(variance).mean()
        return 0.5 * (twice + math.log(2 * math.pi)), slope

    def _mean_product(self, a: Array, b: Array) -> Array:
        return (a * b).mean()

    def distillation_loss(
        self, student: Array, teacher: Array, temperature: float, axis: int = -1
    ) -> Array:
        cooling = 1 / temperature
        kl = self.kl_from_logits(teacher * cooling, student * cooling, axis)
        return kl.mean() * temperature**2

    def distillation_loss_and_grad(
        self, student: Array, teacher: Array, temperature: float, axis: int = -1
    ) -> Arrays:
        log_q = self.log_softmax(student * (1 / temperature), axis)
        log_ratio = self.log_softmax(teacher * (1 / temperature), axis)
        p = self.xp.exp(log_ratio)
        log_ratio -= log_q
        grad = self.exp_in_place(log_q)
        grad -= p
        grad *= temperature * student.shape[axis] / math.prod(student.shape)
        return self.expectation(p, log_ratio, axis).mean() * temperature**2, grad

    def linear_cross_entropy(self, features: Array, coef: Array, labels: Array) -> Array:
        return self.cross_entropy(features @ coef.T, labels)

    def linear_cross_entropy_and_grad(self, features: Array, coef: Array, labels: Array) -> Arrays:
        loss, grad = self.cross_entropy_and_grad(features @ coef.T, labels)
        return loss, grad @ coef, grad.T @ features

    # Measures from probabilities. Normalising the sums instead of the terms saves a pass.

    def surprisal(self, p: Array) -> Array:
        log_p = self.xp.log(p)
        log_p *= -1
        return log_p

    def entropy(self, p: Array, axis: int = -1) -> Array:
        total = p.sum(axis)
        return self.xp.log(total) - self.expectation(p, self.xp.log(p), axis) / total

    def kl_divergence(self, p: Array, q: Array, axis: int = -1) -> Array:
        total = p.sum(axis)
        unscaled = self.expectation(p, self.log_in_place(p / q), axis)
        return unscaled / total + self.xp.log(q.sum(axis) / total)

    def cross_entropy_from_probs(self, p: Array, q: Array, axis: int = -1) -> Array:
        return self.xp.log(q.sum(axis)) - self.expectation(p, self.xp.log(q), axis) / p.sum(axis)

    def js_divergence(self, p: Array, q: Array, axis: int = -1) -> Array:
        return self._js(self._normalised(p, axis), self._normalised(q, axis), axis)

    def mutual_information(self, joint: Array) -> Array:
        marginals = self.entropy(joint.sum(-1)) + self.entropy(joint.sum(-2))
        return marginals - self.entropy(joint.reshape(*joint.shape[:-2], -1))

    def pairwise_kl(self, p: Array, q: Array) -> Array:
        # One matrix product. It needs q > 0, and cancels when two rows are nearly equal.
        p, q = self._normalised(p, -1), self._normalised(q, -1)
        return self._sum_p_log_p(p, -1)[:, None] - p @ self.log_in_place(q).T

    def pairwise_js(self, p: Array, q: Array) -> Array:
        return self._js(self._normalised(p, -1)[:, None], self._normalised(q, -1)[None], -1)

    def _normalised(self, p: Array, axis: int) -> Array:
        return p / p.sum(axis, keepdims=True)

    def _sum_p_log_p(self, p: Array, axis: int) -> Array:
        return self.expectation(p, self.xp.log(p), axis)

    def _js(self, p: Array, q: Array, axis: int) -> Array:
        # With s = p + q, the mixture's entropy is log 2 - Σ s·log s / 2.
        own = self._sum_p_log_p(p, axis) + self._sum_p_log_p(q, axis)
        return 0.5 * (own - self._sum_p_log_p(p + q, axis)) + math.log(2)

    # Measures from logits

    def entropy_from_logits(self, x: Array, axis: int = -1) -> Array:
        log_p = self.log_softmax(x, axis)
        return -self.expectation(self.xp.exp(log_p), log_p, axis)

    def kl_from_logits(self, p_logits: Array, q_logits: Array, axis: int = -1) -> Array:
        log_ratio = self.log_softmax(p_logits, axis)
        p = self.xp.exp(log_ratio)
        log_ratio -= self.log_softmax(q_logits, axis)
        return self.expectation(p, log_ratio, axis)

    def entropy_from_logits_via_one_exp(self, x: Array, axis: int = -1) -> Array:
        shifted = x - self._row_max(x, axis)
        terms = self.xp.exp(shifted)
        total = terms.sum(axis)
        return self.xp.log(total) - self.expectation(terms, shifted, axis) / total

    def kl_from_logits_via_two_exps(
        self, p_logits: Array, q_logits: Array, axis: int = -1
    ) -> Array:
        terms, peak = self._shifted_exp(p_logits, axis)
        total = terms.sum(axis)
        shift = self.logsumexp(q_logits, axis) - self.xp.log(total) - peak.squeeze(axis)
        return self.expectation(terms, p_logits - q_logits, axis) / total + shift

    def js_from_logits(self, p_logits: Array, q_logits: Array, axis: int = -1) -> Array:
        return self._js(self.softmax(p_logits, axis), self.softmax(q_logits, axis), axis)

    def perplexity(self, x: Array, labels: Array, axis: int = -1) -> Array:
        return self.xp.exp(self.cross_entropy(x, labels, axis))

    def token_stats(self, x: Array, labels: Array, axis: int = -1) -> Arrays:
        log_p = self.log_softmax(x, axis)
        picked = self.pick(log_p, labels, axis)
        return picked, -self.expectation(self.xp.exp(log_p), log_p, axis), x.argmax(axis)

    def ensemble_uncertainty(self, x: Array) -> Arrays:
        log_p = self.log_softmax(x, -1)
        p = self.xp.exp(log_p)
        total = -self._sum_p_log_p(p.mean(0), -1)
        expected = -self.expectation(p, log_p, -1).mean(0)
        return total, expected, total - expected
