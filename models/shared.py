"""What the models have in common: hyperparameters, priors, the embedding and the word model."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from pczoo.inference.declarations import declare
from pczoo.inference.documents import Words
from pczoo.inference.embedders.base import Embedder, Term
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.shapes import Coef, PerDoc, Scalar, Shares, Tensor, Topics, product
from pczoo.inference.word_model import MULTINOMIAL, WordModel
from pczoo.models.heads.base import Head
from pczoo.models.heads.likelihood import COEF_SCALE


class Seeds(NamedTuple):
    """The word, the topic and the pseudo-count of each seed."""

    words: Tensor
    topics: Tensor
    counts: Tensor


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hyper:
    """Hyperparameters. Only the two sizes and the word term are compiled in.

    Attributes
    ----------
    n_topics, n_words
        K, and the size of the vocabulary.
    alpha, topic_prior
        Concentrations of the Dirichlet priors on each document's shares and on each topic.
        α is a number, or has the shape (topics,) or (documents, topics).
    label_weight
        λ.
    solver
        What finds the MAP embedding.
    real_words
        A mask, when the topics are padded so that vocabularies of about the same size share a
        compiled program. A program that could notice the padding gets none.
    word_model, word_term
        log p(x | π), and the name of what stands in for log p(x): see `word_term`.
    training
        Whether this run takes a step. It is traced, so test it with ``jnp.where``.
    seeds
        More pseudo-counts, for some words in some topics.
    effect_scales
        For PC-linear, σ: the scale of the prior on each word's effect, (words, outputs).
    batch_factors
        B, (batches, words), if the documents come in batches. `Documents.words` applies it.
    """

    n_topics: int = field(metadata={"static": True})
    n_words: int = field(metadata={"static": True})
    alpha: Scalar = 0.1
    label_weight: Scalar = 1.0
    topic_prior: Scalar = 0.1
    solver: Embedder = Newton()
    real_words: Scalar = True
    word_model: WordModel = MULTINOMIAL
    word_term: str = field(default="map", metadata={"static": True})
    training: Scalar = False
    seeds: Seeds | None = None
    effect_scales: Scalar = 1.0
    batch_factors: Tensor | None = None


def parameters(head: Head, hyper: Hyper) -> tuple[Topics, Coef]:
    """φ and η of an objective, as NumPyro params with their log priors as factors.

    Topics are logits, and their prior is the Dirichlet's density in that basis. NumPyro's
    stick-breaking simplex loses too much precision over thousands of words. The logits have a row
    for each word, since that is how documents look them up.

    Parameters
    ----------
    head : Head
    hyper : Hyper

    Returns
    -------
    topic_word : (topics, words)
    coef : (outputs, topics)
    """
    logits = numpyro.param("topic_logits", jnp.zeros((hyper.n_words, hyper.n_topics)))
    coef = numpyro.param("coef", jnp.zeros((head.n_outputs, hyper.n_topics)))
    log_totals = jax.nn.logsumexp(logits, axis=0)
    log_prior = (logits.sum(axis=1) - log_totals.sum()).sum(where=hyper.real_words)  # Σ log φ
    numpyro.factor("topic_prior", hyper.topic_prior * log_prior)
    if hyper.seeds is not None:
        words, topics, counts = hyper.seeds
        numpyro.factor("seeds", (counts * (logits[words, topics] - log_totals[topics])).sum())
    numpyro.factor("coef_prior", -0.5 * jnp.sum((coef / COEF_SCALE) ** 2))
    return numpyro.deterministic("topic_word", jnp.exp(logits - log_totals).T), coef


def embed(words: Words, hyper: Hyper, label_term: Term | None = None) -> Shares:
    """argmax W(π), which is predict mode, or argmax W(π) + label_term(π), which is train mode.

    This call is the program's declaration of its documents. Their likelihoods and posteriors are
    those of these `words`, under the prior Dirichlet(``hyper.alpha``). Gradients pass through the
    result to everything that it depends on.

    Parameters
    ----------
    words : Words
    hyper : Hyper
    label_term : callable, optional
        From the shares to a value for each document. It must be concave.

    Returns
    -------
    (documents, topics)
    """
    return declare("embed", hyper.solver, words, hyper.alpha, label_term).doc_topic


def embedding_prior(doc_topic: Shares, hyper: Hyper) -> PerDoc:
    """α Σ log π: Dirichlet(α) in the softmax basis, where it has a mode for every α > 0.

    Parameters
    ----------
    doc_topic : (documents, topics)
    hyper : Hyper

    Returns
    -------
    (documents,)
    """
    return (hyper.alpha * jnp.log(doc_topic)).sum(-1)


def sample_topics(hyper: Hyper) -> Tensor:
    """φ_k ~ Dirichlet(topic_prior). At a fitted model's ``params_``, their logits give φ."""
    logits = numpyro.param("topic_logits", jnp.empty(0))
    fitted = jax.nn.softmax(logits.T) if logits.size else None
    prior = dist.Dirichlet(jnp.full((hyper.n_topics, hyper.n_words), hyper.topic_prior))
    return numpyro.sample("topic_word", prior.to_event(1), obs=fitted)


def sample_head(head: Head, hyper: Hyper, covariates: Tensor | None) -> tuple[Head, Coef]:
    """η ~ Normal(0, 30²), and the head at its intercept, covariates' weights and own params.

    A fitted model's ``head_`` brings its calibration, which scales and shifts them.
    """
    prior = dist.Normal(jnp.zeros((head.n_outputs, hyper.n_topics)), COEF_SCALE)
    coef, drawn = numpyro.sample("coef", prior.to_event(2)), head.drawn(covariates)
    if head.calibration is None:
        return drawn, coef
    offset = head.calibration.apply(drawn.offset, covariates)
    return replace(head, offset=offset), head.calibration.factor * coef


def sample_words(
    lengths: Tensor, topic_word: Tensor, hyper: Hyper, counts: Tensor | None
) -> tuple[Shares, Tensor]:
    """π ~ Dirichlet(α) and x ~ the word model at πφ, inside the plate of documents."""
    doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(hyper.alpha * jnp.ones(hyper.n_topics)))
    word_probs = product(doc_topic[:, None], topic_word)[:, 0]  # each may have topics of its own
    words = hyper.word_model.distribution(word_probs, lengths)
    return doc_topic, numpyro.sample("counts", words, obs=counts)
