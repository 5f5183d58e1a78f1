import arviz
import numpy as np
import pytest
import reference
from scipy.special import expit, log_expit, logsumexp, softmax

import pczoo

pytestmark = pytest.mark.slow
TOPICS = np.array([[0.6, 0.2, 0.1, 0.1], [0.1, 0.5, 0.3, 0.1], [0.1, 0.1, 0.2, 0.6]])
COEF = np.array([4.0, -3.0, -1.0])
ALPHA, WEIGHT = 0.5, 3.0


def case(kind, n_topics):
    return reference.with_parameters(
        kind, TOPICS[:n_topics], COEF[:n_topics], ALPHA, label_weight=WEIGHT
    )


def quadrature(model, counts, label=None, n=260):
    shares, log_volume = reference.simplex_grid(len(model.components_), n)
    log_density = reference.word_term(model.components_, counts, ALPHA - 1, shares) + log_volume
    if label is not None:
        scores, label = shares @ model.coef_.T, np.array([label])
        loss = reference.hinge if model.margin else lambda *a: -reference.log_likelihood(*a)
        log_density -= WEIGHT * loss("Bernoulli", scores, label)
    weights = softmax(log_density)
    mean = weights @ shares
    return mean, np.sqrt(weights @ (shares - mean) ** 2), weights @ expit(shares @ model.coef_[0])


@pytest.mark.parametrize(
    ("kind", "n_topics"), [(pczoo.PCSLDA, 2), (pczoo.PCSLDA, 3), (pczoo.MedLDA, 3)]
)
@pytest.mark.parametrize(
    ("method", "repeat", "atol"), [("nuts", 1, 0.02), ("hmc", 1, 0.02), ("laplace", 200, 0.003)]
)
def test_both_modes_agree_with_quadrature(kind, n_topics, method, repeat, atol):
    model, counts = case(kind, n_topics), repeat * np.array([3, 4, 2, 2])
    settings = {"method": method, "n_draws": 3000}
    draws = pczoo.posterior(model, [counts], [1], **settings)["posterior"]["doc_topic"]
    for mode, label in ("predict", None), ("train", 1):
        mean, spread, _ = quadrature(model, counts, label, n=400)
        found = draws.sel(mode=mode, document=0)
        np.testing.assert_allclose(found.mean(["chain", "draw"]), mean, atol=atol)
        np.testing.assert_allclose(found.std(["chain", "draw"]), spread, rtol=0.1)
    chance = model.predict_proba([counts], integrated=True)[0, 1]
    assert chance == pytest.approx(quadrature(model, counts, n=400)[2], abs=0.03)


@pytest.mark.parametrize("n_topics", [2, 3])
@pytest.mark.parametrize("intercept", [None, -20.0])
def test_the_integrated_loss_of_surprising_labels_agrees_with_quadrature(n_topics, intercept):
    coef = 30 * COEF[:n_topics]
    model = reference.with_parameters(pczoo.PCSLDA, TOPICS[:n_topics], coef, 0.1, intercept)
    rng = np.random.default_rng(0)
    counts = rng.multinomial(40, rng.dirichlet(np.full(n_topics, 0.3), 24) @ TOPICS[:n_topics])
    y = np.arange(24) % 2
    shares, log_volume = reference.simplex_grid(n_topics, 1200, 5.5)
    scores = shares @ coef if intercept is None else np.sqrt(shares) @ coef + intercept
    words = counts @ np.log(shares @ TOPICS[:n_topics]).T - 0.9 * np.log(shares).sum(1) + log_volume
    exact = logsumexp(words, 1) - logsumexp(words + log_expit(np.outer(2 * y - 1, scores)), 1)
    documents = pczoo.compare({"": model}, counts, y, method=[]).documents
    error = abs(documents["label_log_prob_integrated"] + exact)
    assert exact.max() > 9
    assert (error < np.maximum(0.1, 0.1 * exact)).all()
    assert (error < 3 * documents["label_log_prob_integrated_mcse"] + 0.005).mean() >= 0.9


@pytest.mark.parametrize("difference", [0.02, 0.2])
def test_topics_that_are_nearly_alike_are_sampled_well_however_long_the_document(difference):
    topics = difference * TOPICS + (1 - difference) * TOPICS.mean(axis=0)
    model = reference.with_parameters(pczoo.PCSLDA, topics, COEF, ALPHA)
    counts = np.array([300, 250, 200, 250])
    tree = pczoo.posterior(model, [counts], method="hmc", n_draws=3000)
    mean, spread, _ = quadrature(model, counts, n=400)
    draws = tree["posterior"]["doc_topic"].to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.02)
    np.testing.assert_allclose(draws.std(axis=0), spread, rtol=0.1)
    assert "sample_stats" not in tree  # no document had to be left to NUTS
    assert tree["health"]["r_hat"].max() < 1.02


def test_train_mode_nuts_is_healthy_on_the_toy_bars(paper_zoo, toy_test):
    tree = pczoo.posterior(paper_zoo["Power-sLDA"], toy_test[0][:5], toy_test[1][:5])
    assert tree["health"]["diverging"].max() < 0.01
    assert tree["health"]["r_hat"].max() < 1.1
    with pytest.warns(RuntimeWarning, match="Sampling went badly"):
        pczoo.posterior(
            paper_zoo["Power-sLDA"], toy_test[0][:5], toy_test[1][:5], n_warmup=1, n_draws=8
        )


def test_asymmetry_by_model_and_document():
    model = case(pczoo.PCSLDA, 3)
    counts = [[0, 5, 3, 0], [9, 1, 0, 0], [0, 5, 3, 0]]
    y = [1, 1, None]
    table = pczoo.asymmetry({"pc": model}, counts, y, n_draws=3000).loc["pc"]
    blind, seeing = model.transform(counts), model.embed(counts, y)
    np.testing.assert_allclose(table["label_nll"][:2], -np.log(expit(blind @ COEF))[:2])
    np.testing.assert_allclose(table["label_nll_train_mode"][:2], -np.log(expit(seeing @ COEF))[:2])
    np.testing.assert_allclose(table["map_distance"], abs(blind - seeing).sum(1) / 2)
    assert table["gap"][0] > table["gap"][1] > 0
    assert table["energy_distance"][0] > 0.1 > 0.02 > table["energy_distance"][2]
    assert table.loc[2, ["label_nll", "gap", "label_nll_integrated"]].isna().all()


@pytest.mark.arviz
def test_arviz_reads_the_tree_which_has_no_factors_and_no_words():
    tree = pczoo.posterior(case(pczoo.MedLDA, 3), [[3, 4, 2, 2], [0] * 4], [1, 0], n_draws=3000)
    names = {name for node in tree.subtree for name in node.data_vars}
    statistics = {"diverging", "energy", "lp", "acceptance_rate", "n_steps", "step_size", "r_hat"}
    assert names == {"doc_topic", "label_log_prob", "labels", "n_tokens", *statistics}
    run = pczoo.for_arviz(tree, document=0, mode="train")
    assert np.size(arviz.plot_energy(run)) >= 1
    marked = {"divergences": True} if arviz.__version__ < "1" else {"visuals": {"divergence": True}}
    assert np.size(arviz.plot_pair(run, var_names=["doc_topic"], **marked)) >= 1
    dims = {dim for node in tree.subtree for dim in node.dims}
    assert dims == {"chain", "draw", "mode", "document", "topic", "output"}
    draws = tree["posterior"].to_dataset()
    summary = arviz.summary(draws, var_names=["doc_topic"])
    assert len(summary) == 2 * 2 * 3
    assert summary["r_hat"].astype(float).max() < 1.05
    assert (
        np.size(
            arviz.plot_forest(draws if arviz.__version__ < "1" else tree, var_names=["doc_topic"])
        )
        >= 1
    )


def test_the_map_is_one_draw_and_too_many_draws_are_refused():
    model = case(pczoo.PCSLDA, 3)
    draws = pczoo.posterior(model, [[3, 4, 2, 2]], method="map")["posterior"]["doc_topic"]
    np.testing.assert_array_equal(draws, model.transform([[3, 4, 2, 2]])[None, None, None])
    with pytest.raises(ValueError, match="limit"):
        pczoo.posterior(model, np.ones((1000, 4)), n_draws=10**6)


@pytest.mark.arviz
def test_arviz_compares_long_documents_without_underflow():
    models = {"good": case(pczoo.PCSLDA, 3), "poor": case(pczoo.PCSLDA, 2)}
    counts = np.random.default_rng(0).multinomial(2000, TOPICS.mean(0), 20)
    result = pczoo.compare(models, counts, [0, 1] * 9 + [None] * 2, method="laplace")
    table, pointwise = result.arviz("words"), result.pointwise("words")
    assert pointwise.max().max() < -800
    assert list(table.index) == ["good", "poor"]
    assert table.loc["good", "weight"] > 0.99
    gaps = pointwise["poor"] - pointwise["good"]
    np.testing.assert_allclose(table["elpd"], pointwise.sum())
    np.testing.assert_allclose(table["elpd_diff"], [0, gaps.sum()])
    assert table.loc["poor", "dse"] == pytest.approx(gaps.std(ddof=0) * np.sqrt(20), rel=0.03)
    np.testing.assert_allclose(
        result.arviz("labels")["elpd"].sort_index(), -18 * result.table["label_nll_integrated"]
    )
