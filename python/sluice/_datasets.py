"""A Python dataset as a stream.

Python objects cannot pass through channels. So the stream is of row numbers, its last stage leaves
each finished batch on a shelf, and only the batch's ticket goes on.
"""

import hashlib
import itertools
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from . import _dtypes as dtypes
from ._errors import Error, noted
from ._native import Builder, Kernel, Stream, Var, rows
from ._native.ops import range as range_of


class Dataset(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


class _Work:
    """What one worker is doing for one batch."""

    def __init__(self, seed: int, epoch: int, indices: list[int]) -> None:
        self.key = (seed, epoch)
        self.indices = indices
        self.index: int | None = indices[0]  # None while it collates.
        self.since = time.monotonic()
        self.thread = threading.get_ident()

    def __str__(self) -> str:
        index = self.index
        return f"collating items {self.indices}" if index is None else f"loading item {index}"


_own = threading.local()
_shelf_numbers = itertools.count()


def item_seed() -> int:
    """Returns a random seed for the current call of a dataset's __getitem__ or a collate_fn.

    It has 32 bits, and depends only on the loader's seed, the epoch and the item's index. Global
    generators are shared among the workers, so use `numpy.random.default_rng(sluice.item_seed())`.
    """
    work: _Work | None = getattr(_own, "work", None)
    if work is None:
        raise Error(
            "item_seed() has a value only while a Loader is calling a Python dataset; give a "
            "stream's kernel a number from sluice.random_uniform() instead"
        )
    # Resumed runs rely on these bits: do not change them.
    key = f"{work.key} {work.indices[:1] if work.index is None else work.index}"
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=4).digest())


class Shelf:
    """Loads the batches of one pass, and holds them until they are taken."""

    def __init__(
        self, dataset: Dataset, collate: Callable[[list[Any]], Any], seed: int, epoch: int
    ) -> None:
        self._dataset = dataset
        self._collate = collate
        self._seed = seed
        self._epoch = epoch
        self._tickets = itertools.count()
        self._at_work: dict[int, _Work] = {}
        self._finished: dict[int, tuple[Any, BaseException | None]] = {}
        self.is_abandoned = False

    def load(self, indices: list[int]) -> int:
        ticket = next(self._tickets)
        work = _own.work = self._at_work[ticket] = _Work(self._seed, self._epoch, indices)
        try:
            items = []
            for index in indices:
                if self.is_abandoned:
                    return ticket
                work.index, work.since = index, time.monotonic()
                items.append(self._dataset[index])
            work.index, work.since = None, time.monotonic()
            self._finished[ticket] = (self._collate(items), None)
        except BaseException as error:
            # take() raises the error in batch order, so that earlier batches are not lost.
            self._finished[ticket] = (None, noted(error, f"while {work}"))
        finally:
            _own.work = None
            del self._at_work[ticket]
        return ticket

    def take(self, ticket: int) -> Any:
        batch, error = self._finished.pop(ticket)
        if error is not None:
            raise error
        return batch

    def describe(self) -> str:
        """What each worker is doing, and where the slowest one is."""
        at_work = sorted(self._at_work.copy().values(), key=lambda work: work.since)
        now = time.monotonic()
        lines = [f"a worker has been {work} for {now - work.since:.1f} s" for work in at_work]
        if at_work and (frame := sys._current_frames().get(at_work[0].thread)):
            stack = [
                entry for entry in traceback.extract_stack(frame) if entry.filename != __file__
            ]
            lines[0] += ", and is at\n" + "".join(traceback.format_list(stack)).rstrip()
        return "\n".join(lines)


class DatasetStream:
    """The stages for a Python dataset. Its program is fed the dataset's length and a shelf."""

    def __init__(self) -> None:
        self._builder = Builder()
        self._shelves: weakref.WeakValueDictionary[int, Shelf] = weakref.WeakValueDictionary()
        length = self._builder.param("length", dtypes.int64)
        self._shelf = self._builder.param("shelf", dtypes.int64)
        self.indices = rows(range_of(self._builder, 0, length))

    def loaded(self, batches: Stream) -> Stream:
        shelves = self._shelves

        def load(number: int, indices: Any) -> int:
            shelf = shelves.get(int(number))
            return -1 if shelf is None else shelf.load(indices.reshape(-1).tolist())

        kernel = Kernel(load, "load", [dtypes.int64], None, True)

        def emit(indices: Var) -> Any:
            return kernel(self._shelf, indices)

        return batches.map(emit, name="load")

    def feeds(self, shelf: Shelf, length: int) -> dict[str, int]:
        number = next(_shelf_numbers)
        self._shelves[number] = shelf
        return {"length": length, "shelf": number}
