"""Makes a family of gauges: as an object for prometheus-client's registry, or directly as its text."""

from collections.abc import Iterable, Sequence

from prometheus_client.core import GaugeMetricFamily

# The label values and the value of each series. A series whose value is None is left out.
Values = Iterable[tuple[Sequence[str], float | None]]
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def gauge_family(name: str, meaning: str, labels: list[str], values: Values) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"gputracker_{name}", meaning, labels=labels)
    for key, value in values:
        if value is not None:
            family.add_metric(key, value)
    return family


def gauge_text(name: str, meaning: str, labels: list[str], values: Values) -> bytes:
    """The library checks, sorts and escapes each series' labels anew, which takes seconds for a large fleet."""
    name = f"gputracker_{name}"
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    series = f"{name}{{{{{pairs}}}}}" if labels else name
    lines = [f"# HELP {name} {meaning}\n# TYPE {name} gauge\n"]
    for key, value in values:
        if value is not None:
            joined = "".join(key)
            is_plain = not ('"' in joined or "\\" in joined or "\n" in joined)
            texts = key if is_plain else [text.translate(_ESCAPES) for text in key]
            lines.append(f"{series.format(*texts)} {float(value)}\n")
    return "".join(lines).encode()
