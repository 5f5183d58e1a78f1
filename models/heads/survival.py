"""Times to an event, some of them censored, by proportional hazards:

    hazard(t) = exp(score + h[j]),    for t in the j-th interval of follow-up

    log p(time, event | score) = event × log hazard(time) − ∫ hazard, from 0 to time

The baseline h is constant within intervals that hold equal numbers of events. Unlike Cox's partial
likelihood this has a term for each document, which a minibatch and an embedding both need.

A time that many events share, such as a whole year or zero, is an instant with a hazard of its own.
An event there has the probability 1 − exp(−exp(score + h[j])), in place of a density.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from sklearn.utils import Tags

from pczoo.arrays import Matrix, Objects, Vector
from pczoo.inference.placement import on_host
from pczoo.inference.shapes import Labels, Params, Scalar, Scores, Tensor
from pczoo.models.heads.base import Forecast, Head
from pczoo.models.heads.coding import as_numbers
from pczoo.models.heads.concordance import concordance
from pczoo.models.heads.follow_up import cut_follow_up, kaplan_meier, stretch
from pczoo.models.heads.likelihood import TUBE, smooth_hinge
from pczoo.models.heads.metrics import Metric

STEP_SCALE = 1.0
"""Of the normal prior on the change in h from one interval to the next."""
STEEPEST = 8.0
"""Above this log cumulative hazard, the loss grows linearly, so that no step can overflow."""
EARLIEST = 1e-3


@dataclass(frozen=True)
class Survival(Head):
    """A time, and whether it ended in the event: ``task="survival"``.

    `y` has those two columns, the time first. `predict` gives the log relative hazard, so that
    higher is sooner. Encoded, time is stretched so that each interval has length one.

    Parameters
    ----------
    n_intervals : int
        A fit sets it from the number of events.
    instants, levels : tuple
        If times are tied, a fit sets which intervals are instants, and where each h starts.
    """

    n_intervals: int = 1
    instants: tuple[bool, ...] = ()
    levels: tuple[float, ...] = ()

    criteria: ClassVar[Mapping[str, bool]] = {"concordance": True}
    methods = frozenset({"decision_function", "predict_survival"})
    in_probabilities = True

    def initial_params(self) -> Params:
        return {"hazard_steps": np.zeros(self.n_intervals - 1)}

    def log_prior(self) -> Scalar:
        return -0.5 * jnp.sum((self.own("hazard_steps") / STEP_SCALE) ** 2)

    def _log_baseline(self) -> Tensor:
        """h. It starts where, with no censoring, each interval has its share of events."""
        steps = self.own("hazard_steps")
        even = -np.log(self.n_intervals - np.arange(self.n_intervals, dtype=steps.dtype))
        start = np.array(self.levels, steps.dtype) if self.levels else even
        return start + np.tri(self.n_intervals, self.n_intervals - 1, -1, steps.dtype) @ steps

    def _cumulative(self, stretched: Tensor) -> Tensor:
        """∫ exp(h), from 0 to each time. The last interval has no end."""
        lengths = np.append(np.ones(self.n_intervals - 1), np.inf).astype(stretched.dtype)
        lived = stretched[..., None] - np.arange(self.n_intervals, dtype=stretched.dtype)
        return (lived.clip(0, lengths) * np.e ** self._log_baseline()).sum(-1)

    def _interval(self, stretched: Tensor) -> Tensor:
        return (-(-stretched // 1) - 1).clip(0, self.n_intervals - 1).astype(int)

    def _uncensored(self, cumulative: Tensor) -> Tensor:
        """The labels of events that happen when the baseline hazard has added up to this."""
        edges = np.arange(self.n_intervals + 1.0)
        time = jnp.interp(cumulative, self._cumulative(edges), edges, right="extrapolate")
        return jnp.stack([time, jnp.ones_like(time)], axis=1)

    def distribution(self, scores: Scores) -> dist.Distribution:
        """Of the cumulative baseline hazard at the time of the event."""
        return dist.Exponential(jnp.exp(scores))

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        time, event = labels[:, :1], labels[:, 1:]
        log_hazard = scores + jnp.asarray(self._log_baseline())[self._interval(time)]
        if self.instants:
            at_instant = event * jnp.array(self.instants)[self._interval(time)]
            chance = -jnp.expm1(-jnp.exp(jnp.clip(log_hazard, -30, STEEPEST)))
            log_hazard = jnp.where(at_instant, jnp.log(chance), log_hazard)
            time = jnp.where(at_instant, self._interval(time), time)  # it survived until then
        log_total = scores + jnp.log(self._cumulative(jnp.maximum(time, EARLIEST)))
        capped = jnp.minimum(log_total, STEEPEST)
        return event * log_hazard - jnp.exp(capped) * (1 + log_total - capped)

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        """The ε-insensitive loss on minus the log time. A censored time bounds only one side."""
        error = scores + jnp.log(jnp.maximum(labels[:, :1], EARLIEST) / self.n_intervals)
        return smooth_hinge(error - TUBE) + labels[:, 1:] * smooth_hinge(-error - TUBE)

    def sample_at(self, scores: Scores, labels: Labels | None) -> None:
        if labels is None:
            hazard = self.distribution(scores).to_event(1)
            numpyro.deterministic(
                "labels", self._uncensored(numpyro.sample("hazard", hazard)[:, 0])
            )
        else:
            numpyro.factor("labels", self.log_prob_of_scores(scores, labels))

    def fitted_to(self, table: pd.DataFrame) -> Head:
        head = self
        if table.shape[1] == 2 and _is_flag(table.iloc[:, 0]) and not _is_flag(table.iloc[:, 1]):
            head = self.recoded(1, names=self.coding.names[::-1])
        time, event = _times_and_events(table).T
        if not (time[event == 1] > 0).any():
            raise ValueError("y has no event after time zero, so there is no hazard to learn.")
        known = ~np.isnan(time)
        edges, instants, levels = cut_follow_up(time[known], event[known] == 1)
        head = replace(head, n_intervals=len(edges) - 1, instants=instants, levels=levels)
        return head.recoded(1, marks=edges, horizon=float(np.median(time[event == 1])))

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        time, event = _times_and_events(table).T
        return np.column_stack([stretch(self.coding.marks, time), event])

    def decode(self, labels: Matrix) -> Objects:
        edges = self.coding.marks
        beyond = np.maximum(labels[:, 0] - self.n_intervals, 0) * (edges[-1] - edges[-2])
        time = np.interp(labels[:, 0], np.arange(len(edges)), edges) + beyond
        return np.column_stack([time, labels[:, 1]])

    @property
    def n_columns(self) -> int:
        return 2

    def count(self, labels: Matrix) -> Vector:
        return np.asarray(~np.isnan(labels[:, 0]) * 1.0)

    def signal(self, labels: Matrix) -> Matrix:
        """The martingale residual: the event, less the events that one would expect by then."""
        time, event = labels.T
        known = np.sort(time[~np.isnan(time)])
        events = np.sort(time[event == 1])
        hazard = np.cumsum(1 / (len(known) - np.searchsorted(known, events)))
        return np.asarray(event - np.append(0, hazard)[np.searchsorted(events, time, "right")])[
            :, None
        ]

    def survival(self, scores: Matrix, times: Vector) -> Matrix:
        """P(no event by each time), (documents, times)."""
        return np.asarray(
            np.exp(-np.exp(scores) * self._cumulative(stretch(self.coding.marks, times)))
        )

    @property
    def horizon(self) -> float:
        """The median time of the training events."""
        return self.coding.horizon

    def mean(self, scores: Matrix) -> Matrix:
        return 1 - self.survival(scores, np.array([self.horizon]))

    def point(self, scores: Matrix) -> Matrix:
        return scores

    def predict(self, scores: Matrix) -> Objects:
        return scores[:, 0]

    def draw(self, scores: Matrix, seed: int) -> Matrix:
        """Times with no censoring."""
        total = np.random.default_rng(seed).exponential(np.exp(-scores[:, 0]))
        with on_host(float64=True):
            return np.asarray(self._uncensored(total))

    def reported_log_prob(self, scores: Matrix, labels: Matrix) -> Vector:
        time, event = np.nan_to_num(labels).T
        widths = np.diff(self.coding.marks)[self._interval(time)]
        widths[widths == 0] = 1  # an instant has a probability, which has no units
        return super().reported_log_prob(scores, labels) - event * np.log(widths)

    def columns(self, scores: Matrix) -> dict[str, Objects]:
        by_then = f"probability[event by {self.horizon:.4g}]"
        return super().columns(scores) | {by_then: self.mean(scores)[:, 0]}

    def outcomes(self, labels: Matrix) -> Matrix:
        return self.weighted_outcomes(labels, np.ones(len(labels)))

    def weighted_outcomes(self, labels: Matrix, weights: Vector) -> Matrix:
        """The event by the `horizon`, weighted up for those who were censored before it.

        Their weighted mean is Kaplan and Meier's estimate, for documents with these weights.
        """
        known, outcomes = ~np.isnan(labels[:, 0]), np.full((len(labels), 1), np.nan)
        if known.any():
            (time, event), weights = labels[known].T, weights[known]
            times, survival, at_risk = kaplan_meier(time, event == 1, weights)
            followed = at_risk / weights.sum() / np.maximum(np.append(1, survival[:-1]), 1e-300)
            happened = event * (time <= stretch(self.coding.marks, np.array(self.horizon)))
            outcomes[known, 0] = happened / np.maximum(
                followed[np.searchsorted(times, time)], 1e-12
            )
        return outcomes

    def forecast_of(self, predictor: Any, X: Any, labels: Matrix) -> Forecast:
        risk = np.asarray(predictor.predict(X), np.float64).reshape(-1, 1)
        return Forecast(risk, risk)

    def metrics(self, labels: Matrix, forecast: Forecast) -> dict[str, Metric]:
        return {"concordance": concordance(labels[:, 0], labels[:, 1], forecast.ranking[:, 0])}

    def score(self, scores: Matrix, labels: Matrix, weights: Vector | float) -> float:
        if np.ptp(weights):
            raise ValueError("The concordance takes no sample_weight.")
        return concordance(labels[:, 0], labels[:, 1], scores[:, 0]).value

    @property
    def outputs(self) -> list[str]:
        return list(self.coding.names[1:])

    @property
    def outcome_names(self) -> list[str]:
        return self.outputs

    @property
    def units(self) -> str:
        return f"probability of the event by {self.coding.names[0]} {self.horizon:.4g}"

    def describe(self, labels: Matrix) -> list[str]:
        time, event = self.coding.names
        happened, censored = (labels[:, 1] == 1).sum(), (labels[:, 1] == 0).sum()
        return [f"{event}, by {time}: {happened:,} events, and {censored:,} censored"]

    def examples(self, n_docs: int) -> Matrix:
        return np.column_stack([2.0 + np.arange(n_docs), np.arange(n_docs) % 3 > 0])

    def tag(self, tags: Tags) -> None:
        """Survival is neither of scikit-learn's two kinds."""


def _is_flag(column: pd.Series) -> bool:
    return bool(column.dropna().isin([0, 1]).all())


def _times_and_events(table: pd.DataFrame) -> Matrix:
    """Time and event, in either order. A document that lacks one of them has no label."""
    if table.shape[1] != 2:
        raise ValueError(
            f"task='survival' takes two labels, the time and the event, but y has {table.shape[1]}."
        )
    if not _is_flag(table.iloc[:, 1]):
        if not _is_flag(table.iloc[:, 0]):
            raise ValueError("The event must be 1 if it happened, and 0 if the time is censored.")
        table = table.iloc[:, ::-1]
    values = as_numbers(table)
    if (values[:, 0] < 0).any():
        raise ValueError(f"y holds the time {np.nanmin(values[:, 0]):g}. None can be negative.")
    return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, values)
