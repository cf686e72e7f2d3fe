"""The ufuncs of fastinfo.compat.scipy, against SciPy's and against exact values."""

import doctest
import importlib.metadata
import pickle
import runpy
from unittest import mock

import mpmath
import numpy as np
import pytest
from scipy import special

from fastinfo.compat import scipy as compat
from fastinfo.compat.scipy import _ufunc_table

inf, nan = np.inf, np.nan
EXACT = {
    "expit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "log_expit": lambda x: -mpmath.log1p(mpmath.exp(-x)),
    "entr": lambda x: -x * mpmath.log(x),
    "rel_entr": lambda x, y: x * mpmath.log(x / y),
    "kl_div": lambda x, y: x * mpmath.log(x / y) - x + y,
    "xlogy": lambda x, y: x * mpmath.log(y),
    "xlog1py": lambda x, y: x * mpmath.log1p(y),
}
each_ufunc = pytest.mark.parametrize("name", EXACT)
# Short runs go straight to a kernel, and long ones through the engine.
each_size = pytest.mark.parametrize("size", [1, 10, 300, 5000])


def arguments(name, shape):
    return list(np.random.default_rng(0).uniform(-0.5, 3, (getattr(special, name).nin, *shape)))


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    tolerance = 2e-5 if expected.dtype == "f4" else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10, strict=True)


def check(name, *args, **options):
    assert_same(getattr(compat, name)(*args, **options), getattr(special, name)(*args, **options))


def assert_accurate(name, *args, ulps, least):
    """`least` is the absolute error that is allowed besides."""
    with mpmath.workdps(80), np.errstate(all="ignore"):
        points = zip(*(x.tolist() for x in args), strict=True)
        expected = np.array([float(EXACT[name](*map(mpmath.mpf, point))) for point in points])
        expected = np.where(np.isinf(expected.astype(args[0].dtype)), expected * inf, expected)
    for copies in (1, 50):
        actual = getattr(compat, name)(*(np.tile(x, copies) for x in args))[-len(expected) :]
        np.testing.assert_allclose(actual, expected, ulps * np.finfo(actual.dtype).eps, least)


@each_ufunc
@each_size
def test_options_and_layouts(name, size):
    args = arguments(name, (3, size))
    check(name, *args, dtype="f4")
    check(name, *(x.astype("f4") for x in args), dtype="f8")
    check(name, *(x[::-1, ::-2] for x in args))
    check(name, *[np.broadcast_to(0.5, size)] * len(args))
    check(name, *[args[0], 0.25][: len(args)])
    check(name, *[args[0][:, :1], args[-1][0]][: len(args)])


@each_ufunc
@each_size
def test_out_and_where(name, size):
    args = arguments(name, (3, size))
    for where in (True, args[0] > 1, np.array([[True], [False], [True]])):
        out = np.full((3, size), 7, "f4")
        assert getattr(compat, name)(*args, out, where=where) is out
        # SciPy 1.17's own where= writes to the wrong addresses, so it must not be called.
        assert_same(out, np.where(where, getattr(special, name)(*args), 7).astype("f4"))


@each_ufunc
@each_size
def test_overlapping_out(name, size):
    for source, target in [(np.s_[:], np.s_[:]), (np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])]:
        for written in range(getattr(special, name).nin):
            args = arguments(name, (size + 1,))
            expected = getattr(compat, name)(*(x[source] for x in args))
            getattr(compat, name)(*(x[source] for x in args), out=args[written][target])
            np.testing.assert_array_equal(args[written][target], expected)


@each_size
def test_each_step_of_a_reduction_sees_the_last(size):
    y = np.random.default_rng(0).uniform(2.7, 2.74, size)
    expected = y[0] * np.cumprod([1, *np.log(y[1:])])
    np.testing.assert_allclose(compat.xlogy.accumulate(y), expected, rtol=1e-11)
    np.testing.assert_allclose(compat.xlogy.reduce(y), expected[-1], rtol=1e-11)


@each_ufunc
@pytest.mark.parametrize("copies", [1, 400])
def test_special_values_are_scipys_and_do_not_warn(name, copies, dtype, isa):
    values = np.array([-inf, -1e30, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, inf, nan], dtype)
    args = [np.tile(x.ravel(), copies) for x in np.meshgrid(*[values] * getattr(special, name).nin)]
    with np.errstate(all="raise"):
        actual = getattr(compat, name)(*args)
    assert_same(actual, getattr(special, name)(*args))


@pytest.mark.parametrize("name", ["expit", "log_expit"])
def test_sigmoids_are_accurate_down_to_subnormal_results(name, dtype, isa):
    limit = 104 if dtype is np.float32 else 746
    x = np.linspace(limit - 40, limit, 41)
    x = np.concatenate([x, -x, np.linspace(-40, 40, 41)]).astype(dtype)
    assert_accurate(name, x, ulps=4, least=np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("name", ["entr", "rel_entr", "kl_div", "xlogy", "xlog1py"])
def test_terms_are_accurate_over_the_whole_range(name, dtype, isa, rng):
    info = np.finfo(dtype)
    ends = [
        info.smallest_subnormal,
        info.tiny / 3,
        info.tiny,
        info.tiny * 3,
        info.max / 3,
        info.max,
    ]
    values = np.array([*ends, 1e-20, 0.3, 1 - info.eps, 1, 1.2, 7, 1e20], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    base = rng.uniform(0.1, 9, 100).astype(dtype)
    near = base * (1 + rng.choice([-1, 1], 100) * np.logspace(-0.1, np.log10(info.eps), 100))
    x, y = np.append(x, base), np.append(y, near.astype(dtype))
    if name == "xlog1py":
        below = np.logspace(np.log10(info.eps), -0.1, 30, dtype=dtype)
        x, y = np.append(x, np.ones(60, dtype)), np.concatenate([y, -below, below - 1])
    assert_accurate(name, *[x, y][: getattr(special, name).nin], ulps=12, least=4 * info.tiny)


@each_ufunc
def test_they_are_ufuncs_with_scipys_loops(name):
    ours = getattr(compat, name)
    assert ours.types == getattr(special, name).types
    assert pickle.loads(pickle.dumps(ours)) is ours
    examples = doctest.DocTestParser().get_doctest(ours.__doc__, {name: ours}, name, None, None)
    assert doctest.DocTestRunner().run(examples) == (0, 1)


@pytest.mark.parametrize(
    ("version", "first"),
    [
        (["1.17.1"], "d"),
        (["1.18.0rc1"], "f"),
        (["2.0.0"], "f"),
        (importlib.metadata.PackageNotFoundError, "f"),
    ],
)
def test_small_integers_follow_the_installed_scipy_or_else_the_newest(version, first):
    with mock.patch("importlib.metadata.version", side_effect=version):
        rows = runpy.run_path(_ufunc_table.__file__)["ROWS"]
    assert {row.type_codes[0] for row in rows if row.name.startswith(("x", "expit"))} == {first}


def test_other_dtypes_go_to_scipy():
    check("expit", np.longdouble([-12000, -1, 0, 1, 12000]))
    check("log_expit", np.longdouble([-12000, -1, 0, 1, 12000]))
    check("xlogy", [0, 2, 1j], [0, -1, 1 + 1j])
    check("xlog1py", np.complex64([0, 2, 1j]), 1e-9j)
    with pytest.raises(TypeError):
        compat.entr([1j])
    absent = mock.patch.dict("sys.modules", {"scipy.special": None})
    with absent, pytest.raises(ImportError, match="needs SciPy"):
        compat.xlogy(1j, 2)


@pytest.mark.parametrize("where", [True, np.arange(30_000) % 5000 > 0])
def test_an_interrupted_ufunc_raises(where):
    """NumPy calls the loop many times when it casts or masks, and must still see the exception."""
    x = np.arange(30_000)
    interrupted = mock.patch("fastinfo._engine.run", side_effect=KeyboardInterrupt)
    with interrupted as run, pytest.raises(KeyboardInterrupt):
        compat.expit(x, np.empty(x.shape), where=where)
    assert run.call_count == 1
