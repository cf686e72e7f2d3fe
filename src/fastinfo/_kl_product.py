"""Large KL matrices, a block at a time, with the product of _native/kl_product.pxi done by BLAS.

The product is always in float64. Entries in which it cancels too much are computed again exactly.
"""

from collections.abc import Iterator

import numpy as np

from fastinfo._arrays import as_numbers
from fastinfo._engine import ELEMENTWISE, kernels, run
from fastinfo._errors import negative_probability
from fastinfo._types import Array

_BLOCK_ROWS, _BLOCK_COLUMNS = 128, 1024
_FACTOR_BYTES = 8 * 2**20
_REDO_ELEMENTS = 2**15
# By the result's item size. Its error stays under 1e-5 or 1e-12 even if every term of a flat row
# rounds the same way.
_MOST_CANCELLATION = {4: 2.0**22, 8: 32.0}


def _runs(count: int, longest: int) -> Iterator[slice]:
    step = -(-count // -(-count // longest))  # even runs
    return (slice(start, start + step) for start in range(0, count, step))


def _centre(p: Array, q: Array) -> Array:
    """Any centre gives the right matrix; one near the rows leaves the least to compute again."""
    try:
        totals = [run(kernels.non_negative_sum, (rows,), 0) for rows in ([p] if p is q else [p, q])]
    except ValueError:
        raise negative_probability("pairwise_kl") from None
    centre = np.add(totals[0], totals[-1], dtype=np.float64)
    centre[~np.isfinite(centre)] = 1
    return centre


def _redo_missing(
    entries: Array, p: Array, q: Array, base: float | None, pseudocount: float
) -> None:
    missing = np.flatnonzero(np.isnan(entries))
    if missing.size:
        for part in _runs(missing.size, max(_REDO_ELEMENTS // p.shape[1], 1)):
            i, j = np.divmod(missing[part], len(q))
            pair = p[i], q[j]
            entries[i, j] = run(kernels.kl_divergence, pair, -1, base=base, pseudocount=pseudocount)


@np.errstate(all="ignore")
def fill_by_product(
    result: Array, p: Array, q: Array, base: float | None, pseudocount: float
) -> None:
    centre = _centre(p, q)
    cancellation = _MOST_CANCELLATION[result.itemsize]
    most_rows = max(_FACTOR_BYTES // centre.nbytes, 1)
    for columns in _runs(len(q), min(most_rows, _BLOCK_COLUMNS)):
        logs, from_centre = run(
            kernels.kl_q_factor, (centre, q[columns]), -1, pseudocount=pseudocount
        )
        counts = as_numbers(q[columns])
        zeros = None if pseudocount or counts.all() else (counts == 0).T.astype(np.float32)
        for band in _runs(len(p), min(most_rows, _BLOCK_ROWS)):
            offsets, to_centre = run(
                kernels.kl_p_factor, (centre, p[band]), -1, pseudocount=pseudocount
            )
            entries = offsets @ logs.T
            if zeros is not None:
                unsupported = (as_numbers(p[band]) > 0).astype(np.float32) @ zeros
                entries[unsupported > 0] = np.inf
            terms = entries, to_centre[:, None], from_centre
            run(
                kernels.kl_entries,
                terms,
                ELEMENTWISE,
                out=entries,
                base=base,
                most_cancellation=cancellation,
            )
            block = result[band, columns]
            block[...] = entries
            _redo_missing(block, p[band], q[columns], base, pseudocount)
