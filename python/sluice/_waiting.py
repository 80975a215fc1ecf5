"""Loops over channels, and waits for asyncio."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ._errors import ChannelClosed
from ._native import Channel, Run


async def _until_readable(descriptor: int) -> None:
    """Waits, then closes the descriptor. Pass a duplicate: asyncio allows one reader for each."""
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    try:
        loop.add_reader(descriptor, readable.set)
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)


async def wait(run: Run) -> dict[str, Any]:
    if (descriptor := run._descriptor()) is not None:
        await _until_readable(descriptor)
    return run.wait()


async def send(channel: Channel, *values: object, is_copy: bool = False) -> None:
    while not channel._try_send(values, 0, is_copy):
        await _until_readable(os.dup(channel._descriptor(True)))


async def recv(channel: Channel) -> Any:
    while (received := channel._try_recv(0)) is None:
        await _until_readable(os.dup(channel._descriptor(False)))
    return received[0]


def messages(channel: Channel) -> Iterator[Any]:
    try:
        while True:
            yield channel.recv()
    except ChannelClosed:
        return


async def messages_async(channel: Channel) -> AsyncIterator[Any]:
    try:
        while True:
            yield await recv(channel)
            # A channel that always has a message must not starve the other tasks.
            await asyncio.sleep(0)
    except ChannelClosed:
        return
