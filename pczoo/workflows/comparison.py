"""Compare fitted models on held-out documents."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from pczoo.answers.fit import fit_of
from pczoo.answers.likelihood import METHODS
from pczoo.answers.mixtures import fault_of
from pczoo.arguments import check_choice, draw_seed, examples
from pczoo.arrays import Matrix
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import (
    CountsLike,
    GroupsLike,
    LabelsLike,
    batch_of,
    batched,
    groups_of,
    labels_of,
    matrix_of,
)
from pczoo.data.validation import as_counts
from pczoo.estimator.baseline import LinearBaseline
from pczoo.estimator.fitted import teachers_of
from pczoo.estimator.model import TopicModel
from pczoo.evaluate import scoring
from pczoo.evaluate.results import COLUMNS, NOT_NEW, Evidence, Results
from pczoo.evaluate.scoring import Scorecard
from pczoo.evaluate.verdict import Verdict, verdict_of
from pczoo.inference.runtime.threads import one_blas_thread, thread_map
from pczoo.inference.runtime.tiles import Dataset, has_label
from pczoo.limits import FEWEST_ANONYMOUS
from pczoo.models.heads import TASKS, Head


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Results):
    """What `compare` found.

    Attributes
    ----------
    table : DataFrame
        A row for each model. NLLs are in nats, a token or a label. `label_nll_train_mode` has
        seen the label, so it ranks nothing.
    differences : DataFrame
        By score and model: the difference from the best model, and its paired 95% interval, or
        the `reason` that it has none.
    intervals : DataFrame
        By score and model, the base rate among them: each score's own 95% interval.
    documents : DataFrame
        By model and document: log probabilities with no λ in them, and the total variation
        distance between the two MAP embeddings.
    predictions : dict
        Each model's probabilities, or means, as (documents, outputs).
    base_rate : Series
        The label scores of a model that knows the covariates, if any, and no word.
    """

    def verdict(self) -> Verdict:
        """Whether anything predicts, which models tie, which to use, and which not to trust.

        Returns
        -------
        Verdict
            Its `recommended` is a model's name, or None. Printing it gives its reasons.
        """
        return verdict_of(self)

    def report(
        self,
        path: str | PathLike[str],
        title: str = "Model comparison",
        notes: Sequence[str] | None = None,
    ) -> None:
        """Write the topics, scores and curves to one HTML file that works offline.

        Parameters
        ----------
        path : path
        title : str
        notes : list of str, optional
            What was dropped on the way. By default the test corpus's own notes, less any that
            quote the ids of documents.
        """
        from pczoo.report.comparison import write_report  # Matplotlib is slow to import

        own = self.X.public_notes if isinstance(self.X, Corpus) else ()
        write_report(self, path, title, own if notes is None else notes)


def compare(
    models: Mapping[str, Any],
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    groups: GroupsLike = None,
    method: str | Sequence[str] = "auto",
    integrated: bool = True,
    batch: GroupsLike = None,
    **settings: Any,
) -> Comparison:
    """Score fitted models on documents that they were not fitted to.

    Parameters
    ----------
    models : dict
        By name: topic models, and any fitted scikit-learn predictors as baselines.
    X, y
        Test counts and labels, or a `Corpus`. Without labels, only the words are scored.
    covariates : DataFrame, optional
        For the models that were fitted with them.
    groups : (documents,) or str, optional
        As in `fit`. Intervals take each group for one observation.
    method : str or list of str
        Estimators of the word likelihood. The first gives `word_nll`. An empty list skips them.
    integrated : bool
        Also score the labels with the shares integrated out, which takes sampling.
    **settings
        For `heldout_likelihood`, such as ``protocol="completion"``.
    batch : (documents,) or str, optional
        Each document's batch, for a model that was fitted with batches.

    Returns
    -------
    Comparison
    """
    X = batched(X, batch)
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict of fitted models by name, with at least one.")
    methods = [method] if isinstance(method, str) else list(method)
    for name in methods:
        check_choice("method", name, METHODS)
    y, seed = labels_of(X, y), draw_seed(settings.get("random_state", 0))
    _check_vocabularies(models)
    own = {name: m for name, m in models.items() if isinstance(m, TopicModel | LinearBaseline)}
    n_docs = as_counts(matrix_of(X)).shape[0]
    head = None if y is None else _common_head(models, y, n_docs)
    if head is not None:
        y = _without_unknown(head, y, n_docs)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model does not know the batches")
        datasets = {name: _dataset(model, X, y, covariates) for name, model in own.items()}
    counts = next(iter(datasets.values())).counts if own else as_counts(matrix_of(X))
    found_groups = groups_of(X, counts, groups)
    labels = None if head is None else head.encode(y, counts.shape[0])
    if labels is None or not has_label(labels).any():
        head, labels = None, None
    not_new = _not_new(own, X, datasets, groups)

    def score_labels(name: str, card: Scorecard) -> None:
        model = models[name]
        if isinstance(model, TopicModel) and head is not None and model.schema_.has_labels:
            score_own_labels(
                card, *_adapted(model, X, covariates, datasets[name]), seed, integrated
            )
        elif isinstance(model, LinearBaseline) and head is not None:
            score_own_labels(card, model, datasets[name], seed, integrated)
        elif name not in own and head is not None and labels is not None:
            scoring.score_forecast(
                card, head, labels, head.forecast_of(model, matrix_of(X), labels)
            )
            _without_shares(card, integrated)

    cards = score_all(models, datasets, score_labels, methods, settings)
    reference = reference_card(own, datasets) if head else {}
    evidence = Evidence(cards | reference, next(iter(reference), None), head, found_groups, not_new)
    return comparison_of(evidence, models, X, y, covariates, labels)


def score_all(
    models: Mapping[str, Any],
    datasets: Mapping[str, Dataset],
    score_labels: Callable[[str, Scorecard], None],
    methods: list[str],
    settings: dict[str, Any],
) -> dict[str, Scorecard]:
    """Each model's scores of the words and of the labels, worked out side by side."""

    def score_words(name: str, card: Scorecard) -> None:
        card.row["fit_seconds"] = getattr(models[name], "fit_time_", np.nan)
        if isinstance(models[name], TopicModel):
            scoring.score_words(card, models[name], datasets[name], methods, **settings)

    # In this order, threads compile different programs, and do not wait for the same one.
    jobs = [(score, name, Scorecard()) for name in models for score in (score_words, score_labels)]
    with one_blas_thread():
        thread_map(lambda job: job[0](*job[1:]), jobs)
    found = [card for _, _, card in jobs]
    return dict(zip(models, map(Scorecard.joined, found[::2], found[1::2]), strict=True))


def comparison_of(
    evidence: Evidence,
    models: Mapping[str, Any],
    X: CountsLike,
    y: LabelsLike,
    covariates: CovariatesLike,
    labels: Matrix | None,
) -> Comparison:
    """The tables that follow from these scores."""
    cards, reference = {name: evidence.cards[name] for name in models}, evidence.reference
    table = pd.DataFrame([card.row for card in cards.values()], pd.Index(list(cards), name="model"))
    known = [name for name in COLUMNS if name in table]
    documents = {name: pd.DataFrame(card.documents) for name, card in cards.items()}
    forecasts = {name: card.forecast for name, card in cards.items() if card.forecast is not None}
    return Comparison(
        table=table[known + [name for name in table if name not in known]],
        differences=evidence.differences(),
        intervals=evidence.intervals(),
        documents=pd.concat(documents, names=["model", "document"]),
        predictions={name: each.mean for name, each in forecasts.items() if each.mean is not None},
        base_rate=pd.Series(
            evidence.cards[reference].row if reference else {}, name=reference, dtype=float
        ),
        models=dict(models),
        head=evidence.head,
        X=X,
        y=y,
        covariates=covariates,
        groups=evidence.groups,
        encoded_labels=labels,
        evidence=evidence,
        rankings={name: each.ranking for name, each in forecasts.items()},
    )


def _without_unknown(head: Head, y: LabelsLike, n_docs: int) -> LabelsLike:
    y, unknown = head.without_unknown(y, n_docs)
    if len(unknown):
        warnings.warn(
            f"{len(unknown):,} test documents have a class that training lacked: "
            f"{examples(pd.unique(unknown))}. No model can predict those, so they are left out of "
            "the label scores.",
            stacklevel=3,
        )
    return y


def _dataset(
    model: TopicModel | LinearBaseline, X: CountsLike, y: LabelsLike, covariates: CovariatesLike
) -> Dataset:
    if not hasattr(model, "schema_"):
        raise ValueError(f"This {type(model).__name__} is not fitted yet. Call fit(X, y) first.")
    schema = model.schema_
    return schema.dataset(
        X, y if schema.has_labels else None, covariates if schema.covariates else None
    )


def _adapted(
    model: TopicModel, X: CountsLike, covariates: CovariatesLike, data: Dataset
) -> tuple[TopicModel, Dataset]:
    """The model after it has learned the wording of any new batches, as a user would have it do.

    That uses their words and no label. The words themselves are scored without it.
    """
    known = model.schema_.batches
    batch = batch_of(X, data.n_docs, known.column)
    if batch is None or not known.names:
        return model, data
    new = known.unknown(batch)
    batch = batch.mask(new.notna() & (new.map(new.value_counts()).astype(float) < FEWEST_ANONYMOUS))
    model = model.with_batches(X, batch, covariates=covariates)
    return model, data._replace(batch=model.schema_.batches.encode(batch))


def _without_shares(card: Scorecard, integrated: bool) -> None:
    """A model with no topics has no other calibration, and no shares to integrate out."""
    if "label_nll" in card.metrics:
        card.record("label_nll_recalibrated", card.metrics["label_nll"])
        if integrated:
            scoring.score_without_shares(card)


def score_own_labels(
    card: Scorecard, model: TopicModel | LinearBaseline, data: Dataset, seed: int, integrated: bool
) -> None:
    """Every score of the labels, for one of pczoo's own models."""
    if isinstance(model, LinearBaseline):
        scoring.score_prediction(card, model._predict(data), data.labels)
        _without_shares(card, integrated)
        return
    fit = fit_of(model)
    prediction = fit.predict(data)
    scoring.score_prediction(card, prediction, data.labels)
    scoring.score_recalibrated(card, fit, data, prediction)
    scoring.score_themes(card, model, data, prediction)
    if fit.program.traits.has_train_mode:
        scoring.score_train_mode(card, fit, data, prediction)
    if integrated and not fault_of(fit):
        scoring.score_integrated(card, fit, data, prediction, seed)


def reference_card(
    models: Mapping[str, TopicModel | LinearBaseline], datasets: Mapping[str, Dataset]
) -> dict[str, Scorecard]:
    """The scores of the model that knows no word, from the first model that kept one."""
    for name, model in models.items():
        bases = (
            [model.base_rate_]
            if isinstance(model, LinearBaseline)
            else model.fit_.calibrations.rows[:-1]
        )
        if bases and model.schema_.has_labels:
            data, head, card = datasets[name], bases[0].head_for(model.schema_.head), Scorecard()
            scores = bases[0].apply(np.zeros((data.n_docs, head.n_outputs)), data.covariates)
            scoring.score_forecast(card, head, data.labels, head.forecast(scores, data.labels))
            name = "Covariates alone" if model.schema_.covariates else "Base rate"
            return {name + "*" * (name in models): card}
    return {}


def _check_vocabularies(models: Mapping[str, Any]) -> None:
    topical = {name: model for name, model in models.items() if isinstance(model, TopicModel)}
    sizes = {name: fit_of(model).hyper.n_words for name, model in topical.items()}
    words = {tuple(m.vocabulary_) for m in topical.values() if m.vocabulary_ is not None}
    if len(set(sizes.values())) > 1 or len(words) > 1:
        raise ValueError(
            f"The models have different vocabularies (of sizes {sizes}), so their likelihoods "
            "cannot be compared. Fit them all to the same columns."
        )


def _not_new(
    models: Mapping[str, TopicModel | LinearBaseline],
    X: CountsLike,
    datasets: Mapping[str, Dataset],
    groups: GroupsLike,
) -> str:
    """Warn if these documents would flatter the models, and say why. Otherwise return ""."""
    marks, asked = None, set()
    for name, model in models.items():
        for seen in filter(None, [model.seen_, *teachers_of(model)]):
            if id(seen.marks) not in asked:
                asked.add(id(seen.marks))
                marks = marks or model.schema_.marks(X, datasets[name], groups)
                if seen.recognises(marks):
                    warnings.warn(
                        f"{NOT_NEW.capitalize()}: copies, near copies, ids or groups are in both "
                        "the "
                        "training and the test documents. The scores will be better than new ones "
                        "would get, so they get no intervals.",
                        stacklevel=3,
                    )
                    return NOT_NEW
    return ""


def _common_head(models: Mapping[str, Any], y: LabelsLike, n_docs: int) -> Head | None:
    heads: list[Head] = [
        m.schema_.head for m in models.values() if hasattr(m, "schema_") and m.schema_.has_labels
    ]
    if not heads:
        regressors = [
            m for m in models.values() if hasattr(m, "__sklearn_tags__") and is_regressor(m)
        ]
        return TASKS["regression" if regressors else "classification"].learn(y, n_docs)
    # Heads can differ, as an ordinal and a categorical one do, if they describe the same labels.
    if (
        len({(len(head.coding.names), frozenset(head.coding.classes.tolist())) for head in heads})
        > 1
    ):
        raise ValueError(
            "The models were fitted to different kinds of label, or different classes."
        )
    return heads[0]
