"""The bursty word model, against closed forms and quadrature."""

import jax
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma, logsumexp, polygamma
from scipy.stats import dirichlet_multinomial

import pczoo
from benchmarks.truth import log_beta
from pczoo.models import Bursty

RNG = np.random.default_rng(0)
TOPICS = RNG.dirichlet(np.full(30, 0.5), 3)
S = 40.0


def deep(n_docs, topic_word=TOPICS, length=100_000):
    rng = np.random.default_rng(1)
    shares = rng.dirichlet(np.full(len(topic_word), 0.3), n_docs)
    return rng.multinomial(length, [rng.dirichlet(S * p) for p in shares @ topic_word]), shares


@given(st.floats(-8, 0), st.floats(0, 6), st.sampled_from([0, 0.5, 1, 7, 5e6]))
def test_the_slope_and_curvature_are_polygamma_differences(log_p, log_s, count):
    p, s = np.float32(10**log_p), np.float32(10**log_s)
    model, a, x = Bursty(s), float(s) * float(p), np.float32(count)
    assert model.slope(x, p) == pytest.approx(s * (digamma(a + count) - digamma(a)), rel=1e-4)
    assert model.curvature(x, p) == pytest.approx(
        float(s) ** 2 * (polygamma(1, a) - polygamma(1, a + count)), rel=1e-3
    )
    with jax.enable_x64(True):
        slope = jax.grad(lambda at: model.word_terms(np.float64(x), at))(np.float64(p))
    assert slope == pytest.approx(float(model.slope(x, p)), rel=1e-4, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "importance", "laplace", "plugin"])
def test_one_topic_is_the_closed_form(method):
    counts = deep(3)[0]
    score = pczoo.heldout_likelihood(
        TOPICS[:1], counts, method=method, concentration=S, coefficient=True
    )
    expected = dirichlet_multinomial(S * TOPICS[0], 100_000).logpmf(counts)
    assert (abs(score.log_prob - expected) < 4 * np.nan_to_num(score.mcse) + 0.01).all()


@pytest.mark.slow
@pytest.mark.parametrize("n_topics", [2, 3])
def test_embedding_and_likelihood_agree_with_quadrature(n_topics):
    topic_word, counts = TOPICS[:n_topics], deep(3)[0]
    shares, log_volume = reference.simplex_grid(n_topics)
    prior = -0.5 * np.log(shares).sum(1) - log_beta(np.full(n_topics, 0.5)) + log_volume
    exact = [logsumexp(reference.bursty(row, shares @ topic_word, S) + prior) for row in counts]
    for method in "auto", "importance":
        score = pczoo.heldout_likelihood(topic_word, counts, 0.5, method, concentration=S)
        assert (abs(score.log_prob - exact) < 4 * score.mcse + 0.01).all()
    for row, found in zip(
        counts, pczoo.map_embedding(topic_word, counts, 0.5, concentration=S), strict=True
    ):
        level = reference.bursty(row, topic_word.mean(0), S)
        peak = reference.maximise(
            lambda at, row=row, level=level: (
                reference.bursty(row, at @ topic_word, S) - level + 0.5 * np.log(at).sum()
            ),
            n_topics,
        )
        assert abs(found - peak).sum() < 2e-3


def test_a_large_concentration_gives_the_multinomial():
    counts = deep(3, length=30)[0]
    bursty, plain = (
        pczoo.heldout_likelihood(TOPICS, counts, 0.5, "laplace", concentration=s).log_prob
        for s in (1e8, None)
    )
    np.testing.assert_allclose(bursty, plain, atol=1e-3)


@pytest.mark.parametrize("method", ["sequential", "exact", "elbo"])
def test_methods_for_tokens_refuse_it(method):
    with pytest.raises(ValueError, match="for multinomial words"):
        pczoo.heldout_likelihood(TOPICS, np.ones((1, 30)), method=method, concentration=S)


@pytest.mark.slow
def test_deep_counts_are_found_bursty_and_the_model_works_throughout(tmp_path):
    topic_word = reference.planted(1, n_words=80)[0]
    counts, shares = deep(200, topic_word)
    y = shares[:, 0] > 0.25
    model = reference.quiet().fit(counts[:150], y[:150])
    assert model.concentration_ == pytest.approx(S, rel=0.4)
    assert model.score(counts[150:], y[150:]) > 0.85
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        pczoo.load(tmp_path / "model").transform(counts), model.transform(counts)
    )
    drawn = model.sample([100_000] * 50, random_state=0)[0]
    assert (drawn == 0).mean() == pytest.approx((counts == 0).mean(), abs=0.2)
    draws = pczoo.posterior(model, counts[:2], method="hmc")["posterior"]["doc_topic"]
    assert draws.std(["chain", "draw"]).max() > 0.02  # a multinomial would leave 0.001

    steady = np.random.default_rng(0).multinomial(300, shares @ topic_word)
    assert reference.quiet(pczoo.LDA, n_topics=1, max_epochs=0).fit(steady).concentration_ is None
