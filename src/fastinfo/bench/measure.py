"""The project's one timer: calls take turns, and each one's fastest batch counts."""

import contextlib
import math
import os
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fastinfo.bench.results import Timing

Call = Callable[[], Any]
Setting = Callable[[], contextlib.AbstractContextManager[Any]]

_FEWEST_ROUNDS = 3  # for calls so slow that the time allowed runs out
_SHORTEST_BATCH = 5e-4  # seconds; far above the cost of reading the clock
_LONGEST_PREPARED_BATCH = 8  # calls; what runs before each may take far longer than the call
_FAR_BEHIND = 2.0  # times the fastest rival
_CPU_CLOCK_TICK = 0.011  # other threads' CPU time can be one scheduler tick late
_LONGEST_SPIN = 1.0
_THREADS = Path("/proc/self/task")


class Stopwatch:
    """Times one call in batches, over the turns it is given.

    Each turn runs inside the context that `setting` returns. `before_call` runs, untimed, just
    before every call. A rival gets no more turns once it is far behind the fastest rival.
    """

    def __init__(
        self,
        call: Call,
        *,
        is_rival: bool = False,
        setting: Setting = contextlib.nullcontext,
        before_call: Call | None = None,
    ) -> None:
        self.is_rival = is_rival
        self._timer = timeit.Timer(call, setup=before_call or "pass")
        self._setting = setting
        self._is_prepared = before_call is not None
        self._batch = 1
        self._calls = 0
        self._in_calls = self._wall = self._cpu = 0.0
        self.best = math.inf
        self.has_run_undisturbed = False

    def take_turn(self, seconds: float) -> None:
        with self._setting():
            system_start = os.times().system
            start, cpu_start = time.perf_counter(), time.process_time()
            while True:
                if not self._time_batch():
                    self._batch *= 2
                    continue
                wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
                # A turn that was lost to another process would leave only a spoilt batch, so both
                # clocks must agree. A call that sleeps uses no CPU time, hence the second test.
                if min(wall, cpu) >= seconds or wall >= 20 * seconds:
                    break
        # Time in the system means that an allocator was still getting its pages, and time off the
        # CPU that another process had it.
        self.has_run_undisturbed |= cpu - (os.times().system - system_start) > 0.9 * wall
        self._wall += wall
        self._cpu += cpu

    def _time_batch(self) -> bool:
        """Time one batch, and return whether it was long enough to count."""
        if self._is_prepared:
            elapsed = sum(self._timer.repeat(self._batch, number=1))
        else:
            elapsed = self._timer.timeit(self._batch)
        self._calls += self._batch
        self._in_calls += elapsed
        is_full = self._is_prepared and self._batch >= _LONGEST_PREPARED_BATCH
        if elapsed < _SHORTEST_BATCH and not is_full:
            return False
        self.best = min(self.best, elapsed / self._batch)
        return True

    def timing(self) -> Timing:
        return Timing(self.best, self._in_calls / self._calls, self._cpu / self._wall)


def interleave(
    stopwatches: Sequence[Stopwatch], seconds: float, threads: int, rounds: int = 5
) -> None:
    """Give each stopwatch several turns, so that drift in the machine's speed hits all alike."""
    turn = seconds / (rounds * len(stopwatches))
    start = time.perf_counter()
    for completed in range(1, rounds + 1):
        for stopwatch in stopwatches:
            if threads > 1:
                wait_for_idle_threads()
            stopwatch.take_turn(turn)
        if completed >= _FEWEST_ROUNDS and time.perf_counter() - start > 2 * seconds:
            break
        # A rival that is far behind cannot set the ratio. One turn shows that for a call long
        # enough to even out disturbances; a quicker call gets a second chance.
        cutoff = _FAR_BEHIND * min((s.best for s in stopwatches if s.is_rival), default=math.inf)
        if completed == 1:
            cutoff = max(cutoff, seconds / rounds)
        stopwatches = [
            s for s in stopwatches if not (s.is_rival and s.has_run_undisturbed and s.best > cutoff)
        ]


def time_calls(
    *calls: Call, seconds: float = 0.25, threads: int = 1, rounds: int = 5
) -> list[Timing]:
    """Time the calls in turns, for about `seconds` in all, and return a timing for each."""
    stopwatches = [Stopwatch(call) for call in calls]
    interleave(stopwatches, seconds, threads, rounds)
    return [stopwatch.timing() for stopwatch in stopwatches]


def wait_for_idle_threads() -> None:
    """Wait until the last contender's workers have stopped spinning."""
    deadline = time.perf_counter() + _LONGEST_SPIN
    while _other_threads_are_busy() and time.perf_counter() < deadline:
        time.sleep(1e-3)


def _other_threads_are_busy() -> bool:
    if not _THREADS.exists():  # without Linux's list of threads, watch the CPU clock for a while
        cpu_start = time.process_time()
        time.sleep(_CPU_CLOCK_TICK)
        return time.process_time() - cpu_start > 0.1 * _CPU_CLOCK_TICK
    running = 0
    for thread in _THREADS.iterdir():
        with contextlib.suppress(OSError):  # the thread may have ended
            running += (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return running > 1
