"""Run a NumPy function over the blocks of Dask arrays, each block holding whole rows."""

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fastinfo import _alignment, _docs
from fastinfo._types import Axis
from fastinfo.compat.dask._inputs import Argument, DaskArray, read

Shape = tuple[Any, ...]  # a length that Dask does not know yet is NaN


def lazy_form_of[F: Callable[..., Any]](eager: Callable[..., Any]) -> Callable[[F], F]:
    """Give a function the options and docstring of its NumPy form, with its own example."""

    def document(function: F) -> F:
        options = [p for p in inspect.signature(eager).parameters.values() if p.name != "out"]
        function.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
        if function.__doc__ and eager.__doc__:
            own, formula = _docs.sections_of(function), _docs.sections_of(eager)[""]
            returns = f"dask.array.Array\n    The result of `fastinfo.{eager.__name__}`, lazily."
            sections = {"Returns": returns} | own | {"": f"{formula}\n\n{own['']}"}
            function.__doc__ = _docs.docstring_of(sections)
        return _docs.documented(like=eager)(function)

    return document


def without(items: Sequence[Any], axes: Sequence[int]) -> tuple[Any, ...]:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


def is_constant(values: Any) -> bool:
    """As an array, a Python number would have a say in the dtype."""
    return values is None or type(values) in (bool, int, float)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that these broadcast to, if they do. A known length goes before an unknown one."""
    by_axis = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(max(each, key=lambda n: (n != 1, not math.isnan(n))) for each in by_axis)[::-1]


class Blocks:
    """The array arguments of one call, and which axes of its `shape` each of them spans.

    A row runs along `axis`, which no block may split.
    """

    def __init__(self, shape: Shape, axis: Axis = ()) -> None:
        self.shape = shape
        self.all_axes = tuple(range(len(shape)))
        self.class_axes = self.all_axes if axis is None else normalize_axis_tuple(axis, len(shape))
        self.row_axes = without(self.all_axes, self.class_axes)
        self.arguments: dict[str, Argument] = {}
        self.spans: dict[str, tuple[int, ...]] = {}
        self.constants: dict[str, Any] = {}

    @classmethod
    def over(cls, name: str, values: Any, axis: Axis = ()) -> Blocks:
        """Start from an argument that has the call's whole shape."""
        first = read(values, name)
        blocks = cls(first.array.shape, axis)
        blocks.add(name, first, blocks.all_axes)
        return blocks

    def add(self, name: str, values: Any, axes: Sequence[int], broadcast: bool = False) -> None:
        """Add an argument that spans `axes`, or with `broadcast` can be stretched to."""
        if is_constant(values):
            self.constants[name] = values
            return
        argument = read(values, name)
        shape, wanted = argument.array.shape, tuple(self.shape[axis] for axis in axes)
        missing = len(wanted) - len(shape)
        fits = missing == 0 or (missing > 0 and (broadcast or not shape))
        if not fits or not all(
            have == want or (broadcast and have == 1) or math.isnan(have + want)
            for have, want in zip(shape, wanted[missing:], strict=True)
        ):
            verb = "cannot be broadcast to" if broadcast else "does not fit"
            raise ValueError(f"{name} has shape {shape}, which {verb} {wanted}")
        self.arguments[name], self.spans[name] = argument, tuple(axes[missing:])

    def map(
        self, function: Callable[..., Any], axes: Sequence[int], ones: Sequence[int] = ()
    ) -> Any:
        """Call `function` with each block's arguments by name.

        Its result spans `axes`, with length 1 along `ones`. A named tuple of arrays becomes a
        named tuple of Dask arrays.
        """
        import dask.array as da

        _alignment.check_axes(
            **{name: (each.named, self.spans[name]) for name, each in self.arguments.items()}
        )
        # A trial on a few elements gives the dtype, and raises now for a bad option or dtype.
        samples = {name: _sample(name, each.array) for name, each in self.arguments.items()}
        trial = function(**self.constants, **samples)
        is_tuple = isinstance(trial, tuple)

        operands = [(self._with_whole_rows(name), self.spans[name]) for name in self.arguments]
        indexed = [name for name, each in self.arguments.items() if each.row_labels is not None]
        indexed = [name for name in indexed if self.spans[name][0] == self.spans[indexed[0]][0]]
        indexed = indexed if len(indexed) > 1 else []
        operands += [(self.arguments[name].row_labels, self.spans[name][:1]) for name in indexed]
        call = functools.partial(
            _call, function, tuple(self.arguments), self.constants, self._unknown_axes(), indexed
        )
        result = da.blockwise(
            call,
            tuple(axes),
            *itertools.chain(*operands),
            concatenate=True,
            adjust_chunks=dict.fromkeys(ones, 1),
            meta=_empty_like(trial[0] if is_tuple else trial),
            token=f"fastinfo-{getattr(function, 'func', function).__name__.strip('_')}",
        )
        if not is_tuple:
            return result
        return trial._make(
            None
            if field is None
            else result.map_blocks(operator.getitem, i, meta=_empty_like(field))
            for i, field in enumerate(trial)
        )

    def _unknown_axes(self) -> list[dict[str, int]]:
        """For each axis of the call: the arguments that have it in chunks of unknown size."""
        found: list[dict[str, int]] = [{} for _ in self.all_axes]
        for name, argument in self.arguments.items():
            for own, axis in enumerate(self.spans[name]):
                if math.isnan(argument.array.shape[own]) and argument.array.numblocks[own] > 1:
                    found[axis][name] = own
        return found

    def _with_whole_rows(self, name: str) -> DaskArray:
        array = self.arguments[name].array
        merged = {own: -1 for own, axis in enumerate(self.spans[name]) if axis in self.class_axes}
        if all(array.numblocks[own] == 1 for own in merged):
            return array
        if math.isnan(array.size):
            return array.rechunk(merged)
        # Blocks get longer rows, so give them fewer, and they stay the size the caller chose.
        block_bytes = max(math.prod(array.chunksize), 1) * array.itemsize
        chunks = dict.fromkeys(range(array.ndim), "auto") | merged
        return array.rechunk(chunks, block_size_limit=block_bytes)


def _call(
    function: Callable[..., Any],
    names: Sequence[str],
    constants: Mapping[str, Any],
    unknown_axes: Sequence[Mapping[str, int]],
    indexed: Sequence[str],
    *operands: Any,
) -> Any:
    """Make the checks that had to wait for the blocks, then call the function on them."""
    blocks = dict(zip(names, operands, strict=False))
    for axis in unknown_axes:  # or a chunk that happens to hold one row would be broadcast
        if len({blocks[name].shape[own] for name, own in axis.items()}) > 1:
            raise ValueError(
                f"the chunks of {' and '.join(axis)} differ in size: "
                "call compute_chunk_sizes() on each first"
            )
    indexes = operands[len(names) :]
    if not all(np.array_equal(indexes[0], other) for other in indexes[1:]):
        raise ValueError(
            f"{' and '.join(indexed)} differ in their index labels, or their order: "
            "align them first, or pass Dask arrays to go by position"
        )
    return function(**constants, **blocks)


def _sample(name: str, array: DaskArray) -> np.ndarray:
    """Valid elements, two along each longer axis: 0 suits a target, and 1 every other argument."""
    shape = [1 if length == 1 else 2 for length in array.shape]
    return np.full(shape, 0 if name == "target" else 1, array.dtype)


def _empty_like(sample: Any) -> np.ndarray:
    return np.empty((0,) * np.ndim(sample), sample.dtype)
