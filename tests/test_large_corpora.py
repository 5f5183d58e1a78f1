"""Samples and deadlines. Batches are made tiny, so that a small corpus has hundreds of them."""

import numpy as np
import pytest
import reference
from reference import quiet
from scipy.optimize import linear_sum_assignment

import pczoo
from pczoo.estimator.schema import Training
from pczoo.fitting.folds import sample
from pczoo.fitting.runs import start_run
from pczoo.fitting.starts import make_start, starting_topics
from pczoo.inference.runtime import batches, chunks
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.training.sweeps import STEPS_BETWEEN_CLOCKS
from pczoo.models import Bernoulli
from pczoo.recipe import Recipe

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
TOPICS, COUNTS, SHARES = reference.planted(20_000)
Y = SHARES[:, 0] > 0.3


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "MAX_DOCS", 32)
    monkeypatch.setattr(
        pczoo.TopicModel, "recipe", Recipe(sample_size=1000, calibration_sample=200)
    )


def problem_of(y):
    return quiet(word_model="multinomial")._problem(
        Training.of(COUNTS, y, None, None, Bernoulli()), Memo()
    )


def test_a_sample_keeps_rare_labels_and_leaves_room_for_the_rest():
    rows = np.arange(len(Y))
    for n_labelled in 100, 10_000, 19_990:
        problem = problem_of(np.where(rows < n_labelled, Y, np.nan))
        some = sample(problem, rows)
        known = (some < n_labelled).sum()
        assert len(set(some)) == len(some) == 1000
        assert known >= min(n_labelled, 500)
        assert 1000 - known >= min(len(Y) - n_labelled, 500)
        np.testing.assert_array_equal(sample(problem, rows[:400]), rows[:400])


def test_a_fit_from_sampled_starts_finds_the_topics_and_scores_the_whole_objective():
    y = np.where(np.arange(len(Y)) % 5, np.nan, Y)
    model = quiet(init="lda", max_epochs=1, label_weight=300, **pczoo.PAPER).fit(COUNTS, y)
    distance = abs(model.components_[:, None] - TOPICS).sum(-1)
    assert distance[linear_sum_assignment(distance)].max() < 0.3
    assert model.score(COUNTS, Y) > 0.9

    # Half of the scored sample has a label, but only a fifth of the corpus.
    shares = model.transform(COUNTS)
    words = (COUNTS * np.log(shares @ model.components_)).sum(1) + 0.1 * np.log(shares).sum(1)
    labels = np.log(model.predict_proba(COUNTS)[np.arange(len(Y)), Y * 1]).mean()
    expected = words.mean() + 300 * labels / 5
    reported = model.history_["held_out_objective"].max()
    assert abs(reported - expected) < 300 * abs(labels) * (1 / 2 - 1 / 5) / 2


def test_an_epoch_stops_at_the_deadline():
    problem = problem_of(Y)
    start = make_start(problem, starting_topics(problem, "lda", None), None)
    run = start_run(problem, start)
    assert not run.batches.warm
    run.epoch(deadline=-np.inf)
    n_embedded = (np.ptp(run.batches.doc_topic(), axis=1) > 0).sum()
    assert n_embedded == pytest.approx(STEPS_BETWEEN_CLOCKS * len(Y) / len(run.batches), rel=0.1)
    assert not np.allclose(run.params["coef"], start.params["coef"])
    run.epoch()
    assert len(run.batches.doc_topic()) == len(Y)


@pytest.mark.parametrize("kind", [pczoo.PCSLDA, pczoo.LDA])
def test_the_work_past_a_deadline_does_not_grow_with_the_corpus(kind, monkeypatch):
    packed, pack = [], batches.pack

    def counting(*arguments, rows, **settings):
        packed.append(len(rows))
        return pack(*arguments, rows=rows, **settings)

    monkeypatch.setattr(batches, "pack", counting)
    monkeypatch.setattr(chunks, "pack", counting)
    model = quiet(kind, max_time=1e-6).fit(COUNTS, Y)
    assert 0 < sum(packed) < len(Y) / 2
    assert not model.converged_
    assert model.score(COUNTS, Y) > 0.85
    np.testing.assert_allclose(model.topic_prevalence_, model.transform(COUNTS).mean(0), atol=0.05)
