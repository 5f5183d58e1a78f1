import numpy as np
import pytest
import reference
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp
from scipy.stats import dirichlet, multinomial

import pczoo
from benchmarks.truth import block_corpus, log_beta
from pczoo import heldout_likelihood
from pczoo.answers.likelihood import METHODS

TOPICS, COUNTS, EXACT = block_corpus(3, alpha=0.5, n_tokens=30, n_docs=12)
RANDOM = ["auto", "sequential", "annealed", "importance"]


def close(score, expected):
    return abs(score.log_prob - expected) <= 4 * np.nan_to_num(score.mcse) + 0.01


def test_the_exact_recursion_agrees_with_quadrature():
    score = heldout_likelihood(TOPICS, COUNTS, 0.5, "exact")
    np.testing.assert_allclose(score.log_prob, EXACT, rtol=1e-10)
    assert not score.mcse.any()
    alpha = np.array([0.6, 1.0, 3.0])
    shares, log_volume = reference.simplex_grid(3)
    density = np.log(shares) @ (alpha - 1) - log_beta(alpha) + log_volume
    expected = logsumexp(COUNTS @ np.log(shares @ TOPICS).T + density, axis=1)
    np.testing.assert_allclose(
        heldout_likelihood(TOPICS, COUNTS, alpha, "exact").log_prob, expected, atol=1e-3
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_one_topic_is_the_unigram_and_an_empty_document_scores_zero(method):
    counts = np.vstack([COUNTS[:3], 0 * COUNTS[0]])
    score = heldout_likelihood(TOPICS[:1], counts, method=method)
    expected = counts @ np.log(TOPICS[0])
    assert close(score, expected).all()
    assert score.log_prob[-1] == 0
    assert score.perplexity == pytest.approx(np.exp(-expected.sum() / 90), rel=1e-3)
    assert np.isnan(score.mcse).all() == (method in ("plugin", "laplace", "elbo"))
    assert method in repr(score)
    assert "nats" in repr(score)


@pytest.mark.parametrize("method", [*RANDOM, "exact"])
@pytest.mark.slow
def test_identical_topics_and_single_tokens(method):
    same = heldout_likelihood(TOPICS[[0, 0, 0]], COUNTS[:4], 0.5, method)
    assert close(same, COUNTS[:4] @ np.log(TOPICS[0])).all()
    alpha = np.array([0.5, 1.0, 2.0])
    single = heldout_likelihood(TOPICS, np.eye(4, 30), alpha, method)
    assert close(single, np.log(alpha @ TOPICS[:, :4] / alpha.sum())).all()


@pytest.mark.parametrize("method", [*RANDOM, "exact", "elbo"])
@pytest.mark.slow
def test_disjoint_topics_are_a_dirichlet_multinomial(method):
    counts, alpha = np.array([[9, 0, 4], [0, 0, 20], [7, 8, 9]]), np.array([0.1, 0.5, 2.0])
    score = heldout_likelihood(np.eye(3), counts, alpha, method)
    assert close(score, log_beta(counts + alpha) - log_beta(alpha)).all()


@pytest.mark.parametrize(
    ("n_topics", "alpha", "length"), [(3, 0.5, 30), (24, 0.1, 120), (24, 1.0, 8)]
)
@pytest.mark.slow
@pytest.mark.parametrize("method", ["sequential", "annealed"])
def test_samplers_are_accurate_and_know_their_error(method, n_topics, alpha, length):
    topic_word, counts, exact = block_corpus(n_topics, alpha, length, 40)
    score = heldout_likelihood(topic_word, counts, alpha, method)
    error = score.log_prob - exact
    assert abs(error.sum() / counts.sum()) < 0.003
    assert (abs(error) <= 3 * score.mcse + 0.01).mean() >= 0.9
    assert 0.5 < np.linalg.norm(error) / np.linalg.norm(score.mcse) < 1.4


@pytest.mark.slow
def test_auto_takes_deep_and_fractional_counts():
    counts = np.array([[4e6, 0, 1e6], [2.5, 0.5, 0], [3, 1, 0]])
    score = heldout_likelihood(np.eye(3), counts, 0.1)
    assert list(score.estimator) == ["annealed", "annealed", "sequential"]
    assert close(score, log_beta(counts + 0.1) - log_beta(np.full(3, 0.1))).all()
    assert score.mcse.max() < 0.2


def test_laplace_improves_with_length_inside_the_simplex_and_the_elbo_is_a_bound():
    shares, log_volume = reference.simplex_grid(3, n=700)
    counts = np.outer([20, 200, 2000], np.array([0.3, 0.3, 0.4]) @ TOPICS)
    exact = logsumexp(counts @ np.log(shares @ TOPICS).T + np.log(2) + log_volume, axis=1)
    error = abs(heldout_likelihood(TOPICS, counts, 1.0, "laplace").log_prob - exact)
    assert error[0] > 3 * error[1] > 9 * error[2]
    gap = EXACT - heldout_likelihood(TOPICS, COUNTS, 0.5, "elbo").log_prob
    assert 0 < gap.min() <= gap.max() < 3


def test_the_plugin_is_its_formula():
    def plugged(shares, counts):
        return counts @ np.log(shares @ TOPICS) + dirichlet([0.5] * 3).logpdf(shares)

    counts = COUNTS[0]
    fitted = minimize(
        lambda shares: ((counts / 30 - shares @ TOPICS) ** 2).sum(),
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-14,
    ).x
    peak = reference.maximise(lambda shares: reference.word_term(TOPICS, counts, 0.5, shares), 3)
    for point, shares in ("regression", (30 * fitted + 0.5) / 31.5), ("map", peak):
        score = heldout_likelihood(TOPICS, [counts], 0.5, "plugin", point=point)
        assert score.log_prob[0] == pytest.approx(plugged(shares / shares.sum(), counts), abs=1e-3)


@pytest.mark.arviz
@pytest.mark.slow
def test_importance_sampling_converges_and_flags_a_bad_proposal():
    few, many = (
        heldout_likelihood(TOPICS, COUNTS, 0.5, "importance", n_samples=n) for n in (100, 8000)
    )
    assert abs(many.log_prob - EXACT).mean() < min(0.02, abs(few.log_prob - EXACT).mean())
    assert np.median(many.pareto_k) < 0.7
    bad = heldout_likelihood(
        TOPICS, 300 * COUNTS, 0.5, "importance", proposal="prior", n_samples=100
    )
    assert bad.pareto_k.min() > 0.7
    assert bad.ess.max() < 5
    assert "unreliable" in repr(bad)


def test_completion_is_a_conditional_probability():
    counts = np.array([[9, 0, 0], [0, 1, 0], [0, 0, 0]])  # one word each, so the halves are known
    score = heldout_likelihood(np.eye(3), counts, 0.5, "exact", protocol="completion")
    expected = log_beta(counts + 0.5) - log_beta(counts // 2 + 0.5)
    np.testing.assert_allclose(score.log_prob, expected)
    np.testing.assert_array_equal(score.n_tokens, [5, 1, 0])
    halves = heldout_likelihood(TOPICS, COUNTS, 0.5, protocol="completion")
    assert halves.per_token > heldout_likelihood(TOPICS, COUNTS, 0.5).per_token


@pytest.mark.parametrize("method", ["laplace", "exact", "auto"])
def test_padding_and_company_do_not_change_a_score(method):
    alone = heldout_likelihood(TOPICS, COUNTS[:1], 0.5, method)
    wider = np.pad(np.vstack([COUNTS[0], 2 * COUNTS[1]]), ((0, 0), (0, 5)))
    beside = heldout_likelihood(np.pad(TOPICS, ((0, 0), (0, 5))), wider, 0.5, method)
    assert beside.log_prob[0] == pytest.approx(alone.log_prob[0], abs=1e-9)


def test_the_coefficient_is_an_option_and_has_no_perplexity():
    score = heldout_likelihood(TOPICS[:1], COUNTS, method="exact", coefficient=True)
    np.testing.assert_allclose(score.log_prob, multinomial(30, TOPICS[0]).logpmf(COUNTS))
    assert (gammaln(COUNTS + 1).sum(1) > 0).any()
    with pytest.raises(ValueError, match="word sequences"):
        _ = score.perplexity


def test_an_impossible_word_costs_its_document_alone():
    topics = np.pad(TOPICS, ((0, 0), (0, 1)))
    counts = np.column_stack([COUNTS[:2], [0, 1]])
    with pytest.warns(RuntimeWarning, match="column 30"):
        score = heldout_likelihood(topics, counts, 0.5, "exact")
    np.testing.assert_allclose(score.log_prob, [EXACT[0], -np.inf])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((25, 30)), COUNTS, 0.1, "exact"), "limit of 20,000,000"),
        ((TOPICS, COUNTS / 2, 0.1, "sequential"), "whole counts"),
        ((TOPICS, COUNTS * 10**6, 0.1, "sequential"), "limit of 1,000,000"),
        ((TOPICS, COUNTS, [1, 2]), "alpha must be"),
        ((TOPICS.T, COUNTS), "30 columns"),
        ((np.log(TOPICS), COUNTS), "negative"),
        ((TOPICS, COUNTS, 0.1, "harmonic"), "method must be"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        heldout_likelihood(*arguments)


@pytest.mark.slow
def test_perplexity_is_best_near_the_true_number_of_topics():
    _, counts, _ = reference.planted(560, alpha=0.1)
    models = {k: reference.quiet(pczoo.LDA, n_topics=k).fit(counts[:500]) for k in (1, 4, 24)}
    perplexity = {
        k: model.heldout_likelihood(counts[500:]).perplexity for k, model in models.items()
    }
    assert min(perplexity, key=perplexity.get) == 4
