"""An accelerator that nothing counts is named, and its cards are neither free nor failed."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputracker.cli.config_file import read_settings
from gputracker.ledger.settings import ResourceRow, Settings
from gputracker.scheduling.waiting.pending import pending
from hack.builders import GPU, dra_device, gpu_node, node, pod, resource_claim, resource_slice
from tests.asking import fit_of
from tests.ledgers import account_of, condition, figures, ledger_of, message, status_of

UNKNOWN = """
google.com/tpu cloud-tpus.google.com/v3 aws.amazon.com/neuron aws.amazon.com/neuroncore cambricon.com/mlu370
hygon.com/dcunum kunlunxin.com/xpu enflame.com/gcu tenstorrent.com/n150 rebellions.ai/ATOM furiosa.ai/rngd
qualcomm.com/qaic ibm.com/spyre_pf c600.graphcore.ai/ipu alibabacloud.com/ppu tencent.com/vcuda-core
tke.cloud.tencent.com/qgpu-core baidu.com/v100_cgpu nvidia.com/gpu-10gb nvidia.com/a100 nvidia.com/rtxa6000
nvidia.com/mig-small nvidia.com/2330 nvidia.com/GRID_P6-4Q amd.com/gpu_vf amd.com/xilinx_u55c huawei.com/npu-core
huawei.com/Ascend910-4c npu.intel.com/accel volcano.sh/gpu-memory volcano.sh/vgpu-number example.net/h100
huawei.com/Ascend910B3 tensor-fusion.ai/index_0 aliyun.com/gpu-mem directx.microsoft.com/compute
huawei.com/davinci-mini preferred.jp/mncore2 nec.com/ve
"""
HARMLESS = """
hugepages-2Mi rdma/hca_shared_devices_a rdma/gpu0 vpc.amazonaws.com/efa vpc.amazonaws.com/pod-eni nvidia.com/hostdev
nvidia.com/mlnxnics nvidia.com/rdma-vf nvidia.com/roce_gdr nvidia.com/nvswitch nvidia.com/GA100_A100_NVSWITCH
nvidia.com/GA102_HIGH_DEFINITION_AUDIO_CONTROLLER amd.com/vnic huawei.com/ub_rdma intel.com/intel_sriov_netdevice
intel.com/e800_default intel.com/x700_gtp qat.intel.com/cy sgx.intel.com/epc gpu.intel.com/i915_monitoring
networking.gke.io.networks/gpu-net-1.IP devices.kubevirt.io/kvm smarter-devices/fuse koordinator.sh/rdma
kubernetes.io/batch-cpu example.com/throughput example.com/input attachable-volumes-aws-ebs nvidia.com/GA102_AUDIO
openshift.io/nvidia_sriov example.com/nvidia_cx7_vf
"""


def assert_flagged(status, name):
    assert condition(status, "Consistent") == ("False", "UncountedAccelerator")
    assert name in message(status, "Consistent")
    assert (status["availableGPUs"], status["unhealthyGPUs"], condition(status, "Degraded")[0]) == (0, 0, "False")
    assert status["phase"] != "Failed"


def pasted(status, key, tmp_path):
    """The settings that the message's row of this key gives."""
    (tmp_path / "config").write_text(re.search(f"`({key}: .*?)`", message(status, "Consistent"))[1])
    return read_settings(tmp_path / "config")


@pytest.mark.parametrize("name", UNKNOWN.split())
def test_a_node_that_offers_one_is_listed_and_flagged(name):
    assert_flagged(status_of(node("a").offers(name, 4)), name)


@pytest.mark.parametrize("name", HARMLESS.split())
def test_networks_and_the_like_raise_no_alarm(name):
    holder = pod("p").on("a").asks(name, 1)
    assert not ledger_of(node("a").offers(name, 4), holder).accounts
    status = status_of(gpu_node("a").offers(name, 4), holder)
    assert (status["availableGPUs"], condition(status, "Consistent")[0]) == (4, "True")


@pytest.mark.parametrize("plugin", [2, 0])
def test_labelled_cards_are_neither_free_nor_failed_until_the_row_is_pasted(plugin, tmp_path):
    name = "example.com/vcuda"
    objects = gpu_node("a", 2).offers(GPU, plugin).offers(name, 200), pod("p").on("a").asks(name, 50)
    assert_flagged(status := status_of(*objects), name)
    counted = account_of(*objects, settings=pasted(status, "resources", tmp_path))
    assert (figures(counted), counted.model, counted.failure) == ((2, 0.5, 1.5, 0), "T4", None)


def test_a_name_can_be_silenced(tmp_path):
    objects = gpu_node("a").offers("example.com/fpga-1", 1), pod("p").on("a").asks("example.com/fpga-1", 1)
    for settings in (pasted(status_of(*objects), "ignore", tmp_path), Settings(ignore=("Example.com/FPGA-*",))):
        assert figures(account_of(*objects, settings=settings)) == (4, 0, 4, 0)
        assert not ledger_of(node("a").offers("example.com/fpga-1", 1), settings=settings).accounts


@pytest.mark.parametrize("name", ["example.com/gpu-slice", "nvidia.com/gpumem", "koordinator.sh/gpu-core"])
def test_a_pod_that_asks_for_one_flags_its_node_though_the_node_offers_none(name):
    status = status_of(gpu_node("a"), pod("p").on("a").asks(name, 1))
    assert_flagged(status, f"{name}, which pod default/p asks for")


def test_a_resource_that_is_gone_raises_no_alarm():
    assert figures(account_of(gpu_node("a").offers("example.com/npu", 0))) == (4, 0, 4, 0)


@pytest.mark.parametrize("driver", ["tpu.google.com", "hami-core-gpu.project-hami.io", "zeta.example.net"])
def test_a_dra_driver_that_is_not_read(driver, tmp_path):
    claimed = resource_claim("c", "a", "d0", driver=driver), pod("p").on("a").claims("c")
    objects = node("a"), resource_slice("a", [dra_device(f"d{at}", "8Gi") for at in "01"], driver=driver), *claimed
    assert_flagged(status := status_of(*objects), driver)
    assert figures(account_of(*objects, settings=pasted(status, "drivers", tmp_path))) == (2, 1, 1, 0)
    assert not ledger_of(*objects, settings=pasted(status, "ignore", tmp_path)).accounts
    # Its devices may be on no node's slice.
    assert_flagged(status_of(node("a"), *claimed), driver)


@pytest.mark.parametrize(
    "driver",
    ["compute-domain.nvidia.com", "dra.net", "dra.cpu", "qat.intel.com", "sriovnetwork.k8snetworkplumbingwg.io"],
)
def test_other_dra_drivers_raise_no_alarm(driver):
    assert not ledger_of(node("a"), resource_slice("a", [dra_device("d", "1")], driver=driver)).accounts


def test_fit_and_pending_do_not_vouch_for_a_flagged_node():
    asking = pod("cards").gpus(1), pod("other").asks("example.com/npu", 1)
    ledger = ledger_of(gpu_node("a").offers("example.com/npu", 2), *asking)
    cards, other = pending(ledger, 0)
    assert (cards.reason, "whose cards are not counted" in cards.message) == ("Other", True)
    assert "Not judged: how example.com/npu is allocated" in other.message
    found = fit_of(ledger, asking[0])
    assert (found.fits, found.verdict) == (False, "unknown")
    assert "nodes such as a, whose cards are not counted" in found.not_judged


_DOMAINS = "nvidia.com amd.com huawei.com aliyun.com koordinator.sh volcano.sh alibabacloud.com example.net"
_KINDS = "gpu gpu gpu vgpu GPU npu tpu xpu mlu dcu fpga accelerator Ascend910 Ascend310P mig-1g.5gb GRID_T4-1Q"
_ENDS = ["", "", "", "s", "-core", "-mem", "-memory", "-count", "-number", "-milli", ".shared", "-memory-ratio", "_0"]
_NAMES = st.builds("{}/{}{}".format, *map(st.sampled_from, (_DOMAINS.split(), _KINDS.split(), _ENDS)))


@given(st.dictionaries(_NAMES, st.sampled_from([1, 2, 8, 100, 800, 10**6]), min_size=1, max_size=3), st.booleans())
def test_whatever_looks_like_an_accelerator_is_counted_or_flagged(offers, labelled):
    machine = gpu_node("a", 2) if labelled else node("a")
    for name, amount in offers.items():
        machine.offers(name, amount)
    idle = account_of(machine)
    for name in idle.uncounted:
        assert_flagged(status_of(machine), name)
    for name, amount in offers.items():
        assert name in idle.uncounted or idle.cards
        busy = account_of(machine, pod("p").on("a").asks(name, amount))
        assert name in busy.uncounted or busy.allocated.gpus > 0


def test_the_rows_for_two_measures_of_the_same_cards_count_them_once(tmp_path):
    cores, memory = "tencent.com/vcuda-core", "tencent.com/vcuda-memory"
    holders = pod("p").on("a").asks(cores, 25).asks(memory, 30), pod("q").on("a").asks(memory, 15)
    objects = gpu_node("a", 2).offers(GPU, 0).offers(cores, 200).offers(memory, 120), *holders
    status = status_of(*objects)
    assert figures(account_of(*objects, settings=pasted(status, "resources", tmp_path))) == (2, 0.75, 1.25, 0)
    assert not ledger_of(*objects, settings=pasted(status, "ignore", tmp_path)).accounts


def test_rows_that_are_pasted_one_below_the_other_all_count(tmp_path):
    (tmp_path / "config").write_text("ignore: [a.com/gpu]\nignore: [b.com/gpu]\n")
    assert read_settings(tmp_path / "config").ignore == ("a.com/gpu", "b.com/gpu")


ON_DEMAND_PROFILES = {"1g.5gb": 28, "1g.5gb-plus-me": 28, "1g.10gb": 16, "2g.10gb": 12, "4g.20gb": 4, "7g.40gb": 4}


def on_demand_mig(prefix):
    """Four cards, of which each profile is offered as if it had them all."""
    machine = gpu_node("a", 4, "NVIDIA-A100-SXM4-40GB", 40960).offers(GPU, 0)
    for profile, units in ON_DEMAND_PROFILES.items():
        machine.offers(prefix + profile, units)
    return machine, pod("p").on("a").asks(f"{prefix}4g.20gb", 1)


@pytest.mark.parametrize("prefix", ["mig.das.com/", "instaslice.redhat.com/mig-", "openshift.io/slice-"])
def test_mig_profiles_of_another_scheme_flag_the_node_and_get_no_row(prefix, tmp_path):
    objects = on_demand_mig(prefix)
    assert_flagged(status := status_of(*objects), f"{prefix}1g.5gb")
    assert (status["totalGPUs"], "resources:" in message(status, "Consistent")) == (4, False)
    assert not ledger_of(*objects, settings=pasted(status, "ignore", tmp_path)).accounts


def test_configured_mig_profiles_that_overlap_are_not_counted():
    rows = tuple(ResourceRow(f"mig.das.com/{name}", "NVIDIA", units_per_card=1) for name in ON_DEMAND_PROFILES)
    status = status_of(*on_demand_mig("mig.das.com/"), settings=Settings(resources=rows))
    assert_flagged(status, "mig.das.com/1g.5gb")
    assert status["totalGPUs"] == 4


def test_a_configured_mig_profile_that_fits_the_cards_is_counted():
    name = "example.com/1g.5gb"
    objects = gpu_node("a", 2).offers(GPU, 0).offers(name, 14), pod("p").on("a").asks(name, 7)
    settings = Settings(resources=(ResourceRow(name, "NVIDIA", units_per_card=7),))
    assert figures(account_of(*objects, settings=settings)) == (2, 1, 1, 0)


@pytest.mark.parametrize(("slices", "consistent"), [(4, "True"), (7, "False")])
def test_mig_slices_must_also_fit_the_memory_of_the_cards(slices, consistent):
    machine = gpu_node("a", 1, "NVIDIA-A100-SXM4-40GB", 40536).mig({"1g.10gb": slices})
    assert condition(status_of(machine), "Consistent")[0] == consistent


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param([gpu_node("a", 4).offers("example.com/gpu-slice", 10)], id="does not divide among the cards"),
        pytest.param([gpu_node("a", 1).offers("nvidia.com/gpu-10gb", 4)], id="a slice with its own size"),
        pytest.param(
            [gpu_node("a", 2).offers(GPU, 0).offers("example.com/gpu-a", 8).offers("example.com/gpu-b", 4)],
            id="two rows for the same cards",
        ),
        pytest.param([gpu_node("a"), pod("p").on("a").asks("example.com/vcuda", 50)], id="not offered"),
        pytest.param([node("a").offers("tencent.com/vcuda-core", 200)], id="hundredths of unknown cards"),
        pytest.param([node("a").offers("aws.amazon.com/neuroncore", 2)], id="cores of unknown cards"),
        pytest.param([node("a").offers("example.com/npu", 200)], id="too many cards"),
        pytest.param([node("a").offers("example.com/npu", 80_000)], id="more cards than are read"),
        pytest.param(
            [node("a").offers("huawei.com/Ascend910", 8).offers("huawei.com/Ascend910-4c", 12)],
            id="parts of counted cards",
        ),
        pytest.param(
            [
                gpu_node("a", 2),
                resource_slice("a", [dra_device(f"d{at}", "1Gi") for at in range(8)], driver="vgpu.example.com"),
            ],
            id="more DRA devices than cards",
        ),
    ],
)
def test_no_row_is_suggested_that_would_give_an_impossible_count(objects):
    status = status_of(*objects)
    assert_flagged(status, "No row is suggested")
    assert re.findall(r"`(\w+):", message(status, "Consistent")) == ["ignore"]


@pytest.mark.parametrize(
    ("machine", "cards"),
    [
        (node("a").offers("google.com/tpu", 4), 4),
        (gpu_node("a", 2).offers("example.com/fpga", 1), 3),
        (gpu_node("a", 2).offers(GPU, 0).offers("example.com/h100", 8), 2),
    ],
)
def test_a_suggested_row_gives_the_right_number_of_cards(machine, cards, tmp_path):
    account = account_of(machine, settings=pasted(status_of(machine), "resources", tmp_path))
    assert (figures(account), account.failure) == ((cards, 0, cards, 0), None)
