"""Lists every fault signal with its sources, severity and remedy. The manual's page is generated from this table."""

from typing import Literal, NamedTuple

# Down: the card, or every card of the node, is unhealthy. Warning: the fault is recorded, but the cards stay healthy.
Severity = Literal["Down", "Warning"]
# A verdict is a state, which lasts as long as its source reports it. A gauge shows only the latest error, and an event
# is reported once, so the absence of these two does not prove recovery.
Nature = Literal["verdict", "gauge", "event"]

DCGM, AGENT, AMD = "dcgm-exporter", "the agent", "AMD's exporter"
EXPORTERS = (DCGM, AGENT, AMD)
_KUBELET, _DETECTOR, _DRA = "the kubelet", "node-problem-detector", "the DRA driver"

_RESET = "Drain the card and reset it, or reboot the node."
_RESET_OR_RETURN = "Drain the card and reset it. If the fault returns, contact the vendor."
_REBOOT = "Drain the node and reboot it. If the fault returns, contact the vendor."
_RESET_IDLE = "Reset the card when it is next idle."
_NO_ACTION = "No action is needed."
_RETURN = "Run the vendor's field diagnostic, and return the card."
_WATCH = "No action is needed now. If the error returns, contact the vendor."
_LOOK = "Read the device plugin's log, and the node's kernel log."
_SLICE = "Check the card's ResourceSlice."
_DISK = "Drain the node, and check its disk."


class Signal(NamedTuple):
    code: str
    # Any of these sources may report the signal.
    sources: tuple[str, ...]
    severity: Severity
    meaning: str
    action: str
    nature: Nature = "verdict"
    # True if Kubernetes itself keeps pods off the card, so that an admin cannot end the fault while it is reported.
    binding: bool = False

    @property
    def needs_readings(self) -> bool:
        return self.sources[0] in EXPORTERS


def _xids(severity: Severity, action: str, meanings: dict[int, str]) -> list[Signal]:
    return [Signal(f"Xid{xid}", (DCGM,), severity, text, action, "gauge") for xid, text in meanings.items()]


# https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
# An Xid makes a card unhealthy if the first remedy in NVIDIA's catalog is a reset, a reboot or hardware service.
_XIDS_DOWN = (
    *_xids("Down", _REBOOT, {79: "the card has fallen off the bus", 151: "encryption keys could not be rotated"}),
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
    # Xid 154 follows another Xid, which the gauge may then never show.
    *_xids("Down", "Reset the card or reboot, as the kernel log says.", {154: "the driver asks for a recovery"}),
)
_XIDS_WARNING = (
    *_xids(
        "Warning",
        _RESET_IDLE,
        {
            63: "a row of memory is waiting to be remapped",
            160: "a memory channel is waiting to be repaired",
            177: "a bank of memory is waiting to be remapped",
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
            # Only the kernel's log distinguishes the fatal ones from the others.
            **dict.fromkeys(range(144, 151), "an NVLink error that may not be fatal"),
        },
    ),
)
# For these Xids the catalog advises restarting the program, or nothing, so they are not faults. Xid 45 follows any
# other error.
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
        Signal(code, (_DETECTOR,), "Warning", "the node has a software or disk problem", "Read the node's log.")
        for code in (
            *("ContainerRuntimeUnhealthy", "KubeletUnhealthy", "CorruptDockerOverlay2", "DiskBadBlock"),
            *("FrequentKubeletRestart", "FrequentContainerdRestart", "FrequentDockerRestart"),
            "FrequentUnregisterNetDevice",
        )
    ),
)

# The most specific signals come first. When a fault has several signals, the first in this list is its cause.
SIGNALS = (
    Signal("RowRemapFailure", (DCGM, AGENT), "Down", "the card has no spare rows of memory left", _RETURN),
    *_XIDS_DOWN,
    Signal("CardLost", (AGENT,), "Down", "the card has fallen off the bus", _REBOOT),
    Signal("UncorrectedECC", (DCGM, AGENT), "Down", "a memory error that ECC could not correct", _RESET_OR_RETURN),
    Signal("ResetRequired", (AGENT,), "Down", "the driver asks for a reset", _RESET),
    Signal("AMDUnhealthy", (AMD,), "Down", "the card fails its health check", "Read `amd-smi metric --ecc`."),
    Signal(
        "NVSentinel",
        ("NVSentinel",),
        "Down",
        "a fatal health event",
        "Follow the recommended action in `kubectl describe node`.",
    ),
    Signal(
        "PlatformGPUFault", ("the cloud's health agent",), "Down", "a node condition reports a failed card", _REBOOT
    ),
    Signal("PodRejected", (_KUBELET,), "Down", "pods are rejected because a card is lost", _REBOOT, "event"),
    Signal("DeviceTaint", (_DRA,), "Down", "the card is tainted or unhealthy", _SLICE, binding=True),
    Signal("PluginUnhealthy", ("the device plugin",), "Down", "the card is listed as unhealthy", _LOOK, binding=True),
    Signal("DeviceUnhealthy", (_KUBELET,), "Down", "a pod's status reports the card as unhealthy", _LOOK),
    Signal("LostUnits", (_KUBELET,), "Down", "the node offers fewer cards than it has", _LOOK, binding=True),
    Signal("NodeNotReady", (_KUBELET,), "Down", "the node is not Ready", "Check the machine.", binding=True),
    Signal("NoneOffered", (_KUBELET,), "Down", "the device plugin offers none of these cards", _LOOK, binding=True),
    *DETECTOR_CONDITIONS,
    *_XIDS_WARNING,
    Signal("RemapPending", (DCGM, AGENT), "Warning", "bad memory is waiting to be remapped", _RESET_IDLE),
    Signal("PartTainted", (_DRA,), "Warning", "a part of the card is tainted", _SLICE),
    Signal("OtherCondition", ("the node",), "Warning", "an unrecognised condition about GPUs", "Read the condition."),
    Signal("Maintenance", (_KUBELET,), "Warning", "the node went down after it was cordoned", _NO_ACTION, binding=True),
)
_BY_CODE = {row.code: row for row in SIGNALS}
_RANKS = {code: rank for rank, code in enumerate(_BY_CODE)}


def signal(code: str) -> Signal:
    """Returns the row for a code, or a generic row for an unlisted Xid or a code that a later release has written."""
    if row := _BY_CODE.get(code):
        return row
    if code.startswith("Xid"):
        return Signal(code, (DCGM,), "Warning", "an unrecognised Xid error", "See NVIDIA's catalog.", "gauge")
    return Signal(code, ("another release",), "Down", "a fault from a newer release", "Upgrade gputracker.", "event")


def is_harmless_xid(xid: int) -> bool:
    """Returns whether the Xid is known to leave its card healthy."""
    return xid in APPLICATION_XIDS or any(warning.code == f"Xid{xid}" for warning in _XIDS_WARNING)


def rank(code: str) -> int:
    return _RANKS.get(code, len(_RANKS))
