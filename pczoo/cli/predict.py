"""`pczoo predict`: write a row for each new document, in the order of the input."""

import io
import sys
from argparse import Namespace

import pandas as pd

from pczoo.arrays import Vector
from pczoo.cli.messages import say
from pczoo.cli.new_documents import new_corpus
from pczoo.cli.outputs import check_output
from pczoo.data.corpus import Corpus
from pczoo.data.files import csv_text, write_text
from pczoo.data.validation import lengths
from pczoo.estimator.loading import load
from pczoo.estimator.model import TopicModel


def _predictions(model: TopicModel, corpus: Corpus, unknown: Vector, shares: bool) -> pd.DataFrame:
    prediction = model.fit_.predict(model.schema_.dataset(corpus))
    columns = {"id": corpus.ids}
    if model.schema_.has_labels:
        columns |= prediction.by_head(lambda head, scores: head.columns(scores))
    if shares or not model.schema_.has_labels:
        columns |= dict(zip(model.get_feature_names_out(), prediction.doc_topic.T, strict=True))
    tokens = pd.DataFrame({"known_tokens": lengths(corpus.counts), "unknown_tokens": unknown})
    return pd.concat([pd.DataFrame(columns), tokens.round(9).convert_dtypes()], axis=1)


def run(options: Namespace) -> None:
    """Run the command."""
    model = load(options.model)
    corpus, unknown = new_corpus(options, model)
    say(corpus)
    if options.out:
        check_output(options.out, options)
    text = csv_text(_predictions(model, corpus, unknown, options.shares))
    if options.out:
        write_text(text, options.out)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # the same bytes as in a file, on every system
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(text)
    sys.stdout.flush()
