"""What a column or a table of labels becomes: numbers that are equal where the labels are.

Numbers are passed on as they lie. Text and categoricals are coded by the library that holds them.
None of those is imported here: if a value is one of its objects, it is loaded.
"""

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastinfo import _arrays
from fastinfo._counting import CodedColumns
from fastinfo._engine import making_room
from fastinfo._types import Array

MOST_SAMPLES = 2**32 - 1  # counts have 32 bits


class Labels(NamedTuple):
    """An argument's columns, which are flattened, and the shape that it had."""

    coded: CodedColumns | None  # None if there are no samples or no columns
    samples: int
    shape: tuple[int, ...]  # without the samples' axis


class _InvalidLabelError(Exception):
    """Its argument is a value that cannot be a label, or None for a missing one."""


def read_labels(values: Any, argument: str) -> Labels:
    """Code and count the columns of `values`. Errors call it `argument`."""
    library = _arrays.library_of(values)
    names: Sequence[Any] | None = None
    if library in _LIBRARIES:
        split, to_numbers = _LIBRARIES[library]
        names, parts = split(values)
        shape = (len(values),) if names is None else (len(values), len(names))
    else:
        array = _as_array(values, argument)
        shape, to_numbers = array.shape, _from_numpy
        matrix = array.reshape(len(array), math.prod(shape[1:]))
        is_read_whole = array.dtype.kind in "biuf" and type(array) is np.ndarray
        parts = [matrix] if is_read_whole and array.itemsize <= 8 else list(matrix.T)
    if shape[0] > MOST_SAMPLES:
        raise ValueError(f"{argument} has {shape[0]:,} samples; the most is {MOST_SAMPLES:,}")
    if 0 in shape:
        return Labels(None, shape[0], shape[1:])

    def refusal(column: int, value: Any) -> ValueError:
        if names is not None:
            place = f"column {names[column]!r} of {argument}"
        elif len(shape) > 1:
            position = tuple(map(int, np.unravel_index(column, shape[1:])))
            place = f"column {position if len(shape) > 2 else column} of {argument}"
        else:
            name = getattr(values, "name", None)
            place = argument if name in (None, "") else f"{argument} (column {name!r})"
        if _is_missing(value):
            return ValueError(f"{place} has a missing value: drop those samples, or give a label")
        return ValueError(f"{place} holds {value}, which is not a whole number: bin it first")

    blocks = []
    for column, part in enumerate(parts):
        try:
            blocks.append(to_numbers(part).reshape(shape[0], -1))
        except _InvalidLabelError as error:
            raise refusal(column, error.args[0]) from None
    coded = making_room(CodedColumns, blocks)
    if coded.invalid:
        column, sample = coded.invalid
        value = blocks[0][sample, column] if len(blocks) == 1 else blocks[column][sample, 0]
        raise refusal(column, value)
    return Labels(coded, shape[0], shape[1:])


def _as_array(values: Any, argument: str) -> Array:
    if isinstance(values, np.ndarray):
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    elif isinstance(values, list | tuple):
        array = np.asarray(values)
        # NumPy would turn a NaN among strings into "nan", and round large integers among floats.
        if array.dtype.kind in "SU" or (array.dtype.kind == "f" and (abs(array) >= 2.0**53).any()):
            array = np.asarray(values, object)
    elif getattr(getattr(values, "dtype", None), "kind", "f") not in "biuf":
        array = np.asarray(values)
    else:
        array = _arrays.as_numbers(values, argument)
    if array.ndim == 0:
        raise ValueError(f"{argument} must have an axis of samples, but it is a single value")
    return array


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return value is None or value is getattr(pandas, "NA", None) or bool(value != value)


def _from_numpy(values: Array) -> Array:
    if np.ma.is_masked(values) or (values.dtype.kind in "mM" and np.isnat(values).any()):
        raise _InvalidLabelError(None)
    values = np.asarray(values)
    kind = values.dtype.kind
    if kind in "SU":
        return np.searchsorted(np.unique(values), values)
    if kind in "OT" or (kind == "f" and values.itemsize > 8):
        return _from_objects(values.tolist())
    if kind in "mM":
        return values.astype(np.int64)
    values = _arrays.as_numbers(values, "a column of labels")
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _from_objects(values: list[Any]) -> Array:
    codes = {level: code for code, level in enumerate(dict.fromkeys(values))}
    for level in codes:
        if isinstance(level, str):
            continue
        if _is_missing(level):
            raise _InvalidLabelError(None)
        if isinstance(level, numbers.Real) and (abs(level) == math.inf or level % 1):
            raise _InvalidLabelError(level)
    return np.fromiter(map(codes.__getitem__, values), np.uint32, len(values))


def _split_pandas(values: Any) -> tuple[Sequence[Any] | None, list[Any]]:
    if values.ndim == 1:
        return None, [values]
    return list(values.columns), [column for _, column in values.items()]


def _from_pandas(column: Any) -> Array:
    if isinstance(column.dtype, np.dtype):
        return _from_numpy(np.asarray(column))
    column = getattr(column, "array", column)
    if column.dtype.name == "category":
        codes = column.codes
    else:
        codes, levels = column.factorize()
        if column.dtype.kind == "f":
            _from_objects(levels.tolist())
    if codes.min() < 0:
        raise _InvalidLabelError(None)
    return np.asarray(codes)


def _split_polars(values: Any) -> tuple[Sequence[Any] | None, list[Any]]:
    if isinstance(values, sys.modules["polars"].Series):
        return None, [values]
    if not isinstance(values, sys.modules["polars"].DataFrame):
        raise TypeError(f"labels cannot be read from a polars {type(values).__name__}: collect it")
    return values.columns, values.get_columns()


def _from_polars(column: Any) -> Array:
    polars = sys.modules["polars"]
    if column.null_count():
        raise _InvalidLabelError(None)
    if column.dtype == polars.String:
        column = column.cast(polars.Categorical)
    if column.dtype.is_nested() or column.dtype.is_decimal() or "128" in str(column.dtype):
        return _from_objects(column.to_list())
    return _from_numpy(column.to_physical().to_numpy())


def _split_arrow(values: Any) -> tuple[Sequence[Any] | None, list[Any]]:
    if hasattr(values, "column_names"):
        return values.column_names, values.columns
    return None, [values]


def _from_arrow(column: Any) -> Array:
    arrow = sys.modules["pyarrow"]
    if column.null_count:
        raise _InvalidLabelError(None)
    if arrow.types.is_integer(column.type) or arrow.types.is_floating(column.type):
        return _from_numpy(np.asarray(column))
    coded = column.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, arrow.ChunkedArray) else coded
    codes = coded.indices
    if arrow.types.is_dictionary(column.type):  # which may hold a value twice, or a null
        codes = coded.dictionary.dictionary_encode().indices.take(codes)
    if codes.null_count:
        raise _InvalidLabelError(None)
    return np.asarray(codes)


# For each library: how a value splits into (column names or None, columns), and a column's numbers.
_LIBRARIES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Array]]] = {
    "pandas": (_split_pandas, _from_pandas),
    "polars": (_split_polars, _from_polars),
    "pyarrow": (_split_arrow, _from_arrow),
}
