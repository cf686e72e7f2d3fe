"""Kernels guess a row's peak, and choose a formula for KL. No choice may show in the result."""

import numpy as np
import pytest
from oracle import check

SHAPES = [((40, 203), -1), ((2, 5003), -1), ((1, 70_001), -1), ((60, 48), 0)]
FROM_LOGITS = ["softmax", "log_softmax", "logsumexp", "softmax_and_logsumexp"]


def draw(shape, axis, rng):
    """Logits, and a view of them with the classes last."""
    logits = 3 * rng.standard_normal(shape)
    return logits, np.moveaxis(logits, axis, -1)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("octaves", [0.6, 0.72, 0.75, 1.02, 30, np.inf, np.nan])
def test_a_peak_far_above_the_first_classes(octaves, shape, axis, dtype, rng):
    """The lead is a share of the exponent's range: within a guess's reach, at its edge, beyond."""
    logits, rows = draw(shape, axis, rng)
    rows[-1, -2:] = octaves * np.log(np.finfo(dtype).max) + np.array([1.5, 0])
    logits = logits.astype(dtype)
    for name in FROM_LOGITS:
        check(name, logits, axis=axis)
    labels = np.full(len(rows), rows.shape[1] - 2)
    check("cross_entropy_and_grad", logits, labels, axis=axis, reduction="none")


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("mask", [-50, -200, -1e4, -1e9, -np.inf])
def test_first_classes_that_are_masked(mask, shape, axis, dtype, rng):
    logits, rows = draw(shape, axis, rng)
    rows[-1, :20] = mask
    for name in FROM_LOGITS:
        check(name, logits.astype(dtype), axis=axis)


def test_masked_classes_add_nothing_to_a_tiny_loss(dtype):
    logits = np.full((8, 500), -np.inf, dtype)
    logits[:, :2] = 0, np.log(np.finfo(dtype).tiny) + 3
    check("cross_entropy", logits, np.zeros(8, int), reduction="none")


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("spread", [1e-4, 0.05, 0.15, 0.7, 1, 3])
@pytest.mark.parametrize("offset", [0, 100])
def test_kl_from_near_to_far(offset, spread, shape, axis, dtype, rng):
    p, rows = draw(shape, axis, rng)
    rows[:, 5::7] = -np.inf
    q = p + offset + spread * rng.standard_normal(shape)
    check("kl_from_logits", p.astype(dtype), q.astype(dtype), axis=axis)
    check("kl_from_logits", p.astype(dtype), q.astype(dtype), axis=axis, temperature=0.7)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("change", [0.6, -9, 40, -np.inf, np.inf, np.nan])
def test_kl_of_rows_that_part_after_their_first_classes(change, side, dtype, rng):
    p = 3 * rng.standard_normal((9, 300))
    pair = np.array([p, p + 1e-3 * rng.standard_normal(p.shape)])
    pair[side, 4, 250] += change
    check("kl_from_logits", *pair.astype(dtype))


@pytest.mark.parametrize("classes", [4, 300, 70_001])
@pytest.mark.parametrize("name", ["kl_from_logits", "js_from_logits"])
def test_rows_with_far_offsets(name, classes, dtype, rng):
    near_flat = (9997 + 0.02 * rng.standard_normal(classes)).astype(dtype)
    flat = np.full(classes, -1e30, dtype)
    check(name, near_flat, flat)
    check(name, flat, near_flat)
