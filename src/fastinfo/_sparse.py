"""Entropy and mutual information of scipy.sparse input, at a cost that follows its stored entries.

Each function rearranges those entries into dense rows for the ordinary kernels. A matrix means
what its `toarray()` gives, so entries that repeat a position are added, and it is never changed.
"""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import fastinfo
from fastinfo import _arrays, _counting, _errors
from fastinfo._types import Array, Axis, Indices

# Rows are taken a band at a time, which bounds the temporaries and lets Ctrl-C through.
_BAND_ENTRIES = 1 << 21
_BAND_ROWS = 1 << 17
_MOST_COLUMN_BITS = 20  # of the table in which a band's repeated entries are looked for
_WORKING_EXPONENT = 400  # counts are scaled to about 2^this, where products of totals fit a double


def entropy(matrix: Any, axis: Axis, base: float | None, pseudocount: float, keepdims: bool) -> Any:
    """`fastinfo.entropy` of a sparse array or matrix."""
    axes = range(matrix.ndim) if axis is None else normalize_axis_tuple(axis, matrix.ndim)
    classes = math.prod(matrix.shape[each] for each in axes)
    shape = [1 if each in axes else size for each, size in enumerate(matrix.shape)]
    # A call on no rows checks the dtype and the options, and gives the result's dtype.
    empty = fastinfo.entropy(np.empty((0, 1), matrix.dtype), base=base, pseudocount=pseudocount)
    result = np.empty(math.prod(shape), empty.dtype)
    for first, values, offsets in _bands_along(matrix, tuple(axes)):
        band = result[first : first + len(offsets) - 1]
        if pseudocount:
            band[:] = _smoothed_entropies(values, offsets, base, pseudocount, classes)
        else:
            band[:] = row_entropies(values, offsets, base)
    result = result.reshape(shape)
    return result if keepdims else result.squeeze(tuple(axes))[()]


def row_entropies(values: Array, offsets: Indices, base: float | None) -> Any:
    """The entropy of each row, where row r is values[offsets[r] : offsets[r + 1]]."""
    if len(offsets) == 2:  # the engine can share one row among its threads
        return fastinfo.entropy(values[None], base=base)
    fastinfo.entropy(1.0, base=base)  # which checks the base
    one_nat = 1 if base is None else 1 / math.log(base)
    result = _counting.row_entropies(
        np.ascontiguousarray(_arrays.as_array(values)), offsets, one_nat
    )
    if result is None:
        raise _errors.negative_probability("entropy", "p")
    return result


def _smoothed_entropies(
    values: Array, offsets: Indices, base: float | None, pseudocount: float, classes: int
) -> Any:
    """With a pseudocount, the entries that are not stored form a uniform second part of each row.

    The entropy is that of choosing a part, plus each part's own entropy times its share. No term
    is negative, so nothing cancels.
    """
    if (values < 0).any():
        raise _errors.negative_probability("entropy", "p")
    counts, lengths = np.add(values, pseudocount, dtype=np.float64), np.diff(offsets)
    others, has_stored = float(classes) - lengths, lengths > 0
    entropies = np.stack(
        [
            np.where(has_stored, row_entropies(counts, offsets, base), 0),
            -fastinfo.surprisal(np.maximum(others, 1), base=base),
        ]
    )
    # Sums near the largest double would overflow.
    scale = 2.0**-64 if np.fmax.reduce(counts, initial=pseudocount) > 1e280 else 1
    masses = np.stack([np.zeros(len(lengths)), others * (pseudocount * scale)])
    masses[0, has_stored] = np.add.reduceat(counts * scale, offsets[:-1][has_stored])
    with np.errstate(invalid="ignore"):  # as in a dense row, no classes or an inf give NaN
        shares = masses / masses.sum(axis=0)
        return fastinfo.entropy(masses, 0, base=base) + (shares * entropies).sum(axis=0)


def _band_limits(offsets: Array) -> Iterator[tuple[int, int]]:
    first = 0
    while first < len(offsets) - 1:
        ends = offsets[first + 1 : first + 1 + _BAND_ROWS]
        limit = ends.dtype.type(min(int(offsets[first]) + _BAND_ENTRIES, int(ends[-1])))
        last = first + max(int(ends.searchsorted(limit, "right")), 1)
        yield first, last
        first = last


def _bands_along(matrix: Any, axes: tuple[int, ...]) -> Iterator[tuple[int, Array, Indices]]:
    """Yield (first row, values, offsets) for bands of the rows that run along `axes`."""
    if len(axes) == matrix.ndim:  # one row, in which the order does not matter
        values = _without_repeats(_compact_table(matrix)).data
        yield 0, values, np.array([0, len(values)], np.intp)
        return
    rows = _as_csr(matrix, axes)
    for first, last in _band_limits(rows.indptr):
        offsets = rows.indptr[first : last + 1].astype(np.intp)
        entries = slice(offsets[0], offsets[-1])
        values, offsets = rows.data[entries], offsets - offsets[0]
        if not rows.has_canonical_format and _may_repeat(rows.indices[entries], offsets, rows):
            band = rows[first:last].copy()
            band.sum_duplicates()
            values, offsets = band.data, band.indptr.astype(np.intp)
        yield first, values, offsets


def _may_repeat(columns: Array, offsets: Indices, matrix: Any) -> bool:
    """Unsorted rows seldom repeat a column, and looking is much quicker than sorting them."""
    bits = min(int(matrix.shape[1]).bit_length(), _MOST_COLUMN_BITS)
    return _counting.may_repeat(np.ascontiguousarray(columns), offsets, bits)


def _checked(rows: Any) -> Any:
    """SciPy does not check a CSR matrix's offsets, which native code is about to follow."""
    ends, most = rows.indptr, min(len(rows.data), len(rows.indices))
    if len(ends) != rows.shape[0] + 1 or ends[0] or ends[-1] > most or (ends[1:] < ends[:-1]).any():
        raise ValueError("the sparse matrix is malformed: its indptr must rise from 0 to its nnz")
    return rows


def _as_csr(matrix: Any, axes: tuple[int, ...]) -> Any:
    """A CSR matrix whose columns are `axes`, and whose rows are the other axes."""
    if matrix.ndim == 2 and matrix.format in ("csr", "csc") and len(axes) == 1:
        _checked(matrix if matrix.format == "csr" else matrix.T)
        return (matrix if axes == (1,) else matrix.T).tocsr()
    entries = matrix.tocoo()
    others = tuple(each for each in range(matrix.ndim) if each not in axes)

    def flattened(these: tuple[int, ...]) -> tuple[Array, int]:
        sizes = [matrix.shape[each] for each in these]
        if len(these) == 1 or not entries.nnz:
            return entries.coords[(*these, 0)[0]], math.prod(sizes)
        if not these:
            return np.zeros(entries.nnz, np.intp), 1
        return np.ravel_multi_index([entries.coords[each] for each in these], sizes), math.prod(
            sizes
        )

    positions, shape = zip(flattened(others), flattened(axes), strict=True)
    return _csr_array((entries.data, positions), shape)


def _csr_array(parts: tuple[Any, ...], shape: Any) -> Any:
    return sys.modules["scipy.sparse"].csr_array(parts, shape=shape)


def _compact_table(matrix: Any) -> Any:
    """The matrix or its transpose as CSR, with no more rows or columns than its entries need."""
    if matrix.ndim != 2:
        return _as_csr(matrix, tuple(range(matrix.ndim)))
    if matrix.format in ("csr", "csc"):
        table = _checked(matrix if matrix.format == "csr" else matrix.T)
        if max(table.shape) <= table.nnz:
            return table
    entries = matrix.tocoo()
    if not entries.nnz:
        return _csr_array((entries.data, entries.coords), (1, 1))
    coded = _counting.CodedColumns([_arrays.as_array(each)[:, None] for each in entries.coords])
    return _csr_array((entries.data, (coded.codes(0), coded.codes(1))), tuple(coded.levels))


def _without_repeats(table: Any) -> Any:
    if table.has_canonical_format and len(table.data) == table.nnz:
        return table
    table = table.copy()
    table.sum_duplicates()
    return table


def mutual_information(matrix: Any, base: float | None, pseudocount: float, keepdims: bool) -> Any:
    """`fastinfo.mutual_information` of one sparse table."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse table must have two axes, not the shape {matrix.shape}")
    # A call on no tables checks the dtype and the options, and gives the result's dtype.
    none = np.empty((0, 1, 1), matrix.dtype)
    dtype = fastinfo.mutual_information(none, base=base, pseudocount=pseudocount).dtype
    matrix = matrix.T if matrix.format == "csc" else matrix  # as `_compact_table` would have it
    table = _without_repeats(_compact_table(matrix))
    counts = np.zeros(table.nnz + 1)  # the last one stands for all the cells that are not stored
    counts[:-1] = table.data
    if (counts < 0).any():
        raise _errors.negative_probability("mutual_information", "joint")
    largest = max(counts.max(), pseudocount)
    information = math.nan
    if 0 < largest < math.inf and 0 not in matrix.shape:
        shift = _WORKING_EXPONENT - math.frexp(largest)[1]
        np.ldexp(counts, shift, out=counts)
        information = _information(
            table, counts, matrix.shape, math.ldexp(pseudocount, shift), base
        )
    return np.full((1, 1) if keepdims else (), information, dtype)[()]


def _information(
    table: Any, counts: Array, shape: tuple[int, int], pseudocount: float, base: float | None
) -> Any:
    columns, offsets = table.indices.astype(np.intp), table.indptr.astype(np.intp)
    if len(columns) and not 0 <= columns.min() <= columns.max() < table.shape[1]:
        raise ValueError("the sparse matrix is malformed: an index lies outside its shape")
    scaled = _csr_array((counts[:-1], table.indices, table.indptr), table.shape)
    row_totals, column_totals = scaled @ np.ones(table.shape[1]), np.ones(table.shape[0]) @ scaled
    if not pseudocount:
        expected = _counting.expected_counts(columns, offsets, row_totals, column_totals)
        np.maximum(expected[:-1], sys.float_info.min, out=expected[:-1])
        return fastinfo.kl_divergence(counts, expected, base=base)

    # No cell is empty now, and the smoothed ones have unequal marginals. But the information is the
    # table's divergence from the uniform one, less those of its marginals.
    def from_uniform(stored: Array, length: int, added: float) -> Any:
        rest = float(length - len(stored))
        p, q = np.append(stored + added, rest * added), np.append(np.ones(len(stored)), rest)
        return fastinfo.kl_divergence(p, q, base=base)

    height, width = shape
    information = (
        from_uniform(counts[:-1], height * width, pseudocount)
        - from_uniform(row_totals, height, pseudocount * width)
        - from_uniform(column_totals, width, pseudocount * height)
    )
    return max(information, 0) if base is None or base > 1 else min(information, 0)
