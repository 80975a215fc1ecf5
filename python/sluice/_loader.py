"""A resumable loader that prepares batches for a training loop on threads."""

import functools
import json
import logging
import operator
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ._collate import collate
from ._datasets import Dataset, DatasetStream, Shelf
from ._errors import ChannelClosed, Error, InvalidInput, TimedOut
from ._native import Channel, Executor, LoaderPass, LoaderProgram, Run, Stream, arranged, length_of

_STATE_VERSION = 1
_MOST_THREADS = 1024
_SECONDS_BEFORE_WARNING = 60.0
# How often to free the per-item records that the stages keep for resuming.
_BATCHES_BETWEEN_TIDYING = 4096


def _whole(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    number = operator.index(value)
    if not least <= number <= most:
        raise InvalidInput(f"{name} must be from {least} to {most}, not {number}")
    return number


def _checksum(state: Mapping[str, Any]) -> int:
    position = [state[name] for name in ("epoch", "batches", "items", "stages")]
    return zlib.crc32(json.dumps(position).encode())


class _Position:
    """How much of an epoch has been consumed."""

    def __init__(self, epoch: int, batches: int = 0, items: int = 0, stages: Any = ()) -> None:
        self.epoch = epoch
        self.batches = batches
        self.items = items  # Stream items, each of which may be a whole batch.
        self.stages = stages
        self.trails: LoaderPass | None = None  # Set once a pass has begun here.
        self.is_under_way = False  # True once that pass has yielded a batch.


class Loader:
    """Iterates over a dataset in batches. Each pass over it is the next epoch.

    The order, and sluice's random numbers, depend only on the seed and the epoch: not on the
    number of workers, nor on whether the pass was resumed.

    Args:
        dataset: Anything with __len__ and __getitem__, which several threads may call at once. Or
            a Stream, whose native stages take no GIL.
        batch_size: The number of items in a batch. None yields the items unbatched.
        shuffle: Whether to use a new random order in each epoch.
        workers: How many items, or a Python dataset's batches, are made at once. By default one for
            each core, and for a stream two. 0 counts as 1.
        drop_last: Leaves out a short last batch, and makes all shards of rows equally long.
        collate_fn: Makes a batch of a list of items. The default is `sluice.collate`.
        shard: (rank, ranks), to load only rows rank, rank + ranks and so on.
        timeout: Seconds to wait for a batch before raising TimedOut, which names the item. Without
            a timeout, a warning names the item after a minute.
        feeds: Values for the params of a stream's builder. Arrays are used in place.
    """

    def __init__(
        self,
        dataset: Dataset | Stream,
        batch_size: int | None = 1,
        shuffle: bool = False,
        *,
        seed: int = 0,
        workers: int | None = None,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        shard: tuple[int, int] = (0, 1),
        timeout: float | None = None,
        feeds: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataset = dataset
        self._batch_size = None if batch_size is None else _whole("batch_size", batch_size, 1)
        self._shuffle = bool(shuffle)
        self._seed = _whole("seed", seed, 0, 2**64 - 1)
        self._workers = (
            None if workers is None else _whole("workers", workers, 0, _MOST_THREADS) or 1
        )
        self._drop_last = bool(drop_last)
        self._collate_fn = collate_fn
        self._shards = _whole("the number of shards", shard[1], 1)
        self._shard = _whole("the shard", shard[0], 0, self._shards - 1)
        if timeout is not None and not timeout > 0:
            raise InvalidInput(f"timeout must be None or above 0, not {timeout}")
        self._timeout = timeout
        self._feeds = dict(feeds or {})
        self._position = _Position(0)
        self._executor: tuple[int, Executor] | None = None
        self._rows = None if isinstance(dataset, Stream) else DatasetStream()
        self._stream = self._make_stream()
        self._program = LoaderProgram(self._stream)
        self._runnable = self._program.program_for(self._stream)

    def _make_stream(self) -> Stream:
        if self._rows is not None and not (
            hasattr(self.dataset, "__len__") and hasattr(self.dataset, "__getitem__")
        ):
            kind = type(self.dataset).__name__
            raise TypeError(f"a dataset is a Stream or has __len__ and __getitem__, unlike {kind}")
        source: Any = self.dataset if self._rows is None else self._rows.indices
        stream = arranged(source, self._shuffle, self._shard, self._shards, self._drop_last)
        if self._batch_size is not None and not self._collates_here:
            stream = stream.batch(self._batch_size, drop_last=self._drop_last)
        return stream if self._rows is None else self._rows.loaded(stream)

    @property
    def _collates_here(self) -> bool:
        return self._rows is None and self._collate_fn is not None

    @property
    def batch_size(self) -> int | None:
        """The batch size that was passed to the constructor."""
        return self._batch_size

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. It advances when a pass ends."""
        return self._position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass. A state loaded for that same epoch is kept."""
        if epoch != self.epoch or self._position.is_under_way:
            self._position = _Position(_whole("the epoch", epoch, 0))

    def __len__(self) -> int:
        """Returns the number of batches in a whole epoch."""
        size = self._batch_size or 1
        if isinstance(self.dataset, Stream):
            items, size = self._stream_length, size if self._collates_here else 1
            return items // size if self._drop_last else -(-items // size)
        length = len(self.dataset)
        if self._drop_last:
            return length // self._shards // size
        return -(-len(range(self._shard, length, self._shards)) // size)

    @functools.cached_property
    def _stream_length(self) -> int:
        if (length := length_of(self._stream)) is None:
            raise TypeError("only reading this stream can tell its length")
        return int(next(iter(Loader(length, None, seed=self._seed, workers=1, feeds=self._feeds))))

    def __bool__(self) -> bool:
        return True

    def _settings(self) -> dict[str, Any]:
        return {
            "length": None if isinstance(self.dataset, Stream) else len(self.dataset),
            "batch_size": self._batch_size,
            "shuffle": self._shuffle,
            "seed": self._seed,
            "drop_last": self._drop_last,
            "shard": [self._shard, self._shards],
        }

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch taken, as plain numbers and lists."""
        if obstacle := self._program.obstacle:
            raise Error(f"a stream with {obstacle} cannot be resumed")
        at = self._position
        stages = at.stages if at.trails is None else at.trails.state_after(at.items)
        state = {
            "version": _STATE_VERSION,
            "settings": self._settings(),
            "epoch": at.epoch,
            "batches": at.batches,
            "items": at.items,
            "stages": [[kind, [list(part) for part in parts]] for kind, parts in stages],
        }
        return state | {"checksum": _checksum(state)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass resume from a state_dict().

        Only `workers` and `timeout` may differ from the loader that saved the state.
        """
        try:
            if state["version"] != _STATE_VERSION:
                raise InvalidInput(f"the state has version {state['version']}, from a later sluice")
            for name, own in self._settings().items():
                if (saved := state["settings"][name]) != own:
                    raise InvalidInput(f"the state was saved with {name} {saved}, but it is {own}")
            if state["checksum"] != _checksum(state):
                raise InvalidInput("the state has been changed or damaged; see set_epoch()")
            position = _Position(state["epoch"], state["batches"], state["items"])
            if state["stages"]:
                position.stages = self._program.begin(state["stages"]).state_after(position.items)
        except (KeyError, TypeError) as error:
            raise InvalidInput("this is not from a Loader's state_dict()") from error
        self._position = position

    def __iter__(self) -> Iterator[Any]:
        last = self._position
        if last.is_under_way:
            at = _Position(last.epoch + 1)
        else:
            at = _Position(last.epoch, last.batches, last.items, last.stages)
        self._position = at
        at.trails = self._program.begin(at.stages)
        return self._pass(at, at.trails)

    def _own_executor(self) -> Executor:
        # A child of fork() has none of its parent's threads.
        if self._executor is None or self._executor[0] != os.getpid():
            cores = len(os.sched_getaffinity(0))
            threads = min(self._workers, cores) if self._workers else 0
            # Leaves room for several Python stages, and for calls stuck in an abandoned pass.
            blocking_threads = min(2 * (self._workers or cores) + 32, _MOST_THREADS)
            self._executor = (os.getpid(), Executor(threads, blocking_threads=blocking_threads))
        return self._executor[1]

    def _pass(self, at: _Position, trails: LoaderPass) -> Iterator[Any]:
        channel = Channel(*self._stream.types)
        executor = self._own_executor()
        # While some of a stream's workers wait for files, the others keep the cores busy.
        workers = self._workers or executor.workers * (2 if self._rows is None else 1)
        feeds = self._feeds | trails.feeds(channel, at.epoch, workers)
        shelf = None
        if self._rows is not None and not isinstance(self.dataset, Stream):
            shelf = Shelf(self.dataset, self._collator(), self._seed, at.epoch)
            feeds |= self._rows.feeds(shelf, len(self.dataset))
        run = executor.start(self._runnable, feeds, seed=self._seed)
        size = (self._batch_size or 1) if self._collates_here else 1
        try:
            while items := self._receive(channel, size, run, shelf):
                if len(items) < size and self._drop_last:
                    break
                # Yield by pop(): a variable would keep the batch alive while the next is made.
                count, items = len(items), [self._batch_of(items, shelf)]
                at.is_under_way = True
                at.batches += 1
                at.items += count
                if at.batches % _BATCHES_BETWEEN_TIDYING == 0:
                    trails.state_after(at.items)
                yield items.pop()
            run.wait()
        finally:
            run.cancel()
            if shelf is not None:
                shelf.is_abandoned = True
        if self._position is at:
            self._position = _Position(at.epoch + 1)

    def _collator(self) -> Callable[[list[Any]], Any]:
        own = self._collate_fn
        if self._batch_size is not None:
            return own or collate
        return lambda items: items[0] if own is None else own(items[0])

    def _batch_of(self, items: list[Any], shelf: Shelf | None) -> Any:
        if shelf is not None:
            return shelf.take(int(items[0]))
        if self._collates_here:
            return self._collator()(items)
        values = items[0] if isinstance(items[0], tuple) else items
        batch = [_texts_as_list(value) for value in values]
        return batch if isinstance(items[0], tuple) else batch[0]

    def _receive(self, channel: Channel, count: int, run: Run, shelf: Shelf | None) -> list[Any]:
        """Receives `count` items, or fewer if the epoch ends."""

        def workers_doings() -> str:
            return run.describe() if shelf is None else shelf.describe()

        items: list[Any] = []
        began = time.monotonic()
        patience = self._timeout or _SECONDS_BEFORE_WARNING
        try:
            while len(items) < count:
                if (received := channel._try_recv(patience)) is not None:
                    items.append(received[0])
                    continue
                report = (
                    f"no batch has come for {time.monotonic() - began:.1f} s\n{workers_doings()}"
                )
                if self._timeout is not None:
                    raise TimedOut(report)
                logging.getLogger("sluice").warning("%s", report)
                patience *= 2
        except ChannelClosed:
            pass
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(workers_doings())
            raise
        return items


def _texts_as_list(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value
