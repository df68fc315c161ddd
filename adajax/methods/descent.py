"""Gradient descent, with and without momentum."""

from adajax.base.node import Number
from adajax.geometry import Domain, Regularizer
from adajax.methods import metrics
from adajax.methods.momenta import HeavyBall
from adajax.methods.parts import Optimizer, mirror_descent
from adajax.methods.rules import LearningRate


def ogd(
    learning_rate: LearningRate, *, domain: Domain | None = None, regularizer: Regularizer | None = None
) -> Optimizer:
    """Online gradient descent (Zinkevich 2003): ``w <- project(w - learning_rate * g)``.

    >>> import adajax, jax.numpy as jnp
    >>> optimizer, w = adajax.ogd(0.5, domain=adajax.Box(-1, 1)), jnp.zeros(2)
    >>> print(optimizer.update(jnp.array([1.0, 10.0]), optimizer.init(w), w)[0])
    [-0.5 -1. ]
    """
    return mirror_descent(learning_rate, metrics.Constant(), domain=domain, regularizer=regularizer)


def heavy_ball(
    learning_rate: LearningRate,
    momentum: Number = 0.9,
    *,
    domain: Domain | None = None,
    regularizer: Regularizer | None = None,
) -> Optimizer:
    """Polyak's momentum (1964): ``m <- momentum * m + g``, ``w <- project(w - learning_rate * m)``.

    A regularizer's step is ``learning_rate / (1 - momentum)``, so that the fixed point minimises
    loss plus regularizer whatever the momentum.
    """
    smoothing = HeavyBall(momentum)
    return mirror_descent(
        learning_rate, metrics.Constant(), momentum=smoothing, domain=domain, regularizer=regularizer
    )


def nesterov(
    learning_rate: LearningRate,
    momentum: Number = 0.9,
    *,
    domain: Domain | None = None,
    regularizer: Regularizer | None = None,
) -> Optimizer:
    """Nesterov's momentum (1983): ``heavy_ball``, stepping along ``g + momentum * m``."""
    look_ahead = HeavyBall(momentum, nesterov=True)
    return mirror_descent(
        learning_rate, metrics.Constant(), momentum=look_ahead, domain=domain, regularizer=regularizer
    )
