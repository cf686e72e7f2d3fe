"""fastinfo.compat.scipy against SciPy. Our side always runs with SciPy made unimportable."""

import inspect
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import special, stats
from scipy.spatial import distance

from fastinfo.compat import scipy as compat

HOMES = dict.fromkeys(compat.__all__, special) | {"entropy": stats, "jensenshannon": distance}
PEERS = {name: getattr(home, name) for name, home in HOMES.items()}
ROW_FUNCTIONS = ["softmax", "log_softmax", "logsumexp", "entropy", "jensenshannon"]
TOLERANCES = {"float16": 1e-2, "float32": 2e-5}
inf, nan = np.inf, np.nan


def without_scipy():
    names = ["scipy", "scipy.special", "scipy.stats", "scipy.spatial.distance"]
    return mock.patch.dict(sys.modules, dict.fromkeys(names))


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
        return
    tolerance = TOLERANCES.get(expected.dtype.name, 1e-12)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10, strict=True)


def check(name, *args, **options):
    """Require SciPy's result, or its type of error, without its help."""
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = PEERS[name](*args, **options)
        except (TypeError, ValueError) as error:
            with without_scipy(), pytest.raises(type(error)):
                getattr(compat, name)(*args, **options)
        else:
            with without_scipy():
                assert_same(getattr(compat, name)(*args, **options), expected)


def positive(shape, dtype="float64", seed=0):
    return np.random.default_rng(seed).uniform(1, 5, shape).astype(dtype)


def arguments(name, shape, dtype="float64"):
    count = getattr(PEERS[name], "nin", 2 if name == "jensenshannon" else 1)
    return [positive(shape, dtype, seed) for seed in range(count)]


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_signature(name):
    def outline(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert outline(getattr(compat, name)) == outline(PEERS[name])


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "f2", "f4", "f8", ">f8"])
@pytest.mark.parametrize("name", PEERS)
def test_dtypes(name, dtype):
    args = arguments(name, (6, 5), dtype)
    if dtype == "f2" and name in ("entropy", "jensenshannon"):  # SciPy normalises in float16
        assert_same(getattr(compat, name)(*args), PEERS[name](*(x.astype("f4") for x in args)))
    else:
        check(name, *args)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1, 0), 3, -4, (0, 0)])
@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_axes(name, axis):
    args = arguments(name, (3, 40, 5))
    check(name, *args, axis=axis)
    if "softmax" not in name:
        check(name, *args, axis=axis, keepdims=True)


@pytest.mark.parametrize("axis", [(), [0, 1]])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_takes_no_axes_but_not_a_list(name, axis):
    check(name, positive((2, 3)), axis)


@pytest.mark.parametrize("name", PEERS)
def test_scalars_and_containers(name):
    for shape, convert in [((), float), ((), np.float32), ((), np.asarray), ((4,), list)]:
        check(name, *map(convert, arguments(name, shape)))
    check(name, *map(pd.Series, arguments(name, 4)))
    check(name, *(np.ma.masked_array(x, [0, 1, 0, 0]) for x in arguments(name, 4)))


@pytest.mark.parametrize("name", ["logsumexp", "entropy", "jensenshannon"])
def test_keepdims_of_a_scalar(name):
    check(name, *arguments(name, ()), keepdims=True)


@pytest.mark.parametrize(("shape", "axis"), [((0,), None), ((0, 3), 0), ((0, 3), 1), ((0, 0), 1)])
@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_empty(name, shape, axis):
    check(name, *arguments(name, shape), axis=axis)
    if name == "logsumexp":
        check(name, np.ones(shape), axis, return_sign=True)
        check(name, np.ones(shape), axis, b=2.0)
        check(name, np.ones(shape), axis, b=2.0, return_sign=True)


NON_FINITE = np.array([[inf, 1, -inf], [-inf] * 3, [-inf, 1, 2], [nan, 1, inf], [1, 2, 3]])


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_non_finite_rows(name):
    check(name, NON_FINITE, axis=1)
    check(name, NON_FINITE.T.astype("f4"), axis=0)
    check(name, inf)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_warns_of_a_row_without_a_total(name):
    with pytest.warns(RuntimeWarning, match="invalid value"):
        getattr(compat, name)([-inf, -inf])


def test_softmax_keeps_fortran_order():
    assert compat.softmax(np.asfortranarray(positive((4, 5))), axis=1).flags.f_contiguous


@pytest.mark.parametrize("return_sign", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.usefixtures("isa")
class TestWeightedLogsumexp:
    @pytest.mark.parametrize("axis", [None, 0, 1])
    @pytest.mark.parametrize("shape", [(7, 3), (70, 45), (3, 50_001)])
    def test_signed_weights(self, shape, axis, dtype, return_sign):
        # Whole numbers, so that terms cancel exactly or not much: anything else is ill-conditioned.
        a, b = positive((2, *shape), dtype).round() - 2
        check("logsumexp", a, axis, b, return_sign=return_sign)
        check("logsumexp", a - 50, axis, -b, keepdims=True, return_sign=return_sign)

    @pytest.mark.parametrize(
        "b", [2, -0.5, [1, 2, 3], np.float64(2), np.ones((4, 1, 1), "i1"), [True], np.ones(2)]
    )
    def test_broadcasting_and_promotion(self, b, dtype, return_sign):
        check("logsumexp", positive((2, 3), dtype), -1, b, return_sign=return_sign)

    def test_special_values(self, dtype, return_sign):
        logs, weights = [0, 1, -inf, inf, nan], [1, -1, 2, inf, -inf, nan]
        a0, a1, b0, b1 = np.meshgrid(logs, logs, weights, weights)
        a, b = np.stack([a0, a1], -1).astype(dtype), np.stack([b0, b1], -1).astype(dtype)
        agreed = ~(np.isposinf(a).any(-1) & np.isinf(b).any(-1))
        check("logsumexp", a[agreed], -1, b[agreed], return_sign=return_sign)
        check("logsumexp", a, -1, return_sign=return_sign)

    def test_weights_at_the_ends_of_the_range(self, dtype, return_sign):
        info = np.finfo(dtype)
        b = np.array([[info.max / 4], [info.tiny], [info.tiny / 4]], dtype)
        check("logsumexp", np.array([0, -1, -2], dtype), 1, b, return_sign=return_sign)

    def test_zero_weight_hides_its_term(self, dtype, return_sign):
        a = np.array([[1, nan], [1, inf], [1, 1e4], [1, 2]], dtype)
        b = np.array([[1, 0], [-1, 0], [2, 0], [0, 0]], dtype)
        check("logsumexp", a, 1, b, return_sign=return_sign)


def test_weighted_logsumexp_keeps_small_terms():
    assert compat.logsumexp([0, -40], b=[1, 2]) == pytest.approx(2 * np.exp(-40), rel=1e-14, abs=0)


@pytest.mark.parametrize("base", [None, 2, 0.5, 1, 0, -2])
def test_base(base):
    p, q = arguments("jensenshannon", (4, 3))
    check("entropy", p.astype("f4"), base=base)
    check("entropy", p, q, base)
    check("jensenshannon", p, q, base)


def test_zeros_negatives_and_non_finite_probabilities():
    rows = np.array([[1, 2], [0, 3], [0, 0], [-1, -2], [-1, 2], [inf, 1], [nan, -1]])
    check("entropy", [-1, 1])
    for p in rows:
        check("entropy", p)
        for name in ("entropy", "jensenshannon"):
            check(name, p, rows[:3], axis=-1)
            check(name, p, rows, axis=-1, keepdims=True)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("nan_policy", ["propagate", "omit", "raise", "skip"])
def test_entropy_drops_nans_and_masked_entries(nan_policy, axis):
    p, q = arguments("jensenshannon", (4, 5))
    p[0, 1] = q[2, 2] = p[3] = nan
    masked = np.ma.masked_array(q, positive((4, 5), seed=2) > 4)
    for args in [(p,), (p, q), (np.ma.masked_invalid(p),), (p, masked), (masked, masked[::-1])]:
        check("entropy", *args, axis=axis, nan_policy=nan_policy)


def test_dropping_an_entry_gives_the_bits_of_a_zero():
    p, q = arguments("jensenshannon", (5, 200))
    p[0] = q[0] = 0
    expected = compat.entropy(p, q)
    np.testing.assert_array_equal(compat.entropy(np.ma.masked_equal(p, 0), q), expected)
    p[0] = nan
    np.testing.assert_array_equal(compat.entropy(p, q, nan_policy="omit"), expected)


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, 3, None]),
        pd.array([1, 3, None], "Float32"),
        pd.Series([1, 3, None], dtype="Int64"),
        pd.Series([1, 3, None], dtype="float64[pyarrow]"),
        pl.Series([1, 3, None]),
        pa.array([1, 3, None]),
    ],
)
def test_a_missing_value_is_a_nan(values):
    other = np.array([1, 2, 4], np.asarray(values).dtype)
    for name in ("softmax", "log_softmax", "logsumexp"):
        check(name, values)
    check("logsumexp", other, b=values)
    check("jensenshannon", values, other)
    for nan_policy in ("propagate", "omit", "raise"):
        check("entropy", values, nan_policy=nan_policy)
        check("entropy", other, values, nan_policy=nan_policy)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("shape", [(), (3,), (2, 1), (3, 2), (4,)])
def test_entropy_broadcasts_before_normalising(shape, axis):
    check("entropy", positive((2, 3)), positive(shape, seed=1), axis=axis, keepdims=True)


def test_entropy_promotes_like_numpy():
    for qk in (2.0, positive(3, "i1"), positive(3, "i8"), [1.0, 2.0, 3.0]):
        check("entropy", positive(3, "f4", seed=1), qk)


def test_jensenshannon_broadcasts_whole_rows():
    check("jensenshannon", positive((4, 3)), positive((4, 1), seed=1))
    check("jensenshannon", positive((4, 3)), positive(3, seed=1), axis=-1)
    check("jensenshannon", positive(4), positive(3))


def test_where_we_differ_on_purpose():
    assert compat.log_softmax([0.0, -40.0])[0] == pytest.approx(-np.exp(-40), rel=1e-14, abs=0)
    np.testing.assert_allclose(compat.softmax(np.uint8([1, 2])), special.softmax([1, 2]), 1e-3)
    assert compat.logsumexp(np.empty((0, 2))) == -inf
    assert compat.logsumexp([1000, 1000], b=[1, -1], return_sign=True) == (-inf, 0)
    assert np.isnan(compat.logsumexp([-1000], b=[-1]))
    p = positive((5, 200))
    nearby = compat.jensenshannon(p, p + 1e-12 * positive((5, 200), seed=1))
    assert ((nearby > 0) & (nearby < 1e-11)).all()
    assert compat.jensenshannon(*arguments("jensenshannon", 3, "f4"), base=2).dtype == "f4"


HANDED_OVER = [
    *[
        (name, arguments(name, 3, dtype))
        for name in ("softmax", "log_softmax", "logsumexp")
        for dtype in ("complex128", "longdouble")
    ],
    ("logsumexp", [[1.0, 2.0], None, [1j, 1]]),
    ("jensenshannon", [positive((3, 3)), positive(3, seed=1)]),
    ("jensenshannon", [positive((3, 3)), positive((1, 3), seed=1)]),
]


@pytest.mark.parametrize(("name", "args"), HANDED_OVER)
def test_what_the_kernels_do_not_cover_goes_to_scipy(name, args):
    assert_same(getattr(compat, name)(*args), PEERS[name](*args))
    with without_scipy(), pytest.raises(ImportError, match="needs SciPy"):
        getattr(compat, name)(*args)


@pytest.mark.parametrize("name", PEERS)
def test_object_arrays_are_refused(name):
    with pytest.raises(TypeError):
        getattr(compat, name)(*arguments(name, 3, object))


def test_other_libraries_arrays_go_to_scipy_in_its_array_api_mode(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check("softmax", positive(3))
    with without_scipy(), pytest.raises(ImportError, match="needs SciPy"):
        compat.softmax(pd.Series(positive(3)))
