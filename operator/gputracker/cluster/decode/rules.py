"""Reads selectors, tolerations, affinities and spreads, wherever an object has them."""

import msgspec

from gputracker.cluster.decode.wire import Wire
from gputracker.ledger.records import NodeTerm, PodTerm, Spread, Toleration
from gputracker.ledger.selectors import Requirement, Selector

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class WireToleration(Wire):
    key: str | None = None
    operator: str | None = None
    value: str | None = None
    effect: str | None = None


class _Requirement(Wire):
    key: str = ""
    operator: str = ""
    values: list[str] | None = None


class LabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Requirement] | None = None


class _NodeTerm(Wire):
    match_expressions: list[_Requirement] | None = None
    match_fields: list[_Requirement] | None = None


class NodeTerms(Wire):
    node_selector_terms: list[_NodeTerm] | None = None


class _NodeAffinity(Wire):
    required: NodeTerms | None = msgspec.field(default=None, name=_REQUIRED)


class _PodTerm(Wire):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class _PodAffinity(Wire):
    required: list[_PodTerm] | None = msgspec.field(default=None, name=_REQUIRED)


class Affinity(Wire):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class WireSpread(_PodTerm):
    when_unsatisfiable: str = ""
    max_skew: int = 1
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


def tolerations(listed: list[WireToleration] | None) -> tuple[Toleration, ...]:
    return tuple(Toleration(t.key or "", t.operator or "Equal", t.value or "", t.effect or "") for t in listed or ())


def selector(wire: LabelSelector | None) -> Selector | None:
    if wire is None:
        return None
    equal = (Requirement(key, "In", (value,)) for key, value in (wire.match_labels or {}).items())
    return (*equal, *_requirements(wire.match_expressions))


def node_terms(terms: NodeTerms | None) -> tuple[NodeTerm, ...] | None:
    if terms is None:
        return None
    listed = terms.node_selector_terms or ()
    return tuple(NodeTerm(_requirements(term.match_expressions), _requirements(term.match_fields)) for term in listed)


def pod_terms(affinity: _PodAffinity | None) -> tuple[PodTerm, ...]:
    return tuple(map(_pod_term, affinity.required or ())) if affinity else ()


def spreads(listed: list[WireSpread] | None) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            _pod_term(spread),
            max(1, spread.max_skew),
            spread.min_domains or 1,
            honours_affinity=spread.node_affinity_policy != "Ignore",
            honours_taints=spread.node_taints_policy == "Honor",
        )
        for spread in listed or ()
        if spread.when_unsatisfiable == "DoNotSchedule"
    )


def _requirements(listed: list[_Requirement] | None) -> Selector:
    return tuple(Requirement(rule.key, rule.operator, tuple(rule.values or ())) for rule in listed or ())


def _pod_term(term: _PodTerm) -> PodTerm:
    return PodTerm(
        term.topology_key,
        selector(term.label_selector),
        tuple(term.namespaces or ()),
        selector(term.namespace_selector),
        tuple(term.match_label_keys or ()),
        tuple(term.mismatch_label_keys or ()),
    )
