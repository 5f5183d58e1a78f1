"""Each document's own mixture of topics, as the program declares it for that document.

Likelihoods, posteriors, the integrated label and `sample` all start from here.
"""

from dataclasses import replace

import jax
import numpy as np
from scipy.sparse import csr_array

from pczoo.answers import questions
from pczoo.answers.fit import Fit
from pczoo.answers.program import Program, declared_mixture
from pczoo.arrays import Indices, Matrix, Objects
from pczoo.inference.bag import Mixture
from pczoo.inference.documents import Documents
from pczoo.inference.objective import run_at
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.chunks import map_corpus
from pczoo.inference.runtime.tiles import Dataset, pack
from pczoo.inference.shapes import Tensor
from pczoo.models import Head
from pczoo.models.word_terms import at_the_map, left_out


def _unlabelled(fit: Fit, counts: Matrix, covariates: Matrix) -> Dataset:
    return Dataset(
        csr_array(counts), np.full((len(counts), fit.head.n_columns), np.nan), covariates
    )


def _read(fit: Fit, data: Dataset) -> Mixture:
    traits, declared, counts = fit.program.traits, fit.declared, data.counts
    if not (traits.topics_vary or traits.alpha_varies):
        alpha = np.broadcast_to(declared.alpha, (data.n_docs, len(declared.alpha)))
        return Mixture(counts, np.asarray(declared.looked_up).T, alpha, declared.word_model)

    def on_chunk(docs: Documents) -> tuple[Objects, Matrix]:
        probs, alpha = map(np.asarray, fit.ask(questions.own_mixtures, docs))
        sizes = np.bincount(docs.owner, (docs.counts > 0).sum(axis=1), len(alpha)).astype(int)
        by_document = np.split(probs[docs.counts > 0], sizes.cumsum()[:-1])
        return np.fromiter(by_document, object), alpha

    by_document, alpha = map_corpus(on_chunk, data, fit.hyper.n_topics, precise=True)
    entries = csr_array(
        (counts.data, np.arange(counts.nnz), counts.indptr), (data.n_docs, counts.nnz + 1)
    )
    word_topic = np.vstack([*by_document, np.ones(fit.hyper.n_topics)])  # so that none is empty
    return Mixture(entries, word_topic, alpha, declared.word_model)


def whole_topics(fit: Fit, covariates: Matrix, batch: Indices | None = None) -> Matrix:
    """The topics of documents with these covariates and batches, (documents, topics, words).

    If all documents have the same topics, there is only one of them.
    """
    if not fit.program.traits.topics_vary:
        return np.asarray(fit.declared.looked_up)[None]
    every_word = np.ones((len(covariates), fit.hyper.n_words))
    word_topic = _read(
        fit, _unlabelled(fit, every_word, covariates)._replace(batch=batch)
    ).word_topic[:-1]
    return word_topic.reshape(*every_word.shape, -1).transpose(0, 2, 1)


def _word_factor(
    program: Program, head: Head, values: questions.Values, docs: Documents
) -> tuple[Tensor, list[Tensor]]:
    """The factor ``words``, and the forms that it could take under the declared words."""
    outcome = run_at(program.objective, values.sites, docs, head, values.hyper, docs.start)
    words, alpha = declared_mixture(outcome, values.hyper)
    assert words is not None
    hyper = replace(values.hyper, alpha=alpha)
    used = [call.value for call in outcome.calls["word_term"] if call.arguments[0] is words]
    forms = [term(words, docs.start, hyper) for term in (at_the_map, left_out)]
    forms += [words.log_prob(docs.start), words.log_kernel(words.word_probs(docs.start))]
    return outcome.report.factors.get("words", forms[0]), forms + used


def _find_fault(fit: Fit) -> str:
    traits, rng = fit.program.traits, np.random.default_rng(0)
    if traits.ambiguity:
        return traits.ambiguity
    if np.ptp(fit.declared.pull) > 1e-9:
        return "gives embed a term that is no label's, so its prior on π is not Dirichlet"
    if traits.is_plain:
        return ""
    covariates = rng.normal(size=(16, fit.n_covariates))
    if not np.allclose(whole_topics(fit, covariates[:2]).sum(axis=-1), 1, atol=1e-4):
        return "has topics that do not sum to one over the vocabulary"
    counts = rng.multinomial(30, rng.dirichlet(np.full(fit.hyper.n_words, 0.5), len(covariates)))
    docs = pack(
        _unlabelled(fit, counts.astype(np.float64), covariates),
        fit.hyper.n_topics,
        dtype=np.float64,
    )
    docs.start[:] = rng.dirichlet(np.ones(fit.hyper.n_topics), len(counts))
    with on_host(float64=True):
        factor, forms = jax.device_get(fit.ask(_word_factor, docs))
    design = np.column_stack([*forms, np.ones(len(factor))])
    if np.allclose(design @ np.linalg.lstsq(design, factor)[0], factor, rtol=1e-5):
        return ""
    return (
        "has a factor 'words' that is not the likelihood of a mixture of the topics that it "
        "declares. Give embed and that factor the same docs.words(…)"
    )


def fault_of(fit: Fit) -> str:
    """Why the model's words cannot be scored, sampled or integrated over, or "" if they can."""
    fault = fit.memo.get("fault", lambda: _find_fault(fit))
    return (
        fault
        and f"pczoo cannot score, sample or integrate over the words of a variant that {fault}."
    )


def mixture_of(fit: Fit, data: Dataset, *, seeing: bool = False) -> Mixture:
    """The model of each of these documents. It is given their labels only if `seeing`."""
    if fault := fault_of(fit):
        raise ValueError(fault)
    return _read(fit, data if seeing else data._replace(labels=np.full_like(data.labels, np.nan)))
