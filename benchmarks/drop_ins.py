"""Time each drop-in beside the function it replaces, from 10 to 10 million elements.

    python benchmarks/drop_ins.py [--only PATTERN] [--threads N] [--json FILE]

The method and the tables are those of fastinfo-bench, which also opens the saved results.
"""

import argparse
import itertools
import math
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import drop_ins_torch
import numpy as np
import scipy
import sklearn
import torch
from pairs import Pair, describe
from scipy import special, stats
from scipy.spatial import distance
from sklearn import metrics

import fastinfo
from fastinfo.bench import environment
from fastinfo.bench.cases import Case, Function
from fastinfo.bench.check import compare
from fastinfo.bench.machine import start_results
from fastinfo.bench.measure import time_calls
from fastinfo.bench.peers.base import flatten
from fastinfo.bench.report import report
from fastinfo.bench.results import OURS, Cell, Entry
from fastinfo.compat import scipy as our_scipy
from fastinfo.compat import sklearn as our_sklearn

SHAPES = [(1, 10), (10, 100), (100, 1000), (100_000, 10), (1, 1_000_000), (100, 100_000)]
LABELLED_SHAPES = [(10, 1), (100, 10), (100_000, 1), (1000, 100), (100_000, 10), (10_000, 1000)]
DTYPES = (np.float32, np.float64)


def pair(library: str, label: str, peer: Any, ours: Any, *args: Any, **options: Any) -> Pair:
    """Make a case of the function that the label's first word names in both modules."""
    name = label.split()[0]
    calls = [partial(getattr(module, name), *args, **options) for module in (ours, peer)]
    return Pair(library, label, describe(max(map(np.asarray, args), key=np.size)), *calls)


def scipy_cases() -> Iterator[Pair]:
    rng = np.random.default_rng(0)
    for name in ("expit", "log_expit"):
        yield pair("scipy", f"{name} Python float", special, our_scipy, 0.3)
    for shape, dtype in itertools.product(SHAPES, DTYPES):
        x = 3 * rng.standard_normal(shape, dtype)
        p, q = rng.random((2, *shape), dtype)
        for name, peer, args, options in [
            ("softmax", special, [x], {"axis": -1}),
            ("log_softmax", special, [x], {"axis": -1}),
            ("logsumexp", special, [x], {"axis": -1}),
            ("logsumexp b=", special, [x], {"axis": -1, "b": p}),
            ("expit", special, [x], {}),
            ("log_expit", special, [x], {}),
            ("entr", special, [p], {}),
            *((name, special, [p, q], {}) for name in ("rel_entr", "kl_div", "xlogy", "xlog1py")),
            ("entropy", stats, [p], {"axis": -1}),
            ("entropy qk=", stats, [p, q], {"axis": -1}),
            ("jensenshannon", distance, [p, q], {"axis": -1}),
        ]:
            yield pair("scipy", name, peer, our_scipy, *args, **options)


def sklearn_cases() -> Iterator[Pair]:
    rng = np.random.default_rng(0)
    for (samples, width), dtype in itertools.product(LABELLED_SHAPES, DTYPES):
        labels = rng.permutation(np.arange(samples) % max(width, 2))
        scores = rng.standard_normal((samples, width), dtype)
        proba = special.softmax(scores, axis=1) if width > 1 else special.expit(scores[:, 0])
        yield pair("sklearn", "log_loss", metrics, our_sklearn, labels, proba)
    for samples in (10, 1000, 100_000, 1_000_000):
        first, second = rng.integers(10, size=(2, samples))
        for name in ("mutual_info_score", "normalized_mutual_info_score"):
            yield pair("sklearn", name, metrics, our_sklearn, first, second)


CASES = [scipy_cases, sklearn_cases, drop_ins_torch.cases]


def race(case: Pair, seconds: float, threads: int) -> Cell:
    """Check the drop-in against its peer, then time the two."""
    ours, theirs = Entry(OURS), Entry(case.library)
    name = f"{case.library} {case.label}"
    results, expected = (flatten(call(), as_array) for call in (case.ours, case.theirs))
    data = case.data if "float" in case.data.dtype else replace(case.data, dtype="float64")
    ours.problem = compare(results, expected, Case(Function(name, ()), data)).problem
    if ours.problem is None:
        ours.timing, theirs.timing = time_calls(
            case.ours, case.theirs, seconds=seconds, threads=threads
        )
    return Cell(name, case.data, math.prod(case.data.shape), [ours, theirs], {})


def as_array(result: Any) -> np.ndarray:
    return result.detach().double().numpy() if torch.is_tensor(result) else np.asarray(result)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="of 'library label shape dtype'")
    add("--threads", type=int, default=1, help="for every library (default: 1)")
    add("--seconds", type=float, default=0.1, help="timing per case (default: 0.1)")
    add("--view", choices=["summary", "cells"], default="cells")
    add("--markdown", action="store_true")
    add("--json", type=Path, metavar="FILE", help="save the results")
    options = parser.parse_args()
    environment.restart_with(environment.fair_environment(options.threads))
    fastinfo.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)

    results = start_results(shlex.join(sys.argv), options.threads, environment.DEFAULT_ALLOCATOR)
    results.versions |= {peer.__name__: peer.__version__ for peer in (scipy, sklearn, torch)}
    results.cells = [
        race(case, options.seconds, options.threads)
        for case in itertools.chain(*(cases() for cases in CASES))
        if re.search(options.only, f"{case.library} {case.label} {case.data}")
    ]
    if not results.cells:
        parser.error(f"no case matches {options.only!r}")
    if options.json:
        results.save(options.json)
    print(report(results, options.view, options.markdown))
    return int(any(cell.ours.problem for cell in results.cells))


if __name__ == "__main__":
    sys.exit(main())
