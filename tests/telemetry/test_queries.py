"""The queries, on real Prometheus."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from gputracker.ledger.records import Node
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.current import current_readings
from gputracker.telemetry.nodes import for_namespace
from gputracker.telemetry.prometheus import Prometheus, PrometheusError
from hack.exporter import dcgm_card, dcgm_samples
from hack.proxy import Proxy

NODES = {"a": Node("a"), "b": Node("b", ip="192.0.2.2")}
MIB = 2**20


def readings(url, nodes=NODES, **files):
    async def read():
        async with Prometheus(PrometheusAccess(url, **files)) as client:
            return await current_readings(client, nodes, time.time())

    return asyncio.run(read())


# VictoriaMetrics keeps the last half minute from queries.
def store(prometheus, samples, age=40):
    prometheus.backfill(({"__name__": name} | labels, [(time.time() - age, value)]) for name, labels, value in samples)


def test_dcgms_units_blanks_mig_rows_and_labels(any_store):
    scraped_pod = {"namespace": "gpu-operator", "pod": "exporter", "exported_namespace": "team", "exported_pod": "job"}
    by_address = dcgm_card("a-pod-name", 0, instance="192.0.2.2:9400", namespace="team", pod="other")
    store(any_store, dcgm_samples(dcgm_card("a", 3), GPU_TEMP=50), age=200)
    store(
        any_store,
        [
            *dcgm_samples(
                dcgm_card("a", 0, **scraped_pod), GPU_UTIL=40, FB_USED=1024, FB_FREE=3072, GPU_TEMP=2**63 - 16
            ),
            *dcgm_samples(
                dcgm_card("a", 1, GPU_I_ID="1", GPU_I_PROFILE="3g.40gb"), FB_USED=10, PROF_GR_ENGINE_ACTIVE=0.7
            ),
            *dcgm_samples(
                dcgm_card("a", 1, GPU_I_ID="2", GPU_I_PROFILE="4g.40gb"), FB_USED=20, PROF_GR_ENGINE_ACTIVE=0
            ),
            *dcgm_samples(dcgm_card("a", 2), GPU_TEMP=95, XID_ERRORS=79),
            *dcgm_samples(by_address, GPU_TEMP=30, XID_ERRORS=13),
        ],
    )
    found = readings(any_store.url)
    whole, mig, lost = (found["a"].cards[index] for index in range(3))
    assert (whole.utilization, whole.vram_used_bytes, whole.vram_used_ratio) == (0.4, 1024 * MIB, 0.25)
    assert (whole.temperature_celsius, whole.holders, whole.uuid) == (None, (("team", "job"),), "GPU-a-0")
    assert (mig.vram_used_bytes, mig.utilization) == (30 * MIB, pytest.approx(0.3))
    assert (lost.overheated, lost.signals) == (True, ("Xid79",))
    assert 3 not in found["a"].cards, "a stale reading is dropped"
    assert (found["b"].cards[0].holders, found["b"].cards[0].signals) == ((("team", "other"),), ())


@pytest.fixture
def between(prometheus):
    proxy = Proxy(prometheus.url, None)
    yield proxy
    proxy.stop()


def test_the_number_of_queries_does_not_grow_with_the_fleet_and_each_has_the_token(prometheus, between, tmp_path):
    (tmp_path / "token").write_text("secret\r\n")
    fleet = {f"n{number}": Node(f"n{number}") for number in range(200)}
    store(prometheus, [one for name in fleet for one in dcgm_samples(dcgm_card(name, 0), GPU_TEMP=40)])
    asked = []
    between.fault = lambda request: asked.append(request.headers["Authorization"])
    assert readings(between.url, token_file=tmp_path / "token") == {}
    few = len(asked)
    assert len(readings(between.url, fleet, token_file=tmp_path / "token")) == 200
    assert asked == ["Bearer secret"] * 2 * few


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}, "only in part"),
        ({"status": "error", "error": "too many samples"}, "too many samples"),
        ("<html>", "no query result"),
    ],
)
def test_a_spoilt_answer_is_no_reading(between, body, cause):
    between.fault = lambda request: web.Response(text=json.dumps(body))
    with pytest.raises(PrometheusError, match=cause):
        readings(between.url)


def test_text_stays_text_in_a_query(prometheus):
    odd = 'a"} or up{x="\\'
    store(prometheus, [("used", {"namespace": name}, value) for name, value in ((odd, 1), ("a", 2))])
    assert [one["value"][1] for one in prometheus.query(for_namespace("used{$M}", odd))] == ["1"]


def test_a_private_authority_is_trusted_only_when_its_file_is_given(plane):
    """The API server is no Prometheus, but it has such a certificate, and its refusal shows that it was reached."""
    with pytest.raises(PrometheusError, match="its certificate is not trusted"):
        readings(plane.url)
    with pytest.raises(PrometheusError, match="answered"):
        readings(plane.url, ca_file=plane.ca_file)
