"""The peak memory of a call."""

import ctypes
import sys
from pathlib import Path
from typing import Any

import fastinfo
from fastinfo.bench.measure import Call


def call_with_peak_memory(call: Call) -> tuple[Any, int | None]:
    """The result, and by how many bytes resident memory peaked; None unless on Linux with glibc."""
    if sys.platform != "linux":
        return call(), None
    try:
        reset_peak = Path("/proc/self/clear_refs").open("wb", buffering=0)  # noqa: SIM115
    except OSError:
        return call(), None
    with reset_peak:
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim is None:
            return call(), None
        # Freed memory that is still resident would hide as much of the call's own.
        fastinfo.release_memory()
        trim(0)
        reset_peak.write(b"5")
    before = _peak_resident_bytes()
    result = call()
    return result, _peak_resident_bytes() - before


def _peak_resident_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    fields = dict(line.split()[:2] for line in lines if line.endswith("kB"))
    # Library code that is paged in on first use is not the call's working memory.
    return 1024 * (int(fields["VmHWM:"]) - int(fields["RssFile:"]))
