"""Held-out likelihood of the words, under a fitted model or anyone's topics."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import gammaln
from sklearn.base import BaseEstimator

from pczoo.answers.fit import Fit, fit_of
from pczoo.answers.mixtures import mixture_of, whole_topics
from pczoo.arguments import check_choice, check_number, draw_seed, examples
from pczoo.arrays import Mask, Objects, Seed, Vector
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, batched, matrix_of, word_names
from pczoo.data.outside import topics_of
from pczoo.data.validation import as_alpha, as_counts, check_vocabulary_size, check_whole, lengths
from pczoo.inference.bag import Mixture
from pczoo.inference.heldout import driver, exact
from pczoo.inference.heldout.base import Settings
from pczoo.inference.runtime.tiles import Dataset, ladder
from pczoo.inference.word_model import MULTINOMIAL
from pczoo.limits import check_size
from pczoo.models import Multinomial
from pczoo.models.parts import word_model_at

METHODS = ("auto", *driver.METHODS)
AUTO_MAX_WALK = 4096
"""The longest document that "auto" gives to the sequential sampler. Longer ones are annealed."""
MANY_DOCUMENTS = 2000
"""The errors of more documents than this average out, so each gets fewer particles."""
MAX_WALK = 1_000_000
CELLS_AT_ONCE = 2**24
"""Non-zeros × topics whose probabilities are held at one time."""
UNRELIABLE_K = 0.7
FEWEST_EFFECTIVE = 4


@dataclass(frozen=True, eq=False)
class HeldoutScore:
    """log p(words) of each document, in nats.

    Attributes
    ----------
    log_prob : (documents,)
    mcse : (documents,)
        The Monte Carlo standard error. It is NaN for a deterministic approximation, whose error
        is unknown, and 0 for an exact value.
    ess, pareto_k : (documents,)
        The effective number of independent estimates, and importance sampling's tail diagnostic.
        NaN where they do not apply.
    n_tokens : (documents,)
        The tokens that were scored.
    estimator : (documents,)
        The method used for each document.
    method, protocol, coefficient
        As they were asked for.
    """

    log_prob: Vector
    mcse: Vector
    ess: Vector
    pareto_k: Vector
    n_tokens: Vector
    estimator: Objects
    method: str
    protocol: str
    coefficient: bool

    @property
    def per_token(self) -> float:
        """Σ log_prob / Σ tokens, which is minus the NLL."""
        return float(self.log_prob.sum() / self.n_tokens.sum()) if self.n_tokens.any() else 0.0

    @property
    def per_token_mcse(self) -> float:
        """The Monte Carlo standard error of `per_token`."""
        return float(np.linalg.norm(self.mcse) / (self.n_tokens.sum() or 1.0))

    @property
    def unreliable(self) -> Mask:
        """The documents whose estimate and error cannot be trusted, by `pareto_k` or `ess`."""
        return np.asarray((self.pareto_k > UNRELIABLE_K) | (self.ess < FEWEST_EFFECTIVE))

    @property
    def perplexity(self) -> float:
        """exp(NLL a token)."""
        if self.coefficient:
            raise ValueError("Perplexity is defined for word sequences: pass coefficient=False.")
        return float(np.exp(-self.per_token))

    def to_frame(self) -> pd.DataFrame:
        """A row for each document."""
        names = ("log_prob", "mcse", "ess", "pareto_k", "n_tokens", "estimator", "unreliable")
        return pd.DataFrame({name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        scored = (
            "half of the words, given the rest" if self.protocol == "completion" else "the words"
        )
        used = ", ".join(sorted(set(self.estimator[self.n_tokens > 0])))
        error = f"± {self.per_token_mcse:.4f} (Monte Carlo error)"
        if np.isnan(self.per_token_mcse):
            error = "(an approximation, with no error bar)"
        lines = [
            f"Held-out log probability of {scored}: {len(self.log_prob):,} documents, "
            f"{self.n_tokens.sum():,.0f} tokens",
            f"method      {f'auto ({used})' if self.method == 'auto' else self.method}",
            f"per token   {self.per_token:.4f} nats {error}",
            "includes the multinomial coefficient"
            if self.coefficient
            else f"perplexity  {self.perplexity:,.2f}",
        ]
        if unreliable := self.unreliable.sum():
            lines.append(
                f"unreliable  {unreliable} documents have Pareto k above {UNRELIABLE_K}, or fewer "
                f"than {FEWEST_EFFECTIVE} effective estimates"
            )
        return "\n  ".join(lines)


def heldout_likelihood(
    topic_word: BaseEstimator | ArrayLike,
    X: CountsLike | Dataset,
    alpha: ArrayLike | None = None,
    method: str = "auto",
    *,
    covariates: CovariatesLike = None,
    concentration: float | None = None,
    protocol: str = "document",
    coefficient: bool = False,
    point: str = "regression",
    proposal: str = "dirichlet",
    n_samples: int | None = None,
    random_state: Seed = 0,
    batch: GroupsLike = None,
) -> HeldoutScore:
    """Estimate  log p(x | φ, α) = log ∫ p(x | π, φ) Dirichlet(π; α) dπ  for each document.

    Parameters
    ----------
    topic_word : fitted model, or (topics, words)
        A model is scored under the topics, α and word model that its program really uses.
    X : (documents, words) or Corpus
    alpha : float or (topics,), optional
        By default the model's own, or 0.1 for a matrix.
    method : {"auto", "sequential", "annealed", "exact", "importance", "laplace", "elbo", "plugin"}
        Only the first four are accurate enough to rank good models.
    covariates : DataFrame, optional
        For a variant whose prior or topics depend on them.
    concentration : float, optional
        s, for the bursty word model. By default the model's own, or the multinomial for a matrix.
    protocol : {"document", "completion"}
        The latter scores a random half of each document's tokens, given the other half.
    coefficient : bool
        Add the multinomial coefficient, to score counts in place of word sequences.
    point : {"regression", "map"}
        The π that "plugin" plugs in.
    proposal : {"dirichlet", "prior"}
        What "importance" draws from.
    n_samples : int, optional
        Draws, particles or chains for each document.
    random_state : int, RandomState or None
    batch : (documents,) or str, optional
        Each document's batch, for a model that was fitted with batches.

    Returns
    -------
    HeldoutScore

    Examples
    --------
    >>> score = heldout_likelihood([[0.9, 0.1], [0.3, 0.7]], [[1, 0]], method="exact")
    >>> round(float(np.exp(score.log_prob[0])), 6)
    0.6
    """
    X = X if isinstance(X, Dataset) else batched(X, batch)
    check_choice("method", method, METHODS)
    check_choice("protocol", protocol, ("document", "completion"))
    check_choice("point", point, driver.METHODS["plugin"].variants)
    check_choice("proposal", proposal, driver.METHODS["importance"].variants)
    if n_samples is not None:
        check_number("n_samples", n_samples, 2, whole=True)
    data, names, mixtures, fit = _inputs(topic_word, X, covariates)
    counts, first = data.counts, mixtures(data.take(np.arange(1)))
    word_model = first.word_model if concentration is None else word_model_at(concentration)
    multinomial, n_topics = isinstance(word_model, Multinomial), first.alpha.shape[1]
    if not (multinomial or method == "auto" or driver.METHODS[method].any_word_model):
        raise ValueError(
            f"method={method!r} is for multinomial words, but the word model is "
            f"{type(word_model).__name__.lower()}. Use 'auto', 'importance', "
            "'laplace' or 'plugin'."
        )
    _check_feasible(method, counts, n_topics)
    alphas = None if alpha is None else as_alpha(alpha, n_topics)
    rng, gram = np.random.default_rng(draw_seed(random_state)), None
    if (method, point) == ("plugin", "regression"):
        if fit is not None and fit.program.traits.topics_vary:
            raise ValueError("This model's topics differ by document or batch. Pass point='map'.")
        topics = first.word_topic.T if fit is None else whole_topics(fit, data.covariates)[0]
        gram = topics @ topics.T
    dead_words: set[int] = set()

    def estimate(part: csr_array) -> tuple[Vector, Objects]:
        chosen = _choose(method, part, multinomial)
        results = np.tile([[0.0], [0.0], [np.nan], [np.nan]], len(chosen))
        slabs = part.indptr[1:] // (CELLS_AT_ONCE // n_topics)
        for name, slab in sorted(set(zip(chosen, slabs, strict=True))):
            rows = np.flatnonzero((chosen == name) & (slabs == slab))
            some = data._replace(counts=part).take(rows)
            mixture = mixtures(some)._replace(word_model=word_model)
            if alphas is not None:
                mixture = mixture._replace(alpha=np.broadcast_to(alphas, mixture.alpha.shape))
            dead = mixture.word_topic.max(axis=1) == 0
            dead_words.update(some.counts.indices[dead[mixture.counts.indices]])
            possible = mixture.counts @ dead == 0
            scored = np.flatnonzero(possible & (np.diff(some.counts.indptr) > 0))
            variant = {"plugin": point, "importance": proposal}.get(name, "")
            effort = driver.METHODS[name].n_samples
            effort //= 4 if name == "sequential" and len(chosen) > MANY_DOCUMENTS else 1
            settings = Settings(effort and int(n_samples or effort), variant)
            if len(scored):
                seed = int(rng.integers(2**31))
                results[:, rows[scored]] = driver.run(
                    name, settings, mixture.take(scored), gram, seed
                )
            if not effort:
                results[1] = 0.0 if name == "exact" else np.nan
            results[0, rows[~possible]] = -np.inf
        return results, chosen

    given = _random_half(counts, rng) if protocol == "completion" else None
    (log_prob, mcse, ess, pareto_k), chosen = estimate(counts)
    possible = log_prob != -np.inf
    if dead_words:
        named = [f"column {word}" if names is None else names[word] for word in sorted(dead_words)]
        warnings.warn(
            f"No topic can produce {examples(named)}, so {(~possible).sum()} documents score -inf "
            f"(the first is row {possible.argmin()}). Smooth the topics, or drop those words.",
            RuntimeWarning,
            stacklevel=2,
        )
    if given is not None:  # log p(rest | half) = log p(all) − log p(half)
        (given_log_prob, given_mcse, given_ess, given_k), _ = estimate(given)
        log_prob[possible] -= given_log_prob[possible]
        mcse, ess = np.hypot(mcse, given_mcse), np.fmin(ess, given_ess)
        pareto_k, counts = np.fmax(pareto_k, given_k), counts - given
    if coefficient:
        log_prob += log_coefficient(counts)
    return HeldoutScore(
        log_prob, mcse, ess, pareto_k, lengths(counts), chosen, method, protocol, coefficient
    )


def log_coefficient(counts: csr_array) -> Vector:
    """The log of the number of word sequences that have each document's counts."""
    factorials = csr_array(
        (gammaln(counts.data + 1.0), counts.indices, counts.indptr), counts.shape
    )
    return np.asarray(gammaln(lengths(counts) + 1) - lengths(factorials))


def _inputs(
    source: object, X: Any, covariates: CovariatesLike
) -> tuple[Dataset, Objects | None, Callable[[Dataset], Mixture], Fit | None]:
    """The documents, the names of their words, what gives their mixtures, and the model if any."""
    if hasattr(source, "objective"):
        fit, schema = fit_of(source), vars(source)["schema_"]
        names = word_names(X) if schema.columns.names is None else schema.columns.names
        data = X if isinstance(X, Dataset) else schema.for_shares(fit, X, covariates)
        return data, names, partial(mixture_of, fit), fit
    topics, counts = topics_of(source, word_names(X)), as_counts(matrix_of(X))
    check_vocabulary_size(counts, topics)
    alpha = as_alpha(getattr(source, "doc_topic_prior_", 0.1), len(topics))

    def mixtures(data: Dataset) -> Mixture:
        return Mixture(data.counts, topics.T, np.tile(alpha, (data.n_docs, 1)), MULTINOMIAL)

    return Dataset.of(counts), word_names(X), mixtures, None


def _choose(method: str, counts: csr_array, multinomial: bool) -> Objects:
    if method != "auto" or not multinomial:
        return np.full(counts.shape[0], "annealed" if method == "auto" else method, dtype=object)
    remainders = csr_array((counts.data % 1, counts.indices, counts.indptr), counts.shape)
    walkable = (lengths(counts) <= AUTO_MAX_WALK) & (lengths(remainders) == 0)
    return np.where(walkable, "sequential", "annealed").astype(object)


def _check_feasible(method: str, counts: csr_array, n_topics: int) -> None:
    if method not in ("sequential", "exact"):
        return
    check_whole(counts, f"method={method!r}")
    longest, remedy = int(lengths(counts).max()), "Use method='auto'."
    check_size(f"For method={method!r}, the longest document", longest, MAX_WALK, remedy)
    if method == "exact" and longest:
        cells = float(min((ladder(longest) + 1) ** (n_topics - 1), 10**18))
        problem = f"With {n_topics} topics and {longest:,} tokens, the exact recursion's"
        check_size(f"{problem} number of cells", cells, exact.MAX_CELLS, remedy)
        check_size(f"{problem} number of steps", cells * longest, exact.MAX_WORK, remedy)


def _random_half(counts: csr_array, rng: np.random.Generator) -> csr_array:
    check_whole(counts, "protocol='completion'")
    check_size("A document's length", lengths(counts).max(), 999_999_999, "Score whole documents.")
    half = counts.astype(np.int64, copy=True)
    for first, last in zip(half.indptr[:-1], half.indptr[1:], strict=True):
        tokens = half.data[first:last]
        if len(tokens):
            tokens[:] = rng.multivariate_hypergeometric(tokens, tokens.sum() // 2)
    half.eliminate_zeros()
    return half
