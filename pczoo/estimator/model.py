"""The scikit-learn estimator that binds a NumPyro objective to the trainer."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from pczoo import limits
from pczoo.answers.program import read_program
from pczoo.arguments import check_choice, check_number, draw_seed
from pczoo.arrays import Matrix, Seed
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched
from pczoo.data.outside import gibbs_topics, outside_topics
from pczoo.data.validation import as_alpha
from pczoo.estimator import parameters
from pczoo.estimator.fitted import FittedTopics, source_of, teachers_of
from pczoo.estimator.growth import grown_topics, grows, widened
from pczoo.estimator.progress import progress
from pczoo.estimator.schema import Training
from pczoo.fitting.burstiness import choose_word_model
from pczoo.fitting.constraint import solve_constrained
from pczoo.fitting.problem import Problem, Solution, Warm
from pczoo.fitting.seeds import seeds_of
from pczoo.fitting.solve import record_of, solve
from pczoo.fitting.wording import learn_factors
from pczoo.inference.objective import Objective
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import one_blas_thread
from pczoo.models import Bernoulli, Embedder, Head, Hyper, WordModel, power_slda, slda
from pczoo.models.heads.likelihood import LINKS
from pczoo.models.parts import WORD_MODELS, embedder_of, head_of
from pczoo.models.word_terms import WORD_TERMS
from pczoo.recipe import Recipe

STARTS = {"auto": ("lda", "contrast"), "lda": ("lda",), "contrast": ("contrast",), "gibbs": ()}


def _is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == "auto"


def check_weight(label_weight: object, *, strict: bool = False) -> None:
    """Refuse a λ that is neither "auto" nor a number."""
    if not _is_auto(label_weight):
        check_number("label_weight (unless 'auto')", label_weight, strict=strict)


class _ReadFromObjective:
    """The attribute `train_mode`, of a class that does not set it."""

    def __get__(self, model: Any, kind: Any) -> bool:
        if hasattr(model, "fit_"):
            return bool(model.fit_.program.traits.train_mode)
        if kind.objective is None:
            return False
        try:
            return read_program(kind, Bernoulli(), Hyper(2, 2), 0, "auto")[0].traits.train_mode
        except (TypeError, ValueError, IndexError) as error:  # it needs its own data's shapes
            raise AttributeError("This variant's train_mode is known once it is fitted.") from error


@dataclass(kw_only=True, eq=False, repr=False)
class TopicModel(FittedTopics):
    """A supervised topic model. A subclass supplies the `objective`."""

    __doc__ = parameters.described(__doc__, parameters.SHARED)

    objective: ClassVar[Objective | None] = None
    """The NumPyro program whose log density is maximised."""
    model: ClassVar[Callable[..., None]] = staticmethod(slda.model)
    """The generative NumPyro program."""
    train_mode: ClassVar[Any] = _ReadFromObjective()
    """Whether the objective's embedding sees the label. There is no need to set it."""
    margin: ClassVar[bool] = False
    """Whether the scores are trained as a margin, and need calibrating."""
    supervised: ClassVar[bool] = True
    """Whether the objective has a label term."""
    recipe: ClassVar[Recipe] = Recipe()
    """The numbers that steer a fit. They are internal, and benchmarks vary them."""

    n_topics: int | None = None
    alpha: ArrayLike | str | None = None
    topic_prior: float | str = "auto"
    task: str = "classification"
    head: Head | None = None
    link: str = "auto"
    word_term: str = "left_out"
    word_model: str | WordModel = "auto"
    init: Any = "auto"
    seed_words: Mapping[str, Sequence[str]] | None = None
    solver: str | Embedder = "newton"
    thinning: float = 0.3
    early_stopping: bool = True
    max_epochs: int = 200
    max_time: float | None = None
    n_devices: int = 1
    verbose: bool = True
    random_state: Seed = None

    def fit(
        self,
        X: CountsLike,
        y: LabelsLike = None,
        *,
        covariates: CovariatesLike = None,
        groups: GroupsLike = None,
        batch: GroupsLike = None,
    ) -> Self:
        """Fit the topics and the label head.

        Parameters
        ----------
        X : (documents, words) or Corpus
            Counts. A corpus brings its own labels, covariates and groups.
        y : labels, optional
            NaN, None and pd.NA are blanks.
        covariates : DataFrame, optional
            Numbers or categories that the head takes beside the topics. They may have blanks.
        groups : (documents,) or str, optional
            Documents that belong together, such as a patient's visits, or the column of a corpus's
            `metadata` that says so. By default those that share an id, or else near copies.
        batch : (documents,) or str, optional
            Each document's batch, such as its patient or its outlet, or the column of a corpus's
            `metadata` that has it. Each batch gets a factor on each word, so that the topics need
            not describe its wording. The model saves the batches' names and those factors.

        Returns
        -------
        self
        """
        self._check_settings()
        training = Training.of(
            batched(X, batch), y, covariates, groups, head_of(self.task, self.head)
        )
        self._fit(training, Memo())
        for note in self.record_.notes:
            warnings.warn(note, stacklevel=2)
        return self

    def _fit(self, training: Training, memo: Memo, warm: Warm | None = None) -> Solution:
        """Fit, perhaps from the `warm` topics of a smaller label weight."""
        began = time.monotonic()
        with one_blas_thread():
            problem, suspect = self._problem(training, memo), self._init_may_know(training)
            training = widened(training, self.init) if grows(self.init, training) else training
            if not (problem.head.n_outputs or problem.program.traits.reads_covariates):
                training = training.without_covariates()  # nothing would ever read them
                problem = replace(problem, data=training.data)
            if warm is not None:
                problem = problem.going_on_from(warm)
            with progress(type(self).__name__, self.verbose) as tick:
                problem = replace(problem, tick=tick)
                solution = self._solve(problem, suspect)
                taught = problem.hyper.label_weight > 0 and self.supervised
                earlier = source_of(self.init)
                names = list(earlier.topic_names_ if earlier else self.seed_words or ())
                teachers = (*teachers_of(earlier), *[training.seen] * (taught or suspect))
                record = record_of(problem, solution, began, names, saw_labels=bool(teachers))
        if earlier is not None:
            record = replace(record, planted=earlier.record_.planted)
        seen = replace(training.seen, teachers=teachers)

        # Nothing is set before here, so a fit that fails leaves an earlier one whole.
        self._keep(solution.fit, record, training.schema_for(self, problem.head), seen)
        if not self.converged_ and self.max_epochs:
            warnings.warn(
                f"{type(self).__name__} was still improving when it reached max_epochs or "
                "max_time. The best model so far is kept.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return solution

    def _check_settings(self) -> None:
        if type(self).objective is None:
            name = getattr(self, "variant_name", "of your own, with an objective")
            raise ValueError(f"To fit, use the class {name}. A model file holds no code.")
        if self.n_topics is not None:
            check_number("n_topics", self.n_topics, 1, whole=True)
            limits.check_size("n_topics", self.n_topics, limits.MAX_TOPICS, "Use fewer topics.")
        if self.alpha is not None and not _is_auto(self.alpha) and np.ndim(self.alpha) == 0:
            check_number("alpha", self.alpha, strict=True)
        if not _is_auto(self.topic_prior):
            check_number("topic_prior (unless 'auto')", self.topic_prior, strict=True)
        head_of(self.task, self.head)
        embedder_of(self.solver)
        check_choice("link", self.link, ("auto", *LINKS))
        check_choice("word_term", self.word_term, WORD_TERMS)
        if not isinstance(self.word_model, WordModel):
            check_choice("word_model (unless it is a WordModel)", self.word_model, WORD_MODELS)
        check_number("thinning", self.thinning)
        if self.thinning >= 1:
            raise ValueError(f"thinning must be a chance below 1, but is {self.thinning!r}.")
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

    def _checked_problem(self, training: Training, memo: Memo) -> Problem:
        """The problem, as far as it follows from the settings. Whatever can be refused is."""
        deadline = time.monotonic() + (self.max_time or np.inf)
        growing = grows(self.init, training)
        training = widened(training, self.init) if growing else training
        data, kind = training.data, type(self)
        assert kind.objective is not None
        if self.supervised and not training.schema.has_labels:
            raise ValueError(
                f"{kind.__name__} requires y to be passed, but the target y is None or all "
                "blank: there are no labels. Label some documents, or fit pczoo.LDA."
            )
        if not data.counts.nnz:
            raise ValueError("Every document in X is empty. Check how the words were counted.")
        given, seeds, (n_docs, n_words) = None, None, data.counts.shape
        if growing:
            given, seeds = grown_topics(self.init, training)
            given = outside_topics(given, self.n_topics, data.counts, None)
        elif not isinstance(self.init, str):
            given = outside_topics(
                self.init, self.n_topics, data.counts, training.schema.columns.names
            )
        n_topics = (
            len(given)
            if given is not None
            else int(self.n_topics or self.recipe.n_topics(training.schema.head.n_outputs))
        )
        limits.check_problem(n_docs, n_words, n_topics)
        mean_tokens = float(data.counts.sum(dtype=np.float64)) / n_docs
        unset = self.alpha is None or _is_auto(self.alpha)
        alpha = as_alpha(self.recipe.alpha(mean_tokens) if unset else self.alpha, n_topics)
        is_vector = _is_auto(self.alpha) or np.asarray(self.alpha).ndim > 0
        hyper = Hyper(
            n_topics,
            n_words,
            alpha=alpha if is_vector else float(alpha[0]),
            solver=embedder_of(self.solver),
            word_term=self.word_term,
            seeds=seeds,
        )
        if n_batches := len(training.schema.batches.names):
            remedy = "Merge some batches, or drop rare words."
            limits.check_size(
                "Batches × words", n_batches * n_words, limits.MAX_TOPIC_CELLS, remedy
            )
            hyper = replace(hyper, batch_factors=np.ones((1 + n_batches, n_words), np.float32))
        if self.seed_words is not None:
            if given is not None or self.init == "gibbs":
                raise ValueError("seed_words steers new topics, so it does not go with this init.")
            seeds = seeds_of(
                self.seed_words,
                training.schema.columns.names,
                data.counts,
                n_topics,
                self.recipe.seed_weight,
            )
            hyper = replace(hyper, seeds=seeds)
        if isinstance(self.word_model, WordModel):
            hyper = replace(hyper, word_model=self.word_model)
        given_parts = kind, training.schema.head, hyper, data.covariates.shape[1], self._link
        program, head = memo.get((id(kind), n_topics), lambda: read_program(*given_parts))
        if head.n_outputs:
            self._check_mode(program.traits.train_mode)
        return Problem(
            program=program,
            head=head,
            hyper=hyper,
            data=data,
            groups=training.groups,
            mean_tokens=mean_tokens,
            learns_alpha=_is_auto(self.alpha),
            starts=STARTS[self.init] if given is None else ("given",),
            given_topics=given,
            recipe=self.recipe,
            thinning=float(self.thinning),
            early_stopping=bool(self.early_stopping),
            max_epochs=int(self.max_epochs),
            seed=draw_seed(self.random_state),
            devices=Devices.for_job(self.n_devices, data.counts.nnz * n_topics),
            deadline=deadline,
            memo=memo,
        )

    def _check_mode(self, sees_label: bool) -> None:
        """Refuse a `train_mode` that was set for this objective, and is wrong."""
        owner = next(c for c in type(self).__mro__ if {"objective", "train_mode"} & vars(c).keys())
        if vars(owner).get("train_mode", sees_label) in (not sees_label,):
            raise ValueError(
                f"The objective's embedding {'sees' if sees_label else 'does not see'} the label. "
                f"Set train_mode = {sees_label} in {owner.__name__}, or leave it out."
            )

    def _problem(self, training: Training, memo: Memo) -> Problem:
        """The whole problem, with the settings that follow from the data."""
        problem = self._checked_problem(training, memo)
        hyper, tokens, data = problem.hyper, problem.mean_tokens, problem.data
        if self.word_model in ("auto", "bursty"):
            key = "word model", hyper.n_topics, problem.seed
            word_model, tokens = memo.get(
                key, lambda: choose_word_model(problem, str(self.word_model))
            )
            hyper = replace(hyper, word_model=word_model)
        prior = self.topic_prior
        if _is_auto(prior):
            prior = self.recipe.topic_prior
        hyper = replace(
            hyper, topic_prior=float(prior), label_weight=self._weight(tokens, data.labels)
        )
        problem = replace(problem, hyper=hyper, mean_tokens=tokens)
        if hyper.batch_factors is not None:
            key = "batches", hyper.n_topics, problem.seed
            words_alone = replace(problem.without_labels(), hyper=replace(hyper, seeds=None))
            hyper = replace(hyper, batch_factors=memo.get(key, lambda: learn_factors(words_alone)))
            problem = replace(problem, hyper=hyper)
        if problem.starts:
            return problem
        alpha, seed = float(np.mean(hyper.alpha)), problem.seed
        gibbs = memo.get(
            ("gibbs", hyper.n_topics, seed),
            lambda: gibbs_topics(data.counts, hyper.n_topics, alpha=alpha, random_state=seed),
        )
        return replace(problem, starts=("given",), given_topics=gibbs)

    def _init_may_know(self, training: Training) -> bool:
        """Whether the topics of `init` may have been shaped by these documents' labels."""
        init = self.init
        if isinstance(init, str) or not training.schema.has_labels:
            return False
        if not isinstance(init, BaseEstimator):
            return True
        return any(
            each is None or each.recognises(training.seen.marks) for each in teachers_of(init)
        )

    @property
    def _link(self) -> str:
        return self.link

    def _weight(self, mean_tokens: float, labels: Matrix) -> float:
        return 1.0

    def _solve(self, problem: Problem, suspect: bool) -> Solution:
        solution = solve(problem if self.supervised else problem.with_weight(0), suspect)
        if not self.supervised:  # train mode weighs its label once
            solution = replace(
                solution,
                fit=replace(solution.fit, hyper=replace(solution.fit.hyper, label_weight=1.0)),
            )
        return solution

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
    """A `TopicModel` whose label term has a weight λ."""

    __doc__ = parameters.described(
        __doc__, parameters.SHARED + "".join(parameters.OPTIONAL.values())
    )

    model: ClassVar[Callable[..., None]] = staticmethod(power_slda.model)

    label_weight: float | str = "auto"
    max_label_loss: float | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_weight(self.label_weight)
        if self.max_label_loss is not None:
            check_number("max_label_loss", self.max_label_loss, strict=True)
            if not _is_auto(self.label_weight):
                raise ValueError("Pass label_weight or max_label_loss, not both: each sets λ.")

    def _weight(self, mean_tokens: float, labels: Matrix) -> float:
        if _is_auto(self.label_weight):
            return self.recipe.label_weight(mean_tokens, labels)
        return float(self.label_weight)

    def _solve(self, problem: Problem, suspect: bool) -> Solution:
        if self.max_label_loss is None:
            return super()._solve(problem, suspect)
        return solve_constrained(problem, self.max_label_loss)
