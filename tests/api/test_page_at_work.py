"""The web page in real browsers, on the demo: as an admin, a researcher, a lead and finance would use it."""

import csv
import io
import os
import re
import signal
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from playwright.sync_api import expect
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from hack import REPOSITORY
from hack.processes import Process, wait_for
from tests.api.browsing import cells, download, download_csv, go, open_view, sort_by, tile, total
from tests.api.firefox import firefox

VIEWS = (
    *("fleet", "fleet&by=rack&drains=yes", "jobs", "jobs&q=pretrain&by=pod", "fit&gpus=2", "idle", "teams", "cost"),
    *("budgets", "demand", "faults", "advice", "node&node=h100-2"),
)
RESEARCHERS_VIEWS = ["Fleet", "Jobs", "Will it fit", "Idle", "Teams", "Cost", "Budgets", "Advice"]
MANIFEST = """apiVersion: batch/v1
kind: Job
metadata: {name: trial}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trial, resources: {limits: {nvidia.com/gpu: %d}}}]
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    command = [sys.executable, "-m", "hack.demo"]
    process = Process(
        command, tmp_path_factory.mktemp("demo") / "log", {"PYTHONPATH": f"{REPOSITORY}:{REPOSITORY}/operator"}
    )
    try:
        wait_for(lambda: "Ctrl-C" in process.output() or not process.running, "the demo", 200)
        process.admin, process.researcher, process.finance = re.findall(r"http://\S+#token=\S+", process.output())
        process.kubeconfig = re.search(r"export KUBECONFIG=(\S+)", process.output())[1]
        yield process
    finally:
        process.stop(signal.SIGTERM)


@pytest.fixture
def pause(demo):
    paused = []

    def pause_one(word):
        (process,) = (one for one in psutil.Process(demo.pid).children() if word in (one.name(), *one.cmdline()))
        paused.append(process.pid)
        os.kill(process.pid, signal.SIGSTOP)
        return lambda: os.kill(process.pid, signal.SIGCONT)

    yield pause_one
    for pid in paused:
        os.kill(pid, signal.SIGCONT)


def test_a_node_shows_its_failed_card_who_is_affected_and_charts(demo, page):
    page.goto(demo.admin)
    page.locator("#map").get_by_role("button", name="h100-2").click()
    page.reload()
    rows = page.locator("#detail table").last.locator("tbody tr")
    expect(rows).to_have_count(8)
    expect(rows.first).to_contain_text(re.compile(r"allocated.*research/pretrain-\S+ \(user-a\).*\d+%.*GiB"))
    expect(rows.last).to_contain_text("unhealthy a guessLostUnits: the node offers fewer cards than it has")
    expect(cells(page, "faults", "Jobs hit")).to_have_text(["research/Deployment/pretrain a guess", "none", "none"])
    expect(page.locator("#detail")).to_contain_text("h100-2 keeps failing")
    expect(page.locator("#faults pre")).to_contain_text(re.compile(r"CARD 7.*PCI address +00000000:DB:00.0", re.S))
    load = page.locator("figure").first
    expect(load.locator(".legend li").first).to_have_text("card 0")
    expect(load.locator("svg .value")).to_have_text(["0", "50", "100"])
    load.hover()
    expect(load.locator(".readout")).to_contain_text(re.compile(r"card 0: \d+ %"))


def test_one_search_finds_a_teams_cards_in_every_view(demo, page):
    page.goto(demo.admin)
    page.get_by_label("Search").fill("Research")
    expect(page.locator("#matches")).to_contain_text(re.compile(r"5 running jobs with 21 cards, at \d+% load"))
    expect(page.locator("#map button")).to_have_count(5)
    expect(tile(page, "Cards")).to_have_text(["43", "32 on the matching nodes"])
    for view in ("Teams", "Cost"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(f"#{view.lower()} table").first.locator("tbody td:first-child")).to_have_text(["research"])
    page.get_by_role("combobox", name=re.compile("^By")).select_option("user")
    page.get_by_label("Search").fill("user:user-a")
    page.reload()
    expect(page.locator("#cost-table tbody td")).to_contain_text(["user-a", "2,016", "8,064.00"])


def test_a_researcher_sees_the_own_namespace_alone(demo, page):
    page.goto(demo.researcher)
    expect(page.locator("nav a")).to_have_text(RESEARCHERS_VIEWS)
    expect(page.locator("#pending")).to_contain_text("so waiting will not help")
    expect(page.locator("#running tbody tr")).to_have_count(5)
    expect(page.locator("#past")).to_contain_text("OOMKilled")
    open_view(page, "Fleet")
    expect(total(page, "groups", "Cards")).to_have_text("43")
    expect(page.locator("#view")).not_to_contain_text("h100-")
    for view in ("Jobs", "Idle", "Teams", "Cost", "Budgets", "Advice"):
        open_view(page, view)
        expect(page.locator("#view table").first).to_contain_text("research")
        expect(page.locator("#view")).not_to_contain_text(re.compile("Loading|notebooks|serving|may not"))


def test_advice_names_what_to_do_and_keeps_capacity_apart_from_money(demo, page):
    page.goto(f"{demo.admin}&view=advice")
    money, capacity = (page.locator("#advice table").nth(at) for at in (0, 1))
    expect(money.locator("tbody tr")).to_have_text([re.compile(r"l4-\d.*drain it.*1,752\.00\sUSD")])
    expect(capacity).to_contain_text(re.compile(r"research/preprocess-\S+ to cpu-1.*3 cards6,570\.00\sUSD"))
    expect(capacity).to_contain_text("Set its cpu request to 800m.")


BROKEN_NAMES_AND_AMOUNTS = r"""() => {
    const [texts, broken] = [document.createTreeWalker(document.getElementById("view"), NodeFilter.SHOW_TEXT), []];
    for (let text; (text = texts.nextNode()); ) {
        const range = document.createRange();
        range.selectNodeContents(text);
        const isNameOrAmount = /^([\d,.]+\sUSD|(h100|a100|l4|l40s|t4|mi300x)-\w+)$/.test(text.data);
        if (isNameOrAmount && range.getClientRects().length > 1) broken.push(text.data);
    }
    return broken;
}"""


def test_on_a_phone_nothing_is_too_wide_or_too_narrow_and_a_tapped_node_is_in_sight(demo, page):
    page.set_viewport_size({"width": 390, "height": 600})
    page.goto(demo.admin)
    page.locator("#nodes").get_by_role("link", name="t4-sliced").click()
    expect(page.locator("#detail h2")).to_be_in_viewport()
    for view in VIEWS:
        go(page, f"view={view}")
        expect(page.locator("#view table").first).to_be_visible()
        expect(page.locator("#view")).not_to_contain_text(
            re.compile(r"Loading|Still waiting for|You may not|null|undefined|NaN|\$\d")
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 390, view
        widths = page.locator("td.prose:visible").evaluate_all("cells => cells.map(cell => cell.offsetWidth)")
        assert all(width > 300 for width in widths), view
        assert page.evaluate(BROKEN_NAMES_AND_AMOUNTS) == [], view


def test_with_prometheus_paused_another_node_still_opens(demo, page, pause):
    page.goto(f"{demo.admin}&view=node&node=l4-1")
    expect(page.locator("figure").first).to_be_visible()
    resume = pause("prometheus")
    open_view(page, "Faults")
    expect(page.locator("#broken")).to_contain_text("LostUnits")
    page.get_by_role("link", name="Fleet").click()
    page.locator("#map").get_by_role("button", name="h100-1").click()
    expect(page.locator("#detail")).to_contain_text("notebooks/forgotten")
    expect(page.get_by_role("alert")).to_contain_text("Prometheus has not answered")
    expect(page.locator("#readings")).to_contain_text("Still waiting")
    assert page.locator("figure").count() == 0
    resume()
    expect(page.locator("figure").first).to_be_visible()


def test_with_the_operator_paused_a_warning_is_in_sight_wherever_one_has_scrolled(demo, page, pause):
    page.goto(f"{demo.admin}&view=jobs")
    page.locator("#past .pager").scroll_into_view_if_needed()
    resume = pause("run")
    expect(page.get_by_role("alert")).to_contain_text("The operator did not answer within 6 s")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator("h1")).not_to_be_in_viewport()
    resume()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_search_means_the_same_in_every_count(demo, page):
    page.goto(demo.admin)
    page.locator("#pools").get_by_role("link", name="training").click()
    expect(page.locator("#matches")).to_contain_text(re.compile(r"2 running jobs with 13 cards.*3 waiting jobs2 nodes"))
    page.get_by_label("Search").fill("node:h100-2")
    expect(page.locator("#matches")).to_contain_text("1 running job with 6 cards")
    page.get_by_label("Search").fill("mi300x")
    expect(page.locator("#matches")).to_contain_text(re.compile("1 running job with 5 cards0 waiting jobs1 node"))
    page.goto(f"{demo.admin}&view=cost&by=model&q=research")
    expect(page.locator("#cost-table tbody tr").first).to_contain_text(re.compile(r"H100 SXM5.*8,06\d"))


def test_the_demos_commands_go_through_the_operator_and_use_its_readings_and_history(demo, cli, browser):
    for command, shown in (
        ("who", "IDLE"),
        ("report --by user", "user-a"),
        ("faults h100-2", "LostUnits"),
        ("advise", "800m"),
    ):
        done = cli(*command.split(), KUBECONFIG=demo.kubeconfig)
        assert (shown in done.out, done.err) == (True, "Source: the operator in namespace gputracker.\n")
    done = cli(*re.search(r"gputracker (pending --kubeconfig \S+)", demo.output())[1].split())
    assert "waiting will not help" in " ".join(done.out.split())


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days)).date()


def test_finance_takes_away_a_bill_by_team_that_equals_the_commands(demo, page, cli):
    page.goto(demo.finance)
    expect(page.locator("nav a")).to_have_text(["Jobs", "Cost", "Budgets", "Demand"])
    page.get_by_label("Time zone").select_option("America/Los_Angeles")
    page.get_by_label("By", exact=True).select_option("the label team")
    page.get_by_label("Period").select_option("from and to dates\u2026")
    page.get_by_label("First day").fill(str(days_ago(9)))
    page.get_by_label("Last day").fill(str(days_ago(3)))
    expect(page.locator("#cost")).to_contain_text(
        f"From {days_ago(9)} 00:00 to {days_ago(2)} 00:00, America/Los_Angeles"
    )
    assert cells(page, "cost", "Label team").all_inner_texts() == ["language", "science", "serving", "notebooks"]
    expect(tile(page, "GPU-hours allocated").last).to_have_text("for the whole period")

    name, bill = download_csv(page, "cost")
    period = f"--start={days_ago(9)}", f"--end={days_ago(2)}", "--timezone=America/Los_Angeles"
    assert bill == cli("report", "--by=label:team", *period, "-o", "csv", KUBECONFIG=demo.kubeconfig).out
    assert name == f"gputracker-cost-by-label-team-{days_ago(9)}-to-{days_ago(3)}-America-Los_Angeles.csv"
    cost = f"{sum(float(row['cost'] or 0) for row in csv.DictReader(io.StringIO(bill))):,.2f} USD"
    expect(total(page, "cost", "Cost")).to_have_text(cost)

    # The link means the same to a colleague whose browser is in another time zone.
    colleague = page.context.browser.new_page(timezone_id="Asia/Tokyo")
    colleague.goto(f"{page.url}&{demo.finance.partition('#')[2]}")
    expect(total(colleague, "cost", "Cost")).to_have_text(cost)
    go(colleague, "view=cost&period=yesterday")
    expect(colleague.locator("#cost")).to_contain_text("00:00, UTC.")
    colleague.close()


def test_a_total_says_how_much_of_its_period_it_covers(demo, page):
    page.goto(f"{demo.admin}&view=cost&from={days_ago(25)}&to={days_ago(16)}")
    for beside_total in (tile(page, "Cost").last, page.locator("#cost-table tfoot th")):
        expect(beside_total).to_contain_text("for only 87.5% of the period (210 of 240 hours)")
    expect(page.locator("#days rect.gap")).to_have_count(1)
    assert download_csv(page, "cost")[0].endswith("-UTC-incomplete.csv")

    page.get_by_label("Period").select_option("a month\u2026")
    page.get_by_label("Year", exact=True).fill("2019")
    page.keyboard.press("Enter")
    expect(page.locator("#cost")).to_contain_text("From 2019-")
    page.get_by_label("Month", exact=True).select_option("March")
    for view in ("Cost", "Faults", "Demand", "Jobs"):
        open_view(page, view)
        history = page.locator("#past" if view == "Jobs" else f"#{view.lower()}")
        expect(history).to_contain_text("From 2019-03-01 00:00 to 2019-04-01 00:00, UTC.There is no history of this")
        assert history.locator(".tiles, table").count() == 0
    page.get_by_label("Period").select_option("a quarter\u2026")
    expect(page.get_by_label("Quarter", exact=True)).to_be_visible()
    expect(page.locator("#past-table")).to_be_visible()


def test_every_table_can_be_downloaded(demo, page):
    page.goto(demo.admin)
    expect(page.locator("#map")).to_be_visible()
    headers = {}
    for view in VIEWS:
        go(page, f"view={view}")
        assert page.locator("table").count() == page.locator(".table").count()
        for table in page.locator(".table").all():
            header, *rows = download(page, table.get_by_role("button", name="Download CSV"))[1].splitlines()
            headers[table.get_attribute("id").removesuffix("-table")] = header
            assert rows, (view, header)
    for table, column in {
        "problems": "problem",
        "groups": "free",
        "nodes": "drain",
        "pools": "pool",
        "pending": "reason",
        "running": "idle_gpus",
        "past": "ended",
        "pods": "exit_code",
        "unstarted": "asked_models",
        "fit": "answer",
        "idle": "wasted",
        "suspected": "suspected",
        "reclaim": "action",
        "teams": "namespace",
        "people": "user",
        "cost": "cost",
        "prices": "price",
        "balance": "cards",
        "budgets": "remaining",
        "demand": "finding",
        "broken": "cause",
        "offenders": "outages",
        "all": "pci_address",
        "saving": "saves",
        "cards": "holders",
    }.items():
        assert column in headers[table].split(","), table


def test_a_lead_sees_who_is_idle_stalled_or_waiting_and_what_the_budgets_have_left(demo, page):
    page.goto(f"{demo.admin}&view=teams")
    for view, table, title, longest in (
        ("Teams", "teams", "Namespace", ["notebooks", "research"]),
        ("Teams", "people", "Person", ["user-c", "user-b"]),
        ("Jobs", "running", "Job", ["Deployment/forgotten", "Deployment/evaluate"]),
    ):
        open_view(page, view)
        expect(cells(page, table, "Idle for").filter(has_text=re.compile(r"^5h"))).to_have_count(1)
        sort_by(page, table, "Idle for")
        expect(page.locator(f"#{table}-table th[aria-sort]")).to_contain_text("Idle for")
        assert cells(page, table, title).all_inner_texts()[:2] == longest
        assert cells(page, table, "Idle cards").all_inner_texts()[:2] == ["1", "1"]
    expect(page.locator("#pending")).to_contain_text("ImagePullBackOff")
    expect(
        cells(page, "past", "Ended").filter(has_text=re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d$")).first
    ).to_be_visible()

    open_view(page, "Idle")
    expect(cells(page, "idle", "Job")).to_have_text(["Deployment/forgotten", "Deployment/evaluate"])
    expect(cells(page, "suspected", "Suspected")).to_have_text(["possibly stalled", "throttled card"])
    expect(cells(page, "reclaim", "It would").first).to_have_text("Warn its owner")
    open_view(page, "Budgets")
    expect(cells(page, "budgets", "Limit")).to_have_text(["180 GPU-hours", "8,000 GPU-hours", "1,500.00 USD"])
    open_view(page, "Demand")
    expect(page.locator("#demand-table tbody tr").first).to_contain_text("H100 SXM5")


@pytest.mark.parametrize(
    ("view", "words", "table", "title", "expected"),
    [
        ("jobs", "research/Deployment/pretrain", "running", "Job", ["Deployment/pretrain"]),
        ("jobs", "job:research/Deployment/pretrain", "past", "Job", ["Deployment/pretrain"]),
        ("jobs", "ImagePullBackOff", "pending", "Job", ["Deployment/rerank"]),
        ("fleet", "zone-b", "nodes", "Node", ["a100-1", "h100-1", "l4-1", "t4-sliced"]),
        ("fleet", "block-2/rack-1", "nodes", "Node", ["h100-2", "a100-mig"]),
        ("fleet", "unhealthy", "nodes", "Node", ["h100-2"]),
        ("teams", "team:research", "teams", "Namespace", ["research"]),
        ("cost&by=label:team", "team:science", "cost", "Label team", ["science"]),
        ("cost&by=label:team", "language", "cost", "Label team", ["language"]),
        ("faults", "DBE", "all", "Node", ["h100-2"]),
        ("advice", "idle research", "freeing", "For", ["research/evaluate"]),
        ("demand", "h100", "demand", "Finding", ["Too few cards: consider buying"]),
        ("budgets", "production", "budgets", "Namespace", ["serving"]),
    ],
)
def test_the_search_finds_what_the_page_prints(demo, page, view, words, table, title, expected):
    page.goto(f"{demo.admin}&view={view}&q={words}")
    expect(cells(page, table, title)).to_have_text(expected)


def test_the_search_finds_a_pod_and_a_uuid_as_a_nodes_page_prints_them(demo, page):
    page.goto(f"{demo.admin}&view=node&node=l4-2")
    row = page.locator("#cards-table tbody tr").filter(has_text="serving/chat")
    for words in (row.get_by_role("link").inner_text(), row.locator("small").first.inner_text()):
        go(page, f"view=fleet&q={words}")
        expect(cells(page, "nodes", "Node")).to_have_text(["l4-2"])
        expect(cells(page, "running", "Job")).to_have_text(["Deployment/chat"])


def test_a_search_that_the_history_cannot_answer_gets_no_total(demo, page):
    for chosen in ("q=zone-b", "namespace=reserch"):
        page.goto(f"{demo.admin}&view=cost&{chosen}")
        expect(page.locator("#cost")).to_contain_text("has nothing for this namespace or search")
        assert page.locator("#cost .tiles").count() == 0


def test_a_researcher_checks_a_pasted_manifest(demo, page):
    page.goto(f"{demo.researcher}&view=fit")
    for text, said in (
        (MANIFEST % 2, "Could it start now?Yes"),
        (MANIFEST % 16, "Could it start now?No"),
        ((MANIFEST % 1).replace("{name: trial}", "{name: trial, namespace: serving}"), "serving"),
        ("kind: [", "the manifest is"),
    ):
        page.get_by_label("Manifest").fill(text)
        expect(page.locator("#fit")).to_contain_text("Then press Check")
        page.get_by_role("button", name="Check").click()
        expect(page.locator("#fit")).to_contain_text(said)
        expect(page.locator("#fit")).not_to_contain_text("h100-")
    assert "trial" not in page.url + "".join(page.requested)


def test_the_main_paths_work_in_firefox(demo, tmp_path):
    with firefox(tmp_path) as driver:

        def find(selector):
            return wait_for(lambda: driver.find_elements(By.CSS_SELECTOR, selector), selector, 60)[0]

        def shows(selector, text):
            script = "return document.querySelector(arguments[0])?.textContent ?? ''"
            wait_for(lambda: text in driver.execute_script(script, selector), f"{text} in {selector}", 60)

        driver.get(demo.admin)
        find("#map button[data-key=h100-2]").click()
        shows("#faults pre", "PCI address")
        find("figure path")
        driver.back()
        wait_for(lambda: driver.switch_to.active_element.get_attribute("data-key") == "h100-2", "the focus", 60)
        find("#search").send_keys("forgotten")
        for view, selector, text in (("Idle", "#idle-table", "1"), ("Cost", "#cost-table", "notebooks")):
            driver.find_element(By.LINK_TEXT, view).click()
            shows(selector, text)
        Select(find("[aria-label='Time zone']")).select_by_value("Europe/Berlin")
        shows("#cost", "Europe/Berlin.")
        find("#cost-table button").click()
        wait_for(lambda: any("\nnotebooks," in file.read_text() for file in tmp_path.glob("*.csv")), "the bill", 60)
        driver.find_element(By.LINK_TEXT, "Will it fit").click()
        find("textarea").send_keys(MANIFEST % 2)
        find("#job button").click()
        shows("#fit-table", "Could it start now?Yes")
