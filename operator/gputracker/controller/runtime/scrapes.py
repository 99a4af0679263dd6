"""Makes the body of each scrape, so that scrapes without a token neither delay the others nor keep a core busy."""

import asyncio
import itertools
import math
import time
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from gputracker.clock import Clock
from gputracker.controller.runtime.ledger_series import ledger_parts, public_ledger_parts
from gputracker.controller.runtime.metrics import PUBLIC, Metrics
from gputracker.scraping.public import Withheld, as_text, only_public, withheld_family

# The ledger's public series are reused for this many times as long as it took to make them.
_REUSE_FACTOR = 4
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


class _LedgerText:
    """The start of a body. Each scrape adds its own end, also to the compressed form."""

    def __init__(self, parts: Iterable[bytes], *, packed: bool) -> None:
        began = time.thread_time()
        self._packer = zlib.compressobj(1, wbits=_GZIP_FORMAT) if packed else None
        # Compressed one by one, the text of a large fleet is never in memory as a whole.
        self._parts = list(map(self._packer.compress, parts) if self._packer else parts)
        self.cpu_seconds = time.thread_time() - began

    def followed_by(self, end: bytes) -> list[bytes]:
        if self._packer is None:
            return [*self._parts, end]
        packer = self._packer.copy()
        return [*self._parts, packer.compress(end), packer.flush()]


class Scrapes:
    def __init__(self, metrics: Metrics, clock: Clock) -> None:
        self._metrics, self._clock = metrics, clock
        self._threads = ThreadPoolExecutor(2, "metrics")
        self._detail_turn, self._public_turn = asyncio.Lock(), asyncio.Lock()
        # By whether it is compressed: the last public text, and until when a scrape that arrives gets it.
        self._public: dict[bool, tuple[_LedgerText | None, float]] = {}

    async def body(self, withheld: Withheld | None, *, with_ledger: bool, packed: bool) -> list[bytes]:
        own = self._metrics.registry.collect()
        end = as_text([*(only_public(own, PUBLIC) if withheld else own), withheld_family(withheld)])
        text = None
        if with_ledger and self._metrics.shows_ledger():
            text = await (self._public_text(packed) if withheld else self._detailed_text(packed))
        return (text or _LedgerText((), packed=packed)).followed_by(end)

    async def _detailed_text(self, packed: bool) -> _LedgerText | None:
        async with self._detail_turn:
            if (ledger := self._metrics.scraped()) is None:
                return None
            return await self._render(itertools.chain(ledger_parts(ledger), self._metrics.budgets.parts()), packed)

    async def _public_text(self, packed: bool) -> _LedgerText | None:
        arrived = self._clock.monotonic()
        async with self._public_turn:
            text, until = self._public.get(packed, (None, -math.inf))
            if arrived > until:
                if (ledger := self._metrics.scraped()) is None:
                    return None
                text = await self._render(public_ledger_parts(ledger), packed)
                self._public[packed] = text, self._clock.monotonic() + _REUSE_FACTOR * text.cpu_seconds
            return text

    async def _render(self, parts: Iterable[bytes], packed: bool) -> _LedgerText:
        return await asyncio.wrap_future(self._threads.submit(_LedgerText, parts, packed=packed))
