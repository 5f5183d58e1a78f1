"""PC-linear: its scores are those of its equations, and it has no asymmetry."""

import numpy as np
import pandas as pd
import pytest
from reference import quiet
from scipy.special import softmax

import pczoo

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data():
    """Short documents of six classes, each of which leans on many words a little."""
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=1800)
    logits = (
        rng.normal(size=(3, 120))[rng.integers(3, size=1800)] + 0.6 * rng.normal(size=(6, 120))[y]
    )
    return rng.multinomial(12, softmax(logits, axis=1)), y


@pytest.fixture(scope="module")
def model(data):
    return quiet(pczoo.PCLinear, n_topics=12).fit(data[0][:1200], data[1][:1200])


def test_the_scores_are_those_of_the_equations_and_explain_adds_up_to_them(model, data):
    counts = data[0][1200:1205]
    weights = np.where(counts > 0, 1 + np.log(np.maximum(counts, 1)), 0)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    effects = model.coef_ @ (model.components_ / model.components_.sum(axis=0))
    scores = model.decision_function(counts)
    np.testing.assert_allclose(scores, weights @ effects.T + model.intercept_, atol=1e-4)
    for by in "topic", "word":
        terms = pczoo.explain(model, counts, 3, by=by).filter(like="contribution[")
        np.testing.assert_allclose(terms.sum() + model.intercept_, scores[3], atol=1e-4)


def test_it_matches_the_linear_model_and_seeing_the_label_changes_nothing(model, data, tmp_path):
    (X, y), test = (part[:1200] for part in data), [part[1200:] for part in data]
    model.save(tmp_path / "model")
    models = {
        "ours": pczoo.load(tmp_path / "model"),
        "linear": pczoo.LinearBaseline(random_state=0).fit(X, y),
    }
    result = pczoo.compare(models, *test, method=[])
    ours, linear = result.table.loc["ours"], result.table.loc["linear"]
    assert ours["label_nll"] < linear["label_nll"] + 0.03 < result.base_rate["label_nll"] - 0.5
    assert ours["label_nll"] == ours["label_nll_train_mode"] == ours["label_nll_integrated"]


@pytest.mark.parametrize("task", ["regression", "ordinal", "count", "survival"])
def test_it_takes_every_head_with_blanks_covariates_and_groups(task, toy):
    rng, (X, needle) = np.random.default_rng(0), toy
    frame = pd.DataFrame({"age": rng.normal(size=500)})
    y = (2.0 * needle + (frame["age"] > 0)).mask(rng.random(500) < 0.3)
    if task == "survival":
        y = np.column_stack([rng.exponential(np.exp(-2 * y.fillna(0))), 1 + 0 * y])
    model = quiet(pczoo.PCLinear, task=task).fit(X, y, covariates=frame, groups=np.arange(500) // 2)
    assert model.score(X, y, covariates=frame) > 0.7  # the age alone gives 0.3 or 0.6
    assert len(model.sample([50, 50], 0, covariates=frame[:2])[1]) == 2
