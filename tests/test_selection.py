"""top_k and sample on the rows that a selection finds hard. functions.py covers their layouts."""

import awkward
import numpy as np
import pytest
from oracle import check

import fastinfo
from fastinfo.reference._selection import _filtered

inf, nan = np.inf, np.nan


def rows_of_each_kind(classes, rng):
    noise, place = rng.standard_normal(classes), np.arange(classes)
    return np.stack(
        [
            3 * noise - 90,
            np.sort(noise),
            np.sort(noise)[::-1],
            np.zeros(classes),
            np.round(noise),  # a few values, each many times, with both zeros among them
            np.where(place % 97 == 0, noise, -inf),
            np.where(place < classes - 3, -1e9, noise),
            # The best classes are all dealt to a few groups, in rising order.
            *(np.where(place % period < 4, place / classes, -5.0) for period in (128, 200, 208)),
        ]
    )


@pytest.mark.parametrize("classes", [1, 2, 9, 32, 33, 64, 65, 1000, 20_011])
def test_top_k_is_the_start_of_a_stable_sort(classes, dtype, rng):
    x = rows_of_each_kind(classes, rng).astype(dtype)
    for k in {min(k, classes) for k in (1, 2, 7, 50, classes // 3 + 1, classes)}:
        check("top_k", x, k)


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_top_k_of_rows_that_define_no_distribution(k, dtype):
    rows = [[1, nan, 3, nan, -inf], [0, inf, 2, inf, nan], [-inf] * 5, [nan] * 5, [0, 4, 1, 3, 2]]
    check("top_k", np.array(rows, dtype), k)
    check("top_k", np.repeat(np.array(rows, dtype), 300, axis=1), 200 * k)


def test_top_k_keeps_a_confident_class_accurate(dtype):
    check("top_k", np.array([1.0, 60.0, -0.5], dtype), 3, rtol=2e-6)


def test_rows_too_long_for_the_scratch_block(rng):
    x = rng.standard_normal((2, 300_000)).astype(np.float16)
    check("top_k", x, 70_000, rtol=1e-5)
    np.testing.assert_array_equal(fastinfo.sample(x, top_p=0), x.argmax(-1))


FILTERS = [
    {},
    {"temperature": 0.6},
    {"top_k": 12},
    {"top_p": 0.9},
    {"top_p": 0.2, "temperature": 3.0},
    {"min_p": 0.05},
    {"temperature": 1.5, "top_k": 40, "top_p": 0.8, "min_p": 0.1},
]


def assert_drawn_from(p, x, draws, **filters):
    """A chi-square test at five standard deviations; the rarest classes are pooled."""
    drawn = fastinfo.sample(np.broadcast_to(x, (draws, len(x))), rng=1, **filters)
    counts, expected = np.bincount(drawn, minlength=len(x)), draws * p
    assert not counts[p == 0].any()
    assert counts[expected > 25].all()
    rare = expected < 10
    counts = np.append(counts[~rare], counts[rare].sum())
    expected = np.append(expected[~rare], expected[rare].sum())
    statistic = np.sum((counts - expected) ** 2 / np.maximum(expected, 10))
    assert statistic < len(counts) + 5 * np.sqrt(2 * len(counts))


@pytest.mark.parametrize("filters", FILTERS, ids=str)
def test_draws_follow_the_filters_of_transformers(filters, dtype, isa, rng):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    warpers = {
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    x = np.where(rng.random(301) < 0.8, 2 * rng.standard_normal(301), -inf).astype(dtype)
    scores = torch.tensor(x[None], dtype=torch.float64)
    for name in filter(filters.__contains__, warpers):
        scores = warpers[name](filters[name])(None, scores)
    p = scores.softmax(-1)[0].numpy()
    np.testing.assert_allclose(_filtered(x.astype(float), **filters), p, rtol=1e-12)
    assert_drawn_from(p, x, 50_000, **filters)


@pytest.mark.parametrize("filters", [{"top_p": 0.377}, {"top_k": 150, "top_p": 0.81}], ids=str)
def test_draws_from_each_kind_of_row(filters, dtype, isa, rng):
    for x in rows_of_each_kind(421, rng).astype(dtype):
        assert_drawn_from(_filtered(x.astype(float), **filters), x, 10_000, **filters)


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({"top_p": 0.5}, [0, 2]),  # they sum to exactly a half
        ({"top_p": 0.51}, [0, 2, 3]),
        ({"top_p": 0}, [0]),
        ({"top_p": 1, "min_p": 0, "top_k": 10**30}, [0, 2, 3, 4]),
        ({"top_k": 1}, [0, 2, 3, 4]),
        ({"min_p": 1}, [0, 2, 3, 4]),
    ],
    ids=str,
)
def test_ties_at_the_edge_of_a_filter(filters, kept, dtype, isa):
    x = np.tile(np.array([1.3, -inf, 1.3, 1.3, 1.3], dtype), (200, 1))
    assert np.unique(fastinfo.sample(x, rng=0, **filters)).tolist() == kept


@pytest.mark.parametrize("uniform", [0.0, 1 - 2.0**-53])
def test_the_extreme_uniform_numbers_draw_no_masked_class(uniform, dtype, isa, rng):
    class Constant(np.random.Generator):
        def random(self, size):
            return np.full(size, uniform)

    x = np.full((200, 700), -inf, dtype)
    x[:, 200:400] = rng.standard_normal((200, 200))
    assert set(fastinfo.sample(x, rng=Constant(np.random.PCG64()))) == {399 if uniform else 200}


def test_a_seed_gives_the_same_draws_for_any_threads_and_layout(set_threads, rng):
    x = rng.standard_normal((3, 67, 2000), np.float32)
    options = {"top_k": 900, "top_p": 0.3, "rng": 5}
    set_threads(1)
    alone = fastinfo.sample(x, **options)
    for threads, layout in enumerate(awkward.VIEWS, 1):
        set_threads(threads)
        np.testing.assert_array_equal(fastinfo.sample(layout(x), **options), alone)


def test_a_generator_goes_on_to_new_draws():
    x, generator = np.zeros((20, 1000)), np.random.default_rng(3)
    halves = [fastinfo.sample(half, top_p=0.5, rng=generator) for half in (x[:10], x[10:])]
    np.testing.assert_array_equal(np.concatenate(halves), fastinfo.sample(x, top_p=0.5, rng=3))
    assert np.any(fastinfo.sample(x) != fastinfo.sample(x))


@pytest.mark.parametrize("filters", FILTERS, ids=str)
@pytest.mark.parametrize("classes", [3, 5000])
def test_sample_refuses_a_row_that_defines_no_distribution(filters, classes, dtype, isa):
    for part, value, cause in [
        (slice(None), -inf, "is all -inf"),
        (slice(None), nan, "holds NaN"),
        (-1, nan, "holds NaN"),
        (1, inf, r"holds \+inf"),
    ]:
        x = np.tile(np.linspace(9, 0, classes, dtype=dtype), (7, 1))
        x[4, part] = value
        with pytest.raises(ValueError, match=f"row 4 of logits {cause}"):
            fastinfo.sample(x, **filters)


@pytest.mark.parametrize(
    ("name", "option", "value", "error"),
    [
        ("top_k", "k", 0, ValueError),
        ("top_k", "k", 4, ValueError),
        ("top_k", "k", 1.5, TypeError),
        ("top_k", "axis", None, TypeError),
        ("sample", "axis", (0, 1), TypeError),
        ("sample", "temperature", 0, ValueError),
        ("sample", "top_k", 0, ValueError),
        ("sample", "top_k", 0.9, TypeError),
        ("sample", "top_p", 1.1, ValueError),
        ("sample", "top_p", nan, ValueError),
        ("sample", "min_p", -0.1, ValueError),
    ],
)
def test_errors_name_the_option(name, option, value, error):
    with pytest.raises(error, match=rf"\b{option}\b"):
        getattr(fastinfo, name)(np.zeros((2, 3)), **{option: value})
