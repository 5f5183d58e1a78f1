"""`pczoo topics`: write the topic browser of a saved model."""

from argparse import Namespace
from contextlib import suppress

from pczoo.cli.messages import say
from pczoo.cli.new_documents import new_corpus
from pczoo.cli.outputs import check_output
from pczoo.estimator.loading import load
from pczoo.report.browser import browse


def run(options: Namespace) -> None:
    """Run the command."""
    model, corpus = load(options.model), None
    labels = options.label
    if options.data is not None:
        if options.new_documents and not labels:
            with suppress(ValueError):  # they may have no labels, and any other fault shows below
                corpus, _ = new_corpus(
                    options, model, list(model.head_.coding.names), options.group
                )
        corpus = corpus or new_corpus(options, model, labels, options.group)[0]
        say(corpus)
    elif labels or options.documents or options.new_documents:
        raise ValueError("Outcomes and documents come from data. Name its file after the model's.")
    check_output(options.out, options)
    title = f"Topics of {options.model.name}"
    browse(
        model,
        corpus,
        options.out,
        new_documents=options.new_documents,
        documents=options.documents,
        title=title,
    )
    say(f"Wrote {options.out}")
