"""The user's own arrays, from a .npy or .npz file, and the cases that they make."""

import dataclasses
import inspect
import itertools
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastinfo
from fastinfo.bench.cases import (
    DTYPES,
    FILE_PATTERN,
    FUNCTION_SETS,
    FUNCTIONS,
    MOST_ELEMENTS,
    Case,
    Data,
    Function,
    parse_shape,
)
from fastinfo.bench.inputs import Dataset

Arrays = Mapping[str, np.ndarray]

_SYNONYMS = {"x": "logits", "logits": "x"}  # so that one file serves softmax and cross_entropy
_NOT_FROM_FILE = ("axis", "out")


def load_npy(path: Path) -> np.ndarray:
    """The user's array, mapped rather than read."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None
    _require_numbers(values, str(path), least_ndim=1)
    return np.asarray(values)


def load_npz(path: Path) -> dict[str, np.ndarray]:
    """Every array in the file, by its name."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            for member in zipfile.ZipFile(file).infolist():
                if member.file_size > 8 * MOST_ELEMENTS + 4096:  # float64, and room for a header
                    raise ValueError(f"{member.filename} has over {MOST_ELEMENTS:,} elements")
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a usable file from numpy.savez: {error}") from None


def own_dtype(array: np.ndarray) -> str:
    return array.dtype.name if array.dtype.name in DTYPES else "float64"


def own_layout(array: np.ndarray) -> str:
    return "fortran" if array.flags.fnc else "contiguous"


def functions_supplied_by(arrays: Arrays) -> list[str]:
    """The core functions whose arrays are all there or, if there are none, the others."""
    for names in (FUNCTION_SETS["core"], FUNCTION_SETS["extra"]):
        if supplied := [name for name in names if not missing_arrays(FUNCTIONS[name], arrays)]:
            return supplied
    raise ValueError(
        f"no function takes arrays named {', '.join(arrays) or 'nothing'}: name them after its "
        "parameters, as in numpy.savez(file, logits=..., target=...)"
    )


def missing_arrays(function: Function, arrays: Arrays) -> list[str]:
    return [key for key in _array_keys(function, arrays) if key not in arrays]


def unused_arrays(cases: Sequence[Case], arrays: Arrays) -> list[str]:
    used = {key for c in cases for key in (*_array_keys(c.function, arrays), *c.function.options)}
    return [name for name in arrays if name not in used]


def cases_from_arrays(
    names: Sequence[str], arrays: Arrays, dtypes: Sequence[str], layouts: Sequence[str], axis: int
) -> list[Case]:
    """Cases whose every argument is the user's. No dtypes or layouts means the arrays' own."""
    cases = []
    for function in {f.name: f for f in (_row_for(name, arrays) for name in names)}.values():
        given = [arrays[key] for key in _array_keys(function, arrays)]
        options = _keyword_arguments(function, arrays)
        shape, class_axis = parse_shape("x".join(map(str, given[0].shape)), axis)
        class_axis = class_axis if function.form == "rows" else -1
        function = dataclasses.replace(function, options=options)
        _try_call(Case(function, Data(shape, class_axis), tuple(given)))
        if function.form == "linear":
            shape = (given[2].size, shape[-1], len(given[1]))
        for dtype, layout in itertools.product(
            dtypes or [own_dtype(given[0])], layouts or [own_layout(given[0])]
        ):
            data = Data(shape, class_axis, dtype, FILE_PATTERN, layout)
            stored = (
                array.astype(np.int64) if _are_labels(role, array) else Dataset(data).store(array)
                for role, array in zip(function.inputs, given, strict=True)
            )
            cases.append(Case(function, data, tuple(stored)))
    return cases


def _are_labels(role: str, array: np.ndarray) -> bool:
    return role in ("labels", "linear_labels") and array.dtype.kind in "biu"


def _parameters(function: Function) -> list[str]:
    return list(inspect.signature(getattr(fastinfo, function.public_name)).parameters)


def _array_keys(function: Function, arrays: Arrays) -> list[str]:
    """The names in the file of the arrays that the function takes by position."""
    names = _parameters(function)[: len(function.inputs)]
    if function.form == "pairwise" and "q" not in arrays:
        return ["p", "p"]
    return [_SYNONYMS[n] if n not in arrays and _SYNONYMS.get(n) in arrays else n for n in names]


def _row_for(name: str, arrays: Arrays) -> Function:
    """The row of the benchmark for these arrays: probabilities as targets have their own."""
    function = FUNCTIONS[name]
    if missing := missing_arrays(function, arrays):
        raise ValueError(
            f"{name} needs an array named {' and one named '.join(missing)}, "
            f"but the file has {', '.join(arrays) or 'none'}"
        )
    keys = _array_keys(function, arrays)
    for key in keys:
        _require_numbers(arrays[key], f"the array {key}", least_ndim=int(key == keys[0]))
    is_soft = arrays[keys[-1]].ndim == arrays[keys[0]].ndim
    prefix = "soft_" if is_soft else ""
    return FUNCTIONS.get(prefix + function.public_name, function)


def _keyword_arguments(function: Function, arrays: Arrays) -> dict[str, Any]:
    keywords = _parameters(function)[len(function.inputs) :]
    return {
        **function.options,
        **{
            name: array if array.ndim else array.item()
            for name, array in arrays.items()
            if name in keywords and name not in _NOT_FROM_FILE
        },
    }


def _try_call(case: Case) -> None:
    """The function's own messages say best what is wrong with its input."""
    try:
        getattr(fastinfo, case.function.public_name)(*case.arrays, **case.options)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{case.function.public_name} refuses these arrays: {error}") from None


def _require_numbers(array: np.ndarray, name: str, least_ndim: int) -> None:
    if array.dtype.kind not in "biuf" or array.ndim < least_ndim or array.size == 0:
        raise ValueError(
            f"{name} must hold a non-empty array of real numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
