"""The pipeline of ../loader.cc in PyTorch's DataLoader, at the best of 0, 1 and 2 workers.

usage: loader_torch.py [EPOCHS]
"""

import gzip
import random
import sys
import time

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

DATA = "/usr/share/datasets/fashion-mnist"


def read_idx(name: str, header_bytes: int) -> Tensor:
    with gzip.open(f"{DATA}/{name}") as file:
        return torch.from_numpy(np.frombuffer(file.read(), np.uint8, offset=header_bytes).copy())


class Augmented(Dataset[tuple[Tensor, int]]):
    def __init__(self) -> None:
        self.images = read_idx("train-images-idx3-ubyte.gz", 16).view(-1, 28, 28)
        # Python integers are cheaper to index and to collate than scalar tensors.
        self.labels: list[int] = read_idx("train-labels-idx1-ubyte.gz", 8).tolist()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        image = self.images[index]
        if random.random() < 0.5:
            image = image.flip(1)
        return image / 255, self.labels[index]


def samples_per_second(samples: Augmented, workers: int, epochs: int) -> float:
    loader = DataLoader(
        samples, batch_size=128, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )

    def epoch() -> int:
        return sum(len(images) for images, _ in loader)

    epoch()  # Starts the workers and warms up.
    start = time.perf_counter()
    delivered = sum(epoch() for _ in range(epochs))
    return delivered / (time.perf_counter() - start)


def main() -> None:
    epochs = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    samples = Augmented()
    rates = {workers: samples_per_second(samples, workers, epochs) for workers in (0, 1, 2)}
    for workers, rate in rates.items():
        print(f"{workers} workers: {rate:.0f} samples per second", file=sys.stderr)
    print(f"samples_per_second = {max(rates.values()):.0f}")


if __name__ == "__main__":
    main()
