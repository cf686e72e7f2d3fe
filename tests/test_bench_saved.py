"""The benchmark's saved results: opening, filtering, drawing and comparing them."""

import json
from pathlib import Path

import numpy as np
import pytest
from bench_runs import SMALL, VERSION_1, edited_version_1, refusal
from bench_runs import in_this_process as in_this_process

from fastinfo.bench import main
from fastinfo.bench.results import load_results


def our_timing(document):
    return document["cells"][0]["entries"][0]["timing"]


def test_version_1_results_still_open(capsys):
    stored = json.loads(VERSION_1.read_text())["cells"][0]
    ours, *peers = (entry["timing"]["seconds"] for entry in stored["entries"])
    assert main(["--load", str(VERSION_1), "--markdown", "--plot", "chart.png"]) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if "| softmax | 10x10" in line)
    assert f"| {min(peers) / ours:.2f}x |" in row
    assert Path("chart.png").read_bytes().startswith(b"\x89PNG")


def test_saved_results_can_be_filtered(capsys):
    assert main(["--load", str(VERSION_1), "--functions", "entropy", "--view", "peers"]) == 0
    tables = capsys.readouterr().out.partition("\n\n")[2]
    assert "entropy" in tables
    assert "softmax" not in tables


def test_version_1_results_lose_nothing():
    assert main(["--load", str(VERSION_1), "--json", "again.json"]) == 0
    again = json.loads(Path("again.json").read_text())
    assert again == json.loads(VERSION_1.read_text()) | {"allocator": "system", "after": None}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_open_as_windows_saves_them(encoding):
    Path("saved.json").write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert load_results(Path("saved.json")) == load_results(VERSION_1)


def test_saved_results_can_be_filtered_by_shape_and_peer(capsys):
    assert main(f"--load {VERSION_1} --shapes 10x10 --peers scipy --json part.json".split()) == 0
    cells = load_results(Path("part.json")).cells
    assert {cell.data.shape for cell in cells} == {(10, 10)}
    assert {entry.library for cell in cells for entry in cell.entries} == {"fastinfo", "scipy"}
    assert "no times of jax" in refusal(f"--load {VERSION_1} --peers jax", capsys)


def test_the_chart_has_a_panel_a_function_and_a_line_a_library():
    from fastinfo.bench.plot import draw

    shapes = "--shapes 40x5 2x100 10x20 1x2"  # the last is far smaller, and would bend the lines
    assert main(f"{SMALL} --functions softmax entropy {shapes} --json run.json".split()) == 0
    results = load_results(Path("run.json"))
    cells = [cell for cell in results.cells if cell.data.dtype == "float32"]
    softmax, entropy = draw(results, cells).axes
    assert entropy.get_title() == "entropy, float32"
    ours, numpy, limit = softmax.lines
    assert (ours.get_label(), numpy.get_label()) == ("fastinfo", "numpy")
    assert limit.get_label().startswith("memory limit")
    assert list(ours.get_xdata()) == [5, 20, 100]
    assert ours.get_ydata()[0] == pytest.approx(1e9 * cells[0].ours.seconds / 200)


@pytest.mark.parametrize(
    ("factor", "options", "status", "shown"),
    [(1.1, "", 0, "+10.0%"), (1.2, "", 1, "SLOWER"), (1.2, "--tolerance 0.3", 0, "+20.0%")],
)
def test_compare_fails_on_a_cell_that_became_slower(factor, options, status, shown, capsys):
    def slow_down(document):
        our_timing(document)["seconds"] *= factor

    new = edited_version_1(slow_down)
    assert main(f"--compare {VERSION_1} {new} {options}".split()) == status
    printed = capsys.readouterr().out
    assert shown in printed
    assert "differ" not in printed


def test_compare_fails_on_a_cell_that_became_wrong():
    new = edited_version_1(lambda d: d["cells"][0]["entries"][0].update(timing=None, problem="no"))
    assert main(["--compare", str(VERSION_1), new]) == 1
    assert main(["--compare", new, str(VERSION_1)]) == 0


def test_compare_says_what_else_differs(capsys):
    def move(document):
        document["machine"]["cpu"] = "Other"
        document["versions"]["numpy"] = "9.9"
        document.update(threads=1, cells=document["cells"][:3])

    assert main(["--compare", str(VERSION_1), edited_version_1(move)]) == 0
    printed = capsys.readouterr().out
    for words in ("machines differ", "versions differ", "9.9", "settings differ", "5 in the old"):
        assert words in printed


def test_compare_does_not_pass_runs_with_nothing_in_common(capsys):
    new = edited_version_1(lambda d: [cell.update(function="other") for cell in d["cells"]])
    assert "no cell in common" in refusal(f"--compare {VERSION_1} {new}", capsys)


def test_the_grid_has_each_cells_speedup_under_its_function(capsys):
    assert main(["--load", str(VERSION_1), "--view", "grid", "--markdown"]) == 0
    header, _, *rows = capsys.readouterr().out.split("\n\n")[2].splitlines()
    functions = header.strip("| ").split(" | ")
    grid = {row[0]: row for row in (line.strip("| ").split(" | ") for line in rows)}
    for cell in load_results(VERSION_1).cells:
        shown = grid[str(cell.data)][functions.index(cell.function)]
        assert shown == (f"{cell.speedup():.2f}" if cell.speedup() else "-")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(format_version=999), "upgrade"),
        (lambda d: d.pop("format"), "not written by"),
        (lambda d: d.update(format_version="1"), 'format_version must be a number, not "1"'),
        (lambda d: d.update(threads=1.5), "threads must be a whole number"),
        (lambda d: d.update(cells={}), "cells must be a list"),
        (lambda d: d["cells"][0].pop("data"), "cells[0].data is missing"),
        (lambda d: d["cells"][1].update(function=None), "cells[1].function must be text, not null"),
        (lambda d: d["cells"][0]["data"].update(axis=2), "cells[0].data.axis must be an axis"),
        (lambda d: d["cells"][0]["entries"].clear(), "cells[0].entries must begin with"),
        (lambda d: our_timing(d).update(seconds=0), "timing.seconds must be positive"),
        (lambda d: our_timing(d).update(seconds=np.nan), "timing.seconds must be a number"),
        (
            lambda d: our_timing(d).update(seconds=None),
            "cells[0].entries[0].timing.seconds must be a number, not null",
        ),
    ],
)
def test_foreign_or_damaged_results_are_refused(edit, message, capsys):
    assert message in refusal(f"--load {edited_version_1(edit)}", capsys)


def test_names_in_a_saved_file_stay_text(capsys):
    path = edited_version_1(lambda d: d["cells"][0].update(function="a|<b>\n$\\x$", new_field=1))
    assert main(["--load", path, "--markdown", "--plot", "chart.svg"]) == 0
    assert r"| a\|\<b\> \$\\x\$ |" in capsys.readouterr().out
