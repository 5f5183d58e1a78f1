"""The command line's options."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

from pczoo import __version__

EXAMPLES = """examples:
  pczoo compare reviews.csv --text body --label liked --topics 10 --out results/
  pczoo compare events.csv --outcomes outcomes.csv --label died readmitted --out results/
  pczoo fit reviews.csv --text body --label liked --out model.pczoo
  pczoo predict model.pczoo new_reviews.csv --out predictions.csv"""

MODEL_NAMES = "LDA, sLDA, Power-sLDA, MedLDA, BP-sLDA, PC-sLDA"


def _add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, help="a table (CSV, TSV, JSON Lines, Parquet, xlsx) or a folder"
    )
    add = parser.add_argument_group(
        "data", "A table holds wide counts, unless these say otherwise."
    ).add_argument
    add("--text", metavar="COLUMN", help="the column of text")
    add("--code", metavar="COLUMN", help="the column of codes, in a long table of events")
    add("--count", metavar="COLUMN", help="how often each event happened (default: count, if any)")
    add("--id", metavar="COLUMN", help="what identifies a document")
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
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="one label, or several binary ones",
    )
    add("--task", choices=["classification", "regression"], default="classification")
    add("--topics", type=int, default=25, metavar="K", help="how many (default: 25)")
    add("--outcomes", type=Path, metavar="FILE", help="the labels of a table of events, by id")
    add("--descriptions", type=Path, metavar="FILE", help="what the events' codes mean")
    add("--ignore", nargs="+", default=[], metavar="COLUMN", help="numbers that are not counts")
    add("--keep-stop-words", action="store_true", help="count English stop words too")
    add("--min-docs", type=int, metavar="N", help="drop rarer words (default: 2 for text, else 1)")
    add("--min-tokens", type=float, default=0, metavar="N", help="drop shorter documents")
    add("--label-weight", type=float, metavar="λ", help="default: chosen from the data")
    add("--max-label-loss", type=float, metavar="ε", help="in nats a label, in place of λ")
    add("--max-time", type=float, metavar="SECONDS", help="a budget for each fit")
    add("--seed", type=int, default=0, help="default: 0")
    add("--quiet", action="store_true", help="show no progress bars")


def build_parser() -> ArgumentParser:
    """The parser of `pczoo` and its three commands."""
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
    add("--models", nargs="+", metavar="NAME", help=f"some of {MODEL_NAMES}, counts, tfidf")
    add("--jobs", type=int, metavar="N", help="fits to run at once")
    add = compare.add_argument_group("split").add_mutually_exclusive_group().add_argument
    add("--split-column", metavar="COLUMN", help="a column that says train or test")
    add("--group", metavar="COLUMN", help="keep each value of this column on one side")
    compare.add_argument("--test-size", type=float, metavar="PART", help="default: 0.2")

    fit = commands.add_parser("fit", help="fit one model, and save it")
    _add_data(fit)
    _add_training(fit)
    fit.add_argument("--out", type=Path, required=True, metavar="FILE")
    fit.add_argument("--model", default="PC-sLDA", help=f"one of {MODEL_NAMES} (the default)")
    fit.add_argument("--split-column", metavar="COLUMN", help="leave out the rows that say test")

    predict = commands.add_parser("predict", help="predict labels with a saved model")
    predict.add_argument("model", type=Path, help="a file written by fit")
    _add_data(predict)
    predict.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (default: print it)")
    predict.add_argument("--shares", action="store_true", help="add each topic's share")
    return parser
