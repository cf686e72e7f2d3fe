"""Time results too large for the cache: fresh, through `out=`, and without huge pages.

    python benchmarks/large_results.py [--json FILE]

The allocator is the system's, since the point is what a user's program gets.
"""

import argparse
import contextlib
import ctypes
import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import fastinfo
from fastinfo.bench import options
from fastinfo.bench.cases import Case
from fastinfo.bench.inputs import Dataset
from fastinfo.bench.machine import start_results
from fastinfo.bench.measure import Call, Stopwatch, interleave
from fastinfo.bench.report import Table, duration, render
from fastinfo.bench.results import OURS, Cell, Entry

PR_SET_THP_DISABLE = 41  # see `man 2 prctl`


@contextlib.contextmanager
def new_blocks(call: Call, huge_pages: bool) -> Iterator[None]:
    """Have fastinfo replace the block that it keeps for `call` by one with the wanted pages."""
    if not huge_pages:
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    fastinfo.release_memory()
    call()
    yield
    if not huge_pages:
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)


def race(case: Case) -> Cell:
    arrays = Dataset(case.data).arguments(case.function)
    call = partial(getattr(fastinfo, case.function.public_name), *arrays, **case.options)
    fresh = Stopwatch(call, setting=partial(new_blocks, call, huge_pages=True))
    others = {"out=": Stopwatch(partial(call, out=np.empty_like(arrays[0])))}
    if sys.platform == "linux":
        others["no huge pages"] = Stopwatch(
            call, setting=partial(new_blocks, call, huge_pages=False)
        )
    interleave([fresh, *others.values()], seconds=0.4, threads=1, rounds=3)
    timings = {name: stopwatch.timing() for name, stopwatch in others.items()}
    entries = [Entry(OURS, timing=fresh.timing())]
    return Cell(case.function.name, case.data, case.elements, entries, timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_case_options(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.set_defaults(
        functions=["softmax", "log_softmax", "cross_entropy_and_grad", "sigmoid"],
        shapes=["300x50257"],
        dtypes=["float32"],
    )
    settings = parser.parse_args()
    fastinfo.set_num_threads(1)
    results = start_results(shlex.join(sys.argv), threads=1, allocator="system")
    results.cells = [race(case) for case in options.made_up_cases(settings)]
    if settings.json:
        results.save(settings.json)
    rows = [
        [str(cell), *(duration(t.seconds) for t in (cell.ours.timing, *cell.baselines.values()))]
        for cell in results.cells
    ]
    print(render(Table("Large results", ["<cell", "fresh", *results.cells[0].baselines], rows)))


if __name__ == "__main__":
    main()
