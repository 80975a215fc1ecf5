import gc
import threading
import traceback

import numpy as np
import pytest
import sluice


def address(values):
    return values.__array_interface__["data"][0]


@sluice.kernel(results=[sluice.string, sluice.int32[-1]])
def shout(text, count):
    """Says it louder."""
    return text.upper(), list(range(count))


def test_a_function_takes_and_gives_texts_and_arrays(b, run):
    text, numbers = run(*shout(b.constant("hé"), 3))
    assert text == "HÉ" and numbers.tolist() == [0, 1, 2] and numbers.dtype == np.int32


def test_without_a_var_it_is_the_plain_function():
    assert shout("a", 1) == ("A", [0]) and shout.__doc__ == "Says it louder."


def test_a_saved_program_gets_its_kernels_back_by_name(b, executor, tmp_path):
    b.result("text", shout(b.constant("a"), 0)[0])
    b.build().save(tmp_path / "shout.sl")
    program = sluice.Program.load(tmp_path / "shout.sl")
    with pytest.raises(sluice.InvalidProgram, match="python.shout"):
        executor.run(program)
    assert executor.run(program.with_kernels(shout)) == {"text": "A"}


def test_functions_of_one_name_stay_apart_and_hide_no_kernel(b, run):
    one, two = (sluice.kernel(lambda x, k=k: x + k, name="sort") for k in (1, 2))
    x = b.constant([2, 1])
    assert run(sluice.sort(two(one(one(x))))).tolist() == [5, 6]


def test_an_exception_reaches_the_caller_with_its_traceback_and_the_ops_line(b, run):
    def deep_inside():
        raise KeyError("lost")

    with b.go():
        sluice.kernel(lambda x: deep_inside())(b.constant(1))
    b.sleep(60_000)
    with pytest.raises(KeyError, match="lost") as raised:
        run()
    assert traceback.extract_tb(raised.value.__traceback__)[-1].name == "deep_inside"
    assert raised.value.__notes__[0].startswith(__file__)


def test_a_scope_contains_it_and_a_stage_can_skip_it(b, run):
    invert = sluice.kernel(lambda n: 12 // int(n))
    with b.try_scope() as outcome:
        invert(b.constant(0))
    skipped, total = b.var(0), b.var(0)
    with b.for_each(
        sluice.rows(b.constant([1, 0, 2])).map(invert, workers=2, skipped=skipped)
    ) as x:
        total += x
    error, *counts = run(outcome.error, skipped, total)
    assert "ZeroDivisionError" in error and counts == [1, 18]


@pytest.mark.parametrize(
    ("returned", "words"),
    [(None, "returned None"), ([1.5, 2], "1.5"), ([1, 2, 3], r"INT64\[3\]"), ("a", "STRING")],
)
def test_a_result_of_another_type_fails_the_run(b, run, returned, words):
    with pytest.raises(sluice.RunError, match=words):
        run(sluice.kernel(lambda x: returned)(b.constant([1, 2])))


def test_a_kernel_may_write_to_its_argument_without_others_seeing(b, run):
    @sluice.kernel
    def zeroed(x):
        x[:] = 0
        return x

    fed = np.ones(4)
    x = b.param("x", sluice.float64[4])
    assert run(sluice.reduce_sum(zeroed(x) + x), x=fed) == 4 and fed.min() == 1


def test_a_buffer_that_a_kernel_keeps_is_copied_and_a_fresh_one_is_not(b, run):
    kept, addresses = np.zeros(4), []

    @sluice.kernel(results=[sluice.float64[4], sluice.float64[2, 2]])
    def count(step):
        kept[:] = step
        fresh = np.ones(4)
        addresses.append(address(fresh))
        return kept[:], fresh.reshape(2, 2)

    first, fresh = count(b.constant(1))
    count(b.constant(2))
    first, fresh = run(first, fresh)
    assert first[0] == 1 and address(fresh) == addresses[0]


def test_workers_are_in_the_function_at_once_and_keep_their_thread_locals(b, run):
    barrier, local, threads = threading.Barrier(4, timeout=60), threading.local(), []

    @sluice.kernel
    def meet(x):
        if not hasattr(local, "seen"):
            local.seen = True
            threads.append(threading.get_ident())
        barrier.wait()
        return x

    total = b.var(0)
    with b.for_each(sluice.rows(sluice.range(b, 0, 40)).map(meet, workers=4)) as x:
        total += x
    assert run(total) == 780 and len(threads) == len(set(threads))


def test_a_gradient_is_written_with_ops(b, run):
    scaled = sluice.kernel(
        lambda x, k: k * x * x, gradient=lambda grad, x, k: (grad * 2 * k * x, None)
    )
    x = b.constant(3.0)
    assert run(*sluice.gradients(scaled(x, b.constant(5.0)), [x])) == 30


def test_a_kernel_may_run_another_program_but_not_wait_for_its_own(b, executor):
    inner = sluice.Program.parse("func main(n INT64) (m INT64) { m = n + 1 }", "source")
    own = sluice.Channel(capacity=1)

    @sluice.kernel
    def nested(n):
        assert executor.run(inner, {"n": n})["m"] == 2
        own.recv()
        return run.wait()

    nested(b.constant(1))
    run = executor.start(b.build())
    own.send()
    with pytest.raises(sluice.Error, match="its own run"):
        run.wait()


def test_a_kernel_that_waits_on_a_channel_stops_with_its_run(b, executor):
    never = sluice.Channel()
    b.apply(sluice.kernel(never.recv, results=[], name="wait"))
    with pytest.raises(sluice.TimedOut):
        executor.run(b.build(), timeout=0.05)


def test_a_method_gets_its_instance_and_the_program_keeps_that_alive(executor):
    class Adder:
        def __init__(self, amount):
            self.amount = amount

        @sluice.kernel
        def add(self, x):
            return x + self.amount

    b = sluice.Builder()
    b.result("sum", Adder(1).add(Adder(20).add(b.constant(300))))
    outer = sluice.Builder()
    outer.include("inner", b.build())
    outer.result("sum", outer.call("inner"))
    program = outer.build()
    del b, outer
    gc.collect()
    assert executor.run(program) == {"sum": 321}
