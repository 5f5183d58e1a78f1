"""A batch cut into blocks has the objective and the gradient of the whole."""

from types import SimpleNamespace

import jax
import numpy as np
import numpyro
import pytest
import reference
from numpyro.infer.util import log_density
from scipy.sparse import csr_array

from pczoo.inference import shapes
from pczoo.inference.objective import run
from pczoo.inference.runtime import batches
from pczoo.inference.runtime.compiled import quick_jit
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.threads import one_thread
from pczoo.inference.runtime.tiles import Dataset, Layout, pack, stack
from pczoo.inference.training.blocks import evaluate_blocks
from pczoo.models import Bernoulli, Hyper, embed, parameters, pcslda, power_slda

RNG = np.random.default_rng(0)
COUNTS = csr_array(RNG.poisson(2, (10, 6)))
LABELS = np.array([1, 0, np.nan, 1, 0, 0, 1, np.nan, 1, 1])[:, None]
PARAMS = {"topic_logits": RNG.normal(size=(6, 3)), "coef": RNG.normal(size=(1, 3)), "pull": 0.5}


pytestmark = pytest.mark.slow


def evaluate(*arguments):
    outcome = run(*arguments)
    return outcome.priors + outcome.documents, outcome.report


def outside_the_plate(docs, head, hyper):
    """Has a parameter and a plate of its own, reads φ directly, and scales documents by hand."""
    topic_word, _ = parameters(head, hyper)
    words, pull = docs.words(topic_word), numpyro.param("pull", 0.0)
    doc_topic = numpyro.deterministic("doc_topic", embed(words, hyper))
    numpyro.factor("by_hand", docs.scale * words.log_prob(doc_topic) @ docs.real)
    with numpyro.plate("topics", 3):
        numpyro.factor("spread", -(topic_word**2).sum(-1))
    with docs.plate():
        numpyro.factor("first_word", pull * doc_topic @ topic_word[:, 0])


def own_topics(docs, head, hyper):
    words = docs.words(jax.nn.softmax(numpyro.param("topic_logits", None).T))
    with docs.plate():
        doc_topic = numpyro.deterministic("doc_topic", embed(words, hyper))
        numpyro.factor("words", words.log_prob(doc_topic))


@pytest.mark.parametrize(
    "objective", [pcslda.objective, power_slda.objective, outside_the_plate, own_topics]
)
def test_blocks_add_up_to_the_whole(objective):
    def gradient_of(function, docs):
        def value(params):
            hyper = Hyper(3, 6, 0.4, 7.0, 0.3, word_term="left_out")
            return function(objective, params, docs, Bernoulli(1), hyper, jax.random.key(0))

        return quick_jit(jax.value_and_grad(value, has_aux=True))(PARAMS)

    parts = np.split(np.arange(10), [3, 3, 9])  # uneven, and one is empty
    blocks = [
        pack(Dataset.of(COUNTS, LABELS), 3, rows=rows, layout=Layout(8, 12, 4), scale=4)
        for rows in parts
    ]
    (found, report), gradient = gradient_of(evaluate_blocks, stack(blocks))
    (expected, whole), expected_gradient = gradient_of(
        evaluate, pack(Dataset.of(COUNTS, LABELS), 3)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_allclose(report.doc_topic[stack(blocks).real], whole.doc_topic, atol=1e-4)
    assert not {"spread", "by_hand"} & set(report.factors)
    for name in PARAMS:
        np.testing.assert_allclose(gradient[name], expected_gradient[name], rtol=1e-3, atol=1e-3)


def test_an_accelerator_gets_full_precision(monkeypatch):
    monkeypatch.setattr(shapes, "current_device", lambda: SimpleNamespace(platform="gpu"))

    def value(params):
        docs, settings = pack(Dataset.of(COUNTS, LABELS), 3), (Bernoulli(1), Hyper(3, 6))
        model = numpyro.handlers.seed(pcslda.model, 0)
        generative = log_density(model, (COUNTS.sum(1), *settings, COUNTS.toarray()), {}, {})[0]
        return generative + evaluate(power_slda.objective, params, docs, *settings)[0]

    program = jax.jit(jax.value_and_grad(value)).lower(PARAMS).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_a_fit_in_blocks_and_lanes_finds_the_same_topics_on_any_cores(monkeypatch):
    _, counts, shares = reference.planted(2000)
    y = shares[:, 0] > 0.3
    whole = reference.quiet(init="lda").fit(counts, y)
    monkeypatch.setattr(batches, "BLOCK_CELLS", 1)
    monkeypatch.setattr(batches, "MOST_LANES", 2)
    plan = batches.choose_plan(csr_array(counts), 4, Devices.for_job(1, counts.size))
    assert plan.n_blocks > plan.n_lanes > 1
    cut = reference.quiet(init="lda").fit(counts, y)
    with one_thread():
        alone = reference.quiet(init="lda").fit(counts, y)
    np.testing.assert_array_equal(alone.components_, cut.components_)
    assert abs(cut.components_ - whole.components_).sum(axis=1).max() < 0.05
    np.testing.assert_allclose(cut.topic_prevalence_, whole.topic_prevalence_, atol=0.01)
    assert cut.score(counts, y) > 0.9
