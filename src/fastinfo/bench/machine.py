"""A description of this machine, to go with its timings."""

import datetime
import os
import platform
from pathlib import Path
from typing import Any

import numpy as np

import fastinfo
from fastinfo._dispatch import current_isa
from fastinfo.bench.results import OURS, Results


def start_results(command: str, threads: int, allocator: str, after: str | None = None) -> Results:
    """The record of a run on this machine, with no cells yet."""
    return Results(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        command=command,
        machine=_describe_machine(),
        versions={OURS: fastinfo.__version__, "numpy": np.__version__},
        threads=threads,
        cells=[],
        allocator=allocator,
        after=after,
    )


def _describe_machine() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "logical_cpus": os.cpu_count(),
        "instruction_set": current_isa(),
        "architecture": platform.machine(),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
    }


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")  # on Linux, platform.processor() gives no model
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
