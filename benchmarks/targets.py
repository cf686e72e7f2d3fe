"""Measure fastinfo against its speed targets, and print each figure beside its target.

    python benchmarks/targets.py --base COMMIT              the main parts, in one table
    python benchmarks/targets.py values layouts             two parts
    python benchmarks/targets.py one-thread --shapes 10x10  other options go to fastinfo-bench
    python benchmarks/targets.py one-thread --piece 2/5     the second fifth of a part's shapes
    python benchmarks/targets.py --saved                    the last results, without timing

Each part's results are kept as DIRECTORY/PART.json, for `fastinfo-bench --load`. A run that is
narrowed by --piece or other options replaces only its own cells there.
"""

import argparse
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fastinfo.bench.cases import SHAPE_SETS
from fastinfo.bench.report import Table, group, in_table_order, render
from fastinfo.bench.results import Cell, geometric_mean, load_results

HERE = Path(__file__).resolve().parent
BENCH = ("-m", "fastinfo.bench")
COMPARE = (str(HERE.parent / "tools" / "compare.py"),)
NEVER_SLOWER = 1.10  # the same code timed twice on a shared machine can differ by this much
MOST_CACHED = 1_000_000  # elements
SHAPES = "--shapes 65536x3 20000x10 2000x97 190x1003 4x50257 8x21x4096@1"


class Figure(NamedTuple):
    name: str
    value: float | None
    target: float
    higher_is_better: bool
    where: str = ""

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        return self.value >= self.target if self.higher_is_better else self.value <= self.target


def mean_speedup(name: str, cells: list[Cell], target: float) -> Figure:
    mean = geometric_mean(cell.speedup() for cell in cells)
    return Figure(f"{name}: mean speed-up", mean, target, True, f"{len(cells)} cells")


def worst(
    name: str, cells: list[Cell], measure: Callable, target: float, higher_is_better: bool = False
) -> Figure:
    figures = [
        Figure(name, value, target, higher_is_better, str(cell))
        for cell in cells
        if (value := measure(cell)) is not None
    ]
    if not figures:
        return Figure(name, None, target, higher_is_better)
    figure = (min if higher_is_better else max)(figures, key=lambda figure: figure.value)
    misses = sum(not figure.met for figure in figures)
    return figure._replace(where=f"{figure.where} ({misses} of {len(figures)} cells miss)")


def mean_and_weakest(name: str, cells: list[Cell], mean: float, weakest: float) -> Iterator[Figure]:
    yield mean_speedup(name, cells, mean)
    yield worst(f"{name}: weakest speed-up", cells, Cell.speedup, weakest, True)


def cached_rows(cells: list[Cell]) -> list[Cell]:
    """The cells with rows of 50 or more classes that fit in the cache, tiny calls aside."""
    return [
        cell
        for cell in cells
        if cell.data.shape[cell.data.axis] >= 50 and 10_000 <= cell.elements <= MOST_CACHED
    ]


def against_base(cells: list[Cell], isa: str) -> Iterator[Figure]:
    yield mean_speedup("cached rows", cached_rows(cells), 1.5)
    yield worst("whole grid: weakest speed-up", cells, Cell.speedup, 0.97, True)


def against_clang(cells: list[Cell], isa: str) -> Iterator[Figure]:
    yield Figure("mean time / GCC's", geometric_mean(map(Cell.speedup, cells)), 1.07, False)
    yield worst("worst time / GCC's", cells, Cell.speedup, 1.2)


def one_thread(cells: list[Cell], isa: str) -> Iterator[Figure]:
    softmaxes = [c for c in cached_rows(cells) if c.function in ("softmax", "log_softmax")]
    yield from mean_and_weakest("softmax pair, cached rows", softmaxes, 2.2, 1.8)
    yield from mean_and_weakest("whole grid", cells, 4 if isa == "avx512" else 3, 1)


def two_threads(cells: list[Cell], isa: str) -> Iterator[Figure]:
    yield from mean_and_weakest("all", cells, 4, 1.1)
    yield worst("worst time / one thread's", cells, lambda c: c.cost("one_thread"), NEVER_SLOWER)


def after_a_product(cells: list[Cell], isa: str) -> Iterator[Figure]:
    yield from mean_and_weakest("all", cells, 4, 1.1)


def large_results(cells: list[Cell], isa: str) -> Iterator[Figure]:
    def over_best(name: str, cell: Cell) -> float | None:
        best = min(timing.seconds for timing in (cell.ours.timing, *cell.baselines.values()))
        return cell.baselines[name].seconds / best if name in cell.baselines else None

    for name in ("out=", "no huge pages"):
        yield worst(f"{name}: time / the best case's", cells, partial(over_best, name), 1.1)


def pairwise(cells: list[Cell], isa: str) -> Iterator[Figure]:
    plain = [cell for cell in cells if not cell.data.variation]
    yield from mean_and_weakest("plain rows", plain, 1, 1)
    yield worst("worst time / plain", cells, lambda cell: cell.cost("plain"), 3)


def busy_core(cells: list[Cell], isa: str) -> Iterator[Figure]:
    def mean_cost(cell: Cell) -> float | None:
        # The fastest batch would hide the calls that waited for a descheduled worker.
        alone = cell.baselines.get("one_thread")
        return alone and cell.ours.timing.mean_seconds / alone.mean_seconds

    yield Figure("mean time / one thread's", geometric_mean(map(mean_cost, cells)), 1, False)
    yield worst("worst time / one thread's", cells, mean_cost, NEVER_SLOWER)


def cost_of_variations(cells: list[Cell], isa: str) -> Iterator[Figure]:
    for name, members in group(cells, lambda cell: cell.data.variation).items():
        mean = geometric_mean(cell.cost("plain") for cell in members)
        yield Figure(f"{name}: mean time / plain", mean, 1.5, False)
        yield worst(f"{name}: worst time / plain", members, lambda cell: cell.cost("plain"), 1.5)


def twice_torch(cells: list[Cell], isa: str) -> Iterator[Figure]:
    for dtype, members in group(cells, lambda cell: cell.data.dtype).items():
        yield mean_speedup(dtype, members, 2)


def ahead_or_at_limit(speedup: float, cells: list[Cell], isa: str) -> Iterator[Figure]:
    def bound_by_memory(cell: Cell) -> bool:
        # On small inputs the limit is mostly the cost of calling NumPy.
        return cell.elements >= 100_000 and (cell.cost("limit") or 2) <= 1.25

    for name, members in group(cells, lambda cell: cell.function).items():
        # A cell also meets its target by coming within 1.25x of the time to move its data.
        judged = [cell for cell in members if not bound_by_memory(cell)]
        if judged:
            yield worst(f"{name}: weakest speed-up", judged, Cell.speedup, speedup, True)
        if at_limit := [cell for cell in members if bound_by_memory(cell)]:
            yield worst(f"{name}: time / limit", at_limit, lambda cell: cell.cost("limit"), 1.25)


def selection(cells: list[Cell], isa: str) -> Iterator[Figure]:
    members = group(cells, lambda cell: cell.function)
    for name, simpler, target in [("top_k", "logsumexp", 2), ("sample", "softmax", 4)]:
        label = f"{name}: worst time / {simpler}'s"
        yield worst(label, members.get(name, []), lambda cell: cell.cost("simpler"), target)


def large_linear(cells: list[Cell], isa: str) -> Iterator[Figure]:
    def extra_mib(cell: Cell) -> float | None:
        return cell.ours.extra_bytes and cell.ours.extra_bytes / 2**20

    yield worst("speed-up over PyTorch's faster mode", cells, Cell.speedup, 1, True)
    yield worst("extra MiB", cells, extra_mib, 128)


class Part(NamedTuple):
    options: str
    figures: Callable[[list[Cell], str], Iterator[Figure]]  # of the cells and the instruction set
    environment: tuple[tuple[str, str], ...] = ()
    program: tuple[str, ...] = BENCH


# OpenBLAS's workers spin for 2^24 cycles, not 2^28. That still outlasts the calls that follow a
# product here, and it saves waiting a tenth of a second before each turn.
SHORT_SPIN = (("OPENBLAS_THREAD_TIMEOUT", "24"),)
AFTER = (
    "--threads 2 --seconds 0.1 --dtypes float32 --shapes 10x10 20000x10 2000x97 190x1003 4x50257"
)

MAIN_PARTS = {
    "base": Part("", against_base, program=COMPARE),
    "one-thread": Part("--seconds 0.1", one_thread),
    "two-threads": Part("--seconds 0.1 --threads 2", two_threads, SHORT_SPIN),
    "after-torch": Part(f"{AFTER} --after torch", after_a_product, SHORT_SPIN),
    "after-blas": Part(f"{AFTER} --after blas", after_a_product, SHORT_SPIN),
    "clang": Part("", against_clang, program=COMPARE),
    "large-results": Part("", large_results, program=(str(HERE / "large_results.py"),)),
    "pairwise": Part(
        "--functions pairwise_kl --seconds 0.1 --shapes grid 800x200 "
        "--patterns plain clustered equal-rows empty-rows heavy-row sparse",
        pairwise,
    ),
    "pointwise": Part(
        "--functions sigmoid gaussian_nll surprisal --seconds 0.1 --shapes brief",
        partial(ahead_or_at_limit, 1.5),
    ),
}
PARTS = MAIN_PARTS | {
    "busy-core": Part(
        "--threads 2 --peers none --shapes 190x1003 40000x10 40x50257 --dtypes float32 --seconds 1",
        busy_core,
    ),
    "values": Part(
        f"--peers none --seconds 0.03 {SHAPES} "
        "--patterns masked-inf masked-1e9 confident offset spread sparse near-equal",
        cost_of_variations,
    ),
    "layouts": Part(
        f"--peers none --seconds 0.05 {SHAPES} --layouts sliced fortran", cost_of_variations
    ),
    "avx2": Part(
        f"--peers torch --seconds 0.1 {SHAPES} 10x10",
        twice_torch,
        # PyTorch's exp and log come from MKL, which chooses its instructions for itself.
        (
            ("FASTINFO_ISA", "avx2"),
            ("ATEN_CPU_CAPABILITY", "avx2"),
            ("MKL_ENABLE_INSTRUCTIONS", "AVX2"),
        ),
    ),
    "half": Part(
        f"--peers torch --seconds 0.1 {SHAPES} 10x10 --dtypes float16 bfloat16", twice_torch
    ),
    "extra": Part(
        "--functions extra --shapes brief --dtypes float32", partial(ahead_or_at_limit, 2)
    ),
    "selection": Part("", selection, program=(str(HERE / "selection.py"),)),
    "linear": Part(
        "--functions linear_cross_entropy_and_grad --shapes 2048x768x50257 --dtypes float32 "
        "--peers torch --threads 2",
        large_linear,
    ),
}


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    """Keep one core busy. The process also ends by itself if this one is killed."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            os.sched_setaffinity(process.pid, [max(os.sched_getaffinity(0))])
            yield
        finally:
            process.kill()


def piece_of_grid(text: str) -> list[str]:
    """Turn "2/5" into the options for every fifth shape of the grid, from the second."""
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count <= len(SHAPE_SETS["grid"]):
        raise ValueError(text)
    return ["--shapes", *SHAPE_SETS["grid"][index - 1 :: count]]


def run(name: str, path: Path, more_options: list[str]) -> None:
    """Time a part, and put its cells into the file at `path`."""
    part, latest = PARTS[name], path.with_suffix(".new")
    latest.unlink(missing_ok=True)
    # Compiling would take JAX longer than all the timing does, so its programs are kept.
    jax_cache = {
        "JAX_COMPILATION_CACHE_DIR": str(path.parent / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with busy_process() if name == "busy-core" else contextlib.nullcontext():
        subprocess.run(
            [sys.executable, *part.program, *part.options.split(), *more_options, "--json", latest],
            env=jax_cache | os.environ | dict(part.environment),
            stdout=subprocess.DEVNULL,
        )
    if not latest.exists():
        sys.exit(f"the benchmark failed in part {name}")
    results = load_results(latest)
    earlier = load_results(path).cells if path.exists() else []
    results.cells = list({str(cell): cell for cell in earlier + results.cells}.values())
    results.save(path)
    latest.unlink()


def judge(name: str, path: Path) -> list[Figure]:
    if not path.exists():
        return [Figure("cells timed", 0, 1, True, "no saved results")]
    results = load_results(path)
    cells = in_table_order(results.cells)
    figures = list(PARTS[name].figures(cells, results.machine["instruction_set"]))
    if failed := [cell for cell in cells if cell.ours.problem]:
        where = f"{failed[0]}: {failed[0].ours.problem}"
        figures.append(Figure("cells where fastinfo failed", len(failed), 0, False, where))
    return figures


def table_row(part: str, figure: Figure) -> list[str]:
    return [
        *(part, figure.name, "-" if figure.value is None else f"{figure.value:.2f}"),
        f"{'at least' if figure.higher_is_better else 'at most'} {figure.target:g}",
        *("met" if figure.met else "MISSED", figure.where),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("parts", nargs="*", help=f"{', '.join(PARTS)} (default: the first {len(MAIN_PARTS)})")
    add(
        "--base", metavar="COMMIT", help="for the part base: release 0.1.0, or a tree built from it"
    )
    add("--clang", metavar="TREE", help="for the part clang: this source, built by Clang")
    add("--piece", type=piece_of_grid, default=[], metavar="I/N", help="of the grid's shapes")
    add("--directory", type=Path, default=Path("build/targets"))
    add("--saved", action="store_true", help="read results instead of timing")
    add("--markdown", action="store_true")
    options, more_options = parser.parse_known_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"no part named {unknown[0]}; name the parts before other options")

    figures = []
    for name in options.parts or MAIN_PARTS:
        path = options.directory / f"{name}.json"
        other_version = [getattr(options, name)] if PARTS[name].program == COMPARE else []
        if other_version == [None] and not options.saved:
            print(f"{name} is not timed without --{name}", file=sys.stderr)
        elif not options.saved:
            options.directory.mkdir(parents=True, exist_ok=True)
            if not options.piece and not more_options:
                path.unlink(missing_ok=True)
            run(name, path, [*other_version, *options.piece, *more_options])
        figures += [(name, figure) for figure in judge(name, path)]
    columns = ["<part", "<figure", "measured", "<target", "<verdict", "<where"]
    rows = [table_row(name, figure) for name, figure in figures]
    print(render(Table("Speed targets", columns, rows), options.markdown))
    return 0 if all(figure.met for _, figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
