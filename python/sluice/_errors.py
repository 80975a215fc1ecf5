"""sluice's exceptions, and helpers that carry a Python exception through a run."""

import traceback


class Error(Exception):
    """The base of sluice's own exceptions."""


class InvalidProgram(Error):
    """The program does not parse or verify, or a builder was misused. Nothing ran."""


class InvalidInput(Error, ValueError):
    """A feed, an option, a saved state or a data file is missing or wrong."""


class RunError(Error):
    """A block failed. If a Python kernel raised, the run raises that exception instead."""


class Deadlock(Error):
    """The run can never end. The message says who waits for what."""


class TimedOut(Error, TimeoutError):
    """A run or a wait outlasted its timeout."""


class Cancelled(Error):
    """The run was stopped."""


class ChannelClosed(Error):
    """A send on a closed channel, or a receive on one that is also empty."""


for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "sluice"


def summary(error: BaseException) -> str:
    """Returns the exception's type and message, as the cause of a block's failure."""
    lines = traceback.format_exception_only(error)
    text = next(line for line in lines if not line.startswith(" ")).strip()
    return text.encode(errors="backslashreplace").decode()


def noted(error: BaseException, note: str) -> BaseException:
    """Returns the exception to raise, with `note`, for one from user code on another thread."""
    if isinstance(error, StopIteration | StopAsyncIteration):
        # Raised as it is, it would silently end the caller's loop.
        replacement = RuntimeError(f"{type(error).__name__} was raised")
        replacement.__cause__ = error
        error = replacement
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)
    return error
