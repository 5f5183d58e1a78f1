"""The parts of a model that a setting names: its embedder, its word model and its head."""

import jax

from pczoo.arguments import check_choice, check_number
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.embedders.unrolled import Unrolled
from pczoo.inference.word_model import MULTINOMIAL
from pczoo.models import Bursty, Embedder, Head, WordModel
from pczoo.models.heads import TASKS

SOLVERS: dict[str, Embedder] = {"newton": Newton(), "unrolled": Unrolled()}
WORD_MODELS = ("auto", "multinomial", "bursty")


def embedder_of(solver: str | Embedder) -> Embedder:
    """The embedder that `solver` names or is, in a form that compiled programs can take."""
    if not callable(solver):
        check_choice("solver (unless it is an embedder)", solver, SOLVERS)
        return SOLVERS[solver]
    is_tree = not any(map(callable, jax.tree.leaves(solver)))
    return solver if is_tree else jax.tree_util.Partial(solver)


def head_of(task: str, head: Head | None) -> Head:
    """The user's head, or else that of the task."""
    check_choice("task", task, TASKS)
    if head is not None and not isinstance(head, Head):
        raise ValueError(f"head must be an instance of pczoo.models.Head, but is {head!r}.")
    return TASKS[task] if head is None else head


def word_model_at(concentration: float | None) -> WordModel:
    """The bursty model with this concentration, or with none the multinomial."""
    if concentration is None:
        return MULTINOMIAL
    check_number("concentration", concentration, strict=True)
    return Bursty(float(concentration))
