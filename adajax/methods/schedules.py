"""Decaying step sizes that count rounds from 1. They are ordinary optax schedules."""

import jax.numpy as jnp
from jax import Array

from adajax.base import checks
from adajax.base.node import Node, Number


class Decay(Node):
    """A schedule known never to rise, whose scale passes through ``jit`` as data."""

    eta: Number

    def __post_init__(self) -> None:
        self._assign(eta=checks.non_negative("eta", self.eta))

    def __call__(self, count: Number) -> Array:
        raise NotImplementedError


class InverseSqrt(Decay):
    def __call__(self, count: Number) -> Array:
        return self.eta / jnp.sqrt(jnp.asarray(count, float) + 1)


class InverseTime(Decay):
    def __call__(self, count: Number) -> Array:
        return self.eta / (jnp.asarray(count, float) + 1)


def inverse_sqrt(eta: Number) -> InverseSqrt:
    """``eta / sqrt(t)`` in round t. Like every optax schedule it is called with t - 1.

    >>> print(inverse_sqrt(1.0)(3))
    0.5
    """
    return InverseSqrt(eta)


def inverse_time(eta: Number) -> InverseTime:
    """``eta / t`` in round t, for strongly convex losses."""
    return InverseTime(eta)
