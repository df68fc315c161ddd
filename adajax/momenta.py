"""Kinds of momentum, for ``mirror_descent`` and ``scale_by_metric``."""

from adajax.methods.momenta import Average, HeavyBall, Momentum

__all__ = ["Average", "HeavyBall", "Momentum"]
