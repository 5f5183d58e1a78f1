"""Batches with a wording of their own, and models that grow with new words."""

import numpy as np
import pandas as pd
import pytest
from reference import quiet, simplex_grid
from scipy.special import gammaln, logsumexp, softmax

import pczoo
from pczoo.interpret.topics import matches

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
TOPICS, WORDING = RNG.dirichlet(np.full(90, 0.15), 3), RNG.gamma(2, 0.5, (4, 90))
BATCH = np.arange(1600) % 4
NAMES = np.array(["Oslo", "Lima", "Pune", "Kobe"])[BATCH]
ALPHAS = np.array([[1.5, 0.3, 0.3], [0.3, 1.5, 0.3], [0.3, 0.3, 1.5], [0.5, 0.5, 0.5]])
SHARES = np.array([RNG.dirichlet(ALPHAS[batch]) for batch in BATCH])
OWN_TOPICS = softmax(np.log(TOPICS * WORDING[:, None] + 1e-300), axis=2)
X = RNG.multinomial(150, np.einsum("dk,dkw->dw", SHARES, OWN_TOPICS[BATCH]))
Y = RNG.random(1600) < SHARES[:, 0]
KNOWN = BATCH < 3


@pytest.fixture(scope="module")
def model():
    return quiet(pczoo.LDA, n_topics=3, alpha=0.6).fit(X[KNOWN], Y[KNOWN], batch=NAMES[KNOWN])


def errors(model, rows):
    found = model.transform(X[rows], batch=NAMES[rows])[:, matches(TOPICS, model.components_)[1]]
    return found, abs(found - SHARES[rows]).mean()


@pytest.mark.parametrize("word_model", ["multinomial", "bursty"])
def test_the_wording_is_absorbed_and_a_real_difference_in_shares_is_not(word_model):
    model = quiet(pczoo.LDA, n_topics=3, word_model=word_model).fit(X, batch=NAMES)
    found, _ = errors(model, BATCH >= 0)
    assert np.diag(np.corrcoef(found.T, SHARES.T)[:3, 3:]).min() > 0.95
    for batch in range(4):
        np.testing.assert_allclose(
            found[batch == BATCH].mean(0), SHARES[batch == BATCH].mean(0), atol=0.06
        )
    common = X.sum(axis=0) > 2000
    effects = model.batch_effects_.loc[NAMES[:4]].to_numpy()[:, common]
    truth = np.log(WORDING[:, common])
    assert np.corrcoef((effects - effects.mean(0)).flat, (truth - truth.mean(0)).flat)[0, 1] > 0.85


def test_likelihoods_posteriors_and_samples_are_those_of_the_batch(model, tmp_path):
    counts, names = RNG.multinomial(15, X[:3] / 150), NAMES[:3]
    topics = softmax(
        np.log(model.components_) + model.batch_effects_.loc[names].to_numpy()[:, None], 2
    )
    grid, volume = simplex_grid(3, reach=4.5)
    prior = volume - 0.4 * np.log(grid).sum(axis=1) + gammaln(1.8) - 3 * gammaln(0.6)
    joint = prior + np.einsum("dgw,dw->dg", np.log(grid @ topics), counts)
    model.save(tmp_path / "model")
    for each in model, pczoo.load(tmp_path / "model"):
        found = each.heldout_likelihood(counts, "exact", batch=names)
        np.testing.assert_allclose(found.log_prob, logsumexp(joint, axis=1), atol=1e-3)
    draws = pczoo.posterior(model, counts, batch=names)["posterior"]["doc_topic"]
    np.testing.assert_allclose(
        draws.mean(["chain", "draw"])[0], softmax(joint, 1) @ grid, atol=0.03
    )
    drawn, _ = model.sample([100] * 3000, 0, batch=["lima "] * 3000)
    np.testing.assert_allclose(drawn.mean(axis=0) / 100, topics[1].mean(axis=0), atol=0.005)


def test_a_new_batch_is_neutral_with_a_warning_until_it_is_learned(model):
    with pytest.warns(UserWarning, match="'Kobe'.*with_batches"):
        _, before = errors(model, ~KNOWN)
    wider = model.with_batches(X[~KNOWN], NAMES[~KNOWN])
    assert errors(wider, ~KNOWN)[1] < before
    assert list(wider.batch_effects_.index) == [*model.batch_effects_.index, "Kobe"]
    np.testing.assert_allclose(errors(wider, KNOWN)[0], errors(model, KNOWN)[0], atol=1e-3)
    result = pczoo.compare(
        {"": model}, X[~KNOWN], Y[~KNOWN], batch=NAMES[~KNOWN], integrated=False, method="laplace"
    )
    chances = wider.predict_proba(X[~KNOWN], batch=NAMES[~KNOWN])
    np.testing.assert_allclose(result.predictions[""], chances[:, 1:], atol=1e-3)
    neutral = model.heldout_likelihood(X[~KNOWN], "laplace", batch=[None] * 400)
    assert result.table.loc["", "word_nll"] == pytest.approx(-neutral.per_token)


def test_batches_that_cannot_be_used_are_refused(model):
    with pytest.raises(ValueError, match="decides the label"):
        quiet().fit(X, BATCH % 2, batch=NAMES)
    with pytest.raises(ValueError, match="'x' have fewer than 5"):
        quiet().fit(X, Y, batch=["x", *NAMES[1:]])
    with pytest.raises(ValueError, match="fitted with batches"):
        model.transform(X)


@pytest.mark.parametrize(
    ("y", "groups", "remedy"),
    [
        (None, BATCH, "batch="),
        (BATCH % 2, BATCH, "decide the label"),
        (None, np.arange(1600) // 400, None),
    ],
)
def test_topics_that_follow_the_groups_are_flagged(y, groups, remedy):
    flags = pczoo.topic_table(quiet(pczoo.LDA, n_topics=3).fit(X, y, groups=groups))["flags"]
    assert flags.str.contains(remedy).any() if remedy else (flags == "").all()


def test_a_model_grows_with_new_words_and_remembers_the_old_ones(tmp_path):
    rng, words = np.random.default_rng(1), np.array([f"w{number}" for number in range(90)])

    def texts(shares):
        return [" ".join(rng.choice(words, 40, p=own @ TOPICS)) for own in shares]

    before = pczoo.read_texts(pd.DataFrame({"text": texts(SHARES[:600])}), "text")
    old = quiet(pczoo.LDA, n_topics=3).fit(before).name_topics({1: "trade"})
    pure = np.eye(3)[np.arange(200) % 2]  # the third topic has gone out of use
    later = [text + " covid" * int(4 * own[0]) for text, own in zip(texts(pure), pure, strict=True)]
    after = pczoo.read_texts(pd.DataFrame({"text": later}), "text")
    old.save(tmp_path / "old")
    old = pczoo.load(tmp_path / "old")
    with pytest.warns(UserWarning, match="commonest are 'covid'"):
        old.transform(after)
    grown = pczoo.LDA(init=old, random_state=0, verbose=False).fit(after)
    assert grown.topic_names_ == ["", "trade", ""]
    assert set(grown.vocabulary_) == {*old.vocabulary_, *after.vocabulary}
    assert (
        np.diag(np.corrcoef(old.transform(before).T, grown.transform(before).T)[:3, 3:]).min()
        > 0.97
    )
    covid = grown.components_[:, list(grown.vocabulary_).index("covid")]
    assert (
        covid[matches(TOPICS[:, [int(w[1:]) for w in old.vocabulary_]], old.components_)[1][0]]
        > 0.9 * covid.sum()
    )


@pytest.mark.filterwarnings("error")
def test_documents_like_trainings_get_no_warning_of_unknown_words():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{number}" for number in rng.zipf(1.3, 30)) for _ in range(400)]
    train, test = pczoo.read_texts(pd.DataFrame({"text": texts}), "text").split(0.3, min_docs=2)
    assert test.unknown.sum() > 0.1
    quiet(pczoo.LDA, n_topics=3).fit(train).transform(test)


def test_one_common_new_word_gets_a_warning_though_unknown_tokens_are_as_few_as_usual():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{number}" for number in rng.zipf(1.3, 30)) for _ in range(800)]
    train = pczoo.read_texts(pd.DataFrame({"text": texts[:400]}), "text", min_docs=2)
    later = [f"{text} covid" if row % 4 == 0 else text for row, text in enumerate(texts[400:])]
    model = quiet(pczoo.LDA, n_topics=3).fit(train)
    with pytest.warns(UserWarning, match="commonest are .?covid"):
        model.transform(pczoo.read_texts(pd.DataFrame({"text": later}), "text", min_docs=1))
