from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import numpyro
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from jax import numpy as jnp
from reference import quiet
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import pczoo
from pczoo.data.validation import as_counts
from pczoo.estimator.schema import Training
from pczoo.fitting.planting import planted_topics
from pczoo.fitting.race import Candidate, Checkpoint, _race
from pczoo.inference.runtime import batches, compiled
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, pack
from pczoo.inference.training.trainer import _thinned
from pczoo.models import Bernoulli, Hyper, pcslda
from pczoo.recipe import Recipe

pytestmark = pytest.mark.slow


def losses(model, X, y):
    """Words at the MAP, and the label in predict and train mode."""
    shares = model.transform(X)
    words = -(X * np.log(shares @ model.components_)).sum() / X.sum()
    scores = model.head_.features(model.embed(X, y)) @ model.coef_.T + model.intercept_
    seeing = -reference.log_likelihood("Bernoulli", scores, y[:, None])
    return words, log_loss(y, model.predict_proba(X)), seeing.mean()


@pytest.mark.parametrize("settings", ["zoo", "paper_zoo"])
def test_the_toy_bars_show_the_asymmetry(settings, toy, request):
    zoo = request.getfixturevalue(settings)
    assert zoo["PC-sLDA"].concentration_ is None
    words, blind, seeing = (
        dict(zip(pczoo.ZOO, column, strict=True))
        for column in zip(*(losses(zoo[name], *toy) for name in pczoo.ZOO), strict=True)
    )
    assert min(blind["LDA"], blind["sLDA"], blind["Power-sLDA"]) > 0.45
    assert max(seeing["Power-sLDA"], blind["PC-sLDA"], blind["BP-sLDA"]) < 0.1
    assert words["LDA"] < words["PC-sLDA"] < min(words["LDA"] + 0.08, words["BP-sLDA"])
    margins = zoo["MedLDA"].embed(*toy) @ zoo["MedLDA"].coef_[0]
    np.testing.assert_array_equal(margins > 0, toy[1])


def test_power_slda_at_weight_one_is_slda(zoo, toy):
    model = quiet(pczoo.PowerSLDA, label_weight=1).fit(*toy)
    assert model.fit_.program.objective is not zoo["sLDA"].fit_.program.objective
    np.testing.assert_allclose(model.components_, zoo["sLDA"].components_, atol=1e-4)
    np.testing.assert_allclose(model.coef_, zoo["sLDA"].coef_, atol=1e-2)


def test_lda_and_weight_zero_never_see_a_label(zoo, toy):
    unlabelled = quiet(pczoo.LDA).fit(toy[0])
    np.testing.assert_array_equal(unlabelled.components_, zoo["LDA"].components_)
    model = quiet(label_weight=0).fit(*toy)
    np.testing.assert_allclose(model.components_, zoo["LDA"].components_, atol=1e-4)
    np.testing.assert_allclose(
        model.predict_proba(toy[0]), zoo["LDA"].predict_proba(toy[0]), atol=1e-3
    )


def test_planted_topics_are_recovered():
    topic_word, counts, _ = reference.planted(500)
    found = quiet(pczoo.LDA).fit(counts).components_
    distance = abs(found[:, None] - topic_word).sum(-1)
    assert distance[linear_sum_assignment(distance)].max() < 0.1


def test_the_seed_decides_the_result_and_nothing_else_recompiles(zoo, toy):
    again = quiet(label_weight=100).fit(*toy)
    np.testing.assert_array_equal(again.components_, zoo["PC-sLDA"].components_)
    np.testing.assert_array_equal(again.coef_, zoo["PC-sLDA"].coef_)

    stored = set(compiled._store)
    wider = np.pad(toy[0], ((0, 0), (0, 2)))[:450]
    other = quiet(label_weight=3, alpha=0.5, random_state=1).fit(wider, toy[1][:450])
    assert set(compiled._store) == stored
    assert not np.allclose(other.components_[:, :9], again.components_)


@pytest.mark.parametrize(
    ("n_labelled", "init", "starts"),
    [(50, "auto", {"contrast"}), (50, "lda", {"lda"}), (300, "auto", {"lda", "contrast"})],
)
def test_few_labels_do_not_choose_the_start_by_chance(toy, toy_test, n_labelled, init, starts):
    y = np.where(np.arange(500) < n_labelled, toy[1], np.nan)
    model = quiet(init=init).fit(toy[0], y)
    assert set(model.history_["start"]) == starts
    assert init == "lda" or model.score(*toy_test) > 0.9


def test_history_and_progress(toy, capsys):
    model = quiet(verbose=True).fit(*toy)
    printed = capsys.readouterr()
    assert printed.err == "Fitting PCSLDA\n"  # and no redraws, since this is no terminal
    assert not printed.out
    assert model.converged_
    assert f"{model.n_epochs_} epochs from the contrast start, converged" in str(model)
    assert "PCSLDA" in model._repr_html_()
    assert set(model.history_["start"]) == {"lda", "contrast"}
    assert not any("lik" in name or "perplex" in name for name in model.history_)
    raced = model.history_.query("stage == 'selection'")
    winner = raced.loc[raced["held_out_objective"].idxmax()]
    assert (model.start_, model.n_epochs_) == (winner["start"], winner["epoch"])


@pytest.mark.parametrize("budget", [{"max_epochs": 1}, {"max_time": 1e-6}])
def test_a_spent_budget_returns_the_best_so_far(toy, budget):
    with pytest.warns(ConvergenceWarning, match="best model so far"):
        model = quiet(**budget).fit(*toy)
    assert not model.converged_
    assert model.history_["epoch"].max() <= 2
    assert model.score(*toy) > 0.95


def test_a_run_that_diverges_recovers_or_raises(toy):
    def fragile(limit):
        def objective(docs, head, hyper):
            pcslda.objective(docs, head, hyper)
            drift = numpyro.param("drift", 0.0)
            numpyro.factor("cliff", 1e-3 * drift + 0 * jnp.sqrt(limit - drift))

        return type("Fragile", (pczoo.WeightedTopicModel,), {"objective": staticmethod(objective)})

    with pytest.warns(ConvergenceWarning):
        model = quiet(fragile(0.3), max_epochs=1, init="contrast").fit(*toy)
    assert np.isfinite(model.components_).all()
    assert model.score(*toy) > 0.95
    with pytest.raises(FloatingPointError, match="diverged"):
        quiet(fragile(-1.0), init="lda").fit(*toy)


def test_memory_mapped_counts_give_the_same_model_without_a_copy(zoo, toy, tmp_path, monkeypatch):
    sparse = csr_array(toy[0])
    parts = []
    for name in "data", "indices", "indptr":
        np.save(tmp_path / name, getattr(sparse, name))
        parts.append(np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    mapped = csr_array(tuple(parts), shape=sparse.shape)
    assert np.shares_memory(as_counts(mapped).data, parts[0])
    monkeypatch.setattr(batches, "KEPT_BYTES", 0)
    model = quiet(label_weight=100).fit(mapped, toy[1])
    np.testing.assert_array_equal(model.components_, zoo["PC-sLDA"].components_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_unrolled_solver_trains(toy):
    model = quiet(solver="unrolled", max_epochs=2, early_stopping=False).fit(*toy)
    expected = pczoo.map_embedding(model.components_, toy[0], model.alpha_, solver="unrolled")
    np.testing.assert_allclose(model.transform(toy[0]), expected, atol=1e-5)
    assert model.score(*toy) > 0.95


def test_given_topics_keep_their_numbers_or_stay_frozen():
    topic_word, counts, shares = reference.planted(500)
    y, order = shares[:, 2] > 0.3, [2, 0, 3, 1]
    frozen = quiet(pczoo.LDA, init=topic_word[order] * 7, max_epochs=0).fit(counts, y)
    np.testing.assert_allclose(frozen.components_, topic_word[order])
    assert frozen.coef_.argmax() == 0
    assert frozen.score(counts, y) > 0.9
    trained = pczoo.PCSLDA(init=frozen, verbose=False, random_state=0).fit(counts, y)
    assert abs(trained.components_ - topic_word[order]).sum(1).max() < 0.2


def test_gibbs_topics_are_in_the_order_of_the_columns():
    topic_word, counts, _ = reference.planted(200)
    found = pczoo.gibbs_topics(np.pad(counts, ((0, 1), (0, 1))), 4, n_sweeps=100, random_state=0)
    distance = abs(found[:, None, :-1] - topic_word).sum(-1)
    assert distance[linear_sum_assignment(distance)].max() < 0.15
    assert 0 < found[:, -1].max() < 1e-3
    model = quiet(pczoo.LDA, init="gibbs", max_epochs=0).fit(counts)
    assert abs(model.components_[:, None] - topic_word).sum(-1).min(0).max() < 0.15


@pytest.mark.parametrize("bound", [0.3, 0.02])
def test_the_constraint_is_just_met(toy, bound):
    model = quiet(max_label_loss=bound).fit(*toy)
    assert 0.8 * bound <= losses(model, *toy)[1] <= bound
    assert model.label_weight_ > 0


def test_a_slack_constraint_gives_lda_and_an_impossible_one_says_so(zoo, toy):
    slack = quiet(max_label_loss=0.6).fit(*toy)
    assert slack.label_weight_ == 0
    np.testing.assert_allclose(slack.components_, zoo["LDA"].components_, atol=1e-4)
    X = np.vstack([toy[0][:250]] * 2)  # each document twice, with opposite labels
    with pytest.raises(ValueError, match=r"out of reach.*was 0\.69"):
        quiet(max_label_loss=0.3, max_epochs=3).fit(X, np.arange(500) < 250)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_posterior_regularisation_is_replication(toy):
    settings = {"max_epochs": 10, "init": "lda", "early_stopping": False}
    bounded = quiet(pczoo.PowerSLDA, max_label_loss=0.2, **settings).fit(*toy)
    replicated = quiet(pczoo.PowerSLDA, label_weight=bounded.label_weight_, **settings).fit(*toy)
    assert 0.8 * 0.2 <= losses(bounded, *toy)[2] <= 0.2
    np.testing.assert_allclose(bounded.components_, replicated.components_)
    np.testing.assert_allclose(bounded.coef_, replicated.coef_)


def test_a_program_that_turns_on_float64_can_still_fit(toy):
    jax.config.update("jax_enable_x64", True)
    try:
        assert quiet(init="contrast").fit(*toy).score(*toy) == 1
    finally:
        jax.config.update("jax_enable_x64", False)


def test_the_paper_has_a_linear_head_with_no_intercept(paper_zoo, toy):
    model = paper_zoo["PC-sLDA"]
    assert set(model.params_) == {"topic_logits", "coef"}
    np.testing.assert_allclose(
        model.decision_function(toy[0]), model.transform(toy[0]) @ model.coef_[0]
    )


def test_alpha_is_learned_for_each_topic():
    rng, alpha = np.random.default_rng(0), np.array([0.05, 0.2, 0.5, 1.0])
    # Topics that shared words could trade those for a larger α, with almost the same likelihood.
    topic_word = np.repeat(np.eye(4), 4, axis=1) / 4
    counts = rng.multinomial(30, rng.dirichlet(alpha, 2000) @ topic_word)
    model = quiet(pczoo.LDA, alpha="auto").fit(counts)
    order = linear_sum_assignment(abs(topic_word[:, None] - model.components_).sum(-1))[1]
    np.testing.assert_allclose(model.alpha_[order], alpha, rtol=0.1, atol=0.01)
    assert (np.diff(model.alpha_[order]) > 0.1).all()
    np.testing.assert_allclose(
        model.transform(counts[:9]),
        pczoo.map_embedding(model.components_, counts[:9], model.alpha_),
        atol=1e-4,
    )


def test_labels_that_say_the_same_get_one_planted_topic(toy):
    model = quiet(n_topics=8, init="contrast", max_epochs=1).fit(
        toy[0], np.column_stack([toy[1]] * 3)
    )
    assert list(pczoo.topic_table(model)["kind"]).count("planted") == 1


@pytest.mark.slow
def test_the_mean_probability_is_the_rate_of_a_rare_label_whatever_the_seed():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(4, 0.3), 24_000)
    counts = rng.multinomial(10, shares @ rng.dirichlet(np.full(9, 0.3), 4))
    y = rng.random(len(shares)) < 0.02 + 0.4 * shares[:, 0]
    for seed in range(3):
        model = quiet(random_state=seed).fit(counts[:12_000], y[:12_000])
        chances = model.predict_proba(counts[12_000:])[:, 1]
        assert chances.mean() == pytest.approx(y[12_000:].mean(), abs=0.012)


def scripted(*scores):
    """A candidate whose held-out objective follows a script, and then stays level."""
    candidate = object.__new__(Candidate)
    problem = SimpleNamespace(recipe=Recipe(), effort=1)
    vars(candidate).update(problem=problem, scores=[], held_out=[None], best=None)

    def advance():
        epoch = len(candidate.scores)
        candidate.scores.append(scores[min(epoch, len(scores) - 1)])
        if epoch <= 1 or candidate.scores[-1] > candidate.best.score:
            candidate.best = Checkpoint(epoch, candidate.scores[-1], [])

    candidate.step = advance
    return candidate


def race(*candidates, max_epochs=50):
    problem = SimpleNamespace(max_epochs=max_epochs, out_of_time=False, effort=1)
    with mock.patch(
        "pczoo.fitting.race.side_by_side", lambda _, __, each: [c.step() for c in each]
    ):
        return _race(problem, list(candidates))


@given(st.lists(st.lists(st.floats(-99, -1), min_size=2, max_size=9), min_size=1, max_size=3))
def test_the_winner_has_the_best_score_of_any_trained_candidate(scripts):
    candidates = [scripted(*scores) for scores in scripts]
    winner, converged = race(*candidates)
    assert converged
    assert winner.best.score == max(max(each.scores[1:]) for each in candidates)


def test_a_hopeless_candidate_is_dropped_and_one_that_can_catch_up_is_not():
    ahead, hopeless, rising = scripted(-11, -10), scripted(-90, -89, -1), scripted(-30, -20, -9)
    assert race(ahead, hopeless, rising) == (rising, True)
    assert hopeless.scores == [-90, -89]
    leading, level = scripted(*range(-20, -10)), scripted(*range(-21, -11))
    assert race(leading, level) == (leading, True)
    assert level.scores == [-21, -20, -19]  # it gains, but no faster than the leader
    dipping = scripted(-10, -14, -11, -8)  # Adam's first steps lost ground
    assert race(dipping)[0].best.score == -8
    assert race(scripted(*range(-99, 0)), max_epochs=5)[1] is False


@pytest.mark.parametrize(("n_classes", "n_topics"), [(2, 25), (7, 25), (12, 34), (60, 110)])
def test_the_number_of_topics_follows_the_classes(n_classes, n_topics):
    X, y = np.ones((120, 3)), [f"class {row % n_classes}" for row in range(120)]
    problem = pczoo.PCSLDA()._checked_problem(Training.of(X, y, None, None, Bernoulli()), Memo())
    assert problem.hyper.n_topics == n_topics


def test_a_rare_label_is_planted_with_its_word_and_not_with_those_that_it_met_once():
    rng = np.random.default_rng(0)
    y = np.arange(4000) < 20
    X = np.column_stack([y, rng.poisson(0.001, (4000, 3000)), rng.poisson(0.3, (4000, 20))])
    topics = planted_topics(csr_array(X * 1.0), y[:, None] * 1.0, 4000, 3, False, Recipe())
    assert X[y, 1:3001].sum() > 30
    assert topics[0, 0] == pytest.approx(1 - Recipe.unigram_share, abs=0.01)


def test_thinning_keeps_the_expected_objective():
    docs = pack(Dataset.of(csr_array(np.tile([0.4, 1, 1, 7], (4000, 1)))), 2)
    thin, hyper = _thinned(docs, Hyper(2, 4, label_weight=50.0), 0.3, jax.random.key(0))
    np.testing.assert_allclose(thin.scale * thin.counts.mean(0)[:4], [0.4, 1, 1, 7], rtol=0.03)
    assert (thin.counts[:, 1] == 0).mean() == pytest.approx(0.3, abs=0.02)
    assert thin.scale * hyper.label_weight == pytest.approx(50)
