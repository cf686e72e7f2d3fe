"""`out=`: any strides, any overlap with the inputs, and nothing written when a call is refused."""

import awkward
import numpy as np
import pytest
from functions import OUT_CASES, Draw, each
from oracle import RTOL, assert_close, call

import fastinfo

SHAPES = [((37, 5), -1), ((4, 70), -1), ((40, 40), 0), ((1, 170_001), -1), ((4099, 17), 0)]


def assert_written_to(out, case, args, options):
    """The call fills and returns `out`; a gradient's Hessian goes to a fresh array."""
    wanted = call(case.name, *args, **options)
    paired = case.name.endswith("_grad_hess")
    results = call(case.name, *args, **options, out=(out, np.empty_like(out)) if paired else out)
    assert results[1 if case.name.endswith("_and_grad") else 0] is out
    for got, want in zip(results, wanted, strict=True):
        scale = float(abs(want[np.isfinite(want)]).max(initial=0))
        assert_close(got, want, RTOL[out.dtype.name], scale)


@each(OUT_CASES)
@pytest.mark.parametrize("layout", awkward.WRITABLE_LAYOUTS)
def test_out_in_any_layout(case, layout, isa):
    for axis, dtype in [(-1, np.float32), (0, np.float64), (1, np.float16)]:
        draw = Draw((5, 18, 35), axis, dtype)
        assert_written_to(layout(np.zeros(draw.shape, dtype)), case, *case.arguments(draw))


@each(OUT_CASES)
def test_nothing_around_out_is_written(case, dtype, isa):
    for shape, axis in [((37, 3), -1), ((16, 7), -1), ((3, 45), -1), ((5, 21), 0)]:
        for margin in (0, 3):
            frame = np.full((shape[0] + 16, shape[1] + margin), 77, dtype)
            out = frame[8:-8, : shape[1]]
            assert_written_to(out, case, *case.arguments(Draw(shape, axis, dtype)))
            out[...] = 77
            assert np.all(frame == 77)


@each(OUT_CASES)
def test_out_may_be_any_input(case, dtype, isa):
    for shape, axis in SHAPES:
        args, options = case.arguments(Draw(shape, axis, dtype))
        for value in [*args, *options.values()]:
            if np.shape(value) == shape and value.dtype == dtype:
                before = value.copy()
                assert_written_to(value, case, args, options)
                value[...] = before


OVERLAPS = {
    "ahead": lambda flat: (flat[:1600], flat[1:1601]),
    "behind": lambda flat: (flat[40:1640], flat[:1600]),
    "reversed": lambda flat: (flat[:1600], flat[:1600][::-1]),
    "transposed": lambda flat: (flat[:1600], flat[:1600].reshape(40, 40).T),
    "interleaved": lambda flat: (flat[::2], flat[1::2]),
    "spread": lambda flat: (flat[:1600], flat[::2]),
    "broadcast": lambda flat: (np.broadcast_to(flat[:40], (40, 40)), flat[:1600]),
}


@each(OUT_CASES)
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_out_may_overlap_an_input(case, overlap):
    for position in range(len(case.inputs)):
        args, options = case.arguments(Draw((40, 40)))
        if args[position].shape == (40, 40):
            memory = np.resize(args[position], 3200)
            args[position], out = (view.reshape(40, 40) for view in OVERLAPS[overlap](memory))
            assert_written_to(out, case, args, options)


def test_out_may_hold_the_labels_and_weights(rng):
    logits, out = rng.standard_normal((2, 600, 600))
    out[0], out[1], out[2] = rng.integers(600, size=600), rng.random(600), rng.random(600)
    options = {"target": out[0], "weight": out[1], "sample_weight": out[2]}
    wanted = fastinfo.cross_entropy_and_grad(logits, **options)
    np.testing.assert_equal(fastinfo.cross_entropy_and_grad(logits, **options, out=out), wanted)


def test_the_hessian_may_replace_the_logits(rng):
    logits, labels = rng.standard_normal((50, 6)), rng.integers(6, size=50)
    wanted = fastinfo.cross_entropy_grad_hess(logits, labels)
    out = np.empty_like(logits), logits
    np.testing.assert_equal(fastinfo.cross_entropy_grad_hess(logits, labels, out=out), wanted)


@each(OUT_CASES)
@pytest.mark.parametrize(
    ("out", "error"),
    [
        (np.zeros((4, 4)), ValueError),
        (np.zeros((2, 3, 4)), ValueError),
        (np.zeros((3, 4), np.float32), TypeError),
        (np.zeros((3, 4), np.int64), TypeError),
        (awkward.read_only(np.zeros((3, 4))), ValueError),
        (np.zeros((3, 4)).tolist(), TypeError),
    ],
)
def test_an_unfit_out_is_refused(case, out, error):
    args, options = case.arguments(Draw((3, 4)))
    paired = case.name.endswith("_grad_hess")
    with pytest.raises(error, match="out"):
        call(case.name, *args, **options, out=(np.zeros((3, 4)), out) if paired else out)
    assert not np.any(out)


def test_gradient_and_hessian_cannot_share_an_out():
    out = np.zeros((3, 4))
    with pytest.raises(ValueError, match="out"):
        fastinfo.cross_entropy_grad_hess(np.ones((3, 4)), [0, 1, 2], out=(out, out))


@pytest.mark.parametrize("name", ["binary_cross_entropy", "squared_error", "gaussian_nll"])
def test_a_reduced_loss_has_no_use_for_out(name):
    with pytest.raises(ValueError, match="out"):
        call(name, np.ones(3), np.ones(3), out=np.empty(3))


@pytest.mark.parametrize("name", ["cross_entropy_and_grad", "cross_entropy_grad_hess"])
def test_a_bad_label_is_found_before_out_is_written(name):
    logits, labels = np.ones((50_000, 4)), np.zeros(50_000, int)
    labels[-1] = 4
    out = (logits, np.empty_like(logits)) if name.endswith("hess") else logits
    with pytest.raises(IndexError):
        call(name, logits, labels, out=out)
    assert np.all(logits == 1)


@each([case for case in OUT_CASES if Draw.fractions in case.inputs])
def test_a_bad_target_is_found_before_out_is_written_unless_it_has_no_weight(case, dtype):
    (logits, target), options = case.arguments(Draw((5000, 4), -1, dtype))
    weights = np.ones((5000, 1) if case.name.startswith("binary") else 5000)
    target[-1, -1], options["sample_weight"] = -100, weights
    out = case.out_option(lambda: np.full_like(logits, 77))
    with pytest.raises(ValueError, match="target"):
        call(case.name, logits, target, **options, out=out)
    assert np.all(np.asarray(out) == 77)
    weights[-1] = 0
    assert_written_to(np.empty_like(logits), case, [logits, target], options)


def test_a_negative_probability_is_found_before_the_input_is_overwritten():
    p = np.append(np.full(50_000, 0.5), -0.5)
    with pytest.raises(ValueError, match="negative"):
        fastinfo.surprisal(p, out=p)
    assert np.all(abs(p) == 0.5)
