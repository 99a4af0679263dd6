"""What the tests that install the chart share."""

from hack import REPOSITORY
from hack.cluster import path_of
from hack.tools import HELM_VERSION

CHART, SPACE = REPOSITORY / "charts/gputracker", "gpus"
STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
# Helm 4 leaves validation to the API server, with or without this flag. Without it, Helm first spends a third of its
# time on parsing the server's OpenAPI documents, only to learn that the server can validate.
SERVER_VALIDATES = () if HELM_VERSION.startswith("3") else ("--disable-openapi-validation",)


def storage_class(cluster, name, annotation=IS_DEFAULT, value="true"):
    metadata = {"name": name, "annotations": {annotation: value}}
    body = {"metadata": metadata, "provisioner": "example.com/disks", "allowVolumeExpansion": True}
    cluster.call("POST", STORAGE_CLASSES, body)


def admit(cluster, kind, name):
    template = cluster.get(kind, name, SPACE)["spec"]["template"]
    volumes = template["spec"]["volumes"] + [{"name": "data", "emptyDir": {}}]
    body = {"metadata": {"name": "trial"}, "spec": template["spec"] | {"volumes": volumes}}
    return cluster.call("POST", path_of("Pod", "", SPACE), body, dryRun="All")
