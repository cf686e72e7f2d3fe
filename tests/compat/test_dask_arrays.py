"""fastinfo.compat.dask gives what fastinfo gives on the whole array, however it is chunked."""

import inspect

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
from distributed import Client, LocalCluster
from scipy import sparse

import fastinfo
from fastinfo.compat import dask as compat

RNG = np.random.default_rng(0)
X, Y = 3 * RNG.standard_normal((2, 11, 4, 7))
P, Q = RNG.random((2, 11, 4, 7))
LABELS = np.where(RNG.random((11, 4)) < 0.3, -100, RNG.integers(0, 7, (11, 4)))
LABELS[0] = -100  # a whole chunk that counts for nothing
ROW_WEIGHTS, CLASS_WEIGHTS = RNG.random((11, 4)), RNG.random(7)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(value, first=1):
    """Cut every axis of an array in two uneven chunks."""
    if not isinstance(value, np.ndarray):
        return value
    return da.from_array(value, [(first, n - first) if n > first else (n,) for n in value.shape])


def refuse_to_compute(*args, **options):
    raise AssertionError("computed too early")


def check(name, first, *args, **options):
    expected = getattr(fastinfo, name)(first, *args, **options)
    for convert in (lambda value: chunked(value, 2), lambda value: value):
        with dask.config.set(scheduler=refuse_to_compute):
            lazy_options = {key: convert(value) for key, value in options.items()}
            actual = getattr(compat, name)(chunked(first), *map(convert, args), **lazy_options)
        pairs = [(actual, expected)]
        if isinstance(expected, tuple):
            assert type(actual) is type(expected)
            pairs = zip(actual, expected, strict=True)
        for ours, wanted in pairs:
            if wanted is None:
                assert ours is None
                continue
            assert (ours.shape, ours.dtype) == (wanted.shape, wanted.dtype)
            rtol = 1e-12 if first.dtype == "f8" else 1e-5
            np.testing.assert_allclose(ours.compute(), wanted, rtol=rtol, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_elementwise(dtype):
    check("sigmoid", X.astype(dtype))
    check("log_sigmoid", X.astype(dtype))
    check("surprisal", P.astype(dtype), base=2)


@pytest.mark.parametrize("axis", [-1, 0, (0, 2), None])
def test_softmax_family(axis):
    for name in ("softmax", "log_softmax"):
        check(name, X.astype("f4"), axis, temperature=2.0)
        check(name, X, axis, where=P[0] > 0.3)
    check("logsumexp", X, axis, where=P[:, :1] > 0.3)
    check("logsumexp", X.astype("f4"), axis, keepdims=True)


@pytest.mark.parametrize(("axis", "keepdims"), [(-1, False), (0, True), (None, False)])
def test_measures(axis, keepdims):
    options = {"axis": axis, "keepdims": keepdims, "base": 2}
    check("entropy", P, pseudocount=0.5, **options)
    check("entropy_from_logits", X.astype("f4"), temperature=2.0, **options)
    for name in ("kl_divergence", "js_divergence", "cross_entropy_from_probs"):
        check(name, P, Q, **options)
        if axis == -1:
            check(name, P[0], Q[:, :1], **options)
        check(name, P.astype("f4"), 1.0, **options)
    for name in ("kl_from_logits", "js_from_logits"):
        check(name, X, Y, **options)
    check("js_from_logits", X, Y, beta=0.2, **options)


def test_tables_ensembles_and_tokens():
    check("mutual_information", P, base=2)
    check("ensemble_uncertainty", X, member_axis=1)
    check("ensemble_uncertainty", X, keepdims=True)
    check("token_stats", X, LABELS)
    check("token_stats", X, LABELS, reference=Y, base=2, temperature=2.0)
    check("perplexity", X, LABELS)


@pytest.mark.parametrize("sample_weight", [None, 2.0, ROW_WEIGHTS, ROW_WEIGHTS[:, :1]])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction, sample_weight):
    options = {"reduction": reduction, "sample_weight": sample_weight}
    check("cross_entropy", X.astype("f4"), LABELS, **options)
    check("cross_entropy", X, LABELS, weight=CLASS_WEIGHTS, label_smoothing=0.1, **options)
    check("cross_entropy", X.swapaxes(1, 2), LABELS.astype("f4"), axis=1, **options)
    check("cross_entropy", X, P, weight=CLASS_WEIGHTS, temperature=2.0, **options)
    check("distillation_loss", X, Y, temperature=2.0, **options)
    check("binary_cross_entropy", X[..., 0], P[..., 0], pos_weight=Q[0, :, 0], **options)
    check("squared_error", X[..., 0].astype("f4"), 1.0, **options)
    check("gaussian_nll", X[..., 0], Y[..., 0], P[..., 0], **options)


def test_one_hot_integers():
    check("cross_entropy", X, np.eye(7, dtype=int)[LABELS % 7])


def test_one_row():
    check("cross_entropy", X[0, 0], 3, weight=CLASS_WEIGHTS)


@pytest.mark.filterwarnings("error")
def test_mean_of_nothing_is_nan():
    check("cross_entropy", X, np.full_like(LABELS, -100))
    check("cross_entropy", X[:0], LABELS[:0])


def test_unknown_chunk_sizes():
    keep = ROW_WEIGHTS[:, 0] > 0.3
    logits, labels = chunked(X)[chunked(keep)], chunked(LABELS)[chunked(keep)]
    assert np.isnan(logits.shape[0])
    expected = fastinfo.cross_entropy(X[keep], LABELS[keep])
    assert compat.cross_entropy(logits, labels).compute() == pytest.approx(expected)
    np.testing.assert_array_equal(compat.kl_from_logits(logits, logits).compute(), 0)


PAIR_MEASURES = [
    "kl_divergence",
    "js_divergence",
    "cross_entropy_from_probs",
    "kl_from_logits",
    "js_from_logits",
]
TWO_TABLES = [
    *PAIR_MEASURES,
    "cross_entropy",
    "distillation_loss",
    "binary_cross_entropy",
    "squared_error",
    "gaussian_nll",
]
TABLE = pd.DataFrame(P[:, 0, :3], columns=list("abc"))
CONTAINERS = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.astype("Float64"),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "xarray": lambda table: xr.DataArray(table, dims=("row", "kind")),
    "lazy xarray": lambda table: xr.DataArray(table, dims=("row", "kind")).chunk(row=4),
    "lazy frame": lambda table: dd.from_pandas(table, npartitions=2, sort=False),
}


@pytest.mark.parametrize("name", PAIR_MEASURES)
@pytest.mark.parametrize("other", [Q[0, 0], Q[0], Q[:1, :1], 1.0])
def test_unknown_chunk_sizes_broadcast_both_ways(name, other):
    keep = ROW_WEIGHTS[:, 0] > 0.3
    rows, lazy_rows = P[keep, :1], chunked(P[:, :1])[chunked(keep)]
    eager, lazy = getattr(fastinfo, name), getattr(compat, name)
    np.testing.assert_allclose(lazy(lazy_rows, other).compute(), eager(rows, other), rtol=1e-12)
    np.testing.assert_allclose(lazy(other, lazy_rows).compute(), eager(other, rows), rtol=1e-12)


def test_an_unknown_chunk_of_one_row_is_not_broadcast():
    p = da.from_array(P[:6, 0], (3, -1))
    first, second = (p[da.from_array(np.arange(6) != left_out, 3)] for left_out in (0, 5))
    second = second[second[:, 0] != P[3, 0, 0]]
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        compat.kl_divergence(first[first[:, 0] != P[1, 0, 0]], second).compute()


@pytest.mark.parametrize("container", CONTAINERS)
def test_tables_are_read_lazily_and_their_columns_must_agree(container):
    table, swapped = map(CONTAINERS[container], [TABLE, TABLE[list("bac")]])
    for name in TWO_TABLES:
        with dask.config.set(scheduler=refuse_to_compute):
            result = getattr(compat, name)(table, table)
            with pytest.raises(ValueError, match="labels"):
                getattr(compat, name)(table, swapped)
        expected = getattr(fastinfo, name)(TABLE, TABLE)
        np.testing.assert_allclose(result.compute(), expected, rtol=1e-12)


@pytest.mark.parametrize("container", ["pandas", "lazy frame"])
def test_row_labels_must_agree(container):
    convert, labels = CONTAINERS[container], pd.Series(np.arange(11) % 3)
    expected = fastinfo.cross_entropy(TABLE, labels)
    assert compat.cross_entropy(convert(TABLE), convert(labels)).compute() == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="labels"):
        compat.cross_entropy(convert(TABLE), convert(labels[::-1])).compute()


def test_tensors():
    logits = torch.tensor(X).bfloat16()
    np.testing.assert_array_equal(compat.logsumexp(logits).compute(), fastinfo.logsumexp(logits))


@pytest.mark.parametrize("name", compat.__all__)
def test_help_shows_the_options_of_the_numpy_form(name):
    lazy, eager = getattr(compat, name), getattr(fastinfo, name)
    options = [option for option in inspect.signature(eager).parameters if option != "out"]
    assert all(f"\n{option} : " in lazy.__doc__ for option in options)
    accepted = lazy.__code__.co_varnames
    assert "options" in accepted or set(options) <= set(accepted)


def test_merging_the_class_axis_keeps_blocks_small():
    result = compat.softmax(da.zeros((1000, 1000), chunks=(1000, 100)))
    assert result.chunksize == (100, 1000)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: compat.softmax(x, axis=3), np.exceptions.AxisError, "axis 3"),
        (lambda x: compat.softmax(x, temperature=0), ValueError, "temperature"),
        (lambda x: compat.entropy(x.astype(complex)), TypeError, "complex"),
        (lambda x: compat.cross_entropy(x, LABELS[1:]), ValueError, "target has shape"),
        (lambda x: compat.cross_entropy(x, LABELS, weight=[1, 2]), ValueError, "weight has shape"),
        (lambda x: compat.cross_entropy(x, LABELS, reduction="max"), ValueError, "reduction"),
        (lambda x: compat.kl_divergence(x, P[1:]), ValueError, "broadcast"),
        (lambda x: compat.squared_error(x, Y[..., :1]), ValueError, "target has shape"),
        (lambda x: compat.kl_divergence(x, P[..., :1]), ValueError, "class axis"),
        (lambda x: compat.js_from_logits(P[..., :1], x), ValueError, "class axis"),
        (lambda x: compat.cross_entropy(x, P, ignore_index=0), ValueError, "ignore_index"),
        (lambda x: compat.cross_entropy(x[..., :1], LABELS[..., None]), ValueError, "binary"),
        (lambda x: compat.entropy(pd.Series([0, 1], dtype="category")), TypeError, "from_labels"),
        (lambda x: compat.entropy(sparse.eye_array(3)), TypeError, "sparse"),
        (lambda x: compat.entropy(np.ma.masked_array(P)), TypeError, "masked"),
        (
            lambda x: compat.cross_entropy(x, LABELS, weight=pd.Series(CLASS_WEIGHTS)[::-1]),
            ValueError,
            "order",
        ),
    ],
)
def test_mistakes_are_reported_before_computing(call, error, message):
    with pytest.raises(error, match=message):
        call(chunked(X))


@pytest.mark.parametrize(
    ("name", "target", "error", "message"),
    [
        ("cross_entropy", np.full_like(LABELS, 7), IndexError, "out of range"),
        ("cross_entropy", -P, ValueError, "negative"),
        ("cross_entropy", (3 * P).astype(int), ValueError, "one-hot"),
        ("binary_cross_entropy", 255 * P, ValueError, "target"),
    ],
)
def test_bad_values_are_reported_when_computing(name, target, error, message):
    loss = getattr(compat, name)(chunked(X), target)
    with pytest.raises(error, match=message):
        loss.compute()


def test_cluster_computes_more_than_its_memory(tmp_path):
    rows, classes, worker_memory = 400_000, 1000, 500 * 2**20
    rng = np.random.default_rng(1)
    labels, weights = rng.integers(0, classes, rows), rng.random(rows)
    scores, gains = rng.standard_normal(classes).astype("f4"), rng.integers(1, 4, rows)
    # Each row is one of three multiples of `scores`, so the answer is cheap to get directly.
    column = da.from_array(gains.astype("f4"), 7001)[:, None]
    logits = column * da.from_array(scores, 600)
    assert logits.nbytes > 1.5 * 2 * worker_memory
    log_probs = fastinfo.log_softmax(np.arange(4, dtype="f4")[:, None] * scores)
    expected = np.average(-log_probs[gains, labels], weights=weights)

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        memory_limit=worker_memory,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP: keep that on loopback, on a free port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        workers = set(client.nthreads())
        loss = client.compute(compat.cross_entropy(logits, labels, sample_weight=weights)).result()
        assert set(client.nthreads()) == workers  # none was restarted for using too much
    assert len(workers) == 2
    assert loss == pytest.approx(expected, rel=1e-6)
