"""Sums that a shrinking weight runs through, in forms that do not cancel."""

import math

import jax.numpy as jnp
from jax import Array

_SMALL = 0.25
_DIRECT_TERMS = 16
_BERNOULLI_OVER_ORDER = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)


def _polynomial(coefficients: list[float], u: Array) -> Array:
    value = jnp.zeros_like(u)
    for coefficient in reversed(coefficients):
        value = value * u + coefficient
    return value


def _terms(u: Array) -> range:
    return range(jnp.finfo(u.dtype).nmant // 2)  # each gains two bits below _SMALL


def log_remainder(u: Array) -> Array:
    """``(u - log(1 + u)) / u**2``."""
    return jnp.where(
        u < _SMALL, _polynomial([1 / (k + 2) for k in _terms(u)], -u), (1 - jnp.log1p(u) / u) / u
    )


def exp_remainder(u: Array) -> Array:
    """``(u - 1 + exp(-u)) / u**2``."""
    series = _polynomial([1 / math.factorial(k + 2) for k in _terms(u)], -u)
    return jnp.where(u < _SMALL, series, (1 + jnp.expm1(-u) / u) / u)


def geometric(count: Array, delta: Array) -> tuple[Array, Array, Array]:
    """With r = 1 / (1 + delta): r**count, E(count) = r + ... + r**count, and E(1) + ... + E(count)."""
    logarithm = jnp.log1p(delta)
    exponent, ratio = count * logarithm, jnp.where(delta > 0, logarithm / delta, 1)
    first = jnp.where(exponent > 0, -jnp.expm1(-exponent) / delta, count)
    return (
        jnp.exp(-exponent),
        first,
        count * log_remainder(delta) + (count * ratio) ** 2 * exp_remainder(exponent),
    )


def harmonic(count: Array, epsilon: Array) -> tuple[Array, Array]:
    """The sums of ``1 / (1 + epsilon * j)`` and of ``j / (1 + epsilon * j)`` over j from 0 to count - 1."""
    j = jnp.arange(_DIRECT_TERMS, dtype=count.dtype)
    head = jnp.where(j < count[..., None], 1 / (1 + epsilon[..., None] * j), 0)
    # Past the first terms the rest is smooth enough for Euler and Maclaurin's formula.
    scale = 1 / (1 + epsilon * _DIRECT_TERMS)
    n, e = jnp.maximum(count - _DIRECT_TERMS, 0), epsilon * scale
    last = 1 / (1 + e * n)
    corrections = sum(
        b * e ** (2 * k) * (last ** (2 * k + 2) - 1) for k, b in enumerate(_BERNOULLI_OVER_ORDER)
    )
    weighted = n * n * log_remainder(e * n) - n * last / 2 + corrections
    plain = jnp.where(
        e * n < _SMALL, n - e * weighted, (jnp.log1p(e * n) + e * e * (n * last / 2 - corrections)) / e
    )
    return jnp.sum(head, -1) + scale * plain, jnp.sum(head * j, -1) + scale * (
        weighted + _DIRECT_TERMS * plain
    )
