"""`fit` never answers a plain yes for a manifest that it may have misread."""

import io
import re

import pytest
import yaml
from kubernetes import client

from gputracker.cluster.decode import known_fields
from gputracker.cluster.dumps.manifests import read_manifest
from gputracker.ledger.errors import UserError
from gputracker.scheduling.fit import fit
from hack.builders import gpu_node, pod
from hack.job_builders import claim_template, job, template, thing
from tests.asking import fit_of
from tests.ledgers import ledger_of
from tests.scheduling.test_job_kinds import KINDS

FULL, EMPTY = ledger_of(gpu_node("a"), pod("holder").on("a").gpus(4)), ledger_of(gpu_node("a"))
JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 2
  template:
    spec:
      tolerations:
      - {key: gpu, operator: Exists}
      containers:
      - name: main
        env:
        - name: A
        resources:
          limits:
            nvidia.com/gpu: 1
"""
RESOURCES = JOB[JOB.index("        resources:") :]
CONTAINER = "spec.template.spec.containers[0]"


def fit_text(ledger, text):
    return fit(ledger, read_manifest(io.BytesIO(text.encode()), "job.yaml", "default").jobs)


def indented(text, spaces):
    return "".join(" " * spaces + line if spaces > 0 else line[-spaces:] for line in text.splitlines(keepends=True))


def test_the_correct_manifest_gets_plain_answers():
    full, empty = fit_text(FULL, JOB), fit_text(EMPTY, JOB)
    assert (full.verdict, empty.verdict, empty.warnings) == ("no", "yes", [])


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("limits:", "limit:", f"job.yaml, line 16: unknown field {CONTAINER}.resources.limit: did you mean limits?"),
        ("limits:", "Limits:", "resources.Limits: did you mean limits?"),
        ("resources:", "resource:", f"line 15: unknown field {CONTAINER}.resource: did you mean resources?"),
        ("  limits:", "limits:", f"{CONTAINER}.limits: check its indent"),
        ("  nvidia.com", "nvidia.com", f"{CONTAINER}.resources.nvidia.com/gpu: check its indent"),
        (RESOURCES, indented(RESOURCES, 2), f"{CONTAINER}.env[0].resources: check its indent"),
        (RESOURCES, indented(RESOURCES, -2), "spec.template.spec.resources.limits.nvidia.com/gpu: move it"),
        (RESOURCES, indented(RESOURCES, -4), "spec.template.resources: check its indent"),
        (RESOURCES, indented(RESOURCES, -8), "unknown field resources: check its indent"),
    ],
)
def test_a_gpu_request_that_a_typo_has_lost_does_not_fit_a_full_cluster(right, wrong, said):
    answer = fit_text(FULL, JOB.replace(right, wrong))
    assert (answer.fits, answer.verdict == "yes") == (False, False)
    assert said in answer.message


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("parallelism", "paralellism", "did you mean parallelism?"),
        ("parallelism", "replicas", "spec.replicas"),
        ("tolerations", "toleration", "did you mean tolerations?"),
        ("operator", "operater", "tolerations[0].operater"),
        ("Exists", "exists", "unknown value 'exists' of spec.template.spec.tolerations[0].operator"),
        ("      containers:", "      node_selector: {a: b}\n      containers:", "did you mean nodeSelector?"),
        ("      containers:", "      affinity: {nodeAfinity: {}}\n      containers:", "did you mean nodeAffinity?"),
        ("  name: train", "  name: train\n  label: {a: b}", "did you mean labels?"),
    ],
)
def test_a_typo_in_any_judged_part_is_named(right, wrong, said):
    answer = fit_text(EMPTY, JOB.replace(right, wrong))
    assert (answer.fits, answer.verdict) == (False, "unknown")
    assert said in answer.message


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_job_is_checked(kind):
    text, ledger = yaml.safe_dump(thing(*kind.split(), "train", spec=KINDS[kind][0])), ledger_of(gpu_node("a", 64))
    assert "unknown field" not in str(fit_text(ledger, text))
    assert "did you mean limits?" in fit_text(ledger, text.replace("limits:", "limit:")).message
    assert "did you mean" in fit_text(ledger, re.sub("(replicas|parallelism):", r"\1s:", text)).message


def test_limits_that_slip_into_a_ray_groups_own_resources_are_named():
    spec = {"headGroupSpec": {"template": template(pod("p")), "resources": {"limits": {"nvidia.com/gpu": 1}}}}
    assert (
        "resources.limits: check its indent" in fit_of(FULL, thing("ray.io/v1", "RayCluster", "r", spec=spec)).message
    )


def test_a_topology_key_that_slips_into_the_labels_is_missed():
    rule = {"labelSelector": {"matchLabels": {"app": "x", "topologyKey": "kubernetes.io/hostname"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}
    answer = fit_of(EMPTY, pod("p").gpus(1).spec(affinity=apart))
    assert (answer.verdict, "without a topologyKey" in str(answer.not_judged)) == ("unknown", True)


def test_a_typo_in_a_claim_template_is_named():
    answer = fit_of(EMPTY, job(pod("p").gpus(1)), claim_template("eight", "gpu.nvidia.com", cuont=8))
    assert (answer.fits, "exactly.cuont: did you mean count?" in answer.message) == (False, True)


def test_a_field_of_a_newer_kubernetes_is_named_and_not_refused():
    answer = fit_of(EMPTY, pod("p").gpus(1).spec(tolerationsPolicy="Strict"))
    assert (answer.fits, answer.verdict) == (True, "unknown")
    assert "the unknown field spec.tolerationsPolicy (manifest, line 1)" in answer.not_judged


def test_parts_that_are_not_judged_may_have_any_field():
    volumes = [{"name": "data", "csi": {"driver": "x", "volumeAttributes": {"namespace": "a", "limits": "b"}}}]
    assert fit_of(EMPTY, pod("p").gpus(1).spec(securityContext={"newer": True}, volumes=volumes)).verdict == "yes"


@pytest.mark.parametrize(
    "text",
    [JOB.replace("gpu: 1", "gpu: 0"), JOB.replace(RESOURCES, "        args:\n        - |\n" + indented(RESOURCES, 2))],
)
def test_a_job_that_asks_for_no_gpu_is_told_so(text):
    (warning,) = fit_text(FULL, text).warnings
    assert "Job/train asks for no GPU" in warning


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (JOB + "          limits: {cpu: 1}\n", r"line 18: .*containers.0.resources.limits is repeated; line 16"),
        (JOB + "spec: {}\n", "line 18: spec is repeated; line 5"),
        (JOB + JOB, "line 18: apiVersion is repeated.*---"),
        ('{"kind": "Pod", "spec": {"containers": [{"resources": {},\n"resources": {}}]}}', "line 2: .*is repeated"),
        (JOB.replace("parallelism: 2", "parallelism: .inf"), "parallelism must be a whole number"),
        (JOB.replace("parallelism: 2", f"parallelism: {2**31}"), "parallelism must be a whole number"),
    ],
    ids=range(6),
)
def test_a_repeated_key_or_an_impossible_count_is_an_error(text, error):
    with pytest.raises(UserError, match=error):
        fit_text(EMPTY, text)


def differences(schema, model_name):
    """Compares our field names with the models that the Kubernetes client generates from the API's OpenAPI."""
    if not isinstance(schema, known_fields.Struct):
        return set()
    model = getattr(client, model_name)
    types = {model.attribute_map[name]: kind for name, kind in model.openapi_types.items()}
    different = {f"{model_name}.{name}" for name in types.keys() ^ schema.fields.keys()}
    for name in types.keys() & schema.fields.keys():
        different |= differences(schema.fields[name], re.findall(r"\w+", types[name])[-1])
    return different


@pytest.mark.parametrize("kind", ["Job", "CronJob", "Deployment", "StatefulSet", "ReplicaSet"])
def test_the_known_fields_are_those_of_the_kubernetes_api(kind):
    spec = getattr(known_fields, re.sub("(?<=.)([A-Z])", r"_\1", kind).upper())
    assert differences(known_fields.object_with(spec), f"V1{kind}") == {"V1PodSpec.workloadRef"}
