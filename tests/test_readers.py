import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.sparse import csr_array

import pczoo
from pczoo.data.readers import delimited, grid

CLEAN = 'id,body,liked\n007,"Great, great film",yes\n7,"dull\nfilm",no\n8,café,\n'


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def assert_clean(corpus):
    assert list(corpus.ids) == ["007", "7", "8"]
    assert list(corpus.vocabulary) == ["café", "dull", "film", "great"]
    assert corpus.counts.toarray().tolist() == [[0, 0, 1, 2], [0, 1, 1, 0], [1, 0, 0, 0]]
    assert corpus.labels["liked"].tolist() == ["yes", "no", None]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        'id;body;liked\n007;Great, great film;yes\n7;"dull\nfilm";no\n8;café;\n',
        "id\tbody\tliked\n007\tGreat, great film\tyes\n7\tdull film\tno\n8\tcafé\t\n",
        "Reviews, 2024\n\n" + CLEAN,
        '"Two-line\ntitle",,\n,,\n' + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("\n7", "\n\n,,\n \n7") + "\n\n",
        CLEAN.replace("\n8", "\nid,body,liked\n8"),
        CLEAN.replace("id,body,liked", " ID ,Body,LIKED "),
        CLEAN.replace("yes", "Yes ").replace(",no", ", NO").replace("café,", "cafe\u0301,N/A"),
        'id, body, liked,\n007, "Great, great film", yes,\n7, dull film, no,\n8, café,,\n',
    ],
)
def test_a_text_table_as_people_save_it(write, content):
    assert_clean(pczoo.read_texts(write(content), "body", "liked"))


def test_every_format(write, tmp_path):
    frame = pd.read_csv(write(CLEAN), dtype=str)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.set_index("id").to_parquet(tmp_path / "indexed.parquet")
    frame.to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    with pd.ExcelWriter(tmp_path / "a.XLSX", engine="openpyxl") as book:
        pd.DataFrame([["about", "this"]]).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    write(gzip.compress(CLEAN.encode()), "a.csv.gz")
    for source in frame, *tmp_path.iterdir():
        assert_clean(pczoo.read_texts(source, "body", "liked"))
    assert_clean(
        pczoo.read_texts(write(CLEAN.encode("utf-16")), "body", "liked", encoding="utf-16")
    )


def test_long_texts_and_long_ids_survive(write):
    assert pczoo.read_texts(write(f"body,x\n{'word ' * 50_000},1\n"), "body").counts.sum() == 50_000
    lines = (
        '{"id": 12345678901234567891, "body": "cat"}\n{"id": null, "body": null}\n{"body": "dog"}\n'
    )
    assert list(pczoo.read_texts(write(lines, "a.jsonl"), "body").ids) == [
        "12345678901234567891",
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows|No columns"),
        ("body,liked\n", "no rows"),
        ("body,liked\ngood,1\nbad,#DIV/0!\n", "row 3.*#DIV/0!"),
        ("text,liked\ngood,1\n", "no column 'body'.*'text', 'liked'"),
        ("body,liked,liked\ngood,1,0\n", "2 columns named 'liked'"),
        ("body,liked\ngood,1\nbad, very bad,0\n", "row 3.*quotes and delimiters"),
        ("body,liked\ngood\nfilm,1\n", "row 2 has 1 cells"),
        ('body,liked\n"good,1\nbad,0\n"fine",1\n', "quotes"),
        ("body,liked\ncafé,1\n".encode("cp1252"), "not utf-8.*encoding"),
        ("body;liked\ngood;1,234\n", "'1,234'.*decimal"),
    ],
)
def test_a_doubtful_table_is_refused_by_name(write, content, message):
    with pytest.raises(ValueError, match=message):
        pczoo.read_texts(write(content), "body", "liked")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "1.234,5", "−2", ""], [0.5, 1234.5, -2, None]),
        (["0.5", "1,234.5", "1e3", "NA"], [0.5, 1234.5, 1000, None]),
        (["1.0", "0", "-1"], [1, 0, -1]),
        (["TRUE", "no", "1"], [1, 0, 1]),
        (["0389", "389"], ["0389", "389"]),
        (["Mild", "mild ", "Mild", "None"], ["Mild", "Mild", "Mild", "None"]),
    ],
)
def test_labels_as_people_type_them(write, cells, expected):
    content = "body;y\n" + "".join(f"word;{cell}\n" for cell in cells)
    assert pczoo.read_texts(write(content), "body", "y").labels["y"].tolist() == expected


@pytest.mark.parametrize(
    "content",
    [
        "id,a,b,sick\np1,1.5,0,1\np2,2,1200,0\n",
        "id,a,b,Total,sick,remarks\np1,1.5,0,1.5,1,ok\np2,2,1200,1202,0,\nTotal,3.5,1200,1203.5,1,\n",
        ",a,b,sick\np1,1.5,,1\np2,2,1200,0\n",
        "Counts\nsample;a;b;Sick\np1;1,5;0;1\np2;2;1.200;0\n",
    ],
)
def test_a_wide_table(write, content):
    corpus = pczoo.read_counts(write(content), "sick")
    assert (list(corpus.ids), list(corpus.vocabulary)) == (["p1", "p2"], ["a", "b"])
    assert corpus.counts.toarray().tolist() == [[1.5, 0], [2, 1200]]


def test_a_doubtful_wide_table(write, monkeypatch):
    with pytest.raises(ValueError, match="row 3, column 'b': '-1' is not a count"):
        pczoo.read_counts(write("a,b\n1,2\n3,-1\n"))
    with pytest.raises(ValueError, match="not counts: 'place'"):
        pczoo.read_counts(write("place,a\n" + "".join(f"{n},1\n" for n in range(9))))
    monkeypatch.setattr(grid, "MAX_DENSE_CELLS", 1000)
    with pytest.raises(ValueError, match="limit of 1,000"):
        pczoo.read_counts(write(("1," * 200 + "1\n") * 10))


def test_events_are_joined_by_id_and_every_mismatch_is_told(write):
    events = write("Count,Code,Patient\n2,0389,02\n1,389,2\n1,0389,02\n1,NA,9\n,,9\n")
    outcomes = write("patient;died\n2;No\n02;yes\n5;no\n2;no\n", "outcomes.csv")
    codes = write("code,description\n0389,Septicemia\n", "codes.csv")
    corpus = pczoo.read_events(events, outcomes, "died", descriptions=codes)
    assert list(corpus.ids) == ["2", "02", "5", "9"]
    assert list(corpus.vocabulary) == ["0389", "389", "NA"]
    assert corpus.counts.toarray().tolist() == [[0, 1, 0], [3, 0, 0], [0, 0, 0], [0, 0, 1]]
    assert corpus.labels["died"].fillna("").tolist() == ["no", "yes", "no", ""]
    assert corpus.descriptions == {"0389": "Septicemia"}
    for told in "no code", "count once: '2'", "unlabelled: '9'", "empty: '5'":
        assert told in repr(corpus)

    with pytest.raises(ValueError, match="different outcomes: '2'"):
        pczoo.read_events(events, write("patient,died\n2,0\n2,1\n", "o.csv"), "died")
    with pytest.raises(ValueError, match="leading zeros"):
        pczoo.read_events(events, write("patient,died\n002,0\n", "o.csv"), "died")


def test_filters_say_what_they_dropped(write):
    corpus = pczoo.read_events(write("id,code\na,x\na,x\nb,x\nb,y\n"), min_docs=2, min_tokens=2)
    assert (list(corpus.ids), list(corpus.vocabulary)) == (["a"], ["x"])
    assert "1 words in fewer than 2 documents: 25.0%" in corpus.notes[-2]
    assert "1 documents of fewer than 2 tokens: 'b'" in corpus.notes[-1]


def test_the_folder_format(write, tmp_path):
    for split, rows in ("train", [[1, 0], [0, 2]]), ("test", [[3, 4]]):
        counts = csr_array(rows)
        parts = {name: getattr(counts, name) for name in ("data", "indices", "indptr", "shape")}
        np.savez(tmp_path / f"X_csr_{split}.npz", **parts)
        np.save(tmp_path / f"Y_{split}.npy", np.arange(len(rows))[:, None])
    write("\ufeffa b\r\nc\r\n\r\n", "X_colnames.txt")
    write("y", "Y_colnames.txt")
    train, test = pczoo.read_folder(tmp_path).split(column="split")
    assert (list(train.vocabulary), train.labels["y"].tolist()) == (["a b", "c"], [0, 1])
    assert test.counts.toarray().tolist() == [[3, 4]]
    np.save(tmp_path / "Y_test.npy", np.ones((2, 1)))
    with pytest.raises(ValueError, match="2 rows for 1 documents"):
        pczoo.read_folder(tmp_path)


def test_splits_keep_groups_apart_and_take_words_from_training_alone(reviews):
    table = reviews.assign(body=reviews["body"] + " only" + reviews["id"], year=np.arange(160) % 10)
    corpus = pczoo.read_texts(table, "body", "liked", keep="year")
    train, test = corpus.split(0.3, group="year")
    assert (len(train), len(test)) == (112, 48)
    assert not set(train.metadata["year"]) & set(test.metadata["year"])
    assert {word[4:] for word in test.vocabulary if word.startswith("only")} == set(train.ids)
    assert list(test.labels["liked"]) == list(table.set_index("id")["liked"][test.ids])
    assert len(set(test.groups)) == 3
    with pytest.raises(ValueError, match="Each value of 'year'"):
        corpus.split(column="year")
    train, test = pczoo.read_texts(pd.concat([reviews] * 2), "body", "liked").split()
    assert not set(train.ids) & set(test.ids)


def test_a_class_of_one_document_stays_in_training():
    table = pd.DataFrame({"body": "word", "y": ["a"] * 2 + ["b"] + ["c"] * 12})
    train, test = pczoo.read_texts(table, "body", "y").split(0.2)
    assert (set(train.labels["y"]), len(train), len(test)) == ({"a", "b", "c"}, 13, 2)
    assert len(pczoo.read_texts(table.assign(y=np.arange(15) / 2), "body", "y").split(0.2)[1]) == 3


@pytest.mark.parametrize(
    ("content", "name", "lengths"),
    [
        ('body\tliked\n"Alien" rocks\tyes\ndull\tno\n', "a.tsv", [2, 1]),
        ('body\tliked\n"Good start\tyes\ndull\tno\npoor end"\tno\n', "a.tsv", [2, 1, 2]),
        ('id\tbody\n1\t"two\nlines"\n2\t"one ""word"""\n', "a.tsv", [2, 2]),
        ('body,liked\n"Well, well\nwell",yes\ndull,no\n', "a.csv", [3, 1]),
        ('body\ngood film\n""\n\ndull\n\n', "a.csv", [2, 0, 0, 1]),
        ("kind,body\nPartial,knee 2 cm\nTotal,hip 2019\n", "a.csv", [3, 2]),
        ("body,liked\ngood,1\ndull,0\nfine,1\nTotal,2\n", "a.csv", [1, 1, 1]),
        ('[{"body": "good film"}, {"body": null}, {"body": ["a b", "c"]}]', "a.json", [2, 0, 2]),
    ],
)
def test_no_row_is_lost(write, content, name, lengths):
    assert pczoo.read_texts(write(content, name), "body").counts.sum(axis=1).tolist() == lengths


def test_stray_quotes_that_join_rows_are_refused(write):
    content = 'body,liked\n"Good start,yes\ndull,no\npoor end",no\nfine,yes\n'
    with pytest.raises(ValueError, match="lines 2 and 4 join"):
        pczoo.read_texts(write(content), "body", "liked")


@pytest.mark.parametrize("cell", ["#DIV/0!", "#REF!", "=1+1"])
def test_a_workbooks_errors_and_uncalculated_formulas_are_refused(cell, tmp_path):
    book = openpyxl.Workbook()
    for row in ("body", "y", "a"), ("line_x000D_break", 1, 2), ("dull", cell, cell):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="row 3, column 'y'"):
        pczoo.read_texts(tmp_path / "a.xlsx", "body", "y")
    with pytest.raises(ValueError, match="row 3, column 'a'"):
        pczoo.read_counts(tmp_path / "a.xlsx", ignore="y")
    assert list(pczoo.read_texts(tmp_path / "a.xlsx", "body").vocabulary) == [
        "break",
        "dull",
        "line",
    ]


@pytest.mark.parametrize(
    "cells",
    [["800000000000107001", "800000000000107002", "2E3"], ["+", "-", "++"], ["BB", "Bb", "bb"]],
)
def test_labels_that_must_stay_as_typed(write, cells):
    content = "body,y\n" + "".join(f"word,{cell}\n" for cell in cells)
    assert pczoo.read_texts(write(content), "body", "y").labels["y"].tolist() == cells


def test_labels_as_typed_on_request_and_rounded_ids_refused(write):
    path = write("body,y\na,NA\nb,EU\nc,eu\nd,1.10\ne,\n")
    found = pczoo.read_texts(path, "body", "y", labels_as_typed=True).labels["y"]
    assert found.tolist() == ["NA", "EU", "eu", "1.10", None]
    assert "labels_as_typed=True" in repr(pczoo.read_texts(path, "body", "y"))
    with pytest.raises(ValueError, match="rounded as a number"):
        pczoo.read_events(write("id,code\na,9.00E+17\n"))


def wide(n_rows=40, **columns):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(
        rng.poisson(rng.uniform(0.3, 3, (n_rows, 1)), (n_rows, 8)), columns=list("abcdefgh")
    )
    return counts.assign(**columns)


RNG = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", RNG.integers(0, 90, 40)),
        ("Alter", RNG.integers(20, 90, 40)),
        ("Jahr", RNG.integers(2015, 2021, 40)),
        ("line", RNG.permutation(40)),
        ("chart", RNG.integers(10**7, 10**8, 40)),
        ("sex", RNG.integers(1, 3, 40)),
        ("glucose", RNG.uniform(4, 9, 40)),
        ("read_depth", lambda table: table.sum(axis=1) + RNG.integers(1, 9, 40)),
    ],
)
def test_a_column_that_is_not_counts_is_refused_until_it_is_named(name, values):
    table = wide(**{name: values})
    with pytest.raises(ValueError, match=f"'{name}'.*ignore=.*also_count="):
        pczoo.read_counts(table)
    assert list(pczoo.read_counts(table, ignore=name).vocabulary) == list("abcdefgh")
    assert name in pczoo.read_counts(table, also_count=name).vocabulary


def test_indexes_and_totals_are_left_out_and_real_words_stay(write):
    table = wide(age=RNG.poisson(0.5, 40), id=RNG.poisson(0.5, 40), total=RNG.poisson(0.5, 40))
    saved = table.assign(n=table.sum(axis=1)).sample(frac=1, random_state=0).to_csv()
    twice = pd.read_csv(write(saved)).to_csv()
    for content in saved, twice:
        corpus = pczoo.read_counts(write(content))
        assert list(corpus.vocabulary) == list(table)
        assert "The id is" in repr(corpus)
    numbered = pczoo.read_counts(
        wide().set_axis(pd.Index(7000 + RNG.permutation(40), name="patientID"))
    )
    assert (list(numbered.vocabulary), numbered.id_column) == (list("abcdefgh"), "patientID")


def test_r_row_names_and_samples_in_columns(write):
    from_r = write('"sick"\t"a"\t"b"\n"s1"\t0\t1\t2\n"s2"\t1\t3\t0\n', "r.tsv")
    assert pczoo.read_counts(from_r, "sick").counts.toarray().tolist() == [[1, 2], [3, 0]]
    assert list(pczoo.read_counts(from_r).ids) == ["s1", "s2"]

    taxa = write(
        "# From biom\n#OTU ID\tA\tB\ttaxonomy\n4410\t5\t0\tk__X\n17\t1\t9\tk__Y\n8\t0\t2\tk__Z\n",
        "t.tsv",
    )
    corpus = pczoo.read_counts(taxa, "sick", outcomes=write("site,sample,sick\nx,B,1\nx,A,0\n"))
    assert (list(corpus.ids), corpus.labels["sick"].tolist()) == (["B", "A"], [1, 0])
    assert corpus.counts.toarray().tolist() == [[0, 9, 2], [5, 1, 0]]
    assert corpus.descriptions["17"] == "Y"
    cells = write(",AAACCTGAGCAT-1,TTTGGTCAGTCA-1\nCD4,1,0\nCD8,0,2\nLYZ,3,3\n")
    assert list(pczoo.read_counts(cells).vocabulary) == ["CD4", "CD8", "LYZ"]
    assert len(pczoo.read_counts(cells, documents="rows")) == 3


def test_events_are_not_joined_on_a_row_number(write):
    events = write(",line,who,code,n\n0,1,c,A,2\n1,2,c,B,1\n2,3,a,A,5\n")
    corpus = pczoo.read_events(
        events, write(",who,died,age\n0,a,0,40\n1,c,1,\n", "o.csv"), "died", covariates="age"
    )
    assert dict(zip(corpus.ids, corpus.counts.toarray().tolist(), strict=True)) == {
        "a": [5, 0],
        "c": [2, 1],
    }
    np.testing.assert_array_equal(corpus.covariates["age"], [40, np.nan])
    assert "The id is 'who', the code is 'code', and the count is 'n'" in repr(corpus)
    assert pczoo.read_events(events, count="").counts.sum() == 3


def test_a_folder_of_dense_counts(write, tmp_path):
    np.save(tmp_path / "X_train.npy", [[1, 0], [0, 2]])
    write("a\nb\n", "X_colnames.txt")
    assert pczoo.read_folder(tmp_path).counts.toarray().tolist() == [[1, 0], [0, 2]]


def test_units_are_skipped_and_ids_found_in_any_column(write):
    corpus = pczoo.read_counts(write("a,b,sample,y\nreads,reads,,\n0,3,s1,no\n5,0,s2,yes\n"), "y")
    assert list(corpus.ids) == ["s1", "s2"]
    assert corpus.counts.toarray().tolist() == [[0, 3], [5, 0]]


def test_a_point_before_three_digits_and_a_last_zero_is_ambiguous(write):
    path = write("a,b\n0,1.200\n5,0\n")
    with pytest.raises(ValueError, match="thousands mark"):
        pczoo.read_counts(path)
    assert pczoo.read_counts(path, decimal=",").counts.max() == 1200


def test_a_table_that_is_split_in_blocks_keeps_every_count(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 40)
    counts = np.random.default_rng(0).geometric(0.1, (60, 4)) * (np.arange(240).reshape(60, 4) % 3)
    rows = [f"d{index},{','.join(map(str, row))}" for index, row in enumerate(counts)]
    corpus = pczoo.read_counts(write("\n".join(["id,a,b,c,d", *rows[:9], "", *rows[9:]])))
    np.testing.assert_array_equal(corpus.counts.toarray(), counts)
    assert list(corpus.ids) == [f"d{index}" for index in range(60)]
