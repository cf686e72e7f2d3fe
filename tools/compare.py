"""Time the working tree against another version of fastinfo, in turns, in one process.

    python tools/compare.py HEAD~3                      a commit, built under build/compare/
    python tools/compare.py ../other-clone --isa avx2   a tree that is already built
    python tools/compare.py main --functions softmax --shapes 2000x97 --dtypes float32

Each figure is the base's time over the working tree's, so above 1 is faster. Both versions get the
same arrays, and a * marks results that are not the same to the bit.
"""

import argparse
import contextlib
import importlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import fastinfo
from fastinfo._dispatch import current_isa, supported_isas
from fastinfo.bench import environment, options
from fastinfo.bench.cases import Case
from fastinfo.bench.inputs import Dataset
from fastinfo.bench.machine import start_results
from fastinfo.bench.measure import Stopwatch, interleave
from fastinfo.bench.peers.base import flatten
from fastinfo.bench.report import Table, describe_run, duration, group, in_table_order, render_page
from fastinfo.bench.results import OURS, Cell, Entry, geometric_mean

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 9  # many short turns tell small differences best


def git(*arguments: str) -> bytes:
    finished = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True)
    if finished.returncode:
        raise ValueError(f"git {arguments[0]} failed: {finished.stderr.decode().strip()}")
    return finished.stdout


def built_tree(name: str, isa: str) -> Path:
    """The folder that holds the package: that of a built tree, or of a commit, built here."""
    for folder in (Path(name, "src"), Path(name)):
        if (folder / "fastinfo" / "__init__.py").exists():
            return folder.resolve()
    try:
        commit = git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode()
    except ValueError:
        raise ValueError(f"{name} is neither a commit nor a tree with fastinfo in it") from None
    tree = ROOT / "build" / "compare" / f"{commit[:12]}-{isa}"
    if not (tree / "built").exists():
        print(f"Building {name} in {tree}", file=sys.stderr)
        tree.mkdir(parents=True, exist_ok=True)
        git("archive", "--output", str(tree / "source.zip"), commit.strip())
        shutil.unpack_archive(tree / "source.zip", tree)
        build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        variables = os.environ | {"FASTINFO_BUILD_ISAS": isa}
        if subprocess.run(build, cwd=tree, env=variables, stdout=sys.stderr).returncode:
            raise ValueError(f"{name} did not build")
        (tree / "built").touch()
    return tree / "src"


def take_package_modules() -> dict:
    """Remove fastinfo's modules from `sys.modules`, and return them."""
    names = [name for name in sys.modules if name.partition(".")[0] == "fastinfo"]
    return {name: sys.modules.pop(name) for name in names}


class Version:
    """A further copy of the package, imported from `folder` beside the one that this tool uses."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._modules: dict = {}
        sys.path.insert(0, str(folder))
        try:
            with self.active():
                self.package = importlib.import_module("fastinfo")
        except ImportError as error:
            raise ValueError(f"{folder} is not built for {current_isa()}: {error}") from None
        finally:
            sys.path.remove(str(folder))
        self.package.set_num_threads(threads)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Let the imports that this copy makes meanwhile find its own modules."""
        usual = take_package_modules()
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._modules = take_package_modules()
            sys.modules.update(usual)


def race(case: Case, arrays: list[np.ndarray], base: Version, settings: argparse.Namespace) -> Cell:
    """Time one case. The base's recipe is named "other bits" where the results differ."""
    ours, theirs = (
        partial(getattr(package, case.function.public_name), *arrays, **case.options)
        for package in (fastinfo, base.package)
    )
    with base.active():
        expected = flatten(theirs())
    differs = not same_bits(flatten(ours()), expected)
    del expected
    stopwatches = [Stopwatch(ours), Stopwatch(theirs, setting=base.active)]
    interleave(stopwatches, settings.seconds, settings.threads, ROUNDS)
    entries = [
        Entry(OURS, timing=stopwatches[0].timing()),
        Entry("base", "other bits" if differs else "", stopwatches[1].timing()),
    ]
    return Cell(case.function.name, case.data, case.elements, entries, {})


def same_bits(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    def bits(array: np.ndarray) -> np.ndarray:
        return array.view(f"u{array.itemsize}")

    return len(first) == len(second) and all(
        np.array_equal(bits(a), bits(b)) for a, b in zip(first, second, strict=True)
    )


def figure(cell: Cell) -> str:
    return f"{'*' if cell.entries[1].recipe else ''}{cell.speedup():.2f}"


def tables(cells: list[Cell]) -> list[Table]:
    functions = group(cells, lambda cell: cell.function)
    grid = []
    for data, members in group(cells, lambda cell: str(cell.data)).items():
        figures = {cell.function: figure(cell) for cell in members}
        grid.append([data, *(figures.get(name, "-") for name in functions)])
    means = [geometric_mean(cell.speedup() for cell in part) for part in functions.values()]
    grid.append(["geometric mean", *(f"{mean:.2f}" for mean in means)])
    weakest = [
        [
            *(str(cell), duration(cell.entries[1].seconds), duration(cell.ours.seconds)),
            *(f"{1e9 * cell.ours.seconds / cell.elements:.3f}", figure(cell)),
        ]
        for cell in sorted(cells, key=Cell.speedup)[:10]
    ]
    return [
        Table("The base's time over the working tree's", ["<input", *functions], grid),
        Table("Weakest cells", ["<cell", "base", "now", "ns/elem", "speed-up"], weakest),
    ]


def compare(settings: argparse.Namespace) -> None:
    cases = options.made_up_cases(settings)
    settings.seconds = options.chosen_seconds(settings)
    fastinfo.set_num_threads(settings.threads)
    base = Version(built_tree(settings.base, settings.isa), settings.threads)
    results = start_results(shlex.join(sys.argv), settings.threads, environment.DEFAULT_ALLOCATOR)
    results.versions["base"] = settings.base
    cases = [case for case in cases if hasattr(base.package, case.function.public_name)]
    if not cases:
        raise ValueError(f"{settings.base} has none of these functions")
    for data, members in group(cases, lambda case: case.data).items():
        dataset = Dataset(data)
        results.cells += [race(c, dataset.arguments(c.function), base, settings) for c in members]
    if settings.json:
        results.save(settings.json)
    cells = in_table_order(results.cells)
    mean = geometric_mean(cell.speedup() for cell in cells)
    alike = sum(not cell.entries[1].recipe for cell in cells)
    summary = f"{mean:.3f}x on average; {alike} of {len(cells)} cells have the same bits"
    print(render_page([*describe_run(results), summary], tables(cells), settings.markdown))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("base", help="a commit, or a folder in which fastinfo is built")
    options.add_case_options(parser)
    add("--isa", choices=supported_isas(), default=current_isa(), help="(default: %(default)s)")
    add("--threads", type=int, default=1, metavar="N", help="(default: 1)")
    add("--seconds", type=float, default=0.08, metavar="S", help="per cell (default: 0.08)")
    add("--json", type=Path, metavar="FILE", help="save the results, for fastinfo-bench --load")
    add("--markdown", action="store_true")
    settings = parser.parse_args()
    variables = environment.fair_environment(settings.threads) | {"FASTINFO_ISA": settings.isa}
    environment.restart_with(variables)
    try:
        compare(settings)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
