"""The JSON that all Kubernetes objects share. Fields that no struct names are skipped without being built."""

import contextlib
from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from cachetools import FIFOCache

from gputracker.cluster.decode.limits import LONGEST_TEXT

Raw = bytes | msgspec.Raw
# Namespace ("" for a kind that has none) and name.
Key = tuple[str, str]
# The errors that decoding raises for a malformed object.
UNREADABLE = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError)
_Value = TypeVar("_Value")
# The cache of shared values. It is bounded by size, as tenants choose the values and it outlives their objects.
_SHARED: FIFOCache[Hashable, tuple[int, Any]] = FIFOCache(2**20, getsizeof=lambda entry: entry[0] + 100)


class Wire(msgspec.Struct, rename="camel", gc=False, kw_only=True):
    pass


class Owner(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Wire):
    name: str = ""
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[Owner] | None = None


class WireCondition(Wire):
    type: str = ""
    status: str | bool = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None

    @property
    def holds(self) -> bool:
        return str(self.status) == "True"


class WireTaint(Wire):
    key: str = ""
    value: str | None = None
    effect: str = ""


class _NodeBinding(Wire):
    node_name: str | None = None


class Identity(Wire):
    """The names and the node of an object whose content does not matter, or cannot be read."""

    class Names(Wire):
        name: str = ""
        namespace: str = ""
        uid: str = ""
        resource_version: str = ""

    metadata: Names = msgspec.field(default_factory=Names)
    spec: _NodeBinding | None = None

    @property
    def key(self) -> Key:
        return self.metadata.namespace, self.metadata.name


def identify(raw: Raw) -> Identity:
    return msgspec.json.decode(raw, type=Identity)


def key_in(meta: Metadata) -> Key:
    """Returns the key of a namespaced object."""
    return shared_name(meta.namespace or "default"), meta.name


def unix_time(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def shared_name(text: str) -> str:
    """Truncates the text and shares it among equal names. In Python 3.12, `sys.intern` would never free it."""
    return _intern(text[:LONGEST_TEXT])


def shared_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    return {shared_name(key): shared_name(value) for key, value in (labels or {}).items()}


def shared(value: _Value) -> _Value:
    """Returns one shared object for all equal values."""
    return cached(value, lambda: value)


def cached(key: Hashable, make: Callable[[], _Value]) -> _Value:
    try:
        value: _Value = _SHARED[key][1]
    except KeyError:
        value = make()
        with contextlib.suppress(ValueError):  # The value is larger than the whole cache.
            _SHARED[key] = len(repr(key)), value
    return value


def shared_map(mapping: Mapping[str, _Value]) -> Mapping[str, _Value]:
    """Returns one shared object for all equal maps, as thousands of records have the same ones."""
    return cached((dict, *mapping.items()), lambda: mapping)


@lru_cache(maxsize=16384)
def _intern(text: str) -> str:
    return text
