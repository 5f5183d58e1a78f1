"""`pczoo compare`: split, fit the zoo, and write the scores and the report."""

from argparse import Namespace

from pczoo.cli import training
from pczoo.cli.messages import say, spelled
from pczoo.cli.outputs import check_output
from pczoo.data.files import csv_text, write_text
from pczoo.estimator.zoo import ZOO
from pczoo.workflows.comparison import compare
from pczoo.workflows.whole_zoo import fit_zoo


def run(options: Namespace) -> None:
    """Run the command."""
    typed = options.models or [*ZOO, *training.BASELINES]
    names = [training.model_name(name, baselines=True) for name in typed]
    settings, corpus = training.model_settings(options), training.training_corpus(options)
    column, size = options.split_column, options.test_size
    if options.data.is_dir() and size is None and (corpus.metadata["split"] == "test").any():
        column = "split"
    train, test = corpus.split(
        0.2 if size is None else size,
        column=column,
        min_docs=training.min_docs(options),
        min_tokens=options.min_tokens,
        random_state=options.seed,
    )
    say(f"Training: {train}\nTest: {test}")
    head = training.checked_head(train, options.task, names)
    if head and test.labels is not None and test.labels.isna().all(axis=None):
        raise ValueError("No test document has a label. Split the documents another way.")
    scores, report = options.out / "scores.csv", options.out / "report.html"
    for path in scores, report:
        check_output(path, options)

    models = fit_zoo(train, models=names, n_jobs=options.jobs, **settings)
    say("Scoring the test documents")
    result = compare(models, test)
    write_text(csv_text(result.table.reset_index()), scores)
    notes = [*train.public_notes, *(f"In the test documents: {note}" for note in test.public_notes)]
    result.report(report, f"Models of {options.data.resolve().name}", list(map(spelled, notes)))
    print(result)
    say(f"Wrote {scores} and {report}")
