"""Regret bounds, evaluated on a run.

x_t are the iterates, u the comparator, m_t the direction, and M_t = H_t / rate_t the metric of the step
``x - M^-1 m``. The formulas are in docs/bounds.md.
"""

from adajax.base.node import Number
from adajax.methods import metrics, schedules
from adajax.methods.bounds.averaging import Leader
from adajax.methods.bounds.descent import Monotone, StronglyConvex, Telescoping
from adajax.methods.bounds.theorem import History, Move, Theorem
from adajax.methods.momenta import Average
from adajax.methods.rules import DualAveraging, MirrorDescent, Rule

__all__ = ["History", "Move", "Theorem", "theorem_for"]


def theorem_for(rule: Rule, strong_convexity: Number = 0.0) -> Theorem | None:
    """The theorem that applies to ``rule`` on convex losses, if one does."""
    if not rule.metric.has_bound:
        return None
    if isinstance(rule, DualAveraging):
        return Leader(rule)
    if not isinstance(rule, MirrorDescent) or not isinstance(rule.momentum, Average | None):
        return None
    rate = rule.learning_rate
    if (
        isinstance(rate, schedules.InverseTime)
        and isinstance(rule.metric, metrics.Constant)
        and not rule.momentum
    ):
        return StronglyConvex(rule, strong_convexity)
    return Monotone(rule) if rule.metric_never_shrinks else Telescoping(rule)
