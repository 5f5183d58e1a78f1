"""What `compare`, `fit` and `predict` do. Results go to files or stdout, and all else to stderr."""

import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd

import pczoo
from pczoo.cli import inputs
from pczoo.data.corpus import Corpus
from pczoo.data.files import csv_text, write_text
from pczoo.fitted import FittedTopics
from pczoo.labels import Target
from pczoo.data.splitting import marked_as_test


def _say(*parts: Any) -> None:
    print(*parts, file=sys.stderr)


def _check_output(path: Path, options: Namespace) -> None:
    """Fail now, and not after the fit, if `path` cannot be written or would destroy an input."""
    given = [getattr(options, name, None) for name in ("data", "outcomes", "descriptions", "model")]
    for source in given:
        if isinstance(source, Path) and source.exists() and path.exists() and path.samefile(source):
            raise ValueError(f"{path} is one of the inputs. Choose another --out.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder, but a file is to be written there. Change --out.")
    if path.is_file() or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()


def _target(train: Corpus, task: str, names: list[str]) -> Target | None:
    target = Target.learn(train.labels, len(train), task)
    if target is None and names != ["LDA"]:
        raise ValueError("There are no labels to train on. Name their column with --label.")
    if target is not None and target.kind != "regression":
        _say(f"Labels: {target.kind}, with classes {pczoo.data.corpus.examples(target.classes, 20)}")
    return target


def compare(options: Namespace) -> None:
    """Split, fit the zoo, and write the scores and the report."""
    names = [inputs.model_name(name, baselines=True) for name in options.models or inputs.NAMES]
    settings = inputs.model_settings(options)
    column, size = options.split_column, options.test_size
    corpus = inputs.training_corpus(options, column or options.group)
    if options.data.is_dir() and size is None and (corpus.metadata["split"] == "test").any():
        column = "split"
    train, test = corpus.split(
        0.2 if size is None else size,
        column=column,
        group=options.group,
        min_docs=inputs.min_docs(options),
        min_tokens=options.min_tokens,
        random_state=options.seed,
    )
    _say(f"Training: {train}\nTest: {test}")
    target = _target(train, options.task, names)
    if target and np.isnan(target.encode(test.labels, len(test))).all():
        raise ValueError("No test document has a label. Split the documents another way.")
    scores, report = options.out / "scores.csv", options.out / "report.html"
    for path in scores, report:
        _check_output(path, options)

    models = pczoo.fit_zoo(train, models=names, n_jobs=options.jobs, **settings)
    _say("Scoring the test documents")
    result = pczoo.compare(models, test)
    write_text(csv_text(result.table.reset_index()), scores)
    result.report(report, f"Models of {options.data.resolve().name}")
    print(result)
    _say(f"Wrote {scores} and {report}")


def fit(options: Namespace) -> None:
    """Fit one model to the documents that are not marked as test, and save it."""
    name = inputs.model_name(options.model, baselines=False)
    model = pczoo.ZOO[name]()
    settings = inputs.model_settings(options)
    if unused := sorted(settings.keys() - model.get_params().keys()):
        raise ValueError(
            f"{name} has no label weight, so it takes no --{unused[0].replace('_', '-')}."
        )
    corpus = inputs.training_corpus(options, options.split_column)
    if column := "split" if options.data.is_dir() else options.split_column:
        tested = marked_as_test(corpus, column)
        _say(f"Leaving out {tested.sum():,} test documents")
        corpus = corpus.take(~tested)
    corpus = corpus.filter(inputs.min_docs(options), options.min_tokens)
    _say(corpus)
    _target(corpus, options.task, [name])
    _check_output(options.out, options)
    model.set_params(**settings).fit(corpus).save(options.out)
    _say(f"Wrote {options.out}")


def _predictions(model: FittedTopics, corpus: Corpus, shares: bool) -> pd.DataFrame:
    doc_topic, target = model.embed(corpus), model.target_
    parts = [pd.DataFrame({"id": corpus.ids})]
    if target is not None:
        scores = model.label_scores(doc_topic)
        names = (
            ["prediction"] if len(target.names) == 1 else [f"prediction[{n}]" for n in target.names]
        )
        parts.append(pd.DataFrame(target.decode(scores), columns=names))
        if target.kind != "regression":
            outputs = target.classes[1:] if target.kind == "binary" else target.outputs
            names = [f"probability[{output}]" for output in outputs]
            parts.append(pd.DataFrame(target.expectation(scores), columns=names))
    if shares or target is None:
        parts.append(pd.DataFrame(doc_topic, columns=model.get_feature_names_out()))
    return pd.concat(parts, axis=1)


def predict(options: Namespace) -> None:
    """Write a row for each new document, in the order of the input."""
    model = pczoo.load(options.model)
    corpus = inputs.new_corpus(options, model)
    _say(corpus)
    if options.out:
        _check_output(options.out, options)
    text = csv_text(_predictions(model, corpus, options.shares))
    if options.out:
        write_text(text, options.out)
    else:
        sys.stdout.write(text)
        sys.stdout.flush()
