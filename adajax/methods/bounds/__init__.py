"""Regret bounds, evaluated on a run.

x_t are the iterates, u the comparator, m_t the direction, and M_t = H_t / rate_t the metric of the step
``x - M^-1 m``. The formulas are in docs/bounds.md and docs/matrix.md.
"""

from adajax.base.node import Number
from adajax.methods import metrics, schedules
from adajax.methods.betting import Cocob, KrichevskyTrofimov
from adajax.methods.bounds.averaging import Leader
from adajax.methods.bounds.descent import Monotone, StronglyConvex, Telescoping
from adajax.methods.bounds.geometries import CoordinateWealth, RelativeEntropy, VectorWealth
from adajax.methods.bounds.matrix import LogDeterminant, Unchanging
from adajax.methods.bounds.theorem import History, Move, Theorem
from adajax.methods.exponentiated import Exponentiated
from adajax.methods.matrix.fixed import Fixed
from adajax.methods.matrix.rules import NewtonStep
from adajax.methods.momenta import Average
from adajax.methods.rules import DualAveraging, MirrorDescent, Rule

__all__ = ["History", "Move", "Theorem", "theorem_for"]


def theorem_for(rule: Rule, strong_convexity: Number | None = None) -> Theorem | None:
    """The theorem that applies to ``rule`` on convex losses, if one does."""
    if not rule.metric.has_bound or (rule.charges_once and not rule.metric_never_shrinks):
        return None
    if isinstance(rule, Exponentiated):
        return RelativeEntropy(rule) if rule.metric_never_shrinks else None
    if isinstance(rule, Cocob):
        return CoordinateWealth(rule)
    if isinstance(rule, KrichevskyTrofimov):
        return VectorWealth(rule)
    if isinstance(rule, DualAveraging):
        return Leader(rule)
    if not isinstance(rule, MirrorDescent) or not isinstance(rule.momentum, Average | None):
        return None
    return _descent_theorem(rule, strong_convexity)


def _descent_theorem(rule: MirrorDescent, strong_convexity: Number) -> Theorem:
    rate = rule.learning_rate
    if not callable(rate) and isinstance(rule, NewtonStep):
        return LogDeterminant(rule)
    if not callable(rate) and isinstance(rule.metric, Fixed) and not rule.momentum:
        return Unchanging(rule)
    if (
        strong_convexity is not None
        and isinstance(rate, schedules.InverseTime)
        and isinstance(rule.metric, metrics.Constant)
        and not rule.momentum
    ):
        return StronglyConvex(rule, strong_convexity)
    # At eta / t the farthest distance would be charged every round; the distances themselves are far less.
    is_gentle = rule.charges_once or not isinstance(rate, schedules.InverseTime)
    return Monotone(rule) if rule.metric_never_shrinks and is_gentle else Telescoping(rule)
