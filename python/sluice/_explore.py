"""Searching a program's schedules for one that goes wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._native import Program, search_schedules


@dataclass(frozen=True)
class Exploration:
    """What explore() found, when every schedule ended well."""

    schedules: int
    """The number of schedules that were run."""
    outcomes: dict[str, dict[str, Any]]
    """Up to ten distinct sets of results, keyed by replay token. More than one means a race."""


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
    """Runs a program under many schedules, in virtual time. Passing is not a proof.

    The first failing schedule raises its error, with the last channel events and a token for
    `Executor.run(..., replay=token)`, which is also the exception's `replay` attribute.

    Args:
        seed: The seed of the program's random ops. By default each schedule has its own.
        max_steps: A schedule that has not ended after this many switches raises TimedOut.
        leaks: Blocks that can never end count as a Deadlock, even once the entry has returned.
        early_timeouts: A timeout of any length may fire while blocks could still run.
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
