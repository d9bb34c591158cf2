"""Small models of scikit-learn, LightGBM and XGBoost, through their usual converters."""

import numpy as np
import onnxmltools
import pytest
import skl2onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common.data_types import StringTensorType
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support.graphs import PATHS, noise, run, strings
from xgboost import XGBClassifier, XGBRegressor

pytestmark = pytest.mark.filterwarnings("ignore")  # The frameworks warn of each other's ways.


def table(classes, missing=False):
    """Rows whose last column is a category, and their classes, or numbers if `classes` is 0."""
    x = noise(300, 5)
    x[:, 4] = np.random.default_rng(0).integers(8, size=300)
    y = x[:, 0] - x[:, 1] ** 2 + 2 * np.isin(x[:, 4], [1, 4, 6])
    if missing:
        x[:, :4][noise(300, 4) > 1] = np.nan
    return x, np.argsort(np.argsort(y)) * classes // 300 if classes else y


def assert_predicts_like(estimator, model, x):
    for options in PATHS.values():
        outputs = run(model, {model.graph.input[0].name: x}, **options)
        predictions = estimator.predict(x)
        if predictions.dtype.kind == "f":
            np.testing.assert_allclose(outputs[0].ravel(), predictions, atol=1e-4)
            continue
        np.testing.assert_array_equal(outputs[0].ravel(), predictions)
        if hasattr(estimator, "predict_proba"):
            rows = [list(row.values()) if isinstance(row, dict) else row for row in outputs[1]]
            np.testing.assert_allclose(rows, estimator.predict_proba(x), atol=1e-4)


ESTIMATORS = {
    "logistic": (linear_model.LogisticRegression, 3),
    "binary logistic": (linear_model.LogisticRegression, 2),
    "ridge": (linear_model.Ridge, 0),
    "svc": (lambda: svm.SVC(probability=True, random_state=0), 3),
    "binary svc": (lambda: svm.SVC(kernel="poly"), 2),
    "svr": (svm.SVR, 0),
    "forest": (lambda: ensemble.RandomForestClassifier(7, random_state=0, min_samples_leaf=3), 3),
    "binary forest": (lambda: ensemble.RandomForestClassifier(7, random_state=0), 2),
    "boosting": (lambda: ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0), 2),
    "extra trees": (lambda: ensemble.ExtraTreesRegressor(5, random_state=0), 0),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn_pipelines_with_missing_values(name):
    create, classes = ESTIMATORS[name]
    x, y = table(classes, missing=True)
    pipeline = make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), create())
    pipeline.fit(x[:200], y[:200])
    assert_predicts_like(pipeline, skl2onnx.to_onnx(pipeline, x[:1]), x[200:])


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_lightgbm_with_missing_values_and_categories(classes):
    x, y = table(classes, missing=True)
    settings = {"n_estimators": 8, "min_data_per_group": 5, "min_child_samples": 5, "verbose": -1}
    booster = (LGBMClassifier if classes else LGBMRegressor)(n_jobs=1, **settings)
    booster.fit(x[:200], y[:200], categorical_feature=[4])
    model = onnxmltools.convert_lightgbm(booster, initial_types=[("x", FloatTensorType([None, 5]))])
    assert_predicts_like(booster, model, x[200:])


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_xgboost_with_missing_values(classes):
    x, y = table(classes, missing=True)
    booster = (XGBClassifier if classes else XGBRegressor)(n_estimators=8, n_jobs=1)
    booster.fit(x[:200], y[:200])
    model = onnxmltools.convert_xgboost(booster, initial_types=[("x", FloatTensorType([None, 5]))])
    assert_predicts_like(booster, model, x[200:])


def test_one_hot_categories_that_were_never_seen():
    x = strings([["red", "s"], ["blue", "m"], ["red", "m"], ["green", "l"], ["pink", "s"]])
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore")
    pipeline = make_pipeline(encoder, linear_model.LogisticRegression()).fit(x[:4], list("abbc"))
    model = skl2onnx.to_onnx(pipeline, initial_types=[("x", StringTensorType([None, 2]))])
    assert_predicts_like(pipeline, model, x)


def test_tf_idf_of_words_and_pairs():
    texts = strings(
        [
            "The cat sat",
            "the dog sat down",
            "Rain falls, rain stops",
            "Snow FALLS down",
            "The rain sat",
            "",
        ]
    )
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression())
    pipeline.fit(texts[:4], ["pets", "pets", "weather", "weather"])
    model = skl2onnx.to_onnx(pipeline, initial_types=[("x", StringTensorType([None]))])
    assert_predicts_like(pipeline, model, texts)


def test_a_forest_tells_which_leaves_it_reached():
    x, y = table(3)
    forest = ensemble.RandomForestClassifier(3, random_state=0).fit(x[:200], y[:200])
    model = skl2onnx.to_onnx(forest, x[:1], options={"decision_leaf": True, "zipmap": False})
    for options in PATHS.values():
        leaves = run(model, {"X": x[200:]}, **options)[-1]
        np.testing.assert_array_equal(leaves, forest.apply(x[200:]))
