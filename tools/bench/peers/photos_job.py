"""The job that every contender of ../photos.py does, and how it is measured.

usage of each contender: SCRIPT FOLDER EPOCHS RECIPE WORKERS [--inspect]
"""

import argparse
import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

SIDE, BATCH = 224, 32
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SCALE = (1 / (255 * np.array(DEVIATION))).astype(np.float32).reshape(3, 1, 1)
SHIFT = (-np.array(MEAN) / DEVIATION).astype(np.float32).reshape(3, 1, 1)

# Gives the next epoch's batches of images and labels. A photo's label is its place in the folder.
Epoch = Callable[[], Iterable[Any]]


def random_box(height: int, width: int) -> tuple[int, int, int, int]:
    """Top, left, height and width, as RandomResizedCrop draws them, but without its tensors."""
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if h <= height and w <= width:
            return random.randint(0, height - h), random.randint(0, width - w), h, w
    h, w = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return (height - h) // 2, (width - w) // 2, h, w


def normalized(images: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
    """Makes the batch an image at a time, so that the second step finds it in the cache."""
    batch = np.empty((len(images), 3, SIDE, SIDE), np.float32)
    for image, floats in zip(images, batch, strict=True):
        np.multiply(image, SCALE, out=floats)
        floats += SHIFT
    return batch


def normalized_batch(items: Sequence[Any]) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = zip(*items, strict=True)
    return torch.from_numpy(normalized(images)), torch.tensor(labels)


def tree() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def tree_cpu_seconds() -> float:
    return sum(times.user + times.system for times in (each.cpu_times() for each in tree()))


def tree_mib() -> float:
    """PSS counts a shared page once. It misses a batch that no process has mapped just now."""
    return sum(process.memory_full_info().pss for process in tree()) / 2**20


def consume(epoch: Epoch, count: int, look: Callable[[torch.Tensor], None] | None) -> list[int]:
    order: list[int] = []
    for batch, labels in epoch():
        images = torch.as_tensor(batch)
        form = images.shape, images.dtype, images.is_contiguous()
        if form != ((BATCH, 3, SIDE, SIDE), torch.float32, True):
            raise SystemExit(f"a batch has the shape, dtype and contiguity {form}")
        order += labels.tolist()
        if look:
            look(images)
    if sorted(order) != list(range(count)):
        raise SystemExit(f"an epoch gave {len(order)} photos, not each of the {count} once")
    return order


def inspect(epoch: Epoch, count: int) -> None:
    """Uses a separate epoch, since reading PSS is slow. Pauses fill queues as a model would."""
    memory: list[float] = []
    figures: list[list[float]] = []

    def look(images: torch.Tensor) -> None:
        if len(figures) % 4 == 0:
            memory.append(tree_mib())
        rows = images[:, :, ::16]
        # The difference between neighbouring pixels reflects the crops' scales and the filter.
        detail = rows.diff().abs().mean()
        figures.append([*rows.mean((0, 2, 3)).tolist(), rows.std().item(), detail.item()])

    consume(epoch, count, look)
    print(f"peak_mib = {max(memory)}")
    names = "red", "green", "blue", "deviation", "detail"
    for name, value in zip(names, np.mean(figures, 0), strict=True):
        print(f"{name} = {value}")


def measure(start: Callable[[list[str], str, int], Epoch]) -> None:
    """`start` takes the files, the recipe and the number of workers."""
    parser = argparse.ArgumentParser()
    for name, kind in (("folder", Path), ("epochs", int), ("recipe", str), ("workers", int)):
        parser.add_argument(name, type=kind)
    parser.add_argument("--inspect", action="store_true")
    options = parser.parse_args()
    files = sorted(str(file) for file in options.folder.glob("*.jpg"))
    epoch = start(files, options.recipe, options.workers)

    orders = [consume(epoch, len(files), None)]  # Starts the workers and warms up.
    cpu, began, photos = tree_cpu_seconds(), time.perf_counter(), options.epochs * len(files)
    orders += [consume(epoch, len(files), None) for _ in range(options.epochs)]
    print(f"per_second = {photos / (time.perf_counter() - began)}")
    print(f"cpu_ms = {1000 * (tree_cpu_seconds() - cpu) / photos}")
    # Threads that finish out of order only reorder whole batches, so compare the batches' contents.
    if set(orders[0][:BATCH]) <= set(orders[1][: len(files) // 2]):
        raise SystemExit("the photos were not shuffled anew")
    if options.inspect:
        inspect(epoch, len(files))


if __name__ == "__main__":
    print(tree_mib())  # What every contender takes before it has loaded anything.
