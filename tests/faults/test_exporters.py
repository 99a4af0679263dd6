"""What the exporters' series come to, on real stores."""

import asyncio
import time

from gputracker.ledger.records import Node
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.current import current_readings
from gputracker.telemetry.prometheus import Prometheus
from hack.exporter import dcgm_card

BLANK = 2**63 - 16
NODES = {name: Node(name) for name in ("a", *(f"worker-{at}.example.com" for at in range(500)))}


def read(store, series, **more):
    """Each series has a sample for each minute up to 40 s ago."""
    now = int(time.time())
    store.backfill(
        ({"__name__": name} | labels, [(now - 40 - 60 * ago, value) for ago, value in enumerate(values[::-1])][::-1])
        for name, labels, values in series
    )

    async def asked():
        async with Prometheus(PrometheusAccess(store.url)) as client:
            return await current_readings(client, NODES, now, **more)

    return now - 40, asyncio.run(asked())["a"].cards


def dcgm(index, field, values, **labels):
    card = dcgm_card("a", index, pci_bus_id=f"00000000:1{index}:00.0")
    return [(field, card | labels, values), ("DCGM_FI_DEV_GPU_TEMP", card, [50] * len(values))]


def test_xids_that_the_gauge_has_shown_however_briefly(any_store):
    histories = [[0, 79, 45, 45], [13, 31, 43, 45], [0, 0, 119, 154], [BLANK, 0, 68, 0], [0, 0, 0, 171]]
    series = [one for at, values in enumerate(histories) for one in dcgm(at, "DCGM_FI_DEV_XID_ERRORS", values)]
    series += dcgm(5, "DCGM_EXP_XID_ERRORS_COUNT", [0, 0, 1, 1], xid="48")
    series += dcgm(6, "DCGM_EXP_XID_ERRORS_COUNT", [0, 0, 60, 60], xid="31")
    series += dcgm(7, "DCGM_FI_DEV_XID_ERRORS", [79], UUID="GPU-taken-out")
    series += dcgm(8, "DCGM_FI_DEV_XID_ERRORS", [79], err_code="79", err_msg="GPU has fallen off the bus")[:1]
    last, cards = read(any_store, series)
    assert {at: card.signals for at, card in cards.items() if card.signs} == {
        0: ("Xid79",),
        2: ("Xid119", "Xid154"),
        4: ("Xid171",),
        5: ("Xid48",),
        8: ("Xid79",),
    }
    assert (cards[0].signs[0][1:], cards[5].signs[0][1:]) == ((last - 120, last - 120), (last - 60, last))
    assert (cards[0].seen_at, cards[0].pci_address) == (last, "00000000:10:00.0")
    assert (cards[8].seen_at, cards[8].uuid) == (0, "GPU-a-8"), "a card that has only an Xid has no clean reading"


def test_many_cards_with_an_xid_make_no_query_too_long(any_store):
    series = [one for at in range(250) for one in dcgm(at, "DCGM_FI_DEV_XID_ERRORS", [94], UUID=f"GPU-{at:070}")[:1]]
    assert [card.signals for card in read(any_store, series)[1].values()] == [("Xid94",)] * 250


def test_verdicts_and_their_denials(any_store):
    def agent(index, name, value, **labels):
        return f"gputracker_card_{name}", {"node": "a", "index": str(index)} | labels, [value]

    series = [
        *dcgm(0, "DCGM_FI_DEV_ROW_REMAP_FAILURE", [1]),
        *dcgm(1, "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", [2, 0]),
        *dcgm(2, "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", [BLANK]),
        *dcgm(3, "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", [1]),
        agent(4, "fault", 1, reason="lost"),
        agent(5, "row_remap_pending", 1),
        agent(5, "memory_total_bytes", 2**34),
        agent(5, "info", 1, serial="1325", uuid="GPU-a-5"),
    ]
    faulty = {"UncorrectedECC": NODES, "CardLost": ["a"], "ResetRequired": ["a", "gone"], "Xid79": ["a"]}
    _, cards = read(any_store, series, faulty=faulty)
    assert {at: (card.signals, sorted(card.denied)) for at, card in cards.items()} == {
        0: (("RowRemapFailure",), []),
        1: ((), ["UncorrectedECC"]),
        2: ((), []),
        3: (("UncorrectedECC",), []),
        4: (("CardLost",), []),
        5: (("RemapPending",), ["CardLost", "ResetRequired"]),
    }
    assert cards[5].serial == "1325"
