"""Checking a contender's results against the reference's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastinfo import reference
from fastinfo.bench.cases import Case
from fastinfo.bench.inputs import smallest_normal
from fastinfo.bench.peers.base import flatten

# Loose on purpose: these tell another formula from an inaccurate one, which is timed and shown.
_TOLERANCE = {"float64": 1e-6, "float32": 2e-3, "float16": 2e-2, "bfloat16": 1e-1}
_MOST_COMPARED = 1 << 16
_PAIRWISE_ROWS = 16
_DISAGREES = "disagrees with the reference"


class Comparison(NamedTuple):
    problem: str | None
    error: float | None  # the worst relative error of any element


def expected_results(case: Case, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The reference's results; of a pairwise matrix, only the rows that `compare` looks at."""
    if case.function.form == "pairwise":
        arrays = [_checked_rows(arrays[0]), arrays[1]]
    return flatten(getattr(reference, case.function.public_name)(*arrays, **case.options))


def _checked_rows(array: np.ndarray) -> np.ndarray:
    """The reference forms every term of a pairwise matrix, which would take seconds for all."""
    return array[:: len(array) // _PAIRWISE_ROWS | 1] if array.ndim else array


def compare(
    results: Sequence[np.ndarray], expected: Sequence[np.ndarray], case: Case
) -> Comparison:
    """Check results against the reference's, on an even sample of each large array."""
    if case.function.form == "pairwise":
        results = [_checked_rows(result) for result in results]
    if [result.shape for result in results] != [array.shape for array in expected]:
        return Comparison("its results differ from the reference's in number or shape", None)
    dtype = case.data.dtype
    tiny = smallest_normal(dtype)  # results below this may be flushed to zero
    agrees, worst = True, 0.0
    for result, exact in zip(results, expected, strict=True):
        got, want = _sample(result), _sample(exact)
        finite = np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return Comparison(_DISAGREES, None)
        gap, size = np.abs(got[finite] - want[finite]), np.abs(want[finite])
        if not np.isfinite(gap).all():
            return Comparison(_DISAGREES, None)
        # A reduction is a sum of terms of order 1, however small it comes out.
        is_reduction = case.function.form != "linear" and exact.shape != case.data.shape
        scale = size.max(initial=float(is_reduction or case.function.form == "pairwise"))
        agrees &= bool(gap.max(initial=0.0) <= _TOLERANCE[dtype] * scale + tiny)
        if case.function.form == "linear":
            size.fill(scale)  # the entries of a matrix product cancel, whoever computes it
        normal = size >= tiny
        worst = max(worst, float((gap[normal] / size[normal]).max(initial=0.0)))
    return Comparison(None if agrees else _DISAGREES, worst if math.isfinite(worst) else None)


def _sample(array: np.ndarray) -> np.ndarray:
    step = array.size // _MOST_COMPARED + 1
    while math.gcd(step, array.size) > 1:  # or the sample would miss whole rows or classes
        step += 1
    return array.flat[::step].astype(np.float64)
