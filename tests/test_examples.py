"""The examples run, save their charts, and agree with scikit-learn and transformers."""

import importlib
import math
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import fastinfo
from fastinfo._dispatch import current_isa

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def _in_empty_directory(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    with threadpool_limits(1, "blas"):  # small products crawl when threads share busy cores
        yield


def run(name, capsys, *, saves_chart=True):
    importlib.import_module(name).main()
    if saves_chart:
        assert imread(f"{name}.png").std() > 0
    return capsys.readouterr().out


def numbers_after(label, output):
    line = re.search(rf"^\s*{re.escape(label)}(.*)", output, re.MULTILINE)[1]
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?(?:e[-+]\d+)?", line)]


def test_digits_learns_and_names_the_instruction_set(capsys):
    output = run("digits", capsys, saves_chart=False)
    assert numbers_after("loss", output)[0] < 0.25
    assert numbers_after("accuracy", output)[0] > 94
    assert 0 < numbers_after("mean entropy", output)[0] < 1
    assert current_isa() in output


def test_digits_times_numpy_on_the_same_result():
    logits, labels = np.random.default_rng(0).normal(size=(20, 10)), np.arange(20) % 10
    theirs = importlib.import_module("digits").numpy_cross_entropy_and_grad(logits, labels)
    for got, expected in zip(theirs, fastinfo.cross_entropy_and_grad(logits, labels), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12)


@pytest.mark.parametrize("alpha", [10.0, 1.0])
def test_softmax_regression_reaches_scikit_learns_coefficients(alpha):
    images, labels = load_digits(return_X_y=True)
    images, labels = images[:500] / 16, labels[:500]
    expected = LogisticRegression(alpha=alpha, solver="newton-cg", tol=1e-12)
    expected.fit(images, labels)
    fit = importlib.import_module("softmax_regression").fit
    coef, bias = fit(images, labels, l2=alpha / (2 * len(labels)))
    np.testing.assert_allclose(coef, expected.coef_, atol=2e-4)
    np.testing.assert_allclose(bias, expected.intercept_, atol=2e-3)


def test_softmax_regression_finds_the_best_prior_between_the_extremes(capsys):
    output = run("softmax_regression", capsys)
    strengths, training, _ = np.loadtxt(output.splitlines()[1:-2]).T
    assert (np.diff(training) >= 0).all()
    assert strengths[0] < numbers_after("Lowest held-out loss at l2", output)[0] < strengths[-1]


def test_language_model_reproduces_the_loss_of_transformers(capsys):
    output = run("language_model", capsys)
    loss = numbers_after("loss, by transformers", output)[0]
    assert numbers_after("loss, by fastinfo", output)[0] == pytest.approx(loss, rel=1e-5)
    assert numbers_after("perplexity", output)[0] == pytest.approx(math.exp(loss), rel=1e-4)
    assert 0 < numbers_after("mean KL to bfloat16", output)[0] < 0.1


def test_ensemble_disagrees_more_on_unfamiliar_digits(capsys):
    output = run("ensemble", capsys)
    total, expected, disagreement = numbers_after("unfamiliar", output)
    assert total == pytest.approx(expected + disagreement, abs=2e-3)
    assert disagreement > 3 * numbers_after("familiar", output)[2]


def test_drift_is_flagged_soon_after_it_begins(capsys):
    output = run("drift", capsys)
    start = numbers_after("Slowdown begins", output)[0]
    assert start <= numbers_after("JS first passes", output)[-1] <= start + 2


def test_distillation_brings_the_student_nearer_and_shows_progress(capsys):
    importlib.import_module("distillation").main(steps=3)
    output = capsys.readouterr()
    first, last = numbers_after("JS divergence from the teacher", output.out)
    assert 0 < last < first < math.log(2)
    assert "3/3" in output.err
