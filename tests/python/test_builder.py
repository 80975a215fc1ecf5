import contextlib
import inspect
import operator

import numpy as np
import pytest
import sluice


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}: error"


def test_a_go_body_sends_to_a_loop(b, run):
    squares = b.channel(sluice.int64, capacity=4)
    with b.go():
        with b.repeat(b.param("n", default=10)) as i:
            b.send(squares, i * i)
        b.close(squares)
    total = b.var(0)
    with b.for_each(squares) as square:
        total += square
    assert run(total, n=4) == 14


def test_loops_branches_and_jumps_count_collatz_steps(b, run):
    n, steps = b.var(27), b.var(0)
    with b.while_loop(lambda: n != 1):
        steps += 1
        with b.if_(n % 2 == 0):
            n //= 2
            b.continue_loop()
        with b.else_():
            n.assign(3 * n + 1)
    assert run(steps) == 111


def test_a_result_that_both_branches_set_is_set(b, executor):
    with b.if_(b.param("flag", sluice.bool)):
        b.result("word", "yes")
    with b.else_():
        b.result("word", "no")
    assert [executor.run(b.build(), {"flag": flag})["word"] for flag in (True, False)] == [
        "yes",
        "no",
    ]


def test_gradients_pass_a_loop_and_both_branches(b, run):
    x = b.param("x", sluice.float32)
    y = b.var(x)
    with b.repeat(3) as i:
        with b.if_(i == 1):
            y *= x
        with b.else_():
            y *= 2
    assert run(y, *sluice.gradients(y, [x]), x=3) == [36, 24]


def test_an_else_without_its_if_is_refused(b):
    with b.if_(True):
        pass
    b.print("between")
    with pytest.raises(sluice.InvalidProgram, match="directly after its if"), b.else_():
        pass


def test_select_takes_the_ready_case_and_may_compute_between_cases(b, run):
    idle, out = b.channel(sluice.int64), b.channel(sluice.int64, capacity=3)
    sent, seen = b.var(0), b.var(0)
    with b.loop(), b.select() as select:
        with select.recv(idle) as number:
            seen += number
        with select.send(out, sent * 10, when=sent < 2):
            sent += 1
        with select.otherwise():
            b.break_loop()
    assert run(sent, seen, b.recv(out), b.recv(out)) == [2, 0, 0, 10]


def test_select_over_a_list_gives_the_position(b, run):
    channels = sluice.make_list([b.channel(sluice.int64, capacity=1) for _ in range(3)])
    b.send(channels[2], 7)
    got = b.var([0, 0])
    with b.select() as select:
        with select.try_recv(channels) as (position, ok, number), b.if_(ok):
            got.assign(sluice.stack([position, number]))
        with select.timeout(60_000):
            pass
    assert run(got).tolist() == [2, 7]


def test_a_case_cannot_be_added_to_a_select_that_has_ended(b):
    with b.select() as select, select.otherwise():
        pass
    with pytest.raises(sluice.InvalidProgram, match="has ended"), select.timeout(1):
        pass


def test_scopes_contain_failures_and_supervisors_restart(b, run):
    with b.try_scope() as outcome, b.go():
        b.fail("broken at", 3)
    tries = b.var(0)
    with b.supervise(pause_ms=0) as restarts:
        tries += 1
        with b.if_(restarts < 2):
            b.fail("again")
    ok, error, count = run(outcome.ok, outcome.error, tries)
    assert not ok and "broken at 3" in error and count == 3


def test_blocks_are_called_by_position_or_name(b, run):
    with b.block("divide"):
        b.result("quotient", b.param("a", sluice.int64) // b.param("b", default=2))
    assert run(b.call("divide", 9), b.call("divide", b=3, a=9)) == [4, 3]


def test_an_error_names_the_python_line_as_the_op_is_emitted(b):
    with pytest.raises(sluice.InvalidProgram) as raised:
        place = next_line()
        sluice.relu(b.constant([1.0, 2.0]) + b.constant([1.0, 2.0, 3.0]))
    assert str(raised.value).startswith(place)


def test_a_use_after_move_and_a_failure_at_run_time_name_their_lines(b, run):
    x = b.param("x", sluice.int64[-1])
    failing = next_line()
    last = x[5]
    with pytest.raises(sluice.RunError, match=failing):
        run(last, x=[1])
    b.send(b.channel(x.type, capacity=1), x)
    moved = next_line()
    b.print("moved", x)
    with pytest.raises(sluice.InvalidProgram, match=moved):
        b.build()


def test_an_exception_takes_its_bodies_back(b, run):
    total = b.var(0)
    with (
        pytest.raises(KeyError),
        b.repeat(3),
        b.if_(True),
        b.select() as select,
        select.otherwise(),
    ):
        total += 100
        raise KeyError
    total += 1
    assert run(total) == 1


def test_bodies_that_end_out_of_order_or_never_are_taken_back(b, run):
    outer, inner = b.repeat(2), b.go()
    outer.__enter__()
    inner.__enter__()
    with pytest.raises(sluice.InvalidProgram, match="reverse order"):
        outer.__exit__(None, None, None)
    b.loop().__enter__()
    assert run(b.constant(1)) == 1


def test_a_helper_of_contextlibs_can_open_bodies(b, run):
    @contextlib.contextmanager
    def grid(size):
        with b.repeat(size) as row, b.repeat(size) as column:
            yield row * size + column

    total = b.var(0)
    with grid(3) as cell:
        total += cell
    assert run(total) == 36


@pytest.mark.parametrize("use", [bool, list, range, float, np.asarray])
def test_a_var_is_no_python_value(b, use):
    with pytest.raises(TypeError, match="no value until"):
        use(b.constant(1))


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_mean_what_they_do_in_numpy(b, run, name, dtype):
    op = getattr(operator, name)
    x, y = np.array([7, -7, 7, -7, 6], dtype), np.array([2, 2, -2, -2, 3], dtype)
    x_var, y_var = b.constant(x), b.constant(y)
    results = run(op(x_var, y_var), op(x_var, 2), op(x_var, -2), op(7, y_var), op(x, y_var))
    for result, expected in zip(
        results, [op(x, y), op(x, 2), op(x, -2), op(7, y), op(x, y)], strict=True
    ):
        np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        1,
        -1,
        np.s_[1:],
        np.s_[::-1],
        np.s_[:, 1],
        np.s_[..., -2::-2],
        np.s_[None, 0, :2, None],
        np.s_[:, [2, 0]],
        np.s_[...],
        np.s_[:, [True, False, True]],
    ],
)
def test_indexing_means_what_it_does_in_numpy(b, run, index):
    x = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(run(b.constant(x)[index]), x[index], strict=True)


def test_any_kernel_can_be_applied_with_attributes(b, run):
    assert run(b.apply("reduce_sum", [[1, 2], [3, 4]], axes=[0], keepdims=False)).tolist() == [4, 6]


def test_streams_map_split_zip_and_broadcast(b, run):
    def count(emit):
        with b.repeat(10) as i:
            emit(i)

    numbers = sluice.Stream.generate(b, [sluice.int64], count)
    doubled = numbers.map(lambda x: 2 * x, workers=3).filter(lambda x: x > 4)
    total = b.var(0)
    with doubled.broadcast(2) as (left, right), b.for_each(left.zip(right).batch(4)) as (x, y):
        total += sluice.reduce_sum(x * y)
    assert run(total) == sum((2 * i) ** 2 for i in range(3, 10))


def test_a_generator_that_yields_is_refused(b):
    stream = sluice.Stream.generate(b, [sluice.int64], lambda emit: (yield 1))
    with pytest.raises(sluice.InvalidProgram, match="not by `yield`"), b.for_each(stream):
        pass


def test_a_stream_keeps_its_builder_alive():
    stream = sluice.rows(sluice.Builder().constant([1, 2, 3])).map(lambda x: x + 1)
    assert list(sluice.Loader(stream, None)) == [2, 3, 4]


def test_the_batcher_answers_each_client(b, run):
    requests = b.channel(*sluice.request_elements([sluice.int64], [sluice.int64]))
    with b.go():
        sluice.serve(requests, lambda x: x * x)
    assert run(sluice.ask(requests, 3), sluice.ask(requests, 4)) == [9, 16]


def test_floor_division_holds_at_the_ends_of_a_dtype_and_for_inexact_floats(b, run):
    small, floats = np.int8([-128, -125, 127]), np.array([1.0, 6.0])
    quotients = run(
        b.constant(small) // 10,
        b.constant(small) // -10,
        b.constant(floats) // np.array([0.1, 0.2]),
    )
    assert [each.tolist() for each in quotients] == [[-13, -13, 12], [12, 12, -13], [9, 29]]


def test_an_item_can_be_written_in_a_loop(b, run):
    counts = b.var([0, 0])
    with b.repeat(5) as i:
        counts[i % 2] += 1
    assert run(counts).tolist() == [3, 2]


def test_a_stage_whose_names_have_changed_is_refused_at_its_line(b):
    scale = 2
    place = next_line()
    stream = sluice.rows(b.constant([1, 2])).map(lambda x: x * scale)
    scale = 100
    with pytest.raises(sluice.InvalidProgram, match=f"{place}.*other ops"), b.for_each(stream):
        pass


def test_a_stage_with_randomness_bodies_and_gradients_is_not(b, run):
    layer = sluice.nn.Sequential(sluice.nn.Linear(b, 3, 3), sluice.nn.Dropout())

    def prepare(image):
        x = b.var(sluice.color_jitter(sluice.random_resized_crop(image, 2, 2), hue=0.1))
        with b.repeat(2), b.if_(sluice.random_uniform(b) < 0.5):
            x *= b.constant(0.5)
        return sluice.gradients(sluice.reduce_sum(layer(x)), [layer[0].bias])

    count = b.var(0)
    with b.repeat(2), b.for_each(sluice.rows(sluice.fill(b, 0.5, [2, 4, 4, 3])).map(prepare)):
        count += 1
    assert run(count) == 4
