"""Reads ResourceSlices, ResourceClaims and DeviceTaintRules into their records."""

from collections.abc import Mapping

import msgspec

from gputracker.cluster.decode.device_requests import ClaimSpec, device_requests
from gputracker.cluster.decode.quantities import RawQuantity, amount
from gputracker.cluster.decode.rules import NodeTerms, node_terms
from gputracker.cluster.decode.wire import Key, Metadata, Raw, Wire, WireTaint, shared_map, shared_name
from gputracker.ledger.records import ClaimedDevice, Device, ResourceClaim, ResourceSlice, TaintRule

_NODE_NAMES = ("metadata.name", "kubernetes.io/hostname")
# Any other effect of a taint, `None` or one from a later release, is only informational.
_BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")


class _Quantity(Wire):
    value: RawQuantity = 0


class _CounterSet(Wire):
    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Quantity] | None = None


class _Device(Wire):
    name: str = ""
    attributes: dict[str, dict[str, object]] | None = None
    # v1alpha3 has bare quantities.
    capacity: dict[str, _Quantity | RawQuantity] | None = None
    consumes_counters: list[_CounterSet] | None = None
    taints: list[WireTaint] | None = None
    node_name: str | None = None
    allow_multiple_allocations: bool | None = None
    # v1beta1 and v1alpha3 have the same fields one level down.
    basic: "_Device | None" = None


class _SlicePool(Wire):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Wire):
    driver: str
    pool: _SlicePool
    node_name: str | None = None
    node_selector: NodeTerms | None = None
    devices: list[_Device] | None = None
    shared_counters: list[_CounterSet] | None = None


class _Slice(Wire):
    metadata: Metadata
    spec: _SliceSpec


class _AllocatedDevice(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    consumed_capacity: dict[str, RawQuantity] | None = None


class _AllocatedDevices(Wire):
    results: list[_AllocatedDevice] | None = None


class _Allocation(Wire):
    devices: _AllocatedDevices | None = None
    node_selector: NodeTerms | None = None


class _ClaimStatus(Wire):
    allocation: _Allocation | None = None


class _Claim(Wire):
    metadata: Metadata
    spec: ClaimSpec | None = None
    status: _ClaimStatus | None = None


class _DeviceSelector(Wire):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: list[Wire] | None = None


class _RuleSpec(Wire):
    device_selector: _DeviceSelector | None = None
    taint: WireTaint | None = None


class _Rule(Wire):
    metadata: Metadata
    spec: _RuleSpec


def read_slice(raw: Raw) -> tuple[Key, ResourceSlice]:
    wire = msgspec.json.decode(raw, type=_Slice)
    spec = wire.spec
    return ("", wire.metadata.name), ResourceSlice(
        wire.metadata.name,
        spec.node_name or _only_node(spec),
        shared_name(spec.driver),
        spec.pool.name,
        spec.pool.generation,
        tuple(_device(device.name, device.basic or device, spec.driver) for device in spec.devices or ()),
        {counters.name: _numbers(counters.counters, spec.driver) for counters in spec.shared_counters or ()},
        spec.pool.resource_slice_count,
    )


def _only_node(spec: _SliceSpec) -> str | None:
    """Returns the single node that a slice names in its selector or in each of its devices, if there is one."""
    names = {(device.basic or device).node_name for device in spec.devices or ()}
    if terms := node_terms(spec.node_selector):
        rules = [rule for term in terms for rule in (*term.fields, *term.expressions)]
        names = {
            name if rule.key in _NODE_NAMES and rule.operator == "In" else None
            for rule in rules
            for name in rule.values
        }
    return names.pop() if len(names) == 1 else None


def read_claim(raw: Raw) -> tuple[Key, ResourceClaim]:
    wire = msgspec.json.decode(raw, type=_Claim)
    allocation = wire.status.allocation if wire.status else None
    results = allocation.devices.results if allocation and allocation.devices else None
    key = wire.metadata.namespace or "default", wire.metadata.name
    if not (allocation and results):
        return key, ResourceClaim(*key, requests=device_requests(wire.spec))
    return key, ResourceClaim(
        *key,
        tuple(
            ClaimedDevice(
                result.driver,
                result.pool,
                result.device,
                bool(result.admin_access),
                {
                    _unqualified(name, result.driver): amount(name, value)
                    for name, value in (result.consumed_capacity or {}).items()
                },
            )
            for result in results
        ),
        node_terms=node_terms(allocation.node_selector),
    )


def read_taint_rule(raw: Raw) -> tuple[Key, TaintRule | None]:
    """Returns the rule's key, and its record if it keeps pods off any device. Without a selector it does not."""
    wire = msgspec.json.decode(raw, type=_Rule)
    name, selector, taint = wire.metadata.name, wire.spec.device_selector, wire.spec.taint
    if selector is None or taint is None or taint.effect not in _BLOCKING_EFFECTS:
        return ("", name), None
    has_expressions = bool(selector.device_class_name or selector.selectors)
    return ("", name), TaintRule(name, selector.driver, selector.pool, selector.device, has_expressions)


def _device(name: str, wire: _Device, driver: str) -> Device:
    # An attribute is a union: exactly one of string, int, bool and version is set.
    attributes = {
        _unqualified(key, driver): shared_name(value) if isinstance(value, str) else value
        for key, union in (wire.attributes or {}).items()
        for value in union.values()
        if isinstance(value, str | int)
    }
    taints = [taint for taint in wire.taints or () if taint.effect in _BLOCKING_EFFECTS]
    return Device(
        shared_name(name),
        attributes,
        shared_map(_numbers(wire.capacity, driver)),
        {used.counter_set: shared_map(_numbers(used.counters, driver)) for used in wire.consumes_counters or ()},
        bool(taints),
        bool(wire.allow_multiple_allocations),
        shared_name(f"{taints[0].key}={taints[0].value or ''}".rstrip("=")) if taints else None,
    )


def _numbers(values: Mapping[str, _Quantity | RawQuantity] | None, driver: str) -> dict[str, int]:
    quantities = ((name, raw.value if isinstance(raw, _Quantity) else raw) for name, raw in (values or {}).items())
    return {_unqualified(name, driver): amount(name, quantity) for name, quantity in quantities}


def _unqualified(name: str, driver: str) -> str:
    return shared_name(name.removeprefix(f"{driver}/"))
