"""Hamiltonian steps for many chains at once, on a density that is nearly a standard normal.

The normal part of the motion is a rotation, which is exact, so only the remainder kicks. Each step
draws its size at random, so nothing is tuned on the chains, and they stay independent.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pczoo.inference.shapes import Tensor

N_LEAPS = 3
ANGLES = 0.07, 0.9
"""The range of one leap's rotation, in radians."""

Parts = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From noise, (chains, topics), to the shares and some log ratios, (chains, parts)."""


class Chains(NamedTuple):
    """Where the chains are, and what `Parts` says there."""

    noise: Tensor
    shares: Tensor
    parts: Tensor


def step(parts: Parts, weights: Tensor, chains: Chains, key: Tensor) -> Chains:
    """One transition for the density  Normal(noise) × exp(Σ weights × parts)."""
    noise, dtype = chains.noise, chains.noise.dtype
    momentum_key, uniform_key = jax.random.split(key)
    momentum = jax.random.normal(momentum_key, noise.shape, dtype)
    for_angle, for_acceptance = jax.random.uniform(uniform_key, (2, len(noise), 1), dtype)
    angle = ANGLES[0] * (ANGLES[1] / ANGLES[0]) ** for_angle
    cos, sin = jnp.cos(angle / 2), jnp.sin(angle / 2)
    force = jax.grad(lambda at: (parts(at)[1] * weights).sum())

    def leap(_: Tensor, phase: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        at, speed = cos * phase[0] + sin * phase[1], cos * phase[1] - sin * phase[0]
        speed += angle * force(at)
        return cos * at + sin * speed, cos * speed - sin * at

    def energy(state: Chains, momentum: Tensor) -> Tensor:
        return (state.noise**2 + momentum**2).sum(-1) / 2 - (state.parts * weights).sum(-1)

    moved, kicked = jax.lax.fori_loop(0, N_LEAPS, leap, (noise, momentum))
    proposal = Chains(moved, *parts(moved))
    rise = (energy(proposal, kicked) - energy(chains, momentum))[:, None]
    accept = jnp.isfinite(rise) & (rise < -jnp.log(for_acceptance))
    return Chains(*(jnp.where(accept, new, old) for new, old in zip(proposal, chains, strict=True)))
