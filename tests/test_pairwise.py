"""Divergence matrices: every way of cutting them, and pairs that a matrix product gets wrong."""

import exact
import numpy as np
import pytest
from oracle import assert_close, assert_same_bits, call, check, needs_long_double, on_each_isa

import fastinfo
from fastinfo import _kl_product

RTOL = {np.float32: 1e-5, np.float64: 1e-12}
both_measures = pytest.mark.parametrize("name", ["pairwise_kl", "pairwise_js"])
both_dtypes = pytest.mark.parametrize("dtype", RTOL)


def distributions(rng, rows, classes, dtype=np.float32, spread=3):
    return np.exp(spread * rng.standard_normal((rows, classes))).astype(dtype)


def check_against_rows(name, p, q=None, **options):
    """Compare with the row-wise function in float64, which is quick enough for large matrices."""
    by_rows = getattr(fastinfo, f"{name[-2:]}_divergence")
    want = by_rows(p.astype(np.float64)[:, None], p if q is None else q, **options)
    rtol = RTOL[p.dtype.type]
    on_each_isa(lambda: assert_close(call(name, p, q, **options)[0], want, rtol))


@both_measures
@both_dtypes
@pytest.mark.parametrize(
    ("rows", "columns", "classes"),
    [
        (1, 50, 9),
        (4, 5, 1),
        (33, 47, 2),
        (17, 65, 7),
        (530, 21, 70),
        (9, 410, 130),
        (5, 19, 4300),
        (140, 1030, 20),
        (40, 50, 2100),
    ],
)
def test_every_cut(name, dtype, rows, columns, classes, rng):
    p, q = (distributions(rng, count, classes, dtype) for count in (rows, columns))
    check_against_rows(name, p, q, base=2)
    check_against_rows(name, q)


@both_measures
@both_dtypes
@pytest.mark.parametrize("classes", [3, 40, 2200])
def test_zeros_follow_the_conventions(name, dtype, classes, rng):
    p = distributions(rng, 21, classes, dtype)
    p[rng.random(p.shape) < 1 / classes] = 0
    p[:, 1] = 0
    p[3], p[4], p[5, 0], p[6, 0] = 0, np.arange(classes) == 0, np.nan, np.inf
    check_against_rows(name, p)
    check_against_rows(name, p, p[::-1], pseudocount=0.25)


@needs_long_double
@both_measures
@both_dtypes
@pytest.mark.parametrize("classes", [2, 7, 150])
@pytest.mark.parametrize("clusters", [1, 3])
@pytest.mark.parametrize("noise", [0.3, 1e-2, 1e-5])
def test_near_equal_rows(name, dtype, classes, clusters, noise, rng):
    centres = distributions(rng, clusters, classes, np.float64)[np.arange(18) % clusters]
    p = centres * distributions(rng, 18, classes, np.float64, noise) * rng.uniform(1, 9, (18, 1))
    p = p.astype(dtype)
    rtol = RTOL[dtype] if noise > 1e-5 else max(RTOL[dtype], 1e-10)  # the reference's own error
    check(name, p[:7], p[7:], rtol=rtol)


@both_measures
@pytest.mark.parametrize("repeats", [27, 64])
def test_flat_stretches_do_not_pile_up_rounding(name, repeats, rng):
    check_against_rows(name, np.repeat(distributions(rng, 200, 2, spread=1), repeats, axis=1))


@both_dtypes
def test_a_class_that_few_rows_have(dtype, rng):
    p = distributions(rng, 160, 20, dtype, spread=1)
    p[::2, :4] = 0
    check_against_rows("pairwise_kl", p)


@both_measures
def test_rows_that_differ_in_their_last_digits(name, rng):
    p = distributions(rng, 1, 9, np.float64) * distributions(rng, 4, 9, np.float64, 1e-13)
    formula = exact.EXACT[f"{name[-2:]}_divergence"]
    want = np.array([[formula(a, b)[0] for b in p] for a in p])
    on_each_isa(lambda: assert_close(call(name, p)[0], want, 1e-12))


@both_measures
@both_dtypes
@pytest.mark.parametrize("classes", [3, 100])
def test_identical_and_proportional_rows_give_zero(name, dtype, classes, rng, isa):
    counts = rng.integers(0, 50, (20, classes)).astype(dtype) + np.eye(1, classes, dtype=dtype)
    for other in (None, counts.copy(), 3 * counts):
        assert not np.diagonal(call(name, counts, other)[0]).any()
    assert not call(name, np.broadcast_to(counts[0], counts.shape))[0].any()


@both_measures
@pytest.mark.parametrize("classes", [3, 30])
def test_rows_of_any_magnitude(name, classes, rng):
    scales = np.float32([1e-42, 1e-30, 1e-9, 1, 1e12, 1e20, 3e38])[:, None]
    p = rng.uniform(0.1, 1, (7, classes)).astype(np.float32) * scales
    check_against_rows(name, p)
    p[3, 0] = 1e-44
    check_against_rows(name, p[2:])


@both_dtypes
@pytest.mark.parametrize("noise", [1, 1e-3, 1e-7])
def test_product_with_close_rows_zeros_and_invalid_rows(dtype, noise, rng):
    centres = distributions(rng, 3, 60, np.float64)[np.arange(150) % 3]
    p = (centres * distributions(rng, 150, 60, np.float64, noise)).astype(dtype)
    check_against_rows("pairwise_kl", p[::3], p[::3].copy())
    p[::2, :4], p[3], p[5, 0], p[7, 0] = 0, 0, np.nan, np.inf
    check_against_rows("pairwise_kl", p, base=2)
    check_against_rows("pairwise_kl", p, p[::-1], pseudocount=0.25)
    with pytest.raises(ValueError, match=r"pairwise_kl .* kl_from_logits"):
        fastinfo.pairwise_kl(p, -p)


@pytest.fixture(params=["chosen", "plain", "centred"])
def any_product(request, monkeypatch):
    """The product must be accurate even where its method was a poor choice."""
    choose = _kl_product._choose

    def choose_for_other_rows(p, q, dtype, pseudocount):
        spread = {"plain": 9, "centred": 0.5}[request.param]
        rows = distributions(np.random.default_rng(1), 400, p.shape[1], dtype, spread)
        return choose(rows, rows, dtype, 0.0)

    if request.param != "chosen":
        monkeypatch.setattr(_kl_product, "_choose", choose_for_other_rows)


@both_dtypes
@pytest.mark.parametrize("classes", [16, 250])
def test_product_does_not_lose_many_equal_tiny_terms(dtype, classes, rng, any_product):
    # Each row's tail is flat, at a level near that where its terms vanish from a sum.
    rows = 200 if classes == 16 else 120
    tails = np.finfo(dtype).eps * 10 ** rng.uniform(-3, 1, (rows, 1))
    p = np.hstack([distributions(rng, rows, 3, dtype, 1), np.tile(tails, classes - 3)])
    check_against_rows("pairwise_kl", p.astype(dtype))


@both_dtypes
def test_product_of_flat_stretches(dtype, rng, any_product):
    p = np.repeat(distributions(rng, 100, 3, dtype, spread=1.5), 170, axis=1)
    check_against_rows("pairwise_kl", p)


@both_dtypes
def test_product_of_rows_of_any_magnitude(dtype, rng, any_product):
    limits = np.finfo(dtype)
    scales = np.array([limits.tiny / 64, limits.tiny * 1e9, 1, 1e20, limits.max], dtype)
    p = rng.uniform(0.01, 1, (100, 60)).astype(dtype) ** 3 * np.tile(scales, 20)[:, None]
    check_against_rows("pairwise_kl", p)


@both_dtypes
@pytest.mark.parametrize("options", [{}, {"pseudocount": 0.5}, {"base": 0.5}])
def test_product_of_clusters_within_clusters(dtype, options, rng):
    p = np.ones((240, 100))
    for count, noise in [(2, 3), (4, 1e-2), (8, 1e-5), (80, 1e-7)]:
        p *= distributions(rng, count, 100, np.float64, noise).repeat(240 // count, axis=0)
    p[:120, :5] = 0
    p = rng.permutation(p).astype(dtype)
    check_against_rows("pairwise_kl", p, p[::-1], **options)


@both_dtypes
@pytest.mark.parametrize("kind", ["clusters", "copies", "multiples", "empty", "heavy"])
def test_product_leaves_few_pairs_to_the_row_kernel(dtype, kind, rng, monkeypatch):
    counts = rng.integers(1, 999, (300, 100)).astype(dtype)
    members = counts[rng.integers(3, size=300)]
    p = {
        "clusters": members * distributions(rng, 300, 100, dtype, 1e-4),
        "copies": members,
        "multiples": members * rng.integers(1, 99, (300, 1)).astype(dtype),
        "empty": counts * (np.arange(300) % 2 == 0)[:, None],
        "heavy": np.vstack([1e9 * distributions(rng, 1, 100, dtype), counts[1:]]),
    }[kind]
    run, pairs = _kl_product.run, []

    def counting_run(kernel, *arguments, **options):
        result = run(kernel, *arguments, **options)
        if kernel.name == "kl_divergence":
            pairs.append(result.size)
        return result

    monkeypatch.setattr(_kl_product, "run", counting_run)
    matrix = fastinfo.pairwise_kl(p)
    assert sum(pairs) < 0.01 * matrix.size
    want = fastinfo.kl_divergence(p[:30, None].astype(np.float64), p)
    assert_close(matrix[:30], want, RTOL[dtype])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int32", ">f8"])
def test_product_of_other_dtypes_and_orders(dtype, rng):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    counts = rng.integers(0, 99, (3, 100))[rng.integers(3, size=200)]
    counts[100:, 0] += rng.integers(9, size=100)
    p = np.asfortranarray(counts).astype(dtype)
    matrix = fastinfo.pairwise_kl(p, p[::-1])
    want = fastinfo.kl_divergence(counts[:, None], counts[::-1])
    assert_close(matrix, want, RTOL[matrix.dtype.type])


def test_js_is_exactly_symmetric(rng, isa):
    p = distributions(rng, 230, 10)
    matrix = fastinfo.pairwise_js(p)
    assert_same_bits([matrix, matrix], [matrix.T, fastinfo.pairwise_js(p, p.copy())])


@both_measures
@pytest.mark.parametrize("classes", [8, 300])
def test_threads_do_not_change_the_bits(name, classes, rng, set_threads):
    p = distributions(rng, 5, classes)[np.arange(300) % 5]
    p *= distributions(rng, 300, classes, spread=0.01)
    results = []
    for threads in (1, 2, 7):
        set_threads(threads)
        results.append(call(name, p) + call(name, p, p[:70]))
    assert_same_bits(results[0] * 2, results[1] + results[2])


@both_measures
def test_empty_input(name):
    assert call(name, np.ones((0, 3)), np.ones((5, 3)))[0].shape == (0, 5)
    assert np.isnan(call(name, np.ones((5, 0)))[0]).sum() == 25


@both_measures
@pytest.mark.parametrize("rows", [2, 20])
def test_bad_input(name, rows):
    p = np.ones((rows, 8))
    for first, second in [(p[0], None), (p, p[0]), (p, p[:, :1]), (p[None], p)]:
        with pytest.raises(ValueError, match="shape"):
            call(name, first, second)
    with pytest.raises(ValueError, match="pseudocount"):
        call(name, p, pseudocount=-1)
    with pytest.raises(ValueError, match="from_logits"):
        call(name, p, p - 1.5 * np.eye(rows, 8), pseudocount=1)


@both_measures
def test_data_frames_must_agree_on_classes_but_not_on_rows(name, rng):
    pd = pytest.importorskip("pandas")
    p = pd.DataFrame(distributions(rng, 6, 3), columns=list("abc"))
    assert_same_bits(call(name, p, p[::-1]), call(name, p.to_numpy(), p.to_numpy()[::-1]))
    with pytest.raises(ValueError, match="labels differ"):
        call(name, p, p[list("cba")])
