"""A user's own model answers by its own program: checked against plain NumPy from `params_`."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, factor, param
from reference import quiet
from scipy.sparse import csr_array
from scipy.special import log_expit, softmax
from scipy.stats import poisson
from sklearn.metrics import roc_auc_score
from variants import Focused, LearnedAlpha, Neural, Poisson

import pczoo
from benchmarks.truth import dense_map
from pczoo.inference.embedders.newton import em_step
from pczoo.models import Embedding, WordModel, embed, parameters

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def model_of(objective, **attributes):
    return type(
        "Mine", (pczoo.WeightedTopicModel,), {"objective": staticmethod(objective), **attributes}
    )


def variant(
    label=lambda head, doc_topic, coef, docs: head.log_prob(doc_topic, coef, docs.labels),
    shares=lambda words, hyper, term: embed(words, hyper),
    explain=lambda words, doc_topic, docs: words.log_prob(doc_topic),
    **attributes,
):
    def objective(docs, head, hyper):
        topic_word, coef = parameters(head, hyper)
        words = docs.words(topic_word)
        with docs.plate():
            found = shares(words, hyper, lambda at: head.log_prob(at, coef, docs.labels))
            doc_topic = deterministic("doc_topic", found)
            factor("words", explain(words, doc_topic, docs))
            factor("labels", hyper.label_weight * label(head, doc_topic, coef, docs))

    return model_of(objective, **attributes)


def encoder(docs, head, hyper):
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)
    weights = param("encoder", jnp.zeros((hyper.n_words, hyper.n_topics)))
    logits = words.total((jnp.log1p(docs.counts)[..., None] * weights[docs.word_ids]).sum(1))
    with docs.plate():
        noisy = numpyro.sample("logits", dist.Normal(logits, 0.1).to_event(1))
        doc_topic = deterministic("doc_topic", jax.nn.softmax(noisy))
        factor("words", words.log_prob(doc_topic))
        factor("labels", hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels))


def unshared_background(docs, head, hyper):
    topic_word, coef = parameters(head, hyper)
    common = jax.nn.softmax(param("background", jnp.zeros(hyper.n_words)))
    words = docs.words(topic_word)
    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper))
        probs = 0.7 * words.word_probs(doc_topic) + 0.3 * common[docs.word_ids]
        factor("words", words.total((docs.counts * jnp.log(probs)).sum(-1)))
        factor("labels", hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels))


VARIANTS = {
    "encoder": (model_of(encoder), {}),
    "background": (Focused, {}),
    "neural": (Neural, {}),
    "alpha": (LearnedAlpha, {}),
    "poisson": (pczoo.PCSLDA, {"head": Poisson()}),
}


def by_numpy(params, counts):
    """The shares, the scores, and the topics and α of the words."""
    params = jax.tree.map(np.float64, params)
    topic_word = softmax(params["topic_logits"].T, axis=1)
    if "background_logits" in params:
        topic_word = 0.7 * topic_word + 0.3 * softmax(params["background_logits"])
    alpha = params.get("alpha", np.full(4, 0.1))
    if "encoder" in params:
        shares = softmax(np.log1p(counts) @ params["encoder"], axis=1)
    else:
        shares = np.array([dense_map(topic_word, row, alpha) for row in counts])
    if "net" in params:
        scores = np.tanh(np.log(shares) @ params["net"]["in"] / 4) @ params["net"]["out"]
    else:
        scores = np.sqrt(shares) @ params["coef"].T + params["intercept"]
    return shares, scores[:, 0], topic_word, alpha


@pytest.mark.parametrize("name", VARIANTS)
def test_every_answer_comes_from_the_variants_own_program(name, toy, toy_test, tmp_path):
    (kind, settings), (counts, y) = VARIANTS[name], (part[:40] for part in toy_test)
    rng = np.random.default_rng(0)
    train, labels = (rng.poisson(1 + 9 * each) if settings else each for each in (toy[1], y))
    model = quiet(kind, alpha=0.1, max_epochs=25, **settings).fit(toy[0], train)
    shares, scores, topic_word, alpha = by_numpy(model.params_, counts)
    scores = model.calibration_.factor * scores + model.calibration_.shift
    assert model.n_epochs_ > 0
    assert roc_auc_score(y, scores) > 0.97

    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"holds no code.*cls="):
        pczoo.load(tmp_path / "model")
    for each in model, pczoo.load(tmp_path / "model", cls=kind):
        np.testing.assert_allclose(each.transform(counts), shares, atol=2e-4)
        np.testing.assert_allclose(each.decision_function(counts), scores, atol=0.02)
    row = pczoo.compare(
        {"": each}, counts, labels, method="exact", integrated=name == "neural"
    ).table.iloc[0]
    words = pczoo.heldout_likelihood(topic_word, counts, alpha, "exact")
    log_prob = (
        poisson(np.exp(scores)).logpmf(labels) if settings else log_expit((2 * y - 1) * scores)
    )
    assert row["word_nll"] == pytest.approx(-words.per_token, abs=1e-5)
    assert row["label_nll"] == pytest.approx(-log_prob.mean(), abs=2e-3)
    assert ("label_nll_train_mode" in row) == (name != "encoder")
    assert model.sample([50] * 4, random_state=0)[1].min() >= 0


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_conforms(name):
    kind, settings = VARIANTS[name]
    pczoo.check_model(kind(**settings))


def masked_too_late(head, doc_topic, coef, docs):
    return jnp.where(jnp.isnan(docs.labels), 0, -((docs.labels - doc_topic @ coef.T) ** 2)).sum(-1)


def unrecorded(head, doc_topic, coef, docs):
    return head.log_prob_of_scores(param("gain", 1.0) * head.scores(doc_topic, coef), docs.labels)


def peeking(head, doc_topic, coef, docs):
    scores = deterministic("scores", head.scores(doc_topic, coef) + jnp.nan_to_num(docs.labels))
    return head.log_prob_of_scores(scores, docs.labels)


def shaped(change):
    return variant(
        lambda head, doc_topic, coef, docs: change(head.log_prob(doc_topic, coef, docs.labels))
    )


def forgetful_fit(self, X, y):
    self.remembered = 1.0
    return pczoo.TopicModel.fit(self, X, y)


def forgetful_scores(self, X):
    return pczoo.TopicModel.decision_function(self, X) + 1 - getattr(self, "remembered", 0.0)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (variant(masked_too_late), "not finite"),
        (shaped(jnp.sum), "do not average"),
        (shaped(lambda values: values[:, None]), "one value for each document"),
        (variant(shares=lambda w, h, _: jax.lax.stop_gradient(embed(w, h))), "finite differences"),
        (variant(shares=lambda w, h, _: 2 * embed(w, h)), "sum to one"),
        (variant(shares=embed, train_mode=False), "train_mode = True"),
        (variant(train_mode=True), "train_mode = False"),
        (variant(unrecorded), "depends on 'gain'"),
        (variant(peeking), "scores change with the labels"),
        (
            model_of(pczoo.PCSLDA.objective, transform=lambda self, X: np.full((12, 4), 0.25)),
            "transform does not",
        ),
        (
            model_of(pczoo.PCSLDA.objective, fit=forgetful_fit, decision_function=forgetful_scores),
            "after saving",
        ),
    ],
)
def test_the_check_names_each_fault(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        pczoo.check_model(kind)


def test_a_variant_that_predicts_as_usual_loads_without_its_class(toy, tmp_path):
    kind = variant(
        lambda head, doc_topic, coef, docs: -head.hinge(doc_topic, coef, docs.labels), margin=True
    )
    model = quiet(kind).fit(*toy)
    model.save(tmp_path / "mine.pczoo")
    loaded = pczoo.load(tmp_path / "mine.pczoo")
    assert not isinstance(loaded, kind)
    assert loaded.score(*toy) == 1
    np.testing.assert_allclose(loaded.predict_proba(toy[0]), model.predict_proba(toy[0]), atol=1e-4)
    np.testing.assert_allclose(loaded.embed(*toy), model.embed(*toy), atol=1e-4)
    with pytest.raises(ValueError, match="use the class Mine"):
        loaded.fit(*toy)
    with pytest.raises(ValueError, match="predicted otherwise"):
        pczoo.load(tmp_path / "mine.pczoo", cls=model_of(encoder))


def test_what_cannot_be_honoured_is_refused(toy):
    squared = variant(
        explain=lambda words, doc_topic, docs: (
            -words.total(
                ((words.word_probs(doc_topic) * 50 - docs.counts) ** 2 * (docs.counts > 0)).sum(-1)
            )
        )
    )
    twice = variant(shares=lambda w, h, _: (embed(w, h) + embed(w, replace(h, alpha=2.0))) / 2)
    for kind, fault in (
        (squared, "not the likelihood of a mixture"),
        (model_of(unshared_background), "not the likelihood of a mixture"),
        (twice, "calls embed 2 times"),
    ):
        model = quiet(kind, max_epochs=2).fit(*toy)
        assert model.transform(toy[0]).shape == (500, 4)
        for call in model.heldout_likelihood, partial(pczoo.posterior, model):
            with pytest.raises(ValueError, match=fault):
                call(toy[0][:2])
        with pytest.raises(ValueError, match=fault):
            model.sample([5])
    with pytest.raises(ValueError, match="no train mode"):
        quiet(model_of(encoder), max_epochs=1).fit(*toy).embed(*toy)


def test_an_embedder_and_a_word_model_of_your_own(toy, tmp_path):
    class Tempered(WordModel):
        def __init__(self, power):
            self.power = power

        def word_terms(self, counts, probs):
            return self.power * counts * jnp.log(probs)

        def distribution(self, probs, lengths):
            return dist.Multinomial(lengths, probs)

    def one_step(words, alpha, term=None):
        shares = em_step(words, alpha, jnp.full_like(words.start, 0.25))
        return Embedding(shares, jnp.ones(len(shares), bool))

    parts = {"solver": one_step, "word_model": Tempered(0.5)}
    model = quiet(alpha=0.1, max_epochs=2, **parts).fit(*toy)
    expected = 0.5 * csr_array(toy[0]) @ (model.components_ / model.components_.sum(0)).T + 0.1
    model.save(tmp_path / "model")
    found = pczoo.load(tmp_path / "model", **parts).transform(toy[0])
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-5)
