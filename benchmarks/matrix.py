"""The matrix methods, beside an eigendecomposition or a QP solver in every round.

Usage: python benchmarks/matrix.py [full] [large] [sketch] [RELATIVES.csv ...]

Each file holds daily price relatives, days by assets, with no header. The first is also timed.
"""

import functools
import pathlib
import sys
import time

import clarabel
import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from timing import fastest, row, table

import adajax

RATE = 0.1
SWEPT_RATES = [0.03, 0.1, 0.3, 1.0]


def least_squares(rounds, size, span=1.0):
    """Noisy targets, and features whose scales span a factor in a random basis."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(rounds, size)) * np.geomspace(1, 1 / span, size) / size**0.5
    rotated = features @ np.linalg.qr(rng.normal(size=(size, size)))[0]
    targets = rotated @ rng.normal(size=size) + rng.normal(size=rounds)
    return jnp.asarray(rotated, jnp.float32), jnp.asarray(targets, jnp.float32)


def gradient(w, example):
    return (example[0] @ w - example[1]) * example[0]


@jax.jit
def by_eigh(examples, gram):
    def play(carry, example):
        g = gradient(carry[0], example)
        gram = carry[1] + jnp.outer(g, g)
        values, vectors = jnp.linalg.eigh(gram)
        return (
            carry[0] - RATE * vectors @ (g @ vectors * jax.lax.rsqrt(jnp.maximum(values, 1e-12))),
            gram,
        ), None

    return jax.lax.scan(play, (jnp.zeros(len(gram)), gram), examples)[0][0]


def own_scan(optimizer, examples):
    def play(carry, example):
        step, state = optimizer.update(gradient(carry[0], example), carry[1], carry[0])
        return (carry[0] + step, state), None

    start = jnp.zeros(examples[0].shape[1])
    loop = jax.jit(lambda examples: jax.lax.scan(play, (start, optimizer.init(start)), examples)[0][0])
    return functools.partial(loop.lower(examples).compile(), examples)


def baseline(examples, rounds):
    """Its cost is the same in every round, so a few rounds from a full-rank matrix stand for all."""
    gram, first = examples[0].T @ examples[0], jax.tree.map(lambda column: column[:rounds], examples)
    return lambda: by_eigh(first, gram)


def full():
    table("Full-matrix AdaGrad, us a learner-round", "d", "rounds", "case", "`eigh`", "adajax", "speed-up")
    for size, rounds, sampled in ((32, 4096, 1024), (256, 2048, 48)):
        examples = least_squares(rounds, size)
        problem = adajax.problems.supervised(*examples, loss="squared")
        play = functools.partial(adajax.run, problem=problem, comparator=None)
        grid = {"learning_rate": SWEPT_RATES}
        cases = {
            "`update` in a scan": (own_scan(adajax.adagrad_full(RATE), examples), 1),
            "`run`": (functools.partial(play, adajax.adagrad_full(RATE)), 1),
            "`sweep`, 4 rates": (
                functools.partial(adajax.sweep, adajax.adagrad_full, problem, grid=grid, comparator=None),
                len(SWEPT_RATES),
            ),
        }
        if size == 256:
            uneven = adajax.problems.supervised(*least_squares(rounds, size, 1e3), loss="squared")
            in_ball = adajax.adagrad_full(RATE, domain=adajax.L2Ball(0.5))
            cases["`run`, scales span 1e3"] = (
                functools.partial(play, adajax.adagrad_full(RATE), problem=uneven),
                1,
            )
            cases["`run`, l2 ball that binds"] = functools.partial(play, in_ball), 1
        peer, *times = fastest(baseline(examples, sampled), *(case for case, _ in cases.values()), repeats=2)
        for (name, (_, learners)), seconds in zip(cases.items(), times, strict=True):
            report(size, rounds, name, peer / sampled, seconds / rounds / learners)


def report(size, rounds, name, peer, own):
    row(size, rounds, name, peer * 1e6, own * 1e6, peer / own)


def once(function):
    began = time.perf_counter()
    value = jax.block_until_ready(function())
    return time.perf_counter() - began, value


def large(size=1024, rounds=3072, sampled=4):
    table("Full-matrix AdaGrad, us a round", "d", "rounds", "case", "`eigh`", "adajax", "speed-up")
    examples = least_squares(rounds, size)
    (peer,) = fastest(baseline(examples, sampled), repeats=1)
    own = once(own_scan(adajax.adagrad_full(RATE), examples))[0]
    report(size, rounds, "`update` in a scan", peer / sampled, own / rounds)


def sketch(rank=32, rounds=48):
    table(f"`adagrad_sketch`, rank {rank}", "d", "ms a round", "ns a coordinate", "state, MB", "scratch, MB")
    optimizer, rng = adajax.adagrad_sketch(RATE, rank), np.random.default_rng(0)
    for size in (25_000, 50_000, 100_000, 200_000):
        loop = own_scan(optimizer, (rng.standard_normal((rounds, size), np.float32), jnp.ones(rounds)))
        seconds = fastest(loop, repeats=1)[0] / rounds
        state = sum(leaf.nbytes for leaf in jax.tree.leaves(optimizer.init(jnp.zeros(size))))
        scratch = loop.func.memory_analysis().temp_size_in_bytes
        row(f"{size:,}", seconds * 1e3, seconds / size * 1e9, state / 1e6, scratch / 1e6)


def newton_in_numpy(relatives, minimise):
    size = relatives.shape[1]
    w, matrix, total, wealth = np.full(size, 1 / size), np.eye(size), np.zeros(size), 1.0
    for x in relatives:
        wealth, g = wealth * (x @ w), -x / (x @ w)
        matrix, total = matrix + np.outer(g, g), total + g
        w = minimise(matrix, 0.25 * total)
    return wealth


def with_clarabel(size):
    settings, limits = clarabel.DefaultSettings(), np.eye(size + 1)[0]
    settings.verbose = False
    sides = scipy.sparse.csc_matrix(np.vstack([np.ones(size), -np.eye(size)]))
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(size)]

    def minimise(matrix, linear):
        upper = scipy.sparse.csc_matrix(np.triu(matrix))
        return np.array(clarabel.DefaultSolver(upper, linear, sides, limits, cones, settings).solve().x)

    return minimise


def with_cvxpy(size):
    w, factor, slope = cp.Variable(size, nonneg=True), cp.Parameter((size, size)), cp.Parameter(size)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(factor @ w) / 2 + slope @ w), [cp.sum(w) == 1])

    def minimise(matrix, linear):
        factor.value, slope.value = np.linalg.cholesky(matrix).T, linear
        problem.solve(cp.CLARABEL)
        return w.value

    return minimise


def markets(paths):
    data = {pathlib.Path(path).name.split(".")[0]: np.loadtxt(path, delimiter=",") for path in paths}
    newton = adajax.online_newton_step(0.25, lazy=True, domain=adajax.Simplex())
    table("Final wealth", "market", "best rebalanced", "exponentiated gradient", "lazy Newton step")
    for name, relatives in data.items():
        problem = adajax.problems.portfolio(relatives)
        hedge = adajax.run(adajax.exponentiated_gradient(0.05), problem, comparator="final")
        losses = hedge.loss - hedge.regret, hedge.loss, adajax.run(newton, problem, comparator=None).loss
        row(name, *(f"{np.exp(-loss[-1]):#.5g}" for loss in losses))

    name, relatives = next(iter(data.items()))
    problem, (days, size) = adajax.problems.portfolio(relatives), relatives.shape
    table(f"Lazy Newton step on {name}, us a round", "NumPy loop with", "its time", "adajax", "speed-up")
    (own,) = fastest(lambda: adajax.run(newton, problem, comparator=None))
    for solver, minimise, rounds in (("Clarabel", with_clarabel, days), ("cvxpy", with_cvxpy, days // 8)):
        peer = once(functools.partial(newton_in_numpy, relatives[:rounds], minimise(size)))[0] / rounds
        row(solver, peer * 1e6, own / days * 1e6, peer / own * days)


if __name__ == "__main__":
    named = {"full": full, "large": large, "sketch": sketch}
    for argument in sys.argv[1:] or named:
        if argument in named:
            named[argument]()
    if files := [argument for argument in sys.argv[1:] if argument not in named]:
        markets(files)
