"""What the cases of benchmarks/drop_ins.py are made of."""

from typing import Any, NamedTuple

from fastinfo.bench.cases import Data
from fastinfo.bench.measure import Call


class Pair(NamedTuple):
    """A drop-in and the function that it replaces, ready to be called on the same input."""

    library: str
    label: str  # the function's name, then any words that tell its cases apart
    data: Data
    ours: Call
    theirs: Call


def describe(array: Any) -> Data:
    """The shape and dtype of a NumPy array or a tensor."""
    return Data(tuple(array.shape) or (1,), dtype=str(array.dtype).removeprefix("torch."))
