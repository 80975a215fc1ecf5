import gzip
import itertools
import json
import operator
import random
import threading

import numpy as np
import pytest
import sluice


def listed(batches):
    return [json.dumps(batch, default=lambda values: values.tolist()) for batch in batches]


def random_stream(b, chance, folder, depth=0):
    """A stream of INT64 scalars."""
    length = chance.choice([0, 1, 7, 23, 40])
    numbers = sluice.range(b, 0, length)

    def generate(emit):
        with b.repeat(length) as i:
            emit(i + noise())

    def noise():
        return sluice.random_uniform(b, high=10, dtype=sluice.int64) * 100

    def from_csv():
        file = folder / f"{chance.random()}.csv"
        file.write_text("name,n\n" + "".join(f'"row\n{i}",{i}\n' for i in range(length + 1)))
        return sluice.csv_batches(b.constant(file), [("n", sluice.int64)], 3).unbatch()

    def from_npy():
        np.save(file := folder / f"{chance.random()}.npy", np.arange(length))
        return sluice.npy_batches(b.constant(file), sluice.int64[-1], 4).unbatch()

    stream = chance.choice(
        [
            lambda: sluice.rows(numbers, shuffle=chance.random() < 0.5),
            lambda: sluice.batches(
                numbers, size=3, shuffle=True, drop_last=chance.random() < 0.5
            ).unbatch(),
            lambda: sluice.Stream.generate(b, [sluice.int64], generate),
            from_csv,
            from_npy,
        ]
    )()
    stages = [
        lambda: stream.map(lambda x: x + noise()),
        lambda: stream.map(lambda x: x + 0 // (x % 5), skipped=b.var(0)).shuffle(2),
        lambda: stream.filter(lambda x: sluice.random_uniform(b) < 0.7),
        lambda: stream.shuffle(chance.choice([1, 4, 30])),
        lambda: (
            stream.batch(chance.choice([1, 4]), drop_last=chance.random() < 0.5)
            .shuffle(2)
            .unbatch()
        ),
        lambda: stream.batch(3).map(sluice.reduce_sum),
        lambda: stream.map(lambda x: x + sluice.range(b, 0, x % 3)).unbatch(),
        lambda: stream.take(chance.choice([0, 5, 20])),
        lambda: stream.prefetch(9),
    ]
    if depth == 0:
        stages.append(
            lambda: stream.zip(random_stream(b, chance, folder, 1)).map(lambda x, y: x * 1000 + y)
        )
    for _ in range(chance.randint(0, 4)):
        stream = chance.choice(stages)()
    return stream


@pytest.mark.parametrize("seed", range(150))
def test_a_random_pipeline_resumes_exactly_again_and_again(b, tmp_path, caplog, seed):
    caplog.set_level("ERROR", "sluice")
    chance = random.Random(seed)
    stream = random_stream(b, chance, tmp_path)
    settings = {
        "batch_size": chance.choice([None, 1, 3]),
        "shard": chance.choice([(0, 1), (0, 1), (1, 2)]),
        "drop_last": chance.random() < 0.3,
        "seed": seed,
    }
    loaders = [sluice.Loader(stream, workers=count, **settings) for count in (1, 3)]
    expected = listed(loaders[0])
    assert operator.length_hint(loaders[0], len(expected)) == len(expected)
    expected += listed(loaders[0])

    seen, state = [], loaders[1].state_dict()
    while state["epoch"] < 2:
        loader = chance.choice(loaders)
        loader.load_state_dict(json.loads(json.dumps(state)))
        for batch in itertools.islice(loader, chance.randint(0, 4)):
            seen += listed([batch])
            if chance.random() < 0.5:
                loader.state_dict()
        state = loader.state_dict()
    assert seen == expected


def test_resuming_makes_only_the_items_that_are_still_to_come(b):
    made = []
    note = sluice.kernel(lambda x: made.append(int(x[0])) or x)
    stream = sluice.rows(b.param("data", sluice.int64[-1, 100]), shuffle=True).map(note).shuffle(50)
    feeds = {"data": np.arange(1000).repeat(100).reshape(1000, 100)}
    stopped = sluice.Loader(stream, 10, feeds=feeds)
    batches = iter(stopped)
    taken = {row[0] for batch in itertools.islice(batches, 70) for row in batch}
    state = stopped.state_dict()
    rest = listed(batches)
    assert len(json.dumps(state)) < 2000

    made.clear()
    resumed = sluice.Loader(stream, 10, workers=5, feeds=feeds)
    resumed.load_state_dict(state)
    assert listed(resumed) == rest
    assert sorted(made) == sorted(set(range(1000)) - taken)


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_reader_goes_straight_to_its_place(b, tmp_path, opener):
    file = tmp_path / ("table.csv" if opener is open else "table.csv.gz")
    with opener(file, "wt") as table:
        table.write("n\n" + "".join(f"{i}\n" for i in range(10_000, 100_000)))
    loader = sluice.Loader(sluice.csv_batches(b.constant(file), [("n", sluice.int64)], 1000), None)
    assert len(list(itertools.islice(loader, 89))) == 89
    state = loader.state_dict()
    if opener is open:
        # Parsing this row again would fail.
        file.write_text(file.read_text().replace("70000", "wrong"))
    loader.load_state_dict(state)
    assert [batch[0] for batch in loader] == [99_000]


def test_the_loader_shuffles_and_shards_the_rows_before_any_work(b):
    made = []
    stream = sluice.rows(sluice.range(b, 0, 20)).map(sluice.kernel(lambda x: made.append(x) or x))
    loader = sluice.Loader(stream, None, True, shard=(1, 4))
    first, second = list(loader), list(loader)
    assert sorted(first) == [1, 5, 9, 13, 17] and first != second and len(made) == 10


def test_a_split_keeps_its_rows_under_the_loaders_shuffle(b):
    train, held_out = sluice.rows(sluice.range(b, 0, 100)).split(0.25)
    loader, validation = sluice.Loader(train, None, True), set(sluice.Loader(held_out, None))
    for _ in range(2):
        assert set(loader) == set(range(100)) - validation


def test_a_shuffle_that_would_change_the_items_is_refused(b):
    with pytest.raises(sluice.InvalidProgram, match="can shuffle only"):
        sluice.Loader(sluice.rows(sluice.range(b, 0, 9)).take(3), shuffle=True)


def test_making_a_loader_leaves_the_builder_as_it_was(b):
    stream = sluice.rows(b.constant([1, 2])).map(lambda x: x + 1)
    before = b.build().serialize()
    sluice.Loader(stream, shuffle=True)
    assert b.build().serialize() == before


def test_a_map_takes_the_loaders_workers(b):
    barrier = threading.Barrier(5, timeout=60)
    stream = sluice.rows(sluice.range(b, 0, 10)).map(
        sluice.kernel(lambda x: barrier.wait() * 0 + x)
    )
    assert list(sluice.Loader(stream, None, workers=5)) == list(range(10))


def test_batches_are_writable_lists_and_collate_fn_gets_the_items(b):
    stream = sluice.rows(b.constant([1.0, 2.0, 3.0]), ["a", "b", "c"])
    (numbers, names), _ = sluice.Loader(stream, 2)
    assert numbers.dtype == np.float32 and numbers.flags.writeable and names == ["a", "b"]
    loader = sluice.Loader(stream, 2, collate_fn=dict)
    assert next(iter(loader)) == {1: "a", 2: "b"}
    loader.load_state_dict(loader.state_dict())
    assert list(loader) == [{3: "c"}]


def test_a_stream_without_a_fixed_order_loads_but_has_no_state(b):
    numbers = sluice.rows(sluice.range(b, 0, 3))
    loader = sluice.Loader(numbers.merge(numbers), None)
    assert sorted(loader) == [0, 0, 1, 1, 2, 2]
    with pytest.raises(sluice.Error, match="a merge cannot be resumed"):
        loader.state_dict()


def test_a_state_of_other_stages_or_other_data_is_refused(b):
    stream = sluice.rows(b.param("x", sluice.int64[-1]))
    loader = sluice.Loader(stream, feeds={"x": [1, 2, 3]})
    next(iter(loader))
    with pytest.raises(sluice.InvalidInput, match=r"\(rows, batch\).*\(rows, shuffle, batch\)"):
        sluice.Loader(stream.shuffle(2)).load_state_dict(loader.state_dict())
    longer = sluice.Loader(stream, feeds={"x": [1, 2, 3, 4]})
    longer.load_state_dict(loader.state_dict())
    with pytest.raises(sluice.RunError, match="rows is 4, but was 3"):
        list(longer)


def test_a_failing_item_of_a_native_stage_is_named(b):
    stream = sluice.rows(b.constant(["a", "b", "c"]), [1, 0, 1]).map(lambda name, n: 1 // n)
    with pytest.raises(sluice.RunError, match=r'working on item 1 \("?b"?, 0\)'):
        list(sluice.Loader(stream, workers=3))


def test_a_stuck_item_is_named(b):
    release = threading.Event()
    stream = sluice.rows(b.constant([5, 6, 7])).map(
        sluice.kernel(lambda x: x if x != 6 or release.wait() else x)
    )
    with pytest.raises(sluice.TimedOut, match=r"working on item 1 \(6\) for"):
        list(sluice.Loader(stream, timeout=2))
    release.set()


def test_a_stage_that_keeps_state_in_a_variable_has_none_to_save(b):
    seen = b.var(0)
    stream = sluice.rows(b.constant([5, 5])).map(lambda x: seen.assign(seen + x) or seen, workers=1)
    loader = sluice.Loader(stream, None)
    assert list(loader) == [5, 10]
    with pytest.raises(sluice.Error, match="writes to an outer variable"):
        loader.state_dict()


def test_the_length_is_known_without_making_items_unless_a_stage_drops_some(b):
    stream = sluice.rows(sluice.range(b, 0, 21)).map(sluice.kernel(lambda x: 1 / 0))
    assert len(sluice.Loader(stream, 4)) == len(sluice.Loader(stream, 4, collate_fn=list)) == 6
    assert len(sluice.Loader(stream, 1, shard=(0, 2), drop_last=True)) == 10
    with pytest.raises(TypeError, match="only reading"):
        len(sluice.Loader(stream.filter(lambda x: x > 0)))
