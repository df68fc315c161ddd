"""The dense harness and `update`, beside a hand-written optax + lax.scan + vmap loop.

Usage: python benchmarks/dense.py [sweep] [single] [update] [first]
"""

import statistics
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from timing import fastest, row, table

import adajax

BOX = adajax.Box(-1.0, 1.0)
PAIRS = {
    "adagrad": (adajax.adagrad, lambda rate: optax.adagrad(rate, initial_accumulator_value=0.0, eps=1e-30)),
    "adam": (adajax.adam, optax.adam),
    "ogd": (adajax.ogd, optax.sgd),
}


def logistic_data(rounds, dim):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rounds, dim)).astype(np.float32) / dim**0.5
    y = np.sign(X @ generator.normal(size=dim) + generator.logistic(size=rounds))
    return jnp.asarray(X), jnp.asarray(y, jnp.float32)


def by_hand(factory, rate, X, y):
    """Projected online logistic regression, returning only the total loss and the last point."""
    optimizer = factory(rate)

    def play(carry, example):
        w, state, total = carry
        loss, gradient = jax.value_and_grad(lambda w: jax.nn.softplus(-example[1] * (example[0] @ w)))(w)
        step, state = optimizer.update(gradient, state)
        return (jnp.clip(w + step, -1, 1), state, total + loss), None

    w = jnp.zeros(X.shape[1])
    w, _, total = jax.lax.scan(play, (w, optimizer.init(w), 0.0), (X, y))[0]
    return total, w


def race_sweep(name, dim, rounds, learners=256):
    (ours, theirs), (X, y) = PAIRS[name], logistic_data(rounds, dim)
    problem, rates = adajax.problems.supervised(X, y, domain=BOX), np.geomspace(1e-3, 0.1, learners)
    loop = jax.jit(jax.vmap(lambda rate, X, y: by_hand(theirs, rate, X, y), (0, None, None)))
    contenders = (
        lambda: loop(rates, X, y)[0],
        lambda: adajax.sweep(ours, problem, grid={"learning_rate": rates}, comparator=None).loss,
    )
    np.testing.assert_allclose(contenders[1]()[:, 0, -1], contenders[0](), rtol=1e-3)
    return [seconds / rounds / learners * 1e9 for seconds in fastest(*contenders, repeats=3)]


def sweep(names=PAIRS):
    table("256 learners, ns a learner-round", "method", "d", "rounds", "by hand", "adajax", "speed-up")
    for name in names:
        ratios = []
        for dim, rounds in ((10, 50_000), (100, 10_000), (1000, 2_000)):
            theirs, ours = race_sweep(name, dim, rounds)
            ratios.append(theirs / ours)
            row(name, dim, rounds, theirs, ours, theirs / ours)
        row(name, "geometric mean", "", "", "", statistics.geometric_mean(ratios))


def race_single(name, dim, rounds):
    (ours, theirs), (X, y) = PAIRS[name], logistic_data(rounds, dim)
    problem = adajax.problems.supervised(X, y, domain=BOX)
    loop = jax.jit(lambda rate, X, y: by_hand(theirs, rate, X, y))
    times = fastest(
        lambda: loop(0.05, X, y), lambda: adajax.run(ours(0.05, domain=BOX), problem, comparator=None)
    )
    return [seconds / rounds * 1e9 for seconds in times]


def single(names=("adagrad", "adam")):
    table("One run, ns a round", "method", "d", "rounds", "by hand", "adajax", "speed-up")
    for name in names:
        for dim, rounds in ((10, 10_000), (10, 500_000), (100, 200_000), (1000, 50_000)):
            theirs, ours = race_single(name, dim, rounds)
            row(name, dim, rounds, theirs, ours, theirs / ours)


def stepper(optimizer, params, grads):
    update, state = jax.jit(optimizer.update), optimizer.init(params)
    return lambda: update(grads, state, params)


def update():
    table("`update` on 10 million parameters in 20 leaves, ms", "method", "optax", "adajax", "speed-up")
    generator = np.random.default_rng(0)
    params, grads = (
        [jnp.asarray(generator.normal(size=(500, 1000)), jnp.float32) for _ in range(20)] for _ in "pg"
    )
    peers = {
        "ogd": optax.sgd(0.1),
        "heavy_ball": optax.sgd(0.1, 0.9),
        "nesterov": optax.sgd(0.1, 0.9, nesterov=True),
        **{
            name: getattr(optax, name)(0.1)
            for name in ("adagrad", "adam", "adamax", "amsgrad", "rmsprop", "adadelta")
        },
    }
    for name, peer in peers.items():
        theirs, ours = fastest(
            *(stepper(each, params, grads) for each in (peer, getattr(adajax, name)(0.1))), repeats=15
        )
        row(name, theirs * 1e3, ours * 1e3, theirs / ours)


README_EXAMPLE = """
import time, adajax
began = time.perf_counter()
box = adajax.Box(-1.0, 1.0)
problem = adajax.problems.sparse_hinge(dim=1_000, rounds=10_000, domain=box)
adajax.run(adajax.adagrad(2**0.5, domain=box), problem).regret.block_until_ready()
print(time.perf_counter() - began)
"""


def first():
    table("In a new process, seconds", "job", "time")
    times = [float(subprocess.check_output([sys.executable, "-c", README_EXAMPLE])) for _ in range(3)]
    row("README example, after `import adajax`", min(times))
    command = [sys.executable, "-m", "adajax", "compare"]
    row("`adajax compare`, whole process", *fastest(lambda: subprocess.check_output(command), repeats=1))


if __name__ == "__main__":
    for benchmark in sys.argv[1:] or ("sweep", "single", "update", "first"):
        {"sweep": sweep, "single": single, "update": update, "first": first}[benchmark]()
