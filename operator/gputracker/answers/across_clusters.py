"""Adds up the answers of several clusters, each of which was answered on its own. All are by the cluster's name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import UNSET, Struct
from msgspec.structs import replace

from gputracker.answers.cost_caveats import CostAnswer
from gputracker.answers.demand_figures import DemandAnswer
from gputracker.answers.demand_sums import total_of_clusters
from gputracker.answers.faults import FaultsAnswer, Reliability
from gputracker.answers.history_coverage import PeriodAnswer, hours_outside
from gputracker.answers.jobs import JobsAnswer, jobs_total
from gputracker.answers.report_figures import FIGURE_KEYS, CapacityGroup, ReportAnswer, ReportBalance, Unshared
from gputracker.answers.status import POOLS_OVERLAP, GPUTotals, Status
from gputracker.cluster.decode.quantities import quantity
from gputracker.history.sums import figure
from gputracker.ledger.errors import UserError
from gputracker.ledger.pools import rounded
from gputracker.resources.base import memory_quantity, seconds, tflops_quantity

_Part = TypeVar("_Part", bound=Struct)
_Past = TypeVar("_Past", bound=PeriodAnswer)
_Costs = TypeVar("_Costs", bound=CostAnswer)
# The counts of cards that are known even where the pods are not.
_WITHOUT_HOLDINGS = ("total_gpus", "unhealthy_gpus")
_BALANCE_KEYS = frozenset(ReportBalance.__struct_fields__).difference(CapacityGroup.__struct_fields__)


def joined_status(grouping: str, clusters: Mapping[str, Status]) -> Status:
    """Each cluster's own status, which has its notes, is under `by_cluster`."""
    statuses = list(clusters.values())
    holdings_known = all(status.holdings_known for status in statuses)
    joined = Status(**_gpu_totals(statuses), holdings_known=holdings_known, by_cluster=dict(clusters))
    groups: defaultdict[str, list[GPUTotals]] = defaultdict(list)
    for cluster, status in clusters.items():
        for name, totals in status.groups(grouping).items():
            # No job runs across two clusters, so their racks of one name are two places.
            groups[f"{cluster}/{name}" if grouping == "place" else name].append(totals)
    joined.set_groups(grouping, {name: GPUTotals(**_gpu_totals(parts)) for name, parts in groups.items()})
    joined.notes = [POOLS_OVERLAP] if grouping == "pool" else []
    return joined


def _gpu_totals(parts: Sequence[GPUTotals]) -> dict[str, Any]:
    knows_holdings = all(part.allocated_gpus is not None for part in parts)
    # A cluster without cards has a memory of 0, which must not turn another's unknown memory into 0.
    with_cards = [part for part in parts if part.total_gpus] or parts
    sums: dict[str, Any] = {}
    for key in GPUTotals.__struct_fields__:
        is_size = key.startswith(("total_", "available_")) and key.endswith(("_vram", "_tflops"))
        values = [value for part in (with_cards if is_size else parts) if (value := getattr(part, key)) is not None]
        counts_cards = key.endswith("_gpus") and key not in _WITHOUT_HOLDINGS
        needs_holdings = counts_cards or key.startswith(("available_", "free_"))
        if not values or (needs_holdings and not knows_holdings):
            continue
        if isinstance(values[0], dict):
            sums[key] = dict(sum(map(Counter, values), Counter[str]()).most_common())
        elif is_size:
            size = sum(map(quantity, values))
            sums[key] = memory_quantity(int(size)) if key.endswith("_vram") else tflops_quantity(round(1000 * size))
        else:
            sums[key] = rounded(sum(values))
    return sums


def joined_report(clusters: Mapping[str, ReportAnswer]) -> ReportAnswer:
    joined, answers = _joined_costs(clusters, "rows"), list(clusters.values())
    recorded = [answer for answer in answers if answer.has_history] or answers
    balances = [answer.balance for answer in recorded if answer.balance]
    has_balance = len(balances) == len(recorded)
    unshared = [answer.unshared for answer in recorded if answer.unshared]
    hours_by_price: Counter[tuple[str, float, int | None]] = Counter()
    prices = {}
    for price in (price for answer in answers for price in answer.prices):
        prices[key := (price.model, price.price, price.rule)] = price
        hours_by_price.update({key: price.gpu_hours})
    by = list(dict.fromkeys(["cluster", *(key for answer in answers for key in answer.by)]))
    for row in joined.rows if "namespace_uid" in by else ():
        row.namespace_uid = row.namespace_uid or ""
    return replace(
        joined,
        by=by,
        total=_sum([answer.total for answer in recorded], FIGURE_KEYS),
        prices=[replace(price, gpu_hours=figure(hours_by_price[key])) for key, price in prices.items()],
        undecided_gpu_hours=figure(sum(answer.undecided_gpu_hours for answer in answers)),
        unshared=_sum(unshared, Unshared.__struct_fields__) if unshared else UNSET,
        balance=_balance(balances) if has_balance else None,
        balances=_named(clusters, "balances") if has_balance else None,
    )


def _balance(parts: Sequence[ReportBalance]) -> ReportBalance:
    """Hours that are None are unknown. A cost that is None is of cards that count in `unpriced_gpu_hours`."""
    unknown = {key: None for key in _BALANCE_KEYS for part in parts if "hours" in key and getattr(part, key) is None}
    return replace(_sum(parts, _BALANCE_KEYS), **unknown)


def joined_jobs(clusters: Mapping[str, JobsAnswer]) -> JobsAnswer:
    joined = _joined_costs(clusters, "jobs", "not_started")
    joined.total = jobs_total(joined.jobs) if joined.has_history or joined.jobs else None
    joined.jobs.sort(key=lambda job: job.started)
    joined.not_started.sort(key=lambda job: job.submitted)
    return joined


def joined_demand(clusters: Mapping[str, DemandAnswer]) -> DemandAnswer:
    joined = _joined_periods(clusters, "models", "gaps", "sampled", "bridged", "lossy", "without_waits")
    return replace(
        joined,
        covered_hours=_covered_hours(joined),
        waits_covered_hours=hours_outside(joined.without_waits, joined.period_hours),
        total=total_of_clusters([answer.total for answer in clusters.values() if answer.total]),
    )


def joined_faults(clusters: Mapping[str, FaultsAnswer]) -> FaultsAnswer:
    joined = _joined_periods(clusters, "faults", "rows", "keeps_failing", "vendor_sheets", "gaps", "bridged", "lossy")
    joined.rows.sort(key=lambda row: (-row.outages, -row.gpu_hours_lost))
    joined.total = _reliability([answer.total for answer in clusters.values() if answer.total])
    if all(answer.covered_hours is not None for answer in clusters.values()):
        return replace(joined, covered_hours=_covered_hours(joined))
    return replace(joined, source="GPUNodes", covered_hours=None, gaps=None, bridged=None, lossy=None)


def _reliability(totals: Sequence[Reliability]) -> Reliability | None:
    """Availability and MTBF are in each cluster's rows. Their sum would need the time that each card was watched."""
    if not totals:
        return None
    counts = {key: sum(getattr(total, key) for total in totals) for key in ("outages", "lasting", "repaired")}
    repair_hours = sum((total.mttr_hours or 0) * total.repaired for total in totals)
    return replace(
        _sum(totals, ("down_hours", "gpu_hours_lost")),
        **counts,
        availability=None,
        mtbf_hours=None,
        mttr_hours=figure(repair_hours / counts["repaired"]) if counts["repaired"] else None,
        causes=dict(sum((Counter(total.causes) for total in totals), Counter[str]()).most_common()),
    )


def _joined_costs(clusters: Mapping[str, _Costs], *lists: str) -> _Costs:
    currencies = {name: answer.currency for name, answer in clusters.items() if answer.has_history}
    if len(set(currencies.values())) > 1:
        each = ", ".join(f"{name} in {currency}" for name, currency in currencies.items())
        raise UserError(f"the costs cannot be added up, as the clusters bill in different currencies: {each}")
    joined = _joined_periods(clusters, *lists, "gaps", "sampled", "bridged", "lossy", "exact_elsewhere")
    return replace(
        joined,
        currency=next(iter(currencies.values()), joined.currency),
        covered_hours=_covered_hours(joined),
        unsure_gpu_hours=figure(sum(answer.unsure_gpu_hours for answer in clusters.values())),
    )


def _joined_periods(clusters: Mapping[str, _Past], *lists: str) -> _Past:
    """A period that ends now ends at another moment for each cluster."""
    answers = list(clusters.values())
    start, end = min(answer.start for answer in answers), max(answer.end for answer in answers)
    common = set.intersection(*(set(answer.notes) for answer in answers))
    notes = (note if note in common else f"{name}: {note}" for name in clusters for note in clusters[name].notes)
    return replace(
        answers[0],
        start=start,
        end=end,
        period_hours=figure((seconds(end) - seconds(start)) / 3600),
        has_history=any(answer.has_history for answer in answers),
        notes=list(dict.fromkeys(notes)),
        hidden=list(dict.fromkeys(path for answer in answers for path in answer.hidden)),
        **{key: _named(clusters, key) for key in lists},
    )


def _covered_hours(answer: CostAnswer | DemandAnswer | FaultsAnswer) -> float:
    """Returns the hours for which every cluster has history."""
    return hours_outside(answer.gaps or (), answer.period_hours) if answer.has_history else 0.0


def _named(clusters: Mapping[str, Struct], key: str) -> list[Any]:
    return [replace(item, cluster=name) for name, answer in clusters.items() for item in getattr(answer, key) or ()]


def _sum(parts: Sequence[_Part], keys: Iterable[str]) -> _Part:
    """A figure that no part has stays None or unset."""
    figures = {key: [value for part in parts if (value := getattr(part, key)) not in (None, UNSET)] for key in keys}
    return replace(parts[0], **{key: figure(sum(values)) for key, values in figures.items() if values})
