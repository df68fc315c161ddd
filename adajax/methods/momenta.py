"""Kinds of momentum for ``mirror_descent``, and the moving average that metrics share with them."""

import abc

import jax
import jax.numpy as jnp
from jax import Array

from adajax.base import checks
from adajax.base.floats import at_least, like
from adajax.base.node import Node, Number, PyTree, static


class Forgetting(Node):
    """An exponential moving average.

    It stores ``1 - decay``, which keeps its precision in float32 where a decay near 1 does not.
    With ``debias`` the average itself is kept bias-corrected, so nothing small is divided by anything small.
    """

    rate: Number
    debias: bool = static()

    @classmethod
    def with_decay(cls, name: str, decay: Number, debias: bool) -> "Forgetting":
        rate = 1 - checks.decay(name, decay)
        if getattr(decay, "dtype", None) == jnp.float32:
            # 0.999 in float32 leaves a rate that is off by 1e-5; its seven decimals give back what was meant.
            rate += jax.lax.stop_gradient(jnp.round(rate * 1e7) / 1e7 - rate)
        return cls(rate, bool(debias))

    @property
    def least_share(self) -> Array:
        # A traced decay within 5e-8 of 1 has rounded to 1.
        return at_least(jnp.asarray(self.rate, float), 1e-12)

    @property
    def _log_decay(self) -> Array:
        forgets_all = self.least_share >= 1  # kept finite, for the sake of derivatives and of 0 rounds
        return jnp.where(forgets_all, -1e4, jnp.log1p(-jnp.where(forgets_all, 0, self.least_share)))

    def filled(self, count: Array) -> Array:
        """``1 - decay ** count``."""
        return -jnp.expm1(count.astype(float) * self._log_decay)

    def mass(self, count: Array) -> Array:
        """The uncorrected average over the stored one."""
        return self.filled(count) if self.debias else jnp.ones(())

    def total_mass(self, count: Array) -> Array:
        """The sum of ``mass`` over the first ``count`` rounds."""
        shortfall = self.filled(count) * (1 - self.least_share) / self.least_share if self.debias else 0
        return count.astype(float) - shortfall

    def kept(self, since: Array, until: Array) -> Array:
        """What is left of the stored average after zeros in rounds ``since + 1`` to ``until``."""
        kept = jnp.exp((until - since).astype(float) * self._log_decay)
        return kept * self.mass(jnp.maximum(since, 1)) / self.mass(jnp.maximum(until, 1))

    def share(self, count: Array) -> Array:
        """The weight of round ``count``'s value."""
        return (
            jnp.where(count <= 1, 1, self.least_share / self.filled(jnp.maximum(count, 1)))
            if self.debias
            else self.least_share
        )


def blend(average: PyTree, values: PyTree, share: Array) -> PyTree:
    def mix(old: Array, new: Array) -> Array:
        return (old - like(share, old) * old) + like(share, old) * new.astype(old.dtype)

    return jax.tree.map(mix, average, values)


class Momentum(Node, abc.ABC):
    """Turns gradients into a smoother direction, through one buffer shaped like the parameters."""

    def clock(self, count: Array) -> PyTree:
        """What ``update`` needs to know of the round."""
        return None

    @abc.abstractmethod
    def update(self, buffer: PyTree, grads: PyTree, clock: PyTree) -> PyTree: ...

    def direction(self, buffer: PyTree, grads: PyTree) -> PyTree:
        return buffer

    @property
    @abc.abstractmethod
    def decay(self) -> Number: ...

    def kept(self, since: Array, until: Array) -> Array:
        """What is left of the buffer after zero gradients in rounds ``since + 1`` to ``until``."""
        return self.decay ** (until - since).astype(float)

    @property
    def gain(self) -> Number:
        """The direction over the gradient, where the gradient is constant."""
        return 1.0


class Average(Momentum):
    """Adam's momentum: ``m = decay * m + (1 - decay) * g``."""

    forgetting: Forgetting

    def __init__(self, b1: Number = 0.9, *, bias_correction: bool = True) -> None:
        self._assign(forgetting=Forgetting.with_decay("b1", b1, bias_correction))

    def clock(self, count: Array) -> Array:
        return self.forgetting.share(count)

    def update(self, buffer: PyTree, grads: PyTree, clock: Array) -> PyTree:
        return blend(buffer, grads, clock)

    @property
    def decay(self) -> Number:
        return 1 - self.forgetting.rate

    def kept(self, since: Array, until: Array) -> Array:
        return self.forgetting.kept(since, until)


class HeavyBall(Momentum):
    """Polyak's momentum, ``m = momentum * m + g``; Nesterov's steps along ``g + momentum * m``."""

    momentum: Number = 0.9
    nesterov: bool = static(default=False)

    def __post_init__(self) -> None:
        self._assign(momentum=checks.decay("momentum", self.momentum))

    def update(self, buffer: PyTree, grads: PyTree, clock: PyTree) -> PyTree:
        return jax.tree.map(lambda m, g: like(self.momentum, m) * m + g.astype(m.dtype), buffer, grads)

    def direction(self, buffer: PyTree, grads: PyTree) -> PyTree:
        return self.update(buffer, grads, None) if self.nesterov else buffer

    @property
    def decay(self) -> Number:
        return self.momentum

    @property
    def gain(self) -> Number:
        return 1 / (1 - self.momentum)
