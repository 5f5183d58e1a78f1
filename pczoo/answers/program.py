"""A model's programs, and what can be found out about them before any training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from pczoo.arguments import examples
from pczoo.inference.objective import Objective, run, run_at
from pczoo.inference.runtime.compiled import hasty
from pczoo.inference.runtime.tiles import Dataset, has_label, pack
from pczoo.inference.shapes import Params, Tensor
from pczoo.models import Head, Hyper, bpslda, lda, medlda, pcslda, power_slda, slda, standard

STOCK = {zoo.objective for zoo in (lda, slda, power_slda, medlda, bpslda, pcslda)}
N_PROBES = 8


@dataclass(frozen=True)
class Program:
    """The code of a model.

    Attributes
    ----------
    objective, model
        What is maximised, and the generative program.
    train_mode, margin, supervised
        As the estimator's class says.
    standard
        Whether it is known to predict as `models.standard` does.
    own_scores
        Whether it records the site ``scores``.
    has_train_mode
        False if π does not come from an embedder, so that no label can be brought into view.
    """

    objective: Objective
    model: Callable[..., None]
    train_mode: bool = False
    margin: bool = False
    supervised: bool = True
    standard: bool = False
    own_scores: bool = False
    has_train_mode: bool = True

    def training(self, hyper: Hyper) -> Objective:
        """What the trainer compiles. sLDA is Power-sLDA at λ = 1, so those two compile once."""
        alike = self.objective is slda.objective and hyper.label_weight == 1
        return power_slda.objective if alike else self.objective

    @property
    def answering(self) -> "Program":
        """What is run once training is over. Standard models share one, and so its compilation."""
        return replace(STANDARD, margin=self.margin) if self.standard else self


STANDARD = Program(standard.objective, slda.model, standard=True)


def _label_dependence(
    program: Program, head: Head, hyper: Hyper, data: Dataset
) -> tuple[Program, set[str]]:
    """The program with its traits, and the params that move its label factor at fixed π."""
    rows = np.argsort(~has_label(data.labels), kind="stable")[:N_PROBES]
    probe = data.take(rows)
    docs = pack(probe._replace(counts=csr_array(probe.counts)), hyper.n_topics)
    traits: dict[str, Any] = {}

    def label_factor(params: Params) -> Tensor:
        outcome, embedder = run_at(program.objective, params, docs, head, hyper, docs.start)
        traits.update(own_scores="scores" in outcome.recorded, has_train_mode=bool(embedder.calls))
        return jnp.sum(outcome.report.factors.get("labels", 0.0))

    @hasty
    def slopes() -> Params:
        # Off the starting values, where a zero weight could hide what lies behind it.
        rng = np.random.default_rng(0)
        params = run(program.objective, {}, docs, head, hyper).params
        moved = jax.tree.map(lambda p: p + rng.uniform(0, 0.01, jnp.shape(p)), params)
        return dict(jax.grad(label_factor)(jax.tree.map(jnp.asarray, moved)))

    moving = {name for name, slope in slopes().items() if any(map(np.any, jax.tree.leaves(slope)))}
    return replace(program, **traits), moving


def examine(
    program: Program, head: Head, hyper: Hyper, data: Dataset, link: str
) -> tuple[Program, Head]:
    """The program with its traits, and the head with its link.

    Refuses an objective whose predictions could not be read from it.
    """
    if link == "sqrt" and program.train_mode:
        raise ValueError("A train-mode embedding needs a concave label term. Use link='linear'.")
    rooted = head.n_outputs and link != "linear" and not program.train_mode
    head = replace(head, link="sqrt" if rooted else "linear")
    if program.objective in STOCK:
        return replace(program, standard=True), head

    program, moving = _label_dependence(program, head, replace(hyper, label_weight=1.0), data)
    heads_own = {"coef", *head.starting_params(data.covariates.shape[1])}
    if not program.own_scores and moving - heads_own:
        raise ValueError(
            f"The factor 'labels' depends on {examples(sorted(moving - heads_own))}, so the head's "
            "scores are not this model's. Record numpyro.deterministic('scores', scores). Take π "
            "from what deterministic('doc_topic', …) returns."
        )
    if rooted and (moving or program.own_scores) and "intercept" not in moving:
        if link == "sqrt":
            raise ValueError("This objective does not use head.scores, so it has no link to set.")
        head = replace(head, link="linear")
    unused = data.covariates.shape[1] and moving and "covariate_coef" not in moving
    if unused and not program.own_scores:
        raise ValueError("This objective ignores the covariates. Take its scores from head.scores.")
    return program, head
