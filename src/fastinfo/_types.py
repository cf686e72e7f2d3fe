"""Names for the annotations of the public functions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import numpy.typing
from numpy.typing import NDArray

__all__ = ["Array", "ArrayLike", "Axis", "Indices", "MaybeNone", "Out", "Reduction", "Result"]

type Array = NDArray[Any]
# Type checkers take a list such as [[0.5, 0.5], [1, 0]] for one of objects, which NumPy's refuses.
type ArrayLike = numpy.typing.ArrayLike | Sequence[Any]
type Indices = NDArray[np.int64]
type Out = Any  # an ndarray or a CPU tensor of the result's shape and dtype, or None
type Axis = int | tuple[int, ...] | None
type Reduction = Literal["mean", "sum", "none"]

# `Array | MaybeNone` is None only when the caller's arguments say so. A type checker holds its
# uses to those of an array, and does not ask for a test against None.
type MaybeNone = Any

if TYPE_CHECKING:

    class ArrayOrFloat(NDArray[Any], float):  # type: ignore[misc]
        """An array, or a NumPy scalar when no axis is left.

        Shapes decide which, and a type checker cannot see them. A union would make every caller
        test the result before using it, so this class allows the uses of either.
        """

        def __getitem__(self, index: Any, /) -> Self: ...
        def __add__(self, other: ArrayLike, /) -> Self: ...  # type: ignore[override]

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __add__  # type: ignore[assignment]
        __truediv__ = __rtruediv__ = __add__  # type: ignore[assignment]

    type Result = ArrayOrFloat
else:
    type Result = NDArray[np.floating] | np.floating
