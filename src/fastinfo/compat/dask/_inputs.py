"""What an argument becomes: a Dask array, and the names of its axes for checking against others."""

from typing import Any, NamedTuple

from fastinfo import _arrays

DaskArray = Any


class Argument(NamedTuple):
    array: DaskArray
    named: Any  # an object in memory that has its column names, dimensions and coordinates
    row_labels: DaskArray | None = None  # the index of a Dask DataFrame or Series


def read(values: Any, name: str) -> Argument:
    """Take whatever fastinfo's own functions take, and any Dask collection."""
    import dask.array as da

    if isinstance(values, Argument):
        return values
    if _arrays.library_of(values) == "xarray" and isinstance(values.data, da.Array):
        return Argument(values.data, values)
    if hasattr(values, "to_dask_array") and hasattr(values, "map_partitions"):
        # A frame's dtypes are a Series whose index is the columns.
        columns = values.dtypes if values.ndim == 2 else None
        array = values.map_partitions(_in_memory, name, meta=_in_memory(values._meta, name))
        return Argument(array, columns, values.index.to_dask_array())
    parts = values if isinstance(values, list | tuple) else [values]
    if any(isinstance(part, da.Array) for part in parts):
        return Argument(da.asanyarray(values), None)
    return Argument(da.from_array(_in_memory(values, name)), values)


def _in_memory(values: Any, name: str) -> Any:
    array = _arrays.as_array(values, name, categorical=name == "target")
    return _arrays.as_numbers(array) if array.dtype == _arrays.BFLOAT16_BITS else array
