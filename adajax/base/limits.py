"""Refusing at once what cannot fit in memory."""

import functools
import os

import jax


@functools.cache
def available_bytes() -> float:
    """The device's memory, or the machine's; infinite where neither can be asked."""
    if limit := (jax.devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    return (
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else float("inf")
    )


def check_fits(
    parameters: int, learners: int = 1, seeds: int = 1, checkpoints: int = 1, with_comparator: bool = False
) -> None:
    # Parameters, two moments, their sums and the bound's marks, in the engine and again in the result.
    numbers = seeds * learners * (16 * parameters + 12 * checkpoints + 32)
    numbers += 2 * seeds * checkpoints * parameters * with_comparator
    if (needed := 4 * numbers) > available_bytes():
        counts = {"learners": learners, "seeds": seeds, "checkpoints": checkpoints}
        times = "".join(f", {count:,} {name}" for name, count in counts.items() if count > 1)
        raise MemoryError(
            f"{parameters:,} parameters{times} need about {needed / 1e9:,.1f} GB, and there are "
            f"{available_bytes() / 1e9:,.1f} GB; use fewer, or fewer bits for hashed features"
        )
