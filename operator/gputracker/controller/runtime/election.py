"""Leader election with a Lease. docs/architecture.md says why it is not the `kubernetes` package's."""

import asyncio
import contextlib
import logging
import socket
import uuid
from collections.abc import Callable
from datetime import UTC, datetime

from gputracker.clock import Clock
from gputracker.cluster.client import ApiError, Client
from gputracker.resources import kinds
from gputracker.resources.base import Json
from gputracker.resources.names import OPERATOR

LEASE_SECONDS = 15
# The leader stops this long after its last renewal began, well before anyone else may start.
_RENEW_DEADLINE_SECONDS = 10
_RENEW_SECONDS = 2
_POLL_SECONDS = 1

log = logging.getLogger(__name__)


class Election:
    def __init__(self, client: Client, namespace: str, clock: Clock) -> None:
        self._client, self._namespace, self._clock = client, namespace, clock
        self._reported = ""
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._leading_until = 0.0
        # The Lease's last spec, and when we saw it change. We time it with our own clock, as hosts' clocks differ.
        self._seen: Json | None = None
        self._seen_at = 0.0

    def leading(self) -> bool:
        return self._clock.monotonic() < self._leading_until

    async def run(self, elected: Callable[[], None]) -> None:
        while True:
            if await self.attempt():
                elected()
            await asyncio.sleep(_RENEW_SECONDS if self.leading() else _POLL_SECONDS)

    async def attempt(self) -> bool:
        """Takes or renews the Lease if it can. Returns whether we have just become the leader."""
        was_leading, began = self.leading(), self._clock.monotonic()
        try:
            async with asyncio.timeout(_RENEW_DEADLINE_SECONDS / 2):
                acquired = await self._acquire()
            was_leading, self._reported = self.leading(), ""
            self._leading_until = began + _RENEW_DEADLINE_SECONDS if acquired else 0.0
        except (ApiError, TimeoutError) as error:
            if getattr(error, "status", 0) != 409 and str(error) != self._reported:
                self._reported = str(error)
                log.warning("cannot use the Lease", extra={"error": str(error)})
        if self.leading() != was_leading:
            log.info("leading" if self.leading() else "no longer leading", extra={"identity": self._identity})
        return self.leading() and not was_leading

    async def resign(self) -> None:
        """Lets a standby take over at once."""
        self._leading_until = 0.0
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                path = kinds.LEASE.path(self._namespace, OPERATOR)
                lease = await self._client.request_json("GET", path)
                if lease["spec"].get("holderIdentity") == self._identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._client.request_json("PUT", path, body=lease)

    async def _acquire(self) -> bool:
        path = kinds.LEASE.path(self._namespace, OPERATOR)
        try:
            lease = await self._client.request_json("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            # The holder of a deleted Lease goes on writing until its next renewal.
            if not self._is_free(self._seen or {}):
                return False
            created = {"metadata": {"name": OPERATOR}, "spec": self._claim({})}
            self._seen = (await self._client.request_json("POST", kinds.LEASE.path(self._namespace), body=created))[
                "spec"
            ]
            return True
        spec = lease.get("spec") or {}
        if spec != self._seen:
            self._seen, self._seen_at = spec, self._clock.monotonic()
        if not self._is_free(spec):
            return False
        self._seen = (await self._client.request_json("PUT", path, body=lease | {"spec": self._claim(spec)}))["spec"]
        return True

    def _is_free(self, spec: Json) -> bool:
        if (spec.get("holderIdentity") or self._identity) == self._identity:
            return True
        return bool(self._clock.monotonic() > self._seen_at + spec.get("leaseDurationSeconds", LEASE_SECONDS))

    def _claim(self, spec: Json) -> Json:
        now = datetime.fromtimestamp(self._clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = spec | {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        return spec | {"renewTime": now, "leaseDurationSeconds": LEASE_SECONDS}
