"""Other libraries' containers as input: PyTorch, pandas, polars, Arrow, xarray, JAX and Dask."""

import dask.array
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
from fresh_process import run_python
from functions import CASES, OUT_CASES, Draw, each, map_arrays
from oracle import assert_close, call, check

import fastinfo
from fastinfo import reference


def tensor(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array.copy())


def transposed_tensor(array):
    return tensor(array.T).permute(*reversed(range(array.ndim)))


def labelled(array):
    return pd.Series(array) if array.ndim == 1 else pd.DataFrame(array)


def nullable(array):
    return labelled(array).convert_dtypes()


def columns(array):
    return {f"column {number}": column for number, column in enumerate(array.T)}


def in_polars(array):
    return pl.Series(array) if array.ndim == 1 else pl.DataFrame(columns(array))


def in_arrow(array):
    return pa.chunked_array([array]) if array.ndim == 1 else pa.table(columns(array))


def in_xarray(array):
    return xr.DataArray(array, dims=[f"length {length}" for length in array.shape])


@each(CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int32])
@pytest.mark.parametrize("container", [tensor, transposed_tensor])
def test_tensors(case, container, dtype):
    case.check(Draw((6, 35), -1, dtype), container)


@each(CASES)
@pytest.mark.parametrize("container", [labelled, nullable, in_polars, in_arrow, in_xarray])
def test_tables(case, container):
    case.check(Draw((7, 6)), container)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_jax_arrays(dtype):
    x = Draw((6, 5), -1, dtype).logits()
    np.testing.assert_equal(fastinfo.softmax(jnp.asarray(x)), fastinfo.softmax(x))


@each(OUT_CASES)
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_out_may_be_a_tensor(case, dtype):
    args, options = case.arguments(Draw((6, 5), -1, dtype))
    wanted = call(case.name, *args, **options)
    args, options = map_arrays(tensor, args, options)
    out = case.out_option(lambda: torch.zeros_like(args[0]))
    results = call(case.name, *args, **options, out=out)
    written = [pair for pair in zip(results, wanted, strict=True) if torch.is_tensor(pair[0])]
    for given, (got, want) in zip(out if isinstance(out, tuple) else [out], written, strict=True):
        assert got is given
        assert torch.equal(got, tensor(want))


@each(OUT_CASES)
def test_autograd_sees_that_out_was_written(case):
    args, options = case.arguments(Draw((6, 5)))
    out = case.out_option(lambda: torch.ones(6, 5, dtype=torch.float64))
    outs = out if isinstance(out, tuple) else [out]
    products = [(torch.ones(1, requires_grad=True) * saved).sum() for saved in outs]
    call(case.name, *args, **options, out=out)
    for product in products:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()


@each(CASES)
def test_tensors_stay_resizable(case):
    args, options = map_arrays(lambda a: tensor(a).clone(), *case.arguments(Draw((6, 5))))
    if case in OUT_CASES:
        options["out"] = case.out_option(lambda: torch.empty_like(args[0]))
    call(case.name, *args, **options)
    for value in filter(torch.is_tensor, [*args, *options.values()]):
        assert value.resize_(1000).shape == (1000,)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_is_read_and_written_where_autograd_is_off(mode):
    parameter = torch.nn.Parameter(torch.zeros(4))
    with mode():
        assert fastinfo.softmax(parameter, out=parameter) is parameter
    assert parameter.tolist() == [0.25] * 4
    with pytest.raises(TypeError, match="out is a tensor that needs a gradient"):
        fastinfo.softmax(torch.zeros(4), out=parameter)


def test_an_inference_tensor_is_written_only_in_inference_mode():
    with torch.inference_mode():
        values = torch.zeros(4)
        fastinfo.sigmoid(values, out=values)
    assert fastinfo.softmax(values).tolist() == [0.25] * 4
    with pytest.raises(RuntimeError, match="inference"):
        fastinfo.softmax(values, out=values)
    assert values.tolist() == [0.5] * 4


def test_tensors_with_no_dense_values_are_refused():
    freed = torch.ones(3, 4)[1:]
    freed.untyped_storage().resize_(0)
    for value in (freed, torch.ones(3).to_sparse()):
        with pytest.raises(TypeError, match="dense tensor"):
            fastinfo.softmax(value)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3)])
def test_tensors_with_no_axis_or_no_element(shape):
    assert fastinfo.softmax(torch.ones(shape)).shape == shape


def test_a_lazily_negated_tensor():
    negated = torch.tensor([1 + 2j, 3 - 1j]).conj().imag
    assert_close(fastinfo.softmax(negated), reference.softmax([-2, 1]))
    with pytest.raises(ValueError, match="out"):
        fastinfo.softmax(torch.ones(2), out=negated)


def test_a_bfloat16_tensor_gives_float32_without_ml_dtypes():
    code = """
        import sys
        sys.modules["ml_dtypes"] = None
        import torch, fastinfo
        result = fastinfo.softmax(torch.ones(4, dtype=torch.bfloat16))
        print(result.dtype, result[0])
    """
    assert run_python(code) == "float32 0.25"


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (torch.ones(3, requires_grad=True), "compat.torch"),
        (torch.ones(3, device="meta"), "compat.torch"),
        (dask.array.ones(3), "compat.dask"),
        (xr.DataArray(dask.array.ones(3)), "compat.dask"),
    ],
    ids=["grad", "device", "dask", "lazy xarray"],
)
def test_what_cannot_be_read_is_refused_with_advice(value, advice):
    with pytest.raises(TypeError, match=advice):
        fastinfo.softmax(value)
    with pytest.raises(TypeError, match=advice):
        fastinfo.kl_divergence(np.ones(3), value)


@pytest.mark.parametrize("other", [["b", "a", "c"], ["a", "b", "d"]], ids=["order", "content"])
def test_pandas_labels_must_agree(other):
    series, others = (pd.Series([0, 1, 2], index) for index in (["a", "b", "c"], other))
    frame = pd.DataFrame(np.ones((3, 3)), series.index, series.index)
    for refused in [
        lambda: fastinfo.kl_divergence(series, others),
        lambda: fastinfo.squared_error(series, others),
        lambda: fastinfo.squared_error(series, series, sample_weight=others),
        lambda: fastinfo.js_divergence(frame, frame.set_axis(other, axis=0)),
        lambda: fastinfo.js_divergence(frame, frame.set_axis(other, axis=1)),
        lambda: fastinfo.kl_divergence(frame, others),
        lambda: fastinfo.cross_entropy(frame, others),
        lambda: fastinfo.cross_entropy(frame, series, weight=others),
        lambda: fastinfo.cross_entropy(frame, series, sample_weight=others),
        lambda: fastinfo.token_stats(frame, others),
        lambda: fastinfo.softmax(series, where=others > 0),
    ]:
        with pytest.raises(ValueError, match="label"):
            refused()


def with_columns(library, values, names):
    """A table whose last axis has these names."""
    if library in ("index", "coordinate"):
        coordinate = "kind" if library == "index" else "name"
        return xr.DataArray(values, dims=("row", "kind"), coords={coordinate: ("kind", names)})
    make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[library]
    return make(dict(zip(names, values.T, strict=True)))


TWO_TABLES = [case for case in CASES if len(case.inputs) > 1 and case.inputs[0] != Draw.features]


@each([case for case in TWO_TABLES if not {Draw.labels, Draw.some_labels} & set(case.inputs)])
def test_named_columns_must_agree(case):
    (first, second, *others), options = case.arguments(Draw((4, 3)))
    alike = [(each, each) for each in ("pandas", "polars", "arrow", "index", "coordinate")]
    for own, other in [*alike, ("pandas", "polars"), ("arrow", "index")]:
        table = with_columns(own, first, ["a", "b", "c"])
        call(case.name, table, with_columns(other, second, ["a", "b", "c"]), *others, **options)
        for names in (["b", "a", "c"], ["a", "b", "d"]):
            with pytest.raises(ValueError, match="labels differ"):
                call(case.name, table, with_columns(other, second, names), *others, **options)


@each(TWO_TABLES)
def test_named_dimensions_must_agree(case):
    (first, second, *others), options = case.arguments(Draw((3, 3)))
    dims = ("site", "kind")
    swapped = xr.DataArray(second, dims=dims[::-1][: second.ndim])
    with pytest.raises(ValueError, match="dimensions differ"):
        call(case.name, xr.DataArray(first, dims=dims), swapped, *others, **options)


@each([case for case in CASES if {"weight", "pos_weight"} & set(case.options)])
def test_class_weights_indexed_by_class_must_be_in_order(case):
    args, options = case.arguments(Draw((5, 3)))
    option = "weight" if "weight" in options else "pos_weight"
    for index in ([1, 0, 2], [2.0, 1.0, 0.0], pd.CategoricalIndex([0, 2, 1])):
        weights = pd.Series([1.0, 2.0, 3.0], index)
        with pytest.raises(ValueError, match="not in their order"):
            call(case.name, *args, **options | {option: weights})
    call(case.name, *args, **options | {option: weights.sort_index()})


CATEGORICALS = {
    "series": pd.Series([0, 1, 1], dtype="category"),
    "array": pd.Categorical(["a", "b", "b"]),
    "index": pd.CategoricalIndex([0, 1, 1]),
    "frame": pd.DataFrame({"count": [1, 2, 3], "kind": pd.Categorical([0, 1, 1])}),
    "arrow in pandas": pd.arrays.ArrowExtensionArray(pa.array([0, 1, 1]).dictionary_encode()),
    "polars": pl.Series(["a", "b", "b"], dtype=pl.Categorical),
    "enum": pl.DataFrame({"kind": pl.Series(["a", "b", "b"], dtype=pl.Enum(["a", "b"]))}),
    "arrow": pa.array([0, 1, 1]).dictionary_encode(),
    "table": pa.table({"kind": pa.array([0, 1, 1]).dictionary_encode()}),
}


@each([case for case in CASES if case.inputs[0] in (Draw.counts, Draw.table)])
def test_a_categorical_is_not_counts(case):
    args, options = case.arguments(Draw((3, 3)))
    for column in CATEGORICALS.values():
        for position in range(len(args)):
            with pytest.raises(TypeError, match=r"categorical.*entropy_from_labels"):
                call(case.name, *args[:position], column, *args[position + 1 :], **options)


@pytest.mark.parametrize("kind", ["series", "index", "arrow"])
def test_a_categorical_of_class_numbers_is_a_target(kind):
    logits, target = np.arange(6.0).reshape(3, 2) ** 2, CATEGORICALS[kind]
    for name, scores in [("cross_entropy", logits), ("binary_cross_entropy", logits[:, 0])]:
        assert call(name, scores, target) == call(name, scores, [0, 1, 1])


def test_pandas_labels_are_matched_on_the_axis_they_stand_for():
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3), ["x", "y"], ["a", "b", "c"])
    by_row, by_class = pd.Series([2, 1], frame.index), pd.Series([1, 2, 3], frame.columns)
    check("cross_entropy", frame, by_row, weight=by_class, sample_weight=by_row)
    check("cross_entropy", frame.T, by_row, axis=0, weight=by_class)
    check("kl_divergence", frame, by_class)


def test_weights_in_class_order_suit_a_table_of_another_library():
    logits = in_polars(np.arange(6.0).reshape(2, 3))
    check("cross_entropy", logits, [0, 1], weight=pd.Series([1, 2, 3]))


def test_a_missing_pandas_value_is_nan():
    frame = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": pd.array([1, 2], "Float64")})
    np.testing.assert_array_equal(fastinfo.softmax(frame), [[0.5, 0.5], [np.nan, np.nan]])


def test_pandas_text_is_refused():
    for text in (pd.Series(["1", "2"]), pd.DataFrame({"a": [1.0], "b": ["2"]})):
        with pytest.raises(TypeError):
            fastinfo.softmax(text)
