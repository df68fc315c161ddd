"""One method over a grid of hyperparameters and several seeds."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adajax.base import checks
from adajax.harness import resuming
from adajax.harness.driver import concatenate
from adajax.harness.grids import Grid, Group
from adajax.harness.learners import Factory
from adajax.harness.result import Result
from adajax.harness.trial import Trial, check_problem
from adajax.problems.problem import Problem


def sweep(
    factory: Factory,
    problem: Problem,
    *,
    grid: Mapping[str, Any],
    seeds: int = 1,
    checkpoints: int | Iterable[int] = 20,
    comparator: Any = "prefix",
    resume: Result | None = None,
    engine: str = "auto",
    progress: bool = True,
) -> Result:
    """``run(factory(**point), problem, seed=seed)`` over the grid's product and seeds 0, 1, ...

    The result's arrays have leading axes ``(*grid, seed)``. Numbers in the grid share one compilation.
    Fix other arguments with ``functools.partial``. A factory that takes ``domain`` and was given none gets
    the problem's. The remaining arguments are ``run``'s.

    >>> import adajax
    >>> problem = adajax.problems.sparse_hinge(dim=50, rounds=500, domain=adajax.Box(-1.0, 1.0))
    >>> tuned = adajax.sweep(adajax.adagrad, problem, grid={"learning_rate": [0.001, 0.5, 100.0]}, seeds=2)
    >>> tuned.regret.shape
    (3, 2, 20)
    >>> tuned.best().hyperparameters
    {'learning_rate': 0.5}
    """
    points, seeds = Grid(factory, grid, check_problem(problem).domain), checks.count("seeds", seeds)
    earlier_rounds = () if resume is None else resuming.check(resume, (*points.shape, seeds)).checkpoints
    trial = Trial(
        problem,
        seeds,
        checkpoints,
        comparator,
        engine,
        progress,
        earlier_rounds,
        learners=math.prod(points.shape),
    )
    return sweep_trial(points, trial, resume)


def sweep_trial(grid: Grid, trial: Trial, earlier: Result | None = None) -> Result:
    groups, seeds = list(grid.groups(trial.start)), len(trial.seeds)
    if len(groups) == 1:
        result = trial.run(groups[0].learners, groups[0].sample, (*grid.shape, seeds), earlier)
    else:
        parts = [
            trial.run(
                group.learners, group.sample, (len(group.places), seeds), earlier and _part(earlier, group)
            )
            for group in groups
        ]
        result = _merge(parts, np.argsort(np.concatenate([group.places for group in groups])), grid.shape)
    traced = {name: values for name, values in grid.axes.items() if not isinstance(values, tuple)}
    axes = tuple((name, () if name in traced else values) for name, values in grid.axes.items())
    return result.replace(axes=axes, traced_values=traced or None)


def _part(whole: Result, group: Group) -> Result:
    grid_axes = len(whole.axes)

    def pick(leaf: Any) -> Any:
        return leaf.reshape(whole.failed_round[..., 0].size, *leaf.shape[grid_axes:])[group.places]

    return jax.tree.map(pick, whole.replace(traced_values=None))


def _merge(parts: list[Result], order: np.ndarray, shape: tuple[int, ...]) -> Result:
    """Results with leading axes (learner, seed), rearranged into the grid."""
    if any(part.bound is not None for part in parts):
        parts = [
            part.replace(bound=jnp.full_like(part.loss, jnp.inf)) if part.bound is None else part
            for part in parts
        ]
    unstacked = None
    if len({_layout((part.state, part.saved)) for part in parts}) > 1:
        each = [
            jax.tree.map(lambda leaf, i=i: leaf[i], (part.state, part.saved))
            for part in parts
            for i in range(len(part.loss))
        ]
        states_differ = len({_layout(part.state) for part in parts}) > 1
        unstacked = [each[i] for i in order]
        parts = [part.replace(state=None if states_differ else part.state, saved=None) for part in parts]
    common = {
        "bound_is_per_run": any(part.bound_is_per_run for part in parts),
        "engine": min(part.engine for part in parts),
    }

    def arrange(*leaves: Any) -> Any:
        joined = concatenate(leaves, 0)[order]
        return jnp.asarray(joined.reshape(shape + joined.shape[1:]))

    return jax.tree.map(arrange, *(part.replace(**common) for part in parts)).replace(unstacked=unstacked)


def _layout(tree: Any) -> Any:
    return jax.tree.structure(tree), tuple((leaf.shape[1:], leaf.dtype) for leaf in jax.tree.leaves(tree))
