"""A call needs its result, one value per row and 1 MiB per thread, and gives it all back."""

import ctypes
import gc
import os
import sys
import tracemalloc
from pathlib import Path

import awkward
import numpy as np
import pytest
from fresh_process import run_python
from functions import CASES, KERNEL_CASES, Draw, each, map_arrays
from numpy._core.multiarray import get_handler_name
from oracle import assert_close, call

import fastinfo
from fastinfo import reference

MIB = 2**20
needs_plain_malloc = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="reads Linux's count of resident memory, which AddressSanitizer inflates",
)


@pytest.fixture
def traced():
    gc.freeze()  # so that a full collection is quick
    tracemalloc.start()
    yield
    tracemalloc.stop()
    gc.unfreeze()


def resident(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


@each(KERNEL_CASES)
@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "layout"),
    [
        ((8, 40, 1000), -1, np.float32, awkward.trimmed),
        ((8, 1000, 40), 1, np.float16, awkward.fortran),
        ((2, 160_000), -1, np.int16, awkward.backwards),
    ],
    ids=["sliced", "half", "integer"],
)
def test_no_array_is_copied(case, shape, axis, dtype, layout, traced):
    """tracemalloc sees NumPy's arrays. A copy of one here takes at least a byte per element."""
    draw = Draw(shape, axis, dtype)
    args, options = map_arrays(layout, *case.arguments(draw))
    call(case.name, *args, **options)
    tracemalloc.reset_peak()
    results = call(case.name, *args, **options)
    with_results, peak = tracemalloc.get_traced_memory()
    per_class = 8 * draw.classes if "weight" in options else 0
    assert peak - with_results < min(np.prod(shape), MIB) + per_class
    assert len(results) == len(case.results)


@needs_plain_malloc
@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 8_000_000), -1), ((80, 100_000), -1), ((250_000, 32), 0)]
)
def test_the_kernels_own_memory_is_bounded(shape, axis, set_threads):
    set_threads(2)
    x, y, out = (np.full(shape, value, np.float16) for value in (1, 2, 3))
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    before = resident("VmRSS")
    fastinfo.softmax(x, axis, out=out)
    fastinfo.kl_divergence(x, y, axis)
    fastinfo.distillation_loss_and_grad(x, y, axis=axis, out=out)
    code_pages = MIB
    assert resident("VmHWM") - before <= 2 * MIB + code_pages


@each(CASES)
def test_repeated_calls_leak_no_object(case, traced):
    args, options = case.arguments(Draw((5, 4)))
    function = getattr(fastinfo, case.name)
    held = [value for value in (*args, *options.values()) if isinstance(value, np.ndarray)]

    def usage_after(calls):
        for _ in range(calls):
            function(*args, **options)
        gc.collect()  # only a full collection empties Python's lists of spare tuples
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(array) for array in held]

    (memory, references), (later_memory, later_references) = usage_after(50), usage_after(500)
    assert later_references == references
    assert later_memory - memory < 500 * 16  # the smallest object has 16 bytes


@needs_plain_malloc
def test_repeated_calls_leak_no_native_memory(set_threads):
    set_threads(2)
    x, negative = np.ones((40, 5000), np.float16), np.full((40, 5000), -1, np.float16)

    def usage_after(calls):
        for _ in range(calls):
            fastinfo.softmax(x)
            with pytest.raises(ValueError, match="negative"):
                fastinfo.entropy(negative)
        return resident("VmRSS")

    warm = usage_after(20)
    assert usage_after(500) - warm < 2 * MIB


@needs_plain_malloc
@pytest.mark.parametrize(
    ("sizes", "kept"), [([40, 50, 60], 110), ([60, 100], 100), ([100, 40], 40), ([40, 150], 40)]
)
def test_freed_results_keep_at_most_128_mib_until_released(sizes, kept):
    """It needs a fresh heap: a used one serves large blocks itself, and does not give them back."""
    code = f"""
        import resource, numpy as np, fastinfo
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 2**20
        before = resident()
        for size in {sizes}:
            fastinfo.sigmoid(np.broadcast_to(np.float32(0), (size, 2**18)))
        print(resident() - before)
        fastinfo.release_memory()
        print(resident() - before)
    """
    held, left = map(float, run_python(code).split())
    assert held == pytest.approx(kept, abs=5)
    assert left < 5


@needs_plain_malloc
def test_kept_blocks_are_given_up_before_a_memory_error():
    code = """
        import resource, numpy as np, fastinfo
        x = np.ones((1000, 15_000), "f")  # 57 MiB
        swapped = x.astype(">f4")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (90 << 20),) * 2)
        for needs_room in (
            lambda: fastinfo.softmax(x[1:]),
            lambda: fastinfo.logsumexp(swapped),
            lambda: fastinfo.softmax(x, out=x[::-1]),
        ):
            fastinfo.softmax(x)
            needs_room()
        try:
            fastinfo.softmax(np.broadcast_to(x, (2, *x.shape)))
        except MemoryError:
            print("only what cannot fit")
    """
    assert run_python(code, FASTINFO_NUM_THREADS="1") == "only what cannot fit"


def test_our_allocator_has_its_own_name_and_serves_only_our_results():
    x = np.zeros((100, 1000))
    assert get_handler_name(fastinfo.softmax(x)) == "fastinfo_allocator"
    assert get_handler_name(x.copy()) == get_handler_name() == "default_allocator"


def test_a_programs_own_allocator_is_respected():
    """It is NumPy's under another name, set through the table of NumPy's C API."""
    pointer, capsule = ctypes.c_void_p, ctypes.py_object
    unwrap = ctypes.PYFUNCTYPE(pointer, capsule, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    wrap = ctypes.PYFUNCTYPE(capsule, pointer, ctypes.c_char_p, pointer)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    table = ctypes.cast(unwrap(np._core.multiarray._ARRAY_API, None), ctypes.POINTER(pointer))
    set_handler = ctypes.PYFUNCTYPE(capsule, capsule)(table[304])
    default, kind = ctypes.PYFUNCTYPE(capsule)(table[305])(), b"mem_handler"
    own = ctypes.create_string_buffer(ctypes.string_at(unwrap(default, kind), 168))
    own.value = b"pinned"
    set_handler(wrap(ctypes.addressof(own), kind, None))
    try:
        name = get_handler_name(fastinfo.softmax(np.broadcast_to(0.0, (100, 1000))))
    finally:
        set_handler(default)
    assert name == "pinned"


def test_results_never_share_memory():
    x = np.zeros((1024, 4096), np.float32)
    view = fastinfo.softmax(x)[1:]
    for _ in range(3):
        assert np.all(fastinfo.sigmoid(x) == 0.5)
    assert np.all(view == 1 / 4096)


@pytest.mark.slow
def test_one_row_of_more_than_2_to_the_31_elements():
    size = 2**31 + 1001
    x = np.zeros(size, np.float32)
    x[-1] = 22
    total = size - 1 + np.exp(22)
    assert_close(fastinfo.logsumexp(x), np.log(total))
    stats = fastinfo.token_stats(x, size - 1)
    assert stats.argmax == size - 1
    assert_close(stats.log_prob, 22 - np.log(total))
    fastinfo.cross_entropy_and_grad(x, size - 2, out=x)
    assert_close(x[-3:], np.array([1, 1 - total, np.exp(22)]) / total)
    assert x[:-2].min() == x[:-2].max()


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1])
def test_a_matrix_of_more_than_2_to_the_31_elements(axis, rng):
    x = np.zeros((2**21 + 5, 1025), np.float16)
    edge = np.s_[-1, :] if axis else np.s_[:, -1]
    x[edge] = rng.standard_normal(x.shape[axis])
    entropy, log_p = reference.entropy_from_logits(x[edge]), reference.log_softmax(x[edge])
    entropies = fastinfo.entropy_from_logits(x, axis)
    assert_close(entropies, np.append(np.full(len(entropies) - 1, np.log(len(log_p))), entropy))
    assert_close(fastinfo.log_softmax(x, axis, out=x)[edge], log_p)
