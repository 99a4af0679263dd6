"""Made-up readings for the sample fleet, as dcgm-exporter, node-exporter and cAdvisor would give them."""

import math
from collections.abc import Iterator, Sequence

from gputracker.cluster.decode.quantities import quantity
from gputracker.ledger.account import NodeAccount
from gputracker.ledger.ledger import Ledger
from gputracker.resources.base import seconds
from hack.builders import Json
from hack.exporter import Sample, dcgm_card, dcgm_samples
from hack.prometheus import Series
from hack.sample_fleet import card_identity
from hack.sample_habits import DAY, HOUR, UNUSED, Habit, Habits, workload_of

# Every made-up series has this label.
_SAMPLE = {"sample": "true"}
_HOT_NODE = "a100-1"
# For this long, every card of the first workload has waited in a collective, and one of the second has been too hot.
_STALLED, _THROTTLED, _TROUBLE_SECONDS = "pretrain", "chat", 45 * 60
# With a longer step, the operator would see gaps in the readings.
_OLD_STEP_SECONDS, _RECENT_STEP_SECONDS = 450, 15


class SampleReadings:
    def __init__(self, ledger: Ledger, pods: list[Json], habits: Habits) -> None:
        self._accounts, self._habits = [account for _, account in sorted(ledger.accounts.items())], habits
        self._pods = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        self._troubled_since = habits.present - _TROUBLE_SECONDS
        holders = (holding.pod for account in self._accounts for holding in account.holdings)
        self._throttled_pod = next(pod.name for pod in holders if workload_of(pod.name) == _THROTTLED)

    def at(self, now: float) -> Iterator[Sample]:
        for labels, ((_, value),) in self._series([now]):
            yield labels["__name__"], {key: text for key, text in labels.items() if key != "__name__"}, value

    def last_week(self, now: int) -> Iterator[Series]:
        old = range(now - 7 * DAY, now - HOUR, _OLD_STEP_SECONDS)
        return self._series([*old, *range(now - HOUR, now, _RECENT_STEP_SECONDS)])

    def _series(self, times: Sequence[float]) -> Iterator[Series]:
        for account in self._accounts:
            yield from _host(account, times)
            for index, card in enumerate(account.cards):
                # Only NVIDIA's cards have an exporter, and it has nothing of a card that is lost.
                if card.compute_capability and index not in account.unhealthy:
                    yield from self._card(account, index, times)
        for pod in self._pods:
            yield from self._container(pod, times)

    def _card(self, account: NodeAccount, index: int, times: Sequence[float]) -> Iterator[Series]:
        card, (uuid, pci_address) = account.cards[index], card_identity(account.node.name, index)
        identity = {"UUID": uuid, "pci_bus_id": pci_address}
        identity["DCGM_FI_DRIVER_VERSION"] = account.inventory.driver_version or ""
        labels = dcgm_card(account.node.name, index, card.model or "", **identity)
        mib, watts = (card.vram_bytes or 0) / 2**20, card.power_watts or 300
        holder = next((holding.pod for holding in account.holdings if index in dict(holding.shares)), None)
        held_since = (holder.life.bound or 0) if holder else math.inf
        unused = _card_fields(UNUSED, mib, watts)
        yield from _dcgm_series(labels, {at: unused for at in times if at < held_since})
        if holder:
            fields = {at: self._fields_in_use(holder.name, index, mib, watts, at) for at in times if at >= held_since}
            yield from _dcgm_series(labels | {"namespace": holder.namespace, "pod": holder.name}, fields)

    def _fields_in_use(self, pod_name: str, index: int, mib: float, watts: float, at: float) -> dict[str, float]:
        usual_load, memory_used, cpu_used = self._habits.of(pod_name, at)
        load = usual_load * (1 + 0.08 * math.sin(at / 200 + index))
        fields = _card_fields(Habit(load, memory_used, cpu_used), mib, watts)
        is_troubled = at >= self._troubled_since
        if workload_of(pod_name) == _STALLED:
            fields |= {"MEM_COPY_UTIL": round(55 * load), "PROF_PIPE_TENSOR_ACTIVE": round(0.5 * load, 3)}
            if is_troubled:
                fields |= {"MEM_COPY_UTIL": 0, "PROF_PIPE_TENSOR_ACTIVE": 0}
                fields |= {"GPU_UTIL": 100, "POWER_USAGE": round(watts * 0.2), "GPU_TEMP": 38}
        if pod_name == self._throttled_pod:
            fields |= {"SM_CLOCK": 1980, "CLOCKS_EVENT_REASONS": 0}
            if is_troubled:
                fields |= {"SM_CLOCK": 1110, "CLOCKS_EVENT_REASONS": 0x20, "GPU_TEMP": 87}
        return fields

    def _container(self, pod: Json, times: Sequence[float]) -> Iterator[Series]:
        meta, requests = pod["metadata"], pod["spec"]["containers"][0]["resources"]["requests"]
        labels = {"namespace": meta["namespace"], "pod": meta["name"], "container": "main"}
        started = seconds(pod["status"]["startTime"])
        cores = float(quantity(requests["cpu"])) * self._habits.of(meta["name"], started).cpu_request_used
        memory, life = 0.7 * float(quantity(requests["memory"])), [at for at in times if at >= started]
        yield _named("container_cpu_usage_seconds_total", labels), [(at, (at - started) * cores) for at in life]
        yield _named("container_memory_working_set_bytes", labels), [(at, memory) for at in life]


def _card_fields(habit: Habit, mib: float, watts: float) -> dict[str, float]:
    return {
        "GPU_UTIL": round(100 * habit.card_load),
        "FB_USED": round(mib * habit.card_memory_used),
        "FB_FREE": round(mib * (1 - habit.card_memory_used)),
        "GPU_TEMP": round(34 + 42 * habit.card_load),
        "POWER_USAGE": round(watts * (0.12 + 0.8 * habit.card_load)),
    }


def _dcgm_series(labels: dict[str, str], fields_at: dict[float, dict[str, float]]) -> Iterator[Series]:
    """The same fields must be given for each time."""
    for field in next(iter(fields_at.values()), ()):
        ((name, _, _),) = dcgm_samples(labels, **{field: 0})
        yield _named(name, labels), [(at, fields[field]) for at, fields in fields_at.items()]


def _host(account: NodeAccount, times: Sequence[float]) -> Iterator[Series]:
    node, memory = {"node": account.node.name}, account.node.capacity["memory"]
    load = 0.92 if account.node.name == _HOT_NODE else 0.4
    busy = [(at, load * at + 6 * math.sin(at / 150)) for at in times]
    yield _named("node_cpu_seconds_total", node | {"cpu": "0", "mode": "user"}), busy
    yield _named("node_cpu_seconds_total", node | {"cpu": "0", "mode": "idle"}), [(at, at - used) for at, used in busy]
    yield _named("node_memory_MemTotal_bytes", node), [(at, memory) for at in times]
    available = [(at, memory * (0.6 + 0.02 * math.sin(at / 500))) for at in times]
    yield _named("node_memory_MemAvailable_bytes", node), available


def _named(name: str, labels: dict[str, str]) -> dict[str, str]:
    return {"__name__": name} | labels | _SAMPLE
