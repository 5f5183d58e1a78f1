"""The command line's options."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

from pczoo import __version__

EXAMPLES = """examples:
  pczoo compare reviews.csv --text body --label liked --topics 10 --out results/
  pczoo compare events.csv --outcomes outcomes.csv --label died readmitted --out results/
  pczoo fit reviews.csv --text body --label liked --out model.pczoo
  pczoo predict model.pczoo new_reviews.csv --out predictions.csv
  pczoo topics model.pczoo --out topics.html"""

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
TASKS = ["classification", "regression", "ordinal", "count", "survival"]
MODEL_NAMES = "LDA, sLDA, Power-sLDA, MedLDA, BP-sLDA, PC-linear, PC-sLDA"


def _add_data(parser: ArgumentParser, nargs: str | None = None) -> None:
    kinds = "a table (CSV, TSV, JSON, Parquet, xlsx), a folder, or an .h5ad, .h5, .biom or .qza"
    parser.add_argument("data", type=Path, nargs=nargs, help=kinds)
    add = parser.add_argument_group(
        "data", "A table holds wide counts, unless these say otherwise."
    ).add_argument
    add("--text", metavar="COLUMN", help="the column of text")
    add("--code", metavar="COLUMN", help="the column of codes, in a long table of events")
    add("--count", metavar="COLUMN", help="how often each event happened (default: count, if any)")
    add("--id", metavar="COLUMN", help="what identifies a document")
    add("--batch", metavar="COLUMN", help="documents that share this have a wording of their own")
    add("--documents-in", choices=["rows", "columns"], help="where a wide table has its documents")
    add(
        "--outcomes",
        type=Path,
        metavar="FILE",
        help="labels and covariates by id, in another table",
    )
    add("--layer", metavar="NAME", help="the layer of an .h5ad that has the counts")
    add("--encoding", default="utf-8-sig", help="of text files (default: UTF-8)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="'.' or ',', where numbers are ambiguous",
    )


def _add_training(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--label",
        metavar="COLUMN",
        help="one label or several; for survival, time and event",
        **SEVERAL,
    )
    add("--task", choices=TASKS, default="classification")
    add("--levels", metavar="CLASS", help="ordinal classes, from the lowest", **SEVERAL)
    add("--topics", type=int, metavar="K", help="how many (default: 25, or more for many classes)")
    add("--covariates", metavar="COLUMN", help="for the head to take beside the topics", **SEVERAL)
    add("--labels-as-typed", action="store_true", help="do not merge spellings or read NA as blank")
    add("--group", metavar="COLUMN", help="documents that share this are never split up")
    add("--descriptions", type=Path, metavar="FILE", help="what the codes or taxa mean")
    add("--ignore", metavar="COLUMN", help="numbers that are not counts", **SEVERAL)
    add("--also-count", metavar="COLUMN", help="counts that do not look it", **SEVERAL)
    add(
        "--ngrams",
        type=int,
        default=1,
        metavar="N",
        help="count runs of up to N words (default: 1)",
    )
    add("--token-pattern", metavar="REGEX", help="what a word is, such as '\\S+' for ready tokens")
    add("--stop-words", type=Path, metavar="FILE", help="words to leave out, or a language like es")
    add("--keep-stop-words", action="store_true", help="count English function words too")
    add("--min-docs", type=int, metavar="N", help="drop rarer words (default: 2 for text, else 1)")
    add("--min-tokens", type=float, default=0, metavar="N", help="drop shorter documents")
    add("--label-weight", type=float, metavar="WEIGHT", help="default: chosen from the data")
    add("--max-label-loss", type=float, metavar="NATS", help="a label, in place of the weight")
    add("--max-time", type=float, metavar="SECONDS", help="a budget for each fit")
    add("--seed", type=int, default=0, help="default: 0")
    add("--quiet", action="store_true", help="show no progress")


def build_parser() -> ArgumentParser:
    """The parser of `pczoo` and its four commands."""
    parser = ArgumentParser(
        prog="pczoo",
        description="Topics that explain the words and predict a label.",
        epilog=EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pczoo {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    compare = commands.add_parser("compare", help="fit the zoo; write scores.csv and report.html")
    _add_data(compare)
    _add_training(compare)
    add = compare.add_argument
    add("--out", type=Path, required=True, metavar="FOLDER")
    add("--models", nargs="+", metavar="NAME", help=f"some of {MODEL_NAMES}, themes, counts, tfidf")
    add("--jobs", type=int, metavar="N", help="fits to run at once")
    add("--split-column", metavar="COLUMN", help="a column that says train or test")
    add("--test-size", type=float, metavar="PART", help="default: 0.2")
    add("--folds", type=int, metavar="N", help="pool N folds (default: 5, if a split is too small)")

    fit = commands.add_parser("fit", help="fit one model, and save it")
    _add_data(fit)
    _add_training(fit)
    fit.add_argument("--out", type=Path, required=True, metavar="FILE")
    fit.add_argument("--model", default="PC-sLDA", help=f"one of {MODEL_NAMES} (the default)")
    fit.add_argument("--themes-only", action="store_true", help="plant no topic of label words")
    fit.add_argument("--split-column", metavar="COLUMN", help="leave out the rows that say test")

    predict = commands.add_parser("predict", help="predict labels with a saved model")
    predict.add_argument("model", type=Path, help="a file written by fit")
    _add_data(predict)
    predict.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (default: print it)")
    predict.add_argument("--shares", action="store_true", help="add each topic's share")

    topics = commands.add_parser("topics", help="write a page on which to explore a model's topics")
    topics.add_argument("model", type=Path, help="a file written by fit")
    _add_data(topics, nargs="?")
    add = topics.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="an HTML file")
    add(
        "--label",
        metavar="COLUMN",
        help="show these outcomes as observed, with intervals",
        **SEVERAL,
    )
    add("--group", metavar="COLUMN", help="documents that share this count as one in intervals")
    add("--new-documents", action="store_true", help="the model was not trained on these documents")
    add(
        "--documents",
        type=int,
        default=0,
        metavar="N",
        help="show N typical documents of each topic",
    )
    return parser
