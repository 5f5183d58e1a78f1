"""Outcomes and prevalence by topic: their intervals cover, and nothing is circular."""

import numpy as np
import pandas as pd
import pytest
import reference
from reference import quiet

import pczoo
from pczoo import plots

TOPICS = 0.7 * reference.planted(1)[0] + 0.3 / 16


@pytest.fixture(scope="module")
def model():
    return reference.with_parameters(pczoo.LDA, TOPICS, [0, 0, 0, 0], alpha=0.25)


def trusted(model):
    return {"model": model, "new_documents": True}


@pytest.mark.parametrize("cluster", [1, 20])
def test_prevalence_intervals_cover_on_short_documents(model, cluster):
    rng, covered = np.random.default_rng(0), []
    groups = np.arange(400) // cluster
    frame = pd.DataFrame({"arm": np.array(["a", "b"])[groups % 2], "site": groups})
    means = np.array([[0.25, 0.25, 0.25, 0.25], [0.45, 0.05, 0.25, 0.25]])[groups % 2]
    for _ in range(60):
        shares = rng.gamma(2 * means[::cluster])[groups] + 1e-9
        counts = rng.multinomial(6, shares / shares.sum(1, keepdims=True) @ TOPICS)
        table = pczoo.prevalence(
            X=counts, formula="arm", frame=frame, groups="site", **trusted(model)
        )
        found, truth = table[table["term"] == "arm[T.b]"], [0.2, -0.2, 0, 0]
        covered += list((found["lower"] < truth) & (found["upper"] > truth))
    assert 0.9 <= np.mean(covered) < 0.995
    drawn = plots.forest(table).collections[1].get_offsets()[:, 0]
    np.testing.assert_allclose(drawn, np.sort(found["estimate"]))


def test_a_spline_follows_a_trend(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"year": rng.uniform(0, 3, 3000), "noise": rng.choice(["x", "y"], 3000)})
    first = 0.1 + 0.6 * np.sin(frame["year"].to_numpy())
    counts = rng.multinomial(20, np.column_stack([first, *[(1 - first) / 3] * 3]) @ TOPICS)
    table = pczoo.prevalence_trend(
        X=counts, formula="bs(year, df=5) + noise", frame=frame, along="year", **trusted(model)
    )
    own = table[table["topic"] == 0]
    np.testing.assert_allclose(own["estimate"], 0.1 + 0.6 * np.sin(own["year"]), atol=0.04)
    np.testing.assert_allclose(plots.trend(table).axes[0].lines[0].get_ydata(), own["estimate"])
    with pytest.raises(ValueError, match="Cannot use the formula"):
        pczoo.prevalence(X=counts, formula="age", frame=frame, **trusted(model))


def test_outcomes_are_share_weighted_means_and_can_be_adjusted(model):
    rng = np.random.default_rng(0)
    old = rng.random(2000) < 0.5
    counts = rng.multinomial(40, TOPICS[old * 1])
    y = rng.random(2000) < np.where(old, 0.6, 0.1)
    table, shares = pczoo.topic_outcomes(X=counts, y=y, **trusted(model)), model.transform(counts)
    np.testing.assert_allclose(table["mean"], y @ shares / shares.sum(0))
    assert table["upper"][0] < y.mean() == table["overall"][0] < table["lower"][1]
    adjusted = pczoo.topic_outcomes(
        X=counts, y=y, covariates=pd.DataFrame({"old": old}), **trusted(model)
    )
    assert ((adjusted["lower"] < y.mean()) & (y.mean() < adjusted["upper"])).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_findings_on_training_documents_are_cross_fitted_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    counts, y = rng.poisson(0.1, (300, 400)), np.arange(300) % 2
    frame, model = pd.DataFrame({"y": y}), quiet(init="contrast").fit(counts, y)
    assert abs(np.corrcoef(model.transform(counts)[:, 0], y)[0, 1]) > 0.4  # on pure noise
    found = pczoo.prevalence(model, counts, "y", frame, y=y).query("term == 'y'")
    assert ((found["lower"] < 0) & (found["upper"] > 0)).all()
    found = pczoo.topic_outcomes(model, counts, y)
    assert ((found["lower"] < 0.5) & (found["upper"] > 0.5)).all()
    assert pczoo.topic_table(model)["effect[label]"].abs().max() < 0.05
    with pytest.raises(ValueError, match="pass those labels as y"):
        pczoo.prevalence(model, counts[:100], "y", frame[:100])
    new = rng.poisson(0.1, (300, 400))
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="new_documents=True"):
        pczoo.topic_outcomes(pczoo.load(tmp_path / "model"), new, y)
    stated = pczoo.topic_outcomes(pczoo.load(tmp_path / "model"), new, y, new_documents=True)
    pd.testing.assert_frame_equal(stated, pczoo.topic_outcomes(model, new, y))
