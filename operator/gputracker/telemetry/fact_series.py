"""Facts as series, and back. A fact is one series: its labels say what and since when, and its value until when."""

import re
from collections.abc import Iterator
from sys import intern

from gputracker.ledger.facts import FactScrape, FaultFact, HoldingFact, NodeFact
from gputracker.ledger.faults.fault import Fault, Hit
from gputracker.ledger.ledger import Ledger
from gputracker.ledger.usage import busy_parts, holding_usage, own_memory
from gputracker.telemetry.prometheus import Labels

SINCE, UNTIL = "gputracker_facts_since_seconds", "gputracker_facts_until_seconds"
COUNT = "gputracker_facts_series"
HOLDING, NODE = "gputracker_holding_until_seconds", "gputracker_node_until_seconds"
FAULT, FAULT_COUNT = "gputracker_fault_until_seconds", "gputracker_facts_faults"
# Of those that last. With more, the count tells that some are missing.
MOST_FAULTS = 10_000
LOAD, MEMORY = "gputracker_holding_load_ratio", "gputracker_holding_memory_bytes"
_MEANINGS = {
    SINCE: "This scrape has every fact since then.",
    UNTIL: "The time of this scrape, by the clock of the facts.",
    COUNT: "How many series of holdings and of nodes this scrape has.",
    HOLDING: "Until when a pod has held these cards; it has ended if there is an outcome.",
    NODE: "Until when a node has stood so.",
    FAULT_COUNT: "How many faults this scrape should have.",
    FAULT: "Until when a fault has lasted; it has ended if there is a recovery.",
    LOAD: "The part of a pod's cards that computes.",
    MEMORY: "The memory in use on the fullest of a pod's cards.",
}
_SPECIAL = re.compile(r'[\\"\n]')
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def fact_lines(page: FactScrape, ledger: Ledger) -> Iterator[str]:
    """Written here, as the client library takes ten times as long over so many labels."""
    yield from (_heading(SINCE), f"{SINCE} {page.since}\n", _heading(UNTIL), f"{UNTIL} {page.until}\n")
    mended = [(fact, until) for fact, until in page.ended if isinstance(fact, FaultFact)]
    yield from (_heading(COUNT), f"{COUNT} {len(page.running) + len(page.nodes) + len(page.ended) - len(mended)}\n")
    yield from (_heading(FAULT_COUNT), f"{FAULT_COUNT} {len(page.faults) + len(mended)}\n", _heading(FAULT))
    yield from (_fault_line(fact, page.until) for fact in page.faults[:MOST_FAULTS])
    yield from (_fault_line(fact, until) for fact, until in mended)
    yield _heading(HOLDING)
    yield from (_holding_line(fact, page.until) for fact in page.running)
    yield from (_holding_line(fact, until) for fact, until in page.ended if isinstance(fact, HoldingFact))
    yield _heading(NODE)
    yield from (_node_line(fact, page.until) for fact in page.nodes)
    yield from (_node_line(fact, until) for fact, until in page.ended if isinstance(fact, NodeFact))
    read = [(ledger.accounts[name], one) for name, one in ledger.readings.items() if name in ledger.accounts]
    yield _heading(LOAD)
    for account, reading in read:
        busy = busy_parts(account, reading)
        for holding in account.holdings:
            if (usage := holding_usage(account, holding, busy)).get("measured_gpus"):
                load = usage["used_gpus"] / usage["measured_gpus"]
                yield f"{LOAD}{{{_holder(holding.pod.namespace, holding.pod.uid)}}} {load:.4f}\n"
    yield _heading(MEMORY)
    for account, reading in read:
        for pod, used in own_memory(account, reading):
            yield f"{MEMORY}{{{_holder(pod.namespace, pod.uid)}}} {used}\n"


def _heading(name: str) -> str:
    return f"# HELP {name} {_MEANINGS[name]}\n# TYPE {name} gauge\n"


def _text(value: str) -> str:
    return value.translate(_ESCAPES) if _SPECIAL.search(value) else value


def _holder(namespace: str, uid: str) -> str:
    """Not `namespace` and `pod`, which Prometheus gives to the pod that it scrapes."""
    return f'holder_namespace="{_text(namespace)}",holder_uid="{_text(uid)}"'


def _holding_line(fact: HoldingFact, until: int) -> str:
    texts = {
        "holder_pod": fact.pod,
        "holder_workload": fact.workload,
        "holder_user": fact.user,
        "holder_queue": fact.queue,
        "node": fact.node,
        "model": fact.model,
        "cards": fact.cards,
        "outcome": fact.outcome,
        "exit_code": "" if fact.exit_code is None else str(fact.exit_code),
        **dict(fact.labels),
    }
    stated = "".join(f'{name}="{_text(value)}",' for name, value in texts.items() if value)
    return (
        f'{HOLDING}{{{_holder(fact.namespace, fact.uid)},{stated}gpus="{fact.gpus!r}",since="{fact.since}",'
        # Four in one, as Mimir takes 30 labels at most.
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
        "cards": ",".join(map(str, fault.cards)) + "?" * fault.guess,
        "node_cards": str(fault.node_cards),
        "uuid": fault.uuid,
        "serial": fault.serial,
        "pci_bus_id": fault.pci_address,
        "driver_version": fault.driver,
        "holder_uids": ",".join(one.uid for one in fault.pods),
        "relapses": str(fault.relapses or ""),
        "recovery": fault.recovery,
    }
    stated = "".join(f'{name}="{_text(value)}",' for name, value in texts.items() if value)
    return f'{FAULT}{{{stated}since="{fault.start}"}} {until}\n'


def own_label(labels: Labels, name: str) -> str:
    """Without honor_labels, Prometheus renames a label of ours that its target has too."""
    return intern(labels.get(f"exported_{name}") or labels.get(name, ""))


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
        node=own_label(labels, "node") or labels["node"],
        model=own_label(labels, "model"),
        gpus=float(labels["gpus"]),
        cards=intern(labels.get("cards", "")),
        submitted=submitted,
        created=created,
        started=started,
        since=int(labels["since"]),
        outcome=intern(labels.get("outcome", "")),
        exit_code=int(labels["exit_code"]) if "exit_code" in labels else None,
    )


def fault_in(labels: Labels) -> FaultFact:
    fault = Fault(
        id=labels["fault"],
        start=int(labels["since"]),
        signals=tuple(labels["signals"].split(",")),
        cards=tuple(map(int, labels["cards"].rstrip("?").split(","))),
        of_node=(own_label(labels, "scope") or labels["scope"]) == "Node",
        guess=labels["cards"].endswith("?"),
        detail=labels.get("detail", ""),
        model=own_label(labels, "model"),
        uuid=labels.get("uuid", ""),
        serial=labels.get("serial", ""),
        pci_address=labels.get("pci_bus_id", ""),
        driver=labels.get("driver_version", ""),
        recovery=labels.get("recovery", ""),
        pods=tuple(Hit("", "", uid, "", guess=False) for uid in labels.get("holder_uids", "").split(",") if uid),
        node_cards=int(labels["node_cards"]),
        relapses=int(labels.get("relapses", 0)),
    )
    return FaultFact(own_label(labels, "node") or labels["node"], fault)


def node_in(labels: Labels) -> NodeFact:
    return NodeFact(
        node=own_label(labels, "node") or labels["node"],
        model=own_label(labels, "model"),
        cards=int(labels["cards"]),
        down=float(labels["down"]),
        stranded=float(labels["stranded"]),
        price=float(labels["price"]) if "price" in labels else None,
        currency=own_label(labels, "currency") or None,
        counted=labels["counted"] == "1",
        created=int(labels["created"]),
        since=int(labels["since"]),
    )
