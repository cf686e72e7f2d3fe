"""Our own exp and log, stepping through the bit patterns of their whole range."""

import numpy as np
import pytest
from oracle import needs_long_double

from fastinfo._engine import ELEMENTWISE, kernels, run

WORST_ULP = {"exp": 3, "log": 3, "log1p": 3}  # as stated in _native/maths/elementary.pxd


def evaluate(name, x):
    return run(getattr(kernels, name), (x,), ELEMENTWISE)


def bit_patterns(low, high, dtype, count):
    """Floats from `low` to `high`, which have one sign, evenly spaced as integers."""
    unsigned = f"u{np.dtype(dtype).itemsize}"
    first, last = sorted(np.array([low, high], dtype).view(unsigned).tolist())
    step = (last - first) // count | 1
    return (np.arange((last - first) // step + 1, dtype=unsigned) * step + first).view(dtype)


def worst_ulp(name, dtype, count):
    info = np.finfo(dtype)
    ranges = {  # all of it, and the part where errors are largest
        "exp": [
            (-0.0, np.log(info.tiny) + 1e-3),
            (-0.1, np.log(info.tiny) + 1e-3),
            (0.1, np.log(info.max) - 1e-3),
        ],
        "log": [(info.smallest_subnormal, info.max), (0.25, 4)],
        "log1p": [(4 * info.tiny, info.max / 4), (0.01, 4)],
    }
    x = np.concatenate([bit_patterns(*span, dtype, count) for span in ranges[name]])
    exact = getattr(np, name)(x.astype(np.float64 if dtype is np.float32 else np.longdouble))
    return np.max(abs(evaluate(name, x) - exact) / np.spacing(abs(exact).astype(dtype)))


@needs_long_double
@pytest.mark.parametrize("count", [150_000, pytest.param(20_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", WORST_ULP)
def test_worst_error(name, count, dtype, isa):
    assert worst_ulp(name, dtype, count) <= WORST_ULP[name]


def test_exp_underflows_to_exactly_zero(dtype, isa):
    info = np.finfo(dtype)
    x = bit_patterns(np.log(info.tiny) - 1, -np.inf, dtype, 100_000)
    assert not evaluate("exp", x).any()


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("exp", [0.0, -0.0, -np.inf, np.nan, 710.0, np.inf], [1, 1, 0, np.nan, np.inf, np.inf]),
        ("log", [1.0, 0.0, np.inf, np.nan], [0, -np.inf, np.inf, np.nan]),
        ("log1p", [0.0, np.nan], [0, np.nan]),
    ],
)
def test_special_values(name, x, expected, dtype, isa):
    np.testing.assert_array_equal(evaluate(name, np.array(x, dtype)), expected)
