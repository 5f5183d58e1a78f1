"""A model's programs, and what one trace of its objective says about it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers
from scipy.sparse import csr_array

from pczoo.arguments import examples
from pczoo.inference.declarations import Calls
from pczoo.inference.documents import Documents, Words
from pczoo.inference.objective import Objective, Outcome, run, sketch_of_solver
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, Layout, pack
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.tracing import Traced
from pczoo.models import Head, Hyper

ANY_KEY = np.zeros(2, np.uint32)


class Traits(NamedTuple):
    """What kind of model an objective is.

    Attributes
    ----------
    train_mode
        Whether its shares depend on the labels.
    has_train_mode
        Whether they do, or an embedder could be shown the labels.
    own_scores
        Whether it records the site ``scores``.
    own_features
        Whether it also records ``word_features``, whose sum over a document η multiplies.
    label_meets_shares
        Whether its scores depend on π. If not, it has no asymmetry.
    reads_covariates
        Whether its shares or its words depend on the covariates.
    declares_topics
        Whether its words depend on its site ``topic_word``.
    may_pad
        Whether it meets the vocabulary only by looking up words in the topics of `parameters`.
        It then cannot notice padding, which lets vocabularies share a compiled program.
    topics_vary, alpha_varies
        Whether its word probabilities, and its α, may differ from one document to the next.
    is_plain
        Whether its words are evidently a mixture of topics, with no need of a numerical check.
    ambiguity
        Why no one mixture of topics can be read from it, or "" if one can.
    """

    train_mode: bool
    has_train_mode: bool
    own_scores: bool
    own_features: bool
    label_meets_shares: bool
    reads_covariates: bool
    declares_topics: bool
    may_pad: bool
    topics_vary: bool
    alpha_varies: bool
    is_plain: bool
    ambiguity: str

    @property
    def sums_topics(self) -> bool:
        """Whether its scores are η times a feature for each topic."""
        return self.own_features or not self.own_scores


def blank_documents(
    head: Head, n_topics: int, n_covariates: int, dtype: Any = np.float32
) -> Documents:
    """A small block of empty documents, on which to trace a program."""
    data = Dataset(
        csr_array((2, 1)), np.full((2, head.n_columns), np.nan), np.zeros((2, n_covariates))
    )
    return pack(data, n_topics, layout=Layout(2, 3, 8), dtype=dtype)


def starting_params(
    objective: Objective, docs: Documents, head: Head, hyper: Hyper, key: Tensor
) -> tuple[Params, Params]:
    """Where an objective starts each of its params, and the constraint on each."""
    outcome = run(objective, {}, docs, head, hyper, key, embed=sketch_of_solver)
    return outcome.params, outcome.constraints


def declared_mixture(outcome: Outcome, hyper: Hyper) -> tuple[Words | None, Scalar]:
    """The words and the α that a program hands to `embed`, or else what it gives `docs.words`."""
    if embeddings := outcome.calls["embed"]:
        words, alpha, _ = embeddings[0].arguments
        return words, alpha
    lookups = outcome.calls["words"]
    return lookups[0].value if lookups else None, outcome.recorded.get("alpha", hyper.alpha)


def _ambiguity(calls: Calls) -> str:
    if len(calls["embed"]) > 1:
        return f"calls embed {len(calls['embed'])} times"
    if not calls["embed"] and len(calls["words"]) != 1:
        return f"has no embed, and calls docs.words {len(calls['words'])} times"
    return ""


def _outline(
    objective: Objective, head: Head, hyper: Hyper, params: Params, n_covariates: int
) -> tuple[Traced, dict[str, Any]]:
    """A trace of the objective whose arguments stand in for π and φ, and what its calls show.

    Its arguments are the params, the documents, π, φ and `hyper`. The topics that are looked up
    as they were declared get a further stand-in, so that any other use of φ shows.
    """
    docs = blank_documents(head, hyper.n_topics, n_covariates)
    seen: dict[str, Any] = {}

    def outline(
        params: Params, docs: Documents, doc_topic: Tensor, topics: list[Tensor], hyper: Hyper
    ) -> dict[str, Any]:
        stand_ins, replaced = {"doc_topic": doc_topic, "topic_word": topics[0]}, {}

        def stand_in(site: dict[str, Any]) -> Tensor | None:
            if site["type"] == "deterministic" and site["name"] in stand_ins:
                replaced[site["name"]] = site["value"]
                return stand_ins[site["name"]]
            return None

        def look_up(usual: Callable[[Tensor], Words], topic_word: Tensor) -> Words:
            return usual(topics[1] if topic_word is topics[0] else topic_word)

        program = handlers.substitute(objective, substitute_fn=stand_in)
        outcome = run(program, params, docs, head, hyper, embed=sketch_of_solver, words=look_up)
        calls, (words, alpha) = outcome.calls, declared_mixture(outcome, hyper)
        given = [
            call.arguments[0]
            for call in calls["words"]
            if words and call.value.probs is words.probs
        ]
        scored = [call.arguments[0] is words for call in calls["word_term"]]
        seen.update(
            has_embedder=bool(calls["embed"]),
            has_topics=bool(calls["words"]) or "topic_word" in replaced,
            own_scores="scores" in outcome.recorded,
            own_features="word_features" in outcome.recorded,
            is_looked_up=bool(given),
            only_site=all(call.arguments[0] is topics[0] for call in calls["words"]),
            is_plain=bool(given)
            and given[0] is topics[0]
            and all(scored)
            and (bool(scored) or "words" not in outcome.report.factors),
            ambiguity=_ambiguity(calls),
        )
        return {
            "answers": (replaced, outcome.recorded.get("scores")),
            "alpha": alpha,
            "labels": outcome.report.factors.get("labels"),
            "objective": outcome.priors + outcome.documents,
            "probs": words and words.probs,
            "topics": [each for each in given if each is not topics[0]],
        }

    topics = [jax.ShapeDtypeStruct((hyper.n_topics, hyper.n_words), np.float32)] * 2
    with on_host(float64=False):
        return Traced.of(outline, params, docs, docs.start, topics, hyper), seen


def _traits(outline: Traced, seen: dict[str, Any]) -> Traits:
    shares = outline.only(lambda result: result["answers"][0]["doc_topic"])
    alpha, probs, topics = (outline.only(itemgetter(n)) for n in ("alpha", "probs", "topics"))
    scores = outline.only(lambda result: result["answers"][1])
    train_mode, ambiguity = shares.uses[1].labels, seen["ambiguity"]
    if alpha.uses[1].counts or alpha.uses[1].word_ids:
        ambiguity = "has a prior on π that depends on the document's own words"
    return Traits(
        train_mode=train_mode,
        has_train_mode=train_mode or seen["has_embedder"],
        own_scores=seen["own_scores"],
        own_features=seen["own_features"],
        label_meets_shares=not seen["own_scores"]
        or train_mode
        or scores.uses[2]
        or scores.uses[1].start,
        reads_covariates=any(each.uses[1].covariates for each in (shares, alpha, probs)),
        declares_topics=any(probs.uses[3]) or not probs.result,
        may_pad=seen["only_site"] and outline.uses[4].real_words and not outline.uses[3][0],
        topics_vary=not seen["is_looked_up"]
        or probs.uses[1].batch
        or any(jax.tree.leaves(topics.uses[1])),
        alpha_varies=any(jax.tree.leaves(alpha.uses[1])),
        is_plain=seen["is_plain"],
        ambiguity=ambiguity,
    )


def _answering_key(outline: Traced) -> str:
    return outline.only(lambda result: (result["alpha"], result["answers"], result["probs"])).key


@dataclass(frozen=True, eq=False)
class Program:
    """The code of a model.

    Attributes
    ----------
    objective, model
        What is maximised, and the generative program.
    margin
        Whether its scores are trained as a margin.
    traces
        What has been traced of it, for this one fit.
    """

    objective: Objective
    model: Callable[..., None]
    margin: bool
    traits: Traits
    traces: Memo = field(default_factory=Memo, repr=False)

    @classmethod
    def of(
        cls, kind: Any, head: Head, hyper: Hyper, params: Params, n_covariates: int
    ) -> "Program":
        """Read the programs of an estimator's class, or of a module of the zoo."""
        outline = _outline(kind.objective, head, hyper, params, n_covariates)
        return cls(kind.objective, kind.model, getattr(kind, "margin", False), _traits(*outline))

    def check_unchanged(self, head: Head, hyper: Hyper, params: Params, n_covariates: int) -> None:
        """Refuse to run an objective that would now answer otherwise than it first did."""
        now = _answering_key(_outline(self.objective, head, hyper, params, n_covariates)[0])
        if self.traces.get("answers", lambda: now) != now:
            raise ValueError(
                "The objective has changed since this model was fitted, perhaps through a global "
                "that it reads, and this answer needs to run it. Change it back, or fit again. To "
                "keep several versions, make each a class of its own, with its value in a closure."
            )


def read_program(
    kind: Any, head: Head, hyper: Hyper, n_covariates: int, link: str
) -> tuple[Program, Head]:
    """The program of a class that is about to be fitted, and the head with its link.

    Refuses an objective whose predictions could not be read from it.
    """
    head = replace(head, link="sqrt" if head.n_outputs and link != "linear" else "linear")
    docs = blank_documents(head, hyper.n_topics, n_covariates)
    params, _ = Traced.of(
        partial(starting_params, kind.objective, docs, head, hyper), ANY_KEY
    ).result
    outline, seen = _outline(kind.objective, head, hyper, params, n_covariates)
    traits = _traits(outline, seen)
    of_labels = outline.only(itemgetter("labels"))
    moving = {name for name, uses in of_labels.uses[0].items() if any(jax.tree.leaves(uses))}
    foreign = moving - {"coef", *head.starting_params(n_covariates)}
    has_link = "intercept" in moving or not (moving or traits.own_scores)
    no_topics, scores = not seen["has_topics"], outline.only(lambda result: result["answers"][1])
    faults = {
        "An objective must give its topics to docs.words, or record 'topic_word'.": no_topics,
        "The scores change with the labels, which a prediction will not have.": scores.uses[
            1
        ].labels,
        f"The factor 'labels' depends on {examples(sorted(foreign))}, so the head's scores are not "
        "this model's. Record numpyro.deterministic('scores', scores). Take π from what "
        "deterministic('doc_topic', …) returns.": foreign and not traits.own_scores,
        "This objective ignores the covariates. Take its scores from head.scores.": n_covariates
        and moving
        and not (traits.own_scores or traits.reads_covariates or "covariate_coef" in moving),
        "A train-mode embedding needs a concave label term. Use link='linear'.": link == "sqrt"
        and traits.train_mode,
        "This objective does not use head.scores, so it has no link to set.": link == "sqrt"
        and not has_link,
    }
    if found := [fault for fault, applies in faults.items() if applies]:
        raise ValueError(found[0])
    if traits.train_mode or not has_link:
        head = replace(head, link="linear")
    return Program(kind.objective, kind.model, getattr(kind, "margin", False), traits), head
