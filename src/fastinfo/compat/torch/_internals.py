"""Everything that fastinfo takes from PyTorch beyond its documented Python interface.

A release of PyTorch may drop or rename any of these. Each one that cannot be found is None and is
listed in `MISSING`, and then every call is handed to PyTorch.
"""

import ctypes
import operator
import sys
from typing import Any

import torch

MISSING: list[str] = []


def _find(path: str) -> Any:
    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        MISSING.append(f"torch.{path}")
        return None


def _address_of(symbol: str) -> int | None:
    """The address of a function in PyTorch's stable C interface."""
    try:
        # Only Windows does not look for a symbol in a library's dependencies.
        library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
        return ctypes.cast(getattr(library, symbol), ctypes.c_void_p).value
    except AttributeError, OSError:
        MISSING.append(symbol)
        return None


dlpack_table = _find("Tensor.__dlpack_c_exchange_api__")
parallel_for = _address_of("torch_parallel_for")
count_dispatch_modes = _find("_C._len_torch_dispatch_stack")
in_func_transform = _find("_C._are_functorch_transforms_active")
graph_is_retained = _find("_C._autograd._get_current_graph_task_keep_graph")
make_wrapper_subclass = _find("Tensor._make_wrapper_subclass")
# Unlike torch.compiler.disable, this does not import the compiler, which takes seconds.
hide_from_compiler = _find("_disable_dynamo")
# The bridge reads this level afresh at each call. It is negative outside forward mode.
FORWARD_MODE_LEVEL = "_current_level"
_find(f"autograd.forward_ad.{FORWARD_MODE_LEVEL}")
_find("autograd.Function._backward_cls")
_find("Tensor._version")


class EditWatch:
    """Notices an in-place edit of a saved tensor where hooks turn PyTorch's own check off."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.version, self.alias = tensor._version, tensor.detach()
        if tensor.untyped_storage().nbytes() > 1 << 16:  # Less is not worth the time to let go.
            self.alias.data = tensor.new_empty(0)  # It still counts edits, but holds no memory.

    def check(self, saved: torch.Tensor) -> None:
        """Raise unless the tensor is unedited, or the hooks have given back an unedited copy."""
        if self.alias._version > self.version and saved._version > self.version:
            raise RuntimeError(
                "logits that are needed for the gradient have been modified by an inplace "
                "operation: edit a clone of them instead"
            )


def direct_apply(node: Any) -> Any:
    """`node.apply` without the Python layers round a Function's forward and backward.

    They cost a sixth of a small call, and serve torch.func, whose tensors never get this far.
    """
    if MISSING:
        return node.apply
    node._backward_cls.apply = node.backward
    # Compiled autograd would try to read the source of `backward`.
    node.backward = staticmethod(hide_from_compiler(node.backward))
    return super(torch.autograd.Function, node).apply
