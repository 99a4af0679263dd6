"""Reads what claims and their templates ask for, and which devices a DeviceClass selects."""

import re
from collections import Counter

import msgspec

from gputracker.cluster.decode.wire import Key, Metadata, Raw, Wire, key_in, shared, shared_name
from gputracker.ledger.policies import DeviceClass
from gputracker.ledger.records import DeviceRequests

_TEXT = r"""["']([^"'\\]*)["']"""
_DRIVER = re.compile(rf"device\.driver\s*==\s*{_TEXT}")
_ATTRIBUTE = re.compile(
    rf"device\.attributes\[{_TEXT}\](?:\.(\w+)|\[{_TEXT}\])\s*==\s*(?:{_TEXT}|(true|false|[0-9]{{1,18}}))"
)


class _Cel(Wire):
    expression: str = ""


class _Selector(Wire):
    cel: _Cel | None = None


class _Request(Wire):
    device_class_name: str | None = None
    allocation_mode: str | None = None
    count: int | None = None
    selectors: list[Wire] | None = None
    tolerations: list[Wire] | None = None
    admin_access: bool | None = None
    capacity: Wire | None = None
    first_available: list[Wire] | None = None
    # v1beta1 has these fields one level up.
    exactly: "_Request | None" = None


class _DeviceClaim(Wire):
    requests: list[_Request] | None = None
    constraints: list[Wire] | None = None


class ClaimSpec(Wire):
    devices: _DeviceClaim | None = None


class _TemplateSpec(Wire):
    spec: ClaimSpec | None = None


class _Template(Wire):
    metadata: Metadata
    spec: _TemplateSpec


class _ClassSpec(Wire):
    selectors: list[_Selector] | None = None
    extended_resource_name: str | None = None


class _Class(Wire):
    metadata: Metadata
    spec: _ClassSpec | None = None


def device_requests(spec: ClaimSpec | None) -> DeviceRequests:
    devices = (spec.devices if spec else None) or _DeviceClaim()
    counts: Counter[str] = Counter()
    unjudged = ["the constraints of a claim"] if devices.constraints else []
    for request in (outer.exactly or outer for outer in devices.requests or ()):
        # With any of these, the claim may get devices that do not count as free here.
        wider = {
            "a claim's list of alternatives": request.first_available,
            "a claim's tolerations": request.tolerations,
            "a claim's admin access": request.admin_access,
        }
        narrower = {
            "a claim's CEL selector": request.selectors,
            "a claim for all devices": request.allocation_mode == "All",
            "the capacity that a claim asks for": request.capacity,
        }
        unjudged += [phrase for phrase, used in (wider | narrower).items() if used]
        if request.device_class_name and not any(wider.values()):
            counts[shared_name(request.device_class_name)] += max(1, request.count or 1)
    return shared(DeviceRequests(tuple(counts.items()), tuple(dict.fromkeys(unjudged))))


def read_claim_template(raw: Raw) -> tuple[Key, DeviceRequests]:
    wire = msgspec.json.decode(raw, type=_Template)
    return key_in(wire.metadata), device_requests(wire.spec.spec)


def read_device_class(raw: Raw) -> tuple[Key, DeviceClass]:
    """Understands only CEL equalities that are joined by `&&`, which is all that the drivers' own classes use."""
    wire = msgspec.json.decode(raw, type=_Class)
    spec = wire.spec or _ClassSpec()
    expressions = [selector.cel.expression for selector in spec.selectors or () if selector.cel]
    plain = [expression for expression in expressions if not re.search(r"[|?()]", expression)]
    driver, has_more = None, len(plain) < len(expressions)
    attributes: list[tuple[str, str, str | int | bool]] = []
    for clause in (clause.strip() for expression in plain for clause in expression.split("&&")):
        if (match := _DRIVER.fullmatch(clause)) and driver in (None, match[1]):
            driver = match[1]
        elif match := _ATTRIBUTE.fullmatch(clause):
            attributes.append((match[1], match[2] or match[3], msgspec.json.decode(match[5]) if match[5] else match[4]))
        else:
            has_more = True
    return ("", wire.metadata.name), DeviceClass(driver, tuple(attributes), has_more, spec.extended_resource_name)
