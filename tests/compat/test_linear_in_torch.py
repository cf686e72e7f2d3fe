"""compat.torch.linear_cross_entropy against PyTorch's, on each library's products."""

import inspect
import itertools
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import ThreadpoolController
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from fastinfo import _linear_layer
from fastinfo.compat.torch import (
    LinearCrossEntropyLoss,
    _linear,
    _linear_layers,
    linear_cross_entropy,
)

ROWS, WIDTH, CLASSES = 9, 5, 7
OPERANDS = ("input", "linear_weight", "linear_bias")
BLAS = ThreadpoolController().select(user_api="blas")


@pytest.fixture(
    params=itertools.product(["one block", "many blocks"], ["PyTorch", "NumPy"]), ids=", ".join
)
def blocks(request, monkeypatch):
    """Small calls take the paths of large ones."""
    monkeypatch.setattr(_linear, "_MANY_LOGITS", 0)
    if "many blocks" in request.param:
        monkeypatch.setattr(_linear_layer, "SMALL_BLOCK_BYTES", 0)
        monkeypatch.setattr(_linear_layer, "_BLOCK_ROWS", 3)
        monkeypatch.setattr(_linear_layer, "_SLICE_BYTES", 100)
    if "NumPy" in request.param:
        monkeypatch.setattr(_linear_layers, "_THREADED_PRODUCT", 0)
        monkeypatch.setattr(_linear_layers, "_CLASSES_PER_THREAD", 0)
        monkeypatch.setattr(_linear_layer, "_SLICE_BYTES", 100)
        monkeypatch.setattr(_linear_layers, "_faster_blas", lambda: BLAS)
        monkeypatch.setattr(torch, "get_num_threads", lambda: 2)


def problem(dtype=torch.float64, trained=OPERANDS, **options):
    torch.manual_seed(0)
    shapes = dict(zip(OPERANDS, [(ROWS, WIDTH), (CLASSES, WIDTH), (CLASSES,)], strict=True))
    operands = {
        name: torch.randn(shape).to(dtype).requires_grad_(name in trained)
        for name, shape in shapes.items()
    }
    return operands | {"target": torch.tensor([3, -100, 0, 6, 1, -100, 2, 2, 5])} | options


def leaves(arguments):
    return [each for each in arguments.values() if getattr(each, "requires_grad", False)]


def results(function, arguments):
    """The loss, and its gradients under an upstream one of both signs and some zeros."""
    loss = function(**arguments)
    upstream = (torch.arange(loss.numel()) % 4 - 2.0).reshape(loss.shape).to(loss.dtype)
    return [loss, *torch.autograd.grad(loss, leaves(arguments), upstream)]


def check(arguments, **tolerances):
    found = results(linear_cross_entropy, arguments)
    expected = results(functional.linear_cross_entropy, arguments)
    assert_close(found, expected, equal_nan=True, **tolerances)
    return found


def test_the_signature_is_pytorchs():
    ours, theirs = (
        [(each.name, each.kind, each.default) for each in inspect.signature(f).parameters.values()]
        for f in (linear_cross_entropy, functional.linear_cross_entropy)
    )
    assert ours == theirs


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("trained", [OPERANDS, *zip(OPERANDS)], ids="+".join)
def test_every_option(reduction, trained, blocks):
    arguments = problem(trained=trained, reduction=reduction)
    assert "Linear" in check(arguments)[0].grad_fn.name()
    weighted = {"weight": torch.arange(CLASSES).double(), "label_smoothing": 0.2}
    check(arguments | weighted)
    check(arguments | {"target": arguments["target"].clamp(0), "ignore_index": 2})
    check(arguments | {"target": torch.full((ROWS,), -100)})
    check(arguments | weighted | {"target": torch.rand(ROWS, CLASSES).double()})


@pytest.mark.parametrize(
    "change",
    [
        {"input": torch.ones(WIDTH).double(), "target": torch.tensor(1)},
        {"input": torch.ones(0, WIDTH).double(), "target": torch.ones(0).long()},
        {"target": torch.ones(ROWS, CLASSES).double().requires_grad_()},
        {"target": -torch.ones(ROWS, CLASSES).double()},
        {"target": torch.ones(ROWS, dtype=torch.uint8)},
        {"weight": -torch.ones(CLASSES).double()},
        {"linear_bias": None},
        {"options": torch.nn.LinearCrossEntropyOptions(batch_chunk_size=2)},
    ],
)
def test_unusual_calls(change, blocks):
    check(problem(**change))


@pytest.mark.parametrize(
    "change",
    [
        {"target": torch.full((ROWS,), CLASSES)},
        {"target": torch.full((ROWS,), -1), "weight": torch.ones(CLASSES).double()},
        {"target": torch.ones(ROWS + 1).long()},
        {"target": torch.ones(ROWS, CLASSES).double(), "ignore_index": -100},
        {"input": torch.ones(ROWS, WIDTH)},
        {"input": torch.ones(1, ROWS, WIDTH).double()},
        {"linear_bias": torch.ones(1).double()},
        {"weight": torch.ones(2).double()},
        {"reduction": "max"},
        {"label_smoothing": 2.0},
    ],
)
def test_errors_are_pytorchs(change, blocks):
    with pytest.raises((IndexError, RuntimeError, ValueError)) as theirs:
        functional.linear_cross_entropy(**problem(**change))
    with pytest.raises(theirs.type):
        linear_cross_entropy(**problem(**change))


def unaligned(tensor):
    memory = torch.frombuffer(
        bytearray(tensor.nbytes + 1), dtype=tensor.dtype, offset=1, count=tensor.numel()
    )
    return memory.view(tensor.shape).copy_(tensor)


@pytest.mark.parametrize(
    "layout",
    [
        unaligned,
        lambda tensor: tensor.t().contiguous().t(),
        lambda tensor: torch.stack([tensor, tensor], dim=-1)[..., 0],
        lambda tensor: tensor[:1].expand_as(tensor),
    ],
)
def test_layouts(layout, blocks):
    arguments = problem(torch.float32)
    check(
        arguments | {name: layout(arguments[name].detach()).requires_grad_() for name in OPERANDS}
    )


@pytest.mark.parametrize("has_instructions", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_half_precision_and_autocast(dtype, reduction, has_instructions, blocks, monkeypatch):
    monkeypatch.setattr(_linear_layers, "multiplies_bfloat16", lambda: has_instructions)
    tolerances = {"rtol": 0.03, "atol": 0.1 if reduction == "none" else 0.02}
    assert "Linear" in check(problem(dtype, reduction=reduction), **tolerances)[0].grad_fn.name()
    mixed = problem(torch.float32, reduction=reduction)
    with torch.autocast("cpu", dtype):
        assert "Linear" in check(mixed, **tolerances)[0].grad_fn.name()
        check(mixed | {"input": mixed["input"].detach().to(dtype)}, **tolerances)
        check(problem(reduction=reduction))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_derivatives_of_both_orders(reduction, blocks):
    arguments = problem(reduction=reduction)

    def loss(*operands):
        return linear_cross_entropy(**arguments | dict(zip(OPERANDS, operands, strict=True)))

    inputs = leaves(arguments)
    assert torch.autograd.gradcheck(
        loss, inputs, fast_mode=True, check_batched_grad=True, check_forward_ad=True
    )
    assert torch.autograd.gradgradcheck(loss, inputs, fast_mode=True)


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_ignored_rows_are_never_read_and_get_no_gradient(reduction, blocks):
    arguments = problem(reduction=reduction)
    expected = results(lambda **given: functional.linear_cross_entropy(**given).sqrt(), arguments)
    arguments["input"].data[arguments["target"] == -100] = torch.nan
    assert_close(results(lambda **given: linear_cross_entropy(**given).sqrt(), arguments), expected)


@pytest.mark.parametrize("padding", [0.0, torch.nan])
def test_a_small_call_takes_blocks_only_to_leave_out_nan(padding):
    arguments = problem()
    expected = results(functional.linear_cross_entropy, arguments)
    arguments["input"].data[arguments["target"] == -100] = padding
    found = results(linear_cross_entropy, arguments)
    assert_close(found, expected)
    assert ("Linear" in found[0].grad_fn.name()) == (padding != 0)


def test_edits_between_the_passes_never_give_a_wrong_gradient(blocks):
    arguments = problem(target=torch.arange(ROWS) % CLASSES)
    expected = torch.autograd.grad(functional.linear_cross_entropy(**arguments), leaves(arguments))
    loss = linear_cross_entropy(**arguments)
    with torch.no_grad():
        for name in (*OPERANDS, "target"):
            arguments[name].zero_()
    assert_close(torch.autograd.grad(loss, leaves(arguments), retain_graph=True), expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, blocks):
    arguments = problem()
    expected = torch.autograd.grad(functional.linear_cross_entropy(**arguments), leaves(arguments))
    checkpoint(
        lambda x: linear_cross_entropy(**arguments | {"input": x.sinh().asinh()}),
        arguments["input"],
        use_reentrant=reentrant,
    ).backward()
    assert_close([leaf.grad for leaf in leaves(arguments)], list(expected))


def test_without_a_graph_and_under_transforms(blocks):
    arguments = problem()
    expected = functional.linear_cross_entropy(**arguments)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            loss = linear_cross_entropy(**arguments)
        assert not loss.requires_grad
        assert_close(loss, expected)
    gradient = torch.func.grad(lambda x: linear_cross_entropy(**arguments | {"input": x}))
    assert_close(gradient(arguments["input"]), *torch.autograd.grad(expected, arguments["input"]))


def test_it_compiles_whole():
    compiled = torch.compile(linear_cross_entropy, fullgraph=True, backend="eager")
    assert_close(results(compiled, problem()), results(functional.linear_cross_entropy, problem()))


def test_it_can_stand_in_for_pytorchs(monkeypatch):
    arguments = problem(input=torch.ones(WIDTH).double(), target=torch.tensor(1))
    expected = functional.linear_cross_entropy(**arguments)
    monkeypatch.setattr(functional, "linear_cross_entropy", linear_cross_entropy)
    assert_close(functional.linear_cross_entropy(**arguments), expected)


@pytest.mark.parametrize("out_features", [(), (2,)])
def test_the_module_loads_pytorchs_state(out_features, blocks):
    options = {"out_features": out_features, "bias": True, "weight": torch.rand(CLASSES)}
    theirs = torch.nn.LinearCrossEntropyLoss(WIDTH, CLASSES, label_smoothing=0.1, **options)
    ours = LinearCrossEntropyLoss(WIDTH, CLASSES, label_smoothing=0.1, **options)
    ours.load_state_dict(theirs.state_dict())
    input, target = torch.randn(ROWS, WIDTH), torch.randint(CLASSES, (ROWS, *out_features))
    assert_close(ours(input, target), theirs(input, target))


def test_calls_from_several_threads_leave_blas_its_thread_count(blocks):
    arguments, before, losses = problem(), BLAS.info(), []

    def work():
        losses.extend(linear_cross_entropy(**arguments) for _ in range(5))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert_close(losses, [functional.linear_cross_entropy(**arguments)] * 15)
    assert BLAS.info() == before


def test_blas_gets_its_threads_back_when_the_first_caller_leaves_first(monkeypatch):
    monkeypatch.setattr(_linear_layers, "_faster_blas", lambda: BLAS)
    before, second = BLAS.info(), _linear_layers._unthreaded_blas()
    with ThreadPoolExecutor(1) as other_thread:
        with _linear_layers._unthreaded_blas():
            other_thread.submit(second.__enter__).result()
            assert {each["num_threads"] for each in BLAS.info()} == {1}
        other_thread.submit(second.__exit__, None, None, None).result()
    assert BLAS.info() == before


@pytest.mark.parametrize(("cores", "library"), [(1, "PyTorchLayer"), (2, "ThreadedLayer")])
def test_a_caller_bound_to_one_core_uses_pytorchs_threads(cores, library, monkeypatch):
    monkeypatch.setattr(_linear_layers, "_faster_blas", lambda: BLAS)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr("os.process_cpu_count", lambda: cores)
    coef = np.zeros((1024, 1024), np.float32)
    assert type(_linear_layers.fastest_layer(1024, coef, None, coef.dtype)).__name__ == library


def test_neither_the_logits_nor_unaligned_weights_exist_whole(monkeypatch):
    monkeypatch.setattr(_linear_layer, "_LARGEST_BLOCK_BYTES", 2**21)
    monkeypatch.setattr(_linear_layer, "_SLICE_BYTES", 2**16)
    input, weight = torch.ones(256, 256, requires_grad=True), unaligned(torch.ones(8192, 256))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    _linear_layers._faster_blas()
    tracemalloc.start()
    try:
        loss = linear_cross_entropy(input, weight, torch.zeros(256).long())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert loss.item() == pytest.approx(np.log(8192))
    assert 2**20 < peak < 6 * 2**20  # the logits and the weights take 8 MiB each
