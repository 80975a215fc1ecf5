"""The objects reachable from a frame's names, found without running any of their code."""

import contextlib
import functools
from collections import deque
from itertools import islice
from types import FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from ._native import Var
from ._user_code import uses_in

_DEPTH = 4
_ITEMS_OF_ONE = 200
_ITEMS_IN_ALL = 5000
_WITHOUT_PARTS = frozenset((Var, int, float, bool, str, type(None)))

# A name, and the path from it, such as ("model", ".states", "[0]").
Place = tuple[str, ...]


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[MemberDescriptorType]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    has_slots = any("__slots__" in vars(base) for base in kind.__mro__)
    return [member for member in members if has_slots and type(member) is MemberDescriptorType]


def _attributes(value: Any) -> dict[str, object]:
    kind: Any = type(value)
    if kind is MethodType:
        return {"__self__": value.__self__}
    found: dict[str, object] = {}
    if kind is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                found[name] = cell.cell_contents
    elif not issubclass(kind, type | ModuleType):
        if kind.__dictoffset__:
            found.update(object.__getattribute__(value, "__dict__"))
        for slot in _slots(kind):
            with contextlib.suppress(AttributeError):
                found[slot.__name__] = slot.__get__(value)
    return found


def _parts(value: Any) -> list[tuple[str, object]]:
    kind: type = type(value)
    if issubclass(kind, list | tuple | deque):
        items = list(islice(value, _ITEMS_OF_ONE))
        return [(f"[{index}]", item) for index, item in enumerate(items)]
    if issubclass(kind, dict):
        pairs = list(islice(dict.items(value), _ITEMS_OF_ONE))
        return [(f"[{key!r}]", item) for key, item in pairs if type(key) in (str, int, tuple)]
    # Skip a builder's own `_kept` list, which changes as ops are emitted.
    return [(f".{name}", item) for name, item in _attributes(value).items() if name != "_kept"]


def reachable(frame: FrameType) -> dict[Place, object]:
    """Returns objects by place, nearest first. An object with several names is expanded once."""
    used = uses_in(frame.f_code)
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
