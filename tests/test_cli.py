import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import quiet

import pczoo
from pczoo.cli import cache, main
from pczoo.cli.messages import spelled

ROOT = Path(__file__).parent.parent
TEXT = "reviews.csv --text body --label liked --topics 4 --quiet"


@pytest.fixture(autouse=True)
def _in_a_folder(reviews, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews.to_csv("reviews.csv", index=False)


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=True)


def test_help_loads_nothing_heavy():
    done = python("-X", "importtime", "-m", "pczoo", "compare", "--help")
    assert "--split-column" in done.stdout
    assert done.stdout.isascii()
    assert not any(name in done.stderr for name in ("jax", "pandas", "sklearn", "numpy"))


@pytest.mark.slow
def test_compare_writes_scores_and_a_report(capsys):
    assert main(f"compare {TEXT} --models pcslda tfidf --test-size 0.3 --out results".split()) == 0
    scores = pd.read_csv("results/scores.csv")
    assert (
        list(scores.iloc[:, 0])
        == list(scores["model"])
        == ["PC-sLDA", "Linear (TF-IDF)", "Base rate"]
    )
    assert scores["auc"][:2].min() > 0.95
    assert "superb" in Path("results/report.html").read_text()
    printed = capsys.readouterr()
    assert "Training: Corpus of" in printed.err
    assert "Training: Corpus of" not in printed.out


@pytest.mark.slow
def test_predict_in_a_new_process_equals_the_model_in_memory(reviews):
    assert main(f"fit {TEXT} --out model.pczoo".split()) == 0
    new = reviews.iloc[::-1].drop(columns="liked").reset_index(drop=True)
    new.loc[0], new.loc[1, "id"] = ["=1+1", "unheard words"], "-5"
    new.to_csv("new.csv", sep=";", index=False)
    printed = python("-m", "pczoo", "predict", "model.pczoo", "new.csv").stdout
    found = pd.read_csv(io.StringIO(printed), dtype={"id": str})

    model = quiet().fit(pczoo.read_texts("reviews.csv", "body", "liked", min_docs=2))
    corpus = pczoo.read_texts(new, "body").with_vocabulary(model.vocabulary_)
    assert list(found["id"]) == ["'=1+1", *new["id"][1:]]
    assert found.loc[:1, ["known_tokens", "unknown_tokens"]].to_numpy().tolist() == [
        [0, 2],
        [15, 0],
    ]
    assert found["probability[yes]"][0] == pytest.approx(
        (reviews["liked"] == "yes").mean(), abs=1e-3
    )
    assert list(found["prediction"]) == list(model.predict(corpus))
    np.testing.assert_allclose(
        found["probability[yes]"], model.predict_proba(corpus)[:, 1], rtol=1e-9
    )


@pytest.mark.slow
def test_events_and_wide_tables_predict_alike(reviews):
    events = reviews.assign(code=reviews["body"].str.split()).explode("code")[["id", "code"]]
    events.to_csv("events.csv", index=False)
    wide = pd.crosstab(events["id"].to_numpy(), events["code"].to_numpy()).rename_axis("id")
    wide.assign(liked=reviews["liked"].to_numpy()).to_csv("wide.csv")
    wide.iloc[:, ::-1].to_csv("reordered.csv")
    common = "--label liked --topics 4 --quiet"
    assert main(f"fit events.csv --outcomes reviews.csv {common} --out a".split()) == 0
    assert main(f"fit wide.csv {common} --out b".split()) == 0
    assert main(["predict", "a", "events.csv", "--shares", "--out", "a.csv"]) == 0
    assert main(["predict", "b", "reordered.csv", "--shares", "--out", "b.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"))
    assert list(pd.read_csv("a.csv")["prediction"]) == list(reviews["liked"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv --text body --out m", "missing.csv: No such file"),
        ("fit reviews.csv --text text --label liked --out m", "no column 'text'"),
        ("fit reviews.csv --label liked --out m", "name that column as the text"),
        ("fit reviews.csv --text body --out m", "--label"),
        (f"fit {TEXT} --out reviews.csv", "one of the inputs"),
        (f"fit {TEXT} --out .", "is a folder"),
        (f"fit {TEXT} --topics 0 --out m", "--topics must be"),
        (f"fit {TEXT} --topics 9999 --out m", "limit of 2,000"),
        (f"fit {TEXT} --model lda --label-weight 3 --out m", "no --label-weight"),
        (f"fit {TEXT} --code id --out m", "--text and --code"),
        (f"fit {TEXT} --ngrams 0 --out m", "--ngrams must be"),
        (f"fit {TEXT} --min-docs 999 --out m", "Lower --min-docs"),
        (f"fit {TEXT} --covariates liked --out m", "both a label and a covariate"),
        (f"fit {TEXT} --task regression --out m", "needs numbers"),
        (f"compare {TEXT} --models svm --out r", "'PC-sLDA'"),
        (f"compare {TEXT} --test-size 20 --out r", "between 0 and 1"),
        (f"compare {TEXT} --out reviews.csv", "reviews.csv"),
        ("predict reviews.csv reviews.csv", "not a pczoo model"),
    ],
)
def test_a_mistake_gets_one_message_before_any_fit(command, message, capsys, monkeypatch):
    monkeypatch.setattr(
        "pczoo.estimator.model.solve", lambda problem: pytest.fail("training began")
    )
    assert main(command.split()) == 1
    printed = capsys.readouterr()
    assert message in printed.err.splitlines()[-1]
    assert not printed.out


def test_an_interrupted_fit_leaves_the_earlier_model(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("model").write_bytes(b"earlier")
    monkeypatch.setattr("pczoo.estimator.model.solve", interrupt)
    assert main(f"fit {TEXT} --out model".split()) == 130
    assert Path("model").read_bytes() == b"earlier"


@pytest.mark.slow
def test_word_rules_covariates_and_groups_reach_the_model_and_come_back(
    reviews, capsys, monkeypatch
):
    table = reviews.assign(
        id="猫" + reviews["id"],
        age=np.arange(160),
        site=["x", "y"] * 80,
        author=np.arange(160) // 4,
    )
    table.to_csv("reviews.csv", index=False)
    Path("stop.txt").write_text("PLOT\nActor\n")
    options = "--ngrams 2 --stop-words stop.txt --covariates age site --group author"
    assert main(f"fit {TEXT} {options} --out m".split()) == 0
    printed, model = capsys.readouterr().out, pczoo.load("m")
    assert "held out  auc" in printed
    assert "superb" in printed
    assert "engine wheel" in model.vocabulary_
    assert "plot" not in model.vocabulary_
    assert list(model.covariate_coef_) == ["age", "site[x]", "site[y]"]

    assert main(["topics", "m", "reviews.csv", "--label", "liked", "--out", "t.html"]) == 1
    assert "--new-documents" in capsys.readouterr().err
    assert main(["topics", "m", "--out", "t.html"]) == 0
    assert "superb" in Path("t.html").read_text()

    windows = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", windows)
    assert main(["predict", "m", "reviews.csv"]) == 0
    written = windows.buffer.getvalue()
    assert written.count(b"\r") == written.count(b"\r\n") == 161
    found = pd.read_csv(io.BytesIO(written))
    expected = model.predict_proba(pczoo.read_texts(table, "body"), covariates=table)
    assert list(found["id"]) == list(table["id"])
    np.testing.assert_allclose(found["probability[yes]"], expected[:, 1], rtol=1e-9)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("pass task='regression' or decimal=','.", "pass --task regression or --decimal ','."),
        ("no column 'n_topics'. Raise n_topics.", "no column 'n_topics'. Raise --topics."),
        ("it isn't with id=, or labels_as_typed=True", "it isn't with --id, or --labels-as-typed"),
    ],
)
def test_messages_name_options_as_the_command_does(message, expected):
    assert spelled(message) == expected


def test_the_cache_is_private(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(os, "environ", {})
    cache.keep_compilations()
    assert (tmp_path / "pczoo").stat().st_mode & 0o777 == 0o700
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "pczoo")
    os.environ.clear()
    (tmp_path / "pczoo").chmod(0o777)
    cache.keep_compilations()
    assert not os.environ
