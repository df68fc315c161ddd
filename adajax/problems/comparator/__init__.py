"""The best fixed point in hindsight, with a certificate of how far from the minimum its loss can be."""

from adajax.problems.comparator.best import BestPoints, best_points

__all__ = ["BestPoints", "best_points"]
