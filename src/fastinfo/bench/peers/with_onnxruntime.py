"""ONNX Runtime: each formula is traced into a graph, with its session and binding made ahead."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from fastinfo.bench.cases import FUNCTION_SETS
from fastinfo.bench.peers.base import Array, Call, Recipe
from fastinfo.bench.peers.formulas import ArrayLibrary

_OPSET = helper.make_opsetid("", 18)
_IR_VERSION = 8  # the one that goes with the opset; the default may be too new for the runtime


class _Graph:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.nodes: list[Any] = []

    def add(self, operator: str, inputs: Sequence[Any], **attributes: Any) -> _Value:
        names = [self._as_value(value).name for value in inputs]
        output = _Value(self, f"value{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [output.name], **attributes))
        return output

    def _as_value(self, value: Any) -> _Value:
        if isinstance(value, _Value):
            return value
        # A list is a list of axes; anything else is a number to compute with.
        constant = np.array(value, np.int64 if isinstance(value, list) else self.dtype)
        return self.add("Constant", [], value=numpy_helper.from_array(constant))


class _Value:
    """Stands for an array, and records what is done to it. Only inputs know their shape."""

    def __init__(self, graph: _Graph, name: str, shape: tuple[int, ...] | None = None) -> None:
        self.graph, self.name, self.shape = graph, name, shape

    def apply(self, operator: str, *others: Any, **attributes: Any) -> _Value:
        return self.graph.add(operator, [self, *others], **attributes)

    def __add__(self, other: Any) -> _Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> _Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> _Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> _Value:
        return self.apply("Div", other)

    def __neg__(self) -> _Value:
        return self.apply("Neg")

    __rmul__ = __mul__

    def sum(self, axis: int, keepdims: bool = False) -> _Value:
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> _Value:
        return self.apply("ReduceMax", [axis], keepdims=int(keepdims))

    def mean(self) -> _Value:
        return self.apply("ReduceMean", keepdims=0)

    def argmax(self, axis: int) -> _Value:
        return self.apply("ArgMax", axis=axis, keepdims=0)

    def squeeze(self, axis: int) -> _Value:
        return self.apply("Squeeze", [axis])


class OnnxRuntime(ArrayLibrary):
    version = onnxruntime.__version__
    xp = SimpleNamespace(
        exp=lambda x, out=None: x.apply("Exp"), log=lambda x, out=None: x.apply("Log")
    )
    only = (
        *FUNCTION_SETS["core"],
        *("softmax_and_logsumexp", "sigmoid", "surprisal", "soft_cross_entropy", "squared_error"),
        *("gaussian_nll", "distillation_loss", "js_divergence", "cross_entropy_from_probs"),
        *("js_from_logits", "perplexity", "token_stats"),
    )

    def prepare(self, recipe: Recipe, arrays: Sequence[np.ndarray], options: dict) -> Call:
        feed = {f"input{i}": np.asarray(array, order="C") for i, array in enumerate(arrays)}
        graph = _Graph(arrays[0].dtype)
        results = recipe(*(_Value(graph, name, a.shape) for name, a in feed.items()), **options)
        names = [value.name for value in (results if isinstance(results, tuple) else [results])]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        model = helper.make_model(
            helper.make_graph(graph.nodes, "recipe", inputs, outputs),
            opset_imports=[_OPSET],
            ir_version=_IR_VERSION,
        )
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self.threads
        settings.log_severity_level = 3  # errors only
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), settings, providers=["CPUExecutionProvider"]
        )
        # With a binding, the inputs are wrapped once, and the first run's outputs are reused.
        binding = session.io_binding()
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        for name in names:
            binding.bind_output(name)

        def call() -> Any:
            session.run_with_iobinding(binding)
            return binding

        return call

    def results(self, returned: Any) -> list[np.ndarray]:
        return returned.copy_outputs_to_cpu()

    def softmax(self, x: Array, axis: int = -1) -> Array:
        return x.apply("Softmax", axis=axis)

    def log_softmax(self, x: Array, axis: int = -1) -> Array:
        return x.apply("LogSoftmax", axis=axis)

    def logsumexp(self, x: Array, axis: int = -1) -> Array:
        return x.apply("ReduceLogSumExp", [axis], keepdims=0)

    def logsumexp_via_exp(self, x: Array, axis: int = -1) -> Array:
        return self._logsumexp_by_hand(x, axis)

    def sigmoid(self, x: Array) -> Array:
        return x.apply("Sigmoid")

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        return x.apply("GatherElements", labels.apply("Unsqueeze", [axis]), axis=axis).squeeze(axis)

    def minus_one_hot(self, scratch: Array, labels: Array, axis: int) -> Array:
        index = labels.apply("Unsqueeze", [axis])
        lowered = scratch.apply("GatherElements", index, axis=axis) - 1
        return scratch.apply("ScatterElements", index, lowered, axis=axis)

    def expectation(self, p: Array, scratch: Array, axis: int) -> Array:
        # A floor is much faster here than Where. It removes -inf, but not the NaN of 0/0.
        return (p * scratch.apply("Max", -1e30)).sum(axis)
