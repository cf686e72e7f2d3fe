"""Time every function with pytest-benchmark, to compare one commit with another."""

import numpy as np
import pytest

from fastinfo.bench.check import compare, expected_results
from fastinfo.bench.inputs import Dataset


def test_function(benchmark, library, case):
    recipe = library.recipes(case.function.name, case.data.dtype).get("")
    if recipe is None:
        pytest.skip(f"{library.name} has no recipe for this case")
    arrays = Dataset(case.data).arguments(case.function)
    call = library.prepare(recipe, arrays, case.options)
    benchmark.group = str(case)
    benchmark.extra_info["elements"] = case.elements
    expected = expected_results(case, arrays)
    with np.errstate(all="ignore"), library.setting(case.function.name):
        assert compare(library.results(call()), expected, case).problem is None
        benchmark(call)
