"""Holds what NVML shows against what the host has, so that cards which cannot be read are not taken for none."""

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
        """`driver_came` is called when cards cannot be read, and the host has got a driver since we started."""
        self._nvml, self._root, self._driver_came = nvml, root, driver_came
        self._at_start = self._software()

    def __call__(self) -> Iterator[Sample]:
        seen, problem = 0, None
        try:
            for sample in self._nvml():
                seen += sample.name == "card_info"
                yield sample
        except SourceError as error:
            problem = error
        there = self._cards()
        if seen < there and not (problem and problem.reason == "timeout"):
            raise self._unreadable(seen, there, problem)
        if problem:
            raise problem

    def _unreadable(self, seen: int, there: int, problem: SourceError | None) -> SourceError:
        driver, toolkit = self._software()
        # A runtime hands a container the library and the devices when it makes it, and never later.
        if not seen and driver and (driver != self._at_start[0] or toolkit > self._at_start[1]):
            self._driver_came()
        if seen:
            cure = "A card has failed, or the container is not given every card."
        elif driver:
            cure = "Give the agent the driver: see docs/platforms.md."
        else:
            cure = "The host has loaded no driver yet."
        said = f" NVML: {problem}" if problem else ""
        return SourceError(
            "unreadable", f"{there - seen} of the host's {there} NVIDIA cards cannot be read. {cure}{said}"
        )

    def _cards(self) -> int:
        """The bus shows a card before any driver does. Where it is hidden, as in a sandbox, device files stand in."""
        on_bus = [
            device
            for device in self._root.glob("sys/bus/pci/devices/*")
            if first_text([device / "vendor"]) == _NVIDIA and first_text([device / "class"]).startswith(_DISPLAY_CLASS)
        ]
        if not on_bus:
            return len(list(self._root.glob("dev/nvidia[0-9]*")))
        # NVML shows neither a virtual function nor a card that is passed through to a virtual machine.
        return sum(
            not (one / "physfn").is_symlink() and "vfio" not in (one / "driver").resolve().name for one in on_bus
        )

    def _software(self) -> tuple[str, bool]:
        return first_text([self._root / _DRIVER_VERSION]), (self._root / _TOOLKIT_READY).exists()
