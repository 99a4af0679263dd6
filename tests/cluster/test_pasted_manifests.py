"""A manifest that the web page sends is read like a file, within limits that protect the operator."""

import base64
import zlib

import pytest

from gputracker.cluster.dumps.packed_manifests import unpack_pasted_manifest
from gputracker.ledger.errors import UserError

POD = """apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  containers:
    - name: main
      resources:
        limits: &cards {nvidia.com/gpu: 2}
        requests: *cards
"""
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def packed(text):
    return base64.b64encode(zlib.compress(text.encode())).decode()


@pytest.mark.parametrize("text", [POD, POD.replace("\n", "\r\n"), f"\ufeff---\n{POD}---\n"])
def test_a_manifest_gets_the_namespace_of_the_question(text):
    (job,) = unpack_pasted_manifest(packed(text), "research").jobs
    assert (job.namespace, str(job.workload)) == ("research", "Pod/train")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (packed(LAUGHS), "with its aliases written out"),
        (packed(f"a: &a {'x' * 100_000}\nb: [{'*a,' * 20_000}]"), "with its aliases written out"),
        (packed("#" * 300_000), "larger than 256 KiB"),
        (packed("a: " + "[" * 100_000), "nest(ed more than 100 levels|ing depth)"),
        (packed("kind: Pod\n\tspec: {}"), "neither JSON nor YAML"),
        (packed("kind: ConfigMap\nmetadata: {name: a}"), "has no job, only ConfigMap/a"),
        ("not base64 of zlib", "cannot be read"),
    ],
    ids=["nested aliases", "aliases of long text", "long", "deep", "a tab", "no job", "not packed"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, message):
    with pytest.raises(UserError, match=message):
        unpack_pasted_manifest(text, "default")
