"""Makes the page of metrics from the collectors, and of alerts from the chart's rules."""

import re
from collections.abc import Iterator
from unittest.mock import MagicMock

import yaml
from prometheus_client.core import Metric

from gputracker.agent import public as agent_public
from gputracker.agent.samples import SERIES
from gputracker.cache.cache import Cache
from gputracker.clock import Clock
from gputracker.controller.budgets.metrics import budget_families
from gputracker.controller.runtime.job_metrics import JobCollector
from gputracker.controller.runtime.ledger_series import ledger_gauges
from gputracker.controller.runtime.metrics import PUBLIC, Metrics
from gputracker.ledger.settings import Settings
from gputracker.scraping.public import withheld_family
from hack import REPOSITORY
from hack.generate.markdown import code, table

_HEADINGS = ("series", "labels", "meaning", "needs a token")


def page() -> Iterator[str]:
    yield "# Metrics and alerts"
    yield "## The operator"
    yield (
        "The operator serves these series at `/metrics` on port 8080, some of them only to a scraper that\n"
        "[sends a token](../telemetry.md#scraping). The series about nodes, namespaces, jobs and budgets come from\n"
        "the leader alone, and only while its view of the cluster is current. The `label_` labels are the config's\n"
        "`reportLabels`."
    )
    withheld = withheld_family(None)
    last_row = (code(withheld.name), code("reason"), withheld.documentation, "")
    yield table(_HEADINGS, [*map(_operator_row, _operator_families()), last_row])
    yield "## The agent"
    yield (
        "The agent serves these series at `/metrics` on port 23980. Without a token, it also leaves out the file\n"
        "systems other than `/`, and error texts other than a GPU driver's."
    )
    yield table(_HEADINGS, [*(_agent_row(name, meaning) for name, meaning in SERIES.items()), last_row])
    yield "## Alerts"
    yield (
        "The bundled Prometheus has these alerts, and `prometheusRule.enabled` installs them for the Prometheus\n"
        "Operator. [alerts.yaml](../../charts/gputracker/files/alerts.yaml) has their queries."
    )
    yield table(("alert", "severity", "fires after", "summary"), _alerts())


def _operator_families() -> Iterator[Metric]:
    """Only names, labels and help texts are wanted, so the cache is empty and the other sources are placeholders."""
    cache = Cache(Settings(), Clock())
    yield from (gauges.family() for gauges in ledger_gauges(cache.snapshot()))
    yield from JobCollector(list).collect()
    yield from budget_families([MagicMock(runs_out_at=None)])
    own = Metrics(cache, MagicMock(), MagicMock(), leading=lambda: False, with_readings=False, budgets=MagicMock())
    yield from (family for family in own.registry.collect() if family.name.startswith("gputracker_"))


def _operator_row(family: Metric) -> tuple[str, ...]:
    name = f"{family.name}_total" if family.type == "counter" else family.name
    if family.name in PUBLIC:
        return code(name), code(*PUBLIC[family.name]), family.documentation, ""
    # A family without samples has its labels only in this attribute.
    return code(name), code(*vars(family)["_labelnames"]), family.documentation, "yes"


def _agent_row(name: str, meaning: str) -> tuple[str, ...]:
    labels = agent_public.PUBLIC.get(f"gputracker_{name.removesuffix('_total')}")
    return code(f"gputracker_{name}"), code(*labels or ()), meaning, "" if labels else "yes"


def _alerts() -> Iterator[tuple[str, ...]]:
    for group in yaml.safe_load((REPOSITORY / "charts/gputracker/files/alerts.yaml").read_text())["groups"]:
        for rule in group["rules"]:
            summary = _without_templates(rule["annotations"]["summary"])
            yield code(rule["alert"]), rule["labels"]["severity"], rule.get("for", ""), summary


def _without_templates(summary: str) -> str:
    """Puts a word in capitals where Prometheus would fill in a label or the value."""
    summary = summary.replace("{{ else }}", " or ")
    # Of several labels in a row, an alert has only one.
    summary = re.sub(r"\{\{ \$labels\.(\w+) }}(\{\{ \$labels\.\w+ }})*", lambda match: match[1].upper(), summary)
    summary = summary.replace("{{ $value | humanizeTimestamp }}", "TIME")
    summary = summary.replace("{{ $value | humanizePercentage }}", "N%").replace("{{ $value }}", "N")
    return re.sub(r"\{\{ (if .*?|end) }}", "", summary)
