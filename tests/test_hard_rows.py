"""Hard rows against mpmath: alone, among ordinary rows, inside long rows and along other axes."""

import functools

import hard_rows
import numpy as np
import pytest
from exact import EXACT
from oracle import (
    NEGLIGIBLE_DIVERGENCE,
    assert_close,
    call,
    check,
    expect,
    needs_long_double,
    on_each_isa,
)

import fastinfo

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-12}

# Rows, classes (None keeps the row's own) and the class axis: one of each path through the engine.
PLACEMENTS = [
    (1, None, 1),
    (37, None, 1),
    (37, None, 0),
    (1, 67, 1),
    (19, 131, 1),
    (19, 131, 0),
    (2, 5003, 1),
    (17, 4099, 0),
    (1, 170_001, 1),
]


def one_input(rows):
    return {kind: [(row,)] for kind, row in rows.items()}


def with_labels(rows):
    """The likeliest class and the least likely."""
    return {kind: [(row, np.argmax(row)), (row, np.argmin(row))] for kind, row in rows.items()}


def one_way(pairs):
    return {kind: [pair] for kind, pair in pairs.items()}


def both_ways(pairs):
    return {kind: [pair, pair[::-1]] for kind, pair in pairs.items()}


# Functions, their rows, how those become arguments, and the padding that changes no result.
FAMILIES = [
    (
        "softmax log_softmax logsumexp softmax_and_logsumexp entropy_from_logits",
        (hard_rows.logits, one_input, [-np.inf]),
    ),
    (
        "cross_entropy cross_entropy_and_grad cross_entropy_grad_hess token_stats",
        (hard_rows.logits, with_labels, [-np.inf]),
    ),
    ("cross_entropy cross_entropy_and_grad", (hard_rows.soft_targets, one_way, [-np.inf, 0.0])),
    (
        "kl_from_logits js_from_logits distillation_loss distillation_loss_and_grad",
        (hard_rows.logit_pairs, both_ways, [-np.inf, -np.inf]),
    ),
    ("entropy", (hard_rows.counts, one_input, [0.0])),
    (
        "kl_divergence js_divergence cross_entropy_from_probs",
        (hard_rows.count_pairs, both_ways, [0.0, 0.0]),
    ),
]
each_family = pytest.mark.parametrize(
    ("name", "family"),
    [
        pytest.param(name, family, id=f"{name}-{family[0].__name__}")
        for names, family in FAMILIES
        for name in names.split()
    ],
)


def examples(family, dtype):
    rows, as_arguments, _ = family
    for kind, calls in as_arguments(rows(hard_rows.Limits(dtype))).items():
        for args in calls:
            yield kind, [np.array(arg, dtype) if np.ndim(arg) else arg for arg in args]


def unreduced(name):
    is_loss = name.removesuffix("_and_grad").endswith(("cross_entropy", "_loss"))
    return {"reduction": "none"} if is_loss else {}


def cancelling_scale(name, part):
    """The difference of two softmaxes is accurate relative to them, not to itself."""
    return 0.1 if (name, part) == ("distillation_loss_and_grad", 1) else 0.0


def for_each_example(family, dtype, test):
    """Report every kind that fails, as one fault often explains several."""
    failures = []
    for kind, args in examples(family, dtype):
        try:
            test(args)
        except AssertionError as error:
            notes = "; ".join(getattr(error, "__notes__", ()))
            failures.append(f"{kind}: {[arg.tolist() for arg in args]}: {error} ({notes})")
    assert not failures, "\n".join(failures)


@functools.cache
def ordinary_rows(rows, classes, dtype, seed):
    """Fit to be logits, counts or soft targets."""
    return np.random.default_rng(seed).uniform(0.1, 4, (rows, classes)).astype(dtype)


def place(args, paddings, rows, classes, axis):
    """Spread a hard row from end to end of the middle one of `rows` padded rows."""
    length = len(args[0])
    columns = np.linspace(0, (classes or length) - 1, length).astype(int)
    placed = []
    for number, arg in enumerate(args):
        if np.ndim(arg):
            batch = ordinary_rows(rows, classes or length, arg.dtype, number).copy()
            batch[rows // 2] = paddings[number]
            batch[rows // 2, columns] = arg
            placed.append(batch if axis == 1 else batch.T.copy())
        else:
            placed.append(np.full(rows, columns[arg]))
    return placed, columns


@each_family
def test_hard_row_is_right_wherever_it_sits(name, family, dtype):
    @functools.cache
    def neighbour(rows, classes, label):
        """The results of the ordinary row before the hard one."""
        args = [ordinary_rows(rows, classes, np.dtype(dtype), n)[rows // 2 - 1] for n in (0, 1)]
        args = args[: len(family[2])] + ([] if label is None else [label])
        return expect(name, *args, **unreduced(name))

    def compare(placed, columns, wanted, rows, axis):
        results = call(name, *placed, axis=axis, **unreduced(name))
        label = placed[-1][0] if placed[-1].ndim == 1 else None
        for part, want in enumerate(wanted):
            got = results[part] if axis == 1 else results[part].T
            hard = got[rows // 2, columns] if want.ndim else got[rows // 2]
            assert_close(hard, want, TOLERANCE[dtype], cancelling_scale(name, part))
            if rows > 2:
                beside = neighbour(rows, placed[0].shape[axis], label)[part]
                assert_close(got[rows // 2 - 1], beside, scale=abs(beside).max())

    def test(args):
        wanted = EXACT[name](*args)
        for rows, classes, axis in PLACEMENTS:
            placed, columns = place(args, family[2], rows, classes, axis)
            try:
                on_each_isa(functools.partial(compare, placed, columns, wanted, rows, axis))
            except AssertionError as error:
                error.add_note(f"shape {placed[0].shape}, axis {axis}")
                raise

    for_each_example(family, dtype, test)


@pytest.mark.parametrize("measure", ["kl", "js"])
def test_hard_pairs_in_a_matrix(measure, dtype):
    def test(args):
        (want,) = EXACT[f"{measure}_divergence"](*args)
        for rows, classes in [(1, None), (19, None), (19, 131)]:
            (p, q), _ = place(args, [0.0, 0.0], rows, classes, 1)

            def compare(p=p, q=q, middle=rows // 2):
                (matrix,) = call(f"pairwise_{measure}", p, q)
                assert_close(matrix[middle, middle], want, TOLERANCE[dtype])

            on_each_isa(compare)

    for_each_example((hard_rows.count_pairs, both_ways, None), dtype, test)


def test_two_members_disagree_by_their_js_divergence(dtype):
    def test(args):
        (want,) = EXACT["js_from_logits"](*args)
        for rows, classes in [(1, None), (19, None), (3, 131), (1, 70_001)]:
            members, _ = place(args, [-np.inf, -np.inf], rows, classes, 1)

            def compare(members=members, middle=rows // 2):
                got = fastinfo.ensemble_uncertainty(members).disagreement[middle]
                assert_close(got, want, TOLERANCE[dtype], NEGLIGIBLE_DIVERGENCE)

            on_each_isa(compare)

    for_each_example((hard_rows.logit_pairs, one_way, None), dtype, test)


@needs_long_double
@pytest.mark.parametrize("temperature", [0.03, 0.7, 40.0])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "entropy_from_logits"])
def test_hard_rows_with_a_temperature(name, temperature, dtype):
    def test(args):
        check(name, *args, temperature=temperature, rtol=TOLERANCE[dtype])

    for_each_example(FAMILIES[0][1], dtype, test)


@needs_long_double
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("smoothing", [1e-9, 0.25, 1.0])
def test_hard_rows_with_label_smoothing(smoothing, weighted, dtype):
    def test(args):
        options = {"label_smoothing": smoothing, "rtol": TOLERANCE[dtype], "reduction": "none"}
        if weighted:
            options["weight"] = np.resize([0.5, 0.0, 0.25], len(args[0]))
        for logits, label in [args, (np.tile(args[0], (21, 1)), np.full(21, args[1]))]:
            check("cross_entropy", logits, label, **options)
            check("cross_entropy_and_grad", logits, label, scale=smoothing, **options)

    for_each_example(FAMILIES[1][1], dtype, test)


@pytest.mark.parametrize("name", ["kl_from_logits", "js_from_logits", "distillation_loss"])
@pytest.mark.parametrize("shape", [(1, 4), (40, 4), (3, 300), (1, 200_000)])
def test_shifted_logits_diverge_by_exactly_zero(name, shape, dtype, isa, rng):
    logits = (rng.integers(-64, 64, shape) / 8).astype(dtype)
    for shift in (0, 3, -1000.5):
        for temperature in (1.0, 0.3):
            assert not np.any(call(name, logits, logits + shift, temperature=temperature))


@pytest.mark.parametrize("classes", [1, 3, 50, 200_000])
def test_certainty_is_exact(classes, dtype, isa, rng):
    counts = np.zeros((7, classes), dtype)
    labels = rng.integers(classes, size=7)
    counts[range(7), labels] = [1, 3, 49, 0.1, 1e-30, 1e30, 12345]
    logits = np.where(counts > 0, counts, -np.inf)
    assert not fastinfo.entropy(counts).any()
    assert not fastinfo.entropy_from_logits(logits).any()
    for name in ("kl_divergence", "js_divergence", "cross_entropy_from_probs"):
        assert not np.any(call(name, counts, 3 * counts)), name
    loss, grad = fastinfo.cross_entropy_and_grad(logits, labels)
    assert loss == 0
    assert not grad.any()
    np.testing.assert_array_equal(fastinfo.softmax(logits), counts > 0)


@pytest.mark.parametrize("mask", [-1e4, -1e9, "lowest", -np.inf])
@pytest.mark.parametrize("shape", [(40, 6), (3, 300), (1, 200_000)])
def test_masked_classes_get_exactly_zero(shape, mask, dtype, isa, rng):
    logits = rng.standard_normal(shape).astype(dtype)
    logits[:, : shape[1] // 2] = np.finfo(dtype).min if mask == "lowest" else mask
    labels = np.full(shape[0], shape[1] - 1)
    for result in (fastinfo.softmax(logits), fastinfo.cross_entropy_and_grad(logits, labels)[1]):
        np.testing.assert_array_equal(result == 0, logits < -1000)


@pytest.mark.parametrize(
    ("name", "values", "target"),
    [
        ("sigmoid", hard_rows.scores, None),
        ("log_sigmoid", hard_rows.scores, None),
        ("surprisal", hard_rows.probabilities, None),
        *[
            (f"binary_cross_entropy{suffix}", hard_rows.scores, target)
            for suffix in ("", "_and_grad", "_grad_hess")
            for target in (0.0, 1.0, 0.125)
        ],
    ],
)
def test_hard_elements(name, values, target, dtype, isa):
    x = np.array(values(hard_rows.Limits(dtype)), dtype)
    args = [x] if target is None else [x, np.full_like(x, target)]
    wanted = EXACT[name](*args)
    for index in [slice(None), *range(len(x))]:
        results = call(name, *[arg[index] for arg in args], **unreduced(name))
        for got, want in zip(results, wanted, strict=True):
            assert_close(got, want[index], TOLERANCE[dtype])


@pytest.mark.parametrize("length", [6, 3000])
def test_half_precision_sums_do_not_overflow(length):
    big = np.resize(np.float16([60000, 100, 35000]), (9, length))
    check("entropy", big, rtol=1e-5)
    check("kl_divergence", big, big[:, ::-1], rtol=1e-5)
    check("logsumexp", big, rtol=1e-5)
    check("cross_entropy", big * np.float16([1, -1] * (length // 2)), np.full(9, 3), rtol=1e-5)
    check("binary_cross_entropy", big, 0.0, rtol=1e-5)
    check("squared_error", big, -big, rtol=1e-5)


@needs_long_double
@pytest.mark.parametrize("classes", [1000, 170_001])
def test_one_class_among_many_equal_ones(classes, dtype):
    """Adding the same small term again and again rounds the same way each time."""
    for lead in (0.01, 12.0, 40.0):
        x = np.full(classes, -0.3, dtype)
        x[classes // 3] += lead
        tolerance = {"rtol": TOLERANCE[dtype]}
        check("log_softmax", x, **tolerance)
        check("entropy_from_logits", x, **tolerance)
        check("entropy", np.exp(x), **tolerance)
        check("kl_from_logits", x, x[::-1], **tolerance)
        check("kl_divergence", np.exp(x), np.exp(x[::-1]), **tolerance)


def test_a_float32_mean_survives_a_sum_beyond_float32():
    logits = np.tile(np.float32([0, -3e38]), (500, 1))
    check("cross_entropy", logits, np.ones(500, int))
    check("binary_cross_entropy", logits, 1.0)
