"""Defines the agent's series, the samples that its sources yield, and the error that a source raises."""

from typing import NamedTuple

# What each series means. All are gauges, except those that end in _total.
SERIES = {
    "card_info": "A card's identity; always 1.",
    "card_fault": "1 while a card has this fault.",
    "card_memory_total_bytes": "The card's total memory.",
    "card_memory_used_bytes": "Card memory in use.",
    "card_memory_free_bytes": "Card memory that is free.",
    "card_utilization_ratio": "The fraction of the time that the card was computing.",
    "card_memory_activity_ratio": "The fraction of the time that the card's memory was being read or written.",
    "card_clock_hertz": "The clock of the card's compute units.",
    "card_throttled": "1 while the driver lowers the card's clock for this reason.",
    "card_power_watts": "The card's power draw.",
    "card_power_limit_watts": "The power limit in force.",
    "card_temperature_celsius": "The card's temperature.",
    "card_temperature_limit_celsius": "The temperature at which the card starts to throttle.",
    "card_voltage_volts": "The core voltage.",
    "card_ecc_errors_total": "Memory errors since the driver was loaded.",
    "card_row_remap_pending": "1 if rows of memory wait for a reset to be remapped.",
    "card_row_remap_failure": "1 if a row of memory could not be remapped.",
    "card_mig_memory_total_bytes": "A MIG device's memory.",
    "card_mig_memory_used_bytes": "A MIG device's memory in use.",
    "card_holder": "Units of the card that are held by holder_container of holder_pod in holder_namespace.",
    "host_info": "The host's identity; always 1.",
    "host_cpu_cores": "Logical CPUs.",
    "host_cpu_seconds_total": "CPU time, summed over the cores.",
    "host_cpu_temperature_celsius": "The hottest CPU sensor.",
    "host_cpu_energy_joules_total": "Energy used by each CPU socket.",
    **{f"host_load{span}": f"The load average over {span} minutes." for span in (1, 5, 15)},
    "host_memory_total_bytes": "The host's total main memory.",
    "host_memory_available_bytes": "Main memory that programs can still get.",
    "host_disk_total_bytes": "A file system's size.",
    "host_disk_used_bytes": "A file system's used space.",
    "host_disk_free_bytes": "A file system's free space for users other than root.",
    **{
        f"host_network_{direction}_{counter}_total": f"A network interface's {direction} {counter}."
        for direction in ("receive", "transmit")
        for counter in ("bytes", "packets", "errors")
    },
    "agent_info": "The agent's version; always 1.",
    "agent_source_up": "1 if the source was read in full.",
    "agent_source_problem": "1 while the source cannot be read in full. The labels give the reason.",
}


class Sample(NamedTuple):
    name: str
    value: float
    labels: dict[str, str]


class SourceError(Exception):
    """A failed read. `reason` is unreadable, denied, timeout, error, or absent if the node has no such source."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
