import json
import pickle
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import reference
import variants
from reference import quiet

import pczoo
from pczoo.models import Hyper

FORMAT_1 = Path(__file__).parent / "data" / "format_1"
VERSION_1 = FORMAT_1 / "reviews.pczoo"
ANSWERS = json.loads((FORMAT_1 / "answers.json").read_text())
"""What the release that wrote these files gave for them."""
FORMAT_2 = FORMAT_1.with_name("format_2")
ANSWERS_2 = json.loads((FORMAT_2 / "answers.json").read_text())
TOPICS, X, SHARES = reference.planted(40)


def plain(value):
    if isinstance(value, Hyper):
        leaves, structure = jax.tree.flatten(value)
        return leaves, str(structure)
    return value.to_dict() if isinstance(value, pd.DataFrame) else value


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (None, "classification"),
        (SHARES[:, 0] > 0.2, "classification"),
        (pd.Series(np.array(["é", "b", "c", None])[SHARES.argmax(1)]), "classification"),
        (np.array(["x", "y"], dtype=object)[np.arange(40) % 2], "classification"),
        (pd.DataFrame(SHARES[:, :2] > 0.2, columns=["a", "b"]), "classification"),
        (1e6 * SHARES[:, :2], "regression"),
        (np.arange(40) % 4, "ordinal"),
        (np.arange(40) % 7, "count"),
        (np.column_stack([1 + np.arange(40), np.arange(40) % 5 > 0]), "survival"),
    ],
)
@pytest.mark.slow
def test_a_model_comes_back_whole(y, task, tmp_path):
    counts = pd.DataFrame(X, columns=list("abcdefghijklmnop"))
    model = quiet(pczoo.LDA, init=TOPICS, max_epochs=0, task=task).fit(counts, y)
    model.save(tmp_path / "model")
    loaded = pczoo.load(tmp_path / "model")
    assert type(loaded) is pczoo.LDA
    assert vars(loaded).keys() == vars(model).keys()
    for name in vars(model).keys() - {"fit_", "record_", "schema_", "seen_", "init"}:
        np.testing.assert_equal(*(plain(getattr(each, name)) for each in (loaded, model)))
    pd.testing.assert_frame_equal(pczoo.topic_table(loaded), pczoo.topic_table(model))
    if y is not None:
        np.testing.assert_array_equal(loaded.predict(counts), model.predict(counts))
        np.testing.assert_array_equal(loaded.embed(counts, y), model.embed(counts, y))


def test_version_1_opens():
    model = pczoo.load(VERSION_1)
    new = pd.DataFrame({"body": ["a superb, lovely plot", "the dull, awful road"]})
    corpus = pczoo.read_texts(new, "body").with_vocabulary(model.vocabulary_)
    assert list(model.predict(corpus)) == ["yes", "no"]
    assert {"not", "system"} <= set(model.reader_settings_["stop_words"])
    assert (type(model), model.n_topics, model.head_.coding.names) == (pczoo.PCSLDA, 4, ("liked",))
    assert model.history_["objective"].notna().any()
    with np.load(VERSION_1) as arrays:
        np.testing.assert_array_equal(model.components_, arrays["components"])
        np.testing.assert_array_equal(model.coef_, arrays["coef"])


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - {"counts", "text"}))
def test_format_1_predicts_as_it_did_and_can_be_saved_again(name, tmp_path):
    pczoo.load(FORMAT_1 / f"{name}.pczoo").save(tmp_path / "again")
    counts, then = np.array(ANSWERS["counts"]), ANSWERS[name]
    for model in pczoo.load(FORMAT_1 / f"{name}.pczoo"), pczoo.load(tmp_path / "again"):
        now = {"transform": model.transform(counts), "coef": model.coef_.tolist()}
        now["words"] = model.heldout_likelihood(counts, "laplace").log_prob
        if "y" in then:
            table = pczoo.compare({"": model}, counts, then["y"], method=[], integrated=False).table
            now |= {"embed": model.embed(counts, then["y"]), "label_nll": table["label_nll"].item()}
            assert np.ravel(model.predict(counts)).tolist() == pytest.approx(
                np.ravel(then["predict"]).tolist(), abs=1e-4
            )
        if "predict_proba" in then:
            now["predict_proba"] = model.predict_proba(counts)
        for answer, values in now.items():
            np.testing.assert_allclose(values, then[answer], atol=1e-4, err_msg=answer)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(ANSWERS_2.keys() - {"counts", "covariates", "text"}))
def test_format_2_answers_as_it_did_and_can_be_saved_again(name, tmp_path):
    code = {
        "cls": getattr(variants, name, None),
        "head": variants.Poisson() if name == "poisson" else None,
    }
    pczoo.load(FORMAT_2 / f"{name}.pczoo", **code).save(tmp_path / "again")
    counts, then = np.array(ANSWERS_2["counts"]), ANSWERS_2[name]
    for path in FORMAT_2 / f"{name}.pczoo", tmp_path / "again":
        model = pczoo.load(path, **code)
        given = {
            "covariates": pd.DataFrame(ANSWERS_2["covariates"])
            if name in ("binary", "regression")
            else None
        }
        now = {"transform": model.transform(counts, **given), "components": model.components_}
        now["words"] = model.heldout_likelihood(counts, "laplace").log_prob
        if "y" in then:
            result = pczoo.compare(
                {"": model}, counts, then["y"], method=[], integrated=False, **given
            )
            now["label_log_prob"] = result.pointwise("labels")[""]
            now["base_rate"] = result.base_rate["label_nll"]
            assert model.predict(counts, **given).tolist() == pytest.approx(
                then["predict"], abs=1e-4
            )
        if "embed" in then:
            now["embed"] = model.embed(counts, then["y"], **given)
        if "coef" in then:
            now |= {"coef": model.coef_, "intercept": model.intercept_}
        if "predict_proba" in then:
            order = [list(model.classes_).index(each) for each in then["classes"]]
            now["predict_proba"] = model.predict_proba(counts, **given)[:, order]
        if "predict_survival" in then:
            now["predict_survival"] = model.predict_survival(counts, [0, 1, 5, 30])
        for answer, values in now.items():
            np.testing.assert_allclose(values, then[answer], atol=1e-4, err_msg=answer)


def test_format_2_reads_text_as_it_did():
    model, then = pczoo.load(FORMAT_2 / "text.pczoo"), ANSWERS_2["text"]
    corpus = pczoo.read_texts(pd.DataFrame({"body": then["body"]}), "body")
    np.testing.assert_allclose(model.predict_proba(corpus), then["predict_proba"], atol=1e-4)


def test_format_1_reads_text_as_it_did():
    model, then = pczoo.load(FORMAT_1 / "text.pczoo"), ANSWERS["text"]
    corpus = pczoo.read_texts(pd.DataFrame({"body": then["body"]}), "body")
    found = model.predict_proba(corpus.with_vocabulary(model.vocabulary_))
    np.testing.assert_allclose(found, then["predict_proba"], atol=1e-4)
    assert "didn" in model.vocabulary_
    assert "didn" not in corpus.vocabulary


def test_the_file_holds_nothing_about_any_document(reviews, tmp_path):
    corpus = pczoo.read_texts(reviews.assign(id="secret" + reviews["id"]), "body", "liked")
    quiet(max_epochs=0).fit(corpus).save(tmp_path / "model")
    assert b"secret" not in (tmp_path / "model").read_bytes()
    with np.load(tmp_path / "model", allow_pickle=False) as arrays:
        assert all(len(corpus) not in array.shape for array in arrays.values())


def rewritten(path, header=None, **changes):
    with np.load(VERSION_1) as archive:
        arrays = dict(archive)
    text = json.dumps(json.loads(arrays["header"].tobytes()) | (header or {})).encode()
    with path.open("wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(text, np.uint8)} | changes)
    return path


def test_foreign_damaged_and_newer_files_are_value_errors(tmp_path):
    path, good = tmp_path / "model", VERSION_1.read_bytes()
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        pczoo.load(rewritten(path, {"version": 99}))
    for changes in (
        {"header": {"format": "other"}},
        {"coef": np.ones((1, 9))},
        {"components": np.full((4, 12), np.nan)},
        {"classes": np.array([print], dtype=object)},
    ):
        with pytest.raises(ValueError, match="damaged, or is not a pczoo model"):
            pczoo.load(rewritten(path, **changes))
    for content in b"", b"id,text\n", pickle.dumps({}), good[:-40], good[:300] + b"?" + good[301:]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is not a pczoo model"):
            pczoo.load(path)


def test_an_interrupted_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupted(file, **_):
        file.write(b"half")
        raise KeyboardInterrupt

    path, model = tmp_path / "model", pczoo.load(VERSION_1)
    path.write_bytes(b"earlier")
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]
