"""Adaptive gradient methods as optax transformations, and a harness that certifies their regret."""

from adajax import data, geometry, problems
from adajax.base.status import Status
from adajax.geometry import L1, L2, Box, ElasticNet, GroupLasso, L1Ball, L2Ball, Simplex
from adajax.harness.comparing import Comparison, compare
from adajax.harness.result import Result
from adajax.harness.running import run
from adajax.harness.sweeping import sweep
from adajax.methods import metrics, momenta, rates, schedules
from adajax.methods.adagrad import adagrad, adagrad_norm, adagrad_rda
from adajax.methods.adam import adadelta, adam, adamax, amsgrad, rmsprop
from adajax.methods.descent import heavy_ball, nesterov, ogd
from adajax.methods.parts import dual_averaging, mirror_descent, scale_by_metric
from adajax.problems import Problem

__all__ = [
    "L1",
    "L2",
    "Box",
    "Comparison",
    "ElasticNet",
    "GroupLasso",
    "L1Ball",
    "L2Ball",
    "Problem",
    "Result",
    "Simplex",
    "Status",
    "adadelta",
    "adagrad",
    "adagrad_norm",
    "adagrad_rda",
    "adam",
    "adamax",
    "amsgrad",
    "compare",
    "data",
    "dual_averaging",
    "geometry",
    "heavy_ball",
    "metrics",
    "mirror_descent",
    "momenta",
    "nesterov",
    "ogd",
    "problems",
    "rates",
    "rmsprop",
    "run",
    "scale_by_metric",
    "schedules",
    "sweep",
]
