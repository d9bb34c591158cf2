"""scikit-learn, LightGBM and XGBoost models, trained here and converted by their usual tools."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxmltools
import pandas as pd
import skl2onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common import data_types as onnxmltools_types
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn import datasets
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from zoo.cache import DEFAULT_CASE, Cases
from zoo.recipes.samples import SENTENCES

_OPSETS = {"": 17, "ai.onnx.ml": 3}

# For each kind of pipeline: what it does with numbers, and its classifier. Boosted trees take
# missing values as they are.
_PIPELINES: dict[str, Callable[[], tuple[Any, Any]]] = {
    "lightgbm": lambda: ("passthrough", LGBMClassifier(random_state=0, verbose=-1)),
    "xgboost": lambda: ("passthrough", XGBClassifier(random_state=0)),
    "forest": lambda: (SimpleImputer(), RandomForestClassifier(random_state=0)),
    "svm": lambda: (
        make_pipeline(SimpleImputer(), StandardScaler()),
        SVC(probability=True, random_state=0),
    ),
}
# Leaves of one row would give tied votes, which ONNX Runtime breaks by its number of threads.
_FORESTS = {
    "extra-trees": partial(ExtraTreesClassifier, min_samples_leaf=3),
    "xgboost": XGBClassifier,
}


def lightgbm_500_trees(target: Path) -> Cases:
    rows, values = datasets.make_friedman1(22_000, n_features=28, noise=1, random_state=0)
    rows = rows.astype(np.float32)
    model = LGBMRegressor(n_estimators=500, num_leaves=63, random_state=0, verbose=-1)
    model.fit(rows[2000:], values[2000:])
    model.booster_.save_model(target.with_name("booster.txt"))  # For compiled tree predictors.
    inputs = [("features", onnxmltools_types.FloatTensorType([None, 28]))]
    onnx.save(onnxmltools.convert_lightgbm(model, initial_types=inputs), target)
    return {DEFAULT_CASE: {"features": rows[:2000]}, "one-row": {"features": rows[:1]}}


def forest(target: Path, kind: str) -> Cases:
    """Sorts 2,000 rows into five classes."""
    rows, labels = datasets.make_classification(
        6000, 40, n_informative=20, n_classes=5, random_state=0
    )
    rows = rows.astype(np.float32)
    model = _FORESTS[kind](n_estimators=100, random_state=0).fit(rows[2000:], labels[2000:])
    _register_boosters()
    options = {id(model): {"zipmap": False}}
    onnx.save(skl2onnx.to_onnx(model, rows[:1], target_opset=_OPSETS, options=options), target)
    return {DEFAULT_CASE: {"X": rows[:2000]}, "one-row": {"X": rows[:1]}}


def pipeline(target: Path, kind: str) -> Cases:
    """Classifies scikit-learn's wines, with holes in the numbers and a column of categories."""
    table, labels = _wines()
    numeric = [column for column in table if column != "shade"]
    numbers, classifier = _PIPELINES[kind]()
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = ColumnTransformer([("numbers", numbers, numeric), ("shade", categories, ["shade"])])
    model = make_pipeline(columns, classifier).fit(table[::2], labels[::2])

    _register_boosters()
    inputs = [(column, FloatTensorType([None, 1])) for column in numeric]
    inputs.append(("shade", StringTensorType([None, 1])))
    onnx.save(skl2onnx.convert_sklearn(model, initial_types=inputs, target_opset=_OPSETS), target)

    feeds = {column: table[[column]].to_numpy()[1::2] for column in numeric}
    feeds["shade"] = np.array([*table["shade"][1:-2:2], "never seen"], str)[:, None]
    return {DEFAULT_CASE: feeds, "one-row": {name: array[:1] for name, array in feeds.items()}}


def tfidf_pipeline(target: Path) -> Cases:
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    model.fit(SENTENCES[:12], ["with but" if "but" in text else "other" for text in SENTENCES[:12]])
    converted = skl2onnx.convert_sklearn(
        model,
        initial_types=[("text", StringTensorType([None, 1]))],
        target_opset=_OPSETS,
        # ONNX Runtime cannot load the default, en_US.UTF-8, where that locale is not installed.
        options={TfidfVectorizer: {"locale": "C"}},
    )
    onnx.save(converted, target)
    texts = np.array(SENTENCES)[:, None]
    return {DEFAULT_CASE: {"text": texts}, "one-row": {"text": texts[-1:]}}


def _wines() -> tuple[Any, Any]:
    rows, labels = datasets.load_wine(return_X_y=True)
    shades = np.array(["pale", "ruby", "garnet"])[np.digitize(rows[:, 9], [3.5, 6])]
    rows[np.random.default_rng(0).random(rows.shape) < 0.15] = np.nan
    table = pd.DataFrame(rows.astype(np.float32)).add_prefix("measure")
    return table.assign(shade=shades), labels


def _register_boosters() -> None:
    for model, converter in ((LGBMClassifier, convert_lightgbm), (XGBClassifier, convert_xgboost)):
        skl2onnx.update_registered_converter(
            model,
            model.__name__,
            calculate_linear_classifier_output_shapes,
            converter,
            options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
        )
