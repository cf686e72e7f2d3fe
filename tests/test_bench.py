"""The benchmark's cases, inputs and checks. Nothing here asserts how long a call takes."""

import contextlib
import dataclasses
import sys
import time

import numpy as np
import pytest

import fastinfo
from fastinfo.bench import check, measure, memory
from fastinfo.bench.cases import (
    DTYPES,
    FUNCTIONS,
    LAYOUTS,
    PATTERNS,
    Case,
    Data,
    build_cases,
    parse_shape,
)
from fastinfo.bench.inputs import Dataset
from fastinfo.bench.peers.with_numpy import NumPy
from fastinfo.bench.race import Rules, run_cases

SOFTMAX = Case(FUNCTIONS["softmax"], Data((4, 5)))


def race(cases, peer_class=NumPy, threads=1, **rules):
    before = fastinfo.get_num_threads()
    try:
        return list(run_cases(cases, [peer_class("numpy", threads)], Rules(threads, 1e-4, **rules)))
    finally:
        fastinfo.set_num_threads(before)


def test_every_row_names_a_public_function():
    assert {function.public_name for function in FUNCTIONS.values()} <= set(fastinfo.__all__)


@pytest.mark.parametrize(
    ("text", "default_axis", "expected"),
    [
        ("7", -1, ((7,), -1)),
        ("2x3x4@1", 0, ((2, 3, 4), 1)),
        ("2x3x4@2", -1, ((2, 3, 4), -1)),
        ("2x3x4", -3, ((2, 3, 4), 0)),
    ],
)
def test_shapes_are_parsed(text, default_axis, expected):
    assert parse_shape(text, default_axis) == expected


def test_patterns_go_only_to_the_functions_they_apply_to():
    cases = build_cases(
        ["softmax", "entropy", "kl_from_logits"], ["3x4"], ["float32"], ["sparse", "near-equal"]
    )
    assert [str(case) for case in cases] == [
        "entropy 3x4 float32 sparse",
        "kl_from_logits 3x4 float32 near-equal",
    ]


def test_patterns_hold_the_values_they_name():
    def dataset(pattern):
        return Dataset(Data((200, 50), pattern=pattern))

    masked = dataset("masked-inf")
    assert np.isneginf(masked.logits).mean() == pytest.approx(0.5, abs=0.03)
    assert np.isfinite(masked.logits[np.arange(200), masked.labels]).all()
    assert (dataset("masked-1e9").logits == -1e9).mean() == pytest.approx(0.5, abs=0.03)
    assert dataset("confident").probs.max(axis=1).min() == 1
    assert 140 < np.abs(dataset("offset").logits.mean(axis=1)).max() < 152
    assert np.ptp(dataset("spread").logits, axis=1).min() > 200
    assert (dataset("sparse").probs == 0).mean() > 0.85
    near = dataset("near-equal")
    assert 0 < np.abs(near.logits - near.other_logits).max() < 0.01


def test_pairwise_patterns_hold_the_rows_they_name():
    def rows(pattern):
        dataset = Dataset(Data((40, 9), dtype="float64", pattern=pattern))
        return np.concatenate(dataset.arguments(FUNCTIONS["pairwise_kl"]))

    assert len(np.unique(rows("equal-rows"), axis=0)) == 1
    assert 0.4 < (fastinfo.pairwise_kl(rows("clustered")) < 0.01).mean() < 0.6
    assert (rows("empty-rows").sum(axis=1) == 0).mean() == 0.5
    assert rows("heavy-row")[0].sum() > 10_000


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_layouts_change_the_strides_but_not_the_values(layout):
    logits = Dataset(Data((4, 5), layout=layout)).logits
    assert not logits.flags.c_contiguous
    np.testing.assert_array_equal(logits, Dataset(Data((4, 5))).logits)


def test_fastinfo_passes_the_check_in_every_pattern_layout_and_dtype():
    cells = race(
        build_cases(["core"], ["6x9"], ["float32"], PATTERNS)
        + build_cases(["core"], ["3x9x4@1"], ["float64"], layouts=LAYOUTS)
        + build_cases(["core"], ["6x9"], DTYPES[2:])
    )
    assert [f"{cell}: {e.problem}" for cell in cells for e in cell.entries if e.problem] == []
    for cell in cells:
        assert (cell.cost("plain") is not None) == bool(cell.data.variation)


def test_threaded_cells_are_also_timed_on_one_thread(monkeypatch):
    softmax, counts = fastinfo.softmax, set()
    monkeypatch.setattr(
        fastinfo, "softmax", lambda x: counts.add(fastinfo.get_num_threads()) or softmax(x)
    )
    (cell,) = race([SOFTMAX], threads=2)
    assert counts == {1, 2}
    assert set(cell.baselines) == {"limit", "one_thread"}


def test_a_wrong_or_failing_recipe_is_named_and_not_counted():
    class Careless(NumPy):
        def softmax_via_no_division(self, x):
            return np.exp(x)

        def softmax_via_nothing(self, x):
            raise NotImplementedError("no kernel\nfor this")

    (cell,) = race([SOFTMAX], Careless)
    assert [(entry.label, entry.problem, entry.timing is not None) for entry in cell.entries] == [
        ("fastinfo", None, True),
        ("numpy", None, True),
        ("numpy (no_division)", "disagrees with the reference", True),
        ("numpy (nothing)", "NotImplementedError: no kernel", False),
    ]
    cell.entries[2].timing.seconds = 1e-12
    assert cell.fastest_peer().label == "numpy"


def test_comparison_reports_the_worst_relative_error():
    expected = np.full((4, 5), 1e-6)
    result = expected.copy()
    result[2, 3] *= 1 + 1e-4
    assert check.compare([result], [expected], SOFTMAX) == (None, pytest.approx(1e-4))


@pytest.mark.parametrize(
    "results",
    [[np.zeros((4, 5))], [np.full((4, 5), np.nan)], [np.full((5, 4), 1e-6)], []],
    ids=["zeros", "nan", "shape", "missing"],
)
def test_comparison_refuses_wrong_results_however_small(results):
    assert check.compare(results, [np.full((4, 5), 1e-6)], SOFTMAX).problem


def test_the_sample_of_a_large_result_covers_every_class():
    expected = np.ones((200_000, 2))
    case = dataclasses.replace(SOFTMAX, data=Data(expected.shape))
    assert check.compare([expected * [1, 2]], [expected], case).problem


def test_contenders_take_turns():
    order = []

    def setting(name):
        return lambda: contextlib.nullcontext(order.append(name))

    stopwatches = [measure.Stopwatch(int, setting=setting(name)) for name in "ab"]
    measure.interleave(stopwatches, seconds=1e-4, threads=1)
    assert "".join(order).startswith("ababab")


def test_what_runs_before_each_call_is_not_timed():
    order = []

    def before_call():
        order.append("a")
        time.sleep(0.01)

    stopwatch = measure.Stopwatch(lambda: order.append("b"), before_call=before_call)
    stopwatch.take_turn(1e-4)
    assert set("".join(order).split("ab")) == {""}
    assert stopwatch.best < 0.01


def test_with_a_cold_allocator_fastinfo_gives_up_its_blocks_before_every_call(monkeypatch):
    softmax, order = fastinfo.softmax, []
    monkeypatch.setattr(fastinfo, "softmax", lambda x: order.append("b") or softmax(x))
    monkeypatch.setattr(fastinfo, "release_memory", lambda: order.append("a"))
    race([Case(FUNCTIONS["softmax"], Data((200, 200)))], allocator="cold")
    assert "ab" in "".join(order)
    assert "bb" not in "".join(order)


def test_jax_also_runs_with_wide_vectors_where_the_cpu_has_them(monkeypatch):
    with_jax = pytest.importorskip("fastinfo.bench.peers.with_jax")
    monkeypatch.setattr(with_jax, "supported_isas", lambda: ["avx512"])
    (cell,) = race([SOFTMAX], with_jax.Jax)
    assert [(e.recipe, e.problem) for e in cell.entries[1:]] == [("", None), ("512-bit", None)]


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_peak_memory_counts_a_result_that_could_have_reused_a_block():
    logits = np.ones((5, 1 << 20), np.float32)
    fastinfo.softmax(logits)
    _, peak = memory.call_with_peak_memory(lambda: fastinfo.softmax(logits))
    assert peak > 0.8 * logits.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_peak_memory_counts_a_temporary_that_is_already_freed():
    _, peak = memory.call_with_peak_memory(lambda: np.ones(20 << 20, np.uint8).max())
    assert 16 << 20 < peak < 26 << 20
