"""Time the measures of labels and of sparse counts beside what people use otherwise.

    python benchmarks/labels_and_sparse.py [--only PATTERN] [--scale 10] [--threads N]

`--scale` multiplies the samples, the 15,000 levels and the stored entries. scikit-learn takes the
pairs of columns one by one, so it is timed on a few of them and its time is multiplied up.
"""

import argparse
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import mutual_info_score

import fastinfo
from fastinfo.bench import environment
from fastinfo.bench.measure import Call, time_calls
from fastinfo.bench.memory import call_with_peak_memory
from fastinfo.bench.report import Table, render

SAMPLES, COLUMNS, ENTRIES = 500_000, 40, 30_000_000
PEERS_PAIRS = 2


class Race(NamedTuple):
    ours: Call
    theirs: Call  # gives the first few of our results
    parts: float = 1  # how many such calls the whole job takes


def features(scale: float, levels: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    table = rng.integers(0, levels, (int(SAMPLES * scale), COLUMNS))
    return table, (table[:, 0] + rng.integers(0, 2, len(table))) % 5


def against_target(scale: float, levels: int = 10, convert: Callable = np.asarray) -> Race:
    table, target = features(scale, levels)
    return Race(
        partial(fastinfo.mutual_information_from_labels, convert(table), target),
        lambda: [mutual_info_score(table[:, i], target) for i in range(PEERS_PAIRS)],
        COLUMNS / PEERS_PAIRS,
    )


def all_pairs(scale: float, levels: int = 10) -> Race:
    table, _ = features(scale, levels)
    return Race(
        partial(fastinfo.mutual_information_from_labels, table),
        lambda: [mutual_info_score(table[:, 0], table[:, i]) for i in range(PEERS_PAIRS)],
        COLUMNS * (COLUMNS - 1) / 2 / PEERS_PAIRS,
    )


def many_levels(scale: float) -> Race:
    x, y = np.random.default_rng(0).integers(0, int(15_000 * scale), (2, int(SAMPLES * scale)))
    return Race(
        partial(fastinfo.mutual_information_from_labels, x, y), partial(mutual_info_score, x, y)
    )


def numpy_row_entropy(matrix: sparse.csr_array) -> np.ndarray:
    """log(total) - sum(x log x) / total, which needs one temporary. No row may be empty."""
    terms = np.log(matrix.data)
    terms *= matrix.data
    totals = np.add.reduceat(matrix.data, matrix.indptr[:-1])
    return np.log(totals) - np.add.reduceat(terms, matrix.indptr[:-1]) / totals


def sparse_rows(scale: float, mean_length: int, dtype: type = np.float64) -> Race:
    rng = np.random.default_rng(0)
    lengths = rng.geometric(1 / mean_length, int(ENTRIES * scale) // mean_length)
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    columns = np.arange(offsets[-1], dtype=np.int32)
    columns -= offsets[:-1].repeat(lengths)
    counts = rng.integers(1, 20, len(columns), np.int8).astype(dtype)
    matrix = sparse.csr_array((counts, columns, offsets), shape=(len(lengths), 10**9))
    return Race(partial(fastinfo.entropy, matrix), partial(numpy_row_entropy, matrix))


RACES: dict[str, Callable[[float], Race]] = {
    "40 columns against a target": against_target,
    "40 columns against a target, pandas": partial(against_target, convert=pd.DataFrame),
    "40 columns against a target, 1,000 levels": partial(against_target, levels=1000),
    "all pairs of 40 columns": all_pairs,
    "all pairs of 40 columns, 100 levels": partial(all_pairs, levels=100),
    "two columns of 15,000 levels": many_levels,
    "CSR row entropy, 100 entries a row": partial(sparse_rows, mean_length=100),
    "CSR row entropy, 10 entries a row": partial(sparse_rows, mean_length=10),
    "CSR row entropy, 100 float32 a row": partial(sparse_rows, mean_length=100, dtype=np.float32),
}


def run(race: Race, threads: int) -> list[str]:
    (ours, our_bytes), (theirs, their_bytes) = map(call_with_peak_memory, race[:2])
    np.testing.assert_allclose(np.ravel(ours)[: np.size(theirs)], theirs, rtol=1e-4, atol=1e-6)
    own, peer = time_calls(race.ours, race.theirs, threads=threads, rounds=3)
    peer_seconds = peer.seconds * race.parts
    return [
        f"{own.seconds * 1e3:,.1f}",
        f"{peer_seconds * 1e3:,.0f}",
        f"{peer_seconds / own.seconds:.1f}",
        *("" if size is None else f"{size / 2**20:,.0f}" for size in (our_bytes, their_bytes)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="PATTERN")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--threads", type=int, default=fastinfo.get_num_threads())
    parser.add_argument("--markdown", action="store_true")
    options = parser.parse_args()
    environment.restart_with(environment.fair_environment(options.threads))
    fastinfo.set_num_threads(options.threads)
    rows = [
        [name, *run(make(options.scale), options.threads)]
        for name, make in RACES.items()
        if re.search(options.only, name)
    ]
    columns = ["<Job", "ms", "Peer's ms", "Speed-up", "Peak MiB", "Peer's MiB"]
    title = f"Scale {options.scale:g}, threads: {options.threads}"
    print(render(Table(title, columns, rows), options.markdown))


if __name__ == "__main__":
    main()
