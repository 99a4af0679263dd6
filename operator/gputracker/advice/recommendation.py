"""One piece of advice, and the change that would follow it."""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from gputracker.ledger.phrases import counted
from gputracker.ledger.records import Node, Pod, PodKey

HOURS_A_MONTH = 730
_ID = re.compile(r"rec-(?:([a-z0-9-]{1,63})-)?([0-9a-f]{10})([0-9a-f]{4})")
_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "CNY": "¥", "JPY": "¥"}
_NOUNS = {"cpu": "CPU", "gpu": "card"}

Confidence = Literal["low", "medium", "high"]


@dataclass(frozen=True, slots=True)
class Target:
    # Deployment, Pod, Node and so on.
    kind: str
    name: str
    namespace: str | None = None
    group: str = ""

    def id_of(self, topic: str) -> str:
        """It names its namespace, so that a caller's rights can be checked before anything is looked up."""
        # Kubernetes' own kinds go by their name alone, others with their group.
        kind = f"{self.kind}.{self.group}" if "." in self.group else self.kind
        digest = _digest(f"{topic}/{kind}/{self.namespace}/{self.name}", 10)
        return f"rec-{f'{self.namespace}-' if self.namespace else ''}{digest}{_digest(digest, 4)}"


@dataclass(frozen=True, slots=True)
class Remedy:
    """A patch, an eviction or a drain."""

    # A strategic merge patch of the target, and the requests that the container it names must still have.
    patch: dict[str, Any] | None = None
    expects: dict[str, int] = field(default_factory=dict)
    # The pods that it restarts or stops. Without a patch or a drain, they are evicted.
    pods: tuple[Pod, ...] = ()
    drain: Node | None = None

    @property
    def evict(self) -> tuple[PodKey, ...]:
        return () if self.patch or self.drain else tuple(pod.key for pod in self.pods)


@dataclass(frozen=True, slots=True)
class Recommendation:
    # What tells it from other advice about the same target.
    topic: str
    type: Literal["resize", "consolidate", "distribute"]
    resource: str
    target: Target
    current: dict[str, Any]
    recommended: dict[str, Any]
    reason: str
    confidence: Confidence
    # Unix time.
    observed: tuple[float, float]
    evidence: dict[str, Any]
    savings: dict[str, Any] = field(default_factory=dict)
    # What the cards, CPU or memory that it frees cost. They are paid for all the same, unless a node is given up.
    worth_per_hour: float | None = None
    # None: it takes a person.
    change: Remedy | None = None
    lowers_bill: bool = False
    # A sentence that says why only a person may act on it.
    objection: str | None = None

    @property
    def id(self) -> str:
        return self.target.id_of(self.topic)

    @property
    def why_not_applicable(self) -> str | None:
        return self.objection or (None if self.change else "It has no change to apply")

    def to_json(self, currency: str) -> dict[str, Any]:
        saved, regained = (self.worth_per_hour, None) if self.lowers_bill else (None, self.worth_per_hour)
        money = _monthly("cost", saved, currency) | _monthly("capacity_worth", regained, currency)
        why_not = self.why_not_applicable
        start, end = (datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for at in self.observed)
        return {
            "id": self.id,
            "resource_type": self.resource,
            "recommendation_type": self.type,
            "target": {
                "type": self.target.kind.lower(),
                "name": self.target.name,
                "namespace": self.target.namespace,
                "api_group": self.target.group,
            },
            "current_value": self.current,
            "recommended_value": self.recommended,
            "potential_savings": self.savings | money | {"capacity": self._capacity(), "lowers_bill": self.lowers_bill},
            "confidence": self.confidence,
            "reason": self.reason,
            "observation_period": {"start_time": start, "end_time": end},
            "evidence": self.evidence,
            "applicable": why_not is None,
            "why_not_applicable": why_not,
        }

    def _capacity(self) -> str | None:
        if (freed := self.savings.get(self.resource)) is None:
            return None
        return f"{freed} of memory" if self.resource == "memory" else counted(freed, _NOUNS[self.resource])


def _monthly(name: str, per_hour: float | None, currency: str) -> dict[str, Any]:
    amount = None if per_hour is None else round(per_hour * HOURS_A_MONTH, 2)
    symbol = _SYMBOLS.get(currency, f"{currency} ")
    return {name: None if amount is None else f"{symbol}{amount:.0f}/month", f"{name}_per_month": amount}


def read_id(text: str) -> tuple[bool, str | None]:
    """Whether this could be the id of a recommendation, past or present; and its namespace."""
    found = _ID.fullmatch(text)
    return (True, found[1]) if found and _digest(found[2], 4) == found[3] else (False, None)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
