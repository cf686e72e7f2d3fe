"""The linear layer under the loss: its matrix products, forward and backward, on a block of rows.

The products are NumPy's. Subclasses give them to SciPy, for sparse features, or to PyTorch.
"""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from fastinfo import _arrays
from fastinfo._types import Array

# A block has the rows that BLAS needs to reach full speed, or more if they fit in the cache.
_BLOCK_ROWS = 1024
SMALL_BLOCK_BYTES = 2**22
_LARGEST_BLOCK_BYTES = 104 * 2**20
_SLICE_BYTES = 8 * 2**20  # of coef, where it needs a temporary

# OpenBLAS wakes its threads from 460,800 multiplications with a vector, and 2**19 with a matrix.
_UNTHREADED_PRODUCT = 460_000
_THIN_COEF_SIZE = 2048

# The bias is added to this many short rows at a time, if there are many.
_JOINED_ROWS = 32
_MANY_ROWS = 512

_ONES = {np.dtype(kind): np.ones(4096, kind) for kind in (np.float32, np.float64)}


def converted(array: Array, dtype: np.dtype) -> Array:
    """The array itself if BLAS can read it in this dtype, or else a copy that it can."""
    if array.dtype == dtype and array.flags.forc and array.flags.aligned:
        return array
    numbers = _arrays.as_numbers(array)
    return numbers.astype(dtype, copy=numbers is array)


def class_slices(coef: Array, dtype: np.dtype, threads: int = 1) -> list[slice]:
    """Even runs of classes, as many for each thread, that are small enough to copy."""
    count = threads * math.ceil(coef.size * dtype.itemsize / (threads * _SLICE_BYTES))
    if count <= 1:
        return [slice(None)]
    step = math.ceil(len(coef) / count)
    return [slice(start, start + step) for start in range(0, len(coef), step)]


def sum_in_place(terms: Iterable[Array | None]) -> Array | None:
    """The sum, in the memory of its first term. It is None if the terms are."""
    total = None
    for term in terms:
        total = term if total is None or term is None else np.add(total, term, out=total)
    return total


def _multiply_unthreaded(left: Array, right: Array, out: Array | None = None) -> Array:
    """left @ right in pieces, each too small for BLAS to wake its threads.

    Threads gain little on a thin layer, and lose much inside a SciPy optimiser: SciPy has a BLAS
    of its own, whose idle threads spin on the cores that NumPy's then wait for.
    """
    (rows, terms), columns = left.shape, right.shape[1]
    step = max(_UNTHREADED_PRODUCT // (min(rows, terms) * columns or 1), 1)
    out = np.empty((rows, columns), left.dtype) if out is None else out
    if rows < terms:
        np.matmul(left[:, :step], right[:step], out)
        for start in range(step, terms, step):
            out += left[:, start : start + step] @ right[start : start + step]
        return out
    for start in range(0, rows, step):
        np.matmul(left[start : start + step], right, out[start : start + step])
    return out


def product_for(rows: int, coef: Array) -> Callable[..., Array]:
    """The quickest way to multiply contiguous matrices, for a layer with this many rows."""
    if rows * coef.size <= _UNTHREADED_PRODUCT:
        return np.ndarray.dot
    return _multiply_unthreaded if coef.size <= _THIN_COEF_SIZE else np.matmul


class Layer:
    """logits = block @ coef.T + bias, in `dtype`, through `multiply(left, right, out=None)`.

    With `slices`, coef is converted and multiplied one slice of classes at a time.
    """

    __slots__ = ("bias", "coef", "dtype", "multiply", "slices")

    def __init__(
        self,
        coef: Array,
        bias: Array | None,
        dtype: np.dtype,
        multiply: Callable[..., Any] = np.matmul,
        slices: list[slice] | None = None,
    ) -> None:
        self.coef = coef
        self.bias = bias
        self.dtype = dtype
        self.multiply = multiply
        self.slices = slices

    def operand(self, values: Any) -> Any:
        """A block of features or a slice of coef, as `multiply` needs it."""
        return converted(values, self.dtype)

    def over_slices(self, function: Callable[[slice], Any], slices: list[slice]) -> Any:
        """Call the function on each slice of classes, and sum the arrays that it returns."""
        return sum_in_place(map(function, slices))

    def block_rows(self, target_bytes: int) -> int:
        """The most rows in a block, given the size of one row's target."""
        classes, width = self.coef.shape
        return rows_in_block((classes + 3 * width) * self.dtype.itemsize + target_bytes)

    def forward(self, block: Any, out: Array | None = None) -> Array:
        """The block's logits."""
        if self.slices is None:
            logits = self.multiply(block, self.coef.T, out)
        else:
            logits = self._sliced_logits(block, out, self.slices)
        if self.bias is not None:
            self.add_bias(logits, self.bias)
        return logits

    def backward(
        self,
        block: Any,
        gradient: Array,
        wrt: Collection[str],
        coef_total: Array | None = None,
        adds: bool = False,
    ) -> tuple[Array | None, Array | None, Array | None]:
        """From G, the logits' gradient: G @ coef, G.T @ block and the sum of G's rows.

        The second is written to `coef_total`, or with `adds` is added to it.
        """
        for_features = for_coef = for_bias = None
        if "features" in wrt:
            if self.slices is None:
                for_features = self.multiply(gradient, self.coef)
            else:
                for_features = self._sliced_features_gradient(gradient, self.slices)
        if "coef" in wrt:
            if self.slices is None and not adds:
                for_coef = self.multiply(gradient.T, block, coef_total)
            else:
                for_coef = self.sliced_coef_gradient(block, gradient, coef_total, adds)
        if "bias" in wrt and self.bias is not None:
            for_bias = self.sum_rows(gradient)
        return for_features, for_coef, for_bias

    def add_bias(self, logits: Array, bias: Array) -> None:
        if len(logits) >= _MANY_ROWS and 0 < len(bias) < 64 and logits.flags.c_contiguous:
            # NumPy adds to short rows several times more slowly than to the same rows end to end.
            end = len(logits) - len(logits) % _JOINED_ROWS
            joined, logits = logits[:end].reshape(-1, _JOINED_ROWS * len(bias)), logits[end:]
            joined += bias[np.newaxis].repeat(_JOINED_ROWS, axis=0).ravel()
        logits += bias

    def sum_rows(self, gradient: Array) -> Array:
        """As a product, which is several times quicker than NumPy's sum over short rows."""
        rows, ones = len(gradient), _ONES[self.dtype]
        if rows <= len(ones) and gradient.size <= _UNTHREADED_PRODUCT:
            return ones[:rows].dot(gradient)
        return _multiply_unthreaded(np.ones((1, rows), self.dtype), gradient)[0]

    def _sliced_logits(self, block: Any, out: Any, slices: list[slice]) -> Array:
        def fill(classes: slice) -> None:
            self.multiply(block, self.operand(self.coef[classes]).T, out[:, classes])

        self.over_slices(fill, slices)
        return out

    def _sliced_features_gradient(self, gradient: Array, slices: list[slice]) -> Array:
        def term(classes: slice) -> Array:
            return self.multiply(gradient[:, classes], self.operand(self.coef[classes]))

        return self.over_slices(term, slices)

    def sliced_coef_gradient(self, block: Any, gradient: Array, total: Any, adds: bool) -> Array:
        def fill(classes: slice) -> None:
            if adds:
                total[classes] += self.multiply(gradient[:, classes].T, block)
            else:
                self.multiply(gradient[:, classes].T, block, total[classes])

        self.over_slices(fill, self.slices or class_slices(self.coef, self.dtype))
        return total


def rows_in_block(row_bytes: int, wanted: int = 0) -> int:
    """How many rows of this size make a block: at least `wanted`, memory allowing."""
    row_bytes = max(row_bytes, 1)
    rows = max(wanted, _BLOCK_ROWS, SMALL_BLOCK_BYTES // row_bytes)
    return max(min(rows, _LARGEST_BLOCK_BYTES // row_bytes), 1)


def dense_layer(rows: int, coef: Array, bias: Array | None, dtype: np.dtype) -> Layer:
    """A layer on NumPy's BLAS, for coefficients of any dtype, layout and alignment."""
    slices = class_slices(coef, dtype)
    if len(slices) == 1:
        coef = converted(coef, dtype)
    if coef.dtype == dtype and coef.flags.forc and coef.flags.aligned:
        return Layer(coef, bias, dtype, product_for(rows, coef))
    return Layer(coef, bias, dtype, np.matmul, slices)
