"""Compares the cards that NVML shows with those that the host has, so that unreadable cards are reported."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gputracker.agent.host import SampleSource
from gputracker.agent.samples import Sample, SourceError
from gputracker.agent.sysfs import first_text

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_DRIVER_VERSION = "sys/module/nvidia/version"
# The GPU Operator writes this once its container toolkit works.
_TOOLKIT_READY = "run/nvidia/validations/toolkit-ready"


class NvidiaHost:
    def __init__(self, nvml: SampleSource, root: Path, driver_came: Callable[[], None]) -> None:
        """`driver_came` is called if no card can be read, and the host has gained a driver since the agent started."""
        self._nvml, self._root, self._driver_came = nvml, root, driver_came
        self._at_start = self._read_software()

    def __call__(self) -> Iterator[Sample]:
        readable, problem = 0, None
        try:
            for sample in self._nvml():
                readable += sample.name == "card_info"
                yield sample
        except SourceError as error:
            problem = error
        present = self._count_cards()
        if readable < present and not (problem and problem.reason == "timeout"):
            raise self._explain_unreadable(readable, present, problem)
        if problem:
            raise problem

    def _explain_unreadable(self, readable: int, present: int, problem: SourceError | None) -> SourceError:
        driver, toolkit = self._read_software()
        # The container runtime injects the library and the devices only when it creates the container.
        if not readable and driver and (driver != self._at_start[0] or toolkit > self._at_start[1]):
            self._driver_came()
        if readable:
            advice = "A card has failed, or the container is not given every card."
        elif driver:
            advice = "Give the agent the driver: see docs/telemetry.md."
        else:
            advice = "The host has loaded no driver yet."
        nvml_error = f" NVML: {problem}" if problem else ""
        return SourceError(
            "unreadable",
            f"{present - readable} of the host's {present} NVIDIA cards cannot be read. {advice}{nvml_error}",
        )

    def _count_cards(self) -> int:
        """Counts the cards on the PCI bus, which needs no driver. If a sandbox hides the bus, counts device files."""
        on_bus = [
            device
            for device in self._root.glob("sys/bus/pci/devices/*")
            if first_text([device / "vendor"]) == _NVIDIA and first_text([device / "class"]).startswith(_DISPLAY_CLASS)
        ]
        if not on_bus:
            return len(list(self._root.glob("dev/nvidia[0-9]*")))
        # NVML shows neither a virtual function nor a card that is passed through to a virtual machine.
        return sum(
            not (device / "physfn").is_symlink() and "vfio" not in (device / "driver").resolve().name
            for device in on_bus
        )

    def _read_software(self) -> tuple[str, bool]:
        return first_text([self._root / _DRIVER_VERSION]), (self._root / _TOOLKIT_READY).exists()
