"""One node on a fake clock, with an operator that keeps its GPUNode, and readings as a poll would bring them."""

import asyncio
import copy

from gputracker.ledger.faults.fault import RECOVERED
from gputracker.ledger.readings import CardReading, NodeReading, Sign
from gputracker.ledger.settings import Settings
from gputracker.resources.node_status import NodeView, node_status
from hack.builders import GPU, custom, gpu_node
from tests.history.world import World
from tests.ledgers import figures


def sound(boot="first", cards=4):
    return gpu_node("a", cards).booted(boot)


def sentinel(*events, kind="GpuMemWatch", body=None, since=None):
    """As NVSentinel's platform connector writes it."""
    message = "".join(f"{event} Recommended Action=COMPONENT_RESET;" for event in events)
    reason = f"{kind}Is{'Not' * bool(events)}Healthy"
    return (body or sound()).condition(kind, str(bool(events)), reason, message or "No Health Failures", since)


def with_health(body, resource=GPU, **devices):
    """As the kubelet tells it, with the feature gate ResourceHealthStatus."""
    listed = [{"resourceID": name.replace("_", "-"), "health": health} for name, health in devices.items()]
    statuses = [{"name": "main", "allocatedResourcesStatus": [{"name": resource, "resources": listed}]}]
    return {**body, "status": {**body["status"], "containerStatuses": statuses}}


class Machine(World):
    """With `restarting`, a new operator takes over after every step, and knows only what the GPUNode has."""

    def __init__(self, *, restarting=False, **target):
        super().__init__(**target)
        self._restarting, self._reading, self.status, self.annotations = restarting, None, {}, {}
        self.statuses_written = 0
        self.start()

    def step(self, *bodies, after=60):
        self.now += after
        for body in bodies:
            self.put(copy.deepcopy(body))
        if ("Node", "a") in self.objects:
            self._recount()
        return self

    def read(self, *, after=60, uuids=None, holders=None, denied=(), lost=(), **signals):
        """`card2="Xid79"` is a sample of this moment."""
        self.now += after
        cards = {}
        for index, uuid in enumerate(uuids or [f"GPU-{at}" for at in range(4)]):
            codes = signals.get(f"card{index}", "").split()
            cards[index] = CardReading(
                index,
                uuid=uuid,
                serial=f"S-{uuid}",
                pci_address=f"00000000:1{index}:00.0",
                seen_at=0 if index in lost else self.now,
                signs=tuple(Sign(code, *[self.now] * 2 * code.startswith("Xid")) for code in codes),
                denied=denied,
                holders=tuple(("default", name) for name in (holders or {}).get(index, "").split()),
            )
        self._reading = NodeReading(cards)
        return self.step(after=0)

    def read_nothing(self, after=60):
        self._reading = None
        return self.step(after=after)

    def recovered(self, text):
        self.annotations = {RECOVERED: text}
        self._write()
        return self.step()

    @property
    def cache(self):
        return self.operators["one"].cache

    @property
    def account(self):
        return self.cache.node("a").account

    @property
    def figures(self):
        return figures(self.account)

    @property
    def faults(self):
        return self.status.get("faults", [])

    @property
    def story(self):
        """Each fault's cause, card, and how it has ended."""
        return [(one["cause"], _card(one), one.get("recovery")) for one in self.faults]

    @property
    def hit(self):
        return [one["podName"] + "?" * (one["attribution"] == "Inferred") for one in self.faults[-1].get("pods", ())]

    def _recount(self):
        self.cache.set_reading("a", self._reading)
        if (self.account.expires or float("inf")) <= self.now:
            asyncio.run(self.cache.recount())
        status = node_status(NodeView("a", self.account, None), Settings(), self.status, 1, self.now)
        self.statuses_written += status != self.status
        self.status = status
        self._write()
        if self._restarting:
            self.start().cache.set_reading("a", self._reading)

    def _write(self):
        body = custom("GPUNode", "a", manageMode="Manual") | {"status": self.status}
        body["metadata"]["annotations"] = self.annotations
        self.put(body)


def _card(fault):
    return "node" if fault["scope"] == "Node" else f"{fault['cards'][0]}{'?' * (fault['attribution'] == 'Inferred')}"
