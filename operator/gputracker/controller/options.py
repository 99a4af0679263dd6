"""The operator's settings, from its flags."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    namespace: str
    node_selector: str
    leader_elect: bool
    legacy_tracker: bool
    gpu_objects: bool
    provision: bool
    with_readings: bool
    reading_writes_per_second: float
    resync_seconds: float
