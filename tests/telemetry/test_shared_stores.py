"""A store that has more than one cluster, or each series twice, and wants more than a token."""

import asyncio
import base64
import re
import time

import pytest

from gputracker.ledger.errors import UserError
from gputracker.ledger.faults.signals import SIGNALS
from gputracker.telemetry import host_queries
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.clusters import SeveralClustersError
from gputracker.telemetry.current import current_readings
from gputracker.telemetry.dcgm_names import DRIVER_LABELS, SERIAL_LABELS
from gputracker.telemetry.nodes import for_all
from gputracker.telemetry.prometheus import Prometheus
from gputracker.telemetry.promql import narrowed, read_matchers
from gputracker.telemetry.recent_use import read_recent_use
from gputracker.telemetry.series import SECTIONS, QueryRange, read_series
from hack.builders import gpu_node
from hack.exporter import dcgm_card, dcgm_samples
from hack.proxy import Proxy
from tests.ledgers import ledger_of
from tests.telemetry.test_queries import MIB, readings, store


@pytest.mark.parametrize("label", ["cluster", "site"])
def test_a_namesake_in_another_cluster_is_never_taken_for_our_node(any_store, label):
    ours = dcgm_samples(dcgm_card("a", 0, **{label: "ours"}), FB_TOTAL=15360, GPU_TEMP=40)
    theirs = dcgm_samples(
        dcgm_card("a", 0, UUID="GPU-x", **{label: "theirs"}), FB_TOTAL=81920, GPU_TEMP=9, XID_ERRORS=79
    )
    store(any_store, ours + theirs)
    with pytest.raises(SeveralClustersError, match="--prometheus-selector"):
        readings(any_store.url)
    card = readings(any_store.url, selector=f'{label}="ours"')["a"].cards[0]
    assert (card.signals, card.vram_bytes) == ((), 15360 * MIB)


def test_one_cluster_may_label_only_some_of_its_series(prometheus):
    store(
        prometheus, [*dcgm_samples(dcgm_card("a", 0, cluster="ours"), GPU_TEMP=40), ("gputracker_ledger_nodes", {}, 1)]
    )
    assert readings(prometheus.url)["a"].cards[0].temperature_celsius == 40


@pytest.mark.parametrize("ours", [{}, {"cluster_name": "prod"}])
def test_the_name_that_amds_sample_config_sets_is_no_second_cluster(prometheus, ours):
    sample = {"hostname": "a", "gpu_id": "0", "cluster_name": "amdgpu-k8s-metrics-exporter"}
    plain = {"hostname": "b", "gpu_id": "0"} | ours
    activity = "amd_gpu_gfx_activity"
    store(prometheus, [(activity, sample, 50), (activity, plain, 20), ("gputracker_ledger_nodes", ours, 2)])
    assert {name: one.cards[0].utilization for name, one in readings(prometheus.url).items()} == {"a": 0.5, "b": 0.2}


def test_the_selector_reaches_every_series_of_every_query(prometheus):
    ledger, now, asked = ledger_of(gpu_node("a")), time.time(), []

    class Spy(Prometheus):
        async def _ask(self, endpoint, form, **more):
            asked.append(form["query"])
            return await super()._ask(endpoint, form, **more)

    async def ask():
        async with Spy(PrometheusAccess(prometheus.url, selector="site=x")) as client:
            await read_recent_use(client, ledger, now)
            await current_readings(client, ledger.nodes, now, faulty={one.code: ["a"] for one in SIGNALS})
            await read_series(
                client, ledger.nodes, SECTIONS, QueryRange(now, now, 15), (ledger.nodes["a"], [("n", "p")])
            )

    asyncio.run(ask())
    queries = [*asked, *map(for_all, host_queries.cluster_usage_queries("5m").values())]
    for query in queries:
        text = narrowed(query, 'site="x"')
        prometheus.query(text)
        bare = re.sub(r'"(?:[^"\\]|\\.)*"', '""', text)
        names = set(re.findall(r"\b(?:gputracker|DCGM|node|container|kubelet|amd|gpu)_\w+(?![\w{])", bare))
        assert names <= {"gpu_id", "gpu_compute_partition_type", *DRIVER_LABELS, *SERIAL_LABELS}, "only labels are bare"
        assert bare.count("{") == bare.count('{site=""') > 0


@pytest.mark.parametrize("typed", ['cluster="a b"', " { cluster = 'a b' , } \r\n", 'cluster=="a b"'])
def test_a_selector_as_it_is_typed(typed):
    assert read_matchers(typed) == 'cluster="a b"'


@pytest.mark.parametrize("typed", ["k8s.cluster.name=prod", '{"k8s.cluster.name"="prod"}'])
def test_a_label_name_with_dots_is_quoted_as_prometheus_3_wants_it(typed):
    assert narrowed("up{a='b'}", read_matchers(typed)) == """up{"k8s.cluster.name"="prod",a='b'}"""


@pytest.mark.parametrize(
    "typed", ["prod", '"__name__"="up"', 'a="b"} or up{c="d"', '__name__="up"', 'a="b" c="d"', "a=b," * 1000]
)
def test_what_is_no_selector(typed):
    with pytest.raises(UserError, match="label matchers"):
        read_matchers(typed)


def test_headers_basic_auth_and_the_query_of_the_url_reach_the_store(prometheus, cli, tmp_path):
    (tmp_path / "login").write_text("\ufeffkim:pa:ss\r\n")
    (tmp_path / "secret").mkdir()
    for name, text in (("username", "kim"), ("password", "pa:ss")):
        (tmp_path / "secret" / name).write_text(text)
    proxy, seen = Proxy(prometheus.url, None), set()
    proxy.fault = lambda request: seen.add(
        (request.path, request.query_string, request.headers["X-Scope-OrgID"], request.headers["Authorization"])
    )
    url = f"--prometheus-url={proxy.url}/?dedup=true"
    try:
        for header, login in (("x-scope-orgid: a|b", "login"), ("X-Scope-OrgID=a|b", "secret")):
            flags = f"--prometheus-header={header}", f"--prometheus-basic-auth-file={tmp_path / login}"
            assert cli("report", "--period=1h", url, *flags).returncode == 0
    finally:
        proxy.stop()
    assert seen == {("/api/v1/query", "dedup=true", "a|b", f"Basic {base64.b64encode(b'kim:pa:ss').decode()}")}
    assert "one login" in cli("jobs", url, flags[1], f"--prometheus-token-file={tmp_path / 'login'}").err
    assert "--prometheus-header must" in cli("jobs", url, "--prometheus-header=a: b\nc: d").err


def test_usage_is_the_same_under_a_pair(any_store):
    now, host = int(time.time()) - 60, {"instance": "a:9100"}
    rates = [
        ("node_cpu_seconds_total", {"cpu": "0", "mode": "user"}, 0.5),
        ("node_cpu_seconds_total", {"cpu": "1", "mode": "user"}, 0.25),
        ("node_cpu_seconds_total", {"cpu": "0", "mode": "idle"}, 0.5),
        ("node_cpu_seconds_total", {"cpu": "1", "mode": "idle"}, 0.75),
        ("node_network_receive_bytes_total", {"device": "eth0"}, 100),
    ]
    levels = [
        ("node_memory_MemTotal_bytes", {}, 10),
        ("node_memory_MemAvailable_bytes", {}, 3),
        ("node_network_speed_bytes", {"device": "eth0"}, 1000),
    ]
    any_store.backfill(
        (
            {"__name__": name, "replica": replica} | host | labels,
            [(now - ago, value * (10**4 - ago) ** power) for ago in range(900, -1, -15)],
        )
        for power, series in enumerate((levels, rates))
        for name, labels, value in series
        for replica in "ab"
    )
    queries = host_queries.cluster_usage_queries("5m") | host_queries.host_queries()["cpu"]

    async def values(*names):
        async with Prometheus(PrometheusAccess(any_store.url)) as client:
            return [(await client.instant(for_all(queries[name]), now))[0][1] for name in names]

    found = asyncio.run(values("cpu", "memory", "ingress", "network_capacity", "core_count", "usage_percent"))
    assert found == pytest.approx([0.75, 7, 100, 1000, 2, 37.5])
