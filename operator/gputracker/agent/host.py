"""Reads the host's CPU, memory, disks and network through its root file system, /proc and /sys."""

import platform
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

from gputracker.agent.samples import Sample

SampleSource = Callable[[], Iterator[Sample]]

_CPU_MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
_CPU_SENSORS = ("coretemp", "k10temp", "cpu_thermal")
_POD_INTERFACE = re.compile(r"lo$|veth|cali|lxc|azv|eni")
# Where each counter is in a line of /proc/net/dev.
_NETWORK_COLUMNS = {"receive": 0, "transmit": 8}
_POD_MOUNT = re.compile(r"/(var/lib/(kubelet|docker|containerd)|run|snap|proc|sys|dev)/")


def host_sources(root: Path) -> dict[str, SampleSource]:
    psutil.PROCFS_PATH = str(root / "proc")
    return {
        "cpu": partial(_read_cpu, root),
        "memory": _read_memory,
        "sensors": partial(_read_sensors, root),
        "network": partial(_read_network, root),
    }


def disk_sources(root: Path) -> dict[str, SampleSource]:
    """Returns one source for each file system, so that a dead mount does not delay the others."""
    sources: dict[str, SampleSource] = {}
    for partition in sorted(psutil.disk_partitions(), key=lambda partition: len(partition.mountpoint)):
        path = Path(partition.mountpoint)
        if path.is_relative_to(root) and not _POD_MOUNT.match(mount := str("/" / path.relative_to(root))):
            labels = {"device": partition.device, "mount_point": mount}
            sources.setdefault(f"disks/{partition.device}", partial(_read_disk, path, labels))
    # A root file system such as an overlay is not listed as a partition.
    return sources or {"disks": partial(_read_disk, root, {"device": "rootfs", "mount_point": "/"})}


def _read_cpu(root: Path) -> Iterator[Sample]:
    model = re.search(r"^model name\s*: (.+)", (root / "proc/cpuinfo").read_text(), re.MULTILINE)
    yield Sample("host_info", 1, {"cpu_model": model[1] if model else "", "kernel": platform.release()})
    yield Sample("host_cpu_cores", len(psutil.cpu_times(percpu=True)), {})
    times = psutil.cpu_times()
    for mode in _CPU_MODES:
        yield Sample("host_cpu_seconds_total", getattr(times, mode), {"mode": mode})
    for span, load in zip((1, 5, 15), psutil.getloadavg(), strict=True):
        yield Sample(f"host_load{span}", load, {})


def _read_memory() -> Iterator[Sample]:
    memory = psutil.virtual_memory()
    yield Sample("host_memory_total_bytes", memory.total, {})
    yield Sample("host_memory_available_bytes", memory.available, {})


def _read_sensors(root: Path) -> Iterator[Sample]:
    sensors = psutil.sensors_temperatures()
    if degrees := [sensor.current for chip in _CPU_SENSORS for sensor in sensors.get(chip, ())]:
        yield Sample("host_cpu_temperature_celsius", max(degrees), {})
    for package in sorted(root.glob("sys/class/powercap/intel-rapl:[0-9]")):
        if (package / "name").read_text().startswith("package"):
            yield Sample(
                "host_cpu_energy_joules_total",
                int((package / "energy_uj").read_text()) / 10**6,
                {"package": package.name[-1]},
            )


def _read_disk(path: Path, labels: dict[str, str]) -> Iterator[Sample]:
    usage = psutil.disk_usage(str(path))
    for part in ("total", "used", "free"):
        yield Sample(f"host_disk_{part}_bytes", getattr(usage, part), labels)


def _read_network(root: Path) -> Iterator[Sample]:
    # psutil reads /proc/net, which shows the agent's own network namespace. Process 1 is in the host's.
    for line in (root / "proc/1/net/dev").read_text().splitlines()[2:]:
        name, _, counters = line.strip().rpartition(":")
        if _POD_INTERFACE.match(name):
            continue
        for direction, first in _NETWORK_COLUMNS.items():
            for counter, count in zip(("bytes", "packets", "errors"), counters.split()[first:], strict=False):
                yield Sample(f"host_network_{direction}_{counter}_total", int(count), {"interface": name})
