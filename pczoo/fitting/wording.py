"""Learn each batch's wording: the factor B[g, w] ~ Gamma(a, a) that it puts on each word.

    p(w | π, g) = Σ_k π[k] φ[k, w] B[g, w] / Z[g, k]

B comes from the words alone, so all the models of a zoo share it, and training holds it fixed.
A batch that merely has more of some topic gains nothing from B, since Z cancels a factor that is
common to a topic's words.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from pczoo.answers.fit import Fit
from pczoo.answers.mixtures import fault_of
from pczoo.arrays import Mask, Matrix
from pczoo.fitting.folds import minibatches
from pczoo.fitting.problem import Problem
from pczoo.fitting.starts import effective_counts, noisy_unigrams, priors_of
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset
from pczoo.inference.shapes import normalise
from pczoo.inference.training.online import CVB0, fit_online
from pczoo.models import Bursty, WordModel
from pczoo.recipe import Recipe

CELLS_AT_ONCE = 2**20
"""Non-zeros × topics that are held at once."""


def _members(data: Dataset, n_batches: int) -> csr_array:
    """Ones, as (batches, documents). The documents of no batch are left out."""
    assert data.batch is not None
    places = data.batch, np.arange(data.n_docs)
    return csr_array((1.0 * (data.batch > 0), places), (n_batches, data.n_docs))


def _updated(
    factors: Matrix,
    topic_word: Matrix,
    doc_topic: Matrix,
    data: Dataset,
    word_model: WordModel,
    prior: float,
) -> Matrix:
    """A step of EM:  B ← (observed + a) / (expected without B + a)."""
    assert data.batch is not None
    counts, word_topic = data.counts, np.ascontiguousarray(topic_word.T)
    totals = factors @ word_topic
    weights = doc_topic / totals[data.batch]
    owners, mixed = np.repeat(np.arange(data.n_docs), np.diff(counts.indptr)), np.empty(counts.nnz)
    for part in gen_batches(max(counts.nnz, 1), CELLS_AT_ONCE // len(topic_word)):
        mixed[part] = np.einsum("ek,ek->e", weights[owners[part]], word_topic[counts.indices[part]])
    observed = counts.data.astype(np.float64)
    if isinstance(word_model, Bursty):
        observed = word_model.effective(
            observed, mixed * factors[data.batch[owners], counts.indices]
        )

    def like_counts(values: Matrix) -> csr_array:
        return csr_array((values, counts.indices, counts.indptr), counts.shape)

    members = _members(data, len(factors))
    by_topic = members @ (weights * (like_counts(observed / mixed) @ word_topic))
    by_word = (members @ like_counts(observed)).toarray()
    return np.asarray((by_word + prior) / (by_topic / totals @ topic_word + prior), np.float32)


def learn_factors(problem: Problem) -> Matrix:
    """B, by turns with label-free topics. It begins as each batch's departure from the unigram."""
    hyper, recipe = problem.hyper, problem.recipe
    assert hyper.batch_factors is not None
    batches = minibatches(problem, problem.everyone, online=True)
    data, free = problem.data.take(batches.rows), np.ones(hyper.n_topics, bool)
    counts = effective_counts(problem, batches.rows)
    by_word = (_members(data, len(hyper.batch_factors)) @ counts).toarray()
    expected = np.outer(by_word.sum(axis=1), normalise(counts.sum(axis=0)))
    factors = ((by_word + recipe.batch_prior) / (expected + recipe.batch_prior)).astype(np.float32)
    topic_word = noisy_unigrams(problem, batches.rows)[0]
    for done in range(recipe.batch_rounds):
        priors = priors_of(problem)._replace(batch_factors=factors)
        how = {"nearly_fitted": done > 0, "settle": False}
        topic_word, _ = fit_online(
            CVB0, batches, topic_word, free, priors, problem.seed, problem.deadline, **how
        )
        given = topic_word, batches.doc_topic(), data, hyper.word_model, recipe.batch_prior
        factors = _updated(factors, *given)
        if problem.out_of_time:
            break
    return factors


def with_new_batches(fit: Fit, data: Dataset, is_new: Mask, recipe: Recipe) -> Fit:
    """The fit with the rows of B that are new, learned from these documents under its topics."""
    known = fit.hyper.batch_factors
    assert known is not None
    if fault := fault_of(fit):
        raise ValueError(fault)
    factors = np.vstack([known, np.ones((len(is_new) - len(known), known.shape[1]), np.float32)])
    program, topic_word = replace(fit.program, traces=Memo()), np.asarray(fit.declared.looked_up)

    def at(factors: Matrix) -> Fit:
        return replace(fit, program=program, hyper=replace(fit.hyper, batch_factors=factors))

    # The first step takes every document for an average one, as `learn_factors` does.
    doc_topic = np.tile(fit.answer(data._replace(batch=None)).doc_topic.mean(0), (data.n_docs, 1))
    for done in range(3 * recipe.batch_rounds):
        doc_topic = at(factors).answer(data).doc_topic if done else doc_topic
        found = _updated(
            factors, topic_word, doc_topic, data, fit.hyper.word_model, recipe.batch_prior
        )
        factors = np.where(is_new[:, None], found, factors)
    return at(factors)
