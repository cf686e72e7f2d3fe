from collections.abc import Callable, Sequence
from typing import Any

class Handle:
    name: str
    number: int

class _Kernels:
    def __getattr__(self, name: str) -> Handle: ...

kernels: _Kernels  # a handle for each kernel that is registered
runtime: object  # a capsule for other extension modules: see _native/engine/runtime.pxd
ELEMENTWISE: object  # an `axis` for kernels that treat every element alike
THREAD_CEILING: int

class borrowed_threads:
    def __init__(self, loop: int, threads: int) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

def cpu_features() -> dict[str, bool]: ...
def use_kernels(float_table: object, double_table: object) -> None: ...
def usable_cores() -> int: ...
def get_threads() -> int: ...
def set_threads(threads: int) -> None: ...
def release_memory() -> None: ...
def making_room(function: Callable[..., Any], *arguments: Any) -> Any: ...

# `names` is what errors call the inputs. Options with no comment are those of the public functions.
def run(
    kernel: Handle,
    inputs: tuple[Any, ...],
    axis: object,
    *,
    names: tuple[str, ...] = ...,
    out: Any = None,
    keepdims: bool = False,
    temperature: float = 1.0,
    base: float | None = None,
    pseudocount: float = 0.0,
    where: Any = None,
    beta: float = 0.5,
    labels: Any = None,  # one class for each row
    ignore_index: int = -100,
    row_weight: Any = None,  # not checked; a row of weight 0 or False is passed over
    row_inputs: tuple[Any, ...] | None = None,  # the kernel's own, each with a value a row
    row_out: tuple[Any, ...] | None = None,  # new, aligned arrays for the results per row
    scale: float = 1.0,  # Options.scale, together with the unit of `base`
    most_cancellation: float = 0.0,  # see Options in job.pxd
) -> Any: ...
def row_loss(
    kernel: Handle,
    logits: Any,
    target: Any,
    axis: object,
    reduction: str,
    *,
    names: tuple[str, str] = ...,
    sample_weight: Any = None,
    temperature: float = 1.0,
    out: Any = None,
    weight: Any = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    hess_scale: float = 1.0,
    checks_target: bool = False,  # refuse a soft target that cannot be what was meant
    divisor: float | None = None,  # of the mean, in place of the total weight
    loss_out: Any = None,  # a new, aligned array for the unreduced loss
) -> Any: ...
def pointwise_loss(
    kernel: Handle,
    inputs: tuple[Any, ...],
    reduction: str,
    *,
    names: tuple[str, ...] = ...,
    sample_weight: Any = None,
    out: Any = None,
    pos_weight: Any = None,
    hess_scale: float = 1.0,
    target_range: tuple[float, float] | None = None,  # for a kernel that checks its target
    kernel_checks_third: bool = False,  # it refuses a third input that is not positive
    divisor: float | None = None,
    loss_out: Any = None,
) -> Any: ...
def mean_divisor(
    shape: Sequence[int],
    labels: Any = None,
    *,
    axis: object = -1,
    weight: Any = None,
    sample_weight: Any = None,
    ignore_index: int = -100,
) -> float: ...
def run_on_stack(
    kernel: Handle,
    values: Any,
    line_axis: int,
    axis: int,
    *,
    names: tuple[str] = ...,
    keepdims: bool = False,
    base: float | None = None,
    pseudocount: float = 0.0,
) -> Any: ...
def run_pairwise(
    kernel: Handle,
    single_pair: Handle,
    p: Any,
    q: Any,
    *,
    base: float | None = None,
    pseudocount: float = 0.0,
    by_product: Callable[..., None] | None = None,
) -> Any: ...
def run_top_k(logits: Any, k: int, axis: int, *, temperature: float) -> tuple[Any, Any]: ...
def run_sample(
    logits: Any,
    axis: int,
    *,
    temperature: float,
    top_k: int | None,
    top_p: float | None,
    min_p: float | None,
    rng: Any,
) -> Any: ...
def linear_operands(
    features: Any, coef: Any, bias: Any, target: Any, ignore_index: int
) -> tuple[Any, Any, Any, Any, Any, Any, float]: ...
