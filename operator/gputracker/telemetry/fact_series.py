"""Encodes and decodes history records. Each is one series: its labels hold its fields, and its value is its end."""

import re
from collections.abc import Iterator
from functools import lru_cache
from sys import intern

from gputracker.ledger.facts import FactScrape, FaultFact, HoldingFact, NodeFact
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.usage import busy_parts, holding_usage, memory_by_pod
from gputracker.telemetry.prometheus import Labels

SINCE, UNTIL = "gputracker_facts_since_seconds", "gputracker_facts_until_seconds"
COUNT = "gputracker_facts_series"
HOLDING, NODE = "gputracker_holding_until_seconds", "gputracker_node_until_seconds"
FAULT, FAULT_COUNT = "gputracker_fault_until_seconds", "gputracker_facts_faults"
# The most open faults in a scrape. FAULT_COUNT still counts all, so that a reader notices the missing ones.
MOST_FAULTS = 10_000
LOAD, MEMORY = "gputracker_holding_load_ratio", "gputracker_holding_memory_bytes"
_MEANINGS = {
    SINCE: "Unix time since which this scrape has every history record.",
    UNTIL: "Unix time of this scrape, by the operator's clock.",
    COUNT: "Number of holding and node records in this scrape.",
    HOLDING: "Unix time until which a pod has held these cards. The outcome label is set once it has released them.",
    NODE: "End time of this period of the node's capacity and price, in Unix time.",
    FAULT_COUNT: "Number of fault records that this scrape should have.",
    FAULT: "Unix time until which a fault has lasted. The recovery label is set once it has ended.",
    LOAD: "Mean load of a pod's cards, from 0 to 1.",
    MEMORY: "Memory in use on the fullest of a pod's cards.",
}
# The suffix of a `cards` or an `outcome` label whose value is a guess.
_GUESS = "?"
_SPECIAL = re.compile(r'[\\"\n]')
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def fact_lines(page: FactScrape, ledger: Ledger) -> Iterator[str]:
    """Yields the lines of the records. The client library would take ten times as long over so many labels."""
    yield from (_heading(SINCE), f"{SINCE} {page.since}\n", _heading(UNTIL), f"{UNTIL} {page.until}\n")
    ended_faults = [(fact, until) for fact, until in page.ended if isinstance(fact, FaultFact)]
    yield from (
        _heading(COUNT),
        f"{COUNT} {len(page.running) + len(page.nodes) + len(page.ended) - len(ended_faults)}\n",
    )
    yield from (_heading(FAULT_COUNT), f"{FAULT_COUNT} {len(page.faults) + len(ended_faults)}\n", _heading(FAULT))
    yield from (_fault_line(fact, page.until) for fact in page.faults[:MOST_FAULTS])
    yield from (_fault_line(fact, until) for fact, until in ended_faults)
    yield _heading(HOLDING)
    yield from (_holding_line(fact, page.until) for fact in page.running)
    yield from (_holding_line(fact, until) for fact, until in page.ended if isinstance(fact, HoldingFact))
    yield _heading(NODE)
    yield from (_node_line(fact, page.until) for fact in page.nodes)
    yield from (_node_line(fact, until) for fact, until in page.ended if isinstance(fact, NodeFact))
    read = [(ledger.accounts[name], reading) for name, reading in ledger.readings.items() if name in ledger.accounts]
    yield _heading(LOAD)
    for account, reading in read:
        busy = busy_parts(account, reading)
        for holding in account.holdings:
            if (usage := holding_usage(account, holding, busy)).get("measured_gpus"):
                load = usage["used_gpus"] / usage["measured_gpus"]
                yield f"{LOAD}{{{_holder(holding.pod.namespace, holding.pod.uid)}}} {load:.4f}\n"
    yield _heading(MEMORY)
    for account, reading in read:
        for pod, used in memory_by_pod(account, reading):
            yield f"{MEMORY}{{{_holder(pod.namespace, pod.uid)}}} {used}\n"


def _heading(name: str) -> str:
    return f"# HELP {name} {_MEANINGS[name]}\n# TYPE {name} gauge\n"


def _text(value: str) -> str:
    return value.translate(_ESCAPES) if _SPECIAL.search(value) else value


def _holder(namespace: str, uid: str) -> str:
    """Returns the labels that identify a holder. Prometheus uses `namespace` and `pod` for the pod that it scrapes."""
    return f'holder_namespace="{_text(namespace)}",holder_uid="{_text(uid)}"'


def _marked(value: str, *, guess: bool) -> str:
    return value + _GUESS if guess else value


def _holding_line(fact: HoldingFact, until: int) -> str:
    texts = {
        "holder_pod": fact.pod,
        "holder_workload": fact.workload,
        "holder_user": fact.user,
        "holder_queue": fact.queue,
        "node": fact.node,
        "model": fact.model,
        "cards": _marked(",".join(map(str, fact.cards)), guess=not fact.cards_exact),
        "outcome": _marked(fact.outcome, guess=fact.may_end_later),
        "exit_code": "" if fact.exit_code is None else str(fact.exit_code),
        **dict(fact.labels),
    }
    stated = "".join(f'{name}="{_text(value)}",' for name, value in texts.items() if value)
    return (
        f'{HOLDING}{{{_holder(fact.namespace, fact.uid)},{stated}gpus="{fact.gpus!r}",since="{fact.since}",'
        # Four values share one label, as Mimir takes 30 labels at most.
        f'origin="{fact.run},{fact.submitted},{fact.created},{fact.started}"}} {until}\n'
    )


def _node_line(fact: NodeFact, until: int) -> str:
    price = "" if fact.price is None else f'price="{fact.price!r}",'
    currency = f'currency="{_text(fact.currency)}",' if fact.currency else ""
    return (
        f'{NODE}{{node="{_text(fact.node)}",model="{_text(fact.model)}",cards="{fact.cards}",down="{fact.down!r}",'
        f'stranded="{fact.stranded!r}",{price}{currency}counted="{int(fact.counted)}",'
        f'created="{fact.created}",since="{fact.since}"}} {until}\n'
    )


def _fault_line(fact: FaultFact, until: int) -> str:
    fault = fact.fault
    texts = {
        "node": fact.node,
        "model": fault.model,
        "fault": fault.id,
        "severity": fault.cause.severity,
        "signals": ",".join(fault.signals),
        "detail": fault.detail,
        "scope": "Node" if fault.of_node else "Card",
        "cards": _marked(",".join(map(str, fault.cards)), guess=fault.guess),
        "node_cards": str(fault.node_cards),
        "uuid": fault.uuid,
        "serial": fault.serial,
        "pci_bus_id": fault.pci_address,
        "driver_version": fault.driver,
        "holder_uids": ",".join(hit.uid for hit in fault.pods),
        "relapses": str(fault.relapses or ""),
        "recovery": fault.recovery,
    }
    stated = "".join(f'{name}="{_text(value)}",' for name, value in texts.items() if value)
    return f'{FAULT}{{{stated}since="{fault.start}"}} {until}\n'


def exported_label(labels: Labels, name: str) -> str:
    """Returns a label as the operator set it. Without honor_labels, Prometheus renames one that the target has too."""
    return intern(labels.get(f"exported_{name}") or labels.get(name, ""))


@lru_cache(maxsize=1024)
def _card_indices(label: str) -> tuple[int, ...]:
    return tuple(int(index) for index in label.removesuffix(_GUESS).split(",") if index)


def holding_in(labels: Labels) -> HoldingFact:
    """Raises KeyError or ValueError if labels have been dropped or rewritten."""
    run, submitted, created, started = map(int, labels["origin"].split(","))
    return HoldingFact(
        uid=labels["holder_uid"],
        namespace=intern(labels["holder_namespace"]),
        pod=labels["holder_pod"],
        workload=intern(labels["holder_workload"]),
        run=run,
        user=intern(labels.get("holder_user", "")),
        queue=intern(labels.get("holder_queue", "")),
        labels=tuple(sorted((intern(name), intern(value)) for name, value in labels.items() if name[:6] == "label_")),
        node=exported_label(labels, "node") or labels["node"],
        model=exported_label(labels, "model"),
        gpus=float(labels["gpus"]),
        cards=_card_indices(labels.get("cards", "")),
        cards_exact=not labels.get("cards", "").endswith(_GUESS),
        submitted=submitted,
        created=created,
        started=started,
        since=int(labels["since"]),
        outcome=intern(labels.get("outcome", "").removesuffix(_GUESS)),
        may_end_later=labels.get("outcome", "").endswith(_GUESS),
        exit_code=int(labels["exit_code"]) if "exit_code" in labels else None,
    )


def fault_in(labels: Labels) -> FaultFact:
    fault = Fault(
        id=labels["fault"],
        start=int(labels["since"]),
        signals=tuple(labels["signals"].split(",")),
        cards=_card_indices(labels["cards"]),
        of_node=(exported_label(labels, "scope") or labels["scope"]) == "Node",
        guess=labels["cards"].endswith(_GUESS),
        detail=labels.get("detail", ""),
        model=exported_label(labels, "model"),
        uuid=labels.get("uuid", ""),
        serial=labels.get("serial", ""),
        pci_address=labels.get("pci_bus_id", ""),
        driver=labels.get("driver_version", ""),
        recovery=labels.get("recovery", ""),
        pods=tuple(Hit("", "", uid, "", guess=False) for uid in labels.get("holder_uids", "").split(",") if uid),
        node_cards=int(labels["node_cards"]),
        relapses=int(labels.get("relapses", 0)),
    )
    return FaultFact(exported_label(labels, "node") or labels["node"], fault)


def node_in(labels: Labels) -> NodeFact:
    return NodeFact(
        node=exported_label(labels, "node") or labels["node"],
        model=exported_label(labels, "model"),
        cards=int(labels["cards"]),
        down=float(labels["down"]),
        stranded=float(labels["stranded"]),
        price=float(labels["price"]) if "price" in labels else None,
        currency=exported_label(labels, "currency") or None,
        counted=labels["counted"] == "1",
        created=int(labels["created"]),
        since=int(labels["since"]),
    )
