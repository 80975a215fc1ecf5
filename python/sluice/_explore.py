"""Searching a program's schedules for one that goes wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._native import Program, search_schedules


@dataclass(frozen=True)
class Exploration:
    """What explore() found, when every schedule ended well."""

    schedules: int
    """How many were run."""
    outcomes: dict[str, dict[str, Any]]
    """Up to ten different sets of results, each by its replay token. More than one is a race."""


def explore(
    program: Program,
    feeds: Mapping[str, Any] | None = None,
    *,
    schedules: int = 1000,
    entry: str = "main",
    seed: int | None = None,
    max_steps: int = 1_000_000,
    memory_limit: int = 0,
    leaks: bool = False,
    early_timeouts: bool = False,
) -> Exploration:
    """Runs a program under many schedules, in virtual time. Finding nothing is no proof.

    The first bad schedule raises what its run would, with its last channel events and a token for
    `Executor.run(..., replay=token)`, which is also the exception's `replay` attribute.

    Args:
        seed: By default each schedule has a seed of its own.
        max_steps: A schedule that has not ended after this many switches raises TimedOut.
        leaks: Blocks that can never end count as a Deadlock, even once the entry has returned.
        early_timeouts: A timeout of any length may end while blocks could still run.
    """
    __tracebackhide__ = True
    count, outcomes, failure, token, events = search_schedules(
        program, feeds, schedules, entry, seed, max_steps, memory_limit, leaks, early_timeouts
    )
    if failure is None:
        return Exploration(count, outcomes)
    if events:
        failure.add_note("\n  ".join([f"schedule {count} came to this after:", *events]))
    failure.add_note(f"to repeat it, pass replay={token!r} to Executor.run()")
    failure.replay = token
    raise failure
