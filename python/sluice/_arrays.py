"""Slow-path conversions of Python values to tensors. The extension handles plain arrays."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WIDER = {"int16": np.int32, "uint16": np.int32, "uint32": np.int64, "uint64": np.int64}


def plain(value: Any) -> Any:
    """Converts to a row-major array of a sluice dtype, or to a NumPy array of str and bytes."""
    if hasattr(value, "detach") and hasattr(value, "contiguous"):
        if value.device.type != "cpu":
            raise TypeError(f"sluice takes tensors in CPU memory, but this is on {value.device}")
        value = value.detach().contiguous()
        if str(value.dtype) == "torch.bfloat16":
            return value
    is_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    array = np.from_dlpack(value) if is_only_dlpack else np.asarray(value)
    if array.dtype.kind in "OUST":
        return _texts(np.asarray(value, dtype=object))
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise TypeError(f"sluice has no dtype for {array.dtype}")
    if array.dtype.name == "uint64" and array.max(initial=0) > np.iinfo(np.int64).max:
        raise OverflowError(f"{array.max()} is too large for INT64")
    dtype = _WIDER.get(array.dtype.name, array.dtype.newbyteorder("="))
    return np.require(array, dtype, ["C", "A"])


def _texts(array: NDArray[Any]) -> NDArray[Any]:
    for item in array.flat:
        if isinstance(item, int) and item.bit_length() > 63:
            raise OverflowError(f"{item} is too large for INT64")
        if not isinstance(item, str | bytes | os.PathLike):
            raise TypeError(f"a tensor holds either numbers or texts, but this has {item!r:.60}")
    return text_array(([os.fspath(item) for item in array.flat], array.shape))


def text_array(texts_and_shape: tuple[list[Any], tuple[int, ...]]) -> NDArray[Any]:
    texts, shape = texts_and_shape
    return np.array(texts, dtype=object).reshape(shape)


class _Lock:
    """The arrays over one buffer that were made read-only, each after its base."""

    def __init__(self) -> None:
        self.loans = 0
        self.arrays: list[NDArray[Any]] = []


_locks: dict[int, _Lock] = {}
_guard = threading.RLock()
os.register_at_fork(
    before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_guard.release
)


def _can_be_made_writable(array: NDArray[Any]) -> bool:
    try:
        array.flags.writeable = True
    except ValueError:
        return False
    return True


def lock(value: object) -> Callable[[], None] | None:
    """Makes a NumPy array and its bases read-only. Returns a function that undoes this.

    Other buffers, and arrays that are read-only anyway, are left as they are. Returns None for an
    array that NumPy would not make writable again, which must be copied instead.
    """
    chain: list[NDArray[Any]] = []
    while isinstance(value, np.ndarray):
        chain.insert(0, value)
        value = value.base
    with _guard:
        if not chain or not (id(chain[0]) in _locks or chain[0].flags.writeable):
            return lambda: None
        if id(chain[0]) not in _locks and not _can_be_made_writable(chain[0]):
            return None
        held = _locks.setdefault(id(chain[0]), _Lock())
        held.loans += 1
        for array in chain:
            if array.flags.writeable:
                array.flags.writeable = False
                held.arrays.append(array)

    def unlock() -> None:
        with _guard:
            held.loans -= 1
            if held.loans == 0:
                del _locks[id(chain[0])]
                for array in held.arrays:
                    array.flags.writeable = True

    return unlock
