"""Which library multiplies for the linear loss in a PyTorch program, and on which threads."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from fastinfo._arrays import BFLOAT16_BITS
from fastinfo._linear_layer import Layer, class_slices, converted, sum_in_place
from fastinfo._types import Array
from fastinfo.compat.torch._bridge import tensor_view

# Threads pay for their start from this many multiplications, and this many classes for each.
_THREADED_PRODUCT = 2**27
_CLASSES_PER_THREAD = 128


@functools.cache
def _cpu() -> dict[str, Any]:
    return getattr(torch.cpu, "get_capabilities", dict)()


def multiplies_bfloat16() -> bool:
    """Whether the CPU has bfloat16 products. Without them, widening to float32 is far quicker."""
    return any(_cpu().get(feature) for feature in ("avx512_bf16", "amx_bf16", "bf16"))


@functools.cache
def _faster_blas() -> Any:
    """threadpoolctl's control of NumPy's OpenBLAS where that outruns PyTorch's BLAS, or None.

    PyTorch's is MKL on x86, which is slow on AMD's CPUs: by a factor of 2.7 on Zen 5.
    """
    if "AMD" not in _cpu().get("cpu_name", "") or not torch.backends.mkl.is_available():
        return None
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    blas = ThreadpoolController().select(internal_api="openblas")
    return blas if {each["threading_layer"] for each in blas.info()} == {"pthreads"} else None


_BLAS_LIMIT = threading.Lock()


@contextlib.contextmanager
def _unthreaded_blas() -> Iterator[None]:
    """Hold OpenBLAS to one thread, unless another caller is doing so.

    Its count belongs to the whole process, and threadpoolctl lets only the thread that set a limit
    lift it. A second caller would take the first one's limit for the count to restore.
    """
    with contextlib.ExitStack() as held:
        if _BLAS_LIMIT.acquire(blocking=False):
            held.callback(_BLAS_LIMIT.release)
            held.enter_context(_faster_blas().limit(limits=1))
        yield


def _multiply(left: Array, right: Array, out: Array | None = None) -> Array:
    """left @ right by PyTorch. A product of bfloat16 matrices is widened, ready for summing."""
    if out is None:
        dtype = np.float32 if left.dtype == BFLOAT16_BITS else left.dtype
        out = np.empty((len(left), right.shape[1]), dtype)
    if out.dtype == left.dtype:
        torch.mm(tensor_view(left), tensor_view(right), out=tensor_view(out))
    else:
        with torch.autocast("cpu", enabled=False):
            tensor_view(out).copy_(tensor_view(left) @ tensor_view(right))
    return out


class PyTorchLayer(Layer):
    """A layer on PyTorch's products, which take any strides and alignment, and bfloat16."""

    def operand(self, values: Array) -> Array:
        return values if values.dtype == self.dtype else converted(values, self.dtype)

    def add_bias(self, logits: Array, bias: Array) -> None:
        tensor_view(logits).add_(tensor_view(bias))

    def sum_rows(self, gradient: Array) -> Array:
        total = np.empty(gradient.shape[1], np.float64 if self.dtype == np.float64 else np.float32)
        out = tensor_view(total)
        torch.sum(tensor_view(gradient), dim=0, dtype=out.dtype, out=out)
        return total


class ThreadedLayer(PyTorchLayer):
    """A layer on NumPy's products, each of one slice of classes and on one thread.

    OpenBLAS's own threads would ignore `torch.set_num_threads`, and would then spin for a tenth of
    a second on the cores that the rest of the model needs.
    """

    operand = Layer.operand

    def over_slices(self, function: Callable[[slice], Any], slices: list[slice]) -> Any:
        count = min(torch.get_num_threads(), len(slices))

        @np.errstate(all="ignore")
        def share(thread: int) -> Any:
            return sum_in_place(map(function, slices[thread::count]))

        with _unthreaded_blas(), ThreadPoolExecutor(count) as helpers:
            others = helpers.map(share, range(1, count))
            return sum_in_place([share(0), *others])


def _can_start(threads: int) -> bool:
    """Whether this many new threads would run side by side."""
    # They inherit the caller's cores, of which OMP_PROC_BIND leaves it one.
    if (os.process_cpu_count() or 1) < threads:
        return False
    return threading.main_thread().is_alive()  # Executors take no work once it has ended.


def fastest_layer(rows: int, coef: Array, bias: Array | None, dtype: np.dtype) -> Layer:
    """The layer for this many rows. If `dtype` is bfloat16, so must coef and bias be."""
    threads = torch.get_num_threads()
    if (
        dtype != BFLOAT16_BITS
        and rows * coef.size >= _THREADED_PRODUCT
        and len(coef) >= _CLASSES_PER_THREAD * threads
        and _faster_blas() is not None
        and _can_start(threads)
    ):
        slices = class_slices(coef, dtype, threads)
        return ThreadedLayer(coef, bias, dtype, np.matmul, slices)
    needs_slices = coef.dtype != dtype or not coef.flags.forc
    return PyTorchLayer(
        coef, bias, dtype, _multiply, class_slices(coef, dtype) if needs_slices else None
    )
