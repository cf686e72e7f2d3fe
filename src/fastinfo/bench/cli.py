"""The command: check the options, time or load the results, then print and save them."""

import argparse
import importlib.util
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from fastinfo.bench import environment
from fastinfo.bench import options as choices
from fastinfo.bench.cases import Case
from fastinfo.bench.changes import report_changes, shared_cells
from fastinfo.bench.machine import start_results
from fastinfo.bench.peers import load_peer
from fastinfo.bench.peers.mine import Mine
from fastinfo.bench.race import Rules, matrix_product, run_cases
from fastinfo.bench.report import report
from fastinfo.bench.results import MINE, OURS, Results, load_results
from fastinfo.bench.user_files import load_npy

_INTERRUPTED = 128 + signal.SIGINT
_PIPE_CLOSED = 141  # what a shell reports for SIGPIPE
_TIMING_OPTIONS = ("npy", "data", "quick", "mine", "threads", "seconds", "allocator", "after")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the benchmark. Returns 1 for a failed check or a regression; bad options exit with 2."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = choices.build_parser()
    options = parser.parse_args(arguments)
    try:
        if options.compare:
            _refuse(options, (*_TIMING_OPTIONS, "load", "json", "plot"), "with --compare")
            return _compare(options)
        _refuse(options, ["tolerance"], "without --compare")
        _check_outputs(options)
        if options.load:
            _refuse(options, _TIMING_OPTIONS, "to saved results")
            _publish(_load(options.load, options), options)
            return 0
        return _run(options, arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return _PIPE_CLOSED
    except (OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")


def _refuse(options: argparse.Namespace, names: Sequence[str], where: str) -> None:
    defaults = choices.build_parser().parse_args([])
    for name in names:
        if getattr(options, name) != getattr(defaults, name):
            raise ValueError(f"--{name} does not apply {where}")


def _check_outputs(options: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail after minutes of timing."""
    sources = [path.resolve() for path in (options.npy, options.data, options.load) if path]
    for path in filter(None, (options.json, options.plot)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write to {path}")
        if path.resolve() in sources:
            raise ValueError(f"{path} is an input, and would be overwritten")
    if options.plot:
        _require("matplotlib", "--plot")
        if options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot needs a .png, .svg or .pdf file, not {options.plot}")


def _require(module: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ValueError(f"{purpose} needs {module}: pip install {module}")


def _load(path: Path, options: argparse.Namespace) -> Results:
    results = choices.filtered(load_results(path), options)
    if not results.cells:
        raise ValueError(f"{path} has no such cells")
    present = {entry.library for cell in results.cells for entry in cell.entries}
    if absent := set(options.peers or []) - present - {"installed", "none"}:
        raise ValueError(f"{path} has no times of {', '.join(sorted(absent))} in these cells")
    return results


def _compare(options: argparse.Namespace) -> int:
    tolerance = choices.chosen_tolerance(options)
    old, new = (_load(path, options) for path in options.compare)
    changes = shared_cells(old, new)
    if not changes:
        raise ValueError("{} and {} have no cell in common".format(*options.compare))
    print(report_changes(old, new, tolerance, options.markdown))
    return int(any(change.is_regression(tolerance) for change in changes))


def _run(options: argparse.Namespace, arguments: list[str]) -> int:
    threads, cpus = options.threads, os.cpu_count() or 1
    if not 1 <= threads <= cpus:
        raise ValueError(f"--threads must be between 1 and this machine's {cpus} CPUs")
    allocator = choices.chosen_allocator(options)
    variables = environment.fair_environment(threads, allocator)
    if not environment.is_in_force(variables):  # malloc and NumPy's BLAS have read theirs already
        return environment.run_python(["-m", "fastinfo.bench", *arguments], variables)

    if "bfloat16" in (options.dtypes or []):
        _require("ml_dtypes", "bfloat16")
    if options.after == "torch":
        _require("torch", "--after torch")
    peer_names, seconds = choices.chosen_peers(options), choices.chosen_seconds(options)
    mine = [Mine(options.mine, threads)] if options.mine else []
    file_values = load_npy(options.npy) if options.npy else None
    cases = choices.chosen_cases(options, file_values)
    peers = [*mine, *(load_peer(name, threads) for name in peer_names)]
    rules = Rules(threads, seconds, allocator, options.after and matrix_product(options.after))

    command = shlex.join(["fastinfo-bench", *arguments])
    results = start_results(command, threads, allocator, options.after)
    status = 0
    try:
        _show_progress(cases, 0)
        for cell in run_cases(cases, peers, rules, file_values):
            results.cells.append(cell)
            _show_progress(cases, len(results.cells))
    except KeyboardInterrupt:
        print(f"\nInterrupted after {len(results.cells)} of {len(cases)} cells", file=sys.stderr)
        status = _INTERRUPTED
    entries = [entry for cell in results.cells for entry in cell.entries]
    if entries:
        took_part = {entry.library for entry in entries}
        results.versions |= {peer.name: peer.version for peer in peers if peer.name in took_part}
        _publish(results, options)
    return status or int(any(e.problem for e in entries if e.library in (OURS, MINE)))


def _show_progress(cases: Sequence[Case], done: int) -> None:
    if not sys.stderr.isatty():
        return
    line = ""
    if done < len(cases):
        filled = 24 * done // len(cases)
        line = f"[{'#' * filled:.<24}] {done}/{len(cases)} {cases[done]}"
    width = shutil.get_terminal_size().columns - 1
    print(f"\r{line:{width}.{width}}\r", end="", file=sys.stderr, flush=True)


def _publish(results: Results, options: argparse.Namespace) -> None:
    if options.json:
        results.save(options.json)
    print(report(results, options.view, options.markdown), flush=True)
    if options.plot:
        from fastinfo.bench.plot import save_chart

        save_chart(results, options.plot)
