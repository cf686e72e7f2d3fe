"""The table of public functions. A row here puts a function through all the generic tests."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import pytest
from numpy.lib.array_utils import normalize_axis_tuple
from oracle import NEGLIGIBLE_DIVERGENCE, RTOL, assert_close, call, expect, on_each_isa


class Draw:
    """Random arguments for one call on arrays of `shape`, with classes along `axis`."""

    def __init__(self, shape, axis=-1, dtype=np.float64, seed=0):
        self.shape, self.axis, self.dtype = shape, axis, np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        every_axis = range(len(shape))
        self.axes = normalize_axis_tuple(every_axis if axis is None else axis, len(shape))
        self.row_axes = [a for a in every_axis if a not in self.axes]
        self.rows = tuple(shape[a] for a in self.row_axes)
        self.classes = math.prod(shape[a] for a in self.axes)

    def cast(self, values):
        return np.asarray(abs(values) if self.dtype.kind in "ub" else values).astype(self.dtype)

    def sparse(self, shape):
        """Values in [0, 2), a fifth of them 0."""
        return np.asarray(2 * self.rng.random(shape) * (self.rng.random(shape) < 0.8))

    def logits(self):
        return self.cast(3 * self.rng.standard_normal(self.shape))

    def counts(self):
        return self.cast(self.sparse(self.shape) ** 6)

    def positive(self):
        return self.cast(1 + self.sparse(self.shape) ** 6)

    def fractions(self):
        values = self.cast(np.minimum(self.sparse(self.shape), 1))
        # Integers over one class would be refused, as the labels of a binary problem.
        return values.astype(float) if self.classes == 1 and self.dtype.kind in "iub" else values

    def labels(self):
        return np.asarray(self.rng.integers(self.classes, size=self.rows))

    def some_labels(self):
        return np.where(self.rng.random(self.rows) < 0.8, self.labels(), -100)

    def few_classes(self):
        return min(self.classes, 3)

    def mask(self):
        return np.asarray(self.rng.random(self.shape) < 0.8)

    def class_weights(self):
        return self.sparse(self.classes)

    def row_weights(self):
        return self.sparse(self.rows)

    def element_weights(self):
        return self.sparse(self.shape)

    def last_axis_weights(self):
        return self.sparse(self.shape[-1:])

    def member_axis(self):
        return self.row_axes[0]

    def table(self):
        return self.cast(self.sparse((min(math.prod(self.rows), 9), self.classes)) ** 6)

    def positive_table(self):
        return self.cast(1 + self.sparse((5, self.classes)) ** 6)

    def features(self):
        return self.cast(self.rng.standard_normal((*self.rows, 4)))

    def coef(self):
        return self.cast(self.rng.standard_normal((self.classes, 4)))

    def bias(self):
        return self.cast(self.rng.standard_normal(self.classes))


class Result(Enum):
    FULL = auto()  # of the input's size and dtype
    ROW = auto()  # at least float32
    TOTAL = auto()  # np.float64
    INDEX = auto()
    OTHER = auto()  # floats, whose dtype the function's own tests check


class Axis(Enum):
    ANY = auto()  # an int, a tuple or None
    ONE = auto()
    NONE = auto()


FULL, ROW, TOTAL, INDEX, OTHER = Result


@dataclass(frozen=True)
class Case:
    """One way to call a public function. Inputs, and options that are arrays, are Draw methods."""

    id: str  # the function's name, then optionally "-" and the variant's
    inputs: tuple
    results: tuple
    options: dict = field(default_factory=dict)
    axis: Axis = Axis.ANY
    min_dims: int = 1
    cancelling: tuple = ()  # which results are differences of larger terms by definition

    @property
    def name(self):
        return self.id.partition("-")[0]

    def accepts(self, shape, axis):
        one_axis = isinstance(axis, int)
        return len(shape) >= self.min_dims and (one_axis or self.axis is Axis.ANY)

    def arguments(self, draw):
        def made(value):  # by name, so that a subclass of Draw can stand in
            return getattr(draw, value.__name__)() if callable(value) else value

        options = {k: made(v) for k, v in self.options.items()}
        if self.axis is not Axis.NONE:
            options["axis"] = draw.axis
        return [made(value) for value in self.inputs], options

    def out_option(self, make):
        """What to pass as `out`, where `make()` gives one array of the input's size."""
        return (make(), make()) if self.name.endswith("_grad_hess") else make()

    def assert_right(self, results, wanted, dtype):
        """Compare values and dtypes, for inputs of `dtype`."""
        stored = np.dtype(dtype).name if np.dtype(dtype).name in RTOL else "float64"
        computed = "float64" if stored == "float64" else "float32"
        dtypes = {FULL: stored, ROW: computed, TOTAL: "float64", INDEX: "int64"}
        parts = zip(results, wanted, self.results, strict=True)
        for number, (got, want, kind) in enumerate(parts):
            assert isinstance(got, np.ndarray if np.ndim(want) else np.generic)
            assert got.dtype.name == dtypes.get(kind, got.dtype.name)
            rtol = max(RTOL[computed], RTOL.get(got.dtype.name, 0))
            scale = NEGLIGIBLE_DIVERGENCE if kind is ROW else 0.0
            if number in self.cancelling and want.size:
                scale = np.max(abs(want), initial=1 / want.size, where=np.isfinite(want))
                scale *= RTOL[computed] / rtol
            assert_close(got, want, rtol, scale)

    def check(self, draw, disguise=lambda array: array):
        """Compare with the reference, passing each array through `disguise` first."""
        args, options = self.arguments(draw)
        if INDEX in self.results and draw.classes == 0:  # there is no class to choose
            with pytest.raises(ValueError, match=r"classes|at least 1"):
                call(self.name, *args, **options)
            return
        wanted = expect(self.name, *args, **options)
        args, options = map_arrays(disguise, args, options)
        on_each_isa(
            lambda: self.assert_right(call(self.name, *args, **options), wanted, draw.dtype)
        )


def map_arrays(change, args, options):
    def changed(value):
        return change(value) if isinstance(value, np.ndarray) else value

    return [changed(arg) for arg in args], {k: changed(v) for k, v in options.items()}


def losses(id, inputs, unreduced, options=(), *, cancelling=(1,), **traits):
    """The cases of a loss and of its `_and_grad` twin."""
    options = dict(options)
    loss = unreduced if options.get("reduction") == "none" else TOTAL
    name, dash, variant = id.partition("-")
    twin = f"{name}_and_grad{dash}{variant}"
    return [
        Case(id, inputs, (loss,), options, cancelling=cancelling, **traits),
        Case(twin, inputs, (loss, FULL), options, cancelling=cancelling, **traits),
    ]


LOGITS, TWO_LOGITS = (Draw.logits,), (Draw.logits, Draw.logits)
LABELLED, SOFT = (Draw.logits, Draw.some_labels), (Draw.logits, Draw.fractions)
COUNTS, TWO_COUNTS = (Draw.counts,), (Draw.counts, Draw.positive)
LINEAR = (Draw.features, Draw.coef, Draw.labels)
ONE, NO_AXIS = {"axis": Axis.ONE}, {"axis": Axis.NONE}

UNREDUCED = {"reduction": "none"}
MASKED = {"where": Draw.mask, "temperature": 0.7}
SMOOTHED = {"base": 2, "pseudocount": 0.5, "keepdims": True}
TEMPERED = {"base": 10, "temperature": 2.5, "keepdims": True}
BY_ROW, BY_ELEMENT = {"sample_weight": Draw.row_weights}, {"sample_weight": Draw.element_weights}
BY_CLASS = BY_ROW | {"weight": Draw.class_weights}
EVERYTHING = BY_CLASS | {"label_smoothing": 0.1, "temperature": 1.7}
BINARY_WEIGHTS = BY_ELEMENT | {"pos_weight": Draw.last_axis_weights}
PRIOR = EVERYTHING | {"bias": Draw.bias, "l2": 0.01}
HESSIAN = {"hess_scale": 2.0}

CASES = [
    Case("softmax", LOGITS, (FULL,)),
    Case("softmax-masked", LOGITS, (FULL,), MASKED),
    Case("log_softmax", LOGITS, (FULL,)),
    Case("log_softmax-masked", LOGITS, (FULL,), MASKED),
    Case("logsumexp", LOGITS, (ROW,), cancelling=(0,)),
    Case("logsumexp-masked", LOGITS, (ROW,), {"where": Draw.mask}, cancelling=(0,)),
    Case("softmax_and_logsumexp", LOGITS, (FULL, ROW), {"keepdims": True}, cancelling=(1,)),
    Case("sigmoid", LOGITS, (FULL,), **NO_AXIS),
    Case("log_sigmoid", LOGITS, (FULL,), **NO_AXIS),
    Case("surprisal", COUNTS, (FULL,), {"base": 2}, **NO_AXIS),
    *losses("cross_entropy", LABELLED, ROW, cancelling=(), **ONE),
    *losses("cross_entropy-rows", LABELLED, ROW, BY_CLASS | UNREDUCED, cancelling=(), **ONE),
    *losses("cross_entropy-smoothed", LABELLED, ROW, {"label_smoothing": 0.2}, **ONE),
    *losses("cross_entropy-everything", LABELLED, ROW, EVERYTHING, **ONE),
    *losses("cross_entropy-soft", SOFT, ROW, UNREDUCED),
    *losses("cross_entropy-soft_everything", SOFT, ROW, EVERYTHING, **ONE),
    *losses("distillation_loss", TWO_LOGITS, ROW, UNREDUCED),
    *losses("distillation_loss-weighted", TWO_LOGITS, ROW, BY_ROW | {"temperature": 3.0}),
    *losses("binary_cross_entropy", SOFT, FULL, UNREDUCED, **NO_AXIS),
    *losses("binary_cross_entropy-weighted", SOFT, FULL, BINARY_WEIGHTS, **NO_AXIS),
    *losses("squared_error", TWO_LOGITS, FULL, BY_ELEMENT | UNREDUCED, cancelling=(), **NO_AXIS),
    *losses("squared_error-sum", TWO_LOGITS, FULL, {"reduction": "sum"}, cancelling=(), **NO_AXIS),
    *losses("gaussian_nll", TWO_LOGITS, FULL, UNREDUCED, cancelling=(), **NO_AXIS),
    *losses("gaussian_nll-weighted", (*TWO_LOGITS, Draw.positive), FULL, BY_ELEMENT, **NO_AXIS),
    Case("cross_entropy_grad_hess", LABELLED, (FULL, FULL), BY_ROW | HESSIAN, **ONE),
    Case("cross_entropy_grad_hess-soft", SOFT, (FULL, FULL), cancelling=(0,)),
    Case(
        "binary_cross_entropy_grad_hess",
        SOFT,
        (FULL, FULL),
        BINARY_WEIGHTS | HESSIAN,
        cancelling=(0,),
        **NO_AXIS,
    ),
    Case("entropy", COUNTS, (ROW,)),
    Case("entropy-smoothed", COUNTS, (ROW,), SMOOTHED),
    Case("kl_divergence", TWO_COUNTS, (ROW,)),
    Case("kl_divergence-smoothed", COUNTS * 2, (ROW,), SMOOTHED),
    Case("js_divergence", COUNTS * 2, (ROW,)),
    Case("js_divergence-smoothed", TWO_COUNTS, (ROW,), SMOOTHED),
    Case("cross_entropy_from_probs", TWO_COUNTS, (ROW,)),
    Case("cross_entropy_from_probs-smoothed", COUNTS * 2, (ROW,), SMOOTHED),
    Case("entropy_from_logits", LOGITS, (ROW,)),
    Case("entropy_from_logits-tempered", LOGITS, (ROW,), TEMPERED),
    Case("kl_from_logits", TWO_LOGITS, (ROW,)),
    Case("kl_from_logits-tempered", TWO_LOGITS, (ROW,), TEMPERED),
    Case("js_from_logits", TWO_LOGITS, (ROW,)),
    Case("js_from_logits-tempered", TWO_LOGITS, (ROW,), TEMPERED),
    Case("js_from_logits-uneven", TWO_LOGITS, (ROW,), {"beta": 0.1}),
    Case("perplexity", LABELLED, (TOTAL,), **ONE),
    Case("token_stats", LABELLED, (ROW, ROW, INDEX), **ONE),
    Case(
        "token_stats-reference",
        LABELLED,
        (ROW, ROW, INDEX, ROW),
        {"reference": Draw.logits, "base": 2, "temperature": 0.7},
        **ONE,
    ),
    Case("top_k", LOGITS, (INDEX, ROW), {"k": Draw.few_classes, "temperature": 0.7}, **ONE),
    Case("mutual_information", COUNTS, (ROW,), min_dims=2, **NO_AXIS),
    Case("mutual_information-smoothed", COUNTS, (ROW,), SMOOTHED, min_dims=2, **NO_AXIS),
    Case(
        "ensemble_uncertainty",
        LOGITS,
        (ROW, ROW, ROW),
        {"member_axis": Draw.member_axis, "base": 2},
        min_dims=2,
        **ONE,
    ),
    Case("pairwise_kl", (Draw.table, Draw.positive_table), (ROW,), **NO_AXIS),
    Case("pairwise_js", (Draw.table,), (ROW,), {"base": 2, "pseudocount": 0.5}, **NO_AXIS),
    Case("linear_cross_entropy", LINEAR, (TOTAL,), min_dims=2, cancelling=(0,), **NO_AXIS),
    Case(
        "linear_cross_entropy_and_grad",
        LINEAR,
        (TOTAL, OTHER, OTHER, OTHER),
        PRIOR,
        min_dims=2,
        cancelling=(0, 1, 2, 3),
        **NO_AXIS,
    ),
]

# `sample` refuses the broken rows that tests of conventions give to each of CASES.
SAMPLE = Case("sample", LOGITS, (INDEX,), {"top_k": 20, "min_p": 0.001, "rng": 0}, **ONE)
ALL_CASES = [*CASES, SAMPLE]

# These cut up their matrices in ways of their own, which their own test files cover.
MATRIX_CASES = [case for case in CASES if case.name.startswith(("linear", "pairwise"))]
KERNEL_CASES = [case for case in ALL_CASES if case not in MATRIX_CASES]
OUT_CASES = [case for case in CASES if FULL in case.results]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.id)
