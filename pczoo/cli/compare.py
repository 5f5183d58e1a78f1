"""`pczoo compare`: split, fit the zoo, and write the scores and the report."""

from argparse import Namespace

import numpy as np
import pandas as pd

from pczoo.cli import training
from pczoo.cli.messages import say, spelled
from pczoo.cli.outputs import check_output
from pczoo.data.corpus import Corpus
from pczoo.data.files import csv_text, write_text
from pczoo.data.inputs import groups_of
from pczoo.estimator.zoo import ZOO
from pczoo.evaluate.results import minority
from pczoo.intervals import FEWEST_CASES
from pczoo.models.heads import TASKS
from pczoo.workflows.comparison import compare
from pczoo.workflows.crossing import cross_compare
from pczoo.workflows.whole_zoo import fit_zoo

N_FOLDS = 5


def _split(corpus: Corpus, options: Namespace) -> tuple[Corpus, Corpus] | None:
    """The training and test documents, or None if the documents are to be cross-validated."""
    column, size = options.split_column, options.test_size
    if options.folds is not None:
        if column or size is not None:
            raise ValueError("--folds takes the place of --test-size and --split-column.")
        return None
    if (
        training.is_split_folder(options)
        and size is None
        and "test" in corpus.metadata["split"].values
    ):
        column = "split"
    train, test = corpus.split(
        0.2 if size is None else size,
        column=column,
        min_docs=training.min_docs(options),
        min_tokens=options.min_tokens,
        random_state=options.seed,
    )
    if (
        column is None
        and size is None
        and (n_cases := _n_cases(train, test, options.task)) < FEWEST_CASES
    ):
        say(
            f"A test split would have only {n_cases} independent cases, so folds are pooled "
            "instead."
        )
        return None
    return train, test


def _n_cases(train: Corpus, test: Corpus, task: str) -> int:
    """How many test groups have an outcome other than the commonest."""
    groups, head = groups_of(test, test.counts, None), TASKS[task].learn(train.labels, len(train))
    if head is None:
        return FEWEST_CASES
    labels = head.encode(head.without_unknown(test.labels, len(test))[0], len(test))
    forecast = head.forecast(np.zeros((len(test), head.n_outputs)), labels)
    headline = head.metrics(labels, forecast)[next(iter(head.criteria))]
    kinds = minority(headline) or headline.witnesses[:1]
    return len(np.unique(groups[kinds[0]])) if kinds else 0


def run(options: Namespace) -> None:
    """Run the command."""
    typed = options.models or [*ZOO, *training.BASELINES]
    names = [training.model_name(name, baselines=True) for name in typed]
    settings, corpus = training.model_settings(options), training.training_corpus(options)
    split = _split(corpus, options)
    train, test = split or (corpus.filter(training.min_docs(options), options.min_tokens), None)
    say(train if test is None else f"Training: {train}\nTest: {test}")
    head = training.checked_head(train, options.task, names)
    if head and test is not None and test.labels is not None and test.labels.isna().all(axis=None):
        raise ValueError("No test document has a label. Split the documents another way.")
    scores, report = options.out / "scores.csv", options.out / "report.html"
    for path in scores, report:
        check_output(path, options)

    notes, settings = train.public_notes, settings | {"models": names, "n_jobs": options.jobs}
    if test is None:
        n_groups = int(groups_of(train, train.counts, None).max()) + 1
        result = cross_compare(train, cv=options.folds or min(N_FOLDS, n_groups), **settings)
    else:
        models = fit_zoo(train, **settings)
        say("Scoring the test documents")
        result = compare(models, test)
        notes += [f"In the test documents: {note}" for note in test.public_notes]
    reference = [result.base_rate.to_frame().T] if len(result.base_rate) else []
    table = pd.concat([result.table, *reference]).rename_axis("model")
    write_text(csv_text(table.reset_index()), scores)
    result.report(report, f"Models of {options.data.resolve().name}", list(map(spelled, notes)))
    print(f"{result.verdict()}\n\n{result}")
    say(f"Wrote {scores} and {report}")
