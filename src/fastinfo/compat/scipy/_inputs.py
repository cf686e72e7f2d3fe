"""Which inputs the kernels take, and what SciPy would make of them."""

import importlib
import os
import sys
from typing import Any

import numpy as np

Axis = int | tuple[int, ...] | None

# Type codes of bool, the integers, float16, bfloat16, float32 and float64.
_REAL_CODES = "?bhilqBHILQeEfd"
_PYTHON_NUMBERS = (bool, int, float)
_NUMPY_INPUTS = (np.ndarray, np.generic, list, tuple, *_PYTHON_NUMBERS)


def real_array(values: Any) -> np.ndarray | None:
    """Return ``values`` as a plain array without its mask, or None if it is a case for SciPy."""
    # With this switch on, SciPy computes in the library, and on the device, that owns the array.
    if not isinstance(values, _NUMPY_INPUTS) and os.environ.get("SCIPY_ARRAY_API"):
        return None
    array = np.asarray(values)
    return array if array.dtype.char in _REAL_CODES else None


def mask_of(values: Any) -> np.ndarray | None:
    """Return the mask of a NumPy masked array that hides something, and otherwise None.

    ``np.ma.is_masked`` would also take the missing values of a pandas array for a mask.
    """
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.ma.getmaskarray(values)
    return None


def common_float(*inputs: Any) -> np.dtype:
    """Return the promoted dtype, float64 if it is not a float. Python numbers do not promote."""
    dtype = np.result_type(*(x if type(x) in _PYTHON_NUMBERS else np.asarray(x) for x in inputs))
    return np.dtype(np.float64) if dtype.kind in "biu" else dtype


def peer(module: str) -> Any:
    """Import ``scipy.<module>`` for a call that the kernels do not cover."""
    name = f"scipy.{module}"
    try:
        return sys.modules.get(name) or importlib.import_module(name)  # the first is much quicker
    except ImportError as error:
        raise ImportError(
            "this call needs SciPy: fastinfo itself takes real numbers of up to 64 bits, "
            "not complex, long double or object arrays (docs/drop-in.md lists the cases)"
        ) from error
