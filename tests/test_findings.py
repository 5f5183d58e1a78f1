"""Outcomes and prevalence by topic: their intervals cover, and nothing is circular."""

import numpy as np
import pandas as pd
import pytest
import reference
from reference import quiet

import pczoo
from pczoo import plots
from pczoo.interpret.regression import unshrunk_shares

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


def arms(n_docs, seed=0, length=30):
    """Documents whose first topic is 0.2 commoner in the second arm, and facts about them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"arm": rng.choice(["a", "b"], n_docs), "site": rng.integers(8, size=n_docs)}
    )
    frame["year"] = 1970 + rng.integers(50, size=n_docs)
    means = np.where(frame[["arm"]] == "b", [0.45, 0.05, 0.25, 0.25], 0.25)
    return rng.multinomial(length, means @ TOPICS), frame


def test_a_rare_outcome_of_a_rare_topic_is_covered(model):
    rng, covered = np.random.default_rng(0), []
    counts = rng.multinomial(
        200, TOPICS[np.where(np.arange(1000) < 40, 0, 1 + np.arange(1000) % 3)]
    )
    for _ in range(60):
        y = rng.random(1000) < 0.02
        row = pczoo.topic_outcomes(model, counts, y).iloc[0]
        covered.append(row["lower"] < 0.02 < row["upper"] < 0.25)
    assert np.mean(covered) >= 0.93
    assert pczoo.topic_outcomes(model, counts, np.ones(1000))["lower"].max() < 0.995


def test_terms_that_rest_on_one_group_get_a_reason_and_the_others_an_interval(model):
    counts, frame = arms(800)
    frame["odd"] = frame.index == 0
    table = pczoo.prevalence(model, counts, "arm + C(site) + odd", frame, groups="site")
    works = table["term"] == "arm[T.b]"
    assert table[~works][["lower", "p_value", "q_value"]].isna().all(axis=None)
    assert table[~works]["reason"].str.contains("one group").all()
    found = table[works]
    assert ((found["lower"] < [0.2, -0.2, 0, 0]) & (found["upper"] > [0.2, -0.2, 0, 0])).all()
    assert (found["q_value"] < 0.01).tolist() == [True, True, False, False]
    for call in (
        lambda groups: pczoo.prevalence(model, counts, "arm", frame, groups=groups),
        lambda groups: pczoo.topic_outcomes(model, counts, frame["arm"] == "a", groups=groups),
    ):
        assert call(frame["site"] % 2)["reason"].str.contains("fewer than three").all()
        assert call(frame["site"] % 4)["lower"].notna().all()


def test_the_errors_are_the_jackknifes(model):
    counts, frame = arms(160)
    whole = pczoo.prevalence(model, counts, "arm + year", frame, groups="site")
    shares = unshrunk_shares(model.fit_, model.schema_.dataset(counts))
    design = np.column_stack([np.ones(160), frame["arm"] == "b", frame["year"]])
    without = [
        np.linalg.lstsq(design[frame["site"] != s], shares[frame["site"] != s])[0] for s in range(8)
    ]
    moves = np.array(without) - np.linalg.lstsq(design, shares)[0]
    np.testing.assert_allclose(whole["standard_error"], np.sqrt((moves**2).sum(0)).T.ravel(), 1e-5)


def test_a_trend_averages_all_rows_and_takes_categories_and_dates(model):
    counts, frame = arms(3000)
    shares = pd.DataFrame(unshrunk_shares(model.fit_, model.schema_.dataset(counts)))

    def trend(formula, frame, along="year", **more):
        return pczoo.prevalence_trend(model, counts, formula, frame, along=along, **more).query(
            "topic == 0"
        )

    middle = trend("year + arm", frame, values=[frame["year"].mean()])
    assert middle["estimate"].item() == pytest.approx(shares[0].mean())
    by_year = shares[0].groupby(frame["year"]).mean()
    for found in trend("C(year)", frame), trend("year", frame.astype({"year": "category"})):
        np.testing.assert_allclose(found["estimate"], by_year)
        assert found["n_documents"].tolist() == frame["year"].value_counts().sort_index().tolist()
    for formula, along, values in ("arm", "arm", ["a", "z"]), ("C(year)", "year", [1900]):
        with pytest.raises(ValueError, match="no document has"):
            trend(formula, frame, along, values=values)
    line = trend("year", frame)["estimate"]
    dotted = trend("pub.year", frame.rename(columns={"year": "pub.year"}), "pub.year")
    np.testing.assert_allclose(dotted["estimate"], line)
    for dates in (text := frame["year"].astype(str) + "-01-01"), pd.to_datetime(text):
        found = trend("date", frame.assign(date=dates), "date")
        np.testing.assert_allclose(found["estimate"], line, atol=1e-4)
        assert found["date"].iloc[-1] == pd.Timestamp("2019-01-01")
    assert "word_" in plots.trend(found).axes[0].get_title()


@pytest.mark.parametrize("formula", ["year", "scale(year)", "I(year > 1990)"])
def test_a_blank_in_a_formula_leaves_its_row_out(model, formula):
    counts, frame = arms(200)
    typed = frame.astype(str).assign(year=["NA", *frame["year"][1:].astype(str)])
    corpus = pczoo.Corpus(counts, [f"w{j}" for j in range(16)], range(200), metadata=typed)
    with pytest.warns(UserWarning, match="Left out 1 doc"):
        found = pczoo.prevalence(model, corpus, formula)
    expected = pczoo.prevalence(model, counts[1:], formula, frame[1:])
    np.testing.assert_allclose(found["estimate"], expected["estimate"], atol=1e-3)
    unused = frame.astype({"arm": pd.CategoricalDtype(["a", "b", "c"])})
    assert set(pczoo.prevalence(model, counts, "arm", unused)["term"]) == {"Intercept", "arm[T.b]"}


def test_under_the_bursty_model_depth_alone_has_no_effect():
    rng = np.random.default_rng(0)
    model = reference.with_parameters(
        pczoo.LDA, TOPICS, [0] * 4, word_model=pczoo.models.Bursty(20.0)
    )
    frame = pd.DataFrame({"deep": np.arange(4000) % 2})
    probs = rng.dirichlet(20 * np.array([0.7, 0.1, 0.1, 0.1]) @ TOPICS, 4000)
    table = pczoo.prevalence(model, rng.multinomial(10 + 990 * frame["deep"], probs), "deep", frame)
    assert (
        abs(table["estimate"] - [0.7, 0, 0.1, 0, 0.1, 0, 0.1, 0]) < 3 * table["standard_error"]
    ).all()


def test_survival_outcomes_allow_for_follow_up_that_differs_by_topic():
    rng, topic = np.random.default_rng(0), np.arange(8000) % 2
    counts = rng.multinomial(300, TOPICS[topic])
    time, lost = rng.exponential(1, 8000), rng.exponential(np.where(topic, 0.4, 50))
    y = np.column_stack([np.minimum(time, lost), time < lost])
    model = quiet(pczoo.LDA, init=TOPICS, max_epochs=0, task="survival").fit(counts, y)
    assert model.head_.horizon == np.median(time[time < lost])
    found = pczoo.topic_outcomes(model, counts, y)["mean"][:2]
    np.testing.assert_allclose(found, 1 - np.exp(-model.head_.horizon), atol=0.025)


def test_stability_is_zero_for_unrelated_topics():
    topics = np.random.default_rng(0).dirichlet(np.full(500, 2.0), 8)
    model = reference.with_parameters(pczoo.LDA, topics[:4], [0] * 4)
    assert pczoo.topic_table(model, restarts=[topics[4:]])["stability"].abs().max() < 0.1
    np.testing.assert_allclose(pczoo.topic_table(model, restarts=[topics[3::-1]])["stability"], 1)
