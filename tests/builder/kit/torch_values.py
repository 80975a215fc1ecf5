"""Writes torch_values.safetensors: what PyTorch gives for the cases of the tests beside it.

    python torch_values.py torch_values.safetensors

A case has CASE.weights.* (its state_dict), CASE.in.*, CASE.out.N, and CASE.grad.* for the inputs
and weights. The gradients are those of the sum of each output times cos(0), cos(1), ...
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, randn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.optim import lr_scheduler, swa_utils

VALUES: dict[str, Tensor] = {}


def keep(name: str, value: Tensor) -> None:
    VALUES[name] = value.detach().clone().contiguous()


def scrambled(module: nn.Module) -> nn.Module:
    """Weights that start as ones or zeros would hide mistakes."""
    for weight in module.parameters():
        nn.init.uniform_(weight, -0.8, 0.8)
    return module


def case(
    name: str, compute: Callable[..., Any], module: nn.Module | None = None, **inputs: Tensor
) -> None:
    """`compute` takes the module, if any, then the inputs. One named _NAME gets no gradient."""
    leaves = {key: x.requires_grad_() for key, x in inputs.items() if key[0] != "_"}
    for key, x in inputs.items():
        keep(f"{name}.in.{key.lstrip('_')}", x)
    if module is not None:
        for key, weight in scrambled(module).state_dict().items():
            keep(f"{name}.weights.{key}", weight)
        leaves |= dict(module.named_parameters())
        compute = partial(compute, module)
    result = compute(*inputs.values())
    loss = torch.zeros(())
    for i, output in enumerate(result if isinstance(result, tuple) else (result,)):
        keep(f"{name}.out.{i}", output)
        loss = loss + (output.flatten() * torch.arange(output.numel()).cos()).sum()
    gradients = torch.autograd.grad(loss, list(leaves.values()))
    for key, gradient in zip(leaves, gradients, strict=True):
        keep(f"{name}.grad.{key}", gradient)


def layer(name: str, module: nn.Module, *shape: int) -> None:
    case(name, lambda m, x: m(x), module, x=randn(*shape))


def ops() -> None:
    case("cumsum", lambda x: (x.cumsum(0), x.cumsum(1), x.cumsum(-1)), x=randn(2, 3, 4))
    case("sort", lambda x: (x.sort()[0], x.sort(0, descending=True)[0]), x=randn(3, 4))
    case("triangles", lambda x: (x.tril(), x.tril(-1), x.triu(), x.triu(2)), x=randn(2, 3, 4))
    case("tile", lambda x: (x.tile(2), x.tile(2, 1, 3), x.flip(1)), x=randn(2, 3))
    case("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"), x=randn(5))
    case("matmul", torch.matmul, a=randn(2, 3, 4), b=randn(4, 2))


def layers() -> None:
    layer("conv1d", nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2), 2, 4, 7)
    transposed = nn.ConvTranspose2d(4, 2, (3, 2), 2, (1, 0), output_padding=(1, 0), groups=2)
    layer("conv_transpose2d", transposed, 2, 4, 3, 2)
    case(
        "sequences",
        lambda x, w: (
            F.conv_transpose1d(x, w, stride=2, output_padding=1),
            F.max_pool1d(x, 2),
            F.avg_pool1d(x, 3, 2, 1),
            F.adaptive_avg_pool1d(x, 3),
        ),
        x=randn(2, 2, 5),
        w=randn(2, 3, 2),
    )
    layer("group_norm", nn.GroupNorm(2, 4), 2, 4, 3, 2)
    layer("plain_group_norm", nn.GroupNorm(2, 6, affine=False), 2, 6)
    layer("rms_norm", nn.RMSNorm([2, 3]), 2, 2, 3)
    layer("adaptive_avg", nn.AdaptiveAvgPool2d((2, 3)), 1, 2, 5, 4)
    layer("global_avg", nn.AdaptiveAvgPool2d(1), 2, 2, 2, 3)
    layer("adaptive_max", nn.AdaptiveMaxPool2d((3, 2)), 1, 2, 5, 5)
    layer("upsample_nearest", nn.Upsample(scale_factor=1.5), 1, 2, 3, 5)
    layer("upsample_linear", nn.Upsample(scale_factor=1.5, mode="bilinear"), 1, 2, 3, 4)
    case(
        "interpolate",
        lambda x: (
            F.interpolate(x, (5, 3)),
            F.interpolate(x, (5, 3), mode="bilinear"),
            F.interpolate(x, (1, 7), mode="bilinear", align_corners=True),
            F.interpolate(x[0], (6,), mode="linear"),
        ),
        x=randn(1, 2, 3, 4),
    )


def losses() -> None:
    for name, rest in [("labels", ()), ("labels_by_step", (2,))]:
        labels = torch.tensor([2, -100, 0, 1, 1, 2, -100, 0]).view(4, 2)
        case(
            name,
            lambda x, y, w: (
                F.cross_entropy(x, y),
                F.cross_entropy(x, y, w, reduction="sum"),
                F.cross_entropy(x, y, label_smoothing=0.2),
                F.cross_entropy(x, y, w, label_smoothing=0.2),
                F.cross_entropy(x, y, w, label_smoothing=0.2, reduction="none"),
                F.cross_entropy(x, y.clamp(min=0), label_smoothing=0.1),
            ),
            x=randn(4, 3, *rest),
            _y=labels if rest else labels[:, 1],
            _w=torch.rand(3) + 0.5,
        )
    case(
        "soft_labels",
        lambda x, y, w: (F.cross_entropy(x, y), F.cross_entropy(x, y, w, label_smoothing=0.2)),
        x=randn(2, 3, 2),
        y=randn(2, 3, 2).softmax(1),
        _w=torch.rand(3) + 0.5,
    )
    case(
        "binary",
        lambda x, y, w: (
            F.binary_cross_entropy(x.sigmoid(), y, w),
            F.binary_cross_entropy_with_logits(x, y, w, reduction="none"),
            F.binary_cross_entropy_with_logits(60 * x, y, pos_weight=w),
        ),
        x=randn(2, 3),
        y=torch.rand(2, 3),
        _w=torch.rand(3) + 0.5,
    )
    case(
        "huber",
        lambda x, y: (F.huber_loss(x, y), F.huber_loss(x, y, "none", 0.5), F.l1_loss(x, y)),
        x=randn(3, 3),
        y=randn(3, 3),
    )


def attention() -> None:
    attend = F.scaled_dot_product_attention
    visible = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]]).bool()
    case(
        "attention",
        lambda q, k, v, bias, mask: (
            attend(q, k, v),
            attend(q, k, v, is_causal=True, scale=0.3),
            attend(q, k, v, bias),
            attend(q, k, v, mask),
        ),
        q=randn(2, 2, 3, 4),
        k=randn(2, 2, 4, 4),
        v=randn(2, 2, 4, 2),
        bias=randn(2, 3, 4),
        _mask=visible,
    )
    padding = torch.tensor([[0, 0, 0], [0, 0, 1]]).bool()
    later = torch.ones(3, 3).triu(1).bool()
    case(
        "self_attention",
        lambda m, x, padding: (
            m(x, x, x)[0],
            m(x, x, x, key_padding_mask=padding, attn_mask=later)[0],
        ),
        nn.MultiheadAttention(4, 2),
        x=randn(3, 2, 4),
        _padding=padding,
    )
    case(
        "cross_attention",
        lambda m, q, k, v, mask: m(q, k, v, attn_mask=mask)[0],
        nn.MultiheadAttention(4, 2, bias=False, kdim=3, vdim=5, batch_first=True),
        q=randn(2, 2, 4),
        k=randn(2, 3, 3),
        v=randn(2, 3, 5),
        mask=randn(4, 2, 3),
    )
    layer("encoder", nn.TransformerEncoderLayer(4, 2, 5, 0.0), 3, 2, 4)
    case(
        "gpt_layer",
        lambda m, x: m(x, later),
        nn.TransformerEncoderLayer(4, 2, 5, 0.0, "gelu", 1e-3, True, norm_first=True, bias=False),
        x=randn(2, 3, 4),
    )
    case(
        "decoder",
        lambda m, x, memory, padding: m(x, memory, later, memory_key_padding_mask=padding),
        nn.TransformerDecoderLayer(4, 2, 5, 0.0, batch_first=True),
        x=randn(2, 3, 4),
        memory=randn(2, 3, 4),
        _padding=padding,
    )


def run_lstm(module: nn.Module, x: Tensor, *start: Tensor) -> tuple[Tensor, ...]:
    output, state = module(x, start or None)
    return output, *state


def run_packed(module: nn.Module, x: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    output, state = module(pack_padded_sequence(x, lengths, enforce_sorted=False))
    return pad_packed_sequence(output)[0], *state


def recurrent() -> None:
    case("lstm", run_lstm, nn.LSTM(3, 2), x=randn(4, 2, 3))
    deep = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)
    case("deep_lstm", run_lstm, deep, x=randn(3, 4, 3), h=randn(4, 3, 2), c=randn(4, 3, 2))
    padded = nn.LSTM(2, 2, bias=False, bidirectional=True)
    case("padded_lstm", run_packed, padded, x=randn(4, 3, 2), _lengths=torch.tensor([2, 4, 1]))
    case("gru", lambda m, x: m(x)[0], nn.GRU(3, 2), x=randn(4, 2, 3))
    deep = nn.GRU(3, 2, 2, batch_first=True, bidirectional=True)
    case("deep_gru", lambda m, x, h: m(x, h), deep, x=randn(3, 4, 3), h=randn(4, 3, 2))


def warm_cosine(optimizer: torch.optim.Optimizer) -> lr_scheduler.LRScheduler:
    parts = [
        lr_scheduler.LinearLR(optimizer, 1 / 3, total_iters=2),
        lr_scheduler.CosineAnnealingLR(optimizer, 5),
    ]
    return lr_scheduler.SequentialLR(optimizer, parts, [3])


def schedules() -> None:
    makers: dict[str, Callable[..., Any]] = {
        "warm_cosine": warm_cosine,
        "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=7, eta_min=0.1),
        "linear": partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0.2, total_iters=5),
        "step": partial(lr_scheduler.StepLR, step_size=3, gamma=0.5),
    }
    for name, make in makers.items():
        optimizer = torch.optim.SGD([torch.zeros(1)], 1)
        schedule, factors = make(optimizer), []
        for _ in range(8):
            factors.append(schedule.get_last_lr()[0])
            optimizer.step()
            schedule.step()
        keep(f"schedules.out.{name}", torch.tensor(factors))


def fine_tuning() -> None:
    """Groups, a schedule and clipping, with a layer that thaws after three of the eight steps."""
    model = scrambled(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))
    x, y = randn(5, 3), randn(5, 2)
    keep("fine_tuning.in.x", x)
    keep("fine_tuning.in.y", y)
    for key, weight in model.state_dict().items():
        keep(f"fine_tuning.weights.{key}", weight)
    groups = [
        {
            "params": [weight],
            "lr": 0.1 if key.startswith("2") else 0.02,
            "weight_decay": 0 if key.endswith("bias") else 0.3,
        }
        for key, weight in model.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups)
    schedule = warm_cosine(optimizer)
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    for step in range(8):
        model[0].requires_grad_(step >= 3)
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        average.update_parameters(model)
    for i, weight in enumerate([*model.parameters(), *average.parameters()]):
        keep(f"fine_tuning.out.{i}", weight)


if __name__ == "__main__":
    for add_cases in (ops, layers, losses, attention, recurrent, schedules, fine_tuning):
        torch.manual_seed(0)
        add_cases()
    save_file(VALUES, sys.argv[1])
