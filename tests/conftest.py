"""Fixtures that switch the instruction set and the thread count, and put them back."""

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastinfo
from fastinfo import _dispatch

pytest.register_assert_rewrite("bench_runs", "oracle")

# For a longer search: pytest tests/test_properties.py --hypothesis-profile=search
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("search", max_examples=500, derandomize=False, **_COMMON)
settings.register_profile("quick", max_examples=25, derandomize=True, **_COMMON)
settings.load_profile("quick")


@pytest.fixture(params=_dispatch.supported_isas())
def isa(request):
    """Run the test once on each instruction set that this CPU has."""
    before = _dispatch.current_isa()
    _dispatch.use_isa(request.param)
    yield request.param
    _dispatch.use_isa(before)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def set_threads():
    """`fastinfo.set_num_threads`, undone after the test."""
    before = fastinfo.get_num_threads()
    yield fastinfo.set_num_threads
    fastinfo.set_num_threads(before)
