"""The benchmark's command line: its runs, options, and the user's own code and data."""

import functools
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from bench_runs import SMALL, python, refusal
from bench_runs import in_this_process as in_this_process

import fastinfo
from fastinfo.bench import cli, main
from fastinfo.bench.cases import FUNCTIONS
from fastinfo.bench.environment import CAN_SET_ALLOCATOR, fair_environment
from fastinfo.bench.peers import PEERS
from fastinfo.bench.results import load_results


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
