"""The web page in real Chromium, with no Prometheus."""

import re

from playwright.sync_api import expect

from hack.builders import access, custom, gpu_node, node, pod
from hack.cluster import in_parallel
from tests.api.browsing import cells, go, open_view, tile, total

MARKUP = "<img src=x onerror=alert(1)>"


def cards_drawn_apart(page, node_tile):
    """Returns how many separate stripes each row of a tile has in a screenshot."""
    count_stripes = """async bytes => {
        const picture = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
        const canvas = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
        canvas.drawImage(picture, 0, 0);
        const { data } = canvas.getImageData(0, picture.height >> 1, picture.width, 1);
        const isCard = x => x >= 0 && data[4 * x + 1] > data[4 * x] + 20;
        return Array.from({length: picture.width}, (_, x) => isCard(x) && !isCard(x - 1)).filter(Boolean).length;
    }"""
    return [page.evaluate(count_stripes, list(row.screenshot())) for row in node_tile.locator("i").all()]


def test_sign_in_keyboard_refresh_theme_and_markup(plane, cluster, serve, page):
    register = f'[{{"id": "GPU-0", "count": 10, "devmem": 1000, "type": "{MARKUP}", "health": true}}]'
    cluster.add(
        gpu_node("a").failing(1),
        gpu_node("b", 1).offers("nvidia.com/gpu", 10).annotated("hami.io/node-nvidia-register", register),
        pod("holder").on("b").gpus(1).of("Job", MARKUP),
        *access("idle", []),
    )
    page.goto(str(serve().base_url))
    for token, said in (
        ("wrong", "may have expired"),
        ("äö", "That is not a token"),
        (cluster.token_of("idle"), "may not list nodes, nor pods"),
    ):
        page.get_by_label("Your Kubernetes token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(said)
        expect(page.locator("main")).to_be_hidden()
    page.get_by_label("Your Kubernetes token").fill(f" {plane.token} ")
    page.keyboard.press("Enter")
    expect(page.locator("#map button").first).to_have_accessible_name("a, T4, Degraded: 3 free, 1 unhealthy")
    expect(page.locator("#map small").nth(1)).to_contain_text(MARKUP)

    page.keyboard.press("/")
    expect(page.get_by_label("Search")).to_be_focused()
    page.get_by_label("Whether a node is safe to drain").focus()
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    cluster.create(gpu_node("aa"))
    expect(page.locator("#map button")).to_have_count(3)
    expect(page.locator("#map button").nth(2)).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("link", name="default/holder").click()
    expect(page.locator("#running td").nth(1)).to_have_text(f"Job/{MARKUP}")
    expect(page.locator("#past")).to_contain_text("The operator keeps no history")
    assert page.locator("img").count() == 0

    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_closed_untracked_and_uncounted_nodes_are_explained(plane, cluster, serve, page):
    long = "gke-training-cluster-europe-west4-a100-pool-0123abcd-"
    cluster.add(
        gpu_node("closed", 2).cordoned(),
        gpu_node("silent", 4).not_ready(),
        gpu_node(f"{long}x1", 8),
        gpu_node(f"{long}x2", 1).unlabelled(),
        custom("GPUTracker", "eights", nodeSelector={"matchLabels": {"nvidia.com/gpu.count": "8"}}),
        *(node(name).offers("google.com/tpu", 4).labels({"node-type": "gpu-node"}) for name in ("tpu-a", "tpu-b")),
    )
    page.goto(f"{serve().base_url}#token={plane.token}")
    for word, figure in (("Free", "9"), ("Cordoned", "2"), ("Not Ready", "4")):
        expect(tile(page, word)).to_have_text(figure)
    tiles = page.locator("#map button")
    expect(tiles.first).to_have_accessible_name("silent, T4, NotReady: 4 not Ready")
    expect(tiles.nth(2)).to_have_accessible_name("tpu-b, unknown model, NotCounted: not counted")
    expect(tiles.nth(3)).to_have_accessible_name("closed, T4, Cordoned: 2 cordoned")
    assert tiles.nth(4).locator("b").evaluate("name => name.scrollWidth <= name.clientWidth")
    expect(page.locator("#pools")).to_contain_text(f"larger than the pools' by 1 card on {long}x2")
    expect(page.locator("#problems")).to_contain_text("resources: [{resource: google.com/tpu, unitsPerCard: 1}]")
    second = page.locator("#problems").get_by_role("link", name="tpu-b")
    expect(second).to_be_hidden()
    page.locator("#problems").get_by_text("and 1 more").click()
    cluster.create(gpu_node("later", 1))
    expect(tile(page, "Free")).to_have_text("10")
    expect(second).to_be_visible()
    page.get_by_role("link", name="eights").click()
    expect(tiles).to_have_count(1)


def test_tables_sort_and_page_in_links_and_a_new_job_is_not_lost(plane, cluster, serve, page):
    cluster.create(gpu_node("a", 1))
    in_parallel(cluster.create, (pod(f"job-{number}").gpus(number) for number in range(2, 62)))
    page.goto(f"{serve().base_url}#token={plane.token}&view=jobs")
    first = page.locator("#pending td").nth(1)
    expect(page.locator("#pending .pager")).to_contain_text("1 to 25 of 60")
    page.wait_for_timeout(1000)
    cluster.create(pod("newest").gpus(99))
    expect(first).to_have_text("Pod/newest")
    page.locator("#pending").get_by_role("link", name="Job", exact=True).click()
    expect(first).to_have_text("Pod/job-2")
    page.get_by_role("link", name="Next").click()
    expect(first).to_have_text("Pod/job-27")
    expect(page.locator("#pending thead")).to_be_in_viewport()
    expect(page.locator("#pending-table")).to_be_focused()
    expect(total(page, "pending", "Cards")).to_have_text(f"{sum(range(2, 62)) + 99:,}")
    page.reload()
    expect(first).to_have_text("Pod/job-27")
    page.get_by_label("Search").fill(" JOB-6  toolarge")
    expect(page.locator("#pending tbody tr")).to_have_count(3)
    page.reload()
    expect(page.locator("#matches")).to_contain_text("3 waiting jobs")

    go(page, "view=jobs")
    job = page.locator("#pending tbody tr").last.get_by_role("link").last
    job.scroll_into_view_if_needed()
    scrolled, name = page.evaluate("scrollY"), job.inner_text()
    job.click()
    expect(page.locator("#pending tbody tr")).to_have_count(1)
    open_view(page, "Teams")
    page.go_back()
    page.go_back()
    expect(page.get_by_role("link", name=name, exact=True)).to_be_focused()
    page.wait_for_function("top => scrollY === top", arg=scrolled)
    assert scrolled > 0


def test_what_is_no_answer_of_the_operators_is_not_shown_raw(plane, cluster, serve, page):
    cluster.create(gpu_node("a"))
    page.route("**/api/v1/fleet", lambda route: route.fulfill(status=502, body="<html>Bad Gateway</html>"))
    page.goto(f"{serve().base_url}#token={plane.token}")
    expect(page.locator("#view")).to_have_text(
        "Something between you and the operator answered in its place (HTTP 502)."
    )
    page.unroute("**/api/v1/fleet")
    expect(page.locator("#map button")).to_have_count(1)


def test_5000_nodes(plane, cluster, serve, page):
    nodes = (gpu_node(f"node-{number:04}", 8).unlabelled() for number in range(5000))
    plane.store_nodes(body.failing(1) if body["metadata"]["name"] == "node-3210" else body for body in nodes)
    page.goto(f"{serve().base_url}#token={plane.token}")
    expect(page.locator("#map button")).to_have_count(5000)
    assert plane.token not in page.url
    expect(cells(page, "problems", "Nodes")).to_be_in_viewport()
    expect(cells(page, "problems", "Nodes")).to_have_text(["node-3210"])
    expect(page.locator("#map button").first).to_have_accessible_name(re.compile("^node-3210"))
    assert cards_drawn_apart(page, page.locator("#map button").nth(7)) == [8]
    tile(page, "Unhealthy").get_by_role("link").click()
    expect(cells(page, "nodes", "Node")).to_have_text(["node-3210"])
    expect(tile(page, "Cards")).to_have_text(["40,000", "8 on the matching nodes"])
    page.get_by_label("Search").fill("node-4999")
    expect(page.locator("#map button b")).to_have_text(["node-4999"])
    page.locator("#map button").click()
    expect(page.locator("#detail h2")).to_have_text("node-4999")


def test_a_job_link_keeps_its_namespace_and_any_name_can_be_searched_for(plane, cluster, serve, page):
    name, person = "gke-training-cluster-europe-west4-pool-0123abcd", 'Ann "Q" O\'Neil'
    cluster.add(
        gpu_node(name, 24),
        pod("train-1", "team-a").on(name).gpus(1).of("Job", "train").annotated("gputracker.dev/user", person),
        pod("train-1", "team-b").on(name).gpus(2).of("Job", "train"),
    )
    page.goto(f"{serve().base_url}#token={plane.token}")
    expect(tile(page, "Free")).to_have_text("21")
    assert cards_drawn_apart(page, page.locator("#map button")) == [16, 8]
    page.locator("#map button").click()
    page.get_by_role("link", name="team-b/train-1").first.click()
    expect(cells(page, "running", "Namespace")).to_have_text(["team-b"])
    page.reload()
    expect(page.get_by_label("Namespace", exact=True)).to_have_value("team-b")

    go(page, "view=teams&namespace=team-a")
    expect(cells(page, "teams", "Namespace")).to_have_text(["team-a"])
    page.get_by_label("Namespace", exact=True).select_option("all namespaces")
    expect(cells(page, "teams", "Namespace")).to_have_text(["team-b", "team-a"])
    page.locator("#people").get_by_role("link", name=person).click()
    expect(cells(page, "running", "Person")).to_have_text([person])
    go(page, "view=jobs&q=o\u2019neil")
    expect(cells(page, "running", "Person")).to_have_text([person])

    page.set_viewport_size({"width": 390, "height": 600})
    link = page.locator("#running").get_by_role("link", name=name)
    assert link.evaluate("link => link.getClientRects().length") == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_an_address_that_cannot_be_followed_says_so(plane, cluster, serve, page):
    page.goto(f"{serve().base_url}#token={plane.token}")
    expect(page.locator("#nodes")).to_be_visible()
    for address, said in (
        ("view=cost&timezone=Mars/Olympus", 'The time zone "Mars/Olympus" is not known'),
        ("view=cost&from=01/02/2026", '"01/02/2026" in the address is no date'),
        ("view=cost&to=2026-02-30", '"2026-02-30" in the address is no date'),
        ("view=cost&start=2026-01-01", "does not know start in its address"),
        ("view=cost&by=colour", "by: must be namespace, job"),
        ("view=costs", 'There is no view named "costs"'),
        ("view=faults&period=2020-01", "It is unknown whether this period had faults"),
    ):
        go(page, address)
        expect(page.locator("#view")).to_contain_text(said)
        assert page.locator(".tiles").count() == 0
