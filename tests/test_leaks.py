"""Groups, duplicates and supervised starts must not make a model look, or act, surer than it is."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import quiet
from scipy.sparse import csr_array
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import pczoo
from pczoo.data.groups import find_groups
from pczoo.data.splitting import cross_folds, hold_out, tuning_folds
from pczoo.estimator.seen import Marks, Seen

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CHANCE = np.log(2)


def visits(n_patients, n_visits, seed):
    """Each patient has words of their own, and a label that is a coin flip."""
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(n_patients), n_visits)
    counts = rng.multinomial(40, rng.dirichlet(np.full(200, 0.1), n_patients)[patients])
    return counts, rng.permutation(np.arange(n_patients) % 2)[patients], patients


def loss_on_new(model):
    counts, y, _ = visits(2000, 1, seed=9)
    return log_loss(y, model.predict_proba(counts))


@given(st.lists(st.integers(0, 12), min_size=8, max_size=80), st.integers(0, 99))
def test_no_split_parts_a_group(groups, seed):
    groups = np.array([*groups, 20, 21, 22])
    labels = np.where(groups % 5, groups % 2, np.nan)[:, None]
    tested = hold_out(labels, groups, 0.3, seed)
    folds = cross_folds(labels, groups, 3, seed)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(groups)))
    if len(set(groups[groups % 5 > 0])) > 1:
        folds += tuning_folds(labels, groups, seed)
    for kept, held in [*folds, (~tested, tested)]:
        assert set(groups[kept]).isdisjoint(groups[held])
        assert len(groups[held])


def test_groups_come_from_the_user_or_ids_or_copies():
    counts = csr_array([[1, 2], [1, 2], [3, 0], [0, 0], [0, 0], [5, 5]] + [[0, 1]] * 30)
    assert find_groups(counts).tolist()[:8] == [0, 0, 1, 2, 3, 4, 5, 6]
    ids = np.array(["a", "b", "c", "", "", "c", *map(str, range(30))], dtype=object)
    assert find_groups(counts, ids).tolist()[:6] == [0, 0, 1, 2, 3, 1]
    assert find_groups(counts, ids, ["x", None, "x", None] + ["y"] * 32).tolist()[:5] == [
        0,
        1,
        0,
        2,
        3,
    ]


def losses_above_chance(name, seed):
    """After a fit to coin flips whose repeats are shown by groups, by ids, or by being copies."""

    def fit(*data, **more):
        return pczoo.fit_zoo(
            *data, models=[name], n_topics=4, random_state=0, verbose=False, **more
        )[name]

    counts, y, patients = visits(60, 5, seed)
    names = np.array([f"w{j}" for j in range(200)], dtype=object)
    ids = patients.astype(str).astype(object)
    with_ids = pczoo.Corpus(csr_array(counts), names, ids, pd.DataFrame(y))
    copied = np.repeat(counts[::5], 5, axis=0)
    models = fit(counts, y, groups=patients), fit(with_ids), fit(copied, y)
    return [loss_on_new(model) - CHANCE for model in models]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PC-sLDA", "LDA", "MedLDA"])
def test_repeated_patients_and_copies_leave_new_ones_at_chance(name):
    # Among 60 coin flips, chance alone sometimes looks like a weak signal.
    excess = [losses_above_chance(name, seed) for seed in range(3)]
    assert np.mean(excess) < 0.025
    assert np.max(excess) < 0.08


@pytest.mark.slow
def test_the_linear_baseline_tunes_its_penalty_on_other_patients():
    assert max(losses_above_chance("Linear (TF-IDF)", seed=0)) < 0.05


@pytest.mark.slow
def test_a_start_that_has_seen_the_labels_gives_honest_probabilities():
    counts, y, _ = visits(300, 1, seed=0)
    first = quiet(init="contrast", early_stopping=False, max_epochs=20).fit(counts, y)
    assert loss_on_new(first) > 1
    for second in (
        quiet(init=first),
        quiet(init=first.components_),
        quiet(pczoo.LDA, init=first, max_epochs=0),
    ):
        with pytest.warns(UserWarning, match="suspiciously well"):
            assert loss_on_new(second.fit(counts, y)) < CHANCE + 0.05


@pytest.mark.slow
def test_a_start_from_other_documents_keeps_its_confidence(zoo):
    X, y = pczoo.datasets.toy_bars(100, random_state=5)
    assert log_loss(y, quiet(init=zoo["PC-sLDA"]).fit(X, y).predict_proba(X)) < 0.05


def test_a_users_split_with_ids_on_both_sides_is_reported(reviews):
    table = reviews.assign(id=100 + reviews.index // 2, part=["train", "test"] * 80)
    corpus = pczoo.read_texts(table, "body", "liked", keep="part")
    with pytest.warns(UserWarning, match="80 ids are on both sides"):
        train, test = corpus.split(column="part")
    assert test.public_notes[0] == "80 ids are on both sides of the split."
    with pytest.warns(UserWarning, match="ids or groups are in both"):
        pczoo.compare({"linear": pczoo.LinearBaseline().fit(train)}, test)
    with pytest.warns(UserWarning, match="groups of documents on both sides"):
        pczoo.search(
            quiet(pczoo.LDA, max_epochs=0),
            corpus,
            cv=KFold(2, shuffle=True, random_state=0),
            method="laplace",
        )


def test_copies_do_not_narrow_an_interval():
    counts, y, _ = visits(200, 1, seed=0)
    models = {
        name: pczoo.LinearBaseline(features=name).fit(counts[:100], counts[:100, j] > 0)
        for j, name in enumerate(["counts", "tfidf"])
    }
    once, often = (
        pczoo.compare(models, np.repeat(counts, n, 0), np.repeat(y, n))
        .differences.loc["auc", "low"]
        .min()
        for n in (1, 4)
    )
    assert often == pytest.approx(once, rel=0.01)


def without_a_token(counts):
    thinner = counts.copy()
    thinner[np.arange(len(counts)), counts.argmax(axis=1)] -= 1
    return thinner


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("way", ["near copies", "new notes", "no groups", "init", "its matrix"])
def test_no_way_round_the_guard_finds_anything_in_noise(way):
    counts, y, patients = visits(60, 8, seed=0)
    first = np.arange(480) % 8 < 5
    model = quiet(init="contrast").fit(counts[first], y[first], groups=patients[first])
    assert abs(np.corrcoef(model.transform(counts)[:, 0], y)[0, 1]) > 0.3
    rows = ~first if way == "new notes" else first
    groups = None if way in ("no groups", "near copies") else patients[rows]
    if way in ("init", "its matrix"):
        init = model if way == "init" else model.components_
        model = quiet(pczoo.LDA, init=init, max_epochs=1).fit(visits(50, 1, seed=3)[0])
        assert pczoo.topic_table(model)["kind"][0] == "planted"
        with pytest.raises(ValueError, match="trained on the labels"):
            pczoo.prevalence(model, counts[rows], "y", pd.DataFrame({"y": y[rows]}))
        return
    X = without_a_token(counts[rows]) if way == "near copies" else counts[rows]
    found = pczoo.topic_outcomes(model, X, y[rows], groups=groups)
    assert ((found["lower"] < 0.5) & (found["upper"] > 0.5)).all()
    with pytest.warns(UserWarning, match="trained on some of these"):
        result = pczoo.compare({"": model}, X, y[rows], groups=groups, method=[], integrated=False)
    assert result.intervals["low"].isna().all()


@pytest.mark.parametrize("kind", ["toy bars", "one code", "text"])
def test_a_likeness_that_chance_explains_is_no_copy(kind):
    def draw(n_docs, seed):
        rng = np.random.default_rng(seed)
        if kind == "toy bars":
            return csr_array(pczoo.datasets.toy_bars(n_docs, random_state=seed)[0])
        lengths = rng.integers(1, 4, n_docs) if kind == "one code" else [30] * n_docs
        return csr_array(
            rng.multinomial(lengths, (weights := 1 / np.arange(1, 500)) / weights.sum())
        )

    train = draw(1000, 0)
    groups = find_groups(train)
    assert np.bincount(groups).max() <= 20
    seen = Seen.of(Marks.of(train, train, None, None), groups, np.zeros((1000, 1)))
    for seed, n_docs in enumerate([1, 3, 10, 100, 1000, 5000], start=1):
        assert not seen.recognises(Marks.of(new := draw(n_docs, seed), new, None, None))
    assert seen.recognises(Marks.of(train, train[:200], None, None))


def test_near_copies_are_one_group():
    counts = visits(200, 1, seed=0)[0]
    reposts = counts[:50] + np.eye(50, 200, dtype=int)
    groups = find_groups(csr_array(np.vstack([counts, reposts])))
    assert len(set(groups[:200])) == 200
    assert (groups[200:] == groups[:50]).mean() > 0.95
