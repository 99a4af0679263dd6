"""The queries for the signs that a card does work: its load, power, activity, clock and reasons for throttling."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gputracker.ledger.suspicion_rules import Figure
from gputracker.ledger.suspicions import ThrottleCause
from gputracker.telemetry import dcgm_names
from gputracker.telemetry.card_queries import Wrap, amd, dcgm
from gputracker.telemetry.dcgm_names import Field
from gputracker.telemetry.nodes import NODE

# Takes a function that summarizes a selector over time, and returns the query of one sign.
_Sign = Callable[[Wrap], str]
# No card comes near this clock or power. A blank value that was averaged with real ones is above it.
_MOST_MHZ = _MOST_WATTS = 10_000
# How many times within a period a bit mask is looked at.
_REASON_SAMPLES = 10


class Exporter(NamedTuple):
    # The label of a card's index, and the labels that identify a card even after the exporter has restarted.
    index_label: str
    lasting_labels: str
    # Takes a query by card, and adds the label `model`.
    with_model: Callable[[str], str]
    load: _Sign
    watts: _Sign
    hertz: _Sign
    memory: _Sign
    tensor: _Sign | None
    # Each takes a number of seconds, and returns the query for the part of them in which the cause applied.
    throttled: Mapping[ThrottleCause, Callable[[int], str]]

    def by_card(self, query: str) -> str:
        return f"max by ({NODE},{self.index_label},UUID,modelName,card_model) ({query})"

    def figure(self, name: Figure, seconds: int) -> str | None:
        """Returns the query of a figure over the last `seconds`, or None if this exporter does not have it."""
        mean, peak = over("avg", seconds), over("max", seconds)
        queries: dict[Figure, str | None] = {
            "load": f"{self.load(mean)} <= 1",
            "clock_mhz": f"{self.hertz(mean)} / 1e6 < {_MOST_MHZ} > 0",
            "mean_watts": f"{self.watts(mean)} < {_MOST_WATTS} > 0",
            "peak_watts": f"{self.watts(peak)} < {_MOST_WATTS} > 0",
            "peak_memory": f"{self.memory(peak)} <= 1",
            "peak_tensor": f"{self.tensor(peak)} <= 1" if self.tensor else None,
        }
        for cause, part_of in self.throttled.items():
            queries[cause] = part_of(seconds)
        return self.by_card(query) if (query := queries.get(name)) else None

    def highest_watts(self, seconds: int, every_seconds: int) -> str:
        """Returns the query of each card's highest power, from a sample of its history."""
        highest = self.watts(
            lambda selector: f"max_over_time(({selector} < {_MOST_WATTS})[{seconds}s:{every_seconds}s])"
        )
        return f"max by ({self.lasting_labels}) ({highest})"


def over(function: str, seconds: int) -> Wrap:
    return lambda selector: f"{function}_over_time({selector}[{seconds}s])"


def _agents(name: str, matchers: str = "") -> _Sign:
    return lambda wrap: wrap(f"gputracker_card_{name}{{{matchers}$M}}")


def _agents_reason(pattern: str) -> Callable[[int], str]:
    return lambda seconds: _agents("throttled", f'reason=~"{pattern}",')(over("avg", seconds))


def _dcgms(*fields: Field) -> _Sign:
    """Takes the first of the fields that a card has. A MIG instance has the power and clock of its whole card."""
    return lambda wrap: "(" + " or ".join(dcgm(field, wrap, 'GPU_I_ID="",') for field in fields) + ")"


def _dcgms_reason(lowest_bit: int, bits: int = 1) -> Callable[[int], str]:
    def part_of(seconds: int) -> str:
        def applied(selector: str) -> str:
            is_set = f"floor(({selector} < {dcgm_names.BLANK_FROM}) / {lowest_bit}) % {2**bits} > bool 0"
            # With the whole length, Prometheus 2 would also count the last look of the period before.
            return f"avg_over_time(({is_set})[{seconds - 1}s:{seconds // _REASON_SAMPLES}s])"

        return _dcgms(dcgm_names.CLOCK_EVENT_REASONS)(applied)

    return part_of


def _amds_heat(seconds: int) -> str:
    """The firmware counts its samples, and those in which the card or its memory was too hot."""

    def counted(name: str) -> str:
        return amd(f"violation_{name}", lambda selector: f"rate({selector}[{seconds}s])")

    hot = " + ".join(counted(f"{part}_thermal_residency_accumulated") for part in ("socket", "hbm"))
    return f"clamp_max(({hot}) / ({counted('current_accumulated_counter')} > 0), 1)"


def _amds_watts(wrap: Wrap) -> str:
    fields = ("package_power", "average_package_power", "power_usage")
    return "(" + " or ".join(f"{amd(field, wrap)} > 0" for field in fields) + ")"


def _model_from(label: str) -> Callable[[str], str]:
    return lambda query: f'label_replace({query}, "model", "$1", "{label}", "(.*)")'


EXPORTERS = (
    Exporter(
        index_label="index",
        lasting_labels="node,index",
        with_model=lambda query: (
            f"(max by (node,index) ({query}) * on (node,index) group_right () gputracker_card_info)"
        ),
        load=_agents("utilization_ratio"),
        watts=_agents("power_watts"),
        hertz=_agents("clock_hertz"),
        memory=_agents("memory_activity_ratio"),
        tensor=None,
        throttled={
            "Temperature": _agents_reason("sw_thermal|hw_thermal"),
            "PowerBrake": _agents_reason("hw_power_brake"),
            "Hardware": _agents_reason("hw_slowdown"),
        },
    ),
    Exporter(
        index_label="gpu",
        lasting_labels="UUID,gpu",
        with_model=_model_from("modelName"),
        load=_dcgms(dcgm_names.UTILIZATION, dcgm_names.ENGINE_ACTIVITY),
        watts=_dcgms(dcgm_names.POWER),
        hertz=_dcgms(dcgm_names.SM_CLOCK),
        memory=_dcgms(dcgm_names.MEMORY_UTILIZATION, dcgm_names.DRAM_ACTIVITY),
        tensor=_dcgms(dcgm_names.TENSOR_ACTIVITY),
        # The bits are DCGM_CLOCKS_EVENT_REASON_* of dcgm_fields.h. Heat has two: 0x20 in software, 0x40 in hardware.
        throttled={
            "Temperature": _dcgms_reason(0x20, bits=2),
            "PowerBrake": _dcgms_reason(0x80),
            "Hardware": _dcgms_reason(0x08),
        },
    ),
    Exporter(
        index_label="gpu_id",
        lasting_labels="hostname,gpu_id",
        with_model=_model_from("card_model"),
        load=lambda wrap: f"{amd('gfx_activity', wrap)} / 100",
        watts=_amds_watts,
        hertz=lambda wrap: amd("clock", wrap, 'clock_type=~"system|GPU_CLOCK_TYPE_SYSTEM",') + " * 1e6",
        memory=lambda wrap: f"{amd('umc_activity', wrap)} / 100",
        tensor=None,
        throttled={"Temperature": _amds_heat},
    ),
)
