"""The operator with its API, and clients of it."""

import functools
import re
import shutil

import httpx
import jsonschema
import pytest
from playwright.sync_api import expect, sync_playwright

from hack.processes import free_port, wait_for


def client(port, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60)


@functools.cache
def _document(url):
    document = httpx.get(url, trust_env=False).json()
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    return document


def assert_as_documented(api, reply):
    document, request = _document(api.base_url.join("openapi.json")), reply.request
    (route,) = (
        item
        for path, item in document["paths"].items()
        if re.fullmatch(re.sub("{.*?}", "[^/]+", path), request.url.path)
    )
    schema = route[request.method.lower()]["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
    assert "$ref" in schema
    jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(
        reply.read() and reply.json()
    )


@pytest.fixture
def serve(plane, start):
    """Starts an operator, and returns an administrator's client of its API."""

    def run(*flags):
        port = free_port()
        operator = start(f"--api-port={port}", *flags)
        api = client(port, plane.token)
        wait_for(lambda: api.get("/healthz"))
        api.operator = operator
        api.event_hooks["response"] = [
            lambda reply: reply.is_success and reply.request.method != "GET" and assert_as_documented(api, reply)
        ]
        return api

    return run


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "these tests need Chromium or Chrome on the PATH"
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page with its own storage and cookies."""
    page = browser.new_page()
    page.problems, page.requested = [], []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()
    assert page.problems == []
    assert all(url.removeprefix("blob:").startswith("http://127.0.0.1:") for url in page.requested)
