"""What the models have in common: hyperparameters, priors, the embedding and the word model."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from pczoo.inference.embedding import Solver
from pczoo.inference.newton import Newton, Term
from pczoo.inference.tiles import Words, exact
from pczoo.models.heads import Coef, Head, Shares

Topics = Float[Array, "topic word"]

COEF_SCALE = 30.0
"""Shares are small and vary little, so good weights are large. A unit prior would bury them."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hyper:
    """Hyperparameters. Only the two sizes are compiled in.

    Attributes
    ----------
    alpha, topic_prior
        Concentrations of the Dirichlet priors on each document's shares and on each topic.
    label_weight
        λ.
    solver
        What finds the MAP embedding.
    real_words
        A mask for objectives, when `n_words` includes padding that lets vocabularies of about the
        same size share a compiled program. The logits of padding must be hugely negative.
    """

    n_topics: int = field(metadata={"static": True})
    n_words: int = field(metadata={"static": True})
    alpha: Any = 0.1
    label_weight: Any = 1.0
    topic_prior: Any = 0.1
    solver: Solver = Newton()
    real_words: Any = True


def parameters(head: Head, hyper: Hyper) -> tuple[Topics, Coef]:
    """φ and η of an objective, as NumPyro params with their log priors as factors.

    Topics are logits, and their prior is the Dirichlet's density in that basis. NumPyro's
    stick-breaking simplex loses too much precision over thousands of words. The logits have a row
    for each word, since that is how documents look them up.
    """
    logits = numpyro.param("topic_logits", jnp.zeros((hyper.n_words, hyper.n_topics)))
    coef = numpyro.param("coef", jnp.zeros((head.n_outputs, hyper.n_topics)))
    log_totals = jax.nn.logsumexp(logits, axis=0)
    log_prior = (logits.sum(axis=1) - log_totals.sum()).sum(where=hyper.real_words)  # Σ log φ
    numpyro.factor("topic_prior", hyper.topic_prior * log_prior)
    numpyro.factor("coef_prior", -0.5 * jnp.sum((coef / COEF_SCALE) ** 2))
    return numpyro.deterministic("topic_word", jnp.exp(logits - log_totals).T), coef


def embed(words: Words, hyper: Hyper, label_term: Term | None = None) -> Shares:
    """argmax W(π), which is predict mode, or argmax W(π) + label_term(π), which is train mode.

    Gradients pass through the result to everything that it depends on.
    """
    return hyper.solver(words, hyper.alpha, label_term).doc_topic


def embedding_prior(doc_topic: Shares, hyper: Hyper) -> Float[Array, " doc"]:
    """α Σ log π: Dirichlet(α) in the softmax basis, where it has a mode for every α > 0."""
    return (hyper.alpha * jnp.log(doc_topic)).sum(-1)


def sample_topics(hyper: Hyper) -> Topics:
    """φ_k ~ Dirichlet(topic_prior)."""
    prior = dist.Dirichlet(jnp.full((hyper.n_topics, hyper.n_words), hyper.topic_prior))
    return numpyro.sample("topic_word", prior.to_event(1))


def sample_coef(head: Head, hyper: Hyper) -> Coef:
    """η ~ Normal(0, 30²)."""
    prior = dist.Normal(jnp.zeros((head.n_outputs, hyper.n_topics)), COEF_SCALE)
    return numpyro.sample("coef", prior.to_event(2))


def sample_words(lengths: Any, topic_word: Topics, hyper: Hyper, counts: Any) -> Shares:
    """π ~ Dirichlet(α) and x ~ Multinomial(N, πφ), inside the plate of documents."""
    doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(jnp.full(hyper.n_topics, hyper.alpha)))
    word_probs = jnp.matmul(doc_topic, topic_word, precision=exact())
    # Thousands of float32 probabilities miss NumPyro's simplex check by rounding alone.
    words = dist.MultinomialProbs(word_probs, lengths, validate_args=False)
    numpyro.sample("counts", words, obs=counts)
    return doc_topic
