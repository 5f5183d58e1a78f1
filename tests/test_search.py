import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from reference import quiet
from sklearn.model_selection import LeaveOneGroupOut

import pczoo
from pczoo.estimator.schema import Training
from pczoo.fitting.starts import starting_topics
from pczoo.inference.runtime.memo import Memo
from pczoo.models import Bernoulli

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = pczoo.datasets.toy_bars(1000, random_state=0)
GROUPS = np.arange(1000) % 2


def small_search(**settings):
    model = quiet(max_epochs=3)
    return pczoo.search(
        model, X[:500], Y[:500], label_weights=[100, 0.01], cv=2, method="laplace", **settings
    )


@pytest.mark.slow
def test_the_search_finds_the_needle_and_shows_its_price():
    result = small_search(n_restarts=2)
    by_weight = result.table.groupby("label_weight")[["word_nll", "label_nll"]].mean()
    assert len(result.table) == 4
    assert len(result.splits) == 8
    assert by_weight.loc[100, "label_nll"] < 0.1 < 0.4 < by_weight.loc[0.01, "label_nll"]
    assert result.best_model.label_weight_ == 100
    assert result.best_model.score(X[500:], Y[500:]) == 1
    best_starts = set(result.splits.query("label_weight == 100")["start"])
    assert best_starts == {"contrast"}  # which owes nothing to the path, so that is not repeated
    assert set(result.best_model.history_["start"]) == {"lda", "contrast"}
    np.testing.assert_allclose(result.plot().lines[0].get_xydata(), by_weight)
    best = result.table.iloc[0]
    drawn = pczoo.plots.topic_quality(result.table).lines[0].get_xydata()
    np.testing.assert_allclose(drawn, [[best["coherence"], best["exclusivity"]]])


@pytest.mark.slow
def test_a_path_goes_on_from_the_last_topics_and_remembers_which_were_planted():
    model = quiet(max_epochs=3, init="lda")
    found = pczoo.search(model, X[:500], Y[:500], label_weights=[1, 2], cv=2, method="laplace")
    assert found.splits["start"].tolist() == ["lda", "warm"] * 2

    training, model = Training.of(X[:500], Y[:500], None, None, Bernoulli()), quiet(max_epochs=3)
    first = model.set_params(label_weight=100)._fit(training, Memo())
    problem = model._problem(training, Memo()).going_on_from(first.warm)
    topics = starting_topics(problem, "warm", None)
    assert first.planted.any()
    np.testing.assert_array_equal(topics.planted, first.planted)
    np.testing.assert_allclose(topics.topic_word, first.fit.topic_word, atol=1e-6)


@pytest.mark.slow
def test_groups_stay_apart():
    y = np.where(np.arange(1000) % 10 == 9, np.nan, Y ^ GROUPS)  # each group has the opposite rule
    result = pczoo.search(
        quiet(max_epochs=1),
        X,
        y,
        label_weights=[100],
        cv=LeaveOneGroupOut(),
        groups=GROUPS,
        method="laplace",
    )
    assert result.splits["auc"].max() < 0.05


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (pczoo.LDA, {"label_weights": [1]}, "no label weight"),
        (pczoo.PCSLDA, {"score": "label_nll_train_mode"}, "score must be"),
        (pczoo.PCSLDA, {"n_topics": [4, 0]}, "n_topics must be"),
        (pczoo.PCSLDA, {"n_topics": [4, 2.5]}, "n_topics must be"),
        (pczoo.PCSLDA, {"n_topics": [4, 5000]}, "limit of 2,000"),
        (pczoo.PCSLDA, {"n_topics": []}, "empty"),
        (pczoo.PCSLDA, {"label_weights": [1, -1]}, "label_weights"),
        (pczoo.PCSLDA, {"cv": 1}, "cv"),
        (pczoo.PCSLDA, {"groups": GROUPS}, "only 2 groups"),
        (pczoo.PCSLDA, {"groups": GROUPS[:9]}, "one value for each"),
    ],
)
def test_mistakes_are_refused_before_any_fit(kind, settings, message, monkeypatch):
    monkeypatch.setattr(
        "pczoo.estimator.model.solve", lambda problem: pytest.fail("training began")
    )
    with pytest.raises(ValueError, match=message):
        pczoo.search(kind(), X, Y, **settings)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_serial_result():
    from distributed import Client, LocalCluster

    def work(n_jobs):
        settings = {"n_topics": 4, "max_epochs": 3, "random_state": 0, "verbose": False}
        names = ["LDA", "PC-sLDA"]
        zoo = pczoo.fit_zoo(X[:500], Y[:500], models=names, n_jobs=n_jobs, **settings)
        found = small_search(n_restarts=2, n_jobs=n_jobs)
        return found.table.drop(columns="fit_seconds"), [found.best_model, *zoo.values()]

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **settings
        ) as cluster,
        Client(cluster) as client,
        parallel_config("dask"),
    ):
        table, models = work(2)
        assert any(
            client.run(lambda: "pczoo.workflows.searching" in __import__("sys").modules).values()
        )
    serial_table, serial_models = work(None)
    pd.testing.assert_frame_equal(table, serial_table)
    for model, serial in zip(models, serial_models, strict=True):
        np.testing.assert_array_equal(model.components_, serial.components_)
        np.testing.assert_array_equal(model.coef_, serial.coef_)
