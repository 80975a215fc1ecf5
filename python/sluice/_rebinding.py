"""Refuses a body that rebinds a Python name where the program needs a write.

The code under `with b.repeat(n):` runs once. After `total = total + x` there, the name stands for a
new Var, but the program's next turn still reads the old one. Python has no hook for assignment, so
this compares what the names hold before and after the body, and reads the bytecode to see whether
the change matters. A name that is only reused, as loop variables are, is left alone.
"""

import bisect
import dis
import functools
import inspect
import re
import sys
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from numbers import Number
from types import CodeType, FrameType, FunctionType, ModuleType

from ._errors import InvalidProgram
from ._native import Var, tick

# How far the search goes into lists, dicts and objects.
_DEPTH = 4
_ITEMS_OF_ONE = 1000
_ITEMS_IN_ALL = 10_000

_ACCESS = re.compile("(LOAD|STORE|DELETE)_(?:FAST|NAME|GLOBAL|DEREF|CLOSURE)(_AND_CLEAR)?")

# A name, and the way from there, as ("model", ".states[0]").
Place = tuple[str, str]


@functools.lru_cache(maxsize=64)
def _accesses(code: CodeType) -> dict[str, list[tuple[int, bool]]]:
    """For each name, the offset of each use and whether it is a read."""
    uses: dict[str, list[tuple[int, bool]]] = {}
    for instruction in dis.get_instructions(code):
        # One instruction may do two things, as STORE_FAST_LOAD_FAST does.
        names = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        for (verb, saves), name in zip(_ACCESS.findall(instruction.opname), names, strict=False):
            if not saves:
                uses.setdefault(name, []).append((instruction.offset, verb == "LOAD"))
    return uses


def _parts(value: object) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, list | tuple | deque):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))  # type: ignore[arg-type,var-annotated]
    elif issubclass(kind, dict):
        items = list(islice(dict.items(value), _ITEMS_OF_ONE))  # type: ignore[arg-type,var-annotated]
        yield from ((f"[{key!r}]", item) for key, item in items if isinstance(key, str | int))
    elif not issubclass(kind, type | ModuleType | FunctionType):
        # Not through getattr(), which may run the object's own code.
        if kind.__dictoffset__:
            own = list(object.__getattribute__(value, "__dict__").items())
            yield from ((f".{name}", item) for name, item in own)
        for name in inspect.getattr_static(kind, "__slots__", ()):
            try:
                yield f".{name}", object.__getattribute__(value, name)
            except AttributeError:
                continue


def _reachable(frame: FrameType) -> dict[Place, object]:
    """The Vars and numbers that the frame's code can name, the nearest first."""
    used = _accesses(frame.f_code)
    names = {name: frame.f_globals[name] for name in used if name in frame.f_globals}
    names.update((name, value) for name, value in frame.f_locals.items() if name in used)
    found: dict[Place, object] = {}
    waiting = deque((name, "", 0, value) for name, value in names.items())
    opened: set[int] = set()
    budget = _ITEMS_IN_ALL
    while waiting:
        name, way, depth, value = waiting.popleft()
        if issubclass(type(value), Var | Number):
            found[name, way] = value
        elif depth < _DEPTH and budget > 0 and id(value) not in opened:
            opened.add(id(value))
            parts = list(islice(_parts(value), _ITEMS_OF_ONE))
            budget -= len(parts)
            waiting.extend((name, way + step, depth + 1, part) for step, part in parts)
    return found


class _FrameWatch:
    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.line = frame.f_lineno
        self.start = frame.f_lasti
        self.before = _reachable(frame)

    def _next_use(self, name: str, offset: int) -> tuple[int, bool]:
        uses = _accesses(self.frame.f_code).get(name, [])
        return next(chain(uses[bisect.bisect(uses, (offset, True)) :], [(sys.maxsize, False)]))

    def _is_read_inside(self, place: Place, new: object, kept: set[int], began: int) -> bool:
        name, way = place
        old = self.before[place]
        offset, is_read = self._next_use(name, self.start)
        is_overwritten = offset < self.frame.f_lasti and not is_read
        if isinstance(old, Var):
            # If another name still has it, only the bytecode can tell which of them was read.
            return old._used_at > began and (id(old) not in kept or not is_overwritten)
        return not is_overwritten and (isinstance(new, Var) or not way)

    def _is_read_after(self, place: Place, new: object, began: int) -> bool:
        name, way = place
        offset, is_read = self._next_use(name, self.frame.f_lasti)
        has_var = isinstance(new, Var) or isinstance(self.before[place], Var)
        # The verifier refuses a later use of a Var that was made inside.
        is_unchecked = has_var and not (isinstance(new, Var) and new._made_at > began)
        # A later cell of a notebook, or a caller, may read it.
        may_be_read = offset == sys.maxsize and (way or self.frame.f_locals is self.frame.f_globals)
        return bool(is_read and (not way or is_unchecked) or may_be_read and is_unchecked)

    def check(self, repeats: bool, began: int) -> None:
        after = _reachable(self.frame)
        kept = {id(value) for place, value in after.items() if self.before.get(place) is value}
        for place, old in self.before.items():
            new = after.get(place, old)
            is_same_number = not isinstance(old, Var) and not isinstance(new, Var) and old == new
            if new is old or is_same_number:
                continue
            if repeats and self._is_read_inside(place, new, kept, began):
                self._refuse(place, "loop", "the next turn would still see its old value")
            if self._is_read_after(place, new, began):
                body = "loop" if repeats else "branch"
                self._refuse(place, body, "it would not follow what the program does there")

    def _refuse(self, place: Place, body: str, consequence: str) -> None:
        name = "".join(place)
        raise InvalidProgram(
            f'{self.frame.f_code.co_filename}:{self.line}: error: "{name}" is rebound in this '
            f"{body}, whose Python code runs once, so {consequence}; make it with b.var(...) "
            f"before the {body}, and write to it with {name}.assign(...) or +="
        )


class Watch:
    """Made as a body begins, by the code that its `with` calls."""

    def __init__(self, repeats: bool) -> None:
        self._repeats = repeats
        self._began = tick()
        self._frames: list[_FrameWatch] = []
        frame: FrameType | None = sys._getframe(1)
        # The `with` may be in a helper of contextlib's, and then the body is further out.
        while frame is not None:
            is_helper = frame.f_globals.get("__name__") == "contextlib"
            if not is_helper:
                self._frames.append(_FrameWatch(frame))
            goes_on = is_helper or frame.f_code.co_flags & inspect.CO_GENERATOR
            frame = frame.f_back if goes_on else None

    def check(self) -> None:
        for frame in self._frames:
            frame.check(self._repeats, self._began)
