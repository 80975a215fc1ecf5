import asyncio
import threading

import pytest
import sluice

DOUBLER = sluice.Program.parse(
    """func main(input channel<INT64>, output channel<INT64>) (count INT64) {
      count = 0
      for x = range <-input {
        if x < 0 { fail("negative") }
        output <- 2 * x
        count += 1
      }
      close(output)
    }""",
    "source",
)


@pytest.fixture
def doubler(executor):
    ends = {"input": sluice.Channel(sluice.int64), "output": sluice.Channel(sluice.int64)}
    with executor.start(DOUBLER, ends) as run:
        yield ends["input"], ends["output"], run


def send_all(channel, numbers):
    for number in numbers:
        channel.send(number)
    channel.close()


def test_a_channel_is_iterated_until_it_is_closed(doubler):
    requests, replies, run = doubler
    threading.Thread(target=send_all, args=(requests, range(1000))).start()
    assert list(replies) == list(range(0, 2000, 2))
    assert run.wait() == {"count": 1000}


def test_a_failure_does_not_pass_for_the_end_of_the_data(doubler):
    requests, replies, _ = doubler
    requests.send(-1)
    with pytest.raises(sluice.RunError, match="negative"):
        list(replies)


def test_neither_does_a_run_that_was_dropped(executor):
    replies = sluice.Channel(sluice.int64)
    requests = sluice.Channel(sluice.int64)
    executor.start(DOUBLER, {"input": requests, "output": replies})
    with pytest.raises(sluice.Cancelled):
        list(replies)


def test_ops_time_out_and_say_when_the_channel_is_closed():
    channel = sluice.Channel(sluice.int64, sluice.string, capacity=1)
    with pytest.raises(TimeoutError):
        channel.recv(timeout=0.01)
    channel.send(1, "a")
    with pytest.raises(sluice.TimedOut):
        channel.send(2, "b", timeout=0)
    assert channel.close() and channel.recv() == (1, "a")
    with pytest.raises(sluice.ChannelClosed):
        channel.recv()


def test_asyncio_sends_iterates_and_awaits_the_run(doubler):
    requests, replies, run = doubler

    async def produce():
        for number in range(200):
            await requests.send_async(number)
        requests.close()

    async def consume():
        return [number async for number in replies]

    async def main():
        return await asyncio.gather(produce(), consume(), consume(), run)

    _, some, others, results = asyncio.run(main())
    assert sorted(some + others) == list(range(0, 400, 2)) and results == {"count": 200}


def test_a_cancelled_receive_loses_no_message(doubler):
    requests, replies, _ = doubler

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(replies.recv_async(), 0.01)
        await requests.send_async(4)
        return await replies.recv_async()

    assert asyncio.run(main()) == 8


def test_a_reply_channel_travels_in_a_message(b, executor):
    elements = sluice.request_elements([sluice.float32[2]], [sluice.float32])
    sluice.serve(
        b.param("requests", sluice.Type.channel(*elements)), lambda x: sluice.reduce_sum(x, 1)
    )
    requests, reply = sluice.Channel(*elements), sluice.Channel(sluice.float32, capacity=1)
    with executor.start(b.build(), {"requests": requests}):
        requests.send([1, 2], reply)
        assert reply.recv() == 3
