"""The job of photos_job.py in SPDL. As in its ImageNet example, a thread makes a whole batch.

The recipe "ffmpeg" is spdl.io's own decoding. It does less work than the others: it crops and
resizes before it converts to RGB, when two of the three planes have a quarter of the pixels. Any
other recipe names a dataset. Batches come as they are finished, not in a fixed order.
"""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from photos_datasets import Photos
from photos_job import BATCH, SIDE, Epoch, measure, normalized_batch, random_box
from spdl.pipeline import PipelineBuilder


def with_ffmpeg(file: str) -> NDArray[np.uint8]:
    import cv2
    import spdl.io

    # Naming the format saves probing for it.
    packets = spdl.io.demux_image(file, demux_config=spdl.io.demux_config(format="mjpeg"))
    codec: Any = packets.codec
    top, left, height, width = random_box(codec.height, codec.width)
    filters = [f"crop={width}:{height}:{left}:{top}"]
    filters += ["hflip"] * (random.random() < 0.5)
    filters += [f"scale={SIDE}:{SIDE}:flags=bilinear", "format=pix_fmts=rgb24"]
    frames = spdl.io.decode_packets(packets, filter_desc=",".join(filters))
    # spdl.io has no planar RGB, and OpenCV splits the channels faster than NumPy or PyTorch.
    return np.stack(cv2.split(spdl.io.to_numpy(spdl.io.convert_frames(frames))))


class Shuffled:
    def __init__(self, count: int) -> None:
        self.count = count

    def __iter__(self) -> Iterator[list[int]]:
        order = random.sample(range(self.count), self.count)
        return (order[first : first + BATCH] for first in range(0, self.count, BATCH))


def start(files: list[str], recipe: str, workers: int) -> Epoch:
    load = with_ffmpeg if recipe == "ffmpeg" else Photos(files, recipe).load

    def batch(indices: list[int]) -> object:
        return normalized_batch([(load(files[index]), index) for index in indices])

    builder: Any = PipelineBuilder()
    builder.add_source(Shuffled(len(files)), continuous=True).pipe(batch, concurrency=workers)
    pipeline = builder.add_sink(2).build(num_threads=workers)
    return pipeline.get_iterator


if __name__ == "__main__":
    measure(start)
