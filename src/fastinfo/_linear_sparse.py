"""scipy.sparse features for the linear loss. SciPy does the products."""

import math
import sys
from typing import Any

import numpy as np

from fastinfo._linear_layer import Layer, converted, rows_in_block
from fastinfo._types import Array


def stand_in(features: Any) -> Array:
    """A dense array of the same shape and dtype that takes no memory, for the argument checks."""
    return np.broadcast_to(np.zeros((), features.dtype), features.shape)


def as_rows(features: Any, dtype: np.dtype, *, keeps_columns: bool) -> tuple[Any, Array | None]:
    """The features as a CSR array of rows, and which columns it has if it has not all of them.

    Where there are more columns than entries, the empty ones are dropped, so that the work
    follows the number of entries.
    """
    csr_array = sys.modules["scipy.sparse"].csr_array
    rows, width = math.prod(features.shape[:-1]), features.shape[-1]
    matrix = features.reshape(rows, width).tocsr()
    indices, columns = matrix.indices, None
    if width > matrix.nnz and not keeps_columns:
        columns, indices = np.unique(indices, return_inverse=True)
        width = len(columns)
    # The matrix's own astype would merge repeated entries in the caller's arrays.
    values = matrix.data.astype(dtype, copy=False)
    return csr_array((values, indices, matrix.indptr), shape=(rows, width)), columns


def _multiply(left: Any, right: Any, out: Array | None = None) -> Array:
    if out is None:
        return left @ right
    out[...] = left @ right
    return out


class SparseLayer(Layer):
    """A layer whose blocks are CSR arrays."""

    def __init__(self, coef: Array, bias: Array | None, dtype: np.dtype) -> None:
        # SciPy reads each feature's coefficients together, and would transpose for every block.
        super().__init__(np.asfortranarray(converted(coef, dtype)), bias, dtype, _multiply)

    def operand(self, values: Any) -> Any:
        return values

    def block_rows(self, target_bytes: int) -> int:
        """Each block makes a gradient of coef's size, so its logits should be no smaller."""
        classes, width = self.coef.shape
        return rows_in_block(classes * self.dtype.itemsize + target_bytes, wanted=4 * width)

    def forward(self, block: Any, out: Array | None = None) -> Array:
        return super().forward(block)  # SciPy has no `out`, and a copy would gain nothing

    def sliced_coef_gradient(self, block: Any, gradient: Array, total: Any, adds: bool) -> Array:
        total += gradient.T @ block  # in one slice, as each would read all the block's entries
        return total
