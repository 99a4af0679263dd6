"""Tells apart the clusters that share a store. Names of nodes and pods are unique only within one."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gputracker.ledger.phrases import listed
from gputracker.telemetry.card_queries import OF_ANY_CARD
from gputracker.telemetry.prometheus import Labels, Prometheus, PrometheusError
from gputracker.telemetry.promql import literal

# The labels that commonly name a cluster, and those that Thanos and Mimir give to a tenant's series.
CLUSTER_LABELS = (
    "cluster",
    "cluster_name",
    "cluster_id",
    "clusterID",
    "k8s_cluster",
    "k8s_cluster_name",
    "kubernetes_cluster",
    "tenant_id",
    "__tenant_id__",
)
# AMD's exporters, as their Helm chart and sample configurations set them up, put their own name in `cluster_name`.
# https://github.com/ROCm/device-metrics-exporter/tree/main/example
_PLACEHOLDER = re.compile(r"amd[a-z]*-k8s-metrics-exporter")
_OURS = ("gputracker_ledger_nodes", "gputracker_agent_info")
_OF_HOSTS = ("node_memory_MemTotal_bytes", "container_memory_working_set_bytes")


class SeveralClustersError(PrometheusError):
    def __init__(self, evidence: str, example: str = 'cluster="NAME"') -> None:
        super().__init__(
            f"Prometheus has the series of several clusters ({evidence}). Say which is meant, as in "
            f"--prometheus-selector '{example}' (chart: telemetry.selector)"
        )


def cluster_in(labels: Labels) -> str:
    """Returns the name of a series' cluster, or "" if no label names one."""
    return "/".join(dict.fromkeys(labels[name] for name in CLUSTER_LABELS if labels.get(name)))


def several_among(label: str, values: Sequence[str]) -> SeveralClustersError:
    matchers = [f"{label}={literal(value)}" for value in sorted(values)]
    return SeveralClustersError(listed(matchers), matchers[-1])


async def require_one_cluster(prometheus: Prometheus, at: float, seconds: float = 0) -> None:
    """Raises if the store mixes clusters, whose names could collide. With `seconds`, checks that history too."""
    by, names = ",".join(CLUSTER_LABELS), (*_OURS, *OF_ANY_CARD, *(_OF_HOSTS if seconds else ()))
    # Each name gets its own selector, as some stores refuse one selector for several names.
    counts = (f'label_replace(count by ({by}) ({name}), "of", "{name}", "", "")' for name in names)
    rows = await prometheus.instant(" or ".join(counts), at, long=bool(seconds))
    if seconds:
        operators = f"count by ({by}) (count_over_time({_OURS[0]}[{int(seconds) + 1}s]))"
        # Series from before a cluster got its label do not count as a second cluster.
        rows += [row for row in await prometheus.instant(operators, at, long=True) if cluster_in(row[0])]
    for label in CLUSTER_LABELS:
        by_metric: defaultdict[str, set[str]] = defaultdict(set)
        for labels, _ in rows:
            if not _PLACEHOLDER.fullmatch(value := labels.get(label, "")):
                by_metric[labels.get("of", "")].add(value)
        # One cluster may label some of its exporters and not others.
        named = {value for values in by_metric.values() for value in values if value}
        for values in (named, *by_metric.values()):
            if len(values) > 1:
                raise several_among(label, list(values))
