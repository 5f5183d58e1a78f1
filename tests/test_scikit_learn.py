import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from reference import quiet
from scipy.special import expit
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import pczoo

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.mark.parametrize(
    "model",
    # The other models differ from these only in their objectives.
    [pczoo.LDA(), pczoo.PCSLDA(), pczoo.PCSLDA(task="regression"), pczoo.LinearBaseline()],
    ids=repr,
)
def test_check_estimator(model):
    if isinstance(model, pczoo.TopicModel):
        model.set_params(n_topics=2, max_epochs=1, early_stopping=False, verbose=False)
    negative = {"check_decision_proba_consistency": "it ignores the tag that forbids negative X"}
    results = check_estimator(model, expected_failed_checks=negative, on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 45


@pytest.mark.parametrize("name", [*pczoo.ZOO, "Linear (TF-IDF)"])
def test_probabilities_follow_the_decision_function(name, zoo, toy_test):
    model, X = clone(zoo[name]), toy_test[0]
    assert model.get_params() == zoo[name].get_params()
    chances, scores = zoo[name].predict_proba(X)[:, 1], zoo[name].decision_function(X)
    np.testing.assert_allclose(chances, expit(scores), atol=1e-6)


def test_pipelines_searches_pickles_and_names(reviews):
    pipeline = make_pipeline(CountVectorizer(), quiet(max_epochs=2))
    texts, liked = reviews["body"], reviews["liked"]
    assert cross_val_score(pipeline, texts, liked, cv=2, scoring="roc_auc").min() > 0.95
    grid = GridSearchCV(pipeline, {"pcslda__label_weight": [1, 100]}, cv=2).fit(texts, liked)
    best = pickle.loads(pickle.dumps(grid.best_estimator_))
    np.testing.assert_array_equal(best.predict_proba(texts), grid.predict_proba(texts))

    counts = best[0].transform(texts)
    shares = best[-1].set_output(transform="pandas").transform(counts)
    assert list(shares) == list(best.get_feature_names_out()) == [f"topic_{k}" for k in range(4)]
    assert best[-1].score(counts, liked) > 0.95
    assert clone(pczoo.PCSLDA(init=best[-1])).init is best[-1]


@pytest.mark.parametrize("model", [quiet(max_epochs=1), pczoo.LinearBaseline()], ids=repr)
def test_the_auc_scorer_takes_two_label_columns(model, toy):
    y = np.column_stack([toy[1], toy[0][:, 1] > 0])
    assert (
        cross_val_score(model, toy[0], y, cv=2, scoring="roc_auc", error_score="raise").min() > 0.9
    )


def test_covariates_and_groups_pass_through_metadata_routing(toy):
    frame = pd.DataFrame({"age": np.random.default_rng(0).normal(50, 9, 500)})
    with sklearn.config_context(enable_metadata_routing=True):
        model = quiet(max_epochs=1).set_fit_request(covariates=True, groups=True)
        model.set_score_request(covariates=True)
        params = {"covariates": frame, "groups": np.arange(500) // 5}
        scores = cross_val_score(model, toy[0], frame["age"] > 50, cv=GroupKFold(2), params=params)
    assert scores.min() > 0.9
