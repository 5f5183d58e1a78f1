"""Users' own models, as the manual writes them. Most of them saved a file in `data/format_2`."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from numpyro import deterministic, factor, param, sample

import pczoo
from pczoo.models import Head, embed, held_fixed, parameters, topic_counts, word_term


class HingePC(pczoo.WeightedTopicModel):
    margin = True

    @staticmethod
    def objective(docs, head, hyper):
        topic_word, coef = parameters(head, hyper)
        words = docs.words(topic_word)
        with docs.plate():
            doc_topic = deterministic("doc_topic", embed(words, hyper))
            factor("words", word_term(words, doc_topic, hyper))
            factor("labels", -hyper.label_weight * head.hinge(doc_topic, coef, docs.labels))


class Focused(pczoo.WeightedTopicModel):
    @staticmethod
    def objective(docs, head, hyper):
        topic_word, coef = parameters(head, hyper)
        background = jax.nn.softmax(param("background_logits", jnp.zeros(hyper.n_words)))
        words = docs.words(0.7 * topic_word + 0.3 * background)
        with docs.plate():
            doc_topic = deterministic("doc_topic", embed(words, hyper))
            factor("words", word_term(words, doc_topic, hyper))
            factor("labels", hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels))


class Amortised(pczoo.WeightedTopicModel):
    @staticmethod
    def objective(docs, head, hyper):
        topic_word, coef = parameters(head, hyper)
        words = docs.words(topic_word)
        first = param("first", lambda key: 0.1 * jax.random.normal(key, (hyper.n_words, 16)))
        second = param("second", jnp.zeros((16, hyper.n_topics)))
        scale = jnp.exp(param("log_scale", jnp.full(hyper.n_topics, -1.0)))
        inputs = (jnp.log1p(docs.counts)[..., None] * first[docs.word_ids]).sum(axis=1)
        guide = dist.Normal(jnp.tanh(words.total(inputs) / 4) @ second, scale).to_event(1)
        prior = dist.Normal(jnp.zeros(hyper.n_topics), 3.0).to_event(1)
        with docs.plate():
            doc_topic = deterministic("doc_topic", jax.nn.softmax(sample("logits", guide)))
            factor("divergence", -dist.kl_divergence(guide, prior))
            factor("words", words.log_prob(doc_topic))
            factor("labels", hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels))


class Neural(pczoo.WeightedTopicModel):
    @staticmethod
    def objective(docs, head, hyper):
        topic_word, _ = parameters(head, hyper)
        net = param(
            "net",
            lambda key: {
                "in": jax.random.normal(key, (hyper.n_topics, 8)),
                "out": jnp.zeros((8, head.n_outputs)),
            },
        )
        words = docs.words(topic_word)
        with docs.plate():
            doc_topic = deterministic("doc_topic", embed(words, hyper))
            hidden = jnp.tanh(jnp.log(doc_topic) @ net["in"] / 4)
            scores = deterministic("scores", hidden @ net["out"])
            factor("words", word_term(words, doc_topic, hyper))
            factor("labels", hyper.label_weight * head.log_prob_of_scores(scores, docs.labels))


class LearnedAlpha(pczoo.WeightedTopicModel):
    @staticmethod
    def objective(docs, head, hyper):
        alpha = param("alpha", jnp.full(hyper.n_topics, 0.1), constraint=dist.constraints.positive)
        pczoo.PCSLDA.objective(docs, head, replace(hyper, alpha=alpha))


class Poisson(Head):
    def distribution(self, scores):
        return dist.Poisson(jnp.exp(scores))


def log_rising(alpha, counts):
    whole = jnp.floor(counts)
    return gammaln(alpha + whole) - gammaln(alpha) + (counts - whole) * jnp.log(alpha + whole)


class DMR(pczoo.TopicModel):
    supervised = False

    @staticmethod
    def objective(docs, head, hyper):
        topic_word, _ = parameters(head, hyper)
        level = param("level", jnp.full(hyper.n_topics, -1.0))
        weights = param("weights", jnp.zeros((docs.covariates.shape[1], hyper.n_topics)))
        factor("weight_prior", dist.Normal(0, 1).log_prob(weights).sum())
        alpha = jnp.exp(level + docs.covariates @ weights)
        hyper = replace(hyper, alpha=alpha)
        words = docs.words(topic_word)
        with docs.plate():
            doc_topic = deterministic("doc_topic", embed(words, hyper))
            factor("words", word_term(words, doc_topic, hyper))
            counts = held_fixed("counts", topic_counts(words, doc_topic))
            factor(
                "prior",
                log_rising(alpha, counts).sum(-1) - log_rising(alpha.sum(-1), counts.sum(-1)),
            )
