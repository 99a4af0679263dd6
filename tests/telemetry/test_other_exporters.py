"""AMD's exporter, a real node-exporter, and dcgm-exporter on a card that several pods share."""

import asyncio
import os
import time

import httpx
import psutil
import pytest

from gputracker.ledger.readings import CardReading, NodeReading
from gputracker.ledger.records import Node
from gputracker.ledger.usage import busy_parts, holding_usage, holdings_with_usage
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.activity import read_activity
from gputracker.telemetry.prometheus import Prometheus
from gputracker.telemetry.recent_use import read_recent_use
from gputracker.telemetry.series import QueryRange, read_series
from hack.builders import gpu_node, pod
from hack.exporter import dcgm_card
from hack.processes import Process, free_port, wait_for
from hack.replay import Recording, bound
from hack.tools import debian_tool
from tests.ledgers import ledger_of, loaded_from
from tests.telemetry.test_queries import MIB, readings, store


def ask(server, question):
    async def asked():
        async with Prometheus(PrometheusAccess(server.url)) as client:
            return await question(client)

    return asyncio.run(asked())


def test_amds_exporter_with_and_without_its_prefix(any_store):
    def card(prefix, host, index, mode, more, **fields):
        labels = {"hostname": host, "gpu_id": str(index), "gpu_compute_partition_type": mode} | more
        return [(f"{prefix}gpu_{name}", labels, value) for name, value in fields.items()]

    holder = {"namespace": "team", "pod": "job", "driver_version": "6.10.5"}
    sizes = {"total_vram": 196592, "used_vram": 1000, "free_vram": 195592}
    sensors = {"edge_temperature": 0, "junction_temperature": 93, "package_power": 600}
    store(
        any_store,
        card("amd_", "a", 0, "spx", holder, gfx_activity=80, health=1, **sizes, **sensors)
        + card("", "a", 1, "none", {}, gfx_activity=65535, health=0, edge_temperature=50, junction_temperature=60)
        + card("", "b", 3, "cpx", {}, gfx_activity=10, total_vram=24574),
    )
    found = readings(any_store.url)
    busy, failed = found["a"].cards[0], found["a"].cards[1]
    assert (busy.utilization, busy.vram_bytes, busy.vram_used_bytes) == (0.8, 196592 * MIB, 1000 * MIB)
    assert (busy.temperature_celsius, busy.overheated, busy.power_watts, busy.signals) == (93, False, 600, ())
    assert (busy.holders, busy.driver_version) == ((("team", "job"),), "6.10.5")
    assert (failed.utilization, failed.temperature_celsius, failed.signals) == (None, 50, ("AMDUnhealthy",))
    assert "b" not in found, "a partition is not a card"


def test_host_readings_of_a_real_node_exporter_are_this_hosts(any_store, tmp_path):
    port, recording = free_port(), Recording()
    exporter = Process(
        [debian_tool("prometheus-node-exporter"), f"--web.listen-address=127.0.0.1:{port}"], tmp_path / "log"
    )

    def scrape():
        before = psutil.cpu_times(), psutil.net_io_counters(pernic=True)
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).raise_for_status().text
        return text, before, (psutil.cpu_times(), psutil.net_io_counters(pernic=True))

    try:
        wait_for(scrape)
        first = scrape()
        time.sleep(3)
        second, memory, load = scrape(), psutil.virtual_memory(), os.getloadavg()
    finally:
        exporter.stop()
    at = int(time.time()) - 60
    for (text, _, _), moment in ((first, at - 3), (second, at)):
        for replica in "ab":
            recording.add(text, moment, {"instance": f"192.0.2.2:{port}", "replica": replica})
    any_store.backfill(recording.taken())
    nodes, sections = {"b": Node("b", ip="192.0.2.2")}, ("cpu", "memory", "disk", "network")
    hosts = ask(any_store, lambda client: read_series(client, nodes, sections, QueryRange(at, at, 15))).hosts
    cpu, ram = hosts["b", "cpu"][()][at], hosts["b", "memory"][()][at]
    assert (cpu["core_count"], ram["total"]) == (psutil.cpu_count(), memory.total)
    assert ram["free"] == pytest.approx(memory.available, abs=0.1 * memory.total)
    assert cpu["load_avg_15m"] == pytest.approx(load[2], abs=0.5)

    def seconds(start, end):
        """Busy, and in all."""
        spent = {
            mode: getattr(end[0], mode) - getattr(start[0], mode) for mode in end[0]._fields if "guest" not in mode
        }
        return sum(spent.values()) - spent["idle"] - spent["iowait"], sum(spent.values())

    # The exporter has read its counters somewhere between our looks before and after each scrape.
    inner, outer = seconds(first[2], second[1]), seconds(first[1], second[2])
    assert 100 * inner[0] / outer[1] - 1 <= cpu["usage_percent"] <= 100 * outer[0] / inner[1] + 1
    for (interface,), points in hosts["b", "network"].items():
        assert second[1][1][interface].bytes_recv <= points[at]["rx_bytes"] <= second[2][1][interface].bytes_recv
    for (_, mount_point), points in hosts["b", "disk"].items():
        disk = psutil.disk_usage(mount_point)
        found = [points[at][key] for key in ("total", "used", "free")]
        assert found == pytest.approx([disk.total, disk.used, disk.free], abs=0.02 * disk.total)
    assert {name for (name,) in hosts["b", "network"]} >= {name for name in second[1][1] if name.startswith("eth")}


def sliced(cards, since=0):
    pods = [bound(pod(name).gpus(1), "a", since, since) for name in ("one", "two", "three")]
    return gpu_node("a", cards).time_sliced(4), *pods


def test_a_pod_stays_on_the_shared_card_that_it_was_once_named_on():
    cache = loaded_from(*sliced(2)).cache

    def loads(first, second, busy=0.0):
        cards = {
            index: CardReading(index, utilization=load, holders=(("default", name),))
            for index, (name, load) in enumerate(((first, 0.0), (second, busy)))
        }
        cache.set_reading("a", NodeReading(cards))
        account = cache.snapshot().accounts["a"]
        parts = busy_parts(account, cache.reading("a"))
        return {one.pod.name: holding_usage(account, one, parts).get("used_gpus") for one in account.holdings}

    assert loads("one", "two") == {"one": 0, "two": 0, "three": 0}, "whichever card it is on is idle"
    assert loads("one", "two", 1) == {"one": 0, "two": 0.25, "three": None}
    assert loads("one", "three", 1) == {"one": 0, "two": 0.25, "three": 0.25}


def test_every_holder_of_a_shared_card_has_its_history_whoever_is_named(any_store):
    now = int(time.time()) - 60
    times = range(now - 30 * 3600, now + 1, 300)
    any_store.backfill(
        (
            {"__name__": "DCGM_FI_DEV_GPU_UTIL"} | dcgm_card("a", 0, namespace="default", pod=name),
            [(at, 90 if at < now - 25 * 3600 else 1) for at in times if at // 7200 % 2 == turn],
        )
        for turn, name in enumerate(("one", "two"))
    )
    ledger = ledger_of(*sliced(1, now - 26 * 3600))
    found = ask(any_store, lambda client: read_recent_use(client, ledger, now)).gpu_load
    assert {name: use.amount for (_, name), use in found.items()} == {"one": 0.01, "two": 0.01, "three": 0.01}
    assert {use.observed_seconds for use in found.values()} == {86400}
    idle = ask(any_store, lambda client: read_activity(client, ledger, now))
    idle_seconds = [now - idle["default", name].idle_since for name in ("one", "two", "three")]
    assert idle_seconds == pytest.approx([25 * 3600] * 3, abs=1800)


def test_the_load_of_a_shared_card_is_marked_as_the_cards():
    own = pod("own").on("b").gpus(1)
    cache = loaded_from(*sliced(1), gpu_node("b", 1).time_sliced(4), own).cache
    for name in "ab":
        cache.set_reading(name, NodeReading({0: CardReading(0, utilization=0.9)}))
    ledger = cache.snapshot()
    marks = {
        one.holding.pod.name: one.is_card_load for one in holdings_with_usage(ledger.accounts.values(), ledger.readings)
    }
    assert marks == {"one": True, "two": True, "three": True, "own": False}
