"""The job of photos_job.py in Grain.

A recipe names a dataset, for threads. With "+processes" those send bytes through shared memory, and
the consumer's thread normalizes them. The epochs are one stream, so no worker waits at their ends.
"""

import itertools
from typing import Any

import grain
from photos_datasets import Photos
from photos_job import BATCH, Epoch, measure, normalized, normalized_batch


def start(files: list[str], recipe: str, workers: int) -> Epoch:
    decoder, _, processes = recipe.partition("+")
    source: Any = Photos(files, decoder)
    photos: Any = grain.MapDataset.source(source).shuffle(seed=1).repeat()
    # Batching comes first, so that a thread or a process takes a whole batch at a time.
    if processes:
        alone = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
        options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=2)
        stream = photos.batch(BATCH).to_iter_dataset(alone).mp_prefetch(options)
        stream = stream.map(lambda batch: (normalized(batch[0]), batch[1]))
    else:
        threads = grain.ReadOptions(num_threads=workers, prefetch_buffer_size=2 * workers)
        stream = photos.batch(BATCH, batch_fn=normalized_batch).to_iter_dataset(threads)
    batches = iter(stream)
    return lambda: itertools.islice(batches, len(files) // BATCH)


if __name__ == "__main__":
    measure(start)
