"""Data parallelism: each device takes one minibatch of a step, and the results are averaged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pczoo.inference.tiles import Documents

AXIS = "batches"


@dataclass(frozen=True)
class Devices:
    """The first `count` of `jax.devices()`, which spans hosts after `jax.distributed.initialize`.

    Every host holds the whole corpus (a memory map will do) and makes the same calls.
    With one device, every method leaves its argument as it is.
    """

    count: int = 1

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(jax.devices()[: self.count]), (AXIS,))

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        def place(leaf: Any) -> jax.Array:
            leaf = np.asarray(leaf)
            sharding = NamedSharding(self._mesh, spec)
            return jax.make_array_from_callback(leaf.shape, sharding, lambda part: leaf[part])

        return jax.tree.map(place, tree)

    def replicate(self, tree: Any) -> Any:
        """Put a copy on every device."""
        return tree if self.count == 1 else self._place(tree, PartitionSpec())

    def deal(self, batches: list[Documents]) -> Documents:
        """Put one batch on each device."""
        if self.count == 1:
            return batches[0]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *batches)
        return self._place(stacked, PartitionSpec(AXIS))

    def split(self, report: Any) -> list[Any]:
        """One report for each batch that was dealt."""
        if self.count == 1:
            return [report]
        leaves, structure = jax.tree.flatten(jax.device_get(report))
        return [jax.tree.unflatten(structure, parts) for parts in zip(*leaves, strict=True)]

    def average(self, function: Callable[..., tuple[Any, Any]]) -> Callable[..., tuple[Any, Any]]:
        """Make ``function(docs, params, hyper) -> (value, report)`` average over dealt batches."""
        if self.count == 1:
            return function

        def on_device(docs: Documents, params: Any, hyper: Any) -> tuple[Any, Any]:
            value, report = function(jax.tree.map(lambda leaf: leaf[0], docs), params, hyper)
            report = jax.lax.all_gather(jax.lax.stop_gradient(report), AXIS)
            return jax.lax.pmean(value, AXIS), report

        shared = PartitionSpec()
        return jax.shard_map(
            on_device,
            mesh=self._mesh,
            in_specs=(PartitionSpec(AXIS), shared, shared),
            out_specs=shared,
            check_vma=False,  # the solver's loops start from constants, and then vary by device
        )
