"""The one table of signals: who says it, how bad it is, and what to do. docs/signals.md is made from it."""

from typing import Literal, NamedTuple

# Down: the card, or every card of the node, does not work. Warning: on record, and no card is marked.
Severity = Literal["Down", "Warning"]
# A verdict stands while its source says it. A gauge has only the last error, and an event is said once: that they
# have moved on proves nothing.
Nature = Literal["verdict", "gauge", "event"]

DCGM, AGENT, AMD = "dcgm-exporter", "the agent", "AMD's exporter"
EXPORTERS = (DCGM, AGENT, AMD)
_KUBELET, _DETECTOR, _DRA = "the kubelet", "node-problem-detector", "the DRA driver"

_RESET = "Drain the card and reset it, or reboot the node."
_RESET_OR_RETURN = "Drain the card and reset it. If it comes back, ask the vendor."
_REBOOT = "Drain the node and reboot it. If it comes back, ask the vendor."
_RETURN = "Run the vendor's field diagnostic, and return the card."
_WATCH = "Nothing now. If it comes back, ask the vendor."
_LOOK = "Read the device plugin's log, and the node's kernel log."
_DISK = "Drain the node, and check its disk."


class Signal(NamedTuple):
    code: str
    # Any of these may say it.
    sources: tuple[str, ...]
    severity: Severity
    meaning: str
    action: str
    nature: Nature = "verdict"
    # Kubernetes acts on it, so no admin's word makes the card usable while it stands.
    binding: bool = False

    @property
    def needs_readings(self) -> bool:
        return self.sources[0] in EXPORTERS


def _xids(severity: Severity, action: str, meanings: dict[int, str]) -> list[Signal]:
    return [Signal(f"Xid{xid}", (DCGM,), severity, text, action, "gauge") for xid, text in meanings.items()]


# https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
# A card is down where the catalog's first step is a reset, a reboot or work on the hardware.
_XIDS_DOWN = (
    *_xids("Down", _REBOOT, {79: "the card has fallen off the bus", 151: "keys could not be rotated"}),
    *_xids("Down", _RETURN, {64: "a row of memory could not be remapped"}),
    *_xids("Down", "Check the card's power cables.", {54: "the card lacks auxiliary power"}),
    *_xids(
        "Down",
        _RESET_OR_RETURN,
        {
            46: "the card has stopped",
            48: "a double-bit memory error",
            62: "a microcontroller has halted",
            74: "an NVLink error",
            95: "a memory error that was not contained",
            110: "a security fault",
            119: "the card's firmware does not answer",
            120: "an error in the card's firmware",
            136: "a link could not be trained",
            140: "a memory error that ECC did not recover from",
            143: "the card could not be initialised",
            155: "an NVLink has gone down",
            156: "a part of the card is being retired",
            158: "a fatal timeout",
            # The driver logs these two right after a 48, so the gauge may show them in its place.
            171: "a double-bit memory error (Xid 48) in DRAM",
            172: "a double-bit memory error (Xid 48) in SRAM",
            # The catalog has no step for these yet. The driver marks the card for a reset, or calls the error fatal.
            # https://github.com/NVIDIA/open-gpu-kernel-modules/blob/main/src/common/sdk/nvidia/inc/nverror.h
            167: "a fatal PCIe timeout",
            169: "the security microcontroller has halted",
            173: "the link to the CPU has failed",
            175: "the memory system does not answer",
            182: "a PCIe reset has failed",
        },
    ),
    # It follows another Xid, which the gauge may then never show.
    *_xids("Down", "The kernel's log says which: a reset or a reboot.", {154: "the driver asks for a recovery"}),
)
_XIDS_WARNING = (
    *_xids(
        "Warning",
        "Reset the card when it is next idle.",
        {
            63: "a row of memory is to be remapped",
            160: "a memory channel is to be repaired",
            177: "a bank of memory is to be remapped",
        },
    ),
    *_xids("Warning", "Restart the job that had the card.", {94: "a memory error that was contained"}),
    *_xids(
        "Warning",
        _WATCH,
        {
            92: "many single-bit memory errors",
            161: "a memory channel could not be repaired",
            176: "many corrected PCIe errors",
            # The catalog asks for a reset, but programs cause it too, and NVIDIA's own drivers for Kubernetes skip it.
            109: "a context switch has timed out",
            # Only the kernel's log tells the fatal ones from the others.
            **dict.fromkeys(range(144, 151), "an NVLink error that may not be fatal"),
        },
    ),
)
# The catalog's first step is to restart the program, or nothing. They are no fault, and 45 follows any other error.
APPLICATION_XIDS = frozenset(
    {
        *(8, 11, 13, 25, 31, 32, 37, 38, 39, 40, 41, 43, 44, 45, 60, *range(66, 73), 75, 76, 77, 80, *range(82, 87)),
        *(88, 89, 93, *range(96, 109), 121, *range(126, 136), 137, 139, 141, 152, 153, 162),
    }
)
# https://github.com/kubernetes/node-problem-detector/tree/master/config
DETECTOR_CONDITIONS = (
    Signal("KernelDeadlock", (_DETECTOR,), "Down", "the kernel hangs", _REBOOT),
    Signal("CperHardwareErrorFatal", (_DETECTOR,), "Down", "the firmware reports a fatal error", _REBOOT),
    Signal("ReadonlyFilesystem", (_DETECTOR,), "Down", "a file system has turned read-only", _DISK),
    Signal("XfsShutdown", (_DETECTOR,), "Down", "a file system has shut down", _DISK),
    *(
        Signal(code, (_DETECTOR,), "Warning", "the node's software or disk is in trouble", "Read the node's log.")
        for code in (
            *("ContainerRuntimeUnhealthy", "KubeletUnhealthy", "CorruptDockerOverlay2", "DiskBadBlock"),
            *("FrequentKubeletRestart", "FrequentContainerdRestart", "FrequentDockerRestart"),
            "FrequentUnregisterNetDevice",
        )
    ),
)

# Of the signals of one fault, the first here is its cause: the most telling come first.
SIGNALS = (
    Signal("RowRemapFailure", (DCGM, AGENT), "Down", "the card has no spare rows of memory left", _RETURN),
    *_XIDS_DOWN,
    Signal("CardLost", (AGENT,), "Down", "the card has fallen off the bus", _REBOOT),
    Signal("UncorrectedECC", (DCGM, AGENT), "Down", "a memory error that ECC could not correct", _RESET_OR_RETURN),
    Signal("ResetRequired", (AGENT,), "Down", "the driver asks for a reset", _RESET),
    Signal("AMDUnhealthy", (AMD,), "Down", "the card fails its health check", "Read `amd-smi metric --ecc`."),
    Signal("NVSentinel", ("NVSentinel",), "Down", "a fatal health event", "Do what the node's condition recommends."),
    Signal(
        "PlatformGPUFault", ("the cloud's health agent",), "Down", "a node condition reports a failed card", _REBOOT
    ),
    Signal("PodRejected", (_KUBELET,), "Down", "pods are rejected, as a card is lost", _REBOOT, "event"),
    Signal("DeviceTaint", (_DRA,), "Down", "the card is tainted or unhealthy", "Read its ResourceSlice.", binding=True),
    Signal("PluginUnhealthy", ("the device plugin",), "Down", "the card is listed as unhealthy", _LOOK, binding=True),
    Signal("DeviceUnhealthy", (_KUBELET,), "Down", "a pod's status has the card as unhealthy", _LOOK),
    Signal("LostUnits", (_KUBELET,), "Down", "the node offers fewer cards than it has", _LOOK, binding=True),
    Signal("NodeNotReady", (_KUBELET,), "Down", "the node is not Ready", "Check the machine.", binding=True),
    Signal("NoneOffered", (_KUBELET,), "Down", "the device plugin offers none of these cards", _LOOK, binding=True),
    *DETECTOR_CONDITIONS,
    *_XIDS_WARNING,
    Signal(
        "RemapPending", (DCGM, AGENT), "Warning", "bad memory is to be set aside", "Reset the card when it is idle."
    ),
    Signal("PartTainted", (_DRA,), "Warning", "a part of the card is tainted", "Read its ResourceSlice."),
    Signal("OtherCondition", ("the node",), "Warning", "a condition about GPUs that is not known here", "Read it."),
    Signal("Maintenance", (_KUBELET,), "Warning", "the node went down after it was cordoned", "Nothing.", binding=True),
)
_BY_CODE = {one.code: one for one in SIGNALS}
_RANKS = {code: rank for rank, code in enumerate(_BY_CODE)}


def signal(code: str) -> Signal:
    """Also for an Xid that has no row, and for a code that a later release has written."""
    if found := _BY_CODE.get(code):
        return found
    if code.startswith("Xid"):
        return Signal(code, (DCGM,), "Warning", "an error that is not known here", "See NVIDIA's catalog.", "gauge")
    return Signal(code, ("another release",), "Down", "a fault that is not known here", "Upgrade gputracker.", "event")


def is_harmless_xid(xid: int) -> bool:
    """Whether the Xid is known to leave its card usable."""
    return xid in APPLICATION_XIDS or any(warning.code == f"Xid{xid}" for warning in _XIDS_WARNING)


def rank(code: str) -> int:
    return _RANKS.get(code, len(_RANKS))
