"""Decides whether a scraper's token may see all series, with few requests to the API server."""

import base64
import hashlib
import json
import logging
import math
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache, TTLCache

from gputracker.clock import Clock
from gputracker.resources import reviews
from gputracker.resources.kinds import Kind
from gputracker.scraping.public import Withheld

# Creates a review and returns the API server's reply. It blocks for at most REVIEW_SECONDS, and raises if it fails.
CreateReview = Callable[[Kind, dict[str, Any]], dict[str, Any]]

REVIEW_SECONDS = 4
# How long a refusal, or a review that failed, is the answer for its token.
REFUSAL_SECONDS = 10
_MOST_SCRAPERS, _MOST_STRANGERS = 256, 4096
_BEARER = re.compile(r"bearer +([!-~]+) *", re.IGNORECASE)
_GET_METRICS = {"nonResourceAttributes": {"verb": "get", "path": "/metrics"}}

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ReviewLimits:
    # How long a token that was allowed needs no new review.
    allowed_seconds: float
    # Each of the three groups of addresses may have `burst` unknown tokens reviewed at once, then one per interval.
    burst: int
    interval_seconds: float


class _Allowance:
    def __init__(self, limits: ReviewLimits) -> None:
        self._limits, self._used_until = limits, -math.inf

    def take(self, now: float) -> bool:
        used_until = max(self._used_until, now - self._limits.burst * self._limits.interval_seconds)
        if used_until + self._limits.interval_seconds > now:
            return False
        self._used_until = used_until + self._limits.interval_seconds
        return True


class ScrapeGuard:
    """Remembers allowed tokens apart from refused ones, so that a flood of tokens evicts and delays no scraper.

    A token that was allowed is always reviewed again. Other tokens share the allowance of their address's group:
    addresses that have sent an allowed token, those that are new, and those that have only sent other tokens.
    """

    def __init__(self, create: CreateReview, limits: ReviewLimits, clock: Clock) -> None:
        self._create, self._limits, self._clock = create, limits, clock
        self._lock = threading.Lock()
        # Tokens are known by their hashes. An allowed one has the time until which it needs no review.
        self._allowed_until = LRUCache[bytes, float](_MOST_SCRAPERS)
        self._refused = TTLCache[bytes, Withheld](_MOST_STRANGERS, REFUSAL_SECONDS, clock.monotonic)
        self._under_review: dict[bytes, Future[Withheld | None]] = {}
        self._scraper_addresses = LRUCache[str, None](_MOST_SCRAPERS)
        self._tried_addresses = LRUCache[str, None](_MOST_STRANGERS)
        self._for_scrapers, self._for_new, self._for_tried = (_Allowance(limits) for _ in range(3))
        self._is_failing = False

    def check(self, authorization: str | None, address: str) -> Future[Withheld | None]:
        """Returns why detail is withheld from a request, or None if it may see all. This does not block."""
        if not (bearer := _BEARER.fullmatch(authorization or "")):
            return _decided(Withheld.NO_TOKEN)
        key = hashlib.sha256(bearer[1].encode()).digest()
        with self._lock:
            now = self._clock.monotonic()
            if now < self._allowed_until.get(key, -math.inf):
                return _decided(None)
            if refusal := self._refused.get(key):
                return _decided(refusal)
            if key not in self._under_review:
                if key not in self._allowed_until and not self._allowance_of(address).take(now):
                    return _decided(Withheld.TOO_MANY_REVIEWS)
                self._under_review[key] = Future()
                # Several requests may wait for this review, so none of them may cancel it.
                self._under_review[key].set_running_or_notify_cancel()
                threading.Thread(target=self._decide, args=(bearer[1], key, address), daemon=True).start()
            return self._under_review[key]

    def _allowance_of(self, address: str) -> _Allowance:
        if address in self._scraper_addresses:
            return self._for_scrapers
        is_new, self._tried_addresses[address] = address not in self._tried_addresses, None
        return self._for_new if is_new else self._for_tried

    def _decide(self, token: str, key: bytes, address: str) -> None:
        try:
            withheld = self._review(token)
        except Exception as error:  # Whatever has gone wrong, the scrape must get an answer.
            withheld = Withheld.REVIEW_FAILED
            if not self._is_failing:
                cause = str(error) or type(error).__name__
                log.warning("cannot review a scraper's token, so /metrics withholds detail", extra={"error": cause})
        with self._lock:
            self._is_failing = withheld == Withheld.REVIEW_FAILED
            if withheld is None:
                self._allowed_until[key] = self._clock.monotonic() + self._limits.allowed_seconds
                self._scraper_addresses[address] = None
            else:
                self._refused[key] = withheld
                if not self._is_failing:
                    self._allowed_until.pop(key, None)
            self._under_review.pop(key).set_result(withheld)

    def _review(self, token: str) -> Withheld | None:
        audiences = [reviews.AUDIENCE] if _claims_our_audience(token) else []
        reply = self._create(reviews.TOKEN_REVIEW, reviews.token_review(token, audiences))
        if (user := reviews.reviewed_user(reply, audiences)) is None:
            return Withheld.INVALID_TOKEN
        status = self._create(reviews.ACCESS_REVIEW, reviews.access_review(user, _GET_METRICS))["status"]
        if status.get("allowed") is True:
            return None
        # An authorizer has failed, such as a cloud's webhook. The API server itself then answers 500, and not 403.
        if problem := status.get("evaluationError"):
            raise RuntimeError(problem)
        return Withheld.FORBIDDEN


def _decided(withheld: Withheld | None) -> Future[Withheld | None]:
    future = Future[Withheld | None]()
    future.set_result(withheld)
    return future


def _claims_our_audience(token: str) -> bool:
    """Reads a ServiceAccount token without verifying it. That only chooses which review to ask for."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return reviews.AUDIENCE in claims["aud"] and isinstance(claims["aud"], list) and "kubernetes.io" in claims
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
