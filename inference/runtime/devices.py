"""Data parallelism: each device takes some blocks of a minibatch, and the results are averaged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pczoo.inference.documents import Documents

AXIS = "blocks"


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

    def agree(self, tree: Any) -> Any:
        """The first host's values, on every host. A GPU's own sums are not reproducible."""
        alone = self.count == 1 or jax.process_count() == 1
        return tree if alone else broadcast_one_to_all(tree)

    def deal(self, group: Documents) -> Documents:
        """Share out the blocks of each batch, given arrays of (batches, blocks, ...)."""
        return group if self.count == 1 else self._place(group, PartitionSpec(None, AXIS))

    def average(self, function: Callable[..., tuple[Any, Any]]) -> Callable[..., tuple[Any, Any]]:
        """Make ``function(blocks, params, hyper, key) -> (value, report)`` run on every device."""
        if self.count == 1:
            return function

        def on_device(blocks: Documents, params: Any, hyper: Any, key: Any) -> tuple[Any, Any]:
            own_key = jax.random.fold_in(key, jax.lax.axis_index(AXIS))
            value, report = function(blocks, params, hyper, own_key)
            report = jax.lax.all_gather(jax.lax.stop_gradient(report), AXIS, tiled=True)
            return jax.lax.pmean(value, AXIS), report

        shared = PartitionSpec()
        return jax.shard_map(
            on_device,
            mesh=self._mesh,
            in_specs=(PartitionSpec(AXIS), shared, shared, shared),
            out_specs=shared,
            check_vma=False,  # the solver's loops start from constants, and then vary by device
        )
