"""The certified comparator beside cvxpy with Clarabel, on a LIBSVM file such as a9a."""

import argparse
import functools
import timeit

import cvxpy as cp
import jax
import numpy as np
from sklearn.datasets import load_svmlight_file

from adajax.geometry import Box, L1Ball, L2Ball
from adajax.problems import sparse_hinge, supervised
from adajax.problems.comparator import best_points

DOMAINS = {"Box(-1, 1)": Box(-1, 1), "L2Ball(3)": L2Ball(3), "L1Ball(10)": L1Ball(10)}


def timed(problem, checkpoints=1):
    """The result, and the least warm time in seconds."""
    rounds = tuple(np.unique(np.geomspace(problem.rounds, 1, checkpoints).round().astype(int)))
    solve = functools.partial(best_points, problem, problem.draw(0), rounds, prefix=True)
    return solve(), min(timeit.repeat(solve, number=1, repeat=2))


def with_cvxpy(X, y, loss, domain):
    """The minimum, and the seconds that Clarabel took, without cvxpy's own modelling."""
    w = cp.Variable(X.shape[1])
    margins = X.multiply(np.where(y == y.max(), 1, -1)[:, None]).tocsr() @ w
    total = cp.sum(cp.pos(1 - margins) if loss == "hinge" else cp.logistic(-margins))
    is_box = isinstance(domain, Box)
    limits = [w >= domain.lower, w <= domain.upper] if is_box else [cp.norm(w, domain.order) <= domain.radius]
    problem = cp.Problem(cp.Minimize(total), limits)
    return problem.solve(cp.CLARABEL), problem.solver_stats.solve_time


def row(X, y, loss, name):
    problem = supervised(X, y, loss, DOMAINS[name])
    best, sparse = timed(problem)
    dense = timed(supervised(X.toarray(), y, loss, DOMAINS[name]))[1]
    prefixes = timed(problem, 20)[1]
    minimum, peer = with_cvxpy(X, y, loss, DOMAINS[name])
    return (
        f"| {loss} | `{name}` | {best.loss[0]:.2f} | {best.gap[0]:.0e} | {minimum:.2f} | {peer:.2f} "
        f"| {sparse:.2f} ({peer / sparse:.1f}x) | {dense:.2f} ({peer / dense:.1f}x) "
        f"| {prefixes / sparse:.1f}x |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    X, y = load_svmlight_file(parser.parse_args().path)
    print(f"JAX {jax.__version__}, cvxpy {cp.__version__}\n")
    print("| Loss | Domain | Total | Gap | cvxpy's total | cvxpy, s | Sparse, s | Dense, s | 20 prefixes |")
    print("|---" * 9 + "|")
    for loss in "logistic", "hinge":
        for name in DOMAINS:
            print(row(X, y, loss, name), flush=True)
    seconds = timed(sparse_hinge(1_000, 10_000, domain=Box(-1, 1)), 20)[1]
    print(f"\n`sparse_hinge(1_000, 10_000)` in `Box(-1, 1)`, 20 prefixes: {seconds:.2f} s")


if __name__ == "__main__":
    main()
