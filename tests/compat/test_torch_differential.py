"""The drop-ins and PyTorch, driven through the same seeded random programs.

A program picks a function, its options, dtypes and layouts, an autograd mode, saved-tensor hooks,
a later in-place edit and a kind of backward pass. Wherever PyTorch runs it, the drop-in must give
the same dtypes, strides, values and gradients. Where PyTorch refuses a program, or misses an edit,
the drop-in must refuse it too or give the gradients of the program without the edit.
"""

import contextlib
import dataclasses
import random

import pytest
import torch
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from fastinfo.compat import torch as drop_in

pytestmark = pytest.mark.filterwarnings("ignore:reduction. 'mean'")

BCE = "binary_cross_entropy_with_logits"
MODULES = {"cross_entropy": "CrossEntropyLoss", BCE: "BCEWithLogitsLoss", "kl_div": "KLDivLoss"}
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 1e-1}
SHAPES = [(5,), (4, 6), (1, 7), (3, 4, 5), (2, 3, 1, 4), (2, 5, 3, 2), (300, 9)]
LAYOUTS = {
    "contiguous": lambda x: x,
    "reversed": lambda x: (
        x.permute(*range(x.ndim)[::-1]).contiguous().permute(*range(x.ndim)[::-1])
    ),
    "rolled": lambda x: x.movedim(1 % x.ndim, -1).contiguous().movedim(-1, 1 % x.ndim),
    "stepped": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "expanded": lambda x: x[:1].expand(x.shape),
}
HOOKS = {
    "none": contextlib.nullcontext,
    "save_on_cpu": save_on_cpu,
    "copying": lambda: saved_tensors_hooks(torch.clone, lambda tensor: tensor),
}


@dataclasses.dataclass
class Program:
    name: str
    tensors: dict = dataclasses.field(repr=False)
    options: dict
    dtypes: dict
    layouts: dict
    differentiable: list
    from_inference_mode: list
    as_module: bool
    autocast: torch.dtype | None
    mode: str
    hooks: str
    checkpointing: str
    edited: str | None
    backward: str


def random_call(pick):
    """A function's name, its tensor arguments in float64, and its other options."""
    shape = pick(SHAPES)
    x, other = 2 * torch.randn(2, *shape, dtype=torch.float64)
    axis = min(len(shape) - 1, 1)
    kind = pick(["softmax", "log_softmax", "labels", "probabilities", BCE, "kl_div"])
    options = {"reduction": pick(["mean", "sum", "none"])}
    if "softmax" in kind:
        x.view(-1)[0] += pick([0, 12])  # A confident row keeps a small tensor on the kernels.
        return kind, {"input": x}, {"dim": pick(range(-len(shape), len(shape)))}
    if kind == "kl_div":
        options = {"reduction": pick(["mean", "sum", "none", "batchmean"])}
        options["log_target"] = pick([False, True])
        p = other.softmax(axis).clamp(min=0.01)
        tensors = {"input": x.log_softmax(axis), "target": p.log() if options["log_target"] else p}
        if len(shape) > 1 and (shorter := pick([None, None, "input", "target"])):
            tensors[shorter] = tensors[shorter][0]
        return kind, tensors, options
    if kind == BCE:
        weights = {key: 0.5 + torch.rand(shape[-1]).double() for key in ("weight", "pos_weight")}
        weights = {key: weight for key, weight in weights.items() if pick([False, True])}
        return kind, {"input": x, "target": other.sigmoid(), **weights}, options
    tensors = {"input": x, "target": other.softmax(axis)}
    if kind == "labels":
        tensors["target"] = other.argmax(axis)
        if len(shape) > 1 and shape[0] > 1:
            options["ignore_index"] = pick([-100, -1])
            tensors["target"][-1] = options["ignore_index"]
    if pick([False, True]):
        tensors["weight"] = 0.5 + torch.rand(shape[axis]).double()
    return "cross_entropy", tensors, {**options, "label_smoothing": pick([0.0, 0.2])}


def random_program(seed):
    pick = random.Random(seed).choice
    torch.manual_seed(seed)
    name, tensors, options = random_call(pick)
    dtype = pick([torch.float64, torch.float32, *TOLERANCES])
    floats = [key for key, tensor in tensors.items() if tensor.is_floating_point()]
    dtypes = dict.fromkeys(floats, dtype)
    if "target" in floats:
        dtypes["target"] = pick([dtype, dtype, torch.float32])
    differentiable = ["input"]
    if "target" in floats:
        differentiable = pick([["input"], ["input"], ["input", "target"], ["target"]])
    constants = [key for key in tensors if key not in differentiable]
    return Program(
        name, tensors, options, dtypes,
        layouts={key: pick(["contiguous", *LAYOUTS]) for key in tensors},
        differentiable=differentiable,
        from_inference_mode=[key for key in constants if pick(range(6)) == 0],
        as_module=name in MODULES and pick([False, True]),
        autocast=pick([None, None, dtype if dtype.itemsize == 2 else torch.bfloat16]),
        mode=pick(["no_grad", "inference_mode", *["enable_grad"] * 10]),
        hooks=pick(["none", *HOOKS]),
        checkpointing=pick(["no", "no", "yes"]),
        edited=pick([None, "input", "result", *tensors]),
        backward=pick(["plain", "scaled", "twice", "double", "batched"]),
    )  # fmt: skip


def forward(program, module, leaves):
    def prepared(key):
        tensor = leaves[key].clone()
        return LAYOUTS[program.layouts[key]](tensor) if tensor.ndim else tensor

    arguments = {}
    for key in leaves:
        inference = key in program.from_inference_mode
        with torch.inference_mode() if inference else contextlib.nullcontext():
            arguments[key] = prepared(key)
    with torch.autocast("cpu", program.autocast, enabled=program.autocast is not None):
        if program.as_module:
            weights = {key: value for key, value in arguments.items() if "weight" in key}
            home = torch.nn if module is functional else module
            loss = getattr(home, MODULES[program.name])(**weights, **program.options)
            result = loss(arguments["input"], arguments["target"])
        else:
            result = getattr(module, program.name)(**arguments, **program.options)
    edited = {**arguments, "result": result}.get(program.edited)
    if program.edited == "result":
        edited.mul_(2)
    elif edited is not None and not edited.is_inference() and 0 not in edited.stride():
        edited.mul_(0.5 if edited.is_floating_point() else 0)
    return result


def uneven(like):
    return (torch.arange(like.numel()) % 5 - 1.5).reshape(like.shape).to(like.dtype)


def gradients(program, result, leaves):
    grad, upstream = torch.autograd.grad, uneven(result)
    if program.backward == "plain":
        return grad(result.sum(), leaves)
    if program.backward == "scaled":
        return grad(result, leaves, upstream)
    if program.backward == "twice":
        return grad(result, leaves, upstream, retain_graph=True) + grad(result.sum(), leaves)
    if program.backward == "batched":
        return grad(result, leaves, torch.stack([upstream, 2 - upstream]), is_grads_batched=True)
    first = grad(result, leaves, upstream, create_graph=True)
    penalty = sum((gradient * uneven(gradient)).sum() for gradient in first)
    return first + grad(penalty + result.sum(), leaves)


def execute(program, module, wide=False):
    """The result and the gradients, or the type of the error. `wide` computes in float64."""
    leaves = {
        key: tensor.to(program.dtypes.get(key), copy=True)
        for key, tensor in program.tensors.items()
    }
    if wide:
        leaves = {key: x.double() if key in program.dtypes else x for key, x in leaves.items()}
    wanted = [leaves[key].requires_grad_() for key in program.differentiable]
    try:
        with getattr(torch, program.mode)(), HOOKS[program.hooks]():
            if program.checkpointing == "yes" and program.backward != "batched":
                result = checkpoint(forward, program, module, leaves, use_reentrant=False)
            else:
                result = forward(program, module, leaves)
        return [result, *(gradients(program, result, wanted) if result.requires_grad else ())]
    except (RuntimeError, ValueError, IndexError) as error:
        return type(error)


def mismatch(found, expected, tolerance):
    for position, (got, want) in enumerate(zip(found, expected, strict=True)):
        error = (got.detach().double() - want.detach()).abs().max().item()
        if not error <= tolerance * max(want.detach().abs().max().item(), 0.5):
            return f"output {position} is off by {error}"
    return None


def describe(result):
    strides = [step for size, step in zip(result.shape, result.stride(), strict=True) if size > 1]
    return result.dtype, result.shape, strides, result.requires_grad, result.is_inference()


def check(program):
    """Compare one program's outcomes, and return whether PyTorch ran it."""
    ours, theirs = execute(program, drop_in), execute(program, functional)
    if isinstance(ours, type):
        assert ours is theirs
        return False
    # The truth is what PyTorch gives in float64 when every saved tensor is a private copy.
    safe = dataclasses.replace(
        program, hooks="copying", checkpointing="no", from_inference_mode=[], autocast=None
    )
    truth = execute(safe, functional, wide=True)
    tolerance = max(TOLERANCES[dtype] for dtype in program.dtypes.values())
    if not isinstance(theirs, type):
        assert describe(ours[0]) == describe(theirs[0])
        assert [each.dtype for each in ours] == [each.dtype for each in theirs]
        assert all(each.untyped_storage().resizable() for each in ours)
        hides_edits = program.hooks == "save_on_cpu" or program.checkpointing == "yes"
        if hides_edits and program.edited and mismatch(theirs, truth, tolerance):
            return False  # PyTorch itself has missed the edit, so there is nothing to match.
    assert mismatch(ours, truth, tolerance) is None
    return not isinstance(theirs, type)


@pytest.mark.parametrize("batch", range(6))
def test_random_programs_agree(batch):
    seeds, ran = range(250 * batch, 250 * (batch + 1)), 0
    for seed in seeds:
        program = random_program(seed)
        try:
            ran += check(program)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {program}")
            raise
    assert ran > len(seeds) // 2
