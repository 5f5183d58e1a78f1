"""Covariates, ordered classes and survival times, as analysts really have them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from reference import quiet
from scipy import stats
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV

import pczoo

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:On held-out documents")]


def linear(X, y, **columns):
    return pczoo.LinearBaseline(random_state=0).fit(X, y, covariates=pd.DataFrame(columns))


def test_a_constant_has_no_effect_and_strange_values_are_remarked_on(toy):
    X, age = toy[0], 20.0 + np.arange(500) % 50
    model = linear(*toy, dose=0.1, age=age)
    usual = model.predict_proba(X, pd.DataFrame({"dose": 0.1, "age": age}))
    with pytest.warns(UserWarning, match="'dose' has 500 values far outside"):
        np.testing.assert_allclose(
            model.predict_proba(X, pd.DataFrame({"dose": 0.2, "age": age})), usual
        )
    with pytest.warns(UserWarning, match="'age'.*units"):
        model.predict(X, pd.DataFrame({"dose": 0.1, "age": 12 * age}))
    with pytest.raises(ValueError, match="'age' must be numbers"):
        model.predict(X, pd.DataFrame({"dose": 0.1, "age": pd.to_datetime(age, unit="D")}))


def test_no_name_that_could_identify_someone_is_saved(toy, tmp_path):
    with pytest.raises(ValueError, match="as a name or an id does"):
        linear(*toy, name=[f"person {j}" for j in range(500)])
    with pytest.raises(ValueError, match="as a name or an id does"):
        quiet().fit(
            *toy,
            covariates=pd.DataFrame({"name": [f"p{j // 10}" for j in range(500)]}),
            groups=np.arange(500) // 10,
        )
    frame = pd.DataFrame({"job": ["astronaut", *["nurse", "clerk"] * 249, "pope"]})
    with pytest.warns(UserWarning, match="2 categories of fewer than 5"):
        quiet(pczoo.LDA, max_epochs=0).fit(*toy, covariates=frame).save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert (b"nurse" in content, b"astronaut" in content) == (True, False)


@pytest.mark.parametrize("layout", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y"])
def test_dates_are_one_number(toy, layout):
    dates = pd.Series(pd.date_range("2020-01-01", periods=500))
    found = linear(*toy, date=dates.dt.strftime(layout) if layout else dates)
    np.testing.assert_allclose(found.coef_, linear(*toy, day=np.arange(500)).coef_, atol=1e-3)


def test_frames_in_another_order_are_refused(toy):
    X, frame = pd.DataFrame(toy[0]), pd.DataFrame({"age": np.arange(500.0)})
    model = pczoo.LinearBaseline().fit(X, toy[1], covariates=frame)
    with pytest.raises(ValueError, match="different orders"):
        model.predict(X, frame[::-1])
    with pytest.raises(ValueError, match="different orders"):
        model.fit(X, pd.Series(toy[1])[::-1])
    assert (model.predict(X[::-1], frame[::-1]) == model.predict(X, frame)[::-1]).all()


def test_a_grid_search_scores_with_covariates(toy):
    frame = pd.DataFrame({"age": np.random.default_rng(0).normal(size=500)})
    with sklearn.config_context(enable_metadata_routing=True):
        model = pczoo.LinearBaseline(random_state=0).set_fit_request(covariates=True)
        search = GridSearchCV(model, {"features": ["tfidf"]}, scoring=pczoo.scorer("roc_auc"), cv=2)
        assert search.fit(toy[0], frame["age"] > 0, covariates=frame).best_score_ > 0.99


@pytest.mark.parametrize("levels", [["low", "mid", "high"], ["low", "high"], None])
def test_ordered_classes_are_sorted_for_scikit_learn_and_can_be_saved(toy, levels, tmp_path):
    X = toy[0]
    y = pd.cut(
        X[:, 3] + np.random.default_rng(0).normal(size=500), len(levels or "abc"), labels=levels
    )
    quiet(pczoo.LDA, task="ordinal").fit(X, y).save(tmp_path / "model")
    model = pczoo.load(tmp_path / "model")
    assert list(model.levels_) == list(y.categories)
    assert list(model.classes_) == sorted(y.categories)
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()
    assert model.score(X, y) > 0.7
    if levels:
        assert get_scorer("roc_auc_ovr" if len(levels) > 2 else "roc_auc")(model, X, list(y)) > 0.8
    assert roc_auc_score(y == model.classes_[0], model.predict_proba(X)[:, 0]) > 0.8


def test_a_parquet_file_keeps_its_order_of_classes(tmp_path):
    grade = pd.Categorical(["mid", "low", "high"], ["low", "mid", "high"], ordered=True)
    code = pd.Categorical(["1", "9", "2"], ["9", "1", "2"], ordered=True)
    pd.DataFrame({"text": ["x", "y", "z"], "grade": grade, "code": code}).to_parquet(
        tmp_path / "t.parquet"
    )
    for name, expected in ("grade", grade), ("code", code):
        labels = pczoo.read_texts(tmp_path / "t.parquet", "text", name).labels
        assert list(map(str, pczoo.models.Ordinal().learn(labels, 3).coding.classes)) == list(
            expected.categories
        )


@pytest.mark.parametrize("kind", [pczoo.PCSLDA, pczoo.LinearBaseline])
@pytest.mark.parametrize("recorded", ["continuous", "whole years", "some at zero", "a spike"])
def test_survival_curves_agree_with_kaplan_and_meier(recorded, kind):
    rng, (X, needle) = np.random.default_rng(0), pczoo.datasets.toy_bars(2000, random_state=0)
    time, lost = rng.exponential(np.where(needle, 0.8, 2)), rng.exponential(6, 2000)
    if recorded == "whole years":
        time, lost = np.floor(time), np.floor(lost)
    elif recorded != "continuous":
        time[rng.random(2000) < 0.3] = 0 if recorded == "some at zero" else 1
    y = np.column_stack([np.minimum(time, lost), time <= lost])
    model = (
        quiet(n_topics=6, task="survival")
        if kind is pczoo.PCSLDA
        else kind(task="survival", random_state=0)
    )
    curve = stats.ecdf(stats.CensoredData.right_censored(y[:, 0], y[:, 1] == 0)).sf
    times = np.array([0, 0.5, 0.99, 1, 2, 3.5, 5])
    found = model.fit(X, y).predict_survival(X, times)
    np.testing.assert_allclose(found.mean(axis=0), curve.evaluate(times), atol=0.02)
    assert found[needle == 1, 3].mean() < found[needle == 0, 3].mean() - 0.05
