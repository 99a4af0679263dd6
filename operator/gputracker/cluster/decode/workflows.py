"""Reads the steps of an Argo Workflow that have not started.

https://github.com/argoproj/argo-workflows/blob/main/pkg/apis/workflow/v1alpha1/workflow_types.go
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from gputracker.cluster.decode.creation_failures import resources_named_in
from gputracker.cluster.decode.limits import LONGEST_NAME, LONGEST_TEXT, MOST_RESOURCES
from gputracker.cluster.decode.parent_jobs import parent_job
from gputracker.cluster.decode.pods import template_pod
from gputracker.cluster.decode.wire import UNREADABLE, Key, Metadata, Raw, Wire, key_in, shared_name, unix_time
from gputracker.ledger.jobs import ParentJob, Part, PodSet
from gputracker.ledger.phrases import quoted
from gputracker.ledger.records import Pod, Workload
from gputracker.resources.base import Json

# For one Workflow: how many pending steps, and how many different pods, are read.
_MOST_STEPS, _MOST_TEMPLATES = 200, 64
_LONGEST_PATCH = 4096
# A template inherits these fields of a pod's spec from its Workflow.
_INHERITED = ("nodeSelector", "tolerations", "affinity", "schedulerName")
# Argo's messages for a lock, for its limit on Workflows that run at once, and for its limit on new pods.
_HELD = re.compile(r"Waiting for .* lock|has been postponed|rate-limit reached")
# Argo also copies the state of a step's pod into the step's message.
_HAS_POD = re.compile(r"Unschedulable|SchedulingGated|PodInitializing|ContainerCreating|ErrImage|ImagePull")
_REFUSED = re.compile(r"forbidden|exceeded quota|admission webhook|is invalid")
_PARAMETER = re.compile(r"\{\{\s*([\w.-]{1,253})\s*\}\}")
# A patch is JSON or YAML, and only the extended resources in it are read.
# The last repetition is not possessive, because Python 3.11.2 would then end the match in the wrong place.
_AMOUNTS = re.compile(r"""(?:limits|requests)["']?\s*+:\s*+\{?((?:[\s,"']*+[\w./-]++["']?\s*+: *+["']?[\w.?]++)*)""")
_EXTENDED = re.compile(r"""(?<![\w.-])([\w.-]+/[\w.-]+)["']?\s*:\s*["']?([\w.?]+)""")


class _Parameter(Wire):
    name: str = ""
    value: str | int | None = None


class _Parameters(Wire):
    parameters: list[_Parameter] | None = None

    def named(self, prefix: str) -> dict[str, str]:
        given = (parameter for parameter in self.parameters or () if parameter.value is not None)
        return {f"{prefix}.parameters.{parameter.name}": str(parameter.value) for parameter in given}


class _TemplateReference(Wire):
    name: str = ""
    template: str = ""
    cluster_scope: bool | None = None


class _Node(Wire):
    type: str = ""
    phase: str | None = None
    name: str = ""
    display_name: str | None = None
    template_name: str | None = None
    template_scope: str | None = None
    template_ref: _TemplateReference | None = None
    message: str | None = None
    started_at: str | None = None
    host_node_name: str | None = None
    inputs: _Parameters | None = None

    @property
    def stored_as(self) -> str:
        """Returns the key of the step's template in `storedTemplates`, if it is not one of the Workflow's own."""
        if ref := self.template_ref:
            return f"{'cluster' if ref.cluster_scope else 'namespaced'}/{ref.name}/{ref.template}"
        return f"{self.template_scope}/{self.template_name}"


class _Status(Wire):
    phase: str | None = None
    message: str | None = None
    nodes: dict[str, _Node] | None = None
    compressed_nodes: str | None = None
    offload_node_status_version: str | None = None
    stored_templates: dict[str, Json] | None = None
    stored_workflow_template_spec: Json | None = None


class _Workflow(Wire):
    metadata: Metadata
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"null")


class _Phase(Wire):
    phase: str | None = None


def read_workflow(raw: Raw) -> tuple[Key, ParentJob | None]:
    wire = msgspec.json.decode(raw, type=_Workflow)
    key = key_in(wire.metadata)
    ref = Workload("Workflow", key[1], "argoproj.io")
    # Argo's usual CRD checks no field, and one tenant's malformed Workflow must not show in everyone's answer.
    with contextlib.suppress(*UNREADABLE):
        # Most Workflows have ended, and their status is large.
        if (msgspec.json.decode(wire.status, type=_Phase | None) or _Phase()).phase in (None, "", "Pending", "Running"):
            status = msgspec.json.decode(wire.status, type=_Status | None) or _Status()
            spec = (status.stored_workflow_template_spec or {}) | msgspec.json.decode(wire.spec)
            steps = _Steps(key[0], ref, spec, status)
            has_begun = status.nodes or status.compressed_nodes or status.offload_node_status_version
            parts = tuple(steps.pending() if has_begun else steps.whole(unix_time(wire.metadata.creation_timestamp)))
            if parts and not spec.get("shutdown"):
                return key, parent_job(wire.metadata, ref, parts, suspended=bool(spec.get("suspend")))
    return key, None


class _Steps:
    def __init__(self, namespace: str, ref: Workload, spec: Json, status: _Status) -> None:
        self._namespace, self._ref, self._spec, self._status = namespace, ref, spec, status
        self._templates = {template.get("name"): template for template in spec.get("templates") or ()}
        self._templates |= status.stored_templates or {}
        self._arguments = msgspec.convert(spec.get("arguments") or {}, _Parameters).named("workflow")
        # By a template's name and what its patch asks for.
        self._pods: dict[tuple[str, tuple[tuple[str, str], ...]], Pod | None] = {}

    def pending(self) -> Iterator[Part]:
        """Yields each step that is not known to have a pod."""
        nodes = (self._status.nodes or {}).items()
        steps = ((key, node) for key, node in nodes if (node.type, node.phase) == ("Pod", "Pending"))
        unplaced = (step for step in steps if not (step[1].host_node_name or _HAS_POD.match(step[1].message or "")))
        for node_id, node in itertools.islice(unplaced, _MOST_STEPS):
            template = node.stored_as if node.stored_as in self._templates else node.template_name or ""
            message = (node.message or "")[:LONGEST_TEXT]
            failure = shared_name(message) if _REFUSED.search(message) else None
            # A quota's refusal has the amounts as they were after all parameters and patches.
            stated = {name: str(n) for name, n in resources_named_in(failure or "").items() if n}
            inputs = node.inputs.named("inputs") if node.inputs else {}
            if part := self._part(template, inputs, stated):
                yield replace(
                    part,
                    name=f"step {(node.display_name or node.name)[:LONGEST_NAME]}",
                    # A step's id and the name of its pod end with the same hash.
                    suffix=node_id.removeprefix(self._ref.name)[:LONGEST_NAME],
                    since=unix_time(node.started_at),
                    failure=failure,
                    held=_held(message),
                )

    def whole(self, since: float | None) -> Iterator[Part]:
        """Yields one part for a Workflow that has not begun. Which of its templates will run, and when, is unknown."""
        parts = (self._part(name, {}, {}) for name in itertools.islice(self._templates, _MOST_TEMPLATES))
        if pod_sets := tuple(pod_set for part in parts if part for pod_set in part.pod_sets):
            yield Part(pod_sets, since=since, held=_held(self._status.message or ""), is_guessed=True)

    def _part(self, name: str, inputs: Mapping[str, str], stated: Mapping[str, str]) -> Part | None:
        """Returns the template's pod, if it may want cards."""
        patches = (source.get("podSpecPatch") or "" for source in (self._spec, self._templates.get(name, {})))
        patched = {**_patched("\n".join(patches), {**self._arguments, **inputs}), **stated}
        known = tuple((resource, amount if amount.isdecimal() else "1") for resource, amount in patched.items())
        if (name, known) not in self._pods and len(self._pods) < _MOST_TEMPLATES:
            self._pods[name, known] = self._make_pod(name, known)
        if (pod := self._pods.get((name, known))) is None:
            return None
        return Part((PodSet(pod, 1),), is_guessed=not all(amount.isdecimal() for amount in patched.values()))

    def _make_pod(self, name: str, patched: tuple[tuple[str, str], ...]) -> Pod | None:
        template = self._templates.get(name, {})
        in_set = (template.get("containerSet") or {}).get("containers") or ()
        main, *others = [*filter(None, (template.get("container"), template.get("script"))), *in_set] or [{}]
        resources = main.get("resources") or {}
        amounts = {side: (resources.get(side) or {}) | dict(patched) for side in ("requests", "limits")}
        spec = {field: value for field in _INHERITED if (value := template.get(field) or self._spec.get(field))}
        spec["containers"] = [
            {"name": "main", **main, "resources": amounts},
            *others,
            *(template.get("sidecars") or ()),
        ]
        marks = [source or {} for source in (self._spec.get("podMetadata"), template.get("metadata"))]
        meta = {side: (marks[0].get(side) or {}) | (marks[1].get(side) or {}) for side in ("labels", "annotations")}
        pod = template_pod({"name": self._ref.name, "namespace": self._namespace, **meta}, spec)
        is_special = pod.annotations or any("/" in resource for resource in pod.requests)
        return replace(pod, workload=self._ref) if is_special else None


def _held(message: str) -> str | None:
    return shared_name(quoted("Argo", message)) if _HELD.search(message[:LONGEST_TEXT]) else None


def _patched(patch: str, parameters: Mapping[str, str]) -> dict[str, str]:
    """Returns the extended resources that a podSpecPatch sets. An amount that is not known is a question mark."""
    text = _PARAMETER.sub(lambda match: parameters.get(match[1], "?")[:LONGEST_NAME], patch[:_LONGEST_PATCH])
    # What is left in braces is an expression.
    text = re.sub(r"\{\{=[^{}]*\}\}", "?", text[:_LONGEST_PATCH])
    pairs = (pair for amounts in _AMOUNTS.findall(text) for pair in _EXTENDED.findall(amounts))
    return dict(itertools.islice(pairs, MOST_RESOURCES))
