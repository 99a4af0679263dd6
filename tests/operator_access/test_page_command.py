"""`gputracker page`, in real Chromium and from other programs of the same machine."""

import re
import socket
import stat
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from hack.builders import pod
from hack.operator_process import GPUTRACKER
from hack.processes import Process, wait_for
from tests.api.browsing import download_csv, open_view
from tests.api.conftest import browser, page  # noqa: F401
from tests.operator_access.conftest import SECRETS


@pytest.fixture
def open_page(tmp_path):
    started = []

    def start(kubeconfig):
        """Returns the printed link, and what the browser was started with."""
        (program := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" >{tmp_path}/argument\n')
        program.chmod(0o700)
        environment = {"KUBECONFIG": str(kubeconfig), "BROWSER": str(program)}
        started.append(Process([GPUTRACKER, "page"], tmp_path / "log", environment))
        argument = wait_for(lambda: (tmp_path / "argument").read_text().strip(), "the browser", 60)
        return re.search(r"http://\S+", started[0].output())[0], argument

    yield start
    for process in started:
        process.stop()
        assert "Traceback" not in process.output()


def test_a_researchers_page_opens_with_nothing_to_paste(lab, open_page, page):  # noqa: F811
    link, argument = open_page(lab.researcher)
    secret, file = re.search(r"token=([^&]+)", link)[1], Path(argument.removeprefix("file://"))
    assert (secret in argument, stat.S_IMODE(file.parent.stat().st_mode)) == (False, 0o700)
    page.goto(argument)
    expect(page.locator("nav a")).to_have_text(
        ["Fleet", "Jobs", "Will it fit", "Idle", "Teams", "Cost", "Budgets", "Advice"]
    )
    expect(page.locator("#pending")).to_contain_text("Pod/big")
    expect(page.locator("#running")).to_contain_text("Pod/train")
    expect(page.locator("body")).not_to_contain_text(re.compile("|".join(SECRETS[:3])))
    assert "research,Pod/train," in download_csv(page, "running")[1]
    open_view(page, "Will it fit")
    page.get_by_label("Manifest").fill(yaml.safe_dump(dict(pod("trial", "research").gpus(99), apiVersion="v1")))
    page.get_by_role("button", name="Check").click()
    expect(page.locator("#fit")).to_contain_text(re.compile("Could it start now.No.*99 cards"))
    page.requested.remove(argument)


def test_finance_gets_the_cost_of_all_teams_and_no_view_of_the_present(lab, open_page, page):  # noqa: F811
    page.goto(open_page(lab.member_of("finance"))[0])
    expect(page.locator("nav a")).to_have_text(["Jobs", "Cost", "Budgets", "Demand"])
    expect(page.locator("#cost table").first).to_contain_text(re.compile("rivals.*research"))


def test_no_other_user_or_site_can_use_the_port(lab, open_page):
    link = urlsplit(open_page(lab.plane.kubeconfig)[0])
    secret = {"Authorization": f"Bearer {link.fragment.removeprefix('token=')}"}
    with httpx.Client(base_url=f"http://{link.netloc}", trust_env=False, timeout=60) as port:
        reply = port.get("/api/v1/fleet", headers=secret | {"Origin": "https://site.example"})
        assert (len(reply.json()["nodes"]), "access-control-allow-origin" in reply.headers) == (3, False)
        assert port.get("/api/v1/fleet/nodes/none", headers=secret).json()["error"]["code"] == "RESOURCE_NOT_FOUND"
        # A reply keeps its own media type, whichever was asked for.
        assert port.get("/api/v1/fleet/access?output=csv", headers=secret).headers["content-type"] == "application/json"
        assert port.get("/healthz", headers=secret).status_code == 502
        assert port.get("/api/v1/fleet").status_code == 401
        assert port.get("/api/v1/fleet", headers={"Authorization": "Bearer guess"}).status_code == 401
        assert port.get("/api/v1/fleet", headers=secret | {"Host": f"site.example:{link.port}"}).status_code == 403
        assert port.post("/api/v1/gpus", headers=secret).status_code == 405
    for path in ("/../../../secrets", "/%2e%2e/%2e%2e/%2e%2e/secrets", "/a%2f..%2f..%2f..%2f..%2fsecrets"):
        with socket.create_connection((link.hostname, link.port)) as raw:
            raw.sendall(
                f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {secret['Authorization']}\r\n\r\n".encode()
            )
            assert raw.recv(100).startswith(b"HTTP/1.1 400")
