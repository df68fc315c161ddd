"""Online-learning problems, and the best fixed point in hindsight for each."""

from adajax.problems.problem import Problem
from adajax.problems.synthetic import adam_counterexample, sparse_hinge, sparse_quadratic
from adajax.problems.tabular import linear, supervised

__all__ = ["Problem", "adam_counterexample", "linear", "sparse_hinge", "sparse_quadratic", "supervised"]
