"""What a model's inputs looked like in training, and so how to read new ones."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.arrays import Indices
from pczoo.data.batches import Batches, check_not_the_label
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import Covariate, CovariatesLike, encode_covariates, learn_covariates
from pczoo.data.inputs import (
    Columns,
    CountsLike,
    GroupsLike,
    LabelsLike,
    batch_of,
    batched,
    check_order,
    groups_of,
    labels_of,
    matrix_of,
)
from pczoo.data.validation import as_counts
from pczoo.estimator.seen import Marks, Seen
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models.heads import NO_LABELS, Head


def covariates_of(X: CountsLike, covariates: CovariatesLike) -> CovariatesLike:
    """`covariates`, or else those of a corpus."""
    return X.covariates if covariates is None and isinstance(X, Corpus) else covariates


@dataclass(frozen=True, eq=False)
class Schema:
    """The words, the kind of label, the coding of the covariates, and the batches."""

    columns: Columns
    head: Head
    covariates: tuple[Covariate, ...]
    owner: str
    batches: Batches = Batches()

    @property
    def has_labels(self) -> bool:
        """Whether the fit saw any label."""
        return self.head.n_outputs > 0

    def require_labels(self) -> Head:
        """The head, of a model that has labels."""
        if not self.has_labels:
            raise ValueError("This model was fitted without labels. Call fit(X, y) to use them.")
        return self.head

    def words_only(self, X: CountsLike) -> Dataset:
        """New documents with blank labels and average covariates, for what needs neither."""
        counts = self.columns.counts(X, self.owner)
        n_docs, width = counts.shape[0], sum(len(each.columns) for each in self.covariates)
        blank = np.full((n_docs, self.head.n_columns), np.nan)
        return Dataset(counts, blank, np.zeros((n_docs, width)))

    def for_shares(self, fit: Fit, X: CountsLike, covariates: CovariatesLike) -> Dataset:
        """New documents to embed or to score. They need covariates only if the program does."""
        if fit.program.traits.reads_covariates:
            return self.dataset(X, None, covariates)
        return self._in_batches(self.words_only(X), X)

    def batched(self, X: CountsLike, batch: GroupsLike) -> CountsLike:
        """`X` with a batch that the user has passed to this model."""
        if batch is not None and not self.batches.names:
            raise ValueError("This model was fitted without batches. Leave batch out.")
        return batched(X, batch)

    def marks(self, X: CountsLike, data: Dataset, groups: GroupsLike) -> Marks:
        """The marks by which a model would know these documents."""
        return Marks.of(X, data.counts, self.columns.names, groups)

    def _in_batches(self, data: Dataset, X: CountsLike) -> Dataset:
        if not self.batches.names:
            return data
        if (batch := batch_of(X, data.n_docs, self.batches.column)) is None:
            raise ValueError(
                "This model was fitted with batches. Pass each document's as batch=, with a blank "
                "for one that has none."
            )
        return data._replace(batch=self.batches.encode(batch))

    def dataset(
        self, X: CountsLike, y: LabelsLike = None, covariates: CovariatesLike = None
    ) -> Dataset:
        """New documents as numbers. Without `y`, the labels are blank, even for a corpus."""
        if covariates is not None and not self.covariates:
            raise ValueError("This model was fitted without covariates. Leave them out.")
        data = self.words_only(X)
        check_order(X, y=y, covariates=covariates)
        coded = encode_covariates(self.covariates, covariates_of(X, covariates), data.n_docs)
        labels = data.labels if y is None else self.require_labels().encode(y, data.n_docs)
        return self._in_batches(Dataset(data.counts, labels, coded), X)


class Training(NamedTuple):
    """Checked training documents, which several fits can share."""

    schema: Schema
    data: Dataset
    groups: Indices
    seen: Seen

    @classmethod
    def of(
        cls,
        X: CountsLike,
        y: LabelsLike,
        covariates: CovariatesLike,
        groups: GroupsLike,
        head: Head,
    ) -> "Training":
        """Learn the schema, and encode the documents by it."""
        counts = as_counts(matrix_of(X))
        y = labels_of(X, y)
        covariates = covariates_of(X, covariates)
        n_docs = counts.shape[0]
        learned = head.learn(y, n_docs)
        labels = np.empty((n_docs, 0)) if learned is None else learned.encode(y, n_docs)
        check_order(X, y=y, covariates=covariates, groups=groups)
        found = groups_of(X, counts, groups)
        coding = learn_covariates(covariates, found)
        data = Dataset(counts, labels, encode_covariates(coding, covariates, n_docs))
        schema = Schema(Columns.of(X, counts), learned or NO_LABELS, coding, "")
        if (batch := batch_of(X, n_docs)) is not None:
            schema = replace(schema, batches=Batches().extended(batch))
            data = data._replace(batch=schema.batches.encode(batch))
            check_not_the_label(schema.head.signal(labels), np.asarray(data.batch))
        marks = Marks.of(X, counts, schema.columns.names, groups)
        return cls(schema, data, found, Seen.of(marks, found, schema.head.signal(labels)))

    def without_covariates(self) -> "Training":
        """The same documents, as if they had come with no covariates."""
        data = self.data._replace(covariates=self.data.covariates[:, :0])
        return self._replace(schema=replace(self.schema, covariates=()), data=data)

    def schema_for(self, owner: object, head: Head) -> Schema:
        """The schema of one model, whose head may have a link of its own."""
        return replace(self.schema, head=head, owner=type(owner).__name__)
