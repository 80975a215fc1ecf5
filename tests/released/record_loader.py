"""record_loader.py FILE: stores each loader's state in mid-epoch, and the batches that follow.

The loaders are kept as each release ran them. Add loaders freely, but never change one.
"""

import json
import sys
from pathlib import Path

import sluice

INPUTS = Path(__file__).resolve().parent / "1.0.0/inputs"


class Seeds:
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return index, sluice.item_seed()


def python_dataset():
    return sluice.Loader(Seeds(), batch_size=3, shuffle=True, seed=5, shard=(1, 2))


def rows():
    b = sluice.Builder()
    stream = (
        sluice.rows(sluice.range(b, 0, 50), shuffle=True)
        .filter(lambda x: x % 5 != 0)
        .map(lambda x: x * 100 + sluice.random_uniform(b, high=100, dtype=sluice.int64))
        .shuffle(6)
        .take(30)
    )
    return sluice.Loader(stream, batch_size=4, seed=5)


def readers():
    b = sluice.Builder()
    table = sluice.csv_batches(b.constant(INPUTS / "table.csv"), [("x", sluice.float32)], 7)
    array = sluice.npy_batches(b.constant(INPUTS / "rows.npy"), sluice.float32[-1, 2], 4)
    stream = table.unbatch().zip(array.unbatch()).shuffle(5)
    return sluice.Loader(stream, batch_size=4, seed=5, shard=(0, 2))


def generator():
    b = sluice.Builder()

    def generate(emit):
        with b.repeat(20) as i:
            emit(i * i)

    return sluice.Loader(sluice.Stream.generate(b, [sluice.int64], generate), batch_size=3)


LOADERS = {make.__name__: make for make in (python_dataset, rows, readers, generator)}


def as_lists(batches):
    return json.loads(json.dumps(list(batches), default=lambda values: values.tolist()))


def record(loader):
    loader.set_epoch(1)
    batches = iter(loader)
    for _ in range(3):
        next(batches)
    return {"state": loader.state_dict(), "rest": as_lists(batches), "next": as_lists(loader)}


if __name__ == "__main__":
    with open(sys.argv[1], "x", encoding="utf-8") as file:
        print(json.dumps({name: record(make()) for name, make in LOADERS.items()}), file=file)
