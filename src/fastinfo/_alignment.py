"""Inputs are paired by position, so those with named axes must agree in names and order.

pandas has an index and columns, polars and Arrow have columns, and xarray has dimensions and
coordinates. Each check takes the caller's own objects by argument name, and passes over the rest.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

from fastinfo._arrays import library_of

LIBRARIES = frozenset(["pandas", "polars", "pyarrow", "xarray"])


class _Axis(NamedTuple):
    name: Hashable  # of an xarray dimension, or None
    labels: dict[Hashable, Any]  # the index under None, and other xarray coordinates by name


def _axes_of(value: Any) -> list[_Axis]:
    """One entry for each of the value's axes, or none at all if it has no names."""
    library = library_of(value)
    if library == "pandas":
        return [_Axis(None, {None: index}) for index in getattr(value, "axes", ())]
    if library == "polars" and hasattr(value, "columns"):
        return [_Axis(None, {}), _Axis(None, {None: value.columns})]
    if library == "pyarrow" and hasattr(value, "column_names"):
        return [_Axis(None, {}), _Axis(None, {None: value.column_names})]
    if library == "xarray":
        return [_Axis(dim, _coordinates(value, dim)) for dim in getattr(value, "dims", ())]
    return []


def _coordinates(value: Any, dim: Hashable) -> dict[Hashable, Any]:
    return {
        None if name == dim else name: coordinate.variable.to_index()
        for name, coordinate in getattr(value, "coords", {}).items()
        if coordinate.dims == (dim,)
    }


def _difference(first: _Axis, second: _Axis) -> str:
    """How the two axes disagree, or ''."""
    if first.name != second.name and None not in (first.name, second.name):
        return f"dimensions differ in name or order ({first.name!r} against {second.name!r})"
    for key in first.labels.keys() & second.labels.keys():
        own, other = first.labels[key], second.labels[key]
        if len(own) != len(other) and 1 in (len(own), len(other)):
            continue  # the one is broadcast against all of the other
        both_pandas = hasattr(own, "equals") and hasattr(other, "equals")
        if not both_pandas and "RangeIndex" in (type(own).__name__, type(other).__name__):
            continue  # the default labels of pandas are positions, which suit any column names
        if not (own.equals(other) if both_pandas else list(own) == list(other)):
            starts = f"starting {list(own[:4])} and {list(other[:4])}"
            return f"index, column or coordinate labels differ in content or order ({starts})"
    return ""


def check_axes(**inputs: tuple[Any, Sequence[Hashable]]) -> None:
    """Each input comes with a key for each axis, and axes with the same key must agree.

    As in broadcasting, an input with fewer axes than keys takes the last ones.
    """
    named = [
        (name, dict(zip(reversed(keys), reversed(axes), strict=False)))
        for name, (value, keys) in inputs.items()
        if (axes := _axes_of(value))
    ]
    for (first, own), (second, other) in itertools.combinations(named, 2):
        for key in own:
            if key in other and (difference := _difference(own[key], other[key])):
                raise ValueError(
                    f"{first} and {second} do not line up, as their {difference}: "
                    "align them first, or pass NumPy arrays to go by position"
                )


def check_broadcast(inputs: Mapping[str, Any]) -> None:
    """Check inputs whose axes pair up from the last, as they do in broadcasting."""
    check_axes(**{name: (value, range(64)) for name, value in inputs.items()})


def check_class_order(value: Any, name: str) -> None:
    """A value for each class that is indexed by the class numbers must be in their order."""
    for axis in _axes_of(value)[-1:]:
        labels = list(axis.labels.get(None, ()))
        numbers = list(range(len(labels)))
        if set(labels) == set(numbers) and labels != numbers:
            raise ValueError(
                f"{name} is indexed by the class numbers, but not in their order: "
                "sort its index first, or pass a NumPy array to go by position"
            )


def check_rows(
    ndim: int,
    axis: int | Iterable[int] | None,
    *,
    full: Mapping[str, Any],
    per_row: Mapping[str, Any],
    weight: Any = None,
) -> None:
    """Check the inputs of a function over the class `axis` of logits with `ndim` axes.

    Those in `full` have all the axes, those in `per_row` the others, and `weight` the classes.
    """
    axes = range(max(ndim, 1))
    classes = normalize_axis_tuple(axes if axis is None else axis, len(axes))  # type: ignore[arg-type]
    rows = [each for each in axes if each not in classes]
    check_axes(
        **{name: (value, axes) for name, value in full.items()},
        **{name: (value, rows) for name, value in per_row.items()},
        weight=(weight, classes),
    )
    check_class_order(weight, "weight")
