"""fastinfo.compat.torch beside PyTorch: values, gradients, dtypes, errors and the route taken."""

import inspect
import itertools
import math
import warnings

import pytest
import torch
from torch.nn import functional

from fastinfo import _dispatch
from fastinfo.compat import torch as drop_in

pytestmark = pytest.mark.filterwarnings("ignore:reduction. 'mean'")

TOLERANCES = {torch.float64: 1e-12, torch.float32: 4e-6, torch.float16: 2e-3, torch.bfloat16: 2e-2}
# Short rows, a middle axis, and rows long enough to be cut into pieces. None of them is small.
SHAPES = [(301, 5), (7, 33, 9), (3, 30_011)]
PYTORCH_KERNELS = (
    "softmax",
    "nll_loss",
    "cross_entropy",
    "kl_div",
    "xlogy",
    "sigmoid",
    "aten::mul",
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=_dispatch.supported_isas())
def each_isa(request):
    previous = _dispatch.current_isa()
    _dispatch.use_isa(request.param)
    yield
    _dispatch.use_isa(previous)


def calls(shape, dtype=torch.float32):
    """Yield (function name, tensor arguments, options) for each form of each function."""
    x, other = (3 * torch.randn(2, *shape)).to(dtype)
    p, log_q = other.softmax(1), x.log_softmax(1)
    p = p.clamp(min=1e-4)
    labels = torch.randint(shape[1], (shape[0], *shape[2:]))
    weight, last = torch.rand(shape[1]).to(dtype), 2 * torch.rand(shape[-1]).to(dtype)
    yield "softmax", (x,), {"dim": 1}
    yield "log_softmax", (x,), {"dim": 1}
    for reduction in ("mean", "sum", "none"):
        plain = {"reduction": reduction}
        smoothed = {"weight": weight, "label_smoothing": 0.1, **plain}
        yield "cross_entropy", (x, labels), plain
        yield "cross_entropy", (x, labels), {"ignore_index": int(labels.max()), **smoothed}
        yield "cross_entropy", (x, p), smoothed
        yield "binary_cross_entropy_with_logits", (x, other.sigmoid()), plain
        weights = {"weight": last, "pos_weight": last.flip(0), **plain}
        yield "binary_cross_entropy_with_logits", (x, other.sigmoid()), weights
        yield "kl_div", (log_q, p), plain
    yield "kl_div", (log_q, p.log()), {"reduction": "batchmean", "log_target": True}
    yield "kl_div", (log_q, p[0]), {"reduction": "mean"}


def widen(value):
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def differentiate(function, arguments, options, leaves=1):
    """Return the result, then the first arguments' gradients under an uneven upstream gradient."""
    arguments = [argument.detach() for argument in arguments]
    wanted = [each.requires_grad_() for each in arguments[:leaves] if each.is_floating_point()]
    result = function(*arguments, **options)
    upstream = (torch.arange(result.numel()) % 7 - 1.5).reshape(result.shape).to(result.dtype)
    return result, *torch.autograd.grad(result, wanted, upstream)


def assert_matches_pytorch(name, arguments, options, leaves=1, tolerance=None):
    """Require PyTorch's dtypes, and its float64 values to within rounding of the largest."""
    peer = getattr(functional, name)
    ours = differentiate(getattr(drop_in, name), arguments, options, leaves)
    theirs = differentiate(peer, arguments, options, leaves)
    wide_options = {key: widen(value) for key, value in options.items()}
    exact = differentiate(peer, map(widen, arguments), wide_options, leaves)
    for got, typed, expected in zip(ours, theirs, exact, strict=True):
        assert got.dtype == typed.dtype
        relative = tolerance or TOLERANCES[got.dtype]
        limits = torch.finfo(got.dtype)
        absolute = relative * expected.detach().abs().max().item() + limits.tiny * limits.eps
        torch.testing.assert_close(
            got, expected.to(got.dtype), rtol=relative, atol=absolute,
            msg=lambda text: f"{name} {list(options)}: {text}",
        )  # fmt: skip


def operations(function, *arguments):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(*arguments)
    return {event.name for event in profile.events() if event.name.startswith("aten::")}


def pytorch_kernels_in(function, *arguments):
    names = operations(function, *arguments)
    return {name for name in names if any(word in name for word in PYTORCH_KERNELS)}


@pytest.mark.parametrize(
    "name",
    [name for name in drop_in.__all__ if hasattr(functional, name) or hasattr(torch.nn, name)],
)
def test_signature_is_pytorchs(name):
    peer = getattr(functional if name.islower() else torch.nn, name)
    ours, theirs = (
        [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
        for function in (getattr(drop_in, name), peer)
    )
    assert ours == theirs


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_values_and_gradients(shape, dtype, each_isa):
    for call in calls(shape, dtype):
        assert_matches_pytorch(*call)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_every_dtype_with_gradients_for_targets(dtype):
    for call in calls((37, 6, 5), dtype):
        assert_matches_pytorch(*call, leaves=2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_ordinary_input_runs_no_pytorch_kernel_forward_or_backward(dtype):
    cases = list(calls(SHAPES[0], dtype))

    def run_all(module):
        for name, arguments, options in cases:
            function, leaf = getattr(module, name), arguments[0].detach().requires_grad_()
            result = function(leaf, *arguments[1:], **options)
            result.backward(torch.full_like(result, 3))
            function(*arguments, **options)

    assert pytorch_kernels_in(run_all, drop_in) == set()
    assert "aten::_softmax_backward_data" in pytorch_kernels_in(run_all, functional)


def test_input_is_neither_copied_nor_changed():
    x = torch.randn(400, 9, 50).bfloat16()[:, :-1].transpose(0, 2).requires_grad_()
    before, labels = x.detach().clone(), torch.randint(8, (50, 400))
    found = operations(lambda: torch.autograd.grad(drop_in.softmax(x, 1), x, before))
    assert not found & {"aten::copy_", "aten::clone", "aten::_to_copy"}
    drop_in.cross_entropy(x, labels).backward()
    assert torch.equal(x, before)
    assert x.untyped_storage().resizable()


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
        lambda x: x.repeat_interleave(2, -1)[..., ::2],
        lambda x: x[:1].expand(x.shape),
    ],
    ids=["transposed", "stepped", "expanded"],
)
def test_layouts(rearrange):
    for name, arguments, options in calls((7, 33, 9)):
        arguments = [rearrange(argument) for argument in arguments]
        assert_matches_pytorch(name, arguments, options)
        if "softmax" in name:
            assert getattr(drop_in, name)(*arguments, **options).is_contiguous()


X, P, LABELS = (
    torch.linspace(-3, 4, 12).view(3, 4),
    torch.full((3, 4), 0.25),
    torch.tensor([0, 3, 1]),
)
BCE = "binary_cross_entropy_with_logits"


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("softmax", (X,), {"dim": 0, "dtype": torch.float64}),
        ("log_softmax", (X[0, 0],), {"dim": 0}),
        ("cross_entropy", (X[0], LABELS[1]), {"reduction": "none"}),
        ("cross_entropy", (X[0], P[0]), {}),
        ("cross_entropy", (X, LABELS.byte()), {}),
        ("cross_entropy", (X, P.double()), {"reduction": "none"}),
        ("cross_entropy", (X, P), {"weight": P[0].double()}),
        ("cross_entropy", (X, LABELS), {"weight": X[0]}),
        (BCE, (X[0, 0], P[0, 0]), {}),
        (BCE, (X.double(), P), {"reduction": "none"}),
        (BCE, (X.bfloat16(), P), {"reduction": "none"}),
        (BCE, (X, P), {"weight": X > 0, "pos_weight": torch.tensor([3])}),
        (BCE, (X, P), {"weight": X}),
        ("kl_div", (X[0, 0], P[0, 0]), {"reduction": "batchmean"}),
        ("kl_div", (X[0], P), {"reduction": "batchmean"}),
        ("kl_div", (X[0], P), {"reduction": "mean"}),
        ("kl_div", (X, P[0, 0].double()), {"reduction": "none"}),
        ("kl_div", (P, X), {"reduction": "none", "log_target": True}),
        ("kl_div", (torch.complex(P, X).conj().imag, P), {"reduction": "sum"}),
    ],
)
def test_unusual_calls(name, arguments, options):
    coarsest = max(TOLERANCES.get(argument.dtype, 0) for argument in arguments)
    assert_matches_pytorch(name, arguments, options, leaves=2, tolerance=coarsest)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("softmax", (X[:0], 1), {}),
        ("softmax", (LABELS, 0), {"dtype": torch.float32}),
        ("softmax", (X.to("meta"), 1), {}),
        ("softmax", (X,), {}),
        ("log_softmax", (X[None],), {}),
        ("log_softmax", (torch.tensor([math.inf, 1]), 0), {}),
        ("cross_entropy", (X[:0], LABELS[:0]), {}),
        ("cross_entropy", (X, torch.full((3,), -100)), {}),
        ("cross_entropy", (X, LABELS), {"size_average": False}),
        ("cross_entropy", (X, P), {"weight": P[0].clone().requires_grad_()}),
        ("kl_div", (X, P), {}),
        ("kl_div", (X, X), {"reduction": "none"}),
    ],
)
def test_edges_and_warnings_are_pytorchs(name, arguments, options):
    outcomes = []
    for module in (drop_in, functional):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = getattr(module, name)(*arguments, **options)
        outcomes.append((result, [warning.category for warning in caught]))
        assert "size_average" in options or all(each.filename == __file__ for each in caught)
    (ours, our_warnings), (theirs, their_warnings) = outcomes
    torch.testing.assert_close(ours, theirs, equal_nan=True)
    assert (ours.requires_grad, our_warnings) == (theirs.requires_grad, their_warnings)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        *(("softmax", (X, dim), {}) for dim in (2, -3, 2**70, (0, 1), 1.0, True)),
        ("softmax", (LABELS, 0), {}),
        ("softmax", (X.cfloat(), 0), {}),
        ("softmax", (X.to_sparse(), 0), {}),
        ("log_softmax", (X.numpy(), 0), {}),
        *(
            ("cross_entropy", (X, target), {})
            for target in (
                LABELS + 1,
                LABELS - 1,
                LABELS[:2],
                LABELS.int(),
                P[:, 0],
                P[:1],
                P.long(),
            )
        ),
        *(
            ("cross_entropy", (X, LABELS), {key: value})
            for key, value in [
                ("weight", P[0, :3]),
                ("weight", P[0].double()),
                ("weight", P[0].clone().requires_grad_()),
                ("weight", [1, 1, 1, 1]),
                ("reduction", "batchmean"),
                ("label_smoothing", 1.5),
                ("ignore_index", 1.5),
            ]
        ),
        ("cross_entropy", (X, P), {"ignore_index": 0}),
        (BCE, (X, P[0, 0]), {}),
        (BCE, (X, P.long()), {}),
        (BCE, (X, P), {"weight": P.expand(2, 3, 4)}),
        (BCE, (X, P), {"pos_weight": X > 0}),
        (BCE, (X, P), {"pos_weight": 2.0}),
        ("kl_div", (X, P.long()), {}),
        ("kl_div", (X, P[:2]), {"reduction": "sum"}),
        ("kl_div", (X, P), {"reduction": "total"}),
    ],
)
def test_errors_are_pytorchs(name, arguments, options):
    with pytest.raises(Exception) as expected:
        getattr(functional, name)(*arguments, **options)
    with pytest.raises(expected.type):
        getattr(drop_in, name)(*arguments, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("rows", "classes"), [(1, 3), (5, 40), (2000, 3), (2, 50_000)])
def test_a_confident_row_keeps_its_digits_at_every_size(rows, classes, dtype, each_isa):
    x = torch.randn(rows, classes).to(dtype)
    x[-1], x[-1, -1] = 3, 48
    rest = (classes - 1) * math.exp(-45)  # 1 - p, and -log p, to 15 digits
    x.requires_grad_()
    tolerance = {"rel": TOLERANCES[dtype], "abs": 0}
    if dtype is torch.bfloat16:  # the other classes' log-probability, -45, is exact
        tolerance["rel"] *= 2
    loss = drop_in.cross_entropy(x, torch.full((rows,), classes - 1), reduction="none")[-1]
    log_p, p = (function(x, 1)[-1, -1] for function in (drop_in.log_softmax, drop_in.softmax))
    assert [loss.item(), -log_p.item()] == pytest.approx([rest, rest], **tolerance)
    slopes = [torch.autograd.grad(value, x)[0][-1, -1].item() for value in (-loss, log_p, p)]
    assert slopes == pytest.approx([rest] * 3, **tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_a_small_softmax_is_pytorchs_unless_any_one_value_is_confident(dtype):
    for function, position in itertools.product((drop_in.softmax, drop_in.log_softmax), range(15)):
        x = torch.rand(3, 5).to(dtype).requires_grad_()
        assert "Fastinfo" not in function(x, 1).grad_fn.name()
        x.detach().view(-1)[position] = 12
        assert "Fastinfo" in function(x, 1).grad_fn.name()


def test_masked_classes_and_ignored_rows_cost_nothing():
    x, p = torch.tensor([[0.0, 0.0, -math.inf]]), torch.tensor([[0.5, 0.5, 0.0]])
    log_p, total = p.log(), {"reduction": "sum"}
    spoilt, labels = torch.cat([x, x * math.nan]), torch.tensor([0, -100])
    for function, arguments, options, expected in [
        (drop_in.cross_entropy, (x, p), {}, math.log(2)),
        (drop_in.cross_entropy, (spoilt, labels), {}, math.log(2)),
        (drop_in.binary_cross_entropy_with_logits, (x, p), total, 2 * math.log(2)),
        (drop_in.kl_div, (log_p, p), total, 0),
        (drop_in.kl_div, (log_p, log_p), {"log_target": True, **total}, 0),
    ]:
        loss, gradient = differentiate(function, arguments, options)
        assert loss.item() == pytest.approx(expected, abs=1e-6)
        assert gradient.isfinite().all()
        assert gradient[-1, -1] == 0


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        (
            "CrossEntropyLoss",
            {"weight": P[0] + X[2], "ignore_index": 3, "label_smoothing": 0.2},
            LABELS,
        ),
        ("BCEWithLogitsLoss", {"weight": X[2], "pos_weight": P[0], "reduction": "sum"}, P),
        ("KLDivLoss", {"reduction": "batchmean", "log_target": True}, P.log()),
    ],
)
@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_modules(name, options, target):
    ours, theirs = (getattr(module, name)(**options) for module in (drop_in, torch.nn))
    assert isinstance(ours, type(theirs))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    loss = ours(X.clone().requires_grad_(), target)
    assert "Fastinfo" in loss.grad_fn.name()
    torch.testing.assert_close(loss, theirs(X, target))
    torch.testing.assert_close(torch.jit.script(ours)(X, target), loss)
