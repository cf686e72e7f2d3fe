"""linear_cross_entropy: blocks of rows, rows left out, dtypes, memory and errors."""

import tracemalloc

import awkward
import ml_dtypes
import numpy as np
import pytest
from oracle import assert_close, assert_same_bits, call, expect

import fastinfo
from fastinfo import _linear_layer

NAME = "linear_cross_entropy_and_grad"
CLASSES, WIDTH = 11, 6


@pytest.fixture(params=["one block", "many blocks", "products in pieces"])
def blocks(request, monkeypatch):
    if request.param == "products in pieces":
        monkeypatch.setattr(_linear_layer, "_UNTHREADED_PRODUCT", 4 * CLASSES * WIDTH)
    if request.param == "many blocks":
        monkeypatch.setattr(_linear_layer, "SMALL_BLOCK_BYTES", 0)
        monkeypatch.setattr(_linear_layer, "_BLOCK_ROWS", 4)
        monkeypatch.setattr(_linear_layer, "_SLICE_BYTES", 200)


def problem(rng, rows=(23,), dtype=np.float64):
    return {
        "features": rng.standard_normal((*rows, WIDTH)).astype(dtype),
        "coef": rng.standard_normal((CLASSES, WIDTH)).astype(dtype),
        "bias": rng.standard_normal(CLASSES).astype(dtype),
        "target": rng.integers(CLASSES, size=rows),
    }


def check(arguments, rtol=1e-12):
    wanted = expect(NAME, **arguments)
    found = call(NAME, **arguments)
    for got, want in zip(found, wanted, strict=True):
        assert_close(got, want, rtol, scale=np.nan_to_num(np.max(abs(want), initial=0)))
    assert_close(call("linear_cross_entropy", **arguments)[0], wanted[0], rtol, scale=1)
    return found


@pytest.mark.parametrize("rows", [(), (0,), (23,), (3, 7)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("soft", [False, True])
def test_every_option(rows, reduction, soft, blocks, rng):
    arguments = problem(rng, rows) | {"reduction": reduction}
    if soft:
        arguments["target"] = rng.random((*rows, CLASSES))
    check(arguments)
    arguments |= {"l2": 0.3, "temperature": 1.5, "ignore_index": -100 if soft else 2}
    check(arguments)
    arguments["weight"] = rng.integers(3, size=CLASSES)
    arguments["sample_weight"] = rng.integers(3, size=rows[-1:])
    check(arguments)
    check(arguments | {"label_smoothing": 0.2})


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("layout", awkward.VIEWS)
def test_dtypes_and_layouts(dtype, layout, blocks, rng):
    arguments = {name: layout(value) for name, value in problem(rng, (3, 7), dtype).items()}
    loss, *grads = check(arguments | {"l2": 0.1}, 1e-2 if np.dtype(dtype).itemsize == 2 else 1e-5)
    assert type(loss) is np.float64
    assert {grad.dtype.type for grad in grads} == {np.float64 if dtype is np.int8 else dtype}


@pytest.mark.parametrize("rows", [525, 9000])
def test_many_rows_of_a_thin_layer(rows, rng):
    check(problem(rng, (rows,)))


def test_no_product_of_a_thin_layer_is_large_enough_to_wake_blas_threads():
    multiplications = []

    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc, method, left, right, **options):
            multiplications.append(left.size * right.shape[1])
            return ufunc(np.asarray(left), np.asarray(right), **options)

    rows, classes, width = 50_000, 10, 50
    features, gradient = (np.ones((rows, size)).view(Watched) for size in (width, classes))
    layer = _linear_layer.dense_layer(
        rows, np.ones((classes, width)), np.ones(classes), np.dtype(float)
    )
    layer.forward(features)
    layer.backward(features, gradient, wrt=["features", "coef", "bias"])
    assert sum(multiplications) == rows * classes * (3 * width + 1)
    assert max(multiplications) < 460_800


@pytest.mark.parametrize("l2", [1e-300, 1e-30, 1e250])
def test_extreme_l2(l2, rng):
    check(problem(rng) | {"l2": l2, "reduction": "sum", "sample_weight": 0})


def test_mixed_dtypes_promote(rng):
    arguments = problem(rng, dtype=np.float32)
    arguments["bias"] = arguments["bias"].astype(np.float64)
    assert all(part.dtype == np.float64 for part in check(arguments))


@pytest.mark.parametrize("how", ["target", "sample_weight", "weight"])
def test_rows_left_out_are_never_read(how, blocks, rng):
    arguments = problem(rng)
    out = arguments["target"] < 4
    arguments[how] = {
        "target": np.where(out, -100, arguments["target"]),
        "sample_weight": ~out,
        "weight": np.arange(CLASSES) >= 4,
    }[how]
    clean = check(arguments)
    arguments["features"][out] = np.nan
    assert_same_bits(call(NAME, **arguments), clean)


def test_nothing_left_gives_nan_and_only_the_priors_gradient(rng):
    arguments = problem(rng) | {"target": np.full(23, -100), "l2": 0.5}
    loss, grads = fastinfo.linear_cross_entropy_and_grad(**arguments)
    assert np.isnan(loss)
    assert not grads.features.any()
    np.testing.assert_array_equal(grads.coef, arguments["coef"])


def test_masked_classes_and_overflow_do_not_warn(blocks, rng):
    arguments = problem(rng) | {"target": np.ones(23, int)}
    arguments["bias"][0] = -np.inf
    check(arguments)
    arguments["features"][0] = 1e308
    assert np.isnan(call(NAME, **arguments)[0])


@pytest.mark.parametrize("wrt", [(), "coef", ["features"], {"bias", "coef"}])
def test_wrt_skips_gradients(wrt, blocks, rng):
    arguments = problem(rng)
    everything = fastinfo.linear_cross_entropy_and_grad(**arguments)[1]
    grads = fastinfo.linear_cross_entropy_and_grad(**arguments, wrt=wrt)[1]
    for name, grad in grads._asdict().items():
        np.testing.assert_array_equal(grad, getattr(everything, name) if name in wrt else None)


def peak_mib(function, *arguments, **options):
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_logits_exist_only_in_blocks(dtype, monkeypatch):
    monkeypatch.setattr(_linear_layer, "_LARGEST_BLOCK_BYTES", 2**21)
    features, coef = np.ones((2000, 8), dtype), np.ones((4000, 8), dtype)
    peak = peak_mib(fastinfo.linear_cross_entropy_and_grad, features, coef, np.zeros(2000, int))
    assert peak < 3  # the logits would take 30 MiB


def unaligned(array):
    memory = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


@pytest.mark.parametrize("stored", [unaligned, lambda array: array.astype(">f4")])
@pytest.mark.parametrize("name", ["features", "coef"])
def test_unaligned_and_swapped_matrices_are_not_copied_whole(name, stored, monkeypatch):
    monkeypatch.setattr(_linear_layer, "_SLICE_BYTES", 2**18)
    monkeypatch.setattr(_linear_layer, "_LARGEST_BLOCK_BYTES", 2**20)
    arguments = dict.fromkeys(["features", "coef"], np.ones((2, 512), np.float32))
    arguments[name] = stored(np.ones((4096, 512), np.float32))
    arguments |= {"target": np.zeros(len(arguments["features"]), int), "l2": 0.1}
    other = "coef" if name == "features" else "features"
    assert peak_mib(fastinfo.linear_cross_entropy_and_grad, **arguments, wrt=other) < 2  # of 8


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_l2_has_the_precision_of_the_call(dtype, blocks, rng):
    arguments = problem(rng) | {"l2": 0.7}
    check(arguments | {"coef": arguments["coef"].astype(dtype)}, rtol=1e-13)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("density", [0.0, 0.02, 0.5])
def test_sparse_features_give_the_dense_result(layout, density, blocks, rng):
    sparse = pytest.importorskip("scipy.sparse")
    arguments = problem(rng, dtype=np.float32) | {
        "l2": 0.1,
        "sample_weight": rng.integers(3, size=23),
    }
    dense = arguments.pop("features") * (rng.random((23, WIDTH)) < density)
    for kind, values in [("array", dense), ("matrix", (4 * dense).astype(np.int8))]:
        features = getattr(sparse, f"{layout}_{kind}")(values)
        loss, *expected = call(NAME, features=values, **arguments)
        by_default = fastinfo.linear_cross_entropy_and_grad(features, **arguments)
        named = call(NAME, features=features, **arguments, wrt=["features", "coef", "bias"])
        assert by_default[1].features is None
        found = [by_default[0], *by_default[1][1:], *named]
        for got, want in zip(found, [loss, *expected[1:], loss, *expected], strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("rows", [(), (3, 7)])
def test_sparse_features_with_other_than_two_axes(rows, blocks, rng):
    sparse = pytest.importorskip("scipy.sparse")
    arguments = problem(rng, rows) | {"reduction": "none"}
    found = fastinfo.linear_cross_entropy(
        **arguments | {"features": sparse.coo_array(arguments["features"])}
    )
    assert_close(found, fastinfo.linear_cross_entropy(**arguments))


def test_repeated_sparse_entries_add_up_and_stay_as_they_are():
    sparse = pytest.importorskip("scipy.sparse")
    features = sparse.csr_array(([1, 0, 2], [1, 0, 1], [0, 3]), shape=(1, 2))
    loss = fastinfo.linear_cross_entropy(features, np.eye(2), [0])
    assert loss == pytest.approx(np.log1p(np.exp(3)))
    assert (features.data.tolist(), features.indices.tolist()) == ([1, 0, 2], [1, 0, 1])


def test_a_billion_sparse_columns_take_no_memory():
    sparse = pytest.importorskip("scipy.sparse")
    features = sparse.coo_array(([1.0, 2.0], ([0, 1], [5, 10**9 - 1])), shape=(2, 10**9))
    coef = np.broadcast_to([[0.0], [1.0]], (2, 10**9))
    assert peak_mib(fastinfo.linear_cross_entropy, features, coef, [0, 0]) < 1
    losses = fastinfo.linear_cross_entropy(features, coef, [0, 0], reduction="none")
    np.testing.assert_allclose(losses, np.log1p(np.exp([1, 2])))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"coef": np.ones((CLASSES, 5))}, ValueError, "width"),
        ({"coef": np.ones(WIDTH)}, ValueError, "width"),
        ({"features": 1.0}, ValueError, "width"),
        ({"features": np.ones((23, WIDTH), complex)}, TypeError, "real numbers"),
        ({"bias": np.ones(1)}, ValueError, "bias"),
        ({"target": np.zeros(22, int)}, ValueError, "target"),
        ({"target": np.arange(23)}, IndexError, "11 at position 11"),
        ({"target": -np.ones((23, CLASSES))}, ValueError, "target"),
        ({"target": np.full((23, CLASSES), -100)}, ValueError, "class axis"),
        ({"target": np.ones((23, CLASSES)), "ignore_index": 0}, ValueError, "ignore_index"),
        (
            {"coef": np.ones((1, WIDTH)), "bias": None, "target": np.ones((23, 1), int)},
            ValueError,
            "binary_cross_entropy",
        ),
        ({"l2": -1}, ValueError, "l2"),
        ({"weight": [1.0]}, ValueError, "weight"),
        ({"sample_weight": np.ones(5)}, ValueError, "sample_weight"),
        ({"sample_weight": -np.eye(1, 23)[0]}, ValueError, "sample_weight"),
        ({"sample_weight": np.inf}, ValueError, "sample_weight"),
        ({"temperature": 0}, ValueError, "temperature"),
        ({"reduction": "max"}, ValueError, "reduction"),
        ({"wrt": ["weights"]}, ValueError, "wrt"),
    ],
)
def test_bad_input(change, error, message, blocks, rng):
    with pytest.raises(error, match=message):
        call(NAME, **problem(rng) | change)


@pytest.mark.parametrize("name", ["features", "coef", "bias", "target"])
def test_pandas_labels_must_agree(name, rng):
    pd = pytest.importorskip("pandas")
    arrays = problem(rng)
    tables = {k: (pd.DataFrame if v.ndim == 2 else pd.Series)(v) for k, v in arrays.items()}
    assert_close(call(NAME, **tables)[0], call(NAME, **arrays)[0])
    reordered = tables[name].iloc[:, ::-1] if name == "features" else tables[name].iloc[::-1]
    with pytest.raises(ValueError, match="do not line up"):
        call(NAME, **tables | {name: reordered})


def test_other_named_axes_must_agree(rng):
    pd, pl, xr = map(pytest.importorskip, ["pandas", "polars", "xarray"])
    arrays, names = problem(rng), list("abcdef")
    for change, message in [
        ({"weight": pd.Series(np.ones(CLASSES))[::-1]}, "class numbers"),
        ({"bias": pd.Series(arrays["bias"])[::-1]}, "class numbers"),
        ({"features": pd.DataFrame(np.ones((23, WIDTH))).astype("category")}, "categorical"),
        (
            {
                "features": pl.DataFrame(arrays["features"], schema=names),
                "coef": pl.DataFrame(arrays["coef"], schema=names[::-1]),
            },
            "features and coef do not line up",
        ),
        (
            {
                "features": xr.DataArray(arrays["features"], dims=["sample", "feature"]),
                "target": xr.DataArray(arrays["target"], dims=["time"]),
            },
            "features and target do not line up",
        ),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call(NAME, **arrays | change)
