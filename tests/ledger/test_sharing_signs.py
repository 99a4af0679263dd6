"""A pod that seems to use a GPU in a way that is not counted flags its node, and ordinary pods do not."""

import pytest

from gputracker.ledger.settings import Settings
from hack.builders import gpu_node, node, pod
from tests.ledger.test_guard import assert_flagged, pasted
from tests.ledgers import account_of, condition, figures, ledger_of, message, status_of

SIGNS = {
    "runai-gpu-group": "g1",
    "runai-gpu-group/g1": "g1",
    "runai-gpu": "0",
    "runai-allocated-gpus": "0.5",
    "runai-allocated-mig-gpus": "0.14285714285714285",
    "runai-mig-device": '{"position": 6}',
    "received-resource-type": "Fraction",
    "gpu-fraction-num-devices": "2",
    "nvidia.com/container.main.gpus.devices": "GPU-0",
    "nvidia.com/container.main.gpu-memory.guarantee": "4Gi",
    "nvidia.com/container.main.gpu-compute.request": "0.5",
    "kai.scheduler/container.main.gpu-memory.portion.request": "0.5",
    "nvidia.com/mig-1g.5gb": "1",
    "example.com/mig-profile": "1g.5gb",
    "sharedgpu/gpu_request": "1.0",
    "sharedgpu/gpu_mem": "4294967296",
    "sharedgpu/GPUID": "GPU-0",
    "scv/memory": "1000",
    "alibabacloud.com/gpu-milli": "500",
    "alibabacloud.com/gpu-count": "1",
    "volcano.sh/gpu-index": "0",
    "volcano.sh/vgpu-ids-new": "GPU-0,NVIDIA,3840,0:",
    "hami.io/vgpu-devices-allocated": "GPU-0,NVIDIA,3840,0:;",
    "tensor-fusion.ai/vram-limit": "4Gi",
    "ALIYUN_COM_GPU_MEM_IDX": "1",
    "tencent.com/predicate-gpu-idx-0": "0,1",
    "cdi.k8s.io/gpu": "nvidia.com/gpu=0",
    "nvidia.cdi.k8s.io/container.main": "k8s.device-plugin.nvidia.com/gpu=GPU-0",
    "devices.gke.io/container.main": "- path: /dev/nvidiactl\n- path: /dev/nvidia0\n",
    "example.com/gpu": "0.5",
    "example.com/gpuMemoryRequest": "4096MB",
    "example.com/gpu-binding": "main=GPU-0123abcd-0000-0000-0000-000000000000",
    "example.com/gpumem": "4Gi",
    "example.com/gpushare": "30",
    "example.com/fractional-gpu": "0.25",
    "gpu.example.com/share": "25%",
}
HARMLESS = {
    "received-resource-type": "Regular",
    "runai-allocated-gpus": "0",
    "runai-allocated-gpu-memory": "0.0",
    "runai-total-requested-gpus": "8",
    "gpu-fraction": "0",
    "nvidia.com/container.main.gpu-compute.mode": "time-slicing",
    "nvidia.cdi.k8s.io/container.exporter": "management.nvidia.com/gpu=all",
    "cdi.k8s.io/nic": "example.com/net=eth1",
    "devices.gke.io/container.main": "- path: /dev/fuse",
    "nvidia.com/gpu": "1",
    "nvidia.com/gpu.memory": "15360",
    "nvidia.com/mig-1g.5gb.count": "7",
    "nvidia.com/mig.config": "all-1g.5gb",
    "nvidia.com/nouse-gpuuuid": "GPU-0",
    "hami.io/vgpu-devices-allocated": ";",
    "hami.io/gpu-scheduler-policy": "binpack",
    "scheduling.koordinator.sh/device-allocated": '{"rdma": [{"minor": 1}]}',
    "karpenter.k8s.aws/instance-gpu-memory": "22888",
    "prometheus.io/port": "9400",
    "checksum/gpu-sharing-config": "3fa9",
    "ad.datadoghq.com/gpu-share.checks": '{"port": 9400}',
    "container.apparmor.security.beta.kubernetes.io/gpu-memory": "runtime/default",
    "example.com/gpu-count": "8",
    "example.com/gpu-type": "a100",
    "example.com/gpu-job-id": "42",
    "example.com/gpu-memory-utilization": "0.9",
    "example.com/gpu-sharing": "false",
    "example.com/migration-id": "7",
    "example.com/memory": "4Gi",
    "cuda": "0.5",
}


def assert_not_flagged(*pods, held=0):
    status = status_of(gpu_node("a"), *pods)
    assert (status["availableGPUs"], condition(status, "Consistent")[0]) == (4 - held, "True")


def with_visible_devices(value):
    body = pod("p").on("a")
    body["spec"]["containers"][0]["env"] = [{"value": value, "name": "NVIDIA_VISIBLE_DEVICES"}]
    return body


@pytest.mark.parametrize(("key", "value"), SIGNS.items())
def test_a_sign_flags_the_node_and_names_the_pod(key, value):
    for holder in (pod("p").annotated(key, value), pod("p").labels({key: value})):
        assert_flagged(status_of(gpu_node("a"), holder.on("a")), f"Pod default/p has {key},")


@pytest.mark.parametrize(("key", "value"), SIGNS.items())
def test_a_sign_on_a_counted_pod_or_a_node_agent_raises_no_alarm(key, value):
    assert_not_flagged(pod("p").on("a").gpus(1).annotated(key, value), held=1)
    assert_not_flagged(pod("p").on("a").of("DaemonSet", "exporter").annotated(key, value))


@pytest.mark.parametrize(("key", "value"), HARMLESS.items())
def test_an_informative_key_raises_no_alarm(key, value):
    assert_not_flagged(pod("p").on("a").annotated(key, value).labels({key: value}))


@pytest.mark.parametrize("value", ["0", "0,1", "0:1", "GPU-0", "MIG-a", "nvidia.com/gpu=1"])
def test_a_container_that_picks_its_gpus_by_variable_flags_the_node(value):
    assert_flagged(status_of(gpu_node("a"), with_visible_devices(value)), "NVIDIA_VISIBLE_DEVICES")


@pytest.mark.parametrize("value", ["all", "void", "none", "", None, 7])
def test_other_values_of_that_variable_raise_no_alarm(value):
    assert_not_flagged(with_visible_devices(value))


def test_a_tensorfusion_client_raises_no_alarm():
    client = pod("p").on("a").labels({"tensor-fusion.ai/component": "client"})
    assert_not_flagged(client.annotated("tensor-fusion.ai/vram-request", "4Gi"))


def test_a_sign_can_be_silenced_and_gets_no_row(tmp_path):
    objects = gpu_node("a"), pod("p").on("a").annotated("example.com/gpu-memory", "4Gi")
    status = status_of(*objects)
    assert "resources:" not in message(status, "Consistent")
    for settings in (pasted(status, "ignore", tmp_path), Settings(ignore=("example.com/*",))):
        assert figures(account_of(*objects, settings=settings)) == (4, 0, 4, 0)


def test_a_sign_hides_no_failed_card_or_holder_and_reaches_no_other_node():
    def signed(name):
        return pod(name).labels({"runai-gpu-group": "g"})

    nodes = gpu_node("a").failing(1), gpu_node("b"), node("cpu")
    pods = signed("p").on("a"), signed("q").on("cpu"), signed("waiting"), pod("other", "team").on("a").gpus(2)
    accounts = ledger_of(*nodes, *pods).accounts
    assert {name: figures(account) for name, account in accounts.items()} == {"a": (4, 2, 0, 1), "b": (4, 0, 4, 0)}


def test_many_signs_give_a_short_message():
    holder = pod("p").on("a")
    for number in range(2000):
        holder.annotated(f"example.com/gpu-memory-{number}", "1")
    account = account_of(gpu_node("a"), holder)
    assert (len(account.uncounted), len(account.failure) < 2000) == (16, True)
