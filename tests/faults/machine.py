"""One node on a fake clock, whose GPUNode the real reconciler and writer keep, with readings as a poll brings them."""

import asyncio
import copy
import functools
import json

from gputracker.clock import Clock
from gputracker.controller.gpu_node import GPUNodeReconciler
from gputracker.controller.owner_notices import OwnerNotices
from gputracker.controller.provisioning.provisioner import Provisioner
from gputracker.controller.runtime.crds import InstalledCrds
from gputracker.controller.runtime.events import Events
from gputracker.controller.runtime.work_queue import WorkQueue
from gputracker.controller.runtime.write_limiter import WriteLimiter
from gputracker.controller.runtime.writer import Writer
from gputracker.ledger.faults.fault import RECOVERED
from gputracker.ledger.readings import CardReading, NodeReading, Sign
from gputracker.resources import kinds
from gputracker.resources.crds import custom_resource_definitions
from hack.builders import GPU, custom, gpu_node
from tests.history.world import World
from tests.ledgers import figures


def sound(boot="first", cards=4):
    return gpu_node("a", cards).booted(boot)


def sentinel(*events, kind="GpuMemWatch", body=None, since=None):
    """Returns the node with a condition as NVSentinel's platform connector writes it."""
    message = "".join(f"{event} Recommended Action=COMPONENT_RESET;" for event in events)
    reason = f"{kind}IsNotHealthy" if events else f"{kind}IsHealthy"
    return (body or sound()).condition(kind, str(bool(events)), reason, message or "No Health Failures", since)


def with_health(body, resource=GPU, **devices):
    """Returns the pod with its devices' health, as the kubelet reports it with the gate ResourceHealthStatus."""
    listed = [{"resourceID": name.replace("_", "-"), "health": health} for name, health in devices.items()]
    statuses = [{"name": "main", "allocatedResourcesStatus": [{"name": resource, "resources": listed}]}]
    return {**body, "status": {**body["status"], "containerStatuses": statuses}}


class Machine(World):
    """With `restarting`, a new operator takes over after every step, and knows only what the GPUNode has."""

    def __init__(self, *, restarting=False, **target):
        super().__init__(**target)
        self._restarting, self._reading, self.statuses_written = restarting, None, 0
        self.start()

    def start(self, *arguments, **named):
        operator = super().start(*arguments, **named)
        clock = Clock(lambda: self.now)
        queue, events = WorkQueue(clock), Events(self, lambda: True, clock)
        self.events = events._waiting
        self._writer = Writer(self, _installed_crds(), events, lambda: True)
        provisioner = Provisioner(operator.cache, queue, self._writer, None)
        limiter = WriteLimiter(queue, 1)
        self.owners = OwnerNotices(operator.cache, limiter)
        self._reconciler = GPUNodeReconciler(operator.cache, queue, limiter, provisioner, self.owners, events, clock)
        return operator

    async def request_json(self, method, path, params, body):
        """Receives the writer's requests, and stores the status with the world's other objects."""
        assert (method, path) == ("PUT", kinds.GPU_NODE.path(name="a", subresource="status"))
        self.statuses_written += 1
        self.put(copy.deepcopy(self._gpu_node | {"status": body["status"]}))
        return self._gpu_node

    def step(self, *bodies, after=60):
        self.now += after
        for body in bodies:
            self.put(copy.deepcopy(body))
        if ("Node", "a") in self.objects:
            self._reconcile()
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
                signs=tuple(Sign(code, self.now, self.now) if code.startswith("Xid") else Sign(code) for code in codes),
                denied=denied,
                holders=tuple(("default", name) for name in (holders or {}).get(index, "").split()),
            )
        self._reading = NodeReading(cards)
        return self.step(after=0)

    def read_nothing(self, after=60):
        self._reading = None
        return self.step(after=after)

    def recovered(self, text):
        self._gpu_node["metadata"]["annotations"] = {RECOVERED: text}
        self.put(self._gpu_node)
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
    def status(self):
        return self.objects.get(("GPUNode", "a"), {}).get("status", {})

    @property
    def faults(self):
        return self.status.get("faults", [])

    @property
    def story(self):
        """Each fault's cause, card, and how it has ended."""
        return [(fault["cause"], _card(fault), fault.get("recovery")) for fault in self.faults]

    @property
    def hit(self):
        return [_marked(hit["podName"], hit) for hit in self.faults[-1].get("pods", ())]

    @property
    def _gpu_node(self):
        return self.objects["GPUNode", "a"]

    def _reconcile(self):
        if ("GPUNode", "a") not in self.objects:
            body = custom("GPUNode", "a", manageMode="Manual")
            body["metadata"]["generation"] = 1
            self.put(body)
        self.cache.set_reading("a", self._reading)
        # In the operator, a timer of the cache does this.
        if (self.account.expires or float("inf")) <= self.now:
            asyncio.run(self.cache.recount())
        asyncio.run(self._reconciler.reconcile(self._writer.edit(self.cache.objects(kinds.GPU_NODE), ("", "a"))))
        if self._restarting:
            self.start().cache.set_reading("a", self._reading)


@functools.cache
def _installed_crds():
    """Returns the GPUNode's real schema, by which the writer prunes a status."""
    crds, (_, crd, *_) = InstalledCrds(), custom_resource_definitions()
    established = {"conditions": [{"type": "Established", "status": "True"}]}
    stored = crd | {"metadata": crd["metadata"] | {"uid": "crd"}, "status": established}
    crds.store(kinds.GPU_NODE).put(json.dumps(stored).encode())
    return crds


def _card(fault):
    return "node" if fault["scope"] == "Node" else _marked(fault["cards"][0], fault)


def _marked(name, entry):
    """Returns the name as the tests' tables write it: with a question mark if the attribution is a guess."""
    return f"{name}?" if entry["attribution"] == "Inferred" else str(name)
