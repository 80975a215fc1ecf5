"""Times PyTorch on an imported OCR model: PROGRAM.json FEED.npy THREADS.

It runs the program that import-fluid wrote, so batch norms are folded and images are channels-last
for it too. The graph is traced, so no Python is timed.
"""

import base64
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

CheckedAttributes = dict[str, Any]
DTYPES = {"FLOAT32": np.float32, "INT32": np.int32}
ACTIVATIONS = {"none": lambda y: y, "relu": torch.relu_, "hard_swish": torch.ops.aten.hardswish_}


def constant(desc: CheckedAttributes) -> Tensor:
    shape, dtype = [int(size) for size in desc.get("shape", [])], DTYPES[desc["dtype"]]
    if "raw" in desc:
        values = np.frombuffer(base64.b64decode(desc["raw"]), dtype)
    else:
        values = np.array(desc.get("floats") or desc["ints"], dtype)
    tensor = torch.tensor(np.resize(values, shape))
    return tensor.to(memory_format=torch.channels_last) if len(shape) == 4 else tensor


def attribute(desc: CheckedAttributes) -> list[Any]:
    integers = [int(n) for n in desc.get("ints", [])]
    return integers or desc.get("floats") or desc.get("strings", [])


def on_images(a: CheckedAttributes, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    y = function(x.permute(0, 3, 1, 2) if a.get("layout") == ["NHWC"] else x)
    return ACTIVATIONS[a.get("activation", ["none"])[0]](y).permute(0, 2, 3, 1)


def convolution(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(a: CheckedAttributes, x: Tensor, *weights: Tensor) -> Tensor:
        window = {"stride": a.get("strides", 1), "padding": a.get("pads", [0, 0])[:2]}
        groups = a.get("group", [1])[0]
        return on_images(a, x, lambda x: function(x, *weights, groups=groups, **window))

    return run


KERNELS: dict[str, Callable[..., Any]] = {
    "add": lambda a, x, y: x + y,
    "assign": lambda a, x: x,
    "cast": lambda a, x: x,
    "concat": lambda a, *parts: torch.cat(parts, *a["axis"]),
    "conv": convolution(functional.conv2d),
    "conv_transpose": convolution(functional.conv_transpose2d),
    "gather": lambda a, x, indices: x[indices],
    "hard_sigmoid": lambda a, x: (x * a["alpha"][0] + a["beta"][0]).clamp_(0, 1),
    "matmul": lambda a, x, y: x @ y,
    "max_pool": lambda a, x: on_images(
        a, x, lambda x: functional.max_pool2d(x, a["kernel_shape"], a["strides"])
    ),
    "mul": lambda a, x, y: x * y,
    "reduce_mean": lambda a, x: x.mean(a["axes"], keepdim=True),
    "reshape": lambda a, x, *sizes: x.reshape([int(size) for size in sizes]),
    "resize": lambda a, x, *scales: on_images(
        {"layout": ["NHWC"]}, x, lambda x: functional.interpolate(x, scale_factor=scales)
    ),
    "shape": lambda a, x: torch.tensor(x.shape),
    "sigmoid": lambda a, x: x.sigmoid(),
    "slice": lambda a, x, start, end: x[start:end],
    "softmax": lambda a, x: x.softmax(*a["axis"]),
    "squeeze": lambda a, x: x.squeeze(a["axes"]),
    "transpose": lambda a, x: x.permute(a["perm"]).contiguous(),
    "unsqueeze": lambda a, x: x.unsqueeze(*a["axes"]),
}


def model_of(block: CheckedAttributes) -> Callable[[Tensor], Tensor]:
    constants = [op["constant"] for op in block["ops"] if "constant" in op]
    weights = {op["out"]: constant(op["value"]) for op in constants}

    def model(x: Tensor) -> Tensor:
        values = weights | {block["params"][0]["name"]: x}
        for op in (op["kernel"] for op in block["ops"] if "kernel" in op):
            attrs = {name: attribute(desc) for name, desc in op.get("attrs", {}).items()}
            args = [values[arg] if arg in values else json.loads(arg) for arg in op["args"]]
            values[op["out"][0]] = KERNELS[op["type"]](attrs, *args)
        return values["fetch0"]

    return model


def main(program: str, feed: str, threads: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))
    x = torch.from_numpy(np.load(feed))
    model = torch.jit.trace(model_of(json.loads(Path(program).read_text())["blocks"][0]), x)
    times: list[float] = []
    with torch.inference_mode():
        for _ in range(3):
            y = model(x)
        while len(times) < 10 or sum(times) < 0.5:
            start = time.perf_counter()
            model(x)
            times.append(time.perf_counter() - start)
    print(f"median_ms = {statistics.median(times) * 1000}\nnorm = {y.double().norm()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
