"""What any input becomes: an ndarray that the kernels can read, or an error that names it.

No other library is imported here to recognise its objects: if a value is one, it is loaded.
"""

import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastinfo import _errors

# How a bfloat16 tensor is viewed, NumPy having no such type of its own.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)], align=True)

_LIBRARIES = ("torch", "numpy.ma", "pandas", "polars", "pyarrow", "xarray", "scipy.sparse")
_CATEGORICAL = {"CategoricalDtype", "Categorical", "Enum", "DictionaryType"}  # their dtypes


@functools.lru_cache
def _library_of_class(kind: type) -> str:
    modules = [f"{base.__module__}." for base in kind.__mro__]
    return next((name for name in _LIBRARIES if any(m.startswith(f"{name}.") for m in modules)), "")


def library_of(value: Any) -> str:
    """The library above that defines the value's class or one of its bases, or else ''."""
    return _library_of_class(value.__class__)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype is BFLOAT16_BITS or dtype.type.__name__ == "bfloat16" or dtype == BFLOAT16_BITS


def same_type(first: np.dtype, second: np.dtype) -> bool:
    """Whether two dtypes differ at most in byte order, or in their spelling of bfloat16."""
    return (is_bfloat16(first) and is_bfloat16(second)) or first.newbyteorder("=") == second


def result_type(dtype: np.dtype) -> np.dtype:
    """The dtype of a new input-sized result for 16-bit input."""
    if dtype.names is None:
        return dtype
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype(np.float32)
    return np.dtype(ml_dtypes.bfloat16)


@functools.cache
def _type_code(tensor_dtype: object) -> str:
    """NumPy's code for a PyTorch dtype, or '' if the kernels cannot read it."""
    name = str(tensor_dtype).removeprefix("torch.")
    if name == "bfloat16":
        return "|V2"
    return np.dtype(name).str if name in np.sctypeDict else ""


class _TensorMemory:
    """Describes a tensor to NumPy. `Tensor.numpy()` would leave it non-resizable for good."""

    __slots__ = ("__array_interface__", "tensor")

    def __init__(self, tensor: Any, type_code: str) -> None:
        strides = None
        if not tensor.is_contiguous():
            strides = tuple([stride * tensor.itemsize for stride in tensor.stride()])
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": type_code,
            "shape": tensor.shape,
            "strides": strides,
        }


def _view_tensor(tensor: Any, name: str) -> NDArray[Any]:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            f"{name} is a tensor that needs a gradient: pass {name}.detach(), "
            "or see fastinfo.compat.torch for the functions that autograd can follow"
        )
    if not tensor.is_cpu:
        raise TypeError(
            f"{name} is a tensor on {tensor.device}: pass {name}.cpu(), "
            "or see fastinfo.compat.torch for the functions that take any device"
        )
    if not (type_code := _type_code(tensor.dtype)):
        raise _errors.not_real(name, tensor, tensor.dtype)
    try:
        # A freed, fake or wrapping tensor has a shape, but no memory behind it.
        if not tensor.untyped_storage().data_ptr() and tensor.numel():
            raise RuntimeError("its storage is empty")
        tensor = tensor.resolve_neg() if tensor.is_neg() else tensor
        array = np.asarray(_TensorMemory(tensor, type_code))
    except RuntimeError as error:
        raise TypeError(
            f"{name} must be a dense tensor with its values in memory, not a sparse, nested, "
            "fake or freed one"
        ) from error
    return array.view(BFLOAT16_BITS) if type_code == "|V2" else array


def _column_types(value: Any, library: str) -> list[Any]:
    """The library's own type for each column of a table, or for the whole of anything else."""
    if library == "pyarrow":
        return value.schema.types if hasattr(value, "schema") else [getattr(value, "type", None)]
    if library in ("pandas", "polars") and len(getattr(value, "shape", ())) == 2:
        return list(value.dtypes)
    return [getattr(value, "dtype", None)]


def _pandas_values(table: Any, dtypes: list[Any]) -> NDArray[Any]:
    """Nullable columns become their NumPy type, or floats with NaN where values are missing."""
    if all(isinstance(dtype, np.dtype) for dtype in dtypes) and len(set(dtypes)) <= 1:
        return table.to_numpy()
    if not all(dtype.kind in "biuf" for dtype in dtypes):
        return table.to_numpy()
    common = np.result_type(
        *(getattr(dtype, "numpy_dtype", None) or _dense(dtype) for dtype in dtypes)
    )
    if np.asarray(table.isna()).any():
        return table.to_numpy(common if common.kind == "f" else np.float64, na_value=np.nan)
    return table.to_numpy(common)


def _dense(dtype: Any) -> np.dtype:
    return dtype if isinstance(dtype, np.dtype) else dtype.subtype


def _to_numpy(value: Any, name: str, categorical: bool) -> NDArray[Any]:
    library = library_of(value)
    if library == "torch" and isinstance(value, sys.modules["torch"].Tensor):
        return _view_tensor(value, name)
    if library == "numpy.ma":
        raise TypeError(
            f"{name} is a masked array: use its filled() with -inf for logits, 0 for probabilities "
            "or weights and ignore_index for labels; softmax, log_softmax and logsumexp also take "
            "where=~mask"
        )
    if library == "scipy.sparse":
        raise TypeError(
            f"{name} is a scipy.sparse array, but must be dense here: "
            f"pass {name}.toarray(), a block of rows at a time if it is large"
        )
    if library:
        dtypes = _column_types(value, library)
        kinds = (type(getattr(dtype, "pyarrow_dtype", dtype)).__name__ for dtype in dtypes)
        if not categorical and not _CATEGORICAL.isdisjoint(kinds):
            raise TypeError(
                f"{name} is categorical, so it holds labels rather than counts or scores: use "
                "entropy_from_labels or mutual_information_from_labels, or count its values first"
            )
        if library == "pandas" and hasattr(value, "isna"):
            return _pandas_values(value, dtypes)
    if library == "xarray" and hasattr(value, "dtype"):
        return _to_numpy(value.data, name, categorical)
    if hasattr(value, "__dask_graph__") and library != "xarray":
        raise TypeError(
            f"{name} is a Dask collection: pass {name}.compute(), "
            "or see fastinfo.compat.dask for the functions that stay lazy"
        )
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def view(value: Any, name: str = "the input", categorical: bool = True) -> NDArray[Any]:
    """The value's real numbers, in place if it holds them as an array does.

    Errors call it `name`. A categorical column holds labels, and is refused unless `categorical`.
    """
    array = value if type(value) is np.ndarray else _to_numpy(value, name, categorical)
    dtype = array.dtype
    if not ((dtype.kind in "biuf" and dtype.char in "?bBhHiIlLqQnNpPefd") or is_bfloat16(dtype)):
        raise _errors.not_real(name, value, dtype)
    return array


def as_array(value: Any, name: str = "the input", categorical: bool = True) -> NDArray[Any]:
    """Like view, but copied if it is misaligned or byte-swapped, so that kernels can read it."""
    array = view(value, name, categorical)
    if array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def as_numbers(value: Any, name: str = "the input") -> NDArray[Any]:
    """Like as_array, in a dtype that NumPy can compute with: bfloat16 is copied to float32."""
    array = as_array(value, name)
    if array.dtype.kind != "V":
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def as_output(out: Any) -> NDArray[Any]:
    """A view through which the caller's `out` can be written."""
    if not isinstance(out, np.ndarray):
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(out, torch.Tensor):
            raise TypeError(f"out must be a NumPy array or a CPU tensor, not {type(out).__name__}")
        if out.is_neg():
            raise ValueError("out is a lazily negated view, which cannot be written")
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError("out is an inference tensor, which only inference mode may update")
    return _to_numpy(out, "out", categorical=False)


def announce_write(out: Any) -> None:
    """Tell autograd that a tensor changes, so that it refuses a graph that saved the old values."""
    if not isinstance(out, np.ndarray) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)


def as_labels(values: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """Contiguous int64 labels, from any integers or whole floats."""
    values = as_numbers(values)
    if values.dtype.kind != "f" and values.dtype != np.uint64:
        return values.astype(np.int64, order="C")
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.int64, order="C")
    changed = labels != values
    if changed.any():
        fractional = ~np.isfinite(values) | (values != np.floor(values))
        if fractional.any():
            raise _errors.fractional_label(values, fractional)
        raise _errors.label_out_of_range(values, changed, classes)
    return labels


def as_class_weights(weight: Any, shape: tuple[int, ...], axis: int) -> NDArray[np.float64]:
    """A private float64 copy, shaped to broadcast along `axis`."""
    weights = as_numbers(weight, "weight")
    if weights.shape != (shape[axis],):
        raise ValueError(
            f"weight needs a value for each of {shape[axis]} classes, not shape {weights.shape}"
        )
    return weights.astype(np.float64).reshape(shape[axis], *[1] * (len(shape) - 1 - axis))


def one_double_per_row(weights: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float64]:
    weights = as_numbers(weights)
    if weights.shape != shape:
        weights = np.broadcast_to(weights, shape)
    return np.asarray(weights, np.float64, order="C")
