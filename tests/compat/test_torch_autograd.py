"""fastinfo.compat.torch inside PyTorch's machinery: graphs, transforms, autocast and training."""

import copy
import doctest
import gc
import sys
import weakref

import pytest
import torch
from fresh_process import run_python
from torch import nn
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from fastinfo.compat import torch as drop_in
from fastinfo.compat.torch import _functional

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

# The confident first row keeps a tensor this small on the kernels.
X = torch.tensor([[9.0, 0.5, -1.0], [0.3, -0.2, 1.1]], dtype=torch.float64)
P = torch.tensor([[0.2, 0.7, 0.1], [0.5, 0.1, 0.4]], dtype=torch.float64)
LABELS = torch.tensor([1, 2])

CALLS = {
    "softmax": lambda module, x, p: module.softmax(x, -1) * p,
    "log_softmax": lambda module, x, p: module.log_softmax(x, -1) * p,
    "labels": lambda module, x, p: module.cross_entropy(x, LABELS, P[0].to(x.dtype)) * p,
    "soft": lambda module, x, p: module.cross_entropy(x, p, reduction="none", label_smoothing=0.1),
    "binary": lambda module, x, p: module.binary_cross_entropy_with_logits(x, p, P[0].to(p.dtype)),
    "kl_div": lambda module, x, p: module.kl_div(x, p, reduction="batchmean"),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def leaf(tensor):
    return tensor.clone().requires_grad_()


def assert_same_in_both(experiment, **tolerances):
    assert_close(experiment(drop_in), experiment(functional), **tolerances)


def test_docstring_examples():
    failed, attempted = doctest.testmod(_functional)
    assert attempted and not failed


@each_call
def test_derivatives_match_finite_differences(call):
    def function(x, p):
        return call(drop_in, x, p)

    arguments = leaf(X), leaf(P)
    assert gradcheck(function, arguments, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, arguments, check_fwd_over_rev=True, check_batched_grad=True)


@each_call
def test_double_backward_with_a_target_made_from_the_input(call):
    def penalty_gradient(module):
        x = leaf(X)
        (first,) = torch.autograd.grad(call(module, x, x.sigmoid()).sum(), x, create_graph=True)
        return first, torch.autograd.grad(first.square().sum(), x)

    assert_same_in_both(penalty_gradient)


@each_call
def test_a_dual_upstream_gradient_keeps_its_tangent(call):
    def tangent(module):
        x = leaf(X)
        result = call(module, x, P)
        with forward_ad.dual_level():
            upstream = forward_ad.make_dual(torch.ones_like(result), 2 * torch.ones_like(result))
            return forward_ad.unpack_dual(torch.autograd.grad(result, x, upstream)[0]).tangent

    assert_same_in_both(tangent)


@each_call
def test_func_transforms(call):
    def transformed(module):
        def total(x):
            return call(module, x, P).sum()

        batch = torch.stack([X, -X])
        return torch.func.vmap(torch.func.grad(total))(batch), torch.func.hessian(total)(X)

    assert_same_in_both(transformed)


def all_calls(module, x, p):
    return sum(call(module, x, p).sum() for call in CALLS.values())


def test_compile_makes_one_graph():
    def compiled(module):
        x = leaf(X)
        total = torch.compile(all_calls, fullgraph=True, backend="aot_eager")(module, x, P)
        return total, torch.autograd.grad(total, x)

    assert_same_in_both(compiled)


def test_compiled_autograd_of_an_eager_forward_pass():
    def gradient(module):
        x = leaf(X)
        loss = 3 * module.cross_entropy(module.log_softmax(x, 1), LABELS)
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            loss.backward()
        return x.grad

    assert_same_in_both(gradient)


class AllCalls(nn.Module):
    def forward(self, x, p):
        return all_calls(drop_in, x, p)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "capture",
    [
        lambda: torch.jit.trace(AllCalls(), (2 * X, P / 2)),
        lambda: torch.export.export(AllCalls(), (2 * X, P / 2)).module(),
        lambda: torch.fx.symbolic_trace(AllCalls()),
        lambda: torch.fx.experimental.proxy_tensor.make_fx(AllCalls())(2 * X, P / 2),
    ],
    ids=["jit.trace", "export", "symbolic_trace", "make_fx"],
)
def test_a_captured_graph_depends_on_its_input(capture):
    assert_close(capture()(-X, P.flip(0)), all_calls(functional, -X, P.flip(0)))


def test_the_softmax_pair_can_be_scripted():
    for name in ("softmax", "log_softmax"):
        assert_close(torch.jit.script(getattr(drop_in, name))(X, 1), getattr(X, name)(1))


@each_call
def test_a_subclass_keeps_its_type(call):
    class Tagged(torch.Tensor):
        pass

    assert type(call(drop_in, X.as_subclass(Tagged), P)) is Tagged
    assert type(call(drop_in, X, P.as_subclass(Tagged))) is Tagged


@each_call
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("half_target", [False, True])
def test_autocast(call, dtype, half_target):
    def mixed(module):
        x = leaf(X.to(dtype))
        with torch.autocast("cpu", dtype):
            result = call(module, x, P.to(dtype if half_target else torch.float32))
        first = torch.autograd.grad(result.sum(), x, retain_graph=True)
        return result, first, torch.autograd.grad(result.sum(), x, create_graph=True)

    assert_same_in_both(mixed, rtol=2e-2, atol=4e-3)


def test_loss_scaling_keeps_small_float16_gradients():
    torch.manual_seed(0)
    logits, labels = torch.randn(512, 500).half(), torch.randint(500, (512,))

    def scaled(module):
        x = leaf(logits)
        with torch.autocast("cpu", torch.float16):
            return torch.autograd.grad(module.cross_entropy(x, labels) * 2**15, x)

    assert_same_in_both(scaled, rtol=2e-3, atol=0)


@each_call
def test_a_retained_graph_gives_fresh_gradients(call):
    def accumulated(module):
        x = leaf(X)
        total = call(module, x, P).sum()
        torch.autograd.grad(total, x, retain_graph=True)[0].zero_()
        total.backward(retain_graph=True)
        (3 * total).backward()
        with pytest.raises(RuntimeError, match="second time"):
            total.backward()
        return x.grad

    assert_same_in_both(accumulated)


def test_logits_and_loss_may_change_in_place_before_backward():
    def edited(module):
        x = leaf(X)
        logits = 2 * x
        loss = module.cross_entropy(logits, LABELS)
        logits.zero_()
        loss /= 4
        return torch.autograd.grad(loss, x)

    assert_same_in_both(edited)


def test_a_changed_softmax_result_is_noticed():
    result = drop_in.softmax(leaf(X), 1).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@each_call
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(call, reentrant):
    def recomputed(module):
        x = leaf(X)
        checkpoint(lambda x: call(module, 2 * x, P), x, use_reentrant=reentrant).sum().backward()
        return x.grad

    assert_same_in_both(recomputed)


def allocated_bytes(function):
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits", "kl_div"])
def test_one_gradient_is_made_where_it_is_needed_and_none_elsewhere(name):
    x, p = torch.rand(2, 200, 1000)
    weight = leaf(x)

    def loss(x):
        return getattr(drop_in, name)(x, p, reduction="sum")

    assert x.nbytes <= allocated_bytes(lambda: (3 * loss(weight)).backward()) < 1.1 * x.nbytes
    assert allocated_bytes(lambda: loss(x)) < x.nbytes / 8
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert allocated_bytes(lambda: loss(weight)) < x.nbytes / 8


@each_call
def test_inference_mode_records_nothing_even_with_gradients_enabled(call):
    x = leaf(X)
    with torch.inference_mode(), torch.enable_grad():
        assert call(drop_in, x, P).grad_fn is None


def test_cross_entropy_does_not_keep_its_logits_alive():
    logits = 2 * leaf(X)
    watched, loss = weakref.ref(logits.untyped_storage()), drop_in.cross_entropy(logits, LABELS)
    del logits
    assert watched() is None
    assert loss.requires_grad


@each_call
def test_a_gradient_that_is_part_of_a_graph_is_not_overwritten(call):
    def mixed_derivative(module):
        x = leaf(X)
        result = call(module, x, P)
        upstream = torch.full_like(result, 2, requires_grad=True)
        (first,) = torch.autograd.grad(result, x, upstream, create_graph=True)
        slope = torch.autograd.grad((first * P).sum(), upstream, retain_graph=True)
        if module is drop_in and "FastinfoLoss" in result.grad_fn.name():
            result.backward(upstream.detach())
            slope = torch.autograd.grad((first * P).sum(), upstream)
        return slope

    assert_same_in_both(mixed_derivative)


@each_call
def test_a_graph_is_freed_without_the_garbage_collector(call):
    x = leaf(X)
    watched = weakref.ref(x)
    gc.disable()
    try:
        call(drop_in, x, P).sum().backward()
        call(drop_in, x, P)
        del x
        assert watched() is None
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_pytorchs_thread_limit_holds_and_results_may_outlive_the_interpreter():
    script = """
import os, torch, fastinfo
from fastinfo.compat.torch import softmax
torch.set_num_threads(1)
fastinfo.set_num_threads(2)
x = torch.ones(2000, 2000)
counts = [len(os.listdir("/proc/self/task"))]
kept = softmax(x, 1)
counts.append(len(os.listdir("/proc/self/task")))
fastinfo.softmax(x)
counts.append(len(os.listdir("/proc/self/task")))
print(counts[1] - counts[0], counts[2] - counts[0])
"""
    assert run_python(script).split() == ["0", "1"]


def test_pytorchs_threads_do_the_work_except_in_a_forked_child():
    script = """
import os, signal, numpy as np, torch, fastinfo
from fastinfo.compat.torch import softmax
torch.set_num_threads(2)
fastinfo.set_num_threads(2)
x = torch.randn(2000, 2000).exp()
before = len(os.listdir("/proc/self/task"))
result = softmax(x, 1).numpy()
print(len(os.listdir("/proc/self/task")) - before, np.array_equal(result, fastinfo.softmax(x)))
if os.fork() == 0:
    signal.alarm(30)
    os._exit(not np.array_equal(softmax(x, 1).numpy(), result))
print(os.wait()[1])
"""
    assert run_python(script).split() == ["0", "True", "0"]


def soften(batch):
    """Runs in the loader's worker processes, which are forked after our threads have started."""
    features, teacher = torch.utils.data.default_collate(batch)
    return features, drop_in.softmax(teacher, 1)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:This DataLoader")
def test_training_with_loader_workers_follows_pytorchs_loss_curve():
    torch.manual_seed(0)
    features = torch.randn(1024, 16)
    data = TensorDataset(features, features @ torch.randn(16, 50))
    start = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 50))
    drop_in.softmax(torch.ones(2000, 2000), 1)

    def curve(module):
        model, loss_of = copy.deepcopy(start), module.CrossEntropyLoss(label_smoothing=0.05)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
        losses = []
        for x, p in DataLoader(data, batch_size=16, num_workers=2, collate_fn=soften):
            optimiser.zero_grad()
            logits = model(x)
            loss = (loss_of(logits, p) + loss_of(logits, p.argmax(1))) / 2
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        return losses

    ours = curve(drop_in)
    assert ours == pytest.approx(curve(nn), rel=1e-4)
    assert ours[-1] < 0.7 * ours[0]
