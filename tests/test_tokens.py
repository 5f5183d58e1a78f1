"""Text in any script becomes whole words, by rules that a model keeps."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import quiet

import pczoo


def read(*texts, **rules):
    return pczoo.read_texts(pd.DataFrame({"body": list(texts)}), "body", **rules)


def words(text, **rules):
    return set(read(text, **rules).vocabulary)


@pytest.mark.parametrize(
    "expected",
    [
        ["किताब", "अच्छी", "नहीं"],
        ["படம்", "நன்றாக"],
        ["كِتَاب", "جَيِّد"],
        ["菜", "不", "好"],
        ["영화가", "좋다"],
        ["e11.9", "2.5", "can't", "👍"],
    ],
)
def test_words_stay_whole(expected):
    assert words(" ".join(expected)) == set(expected)


def test_text_without_spaces_is_cut_into_words():
    assert {"料理", "美味しい"} <= words("この料理はとても美味しいです。")
    assert words("ภาษาไทยง่าย") == {"ภาษา", "ไทย", "ง่าย"}
    assert words("Superb.Really, the U.S. cut") == {"superb", "really", "u.s", "cut"}


@given(st.sampled_from("\u00ad\u200c\u200d\u200e\u2060\ufeff\ufe0f"), st.integers(1, 7))
def test_invisible_characters_change_nothing(mark, place):
    assert words("järnvägen"[:place] + mark + "järnvägen"[place:]) == {"järnvägen"}


def test_only_function_words_are_removed_and_the_corpus_says_so():
    corpus = read("The system isn’t good, and we've never had the bill: no fire, not once")
    kept = {"system", "isn't", "good", "never", "bill", "no", "fire", "not", "once"}
    assert set(corpus.vocabulary) == kept
    assert "Removed 5 tokens as stop words. The commonest: 'the' (2)" in repr(corpus)
    assert words("Über THE Isn't film", stop_words={"über", "The", "ISN’T"}) == {"film"}
    with pytest.raises(ValueError, match="stop_words must be"):
        words("film", stop_words="german")


def test_ngrams_ready_tokens_and_a_tokenizer_of_your_own():
    assert words("not the best", ngram_range=(1, 2)) == {"not", "best", "not best"}
    assert read(["New York", "x-ray"] * 700).counts.toarray().tolist() == [[700, 700]]
    assert words("A|b c|the", tokenizer=lambda text: text.split("|"), lowercase=False) == {"b c"}
    assert words("dx:01 rx:7", token_pattern=r"\S+") == {"dx:01", "rx:7"}


@pytest.mark.parametrize("rules", [{"ngram_range": (1, 2)}, {"tokenizer": str.split}])
def test_a_model_counts_new_text_by_its_own_rules(rules, reviews, tmp_path):
    corpus = pczoo.read_texts(reviews, "body", "liked", **rules)
    model = quiet(max_epochs=0).fit(corpus)
    model.save(tmp_path / "model")
    loaded, plain = pczoo.load(tmp_path / "model"), pczoo.read_texts(reviews, "body")
    expected = model.transform(corpus.counts)
    assert (model.transform(plain) == expected).all()
    assert (loaded.transform(corpus) == expected).all()
    if "tokenizer" in rules:
        with pytest.raises(ValueError, match=r"tokenizer str\.split"):
            loaded.transform(plain)
