"""The user's own function, as a contender."""

import importlib
import inspect
import os
import sys
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from fastinfo.bench.peers.base import Call, Peer, Recipe, flatten
from fastinfo.bench.results import MINE


class Mine(Peer):
    """The function that `MODULE:FUNCTION` names. It takes the arrays by position."""

    def __init__(self, name: str, threads: int) -> None:
        super().__init__(MINE, threads)
        self.version = name
        self._function = _import_function(name)
        self._keywords = _parameter_names(self._function)
        self._moved_axis, self._ndim = -1, 0

    def recipes(self, function: str, dtype: str) -> dict[str, Recipe]:
        return {"": self._function}

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        options = dict(options)
        axis = options.pop("axis", -1)
        self._moved_axis, self._ndim = -1, arrays[0].ndim
        if "axis" in self._keywords:
            options["axis"] = axis
        else:  # it gets the classes on the last axis
            self._moved_axis = axis
            arrays = [self._move(array, axis, -1) for array in arrays]

        # The other contenders share the arrays, so this one is tried on copies first.
        copies = [array.copy() for array in arrays]
        recipe(*copies, **options)
        if any(copy.tobytes() != a.tobytes() for copy, a in zip(copies, arrays, strict=True)):
            raise ValueError("it overwrites its input, so no two calls would do the same work")
        return partial(recipe, *arrays, **options)

    def results(self, returned: Any) -> list[np.ndarray]:
        return [self._move(array, -1, self._moved_axis) for array in flatten(returned)]

    def _move(self, array: np.ndarray, source: int, destination: int) -> np.ndarray:
        has_classes = array.ndim == self._ndim
        return np.moveaxis(array, source, destination) if has_classes else array


def _import_function(name: str) -> Recipe:
    module_name, _, function_name = name.partition(":")
    if not module_name or not function_name:
        raise ValueError(f"--mine takes MODULE:FUNCTION, such as my_code:softmax, not {name!r}")
    sys.path.insert(0, os.getcwd())
    try:
        function = attrgetter(function_name)(importlib.import_module(module_name))
    except Exception as error:  # importing runs the user's code
        raise ValueError(f"--mine cannot load {name}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise ValueError(f"--mine needs a function, but {name} is a {type(function).__name__}")
    return function


def _parameter_names(function: Recipe) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # some compiled functions have no signature
        return set()
