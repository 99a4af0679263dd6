"""Validates --config, and turns it into settings. The manual's reference is generated from the fields' docstrings."""

import math
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationError,
    model_validator,
)

from gputracker.cli.config_text import ConfigText
from gputracker.cluster.decode.job_kinds.paths import EVERY, steps_of
from gputracker.cluster.decode.job_kinds.registry import job_kind
from gputracker.ledger.catalog import Catalog, Model
from gputracker.ledger.catalog.names import spelling
from gputracker.ledger.durations import duration_seconds
from gputracker.ledger.errors import UserError
from gputracker.ledger.idleness import SHORTEST_IDLE_SECONDS
from gputracker.ledger.periods import ArgumentError, read_moment
from gputracker.ledger.prices import is_recorded_label
from gputracker.ledger.selectors import Selector, SelectorError, any_selector
from gputracker.ledger.settings import (
    DescribedKind,
    DescribedPodSet,
    Oversubscription,
    PriceRule,
    ResourceRow,
    Settings,
)
from gputracker.ledger.sizes import card_memory_bytes
from gputracker.ledger.usage import label_name
from gputracker.resources.base import Part

_PLAIN_MESSAGES = {"extra_forbidden": "is no known setting", "missing": "is missing", "model_type": "should be a map"}
_SMALLEST = Decimal("0.000001")


def _bound_digits(number: Decimal) -> Decimal:
    """Exact arithmetic on a number such as 1e-999999999 or 0e-999999999 would take a billion digits."""
    if 0 < number < _SMALLEST:
        raise ValueError(f"should be at least {_SMALLEST}")
    return round(number, 12)


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a whole number")
    return value


def _check_memory(text: str) -> str:
    if not card_memory_bytes(text):
        raise ValueError("should be a size such as 48GB, above 0 and up to 16TB")
    return text


_ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=253)]
_Figure = Annotated[Decimal, Field(ge=0, le=10**9), AfterValidator(_bound_digits)]
_Ratio = Annotated[Decimal, Field(gt=0, le=1000), AfterValidator(_bound_digits)]
_Portion = Annotated[Decimal, Field(ge=0, le=1), AfterValidator(_bound_digits)]
_Count = Annotated[int, Field(gt=0, le=10**6), BeforeValidator(_refuse_boolean)]


class _Strict(Part):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Model(_Strict):
    name: _ShortText
    """The name of the model, such as `A100 80GB`."""
    vendor: _ShortText | None = None
    """The maker of the card."""
    aliases: tuple[_ShortText, ...] = ()
    """Other names under which node labels or drivers report this model."""
    memory: Annotated[_ShortText, AfterValidator(_check_memory)] | None = None
    """The memory of one card, up to 16 TiB. `16GB` and `16Gi` both mean 16 GiB."""
    tflops: _Figure | None = None
    """Dense FP16 TFLOPS, up to 1,000,000,000."""
    architecture: _ShortText | None = None
    """The name of the architecture, such as `Hopper`."""
    compute_capability: _ShortText | None = None
    """NVIDIA's compute capability, such as `9.0`."""
    power_watts: _Count | None = None
    """The most power that one card draws, from 1 to 1,000,000."""
    mig_slices: Annotated[int, Field(gt=0, le=8), BeforeValidator(_refuse_boolean)] | None = None
    """The number of MIG compute slices in one card, from 1 to 8."""


class _ResourceEntry(_Strict):
    resource: Annotated[_ShortText, Field(pattern=r"^\s*\S+/\S+\s*$")]
    """The name of the resource. Names that differ only by an ending such as `-core` measure the same cards."""
    vendor: _ShortText | None = None
    """The maker of the cards."""
    model: _ShortText | None = None
    """The model of the cards."""
    model_label: _ShortText | None = None
    """The node label whose value is the model."""
    units_per_card: _Count = 1
    """How many units of the resource make one card, from 1 to 1,000,000. Default: 1."""


class _Driver(_Strict):
    driver: Annotated[_ShortText, Field(pattern=r"^\s*[^\s/]+\s*$")]
    """The name of the DRA driver."""
    vendor: _ShortText | None = None
    """The maker of the cards."""
    model: _ShortText | None = None
    """The model of the cards."""


class _Ratios(_Strict):
    vram: _Ratio = Decimal(1)
    """The factor for card memory, above 0 and up to 1,000. Default: 1."""
    tflops: _Ratio = Decimal(1)
    """The factor for TFLOPS, above 0 and up to 1,000. Default: 1."""
    ram_part: _Portion = Decimal(0)
    """The part of a node's main memory that is added to its virtual card memory, from 0 to 1. Default: 0."""
    disk_part: _Portion = Decimal(0)
    """The part of a node's disk that is added to its virtual card memory, from 0 to 1. Default: 0."""


def _read_rule_time(value: object) -> int | None:
    """A date means its first moment in UTC, as it does for --start and --end."""
    try:
        return None if value is None else read_moment("", str(value))
    except ArgumentError as error:
        raise ValueError(error.problem.replace("must", "should", 1)) from None


def _read_node_selector(value: object) -> Selector:
    try:
        selector = any_selector(value)
    except SelectorError as error:
        raise ValueError(f"should be a label selector ({error})") from None
    if unrecorded := [rule.key for rule in selector if not is_recorded_label(rule.key)]:
        raise ValueError(f"should not use the label {unrecorded[0]}, which the history does not record")
    return selector


_RuleTime = Annotated[int | None, PlainValidator(_read_rule_time)]


class _PriceRule(_Strict):
    price: _Figure
    """The price of one card for one hour, from 0 to 1,000,000,000."""
    model: _ShortText | None = None
    """Only cards of this model. `A100` matches every A100, and `A100 80GB` only those."""
    node_selector: Annotated[Any, PlainValidator(_read_node_selector)] = ()
    """Only nodes that had these labels at the time: a map, a label selector, or text as for `kubectl -l`."""
    start: _RuleTime = Field(None, alias="from")
    """The date or time from which the rule applies, in UTC unless it has an offset."""
    end: _RuleTime = Field(None, alias="until")
    """The date or time at which the rule ends. A date means 00:00, so `2026-12-01` ends November."""


def _read_idle_time(value: object) -> int:
    """Work is judged by the quarter of an hour, and readings are searched for seven days."""
    seconds = duration_seconds(str(value))
    if seconds is None or not SHORTEST_IDLE_SECONDS <= seconds <= 6 * 86400:
        raise ValueError("should be a length of time from 15m to 6d, such as 2h")
    return seconds


def _read_path(value: object) -> tuple[str, ...]:
    return steps_of(str(value).strip())


def _read_paths(value: object) -> tuple[tuple[str, ...], ...]:
    paths = value if isinstance(value, list) else [value]
    if any(str(path).isdecimal() for path in paths):
        raise ValueError("should be a path such as spec.replicas (defaultReplicas takes a number)")
    return tuple(map(_read_path, paths))


_Path = Annotated[Any, PlainValidator(_read_path)]


class _PodSet(_Strict):
    template: _Path = ()
    """The path of a pod template or a pod's spec, such as `spec.roles[*].pod`. A `*` stands for every item."""
    resources: _Path = ()
    """In place of `template`: the path of one pod's `requests` and `limits`."""
    placement: _Path = ()
    """With `resources`: the path of the map with the pod's `nodeSelector`, `tolerations`, `affinity` and the like.

    Default: the map that has the resources.
    """
    replicas: Annotated[Any, PlainValidator(_read_paths)] = ()
    """The path of the number of pods, or a list of paths whose numbers are multiplied."""
    default_replicas: Annotated[int, Field(ge=0, le=10**6), BeforeValidator(_refuse_boolean)] = 1
    """The number of pods if none of the paths in `replicas` is set. Default: 1."""

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if bool(self.template) == bool(self.resources) or (self.template and self.placement):
            raise ValueError("should have either `template`, or `resources` with an optional `placement`")
        wildcards = (self.template or self.resources).count(EVERY)
        if any(path.count(EVERY) > wildcards for path in (self.placement, *self.replicas)):
            raise ValueError("should have no more * in `replicas` or `placement` than in `template` or `resources`")
        return self


class _JobKind(_Strict):
    group: Annotated[_ShortText, Field(pattern=r"^\s*[^\s/]+\s*$")]
    """The API group of the kind."""
    kind: _ShortText
    """The name of the kind. A kind that is built in cannot be described."""
    pod_sets: list[_PodSet] = Field(max_length=50)
    """The sets of equal pods that such a job starts. An empty list means that it starts no pod."""


class Config(_Strict):
    catalog: list[_Model] = Field([], max_length=10_000)
    """GPU models to add to the built-in ones, or to correct."""
    resources: list[_ResourceEntry] = Field([], max_length=1000)
    """More extended resources that are counted as cards."""
    drivers: list[_Driver] = Field([], max_length=1000)
    """More DRA drivers whose devices are counted as cards."""
    ignore: list[_ShortText] = Field([], max_length=1000)
    """Resources, DRA drivers and signs of GPU sharing that must not flag a node. `*` matches any text."""
    prices: dict[_ShortText, _Figure] = Field({}, max_length=1000)
    """The price of one card for one hour, by model, such as `{T4: 0.35}`. A GPUNode's `costPerHour` overrides it.

    A change does not affect past costs.
    """
    price_rules: list[_PriceRule] = Field([], max_length=1000)
    """Prices that also apply to the past. The first rule that matches overrides `prices` and `costPerHour`."""
    currency: _ShortText = Settings().currency
    """The currency of all prices. A change does not affect past costs. Default: USD."""
    idle_after: Annotated[int, PlainValidator(_read_idle_time)] = Settings().idle_after_seconds
    """How long a job's cards must do no work before the job is idle, from `15m` to `6d`. Default: `1h`."""
    oversubscription: _Ratios = _Ratios()
    """How the `virtual*` fields of a GPUNode's status are worked out."""
    report_labels: list[_ShortText] | None = Field(None, max_length=10)
    """The pod labels that the history records, so that reports and budgets can use them.

    Default: `team`, `project`, `app` and `app.kubernetes.io/name`.
    """
    user_labels: list[_ShortText] = Field([], max_length=20)
    """More pod annotations or labels that name a person. They are tried before the built-in ones."""
    verify_creators: bool = False
    """Whether the operator verifies who created each pod. The chart sets it with `creatorPolicy.enabled`."""
    job_kinds: list[_JobKind] = Field([], max_length=200)
    """More kinds of job that `fit` can judge."""
    reservation_namespaces: tuple[_ShortText, ...] = Settings().reservation_namespaces
    """The namespaces in which KAI or Run:ai keeps its reservation pods.

    Default: `kai-resource-reservation` and `runai-reservation`.
    """


class _Item(NamedTuple):
    # The entry's key or position in its section.
    step: str | int
    name: str
    identity: Hashable
    content: object


def read_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    text = ConfigText(path)
    try:
        config = Config.model_validate(text.values)
    except ValidationError as error:
        first = error.errors()[0]
        rule = first["msg"].removeprefix("Input ").removeprefix("Value error, ")
        problem = _PLAIN_MESSAGES.get(first["type"], f"{rule}, but is {str(first['input'])[:60]}")
        raise UserError(f"{text.place(first['loc'])} {problem}") from None
    _refuse_conflicts(config, text)
    ratios = config.oversubscription
    labels = Settings().report_labels if config.report_labels is None else config.report_labels
    return Settings(
        Catalog(map(_model, config.catalog)),
        tuple(ResourceRow(**row.model_dump()) for row in config.resources),
        config.prices,
        config.currency.upper(),
        tuple(dict.fromkeys(labels)),
        config.reservation_namespaces,
        Oversubscription(*map(Fraction, (ratios.vram, ratios.tflops, ratios.ram_part, ratios.disk_part))),
        tuple(ResourceRow(row.driver.lower(), row.vendor, row.model) for row in config.drivers),
        tuple(config.ignore),
        (*config.user_labels, *Settings().user_labels),
        config.idle_after,
        tuple(_price_rule(rule, position, text) for position, rule in enumerate(config.price_rules)),
        verify_creators=config.verify_creators,
        job_kinds=tuple(_described_kind(row, position, text) for position, row in enumerate(config.job_kinds)),
    )


def _described_kind(row: _JobKind, position: int, text: ConfigText) -> DescribedKind:
    if job_kind(row.kind, row.group.lower()):
        raise UserError(f"{text.place(('jobKinds', position))} describes {row.kind}, which is built in. Remove it")
    pod_sets = (DescribedPodSet(**dict(pod_set)) for pod_set in row.pod_sets)
    return DescribedKind(row.group.lower(), row.kind, tuple(pod_sets))


def _price_rule(rule: _PriceRule, position: int, text: ConfigText) -> PriceRule:
    start, end = -math.inf if rule.start is None else rule.start, math.inf if rule.end is None else rule.end
    if start >= end:
        raise UserError(
            f"{text.place(('priceRules', position))} would never apply: `until` must be later than `from`. "
            "A date means the start of that day, so one day needs the next one as its `until`"
        )
    return PriceRule(rule.price, rule.model, rule.node_selector, start, end)


def _refuse_conflicts(config: Config, text: ConfigText) -> None:
    """Two entries for one model, resource, driver, label or kind must agree, since only one of them would count."""
    prices = (_Item(name, name, spelling(name), price) for name, price in config.prices.items())
    models = (
        _Item(position, row.name, (spelling(row.name), card_memory_bytes(row.memory or "")), row)
        for position, row in enumerate(config.catalog)
    )
    resources = (_Item(position, row.resource, row.resource, row) for position, row in enumerate(config.resources))
    drivers = (_Item(position, row.driver, row.driver.lower(), row) for position, row in enumerate(config.drivers))
    labels = (
        _Item(position, label, label_name(label), label) for position, label in enumerate(config.report_labels or ())
    )
    kinds = (
        _Item(position, row.kind, (row.group.lower(), row.kind), row) for position, row in enumerate(config.job_kinds)
    )
    sections = {
        "prices": prices,
        "catalog": models,
        "resources": resources,
        "drivers": drivers,
        "reportLabels": labels,
        "jobKinds": kinds,
    }
    for section, entries in sections.items():
        seen: dict[Hashable, _Item] = {}
        for entry in entries:
            first = seen.setdefault(entry.identity, entry)
            if first.content != entry.content:
                raise UserError(
                    f"{text.place((section, entry.step))} conflicts with line {text.line((section, first.step))}, "
                    f"which is also about {first.name}. Merge the two, or remove one"
                )


def _model(row: _Model) -> Model:
    return Model(
        row.name,
        row.vendor,
        card_memory_bytes(row.memory or "") or None,
        None if row.tflops is None else int(row.tflops * 1000),
        row.architecture,
        row.compute_capability,
        row.power_watts,
        row.mig_slices,
        row.aliases,
    )
