from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.special import expit, logit

import pczoo
from pczoo.answers.record import Averages

TOPICS = np.array([[0.6, 0.3, 0.09, 0.01], [0.65, 0.02, 0.33, 0.0]])
WORDS = ["the", "cat", "dog", "lynx"]
X = np.array([[5, 4, 0, 0], [6, 0, 5, 0], [3, 1, 1, 0], [0, 0, 0, 0]])


@pytest.fixture(scope="module")
def model():
    model = reference.with_parameters(pczoo.LDA, TOPICS, [3.0, -1.0])
    shares = np.array([[0.75, 0.25], [0.0, 1.0], [0.0, 1.0]])
    data = model.schema_.words_only(X[:3])
    averages = Averages.of(
        model.fit_, data, model.fit_.calibrated(shares, shares @ model.coef_.T, data)
    )
    model.record_ = replace(model.record_, averages=averages)
    model.topic_prevalence_, model.word_counts_ = np.array([0.25, 0.75]), np.array([90, 9, 30, 1])
    return model


def test_top_words_anchor_words_and_effects(model):
    table = pczoo.topic_table(model, n_words=2, vocabulary=WORDS, min_count=2)
    assert list(table["top_words"]) == ["the, cat", "the, dog"]
    assert list(table["anchor_words"]) == ["cat, the", "dog, the"]
    chances = expit([2, -1, -1])
    held = [chances[0], np.average(chances, weights=[0.25, 1, 1])]
    np.testing.assert_allclose(table["effect[label]"], held - chances.mean())
    assert table["prediction_share"].sum() == pytest.approx(1)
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


@pytest.mark.parametrize(
    "vocabulary",
    [
        {"lynx": 3, "cat": 1, "the": 0, "dog": 2},
        dict(reversed(list(enumerate(WORDS)))),
        pd.Series({"cat": 1, "the": 0, "dog": 2, "lynx": 3}),
        pd.Index(WORDS),
    ],
)
def test_names_may_come_as_a_mapping(model, vocabulary):
    table = pczoo.topic_table(model, n_words=2, vocabulary=vocabulary)
    assert list(table["top_words"]) == ["the, cat", "the, dog"]
    corpus = pczoo.read_texts(pd.DataFrame({"body": ["dog dog cat"]}), "body")
    assert corpus.with_vocabulary(vocabulary).counts.toarray().tolist() == [[0, 1, 2, 0]]


@pytest.mark.parametrize("vocabulary", [set(WORDS), "abcd", dict.fromkeys(WORDS, 1), ["a"] * 4])
def test_names_with_no_order_are_refused(model, vocabulary):
    with pytest.raises(ValueError, match="vocabulary"):
        pczoo.topic_table(model, vocabulary=vocabulary)


def test_words_by_relevance_and_their_exclusivity(model):
    table = pczoo.topic_table(model, n_words=1, vocabulary=WORDS, relevance=0)
    assert list(table["relevant_words"]) == ["lynx", "dog"]
    assert (
        table["frex_words"][0] == "cat"
    )  # third of four by both ranks, where "the" is 4th and 2nd
    np.testing.assert_allclose(table["exclusivity"], [0.6 / 1.25, 0.65 / 1.25])


def test_each_word_gets_one_net_contribution(model):
    table = pczoo.explain(model, X, row=2, by="word", vocabulary=WORDS)
    scores = model.decision_function([[3, 1, 1, 0], [3, 0, 1, 0], [3, 1, 0, 0]])
    assert sorted(table.index) == ["cat", "dog", "the"]
    found = table.loc[["cat", "dog"], "contribution[label]"]
    np.testing.assert_allclose(found, scores[0] - scores[1:], atol=1e-6)
    assert found["cat"] > 0 > found["dog"]


def test_duplicates_and_boilerplate_are_flagged_and_names_are_saved(tmp_path):
    topic_word, counts, _ = reference.planted(60, alpha=5)
    counts[:, :4] = (np.arange(60) % 5 == 0)[:, None]  # a footer, in a fifth of the documents
    model = reference.with_parameters(pczoo.LDA, topic_word[[0, 1, 2, 2]], [0, 0, 0, 0])
    model.name_topics({1: "sport"}).save(tmp_path / "model")
    table = pczoo.topic_table(pczoo.load(tmp_path / "model"), counts)
    assert "boilerplate? these come together: word_0, word_1, word_2, word_3" in table["flags"][0]
    assert "duplicate of 2" in table["flags"][3]
    assert list(table["name"]) == ["", "sport", "", ""]
    with pytest.raises(ValueError, match="topics are 0 to 3"):
        model.name_topics({4: "none"})


@pytest.mark.slow
def test_seed_words_steer_the_first_topics(reviews):
    corpus = pczoo.read_texts(reviews, "body", "liked")
    seeds = {"cars": ["Engine"], "films": ["plot", "actor"]}
    table = pczoo.topic_table(reference.quiet(seed_words=seeds).fit(corpus), n_words=4)
    assert list(table["name"][:2]) == ["cars", "films"]
    assert set(table["top_words"][0].split(", ")) == {"engine", "wheel", "brake", "road"}
    assert set(table["top_words"][1].split(", ")) == {"plot", "actor", "scene", "café"}
    with pytest.raises(ValueError, match="'lynx' of 'cats'"):
        reference.quiet(seed_words={"cats": ["lynx"]}).fit(corpus)
