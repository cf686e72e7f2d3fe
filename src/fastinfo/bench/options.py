"""The command line's options, and the cases that they select."""

import argparse
import dataclasses
import math
import sys
import textwrap
from pathlib import Path

import numpy as np

from fastinfo.bench import cases, user_files
from fastinfo.bench.cases import Case
from fastinfo.bench.environment import ALLOCATORS, CAN_SET_ALLOCATOR, DEFAULT_ALLOCATOR
from fastinfo.bench.peers import PEERS, installed_peers, missing_modules
from fastinfo.bench.results import MINE, OURS, Results

DEFAULT_TOLERANCE = 0.15


def build_parser() -> argparse.ArgumentParser:
    sets = {name: cases.FUNCTION_SETS[name] for name in ("core", "extra")}
    parser = argparse.ArgumentParser(
        prog="fastinfo-bench",
        description="Race fastinfo against the libraries that are installed.",
        epilog="\n".join(
            textwrap.fill(f"{name}: {' '.join(members)}", 78, subsequent_indent="  ")
            for name, members in {**sets, **cases.SHAPE_SETS}.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    group = parser.add_argument_group("what to time")
    add_case_options(group)
    add = group.add_argument
    add("--npy", type=Path, metavar="FILE", help="your own array, in place of shapes and patterns")
    add("--data", type=Path, metavar="FILE", help="a .npz file with an array for each parameter")
    add("--quick", action="store_true", help="four small shapes in float32, timed briefly")

    group = parser.add_argument_group("how to time it")
    add = group.add_argument
    _add_list(
        group,
        "--peers",
        [*PEERS, MINE, "installed", "none"],
        f"{', '.join(PEERS)}, none, or installed (default; all but torch-compile)",
    )
    add("--mine", metavar="MODULE:FUNCTION", help="also check and race a function of your own")
    add("--threads", type=int, default=1, metavar="N", help="for every contender (default: 1)")
    add("--seconds", type=float, metavar="S", help="timing per cell (default: 0.25; quick: 0.1)")
    add(
        "--allocator",
        choices=[*ALLOCATORS],
        help="all reuse freed memory (default), none does, or each library does as it usually does",
    )
    add("--after", choices=["torch", "blas"], help="run its matrix product before each timed call")

    add = parser.add_argument_group("results").add_argument
    add(
        "--view",
        choices=["summary", "cells", "grid", "peers"],
        default="cells",
        help="means only, or also a row for each cell (default), input or contender",
    )
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--plot", type=Path, metavar="FILE", help="save a chart (.png, .svg, .pdf)")
    add("--load", type=Path, metavar="FILE", help="show saved results instead of timing")
    add(
        "--compare",
        type=Path,
        nargs=2,
        metavar=("OLD", "NEW"),
        help="show how two saved runs differ, and exit with 1 if a cell became slower",
    )
    add(
        "--tolerance",
        type=float,
        metavar="FRACTION",
        help=f"the slowdown that --compare allows (default: {DEFAULT_TOLERANCE})",
    )
    return parser


def add_case_options(group: argparse._ActionsContainer) -> None:
    """Add the options that choose functions and made-up inputs."""
    _add_list(
        group,
        "--functions",
        [*cases.FUNCTION_SETS, *cases.FUNCTIONS],
        "function names, or core (default), extra, all",
    )
    group.add_argument(
        "--shapes",
        nargs="+",
        metavar="SHAPE",
        help="like 190x1003 or 8x21x4096@1 (classes on axis 1), "
        f"or one of the sets {', '.join(cases.SHAPE_SETS)} (default: grid)",
    )
    group.add_argument(
        "--axis", type=int, default=-1, help="the class axis of shapes without @ (default: last)"
    )
    _add_list(group, "--dtypes", [*cases.DTYPES], "float32 float64 (default), float16, bfloat16")
    for flag, names in (("--patterns", cases.PATTERNS), ("--layouts", cases.LAYOUTS)):
        _add_list(group, flag, [*names, "all"], f"{', '.join(names)}, or all")


def _add_list(group: argparse._ActionsContainer, flag: str, choices: list[str], text: str) -> None:
    group.add_argument(flag, nargs="+", choices=choices, metavar="NAME", help=text)


def chosen_names(options: argparse.Namespace) -> dict[str, list[str]]:
    """The functions, dtypes, patterns and layouts asked for, with sets expanded; may be empty."""
    return {
        "functions": cases.expand(options.functions or [], cases.FUNCTION_SETS),
        "dtypes": cases.expand(options.dtypes or [], {}),
        "patterns": cases.expand(options.patterns or [], {"all": cases.PATTERNS}),
        "layouts": cases.expand(options.layouts or [], {"all": cases.LAYOUTS}),
    }


def chosen_cases(options: argparse.Namespace, file_values: np.ndarray | None) -> list[Case]:
    """The cases to time. `file_values` is the array that --npy names."""
    if options.npy and options.data:
        raise ValueError("--npy and --data both supply the input: drop one of them")
    if (options.npy or options.data) and (options.shapes or options.patterns):
        raise ValueError("the file supplies the shape and the values: drop --shapes and --patterns")
    if options.mine:
        options.functions = [_function_raced_by_mine(options)]
    if options.quick and not options.data and not options.npy:
        options.shapes, options.dtypes = options.shapes or ["quick"], options.dtypes or ["float32"]
    return _cases_of_npz(options) if options.data else made_up_cases(options, file_values)


def _within_limit(selected: list[Case]) -> list[Case]:
    for case in selected:
        if case.elements > cases.MOST_ELEMENTS:
            raise ValueError(f"{case} has more than the limit of {cases.MOST_ELEMENTS:,} elements")
    return selected


def _function_raced_by_mine(options: argparse.Namespace) -> str:
    names = chosen_names(options)["functions"] or [options.mine.rpartition(":")[2]]
    if len(names) > 1 or names[0] not in cases.FUNCTIONS:
        raise ValueError(
            f"say which one function {options.mine} computes, as in --functions softmax"
        )
    return names[0]


def made_up_cases(options: argparse.Namespace, file_values: np.ndarray | None = None) -> list[Case]:
    """The cases that `add_case_options` chooses, with `file_values` as the first array if given."""
    names = chosen_names(options)
    if file_values is None:
        shapes, dtypes = options.shapes or ["grid"], ["float32", "float64"]
        patterns, layout = names["patterns"] or ["plain"], "contiguous"
    else:
        shapes = ["x".join(map(str, file_values.shape))]
        dtypes = [user_files.own_dtype(file_values)]
        patterns, layout = [cases.FILE_PATTERN], user_files.own_layout(file_values)
    selected = cases.build_cases(
        names["functions"] or ["core"],
        shapes,
        names["dtypes"] or dtypes,
        patterns,
        names["layouts"] or [layout],
        options.axis,
    )
    present = {case.function.name for case in selected}
    left_out = [name for name in options.functions or [] if name in set(cases.FUNCTIONS) - present]
    if left_out or not selected:
        raise ValueError(
            f"none of these shapes and patterns applies to {', '.join(left_out) or 'any function'}"
        )
    return _within_limit(selected)


def _cases_of_npz(options: argparse.Namespace) -> list[Case]:
    names, arrays = chosen_names(options), user_files.load_npz(options.data)
    # A set stands for those of its members that the file supplies.
    supplied = [
        name
        for name in names["functions"]
        if name in options.functions or not user_files.missing_arrays(cases.FUNCTIONS[name], arrays)
    ]
    try:
        functions = supplied or names["functions"] or user_files.functions_supplied_by(arrays)
        selected = user_files.cases_from_arrays(
            functions, arrays, names["dtypes"], names["layouts"], options.axis
        )
    except ValueError as error:
        raise ValueError(f"{options.data}: {error}") from None
    if unused := user_files.unused_arrays(selected, arrays):
        print(f"No chosen function takes {', '.join(map(repr, unused))}.", file=sys.stderr)
    return _within_limit(selected)


def filtered(results: Results, options: argparse.Namespace) -> Results:
    """The saved cells, and the peers in them, that the options select."""
    names = chosen_names(options)
    # A saved run holds the peers that were installed where it ran.
    keeps_all = not options.peers or "installed" in options.peers
    cells = []
    for cell in results.cells:
        data = cell.data
        values = (cell.function, data.dtype, data.pattern, data.layout)
        if any(
            chosen and v not in chosen for v, chosen in zip(values, names.values(), strict=True)
        ):
            continue
        if options.shapes and (data.shape, data.axis) not in cases.shapes_named(
            cell.function, options.shapes, options.axis
        ):
            continue
        entries = [e for e in cell.entries if keeps_all or e.library in (OURS, *options.peers)]
        cells.append(dataclasses.replace(cell, entries=entries))
    return dataclasses.replace(results, cells=cells)


def chosen_peers(options: argparse.Namespace) -> list[str]:
    sets = {"installed": installed_peers(), "none": [], MINE: []}
    names = cases.expand(options.peers or ["installed"], sets)
    for name in names:
        if missing := missing_modules(name):
            raise ValueError(f"the peer {name} needs {' and '.join(missing)} to be installed")
    return names


def chosen_allocator(options: argparse.Namespace) -> str:
    if options.allocator in ("warm", "cold") and not CAN_SET_ALLOCATOR:
        raise ValueError(f"--allocator {options.allocator} needs Linux with glibc")
    return options.allocator or DEFAULT_ALLOCATOR


def chosen_tolerance(options: argparse.Namespace) -> float:
    if options.tolerance is None:
        return DEFAULT_TOLERANCE
    if not 0 <= options.tolerance < math.inf:
        raise ValueError(f"--tolerance must be a fraction such as 0.15, not {options.tolerance}")
    return options.tolerance


def chosen_seconds(options: argparse.Namespace) -> float:
    if options.seconds is None:
        return 0.1 if options.quick else 0.25
    if not 0 < options.seconds < math.inf:
        raise ValueError(f"--seconds must be a positive number, not {options.seconds}")
    return options.seconds
