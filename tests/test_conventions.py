"""What docs/api.md promises for dtypes, weights, masks, broadcasting and empty arrays."""

import ml_dtypes
import numpy as np
import pytest
from functions import CASES, KERNEL_CASES, Axis, Draw, each
from numpy.testing import assert_array_equal
from oracle import assert_close, call, check, expect
from pytest import approx

import fastinfo
from fastinfo._engine import mean_divisor

inf, nan = np.inf, np.nan
LOSSES = [case for case in KERNEL_CASES if case.name.endswith("_and_grad")]
PAIR_MEASURES = [
    "kl_divergence",
    "js_divergence",
    "cross_entropy_from_probs",
    "kl_from_logits",
    "js_from_logits",
]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.float32, np.float64, np.float64),
        (np.float16, np.float64, np.float64),
        (np.float16, np.float32, np.float32),
        (np.float16, ml_dtypes.bfloat16, np.float32),
        (np.float32, np.int8, np.float64),
        (np.float32, np.bool_, np.float64),
    ],
)
@pytest.mark.parametrize("name", [*PAIR_MEASURES, "distillation_loss_and_grad"])
def test_mixed_dtypes_promote(name, first, second, expected):
    p, q = np.array([[1, 2, 5]]).astype(first), np.array([[4, 3, 1]]).astype(second)
    for args in [(p, q), (q, p)]:
        got = call(name, *args)[-1]
        assert got.dtype == expected
        assert_close(got, expect(name, *args)[-1])


def test_python_scalars_and_weights_do_not_promote():
    x, wide = np.ones((2, 3), np.float32), np.full(3, 0.5)
    gradients = [
        fastinfo.squared_error_and_grad(x, 0.5, sample_weight=wide)[1],
        fastinfo.gaussian_nll_and_grad(x, 2, 0.5)[1],
        fastinfo.binary_cross_entropy_and_grad(x, 1, pos_weight=wide)[1],
        fastinfo.cross_entropy_and_grad(x, [0.0, 2.0], weight=wide, sample_weight=[1, 2])[1],
    ]
    assert [grad.dtype for grad in gradients] == [np.float32] * 4


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u4", "u8", "f2", "f4", "f8", "?"])
def test_labels_of_any_dtype(dtype, rng):
    logits, labels = rng.standard_normal((30, 3)), rng.integers(3, size=30).astype(dtype)
    check("cross_entropy_and_grad", logits, labels)
    check("token_stats", logits, labels, ignore_index=1)


def test_an_ignore_index_is_compared_by_value():
    logits = np.arange(400.0).reshape(2, 200)
    check("cross_entropy", logits, np.uint8([156, 3]))  # -100 as a byte
    check("cross_entropy", logits, np.uint8([255, 3]), ignore_index=255)
    check("cross_entropy", logits, np.float32([-100, 3]))


def test_the_divisor_of_a_mean(rng):
    logits, labels = rng.standard_normal((4, 3)), [2, 0, -100, 2]
    weights = {"weight": [5, 7, 11], "sample_weight": [1, 2, 3, 4]}
    for target, options, divisor in [
        (labels, {}, 3),
        (labels, weights, 11 * 1 + 5 * 2 + 11 * 4),
        (labels, weights | {"label_smoothing": 0.5}, 11 * 1 + 5 * 2 + 11 * 4),
        (rng.random((4, 3)), {}, 4),
        (rng.random((4, 3)), weights, 10),
        (labels, {"sample_weight": 2.0}, 6),
    ]:
        total = fastinfo.cross_entropy(logits, target, **options, reduction="sum")
        assert fastinfo.cross_entropy(logits, target, **options) == approx(total / divisor)
        weighting = {key: options.get(key) for key in weights}
        assert mean_divisor((4, 3), labels if target is labels else None, **weighting) == divisor


@each(LOSSES)
def test_a_mean_of_nothing_is_nan_with_no_gradient(case, isa):
    args, options = case.arguments(Draw((20, 3)))
    loss, grad = call(case.name, *args, **options | {"sample_weight": 0, "reduction": "mean"})
    assert np.isnan(loss)
    assert not grad.any()


@pytest.mark.parametrize("poison", [nan, inf])
def test_a_zero_divisor_gives_no_gradient_even_with_smoothing(poison, dtype):
    logits, options = dtype([[poison, 0], [1, 2]]), {"weight": [0, 1], "label_smoothing": 0.1}
    loss, grad = fastinfo.cross_entropy_and_grad(logits, [0, 0], **options)
    assert np.isnan(loss)
    assert not grad.any()


@pytest.mark.parametrize("tiny", [1e-36, 1e-40, 1e-60, 1e-200])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_tiny_weights_that_alone_count(tiny, reduction):
    logits = np.float32([[2, 1, -1], [0.5, 0, 0.5]])
    wanted = fastinfo.cross_entropy_and_grad(logits, [-100, 1])
    for labels, weights in [
        ([-100, 1], {"sample_weight": [1, tiny]}),
        ([-100, 1], {"weight": [1, tiny, 1]}),
        ([0, 1], {"weight": [0, 1, 1], "sample_weight": [1, tiny]}),
        ([-100, 1], {"weight": [1, tiny**0.5, 1], "sample_weight": [1, tiny**0.5]}),
    ]:
        loss, grad = fastinfo.cross_entropy_and_grad(logits, labels, **weights, reduction=reduction)
        assert loss / (1 if reduction == "mean" else tiny) == approx(wanted[0], rel=1e-6)
        if reduction == "mean":
            assert_close(grad, wanted[1])


@each(LOSSES)
def test_the_scale_of_the_weights_does_not_change_a_mean(case):
    args, options = case.arguments(Draw((6, 4), -1, np.float32))
    options |= {"reduction": "mean", "sample_weight": 1.0}
    wanted = call(case.name, *args, **options)
    for scale in (1e-250, 1e-44, 1e44):
        results = call(case.name, *args, **options | {"sample_weight": scale})
        for got, want in zip(results, wanted, strict=True):
            assert_close(got, want, 1e-5, abs(want).max())
    with pytest.raises(ValueError, match="weights"):
        call(case.name, *args, **options | {"sample_weight": 1e-320})


def test_every_label_ignored():
    logits, labels = np.ones((3, 4)), np.full(3, -100)
    check("cross_entropy_and_grad", logits, labels)
    assert fastinfo.cross_entropy(logits, labels, reduction="sum") == 0
    assert np.isnan(fastinfo.perplexity(logits, labels))
    assert_array_equal(
        fastinfo.token_stats(logits, labels, reference=-logits),
        [[0] * 3, [0] * 3, [-1] * 3, [0] * 3],
    )


@each([case for case in KERNEL_CASES if {"sample_weight"} <= set(case.options)])
@pytest.mark.parametrize("poison", [nan, inf, -inf])
def test_what_has_no_weight_may_hold_anything(case, poison, dtype, isa):
    for shape in [(40, 3), (9, 50), (6, 45_000)]:
        args, options = case.arguments(Draw(shape, -1, dtype))
        options["sample_weight"][1] = 0
        clean = call(case.name, *args, **options)
        for arg in args[:2]:
            if arg.shape == shape:
                arg[1] = poison
        np.testing.assert_equal(call(case.name, *args, **options), clean)


@pytest.mark.parametrize("shape", [(40, 3), (9, 50)])
def test_ignored_rows_may_hold_anything(shape, dtype, rng):
    logits, labels = rng.standard_normal(shape).astype(dtype), np.zeros(shape[0], int)
    logits[:3], labels[:3] = [[nan], [inf], [-inf]], -100
    check("cross_entropy_and_grad", logits, labels, label_smoothing=0.1, scale=0.01)
    check("cross_entropy_grad_hess", logits, labels)
    check("token_stats", logits, labels, reference=2 * logits)
    labels[:3] = 1
    check("cross_entropy_and_grad", logits, labels, weight=np.arange(shape[1]) != 1)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize("where", [True, False, [True, False, True], [[False], [True]]])
def test_where_broadcasts(name, where):
    check(name, np.array([[1.0, nan, 3.0], [0.5, inf, -1.0]]), where=where)


@pytest.mark.parametrize("name", PAIR_MEASURES)
@pytest.mark.parametrize(
    ("first", "second", "axes"),
    [
        ((20, 5), (5,), [-1]),
        ((4, 1, 40), (3, 40), [-1]),
        ((6, 1), (6, 7), [0]),
        ((2, 6, 7), (6, 7), [1, (1, 2)]),
        ((), (2, 3), [-1, 0, None]),
    ],
)
def test_measures_broadcast_before_they_normalise(name, first, second, axes, rng):
    p, q = np.asarray(rng.random(first)), rng.random(second)
    for axis in axes:
        check(name, p, q, axis=axis, scale=1e-15)
        check(name, q, p, axis=axis, scale=1e-15, keepdims=True)


@pytest.mark.parametrize("name", PAIR_MEASURES)
@pytest.mark.parametrize(
    ("first", "second", "axis"),
    [((3, 1), (3,), -1), ((1,), (4,), -1), ((5,), (20, 5), 0), ((1, 5), (20, 5), None)],
)
def test_a_class_axis_is_not_stretched(name, first, second, axis):
    for shapes in [(first, second), (second, first)]:
        with pytest.raises(ValueError, match="one class"):
            call(name, *map(np.ones, shapes), axis=axis)


def test_weights_broadcast_to_the_unreduced_loss(rng):
    logits, labels = rng.standard_normal((4, 6, 3)), rng.integers(3, size=(4, 6))
    for weights in (2.5, rng.random(6), rng.random((4, 1))):
        check("cross_entropy_and_grad", logits, labels, sample_weight=weights)
        check("distillation_loss", logits, -logits, sample_weight=weights)
        check("gaussian_nll_and_grad", logits[..., 0], 1.0, weights, sample_weight=weights)


@pytest.mark.parametrize("classes", [3, 100, 200_000])
def test_argmax_is_the_first_of_ties(classes, dtype, isa, rng):
    logits = rng.integers(-3, 0, (5, classes)).astype(dtype)
    logits[1, -1] = logits[2, [classes // 2, -1]] = 1
    logits[3], logits[4, :2] = 7, [-0.0, 0.0]
    assert_array_equal(fastinfo.token_stats(logits, np.zeros(5, int)).argmax, logits.argmax(-1))


@each(CASES)
def test_an_empty_batch_gives_an_empty_result(case, dtype):
    case.check(Draw((0, 5), -1, dtype))
    case.check(Draw((3, 40, 0), 1, dtype))


@each([case for case in KERNEL_CASES if Draw.some_labels not in case.inputs])
def test_an_empty_axis(case, dtype):
    for shape in [(3, 0), (40, 0)]:
        case.check(Draw(shape, -1, dtype))


def test_the_values_of_an_empty_axis():
    assert fastinfo.softmax([]).shape == (0,)
    assert fastinfo.logsumexp([]) == -inf
    assert np.isnan(fastinfo.entropy([]))
    with pytest.raises(IndexError):
        fastinfo.cross_entropy(np.ones((1, 0)), [0])


def test_a_scalar_is_one_class():
    assert (fastinfo.softmax(3.0), fastinfo.log_softmax(3), fastinfo.logsumexp(3)) == (1, 0, 3)
    assert (fastinfo.entropy(2), fastinfo.kl_divergence(2, 5)) == (0, 0)
    assert type(fastinfo.sigmoid(np.float32(0))) is np.float32
    assert type(fastinfo.softmax(np.array(1.0))) is np.float64


@each([case for case in CASES if case.axis is not Axis.NONE])
def test_an_axis_may_be_a_numpy_integer(case):
    args, options = case.arguments(Draw((3, 4), 0))
    wanted = call(case.name, *args, **options)
    np.testing.assert_equal(call(case.name, *args, **options | {"axis": np.int8(-2)}), wanted)


@each(CASES)
def test_broken_values_raise_no_floating_point_error(case, dtype):
    (first, *others), options = case.arguments(Draw((6, 4), -1, dtype))
    first[0, 0], first[1], first[2], first[3] = nan, inf, 0, np.finfo(dtype).max
    with np.errstate(all="raise"):
        results = call(case.name, first, *others, **options)
    assert len(results) == len(case.results)


@pytest.mark.parametrize("base", [0.5, 2, np.float32(10)])
def test_any_base(base):
    check("entropy", np.array([1.0, 2.0, 4.0]), base=base)
    check("surprisal", np.array([0.0, 0.3, 1.0]), base=base)
