"""The flags that several commands share. Each has a GPUTRACKER_* variable."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gputracker.cli.operator_link import OperatorLink
    from gputracker.telemetry.access import PrometheusAccess


def flag(name: str, meaning: str, *names: str, **more: Any) -> Any:
    """Declares an option. `names` are its other spellings. Each long name has a GPUTRACKER_* environment variable."""
    spellings = (f"--{name}", *names)
    variables = [f"GPUTRACKER_{long[2:].upper().replace('-', '_')}" for long in spellings if long.startswith("--")]
    return typer.Option(*spellings, help=meaning, envvar=variables, show_envvar=False, **more)


def tidy(name: str | None) -> str | None:
    return (name or "").strip().lower() or None


class LogLevel(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Where:
    """Which clusters are read."""

    dumps: Sequence[str] = ()
    kubeconfig: str | None = None
    contexts: Sequence[str] = ()
    all_contexts: bool = False
    cluster_label: str | None = None
    config: Path | None = None
    operator_url: str | None = None
    no_operator: bool = False
    # That of -n, where -A has taken it out of the filter. A researcher's token is still made there.
    own_namespace: str | None = None
    # By context: its credentials and its operator, which are kept between the rounds of --watch.
    links: "dict[str, OperatorLink]" = field(default_factory=dict)

    def reason_to_skip_operator(self, access: "PrometheusAccess | None") -> str | None:
        """The operator would answer with its own settings and readings, and not with those that the user has named."""
        flags = {"--no-operator": self.no_operator, "--config": self.config, "--prometheus-url": access and access.url}
        return next((f"{name} is set" for name, value in flags.items() if value), None)


@dataclass(frozen=True)
class HistoryAccess:
    """Which history database is used."""

    url: str | None = field(default=None, repr=False)
    cluster: str | None = None


Kubeconfig = Annotated[
    str | None, flag("kubeconfig", "The kubeconfig file. Default: $KUBECONFIG, else ~/.kube/config.", metavar="PATH")
]
Context = Annotated[str | None, flag("context", "The kubeconfig's context to use.")]
OperatorUrl = Annotated[
    str | None,
    flag("operator-url", "The operator's address. Default: it is reached through the API server.", metavar="URL"),
]
Config = Annotated[Path | None, flag("config", "A YAML file with prices, extra GPU models and other settings.")]
SelectorFlag = Annotated[str | None, flag("selector", "Only nodes with these labels.", "-l")]
PeriodFlag = Annotated[
    str | None, flag("period", "The period, such as 24h, 2026-11, 2026-Q4, 2026, last-month, ytd or all. Default: 7d.")
]
Start = Annotated[str | None, flag("start", "The start of the period: a date, or a time in ISO 8601.")]
End = Annotated[str | None, flag("end", "The end of the period. A date means 00:00 on that day. Default: now.")]
Timezone = Annotated[str | None, flag("timezone", "The time zone of dates, such as Europe/Berlin. Default: UTC.")]
Strict = Annotated[
    bool, flag("strict", "Exit 3 if part of the period has no history, or you may see only one namespace.")
]
Level = Annotated[LogLevel, flag("log-level", "The least severe level that is logged.", case_sensitive=False)]
