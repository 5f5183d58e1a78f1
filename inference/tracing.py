"""A function's computation as a value, which can be compared, cut down and run.

A Python function says little about what it computes: it may read a notebook's global, and two
different functions may do the same. Its trace says everything. So compiled programs are stored by
their traces, and a model's traits are read from which inputs its outputs use.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import chain, compress
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, check_jaxpr
from jax.interpreters.partial_eval import dce_jaxpr


def _describe(value: Any) -> str:
    """A text that is the same for equal params of a primitive, whatever their addresses."""
    if isinstance(value, ClosedJaxpr):
        return _digest(value.jaxpr, value.consts)
    if isinstance(value, Jaxpr):
        return _digest(value, ())
    if isinstance(value, list | tuple):
        return f"({','.join(map(_describe, value))})"
    if isinstance(value, np.ndarray | jax.Array):
        return sha256(np.asarray(value).tobytes()).hexdigest()
    # The functions among them are rules for derivatives that were not taken.
    return "" if callable(value) or hasattr(value, "call_wrapped") else repr(value)


def _digest(jaxpr: Jaxpr, arrays: Sequence[Any]) -> str:
    """A hash of the equations, and of the closed-over arrays that a jaxpr's own text omits."""
    closed_over = dict(zip(jaxpr.constvars, arrays, strict=False))
    names: dict[Any, str] = {}

    def name(atom: Any) -> str:
        if isinstance(atom, Literal):
            return f"{_describe(np.asarray(atom.val))}:{atom.aval}"
        if atom not in names:
            value = _describe(np.asarray(closed_over[atom])) if atom in closed_over else ""
            names[atom] = f"{len(names)}{value}:{atom.aval}"
        return names[atom]

    lines = [list(map(name, jaxpr.invars))]
    for equation in jaxpr.eqns:
        params = [f"{key}={_describe(value)}" for key, value in equation.params.items()]
        atoms = map(name, [*equation.invars, *equation.outvars])
        lines.append([equation.primitive.name, *params, *atoms])
    return sha256(repr([*lines, *map(name, jaxpr.outvars)]).encode()).hexdigest()


def _own_copies(closed: ClosedJaxpr) -> list[Any]:
    """Copies of the NumPy arrays that a trace closed over.

    While any trace holds JAX's float32 version of a float64 array, JAX hands out that version, even
    after the array has been changed and even to a float64 trace. So no trace of ours keeps one. If
    another does, it shows as a type error in the jaxpr, and the copies are widened again.
    """
    arrays = [np.array(a) if isinstance(a, np.ndarray) else a for a in closed.consts]
    is_narrow = [isinstance(a, np.ndarray) and a.dtype == np.float32 for a in arrays]
    if any(is_narrow) and jax.dtypes.canonicalize_dtype(float) == np.float64:
        try:
            check_jaxpr(closed.jaxpr)
        except TypeError:
            pairs = zip(arrays, is_narrow, strict=True)
            return [a.astype(np.float64) if narrow else a for a, narrow in pairs]
    return arrays


@dataclass(frozen=True, eq=False)
class Traced:
    """A function at some shapes, with only the inputs and the work that its result needs.

    Attributes
    ----------
    arrays
        The arrays that the function closed over, as they were when it was traced.
    uses
        A tree like its arguments, which says of each array whether the result depends on it.
    result
        A tree like its result, with the shape of each array.
    """

    jaxpr: Jaxpr
    arrays: list[Any]
    uses: tuple[Any, ...]
    result: Any

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> "Traced":
        """Trace a function as it is now."""
        # JAX remembers the trace of a function that it has met, so it is handed a new one.
        closed, result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*arguments)
        arrays = _own_copies(closed)
        whole = cls(closed.jaxpr, arrays, jax.tree.map(lambda _: True, arguments), result)
        return whole.only(lambda everything: everything)

    def only(self, select: Callable[[Any], Any]) -> "Traced":
        """The computation of the part of the result that `select` picks out, in the same order."""
        shapes, tree = jax.tree.flatten(self.result)
        wanted = set(jax.tree.leaves(select(jax.tree.unflatten(tree, range(len(shapes))))))
        jaxpr, used = dce_jaxpr(self.jaxpr, [index in wanted for index in range(len(shapes))])
        still_used = iter(used)
        uses = jax.tree.map(lambda was_used: was_used and next(still_used), self.uses)
        return replace(self, jaxpr=jaxpr, uses=uses, result=select(self.result))

    def inputs(self, position: int, argument: Any) -> list[Any]:
        """The arrays that it needs of one argument."""
        return list(compress(jax.tree.leaves(argument), jax.tree.leaves(self.uses[position])))

    def __call__(self, *inputs: list[Any]) -> Any:
        """The result, given the `inputs` of each argument."""
        leaves = jax.core.eval_jaxpr(self.jaxpr, self.arrays, *chain(*inputs))
        return jax.tree.unflatten(jax.tree.structure(self.result), leaves)

    @cached_property
    def key(self) -> str:
        """A text that is the same for equal computations, and differs for any others."""
        return f"{_digest(self.jaxpr, self.arrays)} {jax.tree.structure(self.result)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
