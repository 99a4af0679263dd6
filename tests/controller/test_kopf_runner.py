"""Kopf in the test's own event loop, where what it leaves behind can be seen."""

import asyncio
import contextlib

import pytest

from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.cluster.client import Client
from gputracker.cluster.credentials import load_credentials
from gputracker.controller.runtime.crds import InstalledCrds
from gputracker.controller.runtime.kopf_runner import KopfRunner
from gputracker.ledger.settings import Settings
from gputracker.resources.crds import custom_resource_definitions


@pytest.fixture
def plane(bare_plane):
    return bare_plane


def test_when_one_of_kopfs_watchers_fails_the_others_do_not_outlive_it(plane, cluster, caplog):
    async def until(holds):
        async with asyncio.timeout(60):
            while not holds():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def run():
        clock, crds = Clock(), InstalledCrds()
        cache = Cache(Settings(), clock)
        async with Client(lambda: load_credentials(str(plane.kubeconfig), None), clock) as client:
            await crds.load(client)
            running = asyncio.create_task(KopfRunner(client, cache, crds, clock).run())
            await asyncio.wait_for(cache.freshness.listed(), 60)
            # Nothing watches the CRDs here, so Kopf is the first to learn of it.
            cluster.delete("CustomResourceDefinition", "gpunodes.tensor-fusion.ai")
            await until(lambda: "Kopf has ended" in caplog.text)
            running.cancel()
            await asyncio.wait([running])
        return [task.get_name() for task in asyncio.all_tasks() - {asyncio.current_task()}]

    cluster.add(*custom_resource_definitions())
    # `asyncio.run` would wait for ever for tasks that are left.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        assert loop.run_until_complete(run()) == []
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []
