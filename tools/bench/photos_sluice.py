"""The job of peers/photos_job.py in sluice.Loader.

The recipe "native" is a stream of sluice's own stages. Any other names a dataset, and the loader
gets the same dataset and collate_fn as DataLoader does.
"""

import numpy as np
import sluice
from photos_datasets import Photos
from photos_job import BATCH, DEVIATION, MEAN, SIDE, Epoch, measure, normalized_batch


def native(files: list[str]) -> sluice.Stream:
    b = sluice.Builder()

    def prepare(path: sluice.Var, label: sluice.Var) -> tuple[sluice.Var, sluice.Var]:
        image = sluice.random_resized_crop(sluice.load_image(path), SIDE, SIDE)
        image = sluice.flip_image(image, sluice.random_uniform(b) < 0.5)
        return sluice.transpose(sluice.normalize_image(image, MEAN, DEVIATION), [2, 0, 1]), label

    return sluice.rows(b.constant(files), b.constant(np.arange(len(files)))).map(prepare)


def start(files: list[str], recipe: str, workers: int) -> Epoch:
    photos = native(files) if recipe == "native" else Photos(files, recipe)
    collate = None if recipe in ("native", "usual") else normalized_batch
    loader = sluice.Loader(photos, BATCH, shuffle=True, workers=workers, collate_fn=collate)
    return lambda: loader


if __name__ == "__main__":
    measure(start)
