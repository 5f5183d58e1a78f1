"""The verdict says what the intervals show, and no more. So does a comparison over folds."""

import numpy as np
import pandas as pd
import pytest
from reference import planted
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import pczoo
from pczoo.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = {"method": [], "integrated": False}
FEW = {"models": ["LDA", "PC-sLDA", "Linear (TF-IDF)"], "n_topics": 4, "verbose": False}


def test_on_the_toy_bars_it_names_a_model_and_whom_to_distrust(comparison):
    verdict = comparison.verdict()
    assert verdict.recommended in ("PC-sLDA", "PC-linear")
    assert verdict.distrusted == ("Power-sLDA",)
    assert str(verdict).startswith(f"Use {verdict.recommended}.")
    assert "LDA" not in verdict.best


def test_on_shuffled_labels_it_recommends_nothing(toy, toy_test):
    recommended = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        models = pczoo.fit_zoo(toy[0], rng.permutation(toy[1]), random_state=seed, **FEW)
        result = pczoo.compare(models, toy_test[0], rng.permutation(toy_test[1]), **QUICK)
        recommended.append(result.verdict().recommended)
    assert recommended.count(None) >= 9


@pytest.mark.parametrize("linear_wins", [False, True])
def test_it_tells_a_tie_from_a_linear_models_win(linear_wins):
    rng, (_, X, shares) = np.random.default_rng(0), planted(1500)
    y = rng.random(1500) < expit(5 * shares[:, 0] - 1 + linear_wins * (X[:, 4] - X[:, 5]))
    models = pczoo.fit_zoo(
        X[:1000], y[:1000], random_state=0, **FEW | {"models": FEW["models"][::2]}
    )
    verdict = pczoo.compare(models, X[1000:], y[1000:], **QUICK).verdict()
    assert verdict.recommended == "LDA"
    assert set(verdict.best) == set(models) - ({"LDA"} if linear_wins else set())
    assert ("If only the prediction matters" in str(verdict)) == linear_wins


def test_the_auc_beats_chance_exactly_when_its_own_interval_says_so():
    _, X, shares = planted(400)
    y = np.random.default_rng(0).random(400) < expit(4 * shares[:, 0] - 1)
    model = pczoo.LinearBaseline().fit(X[:300], y[:300])
    result = pczoo.compare({"linear": model}, X[300:], y[300:], **QUICK)
    gap = result.evidence.difference("auc", "linear", result.evidence.reference)
    own = result.intervals.loc[("auc", "linear")]
    assert (gap.low, gap.high) == pytest.approx((own["low"] - 0.5, own["high"] - 0.5))


def test_one_rare_class_withholds_only_its_own_intervals():
    _, X, shares = planted(900)
    y = np.where(np.arange(900) % 90 == 0, 3, shares[:, :3].argmax(axis=1))
    result = pczoo.compare({"": pczoo.LinearBaseline().fit(X[:500], y[:500])}, X[500:], y[500:])
    withheld = result.intervals.xs("", level="model")["low"].isna()
    assert set(withheld.index[withheld]) == {"auc", "auc[3]", "f1"}
    assert result.intervals.loc[("label_nll", "Base rate"), ["low", "high"]].notna().all()


@pytest.mark.parametrize("effect", [0, 1])
def test_folds_keep_people_whole_and_pool_their_predictions(effect):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(24), 20)
    own = rng.gamma(2, size=(24, 16)) * (
        1 + effect * np.outer(np.arange(24) % 2, [3] * 4 + [0] * 12)
    )
    X, y = rng.multinomial(60, (own / own.sum(axis=1, keepdims=True))[who]), who % 2
    result = pczoo.cross_compare(X, y, groups=who, cv=4, random_state=0, **FEW, **QUICK)
    for name, chances in result.predictions.items():
        assert result.table.at[name, "auc"] == pytest.approx(roc_auc_score(y, chances))
        for score in "label_nll", "label_nll_recalibrated":
            assert result.table.at[name, score] == pytest.approx(log_loss(y, chances))
    assert (result.intervals.loc["auc"].loc[FEW["models"][1:], "low"] > 0.5).tolist() == [
        effect
    ] * 2
    assert (result.verdict().recommended is None) == (not effect)


def test_the_command_pools_folds_when_a_split_would_be_too_small(reviews, tmp_path, capsys):
    reviews[:60].to_csv(tmp_path / "few.csv", index=False)
    options = "--text body --label liked --topics 4 --models LDA tfidf --out"
    assert main(["compare", str(tmp_path / "few.csv"), *options.split(), str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert "folds are pooled" in printed.err
    assert printed.out.startswith("Use ")
    assert "Scored on 60 documents" in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "scores.csv")["model"].iloc[-1] == "Base rate"
