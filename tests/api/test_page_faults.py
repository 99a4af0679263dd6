"""The web page in real Chromium, while a node fails, recovers and is deleted."""

import re
import time

from playwright.sync_api import expect

from gputracker.ledger.phrases import timestamp
from hack.builders import gpu_node
from tests.api.browsing import cells, download, go, tile
from tests.faults.machine import sentinel

ADDRESSES = ("0000:17:00", "0000:2a:00", "0000:3d:00")


def set_status(cluster, body):
    cluster.patch("Node", f"{body['metadata']['name']}/status", {"status": body["status"]})


def test_a_nodes_page_keeps_its_faults_and_its_sheet_after_the_node_is_deleted(plane, cluster, serve, page, tmp_path):
    cluster.create(gpu_node("a"))
    api = serve(f"--history=sqlite:///{tmp_path}/history.db")
    page.goto(f"{api.base_url}#token={plane.token}&view=faults")
    expect(page.locator("#broken")).to_contain_text("No node of the cluster has such a fault")
    for count, address in enumerate(ADDRESSES, 1):
        set_status(cluster, sentinel(f"ErrorCode:79 PCI:{address} x", kind="SysLogsXIDError", body=gpu_node("a")))
        expect(cells(page, "broken", "State")).to_have_text(["Unhealthy", *["Ended"] * (count - 1)])
        set_status(cluster, sentinel(kind="SysLogsXIDError", body=gpu_node("a")))
        expect(cells(page, "broken", "State")).to_have_text(["Ended"] * count)
    # The history is otherwise asked for only once a minute.
    expect(cells(page, "all", "State")).to_have_text(["Ended"] * 3, timeout=30_000)

    go(page, "view=node&node=a")
    expect(tile(page, "Free")).to_have_text("4")
    cluster.delete("Node", "a")
    for _ in range(2):
        expect(page.locator("#detail")).to_contain_text("The cluster has no node with cards of this name now")
        expect(page.locator("#detail")).to_contain_text("a keeps failing: it has had at least 3 outages")
        expect(page.locator("#detail")).not_to_contain_text(re.compile("Running|Free"))
        expect(cells(page, "faults", "What")).to_have_count(3)
        page.reload()
    name, sheet = download(page, page.get_by_role("button", name="Save"))
    assert (name, re.findall(r"PCI address +(\S+)", sheet)) == ("gputracker-vendor-sheet-a.txt", list(ADDRESSES))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == sheet


def test_a_node_that_offers_no_cards_says_why_and_a_fault_is_listed_where_it_is_counted(plane, cluster, serve, page):
    began = time.time() - 3 * 86400
    failed = sentinel("GPU:1 x", body=gpu_node("b"), since=timestamp(began))
    plane.store_nodes([gpu_node("dark", 2).failing(2), failed], created=began - 86400)
    page.goto(f"{serve().base_url}#token={plane.token}")
    reason = "Its device plugin is not running, or all of them are unhealthy."
    expect(page.locator("#problems")).to_contain_text(reason)
    go(page, "view=node&node=dark")
    expect(page.locator("#detail")).to_contain_text(reason)

    go(page, f"view=faults&period={timestamp(began)[:10]}")
    expect(tile(page, "Outages").first).to_have_text("1")
    expect(cells(page, "all", "Node")).to_have_text(["b"])
    expect(cells(page, "offenders", "Causes")).to_have_text(["1 NVSentinela fatal health event"])
