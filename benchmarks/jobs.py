"""Whole language-model jobs on distilgpt2, with fastinfo and with stock PyTorch and transformers.

    python benchmarks/jobs.py [--only REGEX] [--tokens 512] [--repeats 3] [--threads 2]

Each side's results are compared before it is timed. The exit status is 1 if they disagree or a
target is missed. Needs transformers and peft, and downloads the model (350 MB) on first use.
"""

import argparse
import copy
import functools
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import peft
import torch
import transformers
from torch import Tensor
from torch.nn import functional

import fastinfo
import fastinfo.compat.torch as fast
from fastinfo.bench.environment import fair_environment, restart_with
from fastinfo.bench.measure import wait_for_idle_threads
from fastinfo.bench.memory import call_with_peak_memory
from fastinfo.bench.report import Table, render
from fastinfo.compat.torch._linear_layers import multiplies_bfloat16
from fastinfo.compat.transformers import Sampler, fuse_head

MODEL = "distilbert/distilgpt2"
SEQUENCE = 128
BETA = 0.5

# Relative to a tensor's norm. Rounding in PyTorch's own log_softmax takes a sixth of this.
TOLERANCE = 3e-3


class Sides(NamedTuple):
    """Two ways to do a job. Each returns the tensors in which they must agree, if there are any."""

    baseline: Callable[[], Any]
    ours: Callable[[], Any]
    tolerance: float | None = TOLERANCE


@functools.cache
def pretrained() -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return model.requires_grad_(False)


def with_adapter() -> Any:
    """The model with LoRA on its attention, some way into training. The base weights are shared."""
    torch.manual_seed(0)
    shared = {id(parameter): parameter for parameter in pretrained().parameters()}
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["c_attn"], fan_in_fan_out=True)
    model = peft.get_peft_model(copy.deepcopy(pretrained(), shared), config)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    return model.train()


def batch(tokens: int) -> Tensor:
    shape = (max(tokens // SEQUENCE, 1), min(tokens, SEQUENCE))
    return torch.randint(5000, shape, generator=torch.Generator().manual_seed(0))


def training_step(model: Any, loss_of: Callable[[Any], Tensor]) -> Callable[[], list[Tensor]]:
    """Forward, backward and AdamW. Its learning rate is 0, so that every step is the same one."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=0)

    def step() -> list[Tensor]:
        torch.manual_seed(0)  # for the same dropout on both sides
        optimiser.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimiser.step()
        return [loss.detach(), torch.cat([parameter.grad.flatten() for parameter in trained])]

    return step


def fine_tuning(tokens: int, *, ignored: float = 0.0, autocast: bool = False) -> Sides:
    inputs = batch(tokens)
    labels = inputs.clone()
    labels[:, : int(ignored * labels.shape[1])] = -100  # the prompt

    def loss_of(model: Any) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            return model(inputs, labels=labels).loss

    return Sides(
        training_step(with_adapter(), loss_of),
        training_step(fuse_head(with_adapter()), loss_of),
        tolerance=0.2 if autocast else TOLERANCE,
    )


def distillation(tokens: int) -> Sides:
    inputs, student = batch(tokens), with_adapter()

    def stock_divergence(teacher_logits: Tensor, student_logits: Tensor) -> Tensor:
        log_p, log_q = teacher_logits.log_softmax(-1), student_logits.log_softmax(-1)
        weighted = torch.stack([log_p + math.log(BETA), log_q + math.log(1 - BETA)])
        log_mixture = weighted.logsumexp(0)
        from_p = functional.kl_div(log_mixture, log_p, reduction="none", log_target=True)
        from_q = functional.kl_div(log_mixture, log_q, reduction="none", log_target=True)
        return (BETA * from_p + (1 - BETA) * from_q).sum(-1)

    def step(divergence: Callable[[Tensor, Tensor], Tensor]) -> Callable[[], list[Tensor]]:
        return training_step(
            student,
            lambda model: divergence(pretrained()(inputs).logits, model(inputs).logits).mean(),
        )

    return Sides(step(stock_divergence), step(functools.partial(fast.js_from_logits, beta=BETA)))


def policy(tokens: int) -> Sides:
    inputs, model = batch(tokens), with_adapter()
    actions, advantages = inputs.roll(-1, dims=1), torch.randn(len(inputs), 1)

    def stock_stats(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        log_p = logits.log_softmax(-1)
        return log_p.gather(-1, target.unsqueeze(-1)).squeeze(-1), -(log_p.exp() * log_p).sum(-1)

    def step(stats: Callable[[Tensor, Tensor], Any]) -> Callable[[], list[Tensor]]:
        def loss_of(model: Any) -> Tensor:
            log_prob, entropy = stats(model(inputs).logits, actions)[:2]
            return -(advantages * log_prob + 0.01 * entropy).mean()

        return training_step(model, loss_of)

    return Sides(step(stock_stats), step(fast.token_stats))


def generation(tokens: int) -> Sides:
    """The draws differ, so only the tests can compare them, by their distribution."""
    prompts, length = batch(SEQUENCE).reshape(16, -1), max(tokens // 16, 1)
    generate = functools.partial(
        pretrained().generate,
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=length,
        eos_token_id=None,
        pad_token_id=0,
    )
    return Sides(
        lambda: generate(do_sample=True, top_p=0.9, top_k=0),
        lambda: generate(do_sample=False, logits_processor=[Sampler(top_p=0.9)]),
        tolerance=None,
    )


def head(tokens: int, *, library: Any, trained: bool) -> Sides:
    """Against the bare products, of aligned matrices and into memory that is already there."""
    weight = pretrained().lm_head.weight.detach().requires_grad_(trained)
    hidden = torch.randn(tokens, weight.shape[1], requires_grad=True)
    target = torch.randint(len(weight), (tokens,))
    operands = [each.detach().clone() for each in (hidden, weight, hidden, weight)]
    x, w, for_x, for_w, logits = map(library.asarray, [*operands, torch.ones(tokens, len(weight))])

    def products() -> None:
        library.matmul(x, w.T, out=logits)
        library.matmul(logits, w, out=for_x)
        if trained:
            library.matmul(logits.T, x, out=for_w)

    def ours() -> None:
        loss = fast.linear_cross_entropy(hidden, weight, target)
        torch.autograd.grad(loss, [hidden, weight] if trained else [hidden])

    return Sides(products, ours, tolerance=None)


def selection(tokens: int, *, baseline: Callable[..., Any], ours: Callable[..., Any]) -> Sides:
    logits = pretrained()(batch(min(tokens, 16))).logits[0].numpy()
    return Sides(
        lambda: [baseline(logits) for _ in range(50)][-1],
        lambda: [ours(logits) for _ in range(50)][-1],
        tolerance=None,
    )


class Job(NamedTuple):
    prepare: Callable[[int], Sides]
    speed_up: float  # the least that meets the target
    mib_saved_per_token: float = -math.inf


JOBS = {
    "adapter step": Job(fine_tuning, speed_up=1.4),
    "adapter step, bfloat16": Job(functools.partial(fine_tuning, autocast=True), speed_up=1.7),
    "adapter step, 3/4 ignored": Job(functools.partial(fine_tuning, ignored=0.75), speed_up=1.9),
    "distillation step": Job(distillation, speed_up=2.8, mib_saved_per_token=1e9 / 2**20 / 512),
    "policy step": Job(policy, speed_up=1.35),
    "generate, top-p": Job(generation, speed_up=1.7),
    **{
        f"{state} head, against {library.__name__}'s products": Job(
            functools.partial(head, library=library, trained=state == "trained"), speed_up=1 / 1.1
        )
        for state in ("frozen", "trained")
        for library in (np, torch)
    },
    "top_k, against logsumexp": Job(
        functools.partial(
            selection, baseline=fastinfo.logsumexp, ours=lambda x: fastinfo.top_k(x, 50)
        ),
        speed_up=1 / 2,
    ),
    "sample, against softmax": Job(
        functools.partial(
            selection, baseline=fastinfo.softmax, ours=lambda x: fastinfo.sample(x, top_p=0.9)
        ),
        speed_up=1 / 4,
    ),
}


def seconds_of(call: Callable[[], Any]) -> float:
    wait_for_idle_threads()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(job: Job, tokens: int, repeats: int) -> tuple[list[str], bool]:
    """A row of the table, and whether the job meets its targets."""
    sides = job.prepare(tokens)
    expected, baseline_bytes = call_with_peak_memory(sides.baseline)
    found, our_bytes = call_with_peak_memory(sides.ours)
    is_met, difference = True, ""
    if sides.tolerance is not None:
        error = max(float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True))
        is_met, difference = error <= sides.tolerance, f"{error:.0e}"
    turns = [(seconds_of(sides.baseline), seconds_of(sides.ours)) for _ in range(repeats)]
    baseline, ours = map(statistics.median, zip(*turns, strict=True))
    is_met &= baseline / ours >= job.speed_up
    memory = ["", ""]
    if baseline_bytes is not None and our_bytes is not None:
        memory = [f"{each / 2**20:,.0f}" for each in (baseline_bytes, our_bytes)]
        is_met &= (baseline_bytes - our_bytes) / 2**20 >= job.mib_saved_per_token * tokens
    figures = [f"{baseline:.3f}", f"{ours:.3f}", f"{baseline / ours:.2f}x", f"{job.speed_up:.2f}x"]
    return [*figures, *memory, difference, "met" if is_met else "MISSED"], is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="REGEX", help="the jobs to run")
    parser.add_argument("--tokens", type=int, default=512, help="in a step, or to generate")
    parser.add_argument("--repeats", type=int, default=3, help="timed turns, after a first one")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--markdown", action="store_true")
    options = parser.parse_args()
    names = [name for name in JOBS if re.search(options.only, name)]
    if not names or min(options.tokens, options.repeats, options.threads) < 1:
        parser.error(f"counts must be positive, and --only must match one of {list(JOBS)}")
    restart_with(fair_environment(options.threads, allocator="system"))
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()

    rows, all_met = [], True
    for name in names:
        if "bfloat16" in name and not multiplies_bfloat16():
            print(f"{name}: left out, as this CPU has no bfloat16 products", file=sys.stderr)
            continue
        print(f"{name} ...", file=sys.stderr)
        row, is_met = measure(JOBS[name], options.tokens, options.repeats)
        rows.append([name, *row])
        all_met &= is_met
    columns = ["<job", "baseline s", "fastinfo s", "speed-up", "target"]
    columns += ["baseline MiB", "fastinfo MiB", "difference", "<verdict"]
    title = f"{MODEL}, {options.tokens} tokens, {options.threads} threads"
    print(render(Table(title, columns, rows), options.markdown))
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
