"""The subproblem behind every step: forms of the metric H, domains and regularizers."""

from adajax.geometry.domains import Box, Domain, L1Ball, L2Ball, Simplex
from adajax.geometry.forms import Diagonal, Form, Scalar
from adajax.geometry.regularizers import L1, L2, ElasticNet, GroupLasso, Regularizer

__all__ = [
    "L1",
    "L2",
    "Box",
    "Diagonal",
    "Domain",
    "ElasticNet",
    "Form",
    "GroupLasso",
    "L1Ball",
    "L2Ball",
    "Regularizer",
    "Scalar",
    "Simplex",
]
