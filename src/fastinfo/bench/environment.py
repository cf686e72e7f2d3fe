"""Settings that libraries read only when a process starts: thread limits and the allocator."""

import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",  # XLA's CPU client, under JAX
)

# Every contender takes its memory from malloc, so glibc's settings (see `man mallopt`) reach all.
ALLOCATORS = {
    # Freed memory stays in one heap of huge pages, so no call waits for the system to clear a page.
    "warm": {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
        "MALLOC_ARENA_MAX": "1",  # the other arenas return their memory whatever the threshold
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    },
    # Each block of 128 KiB or more is mapped afresh.
    "cold": {"MALLOC_MMAP_THRESHOLD_": str(128 << 10)},
    "system": {},
}
CAN_SET_ALLOCATOR = platform.libc_ver()[0] == "glibc"
DEFAULT_ALLOCATOR = "warm" if CAN_SET_ALLOCATOR else "system"


def fair_environment(threads: int, allocator: str = DEFAULT_ALLOCATOR) -> dict[str, str]:
    """The variables that give every library the same threads and the same allocator."""
    return dict.fromkeys(_THREAD_LIMITS, str(threads)) | ALLOCATORS[allocator]


def is_in_force(environment: Mapping[str, str]) -> bool:
    return environment.items() <= os.environ.items()


def run_python(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run this Python with further environment variables, and return its exit status."""
    with subprocess.Popen([sys.executable, *arguments], env={**os.environ, **environment}) as child:
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:
                continue  # the terminal interrupts the child too, which reports what it has


def restart_with(environment: Mapping[str, str]) -> None:
    """Return if the variables are set. Otherwise run this script again with them, and exit."""
    if not is_in_force(environment):
        sys.exit(run_python(sys.orig_argv[1:], environment))
