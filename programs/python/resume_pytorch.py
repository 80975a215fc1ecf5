"""Trains a PyTorch model on Fashion-MNIST, and survives being killed at any moment.

Start it again with the same command and any number of workers. It goes on from its last checkpoint,
and ends with the weights of a run that was never stopped, bit for bit.
"""

import argparse
import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
import sluice
import torch
from numpy.typing import NDArray
from torch import nn


def read_idx(file: Path, header_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header_bytes)


class Clothes:
    """Each image is shifted by up to two pixels, and mirrored half of the time."""

    def __init__(self, folder: Path, rows: int | None) -> None:
        self.images = read_idx(folder / "train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        self.labels = read_idx(folder / "train-labels-idx1-ubyte.gz", 8)[:rows]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[NDArray[np.float32], int]:
        # A shared generator's draws would depend on which worker came first.
        chance = np.random.default_rng(sluice.item_seed())
        top, left = chance.integers(5, size=2)
        image = np.pad(self.images[index], 2)[top : top + 28, left : left + 28]
        if chance.random() < 0.5:
            image = image[:, ::-1]
        return image.astype(np.float32) / np.float32(255), int(self.labels[index])


def save_atomically(state: dict[str, Any], file: Path) -> None:
    unfinished = file.with_name(f"{file.name}.unfinished")
    with unfinished.open("wb") as output:
        torch.save(state, output)
        output.flush()
        os.fsync(output.fileno())
    unfinished.replace(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a file; at the end it has the final weights")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--rows", type=int, help="use only the first so many images")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    clothes = Clothes(options.data, options.rows)
    loader = sluice.Loader(clothes, batch_size=64, shuffle=True, workers=options.workers)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}

    def save(step: int) -> None:
        state = {name: part.state_dict() for name, part in parts.items()}
        # Dropout draws from PyTorch's own generator.
        save_atomically(state | {"step": step, "random": torch.get_rng_state()}, options.checkpoint)

    step = 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])
        step = saved["step"]
        print(f"resumed after step {step}", flush=True)

    for epoch in range(loader.epoch, options.epochs):
        for images, labels in loader:
            scores = model(torch.as_tensor(images))
            loss = nn.functional.cross_entropy(scores, torch.as_tensor(labels))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            if step % options.save_every == 0:
                save(step)
                print(f"saved step {step}, in epoch {epoch}: loss {loss.item():.3f}", flush=True)
    save(step)
    print(f"finished after step {step}")


if __name__ == "__main__":
    main()
