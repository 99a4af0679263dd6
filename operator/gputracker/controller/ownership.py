"""The labels and owner references on the objects that the operator makes."""

from gputracker.ledger.records import Node
from gputracker.resources.base import Json
from gputracker.resources.names import MANAGED_BY, NODE_LABEL, OPERATOR, node_label


def marks(node: Node) -> Json:
    """Returns our labels and the Node as owner, so that the object is deleted with it even if the operator is off."""
    return {
        "labels": {MANAGED_BY: OPERATOR, NODE_LABEL: node_label(node.name)},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}],
    }


def patch_to_mark(metadata: Json, node: Node) -> Json:
    """Returns the patch that restores our label and the Node as owner, and keeps other labels and owners."""
    wanted, owners = marks(node), metadata.get("ownerReferences", [])
    changes: Json = {}
    if not wanted["labels"].items() <= metadata.get("labels", {}).items():
        changes["labels"] = wanted["labels"]
    if [owner["uid"] for owner in owners if owner["kind"] == "Node"] != [node.uid]:
        changes["ownerReferences"] = [owner for owner in owners if owner["kind"] != "Node"] + wanted["ownerReferences"]
    return {"metadata": changes} if changes else {}


def patch_to_unmark(metadata: Json) -> Json:
    """Returns the patch that removes our marks from a GPUNode that a user has edited."""
    if metadata.get("labels", {}).get(MANAGED_BY) != OPERATOR and NODE_LABEL not in metadata.get("labels", {}):
        return {}
    owners = metadata.get("ownerReferences", [])
    others = [owner for owner in owners if (owner["kind"], owner["name"]) != ("Node", metadata["name"])]
    # Without our owner reference, the labels may come from the user's own manifest, so leave them.
    if others == owners:
        return {}
    return {"metadata": {"ownerReferences": others or None, "labels": {MANAGED_BY: None}}}
