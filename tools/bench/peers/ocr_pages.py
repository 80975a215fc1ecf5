"""Writes pages for the OCR benchmark into a folder: receipts, notices and slides, some askew."""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

# Width, height, and the range of font sizes.
KINDS = [(600, 900, 20, 28), (1240, 1754, 34, 48), (1280, 720, 32, 56), (800, 600, 22, 36)]


def page(number: int, words: list[str]) -> Image.Image:
    chance = random.Random(number)
    width, height, smallest, largest = KINDS[number % len(KINDS)]
    paper = tuple(chance.randint(225, 255) for _ in range(3))
    image = Image.new("RGB", (width, height), paper)
    draw, top = ImageDraw.Draw(image), 40
    while top < height - 2 * largest:
        size, first = chance.randint(smallest, largest), chance.randrange(len(words) - 8)
        font, line = ImageFont.load_default(size), words[first : first + chance.randint(1, 8)]
        while len(line) > 1 and font.getlength(" ".join(line)) > width - 120:
            line.pop()
        draw.text((chance.randint(30, 80), top), " ".join(line), "black", font)
        top += chance.randint(2 * size, 3 * size)
    angle = chance.choice([0, 0, 0, 180]) + chance.choice([0, chance.uniform(-3, 3)])
    return image.rotate(angle, Image.Resampling.BICUBIC, fillcolor=paper)


if __name__ == "__main__":
    text = Path("/usr/share/common-licenses/Apache-2.0").read_text().split()
    for number in range(24):
        page(number, text).save(Path(sys.argv[1]) / f"{number:02}.jpg", quality=90)
