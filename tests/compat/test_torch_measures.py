"""The measures of logits with autograd: hard rows, masks and PyTorch's modes."""

import math
import weakref

import mpmath
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from fastinfo.compat import torch as ours

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
INF = math.inf


def stats(x, y, dim=-1, mask=None, **options):
    """Both differentiable statistics in one number, with y's likeliest classes as the labels."""
    labels = y.argmax(dim) if mask is None else y.argmax(dim).where(mask, -100)
    found = ours.token_stats(x.movedim(dim, -1), labels, **options)
    return found.log_prob - 0.5 * found.entropy


MEASURES = {
    "entropy": lambda x, y, *dim, **options: ours.entropy_from_logits(x, *dim, **options),
    "kl": ours.kl_from_logits,
    "js": lambda *arguments, **options: ours.js_from_logits(*arguments, beta=0.25, **options),
    "stats": stats,
}
each_measure = pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def by_formula(measure):
    """An active function mode hands every call to PyTorch."""

    def call(*arguments, **options):
        with torch.device("cpu"):
            return measure(*arguments, **options)

    return call


def differentiate(measure, x, y, *dim, **options):
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    result = measure(x, y, *dim, **options)
    upstream = (torch.arange(result.numel()) % 4 - 2.0).reshape(result.shape).to(result.dtype)
    return result, *torch.autograd.grad(result, (x, y), upstream, materialize_grads=True)


def exactly(name, x, y, temperature):
    """One row's value and gradients from the definitions, by central differences in 600 bits."""

    def value(x, y):
        p, q = ([mpmath.exp(each / temperature) for each in row] for row in (x, y))
        p_total, q_total = sum(p), sum(q)
        p, q = [each / p_total for each in p], [each / q_total for each in q]

        def kl(a, b):
            return sum(i * mpmath.log(i / j) for i, j in zip(a, b, strict=True) if i)

        if name == "kl":
            return kl(p, q)
        if name == "js":
            m = [(i + 3 * j) / 4 for i, j in zip(p, q, strict=True)]
            return (kl(p, m) + 3 * kl(q, m)) / 4
        entropy = -kl(p, [1] * len(p))
        return entropy if name == "entropy" else mpmath.log(p[label]) - entropy / 2

    def slope(side, i):
        up, down = ([list(x), list(y)] for _ in range(2))
        up[side][i] += step
        down[side][i] -= step
        return float((value(*up) - value(*down)) / (2 * step))

    label = int(y.argmax())
    with mpmath.workprec(600):
        x, y = ([mpmath.mpf(each) for each in row.tolist()] for row in (x, y))
        step = mpmath.mpf(2) ** -150
        return float(value(x, y)), *([slope(side, i) for i in range(len(x))] for side in (0, 1))


def hard_rows(dtype):
    x, y, noise = torch.randn(3, 5, dtype=dtype)
    first, last = torch.eye(5, dtype=dtype)[[0, -1]]
    tiny, masked = 64 * torch.finfo(dtype).eps, last.masked_fill(last == 1, -INF)
    return {
        "plain": (x, y),
        "both confident": (x + 45 * first, y + 40 * first),
        "one confident": (x + 45 * first, y),
        "the other confident": (x, y + 45 * first),
        "confident of different classes": (x + 30 * first, y + 30 * last),
        "near-equal": (x, x + tiny * noise),
        "near-equal and shifted": (x, x + 7 + 16 * tiny * noise),
        "near-equal and confident": (x + 45 * first, x + 45 * first + 16 * tiny * noise),
        "near-uniform": (tiny * x, tiny * y),
        "far from 0": (x + 10_000, y - 20_000),
        "both masked": (x + masked, y + masked),
        "one masked": (x + masked, y - 9 * last),
        "tied": (3 * (first + last), 2 * (first + last) + noise * (1 - first - last) / 4),
    }


@FLOATS
@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("temperature", [1.0, 0.7])
def test_hard_rows_keep_their_digits(name, dtype, temperature, isa):
    limits = torch.finfo(dtype)
    tolerance = 100 * limits.eps
    for kind, rows in hard_rows(dtype).items():
        expected = exactly(name, *rows, temperature)
        # Masked classes lengthen the row, so that it is swept along, and then cut into pieces.
        for copies, classes in [(20, 5), (1, 40), (1, 70_001)]:
            x, y = padded = torch.full((2, copies, classes), -INF, dtype=dtype)
            places = torch.linspace(0, classes - 1, 5).long()
            padded[:, :, places] = torch.stack(rows)[:, None]
            result, *gradients = differentiate(MEASURES[name], x, y, temperature=temperature)
            floor = 4 * limits.tiny
            assert result[0].item() == pytest.approx(expected[0], rel=tolerance, abs=floor), kind
            for gradient, exact in zip(gradients, expected[1:], strict=True):
                limit = tolerance * max(map(abs, exact))
                found = (gradient[0, places] / -2).tolist()
                assert found == pytest.approx(exact, rel=0, abs=limit), (kind, classes)
                assert not gradient[0].index_fill(0, places, 0).any(), (kind, classes)


@each_measure
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((7,), 0), ((301, 5), -1), ((3, 33, 40), 1), ((9, 1003), 1), ((3, 70_011), 1)],
)
def test_kernels_agree_with_the_formulas(measure, dtype, shape, dim, isa):
    x, y = (3 * torch.randn(2, *shape)).to(dtype)
    mask = torch.rand(x.sum(dim).shape) < 0.7
    x[~mask.unsqueeze(dim).expand(shape)] = math.nan  # A masked row may hold anything.
    options = {"mask": mask, "temperature": 1.5}
    found = differentiate(measure, x, y, dim, **options)
    expected = differentiate(by_formula(measure), x.double(), y.double(), dim, **options)
    assert found[0].dtype == torch.promote_types(dtype, torch.float32)
    assert not found[0][~mask].any()
    for got, want in zip(found, expected, strict=True):
        limit = (40 if got.itemsize > 2 else 1) * torch.finfo(got.dtype).eps * want.abs().max()
        assert_close(got.double(), want, rtol=0, atol=limit.item())


@each_measure
def test_mixed_dtypes_and_layouts(measure):
    x, y = torch.randn(50, 6, 2)[..., 0].T, torch.randn(6, 50).bfloat16()
    for pair in [(x, y), (y, x)]:
        assert_close(differentiate(measure, *pair), differentiate(by_formula(measure), *pair))


@pytest.mark.parametrize("measure", [MEASURES["kl"], MEASURES["js"]])
def test_rows_broadcast(measure):
    x, y = torch.randn(4, 1, 6), torch.randn(3, 6)
    assert_close(differentiate(measure, x, y), differentiate(by_formula(measure), x, y))


@each_measure
def test_derivatives_match_finite_differences(measure):
    def function(x, y):
        return measure(x, y, temperature=2.0, mask=torch.tensor([True, False, True]))

    leaves = [each.requires_grad_() for each in torch.randn(2, 3, 4, dtype=torch.float64)]
    assert gradcheck(function, leaves, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, leaves)


@each_measure
def test_formulas_have_finite_derivatives_at_masked_classes(measure):
    x, y = torch.tensor([[0.5, -1, -INF, -INF, -200]]), torch.tensor([[0.0, 1, -INF, 0.5, 0]])
    assert_close(differentiate(by_formula(measure), x, y), differentiate(measure, x, y))
    (first,) = torch.autograd.grad(measure(x.requires_grad_(), y), x, create_graph=True)
    assert torch.autograd.grad(first[0, 0], x)[0].isfinite().all()


@each_measure
def test_a_row_with_no_upstream_gradient_may_hold_anything(measure):
    x, y = torch.randn(2, 4, 50)
    x[2] = math.nan
    result, for_x, for_y = differentiate(measure, x, y)
    assert result[2].isnan()
    assert not for_x[2].any()
    assert not for_y[2].any()


def total(x, y):
    return sum(measure(x, y).sum() for measure in MEASURES.values()) + ours.logsumexp(x, 1).sum()


def test_compile_transforms_and_other_devices():
    x, y = torch.randn(2, 3, 6)
    expected = differentiate(total, x, y)
    compiled = torch.compile(total, fullgraph=True, backend="aot_eager")
    assert_close(differentiate(compiled, x, y), expected)
    assert_close(-2 * torch.func.vmap(torch.func.grad(total))(x[None], y[None])[0], expected[1])
    assert total(x.to("meta"), y.to("meta")).is_meta
    assert total(x[:0], y[:0]) == 0


@each_measure
def test_only_the_inputs_are_saved(measure):
    x, y = torch.randn(2, 3, 50, requires_grad=True)
    saved = []
    with saved_tensors_hooks(saved.append, lambda packed: None):
        measure(x, y)
    assert saved
    assert {each.data_ptr() for each in saved} <= {x.data_ptr(), y.data_ptr()}


@each_measure
def test_logits_that_a_hook_has_taken_are_freed(measure):
    logits = torch.randn(3, 10_000, requires_grad=True).clone()
    with saved_tensors_hooks(lambda tensor: None, lambda packed: None):
        result = measure(logits, torch.randn(3, 10_000))
    watched = weakref.ref(logits.untyped_storage())
    del logits
    assert watched() is None
    assert result.requires_grad


@each_measure
def test_a_teacher_from_inference_mode_and_a_mask_edited_later(measure):
    (x, y), mask = torch.randn(2, 3, 6), torch.tensor([True, False, True])
    expected = torch.autograd.grad(measure(x.requires_grad_(), y, mask=mask).sum(), x)
    with torch.inference_mode():
        teacher = y.clone()
    result = measure(x, teacher, mask=mask)
    mask.logical_not_()
    assert_close(torch.autograd.grad(result.sum(), x), expected)


@each_measure
@pytest.mark.parametrize("classes", [6, 10_000])
def test_edited_logits_never_give_a_wrong_gradient(measure, classes):
    x, y = torch.randn(3, classes, requires_grad=True), torch.randn(3, classes)

    def loss(divisor):
        logits = x.clone()
        result = measure(logits, y).sum()
        if divisor:
            logits /= divisor
        return result + 0 * logits.square().sum()

    def offloaded():
        with save_on_cpu():
            return loss(4)

    for edited in (loss(4), offloaded(), checkpoint(loss, 4, use_reentrant=False)):
        with pytest.raises(RuntimeError, match="inplace"):
            edited.backward()
    with saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        copied = loss(4)
    for safe in (copied, checkpoint(loss, None, use_reentrant=False)):
        assert_close(torch.autograd.grad(safe, x), torch.autograd.grad(loss(None), x))


@pytest.mark.parametrize(
    "route", [lambda function: function, by_formula], ids=["kernel", "formula"]
)
def test_token_stats_fields(route):
    logits = torch.tensor([[0, math.log(3)], [math.nan, 0]], requires_grad=True)
    found = route(ours.token_stats)(logits, torch.tensor([0, 7], dtype=torch.int32), ignore_index=7)
    assert_close(found.log_prob, torch.tensor([math.log(0.25), 0]))
    assert_close(found.entropy, torch.tensor([0.5623351, 0]))
    assert_close(found.argmax, torch.tensor([1, -1]))
    assert_close(torch.autograd.grad(found.log_prob.sum(), logits)[0][0], torch.tensor([3, -3]) / 4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("dim", [0, -1, (2, 0), [1, 2], (0, 1, 2)], ids=str)
@pytest.mark.parametrize("keepdim", [False, True])
def test_logsumexp_is_pytorchs(dtype, dim, keepdim):
    x = torch.randn(400, 3, 5).to(dtype).permute(2, 1, 0)
    x[0, 0, 0] = -INF
    found = differentiate(lambda x, y: ours.logsumexp(x, dim, keepdim), x, x)
    expected = differentiate(lambda x, y: torch.logsumexp(x.double(), dim, keepdim).to(dtype), x, x)
    assert_close(found, expected)
    assert found[0].is_contiguous()
    assert found[0].untyped_storage().resizable()


@pytest.mark.parametrize("offset", [0, 1, 10_000])
@pytest.mark.parametrize("classes", [2, 5000])
def test_logsumexp_keeps_its_digits_at_every_size(offset, classes):
    x = torch.full((classes,), offset - 40.0).index_fill(0, torch.tensor(0), offset)
    rest = (classes - 1) * math.exp(-40)
    result = ours.logsumexp(x.requires_grad_(), 0)
    assert result.item() == pytest.approx(offset + rest, rel=1e-6, abs=0)
    x = torch.full((classes,), float(offset), requires_grad=True)
    (gradient,) = torch.autograd.grad(ours.logsumexp(x, 0), x)
    assert_close(gradient, torch.full_like(x, 1 / classes), rtol=1e-6, atol=0)


def test_logsumexp_at_the_edges(monkeypatch):
    x, theirs = torch.tensor([[INF, 0], [-INF, -INF], [math.nan, 0]]), torch.logsumexp
    monkeypatch.setattr(torch, "logsumexp", ours.logsumexp)
    for tensor in (x, x[:, :0], torch.ones(2, 3, dtype=torch.int64), x[0, 1]):
        assert_close(ours.logsumexp(tensor, -1), theirs(tensor, -1), equal_nan=True)
    out = torch.empty(3)
    assert ours.logsumexp(x, 1, out=out) is out
    for dim, error in [(2, IndexError), ((0, 0), RuntimeError), (0.5, TypeError)]:
        with pytest.raises(error):
            ours.logsumexp(x, dim)


X, LABELS = torch.zeros(2, 3), torch.tensor([0, 1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ours.entropy_from_logits(X.numpy()), TypeError, "x must be a tensor"),
        (lambda: ours.entropy_from_logits(X[0, 0]), ValueError, "class axis"),
        (lambda: ours.entropy_from_logits(X, 2), IndexError, "dim 2"),
        (lambda: ours.entropy_from_logits(X, temperature=0), ValueError, "temperature"),
        (lambda: ours.entropy_from_logits(X, temperature=X[0, 0] + 1), TypeError, "temperature"),
        (lambda: ours.entropy_from_logits(X, mask=LABELS), TypeError, "mask"),
        (lambda: ours.entropy_from_logits(X, mask=X > 0), ValueError, "rows' shape"),
        (lambda: ours.kl_from_logits(X, X.long()), TypeError, "q_logits"),
        (lambda: ours.kl_from_logits(X, X[:, :1]), ValueError, "same classes"),
        (lambda: ours.js_from_logits(X, X, beta=1), ValueError, "beta"),
        (lambda: ours.token_stats(X, LABELS[:1]), ValueError, "target must have the shape"),
        (lambda: ours.token_stats(X, LABELS.float()), TypeError, "integers"),
        (lambda: ours.token_stats(X, LABELS + 2), IndexError, "out of range"),
        (lambda: ours.token_stats(X, LABELS - 100, ignore_index=-99), IndexError, "out of range"),
    ],
)
def test_errors_name_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
