"""A family of gauges, which becomes an object for prometheus-client's registry, or directly its text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


class Gauges(NamedTuple):
    # Without the prefix `gputracker_`.
    name: str
    meaning: str
    labels: list[str]
    # The label values and the value of each series. A series whose value is None is left out.
    values: Iterable[tuple[Sequence[str], float | None]]

    def family(self) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"gputracker_{self.name}", self.meaning, labels=self.labels)
        for key, value in self.values:
            if value is not None:
                family.add_metric(key, value)
        return family

    def text(self) -> bytes:
        """The library checks, sorts and escapes each series' labels anew, which takes seconds for a large fleet."""
        name = f"gputracker_{self.name}"
        pairs = ",".join(f'{label}="{{{self.labels.index(label)}}}"' for label in sorted(self.labels))
        series = f"{name}{{{{{pairs}}}}}" if self.labels else name
        lines = [f"# HELP {name} {self.meaning}\n# TYPE {name} gauge\n"]
        for key, value in self.values:
            if value is not None:
                joined = "".join(key)
                is_plain = not ('"' in joined or "\\" in joined or "\n" in joined)
                texts = key if is_plain else [text.translate(_ESCAPES) for text in key]
                lines.append(f"{series.format(*texts)} {float(value)}\n")
        return "".join(lines).encode()
