"""Independent truths, in plain NumPy and SciPy."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, log_softmax, logsumexp, softmax

import pczoo
from pczoo.calibration import Calibration, CalibrationTable


def log_likelihood(kind, scores, labels):
    """log p(y | scores) along the last axis, without blanks."""
    if kind == "Bernoulli":
        terms = labels * scores - np.logaddexp(0, scores)
    elif kind == "Categorical":
        terms = labels * log_softmax(scores, axis=-1)
    else:
        terms = -0.5 * (labels - scores) ** 2 - 0.5 * np.log(2 * np.pi)
    return np.nansum(terms, axis=-1)


def hinge(kind, scores, labels):
    def smooth(violation):
        return 0.1 * np.logaddexp(0, np.nan_to_num(violation, nan=-1e9) / 0.1)

    if kind == "Bernoulli":
        return smooth(1 - (2 * labels - 1) * scores).sum(-1)
    if kind == "Normal":
        return (smooth(labels - scores - 0.1) + smooth(scores - labels - 0.1)).sum(-1)
    own = (labels * scores).sum(-1, keepdims=True)
    return np.nan_to_num(0.1 * logsumexp((1 - labels + scores - own) / 0.1, axis=-1))


def word_term(topic_word, counts, alpha, shares):
    return np.log(shares @ topic_word) @ counts + alpha * np.log(shares).sum(-1)


def maximise(function, n_topics):
    """The shares at which `function` peaks, by a general-purpose optimiser."""
    found = minimize(
        lambda logits: -function(softmax(np.append(logits, 0))),
        np.zeros(n_topics - 1),
        jac="3-point",
        options={"gtol": 1e-9},
    )
    return softmax(np.append(found.x, 0))


def simplex_grid(n_topics, n=260, reach=3.8):
    """Points that tile the simplex, most finely at its centre, and the log volume of each."""
    axis = np.sinh(np.linspace(-reach, reach, n))
    logits = np.stack(np.meshgrid(*[axis] * (n_topics - 1)), -1).reshape(-1, n_topics - 1)
    log_shares = log_softmax(np.pad(logits, ((0, 0), (0, 1))), axis=1)
    cell = np.log(np.hypot(1, logits) * 2 * reach / (n - 1)).sum(1)
    return np.exp(log_shares), log_shares.sum(1) + cell


def left_out(topic_word, counts, alpha, shares):
    """The left-out word term of one document, a word at a time."""
    owed = shares * topic_word.T / (shares @ topic_word)[:, None]
    total = 0.0
    for word in np.flatnonzero(counts):
        others = counts @ owed - min(counts[word], 1) * owed[word] + alpha
        total += counts[word] * np.log(others @ topic_word[:, word] / others.sum())
    return total


def bursty(counts, probs, concentration):
    """log p(word sequence) under the Dirichlet-multinomial, for probabilities on the last axis."""
    words = gammaln(counts + concentration * probs) - gammaln(concentration * probs)
    return words.sum(-1) + gammaln(concentration) - gammaln(concentration + counts.sum(-1))


def with_parameters(kind, topic_word, coef, alpha=0.5, intercept=None, **params):
    """A binary model with exactly these topics and weights. With an intercept, its link is √π."""
    link = "linear" if intercept is None else "sqrt"
    settings = {"word_model": "multinomial", "link": link, "verbose": False} | params
    model = kind(init=topic_word, max_epochs=0, alpha=alpha, **settings)
    with warnings.catch_warnings(action="ignore"):  # two documents validate nothing
        fit = model.fit(np.eye(2, topic_word.shape[1], dtype=int), [0, 1]).fit_
    given = {"coef": np.array([coef], float)} | (
        {} if intercept is None else {"intercept": np.array([intercept])}
    )
    plain = CalibrationTable([0.0], [Calibration.identity(fit.head, {}, 0)])
    fit = replace(fit, params=fit.params | given, calibrations=plain)
    model._keep(fit, model.record_, model.schema_, model.seen_)
    return model


def planted(n_docs, n_topics=4, n_words=16, length=60, alpha=0.2, seed=0):
    """Topics with words of their own, and documents and shares drawn from them."""
    rng = np.random.default_rng(seed)
    topic_word = np.repeat(np.eye(n_topics), n_words // n_topics, axis=1) + 0.01
    topic_word /= topic_word.sum(1, keepdims=True)
    shares = rng.dirichlet(np.full(n_topics, alpha), n_docs)
    return topic_word, rng.multinomial(length, shares @ topic_word), shares


def quiet(kind=pczoo.PCSLDA, **params):
    return kind(**{"n_topics": 4, "random_state": 0, "verbose": False} | params)
