"""The long double reference against mpmath, far more tightly than any bound that it certifies."""

import hard_rows
import numpy as np
import pytest
from exact import EXACT
from oracle import expect, extended, needs_long_double

pytestmark = needs_long_double

RTOL = 1e-15  # the tightest bound in docs/accuracy.md is 2e-14

ONE_ROW = ["softmax", "log_softmax", "logsumexp", "entropy_from_logits"]
LABELLED = ["cross_entropy_and_grad", "cross_entropy_grad_hess", "token_stats"]
LOGIT_PAIRS = ["kl_from_logits", "js_from_logits", "distillation_loss_and_grad"]
COUNT_PAIRS = ["kl_divergence", "js_divergence", "cross_entropy_from_probs"]


def assert_exact(name, *args):
    options = {"reduction": "none"} if name.endswith("_and_grad") else {}
    results = expect(name, *map(extended, args), **options)
    logs = [np.log(row[(row > 0) & (row < np.inf)]) for row in args if name in COUNT_PAIRS]
    log_rounding = np.finfo(np.longdouble).eps * max([4, *abs(np.concatenate([[], *logs]))])
    for part, (got, want) in enumerate(zip(results, EXACT[name](*args), strict=False)):
        # Rounding the logarithms moves a divergence D by about that rounding times sqrt(D), which
        # is a relative 1e-14 for the closest rows whose bound of 1e-12 is certified.
        floor = 1e-300
        if name.startswith(("kl", "js", "distillation")):
            size = 1.0 if part else np.nan_to_num(abs(want), posinf=0)
            floor = float(log_rounding * (np.sqrt(size) + log_rounding))
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(np.float64(got), want, RTOL, floor, err_msg=f"{name}{args}")


def assert_exact_on(logits=(), logit_pairs=(), counts=(), count_pairs=()):
    for row in logits:
        for name in ONE_ROW:
            assert_exact(name, row)
        for name in LABELLED:
            assert_exact(name, row, np.argmax(row))
            assert_exact(name, row, np.argmin(row))
    for row in counts:
        assert_exact("entropy", row)
    for names, pairs in [(LOGIT_PAIRS, logit_pairs), (COUNT_PAIRS, count_pairs)]:
        for name in names:
            for pair in pairs:
                assert_exact(name, *pair)
                assert_exact(name, *pair[::-1])


def test_hard_rows(dtype):
    def rows(kind):
        return [np.array(row, dtype) for row in kind(hard_rows.Limits(dtype)).values()]

    kinds = (hard_rows.logits, hard_rows.logit_pairs, hard_rows.counts, hard_rows.count_pairs)
    assert_exact_on(*map(rows, kinds))
    for pair in rows(hard_rows.soft_targets):
        assert_exact("cross_entropy_and_grad", *pair)
    for name in ("sigmoid", "log_sigmoid"):
        assert_exact(name, np.array(hard_rows.scores(hard_rows.Limits(dtype)), dtype))


@pytest.mark.parametrize("classes", [2, 11, 97])
def test_the_rows_of_the_accuracy_tests(classes, rng):
    row = 3 * rng.standard_normal(classes)
    confident = np.append(row[1:], row.max() + 30)
    pairs = [np.stack([row, row + noise * rng.uniform(-1, 1, classes)]) for noise in (3, 1e-4)]
    assert_exact_on([row, confident], pairs, np.exp([row, confident]), np.exp(pairs))
