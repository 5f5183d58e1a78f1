"""Survival, ordinal and count labels, and covariates."""

from itertools import pairwise

import jax
import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import quiet
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import nbinom

import pczoo
from pczoo.models import Count, Ordinal, Survival
from pczoo.models.heads.concordance import concordance

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
_, X, SHARES = reference.planted(600)
FRAME = pd.DataFrame({"age": RNG.normal(60, 10, 600), "sex": RNG.choice(["f", "m", None], 600)})
RISK = (
    2 * SHARES[:, 0] + (FRAME["age"].to_numpy() - 60) / 10 + 0.5 * (FRAME["sex"] == "m").to_numpy()
)
TIMES, LOST = RNG.exponential(100 * np.exp(-RISK)), RNG.exponential(150, 600)
LABELS = {
    "survival": pd.DataFrame({"time": np.minimum(TIMES, LOST), "event": TIMES < LOST}),
    "ordinal": pd.cut(
        pd.Series(2 * RISK + RNG.logistic(size=600)),
        [-99, 0, 1.5, 3, 99],
        labels=["low", "fair", "good", "best"],
    ),
    "count": pd.Series(RNG.negative_binomial(3, 3 / (3 + np.exp(RISK)))),
}


def test_ordinal_and_count_likelihoods_are_their_formulas():
    scores, labels = np.array([[-30.0], [0.3], [2.0], [1.0]]), np.array([[3], [1], [0], [np.nan]])
    head = Ordinal().learn([1, 2, 3, 4], 4).given({"log_gaps": np.log([0.5, 2.0])})
    above = np.column_stack([np.ones(4), expit(scores - [0, 0.5, 2.5]), np.zeros(4)])
    expected = np.log(-np.diff(above))[[0, 1, 2], [3, 1, 0]]
    np.testing.assert_allclose(head.reported_log_prob(scores, labels), [*expected, 0])
    np.testing.assert_allclose(head.probabilities(scores), -np.diff(above), atol=1e-12)

    head = Count().given({"log_dispersion": np.log([2.0])})
    expected = nbinom(2, 2 / (2 + np.exp(scores[1:3]))).logpmf(labels[1:3]).ravel()
    np.testing.assert_allclose(head.reported_log_prob(scores, labels)[1:], [*expected, 0])


def test_the_survival_likelihood_is_a_density_in_the_users_time():
    head = Survival().learn(LABELS["survival"], 600)
    head, score = head.given({"hazard_steps": RNG.normal(0, 0.3, 9)}), np.array([[0.4]])

    def chance(time, event):
        return np.exp(head.reported_log_prob(score, head.encode([[time, event]], 1))[0])

    edges = head.coding.marks
    happened = sum(quad(chance, *pair, args=(1,))[0] for pair in pairwise(edges[:5]))
    assert happened + chance(edges[4], 0) == pytest.approx(1, abs=1e-3)
    assert head.survival(score, edges[4:5])[0, 0] == pytest.approx(chance(edges[4], 0))
    times = head.decode(head.draw(np.tile(score, (20_000, 1)), seed=0))[:, 0]
    assert (times <= edges[4]).mean() == pytest.approx(happened, abs=0.01)
    slope = jax.grad(
        lambda at: head.log_prob_of_scores(at, np.array([[np.nan] * 2, [0, 1.0]])).sum()
    )
    assert np.isfinite(slope(np.array([[0.0], [200.0]]))).all()


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.booleans(), st.integers(0, 5)), min_size=1, max_size=40
    )
)
def test_concordance_counts_every_ordered_pair(rows):
    time, event, risk = np.array([(-1, 1, 0), *rows], float).T
    ordered = (event[:, None] == 1) & (
        (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    )
    right = (risk[:, None] > risk) + 0.5 * (risk[:, None] == risk)
    assert concordance(time, event, risk).value == pytest.approx(right[ordered].mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "score", "least"),
    [("survival", "concordance", 0.72), ("ordinal", "r2", 0.45), ("count", "r2", 0.2)],
)
def test_each_head_works_from_fit_to_report(task, score, least, tmp_path):
    y, names = LABELS[task], ["LDA", "MedLDA", "PC-sLDA", "Linear (TF-IDF)"]
    settings = {"n_topics": 4, "task": task, "max_epochs": 5, "random_state": 0, "verbose": False}
    models = pczoo.fit_zoo(X[:400], y[:400], covariates=FRAME[:400], models=names, **settings)
    result = pczoo.compare(models, X[400:], y[400:], covariates=FRAME[400:], method="laplace")
    assert result.table[score].min() > least
    assert result.table["label_nll"].max() < result.base_rate["label_nll"]
    assert (result.table["label_nll_integrated"] - result.table["label_nll"]).abs().max() < 0.05
    result.report(tmp_path / "report.html")
    assert "Covariates alone" in (tmp_path / "report.html").read_text()
    model = models["PC-sLDA"]
    assert model.covariate_coef_["age"].item() > 0.7
    assert len(model.sample([30] * 3, covariates=FRAME[:3])[1]) == 3
    if task == "survival":
        curves = model.predict_survival(X, [0, 50], covariates=FRAME)
        assert curves.mean(axis=0) == pytest.approx([1, (TIMES > 50).mean()], abs=0.05)
    if task == "ordinal":
        assert list(model.levels_) == ["low", "fair", "good", "best"]


@pytest.mark.slow
def test_covariates_are_matched_by_name_saved_and_required(tmp_path):
    y = RNG.random(600) < expit(2 * RISK)
    frame = FRAME.assign(age=FRAME["age"].mask(np.arange(600) % 9 == 0))
    quiet(max_epochs=3).fit(X, y, covariates=frame).save(tmp_path / "model")
    model = pczoo.load(tmp_path / "model")
    chance = model.predict_proba(X, covariates=frame)[:, 1]
    assert chance[FRAME["age"] < 55].mean() == pytest.approx(y[FRAME["age"] < 55].mean(), abs=0.05)
    retyped = frame.iloc[:, ::-1].assign(sex=frame["sex"].str.upper(), other=1)
    np.testing.assert_array_equal(model.predict_proba(X, covariates=retyped)[:, 1], chance)
    empty = model.predict_proba(0 * X[:2], covariates=pd.DataFrame({"age": [40, 80], "sex": "f"}))
    assert empty[0, 1] < 0.2 < 0.8 < empty[1, 1]
    with pytest.raises(ValueError, match="cannot predict without 'age', 'sex'"):
        model.predict(X)
    with pytest.warns(UserWarning, match="'x', which training did not"):
        model.predict(X, covariates=frame.fillna({"sex": "x"}))


@pytest.mark.slow
def test_ordered_and_unordered_classes_share_a_comparison(toy):
    X, stars = toy[0], np.arange(500) % 3
    tasks = "ordinal", "classification"
    models = {task: pczoo.LinearBaseline(task=task, random_state=0).fit(X, stars) for task in tasks}
    for order in models, dict(reversed(models.items())):
        result = pczoo.compare(order, X, stars)
        assert result.table["label_nll"].tolist() == pytest.approx([np.log(3)] * 2, abs=0.02)
        assert len(result.differences.loc["label_nll"]) == 2
