"""Held-out likelihood of the words, under a fitted model or anyone's topics."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln
from sklearn.utils import check_random_state

from pczoo.corpus import examples, unpack
from pczoo.fitted import FittedTopics, word_names
from pczoo.inference.heldout import driver, exact
from pczoo.inference.heldout.document import Settings
from pczoo.inference.tiles import ladder
from pczoo.limits import check_size
from pczoo.outside import topics_of
from pczoo.validation import (
    as_alpha,
    as_counts,
    check_choice,
    check_number,
    check_vocabulary_size,
    check_whole,
    lengths,
)

Vector = NDArray[np.float64]

METHODS = ("auto", *driver.METHODS)
AUTO_MAX_WALK = 4096
"""The longest document that "auto" gives to the sequential sampler. Longer ones are annealed."""
MANY_DOCUMENTS = 2000
"""The errors of more documents than this average out, so each gets fewer particles."""
MAX_WALK = 1_000_000
UNRELIABLE_K = 0.7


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
    """

    log_prob: Vector
    mcse: Vector
    ess: Vector
    pareto_k: Vector
    n_tokens: Vector
    estimator: NDArray[Any]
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
    def perplexity(self) -> float:
        """exp(NLL a token)."""
        if self.coefficient:
            raise ValueError("Perplexity is defined for word sequences: pass coefficient=False.")
        return float(np.exp(-self.per_token))

    def to_frame(self) -> pd.DataFrame:
        """A row for each document."""
        names = ("log_prob", "mcse", "ess", "pareto_k", "n_tokens", "estimator")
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
            f"method      {self.method}" + f" ({used})" * (self.method == "auto"),
            f"per token   {self.per_token:.4f} nats {error}",
            "includes the multinomial coefficient"
            if self.coefficient
            else f"perplexity  {self.perplexity:,.2f}",
        ]
        if unreliable := (self.pareto_k > UNRELIABLE_K).sum():
            lines.append(f"unreliable  {unreliable} documents have Pareto k above {UNRELIABLE_K}")
        return "\n  ".join(lines)


def heldout_likelihood(
    topic_word: Any,
    X: Any,
    alpha: Any = None,
    method: str = "auto",
    *,
    protocol: str = "document",
    coefficient: bool = False,
    point: str = "regression",
    proposal: str = "dirichlet",
    n_samples: int | None = None,
    random_state: Any = 0,
) -> HeldoutScore:
    """Estimate  log p(x | φ, α) = log ∫ p(x | π, φ) Dirichlet(π; α) dπ  for each document.

    Parameters
    ----------
    topic_word : fitted model, or (topics, words)
    X : (documents, words)
    alpha : float or (topics,), optional
        By default the model's own, or 0.1 for a matrix.
    method : {"auto", "sequential", "annealed", "exact", "importance", "laplace", "elbo", "plugin"}
        Only the first four are accurate enough to rank good models.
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

    Examples
    --------
    >>> score = heldout_likelihood([[0.9, 0.1], [0.3, 0.7]], [[1, 0]], method="exact")
    >>> round(float(np.exp(score.log_prob[0])), 6)
    0.6
    """
    check_choice("method", method, METHODS)
    check_choice("protocol", protocol, ("document", "completion"))
    check_choice("point", point, driver.METHODS["plugin"].variants)
    check_choice("proposal", proposal, driver.METHODS["importance"].variants)
    if n_samples is not None:
        check_number("n_samples", n_samples, 2, whole=True)
    topics, names = topics_of(topic_word), word_names(X)
    if isinstance(topic_word, FittedTopics):
        counts, own_alpha = topic_word.checked_counts(X), topic_word.hyper_.alpha
        names = topic_word.vocabulary_ if names is None else names
    else:
        counts, own_alpha = as_counts(unpack(X)[0]), getattr(topic_word, "doc_topic_prior_", 0.1)
        check_vocabulary_size(counts, topics)
    alpha = as_alpha(own_alpha if alpha is None else alpha, len(topics))
    _check_feasible(method, counts, len(topics))
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    possible = _possible(counts, topics, names)

    def estimate(part: csr_array) -> tuple[Vector, NDArray[Any]]:
        chosen = _choose(method, part)
        results = np.tile([[0.0], [0.0], [np.nan], [np.nan]], len(chosen))
        for name in sorted(set(chosen)):
            rows = np.flatnonzero((chosen == name) & possible & (np.diff(part.indptr) > 0))
            variant = {"plugin": point, "importance": proposal}.get(name, "")
            effort = driver.METHODS[name].n_samples
            effort //= 4 if name == "sequential" and len(chosen) > MANY_DOCUMENTS else 1
            settings = Settings(effort and int(n_samples or effort), variant)
            if len(rows):
                seed = int(rng.integers(2**31))
                results[:, rows] = driver.run(name, settings, part[rows], topics, alpha, seed)
            if not effort:
                results[1] = 0.0 if name == "exact" else np.nan
        results[0, ~possible] = -np.inf
        return results, chosen

    given = _random_half(counts, rng) if protocol == "completion" else None
    (log_prob, mcse, ess, pareto_k), chosen = estimate(counts)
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


def _choose(method: str, counts: csr_array) -> NDArray[Any]:
    if method != "auto":
        return np.full(counts.shape[0], method, dtype=object)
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


def _possible(counts: csr_array, topics: Vector, names: NDArray[Any] | None) -> NDArray[np.bool_]:
    """Which documents have no word of probability zero. Warns of the others."""
    dead = topics.max(axis=0) == 0
    possible = np.asarray(counts @ dead.astype(float) == 0)
    if not possible.all():
        words = np.unique(counts.indices[dead[counts.indices]])
        named = [f"column {word}" for word in words] if names is None else names[words]
        warnings.warn(
            f"No topic can produce {examples(named)}, so {(~possible).sum()} documents score -inf "
            f"(the first is row {possible.argmin()}). Smooth the topics, or drop those words.",
            RuntimeWarning,
            stacklevel=3,
        )
    return possible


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
