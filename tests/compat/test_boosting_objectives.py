"""XGBoost and LightGBM grow the same models with our objectives as with their own."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import datasets

import fastinfo
from fastinfo.compat import boosting

ROUNDS = 10
XGBOOST = {"max_depth": 3, "base_score": 0.5, "nthread": 1}
LIGHTGBM = {"num_leaves": 6, "boost_from_average": False, "num_threads": 1, "verbose": -1}

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning")]


@pytest.fixture(params=["softmax", "logistic"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def data(request, kind):
    load = datasets.load_wine if kind == "softmax" else datasets.load_breast_cancer
    features, labels = load(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(labels)) if request.param else None
    return features, labels, weights


def binary_loss(labels, scores, weights):
    """LightGBM's metric for a logistic objective, as docs/drop-in.md has it."""
    return "loss", fastinfo.binary_cross_entropy(scores, labels, sample_weight=weights), False


def ours(library, kind):
    """The objective, and the metric if there is one."""
    objective = getattr(boosting, f"{library}_{kind}_objective")
    return objective, getattr(boosting, f"{library}_{kind}_metric", None)


def assert_same_curve(actual, expected):
    """Compare two histories, each holding one metric on one data set."""
    ((actual,), (expected,)) = (next(iter(h.values())).values() for h in (actual, expected))
    assert len(actual) == ROUNDS
    np.testing.assert_allclose(actual, expected, atol=2e-6)  # XGBoost keeps six decimals


def test_xgboost_train(kind, data):
    features, labels, weights = data
    matrix = xgboost.DMatrix(features, labels, weight=weights)
    params = XGBOOST | {"objective": "binary:logistic"}
    if kind == "softmax":
        params |= {"objective": "multi:softprob", "num_class": 3}

    def train(params, **options):
        history = {}
        options |= {"evals": [(matrix, "train")], "evals_result": history, "verbose_eval": False}
        return xgboost.train(params, matrix, ROUNDS, **options).predict(matrix), history

    objective, metric = ours("xgboost", kind)
    expected, expected_history = train(params)
    params |= {"disable_default_eval_metric": bool(metric)}
    actual, history = train(params, obj=objective, custom_metric=metric)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert_same_curve(history, expected_history)


def test_xgboost_classifier(kind, data):
    features, labels, weights = data

    def fit(**options):
        model = xgboost.XGBClassifier(n_estimators=ROUNDS, **XGBOOST, **options)
        held_out = {"eval_set": [(features, labels)], "sample_weight_eval_set": [weights]}
        return model.fit(features, labels, sample_weight=weights, verbose=False, **held_out)

    objective, metric = ours("xgboost", kind)
    expected = fit()
    actual = fit(objective=objective, eval_metric=metric, disable_default_eval_metric=bool(metric))
    np.testing.assert_allclose(
        actual.predict_proba(features), expected.predict_proba(features), atol=1e-6
    )
    assert_same_curve(actual.evals_result(), expected.evals_result())


def test_xgboost_with_several_binary_outputs():
    features, labels = datasets.make_multilabel_classification(n_classes=3, random_state=0)
    matrix = xgboost.DMatrix(features, labels, weight=np.linspace(0.5, 2, len(labels)))
    params = XGBOOST | {"objective": "binary:logistic"}
    actual = xgboost.train(params, matrix, ROUNDS, obj=boosting.xgboost_logistic_objective)
    expected = xgboost.train(params, matrix, ROUNDS)
    np.testing.assert_allclose(actual.predict(matrix), expected.predict(matrix), atol=1e-6)


def test_lightgbm_train(kind, data):
    features, labels, weights = data
    params = LIGHTGBM | {"objective": "binary"}
    if kind == "softmax":
        params |= {"objective": "multiclass", "num_class": 3}

    def train(params, **options):
        history = {}
        dataset = lightgbm.Dataset(features, labels, weight=weights)
        options |= {"valid_sets": [dataset], "callbacks": [lightgbm.record_evaluation(history)]}
        model = lightgbm.train(params, dataset, ROUNDS, **options)
        return model.predict(features, raw_score=True), history

    objective, metric = ours("lightgbm", kind)
    metric = metric or (lambda raw, rows: binary_loss(rows.get_label(), raw, rows.get_weight()))
    expected, expected_history = train(params)
    actual, history = train(params | {"objective": objective}, feval=metric)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert_same_curve(history, expected_history)


def test_lightgbm_classifier(kind, data):
    features, labels, weights = data

    def fit(eval_metric=None, **options):
        model = lightgbm.LGBMClassifier(n_estimators=ROUNDS, **LIGHTGBM, **options)
        held_out = {"eval_X": features, "eval_y": labels, "eval_sample_weight": [weights]}
        return model.fit(features, labels, weights, eval_metric=eval_metric, **held_out)

    objective, metric = ours("lightgbm", kind)
    expected, actual = fit(), fit(metric or binary_loss, objective=objective, metric="None")
    np.testing.assert_allclose(
        *(model.predict(features, raw_score=True) for model in (actual, expected)), atol=1e-6
    )
    assert_same_curve(actual.evals_result_, expected.evals_result_)


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_xgboost_metric_refuses_a_built_in_objective(objective):
    matrix = xgboost.DMatrix(*datasets.load_wine(return_X_y=True))
    params = XGBOOST | {"objective": objective, "num_class": 3}
    options = {"evals": [(matrix, "train")], "custom_metric": boosting.xgboost_softmax_metric}
    with pytest.raises(ValueError, match="raw scores"):
        xgboost.train(params, matrix, 1, **options)


@pytest.mark.parametrize("objective", ["multiclass", "multiclassova"])
def test_lightgbm_metric_refuses_a_built_in_objective(objective):
    x, y = datasets.load_wine(return_X_y=True)
    model = lightgbm.LGBMClassifier(objective=objective, n_estimators=1, **LIGHTGBM)
    with pytest.raises(ValueError, match="raw scores"):
        model.fit(x, y, eval_X=x, eval_y=y, eval_metric=boosting.lightgbm_softmax_metric)


def test_hessian_floor_gives_xgboosts_leaves(kind):
    """With every row confidently wrong and no penalty, the Hessians' sum is all floor."""
    labels, weights = np.zeros(8), np.full(8, 4.0)
    margins = np.tile([0.0, 60.0], (8, 1)) if kind == "softmax" else np.full(8, 60.0)
    matrix = xgboost.DMatrix(np.zeros((8, 1)), labels, weight=weights, base_margin=margins)
    params = XGBOOST | {"objective": "binary:logistic", "lambda": 0, "min_child_weight": 0}
    if kind == "softmax":
        params |= {"objective": "multi:softprob", "num_class": 2}

    def hessian_sums(**options):
        return xgboost.train(params, matrix, 1, **options).trees_to_dataframe()["Cover"]

    expected = hessian_sums()
    assert (expected > 0).all()
    np.testing.assert_allclose(hessian_sums(obj=ours("xgboost", kind)[0]), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "labels", "scores", "error", "message"),
    [
        (boosting.lightgbm_softmax_objective, [0, 1], np.zeros(2), ValueError, "num_class"),
        (boosting.xgboost_softmax_objective, [0, 3], np.zeros((2, 3)), IndexError, "3"),
        (boosting.xgboost_logistic_objective, [0, 1], np.zeros((2, 3)), ValueError, "softmax"),
        (boosting.lightgbm_logistic_objective, [-1, 1], np.zeros(2), ValueError, r"\[0, 1\]"),
    ],
)
def test_wrong_kind_of_problem(function, labels, scores, error, message):
    with pytest.raises(error, match=message):
        function(labels, scores)
