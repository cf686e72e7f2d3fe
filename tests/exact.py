"""The textbook formulas for one row, in arithmetic so wide that no trick is needed.

Independent of `fastinfo.reference`. Each function returns a tuple of float64 arrays.
"""

import functools

import mpmath
import numpy as np

mp = mpmath.MPContext()
mp.prec = 1400  # 1 + 1e-308 keeps over 100 digits of its small part


def on_rows(formula):
    """Convert arrays to lists of exact numbers, and the results back."""

    @functools.wraps(formula)
    def converted(*args):
        rows = [[mp.mpf(float(v)) for v in arg] if np.ndim(arg) else int(arg) for arg in args]
        return tuple(np.array(part, dtype=float) for part in formula(*rows))

    return converted


def _softmax(x):
    if not all(v < mp.inf for v in x) or max(x) == -mp.inf:
        return [mp.nan] * len(x)
    top = max(x)
    return _normalised([mp.exp(v - top) for v in x])


def _normalised(counts):
    total = mp.fsum(counts)
    return [v / total if 0 < total < mp.inf else mp.nan for v in counts]


def _logsumexp(x):
    return mp.log(mp.fsum(mp.exp(v) for v in x))


def _cross_entropy(p, q):
    if any(map(mp.isnan, p + q)):
        return mp.nan
    return -mp.fsum(a * mp.log(b) for a, b in zip(p, q, strict=True) if a != 0)


def _kl(p, q):
    return _cross_entropy(p, q) - _cross_entropy(p, p)


def _js(p, q):
    middle = [(a + b) / 2 for a, b in zip(p, q, strict=True)]
    return (_kl(p, middle) + _kl(q, middle)) / 2


def _one_hot(label, classes):
    return [mp.mpf(c == label) for c in range(classes)]


def _residual(p, y):
    mass = mp.fsum(y)
    return [a * mass - b for a, b in zip(p, y, strict=True)]


def _loss_and_grad(x, target):
    p, y = _softmax(x), _one_hot(target, len(x)) if isinstance(target, int) else target
    return _cross_entropy(y, p), _residual(p, y)


def _distillation(student, teacher):
    p, y = _softmax(student), _softmax(teacher)
    return _kl(y, p), _residual(p, y)


def _sigmoid(v):
    return 1 / (1 + mp.exp(-v))


def _binary(x, target):
    """Loss, gradient and Hessian of each element."""
    both = [([_sigmoid(v), _sigmoid(-v)], [y, 1 - y]) for v, y in zip(x, target, strict=True)]
    return (
        [_cross_entropy(y, p) for p, y in both],
        [p[0] - y[0] for p, y in both],
        [p[0] * p[1] for p, _ in both],
    )


_FORMULAS = {
    "softmax": lambda x: [_softmax(x)],
    "log_softmax": lambda x: [[mp.log(p) for p in _softmax(x)]],
    "logsumexp": lambda x: [_logsumexp(x)],
    "softmax_and_logsumexp": lambda x: [_softmax(x), _logsumexp(x)],
    "entropy_from_logits": lambda x: [_cross_entropy(_softmax(x), _softmax(x))],
    "cross_entropy": lambda x, y: _loss_and_grad(x, y)[:1],
    "cross_entropy_and_grad": _loss_and_grad,
    "cross_entropy_grad_hess": lambda x, label: [
        _loss_and_grad(x, label)[1],
        [p * (1 - p) for p in _softmax(x)],
    ],
    "token_stats": lambda x, label: [
        -_loss_and_grad(x, label)[0],
        _cross_entropy(_softmax(x), _softmax(x)),
    ],
    "kl_from_logits": lambda x, y: [_kl(_softmax(x), _softmax(y))],
    "js_from_logits": lambda x, y: [_js(_softmax(x), _softmax(y))],
    "distillation_loss": lambda x, y: _distillation(x, y)[:1],
    "distillation_loss_and_grad": _distillation,
    "entropy": lambda p: [_cross_entropy(_normalised(p), _normalised(p))],
    "cross_entropy_from_probs": lambda p, q: [_cross_entropy(_normalised(p), _normalised(q))],
    "kl_divergence": lambda p, q: [_kl(_normalised(p), _normalised(q))],
    "js_divergence": lambda p, q: [_js(_normalised(p), _normalised(q))],
    "sigmoid": lambda x: [[_sigmoid(v) for v in x]],
    "log_sigmoid": lambda x: [[mp.log(_sigmoid(v)) for v in x]],
    "surprisal": lambda p: [[-mp.log(v) for v in p]],
    "binary_cross_entropy": lambda x, y: _binary(x, y)[:1],
    "binary_cross_entropy_and_grad": lambda x, y: _binary(x, y)[:2],
    "binary_cross_entropy_grad_hess": lambda x, y: _binary(x, y)[1:],
}
EXACT = {name: on_rows(formula) for name, formula in _FORMULAS.items()}
