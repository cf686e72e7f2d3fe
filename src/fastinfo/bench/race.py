"""One cell of the benchmark: check every contender against the reference, then time them."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

import fastinfo
from fastinfo.bench.cases import FILE_PATTERN, Case, Function
from fastinfo.bench.check import compare, expected_results
from fastinfo.bench.inputs import Dataset
from fastinfo.bench.measure import Call, Stopwatch, interleave
from fastinfo.bench.memory import call_with_peak_memory
from fastinfo.bench.peers.base import Peer
from fastinfo.bench.peers.ours import Fastinfo
from fastinfo.bench.results import MINE, OURS, Cell, Entry

_FEWEST_REUSED = 1 << 14  # elements; fastinfo keeps no result of under 128 KiB
_PRODUCT_SIZE = 192  # large enough that both BLAS and PyTorch use their threads


@dataclass(frozen=True)
class Rules:
    """What is the same for every contender in a run."""

    threads: int
    seconds: float  # of timing in each cell
    allocator: str = "system"
    before_call: Call | None = None


def matrix_product(library: str) -> Call:
    """A call that leaves the workers of "blas" or "torch" spinning, as a model's layer does."""
    matrix = np.ones((_PRODUCT_SIZE, _PRODUCT_SIZE), np.float32)
    if library == "blas":
        return partial(np.matmul, matrix, matrix)
    import torch

    return partial(torch.matmul, torch.from_numpy(matrix), torch.from_numpy(matrix))


def run_cases(
    cases: Iterable[Case],
    peers: Sequence[Peer],
    rules: Rules,
    file_values: np.ndarray | None = None,
) -> Iterator[Cell]:
    """Race each case. `file_values` stands for the first array where the pattern is "file"."""
    dataset = plain = None
    for case in cases:
        if dataset is None or dataset.data != case.data:
            dataset = Dataset(case.data, file_values if case.data.pattern == FILE_PATTERN else None)
        plain_data = dataclasses.replace(case.data, pattern="plain", layout="contiguous")
        if plain is None or plain.data != plain_data:
            plain = dataset if plain_data == case.data else Dataset(plain_data)
        arrays = case.arrays or dataset.arguments(case.function)
        has_plain_twin = case.data.variation and not case.arrays
        plain_arrays = plain.arguments(case.function) if has_plain_twin else None
        with np.errstate(all="ignore"):  # the peers' formulas take log(0) on purpose
            cell = _race(case, arrays, plain_arrays, peers, rules)
        yield cell


def _race(
    case: Case,
    arrays: Sequence[np.ndarray],
    plain_arrays: Sequence[np.ndarray] | None,
    peers: Sequence[Peer],
    rules: Rules,
) -> Cell:
    name = case.function.name
    expected = expected_results(case, arrays)
    entries: list[Entry] = []
    timed: list[tuple[Entry, Stopwatch]] = []
    for peer in [Fastinfo(rules.threads), *peers]:
        for how, recipe in peer.recipes(name, case.data.dtype).items():
            entry = Entry(peer.name, how)
            entries.append(entry)
            try:
                with peer.setting(name):
                    call = peer.prepare(recipe, arrays, case.options)
                    _check(entry, peer, call, case, expected)
            except Exception as error:  # one library's gap must not end the whole run
                entry.problem = f"{type(error).__name__}: {error}".splitlines()[0][:200]
                continue
            # A peer's wrong result is timed, to show beside its error, but sets no ratio.
            if peer.name != OURS or entry.problem is None:
                is_rival = peer.name not in (OURS, MINE) and entry.problem is None
                timed.append((entry, _stopwatch(peer, call, case, rules, is_rival)))
    if rules.allocator == "warm":
        _refill_heap(entries, expected)
    del expected

    baselines = {} if entries[0].problem else _baselines(case, arrays, plain_arrays, rules)
    if timed:
        interleave([*baselines.values(), *(s for _, s in timed)], rules.seconds, rules.threads)
    for entry, stopwatch in timed:
        entry.timing = stopwatch.timing()
    timings = {key: stopwatch.timing() for key, stopwatch in baselines.items()}
    return Cell(name, case.data, case.elements, entries, timings)


def _stopwatch(
    peer: Peer, call: Call, case: Case, rules: Rules, is_rival: bool = False
) -> Stopwatch:
    setting = partial(peer.setting, case.function.name)
    before_call = rules.before_call
    if rules.allocator == "cold" and peer.name == OURS and case.elements >= _FEWEST_REUSED:
        before_call = partial(_release_memory_then, rules.before_call)
    return Stopwatch(call, is_rival=is_rival, setting=setting, before_call=before_call)


def _release_memory_then(call: Call | None) -> None:
    fastinfo.release_memory()
    if call:
        call()


def _check(entry: Entry, peer: Peer, call: Call, case: Case, expected: list[np.ndarray]) -> None:
    """Make the first call, and note its error and its memory in `entry`."""
    returned, peak = call_with_peak_memory(call)
    results = peer.results(returned)
    if peak is not None:
        entry.extra_bytes = max(0, peak - sum(array.nbytes for array in results))
    entry.problem, entry.error = compare(results, expected, case)


def _refill_heap(entries: Sequence[Entry], expected: Sequence[np.ndarray]) -> None:
    """Measuring memory emptied the heap, so touch as much as the hungriest contender will need."""
    scratch = max(entry.extra_bytes or 0 for entry in entries)
    np.ones(scratch + sum(array.nbytes for array in expected), np.uint8)


def _baselines(
    case: Case,
    arrays: Sequence[np.ndarray],
    plain_arrays: Sequence[np.ndarray] | None,
    rules: Rules,
) -> dict[str, Stopwatch]:
    """What fastinfo's time is compared with, besides its peers."""

    def fastinfo_on(inputs: Sequence[np.ndarray], threads: int) -> Stopwatch:
        ours = Fastinfo(threads)
        function = ours.recipes(case.function.name, case.data.dtype)[""]
        return _stopwatch(ours, ours.prepare(function, inputs, case.options), case, rules)

    baselines = {}
    if case.function.form not in ("pairwise", "linear"):  # those are bound by arithmetic
        baselines["limit"] = Stopwatch(_data_mover(case.function, plain_arrays or arrays))
    if plain_arrays:
        baselines["plain"] = fastinfo_on(plain_arrays, rules.threads)
    if rules.threads > 1:
        baselines["one_thread"] = fastinfo_on(arrays, 1)
    return baselines


def _data_mover(function: Function, arrays: Sequence[np.ndarray]) -> Call:
    """A call that reads each input once and writes each large result once, and computes nothing."""
    # As integers, since NumPy finds their maximum at the speed of memory.
    sources = [array.ravel("K").view(f"u{min(array.itemsize, 4)}") for array in arrays]
    steps: list[Call] = [partial(np.maximum.reduce, source) for source in sources]
    for index in range(function.writes):
        target = np.empty_like(sources[0])
        if index == 0:
            steps[0] = partial(np.copyto, target, sources[0])
        else:
            steps.append(partial(target.view(np.uint8).fill, 1))
    return lambda: [step() for step in steps]
