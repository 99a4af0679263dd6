"""The names on which the command line, the operator and the chart agree, so that the first can ask the second."""

from gputracker.resources.kinds import Kind

# The API server's proxy removes `Authorization`, so a token for our audience travels in this header.
TOKEN_HEADER = "X-Gputracker-Token"
# Only GET passes the proxy, so the manifest of a `fit` travels in this header.
MANIFEST_HEADER = "X-Gputracker-Manifest"
# The web page cannot read YAML, so it sends the text that was pasted into it in this header.
PASTED_MANIFEST_HEADER = "X-Gputracker-Pasted-Manifest"

# No such objects exist. RBAC grants `get` on them: to read all that the operator knows, or only past jobs and cost.
FLEET = Kind("Fleet", "gputracker.dev", "fleet")
COSTS = Kind("Costs", "gputracker.dev", "costs")

# The annotations of this ClusterRole say where the operator is. No tenant can write it, as it is in no namespace.
DISCOVERY_PATH = Kind("ClusterRole", "rbac.authorization.k8s.io", "clusterroles").path(name="gputracker-discovery")
SERVICE = Kind("Service", "", "services", namespaced=True)
SERVICE_ACCOUNT = Kind("ServiceAccount", "", "serviceaccounts", namespaced=True)
