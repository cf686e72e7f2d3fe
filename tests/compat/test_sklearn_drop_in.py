"""fastinfo.compat.sklearn against scikit-learn."""

import inspect
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import datasets, linear_model, metrics, model_selection

from fastinfo.compat import sklearn as compat
from fastinfo.compat.sklearn import log_loss

RNG = np.random.default_rng(0)
PROBA = special.softmax(3 * RNG.standard_normal((60, 3)), axis=1)
LABELS = RNG.permutation(np.arange(60) % 3)
WEIGHTS = RNG.uniform(-0.5, 2, 60)
NAMES = np.array(["cat", "ant", "bee"])


def outcome(function, *args, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return function(*args, **options), [warning.category for warning in caught]


def check(*args, rel=1e-13, **options):
    """Require scikit-learn's value and warnings, without its help."""
    expected, expected_warnings = outcome(metrics.log_loss, *args, **options)
    with mock.patch.object(metrics, "log_loss", side_effect=AssertionError("handed over")):
        actual, actual_warnings = outcome(log_loss, *args, **options)
    assert type(actual) is float
    assert actual == pytest.approx(expected, rel=rel, abs=0)
    assert actual_warnings == expected_warnings


@pytest.mark.parametrize("name", compat.__all__)
def test_signature(name):
    def outline(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert outline(getattr(compat, name)) == outline(getattr(metrics, name))


@pytest.mark.parametrize(
    "y_true",
    [
        LABELS,
        LABELS.tolist(),
        LABELS[:, None],
        LABELS.astype("u8"),
        LABELS.astype("f4"),
        (LABELS * 127 - 127).astype("i1"),
        LABELS * 5 - 3,
        LABELS * 10**12,
        NAMES[LABELS],
        NAMES[LABELS].tolist(),
        NAMES[LABELS].astype(object),
        pd.Series(NAMES[LABELS]),
        pd.Series(NAMES[LABELS], dtype="category"),
        pd.Series(LABELS, dtype="Int64"),
        np.eye(3)[LABELS],
        RNG.random((60, 3)) < 0.5,
    ],
)
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("sample_weight", [None, WEIGHTS, LABELS.tolist()])
def test_labels_and_weights(y_true, normalize, sample_weight):
    check(y_true, PROBA, normalize=normalize, sample_weight=sample_weight)


@pytest.mark.parametrize("y_proba", [PROBA[:, 0], PROBA[:, :1], LABELS % 2, LABELS == 2])
def test_binary(y_proba):
    for y_true in (LABELS == 0, NAMES[LABELS % 2], LABELS % 2 * 2 - 1, np.eye(2)[LABELS % 2]):
        check(y_true, y_proba)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, np.longdouble, np.flipud]
)
def test_containers(convert):
    check(LABELS, convert(PROBA))


@pytest.mark.parametrize(("dtype", "rel"), [("f2", 2e-3), ("f4", 1e-6), ("f8", 1e-13)])
def test_clips_at_the_epsilon_of_the_dtype(dtype, rel):
    certain = np.eye(2, dtype=dtype)
    check([0, 1], certain, rel=rel)
    check([1, 0], certain, rel=rel)
    check([1, 0], certain[1], rel=rel)
    check(LABELS, PROBA.astype(dtype), rel=rel)


def test_labels_argument():
    check(LABELS % 2 * 2, PROBA, labels=[0, 1, 2])
    check(np.full(60, 7.0), PROBA, labels=np.array([3, 5, 7]))
    check(NAMES[LABELS % 2], PROBA, labels=sorted(NAMES))
    check(NAMES[LABELS], PROBA, labels=NAMES)
    check([True] * 60, PROBA[:, 0], labels=[False, True])


def test_warnings():
    check(LABELS, PROBA * (1 - 1e-8))
    check(LABELS, PROBA * (1 - 1e-7))
    check(LABELS, np.sqrt(PROBA))
    check(LABELS, y_pred=PROBA)


def test_inputs_are_not_changed():
    y_true, y_proba = np.array([0, 1]), np.array([0.0, 1.0])
    log_loss(y_true, y_proba)
    assert y_true.tolist() == y_proba.tolist() == [0, 1]


@pytest.mark.parametrize(
    "changes",
    [
        {"y_proba": PROBA * 2},
        {"y_proba": -PROBA},
        {"y_proba": PROBA * np.nan},
        {"y_proba": PROBA + 0j},
        {"y_proba": PROBA[:, :2]},
        {"y_proba": PROBA[1:]},
        {"y_proba": PROBA[..., None]},
        {"y_proba": sparse.csr_array(PROBA)},
        {"y_proba": None},
        {"y_pred": PROBA},
        {"y_true": [], "y_proba": []},
        {"y_true": LABELS * 0},
        {"y_true": LABELS + 0.5},
        {"y_true": np.where(LABELS, LABELS, np.nan)},
        {"y_true": LABELS.astype(object)},
        {"y_true": np.array(["a", "b", None])[LABELS]},
        {"y_true": ["a", "b", np.nan] * 20},
        {"y_true": pd.array([*LABELS[1:], None])},
        {"y_true": pd.Series([*NAMES[LABELS[1:]], None], dtype="category")},
        {"y_true": PROBA},
        {"y_true": np.eye(3)[LABELS], "labels": [0, 1, 2]},
        {"labels": [0, 1, 3]},
        {"labels": [0, 1, 2, 3]},
        {"labels": ["0", "1", "2"]},
        {"labels": []},
        {"normalize": 1},
        {"sample_weight": 2.0},
        {"sample_weight": WEIGHTS[1:]},
        {"sample_weight": WEIGHTS * 0},
        {"sample_weight": WEIGHTS * np.inf},
        {"sample_weight": [1, -1] * 30},
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_invalid_input_raises_the_same_error(changes):
    options = {"y_true": LABELS, "y_proba": PROBA} | changes
    with pytest.raises((TypeError, ValueError, ZeroDivisionError)) as expected:
        metrics.log_loss(**options)
    with pytest.raises(expected.type):
        log_loss(**options)


@pytest.mark.parametrize("y_true", [LABELS, NAMES[LABELS], LABELS * 1.0, np.eye(3)[LABELS]])
def test_masked_labels_are_refused(y_true):
    masked = np.ma.masked_array(y_true, mask=False)
    assert log_loss(masked, PROBA) == log_loss(y_true, PROBA)
    masked[7] = np.ma.masked
    with pytest.raises(TypeError, match="y_true has masked"):
        log_loss(masked, PROBA)


def test_unusual_indicator_values_go_to_scikit_learn():
    y_true = 2 * np.eye(3)[LABELS] - 1
    assert log_loss(y_true, PROBA) == metrics.log_loss(y_true, PROBA)


SCORES = ["mutual_info_score", "normalized_mutual_info_score"]
CLUSTERS = (LABELS + RNG.integers(0, 2, 60)) * 1000


def check_score(name, *args, **options):
    expected = getattr(metrics, name)(*args, **options)
    with mock.patch.object(metrics, name, side_effect=AssertionError("handed over")):
        actual = getattr(compat, name)(*args, **options)
    assert type(actual) is float
    assert actual == pytest.approx(expected, rel=1e-13, abs=1e-15)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        LABELS * 0,
        LABELS * 1.0,
        np.arange(60),
        NAMES[LABELS].tolist(),
        pd.Series(NAMES[LABELS], dtype="category"),
        pd.Series(LABELS, index=np.arange(60)[::-1]),
    ],
)
def test_scores_of_labels(name, labels):
    for other in (labels, pd.Series(CLUSTERS), CLUSTERS * 0):
        check_score(name, labels, other)


@pytest.mark.parametrize("average_method", ["min", "max", "geometric"])
def test_average_method(average_method):
    check_score("normalized_mutual_info_score", LABELS, CLUSTERS, average_method=average_method)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_matrix])
def test_contingency(convert):
    table = metrics.cluster.contingency_matrix(LABELS, CLUSTERS)
    check_score("mutual_info_score", None, None, contingency=convert(table))


@pytest.mark.parametrize("name", SCORES)
def test_scores_leave_other_input_to_scikit_learn(name):
    ours, theirs = getattr(compat, name), getattr(metrics, name)
    assert outcome(ours, LABELS / 2, CLUSTERS) == outcome(theirs, LABELS / 2, CLUSTERS)
    for labels in (LABELS[1:], LABELS[:, None], LABELS * np.nan, 3):
        with pytest.raises(ValueError) as expected:
            theirs(labels, CLUSTERS)
        with pytest.raises(expected.type):
            ours(labels, CLUSTERS)
    with pytest.raises(TypeError, match="labels_pred has masked"):
        ours(LABELS, np.ma.masked_equal(CLUSTERS, 0))


def test_as_a_scorer():
    data = datasets.load_iris(return_X_y=True)
    model = linear_model.LogisticRegression(max_iter=500)
    scorer = metrics.make_scorer(log_loss, response_method="predict_proba", greater_is_better=False)
    np.testing.assert_allclose(
        model_selection.cross_val_score(model, *data, scoring=scorer, cv=2),
        model_selection.cross_val_score(model, *data, scoring="neg_log_loss", cv=2),
    )
