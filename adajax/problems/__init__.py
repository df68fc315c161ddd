"""Online-learning problems, and the best fixed point in hindsight for each."""

from adajax.problems.duchi import duchi_diagonal, duchi_full_matrix
from adajax.problems.portfolios import portfolio
from adajax.problems.problem import Problem
from adajax.problems.synthetic import adam_counterexample, sparse_hinge, sparse_quadratic
from adajax.problems.tabular import linear, supervised

__all__ = [
    "Problem",
    "adam_counterexample",
    "duchi_diagonal",
    "duchi_full_matrix",
    "linear",
    "portfolio",
    "sparse_hinge",
    "sparse_quadratic",
    "supervised",
]
