"""Try a variant on simulated documents, to learn whether its file will need its class."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from pczoo.answers.fit import Fit
from pczoo.answers.mixtures import fault_of, whole_topics
from pczoo.answers.program import Program
from pczoo.arrays import Matrix
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models import pcslda

LENGTHS = (1, 3, 10, 30, 100, 300, 1000)
TOLERANCE = 1e-3


class Probe(NamedTuple):
    """Documents drawn from the topics, and the variant's answers.

    Attributes
    ----------
    counts : (entries, 3)
        The row, word and count of each.
    is_standard, has_standard_train_mode
        Whether PC-sLDA's program gives the same predictions and word scores; and train mode.
    """

    counts: Matrix
    covariates: Matrix
    doc_topic: Matrix
    scores: Matrix
    is_standard: bool
    has_standard_train_mode: bool

    def documents(self, fit: Fit) -> Dataset:
        """The documents, with blank labels."""
        rows, words, values = self.counts.T
        counts = csr_array((values, (rows, words)), shape=(len(self.covariates), fit.hyper.n_words))
        return Dataset(
            counts, np.full((counts.shape[0], fit.head.n_columns), np.nan), self.covariates
        )

    def is_met_by(self, fit: Fit) -> bool:
        """Whether a model gives these answers."""
        return _agree(fit.answer(self.documents(fit))[:2], (self.doc_topic, self.scores))


def _agree(found: object, expected: object) -> bool:
    """Whether two trees of arrays are the same, but for the solver's tolerance."""
    if len({jax.tree.structure(found), jax.tree.structure(expected)}) > 1:
        return False
    return all(
        np.shape(a) == np.shape(b)
        and np.allclose(a, b, 0, TOLERANCE * np.max(np.abs(b), initial=1))
        for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    )


def probe_variant(fit: Fit) -> Probe:
    """Compare a variant with PC-sLDA's program, at the same params."""
    rng, n_topics = np.random.default_rng(0), fit.hyper.n_topics
    word_probs = rng.dirichlet(np.full(n_topics, 0.3), len(LENGTHS)) @ fit.topic_word
    counts = rng.multinomial(LENGTHS, word_probs / word_probs.sum(axis=1, keepdims=True))
    entries = np.column_stack([*counts.nonzero(), counts[counts > 0]])
    covariates = rng.normal(size=(len(LENGTHS), fit.n_covariates))
    probe = Probe(entries, covariates, np.empty(0), np.empty(0), False, False)
    data = probe.documents(fit)
    doc_topic, scores, _ = fit.answer(data)
    probe = probe._replace(doc_topic=doc_topic, scores=scores)

    traits, given = fit.program.traits, (fit.head, fit.hyper, fit.params, fit.n_covariates)
    if traits.own_scores or traits.reads_covariates or not traits.declares_topics or fault_of(fit):
        return probe
    program = replace(Program.of(pcslda, *given), margin=fit.program.margin)
    standard = replace(fit, program=program, exact_topics=fit.topic_word)
    same_words = np.allclose(whole_topics(fit, covariates), fit.topic_word, 1e-4, 0)
    if not (
        same_words
        and _agree(fit.declared[2:4], standard.declared[2:4])
        and probe.is_met_by(standard)
    ):
        return probe
    same = fit.program.traits.has_train_mode
    if same and fit.head.n_outputs:
        data = data._replace(labels=fit.head.given(fit.params).draw(np.zeros_like(scores), 0))
        same = _agree(*(each.answer(data, seeing=True).doc_topic for each in (fit, standard)))
    return probe._replace(is_standard=True, has_standard_train_mode=same)
