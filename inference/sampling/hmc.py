"""Hamiltonian steps for many chains at once, on a density that is nearly a standard normal.

The normal part of the motion is a rotation, which is exact, so only the remainder kicks. Each step
has a size that is drawn at random: mostly near the largest, and sometimes far smaller, so that a
chain also moves where the density is stiff.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pczoo.inference.shapes import Scalar, Tensor

N_LEAPS = 3
SMALLEST_ANGLE = 0.07
"""A leap rotates by at most one radian, and at least this."""
BOLDNESS = 4
"""With 1, the angles would be uniform on a log scale."""

Parts = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From noise, (chains, topics), to the shares and some log ratios, (chains, parts)."""


class Chains(NamedTuple):
    """Where the chains are, and what `Parts` says there."""

    noise: Tensor
    shares: Tensor
    parts: Tensor


class Randomness(NamedTuple):
    """What is random in a step: a momentum for each chain, its angle, and a uniform draw."""

    momentum: Tensor
    angle: Tensor
    uniform: Tensor

    @classmethod
    def of(cls, normal: Tensor, uniforms: Tensor, reach: Scalar = 1.0) -> "Randomness":
        """From normal draws, (…, topics), and uniform ones, (2, …, 1). `reach` scales angles."""
        return cls(normal, reach * SMALLEST_ANGLE ** (uniforms[0] ** BOLDNESS), uniforms[1])


def step(parts: Parts, weights: Tensor, chains: Chains, randomness: Randomness) -> Chains:
    """One transition for the density  Normal(noise) × exp(Σ weights × parts)."""
    noise, (momentum, angle, uniform) = chains.noise, randomness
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
    accept = jnp.isfinite(rise) & (rise < -jnp.log(uniform))
    return Chains(*(jnp.where(accept, new, old) for new, old in zip(proposal, chains, strict=True)))
