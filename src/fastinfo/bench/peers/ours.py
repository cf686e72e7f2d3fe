"""fastinfo itself, as a contender."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

import fastinfo
from fastinfo._runtime import release_memory
from fastinfo.bench.cases import FUNCTIONS
from fastinfo.bench.peers.base import Call, Peer, Recipe
from fastinfo.bench.results import OURS


class Fastinfo(Peer):
    """Our own functions, called on NumPy arrays as a user would call them."""

    version = fastinfo.__version__

    def __init__(self, threads: int, *, reuses_memory: bool = True) -> None:
        super().__init__(OURS, threads)
        self._reuses_memory = reuses_memory

    def recipes(self, function: str, dtype: str) -> dict[str, Recipe]:
        return {"": getattr(fastinfo, FUNCTIONS[function].public_name)}

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        call = super().prepare(recipe, arrays, options)
        if self._reuses_memory:
            return call

        def call_without_reuse() -> Any:
            release_memory()
            return call()

        return call_without_reuse

    def setting(self, function: str) -> AbstractContextManager[Any]:
        fastinfo.set_num_threads(self.threads)
        return nullcontext()
