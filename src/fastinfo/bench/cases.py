"""The table of what is timed: functions, shapes, and the cases that they combine into."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

DTYPES = ("float32", "float64", "float16", "bfloat16")
LAYOUTS = ("contiguous", "sliced", "strided", "fortran")
_PAIRWISE_PATTERNS = ("clustered", "equal-rows", "empty-rows", "heavy-row")
PATTERNS = (
    "plain",
    "masked-inf",
    "masked-1e9",
    "confident",
    "offset",
    "spread",
    "sparse",
    "near-equal",
    *_PAIRWISE_PATTERNS,
)
FILE_PATTERN = "file"  # the values come from the user's file
MOST_ELEMENTS = 1 << 27  # the float64 reference and the peers hold many copies of an input

# Shapes are written as on the command line: 16x21x4096@1 has its classes on axis 1.
SHAPE_SETS = {
    "grid": (
        *("100", "10x10"),  # tiny calls
        *("100000x2", "65536x3", "50000x4", "20000x10", "2000x97", "2048x128"),
        *("190x1003", "256x1024", "8x32768", "4x50257", "2x151936"),
        "1x2000003",  # one long row
        "300x50257",  # past the cache
        "8x21x4096@1",  # a middle axis
    ),
    "lengths": tuple(f"{200_000 // n}x{n}" for n in (2, 5, 10, 30, 100, 300, 1000, 5000, 50_000)),
    "brief": ("10x10", "20000x10", "190x1003", "64x50257"),
    "quick": ("10x10", "20000x10", "190x1003", "4x50257"),
}


@dataclass(frozen=True)
class Function:
    """One row of the benchmark."""

    name: str
    inputs: tuple[str, ...]  # attributes of inputs.Dataset, in the order of the arguments
    writes: int = 0  # how many input-sized arrays it returns
    form: Literal["rows", "elementwise", "tables", "pairwise", "ensemble", "linear"] = "rows"
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def public_name(self) -> str:
        return self.name.removeprefix("soft_")

    def fits(self, shape: tuple[int, ...], axis: int) -> bool:
        """Whether the shape has as many dimensions, or classes, as the function needs."""
        if own := _OWN_SHAPES.get(self.form):
            return len(shape) == len(own[0].split("x"))
        return shape[axis] >= self.options.get("k", 1)

    def takes(self, pattern: str) -> bool:
        """Whether a pattern of values says anything about this function."""
        if pattern in ("plain", FILE_PATTERN):
            return self.form != "linear" or pattern == "plain"
        if pattern in _PAIRWISE_PATTERNS:
            return self.form == "pairwise"
        if pattern == "near-equal":
            return self.inputs in (_LOGIT_PAIR, _PROB_PAIR)
        if self.inputs[0] == "probs":
            return pattern in ("sparse", "confident") and self.form != "elementwise"
        if self.form == "elementwise":
            return pattern in ("offset", "spread")
        return self.form != "linear" and pattern != "sparse"


# These forms give their dimensions another meaning, so the shape sets do not apply to them.
_OWN_SHAPES = {
    "tables": ("1x10x10", "5000x4x4", "20x100x100", "1x2000x1500"),  # tables, rows, columns
    "pairwise": ("10x10", "500x16", "200x128", "100x2000"),  # distributions a side, classes
    "ensemble": ("5x2x10", "5x4000x10", "8x32x1003", "4x16x50257"),  # members, rows, classes
    "linear": ("32x16x10", "2000x64x10", "512x256x8192"),  # rows, features, classes
}

_LOGITS = ("logits",)
_LABELLED = ("logits", "labels")
_SOFT = ("logits", "other_probs")
_BINARY = ("logits", "binary_labels")
_LOGIT_PAIR = ("logits", "other_logits")
_PROB_PAIR = ("probs", "other_probs")
_LINEAR = ("features", "coef", "linear_labels")

_CORE = (
    Function("softmax", _LOGITS, 1),
    Function("log_softmax", _LOGITS, 1),
    Function("logsumexp", _LOGITS),
    Function("cross_entropy", _LABELLED),
    Function("cross_entropy_and_grad", _LABELLED, 1),
    Function("entropy", ("probs",)),
    Function("kl_divergence", _PROB_PAIR),
    Function("entropy_from_logits", _LOGITS),
    Function("kl_from_logits", _LOGIT_PAIR),
)
_EXTRA = (
    Function("softmax_and_logsumexp", _LOGITS, 1),
    Function("sigmoid", _LOGITS, 1, "elementwise"),
    Function("log_sigmoid", _LOGITS, 1, "elementwise"),
    Function("surprisal", ("probs",), 1, "elementwise"),
    Function("soft_cross_entropy", _SOFT),
    Function("soft_cross_entropy_and_grad", _SOFT, 1),
    Function("cross_entropy_grad_hess", _LABELLED, 2),
    Function("binary_cross_entropy", _BINARY, 0, "elementwise"),
    Function("binary_cross_entropy_and_grad", _BINARY, 1, "elementwise"),
    Function("binary_cross_entropy_grad_hess", _BINARY, 2, "elementwise"),
    Function("squared_error", _LOGIT_PAIR, 0, "elementwise"),
    Function("squared_error_and_grad", _LOGIT_PAIR, 1, "elementwise"),
    Function("gaussian_nll", (*_LOGIT_PAIR, "variances"), 0, "elementwise"),
    Function("gaussian_nll_and_grad", (*_LOGIT_PAIR, "variances"), 1, "elementwise"),
    Function("distillation_loss", _LOGIT_PAIR, options={"temperature": 2.0}),
    Function("distillation_loss_and_grad", _LOGIT_PAIR, 1, options={"temperature": 2.0}),
    Function("js_divergence", _PROB_PAIR),
    Function("cross_entropy_from_probs", _PROB_PAIR),
    Function("js_from_logits", _LOGIT_PAIR),
    Function("perplexity", _LABELLED),
    Function("token_stats", _LABELLED),
    Function("top_k", _LOGITS, options={"k": 5}),
    Function("mutual_information", ("probs",), form="tables"),
    Function("pairwise_kl", _PROB_PAIR, form="pairwise"),
    Function("pairwise_js", _PROB_PAIR, form="pairwise"),
    Function("ensemble_uncertainty", _LOGITS, form="ensemble"),
    Function("linear_cross_entropy", _LINEAR, form="linear"),
    Function("linear_cross_entropy_and_grad", _LINEAR, form="linear"),
)
FUNCTIONS = {function.name: function for function in _CORE + _EXTRA}
FUNCTION_SETS = {
    "core": tuple(function.name for function in _CORE),
    "extra": tuple(function.name for function in _EXTRA),
    "all": tuple(FUNCTIONS),
}


@dataclass(frozen=True)
class Data:
    """Describes the inputs of a case. A last axis is always written as -1."""

    shape: tuple[int, ...]
    axis: int = -1
    dtype: str = "float32"
    pattern: str = "plain"
    layout: str = "contiguous"

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape)) + (f"@{self.axis}" if self.axis != -1 else "")

    @property
    def variation(self) -> str:
        """How this differs from plain contiguous input; empty if it does not."""
        return " ".join(w for w in (self.pattern, self.layout) if w not in ("plain", "contiguous"))

    def __str__(self) -> str:
        return f"{self.shape_text} {self.dtype} {self.variation}".strip()


@dataclass(frozen=True)
class Case:
    """One function on one input. Without `arrays` of the user's, they are made from `data`."""

    function: Function
    data: Data
    arrays: tuple[np.ndarray, ...] = field(default=(), compare=False)

    @property
    def elements(self) -> int:
        """The number of terms that the function must compute."""
        shape = self.data.shape
        if self.function.form == "linear":
            return shape[0] * shape[2]
        if self.function.form == "pairwise":
            return math.prod(shape) * (len(self.arrays[1]) if self.arrays else shape[0])
        return math.prod(shape)

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that a user would pass."""
        axis = {"axis": self.data.axis} if self.data.axis != -1 else {}
        return {**self.function.options, **axis}

    def __str__(self) -> str:
        return f"{self.function.name} {self.data}"


def parse_shape(text: str, default_axis: int = -1) -> tuple[tuple[int, ...], int]:
    """Turn '16x21x4096@1' into ((16, 21, 4096), 1)."""
    lengths, at, axis_text = text.partition("@")
    try:
        shape = tuple(int(length) for length in lengths.split("x"))
        axis = int(axis_text) if at else default_axis
    except ValueError:
        raise ValueError(
            f"bad shape {text!r}: write it like 190x1003 or 8x21x4096@1, "
            f"or name a set ({', '.join(SHAPE_SETS)})"
        ) from None
    if min(shape) < 1:
        raise ValueError(f"bad shape {text!r}: every length must be at least 1")
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis {axis} is out of range for shape {lengths}")
    axis %= len(shape)
    return shape, -1 if axis == len(shape) - 1 else axis


def shapes_named(function_name: str, names: Sequence[str], axis: int = -1) -> set[tuple]:
    """The (shape, class axis) pairs that shapes and names of sets stand for in one function."""
    function = FUNCTIONS.get(function_name, Function(function_name, ()))
    return {_shape_for(function, text, axis) for text in _shapes_for(function, names)}


def expand(names: Iterable[str], sets: Mapping[str, Sequence[str]]) -> list[str]:
    """Replace the names of sets by their members, and drop repeats."""
    return list(dict.fromkeys(member for name in names for member in sets.get(name, [name])))


def build_cases(
    functions: Sequence[str] = ("core",),
    shapes: Sequence[str] = ("grid",),
    dtypes: Sequence[str] = ("float32", "float64"),
    patterns: Sequence[str] = ("plain",),
    layouts: Sequence[str] = ("contiguous",),
    axis: int = -1,
) -> list[Case]:
    """Every combination that makes sense, with the cases that share their inputs adjacent."""
    by_data: dict[Data, dict[str, Case]] = {}
    for name in expand(functions, FUNCTION_SETS):
        function = FUNCTIONS[name]
        for text, dtype, pattern, layout in itertools.product(
            _shapes_for(function, shapes), dtypes, patterns, layouts
        ):
            shape, class_axis = _shape_for(function, text, axis)
            if function.fits(shape, class_axis) and function.takes(pattern):
                data = Data(shape, class_axis, dtype, pattern, layout)
                by_data.setdefault(data, {})[name] = Case(function, data)
    return [case for cases in by_data.values() for case in cases.values()]


def _shape_for(function: Function, text: str, axis: int) -> tuple[tuple[int, ...], int]:
    shape, class_axis = parse_shape(text, axis)
    return shape, class_axis if function.form == "rows" else -1


def _shapes_for(function: Function, shapes: Sequence[str]) -> list[str]:
    own = _OWN_SHAPES.get(function.form)
    if own is None:
        return expand(shapes, SHAPE_SETS)
    return expand(shapes, {**dict.fromkeys(SHAPE_SETS, own), "quick": own[:2]})
