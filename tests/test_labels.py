"""Every kind of label, and every kind of bad input."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import reference
from reference import quiet
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import pczoo
from pczoo.models import Bernoulli
from pczoo.models.heads import metrics

_, X, SHARES = reference.planted(500)
CLASSES = np.array(["ant", "bee", "cat"])[SHARES[:, :3].argmax(1)]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("kind", [pczoo.PCSLDA, pczoo.MedLDA, pczoo.LDA])
@pytest.mark.slow
def test_multiclass_predicts_every_class(kind):
    model = quiet(kind, max_epochs=3).fit(X, CLASSES)
    probabilities = model.predict_proba(X)
    assert model.coef_.shape == (3, 4)
    assert list(model.classes_) == sorted(set(model.predict(X))) == ["ant", "bee", "cat"]
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(1)], model.predict(X))
    assert model.score(X, CLASSES) == (model.predict(X) == CLASSES).mean() > 0.8


@pytest.mark.slow
def test_regression_does_not_care_about_units():
    y = SHARES[:, :2] + np.random.default_rng(0).normal(0, 0.1, (500, 2))
    y[::7, 0] = np.nan
    plain, scaled = (
        quiet(task="regression", max_epochs=3).fit(X, values)
        for values in (y, 1e9 + [1e6, 1e-2] * y)
    )
    assert plain.score(X, y) > 0.75
    assert not hasattr(plain, "predict_proba")
    np.testing.assert_allclose(
        plain.predict(X), np.sqrt(plain.transform(X)) @ plain.coef_.T + plain.intercept_
    )
    np.testing.assert_allclose((scaled.predict(X) - 1e9) / [1e6, 1e-2], plain.predict(X), atol=0.05)
    np.testing.assert_allclose(plain.noise_scale_, 0.11, atol=0.02)


@pytest.mark.slow
def test_a_label_matrix_with_blanks_is_matched_by_name():
    y = pd.DataFrame(SHARES[:, :3] > 0.3, columns=list("abc")).astype("boolean")
    y = y.mask(np.random.default_rng(0).random(y.shape) < 0.5)
    model = quiet(max_epochs=3).fit(X, y)
    assert model.predict_proba(X).shape == (500, 3)
    assert (model.predict(X) == (SHARES[:, :3] > 0.3)).mean() > 0.93
    assert model.score(X, y[list("cab")]) == model.score(X, y)


@pytest.mark.slow
def test_one_label_in_fifty_is_enough_and_a_rare_class_is_kept():
    y = np.where(np.arange(500) < 10, SHARES[:, 0] > 0.2, np.nan)
    model = quiet().fit(X, y)
    assert model.label_weight_ == pytest.approx(
        50 * quiet(max_epochs=0).fit(X, y == 1).label_weight_
    )
    assert metrics.auc((SHARES[:, 0] > 0.2) * 1.0, model.predict_proba(X)[:, 1]).value > 0.85

    rare = np.where(np.arange(500) == 0, "rare", np.where(SHARES[:, 0] > 0.3, "a", "b"))
    chances = quiet(max_epochs=3).fit(X, rare).predict_proba(X)
    assert 0 < chances[:, 2].mean() < 0.02


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([1, 0, np.nan], [0, 1]),
        ([1, -1, None], [-1, 1]),
        (["b", "a", np.nan], ["a", "b"]),
        (np.array([True, False, None]), [False, True]),
        (pd.array([5, 2, pd.NA], "Int64"), [2, 5]),
        (pd.Series(["b", "a", None], dtype="category"), ["a", "b"]),
        (pd.Series(["b", "a", pd.NA], dtype="string"), ["a", "b"]),
        (pd.DataFrame({"y": [1, 0, None]}), [0, 1]),
    ],
)
def test_every_spelling_of_a_blank(y, classes):
    head = Bernoulli().learn(y, 3)
    assert (head, head.classes.tolist()) == (Bernoulli(1), classes)
    np.testing.assert_array_equal(head.encode(y, 3), [[1], [0], [np.nan]])


def spoiled(value):
    counts = X.astype(float)
    counts[3, 5] = value
    return counts


Y = CLASSES == "ant"


@pytest.mark.parametrize(
    ("counts", "y", "params", "message"),
    [
        (spoiled(-1), Y, {}, r"X\[3, 5\] is -1.*raw counts"),
        (csr_array(spoiled(np.nan)), Y, {}, r"X\[3, 5\] is NaN.*Use 0"),
        (spoiled(np.inf), Y, {}, "infinite"),
        (spoiled(1e300), Y, {}, "limit"),
        (0 * X, Y, {}, "Every document in X is empty"),
        (["a text"] * 500, Y, {}, "CountVectorizer"),
        (X, Y[:-1], {}, "500 documents but y has 499"),
        (X, np.ones(500), {}, "only one class"),
        (X, None, {}, "no labels.*LDA"),
        (X, np.full(500, np.nan), {}, "no labels"),
        (X, SHARES[:, 0], {}, "task='regression'"),
        (X, CLASSES, {"task": "regression"}, "needs numbers"),
        (X, ["a", 1] * 250, {}, "mixes text and numbers"),
        (X, np.column_stack([Y, np.full(500, np.nan)]), {}, "'label_1' is blank for every"),
        (X, np.column_stack([Y, -1 * Y]), {}, "must be binary"),
        (X, Y, {"n_topics": 0}, "n_topics must be a whole number"),
        (X, Y, {"alpha": 0}, "alpha must be"),
        (X, Y, {"label_weight": -1}, "label_weight"),
        (X, Y, {"label_weight": 1, "max_label_loss": 0.1}, "not both"),
        (X, Y, {"solver": "adam"}, "'newton', 'unrolled'"),
        (X, Y, {"init": np.ones((4, 5))}, "16 columns.*5 words"),
        (X, Y, {"init": np.ones((3, 16))}, "init has 3 topics"),
        (X, Y, {"init": pczoo.LDA()}, "not fitted"),
        (X, Y, {"link": "log"}, "'linear', 'sqrt'"),
        (X, Y, {"word_model": "poisson"}, "'bursty'"),
        (X, Y, {"head": "poisson"}, "instance of"),
        (X, Y, {"alpha": [1, 2]}, "alpha must be"),
        (X, Y, {"seed_words": {"a": ["b"]}}, "needs the words' names"),
        (X, SHARES[:, 0], {"task": "count"}, "whole and not negative"),
        (X, CLASSES, {"task": "ordinal"}, "order of 'ant'"),
        (X, SHARES[:, 0], {"task": "survival"}, "the time and the event"),
        (X, SHARES[:, :2], {"task": "survival"}, "event must be 1"),
        (X, Y, {"n_devices": 99}, "n_devices"),
        (csr_array(([1], ([0], [0])), shape=(500, 10**7)), Y, {"n_topics": 50}, "100,000,000"),
    ],
)
def test_bad_input_is_refused_before_any_training(counts, y, params, message, monkeypatch):
    monkeypatch.setattr(
        "pczoo.estimator.model.solve", lambda problem: pytest.fail("training began")
    )
    with pytest.raises(ValueError, match=message):
        quiet(**params).fit(counts, y)


def test_bad_input_after_a_fit_and_before_one():
    with pytest.raises(NotFittedError, match="Call fit"):
        pczoo.PCSLDA().predict(X)
    named = pd.DataFrame(X, columns=list("abcdefghijklmnop"))
    model = quiet(max_epochs=0).fit(named, Y)
    before = model.predict_proba(named)
    with pytest.raises(ValueError, match="vocabulary of training"):
        model.transform(X[:, :5])
    with pytest.raises(ValueError, match="same order"):
        model.transform(named.iloc[:, ::-1])
    with pytest.raises(ValueError, match="not among the classes"):
        model.embed(X, CLASSES)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :5], np.ones(500))
    np.testing.assert_array_equal(model.predict_proba(named), before)


def test_empty_documents_unseen_words_and_the_callers_arrays():
    counts = X.copy()
    counts[0], counts[:, 3] = 0, 0
    tidy = csr_array(counts)
    # Each entry split in two, and a stored zero: a form that has to be tidied before use.
    data = np.repeat(tidy.data, 2) * np.tile([1, 0], tidy.nnz)
    messy, y = csr_array((data, np.repeat(tidy.indices, 2), 2 * tidy.indptr), X.shape), Y * 1.0
    for array in messy.data, messy.indices, messy.indptr, y:
        array.flags.writeable = False
    model = quiet(max_epochs=3).fit(messy, y)
    assert messy.nnz == 2 * tidy.nnz
    np.testing.assert_array_equal(model.components_, quiet(max_epochs=3).fit(counts, y).components_)
    np.testing.assert_allclose(model.transform(messy)[0], 0.25)
    assert np.isfinite(model.predict_proba(X)).all()
    assert np.isfinite(model.heldout_likelihood(X[:5], "laplace").log_prob).all()


@pytest.mark.slow
def test_a_fitted_model_samples_from_itself():
    model = quiet(max_epochs=3).fit(X, CLASSES)
    counts, labels = model.sample([60] * 500, random_state=0)
    assert (counts.sum(1) == 60).all()
    np.testing.assert_allclose(counts.mean(0) / 60, model.components_.mean(0), atol=0.02)
    assert model.score(counts, labels) > 0.7


def test_many_whole_numbers_suggest_regression():
    with pytest.warns(UserWarning, match="60 distinct whole numbers.*task='regression'"):
        Bernoulli().learn(np.arange(500) % 60, 500)


@pytest.mark.slow
def test_threads_can_sample_at_once():
    model = reference.with_parameters(pczoo.LDA, reference.planted(1)[0], [3, 0, 0, -3])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: model.sample([9] * 5, random_state=0)[0], range(8)))
    assert all(np.array_equal(counts, found[0]) for counts in found)


def test_a_linear_baseline_knows_its_columns_and_is_logistic_regression():
    named = pd.DataFrame(X, columns=list("abcdefghijklmnop"))
    y = np.random.default_rng(0).random(500) < SHARES[:, 0]
    model = pczoo.LinearBaseline(features="counts", random_state=0).fit(named, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(named.iloc[:, ::-1])
    chance = model.predict_proba(named)[:, 1]
    assert model.score(named, y) == np.mean((chance > 0.5) == y)
    rows = X / model.row_length_
    variance = model.coef_[0] @ model.coef_[0] / (model.coef_[0] @ rows.T @ (y - chance))
    peer = LogisticRegression(tol=1e-8).fit(np.sqrt(variance) * rows, y)
    np.testing.assert_allclose(
        chance, peer.predict_proba(np.sqrt(variance) * rows)[:, 1], atol=0.01
    )
