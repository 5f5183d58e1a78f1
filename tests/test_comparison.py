import matplotlib.pyplot as plt
import numpy as np
import pytest
import reference
from scipy.stats import norm
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, LinearSVC

import pczoo
from pczoo import plots
from pczoo.intervals import margin
from pczoo.models.heads import metrics

_, X, SHARES = reference.planted(300)


@pytest.mark.slow
def test_the_table_agrees_with_scikit_learn_and_with_every_other_call(comparison, zoo, toy_test):
    counts, y = toy_test
    for name in "LDA", "Power-sLDA", "Linear (counts)":
        row, chance = comparison.table.loc[name], zoo[name].predict_proba(counts)[:, 1]
        right = zoo[name].predict_proba(counts)[np.arange(len(y)), y]
        assert row["label_nll"] == pytest.approx(-np.log(right).mean(), rel=1e-4)
        assert row["auc"] == pytest.approx(sk.roc_auc_score(y, chance), abs=1e-3)
        assert row["brier"] == pytest.approx(sk.brier_score_loss(y, chance))
        if chance.max() < 1:  # probabilities that round to 1 tie, where their logits do not
            assert row["average_precision"] == pytest.approx(sk.average_precision_score(y, chance))
        assert row["f1"] == pytest.approx(sk.f1_score(y, chance > 0.5))
    model, row = zoo["LDA"], comparison.table.loc["LDA"]
    free = pczoo.heldout_likelihood(model.components_, counts, alpha=model.alpha_)
    assert -row["word_nll"] == pytest.approx(free.per_token, abs=0.003)
    assert model.heldout_likelihood(counts).per_token == pytest.approx(free.per_token, abs=1e-9)
    assert row["perplexity"] == pytest.approx(np.exp(row["word_nll"]))
    assert (
        comparison.table.loc["Linear (counts)", ["word_nll", "label_nll_train_mode"]].isna().all()
    )


@pytest.mark.slow
def test_train_mode_is_marked_and_never_ranks(comparison):
    assert "has seen the label" in repr(comparison)
    assert "label_nll_train_mode" not in comparison.differences.index.unique("score")
    with pytest.raises(ValueError, match="score must be"):
        comparison.best("label_nll_train_mode")
    assert comparison.best("word_nll") in ("LDA", "sLDA")
    assert comparison.best("label_nll") not in ("LDA", "sLDA", "Power-sLDA", "MedLDA")
    assert comparison.differences.loc[("label_nll", "Power-sLDA"), "low"] > 0


def test_intervals_match_a_paired_bootstrap():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400).astype(float)
    first = y + rng.normal(size=400)
    second = first + rng.normal(size=400)
    for ours, theirs in (
        (metrics.auc, sk.roc_auc_score),
        (
            lambda y, s: metrics.r_squared(y[:, None], s[:, None] / 3),
            lambda y, s: sk.r2_score(y, s / 3),
        ),
        (lambda y, s: metrics.rmse(y[:, None], s[:, None]), sk.root_mean_squared_error),
        (
            lambda y, s: metrics.f1(y[:, None], s[:, None] > 0),
            lambda y, s: sk.f1_score(y, s > 0),
        ),
    ):
        resamples = rng.integers(0, 400, (200, 400))
        spread = np.std([theirs(y[r], first[r]) - theirs(y[r], second[r]) for r in resamples])
        assert ours(y, first).value == pytest.approx(theirs(y, first))
        found = np.linalg.norm(ours(y, first).influence - ours(y, second).influence)
        assert found == pytest.approx(spread, rel=0.2)


def test_any_predictor_is_a_row_for_every_kind_of_label():
    classes = np.array(list("cab"))[SHARES[:, :3].argmax(1)]
    models = {"logistic": LogisticRegression().fit(X, classes), "svm": LinearSVC().fit(X, classes)}
    table = pczoo.compare(models, X, classes).table
    chance = models["logistic"].predict_proba(X)
    assert table.loc["logistic", "label_nll"] == pytest.approx(sk.log_loss(classes, chance))
    assert table.loc["logistic", "auc"] == pytest.approx(
        sk.roc_auc_score(classes, chance, multi_class="ovr")
    )
    assert table.loc["svm", "f1"] == pytest.approx(
        sk.f1_score(classes, models["svm"].predict(X), average="macro")
    )
    assert np.isnan(table.loc["svm", "label_nll"])

    matrix = (SHARES[:, :2] > 0.3).astype(int)
    forest = RandomForestClassifier(5, max_depth=1, random_state=0).fit(X, matrix)
    row = pczoo.compare({"forest": forest}, X, matrix).table.iloc[0]
    assert row["auc[label_1]"] == pytest.approx(
        sk.roc_auc_score(matrix[:, 1], forest.predict_proba(X)[1][:, 1])
    )
    assert row["f1"] == pytest.approx(sk.f1_score(matrix, forest.predict(X), average="micro"))

    y = 50 + 9 * SHARES[:, 0]
    models = pczoo.fit_zoo(X, y, models=["Linear (TF-IDF)"], task="regression") | {
        "ridge": Ridge().fit(X, y)
    }
    table = pczoo.compare(models, X, y).table
    assert table.loc["ridge", "rmse"] == pytest.approx(
        sk.root_mean_squared_error(y, models["ridge"].predict(X))
    )
    assert table["r2"].min() > 0.8


@pytest.mark.slow
def test_estimators_side_by_side_and_words_alone(zoo, toy_test):
    table = pczoo.compare({"LDA": zoo["LDA"]}, toy_test[0][:9], method=["auto", "elbo"]).table
    assert "label_nll" not in table
    assert (
        table["word_nll"].iloc[0] == table["word_nll_auto"].iloc[0] < table["word_nll_elbo"].iloc[0]
    )


@pytest.mark.slow
def test_different_vocabularies_are_refused(zoo, toy_test):
    other = reference.with_parameters(pczoo.LDA, np.ones((2, 5)), [0, 0])
    with pytest.raises(ValueError, match="different vocabularies"):
        pczoo.compare({"a": zoo["LDA"], "b": other}, *toy_test)


@pytest.mark.slow
def test_plots_draw_the_tables_numbers(comparison, zoo, toy_test):
    row = comparison.table.loc["Power-sLDA"]
    joined = [[row["word_nll"], row["label_nll_train_mode"]], [row["word_nll"], row["label_nll"]]]
    assert joined in [line.get_xydata().tolist() for line in plots.landscape(comparison).lines]
    x, y = plots.roc(comparison).lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(comparison.table.loc["LDA", "auc"], abs=0.01)
    image = plots.grids(zoo["PC-sLDA"]).images[0].get_array()
    np.testing.assert_allclose(
        image[:, 4:7].ravel(), np.maximum(zoo["PC-sLDA"].components_[1], 1e-3)
    )
    assert sum(len(ax.images) for ax in plots.figure_b1(comparison).axes) == len(pczoo.ZOO)
    lines = plots.against_topics({8: comparison, 4: comparison}).axes[0].lines
    assert lines[0].get_xydata().tolist() == [[k, comparison.table["auc"].iloc[0]] for k in (4, 8)]

    tree = pczoo.posterior(zoo["Power-sLDA"], toy_test[0][:1], toy_test[1][:1], method="map")
    shares = tree["map"]["doc_topic"][0, 0].to_numpy()
    star = plots.simplex(tree, topics=[0, 1]).lines[0].get_xydata()[0]
    roots = np.sqrt([*shares[:2], shares[2:].sum()])
    assert star[1] == pytest.approx(roots[2] / roots.sum() * np.sqrt(3) / 2)
    score = zoo["LDA"].heldout_likelihood(toy_test[0][:9], "elbo")
    line = plots.estimator_errors({"elbo": score}, score.log_prob + score.n_tokens).lines[0]
    np.testing.assert_allclose(line.get_ydata(), -1)
    plt.close("all")


def test_one_against_one_margins_and_the_mean_brier_score():
    classes = SHARES[:, :3].argmax(1)
    models = {shape: SVC(decision_function_shape=shape).fit(X, classes) for shape in ("ovo", "ovr")}
    models["logistic"] = LogisticRegression().fit(X, classes)
    table = pczoo.compare(models, X, classes).table
    assert table.loc["ovo", "auc"] == table.loc["ovr", "auc"] > 0.95
    squares = (np.eye(3)[classes] - models["logistic"].predict_proba(X)) ** 2
    assert table.loc["logistic", "brier"] == pytest.approx(squares.mean())


@pytest.mark.slow
def test_pointwise_scores_belong_to_their_models(comparison, zoo, toy_test):
    found = comparison.pointwise("labels")
    assert list(found) == list(zoo)
    for name in "sLDA", "Linear (counts)":
        right = zoo[name].predict_proba(toy_test[0])[np.arange(len(found)), toy_test[1]]
        np.testing.assert_allclose(found[name], np.log(right), atol=1e-9)


@pytest.mark.parametrize(("n_positives", "copies"), [(3, 1), (15, 1), (40, 1), (200, 1), (20, 5)])
def test_intervals_cover_or_are_withheld(n_positives, copies):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300 + n_positives), copies)
    y = (groups < n_positives) * 1.0
    truth = norm.cdf(2 / 2**0.5) - norm.cdf(1 / 2**0.5)
    covered = []
    for _ in range(400):
        good, poor = (metrics.auc(y, gap * y + rng.normal(size=len(y))[groups]) for gap in (2, 1))
        size, reason = margin(good.influence - poor.influence, groups, good.witnesses)
        covered.append(abs(good.value - poor.value - truth) < size)
    assert "only 3" in reason if n_positives == 3 else np.mean(covered) >= 0.92
