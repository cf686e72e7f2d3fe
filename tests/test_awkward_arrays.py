"""Every function on every layout, dtype and container."""

import inspect
import itertools

import awkward
import numpy as np
import pytest
from functions import ALL_CASES, FULL, KERNEL_CASES, OUT_CASES, Draw, each, map_arrays
from oracle import call, expect

import fastinfo
from fastinfo import _runtime, reference

SHAPE = (3, 18, 35)
NAMES = {name for name in fastinfo.__all__ if name.islower() and not hasattr(_runtime, name)}


def test_the_table_and_the_reference_have_every_public_function():
    of_labels = {name for name in NAMES if name.endswith("_from_labels")}  # see test_labels.py
    assert {case.name for case in ALL_CASES} | of_labels == NAMES == set(reference.__all__)


@pytest.mark.parametrize("name", sorted(NAMES))
def test_the_reference_has_the_same_signature(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        positional = [p.name for p in found if p.kind is not p.KEYWORD_ONLY]
        return positional, {p.name: p.default for p in found if p.name != "out"}

    assert parameters(reference) == parameters(fastinfo)


@each(ALL_CASES)
@pytest.mark.parametrize("layout", awkward.LAYOUTS)
def test_layouts(case, layout):
    for axis, dtype in zip((0, 1, -1), (np.float64, np.float16, np.float32), strict=True):
        case.check(Draw(SHAPE, axis, dtype), layout)


@each(ALL_CASES)
def test_each_argument_in_a_layout_of_its_own(case):
    layouts = itertools.cycle(awkward.LAYOUTS)
    for axis in (0, 1, 2) * 3:
        case.check(Draw(SHAPE, axis, np.float32), lambda array: next(layouts)(array))


@each(ALL_CASES)
def test_zero_strides(case, dtype, isa):
    tolerance = 1e-5 if dtype == np.float32 else 1e-13
    for axis, repeated_axis in itertools.product((0, -1), repeat=2):
        args, options = case.arguments(Draw(SHAPE, axis, dtype))
        args = [awkward.repeated(args[0], repeated_axis), *args[1:]]
        wanted = expect(case.name, *args, **options)
        for got, want in zip(call(case.name, *args, **options), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


@each(ALL_CASES)
def test_dtypes(case):
    for dtype in awkward.DTYPES:
        case.check(Draw((21, 7), -1, dtype))
        case.check(Draw((3, 45), -1, dtype))


@each(ALL_CASES)
@pytest.mark.parametrize("container", awkward.CONTAINERS)
def test_containers(case, container):
    case.check(Draw((4, 5)), container)


@each(ALL_CASES)
def test_inputs_are_left_untouched(case, dtype, isa):
    args, options = case.arguments(Draw(SHAPE, -1, dtype))
    before = map_arrays(np.copy, args, options)
    call(case.name, *args, **options)
    np.testing.assert_equal((args, options), before)


@each(OUT_CASES)
@pytest.mark.parametrize("layout", [np.copy, awkward.fortran, awkward.rotated])
def test_results_follow_the_memory_order_of_the_first_input(case, layout):
    (first, *others), options = case.arguments(Draw(SHAPE))
    results = call(case.name, layout(first), *others, **options)
    assert results[case.results.index(FULL)].strides == layout(first).strides


@each(KERNEL_CASES)
def test_many_dimensions(case):
    case.check(Draw((2,) * 7 + (1,) * 13 + (3,), 3, np.float32), awkward.backwards)


@pytest.mark.parametrize("dtype", awkward.HALVES)
def test_every_half_precision_value_is_read_and_rounded_rightly(dtype, isa):
    with np.errstate(all="ignore"):
        values = np.arange(2**16, dtype=np.uint16).view(dtype)
        wide = values.astype(np.float32)
        for layout in (np.copy, awkward.every_other):
            for function in (fastinfo.sigmoid, fastinfo.log_sigmoid):
                got = function(layout(values)).astype(np.float32)
                np.testing.assert_array_equal(got, function(wide).astype(dtype).astype(np.float32))
        squares = fastinfo.squared_error(values, 0.0, reduction="none").astype(np.float32)
        wanted = fastinfo.squared_error(wide, 0.0, reduction="none").astype(dtype)
        np.testing.assert_array_equal(squares, wanted.astype(np.float32))


@pytest.mark.parametrize("dtype", awkward.INTEGERS)
def test_integers_are_read_over_their_whole_range(dtype, isa):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.max, info.max // 2 + 1, 0, 1] * 9, dtype)
    np.testing.assert_array_equal(fastinfo.logsumexp(values[:, None]), values.astype(float))
