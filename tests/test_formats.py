"""The files of each field: cells, microbes, surveys and web text. Each remedy is followed."""

import gzip
import re
import sys
import zipfile
from functools import partial

import anndata
import biom
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite
from scipy.sparse import csc_array, csr_array, csr_matrix

import pczoo
from pczoo.cli import cache, main
from pczoo.data.groups import find_groups

COUNTS = np.random.default_rng(0).poisson(2, (6, 4))
CELLS, GENES = [f"cell{j}" for j in range(6)], ["G1", "G2", "G3", "G4"]
KINDS = ["Gene Expression"] * 3 + ["Antibody Capture"]
pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")


def remedy_of(call):
    """The argument that a refusal tells the user to pass."""
    with pytest.raises(ValueError, match=r"[Pp]ass") as caught:
        call()
    return dict([re.search(r"(\w+)='([^']*)'", str(caught.value)).groups()])


def written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.fixture
def cells():
    plain = partial(pd.Index, dtype=object)  # some releases of anndata cannot write pandas's text
    obs = pd.DataFrame(
        {"drug": pd.Categorical(plain(["a", "b"] * 3), plain(["a", "b"])), "age": range(6)},
        plain(CELLS),
    )
    var = pd.DataFrame(
        {"gene_symbols": list("ABCD")}, plain(["G1", "G2", "G2", "G4"]), dtype=object
    )
    return anndata.AnnData(np.log1p(COUNTS), obs, var, layers={"counts": csr_matrix(COUNTS)})


@pytest.mark.parametrize("in_memory", [True, False])
def test_anndata_gives_its_counts_layer_and_its_columns(cells, in_memory, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    source = cells if in_memory else tmp_path / "cells.h5ad"
    remedy = remedy_of(lambda: pczoo.read_counts(source))
    corpus = pczoo.read_counts(source, "drug", covariates="age", **remedy)
    assert (corpus.counts.toarray() == COUNTS).all()
    assert (list(corpus.ids), list(corpus.vocabulary)) == (CELLS, ["G1", "G2", "G2-1", "G4"])
    assert corpus.descriptions["G2-1"] == "C"
    assert (corpus.labels["drug"].tolist(), corpus.covariates["age"].sum()) == (["a", "b"] * 3, 15)


@pytest.mark.parametrize("form", ["h5", "folder"])
def test_ten_x_files_say_when_antibodies_are_mixed_in(form, tmp_path):
    matrix, path = csc_array(COUNTS.T), tmp_path / "cells.h5"
    with h5py.File(path, "w") as file:
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        parts |= {"barcodes": CELLS, "features/id": GENES, "features/feature_type": KINDS}
        for name, values in (parts | {"features/name": list("abcd")}).items():
            file[f"matrix/{name}"] = values
    with gzip.open(tmp_path / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, matrix)
    written(tmp_path, "barcodes.tsv", "\n".join(CELLS))
    written(
        tmp_path, "features.tsv", "\n".join(map("\t".join, zip(GENES, "abcd", KINDS, strict=True)))
    )
    corpus = pczoo.read_counts(source := path if form == "h5" else tmp_path)
    assert (corpus.counts.toarray() == COUNTS).all()
    assert (list(corpus.ids), corpus.descriptions["G2"]) == (CELLS, "b")
    assert "ignore='Antibody Capture'" in repr(corpus)
    assert list(pczoo.read_counts(source, ignore="Antibody Capture").vocabulary) == GENES[:3]


@pytest.mark.parametrize("name", ["table.biom", "table.qza"])
def test_microbes_are_joined_to_their_metadata_and_named(name, tmp_path):
    with h5py.File(tmp_path / "table.biom", "w") as file:
        biom.Table(COUNTS.T, GENES, CELLS).to_hdf5(file, "a test")
    with zipfile.ZipFile(tmp_path / "table.qza", "w") as archive:
        archive.write(tmp_path / "table.biom", "uuid/data/feature-table.biom")
    with zipfile.ZipFile(tmp_path / "taxa.qza", "w") as archive:
        archive.writestr(
            "uuid/data/taxonomy.tsv", "Feature ID\tTaxon\nG1\tk__A; f__Eff; g__Gee; s__\n"
        )
    rows = [
        f"{cell}\t{'yes' if j % 2 else 'no'}\t{30 + j}" for j, cell in enumerate([*CELLS, "lost"])
    ]
    metadata = "\n".join(["sample-id\tsick\tage", "#q2:types\tcategorical\tnumeric", *rows])
    how = {
        "outcomes": written(tmp_path, "metadata.tsv", metadata),
        "descriptions": tmp_path / "taxa.qza",
    }
    corpus = pczoo.read_counts(tmp_path / name, "sick", covariates="age", **how)
    assert (corpus.counts.toarray() == COUNTS).all()
    assert (set(corpus.labels["sick"]), corpus.covariates["age"].max()) == ({"yes", "no"}, 35)
    assert corpus.descriptions == {"G1": "Eff Gee"}
    with pytest.raises(ValueError, match="descriptions="):
        pczoo.read_counts(tmp_path / "taxa.qza")


def test_a_missing_library_names_the_extra_and_a_binary_file_no_encoding(tmp_path, monkeypatch):
    (tmp_path / "cells.rds").write_bytes(b"\x8b\x00\x00\x00\x00\xff" * 9)
    with pytest.raises(ValueError, match="is no text"):
        pczoo.read_counts(tmp_path / "cells.rds")
    with pytest.raises(ValueError, match="Cannot read"):
        pczoo.read_counts(written(tmp_path, "cut.h5ad", "half"))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"\[formats\]"):
        pczoo.read_counts(tmp_path / "cut.h5ad")


RANKS = "clade S1 S2\nk__A 10 20\nk__A|p__B 6 5\nk__A|p__C 4 15\n"


@pytest.mark.parametrize(
    ("text", "ignore", "expected"),
    [
        (
            "Geneid Chr Start End Strand Length S1 S2\na 1 110 190 + 81 5 0\nb X 520 532 - 13 2 9",
            None,
            {"a": 5, "b": 2},
        ),
        ("gene S1 S2\na 5 0\nb 2 9\n__no_feature 40 70\nN_unmapped 3 3", None, {"a": 5, "b": 2}),
        ("gene S1 S2\na 5 0\nb 2 9\n__no_feature 40 70", "__no_feature", {"a": 5, "b": 2}),
        ("gene S1 S2\na 5 0\na 2 9\nb 1 1", None, {"a": 5, "a-1": 2, "b": 1}),
        ("gene S1 S2\na 5 0\n 2 9\nb 1 1\n 3 0", None, {"a": 5, "row 3": 2, "b": 1, "row 5": 3}),
        (RANKS, None, {"k__A|p__B": 6, "k__A|p__C": 4}),
        (RANKS, "k__A", {"k__A|p__B": 6, "k__A|p__C": 4}),
        (
            RANKS + "k__A|p__C|c__D 1 15",
            None,
            {"k__A|p__B": 6, "k__A|p__C|unclassified": 3, "k__A|p__C|c__D": 1},
        ),
        (
            "Type Context S1 S2\nC>A ACA 1 2\nC>A ACC 3 0\nC>G ACA 0 2\nC>G ACC 4 4",
            None,
            {"C>A ACA": 1, "C>A ACC": 3, "C>G ACA": 0, "C>G ACC": 4},
        ),
    ],
)
def test_a_table_on_its_side_counts_each_read_once(text, ignore, expected, tmp_path):
    corpus = pczoo.read_counts(written(tmp_path, "t.tsv", text.replace(" ", "\t")), ignore=ignore)
    assert list(corpus.ids) == ["S1", "S2"]
    assert dict(zip(corpus.vocabulary, corpus.counts.toarray()[0], strict=True)) == expected


def test_what_may_be_no_word_is_refused_or_reported():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.poisson(0.5, (50, 12))).add_prefix("code")
    assert "ignore=" not in repr(pczoo.read_counts(table))
    follow_up = rng.exponential(300, 50).round()
    with pytest.raises(ValueError, match="'days'"):
        pczoo.read_counts(table.assign(days=follow_up))
    notes = repr(pczoo.read_counts(table.assign(fu=follow_up, died=rng.integers(2, size=50))))
    assert re.search(r"'fu' is 9\d% of all", notes)
    assert "outcomes: 'died'" in notes


@pytest.mark.parametrize(
    "headers",
    [
        'Q1,Q2\nYour remarks,Come again?\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n',
        "Q1,Q2\nOpen-Ended Response,Response\n",
    ],
)
def test_a_survey_tools_further_headings_are_no_documents(headers, tmp_path):
    corpus = pczoo.read_texts(
        written(tmp_path, "s.csv", headers + "fine,up\nslow,down\n"), "Q1", "Q2"
    )
    assert corpus.labels["Q2"].tolist() == ["up", "down"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('Tea &amp; cake wasn&#39;t <a href="x.html">hot</a>.<br/>', "tea cake wasn't hot"),
        ("tea https://example.org/Ab3?x=1 www.example.org cake", "tea cake"),
        ("3 < x and y > 2", "3 x y 2"),
        ("ฉันทำงานที่สำนักงาน", "ฉัน ทำงาน ที่ สำนักงาน"),
        ("Cola™ 10² ＴＥＡ", "cola 10 2 tea"),
        ("🇵🇪 🤷\u200d♀️", "🇵🇪 🤷\u200d♀"),
        ("tea\u200bcake soft\xadware", "tea cake software"),
    ],
)
def test_text_from_the_web(text, words):
    corpus = pczoo.read_texts(pd.DataFrame({"text": [text]}), "text")
    assert set(corpus.vocabulary) == set(words.split())


def test_a_repost_stays_with_its_post():
    posts = pd.DataFrame(
        {"text": ["fine tea", "RT @ann: fine tea", "dry cake", "RT @bo: dry cake"]}
    )
    assert find_groups(pczoo.read_texts(posts, "text").counts).tolist() == [0, 0, 1, 1]


def test_a_stop_list_that_does_not_fit_names_one_that_does():
    table = pd.DataFrame({"text": ["La sopa de la casa no es buena, y el pan del día es duro"] * 5})
    with pytest.warns(UserWarning, match="stop_words='es'"):
        pczoo.read_texts(table, "text")
    words = set(pczoo.read_texts(table, "text", stop_words="es").vocabulary)
    assert {"no", "buena", "sopa"} <= words
    assert words.isdisjoint(["la", "de", "el"])


def test_sizes_that_cannot_be_right_are_refused():
    with pytest.raises(ValueError, match="a row for each id"):
        pczoo.Corpus(csr_array(COUNTS.T), GENES, CELLS)
    frame = pd.DataFrame({"ward": pd.Categorical(np.arange(150_000) % 1000)})
    with pytest.raises(ValueError, match="Documents × coded covariates"):
        pczoo.LinearBaseline().fit(np.ones((150_000, 1)), np.arange(150_000) % 2, covariates=frame)


@pytest.mark.slow
def test_the_command_keeps_the_decimal_mark_and_the_order_of_levels(tmp_path, capsys):
    rows = [f"{['lo', 'mid', 'hi'][j % 3]};{j % 3},{j % 4}00;{j % 5},500" for j in range(60)]
    table = written(tmp_path, "t.csv", "\n".join(["grade;a;b", *rows]))
    options = "--label grade --task ordinal --levels lo mid hi --decimal , --topics 2 --model LDA"
    assert main(["fit", str(table), *options.split(), "--out", str(tmp_path / "m")]) == 0
    assert list(pczoo.load(tmp_path / "m").levels_) == ["lo", "mid", "hi"]
    assert (
        main(["predict", str(tmp_path / "m"), str(written(tmp_path, "n.csv", "a;b\n1,500;2,250"))])
        == 0
    )
    assert ",3.75," in capsys.readouterr().out


def test_the_commands_cache_is_bounded_without_jaxs_own_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.setattr(cache, "MAX_BYTES", 25)
    (tmp_path / "pczoo").mkdir(mode=0o700)
    for name in "abc":
        written(tmp_path / "pczoo", name, "0123456789")
    cache.keep_compilations()
    assert len(list((tmp_path / "pczoo").iterdir())) == 2
    assert "JAX_COMPILATION_CACHE_MAX_SIZE" not in cache.os.environ
