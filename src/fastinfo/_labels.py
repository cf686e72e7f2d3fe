"""Entropy and mutual information of columns of labels, whose samples run down the first axis."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastinfo import _alignment, _sparse
from fastinfo._counting import CodedColumns
from fastinfo._docs import documented
from fastinfo._engine import making_room
from fastinfo._label_columns import Labels, read_labels
from fastinfo._measures import entropy, kl_divergence
from fastinfo._types import ArrayLike, Indices, Result

__all__ = ["entropy_from_labels", "mutual_information_from_labels"]

# Pairs of columns are taken in batches, which bounds the memory and lets Ctrl-C through.
_LISTED_PAIRS = 1 << 16
_BATCH_CELLS = 1 << 19
_BATCH_SAMPLES = 1 << 28
_LEAST_BATCH = 4  # so that threads can share even the largest tables


@documented()
def entropy_from_labels(labels: ArrayLike, *, base: float | None = None) -> Result:
    """-sum(p log p) for each column, where p is the share of its samples that have each label.

    Parameters
    ----------
    labels : array_like
        A column of labels, or a table with one row for each sample, from NumPy, pandas, polars or
        Arrow. Labels are integers, booleans, whole floats, strings, dates or categoricals.

    Returns
    -------
    ndarray or scalar
        float64, of shape ``labels.shape[1:]``. It is NaN if there are no samples.

    Raises
    ------
    ValueError
        If a label is missing or is a fractional number. The message names its column.

    Examples
    --------
    >>> entropy_from_labels([["red", 7], ["blue", 7]], base=2)
    array([1., 0.])
    """
    return entropies_of(read_labels(labels, "labels"), base)


@documented()
def mutual_information_from_labels(
    x: ArrayLike, y: ArrayLike | None = None, *, base: float | None = None
) -> Result:
    """sum(p(a, b) log(p(a, b) / (p(a) p(b)))) for each column of `x` with each column of `y`.

    p is the share of the samples that have those labels. Memory follows the number of samples,
    however many labels there are. The result is never negative.

    Parameters
    ----------
    x : array_like
        A column of labels or a table of them, as for `entropy_from_labels`.
    y : array_like
        Likewise, for the same samples. The default is `x`, which gives all of its pairs.

    Returns
    -------
    ndarray or scalar
        float64, of shape ``x.shape[1:] + y.shape[1:]``. It is NaN if there are no samples.

    Raises
    ------
    ValueError
        If a label is missing or is a fractional number. The message names its column.

    Examples
    --------
    >>> features = [[0, 5], [0, 6], [1, 5], [1, 6]]
    >>> mutual_information_from_labels(features, ["no", "no", "yes", "yes"], base=2)
    array([1., 0.])
    """
    first = read_labels(x, "x")
    if y is None or y is x:
        return informations_of(first, first, base)
    second = read_labels(y, "y")
    if first.samples != second.samples:
        raise ValueError(
            f"x has {first.samples} samples but y has {second.samples}; "
            "samples run down the first axis"
        )
    _alignment.check_axes(
        x=(x, ["sample", *(("x", axis) for axis in range(len(first.shape)))]),
        y=(y, ["sample", *(("y", axis) for axis in range(len(second.shape)))]),
    )
    return informations_of(first, second, base)


def entropies_of(labels: Labels, base: float | None = None) -> Any:
    if labels.coded is None:
        return entropy(np.empty((*labels.shape, 0)), base=base)
    offsets = np.append(0, labels.coded.levels.cumsum()).astype(np.intp)
    result = _sparse.row_entropies(labels.coded.counts(), offsets, base)
    return result.reshape(labels.shape)[()]


def informations_of(x: Labels, y: Labels, base: float | None = None) -> Any:
    if x.coded is None or y.coded is None:
        return entropy(np.empty((*x.shape, *y.shape, 0)), base=base)
    result = np.empty((len(x.coded.levels), len(y.coded.levels)))
    for rows, columns, most_cells in _batches(x.coded, y.coded, x.samples):
        observed, expected = making_room(x.coded.joint_tables, y.coded, rows, columns, most_cells)
        result[rows, columns] = information = kl_divergence(observed, expected, base=base)
        if y is x:
            result[columns, rows] = information
    return result.reshape(x.shape + y.shape)[()]


def _batches(
    x: CodedColumns, y: CodedColumns, samples: int
) -> Iterator[tuple[Indices, Indices, int]]:
    """Yield pairs whose tables are of about one size: (columns of x, columns of y, most cells)."""
    pairs = len(x.levels) * len(y.levels)
    for start in range(0, pairs, _LISTED_PAIRS):
        rows, columns = np.divmod(
            np.arange(start, min(start + _LISTED_PAIRS, pairs)), len(y.levels)
        )
        if y is x:
            rows, columns = rows[rows <= columns], columns[rows <= columns]
        cells = np.minimum(x.levels[rows] * y.levels[columns].astype(float), samples)
        octaves = np.frexp(cells)[1]
        for octave in np.flatnonzero(np.bincount(octaves)).tolist():
            similar = np.flatnonzero(octaves == octave)
            size = max(min(_BATCH_CELLS >> octave, _BATCH_SAMPLES // samples), _LEAST_BATCH)
            for first in range(0, len(similar), size):
                batch = similar[first : first + size]
                yield rows[batch], columns[batch], int(cells[batch].max())
