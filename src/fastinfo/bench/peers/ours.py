"""fastinfo itself, as a contender."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import fastinfo
from fastinfo.bench.cases import FUNCTIONS
from fastinfo.bench.peers.base import Peer, Recipe
from fastinfo.bench.results import OURS


class Fastinfo(Peer):
    """Our own functions, called on NumPy arrays as a user would call them."""

    version = fastinfo.__version__

    def __init__(self, threads: int) -> None:
        super().__init__(OURS, threads)

    def recipes(self, function: str, dtype: str) -> dict[str, Recipe]:
        return {"": getattr(fastinfo, FUNCTIONS[function].public_name)}

    def setting(self, function: str) -> AbstractContextManager[Any]:
        fastinfo.set_num_threads(self.threads)
        return nullcontext()
