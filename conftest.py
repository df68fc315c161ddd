"""Nearly all of the suite's time is compilation, so machine code is optimised only where it matters."""

import collections

import jax
import pytest


@pytest.fixture(autouse=True)
def optimisation(request):
    is_wanted = request.config.getoption("--optimise") or request.node.get_closest_marker("optimised")
    if is_wanted and jax.config.values["jax_disable_most_optimizations"]:
        jax.clear_caches()  # they do not know how a program was compiled
    jax.config.update("jax_disable_most_optimizations", not is_wanted)


@pytest.fixture(autouse=True, scope="module")
def forget_programs():
    """Thousands of them would use up the process's memory mappings."""
    yield
    jax.clear_caches()


def pytest_addoption(parser):
    parser.addoption("--optimise", action="store_true", help="compile every test as a user's program is")
    halves = "of each parametrised test take every other case, so that two environments can share the work"
    parser.addoption("--half", type=int, choices=(0, 1), help=halves)


def pytest_collection_modifyitems(config, items):
    if (half := config.getoption("--half")) is None:
        return
    cases = collections.defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    other = {item for group in cases.values() if len(group) > 1 for item in group[1 - half :: 2]}
    config.hook.pytest_deselected(items=list(other))
    items[:] = [item for item in items if item not in other]
