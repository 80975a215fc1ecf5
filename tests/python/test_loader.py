import collections
import itertools
import json
import pickle
import threading
import traceback

import numpy as np
import pytest
import sluice


class Noisy:
    def __init__(self, length):
        self.length = length
        self.read = []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        assert type(index) is int
        self.read.append(index)
        return np.random.default_rng(sluice.item_seed()).random(2), index


def listed(batches):
    return [[field.tolist() for field in batch] for batch in batches]


def indices(batches):
    return [index for _, numbers in batches for index in numbers.tolist()]


def test_each_pass_is_a_new_order_that_no_worker_count_changes():
    loaders = [sluice.Loader(Noisy(50), 8, True, seed=1, workers=count) for count in (0, 2, 7)]
    first, *others = [[listed(loader), listed(loader)] for loader in loaders]
    assert others == [first, first] and first[0] != first[1]
    assert sorted(indices(loaders[0])) == list(range(50))
    assert listed(sluice.Loader(Noisy(50), 8, True, seed=2)) != first[0]


def test_an_items_seed_differs_by_item_and_epoch_only():
    def noise(loader):
        return {
            index: tuple(row)
            for rows, numbers in listed(loader)
            for row, index in zip(rows, numbers, strict=True)
        }

    loader = sluice.Loader(Noisy(20), 3, True)
    first, second = noise(loader), noise(loader)
    assert len({*first.values(), *second.values()}) == 40
    assert noise(sluice.Loader(Noisy(20), 7)) == first
    with pytest.raises(sluice.Error, match="only while"):
        sluice.item_seed()


@pytest.mark.parametrize("taken", range(8))
def test_a_resumed_loader_goes_on_without_reading_what_was_taken(taken):
    whole = sluice.Loader(Noisy(50), 8, True)
    expected = [listed(whole) for _ in range(3)]
    stopped = sluice.Loader(Noisy(50), 8, True, workers=3)
    list(stopped)
    before = list(itertools.islice(iter(stopped), taken))

    dataset = Noisy(50)
    resumed = sluice.Loader(dataset, 8, True, workers=2)
    resumed.load_state_dict(pickle.loads(pickle.dumps(stopped.state_dict())))
    assert resumed.state_dict() == stopped.state_dict() and resumed.epoch == 1
    resumed.set_epoch(1)
    iter(resumed)
    assert listed(resumed) == expected[1][taken:]
    assert not set(dataset.read) & set(indices(before))
    assert listed(resumed) == expected[2]


def test_the_state_is_small_and_after_a_whole_pass_is_of_the_next():
    loader = sluice.Loader(range(100_000), 10_000, True)
    list(loader)
    state = json.dumps(loader.state_dict())
    assert len(state) < 400
    resumed = sluice.Loader(range(100_000), 10_000, True)
    resumed.load_state_dict(json.loads(state))
    np.testing.assert_array_equal(list(resumed), list(loader))


def test_a_pass_that_was_left_early_counts_as_an_epoch():
    whole, left = (sluice.Loader(range(100), 10, True) for _ in range(2))
    list(whole)
    next(iter(left))
    np.testing.assert_array_equal(list(left), list(whole))


@pytest.mark.parametrize(
    "change",
    [{"batch_size": 3}, {"seed": 1}, {"shuffle": True}, {"shard": (1, 2)}, {"dataset": range(9)}],
)
def test_a_state_from_other_settings_is_refused(change):
    settings = {"dataset": range(10), "batch_size": 2}
    with pytest.raises(sluice.InvalidInput, match="was saved with"):
        sluice.Loader(**settings | change).load_state_dict(sluice.Loader(**settings).state_dict())


def test_a_damaged_state_is_refused_and_changes_nothing():
    loader = sluice.Loader(range(10), 2)
    next(iter(loader))
    state = loader.state_dict()
    for damaged in ({}, None, state | {"items": 3}, state | {"stages": []}, state | {"version": 2}):
        with pytest.raises(sluice.InvalidInput):
            loader.load_state_dict(damaged)
    assert loader.state_dict() == state


@pytest.mark.parametrize("length", [0, 1, 11, 12, 13])
@pytest.mark.parametrize("drop_last", [False, True])
def test_shards_share_no_item_and_with_drop_last_are_equally_long(length, drop_last):
    shards = [
        sluice.Loader(Noisy(length), 2, True, drop_last=drop_last, shard=(rank, 3), seed=rank)
        for rank in range(3)
    ]
    batches = [list(shard) for shard in shards]
    assert [len(own) for own in batches] == [len(shard) for shard in shards]
    seen = sorted(indices(itertools.chain(*batches)))
    if drop_last:
        assert len(set(seen)) == len(seen) == length // 6 * 6
    else:
        assert seen == list(range(length))


Point = collections.namedtuple("Point", "x y")


def test_nested_items_are_collated_field_by_field():
    items = [
        {
            "name": f"n{i}",
            "at": Point(i, 0.5),
            "pair": (np.float32(i), np.ones(2, np.uint8)),
            "even": i % 2 == 0,
        }
        for i in range(2)
    ]
    (batch,) = sluice.Loader(items, 2)
    assert batch["name"] == ["n0", "n1"] and isinstance(batch["pair"], list)
    arrays = (batch["at"].x, batch["at"].y, *batch["pair"], batch["even"])
    assert [array.dtype.name for array in arrays] == [
        "int64",
        "float64",
        "float32",
        "uint8",
        "bool",
    ]
    assert batch["pair"][1].shape == (2, 2)


def test_collate_fn_and_no_batching_give_any_object():
    words = ["a", None, "c"]
    assert list(sluice.Loader(words, 2, collate_fn=tuple)) == [("a", None), ("c",)]
    assert list(sluice.Loader(words, None)) == words


def test_items_that_do_not_stack_are_named():
    items = [{"image": np.ones(size)} for size in (2, 2, 2, 3)]
    with pytest.raises(ValueError, match=r"item\['image'\].*\(2,\).*\(3,\)") as raised:
        list(sluice.Loader(items, 2))
    assert raised.value.__notes__ == ["while collating items [2, 3]"]


class Troubled(Noisy):
    def __init__(self, trouble):
        super().__init__(40)
        self.trouble = trouble

    def __getitem__(self, index):
        if index == 17:
            self.trouble()
        return super().__getitem__(index)


def test_a_failing_item_is_named_after_the_batches_before_it():
    def damaged():
        raise OSError("damaged")

    loader, seen = sluice.Loader(Troubled(damaged), 4, workers=4), []
    with pytest.raises(OSError, match="damaged") as raised:
        seen.extend(loader)
    assert raised.value.__notes__ == ["while loading item 17"]
    assert traceback.extract_tb(raised.value.__traceback__)[-1].name == "damaged"
    assert indices(seen) == list(range(16)) and loader.state_dict()["batches"] == 4


def test_stop_iteration_in_a_dataset_does_not_end_the_epoch():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(sluice.Loader(Troubled(iter(()).__next__), 4))


def test_a_stuck_item_is_named_with_its_stack():
    release = threading.Event()

    def stuck_here():
        release.wait()

    with pytest.raises(sluice.TimedOut, match=r"(?s)loading item 17 for.*stuck_here"):
        list(sluice.Loader(Troubled(stuck_here), 4, workers=2, timeout=2))
    release.set()


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 0},
        {"workers": -1},
        {"workers": 1025},
        {"shard": (2, 2)},
        {"seed": -1},
        {"timeout": 0},
    ],
)
def test_settings_out_of_range_are_refused(settings):
    with pytest.raises(sluice.InvalidInput):
        sluice.Loader(range(3), **settings)
