"""On every route that changes something, each usual spelling of a dry run gives a preview and changes nothing."""

import pytest

from hack.builders import custom, gpu_node, pod
from tests.api.shapes import RESOURCES
from tests.watching import eventually, status

GPUS = "/api/kubernetes/gpus"
IN_QUERY = (
    *(f"dry_run={value}" for value in ("true", "TRUE", "1", "yes", "", "%20true", "false&dryRun=All", "1&dry_run=0")),
    *("dry_run", "dryRun=true", "dryRun=All", "dryrun=true", "DRY_RUN=true"),
    *("dry-run=true", "dry-run=server", "dry-run=client"),
)
IN_BODY = (
    {"dry_run": True},
    {"dry_run": "true"},
    {"dryRun": 1},
    {"dry-run": True},
    {"DryRun": ["All"]},
    {"deleteOptions": {"dryRun": ["All"]}},
)


def versions(cluster):
    kinds = ("Node", "Pod", "GPU", "ResourceQuota")
    return {one["metadata"]["uid"]: one["metadata"]["resourceVersion"] for kind in kinds for one in cluster.all(kind)}


@pytest.fixture
def changes(cluster, serve):
    """The API, and for each route that changes something a request that would."""
    web = pod("web").on("a").gpus(1).of("Deployment", "web")
    cluster.add(gpu_node("a", 1), gpu_node("b", 1), gpu_node("c", 1).cordoned(), web, custom("GPU", "desk"))
    api = serve()
    eventually(lambda: status(cluster, "GPU", "desk")["phase"], "Pending")
    recommendations = api.get(f"{RESOURCES}/recommendations").json()["recommendations"]
    (advice,) = (recommendation for recommendation in recommendations if recommendation["applicable"])
    node = f"{RESOURCES}/nodes/{{node_id}}"
    requests = {
        ("post", f"{node}/cordon"): ("a", {}),
        ("post", f"{node}/uncordon"): ("c", {}),
        ("post", f"{node}/drain"): ("a", {}),
        ("post", f"{RESOURCES}/recommendations/{{recommendation_id}}/apply"): (advice["id"], {}),
        ("put", f"{RESOURCES}/quotas/{{namespace}}"): ("default", {"quotas": [{"resource_type": "cpu", "limit": 9}]}),
        ("post", GPUS): ("", custom("GPU", "new") | {"status": {"phase": "Running"}}),
        ("put", f"{GPUS}/{{name}}"): ("desk", custom("GPU", "desk", model="T4") | {"status": {"phase": "Failed"}}),
        ("delete", f"{GPUS}/{{name}}"): ("desk", {}),
    }
    paths = api.get("/openapi.json").json()["paths"]
    assert set(requests) == {(method, path) for path in paths for method in paths[path] if method != "get"}
    assert all("dry_run" in [one["name"] for one in paths[path][method]["parameters"]] for method, path in requests)
    return api, [
        (method, path.format(node_id=name, recommendation_id=name, namespace=name, name=name), body)
        for (method, path), (name, body) in requests.items()
    ]


def test_no_spelling_changes_anything_and_false_does(cluster, changes):
    (api, requests), before = changes, versions(cluster)
    for method, path, body in requests:
        replies = [api.request(method, f"{path}?{query}", json=body or None) for query in IN_QUERY]
        replies += [api.request(method, path, json=body | wish) for wish in IN_BODY]
        if not body:
            replies.append(api.request(method, path, data={"dry_run": "true"}))
            replies.append(api.request(method, path, content=b'\xef\xbb\xbf{"dry_run": true}\r\n'))
        assert [reply.json().get("status", reply.text) for reply in replies] == ["dry_run"] * len(replies), path
    assert versions(cluster) == before

    for method, path, body in reversed(requests[:3] + requests[4:6]):
        before = versions(cluster)
        api.request(method, f"{path}?dry_run=false", json=body | {"dry_run": False}).raise_for_status()
        assert versions(cluster) != before or path.endswith("/cordon"), path


def test_a_wish_that_is_not_clear_is_refused(cluster, changes):
    (api, requests), before = changes, versions(cluster)
    for method, path, body in requests:
        replies = [
            api.request(method, f"{path}?dry_run=maybe", json=body or None),
            api.request(method, path, json=body | {"dry_run": {"all": True}}),
            api.request(method, path, content="{dry_run: true}"),
            api.request(method, path, content='{"dry_run": true}'.encode("utf-16")),
        ]
        assert [reply.status_code for reply in replies] == [400] * 4, path
    assert versions(cluster) == before
