"""Cuts JPEG photos of ImageNet's usual sizes out of large ones.

usage: photos_make.py SOURCES FOLDER COUNT
"""

import random
import sys
from pathlib import Path

from PIL import Image

SIZES = [(500, 375), (500, 375), (500, 333), (375, 500)]


def main() -> None:
    sources = [Image.open(file).convert("RGB") for file in sorted(Path(sys.argv[1]).glob("*.jpg"))]
    chance = random.Random(1)
    for number in range(int(sys.argv[3])):
        source, (width, height) = sources[number % len(sources)], chance.choice(SIZES)
        # Each is shrunk, as ImageNet's were, which leaves more detail in each pixel.
        zoom = chance.uniform(1.5, min(source.width / width, source.height / height))
        left = chance.uniform(0, source.width - zoom * width)
        top = chance.uniform(0, source.height - zoom * height)
        box = left, top, left + zoom * width, top + zoom * height
        photo = source.resize((width, height), Image.Resampling.BICUBIC, box)
        photo.save(Path(sys.argv[2]) / f"{number:05}.jpg", quality=90)


if __name__ == "__main__":
    main()
