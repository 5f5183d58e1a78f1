"""Each NumPyro program against its formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from scipy.sparse import csr_array
from scipy.special import softmax
from scipy.stats import dirichlet, multinomial, norm

import pczoo
from pczoo.inference.runtime.compiled import quick_jit
from pczoo.inference.runtime.tiles import Dataset, Layout, pack
from pczoo.models import (
    Bernoulli,
    Categorical,
    Hyper,
    Normal,
    lda,
    left_out,
    pcslda,
    power_slda,
    slda,
)

RNG = np.random.default_rng(0)
ALPHA, WEIGHT, PRIOR = 0.4, 7.0, 0.3
COUNTS = RNG.poisson(2, (5, 6)) * np.array([1, 1, 1, 1, 0])[:, None]
PARAMS = {"topic_logits": RNG.normal(size=(3, 6)).T, "coef": 2 * RNG.normal(size=(3, 3))}
LABELS = {
    Bernoulli: np.array([[1, 0, 1], [0, np.nan, 1], [np.nan] * 3, [0, 0, 0], [1, 1, 0]]),
    Categorical: np.array([[1, 0, 0], [0, 0, 1], [np.nan] * 3, [0, 1, 0], [1, 0, 0]]),
    Normal: np.array([[0.3, -1, 2], [0, np.nan, 1], [np.nan] * 3, [1, 1, -2], [0, 0.5, 0]]),
}


def density(objective, head=Bernoulli, weight=WEIGHT, word_term="map"):
    docs = pack(Dataset.of(csr_array(COUNTS), LABELS[head]), 3, layout=Layout(8, 12, 4))
    hyper = Hyper(3, 6, ALPHA, weight, PRIOR, word_term=word_term)
    return lambda params: log_density(objective, (docs, head(3), hyper), {}, params)[0]


def formula(name, head, word_term=reference.word_term):
    topic_word, coef = softmax(PARAMS["topic_logits"].T, axis=1), PARAMS["coef"]
    total = PRIOR * np.log(topic_word).sum() - 0.5 * (coef**2).sum() / 30**2
    effects = coef @ (topic_word / topic_word.sum(axis=0))
    total -= (name == "PC-linear") * WEIGHT * (effects**2).sum() / 2
    for counts, labels in zip(COUNTS, LABELS[head], strict=True):

        def words(shares, counts=counts):
            return reference.word_term(topic_word, counts, ALPHA, shares)

        def label(shares, labels=labels, counts=counts):
            if name == "PC-linear":
                damped = np.where(counts > 1, 1 + np.log(np.maximum(counts, 1)), counts)
                scores = effects @ damped / (np.linalg.norm(damped) or 1)
                return reference.log_likelihood(head.__name__, scores, labels)
            if name == "MedLDA":
                return -reference.hinge(head.__name__, coef @ shares, labels)
            return reference.log_likelihood(head.__name__, coef @ shares, labels)

        weight = {"LDA": 0, "sLDA": 1, "BP-sLDA": 1}.get(name, WEIGHT)
        in_view = weight * (name in ("sLDA", "Power-sLDA", "MedLDA"))
        shares = reference.maximise(lambda s, w=in_view: words(s) + w * label(s), 3)
        total += (name != "BP-sLDA") * word_term(
            topic_word, counts, ALPHA, shares
        ) + weight * label(shares)
    return total


@pytest.mark.parametrize(
    ("name", "head"),
    [(name, Bernoulli) for name in pczoo.ZOO]
    + [(name, head) for name in ("MedLDA", "PC-sLDA") for head in (Categorical, Normal)],
)
@pytest.mark.slow
def test_log_density_is_the_formula(name, head):
    value = quick_jit(density(pczoo.ZOO[name].objective, head))(PARAMS)
    assert value == pytest.approx(formula(name, head), rel=2e-5)


@pytest.mark.parametrize("name", ["Power-sLDA", "PC-sLDA"])
def test_the_left_out_term_is_its_formula(name):
    value = quick_jit(density(pczoo.ZOO[name].objective, word_term="left_out"))(PARAMS)
    assert value == pytest.approx(formula(name, Bernoulli, reference.left_out), rel=1e-4)


def test_the_left_out_gradient_is_a_step_of_cvb0():
    topic_word = softmax(PARAMS["topic_logits"].T, axis=1)
    counts = COUNTS[:1] * np.array([0.5, 1, 1, 1, 1, 1])
    shares = pczoo.map_embedding(topic_word, counts, ALPHA)
    docs = pack(Dataset.of(csr_array(counts)), 3)
    slope = jax.grad(
        lambda logs: left_out(docs.words(jnp.exp(logs)), shares, Hyper(3, 6, ALPHA)).sum()
    )
    owed = shares * topic_word.T / (shares @ topic_word).T
    step = (counts @ owed - np.minimum(counts.T, 1) * owed + ALPHA) * topic_word.T
    expected = counts.T * step / step.sum(1, keepdims=True)
    np.testing.assert_allclose(quick_jit(slope)(np.log(topic_word)).T, expected, atol=1e-5)


def test_pcslda_generates_one_copy_of_its_label():
    assert pcslda.model is slda.model is pczoo.PCSLDA.model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("general", "weight", "special"), [(power_slda, 1.0, slda), (pcslda, 0.0, lda)]
)
def test_special_cases_have_the_same_gradient(general, weight, special):
    found = quick_jit(jax.grad(density(general.objective, weight=weight)))(PARAMS)
    expected = quick_jit(jax.grad(density(special.objective)))(PARAMS)
    for name in PARAMS:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


@pytest.mark.parametrize("head", LABELS)
def test_blank_labels_leave_gradients_finite_and_add_nothing(head):
    shares, labels = softmax(RNG.normal(size=(5, 3)), axis=1), LABELS[head]
    for term in head(3).log_prob, head(3).hinge:
        slope = quick_jit(jax.grad(lambda at, term=term: term(at, PARAMS["coef"], labels).sum()))(
            shares
        )
        assert np.isfinite(slope).all()
        assert not slope[2].any()
        assert slope[0].any()


@pytest.mark.parametrize("head", LABELS)
@pytest.mark.parametrize(("program", "copies"), [(slda.model, 1), (power_slda.model, WEIGHT)])
def test_generative_density_is_the_formula(program, copies, head):
    topic_word, shares = softmax(PARAMS["topic_logits"].T, axis=1), RNG.dirichlet([2, 2, 2], 5)
    latents = {"topic_word": topic_word, "coef": PARAMS["coef"], "doc_topic": shares}
    data = (COUNTS.sum(1), head(3), Hyper(3, 6, ALPHA, WEIGHT, PRIOR), COUNTS, LABELS[head])
    expected = (
        dirichlet([PRIOR] * 6).logpdf(topic_word.T).sum()
        + norm(0, 30).logpdf(PARAMS["coef"]).sum()
        + dirichlet([ALPHA] * 3).logpdf(shares.T).sum()
        + multinomial.logpmf(COUNTS[:4], COUNTS[:4].sum(1), shares[:4] @ topic_word).sum()
        + copies
        * reference.log_likelihood(head.__name__, shares @ PARAMS["coef"].T, LABELS[head]).sum()
    )
    found = quick_jit(lambda latents: log_density(program, data, {}, latents)[0])(latents)
    assert found == pytest.approx(expected, rel=1e-4)


PROGRAMS = {kind.model for kind in pczoo.ZOO.values()}


@pytest.mark.parametrize("program", sorted(PROGRAMS, key=lambda program: program.__module__))
@pytest.mark.slow
def test_predictive_samples_a_corpus_and_nuts_runs_on_it(program):
    lengths, settings = np.array([30, 0, 25, 40]), (Bernoulli(2), Hyper(2, 5, 1.0, 2.0, 1.0))
    corpus = quick_jit(lambda key: Predictive(program, num_samples=1)(key, lengths, *settings))(
        jax.random.key(0)
    )
    counts, labels = corpus["counts"][0], np.array(corpus["labels"][0], float)
    np.testing.assert_array_equal(counts.sum(1), lengths)
    assert labels.shape == (4, 2)
    assert set(labels.ravel()) <= {0, 1}

    labels[0, 1] = np.nan
    sampler = MCMC(
        NUTS(program, max_tree_depth=6), num_warmup=80, num_samples=80, progress_bar=False
    )
    draws = quick_jit(
        lambda key: (sampler.run(key, lengths, *settings, counts, labels), sampler.get_samples())[1]
    )(jax.random.key(1))
    fitted = (draws["doc_topic"] @ draws["topic_word"]).mean(0)
    assert abs(fitted[3] - counts[3] / 40).max() < 0.2


@pytest.mark.parametrize("kind", pczoo.ZOO.values())
@pytest.mark.slow
def test_every_exported_model_conforms(kind):
    pczoo.check_model(kind)
