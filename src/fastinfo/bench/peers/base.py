"""What the benchmark needs from a peer."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from fastinfo.bench.measure import Call

Array = Any  # an array of whichever library the peer wraps
Recipe = Callable[..., Any]


class Peer:
    """A library, with its recipes for fastinfo's functions.

    A recipe is a method named after a row of the benchmark. Where the fastest way depends on the
    shape, further ones are named `<row>_via_<how>`; all are timed and the best counts.
    """

    version: str
    dtypes: tuple[str, ...] = ("float32", "float64")
    only: tuple[str, ...] | None = None  # the rows it enters, if not all that it has recipes for

    def __init__(self, name: str, threads: int) -> None:
        self.name = name
        self.threads = threads

    def recipes(self, function: str, dtype: str) -> dict[str, Recipe]:
        if dtype not in self.dtypes or (self.only is not None and function not in self.only):
            return {}
        return {
            name.partition("_via_")[2]: getattr(self, name)
            for name in dir(self)
            if name.partition("_via_")[0] == function
        }

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        """Do all that can be done ahead of time, and return the call to be timed."""
        return partial(recipe, *arrays, **options)

    def setting(self, function: str) -> AbstractContextManager[Any]:
        """The modes that suit the library while it runs one row, but that others must not see."""
        return nullcontext()

    def results(self, returned: Any) -> list[np.ndarray]:
        """The arrays in what the timed call returned."""
        return flatten(returned)


def flatten(results: Any, convert: Callable[[Array], np.ndarray] = np.asarray) -> list[np.ndarray]:
    """The arrays in a result, which may be nested tuples with fields left at None."""
    if isinstance(results, tuple | list):
        return [array for part in results for array in flatten(part, convert)]
    return [] if results is None else [convert(results)]
