"""How fastinfo's times changed between two saved runs."""

from typing import Any, NamedTuple

from fastinfo.bench.report import Table, describe_run, duration, in_table_order, render_page
from fastinfo.bench.results import Cell, Results, geometric_mean, ratio


class Change(NamedTuple):
    old: Cell
    new: Cell

    @property
    def time_ratio(self) -> float | None:
        return ratio(self.new.ours.seconds, self.old.ours.seconds)

    def is_regression(self, tolerance: float) -> bool:
        """Whether the cell is slower by more than the tolerance, or has begun to fail its check."""
        if self.new.ours.problem:
            return not self.old.ours.problem
        return (self.time_ratio or 1.0) > 1 + tolerance

    def verdict(self, tolerance: float) -> str:
        if self.new.ours.problem:
            return f"FAILS: {self.new.ours.problem}"
        if self.is_regression(tolerance):
            return "SLOWER"
        return "faster" if (self.time_ratio or 1.0) < 1 / (1 + tolerance) else ""


def shared_cells(old: Results, new: Results) -> list[Change]:
    before = {(cell.function, cell.data): cell for cell in old.cells}
    return [
        Change(before[cell.function, cell.data], cell)
        for cell in in_table_order(new.cells)
        if (cell.function, cell.data) in before
    ]


def report_changes(old: Results, new: Results, tolerance: float, markdown: bool = False) -> str:
    changes = shared_cells(old, new)
    rows = [
        [
            *(change.new.function, str(change.new.data)),
            *(duration(change.old.ours.seconds), duration(change.new.ours.seconds)),
            *(_percent(change.time_ratio), change.verdict(tolerance)),
        ]
        for change in changes
    ]
    regressions = sum(change.is_regression(tolerance) for change in changes)
    mean = geometric_mean(change.time_ratio for change in changes)
    lines = [
        f"Old: {describe_run(old)[0]}",
        f"New: {describe_run(new)[0]}",
        f"{regressions} of {len(changes)} shared cells regressed, at a tolerance of "
        f"{100 * tolerance:g}%. The mean change in time is {_percent(mean)}.",
    ]
    only_old, only_new = (len(run.cells) - len(changes) for run in (old, new))
    if only_old or only_new:
        lines.append(f"Cells in one run only: {only_old} in the old, {only_new} in the new.")
    columns = ["<function", "<input", "old", "new", "change", "<verdict"]
    tables = [
        _differences("The machines differ", old.machine, new.machine),
        _differences("The versions differ", old.versions, new.versions),
        _differences("The settings differ", _settings(old), _settings(new)),
        Table("fastinfo's time", columns, rows),
    ]
    return render_page(lines, tables, markdown)


def _settings(results: Results) -> dict[str, Any]:
    return {"threads": results.threads, "allocator": results.allocator, "after": results.after}


def _differences(title: str, old: dict[str, Any], new: dict[str, Any]) -> Table:
    rows = [
        [key, str(old.get(key) or "-"), str(new.get(key) or "-")]
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    return Table(title, ["<", "<old", "<new"], rows)


def _percent(time_ratio: float | None) -> str:
    return "-" if time_ratio is None else f"{time_ratio - 1:+.1%}"
