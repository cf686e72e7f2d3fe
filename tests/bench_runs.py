"""What the tests of the benchmark's command share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import fastinfo
from fastinfo.bench import main
from fastinfo.bench.environment import fair_environment

# Written by the first release. Never regenerate it: it stands for the files that users have kept.
VERSION_1 = Path(__file__).parent / "data" / "bench_version_1.json"
SMALL = "--functions softmax --peers numpy --seconds 1e-4"


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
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
