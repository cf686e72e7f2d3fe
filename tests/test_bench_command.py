"""The benchmark's command line, saved results, and the scripts in benchmarks/."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastinfo
from fastinfo.bench import cli, main
from fastinfo.bench.cases import FUNCTIONS
from fastinfo.bench.environment import fair_environment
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
        (lambda d: d["cells"][0].pop("data"), "damaged"),
        (lambda d: d["cells"][0]["entries"].clear(), "damaged"),
        (lambda d: d["cells"][0]["entries"][0]["timing"].update(seconds=0), "damaged"),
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


def test_the_pytest_benchmark_suite_runs_the_same_cases():
    options = "-q -p no:cacheprovider --benchmark-disable --functions=core --shapes=3x4"
    finished = python("-m", "pytest", BENCHMARKS, *options.split(), "--libraries=fastinfo,numpy")
    assert "18 passed" in finished.stdout, finished.stdout + finished.stderr
