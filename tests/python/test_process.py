"""Ctrl-C, exit, fork and garbage collection. A hang shows as a timeout of communicate()."""

import gc
import signal
import threading
import time
import weakref
from pathlib import Path

import pytest
import sluice

PATIENCE = 60

PRELUDE = """
import asyncio, gc, os, signal, sys, threading, time
import numpy as np
import sluice

signal.signal(signal.SIGINT, signal.default_int_handler)

def program(body):
    b = sluice.Builder()
    body(b)
    return b.build()

def forever(function):
    def body(b):
        kernel = sluice.kernel(function, results=[], name="step")
        for _ in range(4):
            with b.go(), b.loop():
                b.apply(kernel)
        b.sleep(1e9)
    return program(body)

def spinning(b):
    count = b.var(0)
    with b.loop():
        count += 1

def chatting(b):
    with b.loop():
        b.print("line")

begun = threading.Event()

def endlessly(step, *args):
    begun.set()
    while True:
        step(*args)

def in_daemon(function):
    threading.Thread(target=function, daemon=True).start()

class Stuck:
    def __len__(self): return 100
    def __getitem__(self, index): threading.Event().wait()

asleep = program(lambda b: b.sleep(1e9))
executor = sluice.Executor(2)
"""

WAITS = {
    "run": "executor.run(asleep)",
    "busy run": "executor.run(program(spinning))",
    "printing run": "executor.run(program(chatting), on_print=len)",
    "stuck kernel": "executor.run(forever(threading.Event().wait))",
    "wait_for": "executor.start(asleep).wait_for(1e9)",
    "recv": "sluice.Channel().recv()",
    "send": "sluice.Channel().send()",
    "asyncio": "asyncio.run(sluice.Channel().recv_async())",
    "explore": "sluice.explore(program(lambda b: b.sleep(1)), schedules=10**15)",
    "loader": "next(iter(sluice.Loader(Stuck())))",
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_ctrl_c_interrupts(script, wait):
    process = script(f"""{PRELUDE}
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    {wait}
except KeyboardInterrupt:
    print("interrupted")""")
    assert process.communicate(timeout=PATIENCE) == ("interrupted\n", "")
    assert process.returncode == 0


def test_ctrl_c_takes_a_snapshot_if_the_run_has_a_folder(script, tmp_path):
    process = script(f"""{PRELUDE}
def body(b):
    b.print("started")
    b.sleep(1e9)
executor.run(program(body), checkpoint="saved")""")
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]
    assert any(file.stat().st_size > 0 for file in (tmp_path / "saved").iterdir())


UNDER_WAY = {
    "busy kernels": "run = executor.start(forever(lambda: begun.set() or np.ones(1000).sum()))",
    "endless kernels": "run = executor.start(forever(lambda: endlessly(int)))",
    "napping kernels": "run = executor.start(forever(lambda: endlessly(time.sleep, 0.001)))",
    "printing": "run = executor.start(program(chatting), on_print=lambda line: begun.set())",
    "a daemon in run": "in_daemon(lambda: executor.run(forever(begun.set)))",
    "a daemon in recv": "in_daemon(lambda: begun.set() or sluice.Channel().recv())",
    "a loader": "batches = iter(sluice.Loader(range(10**6))); next(batches); begun.set()",
    "a lent array": "c = sluice.Channel(sluice.int64[3], capacity=1); c.send([1] * 3); begun.set()",
    "an open body": "body = sluice.Builder().loop(); body.__enter__(); begun.set()",
}


@pytest.mark.parametrize("start", UNDER_WAY.values(), ids=UNDER_WAY)
def test_exit_keeps_its_status(script, start):
    process = script(f"{PRELUDE}\n{start}\nbegun.wait()\nsys.exit(7)")
    errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 7, errors


def test_a_child_of_fork_starts_afresh_while_its_parent_goes_on(script):
    process = script(f"""{PRELUDE}
run = executor.start(forever(lambda: None))
printing = executor.start(program(chatting), on_print=len)
loader = sluice.Loader(range(1000), 10, workers=2)
batches = iter(loader)
next(batches)
for _ in range(10):
    if (child := os.fork()) == 0:
        try:
            run.wait()
        except sluice.Error as error:
            assert "forked" in str(error)
            del run, printing, executor, batches
            gc.collect()
            sys.exit(len(list(loader)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 100
print(len(list(batches)), run.wait_for(0))""")
    output, errors = process.communicate(timeout=PATIENCE)
    assert output == "99 False\n", errors


def test_a_run_may_be_collected_in_its_own_kernel():
    held, is_held, has_collected = [], threading.Event(), threading.Event()

    @sluice.kernel(results=[])
    def collect():
        is_held.wait()
        held.clear()
        gc.collect()
        has_collected.set()

    b = sluice.Builder()
    b.apply(collect)
    cycle = [sluice.Executor().start(b.build())]
    cycle.append(cycle)
    alive = weakref.ref(cycle[0])
    held.append(cycle)
    del cycle
    is_held.set()
    assert has_collected.wait(PATIENCE) and alive() is None


def test_dropped_and_failed_loaders_leave_no_thread_or_dataset_behind():
    class Numbers(list):
        pass

    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    def start_and_drop():
        dataset = Numbers(range(10_000))
        next(iter(sluice.Loader(dataset, 4, workers=3)))
        failing = sluice.rows(sluice.Builder().constant([0])).map(sluice.kernel(lambda x: [][x]))
        with pytest.raises(IndexError):
            list(sluice.Loader(failing))
        return weakref.ref(dataset)

    before = threads()
    datasets = [start_and_drop() for _ in range(20)]
    deadline = time.monotonic() + PATIENCE
    # One thread may remain, which brings released buffers back to Python.
    while threads() > before + 1 or any(dataset() is not None for dataset in datasets):
        assert time.monotonic() < deadline
        gc.collect()


def test_an_object_that_gave_sluice_its_own_methods_is_collected():
    class Trainer:
        def __init__(self):
            b = sluice.Builder()
            self.model = sluice.nn.Sequential(self.same)
            self.data = b.constant([1, 2])
            stream = sluice.rows(self.data).map(self.same).map(sluice.kernel(self.same))
            self.loader = sluice.Loader(stream)
            self.batches = list(self.loader)
            self.program = b.build()

        def same(self, x):
            return x

    alive = weakref.ref(Trainer())
    gc.collect()
    assert alive() is None


def test_threads_may_all_send_the_first_array_of_a_process(script):
    process = script(f"""{PRELUDE}
sys.setswitchinterval(1e-6)
channel = sluice.Channel(sluice.float64[2], capacity=8)
barrier, same = threading.Barrier(8), np.zeros(2)
def send():
    barrier.wait()
    for _ in range(100):
        channel.send(same)
        channel.recv()
threads = [threading.Thread(target=send) for _ in range(8)]
for thread in threads: thread.start()
for thread in threads: thread.join()
while not same.flags.writeable: time.sleep(0.001)""")
    assert process.communicate(timeout=PATIENCE) == ("", "")
