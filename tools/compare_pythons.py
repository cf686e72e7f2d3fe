"""Run the core functions in another Python's fastinfo, such as Windows' under Wine, and in ours.

    python tools/compare_pythons.py build/windows-root/python

Both get the same arrays. It fails unless their results agree on each instruction set. Then it
prints the other's time over ours, on one thread; the two take turns, and each keeps its best.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fastinfo
from fastinfo import _dispatch
from fastinfo.bench.cases import Case, build_cases
from fastinfo.bench.inputs import Dataset
from fastinfo.bench.measure import time_calls
from fastinfo.bench.peers.base import flatten
from fastinfo.bench.report import Table, group, render
from fastinfo.bench.results import geometric_mean

TURNS, SECONDS_A_TURN = 5, 0.01
ULPS = 4  # two systems' C libraries may round a logarithm differently


def serve(inputs: str, outputs: str) -> None:
    """Save each call's results. Then time the call whose number is on each line of input."""
    calls = [
        partial(getattr(fastinfo, name), *arrays)
        for name, arrays in pickle.loads(Path(inputs).read_bytes())
    ]
    fastinfo.set_num_threads(1)
    chosen, results = _dispatch.current_isa(), {}
    for isa in _dispatch.supported_isas():
        _dispatch.use_isa(isa)
        results[isa] = [flatten(call()) for call in calls]
    _dispatch.use_isa(chosen)
    Path(outputs).write_bytes(pickle.dumps(results))
    print(chosen, flush=True)
    for line in sys.stdin:
        (timing,) = time_calls(calls[int(line)], seconds=SECONDS_A_TURN, rounds=1)
        print(timing.seconds, flush=True)


class Worker:
    """A Python that runs `serve`."""

    def __init__(self, python: str, inputs: Path, outputs: Path) -> None:
        self.process = subprocess.Popen(
            [python, os.path.relpath(__file__), "--serve", inputs, outputs],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.isa = self.read()
        self.results = pickle.loads(outputs.read_bytes())

    def read(self) -> str:
        return self.process.stdout.readline().strip() or sys.exit(f"{self.process.args[0]} failed")

    def seconds(self, number: int) -> float:
        print(number, file=self.process.stdin, flush=True)
        return float(self.read())


def check_results(cases: list[Case], ours: Worker, theirs: Worker) -> None:
    if (ours.isa, list(ours.results)) != (theirs.isa, list(theirs.results)):
        sys.exit(f"instruction sets: ours {list(ours.results)}, theirs {list(theirs.results)}")
    for isa in ours.results:
        alike = 0
        for case, wanted, got in zip(cases, ours.results[isa], theirs.results[isa], strict=True):
            for a, b in zip(got, wanted, strict=True):
                tolerance = ULPS * np.finfo(b.dtype).eps
                np.testing.assert_allclose(a, b, tolerance, err_msg=f"{case}, {isa}", strict=True)
            alike += all(map(np.array_equal, got, wanted, strict=True))
        print(f"{isa}: all {len(cases)} results agree, {alike} of them to the bit")


def print_times(cases: list[Case], ours: Worker, theirs: Worker) -> None:
    ratios = []
    for number, case in enumerate(cases):
        turns = [(ours.seconds(number), theirs.seconds(number)) for _ in range(TURNS)]
        our_best, their_best = np.min(turns, axis=0)
        ratios.append((case, their_best / our_best))
    rows = []
    for name, cells in group(ratios, lambda cell: cell[0].function.name).items():
        worst, highest = max(cells, key=lambda cell: cell[1])
        mean = geometric_mean(ratio for _, ratio in cells)
        rows.append([name, f"{mean:.2f}", f"{highest:.2f}", str(worst.data)])
    rows.append(["all", f"{geometric_mean(ratio for _, ratio in ratios):.2f}", "", ""])
    columns = ["<function", "geometric mean", "highest", "<on"]
    print(render(Table(f"The other Python's time over this one's, on {ours.isa}", columns, rows)))


def compare(other_python: str) -> None:
    cases = build_cases(shapes=["quick"])
    calls = [(case.function.name, Dataset(case.data).arguments(case.function)) for case in cases]
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs")
        inputs.write_bytes(pickle.dumps(calls))
        ours = Worker(sys.executable, inputs, Path(folder, "ours"))
        theirs = Worker(other_python, inputs, Path(folder, "theirs"))
    with ours.process, theirs.process:
        check_results(cases, ours, theirs)
        print_times(cases, ours, theirs)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--serve", inputs, outputs]:
            serve(inputs, outputs)
        case [python] if not python.startswith("-"):
            compare(python)
        case _:
            sys.exit(__doc__)
