"""A user's own model: declared in a few lines, checked, compared, saved and loaded without it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import deterministic, factor
from reference import quiet

import pczoo
from pczoo.models import embed, parameters


def variant(label_factor, shares=lambda words, hyper, term: embed(words, hyper), **flags):
    def objective(docs, head, hyper):
        topic_word, coef = parameters(head, hyper)
        words = docs.words(topic_word)
        with docs.plate():
            found = shares(words, hyper, lambda at: head.log_prob(at, coef, docs.labels))
            doc_topic = deterministic("doc_topic", found)
            factor("words", words.log_prob(doc_topic))
            factor("labels", hyper.label_weight * label_factor(head, doc_topic, coef, docs.labels))

    return type(
        "Mine", (pczoo.WeightedTopicModel,), {"objective": staticmethod(objective), **flags}
    )


def log_prob(head, *arguments):
    return head.log_prob(*arguments)


def masked_too_late(head, doc_topic, coef, labels):
    return jnp.where(jnp.isnan(labels), 0, -((labels - doc_topic @ coef.T) ** 2)).sum(-1)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (variant(masked_too_late), "not finite"),
        (variant(lambda *arguments: log_prob(*arguments).sum()), "do not average"),
        (variant(lambda *arguments: log_prob(*arguments)[:, None]), "one value for each document"),
        (
            variant(log_prob, lambda w, h, _: jax.lax.stop_gradient(embed(w, h))),
            "finite differences",
        ),
        (variant(log_prob, embed), "train_mode = True"),
    ],
)
def test_the_check_names_each_fault(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        pczoo.check_model(kind)


def test_a_variant_loads_and_predicts_without_its_class(toy, tmp_path):
    model = quiet(variant(lambda head, *rest: -head.hinge(*rest), margin=True)).fit(*toy)
    model.save(tmp_path / "mine.pczoo")
    loaded = pczoo.load(tmp_path / "mine.pczoo")
    assert not isinstance(loaded, type(model))
    assert loaded.score(*toy) == 1
    np.testing.assert_array_equal(loaded.predict_proba(toy[0]), model.predict_proba(toy[0]))
    np.testing.assert_array_equal(loaded.embed(*toy), model.embed(*toy))
    with pytest.raises(ValueError, match="use the class Mine"):
        loaded.fit(*toy)
