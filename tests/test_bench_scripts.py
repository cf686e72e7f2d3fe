"""The scripts in benchmarks/, and tools/compare.py."""

import os
import shutil
from pathlib import Path

import pytest
from bench_runs import SMALL, VERSION_1, edited_version_1, python
from bench_runs import in_this_process as in_this_process

import fastinfo
from fastinfo.bench.results import load_results

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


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
