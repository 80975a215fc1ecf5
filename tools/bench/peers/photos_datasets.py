"""The photos as Python datasets. Each imports only what it uses, since imports count as memory."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from photos_job import DEVIATION, MEAN, SIDE, random_box


def shrunk(image: torch.Tensor) -> torch.Tensor:
    # On bytes with the channels last, this takes a third of the time of Pillow's resize.
    size = (SIDE, SIDE)
    return torch.nn.functional.interpolate(image[None], size, mode="bilinear", antialias=True)[0]


def with_opencv(file: str) -> NDArray[np.uint8]:
    import cv2

    image: Any = cv2.imread(file, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    top, left, height, width = random_box(*image.shape[:2])
    image = image[top : top + height, left : left + width]
    # OpenCV's bilinear filter is faster, but does not antialias, so it serves only to enlarge.
    if max(height, width) <= SIDE:
        image = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)
    else:
        image = shrunk(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()
    if random.random() < 0.5:
        image = cv2.flip(image, 1)
    return np.stack(cv2.split(image))


def with_torchvision(file: str) -> NDArray[np.uint8]:
    from torchvision import io

    image = io.decode_jpeg(io.read_file(file), io.ImageReadMode.RGB)
    top, left, height, width = random_box(*image.shape[1:])
    image = shrunk(image[:, top : top + height, left : left + width])
    return np.ascontiguousarray((image.flip(2) if random.random() < 0.5 else image).numpy())


def as_usual() -> Callable[[str], torch.Tensor]:
    """What ImageFolder and most training scripts do. Unlike the others, it gives floats."""
    from torchvision import transforms
    from torchvision.datasets.folder import pil_loader

    steps = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip()]
    floats = [transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
    return transforms.Compose([pil_loader, *steps, *floats])


class Photos:
    def __init__(self, files: list[str], decoder: str) -> None:
        self.files = files
        tuned = {"opencv": with_opencv, "torchvision": with_torchvision}
        self.load: Callable[[str], Any] = as_usual() if decoder == "usual" else tuned[decoder]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.load(self.files[index]), index
