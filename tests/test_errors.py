"""Bad input is refused with an error that names the cause."""

import inspect
import re

import numpy as np
import pytest
import scipy.sparse
from functions import CASES, Axis, Draw, each
from oracle import call

import fastinfo
from fastinfo import _errors

inf, nan = np.inf, np.nan
BAD_OPTIONS = {
    "temperature": [0, -1.0, nan],
    "base": [0, -2, 1, nan],
    "label_smoothing": [-0.1, 1.5, nan],
    "pseudocount": [-1, nan],
    "reduction": ["average", "", None],
    "hess_scale": [0, -1.0, inf, nan],
    "beta": [0, 1, nan],
    "l2": [-1.0, nan],
    "sample_weight": [-1.0, nan, inf, np.ones(7), np.ones((2, 3, 4))],
    "pos_weight": [-1.0, nan, inf, np.ones(7)],
    "weight": [[1, 1, -1, 1], [1, nan, 1, 1], [inf, 1, 1, 1], np.ones(3), np.ones(5)],
}
FUNCTIONS = list({case.name: case for case in reversed(CASES)}.values())  # one case of each
LABELLED = [case for case in CASES if {Draw.labels, Draw.some_labels} & set(case.inputs)]
COUNTED = [case for case in CASES if case.inputs[0] in (Draw.counts, Draw.table)]
BINARY = [case for case in CASES if case.name.startswith("binary")]
SOFT = [case for case in CASES if "-soft" in case.id]


def parameters(case):
    return list(inspect.signature(getattr(fastinfo, case.name)).parameters)


@pytest.mark.parametrize(
    ("case", "option"),
    [
        pytest.param(case, option, id=f"{case.name}-{option}")
        for case in FUNCTIONS
        for option in parameters(case)
        if option in BAD_OPTIONS
    ],
)
def test_bad_options(case, option):
    args, options = case.arguments(Draw((3, 4)))
    for value in BAD_OPTIONS[option]:
        with pytest.raises(ValueError, match=option):
            call(case.name, *args, **options | {option: value})


@each(FUNCTIONS)
def test_a_number_given_as_an_array_or_text_is_named(case):
    args, options = case.arguments(Draw((3, 4)))
    numbers = ["temperature", "base", "pseudocount", "label_smoothing", "hess_scale", "beta"]
    for option in {*numbers, "ignore_index"}.intersection(parameters(case)):
        for value in (np.full(2, 0.5), "0.5"):
            with pytest.raises(TypeError, match=option):
                call(case.name, *args, **options | {option: value})


@each(FUNCTIONS)
@pytest.mark.parametrize("dtype", [complex, object, str, bytes, "m8[s]", np.longdouble])
def test_unsupported_dtypes(case, dtype):
    if np.dtype(dtype) == np.float64:
        pytest.skip("long double is float64 here")
    args, options = case.arguments(Draw((3, 4)))
    for position, arg in enumerate(args):
        with pytest.raises(TypeError, match=f"^{parameters(case)[position]} must"):
            call(case.name, *args[:position], arg.astype(dtype), *args[position + 1 :], **options)


@each(FUNCTIONS)
def test_masked_arrays_point_to_where(case):
    args, options = case.arguments(Draw((3, 4)))
    for position, arg in enumerate(args):
        with pytest.raises(TypeError, match="where="):
            call(case.name, *args[:position], np.ma.array(arg), *args[position + 1 :], **options)


@each(FUNCTIONS)
def test_a_sparse_matrix_is_refused_by_name(case):
    (first, *others), options = case.arguments(Draw((3, 4)))
    if (
        case.name.startswith("linear")
        or case.name.endswith(("_from_labels", "mutual_information"))
        or case.name == "entropy"
    ):
        pytest.skip("it takes sparse input")
    with pytest.raises(TypeError, match=f"^{parameters(case)[0]} is a scipy.sparse"):
        call(case.name, scipy.sparse.csr_array(first), *others, **options)


@pytest.mark.parametrize("second", [[0.9, 0.1], (0.9, 0.1), [7, 3], np.ones(2), [[1, 2], [3, 4]]])
@pytest.mark.parametrize(
    ("name", "meant"), [("entropy", "kl_divergence"), ("entropy_from_logits", "kl_from_logits")]
)
def test_a_second_distribution_in_place_of_the_axis(name, meant, second):
    with pytest.raises(TypeError, match=meant):
        call(name, [0.5, 0.5], second)


@pytest.mark.parametrize("member_axis", [1.5, 2, -1])
def test_a_bad_member_axis_is_named(member_axis):
    with pytest.raises((TypeError, ValueError), match="member_axis"):
        fastinfo.ensemble_uncertainty(np.ones((2, 3)), member_axis=member_axis)


def test_messages_point_only_to_functions_that_exist():
    advice = " ".join([*_errors._FOR_LOGITS.values(), *_errors._FOR_TWO_INPUTS.values()])
    assert set(re.findall(r"\w+", advice)) - {"or"} <= set(fastinfo.__all__)


TARGET_SHAPES = [((2, 3), -1), ((37, 3), -1), ((3, 67), -1), ((2, 50_001), -1), ((21, 9), 0)]


@each(BINARY + SOFT)
def test_a_target_out_of_range(case, dtype, isa):
    bad_values = [-100, -1e-30, -inf] + ([1.0001, 255] if case in BINARY else [])
    for shape, axis in TARGET_SHAPES:
        (logits, target), options = case.arguments(Draw(shape, axis, dtype))
        options.pop("sample_weight", None)
        for number, value in enumerate(bad_values):
            wrong = target.copy()
            wrong.flat[[0, -1, target.size // 2][number % 3]] = value
            with pytest.raises(ValueError, match="target must"):
                call(case.name, logits, wrong, **options)


@each(BINARY)
@pytest.mark.parametrize("target", [2, -0.5, np.uint8([0, 255, 0]), [1, -1, 1], [nan, 3, 0]])
def test_a_binary_target_of_any_type_is_checked(case, target):
    with pytest.raises(ValueError, match=r"target must lie in \[0, 1\]"):
        call(case.name, np.zeros(3), target)


@each(SOFT)
def test_what_a_target_with_the_logits_shape_cannot_be(case):
    logits, one_hot = np.arange(6.0).reshape(2, 3), np.array([[1, 0, 1], [0, 1, 0]])
    for same in (one_hot, one_hot.astype(bool)):
        np.testing.assert_equal(call(case.name, logits, same), call(case.name, logits, 1.0 * same))
        with pytest.raises(ValueError, match="binary_cross_entropy"):
            call(case.name, logits[:, :1], same[:, :1])
        with pytest.raises(ValueError, match="ignore_index"):
            call(case.name, logits, same, ignore_index=0)
    for wrong in (2 * one_hot, -100 * one_hot, np.uint8(255 * one_hot)):
        with pytest.raises(ValueError, match="labels drop the class axis, and counts are passed"):
            call(case.name, logits, wrong)
    assert np.isfinite(call(case.name, logits, 2.0 * one_hot)[0]).all()


@each([case for case in FUNCTIONS if case.axis is not Axis.NONE])
@pytest.mark.parametrize(
    ("axis", "error"),
    [
        (2, np.exceptions.AxisError),
        (-3, np.exceptions.AxisError),
        (2**70, (np.exceptions.AxisError, OverflowError)),
        ((1, -1), (ValueError, TypeError)),
        (1.0, TypeError),
        ("1", TypeError),
    ],
)
def test_bad_axes(case, axis, error):
    args, options = case.arguments(Draw((3, 4)))
    with pytest.raises(error):
        call(case.name, *args, **options | {"axis": axis})


@each(LABELLED)
@pytest.mark.parametrize("label", [41, -1, -99, 2**32 + 1, -(2**63), 41.0])
def test_a_label_out_of_range_is_named_with_its_position(case, label, isa):
    args, options = case.arguments(Draw((90, 41)))
    args[-1] = args[-1].astype(type(label))
    args[-1][73] = label
    with pytest.raises(IndexError, match=str(int(label))) as raised:
        call(case.name, *args, **options)
    assert "73" in str(raised.value)


@pytest.mark.parametrize("label", [0.5, nan, inf, 1e30, np.uint64(2**64 - 100)])
def test_labels_that_are_no_class(label):
    with pytest.raises((ValueError, IndexError), match=r"label|target"):
        fastinfo.cross_entropy(np.ones((1, 3)), np.array([label]))


@each([case for case in FUNCTIONS if len(case.inputs) > 1])
def test_shapes_that_disagree(case):
    (first, second, *others), options = case.arguments(Draw((3, 4)))
    with pytest.raises(ValueError, match="shape"):
        call(case.name, first, second[..., :-1], *others, **options)


@pytest.mark.parametrize("name", ["binary_cross_entropy", "squared_error", "gaussian_nll"])
def test_a_column_is_not_broadcast_against_a_row(name):
    for first, second in [((5, 1), (5,)), ((5,), (5, 1)), ((5, 5), (5,))]:
        with pytest.raises(ValueError, match="shape"):
            call(name, np.ones(first), np.ones(second))


@pytest.mark.parametrize("variance", [0, -1.0, np.float32(0), [-1.0], [1.0, 0.0, 1.0]])
def test_a_variance_must_be_positive(variance):
    out = np.ones(3)
    for options in ({}, {"out": out}):
        with pytest.raises(ValueError, match="variance"):
            fastinfo.gaussian_nll_and_grad(np.zeros(3), np.ones(3), variance, **options)
    assert out.all()


@each(COUNTED)
def test_a_negative_probability_points_to_the_function_for_logits(case, dtype, isa):
    tiny = np.finfo(dtype).smallest_subnormal
    for shape, axis in [
        ((2, 3), -1),
        ((37, 3), -1),
        ((3, 67), -1),
        ((2, 50_001), -1),
        ((9, 21), 0),
    ]:
        args, options = case.arguments(Draw(shape, axis, dtype))
        for name, arg in zip(parameters(case), args, strict=False):
            for position, value in [(0, -0.25), (-1, -tiny), (arg.size // 2, -inf)]:
                before, arg.flat[position] = arg.flat[position], value
                with pytest.raises(ValueError, match=f" {name} has.*(_from_logits|log_softmax)"):
                    call(case.name, *args, **options)
                arg.flat[position] = before


def test_a_nan_does_not_hide_a_negative_probability(dtype, isa):
    for row in ([nan, -1, 2], [-1, nan, 2], [2, -1, nan]):
        for p in (np.array(row, dtype), np.tile(dtype(row), (20, 1)), np.repeat(dtype(row), 64)):
            with pytest.raises(ValueError, match="negative"):
                fastinfo.entropy(p)
            with pytest.raises(ValueError, match="negative"):
                fastinfo.kl_divergence(np.ones_like(p), p)


def test_a_fractional_ignore_index():
    with pytest.raises(TypeError, match="integer"):
        fastinfo.cross_entropy([[1.0, 2.0]], [1], ignore_index=1.5)


def test_a_mask_of_the_wrong_shape():
    with pytest.raises(ValueError, match="where"):
        fastinfo.softmax(np.ones((2, 3)), where=[True, False])


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_a_bad_thread_count(threads, set_threads):
    before = fastinfo.get_num_threads()
    with pytest.raises((ValueError, TypeError)):
        set_threads(threads)
    assert fastinfo.get_num_threads() == before
