"""scipy.sparse input gives what its dense form gives, at a cost that follows its stored entries."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastinfo
from fastinfo import _sparse, reference

FORMATS = ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


def counts(rng, shape=(30, 70)):
    """Rows from empty to full, and an empty column."""
    density = np.linspace(0, 1, shape[0])[:, None] ** 2
    table = rng.integers(1, 9, shape) * (rng.random(shape) < density)
    table[:, 1] = 0
    return table


def check(name, matrix, *args, **options):
    dense, before = matrix.toarray(), pickle.dumps(getattr(matrix, "data", None))
    expected = getattr(fastinfo, name)(dense, *args, **options)
    actual = getattr(fastinfo, name)(matrix, *args, **options)
    assert type(actual) is type(expected)
    rtol = 2e-6 if expected.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(actual, expected, rtol, atol=1e-30, strict=True)
    assert pickle.dumps(getattr(matrix, "data", None)) == before


def check_all(matrix):
    for pseudocount in (0, 0.5):
        check("mutual_information", matrix, pseudocount=pseudocount, base=2)
        for axis in (0, -1, None):
            check("entropy", matrix, axis, pseudocount=pseudocount, base=2)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", FORMATS)
def test_formats(layout, kind, rng):
    matrix = getattr(sparse, f"{layout}_{kind}")(counts(rng))
    check_all(matrix)
    check("entropy", matrix, 0, keepdims=True)
    check("mutual_information", matrix, keepdims=True)


def test_rows_of_every_length(dtype, isa, set_threads, rng):
    lengths = np.r_[[0] * 9000, [1] * 5000, 16_384, 16_384, 16_385, 3, np.arange(0, 300), 70_000, 0]
    offsets = np.append(0, lengths.cumsum())
    values = (rng.random(offsets[-1]) ** 8).astype(dtype)
    values[offsets[:-1][lengths == 3]] = 1e20  # a confident row keeps its digits
    columns = np.arange(len(values)) - offsets[:-1].repeat(lengths)
    matrix = sparse.csr_array((values, columns, offsets))
    expected = [fastinfo.entropy(row) for row in np.split(values, offsets[1:-1])]
    set_threads(1)
    actual = fastinfo.entropy(matrix)
    np.testing.assert_allclose(actual, expected, rtol=20 * np.finfo(dtype).eps, strict=True)
    set_threads(3)
    np.testing.assert_array_equal(fastinfo.entropy(matrix), actual)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f4", "f8"])
def test_dtypes(dtype, rng):
    check_all(sparse.csr_array(counts(rng).astype(dtype)))


@pytest.mark.parametrize("entries", [5, 600])
@pytest.mark.parametrize("index_type", ["i4", "i8"])
def test_repeats_explicit_zeros_and_unsorted_entries(entries, index_type, rng, monkeypatch):
    monkeypatch.setattr(_sparse, "_BAND_ENTRIES", 50)
    rows, columns = np.sort(rng.integers(0, 20, entries)), rng.integers(0, 90, entries)
    values = rng.integers(0, 4, entries).astype(float)
    # A negative entry is fine if a repeat makes up for it.
    rows, columns, values = np.r_[0, 0, rows], np.r_[3, 3, columns], np.r_[-1, 2, values]
    parts = values, columns.astype(index_type), rows.searchsorted(np.arange(21)).astype(index_type)
    check_all(sparse.coo_array((values, (rows, columns)), shape=(20, 90)))
    check_all(sparse.csr_array(parts, shape=(20, 90)))
    check_all(sparse.csc_array(parts, shape=(90, 20)))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 4), (1, 1)])
def test_nothing_stored(shape):
    check_all(sparse.csr_array(shape))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(value):
    check_all(sparse.csr_array([[value, 0, 1], [0, 2, 3]]))


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e307])
def test_extreme_counts(scale, rng):
    matrix = sparse.csr_array(counts(rng) * scale)
    check("mutual_information", matrix)
    check("entropy", matrix)
    if scale > 1e-300:
        check("entropy", matrix, pseudocount=scale)
        check("mutual_information", matrix, pseudocount=scale)
    check("mutual_information", sparse.csr_array([[1, 0], [0, 1e-200]]) * max(scale, 1))


@pytest.mark.parametrize("axis", [0, -1, (0, 2), (), None])
def test_other_numbers_of_axes(axis, rng):
    check("entropy", sparse.coo_array(counts(rng).reshape(30, 7, 10)), axis, pseudocount=0.1)
    if axis != (0, 2):
        check("entropy", sparse.csr_array(counts(rng)[20]), axis)


def test_a_nearly_independent_table_stays_accurate(rng):
    table = np.outer(np.append(rng.random(20), 1e-12), np.append(rng.random(30), 1e-12))
    table *= 1 + 1e-6 * rng.standard_normal(table.shape)
    table[0, -1] = table[-1, 3] = 0
    expected = reference.mutual_information(table.astype(np.longdouble))
    actual = fastinfo.mutual_information(sparse.csr_array(table))
    assert actual == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("layout", ["csr", "coo", "dok", "lil"])
def test_a_billion_columns(layout, rng):
    width, table = 10**9, counts(rng)
    narrow = sparse.coo_array(table)
    coords = narrow.row, narrow.col * (width // 70)
    matrix = sparse.coo_array((narrow.data, coords), shape=(30, width)).asformat(layout)
    tracemalloc.start()
    for name, options in [("entropy", {}), ("entropy", {"axis": None}), ("mutual_information", {})]:
        expected = getattr(fastinfo, name)(table, **options)
        np.testing.assert_allclose(getattr(fastinfo, name)(matrix, **options), expected, rtol=1e-12)
    smoothed = fastinfo.entropy(matrix, pseudocount=1e-7)
    assert fastinfo.mutual_information(matrix, pseudocount=1e-7) > 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    total = table.sum(1) + width * 1e-7
    p, each_other = (table + 1e-7) / total[:, None], 1e-7 / total
    expected = -(p * np.log(p)).sum(1) - (width - 70) * each_other * np.log(each_other)
    np.testing.assert_allclose(smoothed, expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["entropy", "mutual_information"])
def test_bad_input(name):
    function, matrix = getattr(fastinfo, name), sparse.csr_array(np.ones((3, 3)))
    with pytest.raises(ValueError, match="negative"):
        function(-matrix)
    with pytest.raises(ValueError, match="negative"):
        function(-matrix, pseudocount=2)
    with pytest.raises(ValueError, match="pseudocount"):
        function(matrix, pseudocount=-1)
    with pytest.raises(TypeError, match="complex"):
        function(matrix * 1j)
    matrix.indptr[1] = 10**6
    with pytest.raises(ValueError, match="indptr"):
        function(matrix)
