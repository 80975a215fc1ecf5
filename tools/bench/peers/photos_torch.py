"""The job of photos_job.py in PyTorch's DataLoader.

A recipe names a dataset. With "+late" the workers send bytes, a quarter as much to pass between
processes, and the consumer's thread normalizes them: in real use, that takes time from training.
"""

from typing import Any

from photos_datasets import Photos
from photos_job import BATCH, Epoch, measure, normalized, normalized_batch
from torch.utils.data import DataLoader


def start(files: list[str], recipe: str, workers: int) -> Epoch:
    decoder, _, late = recipe.partition("+")
    photos: Any = Photos(files, decoder)
    loader = DataLoader(
        photos,
        BATCH,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
        collate_fn=None if late or decoder == "usual" else normalized_batch,
    )
    if late:
        return lambda: ((normalized(images.numpy()), labels) for images, labels in loader)
    return lambda: loader


if __name__ == "__main__":
    measure(start)
