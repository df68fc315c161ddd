"""Around the pure core: one block inside a transformation, or many blocks on the host's threads."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adajax.base import trees
from adajax.base.node import PyTree
from adajax.harness import blocks, host
from adajax.harness.engine import core, loops
from adajax.harness.engine.plan import Carry
from adajax.problems.problem import Problem

_FIRST_SHARE_OF_WORK = 2**28


def play(
    layout: blocks.Layout,
    problem: Problem,
    everyone: core.Block,
    checkpoints: tuple[int, ...],
    resumed: tuple[int, Carry | None],
    progress: bool,
) -> tuple[Carry, core.Record]:
    """Every learner's carry, with leading axes (seed, learner), and records (checkpoint, seed, learner)."""
    plan, (played, carry) = layout.plan, resumed
    stops = np.asarray(checkpoints, np.int32)
    chunks = int(np.sum(-(np.diff(stops, prepend=played) // -plan.chunk)))
    if plan.traced:
        begun = core.begin(plan, problem, everyone, stops, np.int32(played), carry)
        return core.end(
            plan, problem, everyone, _advance_traced(plan, problem, everyone, stops, begun, chunks)
        )

    shape = len(everyone.draws.seed), everyone.learners.count
    cuts = blocks.cut(shape[0], layout.seeds), blocks.cut(shape[1], layout.learners)
    tasks = list(itertools.product(*cuts))
    watch = host.Watch(len(tasks) * chunks, "chunk", progress)
    is_whole = shape == (layout.seeds, layout.learners)

    def play_block(task: tuple[np.ndarray, np.ndarray]) -> tuple[Carry, core.Record]:
        advance, end = (compiled(step, layout) for step in (core.advance, core.end))
        block, own = (everyone, carry) if is_whole else _select(everyone, carry, *task)
        state = core.begin(plan, problem, block, stops, np.int32(played), own)
        for share in host.paced(chunks, _FIRST_SHARE_OF_WORK // (layout.work * plan.chunk), watch):
            state = advance(plan, problem, block, stops, state, np.int32(share))
            state.played.block_until_ready()
            watch.add(share)
        return end(plan, problem, block, state) if plan.has_own_layout else (state.carry, state.records)

    with layout.device():
        parts = host.in_threads(play_block, tasks, blocks.cores(), watch)
    if is_whole:
        return parts[0]
    carries, records = zip(*parts, strict=True)
    return _join(carries, len(cuts[1]), shape, 0), _join(records, len(cuts[1]), shape, 1)


def rehearse(
    layout: blocks.Layout, problem: Problem, everyone: core.Block, checkpoints: tuple[int, ...]
) -> None:
    """Compile what ``play`` will run, by playing no rounds."""
    stops, none = np.asarray(checkpoints, np.int32), np.int32(0)
    block = _select(everyone, None, np.zeros(layout.seeds, int), np.zeros(layout.learners, int))[0]
    with layout.device():
        begun = core.begin(layout.plan, problem, block, stops, none, None)
        compiled(core.advance, layout)(layout.plan, problem, block, stops, begun, none)


_advance_traced = jax.jit(core.advance, static_argnames="chunks")


def compiled(step: Callable[..., PyTree], layout: blocks.Layout) -> Any:
    """``step`` jitted for the host, which lets it overwrite an argument named ``progress``."""
    return _jitted(step, blocks.on_cpu(), layout.without_passes)


@functools.cache
def _jitted(step: Callable[..., PyTree], cpu: bool, without_passes: tuple[str, ...]) -> Any:
    options = loops.cpu_options(without_passes) if cpu else None
    donated = "progress" if "progress" in inspect.signature(step).parameters else ()
    return jax.jit(step, donate_argnames=donated, compiler_options=options)


def on_host(leaf: Any) -> Any:
    """NumPy slices and joins without compiling anything. Keys have no NumPy form."""
    return leaf if trees.is_key(leaf) or isinstance(leaf, jax.core.Tracer) else np.asarray(leaf)


def concatenate(leaves: Any, axis: int) -> Any:
    leaves = [on_host(leaf) for leaf in leaves]
    return (np if all(isinstance(leaf, np.ndarray) for leaf in leaves) else jnp).concatenate(leaves, axis)


def _select(
    everyone: core.Block, carry: Carry | None, seeds: np.ndarray, learners: np.ndarray
) -> tuple[core.Block, Carry | None]:
    for_seeds = jax.tree.map(lambda leaf: on_host(leaf)[seeds], (everyone.draws, everyone.comparators))
    own = jax.tree.map(lambda leaf: on_host(leaf)[seeds[:, None], learners], carry)
    return core.Block(everyone.learners.take(learners), *for_seeds), own


def _join(parts: tuple[PyTree, ...], per_row: int, shape: tuple[int, int], axis: int) -> PyTree:
    """Blocks, in row-major order, put back together on ``axis`` and the next, without their padding."""

    def join(*leaves: Any) -> Any:
        rows = [
            concatenate(leaves[first : first + per_row], axis + 1) for first in range(0, len(leaves), per_row)
        ]
        return concatenate(rows, axis)[(slice(None),) * axis + (slice(shape[0]), slice(shape[1]))]

    return jax.tree.map(join, *parts)
