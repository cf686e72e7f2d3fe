"""The chart: time an element against row length, a panel a function and a line a library."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastinfo.bench.peers import PEERS
from fastinfo.bench.report import describe_run, group, in_table_order
from fastinfo.bench.results import MINE, OURS, Cell, Results

_LIMIT = "memory limit (moving the data only)"
# Paul Tol's "muted" colours, which stay distinct under colour blindness.
_COLOURS = ("#332288", "#88ccee", "#cc6677", "#882255", "#117733", "#ddaa33", "#44aa99", "#999933")
_MARKERS = "s^DvPX<>p"
_FIXED_STYLES: dict[str, dict[str, Any]] = {
    OURS: {"color": "black", "marker": "o", "linewidth": 2.4, "zorder": 3},
    MINE: {"color": "#ee3377", "marker": "*", "linewidth": 2.4, "zorder": 3},
    _LIMIT: {"color": "0.45", "marker": "_", "linestyle": "--"},
}
_FEWEST_POINTS = 3
_SIZE_SPREAD = 4  # arrays within this factor in size differ little in call overhead or caching


def save_chart(results: Results, path: Path) -> None:
    cells = [cell for cell in in_table_order(results.cells) if cell.ours.timing]
    if not cells:
        raise ValueError("nothing to plot: fastinfo has no time in any cell")
    with matplotlib.rc_context({"text.parse_math": False}):  # names from a file stay text
        draw(results, cells).savefig(path, dpi=130)


def draw(results: Results, cells: list[Cell]) -> Figure:
    panels = group(cells, lambda c: f"{c.function}, {c.data.dtype} {c.data.variation}".strip())
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(3.7 * columns, 8), 1.6 + 2.9 * rows), layout="constrained")
    libraries = list(dict.fromkeys(e.library for cell in cells for e in cell.entries if e.timing))

    lines: dict[Any, Line2D] = {}
    for index, (title, members) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        _draw_panel(axes, title, members, libraries)
        lines |= {line.get_label(): line for line in axes.lines}
        if index % columns == 0:
            axes.set_ylabel("ns an element (lower is faster)")
        if index >= len(panels) - columns:
            axes.set_xlabel("row length (classes)")

    figure.suptitle("\n".join(describe_run(results)), fontsize=9, color="0.25", wrap=True)
    names = [name for name in [*libraries, _LIMIT] if name in lines]
    handles = [lines[name] for name in names]
    figure.legend(handles, names, loc="outside lower center", ncols=4 + columns, frameon=False)
    return figure


def _draw_panel(axes: Axes, title: str, cells: list[Cell], libraries: list[str]) -> None:
    joined = _comparable(cells)
    times: dict[str, Callable[[Cell], float | None]] = {
        library: partial(_best_seconds, library) for library in libraries
    }
    times[_LIMIT] = lambda cell: limit.seconds if (limit := cell.baselines.get("limit")) else None
    for name, seconds_of in times.items():
        points = [
            (_row_length(cell), 1e9 * seconds / cell.elements)
            for cell in joined
            if (seconds := seconds_of(cell))
        ]
        if points:
            axes.plot(*zip(*points, strict=True), label=name, markersize=4, **_style(name))

    sizes = [cell.elements for cell in joined]
    span = " to ".join(dict.fromkeys(map(_two_digits, (min(sizes), max(sizes)))))
    left_out = f" ({len(joined)} of {len(cells)} shapes)" if len(joined) < len(cells) else ""
    axes.set_title(title, fontweight="bold", fontsize=10, pad=15)
    axes.text(
        0.5, 1.02, f"{span} elements{left_out}", size=8, ha="center", transform=axes.transAxes
    )
    axes.set(xscale="log", yscale="log")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(ticker.NullFormatter())
    if len(joined) <= 4:
        labels = [f"{_row_length(cell):,}\n{cell.data.shape_text}" for cell in joined]
        axes.set_xticks([_row_length(cell) for cell in joined], labels, fontsize=8)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def _comparable(cells: Sequence[Cell]) -> list[Cell]:
    """One cell for each row length, shortest first, and of about one size if enough are.

    A line through tiny, cached and huge arrays would show their sizes, not their rows' lengths.
    """

    def one_a_length(members: Iterable[Cell]) -> list[Cell]:
        by_length = {_row_length(cell): cell for cell in sorted(members, key=lambda c: c.elements)}
        return [by_length[length] for length in sorted(by_length)]

    def like(smallest: Cell) -> list[Cell]:
        return one_a_length(
            cell
            for cell in cells
            if cell.data.axis == smallest.data.axis
            and 1 <= cell.elements / smallest.elements <= _SIZE_SPREAD
        )

    alike = max(map(like, cells), key=len)
    return alike if len(alike) >= _FEWEST_POINTS else one_a_length(cells)


def _two_digits(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"


def _row_length(cell: Cell) -> int:
    return cell.data.shape[cell.data.axis]


def _best_seconds(library: str, cell: Cell) -> float | None:
    entry = cell.ours if library == OURS else cell.fastest_peer(library)
    return entry.seconds if entry else None


def _style(name: str) -> dict[str, Any]:
    """A library looks the same in every chart."""
    if name in _FIXED_STYLES:
        return _FIXED_STYLES[name]
    index = [*PEERS, name].index(name)
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
