"""Each document's model is read from the program: checked by quadrature in plain NumPy."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, factor, param
from numpyro.infer import Predictive
from reference import quiet, simplex_grid
from scipy.special import expit, gammaln, logsumexp, softmax
from variants import DMR

import pczoo
from benchmarks.truth import dense_map
from pczoo.models import Head, embed, parameters, word_term

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

RNG = np.random.default_rng(0)
TOPICS = softmax(3.0 * np.repeat(np.eye(3), 4, axis=1), axis=1)
VECTORS = np.repeat(np.eye(3), 4, axis=0) + 0.2 * RNG.normal(size=(12, 3))
"""A float64 global, as a notebook would have it."""
WEIGHTS = np.array([1.0, -1.0, 0.0])
FRAME = pd.DataFrame({"site": RNG.choice([-1.0, 1.0], 1500)})
SHARES = np.array([RNG.dirichlet(0.8 * np.exp(x * WEIGHTS)) for x in FRAME["site"]])
TILTS = np.exp(np.outer(FRAME["site"], np.resize([0.3, -0.3], 12)))
X = RNG.multinomial(12, softmax(np.log(SHARES @ TOPICS * TILTS), axis=1))
Y = RNG.random(len(X)) < expit(6 * SHARES[:, 2] - 1)
SETTINGS = {"n_topics": 3, "alpha": 0.8, "max_epochs": 15}


def model_of(words_of, sees_label=False, n_terms=1):
    def objective(docs, head, hyper):
        topic_word, coef = parameters(head, hyper)
        words = words_of(docs, topic_word, hyper)

        def label_term(doc_topic):
            return head.log_prob(doc_topic, coef, docs.labels)

        with docs.plate():
            found = embed(words, hyper, label_term if sees_label else None)
            doc_topic = deterministic("doc_topic", found)
            terms = [word_term(words, doc_topic, hyper) for _ in range(n_terms)]
            factor("words", sum(terms) / n_terms)
            factor("labels", label_term(doc_topic))

    return type("Mine", (pczoo.TopicModel,), {"objective": staticmethod(objective)})


def plain(docs, topic_word, hyper):
    return docs.words(topic_word)


def by_site(docs, topic_word, hyper):
    shifted = jax.nn.softmax(jnp.log(topic_word) + param("offset", jnp.zeros(hyper.n_words)))
    first, second = docs.words(topic_word), docs.words(shifted)
    is_second = docs.covariates[docs.owner, 0] > 0
    return first._replace(probs=jnp.where(is_second[:, None, None], second.probs, first.probs))


def from_vectors(docs, topic_word, hyper):
    return docs.words(jax.nn.softmax(param("centres", jnp.eye(hyper.n_topics, 3)) @ VECTORS.T))


KINDS = {
    "prior by covariates": DMR,
    "offset by site": model_of(by_site),
    "word vectors": model_of(from_vectors),
    "label in the embedding": model_of(plain, sees_label=True),
    "word term twice": model_of(plain, n_terms=2),
}


def by_numpy(params, site):
    """The topics and α of a document that has this coded covariate."""
    logits, alpha = params["topic_logits"].T.astype(float), np.full(3, 0.8)
    if "centres" in params:
        logits = params["centres"] @ VECTORS.T
    if "offset" in params and site > 0:
        logits = logits + params["offset"]
    if "weights" in params:
        alpha = np.exp(params["level"] + site * params["weights"][0]).astype(float)
    return softmax(logits, axis=1), alpha


def by_quadrature(topic_word, alpha, counts):
    """log p(x) and the posterior mean of π."""
    grid, volume = simplex_grid(3, reach=4.5)
    prior = np.log(grid) @ (alpha - 1) + gammaln(alpha.sum()) - gammaln(alpha).sum()
    joint = volume + prior + np.log(grid @ topic_word) @ counts
    return logsumexp(joint), softmax(joint) @ grid


@pytest.mark.parametrize("name", KINDS)
def test_every_answer_is_that_of_the_documents_own_model(name, tmp_path):
    fitted = quiet(KINDS[name], **SETTINGS).fit(X, Y, covariates=FRAME)
    fitted.save(tmp_path / "model")
    counts, frame = X[:6], pd.DataFrame({"site": [-1.0, 1.0] * 3})
    models = [by_numpy(fitted.params_, site) for site in fitted.encode_covariates(frame)[:, 0]]
    modes = [
        dense_map(topics, row, alpha) for (topics, alpha), row in zip(models, counts, strict=True)
    ]
    exact = [by_quadrature(*own, row) for own, row in zip(models, counts, strict=True)]
    log_probs, means = map(np.array, zip(*exact, strict=True))
    assert fitted.train_mode == (name == "label in the embedding")
    if name in ("prior by covariates", "offset by site"):
        assert abs(by_quadrature(*models[1], counts[0])[0] - log_probs[0]) > 0.1

    for model in fitted, pczoo.load(tmp_path / "model", cls=KINDS[name]):
        np.testing.assert_allclose(model.transform(counts, frame), modes, atol=1e-3)
        found = model.heldout_likelihood(counts, "exact", covariates=frame)
        np.testing.assert_allclose(found.log_prob, log_probs, atol=1e-3)
    found = fitted.heldout_likelihood(counts, covariates=frame)
    np.testing.assert_allclose(found.log_prob, log_probs, atol=0.1)
    draws = pczoo.posterior(fitted, counts, covariates=frame, random_state=0)
    mean = draws["posterior"]["doc_topic"].mean(["chain", "draw"])[0]
    np.testing.assert_allclose(mean, means, atol=0.03)
    if name != "offset by site":
        np.testing.assert_allclose(fitted.components_, models[0][0], atol=1e-5)

    sites = pd.DataFrame({"site": [-1.0, 1.0] * 5000})
    drawn, _ = fitted.sample([20] * len(sites), 0, covariates=sites)
    for row, (topics, alpha) in enumerate(models[:2]):
        np.testing.assert_allclose(
            drawn[row::2].mean(0) / 20, alpha @ topics / alpha.sum(), atol=0.005
        )


@pytest.mark.parametrize("name", ["prior by covariates", "offset by site", "word vectors"])
def test_each_variant_conforms(name):
    pczoo.check_model(KINDS[name], covariates=FRAME[:12], n_words=12)


def test_a_label_in_the_embedding_does_not_flatter_the_held_out_loss():
    noise = np.random.default_rng(1).random(len(X)) < 0.5
    model = quiet(KINDS["label in the embedding"], **SETTINGS).fit(X, noise)
    assert model.record_.held_out["label_nll"] > 0.66


def test_a_prior_learns_its_weights_from_the_words_and_explains_them_better():
    frame, rng = pd.DataFrame({"x": RNG.normal(size=3000)}), np.random.default_rng(2)
    shares = np.array([rng.dirichlet(0.5 * np.exp(x * WEIGHTS)) for x in frame["x"]])
    topics = rng.dirichlet(np.full(60, 0.1), 3)
    counts = rng.multinomial(10, shares @ topics)
    model = quiet(DMR, n_topics=3).fit(counts[:2000], covariates=frame[:2000])
    order = (topics @ model.components_.T).argmax(axis=1)
    weights = model.params_["weights"][0, order]
    np.testing.assert_allclose(weights - weights.mean(), WEIGHTS, atol=0.2)
    own = model.heldout_likelihood(counts[2000:], covariates=frame[2000:])
    lda = quiet(pczoo.LDA, n_topics=3, alpha="auto").fit(counts[:2000])
    assert own.per_token > lda.heldout_likelihood(counts[2000:]).per_token + 0.02


def test_an_edit_to_a_stock_embedding_changes_its_predictions(monkeypatch):
    settings = {"init": TOPICS, "max_epochs": 0, "alpha": 0.8, "n_topics": 3}
    before = quiet(pczoo.SLDA, **settings).fit(X, Y)
    monkeypatch.setattr(
        pczoo.models.slda, "embed", lambda w, h, term: embed(w, replace(h, alpha=9.0), term)
    )
    after = quiet(pczoo.SLDA, **settings).fit(X, Y)
    expected = [dense_map(TOPICS, row, 9.0) for row in X[:5]]
    np.testing.assert_allclose(after.transform(X[:5]), expected, atol=1e-3)
    monkeypatch.undo()
    assert abs(before.transform(X[:5]) - expected).max() > 0.1


@pytest.mark.parametrize("as_given", [float, lambda power: np.full(12, power)])
def test_a_global_that_is_changed_is_never_stale(as_given):
    notebook = {"power": as_given(1.0)}

    def sharpened(docs, topic_word, hyper):
        return docs.words(jax.nn.softmax(notebook["power"] * jnp.log(topic_word)))

    kind = model_of(sharpened)
    first = quiet(kind, **SETTINGS).fit(X, Y)
    shares = first.transform(X[:5])
    notebook["power"] *= 0.5
    second = quiet(kind, **SETTINGS).fit(X, Y)
    assert abs(second.params_["topic_logits"] - first.params_["topic_logits"]).max() > 0.1
    topics = softmax(0.5 * second.params_["topic_logits"].T.astype(float), axis=1)
    expected = [dense_map(topics, row, 0.8) for row in X[:5]]
    np.testing.assert_allclose(second.transform(X[:5]), expected, atol=1e-3)
    np.testing.assert_array_equal(first.transform(X[:5]), shares)
    with pytest.raises(ValueError, match="has changed since"):
        first.embed(X[:5], Y[:5])


def test_a_head_that_is_changed_is_never_stale():
    notebook = {}

    class Scaled(Head):
        def distribution(self, scores):
            return dist.Poisson(notebook["exposure"] * jnp.exp(scores))

    for notebook["exposure"] in 1.0, 20.0:
        model = pczoo.LinearBaseline(head=Scaled(), random_state=0).fit(X, 3 * Y)
        assert model.predict(X).mean() == pytest.approx(3 * Y.mean(), rel=0.05)


@pytest.mark.parametrize(
    ("kind", "task", "y"),
    [
        (pczoo.PCSLDA, "classification", Y),
        (pczoo.MedLDA, "classification", Y),
        (pczoo.SLDA, "regression", 9 * SHARES[:, 2] + FRAME["site"] + RNG.normal(size=len(X))),
        (pczoo.PCSLDA, "ordinal", 1 * Y + (FRAME["site"] > 0) + (SHARES[:, 1] > 0.3)),
        (pczoo.LDA, "survival", np.column_stack([RNG.exponential(1.5 - Y), np.ones(len(X))])),
    ],
)
def test_the_generative_program_at_the_params_is_the_fitted_model(kind, task, y):
    model = quiet(kind, task=task, **SETTINGS).fit(X, y, covariates=FRAME)
    lengths, frame = np.full(20_000, 10), FRAME.sample(20_000, replace=True, random_state=0)
    draws = Predictive(model.model, params=model.params_, num_samples=1)(
        jax.random.key(0),
        lengths,
        model.head_,
        model.hyper_,
        covariates=model.encode_covariates(frame),
    )
    theirs = draws["counts"][0], model.head_.decode(np.asarray(draws["labels"][0], float))

    def moments(counts, labels):
        labels = (
            np.reshape(labels, (len(lengths), -1))[:, 0] / np.reshape(y, (len(X), -1))[:, 0].std()
        )
        columns = np.column_stack([np.add.reduceat(counts, [0, 4, 8], 1) / 3, frame, labels])
        return np.vstack([columns.mean(0), np.cov(columns.T)])

    ours = moments(*model.sample(lengths, 1, covariates=frame))
    np.testing.assert_allclose(moments(*map(np.asarray, theirs)), ours, atol=0.05, rtol=0.05)
    assert abs(ours[-1, :3]).max() > 0.1
