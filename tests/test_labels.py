"""Entropy and mutual information of columns of labels."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
from scipy import sparse

import fastinfo
from fastinfo import _labels, reference
from fastinfo import entropy_from_labels as entropy
from fastinfo import mutual_information_from_labels as information

RNG = np.random.default_rng(0)
TARGET = RNG.integers(0, 4, 203)
CODES = (TARGET + RNG.integers(0, 3, 203)) % 5
WORDS = np.array(["", "ant", "bee", "cät", "nan"])[CODES]


def assert_close(actual, expected):
    assert type(actual) is type(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-30, strict=True)


def table_of(samples, levels, rng):
    """Columns with up to these numbers of levels, which depend on one another."""
    common = rng.integers(0, 3, (samples, 1))
    return (rng.integers(0, levels, (samples, len(levels))) // 3 * 3 + common) % levels


@pytest.mark.parametrize("samples", [1, 2, 7, 513, 1700])
@pytest.mark.parametrize("order", "CF")
def test_tables_of_every_size(samples, order, rng):
    x = np.asarray(table_of(samples, [1, 2, 10, 40, 140, 300], rng), order=order)
    assert_close(entropy(x, base=2), reference.entropy_from_labels(x, base=2))
    pairs = information(x, base=2)
    assert_close(pairs, reference.mutual_information_from_labels(x, base=2))
    assert_close(information(x[::-1, ::2], x[::-1, 1:], base=2), pairs[::2, 1:])
    np.testing.assert_array_equal(pairs, pairs.T)


@pytest.mark.parametrize("x_shape", [(), (0,), (1,), (70,), (2, 3)])
@pytest.mark.parametrize("y_shape", [(), (2,)])
@pytest.mark.parametrize("samples", [0, 20])
def test_shapes(samples, x_shape, y_shape, rng):
    x, y = (rng.integers(0, 3, (samples, *shape)) for shape in (x_shape, y_shape))
    assert_close(entropy(x), reference.entropy_from_labels(x))
    assert_close(information(x, y), reference.mutual_information_from_labels(x, y))


COLUMNS = {
    **{dtype: (CODES - 2).astype(dtype) for dtype in ["i1", "u1", "u2", ">i4", "u8", "f2", "f4"]},
    "long double": CODES.astype(np.longdouble),
    "same low byte": CODES * 256,
    "same low word": CODES << 32,
    "ends of int64": np.array([-(2**63), -1, 0, 2**63 - 2, 2**63 - 1])[CODES],
    "huge floats": np.array([-1e300, 2.0**63, 2.0**64, 0, 1e300])[CODES],
    "signed zeros": np.where(CODES == 0, RNG.choice([0.0, -0.0], len(CODES)), CODES * 1e3),
    "unaligned": np.rec.fromarrays([CODES.astype("i1"), CODES])["f1"],
    "text": WORDS,
    "bytes": np.char.encode(WORDS),
    "variable text": WORDS.astype("T"),
    "objects": np.array([1, "1", 2.0, (3, 4), 10**30], object)[CODES],
    "dates": CODES.astype("M8[D]"),
    "list": WORDS.tolist(),
    "list of large numbers": [[2**60, 2**60 + 1, 1.0, 2, 3][code] for code in CODES],
    "nothing masked": np.ma.masked_array(CODES),
    "tensor": torch.tensor(CODES),
    "xarray": xr.DataArray(WORDS),
    "pandas text": pd.Series(WORDS),
    "pandas index": pd.Index(CODES),
    "pandas nullable": pd.array(CODES * 1.0),
    "pandas categorical": pd.Series(pd.Categorical(CODES / 2, categories=np.arange(400) / 2)),
    "pandas bins": pd.cut(CODES, 5),
    "pandas arrow": pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
    "polars": pl.Series(CODES),
    "polars text": pl.Series(WORDS),
    "polars enum": pl.Series(WORDS, dtype=pl.Enum(sorted(set(WORDS)))),
    "polars 128 bits": pl.Series(CODES, dtype=pl.Int128),
    "arrow": pa.array(CODES),
    "arrow chunks": pa.chunked_array([WORDS[:7], WORDS[7:]]),
    "arrow dictionaries": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (WORDS[:3], WORDS[:2:-1][::-1])]
    ),
    "arrow dictionary with repeats": pa.DictionaryArray.from_arrays(
        CODES + 5 * (TARGET % 2), list("abcdeabcde")
    ),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_only_equality_of_labels_matters(kind):
    assert_close(entropy(COLUMNS[kind]), reference.entropy_from_labels(CODES))
    expected = reference.mutual_information_from_labels(CODES, TARGET)
    assert_close(information(COLUMNS[kind], TARGET), expected)
    assert_close(information(TARGET, COLUMNS[kind]), expected)


@pytest.mark.parametrize("late", [-1, 256, 2**40, -129])
def test_a_late_value_that_shares_a_low_byte(late):
    for start in (0, -1):
        column = np.append(np.arange(20_000) % 256 // 2 + start, [255, 127, late])
        assert_close(entropy(column), reference.entropy_from_labels(column))


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_wide_columns_of_a_row_major_table(dtype):
    steps = np.array([1, 256, -1000, 2**29, 2**30, 2**32])
    table = (CODES[:, None] * steps + 2**40).astype(dtype)
    assert_close(information(table), np.full((6, 6), reference.entropy_from_labels(CODES)))


FRAMES = [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas]


@pytest.mark.parametrize("convert", [*FRAMES, pd.DataFrame.to_numpy])
def test_frames_of_mixed_columns(convert):
    frame = pd.DataFrame(
        {"a": WORDS, "b": TARGET > 1, "c": TARGET * 1e4, "d": pd.Categorical(WORDS), "e": CODES}
    )
    plain = np.stack([CODES, TARGET > 1, TARGET, CODES, CODES], axis=1)
    assert_close(information(convert(frame)), reference.mutual_information_from_labels(plain))


@pytest.mark.parametrize("convert", FRAMES)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0, np.nan, 2.0], "missing"),
        (["a", None, "b"], "missing"),
        (pd.array([1, None, 2]), "missing"),
        (pd.array([True, None, False]), "missing"),
        (pd.Categorical(["a", None, "b"]), "missing"),
        (pd.to_datetime(["2020-01-01", None, "2020-01-02"]), "missing"),
        ([1.0, 2.5, 2.0], "2.5.*whole"),
        (pd.array([1.0, 2.5, 2.0]), "2.5.*whole"),
        ([1.0, np.inf, 2.0], "inf.*whole"),
    ],
)
def test_a_bad_column_is_named(convert, column, message):
    frame = convert(pd.DataFrame({"fine": [0, 1, 2], "age": column}))
    with pytest.raises(ValueError, match=f"column 'age' of y .*{message}"):
        information([0, 1, 0], frame)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[0, 1], [0, 0.5]], "column 1 of labels holds 0.5"),
        (np.append(np.zeros(20_000, "f4"), np.float32(0.5)), "labels holds 0.5"),
        (np.array([1, 0.5], object), "holds 0.5"),
        (np.array([[[0, 0], [0, np.nan]]]), r"column \(1, 1\) of labels has a missing"),
        ([["a", "b"], ["a", np.nan]], "column 1 of labels has a missing"),
        (np.array(["a", pd.NA]), "missing"),
        (np.array(["a", None], np.dtypes.StringDType(na_object=None)), "missing"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "column 1 of labels has a missing"),
        (pd.Series([1, np.nan], name="age"), "'age'.*missing"),
        (pl.Series("age", [1, np.nan], strict=False), "'age'.*missing"),
        (pa.DictionaryArray.from_arrays([0, 1], ["a", None]), "missing"),
        (3, "axis of samples"),
        (np.broadcast_to(0, 2**32), "the most is"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        entropy(labels)


def test_bad_calls():
    with pytest.raises(ValueError, match="203 samples but y has 202"):
        information(CODES, TARGET[1:])
    with pytest.raises(ValueError, match="order"):
        information(pd.DataFrame({"a": CODES}), pd.Series(TARGET)[::-1])
    with pytest.raises(TypeError, match="mutual_information_from_labels"):
        fastinfo.mutual_information(CODES, TARGET)
    with pytest.raises(ValueError, match="base"):
        information(CODES, base=1)
    with pytest.raises(TypeError, match="sparse"):
        entropy(sparse.eye_array(3))
    with pytest.raises(TypeError, match="complex"):
        entropy([1j])


def test_independent_and_nearly_independent_columns():
    x, y = np.indices((6, 10)).reshape(2, -1).repeat(5000, axis=1)
    assert information(x, y) == 0
    y[0] = 1
    table = np.histogram2d(x, y, (6, 10))[0].astype(np.longdouble)
    assert information(x, y) == pytest.approx(reference.mutual_information(table), 1e-12, abs=0)


def test_batches_and_threads_do_not_matter(monkeypatch, set_threads, rng):
    x = table_of(20_000, [2, 5, 5, 5, 5, 30, 1000, 9000], rng)
    set_threads(1)
    expected = information(x)
    set_threads(3)
    np.testing.assert_array_equal(information(x), expected)
    monkeypatch.setattr(_labels, "_LISTED_PAIRS", 7)
    monkeypatch.setattr(_labels, "_BATCH_CELLS", 1)
    assert_close(information(x), expected)


def test_memory_follows_the_samples(rng):
    x = rng.permutation(200_000)
    tracemalloc.start()
    result = information(x, x[::-1] * 7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == pytest.approx(np.log(len(x)), rel=1e-14)
    assert peak < 50 * len(x)
