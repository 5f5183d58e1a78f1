"""The devices that train a model. Each takes some blocks of a minibatch, and they average."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pczoo.inference.documents import Documents
from pczoo.inference.placement import Device, current_device, device_for

AXIS = "blocks"


@dataclass(frozen=True)
class Devices:
    """The device `own` alone, or the first `count` of `jax.devices()`.

    Those span hosts after `jax.distributed.initialize`. Every host then holds the whole corpus
    (a memory map will do), and makes the same calls.
    """

    count: int = 1
    own: Device = field(default_factory=current_device)

    @classmethod
    def for_job(cls, count: int, n_cells: float) -> "Devices":
        """So many devices, or all if `count` is -1. One alone suits the non-zeros × topics."""
        count = jax.device_count() if count == -1 else count
        return cls(count, device_for(n_cells) if count == 1 else jax.local_devices()[0])

    @property
    def alone(self) -> "Devices":
        """The one device, for work that is not shared."""
        return Devices(1, self.own)

    @property
    def is_cpu(self) -> bool:
        """Whether they are the host's own cores."""
        return bool(self.own.platform == "cpu")

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(jax.devices()[: self.count]), (AXIS,))

    @property
    def everywhere(self) -> jax.sharding.Sharding:
        """The sharding of an array that every device holds whole."""
        if self.count == 1:
            return jax.sharding.SingleDeviceSharding(self.own)
        return NamedSharding(self._mesh, PartitionSpec())

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        if self.count == 1:
            return jax.device_put(tree, self.own)

        def place(leaf: Any) -> jax.Array:
            sharding = NamedSharding(self._mesh, spec)
            if getattr(leaf, "sharding", None) == sharding:
                return cast(jax.Array, leaf)
            leaf = np.asarray(leaf)
            return jax.make_array_from_callback(leaf.shape, sharding, lambda part: leaf[part])

        return jax.tree.map(place, tree)

    def replicate(self, tree: Any) -> Any:
        """Put a copy on every device."""
        return self._place(tree, PartitionSpec())

    def agree(self, tree: Any) -> Any:
        """The first host's values, on every host. A GPU's own sums are not reproducible."""
        alone = self.count == 1 or jax.process_count() == 1
        return tree if alone else broadcast_one_to_all(tree)

    def deal(self, group: Any) -> Any:
        """Share out the blocks of each batch, given arrays of (batches, blocks, ...)."""
        return self._place(group, PartitionSpec(None, AXIS))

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
