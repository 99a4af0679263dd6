"""The creator policy, installed with Helm on a real API server whose controllers run under their own accounts."""

import asyncio
import json
import os
import subprocess
import time

import httpx
import pytest

from gputracker.cache.cache import Cache
from gputracker.cache.creators import POLICY_LOADING_SECONDS
from gputracker.cache.loading import load_live
from gputracker.clock import Clock
from gputracker.cluster.client import Client
from gputracker.cluster.credentials import load_credentials
from gputracker.cluster.decode.creators import POLICY_KINDS, POLICY_NAME, WORKLOAD_KINDS
from gputracker.ledger.settings import Settings
from gputracker.resources.base import timestamp
from hack.builders import access, gpu_node, pod
from hack.cluster import path_of
from hack.control_plane import ControlPlane
from hack.operator_process import OperatorProcess
from hack.processes import free_port, wait_for
from hack.tools import KUBERNETES_MINOR, tool
from tests.chart.installing import CHART, SERVER_VALIDATES, SPACE
from tests.chart.rendering import rendered, template
from tests.foreign_crds import ANYTHING, crd
from tests.watching import eventually

RECORD = "created-by.gputracker.dev/"
POD_RECORD = f"{RECORD}pod"
MINOR = max(KUBERNETES_MINOR, 34)
POLICY_API = f"admissionregistration.k8s.io/{'v1beta1' if MINOR < 36 else 'v1'}"
OPERATOR, TENANT_ACCOUNT, GITOPS = (f"system:serviceaccount:default:{name}" for name in ("operator", "bot", "gitops"))
UNVERIFIED = ("label", False)
KINDS = {kind.full_name: kind for kind in WORKLOAD_KINDS}
CUSTOM_KINDS = [kind for kind in WORKLOAD_KINDS if kind.group not in ("apps", "batch")]


class Lab(ControlPlane):
    def start_controllers(self):
        controllers = "--controllers=deployment,replicaset,statefulset,job,cronjob"
        flags = (*self._component_flags(), controllers, "--use-service-account-credentials")
        self._start("kube-controller-manager", *flags)

    def run(self, program, *arguments, stdin=None):
        environment = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.directory)}
        environment |= {name: os.environ[name] for name in ("PATH", "GOGC", "GOMAXPROCS")}
        done = subprocess.run([tool(program), *arguments], input=stdin, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubectl(self, user, *arguments, body=None):
        return self.run("kubectl", f"--as={user}", *arguments, stdin=json.dumps(body))

    def switch_policy(self, enabled):
        values = f"--set=creatorPolicy.enabled={json.dumps(enabled)},creatorPolicy.sharedAccounts={{ci-*@example.com}}"
        self.run("helm", "upgrade", "--install", "gputracker", CHART, f"--namespace={SPACE}", values, *SERVER_VALIDATES)
        wait_for(lambda: self.is_recording() == enabled, "the API server to load the policy")

    def is_recording(self):
        return "annotations" in self.create("alice", pod("probe"), dryRun="All")["metadata"]

    def send(self, user, method, path, body, **params):
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Impersonate-User": user, "Content-Type": content}
        return self.cluster.http.request(method, path, json=body, headers=headers, params=params)

    def create(self, user, body, **params):
        api, namespace = body["apiVersion"], body["metadata"].get("namespace", "default")
        path = f"/{'apis' if '/' in api else 'api'}/{api}/namespaces/{namespace}/{body['kind'].lower()}s"
        response = self.send(user, "POST", path, body, **params)
        assert response.is_success, response.text
        return response.json()

    def pods(self, app):
        return self.cluster.all("Pod", labelSelector=f"app={app}")

    def people(self, app, count=1):
        """The person of each of the app's pods, and whether that name is verified."""
        eventually(lambda: len(self.pods(app)), count)

        async def read():
            async with Client(lambda: load_credentials(str(self.kubeconfig), None), Clock()) as client:
                return await load_live(client, Cache(Settings(), Clock()), lambda _: None)

        names = {body["metadata"]["name"] for body in self.pods(app)}
        lives = [one.life for one in asyncio.run(read()).ledger().all_pods() if one.name in names]
        assert len(lives) == count
        return {(life.person, life.person_verified) for life in lives}


def gpu_pod(app, namespace="default"):
    return pod(app, namespace).gpus(1).labels({"app": app, "user": "label"})


def workload(kind, app, **annotations):
    body = gpu_pod(app).deployment() | {"kind": kind}
    pod_template = body["spec"]["template"]
    if annotations:
        pod_template["metadata"]["annotations"] = annotations
    if kind in ("Job", "CronJob"):
        pod_template["spec"]["restartPolicy"] = "Never"
        spec = {"template": pod_template}
        spec = spec if kind == "Job" else {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}}
        body |= {"apiVersion": "batch/v1", "spec": spec}
    return body


def custom_object(kind, name):
    version = kind.in_each_version()[-1].api_version if kind.group != "kubeflow.org" else kind.api_version
    return {"apiVersion": version, "kind": kind.name, "metadata": {"name": name}}


def owned_by(owner, body):
    reference = {name: owner[name] for name in ("apiVersion", "kind")} | {"controller": True}
    body["metadata"]["ownerReferences"] = [reference | {name: owner["metadata"][name] for name in ("name", "uid")}]
    return body


def grant_edit(cluster, namespace, *users):
    groups = ["", *{kind.group for kind in WORKLOAD_KINDS}]
    resources = ["pods", "pods/status", "pods/binding", "bindings", "deployments/scale", "deployments/status"]
    resources += [f"{kind.plural}{part}" for kind in CUSTOM_KINDS for part in ("", "/status")]
    rule = {"apiGroups": groups, "resources": resources + [kind.plural for kind in WORKLOAD_KINDS], "verbs": ["*"]}
    meta, role = {"name": "edit", "namespace": namespace}, {"kind": "Role", "name": "edit"}
    subjects = [{"kind": "User", "name": user} for user in users]
    cluster.create({"kind": "Role", "metadata": meta, "rules": [rule]})
    cluster.create({"kind": "RoleBinding", "metadata": meta, "roleRef": role, "subjects": subjects})


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    flags = "--feature-gates=MutatingAdmissionPolicy=true", f"--runtime-config={POLICY_API}=true"
    with Lab(tmp_path_factory.mktemp("plane"), *flags, version=f"1.{MINOR}") as lab:
        cluster = lab.cluster
        lab.start_controllers()
        cluster.namespaces(SPACE)
        cluster.create(gpu_node("worker", cards=8))
        for kind in CUSTOM_KINDS:
            version = custom_object(kind, "")["apiVersion"].partition("/")[2]
            cluster.create(crd(kind.name, kind.group, ANYTHING, status=True, scope="Namespaced", version_name=version))
        grant_edit(cluster, "default", "alice", "bob", "ci-7@example.com", TENANT_ACCOUNT, OPERATOR)
        grant_edit(cluster, "kube-system", "bob")
        statuses = [(kind.group, f"{kind.plural}/status", "update") for kind in CUSTOM_KINDS]
        cluster.add(*access("operator", [*statuses, ("", "pods/finalizers", "update")]))
        cluster.add(*access("gitops", [("*", "*", "*")]))
        # These exist before the policy, with records that claim another name.
        lab.create("bob", gpu_pod("old-pod").annotated(POD_RECORD, "user/alice"))
        old = workload("Deployment", "old", **{POD_RECORD: "user/alice"})
        old["metadata"]["annotations"] = {f"{RECORD}deployment": "user/alice"}
        lab.create("bob", old)
        lab.pods_before = wait_for(lambda: lab.pods("old"), "the controllers")
        lab.switch_policy(True)
        time.sleep(POLICY_LOADING_SECONDS + 1)
        yield lab


def test_what_is_older_than_the_policy_keeps_running_and_is_not_verified(lab):
    assert lab.pods("old") == lab.pods_before
    assert lab.people("old-pod") == {UNVERIFIED}
    lab.kubectl("alice", "scale", "deployment/old", "--replicas=2")
    assert lab.people("old", 2) == {UNVERIFIED}
    assert len(lab.cluster.all("ReplicaSet", labelSelector="app=old")) == 1


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet", "Job"])
def test_the_creator_wins_over_what_a_template_claims(lab, kind):
    app = kind.lower()
    lab.create("alice", workload(kind, app, **{POD_RECORD: "user/bob"}))
    assert lab.people(app) == {("alice", True)}


def test_a_cron_jobs_run_belongs_to_whoever_created_the_cron_job_or_started_the_run(lab):
    lab.create("alice", workload("CronJob", "nightly"))
    path = KINDS["cronjobs.batch"].path("default", "nightly")
    # The controller makes up for the run that it seems to have missed.
    lab.cluster.call("PATCH", f"{path}/status", {"status": {"lastScheduleTime": timestamp(time.time() - 400 * 86400)}})
    lab.cluster.call("PATCH", path, {"spec": {"concurrencyPolicy": "Forbid"}})
    assert lab.people("nightly") == {("alice", True)}
    lab.kubectl("bob", "create", "job", "by-hand", "--from=cronjob/nightly")
    assert lab.people("nightly", 2) == {("alice", True), ("bob", True)}


def test_a_pods_record_cannot_be_forged_changed_or_dropped(lab):
    body = gpu_pod("bare").annotated(POD_RECORD, "user/bob")
    # Kubernetes allows a variable twice, and the policy must not trip over that.
    body["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]
    lab.create("alice", body)
    path = path_of("Pod", "bare")
    for target in (path, f"{path}/status"):
        for annotations in ({POD_RECORD: "user/bob"}, {POD_RECORD: ""}, None):
            changed = lab.send("bob", "PATCH", target, {"metadata": {"annotations": annotations}})
            assert changed.json()["metadata"]["annotations"] == {POD_RECORD: "user/alice"}
    assert lab.people("bare") == {("alice", True)}


@pytest.mark.parametrize("route", ["pods/bound-0/binding", "bindings"])
def test_a_binding_with_the_annotation_binds_and_changes_no_record(lab, route):
    """Volcano's scheduler puts all of a pod's annotations into its Binding."""
    name = "bound-1" if route == "bindings" else "bound-0"
    lab.create("alice", gpu_pod(name))
    meta = {"name": name, "annotations": {POD_RECORD: "user/bob"}}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": meta, "target": {"name": "worker"}}
    lab.send("bob", "POST", f"/api/v1/namespaces/default/{route}", binding).raise_for_status()
    assert lab.pods(name)[0]["spec"]["nodeName"] == "worker"
    assert lab.people(name) == {("alice", True)}


def test_another_users_changes_keep_the_creator_and_a_copy_is_theirs(lab):
    cluster, manifest = lab.cluster, workload("Deployment", "shared")
    manifest["spec"]["strategy"] = {"type": "Recreate"}
    lab.kubectl("alice", "apply", "-f-", body=manifest)
    eventually(lambda: len(lab.pods("shared")), 1)
    first_pod = lab.pods("shared")[0]["metadata"]["uid"]
    assert "unchanged" in lab.kubectl("bob", "apply", "-f-", body=manifest)
    lab.kubectl("bob", "replace", "-f-", body=manifest)
    lab.kubectl("bob", "apply", "--server-side", "-f-", body=manifest)
    # GitOps tools compare as `kubectl diff` does, which fails if it finds a difference.
    lab.kubectl(GITOPS, "diff", "--server-side", "-f-", body=manifest)
    lab.kubectl("bob", "annotate", "--overwrite", "deployment/shared", f"{RECORD}deployment=user/bob")
    assert [body["metadata"]["uid"] for body in lab.pods("shared")] == [first_pod]

    def revision():
        return cluster.get("Deployment", "shared")["metadata"]["annotations"].get("deployment.kubernetes.io/revision")

    lab.kubectl("bob", "set", "image", "deployment/shared", "main=example.invalid/other")
    eventually(revision, "2")
    lab.kubectl("bob", "rollout", "undo", "deployment/shared")
    eventually(revision, "3")
    lab.kubectl("bob", "scale", "deployment/shared", "--replicas=2")
    assert lab.people("shared", 2) == {("alice", True)}

    copied = json.loads(json.dumps(cluster.get("Deployment", "shared")).replace('"shared"', '"copied"'))
    del copied["metadata"]["resourceVersion"]
    lab.create("bob", copied)
    assert lab.people("copied", 2) == {("bob", True)}
    # The controller copies a Deployment's annotations to its ReplicaSet until they are equal.
    (replica_set,) = cluster.all("ReplicaSet", labelSelector="app=copied")
    annotations = cluster.get("Deployment", "copied")["metadata"]["annotations"]
    records = {key: value for key, value in annotations.items() if key.startswith(RECORD)}
    assert records == {f"{RECORD}deployment": "user/bob"}
    assert records.items() <= replica_set["metadata"]["annotations"].items()


@pytest.mark.parametrize("user", [TENANT_ACCOUNT, GITOPS, OPERATOR, "ci-7@example.com", "bob"])
def test_naming_a_colleagues_job_as_the_owner_does_not_give_their_name(lab, user):
    app = f"claim-{user.rpartition(':')[2].partition('@')[0]}"
    job = lab.create("alice", workload("Job", f"for-{app}"))
    lab.create(user, owned_by(job, gpu_pod(app).annotated(POD_RECORD, f"owner/{job['metadata']['uid']}")))
    assert lab.people(app) == {("bob", True) if user == "bob" else UNVERIFIED}


def test_a_service_accounts_workload_has_no_verified_person(lab):
    body = workload("Deployment", "synced", **{POD_RECORD: "user/alice"})
    body["metadata"]["annotations"] = {f"{RECORD}deployment": "user/alice"}
    lab.create(GITOPS, body)
    lab.create(TENANT_ACCOUNT, gpu_pod("spawned").annotated(POD_RECORD, "user/alice"))
    assert lab.people("synced") == lab.people("spawned") == {UNVERIFIED}
    lab.send(TENANT_ACCOUNT, "PATCH", path_of("Pod", "spawned"), {"metadata": {"annotations": {POD_RECORD: "user/a"}}})
    assert not lab.pods("spawned")[0]["metadata"].get("annotations")


def test_an_operators_pods_belong_to_the_creator_of_its_object(lab):
    """The test sends the requests of each kind's operator, from an account with an operator's rights."""
    for position, kind in enumerate(CUSTOM_KINDS):
        owner = lab.create("alice", custom_object(kind, "job"))
        lab.create(OPERATOR, owned_by(owner, gpu_pod(f"custom-{position}").labels({"app": "custom"})))
    assert lab.people("custom", len(CUSTOM_KINDS)) == {("alice", True)}
    # The tenant's account may write that object's status too, but only in its own namespace.
    for position, user in enumerate((TENANT_ACCOUNT, GITOPS)):
        lab.create(user, owned_by(owner, gpu_pod(f"posing-{position}").labels({"app": "posing"})))
    assert lab.people("posing", 2) == {UNVERIFIED}


def test_the_creator_is_found_through_several_controllers(lab):
    train_job = lab.create("alice", custom_object(KINDS["trainjobs.trainer.kubeflow.org"], "train"))
    job_set = lab.create(OPERATOR, owned_by(train_job, custom_object(KINDS["jobsets.jobset.x-k8s.io"], "train")))
    lab.create(OPERATOR, owned_by(job_set, workload("Job", "train")))
    notebook = lab.create("bob", custom_object(KINDS["notebooks.kubeflow.org"], "notebook"))
    lab.create(OPERATOR, owned_by(notebook, workload("StatefulSet", "notebook")))
    assert (lab.people("train"), lab.people("notebook")) == ({("alice", True)}, {("bob", True)})


def test_the_charts_operator_a_dump_and_the_history_show_the_verified_name(lab, cli, tmp_path):
    cluster, config, history = lab.cluster, tmp_path / "config.yaml", f"--history=sqlite:///{tmp_path}/history.db"
    config.write_text(cluster.get("ConfigMap", "gputracker", SPACE)["data"]["config.yaml"])
    account = lab.write_kubeconfig("operator", {"token": cluster.token_of("gputracker", SPACE)})
    flags = f"--namespace={SPACE}", f"--config={config}", f"--api-port={free_port()}", "--api-anonymous-read", history
    operator = OperatorProcess(account, tmp_path / "log", *flags, program=None)

    def holders():
        reply = httpx.get(f"{operator.api_url}/api/v1/fleet/holdings?job=shown-*", trust_env=False).json()
        return sorted((row["users"], row["verified_users"]) for row in reply["holdings"])

    def past_jobs():
        jobs = json.loads(cli("jobs", "shown-*", history, "--output=json").out)["jobs"]
        return sorted((job["user"], job["user_verified"]) for job in jobs)

    try:
        operator.wait_ready()
        for user, app in (("alice", "shown-by-alice"), (GITOPS, "shown-by-gitops")):
            body = workload("Deployment", app)
            body["spec"]["template"]["spec"]["nodeName"] = "worker"
            lab.create(user, body)
        eventually(holders, [(["alice"], ["alice"]), (["label"], [])])
        eventually(past_jobs, [("alice", True), UNVERIFIED])
    finally:
        operator.stop()
    assert "alice (verified)" in cli("jobs", "shown-*", history).out

    kinds = "nodes,pods,deployments,replicasets"
    for more, is_verified in ((",validatingadmissionpolicies,validatingadmissionpolicybindings", True), ("", False)):
        (dump := tmp_path / "dump.json").write_text(lab.run("kubectl", "get", kinds + more, "-A", "-ojson"))
        assert ("alice (verified)" in cli("who", "--job=shown-*", f"--file={dump}").out) == is_verified


def test_kube_system_is_left_alone_and_never_verified(lab):
    made = lab.create("bob", gpu_pod("system", "kube-system").annotated(POD_RECORD, "user/alice"))
    assert made["metadata"]["annotations"] == {POD_RECORD: "user/alice"}
    assert lab.people("system") == {UNVERIFIED}


def test_without_the_mutating_policy_a_forgery_is_refused_and_all_else_is_admitted(lab):
    lab.create("alice", gpu_pod("guarded"))
    lab.cluster.call("DELETE", f"/apis/{POLICY_API}/mutatingadmissionpolicybindings/{POLICY_NAME}")
    wait_for(lambda: not lab.is_recording(), "the API server to drop the policy")
    forged = {"annotations": {POD_RECORD: "user/carol"}}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "guarded"} | forged, "target": {"name": "a"}}
    for method, path, body in (
        ("POST", path_of("Pod"), pod("forged").annotated(POD_RECORD, "user/carol")),
        ("PATCH", path_of("Pod", "guarded"), {"metadata": forged}),
        ("PATCH", path_of("Pod", "guarded/status"), {"metadata": forged}),
        ("POST", path_of("Pod", "guarded/binding"), binding),
    ):
        refusal = lab.send("bob", method, path, body)
        assert (refusal.status_code, "remove it from your manifest" in refusal.text) == (403, True)
    lab.create("alice", workload("Job", "unrecorded"))
    assert lab.people("unrecorded") == {UNVERIFIED}
    lab.switch_policy(True)


def test_switching_off_restarts_nothing_and_what_was_changed_meanwhile_is_never_verified(lab):
    lab.create("alice", workload("Deployment", "lasting"))
    assert lab.people("lasting") == {("alice", True)}
    pods = lab.pods("lasting")
    lab.switch_policy(False)
    assert lab.people("lasting") == {UNVERIFIED}
    forged = {"metadata": {"annotations": {f"{RECORD}deployment": "user/carol"}}}
    wait_for(lambda: "user/carol" in lab.send("bob", "PATCH", path_of("Deployment", "lasting"), forged).text)
    lab.switch_policy(True)
    assert lab.people("lasting") == {UNVERIFIED}
    assert lab.pods("lasting") == pods


def test_a_cluster_without_mutating_policies_is_told_what_it_needs():
    alpha = "--api-versions=admissionregistration.k8s.io/v1alpha1/MutatingAdmissionPolicy"
    refused = template("creatorPolicy.enabled=true", alpha)
    assert refused.returncode
    assert "--feature-gates=MutatingAdmissionPolicy=true" in refused.stderr
    assert not [kind for kind, _ in rendered("creatorPolicy.enabled=false") if "Admission" in kind]


def test_the_chart_guards_every_kind_that_the_program_trusts_and_uses_the_newest_api():
    served = [f"--api-versions=admissionregistration.k8s.io/{v}/MutatingAdmissionPolicy" for v in ("v1", "v1beta1")]
    objects = rendered("creatorPolicy.enabled=true,config.currency=EUR", *served)
    assert objects["MutatingAdmissionPolicy", POLICY_NAME]["apiVersion"] == "admissionregistration.k8s.io/v1"
    assert objects["ConfigMap", "gputracker"]["data"]["config.yaml"] == "currency: EUR\nverifyCreators: true"

    def resources(rules):
        return {(rule["apiGroups"][0], name) for rule in rules for name in rule["resources"]}

    guarded = resources(objects["ValidatingAdmissionPolicy", POLICY_NAME]["spec"]["matchConstraints"]["resourceRules"])
    assert guarded >= {(kind.group, kind.plural) for kind in WORKLOAD_KINDS}
    readable = resources(objects["ClusterRole", "gputracker-creators"]["rules"])
    assert readable == {(kind.group, kind.plural) for kind in (*WORKLOAD_KINDS, *POLICY_KINDS)}
