"""The benchmark's command line, saved results, and the scripts in benchmarks/."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastinfo
from fastinfo.bench import cli, main
from fastinfo.bench.cases import FUNCTIONS
from fastinfo.bench.environment import CAN_SET_ALLOCATOR, fair_environment
from fastinfo.bench.peers import PEERS
from fastinfo.bench.results import load_results

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
# Written by the first release. Never regenerate it: it stands for the files that users have kept.
VERSION_1 = Path(__file__).parent / "data" / "bench_version_1.json"
SMALL = "--functions softmax --peers numpy --seconds 1e-4"


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch, tmp_path):
    """With the variables already set, the command does not start a second process."""
    for name, value in fair_environment(1).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    threads = fastinfo.get_num_threads()
    yield
    fastinfo.set_num_threads(threads)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def refusal(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    assert stop.value.code == 2
    return capsys.readouterr().err


def edited_version_1(edit):
    document = json.loads(VERSION_1.read_text())
    edit(document)
    Path("edited.json").write_text(json.dumps(document))
    return "edited.json"


def our_timing(document):
    return document["cells"][0]["entries"][0]["timing"]


def test_every_recipe_of_every_peer_agrees_with_the_reference(monkeypatch):
    monkeypatch.delenv("PJRT_NPROC")  # so this also covers the restart with limits set
    # In float64, where the check is tight enough to catch a slip in a formula.
    options = "--functions all --shapes 4x6x5@1 7x9 --dtypes float64 --seconds 1e-4"
    finished = python("-m", "fastinfo.bench", *options.split(), "--json", "all.json")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    cells = load_results(Path("all.json")).cells
    problems = [f"{c}: {e.label}: {e.problem}" for c in cells for e in c.entries if e.problem]
    assert problems == []
    assert {cell.function for cell in cells if cell.speedup()} == set(FUNCTIONS)
    libraries = {entry.library for cell in cells for entry in cell.entries[1:]}
    assert libraries == set(PEERS) - {"torch-compile"}


def test_quick_needs_only_numpy():
    hidden = {module for source in PEERS.values() for module in source.needs} - {"numpy"}
    hidden |= {"matplotlib", "ml_dtypes", "threadpoolctl"}
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({sorted(hidden)}));"
        "from fastinfo.bench import main; sys.exit(main())"
    )
    finished = python("-c", script, "--quick", "--functions", "entropy", "--seconds", "1e-4")
    assert finished.returncode == 0, finished.stderr
    assert "vs numpy" in finished.stdout
    assert "torch" not in finished.stdout


def test_a_saved_run_prints_the_same_report(capsys):
    assert main(f"{SMALL} --shapes 3x4 --layouts all --json run.json".split()) == 0
    first = capsys.readouterr().out
    assert "Time relative to plain contiguous input" in first
    assert main(["--load", "run.json"]) == 0
    assert capsys.readouterr().out == first
    document = json.loads(Path("run.json").read_text())
    assert document["format_version"] == 1
    assert document["machine"]["logical_cpus"] == os.cpu_count()


def test_the_users_array_is_what_is_timed(monkeypatch):
    values = np.asfortranarray(np.random.default_rng(0).normal(size=(6, 4)), np.float32)
    np.save("logits.npy", values)
    softmax, calls = fastinfo.softmax, []
    monkeypatch.setattr(
        fastinfo, "softmax", lambda x, axis: calls.append((x, axis)) or softmax(x, axis)
    )
    assert main(f"{SMALL} --npy logits.npy --axis 0".split()) == 0
    seen, axis = calls[0]
    np.testing.assert_array_equal(seen, values, strict=True)
    assert axis == 0
    assert seen.flags.f_contiguous


def test_a_wrong_result_of_ours_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(fastinfo, "softmax", np.exp)
    assert main(f"{SMALL} --shapes 3x4".split()) == 1
    assert "disagrees with the reference" in capsys.readouterr().out


def test_an_interrupted_run_keeps_its_finished_cells(monkeypatch, capsys):
    run_cases = cli.run_cases

    def interrupted(*arguments):
        yield next(run_cases(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(cli, "run_cases", interrupted)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(f"{SMALL} --shapes 3x4 --json run.json".split()) == 130
    assert len(load_results(Path("run.json")).cells) == 1
    assert "[############............] 1/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shapes 3by4", "bad shape '3by4'"),
        ("--shapes 0x4", "at least 1"),
        ("--shapes 3x4 --axis 2", "axis 2 is out of range"),
        ("--shapes 100000x100000", "limit of"),
        ("--functions softmax --patterns sparse", "applies to softmax"),
        ("--functions pairwise_js --shapes 5", "applies to pairwise_js"),
        ("--threads 0", "--threads"),
        ("--seconds nan", "--seconds"),
        ("--peers torch", "needs torch"),
        ("--json nowhere/run.json", "cannot write"),
        ("--plot chart.txt", ".png"),
        ("--npy absent.npy", "absent.npy"),
        ("--npy text.txt", "not a .npy file"),
        ("--npy objects.npy", "not a .npy file of numbers"),
        ("--npy empty.npy", "non-empty"),
        ("--npy good.npy --shapes 3x4", "drop --shapes"),
        ("--npy good.npy --json good.npy", "would be overwritten"),
        ("--load text.txt", "not JSON"),
        ("--load text.txt --threads 2", "does not apply"),
        ("--tolerance 0.1", "without --compare"),
        ("--compare a.json b.json --tolerance -1", "--tolerance must be"),
        ("--mine numpy", "MODULE:FUNCTION"),
        ("--mine absent:softmax", "No module named 'absent'"),
        ("--mine numpy:softmax", "no attribute 'softmax'"),
        ("--mine numpy:pi", "needs a function"),
        ("--mine numpy:exp", "as in --functions softmax"),
        ("--data good.npy", "not a usable file from numpy.savez"),
        ("--data good.npy --npy good.npy", "drop one"),
    ],
)
def test_bad_options_are_refused_with_the_cause(arguments, message, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    Path("text.txt").write_text("just some text")
    np.save("objects.npy", np.array([{}]))
    np.save("empty.npy", np.zeros((0, 3)))
    np.save("good.npy", np.ones(3))
    assert message in refusal(arguments, capsys)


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


MY_CODE = """
import numpy as np

def softmax(x):
    terms = np.exp(x)
    return terms / terms.sum(-1, keepdims=True)

def with_axis(x, axis=None):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)

def in_place(x):
    x[...] = softmax(x)
    return x

wrong = np.exp
"""


@pytest.mark.parametrize(
    ("name", "problem"),
    [("softmax", ""), ("with_axis", ""), ("in_place", "overwrites"), ("wrong", "disagrees")],
)
def test_the_users_function_is_checked_and_raced(name, problem, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setitem(sys.modules, "my_code", None)
    del sys.modules["my_code"]
    Path("my_code.py").write_text(MY_CODE)
    options = f"{SMALL} --mine my_code:{name} --shapes 3x4 2x3x4@1 --json run.json"
    assert main(options.split()) == bool(problem)
    assert "Your function" in capsys.readouterr().out
    for cell in load_results(Path("run.json")).cells:
        ours, mine, numpy = cell.entries
        assert (ours.problem, numpy.problem) == (None, None)
        assert problem in mine.problem if problem else cell.speedup("mine") > 0


def test_the_data_file_supplies_every_argument(monkeypatch, capsys):
    logits = np.random.default_rng(0).normal(size=(6, 4)).astype(">f4")
    target, weight = np.array([3, 0, 1, 1, 2, 0], np.uint8), np.arange(1.0, 5)
    np.savez_compressed("run.npz", logits=logits, target=target, weight=weight, note="first")
    cross_entropy, calls = fastinfo.cross_entropy, []

    @functools.wraps(cross_entropy)
    def spy(*arrays, **options):
        calls.append((arrays, options))
        return cross_entropy(*arrays, **options)

    monkeypatch.setattr(fastinfo, "cross_entropy", spy)
    assert (
        main(["--data", "run.npz", "--peers", "none", "--seconds", "1e-4", "--json", "run.json"])
        == 0
    )
    arrays, options = calls[-1]
    np.testing.assert_array_equal(arrays[0], logits.astype(np.float32), strict=True)
    np.testing.assert_array_equal(arrays[1], target)
    np.testing.assert_array_equal(options["weight"], weight)
    functions = {cell.function for cell in load_results(Path("run.json")).cells}
    assert {"softmax", "cross_entropy"} < functions
    assert "No chosen function takes 'note'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "shapes", "elements"),
    [
        ("cross_entropy", {"logits": (3, 4), "target": (3, 4)}, 12),
        ("pairwise_kl", {"p": (3, 4), "q": (5, 4)}, 60),
        ("pairwise_js", {"p": (3, 4)}, 36),
        ("mutual_information", {"joint": (3, 4)}, 12),
        ("gaussian_nll", {"mean": (3, 4), "target": (3, 4), "variance": ()}, 12),
    ],
)
def test_peers_race_on_the_data_files_own_shapes(function, shapes, elements):
    random = np.random.default_rng(0)
    np.savez("run.npz", **{name: random.random(shape) for name, shape in shapes.items()})
    assert main(f"{SMALL} --functions {function} --data run.npz --json run.json".split()) == 0
    (cell,) = load_results(Path("run.json")).cells
    assert cell.elements == elements
    assert cell.speedup() > 0


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"logits": np.eye(3), "labels": [0, 1, 2]},
            "named target, but the file has logits, labels",
        ),
        ({"logits": np.eye(3), "target": [0, 1, 7]}, "cross_entropy refuses these arrays"),
        ({"logits": np.eye(3), "target": ["a", "b", "c"]}, "the array target must hold"),
        ({"logits": np.array([{}]), "target": [0]}, "not a usable file"),
    ],
)
def test_a_data_file_that_does_not_suit_the_function_is_refused(arrays, message, capsys):
    np.savez("run.npz", **arrays)
    assert message in refusal("--functions cross_entropy --data run.npz", capsys)


@pytest.mark.skipif(not CAN_SET_ALLOCATOR, reason="these are glibc's settings")
@pytest.mark.parametrize("allocator", ["warm", "cold"])
def test_only_the_warm_allocator_spares_a_large_temporary_its_page_faults(allocator, monkeypatch):
    for name in fair_environment(1):
        monkeypatch.delenv(name)
    script = f"""
from fastinfo.bench.environment import fair_environment, restart_with
restart_with(fair_environment(1, {allocator!r}))
import numpy, resource
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    numpy.ones(64 << 20, "u1")
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    assert (int(python("-c", script).stdout) < 32) == (allocator == "warm")


def test_the_compare_tool_times_another_tree_and_sees_other_bits():
    package = Path("other/fastinfo")
    package.mkdir(parents=True)
    for path in Path(fastinfo.__file__).parent.iterdir():
        if path.name not in ("__init__.py", "__pycache__"):
            (shutil.copytree if path.is_dir() else shutil.copy)(path, package / path.name)
    (package / "__init__.py").write_text(
        Path(fastinfo.__file__).read_text() + "\nsoftmax = log_softmax"
    )
    options = "other --functions softmax entropy --shapes 3x4 --dtypes float32 --seconds 1e-4"
    finished = python(BENCHMARKS.parent / "tools" / "compare.py", *options.split())
    assert "1 of 2 cells have the same bits" in finished.stdout, finished.stderr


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


@pytest.mark.parametrize(("our_seconds", "verdict"), [(1e-9, "met"), (1.0, "MISSED")])
def test_targets_judges_saved_results(our_seconds, verdict):
    def set_our_time(document):
        for cell in document["cells"]:
            cell["entries"][0]["timing"]["seconds"] = our_seconds

    os.rename(edited_version_1(set_our_time), "one-thread.json")
    finished = python(BENCHMARKS / "targets.py", "one-thread", "--saved", "--directory", ".")
    rows = finished.stdout.strip().splitlines()[3:]
    assert rows
    assert all(verdict in row.split() for row in rows)
    assert finished.returncode == (verdict == "MISSED")


def test_a_narrowed_run_of_targets_keeps_the_other_cells():
    shutil.copy(VERSION_1, "one-thread.json")
    python(BENCHMARKS / "targets.py", *f"one-thread --directory . --piece 2/16 {SMALL}".split())
    cells = {str(cell): cell for cell in load_results(Path("one-thread.json")).cells}
    before = {str(cell): cell for cell in load_results(VERSION_1).cells}
    changed = {name for name, cell in cells.items() if cell != before.get(name)}
    assert changed == {"softmax 10x10 float32", "softmax 10x10 float64"}
    assert set(before) < set(cells)


def test_the_pytest_benchmark_suite_runs_the_same_cases():
    options = "-q -p no:cacheprovider --benchmark-disable --functions=core --shapes=3x4"
    finished = python("-m", "pytest", BENCHMARKS, *options.split(), "--libraries=fastinfo,numpy")
    assert "18 passed" in finished.stdout, finished.stdout + finished.stderr
