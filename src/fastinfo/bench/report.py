"""Results as tables, in plain text or Markdown."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from fastinfo.bench.cases import FUNCTIONS
from fastinfo.bench.results import MINE, Cell, Entry, Results, geometric_mean, ratio

_WEAKEST_SHOWN = 10
_CORES_SLACK = 0.3  # CPU clocks are coarse


class Table(NamedTuple):
    title: str
    columns: Sequence[str]  # a leading "<" marks a column of text, which is aligned left
    rows: list[list[str]]


def report(results: Results, view: str = "cells", markdown: bool = False) -> str:
    """Every `view` but "summary" adds a table: of "cells", of their "grid", or of all "peers"."""
    cells = in_table_order(results.cells)
    tables = []
    if view == "cells":
        tables.append(_cell_table("Cells", cells))
    elif view == "grid":
        tables.append(_grid_table(cells))
    elif view == "peers":
        tables.append(_entry_table(cells))
    tables += [_own_function_table(cells), _function_table(cells)]
    ranked = sorted((c for c in cells if c.speedup()), key=lambda cell: cell.speedup() or 0.0)
    if len(ranked) > _WEAKEST_SHOWN:
        tables.append(_cell_table("Weakest cells", ranked[:_WEAKEST_SHOWN]))
    tables += [
        cost_table("Time relative to plain contiguous input", cells, "plain", _by_variation),
        cost_table("Time relative to one thread", cells, "one_thread", lambda c: c.function),
        _problem_table(cells, results.threads),
    ]
    return render_page([*describe_run(results), f"Command: {results.command}"], tables, markdown)


def render_page(lines: Sequence[str], tables: Sequence[Table], markdown: bool = False) -> str:
    """Some lines of text, then the tables that have rows."""
    heading = [f"- {_escape(line)}" for line in lines] if markdown else map(_printable, lines)
    rendered = (render(table, markdown) for table in tables if table.rows)
    return "\n\n".join(["\n".join(heading), *rendered])


def describe_run(results: Results) -> list[str]:
    machine, threads = results.machine, results.threads
    after = f", each call after a product in {results.after}" if results.after else ""
    return [
        f"{machine.get('cpu')}, {machine.get('instruction_set')}, "
        f"{threads} thread{'s' if threads > 1 else ''}, {results.allocator} allocator{after}, "
        f"{results.created[:10]}",
        ", ".join(f"{name} {version}" for name, version in results.versions.items()),
    ]


def in_table_order(cells: Iterable[Cell]) -> list[Cell]:
    position = {name: index for index, name in enumerate(FUNCTIONS)}
    return sorted(cells, key=lambda c: (position.get(c.function, len(position)), c.data.dtype))


def group[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _cell_table(title: str, cells: list[Cell]) -> Table:
    columns = ["<function", "<input", "time", "ns/elem", "<fastest peer", "its time", "speed-up"]
    columns += ["x limit", "error", "its error", "extra MiB", "its MiB"]
    rows = []
    for cell in cells:
        ours, peer = cell.ours, cell.fastest_peer() or Entry("-")
        rows.append(
            [
                *(cell.function, str(cell.data), _time(ours), _per_element(ours, cell)),
                *(peer.label, _time(peer), times(cell.speedup()), times(cell.cost("limit"))),
                *(_error(ours), _error(peer), _memory(ours), _memory(peer)),
            ]
        )
    return Table(title, columns, rows)


def _grid_table(cells: list[Cell]) -> Table:
    functions = list(group(cells, lambda cell: cell.function))
    rows = []
    for data, members in group(cells, lambda cell: str(cell.data)).items():
        speedups = {cell.function: cell.speedup() for cell in members}
        rows.append([data, *(_number(speedups.get(name), ".2f") for name in functions)])
    return Table("Speed-up over the fastest peer in each cell", ["<input", *functions], rows)


def _entry_table(cells: list[Cell]) -> Table:
    columns = ["<function", "<input", "<library", "time", "ns/elem", "x fastinfo", "error"]
    columns += ["extra MiB", "cores"]
    rows = [
        [
            *(cell.function, str(cell.data), entry.label, _time(entry), _per_element(entry, cell)),
            *(times(ratio(entry.seconds, cell.ours.seconds)), _error(entry), _memory(entry)),
            _number(entry.timing.cores if entry.timing else None, ".1f"),
        ]
        for cell in cells
        for entry in cell.entries
    ]
    return Table("Every contender", columns, rows)


def _own_function_table(cells: list[Cell]) -> Table:
    columns = ["<function", "<input", "time", "fastinfo's", "x fastinfo", "error", "fastinfo's"]
    rows = [
        [
            *(cell.function, str(cell.data), _time(entry), _time(cell.ours)),
            *(times(ratio(entry.seconds, cell.ours.seconds)), _error(entry), _error(cell.ours)),
            entry.problem or "passed",
        ]
        for cell in cells
        for entry in cell.entries
        if entry.library == MINE
    ]
    return Table("Your function", [*columns, "<check"], rows)


def _function_table(cells: list[Cell]) -> Table:
    dtypes = list(group(cells, lambda cell: cell.data.dtype))
    dtypes = dtypes if len(dtypes) > 1 else []
    libraries = list(dict.fromkeys(e.library for c in cells for e in c.entries[1:] if e.timing))
    groups = group(cells, lambda cell: cell.function)
    if len(groups) > 1:
        groups["all"] = cells
    rows = []
    for name, members in groups.items():
        speedups = [speedup for cell in members if (speedup := cell.speedup())]
        means = [
            geometric_mean(speedups),
            *(geometric_mean(c.speedup() for c in members if c.data.dtype == d) for d in dtypes),
            min(speedups, default=None),
            *(geometric_mean(c.speedup(library) for c in members) for library in libraries),
        ]
        if speedups:
            rows.append([name, str(len(speedups)), *map(times, means)])
    columns = ["<function", "cells", "vs fastest", *(f"in {dtype}" for dtype in dtypes), "weakest"]
    columns += [f"vs {library}" for library in libraries]
    return Table("Speed-up, as geometric means", columns, rows)


def _by_variation(cell: Cell) -> str:
    return cell.data.variation


def cost_table(title: str, cells: list[Cell], baseline: str, key: Callable[[Cell], str]) -> Table:
    rows = []
    for name, members in group((c for c in cells if c.cost(baseline)), key).items():
        worst = max(members, key=lambda cell: cell.cost(baseline) or 0.0)
        mean = geometric_mean(cell.cost(baseline) for cell in members)
        rows.append([name, str(len(members)), times(mean), times(worst.cost(baseline)), str(worst)])
    return Table(title, ["<case", "cells", "geometric mean", "worst", "<worst cell"], rows)


def _problem_table(cells: list[Cell], threads: int) -> Table:
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        for entry in cell.entries:
            if entry.problem is not None:
                key = entry.label, f"not counted: {entry.problem}"
            elif entry.timing and entry.timing.cores > threads + _CORES_SLACK:
                key = entry.label, "used more cores than it was given"
            else:
                continue
            counts[key] += 1
            examples.setdefault(key, cell)
    rows = [[key[0], str(count), str(examples[key]), key[1]] for key, count in counts.items()]
    return Table("Problems", ["<library", "cells", "<first cell", "<problem"], rows)


def render(table: Table, markdown: bool = False) -> str:
    is_text = [column.startswith("<") for column in table.columns]
    rows = [[column.removeprefix("<") for column in table.columns], *table.rows]
    rows = [list(map(_escape if markdown else _printable, row)) for row in rows]
    if markdown:
        rows.insert(1, [":--" if text else "--:" for text in is_text])
        return "\n".join([f"### {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [
        "  ".join(
            value.ljust(width) if text else value.rjust(width)
            for value, width, text in zip(row, widths, is_text, strict=True)
        ).rstrip()
        for row in rows
    ]
    return "\n".join([table.title, *lines])


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _escape(text: str) -> str:
    # An underscore inside a word is not markup, and function names read better without escapes.
    return re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))


def _number(value: float | None, style: str, unit: str = "") -> str:
    return "-" if value is None else f"{value:{style}}{unit}"


def times(value: float | None) -> str:
    return _number(value, ".2f", "x")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, size = ("us", 1e-6) if seconds < 1e-3 else ("ms", 1e-3)
    value = seconds / size
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _time(entry: Entry) -> str:
    return duration(entry.seconds)


def _per_element(entry: Entry, cell: Cell) -> str:
    return _number(ratio(entry.seconds, cell.elements * 1e-9), ".2f")


def _error(entry: Entry) -> str:
    return _number(entry.error, ".0e")


def _memory(entry: Entry) -> str:
    return _number(ratio(entry.extra_bytes, 1 << 20), ".1f")
