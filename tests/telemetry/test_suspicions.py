"""Stalled jobs and slow cards, from every exporter's series, on real stores."""

import asyncio
import time
from collections import defaultdict

import pytest

from gputracker.telemetry import work_queries
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.nodes import for_all
from gputracker.telemetry.prometheus import Prometheus, PrometheusError
from gputracker.telemetry.suspicions import read_suspicions
from hack.builders import gpu_node, pod
from hack.exporter import dcgm_card, dcgm_samples
from hack.proxy import Proxy
from tests.ledgers import ledger_of
from tests.telemetry.test_other_exporters import ask

MINUTE, HOUR = 60, 3600
NOW = (int(time.time()) - 600) // 300 * 300 + 100
# The troubles begin within the step that ends at BEGAN.
BEGAN, LONG_AGO = NOW - 100 - 45 * MINUTE, NOW - 100 - 20 * HOUR
# 0x4 is the software power cap, and 0x1 an idle card.
WORK = {"load": 0.97, "watts": 650, "memory": 0.5, "tensor": 0.4, "mhz": 1900, "reasons": 0x4}
WAIT = {"load": 1, "watts": 140, "memory": 0, "tensor": 0, "mhz": 1980, "reasons": 0}
IDLE = WAIT | {"load": 0, "watts": 120, "mhz": 345, "reasons": 0x1}
SLOW = WORK | {"mhz": 900, "watts": 350}
HOT, BRAKED = SLOW | {"reasons": 0x48}, SLOW | {"reasons": 0x88}


def old_dcgm(node, index, at, load, watts, memory, tensor, mhz, reasons):
    # The exporter is restarted twice during each trouble, and gets another address.
    restarts = (at > NOW - 30 * MINUTE) + (at > NOW - 4 * MINUTE)
    card = dcgm_card(node, index, instance=f"192.0.2.{restarts}:9400")
    if at == NOW - 100 - 25 * MINUTE:
        memory = mhz = reasons = watts = 2**63 - 16
    fields = {"GPU_UTIL": 100 * load, "POWER_USAGE": watts, "MEM_COPY_UTIL": 100 * memory, "SM_CLOCK": mhz}
    return dcgm_samples(card, **fields, PROF_PIPE_TENSOR_ACTIVE=tensor, CLOCK_THROTTLE_REASONS=reasons)


def new_dcgm(node, index, _, load, watts, memory, tensor, mhz, reasons):
    card = {"gpu": str(index), "UUID": f"GPU-{node}-{index}", "hostname": node, "modelName": "Tesla T4"}
    fields = {"GPU_UTIL_RATIO": load, "BOARD_POWER_WATTS": watts, "MEMORY_UTIL_RATIO": memory}
    return dcgm_samples(
        card, **fields, SM_CLOCK_HERTZ=mhz * 1e6, PROF_TENSOR_UTIL_RATIO=tensor, CLOCKS_EVENT_REASONS=reasons
    )


def agent(node, index, _, load, watts, memory, tensor, mhz, reasons):
    card = {"node": node, "index": str(index)}
    values = {
        "utilization_ratio": load,
        "power_watts": watts,
        "memory_activity_ratio": memory,
        "clock_hertz": mhz * 1e6,
    }
    bits = {"sw_power_cap": 0x4, "hw_slowdown": 0x8, "sw_thermal": 0x20, "hw_thermal": 0x40, "hw_power_brake": 0x80}
    return [
        ("gputracker_card_info", card | {"model": "Tesla T4"}, 1),
        *((f"gputracker_card_{name}", card, value) for name, value in values.items()),
        *(("gputracker_card_throttled", card | {"reason": name}, bool(reasons & bit)) for name, bit in bits.items()),
    ]


def amd(node, index, at, load, watts, memory, tensor, mhz, reasons):
    card = {"hostname": node, "gpu_id": str(index), "card_model": "102-G30211-0C"}
    values = {
        "gfx_activity": 100 * load,
        "package_power": watts,
        "umc_activity": 100 * memory,
        "violation_current_accumulated_counter": 1000 * (at - LONG_AGO),
        "violation_socket_thermal_residency_accumulated": 1000 * max(0, at - BEGAN) * bool(reasons & 0x40),
        "violation_hbm_thermal_residency_accumulated": 0,
    }
    clocks = [
        ("amd_gpu_clock", card | {"clock_type": kind}, value) for kind, value in (("system", mhz), ("memory", 1300))
    ]
    return [*((f"amd_gpu_{name}", card, value) for name, value in values.items()), *clocks]


def power_only(*readings, **signs):
    return [one for one in old_dcgm(*readings, **signs) if one[0].endswith(("GPU_UTIL", "POWER_USAGE"))]


def mig(*readings, **signs):
    return [(name, card | {"GPU_I_ID": "1"}, value) for name, card, value in new_dcgm(*readings, **signs)]


def other_model(*readings, mhz, **signs):
    """Its slow card is less slow than those of the other model."""
    samples = new_dcgm(*readings, mhz=max(mhz, 1200), **signs)
    return [(name, card | {"modelName": "NVIDIA L4"}, value) for name, card, value in samples]


def upgraded(node, index, at, **signs):
    return (new_dcgm if at > NOW - 30 * MINUTE else old_dcgm)(node, index, at, **signs)


def both(*readings, **signs):
    return [*agent(*readings, **signs), *new_dcgm(*readings, **signs)]


def stopped(node, index, at, **signs):
    return new_dcgm(node, index, at, **signs) if at < NOW - 3 * MINUTE else []


# What a node's two cards do after they have worked.
STORIES = {
    "hung": (IDLE, WAIT),
    "evaluating": (WORK, WAIT),
    "healthy": (WORK, WORK),
    "finished": (IDLE, IDLE),
    "hot": (WORK, HOT),
    "slow": (SLOW, WORK),
}
EXPORTERS = (old_dcgm, new_dcgm, agent, amd)
NODES = {
    **{f"{story}-{one.__name__}": (one, cards) for story, cards in STORIES.items() for one in EXPORTERS},
    **{f"hung-{one.__name__}": (one, (WAIT, WAIT)) for one in (power_only, mig, upgraded, both, stopped)},
    **{f"braked-{one.__name__}": (one, (WORK, BRAKED)) for one in (new_dcgm, agent)},
    "healthy-power_only": (power_only, (WORK, WORK)),
    "slow-other_model": (other_model, (SLOW, WORK)),
    "inherited": (new_dcgm, (WAIT, WAIT)),
    "long": (new_dcgm, (WAIT, WAIT | {"reasons": 0x20})),
}
# With names as long as a cloud's, the suspects do not fit into one query.
DOMAIN = ".a-rather-long-name-of-a-zone.eu-central-1.compute.internal"


def fleet(names=NODES, *more):
    starts = {"inherited": BEGAN, "long": LONG_AGO - 2 * HOUR}
    pods = (pod(name).on(name + DOMAIN).gpus(2).started(starts.get(name, BEGAN - HOUR)) for name in names)
    return ledger_of(*(gpu_node(name + DOMAIN, 2) for name in names), *pods, *more)


@pytest.fixture(scope="module")
def store(module_store):
    series = defaultdict(list)
    for name, (exporter, cards) in NODES.items():
        began = LONG_AGO if name == "long" else BEGAN
        for at in range(began - HOUR, NOW + 1, MINUTE):
            for index, later in enumerate(cards):
                signs = later if at > began - 2 * MINUTE else WORK
                for metric, labels, value in exporter(name + DOMAIN, index, at, **signs):
                    series[("__name__", metric), ("cluster", "prod"), *labels.items()].append((at, value))
    module_store.backfill((dict(labels), samples) for labels, samples in series.items())
    return module_store


def suspicions(store, at=NOW):
    return ask(store, lambda client: read_suspicions(client, fleet(), at))


@pytest.fixture(scope="module")
def found(store):
    return suspicions(store)


def summary(found):
    return {(one.workload.name, one.kind, one.card, one.cause): one.since for one in found}


def test_every_exporter_gives_the_same_suspicions(found):
    names = [one.__name__ for one in EXPORTERS]
    assert summary(found) == {
        **{(f"hung-{name}", "Stalled", None, None): BEGAN for name in (*names, "power_only", "upgraded", "both")},
        # The step in which the trouble began has enough of it to count.
        **{(f"hot-{name}", "Throttled", 1, "Temperature"): BEGAN - 300 * (name != "amd") for name in names},
        **{(f"braked-{name}", "Throttled", 1, "PowerBrake"): BEGAN - 300 for name in ("new_dcgm", "agent")},
        **{(f"slow-{name}", "SlowCard", 0, None): pytest.approx(BEGAN, abs=300) for name in names},
        ("slow-other_model", "SlowCard", 0, None): pytest.approx(BEGAN, abs=300),
        ("long", "Stalled", None, None): LONG_AGO,
        ("long", "Throttled", 1, "Temperature"): LONG_AGO - 300,
    }
    figures = {
        one.workload.name: {sign.sign: (round(sign.value, 2), sign.compared_with) for sign in one.evidence}
        for one in found
    }
    for name in names:
        tensor = {"tensor_activity": (0, 0.4)} if "dcgm" in name else {}
        assert figures[f"hung-{name}"] == {
            "load": (1, None),
            "power": (140, 650),
            "memory_activity": (0, 0.5),
            **tensor,
        }
        assert figures[f"slow-{name}"] == {"clock": (900, 1900), "power": (350, 650)}


def test_the_low_clocks_of_one_model_do_not_hide_those_of_another(store, monkeypatch):
    monkeypatch.setattr("gputracker.telemetry.suspicions._MOST_LOW_CLOCKS", 1)
    found = ask(store, lambda client: read_suspicions(client, fleet(["slow-other_model"]), NOW))
    assert [one.kind for one in found] == ["SlowCard"]


def test_a_spell_keeps_its_start_and_is_not_reported_early(store, found):
    earlier = summary(suspicions(store, NOW - 7 * MINUTE))
    assert earlier == summary(found) | {("hung-stopped", "Stalled", None, None): BEGAN}
    assert {one.workload.name for one in suspicions(store, BEGAN + 10 * MINUTE)} == {"long"}


def test_the_queries_take_a_selector_and_do_not_grow_with_the_fleet(store, found):
    proxy, asked = Proxy(store.url, None), []
    proxy.fault = lambda request: asked.append(request.path)

    async def read(cluster, ledger):
        asked.clear()
        async with Prometheus(PrometheusAccess(proxy.url, selector=f"cluster={cluster}")) as client:
            return await read_suspicions(client, ledger, NOW), len(asked)

    names = ("hung-agent", "hot-new_dcgm", "slow-amd")
    healthy = [one for n in range(200) for one in (gpu_node(f"n{n}"), pod(f"p{n}").on(f"n{n}").gpus(4).started(BEGAN))]
    try:
        small, large = (asyncio.run(read("prod", fleet(names, *more))) for more in ((), healthy))
        assert small == large
        assert small[0] == [one for one in found if one.workload.name in names]
        assert asyncio.run(read("other", fleet()))[0] == []
    finally:
        proxy.stop()
    with pytest.raises(PrometheusError, match="cannot be reached"):
        suspicions(proxy)


def test_throttling_at_the_end_of_one_step_does_not_count_in_the_next(any_store):
    labels = dcgm_card("a", 0) | {"__name__": "DCGM_FI_DEV_CLOCKS_EVENT_REASONS"}
    any_store.backfill([(labels, [(at, 0x40 * (at <= BEGAN)) for at in range(BEGAN - 600, BEGAN + 601, 15)])])
    query = for_all(work_queries.EXPORTERS[1].figure("Temperature", 300))
    ((_, points),) = ask(any_store, lambda client: client.over(query, BEGAN, BEGAN + 300, 300))
    assert points == {BEGAN: 1, BEGAN + 300: 0}
