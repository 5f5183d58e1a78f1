"""The calibration, both ways: it stops noise, and it keeps real signal."""

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import quiet
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

import pczoo
from pczoo.calibration import Calibration, CalibrationTable, HeldOut, evidence_weights, validate
from pczoo.models import Bernoulli
from pczoo.recipe import Recipe

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
HEAD = Bernoulli().learn([0, 1], 2)


def row(factor, shift):
    return Calibration(factor, np.array([shift]), np.zeros((1, 0)), {})


def validated(scores, y, groups=None):
    base = logit(y.mean())
    groups = np.arange(len(y)) if groups is None else groups
    held = HeldOut(np.full((len(y), 1), base), scores[:, None], y[:, None] * 1.0, groups)
    found, adds = validate(HEAD, held, row(0.0, base), Recipe())
    return found.calibration(row(0.0, base)), adds


@pytest.mark.parametrize(("factor", "shift"), [(0.3, 0.0), (1.0, 0.0), (3.0, -2.0)])
def test_a_known_miscalibration_is_undone(factor, shift):
    rng = np.random.default_rng(0)
    scores = rng.normal(-0.5, 1.5, 20_000)
    found, adds = validated(scores, rng.random(20_000) < expit(factor * scores + shift))
    assert adds
    assert (found.factor, found.shift[0]) == pytest.approx((factor, shift), rel=0.07, abs=0.05)


def test_noise_is_shrunk_to_the_base_rate_and_keeps_its_ranking():
    rng = np.random.default_rng(0)
    results = [validated(rng.normal(size=200), rng.random(200) < 0.5) for _ in range(40)]
    assert min(found.factor for found, _ in results) > 0
    assert np.mean([found.factor for found, _ in results]) < 0.04
    assert np.mean([adds for _, adds in results]) <= 0.1


def test_a_group_counts_for_less_only_if_its_labels_and_scores_both_repeat():
    rng, groups = np.random.default_rng(0), np.arange(2000) // 10
    repeated, fresh = rng.normal(size=(200, 1))[groups], rng.normal(size=(2000, 1))

    def weight(labels, scores):
        return evidence_weights(HEAD, HeldOut(0 * scores, scores, 1.0 * (labels > 0), groups))

    np.testing.assert_allclose(weight(repeated, repeated), 0.1)
    np.testing.assert_allclose(weight(repeated, repeated + fresh), 1 / (1 + 9 / 2), rtol=0.1)
    assert min(weight(fresh, repeated).min(), weight(repeated, fresh).min()) > 0.85


@given(st.floats(0, 50))
def test_the_table_interpolates_in_the_log_of_the_length(length):
    table = CalibrationTable([0, 3, 15], [row(0.0, -1.0), row(0.5, 0.0), row(1.0, 2.0)])
    doublings = min(np.log2(1 + length), 4)
    expected = 4 * doublings / 4 + (doublings / 2 - 1 if doublings < 2 else doublings - 2)
    given = np.array([[4.0]]), np.zeros((1, 0))
    assert table.apply(*given, np.array([length])).item() == pytest.approx(expected)
    assert table.at(length).apply(*given).item() == pytest.approx(expected)


def signal(n_docs, seed, length=60):
    _, X, shares = reference.planted(n_docs, length=length, seed=seed)
    chances = expit(5 * (shares[:, 0] - shares[:, 1]))
    return X, np.random.default_rng(seed).random(n_docs) < chances, chances


@pytest.mark.slow
@pytest.mark.parametrize(("n_docs", "n_sites"), [(500, 2), (500, 6), (500, 50), (100, 100)])
def test_real_signal_is_kept_however_few_the_groups(n_docs, n_sites):
    (X, y, _), (X_new, y_new, truth) = signal(n_docs, 0), signal(2000, 1)
    model = quiet().fit(X, y, groups=np.arange(n_docs) % n_sites)
    assert log_loss(y_new, model.predict_proba(X_new)) < log_loss(y_new, truth) + 0.03 + 4 / n_docs
    assert not model.record_.notes


@pytest.mark.slow
def test_noise_gives_the_base_rate_and_says_so():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.15, (600, 400)), rng.integers(0, 2, 600)
    with pytest.warns(UserWarning, match="added nothing to the base rate"):
        model = quiet().fit(X[:200], y[:200])
    assert log_loss(y[200:], model.predict_proba(X[200:])) < np.log(2) + 0.02
    assert "added nothing" in str(model)


@pytest.mark.slow
def test_two_groups_of_one_class_each_cannot_be_validated():
    X, y, _ = signal(500, 0)
    for fit in (
        quiet().fit,
        lambda *data, **more: pczoo.fit_zoo(*data, models="LDA", n_topics=4, **more)["LDA"],
    ):
        with pytest.warns(UserWarning, match="Nothing could be validated"):
            model = fit(X, y, groups=y)
        assert "held out  " not in str(model)
        assert roc_auc_score(y, model.decision_function(X)) > 0.8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:On held-out documents")
@pytest.mark.parametrize("effect", [0, 1.5])
def test_the_printed_score_does_not_flatter_a_category_of_many_levels(effect):
    rng = np.random.default_rng(0)
    X, clinics = signal(2500, 0)[0], rng.integers(0, 50, 2500)
    y = rng.random(2500) < expit(rng.normal(0, effect, 50)[clinics])
    frame = pd.DataFrame({"clinic": pd.Categorical(clinics)})
    model = quiet().fit(X[:500], y[:500], covariates=frame[:500])
    chances, printed = model.predict_proba(X[500:], frame[500:])[:, 1], model.record_.held_out
    assert printed["auc"] == pytest.approx(roc_auc_score(y[500:], chances), abs=0.06)
    assert printed["label_nll"] == pytest.approx(log_loss(y[500:], chances), abs=0.06)
    assert log_loss(y[500:], chances) < (0.64 if effect else 0.70)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LDA", "Power-sLDA", "MedLDA", "BP-sLDA", "PC-sLDA"])
def test_a_short_document_is_never_confidently_wrong(name, zoo, toy):
    X, y = pczoo.datasets.toy_bars(2000, random_state=2)
    rng, rate = np.random.default_rng(0), toy[1].mean()
    assert zoo[name].predict_proba(0 * X[:1])[0, 1] == pytest.approx(rate, abs=0.002)
    for length in 1, 3, 10, 25:
        cut = np.array([rng.multivariate_hypergeometric(row, length) for row in X])
        assert log_loss(y, zoo[name].predict_proba(cut)) < log_loss(y, [rate] * len(y)) + 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", [pczoo.LDA, pczoo.PCSLDA, pczoo.MedLDA])
def test_a_short_document_keeps_what_it_can_tell(kind):
    model = quiet(kind).fit(*signal(500, 0)[:2])
    for length, at_most in (2, 0.62), (8, 0.55):
        X, y, _ = signal(2000, 1, length)
        assert log_loss(y, model.predict_proba(X)) < at_most


@pytest.mark.slow
def test_recalibrating_tells_false_confidence_from_lost_information(comparison):
    losses = comparison.table[["label_nll", "label_nll_recalibrated"]]
    as_trained, honest = losses.loc["Power-sLDA"]
    assert as_trained > comparison.base_rate["label_nll"] > honest > 0.3
    assert losses.drop(["sLDA", "Power-sLDA"]).nunique(axis=1).eq(1).all()


def test_a_class_that_training_lacked_does_not_end_a_comparison():
    _, X, shares = reference.planted(300)
    y = np.array(list("abcd"))[shares.argmax(1)]
    models = {"linear": pczoo.LinearBaseline(random_state=0).fit(X[y != "d"], y[y != "d"])}
    with pytest.warns(UserWarning, match=f"{(y == 'd').sum()} test documents.*'d'"):
        result = pczoo.compare(models, X, y)
    known = pczoo.compare(models, X[y != "d"], y[y != "d"])
    pd.testing.assert_frame_equal(result.table, known.table)
    with pytest.raises(ValueError, match="not among the classes"):
        pczoo.compare(models, X, np.char.upper(y))
