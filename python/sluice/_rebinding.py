"""Refuses a body that rebinds a Python name where the program needs a write.

The code under `with b.repeat(n):` runs once. After `total = total + x` there, the name stands for a
new Var, but the program's next iteration still reads the old one. Python has no hook for
assignment, so this module compares what the names hold before and after the body, and reads the
bytecode to see whether the change matters. A name that is only reused, as loop variables are, is
left alone.
"""

import inspect
import sys
from collections import deque
from numbers import Real
from types import FrameType, FunctionType
from typing import NoReturn

from ._errors import InvalidProgram
from ._native import Var, tick
from ._reachable import Place, reachable
from ._user_code import Use, jump_under_with, next_use, updates


def _holders_of_vars(found: dict[Place, object]) -> set[Place]:
    places = (place for place, value in found.items() if type(value) is Var)
    return {place[:length] for place in places for length in range(1, len(place) + 1)}


def _is_other_data(old: object, new: object) -> bool:
    """Whether `new` is a value that could become a constant, and differs from `old`."""
    if isinstance(new, Real | str):
        return type(old) is not type(new) or old != new
    is_numbers = isinstance(new, list) and bool(new) and isinstance(new[0], Real)
    return is_numbers or (hasattr(type(new), "__array__") and not isinstance(new, Var))


def _has_method_that_updates(owner: object, attribute: str) -> bool:
    members = (member for kind in type(owner).__mro__ for member in vars(kind).values())
    return any(type(each) is FunctionType and updates(each.__code__, attribute) for each in members)


class _FrameWatch:
    def __init__(self, frame: FrameType, entered: int, began: int, repeats: bool) -> None:
        self._frame = frame
        # The Vars that `as` gives were made between these two, and belong to the body.
        self._entered = entered
        self._began = began
        self._repeats = repeats
        self._line = frame.f_lineno
        self._start = frame.f_lasti
        self._before = reachable(frame)
        if not repeats and (jump := jump_under_with(frame)):
            self._line = jump.lineno
            self._refuse(
                f"Python's `{type(jump).__name__.lower()}` acts now, whether or not the program "
                "takes this branch; assign to a b.var(...) here, or use b.break_loop(), "
                "b.continue_loop() or b.return_now()"
            )

    def _first_use_inside(self, step: str) -> Use | None:
        use = next_use(self._frame.f_code, step, self._start)
        return use if use and use.offset < self._frame.f_lasti else None

    def _is_read_inside(self, place: Place, has_var: bool, has_other_name: bool) -> bool:
        old = self._before.get(place)
        root, last = self._first_use_inside(place[0]), self._first_use_inside(place[-1])
        is_written_first = any(use and not use.is_read for use in (root, last))
        if isinstance(old, Var):
            # Only the bytecode can tell which of two names for one Var was read.
            return old._used_at > self._began and not (has_other_name and is_written_first)
        if is_written_first:
            return False
        if last or len(place) == 1:
            return True
        # An object may keep private counters or cached results, which are harmless.
        owner, step = self._before.get(place[:-1]), place[-1]
        is_plain_attribute = step.startswith(".") and type(owner) is not FunctionType
        return has_var and (not is_plain_attribute or _has_method_that_updates(owner, step))

    def _is_read_after(self, place: Place, new: object) -> bool:
        code, end = self._frame.f_code, self._frame.f_lasti
        root, last = next_use(code, place[0], end), next_use(code, place[-1], end)
        if root and not root.is_read:
            return False
        if root and len(place) == 1:
            return True
        if isinstance(new, Var):
            # The verifier refuses a later use of a Var that was made inside.
            if new._made_at > self._entered:
                return False
        elif not isinstance(self._before[place], Var):
            is_set_here = self._first_use_inside(place[-1]) is not None
            return bool(root and last and last.is_read and is_set_here)
        # A caller, or a later cell of a notebook, may read it.
        return bool(root) or len(place) > 1 or self._frame.f_locals is self._frame.f_globals

    def check(self) -> None:
        before, after = self._before, reachable(self._frame)
        changed = [place for place, new in after.items() if before.get(place, self) is not new]
        if not changed:
            return
        kept = {id(value) for place, value in after.items() if before.get(place) is value}
        had_vars, has_vars = _holders_of_vars(before), _holders_of_vars(after)
        for place in changed:
            old, new = before.get(place), after[place]
            # A container of Vars is judged by its items.
            has_var = isinstance(old, Var) or (place in has_vars and place not in had_vars)
            if place not in before:
                if has_var:
                    self._check_added(place, after, kept)
            elif has_var or _is_other_data(old, new):
                if self._repeats and self._is_read_inside(place, has_var, id(old) in kept):
                    self._refuse_rebinding(
                        place, "the next iteration would still see its old value"
                    )
                if self._is_read_after(place, new):
                    self._refuse_rebinding(place, "it would not follow what the program does there")

    def _check_added(self, place: Place, after: dict[Place, object], kept: set[int]) -> None:
        container = after.get(place[:-1])
        if not self._repeats or id(container) not in kept:
            return
        if isinstance(container, list | deque):
            self._refuse(
                f'"{"".join(place[:-1])}" gets one item from this loop, whose Python code runs '
                "once; for an item from each iteration, use sluice.empty_list() and list_append()"
            )
        if isinstance(container, dict) and self._is_read_inside(place, True, False):
            self._refuse_rebinding(place, "the next iteration would not see its value")

    def _refuse_rebinding(self, place: Place, consequence: str) -> NoReturn:
        name, body = "".join(place), "loop" if self._repeats else "branch"
        self._refuse(
            f'"{name}" is rebound in this {body}, whose Python code runs once, so {consequence}; '
            f"make it with b.var(...) before the {body}, and write to it with {name}.assign(...) "
            "or +="
        )

    def _refuse(self, cause: str) -> NoReturn:
        raise InvalidProgram(f"{self._frame.f_code.co_filename}:{self._line}: error: {cause}")


class Watch:
    """Checks one body for rebinding. Body.__enter__ makes it, and __exit__ calls check()."""

    def __init__(self, entered: int, repeats: bool) -> None:
        began = tick()
        self._frames: list[_FrameWatch] = []
        frame: FrameType | None = sys._getframe(1)
        # The `with` may be in a helper of contextlib's, and then the body is further out.
        while frame is not None:
            is_helper = frame.f_globals.get("__name__") == "contextlib"
            if not is_helper:
                self._frames.append(_FrameWatch(frame, entered, began, repeats))
            goes_on = is_helper or frame.f_code.co_flags & inspect.CO_GENERATOR
            frame = frame.f_back if goes_on else None

    def check(self) -> None:
        for frame in self._frames:
            frame.check()
