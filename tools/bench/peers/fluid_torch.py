"""Times PyTorch on an imported OCR model: PROGRAM.json FEED.npy THREADS.

It runs the program that import-fluid wrote, on channels-last images. The graph is traced and
frozen, so batch norms are folded and no Python is timed. It is timed with and without
optimize_for_inference, and the better time counts.
"""

import base64
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Fields = dict[str, Any]
DTYPES = {"FLOAT32": np.float32, "INT32": np.int32}


def constant(desc: Fields) -> Tensor:
    shape, dtype = [int(size) for size in desc.get("shape", [])], DTYPES[desc["dtype"]]
    if "raw" in desc:
        values = np.frombuffer(base64.b64decode(desc["raw"]), dtype)
    else:
        values = np.array(desc.get("floats") or desc["ints"], dtype)
    tensor = torch.tensor(np.resize(values, shape))
    return tensor.to(memory_format=torch.channels_last) if len(shape) == 4 else tensor


def attribute(desc: Fields) -> list[Any]:
    integers = [int(n) for n in desc.get("ints", [])]
    return integers or desc.get("floats") or desc.get("strings", [])


def convolution(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(a: Fields, x: Tensor, *weights: Tensor) -> Tensor:
        window = {"stride": a.get("strides", 1), "padding": a.get("pads", [0, 0])[:2]}
        return function(x, *weights, groups=a.get("group", [1])[0], **window)

    return run


KERNELS: dict[str, Callable[..., Any]] = {
    "add": lambda a, x, y: x + y,
    "batch_normalization": lambda a, x, scale, bias, mean, variance: functional.batch_norm(
        x, mean, variance, scale, bias, eps=a["epsilon"][0]
    ),
    "cast": lambda a, x: x,
    "concat": lambda a, *parts: torch.cat(parts, *a["axis"]),
    "conv": convolution(functional.conv2d),
    "conv_transpose": convolution(functional.conv_transpose2d),
    "hard_sigmoid": lambda a, x: (x * a["alpha"][0] + a["beta"][0]).clamp_(0.0, 1.0),
    "hard_swish": lambda a, x: functional.hardswish(x, inplace=True),
    "matmul": lambda a, x, y: x @ y,
    "max_pool": lambda a, x: functional.max_pool2d(x, a["kernel_shape"], a["strides"]),
    "mul": lambda a, x, y: x * y,
    "reduce_mean": lambda a, x: x.mean(a["axes"], keepdim=True),
    "relu": lambda a, x: x.relu_(),
    "reshape": lambda a, x, *sizes: x.reshape([int(size) for size in sizes]),
    "resize": lambda a, x, *scales: functional.interpolate(x, scale_factor=scales),
    "shape": lambda a, x: torch.tensor(x.shape),
    "sigmoid": lambda a, x: x.sigmoid(),
    "slice": lambda a, x, start, end: x[start:end],
    "softmax": lambda a, x: x.softmax(*a["axis"]),
    "squeeze": lambda a, x: x.squeeze(a["axes"]),
    "unsqueeze": lambda a, x: reduce(torch.unsqueeze, a["axes"], x),
}


class Model(torch.nn.Module):
    def __init__(self, block: Fields) -> None:
        super().__init__()
        self.block = block
        constants = [op["constant"] for op in block["ops"] if "constant" in op]
        self.weights = {op["out"]: constant(op["value"]) for op in constants}

    def forward(self, x: Tensor) -> Tensor:
        images = x.contiguous(memory_format=torch.channels_last)
        values = self.weights | {self.block["params"][0]["name"]: images}
        for op in (op["kernel"] for op in self.block["ops"] if "kernel" in op):
            attrs = {name: attribute(desc) for name, desc in op.get("attrs", {}).items()}
            args = [values[arg] if arg in values else json.loads(arg) for arg in op["args"]]
            values[op["out"][0]] = KERNELS[op["type"]](attrs, *args)
        return values["fetch0"]


def seconds_and_norm(model: Callable[[Tensor], Tensor], x: Tensor) -> tuple[float, float]:
    times: list[float] = []
    with torch.inference_mode():
        for _ in range(3):
            y = model(x)
        while len(times) < 10 or sum(times) < 0.5:
            start = time.perf_counter()
            model(x)
            times.append(time.perf_counter() - start)
    return statistics.median(times), y.double().norm().item()


def main(program: str, feed: str, threads: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))
    x = torch.from_numpy(np.load(feed))
    model = Model(json.loads(Path(program).read_text())["blocks"][0]).eval()
    seconds, norm = min(
        seconds_and_norm(prepare(torch.jit.trace(model, x)), x)
        for prepare in (torch.jit.freeze, torch.jit.optimize_for_inference)
    )
    print(f"median_ms = {seconds * 1000}\nnorm = {norm}")


if __name__ == "__main__":
    main(*sys.argv[1:])
