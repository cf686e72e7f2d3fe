"""Every function through each way in which the engine cuts up an array."""

import functools
import os

import awkward
import numpy as np
import pytest
from functions import CASES, FULL, KERNEL_CASES, OUT_CASES, Draw, each, map_arrays
from oracle import assert_same_bits, call, check

import fastinfo

# name: shape, axis, layout
PATHS = {
    "short rows, several batches": ((531, 3), -1, np.copy),
    "short rows, too few to transpose": ((3, 5), -1, np.copy),
    "short rows in short runs": ((41, 3, 6), -1, awkward.trimmed),
    "along rows, several to a batch": ((37, 53), -1, np.copy),
    "along rows, one to a batch": ((3, 9001), -1, np.copy),
    "along rows that do not merge": ((3, 2, 5, 67), -1, awkward.trimmed),
    "one row in pieces": ((170_003,), 0, np.copy),
    "rows whose terms outgrow a tile": ((2, 20_001), -1, np.copy),
    "staged rows in pieces": ((2, 70_001), -1, awkward.every_other),
    "across rows": ((7, 300), 0, np.copy),
    "across rows, many classes": ((2, 150, 35), 1, np.copy),
    "across rows, too few for a vector": ((5, 301, 3), 1, np.copy),
    "across rows a page apart": ((9, 1024), 0, np.copy),
    "across few staged rows, which fill the buffers": ((3001, 16), 0, awkward.every_other),
    "across rows in pieces": ((4099, 19), 0, np.copy),
    "Fortran order": ((70, 41), -1, awkward.fortran),
    "adjacent axes": ((5, 4, 9), (1, 2), np.copy),
    "axes apart": ((6, 19, 7), (2, 0), np.copy),
    "axes apart, across rows": ((3, 4, 5, 21), (0, 2), np.copy),
    "axes apart, in pieces": ((301, 2, 157), (0, 2), np.copy),
    "all axes": ((5, 6, 7), None, awkward.trimmed),
    "no axes": ((5, 6), (), np.copy),
}
# Large enough to be shared between threads: by rows, by pieces, and by pieces across rows.
THREADED = [((40_001, 5), -1), ((203, 1001), -1), ((1, 400_003), -1), ((12_001, 19), 0)]


@pytest.mark.parametrize(
    ("case", "shape", "axis", "layout"),
    [
        pytest.param(case, shape, axis, layout, id=f"{case.id}-{name}")
        for case in KERNEL_CASES
        for name, (shape, axis, layout) in PATHS.items()
        if case.accepts(shape, axis)
    ],
)
def test_paths(case, shape, axis, layout, dtype):
    case.check(Draw(shape, axis, dtype), layout)


@pytest.mark.parametrize(
    "levels",
    [(0, 9, -30, 4), (-100, 0, -88, -700), (-np.inf, 0, -1e9, 5), (2000, 2090, 2070, 2085)],
    ids=["near", "far", "masked", "large"],
)
@pytest.mark.parametrize("temperature", [1.0, 0.7])
def test_a_long_row_whose_parts_lie_at_different_levels(levels, temperature, dtype, rng):
    """Each piece's terms wait in the output at a scale of their own."""
    logits = rng.standard_normal((2, 140_000)) + np.repeat(levels, 35_000)
    logits, labels = logits.astype(dtype), np.array([40_000, 139_999])
    check("softmax", logits, temperature=temperature)
    check("cross_entropy_and_grad", logits, labels, temperature=temperature)
    fresh = fastinfo.softmax(logits, temperature=temperature)
    assert_same_bits([fastinfo.softmax(logits, temperature=temperature, out=logits)], [fresh])


@pytest.mark.parametrize("p_level", [0, -60, -1e9, -np.inf])
@pytest.mark.parametrize("q_level", [0, 1e-3, -60, -1e9, -np.inf])
def test_kl_of_a_long_row_whose_parts_lie_at_different_levels(p_level, q_level, dtype, rng):
    """Pieces are merged by the chain rule, including those that one side gives no mass."""
    p = rng.standard_normal(140_000)
    q = p + 1e-3 * rng.standard_normal(p.size)
    p[30_000:100_000] += p_level
    q[30_000:100_000] += q_level
    check("kl_from_logits", p.astype(dtype), q.astype(dtype))


@pytest.mark.parametrize("classes", [1003, 70_001])
def test_outputs_too_large_for_the_cache(classes, isa, rng):
    logits = rng.standard_normal((3, classes), np.float32)
    labels = np.array([5, -100, classes - 1])
    copies = 2**25 // logits.nbytes + 1
    many = np.tile(logits, (copies, 1)), np.tile(labels, copies)
    _, gradient = fastinfo.cross_entropy_and_grad(*many, reduction="sum")
    _, wanted = fastinfo.cross_entropy_and_grad(logits, labels, reduction="sum")
    np.testing.assert_array_equal(gradient, np.tile(wanted, (copies, 1)))


@pytest.mark.parametrize("classes", [1003, 70_001])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_streamed_probabilities(name, classes, isa, rng):
    """Wherever `out` lies in its page, it gets the bits that a small call gives."""
    logits = rng.standard_normal((3, classes), np.float32)
    copies = 2**25 // logits.nbytes + 1
    many, function = np.tile(logits, (copies, 1)), getattr(fastinfo, name)
    wanted = np.tile(function(logits), (copies, 1))
    np.testing.assert_array_equal(function(many), wanted)
    np.testing.assert_array_equal(function(many, out=np.empty_like(many)), wanted)


@each(KERNEL_CASES)
def test_half_precision_in_pieces(case):
    case.check(Draw((1, 70_001), -1, awkward.HALVES[1]))


@each(KERNEL_CASES)
def test_every_remainder(case, dtype):
    for classes in [*range(1, 19), 31, 32, 33, *range(46, 66), 127, 129]:
        rows = 1 + classes * 7 % 37
        case.check(Draw((rows, classes), -1, dtype, seed=classes))


@each(KERNEL_CASES)
def test_same_bits_for_any_thread_count(case, dtype, isa, set_threads):
    for shape, axis in THREADED:
        args, options = case.arguments(Draw(shape, axis, dtype))
        set_threads(1)
        alone = call(case.name, *args, **options)
        for threads in (2, 5):
            set_threads(threads)
            assert_same_bits(call(case.name, *args, **options), alone)


@each(KERNEL_CASES)
def test_same_bits_for_any_alignment(case, dtype, isa):
    for shape, axis in [((37, 5), -1), ((3, 1003), -1), ((40, 37), 0)]:
        arguments = case.arguments(Draw(shape, axis, dtype))
        results = []
        for offset in (0, 8, 24, 32):
            args, options = map_arrays(lambda a, n=offset: awkward.at_offset(a, n), *arguments)
            results.append(call(case.name, *args, **options))
            assert_same_bits(results[-1], results[0])


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@each(CASES)
@pytest.mark.parametrize("at_end", [True, False], ids=["end", "start"])
def test_arrays_beside_a_protected_page(case, at_end, isa):
    def guarded(array):
        return awkward.beside_protected_page(array, at_end)

    shapes = [(1, 1), (17, 2), (33, 3), (16, 5), (32, 11), (5, 27), (2, 37), (1, 8195)]
    for dtype in (np.float32, np.float64, np.float16, np.int8):
        for shape, axis in [(shape, -1) for shape in shapes] + [((3, 21), 0), ((35, 17), 0)]:
            arguments = case.arguments(Draw(shape, axis, dtype))
            wanted = call(case.name, *arguments[0], **arguments[1])
            args, options = map_arrays(guarded, *arguments)
            if case in OUT_CASES:
                blank = np.zeros_like(wanted[case.results.index(FULL)])
                options["out"] = case.out_option(functools.partial(guarded, blank))
            for got, want in zip(call(case.name, *args, **options), wanted, strict=True):
                assert np.allclose(got, want, rtol=1e-3, atol=1e-6, equal_nan=True)
