import collections
import io
import itertools

import numpy as np
import pytest
import sluice
import torch
from sluice import nn


@pytest.mark.parametrize("name", ["float32", "bfloat16", "int64", "bool"])
def test_a_tensor_is_read_in_place_and_never_written(b, executor, name):
    x = b.param("x", getattr(sluice, name)[4])
    b.result("sum", sluice.reduce_sum(sluice.cast(x, sluice.float32)))
    x.assign(sluice.zeros_like(x))
    b.result("x", x)
    fed = torch.ones(4, dtype=getattr(torch, name))
    results = executor.run(b.build(), {"x": fed})
    assert results["sum"] == 4 and fed.all()
    assert torch.equal(torch.from_dlpack(results["x"]), torch.zeros_like(fed))


def test_tensors_cross_both_ways_without_a_copy(b, run):
    x = b.param("x", sluice.float32[-1])
    fed = torch.ones(100, requires_grad=True)
    same, doubled = run(x, x * 2, x=fed)
    assert same.ctypes.data == fed.data_ptr()
    assert (
        torch.as_tensor(doubled).data_ptr()
        == torch.from_dlpack(doubled).data_ptr()
        == doubled.ctypes.data
    )


def test_a_strided_tensor_gives_its_numbers(b, run):
    fed = torch.arange(6).reshape(2, 3).T
    assert run(b.param("x", sluice.int64[3, 2]), x=fed).tolist() == fed.tolist()


def same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        ours = torch.as_tensor(ours)
        return ours.dtype == theirs.dtype and torch.equal(ours, theirs)
    if isinstance(theirs, dict):
        return type(ours) is type(theirs) and same(list(ours.items()), list(theirs.items()))
    if isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    return ours == theirs


def test_batches_are_collated_as_pytorchs_are():
    point = collections.namedtuple("Point", "x y")
    items = [
        (
            torch.full((2,), i, dtype=torch.bfloat16),
            collections.OrderedDict(name=str(i), at=point(i, i / 2), flags=[True, False]),
            np.full(3, i, np.int16),
            np.float32(i),
        )
        for i in range(5)
    ]
    assert same(list(sluice.Loader(items, 2)), list(torch.utils.data.DataLoader(items, 2)))


def test_a_streams_batch_and_state_suit_pytorch(b, recwarn):
    loader = sluice.Loader(sluice.rows(b.constant(np.ones((9, 2)))).shuffle(3), 2)
    batch = next(iter(loader))
    assert torch.as_tensor(batch).data_ptr() == batch.ctypes.data and not recwarn
    torch.save(loader.state_dict(), file := io.BytesIO())
    loader.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert len(list(loader)) == 4


LAYERS = {
    "linear": (
        lambda b: nn.Linear(b, 4, 3, bias=False),
        lambda: torch.nn.Linear(4, 3, bias=False),
        (2, 4),
    ),
    "conv1d": (
        lambda b: nn.Conv1d(b, 4, 2, 3, stride=2, padding=1, dilation=2, groups=2),
        lambda: torch.nn.Conv1d(4, 2, 3, 2, 1, 2, 2),
        (2, 4, 9),
    ),
    "conv2d": (
        lambda b: nn.Conv2d(b, 4, 2, (3, 2), stride=(2, 1), padding=1, dilation=2, groups=2),
        lambda: torch.nn.Conv2d(4, 2, (3, 2), (2, 1), 1, 2, 2),
        (2, 4, 9, 8),
    ),
    "conv_transpose": (
        lambda b: nn.ConvTranspose2d(b, 2, 3, 3, stride=3, padding=2, output_padding=1),
        lambda: torch.nn.ConvTranspose2d(2, 3, 3, 3, 2, 1),
        (1, 2, 4, 4),
    ),
    "batch_norm": (
        lambda b: nn.BatchNorm(b, 3, epsilon=0.5),
        lambda: torch.nn.BatchNorm1d(3, 0.5),
        (5, 3),
    ),
    "group_norm": (lambda b: nn.GroupNorm(b, 2, 4), lambda: torch.nn.GroupNorm(2, 4), (2, 4, 3)),
    "layer_norm": (lambda b: nn.LayerNorm(b, 4), lambda: torch.nn.LayerNorm(4), (2, 4)),
    "rms_norm": (lambda b: nn.RmsNorm(b, (2, 4)), lambda: torch.nn.RMSNorm((2, 4)), (3, 2, 4)),
    "max_pool": (
        lambda b: nn.MaxPool2d(3, stride=2, ceil_mode=True),
        lambda: torch.nn.MaxPool2d(3, 2, ceil_mode=True),
        (1, 1, 6, 6),
    ),
    "avg_pool": (
        lambda b: nn.AvgPool2d(3, padding=1, count_include_pad=False),
        lambda: torch.nn.AvgPool2d(3, padding=1, count_include_pad=False),
        (1, 1, 6, 6),
    ),
    "upsample": (
        lambda b: nn.Upsample(2, mode="linear", align_corners=True),
        lambda: torch.nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        (1, 1, 3, 3),
    ),
    "lstm": (
        lambda b: nn.Lstm(b, 4, 3, layers=2, batch_first=True, bidirectional=True),
        lambda: torch.nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        (2, 5, 4),
    ),
    "gru": (lambda b: nn.Gru(b, 4, 3), lambda: torch.nn.GRU(4, 3), (5, 2, 4)),
    "encoder": (
        lambda b: nn.TransformerEncoderLayer(
            b, 4, 2, feedforward=8, dropout=0, activation="gelu", norm_first=True
        ),
        lambda: torch.nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu", norm_first=True),
        (5, 2, 4),
    ),
}


@pytest.mark.parametrize(("ours", "theirs", "shape"), LAYERS.values(), ids=LAYERS)
def test_a_layer_takes_pytorchs_state_dict_and_gives_its_results(b, run, ours, theirs, shape):
    torch.manual_seed(0)
    layer, twin, x = ours(b), theirs(), torch.randn(shape)
    layer.state().feed("w")
    result = run(
        layer(b.constant(x)), **{f"w.{name}": value for name, value in twin.state_dict().items()}
    )
    expected = twin(x)
    expected = expected[0] if isinstance(expected, tuple) else expected
    np.testing.assert_allclose(result, expected.detach().numpy(), atol=1e-5)


USES = {
    "sluice": """
import sluice
b = sluice.Builder()
x, weight = b.param("x", sluice.float32[-1, -1, -1, -1]), sluice.fill(b, 1.0, [16, 16, 3, 3])
b.result("y", sluice.reduce_sum(sluice.conv(x, weight)))
program = b.build()
checks.append(lambda: sluice.Executor().run(program, {"x": ones})["y"])""",
    "torch": """
import torch
checks.append(lambda: torch.conv2d(torch.as_tensor(ones), torch.ones(16, 16, 3, 3)).sum())""",
    "onnxruntime": """
import onnxruntime, onnxruntime.datasets
session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("mul_1.onnx"))
feeds = {"X": numpy.ones((3, 2), "f")}  # The model multiplies by 1 to 6.
checks.append(lambda: session.run(None, feeds)[0].sum() / 21 * 16 * 144 * 64)""",
}


@pytest.mark.parametrize("order", list(itertools.permutations(USES)), ids="-".join)
def test_it_works_beside_torch_and_onnxruntime_in_any_order(script, order):
    check = f"\nassert all(check() == {16 * 144 * 64} for check in checks)"
    start = "import numpy\nchecks, ones = [], numpy.ones((1, 16, 10, 10), 'f')"
    process = script(start + "".join(USES[name] + check for name in order))
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
