"""Queries to Prometheus' HTTP API."""

import asyncio
import math
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Self

import aiohttp
import msgspec
from yarl import URL

from gputracker.ledger.errors import UserError, why_unreachable
from gputracker.telemetry.access import PrometheusAccess
from gputracker.telemetry.promql import narrowed, read_matchers

Labels = dict[str, str]
Points = dict[float, float]
# Prometheus itself runs 20 queries at once, for all of its users.
_AT_ONCE = 4
SHORT_SECONDS, LONG_SECONDS = 10, 60
# The number of series that are read before other tasks may run.
_SERIES_PER_BATCH = 50


class PrometheusError(UserError):
    """Prometheus gave no answer, or an answer that may be incomplete."""


class _ResultSeries(msgspec.Struct, gc=False):
    metric: Labels
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []


_SERIES = msgspec.json.Decoder(_ResultSeries)


class _Target(msgspec.Struct, rename="camel", gc=False):
    labels: Labels
    scrape_pool: str = ""
    last_error: str = ""


class _Data(msgspec.Struct, rename="camel"):
    result: list[msgspec.Raw] = []
    active_targets: list[_Target] = []


class _QueryReply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    # A VictoriaMetrics cluster sets this when a storage node is missing.
    is_partial: bool = msgspec.field(default=False, name="isPartial")


class Prometheus:
    def __init__(self, access: PrometheusAccess) -> None:
        url = (access.url or "").strip()
        try:
            self._url = URL(url if "://" in url else f"http://{url}")
            # True stands for aiohttp's own context, which has already loaded the system's authorities.
            self._tls = ssl.create_default_context(cafile=access.ca_file) if access.ca_file else True
        except (ValueError, OSError) as error:
            raise UserError(f"cannot use --prometheus-url or --prometheus-ca-file: {error}") from None
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise UserError("--prometheus-url must be like http://prometheus.monitoring:9090")
        self._access, self._headers = access, access.stated_headers()
        self._matchers = read_matchers(access.selector or "")
        logins = self._url.user, access.token_file, access.basic_auth_file, self._headers.get("Authorization")
        if sum(map(bool, logins)) > 1:
            raise UserError("Prometheus takes one login: a token, basic auth, a user in the URL, or a header")
        # Long queries have their own slots, so that they never delay the newest readings.
        self._slots = {False: asyncio.Semaphore(_AT_ONCE), True: asyncio.Semaphore(_AT_ONCE)}

    @property
    def selector(self) -> str:
        """The matchers that every query gets."""
        return self._matchers

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self._tls))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def instant(self, query: str, at: float, *, long: bool = False) -> list[tuple[Labels, float]]:
        return [row async for row in self.rows(query, at, long=long)]

    async def rows(
        self, query: str, at: float, *, long: bool = False, seconds: int | None = None
    ) -> AsyncIterator[tuple[Labels, float]]:
        """Yields the rows one at a time, as a row for each card of a large fleet takes tens of MiB."""
        async for batch in self.batches(query, at, long=long, seconds=seconds):
            for row in batch:
                yield row

    async def batches(
        self, query: str, at: float, *, long: bool = False, seconds: int | None = None
    ) -> AsyncIterator[list[tuple[Labels, float]]]:
        """Yields the rows a few at a time, and lets other tasks run in between."""
        results = await self._ask("query", {"query": query, "time": f"{at:.3f}"}, long=long, seconds=seconds)
        for first in range(0, len(results), _SERIES_PER_BATCH):
            batch = map(_SERIES.decode, results[first : first + _SERIES_PER_BATCH])
            rows = ((series.metric, float(series.value[1])) for series in batch if series.value)
            yield [row for row in rows if math.isfinite(row[1])]
            await asyncio.sleep(0)

    async def samples(self, selector: str, at: float) -> list[tuple[Labels, Points]]:
        """Returns the raw samples, NaN included. A selector without a range gives one for each series."""
        results = map(_SERIES.decode, await self._ask("query", {"query": selector, "time": f"{at:.3f}"}, long=True))
        return [
            (series.metric, {at: float(text) for at, text in ([series.value] if series.value else series.values)})
            for series in results
        ]

    async def over(self, query: str, start: float, end: float, step: float) -> list[tuple[Labels, Points]]:
        form = {"query": query, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"}
        return await asyncio.to_thread(_points, await self._ask("query_range", form, long=True))

    async def scrape_errors(self, job: str) -> dict[str, str]:
        """Returns, by `instance`, the error of each of the job's targets whose last scrape failed."""
        url = (self._url / "api/v1/targets").with_query(self._url.query).update_query(state="active", scrapePool=job)
        targets = (await self._request(url, None, long=False, seconds=SHORT_SECONDS)).active_targets
        # Prometheus 2 may ignore the parameter scrapePool.
        failed = (target for target in targets if target.scrape_pool == job and target.last_error)
        return {target.labels.get("instance", ""): target.last_error for target in failed}

    async def _ask(
        self, endpoint: str, form: Mapping[str, str], *, long: bool, seconds: int | None = None
    ) -> list[msgspec.Raw]:
        seconds = seconds or (LONG_SECONDS if long else SHORT_SECONDS)
        form = {**form, "query": narrowed(form["query"], self._matchers), "timeout": f"{seconds}s"}
        url = (self._url / "api/v1" / endpoint).with_query(self._url.query)
        return (await self._request(url, form, long=long, seconds=seconds)).result

    async def _request(self, url: URL, form: Mapping[str, str] | None, *, long: bool, seconds: int) -> _Data:
        # The address may have a password in it.
        where = f"Prometheus at {self._url.with_user(None).with_query(None)}"
        try:
            async with (
                self._slots[long],
                self._session.request(
                    "GET" if form is None else "POST",
                    url,
                    data=form,
                    headers=self._headers | self._access.credentials(),
                    timeout=aiohttp.ClientTimeout(total=seconds),
                    allow_redirects=False,
                ) as response,
            ):
                status, body = response.status, await response.read()
        except UserError as error:
            raise PrometheusError(str(error)) from None
        except TimeoutError:
            raise PrometheusError(f"{where} did not answer within {seconds} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise PrometheusError(f"{where} cannot be reached: {why_unreachable(error)}") from None
        try:
            reply = msgspec.json.decode(body, type=_QueryReply)
        except msgspec.DecodeError:
            message = f"{where} answered HTTP {status} with no query result"
            if status in (401, 403):
                message += ": check its credentials, and the tenant's header if it needs one"
            raise PrometheusError(message) from None
        if reply.status != "success" or reply.data is None:
            raise PrometheusError(f"{where} answered with an error: {reply.error[:200]}")
        # Remote read and Thanos say that a store is missing in a warning; PromQL's own remarks are harmless.
        partial = [warning for warning in reply.warnings or () if not warning.startswith("PromQL ")]
        if reply.is_partial:
            partial.append("a storage node is missing")
        if partial:
            raise PrometheusError(f"{where} answered only in part: {partial[0][:200]}")
        return reply.data


def _points(results: list[msgspec.Raw]) -> list[tuple[Labels, Points]]:
    return [
        (series.metric, {at: number for at, text in series.values if math.isfinite(number := float(text))})
        for series in map(_SERIES.decode, results)
    ]
