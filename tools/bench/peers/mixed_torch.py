"""The PyTorch side of the suite mixed: the models and batches of tools/bench/mixed.cc.

usage: mixed_torch.py {transformer,convnet} {float32,mixed} STEPS FOLDER

It writes its first weights to FOLDER, where the transformer's text is. `mixed` is autocast to
bfloat16, also for the test.
"""

import sys
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from train_torch import load

WARM_UP_STEPS = 10
LETTERS, WIDTH, HEADS, CONTEXT = 128, 128, 4, 64


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.inner, self.outer = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.inner(self.norm1(x)).chunk(3, 2)
        heads = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        y = x + self.outer(mixed.transpose(1, 2).flatten(2))
        return y + self.down(nn.functional.gelu(self.up(self.norm2(y))))


class Letters(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letter, self.place = nn.Embedding(LETTERS, WIDTH), nn.Embedding(CONTEXT, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return self.letter(x) + self.place.weight


def transformer() -> nn.Module:
    head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, LETTERS), nn.Flatten(0, 1)
    return nn.Sequential(Letters(), DecoderLayer(), DecoderLayer(), *head)


def convnet() -> nn.Module:
    def stage(inputs: int, outputs: int) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    return nn.Sequential(
        stage(1, 32),
        nn.MaxPool2d(2),
        stage(32, 64),
        stage(64, 64),
        nn.MaxPool2d(2),
        stage(64, 128),
        nn.Flatten(),
        nn.Linear(128 * 7 * 7, 10),
    )


def passages(file: Path, stride: int) -> tuple[Tensor, Tensor]:
    rows = torch.tensor(list(file.read_bytes())).unfold(0, CONTEXT + 1, stride)
    return rows[:, :-1], rows[:, 1:]


def main() -> None:
    is_text, is_mixed = sys.argv[1] == "transformer", sys.argv[2] == "mixed"
    steps, folder = int(sys.argv[3]), Path(sys.argv[4])
    torch.manual_seed(1)
    model, batch, rate = (transformer(), 32, 3e-3) if is_text else (convnet(), 64, 1e-3)
    save_file(model.state_dict(), folder / "first.safetensors")
    model.to(memory_format=torch.channels_last)

    def scores_of(x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            return model(x if is_text else x / 255).float()

    inputs, labels = passages(folder / "training.txt", 16) if is_text else load("train")
    adam = torch.optim.AdamW(model.parameters(), fused=True)
    for step in range(steps):
        if step == WARM_UP_STEPS:
            start = time.perf_counter()
        rows = (torch.arange(batch) + step * batch) * 104729 % len(labels)
        adam.param_groups[0]["lr"] = rate * (1 - step / steps)
        adam.zero_grad()
        nn.functional.cross_entropy(scores_of(inputs[rows]), labels[rows].flatten()).backward()
        adam.step()
    print(f"step_ms = {(time.perf_counter() - start) * 1000 / (steps - WARM_UP_STEPS)}")

    model.eval()
    inputs, labels = passages(folder / "held_out.txt", CONTEXT) if is_text else load("t10k")
    with torch.no_grad():
        guesses = torch.cat([scores_of(x).argmax(1) for x in inputs.split(batch)])
    print(f"accuracy = {(guesses == labels.flatten()).float().mean()}")


if __name__ == "__main__":
    main()
