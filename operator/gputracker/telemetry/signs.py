"""Reads the exporters' signals of faults into the cards' readings."""

from collections import defaultdict
from collections.abc import Collection, Iterator, MutableMapping

from gputracker.ledger.faults.signals import APPLICATION_XIDS
from gputracker.ledger.readings import CardReading, Sign
from gputracker.ledger.records import Node
from gputracker.telemetry import dcgm_names
from gputracker.telemetry.card_queries import ANY_CARD, FRESH_SECONDS, amd, card_in, dcgm, fresh
from gputracker.telemetry.nodes import LONGEST_QUERY, NODE, NodeFinder, for_all, for_nodes
from gputracker.telemetry.prometheus import Labels, Points, Prometheus
from gputracker.telemetry.promql import one_of

# How far back to search for Xids when there is no recent poll.
LOOK_BACK_SECONDS = 3600
# Lower Xids are application errors, or unused. DCGM's number for "no value" is far higher.
_XIDS = range(46, 1000)
_MOST_NAMED = 100

ReadingsByNode = MutableMapping[str, dict[int, CardReading]]


def _agent(name: str, matchers: str = "") -> str:
    return fresh(f"gputracker_card_{name}{{{matchers}$M}}")


def _reason(reason: str) -> str:
    return _agent("fault", f'reason="{reason}",')


# For each signal, the series that are above 0 while a card has the signal, and 0 otherwise.
_READ = f"{_agent('memory_total_bytes')} * 0"
_VERDICTS = {
    "CardLost": (_reason("lost"), _READ),
    "ResetRequired": (_reason("reset_required"), _READ),
    "UncorrectedECC": (
        _reason("uncorrected_ecc"),
        _agent("ecc_errors_total", 'kind="uncorrected",'),
        dcgm(dcgm_names.UNCORRECTED_ERRORS, fresh),
    ),
    "RowRemapFailure": (_agent("row_remap_failure"), dcgm(dcgm_names.ROW_REMAP_FAILED, fresh)),
    "RemapPending": (
        _agent("row_remap_pending"),
        dcgm(dcgm_names.ROW_REMAP_PENDING, fresh),
        dcgm(dcgm_names.PAGE_RETIREMENT_PENDING, fresh),
    ),
    "AMDUnhealthy": (f"({amd('health', fresh)} == bool 0)",),
}


def _verdict(signal: str, comparison: str) -> str:
    return " or ".join(
        f'label_replace(max by ({ANY_CARD}) ({series} {comparison}), "signal", "{signal}", "", "")'
        for series in _VERDICTS[signal]
        if not (series == _READ and comparison == "> 0")
    )


async def read_signs(prometheus: Prometheus, cards: ReadingsByNode, find: NodeFinder, since: float, now: float) -> None:
    """Adds the signals that exporters report to the cards. Xids from before `since` have been read already."""
    signs: defaultdict[tuple[str, int], dict[str, Sign]] = defaultdict(dict)
    verdicts = " or ".join(_verdict(signal, "> 0") for signal in _VERDICTS)
    async for labels, _ in prometheus.rows(for_all(verdicts), now, long=True):
        if place := card_in(labels, find):
            signs[place][labels["signal"]] = Sign(labels["signal"])
    window = f"[{round(min(LOOK_BACK_SECONDS, now - since + FRESH_SECONDS))}s]"
    for name in (*dcgm_names.names_of(dcgm_names.LAST_XID), dcgm_names.XID_COUNT):
        counted = name == dcgm_names.XID_COUNT
        for labels, points in await _samples_of_suspects(prometheus, name, 1 if counted else _XIDS.start, window, now):
            if place := _place_by_uuid(labels, cards, find):
                for code, at in _xids(labels, points, counted=counted):
                    earlier = signs[place].get(code) or Sign(code, at, at)
                    signs[place][code] = Sign(code, min(at, earlier.first or at), max(at, earlier.last or at))
    for (node, index), by_code in signs.items():
        cards[node].setdefault(index, CardReading(index)).signs = tuple(by_code[code] for code in sorted(by_code))


async def read_cleared_signals(
    prometheus: Prometheus, cards: ReadingsByNode, find: NodeFinder, signal: str, nodes: Collection[Node], now: float
) -> None:
    """Marks the cards that an exporter reports not to have the signal. Only nodes that had it are asked."""
    if signal not in _VERDICTS or not nodes:
        return
    query = for_nodes(denial := _verdict(signal, "== 0"), nodes)
    async for labels, _ in prometheus.rows(query if len(query) < LONGEST_QUERY else for_all(denial), now, long=True):
        if (place := card_in(labels, find)) and (card := cards.get(place[0], {}).get(place[1])):
            card.denied = (*card.denied, signal)


async def _samples_of_suspects(
    prometheus: Prometheus, name: str, least: int, window: str, now: float
) -> list[tuple[Labels, Points]]:
    """Reads all samples of the few cards that had an Xid, as the gauge shows only the last one."""
    query = f"max by ({NODE},UUID,uuid) (max_over_time({name}{window})) >= {least}"
    suspects = [labels for labels, _ in await prometheus.instant(query, now, long=True)]
    samples = []
    for at in range(0, len(suspects), _MOST_NAMED):
        batch = suspects[at : at + _MOST_NAMED]
        shared = (label for label in ("UUID", "uuid", *NODE.split(",")) if all(label in labels for labels in batch))
        matcher = next((f"{label}=~{one_of({labels[label] for labels in batch})}" for label in shared), "")
        samples += await prometheus.samples(f"{name}{{{matcher}}}{window}", now)
    return samples


def _place_by_uuid(labels: Labels, cards: ReadingsByNode, find: NodeFinder) -> tuple[str, int] | None:
    """Finds a sample's card by UUID, as the card may have been moved or removed since the sample."""
    if (place := card_in(labels, find)) is None or not (uuid := labels.get("UUID") or labels.get("uuid")):
        return place
    on_node = cards[place[0]]
    if moved := [index for index, card in on_node.items() if card.uuid == uuid]:
        return place[0], moved[0]
    # For a lost card, the Xid is the exporter's only series.
    card = on_node.setdefault(place[1], CardReading(place[1]))
    if card.uuid is None:
        card.uuid, card.pci_address = uuid[:100], labels.get("pci_bus_id", "")[:100] or None
        card.serial = next((labels[name][:100] for name in dcgm_names.SERIAL_LABELS if name in labels), None)
    return place if card.uuid == uuid else None


def _xids(labels: Labels, points: Points, *, counted: bool) -> Iterator[tuple[str, int]]:
    labelled_xid = int(labels["xid"]) if labels.get("xid", "").isdecimal() else 0
    for at, value in points.items():
        xid = (labelled_xid if value > 0 else 0) if counted else value
        if _XIDS.start <= xid < _XIDS.stop and xid not in APPLICATION_XIDS:
            yield f"Xid{int(xid)}", int(at)
