"""Time `top_k` and `sample` on a language model's rows, beside PyTorch and our own softmax.

    python benchmarks/selection.py [--json FILE]

Random draws cannot be checked against the reference, so `sample` has no row in fastinfo-bench.
"""

import argparse
import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import fastinfo
from fastinfo.bench import environment
from fastinfo.bench.cases import Data
from fastinfo.bench.inputs import Dataset
from fastinfo.bench.machine import start_results
from fastinfo.bench.measure import time_calls
from fastinfo.bench.report import cost_table, render, report
from fastinfo.bench.results import OURS, Cell, Entry

SHAPE = (8, 50_000)
K, TOP_P = 50, 0.9


def torch_top_k(logits: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return logits.log_softmax(-1).topk(K)


def torch_sample(logits: torch.Tensor) -> torch.Tensor:
    """Draw from the likeliest classes whose probabilities reach TOP_P."""
    ranked, classes = logits.softmax(-1).sort(descending=True)
    ranked *= ranked.cumsum(-1) - ranked < TOP_P
    return classes.gather(-1, torch.multinomial(ranked, 1))


def cells() -> Iterator[Cell]:
    plain, rng = Dataset(Data(SHAPE)).logits, np.random.default_rng(0)
    for pattern, logits in {"plain": plain, "flat": 0 * plain, "sorted": np.sort(plain)}.items():
        for name, options, peer, simpler in [
            ("top_k", {"k": K}, torch_top_k, fastinfo.logsumexp),
            ("sample", {"top_p": TOP_P, "rng": rng}, torch_sample, fastinfo.softmax),
        ]:
            ours, theirs, baseline = time_calls(
                partial(getattr(fastinfo, name), logits, **options),
                partial(peer, torch.from_numpy(logits)),
                partial(simpler, logits),
                seconds=0.1,
            )
            entries = [Entry(OURS, timing=ours), Entry("torch", timing=theirs)]
            data = Data(SHAPE, pattern=pattern)
            yield Cell(name, data, logits.size, entries, {"simpler": baseline})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    options = parser.parse_args()
    environment.restart_with(environment.fair_environment(threads=1))
    fastinfo.set_num_threads(1)
    results = start_results(shlex.join(sys.argv), 1, environment.DEFAULT_ALLOCATOR)
    results.versions["torch"] = torch.__version__
    results.cells = list(cells())
    if options.json:
        results.save(options.json)
    title = "Time relative to logsumexp (top_k) or softmax (sample)"
    costs = cost_table(title, results.cells, "simpler", lambda cell: cell.function)
    print(report(results), render(costs), sep="\n\n")


if __name__ == "__main__":
    main()
