"""Choosing a loop, and cutting seeds by learners into blocks that suit it."""

import contextlib
import math
import os
from typing import Any, NamedTuple

import jax
import numpy as np

from adajax.base import trees
from adajax.harness.engine import lockstep, loops, scoring
from adajax.harness.engine.plan import Plan
from adajax.harness.engine.sparse import choice
from adajax.harness.engine.sparse.plan import SparseSteps
from adajax.harness.engine.whole import WholeSteps
from adajax.harness.learners import Learners
from adajax.methods.rules import Rule
from adajax.problems.problem import Problem

_CACHED_PARAMETERS = 2**14  # with their state, about what a core's second-level cache holds
_ONE_KERNEL_PARAMETERS = 2**17  # past this XLA's own threads are worth more than saving its dispatch
_CHUNK_ENTRIES = 2**18
_FEWEST_IN_LOCKSTEP = 64  # XLA unrolls shorter vectors into scalar code


class Layout(NamedTuple):
    """A plan, and the size of the blocks to run it on."""

    plan: Plan
    seeds: int
    learners: int
    #: Roughly the arithmetic in a block's round.
    work: int
    #: XLA passes that would slow this plan down.
    without_passes: tuple[str, ...] = ()

    def device(self) -> Any:
        """A context for running the plan. An accelerator is slower than a CPU at one non-zero at a time."""
        if self.plan.engine == "dense" or on_cpu():
            return contextlib.nullcontext()
        return jax.default_device(jax.local_devices(backend="cpu")[0])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cpu() -> bool:
    device = jax.config.jax_default_device
    return getattr(device, "platform", device or jax.default_backend()) == "cpu"


def lay_out(
    learners: Learners, problem: Problem, seeds: int, *, bounded: bool, watched: bool, traced: bool
) -> Layout:
    size = max(trees.size(problem.shapes.params), 1)
    tuned = not traced and on_cpu()
    in_lockstep = tuned and not watched and _suits_lockstep(learners, problem)
    if in_lockstep:
        seeds, width = 1, _lockstep_width(learners.count, size)
    elif tuned:
        seeds, width = _cached_block(seeds, learners.count, size)
    else:
        width = learners.count
    example = max(trees.size(problem.shapes.batch), 1)
    work = seeds * width * max(size * problem.source.batch_size, example)
    chunk = _chunk(
        min(_CHUNK_ENTRIES // (seeds * max(example, 8 * width)), 2**30 // work), problem.rounds, traced
    )
    if in_lockstep:
        return Layout(
            lockstep.Lockstep(chunk, bounded, watched, traced), seeds, width, work, (loops.THREADING_PASS,)
        )
    one_kernel = tuned and work <= _ONE_KERNEL_PARAMETERS
    plan = WholeSteps(chunk, bounded, watched, traced, one_kernel)
    return Layout(plan, seeds, width, work, (loops.THREADING_PASS, loops.PAIRWISE_PASS) if one_kernel else ())


def lay_out_sparse(rule: Rule, problem: Problem, *, bounded: bool, chunk: int | None = None) -> Layout:
    """One learner a block: its loops have their own lengths, and threads take the blocks in turn."""
    work = int(2 * choice.nanoseconds_a_round(rule, problem))
    chunk = chunk or _chunk(
        min(2**13 // problem.source.batch_size, 2**30 // work), problem.rounds, traced=False
    )
    return Layout(SparseSteps(chunk, bounded, False, False), 1, 1, work, (loops.THREADING_PASS,))


def _suits_lockstep(learners: Learners, problem: Problem) -> bool:
    return (
        learners.count > _FEWEST_IN_LOCKSTEP // 2
        and scoring.is_deferred(problem)
        and problem.shapes.params.dtype.itemsize >= 4
        and lockstep.is_separable(learners)
    )


def _lockstep_width(learners: int, size: int) -> int:
    blocks = cores() * math.ceil(learners / (cores() * (128 if size <= 256 else _FEWEST_IN_LOCKSTEP)))
    return max(8 * math.ceil(learners / blocks / 8), _FEWEST_IN_LOCKSTEP)


def _cached_block(seeds: int, learners: int, size: int) -> tuple[int, int]:
    """Learners of one seed share their examples, so a block takes those first."""
    lanes = min(max(_CACHED_PARAMETERS // size, 8 if size <= _CACHED_PARAMETERS else 1), 512)
    lanes = min(lanes, math.ceil(seeds * learners / cores()))
    width = _even_share(learners, lanes)
    return _even_share(seeds, max(lanes // width, 1)), width


def _even_share(total: int, most: int) -> int:
    return math.ceil(total / math.ceil(total / most))


def _chunk(affordable: int, rounds: int, traced: bool) -> int:
    # Every checkpoint cuts a chunk short, and a whole chunk's examples are drawn all the same.
    worthwhile = max(rounds // 32, 16)
    return min(2 ** int(math.log2(max(min(affordable, worthwhile, 256 if traced else 2048), 8))), rounds)


def cut(total: int, size: int) -> list[np.ndarray]:
    """Equally long runs of indices; the last is filled up by repeating the last index."""
    return [np.minimum(np.arange(first, first + size), total - 1) for first in range(0, total, size)]
