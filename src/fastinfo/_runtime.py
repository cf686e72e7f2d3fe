"""The thread count, and a report of how fastinfo is set up."""

import math
import operator
import os
import sys

import numpy as np

from fastinfo import _dispatch, _engine
from fastinfo._docs import documented

__all__ = ["get_num_threads", "release_memory", "set_num_threads", "show_config"]
__version__ = "0.2.0"


def _read_words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


def _cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> float:
    """The tightest CPU quota on this process's control groups and their parents, in cores."""
    groups = {"", *(line.split(":", 2)[-1] for line in _read_words(membership))}
    quota = math.inf
    for group in groups:
        parts = group.split("/")
        for path in ("/".join(parts[: depth + 1]) for depth in range(len(parts))):
            limit = _read_words(f"{root}{path}/cpu.max") or (  # version 2, else version 1
                _read_words(f"{root}/cpu{path}/cpu.cfs_quota_us")
                + _read_words(f"{root}/cpu{path}/cpu.cfs_period_us")
            )
            if len(limit) == 2 and limit[0].isdigit():
                quota = min(quota, int(limit[0]) / int(limit[1]))
    return quota


def _default_threads() -> int:
    if chosen := os.environ.get("FASTINFO_NUM_THREADS", "").strip():
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"FASTINFO_NUM_THREADS must be a positive integer, not {chosen!r}")
        return int(chosen)
    openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    allowed = int(openmp) if openmp.isdecimal() and int(openmp) > 0 else math.inf
    return max(1, int(min(_engine.usable_cores(), _cpu_quota(), allowed)))


@documented()
def set_num_threads(threads: int) -> None:
    """Set the most threads that each call uses. Results have the same bits for every count.

    Parameters
    ----------
    threads : int
        At least 1, and the caller's own thread counts. More than 256 are taken as 256.

    Examples
    --------
    >>> set_num_threads(get_num_threads())
    """
    if operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    _engine.set_threads(min(threads, _engine.THREAD_CEILING))


@documented()
def get_num_threads() -> int:
    """The most threads that a call uses.

    Returns
    -------
    int
        It starts as FASTINFO_NUM_THREADS, or else as the least of the cores that this process may
        run on, its container's CPU quota and OMP_NUM_THREADS.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    return _engine.get_threads()


@documented()
def release_memory() -> None:
    """Give back the memory that is kept for reuse.

    Fresh memory costs as much as the mathematics, so the last two large results to be freed are
    kept for later calls, up to 128 MiB in all. Results that are still in use are not affected.

    Examples
    --------
    >>> release_memory()
    """
    _engine.release_memory()


@documented()
def show_config() -> None:
    """Print the versions, instruction set and thread count in use.

    Examples
    --------
    >>> show_config()  # doctest: +ELLIPSIS
    fastinfo ..., NumPy ..., Python ...
    instruction set: ...
    threads: ...
    """
    print(f"fastinfo {__version__}, NumPy {np.__version__}, Python {sys.version.split()[0]}")
    supported = ", ".join(_dispatch.supported_isas())
    print(f"instruction set: {_dispatch.current_isa()} (this CPU runs {supported})")
    print(f"threads: {get_num_threads()}")


set_num_threads(_default_threads())
