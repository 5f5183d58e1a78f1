"""The scikit-learn estimator that binds a NumPyro objective to the trainer."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import jax
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data
from tqdm.auto import tqdm

from pczoo import limits
from pczoo.corpus import Corpus, unpack
from pczoo.embedding import SOLVERS
from pczoo.fitted import FittedTopics, Matrix, word_names
from pczoo.fitting.constraint import solve_constrained
from pczoo.fitting.defaults import default_label_weight, default_topic_prior
from pczoo.fitting.problem import Problem
from pczoo.fitting.selection import HISTORY_COLUMNS, Solution
from pczoo.fitting.solve import solve
from pczoo.inference.objective import Objective
from pczoo.inference.sharding import Devices
from pczoo.inference.threads import one_blas_thread
from pczoo.labels import Target
from pczoo.models import Bernoulli, Hyper, power_slda
from pczoo.outside import gibbs_topics, outside_topics
from pczoo.validation import as_counts, check_choice, check_number, lengths

DEFAULT_TOPICS = 25
STARTS = {"auto": ("lda", "contrast"), "lda": ("lda",), "contrast": ("contrast",), "gibbs": ()}
MIN_NOISE = 1e-3


@dataclass(kw_only=True, eq=False, repr=False)
class TopicModel(FittedTopics):
    """A supervised topic model. A subclass supplies the `objective`.

    Parameters
    ----------
    n_topics : int, optional
        K. By default 25, or as many as `init` has.
    alpha : float
        The concentration of the Dirichlet prior on each document's shares.
    topic_prior : float or "auto"
        That of the prior on each topic. By default from 0.1 to 0.3, by the size of the corpus.
    task : {"classification", "regression"}
        Whether `y` holds classes (binary, multiclass, or a matrix of binary labels) or real values.
    init : {"auto", "lda", "contrast", "gibbs"}, topic matrix or fitted model
        Where training starts. "auto" tries "lda" and "contrast", and keeps the one that is better
        by this model's own objective. Given topics keep their numbers.
    solver : {"newton", "unrolled"}
        What finds the embeddings. "unrolled" is the method of Hughes et al., and is slower.
    early_stopping : bool
        Choose the start, the number of epochs and the scale of η on held-out documents, then
        train on all. If False, train until the training objective levels off.
    max_epochs : int
        With 0, given topics stay frozen and only a label head is fitted.
    max_time : float, optional
        Seconds after which to stop training, and return the best model so far.
    n_devices : int
        How many JAX devices share each step, or -1 for all.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None
    """

    objective: ClassVar[Objective]
    """The NumPyro program whose log density is maximised."""
    train_mode: ClassVar[bool] = False
    """Whether the objective's embedding sees the label."""
    supervised: ClassVar[bool] = True
    """Whether the objective has a label term."""

    n_topics: int | None = None
    alpha: float = 0.1
    topic_prior: float | str = "auto"
    task: str = "classification"
    init: Any = "auto"
    solver: str = "newton"
    early_stopping: bool = True
    max_epochs: int = 200
    max_time: float | None = None
    n_devices: int = 1
    verbose: bool = True
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to counts `X` and labels `y`, in which NaN, None and pd.NA are blanks."""
        self.fit_warm(X, y)
        return self

    def fit_warm(self, X: Any, y: Any, warm: tuple[Matrix, ...] = ()) -> tuple[Matrix, ...]:
        """`fit`, with one more candidate start: what this returned at a nearby label weight."""
        began = time.monotonic()
        self._check_settings()
        raw, y = unpack(X, y)
        counts = as_counts(raw)
        validate_data(BaseEstimator(), raw, skip_check_array=True)  # column names, before the wait
        target = Target.learn(y, counts.shape[0], self.task)
        if target is None and self.supervised:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None or all "
                "blank: there are no labels. Label some documents, or fit pczoo.LDA."
            )
        problem = self._problem(counts, target, y, word_names(X), began)
        if warm:
            problem = replace(problem, starts=(*problem.starts, "warm"), warm_topics=warm)
        layout = "{desc} [{elapsed}, {n} steps{postfix}]"
        with (
            tqdm(
                desc=type(self).__name__, bar_format=layout, leave=False, disable=not self.verbose
            ) as bar,
            one_blas_thread(),
        ):

            def tick(stage: str) -> None:
                bar.set_postfix_str(stage, refresh=False)
                bar.update()

            solution = self._solve(replace(problem, tick=tick))

        # Nothing is set before here, so a fit that fails leaves an earlier one whole.
        validate_data(self, raw, skip_check_array=True)
        self._keep_names(X, counts)
        self._keep(solution, problem.hyper, target)
        self.fit_time_ = time.monotonic() - began
        if not self.converged_ and self.max_epochs:
            warnings.warn(
                f"{type(self).__name__} was still improving when it reached max_epochs or "
                "max_time. The best model so far is kept.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return solution.warm_topics

    def _check_settings(self) -> None:
        if self.n_topics is not None:
            check_number("n_topics", self.n_topics, 1, whole=True)
        check_number("alpha", self.alpha, strict=True)
        if self.topic_prior != "auto":
            check_number("topic_prior (unless 'auto')", self.topic_prior, strict=True)
        check_choice("task", self.task, ("classification", "regression"))
        check_choice("solver", self.solver, SOLVERS)
        check_number("max_epochs", self.max_epochs, whole=True)
        if self.max_time is not None:
            check_number("max_time", self.max_time, strict=True)
        if isinstance(self.init, str):
            check_choice("init", self.init, STARTS)
        if self.n_devices not in (-1, *range(1, jax.device_count() + 1)):
            raise ValueError(
                f"n_devices is {self.n_devices!r}, but JAX has {jax.device_count()}. "
                "Pass at most that, or -1 for all."
            )
        in_step = isinstance(self.random_state, Integral) and self.max_time is None
        if self.n_devices != 1 and jax.process_count() > 1 and not in_step:
            raise ValueError(
                "Hosts that share a fit must make the same choices. Pass an integer "
                "random_state, and no max_time."
            )

    def _problem(
        self, counts: csr_array, target: Target | None, y: Any, names: Any, began: float
    ) -> Problem:
        n_docs, n_words = counts.shape
        if not counts.nnz:
            raise ValueError("Every document in X is empty. Check how the words were counted.")
        given = None
        if not isinstance(self.init, str):
            given = outside_topics(self.init, self.n_topics, counts, names)
        n_topics = len(given) if given is not None else int(self.n_topics or DEFAULT_TOPICS)
        limits.check_problem(n_docs, n_words, n_topics)
        labels = np.empty((n_docs, 0)) if target is None else target.encode(y, n_docs)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        hyper = Hyper(
            n_topics,
            n_words,
            alpha=float(self.alpha),
            label_weight=self._label_weight(counts, labels),
            topic_prior=float(
                default_topic_prior(counts, n_topics)
                if self.topic_prior == "auto"
                else self.topic_prior
            ),
            solver=SOLVERS[self.solver],
        )
        if given is None and self.init == "gibbs":
            given = gibbs_topics(counts, n_topics, alpha=self.alpha, random_state=seed)
        return Problem(
            objective=type(self).objective,
            head=Bernoulli(0) if target is None else target.head,
            hyper=hyper,
            counts=counts,
            labels=labels,
            train_mode=self.train_mode,
            margin=self.margin,
            starts=STARTS[self.init] if given is None else ("given",),
            given_topics=given,
            warm_topics=(),
            early_stopping=bool(self.early_stopping),
            max_epochs=int(self.max_epochs),
            seed=seed,
            devices=Devices(jax.device_count() if self.n_devices == -1 else self.n_devices),
            deadline=began + (self.max_time or np.inf),
            tick=lambda stage: None,
        )

    def _label_weight(self, counts: csr_array, labels: Matrix) -> float:
        return 1.0

    def _solve(self, problem: Problem) -> Solution:
        if self.supervised:
            return solve(problem)
        return replace(solve(problem.with_weight(0)), label_weight=1.0)

    def _keep_names(self, X: Any, counts: csr_array) -> None:
        self.n_features_in_ = counts.shape[1]
        self.word_counts_ = np.asarray(counts.sum(axis=0), np.float64)
        self.vocabulary_ = word_names(X)
        self.descriptions_, self.reader_settings_ = {}, {}
        if isinstance(X, Corpus):
            known = X.descriptions
            self.descriptions_ = {word: known[word] for word in X.vocabulary if word in known}
            self.reader_settings_ = dict(X.settings)

    def _keep(self, solution: Solution, hyper: Hyper, target: Target | None) -> None:
        self.components_, self.target_ = solution.topic_word, target
        self.label_weight_ = solution.label_weight
        self.hyper_ = replace(hyper, label_weight=solution.label_weight)
        self.start_, self.n_epochs_ = solution.start, solution.n_epochs
        self.converged_, self.topic_prevalence_ = solution.converged, solution.prevalence
        self.history_ = pd.DataFrame(solution.history, columns=HISTORY_COLUMNS)
        self.coef_ = self.calibrated_coef_ = solution.coef
        self.noise_scale_ = np.empty(0)
        if target is not None:
            mean, scale = target.mean[:, None], target.scale[:, None]
            self.calibrated_coef_ = mean + scale * solution.calibration.of_coef(solution.coef)
            self.coef_ = mean + scale * solution.coef if self.margin else self.calibrated_coef_
            if target.kind == "regression" and solution.residual is not None:
                self.noise_scale_ = target.scale * np.maximum(solution.residual, MIN_NOISE)

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if isinstance(self.init, BaseEstimator):
            twin.init = self.init  # a clone of it would have forgotten its topics
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.supervised
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class WeightedTopicModel(TopicModel):
    """A `TopicModel` whose label term has a weight λ.

    Parameters
    ----------
    label_weight : float or "auto"
        λ. By default the labels together weigh about half as much as all the words.
    max_label_loss : float, optional
        ε, in nats a label, in place of `label_weight`: find the λ at which the training loss, in
        the mode that the model trains in, just meets it.
    """

    model: ClassVar[Callable[..., None]] = staticmethod(power_slda.model)

    label_weight: float | str = "auto"
    max_label_loss: float | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.label_weight != "auto":
            check_number("label_weight (unless 'auto')", self.label_weight)
        if self.max_label_loss is not None:
            check_number("max_label_loss", self.max_label_loss, strict=True)
            if self.label_weight != "auto":
                raise ValueError("Pass label_weight or max_label_loss, not both: each sets λ.")

    def _label_weight(self, counts: csr_array, labels: Matrix) -> float:
        if self.label_weight == "auto":
            return default_label_weight(lengths(counts), labels)
        return float(self.label_weight)

    def _solve(self, problem: Problem) -> Solution:
        if self.max_label_loss is None:
            return solve(problem)
        return solve_constrained(problem, self.max_label_loss)
