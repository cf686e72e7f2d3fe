"""Options for the pytest-benchmark suite, which runs the cases of `python -m fastinfo.bench`."""

import os

import pytest
from threadpoolctl import threadpool_limits

from fastinfo.bench.cases import build_cases
from fastinfo.bench.environment import fair_environment
from fastinfo.bench.peers import load_peer
from fastinfo.bench.peers.ours import Fastinfo
from fastinfo.bench.results import OURS

DEFAULTS = {
    "functions": "all",
    "shapes": "quick",
    "dtypes": "float32",
    "patterns": "plain",
    "layouts": "contiguous",
    "libraries": OURS,
}


def pytest_addoption(parser):
    group = parser.getgroup("fastinfo")
    for name, default in DEFAULTS.items():
        group.addoption(f"--{name}", default=default, help=f"comma-separated (default: {default})")
    group.addoption("--threads", type=int, default=1, help="for every library (default: 1)")


def pytest_generate_tests(metafunc):
    chosen = {name: metafunc.config.getoption(name).split(",") for name in DEFAULTS}
    metafunc.parametrize("library", chosen.pop("libraries"), indirect=True, scope="session")
    metafunc.parametrize("case", build_cases(**chosen), ids=lambda c: str(c).replace(" ", "-"))


@pytest.fixture(scope="session")
def library(request):
    threads = request.config.getoption("threads")
    os.environ.update(fair_environment(threads, "system"))
    with threadpool_limits(threads):  # NumPy's BLAS is already loaded
        yield Fastinfo(threads) if request.param == OURS else load_peer(request.param, threads)
