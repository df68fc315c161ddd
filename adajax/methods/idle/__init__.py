"""What a rule does to a coordinate through rounds in which its gradient is zero, without playing them all."""

from adajax.geometry import Box
from adajax.geometry.regularizers import Separable
from adajax.methods.ftrl import Proximal
from adajax.methods.idle.coasting import Coasting
from adajax.methods.idle.idling import Idling, Resting, Skipped
from adajax.methods.idle.shrinking import Fading, Shrinking
from adajax.methods.idle.timeline import SharedShrinking
from adajax.methods.rules import DualAveraging, MirrorDescent, Rule

__all__ = ["Idling", "Skipped", "idling_for"]


def idling_for(rule: Rule) -> Idling | None:
    """How ``rule`` catches up, or None if it has to visit every coordinate every round."""
    metric, is_steady = rule.metric, rule.metric.coordinatewise and not callable(rule.learning_rate)
    if not (
        metric.can_idle
        and isinstance(rule.domain, Box | None)
        and isinstance(rule.regularizer, Separable | None)
    ):
        return None
    if type(rule) in (Proximal, DualAveraging):
        if not (is_steady and metric.rests):
            return None
        return Resting(rule) if rule.charges_once or rule.regularizer is None else Fading(rule)
    if type(rule) is not MirrorDescent:
        return None
    if rule.momentum is not None:
        return Coasting(rule) if rule.regularizer is None and metric.coordinatewise else None
    if rule.regularizer is None:
        return Resting(rule)
    if is_steady and metric.rests:
        return Shrinking(rule)
    return SharedShrinking(rule) if metric.isotropic else None
