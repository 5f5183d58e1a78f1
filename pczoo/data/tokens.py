"""How text becomes counts. A fitted model keeps these rules, and counts new text by them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from html import unescape
from typing import Any, NamedTuple, Self, TypeAlias
from unicodedata import normalize

import numpy as np
import regex
from icu4py.breakers import WordBreaker
from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer

from pczoo.arguments import check_number
from pczoo.arrays import Objects
from pczoo.data.stop_words import stop_words_of
from pczoo.limits import MAX_NGRAM, check_size

Text: TypeAlias = str | tuple[str, ...]
"""A document: running text, or its ready tokens."""
Tokenizer: TypeAlias = Callable[[str], Iterable[str]]

INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
CRAMPED_STOP = regex.compile(r"\.(?<=[\p{L}\p{M}]{2}\.)(?=[\p{L}\p{M}]{2})")
"""The stop in "superb.The", which Unicode's rules take for part of a word, as in "U.S."."""
WORDLIKE = regex.compile(
    r"[\p{L}\p{N}\p{Extended_Pictographic}\p{Regional_Indicator}--[©®™]]", regex.VERSION1
)


IN_EMOJI = regex.compile(r"(?<=\p{Extended_Pictographic}\p{Emoji_Modifier}?\ufe0f?)\u200d")
MARKUP = regex.compile(
    r"<(script|style)\b[^<>]*>[^<]*+</\1>|<!--[^<>]*-->"
    r"|</?[a-z][a-z\d]*+(?:\s++[\w:-]++\s*+=\s*+(?:\"[^\"<>]*+\"|'[^'<>]*+'|[^\s<>]++))*+\s*+/?>"
    r"|\b(?:https?://|www\.)[^\s<>]++|^RT @\w++:?",
    regex.IGNORECASE,
)
"""HTML's tags, web addresses, and the mark of a repost."""
FLAG = regex.compile(r"\p{Regional_Indicator}")
ENTITY = regex.compile(r"&(?:#\w+|\w+);")
SPLIT_VOWELS = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}
"""NFKC takes apart the vowel AM of Thai and of Lao, which no one writes so."""


class Counted(NamedTuple):
    """Counts over sorted words, and how often each stop word was removed."""

    counts: csr_array
    vocabulary: Objects
    removed: Counter[str]


@dataclass(frozen=True)
class TextRules:
    """The settings of `read_texts` that decide the words.

    In a loaded model, `tokenizer` is only the name of the user's function: files hold no code.
    """

    stop_words: tuple[str, ...]
    ngram_range: tuple[int, int] = (1, 1)
    lowercase: bool = True
    token_pattern: str | None = None
    tokenizer: Tokenizer | str | None = None
    drop_markup: bool = True
    normalise_first: bool = False
    """Whether the spelling is made standard before the words are found, as in formats 1 and 2."""

    def __post_init__(self) -> None:
        if len(self.ngram_range) != 2:
            raise ValueError(f"ngram_range must be a pair like (1, 2), but is {self.ngram_range}.")
        shortest, longest = self.ngram_range
        check_number("The start of ngram_range", shortest, 1, whole=True)
        check_number("The end of ngram_range", longest, shortest, whole=True)
        check_size("The end of ngram_range", longest, MAX_NGRAM, "Use shorter n-grams.")
        if self.token_pattern is not None:
            if self.tokenizer is not None:
                raise ValueError("Pass tokenizer= or token_pattern, not both.")
            try:
                re.compile(self.token_pattern)
            except re.error as error:
                raise ValueError(f"token_pattern is no regular expression: {error}.") from None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """The rules among a corpus's or a model's reader settings."""
        own = {rule.name: settings[rule.name] for rule in fields(cls)}
        own |= {name: tuple(value) for name, value in own.items() if isinstance(value, list)}
        return cls(**own)

    def count(self, texts: Iterable[Text]) -> Counted:
        """Split each text, drop the stop words, and count the n-grams of what is left."""
        stop_words, removed = set(self.stop_words), Counter[str]()
        word_of = cache(self._word_of)
        is_stop_word = cache(lambda token: fold(token) in stop_words)
        shortest, longest = self.ngram_range

        def bag(text: Text) -> Counter[str]:
            tokens = self._split(text, word_of)
            removed.update(filter(is_stop_word, tokens))
            kept = [token for token in tokens if not is_stop_word(token)]
            grams = Counter[str]()
            for size in range(shortest, longest + 1):
                windows = zip(*(kept[offset:] for offset in range(size)), strict=False)
                grams.update(map(" ".join, windows))
            return grams

        vectoriser = DictVectorizer(dtype=np.int64)
        counts = csr_array(vectoriser.fit_transform(map(bag, texts)))
        counts.sort_indices()
        return Counted(counts, np.array(vectoriser.feature_names_, dtype=object), removed)

    def _split(self, text: Text, word_of: Callable[[str], str]) -> list[str]:
        if self.normalise_first and isinstance(text, str):
            text = text.replace("\u200b", "").replace("\ufeff", "")
        if self.token_pattern is not None:
            whole = text if isinstance(text, str) else " ".join(text)
            return [found[0] for found in re.finditer(self.token_pattern, self._standard(whole))]
        if isinstance(text, str) and self.tokenizer is None:
            text = _without_markup(text) if self.drop_markup else text
            text = self._standard(_as_seen(text)) if self.normalise_first else _composed(text)
            return list(
                filter(None, map(word_of, WordBreaker(CRAMPED_STOP.sub(" ", text), "root")))
            )
        tokens = self._run_tokenizer(text) if isinstance(text, str) else text
        return [self._standard(token) for token in map(str, tokens) if token.strip()]

    def _word_of(self, segment: str) -> str:
        """A piece between two boundaries as a word, or "" if it is punctuation or space."""
        if self.normalise_first:
            return segment if WORDLIKE.search(FLAG.sub("", segment)) else ""
        if not WORDLIKE.search(segment):
            return ""
        word = "\u200d".join(self._standard(_as_seen(part)) for part in IN_EMOJI.split(segment))
        for parts, vowel in SPLIT_VOWELS.items():
            word = word.replace(parts, vowel)
        return word.strip()

    def _run_tokenizer(self, text: str) -> Iterable[str]:
        if not callable(self.tokenizer):
            raise ValueError(
                f"This model's words came from the tokenizer {self.tokenizer}, and a model file "
                "holds no code. Read new text with read_texts(tokenizer=…), or give it as tokens."
            )
        tokens = self.tokenizer(text)
        if isinstance(tokens, str):
            raise ValueError("The tokenizer must return a list of tokens, but returned a string.")
        return tokens

    def _standard(self, text: str) -> str:
        return fold(text) if self.lowercase else normalize("NFKC", text)


def fold(text: str) -> str:
    """Lower case, and one spelling for characters that Unicode can write in several ways."""
    return normalize("NFKC", text).lower()


def _without_markup(text: str) -> str:
    if "&" in text:  # twice, as some exports escape what was escaped already
        for _ in range(2):
            text = ENTITY.sub(lambda found: unescape(found[0]), text)
    return (
        MARKUP.sub(" ", text)
        if any(sign in text for sign in ("<", "://", "www.", "RT @"))
        else text
    )


def _composed(text: str) -> str:
    """Text as ICU's dictionaries have it. A space of no width is a space."""
    return (
        text if text.isascii() else normalize("NFC", text).replace("\u200b", " ").replace("ʼ", "'")
    )


def _as_seen(text: str) -> str:
    """Without invisible characters, and with one kind of apostrophe."""
    return text if text.isascii() else INVISIBLE.sub("", text).replace("’", "'").replace("ʼ", "'")


def stop_list(stop_words: str | Iterable[str] | None) -> tuple[str, ...]:
    """The user's `stop_words`, spelled as tokens are."""
    if isinstance(stop_words, str):
        stop_words = stop_words_of(stop_words)
    given = () if stop_words is None else stop_words
    return tuple(sorted({fold(_as_seen(str(word))).strip() for word in given}))
