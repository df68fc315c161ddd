"""The AdaGrad family. Each divides by ``eps + sqrt(sum of squares + eps_root)``, with 0/0 = 0."""

from adajax.base.node import Number
from adajax.geometry import Domain, Regularizer
from adajax.methods import metrics
from adajax.methods.parts import Optimizer, dual_averaging, mirror_descent
from adajax.methods.rules import LearningRate


def adagrad(
    learning_rate: LearningRate,
    *,
    eps: Number = 0.0,
    eps_root: Number = 0.0,
    domain: Domain | None = None,
    regularizer: Regularizer | None = None,
) -> Optimizer:
    """Diagonal AdaGrad (Duchi, Hazan and Singer 2011).

    ``h = eps + sqrt(sum of g**2 + eps_root)`` and ``w <- w - learning_rate * g / h``, projected in the
    metric h. By default it is free of the gradients' scale; ``eps_root=0.1 + 1e-7`` gives ``optax.adagrad``.

    >>> import adajax, jax.numpy as jnp
    >>> optimizer = adajax.adagrad(1.0)
    >>> print(optimizer.update(jnp.array([4.0, -0.25, 0.0]), optimizer.init(jnp.zeros(3)))[0])
    [-1.  1.  0.]
    """
    return mirror_descent(
        learning_rate, metrics.Diagonal(eps, eps_root), domain=domain, regularizer=regularizer
    )


def adagrad_norm(
    learning_rate: LearningRate,
    *,
    eps: Number = 0.0,
    eps_root: Number = 0.0,
    domain: Domain | None = None,
    regularizer: Regularizer | None = None,
) -> Optimizer:
    """AdaGrad with one step size for all coordinates: ``h = eps + sqrt(sum of |g|**2 + eps_root)``."""
    return mirror_descent(learning_rate, metrics.Norm(eps, eps_root), domain=domain, regularizer=regularizer)


def adagrad_rda(
    learning_rate: LearningRate,
    *,
    eps: Number = 0.0,
    eps_root: Number = 0.0,
    domain: Domain | None = None,
    regularizer: Regularizer | None = None,
) -> Optimizer:
    """AdaGrad's dual-averaging form (Duchi, Hazan and Singer 2011).

    ``w <- w_1 - learning_rate * sum of g / h``, projected in the metric h. An l1 regularizer acts on the
    whole sum, so it gives far sparser weights than in ``adagrad``.
    """
    return dual_averaging(
        learning_rate, metrics.Diagonal(eps, eps_root), domain=domain, regularizer=regularizer
    )
