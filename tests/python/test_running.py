import logging
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sluice


def source(text):
    return sluice.Program.parse(text, "source")


def test_a_loaded_program_gives_its_results_by_name(root):
    program = sluice.Program.load(root / "programs/workloads/sieve.pbtxt")
    assert sluice.Executor().run(program, {"n": 100}) == {"result": 541}
    assert program.params() == {"n": sluice.int64}


@pytest.mark.parametrize(
    ("text", "options", "kind", "words"),
    [
        ("func main() { x = y }", {}, sluice.InvalidProgram, '"y"'),
        ("func main(n INT64) {}", {}, sluice.InvalidInput, '"n"'),
        ('func main() { fail("no luck") }', {}, sluice.RunError, "no luck"),
        ("func main() { c = make(channel<INT64>)\n c <- 1 }", {}, sluice.Deadlock, "send"),
        ("func main() { sleep(100000 ms) }", {"timeout": 0.01}, sluice.TimedOut, "sleep"),
    ],
)
def test_each_ending_has_its_exception(executor, text, options, kind, words):
    with pytest.raises(kind, match=words):
        executor.run(source(text), **options)


@pytest.mark.parametrize("format", ["source", "text", "json", "binary"])
def test_a_program_survives_each_format(b, executor, format):
    b.result("y", b.param("x", sluice.float32) * 2)
    again = sluice.Program.parse(b.build().serialize(format), format)
    assert executor.run(again, {"x": 1.5}) == {"y": 3}


def test_the_command_runs_what_python_built(b, tmp_path):
    total = b.var(0)
    with b.repeat(b.param("n", default=3)) as i:
        total += i
    b.result("total", total)
    b.build().save(tmp_path / "sum.pbtxt")
    command = [os.environ["SLUICE_COMMAND"], "run", tmp_path / "sum.pbtxt", "--feed", "n=5"]
    assert subprocess.check_output(command, text=True) == "total = 10\n"


def test_every_printed_line_has_come_in_order_when_run_returns(b, executor, capsys):
    with b.repeat(5000) as i:
        b.print("line", i)
    executor.run(b.build())
    assert capsys.readouterr().out.splitlines() == [f"line {i}" for i in range(5000)]


def test_an_exception_of_on_print_ends_the_run(b, executor):
    with b.loop():
        b.print("again")
    with pytest.raises(ZeroDivisionError):
        executor.run(b.build(), on_print=lambda line: 1 / 0)


def test_warnings_go_to_the_logger(b, executor, caplog):
    with b.try_scope():
        b.fail("100%s contained")
    with caplog.at_level(logging.WARNING, "sluice"):
        executor.run(b.build())
    assert "100%s contained" in caplog.text


def test_a_run_can_be_described_and_cancelled(executor):
    run = executor.start(source("func main() { sleep(100000 ms) }"), stats=True)
    assert not run.wait_for(0)
    while "sleep" not in run.describe():
        pass
    run.cancel()
    with pytest.raises(sluice.Cancelled):
        run.wait()
    assert "main" in run.stats()


def test_a_stopped_run_resumes_from_its_snapshot(b, executor, tmp_path):
    numbers = b.param("numbers", sluice.Type.channel(sluice.int64))
    total = b.var(0)
    with b.for_each(numbers) as number:
        total += number
    b.result("total", total)
    program = b.build()

    first = sluice.Channel(sluice.int64)
    run = executor.start(program, {"numbers": first}, checkpoint=tmp_path)
    first.send(40)
    assert run.save_and_stop()

    second = sluice.Channel(sluice.int64)
    run = executor.start(program, {"numbers": second}, checkpoint=tmp_path, resume=True)
    second.send(2)
    second.close()
    assert run.wait() == {"total": 42}


def racing_senders(b):
    channel = b.channel(sluice.int64)
    for number in (0, 1):
        with b.go():
            b.send(channel, number)
    return b.recv(channel)


def test_explore_lists_the_outcomes_of_a_race(b):
    b.result("first", racing_senders(b))
    found = sluice.explore(b.build(), schedules=50)
    assert sorted(results["first"] for results in found.outcomes.values()) == [0, 1]


def test_explore_raises_a_kernels_exception_with_a_token_that_repeats_it(b, executor):
    b.result("share", sluice.kernel(lambda n: 1 // int(n))(racing_senders(b)))
    program = b.build()
    with pytest.raises(ZeroDivisionError) as raised:
        sluice.explore(program)
    for _ in range(5):
        with pytest.raises(ZeroDivisionError):
            executor.run(program, replay=raised.value.replay)


def test_a_program_draws_itself_and_its_names_stay_text(b):
    with b.go("<b>&"):
        b.send(b.channel(sluice.int64, capacity=1), 1)
    drawn = b.build()._repr_mimebundle_()
    assert "&lt;b&gt;&amp;" in drawn["image/svg+xml"]
    assert "func main" in drawn["text/plain"]


def test_an_onnx_model_agrees_with_onnx_runtime(executor):
    import onnxruntime

    model = next(
        Path("/usr/share/libonnx-testdata/data/pytorch-converted").glob("test_Conv2d/*.onnx")
    )
    program = sluice.import_onnx(model)
    ((name, kind),) = program.params().items()
    x = np.random.default_rng(0).random(kind.shape, np.float32)
    (ours,) = executor.run(program, {name: x}).values()
    session = onnxruntime.InferenceSession(model)
    np.testing.assert_allclose(
        ours, session.run(None, {session.get_inputs()[0].name: x})[0], atol=1e-5
    )


def test_every_public_name_has_a_docstring_and_a_stub():
    stubs = "".join(
        file.read_text()
        for file in Path(sluice.__file__).parent.rglob("*.py*")
        if file.suffix != ".pyc"
    )
    for module in (sluice, sluice.nn, sluice.optim):
        for name, value in vars(module).items():
            if (
                not name.startswith("_")
                and callable(value)
                and value.__module__.startswith("sluice")
            ):
                prose = [
                    line for line in value.__doc__.splitlines() if not line.startswith(name + "(")
                ]
                assert any(prose), name
                assert re.search(rf"(def|class) {name}\b", stubs), name
