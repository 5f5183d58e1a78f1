"""A table with a column of text."""

from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

from pczoo.corpus import Corpus
from pczoo.readers.table import UTF8, Names, Source, Table, listed
from pczoo.readers.values import labels_in


def read_texts(
    source: Source,
    text: str,
    labels: Names = None,
    *,
    id: str | None = None,
    keep: Names = None,
    stop_words: Names = "english",
    min_docs: int = 1,
    min_tokens: float = 0,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Count the words in one column of a table, with scikit-learn's `CountVectorizer`.

    Parameters
    ----------
    source : path or DataFrame
        CSV, TSV or JSON Lines, gzipped or not; Parquet; or xlsx.
    text, labels, id : column names
        Without `id`, a column called "id" serves, or else the row's number.
    keep : column names
        To keep in the corpus's `metadata`, for splitting.
    stop_words : "english", list of str, or None
    min_docs, min_tokens
        Drop rarer words, and then shorter documents.
    encoding, decimal
        For a file that is not UTF-8, or whose numbers are ambiguous.
    """
    table = Table(source, [text, *listed(labels), *listed(id), *listed(keep)], encoding)
    texts = [normalize("NFKC", cell) for cell in table[text]]
    found, ids, metadata = labels_in(table, labels, decimal), table.ids(id), table.frame(keep)
    stop_words = (
        stop_words if stop_words is None or isinstance(stop_words, str) else list(stop_words)
    )
    vectoriser = CountVectorizer(stop_words=stop_words)
    settings = {"kind": "texts", "text": text, "id": id, "stop_words": stop_words}
    if any(map(vectoriser.build_analyzer(), texts)):
        counts, words = (
            csr_array(vectoriser.fit_transform(texts)),
            vectoriser.get_feature_names_out(),
        )
        counts.sort_indices()
    else:
        counts, words = csr_array((len(texts), 0), dtype=np.int64), np.empty(0, object)
    if empty := (np.diff(counts.indptr) == 0).sum():
        table.notes.append(f"{empty:,} documents have no words in {text!r}, and are kept.")
    corpus = Corpus(counts, words, ids, found, metadata, {}, settings, tuple(table.notes))
    return corpus.filter(min_docs, min_tokens) if len(words) else corpus
