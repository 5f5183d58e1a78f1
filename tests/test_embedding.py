import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import pczoo
from benchmarks.truth import dense_map
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.embedders.unrolled import Unrolled
from pczoo.inference.runtime.compiled import quick_jit
from pczoo.inference.runtime.tiles import Dataset, pack


def corpus(n_topics, lengths, seed=0, n_words=300):
    rng = np.random.default_rng(seed)
    topic_word = rng.dirichlet(np.full(n_words, 0.1), n_topics) + 1e-9
    topic_word /= topic_word.sum(1, keepdims=True)
    shares = rng.dirichlet(np.full(n_topics, 0.1), len(lengths))
    return topic_word, rng.multinomial(lengths, shares @ topic_word)


@pytest.mark.parametrize("n_topics", [1, 4, 100])
@pytest.mark.parametrize("alpha", [0.01, 0.1, 2.5])
def test_matches_a_dense_float64_solver(n_topics, alpha):
    topic_word, counts = corpus(n_topics, [0, 1, 8, 200, 9000, 5_000_000])
    found, converged = pczoo.map_embedding(topic_word, counts, alpha, return_converged=True)
    expected = [dense_map(topic_word, row, alpha) for row in counts]
    assert converged.all()
    assert abs(found - expected).sum(1).max() < 1e-3


@given(st.integers(0, 1000), st.lists(st.integers(0, 3000), min_size=2, max_size=90))
def test_a_document_does_not_depend_on_its_company(seed, lengths):
    topic_word, counts = corpus(4, lengths, seed)
    together = pczoo.map_embedding(topic_word, counts)
    np.testing.assert_allclose(together.sum(1), 1)
    np.testing.assert_array_equal(pczoo.map_embedding(topic_word, counts[-1:]), together[-1:])
    np.testing.assert_array_equal(pczoo.map_embedding(topic_word, counts[::-1]), together[::-1])


@given(st.integers(0, 1000), st.permutations(range(4)))
def test_renumbering_topics_renumbers_shares(seed, order):
    topic_word, counts = corpus(4, [5, 500], seed)
    expected = pczoo.map_embedding(topic_word, counts)[:, order]
    np.testing.assert_allclose(pczoo.map_embedding(topic_word[order], counts), expected, atol=1e-4)


def test_disjoint_topics_have_a_closed_form_and_dead_words_are_ignored():
    alpha = np.array([0.1, 0.5, 1.0, 2.0])
    counts = np.array([[3, 0, 1.5, 10, 7], [0, 0, 0, 0, 0]])
    expected = (counts[:, :4] + alpha) / (counts[:, :4] + alpha).sum(1, keepdims=True)
    np.testing.assert_allclose(
        pczoo.map_embedding(np.eye(4, 5), counts, alpha), expected, atol=1e-6
    )


def test_a_document_longer_than_a_chunk():
    topic_word, counts = corpus(4, [10**7, 3], n_words=20_000)
    expected = [dense_map(topic_word, row, 0.1) for row in counts]
    np.testing.assert_allclose(pczoo.map_embedding(topic_word, counts), expected, atol=1e-4)


@pytest.mark.parametrize("weight", [1, 100, 1000])
@pytest.mark.parametrize("kind", [pczoo.PowerSLDA, pczoo.MedLDA])
def test_train_mode_is_the_maximum(kind, weight):
    topic_word, counts = corpus(4, [0, 8, 50, 300])
    coef, y = np.array([9.0, -4, 1, -12]), np.array([1, 0, 1, 1])
    model = reference.with_parameters(kind, topic_word, coef, alpha=0.1, label_weight=weight)
    for row, label, found in zip(counts, y[:, None], model.embed(counts, y), strict=True):

        def objective(shares, row=row, label=label):
            score = np.array([shares @ coef])
            term = reference.log_likelihood("Bernoulli", score, label)
            term = -reference.hinge("Bernoulli", score, label) if kind.margin else term
            return reference.word_term(topic_word, row, 0.1, shares) + weight * term

        assert abs(found - reference.maximise(objective, 4)).sum() < 1e-3


@pytest.mark.parametrize("train_mode", [False, True])
@pytest.mark.slow
def test_gradients_match_finite_differences_and_the_unrolled_solver(train_mode):
    topic_word, counts = corpus(3, [10, 30, 60], n_words=12)
    docs = pack(Dataset.of(csr_array(counts)), 3, dtype=float)
    rng = np.random.default_rng(1)
    probe, params = rng.normal(size=(3, 3)), (np.log(topic_word), rng.normal(size=3))

    def loss(params, solver):
        term = (lambda shares: 5 * jax.nn.log_sigmoid(shares @ params[1])) if train_mode else None
        return (probe * solver(docs.words(jnp.exp(params[0])), 1.0, term).doc_topic).sum()

    with jax.enable_x64(True):
        run, exact = quick_jit(jax.value_and_grad(loss)), Newton(tolerance=1e-11)
        implicit, unrolled = run(params, exact)[1], run(params, Unrolled(3000))[1]
        for part in range(2):
            np.testing.assert_allclose(implicit[part], unrolled[part], atol=1e-6)
            step = [1e-5 * rng.normal(size=p.shape) * (i == part) for i, p in enumerate(params)]
            above = run(tuple(p + s for p, s in zip(params, step, strict=True)), exact)[0]
            below = run(tuple(p - s for p, s in zip(params, step, strict=True)), exact)[0]
            expected = float((implicit[part] * step[part]).sum())
            assert float(above - below) / 2 == pytest.approx(expected, rel=1e-4, abs=1e-12)


def test_the_unrolled_solver_backs_off_and_admits_when_it_is_short():
    topic_word, counts = corpus(4, [8, 400, 5_000_000])
    found, converged = pczoo.map_embedding(
        topic_word, counts, solver="unrolled", return_converged=True
    )
    assert not converged[0]
    assert abs(found - pczoo.map_embedding(topic_word, counts))[1:].sum(1).max() < 0.05
