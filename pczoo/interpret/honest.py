"""Topic shares that can be tested against a label without going round in a circle.

A supervised model bends its topics towards the labels of its training documents, so in those
documents the shares differ by label even when the label is noise. They are therefore cross-fitted:
each document's shares come from a model that never saw its label.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from pczoo.answers.fit import Fit
from pczoo.arrays import Indices, Matrix
from pczoo.data.splitting import cross_folds
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import Seen, Training
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, has_label
from pczoo.interpret.topics import matches

N_FOLDS = 3
CROSS_FITTED_VARIANCE = 2.0
"""Each pair of documents counts twice: the label of either helps to make the other's shares."""


class Shares(NamedTuple):
    """Each document's shares, and the factor on the variance of any statistic of them."""

    doc_topic: Matrix
    inflation: float = 1.0


def honest_shares(
    model: TopicModel,
    data: Dataset,
    groups: Indices,
    new_documents: bool,
    shares_of: Callable[[Fit, Dataset], Matrix],
) -> Shares:
    """The model's own shares or, on documents whose labels it learned from, cross-fitted ones."""
    if not model.record_.saw_labels:
        return Shares(shares_of(model.fit_, data))
    if model.seen_ is None and not new_documents:
        raise ValueError(
            "This model learned from labels, and a loaded model cannot tell whether these are its "
            "training documents. On those, its topics would seem to differ by label even if they "
            "do not. If the documents are new, pass new_documents=True."
        )
    if model.seen_ is None or not model.seen_.recognises(data.counts):
        return Shares(shares_of(model.fit_, data))
    if new_documents or not has_label(data.labels).any():
        raise ValueError(
            "The model was trained on these documents' labels, so its topics would seem to differ "
            "by label even if they do not. To cross-fit, pass those labels as y, and not "
            "new_documents. Or use other documents, or pczoo.LDA."
        )
    if groups.max() + 1 < N_FOLDS:
        raise ValueError(f"Cross-fitting needs {N_FOLDS} groups of documents or more.")

    doc_topic = np.empty((data.n_docs, len(model.components_)))
    twin = clone(model).set_params(n_topics=len(model.components_))
    if not isinstance(twin.init, str):  # given topics may have seen the labels too
        twin.set_params(init="auto", max_epochs=twin.max_epochs or TopicModel.max_epochs)
    elif model.start_ in ("lda", "contrast"):
        twin.set_params(init=model.start_)
    for kept, held in cross_folds(data.labels, groups, N_FOLDS, seed=0):
        part = data.take(kept)
        twin._fit(Training(model.schema_, part, groups[kept], Seen.of(part.counts, part)), Memo())
        doc_topic[held] = shares_of(twin.fit_, data.take(held))[
            :, matches(model.components_, twin.components_)[1]
        ]
    return Shares(doc_topic, CROSS_FITTED_VARIANCE)
