"""programs/ocr.cc on ONNX Runtime sessions, with OpenCV for the geometry.

usage: ocr_onnxruntime.py MODELS IMAGES PAGES_AT_ONCE THREADS_PER_SESSION SPIN
It prints what the example prints, and to standard error the seconds since the imports.
"""

import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnxruntime

LINE_HEIGHT, MOST_PIXELS, WIDTH_STEP, ANGLE_WIDTH, BATCH = 48, 800_000, 32, 192, 6
Array = Any


class Box(NamedTuple):
    corner: complex
    along: complex
    down: complex

    def middle(self) -> complex:
        return self.corner + (self.along + self.down) / 2


def planes(image: Array, width: int) -> Array:
    padded = np.zeros((3, image.shape[0], width), np.float32)
    part = image[:, :width]
    padded[:, :, : part.shape[1]] = cv2.dnn.blobFromImage(
        part, 2 / 255, mean=[127.5] * 3, swapRB=True
    )[0]
    return padded


def box_around(outline: Array, x_scale: float, y_scale: float) -> Box | None:
    (x, y), (width, height), degrees = cv2.minAreaRect(outline)
    if min(width, height) < 3:
        return None
    right = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    while right.real < abs(right.imag):
        right, width, height = right * 1j, height, width
    margin = 1.5 * width * height / (2 * (width + height))
    along, down = right * (width + 2 * margin), right * 1j * (height + 2 * margin)
    sides = (complex(x, y) - (along + down) / 2, along, down)
    corner, along, down = (complex(p.real * x_scale, p.imag * y_scale) for p in sides)
    runs_down = abs(down) >= 1.5 * abs(along)
    return Box(corner + along, down, -along) if runs_down else Box(corner, along, down)


def find_boxes(chances: Array, height: int, width: int) -> list[Box]:
    marked = (chances > 0.3).view(np.uint8)
    boxes = []
    for outline in cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, across, high = cv2.boundingRect(outline)
        inside = cv2.fillPoly(np.zeros((high, across), np.uint8), [outline - (x, y)], 1)
        if cv2.mean(chances[y : y + high, x : x + across], inside)[0] < 0.6:
            continue
        if box := box_around(outline, width / chances.shape[1], height / chances.shape[0]):
            boxes.append(box)
    boxes.sort(key=lambda box: box.middle().imag)
    ordered: list[Box] = []
    while boxes:
        bottom = boxes[0].middle().imag + abs(boxes[0].down) / 2
        row = [box for box in boxes if box.middle().imag <= bottom]
        ordered += sorted(row, key=lambda box: box.middle().real)
        boxes = boxes[len(row) :]
    return ordered


def sampled(image: Array, box: Box, rows: int, columns: int) -> Array:
    steps = np.array([box.along / columns, box.down / rows, box.corner])
    return cv2.warpAffine(
        image,
        np.stack([steps.real, steps.imag]),
        (columns, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def crop_box(image: Array, box: Box) -> Array:
    return sampled(image, box, LINE_HEIGHT, math.ceil(LINE_HEIGHT * abs(box.along) / abs(box.down)))


class Reader:
    def __init__(self, models: Path, threads: int, spin: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.intra_op.allow_spinning", spin)
        self.sessions = {
            part: onnxruntime.InferenceSession(next(models.glob(f"*_{part}*.onnx")), options)
            for part in ("det", "cls", "rec")
        }
        self.letters = ["", *next(models.glob("*.txt")).read_text().splitlines(), " "]

    def run(self, model: str, images: list[Array], width: int) -> Array:
        session, batch = self.sessions[model], np.stack([planes(one, width) for one in images])
        return session.run(None, {session.get_inputs()[0].name: batch})[0]

    def detect(self, page: Array) -> list[Box]:
        height, width = page.shape[:2]
        scale = min(math.sqrt(MOST_PIXELS / (height * width)), 1)
        rows, columns = (math.ceil(n * scale / WIDTH_STEP) * WIDTH_STEP for n in (height, width))
        whole = Box(complex(width / columns - 1, height / rows - 1) / 2, width, height * 1j)
        chances = self.run("det", [sampled(page, whole, rows, columns)], columns)
        return find_boxes(chances[0, 0], height, width)

    def turn_upright(self, lines: list[Array]) -> None:
        for first in range(0, len(lines), BATCH):
            chances = self.run("cls", lines[first : first + BATCH], ANGLE_WIDTH)
            for i in np.flatnonzero(chances[:, 1] > 0.9) + first:
                lines[i] = cv2.rotate(lines[i], cv2.ROTATE_180)

    def decode(self, chances: Array) -> str:
        best = chances.argmax(-1)
        columns = np.flatnonzero((best > 0) & (np.diff(best, prepend=0) != 0))
        is_sure = (0.5 - chances[columns, best[columns]]).sum() <= 0
        return "".join(self.letters[i] for i in best[columns]) if is_sure else ""

    def recognise(self, lines: list[Array]) -> list[str]:
        widths = [math.ceil(line.shape[1] / WIDTH_STEP) * WIDTH_STEP for line in lines]
        texts = [""] * len(lines)
        for width in set(widths):
            alike = [i for i, own in enumerate(widths) if own == width]
            for first in range(0, len(alike), BATCH):
                chosen = alike[first : first + BATCH]
                batch = self.run("rec", [lines[i] for i in chosen], width)
                for i, chances in zip(chosen, batch, strict=True):
                    texts[i] = self.decode(chances)
        return [text for text in texts if text]

    def read(self, path: Path) -> str:
        page = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        lines = [crop_box(page, box) for box in self.detect(page)]
        self.turn_upright(lines)
        return "\n".join([f"==> {path} <==", *self.recognise(lines)])


def main() -> None:
    models, images, pages_at_once, threads, spin = sys.argv[1:]
    start = time.perf_counter()
    cv2.setNumThreads(1)
    reader = Reader(Path(models), int(threads), spin)
    with ThreadPoolExecutor(int(pages_at_once)) as pool:
        for text in pool.map(reader.read, sorted(Path(images).iterdir())):
            print(text)
    print(time.perf_counter() - start, file=sys.stderr)


if __name__ == "__main__":
    main()
