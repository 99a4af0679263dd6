"""The queue, and the limiter for readings that feeds it."""

import asyncio
from itertools import pairwise

import pytest

from gputracker.cluster.client import ApiError
from gputracker.controller.runtime.work_queue import Lane, WorkQueue
from gputracker.controller.runtime.write_limiter import HEARTBEAT, TROUBLE, WriteLimiter
from gputracker.resources.kinds import GPU, GPU_NODE, TRACKER
from tests.virtual_time import CLOCK, in_virtual_time


def item(kind, name):
    return kind, ("", name)


class Running:
    """A queue at work. `errors` has, by name, what the next reconciliations of an object raise."""

    def __init__(self, seconds_each=0, writes=1, **errors):
        self.queue, self.may_write, self.calls = WorkQueue(CLOCK), True, []
        began = CLOCK.monotonic()

        async def reconcile(one, since, failures):
            self.calls.append((one[1][1], CLOCK.monotonic() - began, since, failures))
            await asyncio.sleep(seconds_each)
            if errors.get(one[1][1]):
                raise errors[one[1][1]].pop()
            return writes

        self._tasks = [asyncio.create_task(self.queue.run(reconcile, lambda: self.may_write))]

    def limiter(self, writes_per_second):
        limiter = WriteLimiter(self.queue, writes_per_second)
        self._tasks.append(asyncio.create_task(limiter.run()))
        return limiter

    def names(self):
        return [call[0] for call in self.calls]

    def times(self, name=None):
        return [call[1] for call in self.calls if name in (None, call[0])]


@in_virtual_time
async def test_trackers_go_first_and_events_before_a_backlog():
    run = Running()
    run.queue.add_backlog(GPU, [("", "old-gpu")], Lane.GPU_BACKLOG)
    run.queue.add_backlog(GPU_NODE, [("", "old-node")], Lane.NODE_BACKLOG)
    run.queue.add(item(GPU, "gpu"), Lane.GPUS)
    run.queue.add(item(GPU_NODE, "node"), Lane.NODES)
    run.queue.add(item(TRACKER, "tracker"), Lane.TRACKERS)
    await asyncio.sleep(1)
    assert (run.names(), len(run.queue)) == (["tracker", "node", "old-node", "gpu", "old-gpu"], 0)


@in_virtual_time
async def test_an_object_is_never_under_way_twice_and_a_change_meanwhile_is_not_lost():
    run = Running(seconds_each=1)
    for since in (1, 2):
        run.queue.add(item(GPU_NODE, "a"), Lane.NODES, since)
    await asyncio.sleep(0.5)
    for since in (3, 4):
        run.queue.add(item(GPU_NODE, "a"), Lane.NODES, since)
    await asyncio.sleep(10)
    assert run.calls == [("a", 0, 1, 0), ("a", pytest.approx(1), 3, 0)]


@in_virtual_time
async def test_nothing_is_taken_up_until_it_may_be_written():
    run = Running()
    run.may_write = False
    run.queue.add(item(GPU_NODE, "a"), Lane.NODES)
    await asyncio.sleep(100)
    run.may_write = True
    await asyncio.sleep(1)
    assert run.times() == [pytest.approx(100, abs=0.1)]


@in_virtual_time
async def test_a_refused_object_backs_off_up_to_15_s_and_delays_no_other():
    run = Running(a=[ApiError(422, "no")] * 13)
    run.queue.add(item(GPU_NODE, "a"), Lane.NODES)
    await asyncio.sleep(30)
    run.queue.add(item(GPU_NODE, "b"), Lane.NODES)
    await asyncio.sleep(300)
    waits = [round(later - earlier, 2) for earlier, later in pairwise(run.times("a"))]
    assert (waits[:3], waits[-3:], run.times("b")) == ([0.04, 0.08, 0.16], [15] * 3, [pytest.approx(30)])
    assert [call[3] for call in run.calls if call[0] == "a"] == list(range(14))


@in_virtual_time
async def test_retry_after_holds_every_object():
    run = Running(a=[ApiError(429, "later", retry_after=7)])
    run.queue.add(item(GPU_NODE, "a"), Lane.NODES)
    await asyncio.sleep(1)
    run.queue.add(item(TRACKER, "b"), Lane.TRACKERS)
    await asyncio.sleep(20)
    assert run.times() == pytest.approx([0, 7, 7], abs=0.1)


@pytest.mark.parametrize(("writes", "expected"), [(1, 10 + 3 * 10), (0, 200)])
@in_virtual_time
async def test_a_flapping_object_gets_ten_writes_and_then_three_a_second(writes, expected):
    run = Running(writes=writes)
    for _ in range(200):
        run.queue.add(item(GPU_NODE, "a"), Lane.NODES)
        await asyncio.sleep(0.05)
    assert len(run.calls) == pytest.approx(expected, abs=1)


@in_virtual_time
async def test_gpus_make_way_for_gpu_nodes_but_do_not_starve():
    run = Running()
    run.queue.add_backlog(GPU, [("", f"gpu-{number}") for number in range(100)], Lane.GPU_BACKLOG)
    for number in range(100):
        run.queue.add(item(GPU_NODE, f"node-{number}"), Lane.NODES)
        await asyncio.sleep(0.05)
    assert sum(name.startswith("gpu") for name in run.names()) == pytest.approx(4 * 5, abs=4)
    await asyncio.sleep(1)
    assert len(run.calls) == 200


@in_virtual_time
async def test_gpus_make_way_for_as_long_as_a_gpu_node_takes_to_write():
    run = Running(seconds_each=1)
    run.queue.add(item(GPU_NODE, "node"), Lane.NODES)
    run.queue.add_backlog(GPU, [("", f"gpu-{number}") for number in range(3)], Lane.GPU_BACKLOG)
    await asyncio.sleep(5)
    assert [later - earlier >= 0.25 for earlier, later in pairwise(run.times()[1:])] == [True, True]


@in_virtual_time
async def test_the_limiter_writes_at_its_rate_and_the_largest_change_first():
    run = Running()
    limiter = run.limiter(2)
    limiter.defer(item(GPU_NODE, "heartbeat"), HEARTBEAT)
    limiter.rank({item(GPU, "small"): 0.1, item(GPU, "large"): 0.9})
    await asyncio.sleep(0.1)
    limiter.defer(item(GPU, "hot"), TROUBLE)
    await asyncio.sleep(60)
    assert (run.names(), run.times()) == (["large", "hot", "small", "heartbeat"], pytest.approx([0, 0.5, 1, 1.5]))


@in_virtual_time
async def test_newer_scores_replace_older_ones_and_what_needs_no_write_costs_nothing():
    run = Running(writes=0)
    limiter = run.limiter(0.1)
    limiter.rank({item(GPU, "outdated"): 1})
    limiter.rank({item(GPU, f"gpu-{number:03}"): 1 - number / 1000 for number in range(300)})
    await asyncio.sleep(1)
    assert run.names() == [f"gpu-{number:03}" for number in range(300)]


@in_virtual_time
async def test_an_object_that_is_always_refused_does_not_keep_the_limiters_turn():
    run = Running(refused=[ApiError(422, "no")] * 99)
    run.limiter(1).rank({item(GPU, "refused"): 1, item(GPU, "next"): 0.5})
    await asyncio.sleep(10)
    assert run.times("next") == [pytest.approx(6)]
