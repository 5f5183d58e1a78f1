import numpy as np
import pytest
import reference
from scipy.special import logit

import pczoo

TOPICS = np.array([[0.6, 0.3, 0.09, 0.01], [0.65, 0.02, 0.33, 0.0]])
WORDS = ["the", "cat", "dog", "lynx"]
X = np.array([[5, 4, 0, 0], [6, 0, 5, 0], [3, 1, 1, 0], [0, 0, 0, 0]])


@pytest.fixture(scope="module")
def model():
    model = reference.with_parameters(pczoo.LDA, TOPICS, [3.0, -1.0])
    model.topic_prevalence_, model.word_counts_ = np.array([0.25, 0.75]), np.array([90, 9, 30, 1])
    return model


def test_top_words_anchor_words_and_effects(model):
    table = pczoo.topic_table(model, n_words=2, vocabulary=WORDS, min_count=2)
    assert list(table["top_words"]) == ["the, cat", "the, dog"]
    assert list(table["anchor_words"]) == ["cat, the", "dog, the"]
    np.testing.assert_allclose(table["effect[label]"], [3, -1])
    assert pczoo.topic_table(model, n_words=1, vocabulary=WORDS)["anchor_words"][0] == "lynx"


def test_coherence_is_finite_npmi_and_stability_ignores_numbering(model):
    table = pczoo.topic_table(model, X, n_words=2, restarts=[TOPICS[::-1]])
    assert table["coherence"][0] == pytest.approx(np.log(0.5 / (0.75 * 0.5)) / -np.log(0.5))
    np.testing.assert_allclose(table["stability"], 1)
    assert list(pczoo.topic_table(model, np.eye(4), n_words=2)["coherence"]) == [-1, -1]
    assert list(pczoo.topic_table(model, np.ones((3, 4)))["coherence"]) == [0, 0]
    other = reference.with_parameters(pczoo.LDA, np.array([TOPICS[0], [0, 0, 0, 1]]), [0, 0])
    assert pczoo.topic_table(other, X, n_words=2)["coherence"][0] == table["coherence"][0]


def test_an_explanation_adds_up_to_the_prediction(model):
    table = pczoo.explain(model, X, row=1, n_words=1, vocabulary=WORDS)
    average = model.topic_prevalence_ @ model.coef_[0]
    assert table["contribution[label]"].sum() + average == pytest.approx(
        logit(model.predict_proba(X)[1, 1])
    )
    assert list(table.index) == [1, 0]
    assert table.loc[1, "words"] == "the"


def test_typical_documents_and_changes(model):
    typical = pczoo.typical_documents(model, X, n=9)
    assert list(typical.loc[0, "document"]) == [0, 2, 1]
    before = np.array([[0.6, 0.1, 0.29, 0.01], TOPICS[1]])
    changes = pczoo.topic_changes(before, model, n_words=1, vocabulary=WORDS)
    assert list(changes.loc[0, ["gained", "lost"]]) == ["cat", "dog"]
    np.testing.assert_allclose(changes["distance"], [0.2, 0], atol=1e-12)
