import array
import contextlib
import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
import sluice


def address(values):
    return values.__array_interface__["data"][0]


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
)
def test_each_dtype_crosses_both_ways_without_a_copy(b, run, name):
    x = np.arange(6).reshape(2, 3).astype(name)
    y = run(b.param("x", getattr(sluice, name)[2, 3]), x=x)
    assert y.dtype == x.dtype and address(y) == address(x)
    assert not y.flags.writeable and not x.flags.writeable


class OnlyDlpack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__


def test_dlpack_and_the_buffer_protocol_are_read_in_place(b, run):
    x, doubles = np.ones(3), array.array("d", [1, 2, 3])
    params = b.param("x", sluice.float64[3]), b.param("y", sluice.float64[3])
    by_dlpack, by_buffer = run(*params, x=OnlyDlpack(x), y=doubles)
    assert address(by_dlpack) == address(x)
    assert address(by_buffer) == doubles.buffer_info()[0]


def test_a_result_is_the_buffer_that_the_run_wrote(b, run):
    seen = []
    note = sluice.kernel(lambda x: seen.append(address(x)), results=[], read_only=True)
    y = b.param("x", sluice.float32[-1]) * 2
    note(y)
    result = run(y, x=np.ones(1000, np.float32))
    assert seen == [address(result)] and result.flags.writeable
    assert address(np.from_dlpack(result)) == address(result)


def test_a_run_never_writes_to_a_fed_array(b, run):
    x = b.param("x", sluice.float32[-1])
    x += 1
    fed = np.zeros(1000, np.float32)
    assert run(x, x=fed).min() == 1
    assert fed.max() == 0


def test_writing_to_a_result_changes_no_constant_and_no_other_result(b, executor):
    original = np.zeros(100)
    constant = b.constant(original)
    original += 5
    b.results("same", [constant, constant])
    program = b.build()
    results = executor.run(program)
    results["same.0"] += 1
    assert results["same.1"].max() == 0
    assert executor.run(program)["same.0"].max() == 0


def test_a_sent_array_is_read_only_until_sluice_is_done_with_it():
    channel = sluice.Channel(sluice.float64[-1], capacity=2)
    whole = np.zeros((2, 3))
    row = whole[0]
    channel.send(row)
    for view in (row, whole):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
    channel.recv()
    channel.send([1.0])
    row[0] = whole[1] = 1


def test_is_copy_lets_the_sender_reuse_its_array():
    channel = sluice.Channel(sluice.float64[2], capacity=2)
    buffer = np.zeros(2)
    for number in (1, 2):
        buffer[:] = number
        channel.send(buffer, is_copy=True)
    assert [channel.recv()[0], channel.recv()[0]] == [1, 2]


def test_a_fed_array_lives_as_long_as_a_result_needs_it_and_no_longer(b, executor):
    b.result("x", b.param("x", sluice.float64[-1]))
    program = b.build()
    x = np.arange(100_000.0)
    alive = weakref.ref(x)
    y = executor.run(program, {"x": x})["x"]
    del x
    gc.collect()
    assert y[-1] == 99_999 and alive() is not None
    del y
    executor.run(program, {"x": []})
    assert alive() is None


@pytest.mark.parametrize(
    "given",
    [
        np.arange(12).reshape(2, 6)[:, ::2] // 2,
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.arange(6, dtype=">i8").reshape(2, 3),
        np.arange(6, dtype=np.uint16).reshape(2, 3),
        np.arange(6, dtype=np.uint64).reshape(2, 3),
        np.arange(6)[::-1].copy()[::-1].reshape(2, 3),
        np.frombuffer(b"x" + np.arange(6).tobytes(), np.int64, offset=1).reshape(2, 3),
        [[0, 1, 2], [3.0, 4, 5]],
    ],
)
def test_any_layout_gives_the_same_numbers(b, run, given):
    assert run(b.param("x", sluice.int64[2, 3]) + 0, x=given).tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        ([0.5], sluice.InvalidInput, "0.5"),
        ([1j], TypeError, "complex"),
        ([None], TypeError, "None"),
        ([2**70], OverflowError, "too large"),
        (np.array([2**63], np.uint64), OverflowError, "too large"),
        ([1, "a"], TypeError, "either numbers or texts"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(b, run, given, kind, words):
    with pytest.raises(kind, match=words) as raised:
        run(b.param("x", sluice.int64[-1]), x=given)
    assert '"x"' in str(raised.value) + "".join(getattr(raised.value, "__notes__", ()))


def test_texts_and_paths_cross_whole(b, run):
    texts = ["é", "nul\0", "not UTF-8 \udcff", ""]
    params = (
        b.param("all", sluice.string[-1]),
        b.param("one", sluice.string),
        b.param("none", sluice.string[-1]),
    )
    everything, one, none = run(*params, all=texts, one=Path("a/b"), none=[])
    assert everything.tolist() == texts and one == "a/b" and none.size == 0


def test_a_list_may_hold_arrays_of_different_sizes(b, run):
    items = run(b.param("x", sluice.Type.list(sluice.float32[-1])), x=[[1], [2, 3], []])
    assert [item.tolist() for item in items] == [[1], [2, 3], []]


def test_no_numpy_array_changes_after_it_is_sent(b, run):
    channel = sluice.Channel(sluice.float64[-1], capacity=1)
    ones = np.ones(1000)
    for sent in (
        run(b.constant(ones) * 1.0),
        pickle.loads(pickle.dumps(ones)),
        np.frombuffer(bytearray(ones)),
    ):
        channel.send(sent)
        with contextlib.suppress(ValueError):
            sent[:] = 0
        assert channel.recv().min() == 1


def test_a_python_list_comes_back_as_a_writable_array(b, run):
    assert run(b.param("x", sluice.int64[2]), x=[1, 2]).flags.writeable
