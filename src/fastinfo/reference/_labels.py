"""Measures of columns of labels, by way of dense tables of counts."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastinfo.reference._common import Floats
from fastinfo.reference._measures import entropy, mutual_information


def _indicators(labels: ArrayLike) -> list[Any]:
    """For each column, a matrix that says which of its distinct labels each sample has."""
    array = np.asarray(labels)
    columns = array.reshape(len(array), math.prod(array.shape[1:])).T
    return [(column[:, None] == np.unique(column)).astype(float) for column in columns]


def entropy_from_labels(labels: ArrayLike, *, base: float | None = None) -> Floats:
    """The entropy of each column's counts."""
    values = [entropy(column.sum(0), base=base) for column in _indicators(labels)]
    return np.reshape(values, np.shape(labels)[1:])[()]


def mutual_information_from_labels(
    x: ArrayLike, y: ArrayLike | None = None, *, base: float | None = None
) -> Floats:
    """The mutual information of the table of each column of x against each column of y."""
    y = x if y is None else y
    values = [
        mutual_information(a.T @ b, base=base) for a in _indicators(x) for b in _indicators(y)
    ]
    return np.reshape(values, np.shape(x)[1:] + np.shape(y)[1:])[()]
