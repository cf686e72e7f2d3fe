"""Large KL matrices, as products that BLAS computes between the kernels of kl_product.pxi.

That file has the mathematics. This one plans the work: it chooses a way to factor the matrix, cuts
it into blocks, and has the entries that cancel computed again. Any plan gives an accurate matrix;
a good one leaves little to compute again.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastinfo._arrays import as_numbers
from fastinfo._engine import kernels, run
from fastinfo._errors import negative_probability
from fastinfo._types import Array

_BLOCK_SIDE = 1024  # entries
_FACTOR_BYTES = 8 * 2**20
_PAIRED_ELEMENTS = 2**16  # gathered at once for the row-wise kernel
_MOST_CLASSES = 2**16  # the engine sends no longer rows here
_FLOAT32_TERMS = 256  # the most that one float32 product sums, which bounds its error
_MOST_SAMPLED = 16  # rows of each side
_DEEPEST_CLUSTER = 4  # clusters within clusters
_MOST_FAILURES = 3  # clusters in a row that prove too small, before the search for them ends
_MARKED = -math.inf
_UNSUPPORTED = np.float32(2.0**100)

_PLAIN = kernels.kl_plain_p_factor, kernels.kl_plain_q_factor, kernels.kl_plain_entries
_CENTRED = kernels.kl_centred_p_factor, kernels.kl_centred_q_factor, kernels.kl_centred_entries


class _Method(NamedTuple):
    kernels: tuple[Any, Any, Any]
    reference: Array  # the noise or the centre; the product has its dtype


class _Options(NamedTuple):
    base: float | None
    pseudocount: float


@np.errstate(all="ignore")
def fill_by_product(
    result: Array, p: Array, q: Array, base: float | None, pseudocount: float
) -> None:
    """Write the KL of each row of p from each row of q into `result`."""
    try:
        _fill(result, p, q, _choose(p, q, result.dtype, pseudocount), _Options(base, pseudocount))
    except ValueError:  # the engine has checked all else
        name = "p" if (as_numbers(p) < 0).any() else "q"
        raise negative_probability("pairwise_kl", name) from None


def _choose(p: Array, q: Array, dtype: np.dtype, pseudocount: float) -> _Method:
    """Choose the method that a sample of the entries shows to be quickest."""
    classes = p.shape[1]
    count = min(max(math.isqrt(len(p) * len(q)) // 25, 3), _MOST_SAMPLED)  # about 4% of the work
    some_p, some_q = _sample(p, count)[:, None], _sample(q[1:], count)
    divergences = run(kernels.kl_divergence, (some_p, some_q), -1, pseudocount=pseudocount)
    entropies = run(kernels.entropy, (some_p,), -1, pseudocount=pseudocount)
    plain = _Method(_PLAIN, _noise(dtype)[:classes])
    cancellation = _most_cancellation(dtype, dtype, classes)

    def time_to_redo(least: Any) -> float:
        """In units of one product, if entries below `least` cancel. Clusters set the ceiling."""
        return min(30 * np.count_nonzero(divergences < least) / divergences.size, 3)

    after_plain = time_to_redo(np.maximum(entropies, 1) / (cancellation - 1))
    if after_plain < 0.5:
        return plain
    typical = float(divergences[np.isfinite(divergences)].mean())
    # A float32 centre's dither moves each term of the product by about 2^-16, which is many
    # roundings of the sum. It also adds that much to the typical divergence for each class.
    dithered = typical + classes * 2.0**-16
    times = {"plain": 1 + after_plain}
    if dtype == np.float64:
        times["centred"] = 1.1 + time_to_redo(typical / cancellation)
    else:
        times["dithered"] = 1.2 + time_to_redo(dithered / cancellation)
        times["centred"] = 2.3 + time_to_redo(typical * 2.0**-22)
    quickest = min(times, key=times.__getitem__)
    if quickest == "plain":
        return plain
    centre = _mean_row(p, q, pseudocount)
    if quickest == "dithered":
        centre = np.square(np.sqrt(centre / centre.sum()) + plain.reference * 2.0**-8).astype(dtype)
    return _Method(_CENTRED, centre)


def _sample(rows: Array, count: int) -> Array:
    return rows[:: max(len(rows) // count, 1)][:count]


@functools.cache
def _noise(dtype: np.dtype) -> Array:
    """Fixed random numbers in (0, 1)."""
    return np.random.default_rng(0).uniform(2.0**-8, 1 - 2.0**-8, _MOST_CLASSES).astype(dtype)


def _mean_row(p: Array, q: Array, pseudocount: float) -> Array:
    """A centre that is typical of these rows."""
    samples = [as_numbers(_sample(rows, _MOST_SAMPLED)) for rows in (p, q)]
    rows = np.concatenate(samples, dtype=np.float64)
    if pseudocount:
        rows += pseudocount
    totals = rows @ np.ones(rows.shape[1])
    usable = (totals > 1e-300) & (totals < math.inf)
    if not usable.all():
        rows, totals = rows[usable], totals[usable]
    if not len(rows):
        return np.ones(p.shape[1])
    mean = (1 / (totals * len(rows))) @ rows
    # The rounding of a mean would keep equal rows from a divergence of exactly 0.
    are_equal = np.abs(rows[0] / totals[0] - mean).sum() < 1e-14
    return _as_centre(rows[0] if are_equal else mean)


def _as_centre(row: Array, pseudocount: float = 0.0) -> Array:
    """The row in float64, scaled without rounding to a peak near 1, and with no zeros."""
    counts = np.add(as_numbers(row), pseudocount, dtype=np.float64)
    return np.maximum(np.ldexp(counts, -math.frexp(counts.max())[1]), 1e-200)


def _most_cancellation(product: np.dtype, result: np.dtype, classes: int) -> float:
    """How far an entry may cancel and keep an error under 1e-5 in float32, or 1e-12 in float64."""
    if product != result:
        return 2.0**22
    if product == np.float64:
        # Even if every rounding goes the same way. BLAS sums a few hundred terms at a time.
        return 1e-12 * 2**53 / (40 + min(classes, 256))
    # In units of 2^-24 of the largest partial sum: about 10 from the factors and the terms, and six
    # standard deviations of the sums' independent roundings, each of which has a variance of 1/3.
    products = -(-classes // _FLOAT32_TERMS)
    return 1e-5 * 2**24 / math.sqrt(10**2 + 6**2 * (classes / products + products) / 3)


def _runs(count: int, longest: int) -> list[slice]:
    """Cut `count` items into runs of about equal length."""
    step = -(-count // -(-count // longest))
    return [slice(start, start + step) for start in range(0, count, step)]


def _fill(
    result: Array, p: Array, q: Array, method: _Method, options: _Options, depth: int = 0
) -> None:
    (p_kernel, q_kernel, entry_kernel), reference = method
    cancellation = _most_cancellation(reference.dtype, result.dtype, len(reference))
    side = min(max(_FACTOR_BYTES // reference.nbytes, 1), _BLOCK_SIDE)
    factor = functools.partial(run, axis=-1, pseudocount=options.pseudocount)
    for columns in _runs(len(q), side):
        q_factors, q_terms, lowest = factor(q_kernel, (reference, q[columns]))
        zeros = None if lowest.all() else (as_numbers(q[columns]) == 0) * _UNSUPPORTED
        for rows in _runs(len(p), side):
            p_factors, p_terms, _ = factor(p_kernel, (reference, p[rows]))
            block = result[rows, columns]
            entries = block if block.dtype == reference.dtype else np.empty(block.shape)
            _multiply(p_factors, q_factors, entries)
            if zeros is not None:
                entries += (as_numbers(p[rows]) > 0).astype(np.float32) @ zeros.T
            _, marked = run(
                entry_kernel,
                (entries, q_terms),
                -1,
                out=entries,
                row_inputs=(p_terms,),
                base=options.base,
                most_cancellation=cancellation,
            )
            if entries is not block:
                block[...] = entries
            if p is q and rows == columns:  # a row's divergence from itself is 0
                own = np.flatnonzero(block.diagonal() == _MARKED)
                block[own, own] = 0
                marked[own] -= 1
            if marked.any():
                _redo(block, marked, p[rows], q[columns], options, depth)


def _multiply(p_factors: Array, q_factors: Array, out: Array) -> None:
    classes = p_factors.shape[1]
    first, *others = _runs(classes, _FLOAT32_TERMS if out.dtype == np.float32 else classes)
    np.matmul(p_factors[:, first], q_factors[:, first].T, out=out)
    for part in others:
        out += p_factors[:, part] @ q_factors[:, part].T


def _redo(block: Array, marked: Array, p: Array, q: Array, options: _Options, depth: int) -> None:
    """Replace the block's marked entries, of which `marked` has each row's number.

    Their rows are close to each other. A cluster of such rows gets a product centred on one of its
    members, if that is quicker than taking its pairs one by one.
    """
    classes = p.shape[1]
    is_marked = block == _MARKED
    # Rough times in nanoseconds, of which only the ratios matter.
    for_pair, for_cluster = 20 + classes * block.itemsize / 4, 50_000
    for_row, for_entry, for_scattering = 3 * classes, 1 + classes / 20, 2
    failures = 0 if depth < _DEEPEST_CLUSTER else _MOST_FAILURES
    while failures < _MOST_FAILURES and marked.max() ** 2 * for_pair > for_cluster:
        (near,) = is_marked[marked.argmax()].nonzero()
        pivot = near[len(near) // 2]
        (rows,) = is_marked[:, pivot].nonzero()
        (columns,) = is_marked[rows].any(axis=0).nonzero()
        for_column = for_row + len(rows) * for_entry
        for_needed = len(columns) * (for_column + len(rows) * for_scattering)
        for_pairs, marked[rows] = marked[rows].sum() * for_pair, 0
        if for_pairs < for_cluster + len(rows) * for_row + for_needed:
            failures += 1
            continue
        members, neighbours, centre = map(as_numbers, (p[rows], q[columns], q[pivot]))
        if (members == centre).all() and (neighbours == centre).all():
            _scatter(block, rows, columns, 0.0)
        else:
            neighbours = q if len(q) * for_column <= for_needed else neighbours
            part = np.empty((len(rows), len(neighbours)), block.dtype)
            method = _Method(_CENTRED, _as_centre(centre, options.pseudocount))
            _fill(part, members, neighbours, method, options, depth + 1)
            _scatter(block, rows, columns, part)
        is_marked[rows], failures = False, 0

    places = np.flatnonzero(is_marked)
    if places.size:
        p, q = np.ascontiguousarray(p), np.ascontiguousarray(q)  # or each `take` would copy them
        for some in _runs(len(places), max(_PAIRED_ELEMENTS // classes, 1)):
            i, j = np.divmod(places[some], len(q))
            pairs = p.take(i, axis=0), q.take(j, axis=0)
            block[i, j] = run(kernels.kl_divergence, pairs, -1, **options._asdict())


def _scatter(block: Array, rows: Array, columns: Array, values: Array | float) -> None:
    """Write whole rows, or their given columns. A flat index is far quicker than `np.ix_`."""
    if np.shape(values)[1:] == block.shape[1:]:
        block[rows] = values
        return
    band = block[rows]
    band.ravel()[np.arange(0, band.size, band.shape[1])[:, None] + columns] = values
    block[rows] = band
