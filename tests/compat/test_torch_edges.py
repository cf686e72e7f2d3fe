"""fastinfo.compat.torch at the edges: masked classes, warnings, patching and other PyTorches."""

import math
import warnings

import pytest
import torch
from fresh_process import run_python
from torch.nn import functional
from torch.testing import assert_close

from fastinfo.compat import torch as drop_in

BCE = "binary_cross_entropy_with_logits"
STUDENT, TEACHER = [0.5, 0.0, -1.0], [1.0, -1.0, 0.25]
DISTILLATIONS = {
    "cross_entropy": lambda module, x, t: module.cross_entropy(x, module.softmax(t, -1)),
    "kl_div": lambda module, x, t: module.kl_div(
        module.log_softmax(x, -1), module.softmax(t, -1), reduction="batchmean"
    ),
    "log_target": lambda module, x, t: module.kl_div(
        module.log_softmax(x, -1), module.log_softmax(t, -1), reduction="none", log_target=True
    ).sum(),
}


@pytest.mark.parametrize("loss", DISTILLATIONS.values(), ids=DISTILLATIONS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "last", [(0, -math.inf), (-math.inf, -math.inf), (0, -92), (0, -800), ("lowest", "lowest")]
)
def test_a_vanishing_class_leaves_the_other_gradients_alone(loss, dtype, create_graph, last):
    def derivatives(module, student, teacher, dtype):
        leaves = [
            torch.tensor([row], dtype=dtype, requires_grad=True) for row in (student, teacher)
        ]
        found = torch.autograd.grad(16 * loss(module, *leaves), leaves, create_graph=create_graph)
        if create_graph:
            found += torch.autograd.grad(found[0][0, 0] + found[1][0, 1], leaves)
        return torch.cat(found).double()

    last = [torch.finfo(dtype).min if value == "lowest" else value for value in last]
    ours = derivatives(drop_in, [*STUDENT, last[0]], [*TEACHER, last[1]], dtype)

    expected = derivatives(
        functional, [*STUDENT, max(last[0], -60)], [*TEACHER, -200], torch.float64
    )
    assert_close(ours, expected, rtol=0, atol=200 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("pos_weight", [None, torch.tensor(3.0)])
def test_a_finite_binary_loss_has_finite_gradients(pos_weight, create_graph):
    x = torch.tensor([math.inf, -math.inf, math.nan, 0.5], requires_grad=True)
    target = torch.tensor([1, 0, 0.5, 0.25], requires_grad=True)
    weight = torch.tensor([1.0, 1, 0, 1])

    def gradients(module, kept):
        loss = getattr(module, BCE)(
            x[kept], target[kept], weight[kept], reduction="sum", pos_weight=pos_weight
        )
        return loss, *torch.autograd.grad(loss, (x, target), create_graph=create_graph)

    assert_close(gradients(drop_in, slice(None)), gradients(functional, slice(3, None)))


@pytest.mark.parametrize("name", ["cross_entropy", "kl_div", BCE])
def test_an_infinite_loss_keeps_its_infinite_slope(name):
    x, target = torch.tensor([[0, -math.inf]]), torch.full((1, 2), 0.5, requires_grad=True)
    getattr(drop_in, name)(x, target, reduction="sum").backward()
    assert target.grad[0, 1] == math.inf


@pytest.mark.parametrize(
    ("reduction", "labels", "finish"),
    [
        ("none", [1, -100], lambda loss: loss.sqrt().sum()),
        ("sum", [-100] * 2, lambda loss: loss / 0),
    ],
)
def test_ignored_rows_stop_an_infinite_upstream_gradient(reduction, labels, finish):
    def gradient(module):
        x = torch.tensor([STUDENT, TEACHER], requires_grad=True)
        loss = module.cross_entropy(x, torch.tensor(labels), reduction=reduction)
        return torch.autograd.grad(finish(loss), x)

    assert_close(gradient(drop_in), gradient(functional))


@pytest.mark.parametrize("size", [3, 1_200_000])
def test_results_and_gradients_can_be_resized(size):
    x, p = torch.zeros(1, size), torch.full((1, size), 1 / size)
    x[0, 0] = 30
    x.requires_grad_()
    results = [drop_in.softmax(x, 1), drop_in.log_softmax(x, 1)]
    for name in ("cross_entropy", "kl_div", BCE):
        results += [getattr(drop_in, name)(x, p, reduction=each) for each in ("sum", "none")]
    results += [torch.autograd.grad(result.sum(), x)[0] for result in results]
    for tensor in (*results, x, p):
        before = tensor.detach().flatten().clone()
        assert torch.equal(tensor.data.resize_(size + 99)[: len(before)], before)


X = torch.zeros(3, 4)


@pytest.mark.parametrize(
    "call",
    [
        lambda home, nn: home.softmax(X),
        lambda home, nn: home.log_softmax(X),
        lambda home, nn: home.softmax(X[:0]),
        lambda home, nn: home.kl_div(X, X),
        lambda home, nn: home.kl_div(X[:0], X[:0]),
        lambda home, nn: home.kl_div(X, X, reduce=False),
        lambda home, nn: home.cross_entropy(X, X, size_average=True),
        lambda home, nn: getattr(home, BCE)(X, X, reduction="elementwise_mean"),
        lambda home, nn: nn.KLDivLoss()(X, X),
        lambda home, nn: nn.KLDivLoss()(X.to("meta"), X.to("meta")),
    ],
)
def test_warnings_have_pytorchs_words_and_places(call):
    def warned(*modules):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call(*modules)
        return [(each.category, str(each.message), each.filename) for each in caught]

    assert warned(drop_in, drop_in) == warned(functional, torch.nn) != []


def test_a_filter_for_pytorchs_modules_covers_ours():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", module="torch.nn.modules.loss")
        assert drop_in.KLDivLoss()(X, X) == 0


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "cross_entropy", "kl_div", BCE])
def test_a_drop_in_may_be_assigned_over_pytorchs_function(name, monkeypatch):
    class Tagged(torch.Tensor):
        pass

    def call(x):
        if "softmax" in name:
            return getattr(functional, name)(x, 1)
        return getattr(functional, name)(x, x.sigmoid(), reduction="none")

    x = torch.linspace(-2, 2, 12).view(3, 4)
    expected = call(x)
    monkeypatch.setattr(functional, name, getattr(drop_in, name))
    assert_close(call(x.as_subclass(Tagged)), expected.as_subclass(Tagged))
    assert_close(torch.func.vmap(call)(x[None])[0], expected)
    assert_close(torch.compile(call, fullgraph=True, backend="aot_eager")(x), expected)
    assert call(x.to("meta")).shape == expected.shape
    with torch.device("cpu"):
        assert_close(call(x), expected)
    with pytest.raises((IndexError, RuntimeError), match=r"imension|Float|implemented|Integral"):
        call(torch.tensor(3) if "softmax" in name else x.long())


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_pytorchs_modules_can_still_be_scripted_after_the_assignment(monkeypatch):
    monkeypatch.setattr(functional, "cross_entropy", drop_in.cross_entropy)
    scripted = torch.jit.script(torch.nn.CrossEntropyLoss())
    assert scripted(X, torch.tensor([0, 1, 2])).item() == pytest.approx(math.log(4))


def test_a_pytorch_that_lacks_any_internal_name_gets_every_call_after_one_warning():
    script = """
import ctypes, types, warnings
from unittest import mock
import torch
from torch.nn import functional

warnings.simplefilter("error")
del torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active
del torch._C._autograd._get_current_graph_task_keep_graph, torch.autograd.forward_ad._current_level
del torch.Tensor.__dlpack_c_exchange_api__, torch._disable_dynamo
with mock.patch.object(ctypes, "CDLL", lambda path: types.SimpleNamespace()):
    from fastinfo.compat import torch as drop_in

x, p = torch.tensor([[30.0, 0.0]], requires_grad=True), torch.tensor([[0.25, 0.75]])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for name in ("softmax", "log_softmax", "cross_entropy", "kl_div",
                 "binary_cross_entropy_with_logits"):
        options = {"dim": 1} if "softmax" in name else {"target": p, "reduction": "sum"}
        ours, theirs = (getattr(home, name)(x, **options) for home in (drop_in, functional))
        assert torch.equal(ours, theirs) and ours.grad_fn.name() == theirs.grad_fn.name()
print(len(caught), caught[0].message)
"""
    count, message = run_python(script).split(maxsplit=1)
    assert count == "1"
    assert "torch_parallel_for" in message
    assert "_current_level" in message
