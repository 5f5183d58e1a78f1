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
from pczoo.data.inputs import CountsLike, GroupsLike, groups_of
from pczoo.data.splitting import cross_folds
from pczoo.estimator.fitted import teachers_of
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import Training
from pczoo.estimator.seen import Marks, Seen
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, has_label
from pczoo.interpret.topics import matches
from pczoo.intervals import CROSS_FITTED_VARIANCE

N_FOLDS = 3


class Shares(NamedTuple):
    """Each document's shares and group, and the factor on the variance of any statistic of them."""

    doc_topic: Matrix
    groups: Indices
    inflation: float = 1.0


def _was_taught(model: TopicModel, marks: Marks, new_documents: bool) -> bool:
    """Whether these documents' labels shaped the topics.

    The user's word that they are new outweighs their ids and groups, but not their being copies.
    """
    teachers = teachers_of(model)
    knows = Seen.has_copies if new_documents else Seen.recognises
    if any(knows(each, marks) for each in teachers if each is not None):
        return True
    if None in teachers and not new_documents:
        raise ValueError(
            "These topics learned from labels, and a loaded model cannot tell whether these are "
            "its "
            "training documents. On those, its topics would seem to differ by label even if they "
            "do not. If the documents are new, pass new_documents=True."
        )
    return False


def honest_shares(
    model: TopicModel,
    X: CountsLike,
    data: Dataset,
    given_groups: GroupsLike,
    new_documents: bool,
    shares_of: Callable[[Fit, Dataset], Matrix],
) -> Shares:
    """The model's own shares or, on documents whose labels it learned from, cross-fitted ones."""
    groups, marks = (
        groups_of(X, data.counts, given_groups),
        model.schema_.marks(X, data, given_groups),
    )
    for seen in filter(None, [model.seen_, *teachers_of(model)]):
        groups = seen.regrouped(groups, marks)
    if not _was_taught(model, marks, new_documents):
        return Shares(shares_of(model.fit_, data), groups)
    if new_documents or not has_label(data.labels).any():
        raise ValueError(
            "The topics were trained on the labels of these documents, of near copies or of the "
            "same ids or groups, so they would seem to differ by label even if they do not. To "
            "cross-fit, pass those labels as y, and not new_documents. Or use other documents, or "
            "pczoo.LDA. If only the names of ids or groups are the same, pass new_documents=True."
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
        twin._fit(
            Training(model.schema_, part, groups[kept], Seen.of(marks, groups, data.labels)), Memo()
        )
        doc_topic[held] = shares_of(twin.fit_, data.take(held))[
            :, matches(model.components_, twin.components_)[1]
        ]
    return Shares(doc_topic, groups, CROSS_FITTED_VARIANCE)
