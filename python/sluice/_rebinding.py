"""Refuses a body that rebinds a Python name where the program needs a write.

The code under `with b.repeat(n):` runs once. After `total = total + x` there, the name stands for a
new Var, but the program's next turn still reads the old one. Python has no hook for assignment, so
this compares what the names hold before and after the body, and reads the bytecode to see whether
the change matters. A name that is only reused, as loop variables are, is left alone.
"""

import bisect
import contextlib
import dis
import functools
import inspect
import re
import sys
from collections import deque
from itertools import islice
from numbers import Real
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from ._errors import InvalidProgram
from ._native import Var, tick

# How far the search goes into lists, dicts and objects.
_DEPTH = 4
_ITEMS_OF_ONE = 200
_ITEMS_IN_ALL = 5000
_WITHOUT_PARTS = frozenset((Var, int, float, bool, str, type(None)))

_ACCESS = re.compile("(LOAD|STORE|DELETE)_(?:FAST|NAME|GLOBAL|DEREF|CLOSURE)(_AND_CLEAR)?")

# A name, and the way from there, as ("model", ".states", "[0]").
Place = tuple[str, ...]


@functools.lru_cache(maxsize=64)
def _accesses(code: CodeType) -> dict[str, list[tuple[int, bool]]]:
    """For each name, the offset of each use and whether it is a read."""
    uses: dict[str, list[tuple[int, bool]]] = {}
    for instruction in dis.get_instructions(code):
        # One instruction may do two things, as STORE_FAST_LOAD_FAST does.
        names = (
            instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        )
        for (verb, saves), name in zip(_ACCESS.findall(instruction.opname), names, strict=False):
            if not saves:
                uses.setdefault(name, []).append((instruction.offset, verb == "LOAD"))
    return uses


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[MemberDescriptorType]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    has_slots = any("__slots__" in vars(base) for base in kind.__mro__)
    return [member for member in members if has_slots and type(member) is MemberDescriptorType]


def _parts(value: Any) -> list[tuple[str, object]]:
    """Its items or attributes, found without running any code of its own."""
    kind: type = type(value)
    if issubclass(kind, list | tuple | deque):
        return [
            (f"[{index}]", item) for index, item in enumerate(list(islice(value, _ITEMS_OF_ONE)))
        ]
    if issubclass(kind, dict):
        items = list(islice(dict.items(value), _ITEMS_OF_ONE))
        return [(f"[{key!r}]", item) for key, item in items if type(key) in (str, int)]
    if issubclass(kind, type | ModuleType | FunctionType):
        return []
    own = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for slot in _slots(kind):
        with contextlib.suppress(AttributeError):
            own[slot.__name__] = slot.__get__(value)
    return [(f".{name}", item) for name, item in own.items()]


def _reachable(frame: FrameType) -> dict[Place, object]:
    """What the frame's code can name, the nearest first."""
    used = _accesses(frame.f_code)
    names = {name: frame.f_globals[name] for name in used if name in frame.f_globals}
    names.update((name, value) for name, value in frame.f_locals.items() if name in used)
    found: dict[Place, object] = {(name,): value for name, value in names.items()}
    waiting = deque(found.items())
    opened: set[int] = set()
    while waiting and len(found) < len(names) + _ITEMS_IN_ALL:
        place, value = waiting.popleft()
        if len(place) > _DEPTH or type(value) in _WITHOUT_PARTS or id(value) in opened:
            continue
        opened.add(id(value))
        parts = [((*place, step), part) for step, part in _parts(value)]
        found.update(parts)
        waiting.extend(parts)
    return found


def _holders_of_vars(found: dict[Place, object]) -> set[Place]:
    places = (place for place, value in found.items() if type(value) is Var)
    return {place[:length] for place in places for length in range(1, len(place) + 1)}


class _FrameWatch:
    def __init__(self, frame: FrameType, began: int) -> None:
        self._frame = frame
        self._began = began
        self._line = frame.f_lineno
        self._start = frame.f_lasti
        self._before = _reachable(frame)

    def _next_use(self, name: str, offset: int) -> tuple[int, bool]:
        uses = _accesses(self._frame.f_code).get(name, [])
        index = bisect.bisect(uses, (offset, True))
        return uses[index] if index < len(uses) else (sys.maxsize, False)

    def _is_read_inside(self, place: Place, old: object, has_other_name: bool) -> bool:
        offset, is_read = self._next_use(place[0], self._start)
        is_overwritten_first = offset < self._frame.f_lasti and not is_read
        if not isinstance(old, Var):
            return not is_overwritten_first
        # Only the bytecode can tell which of two names for one Var was read.
        return old._used_at > self._began and not (has_other_name and is_overwritten_first)

    def _is_read_after(self, place: Place, old: object, new: object) -> bool:
        offset, is_read = self._next_use(place[0], self._frame.f_lasti)
        if is_read and len(place) == 1:
            return True
        # The verifier refuses a later use of a Var that was made inside.
        if not (new._made_at < self._began if isinstance(new, Var) else isinstance(old, Var)):
            return False
        # A caller, or a later cell of a notebook, may read it.
        outlives_code = len(place) > 1 or self._frame.f_locals is self._frame.f_globals
        return is_read or (offset == sys.maxsize and outlives_code)

    def check(self, repeats: bool) -> None:
        after = _reachable(self._frame)
        changed = [place for place, old in self._before.items() if after.get(place, old) is not old]
        if not changed:
            return
        kept = {id(value) for place, value in after.items() if self._before.get(place) is value}
        had_vars, has_vars = _holders_of_vars(self._before), _holders_of_vars(after)
        for place in changed:
            old, new = self._before[place], after[place]
            # A container of Vars is judged by its items. Objects may count things for themselves.
            gets_vars = place in has_vars and place not in had_vars
            is_counted = len(place) == 1 and isinstance(old, Real) and isinstance(new, Real)
            if not (isinstance(old, Var) or gets_vars or (is_counted and old != new)):
                continue
            if repeats and self._is_read_inside(place, old, id(old) in kept):
                self._refuse(place, "loop", "the next turn would still see its old value")
            if self._is_read_after(place, old, new):
                body = "loop" if repeats else "branch"
                self._refuse(place, body, "it would not follow what the program does there")

    def _refuse(self, place: Place, body: str, consequence: str) -> None:
        name = "".join(place)
        raise InvalidProgram(
            f'{self._frame.f_code.co_filename}:{self._line}: error: "{name}" is rebound in this '
            f"{body}, whose Python code runs once, so {consequence}; make it with b.var(...) "
            f"before the {body}, and write to it with {name}.assign(...) or +="
        )


class Watch:
    """Made as a body begins, by the code that its `with` calls."""

    def __init__(self, repeats: bool) -> None:
        self._repeats = repeats
        began = tick()
        self._frames: list[_FrameWatch] = []
        frame: FrameType | None = sys._getframe(1)
        # The `with` may be in a helper of contextlib's, and then the body is further out.
        while frame is not None:
            is_helper = frame.f_globals.get("__name__") == "contextlib"
            if not is_helper:
                self._frames.append(_FrameWatch(frame, began))
            goes_on = is_helper or frame.f_code.co_flags & inspect.CO_GENERATOR
            frame = frame.f_back if goes_on else None

    def check(self) -> None:
        for frame in self._frames:
            frame.check(self._repeats)
