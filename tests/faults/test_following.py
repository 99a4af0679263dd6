"""When a fault begins and ends. Each case runs with one operator, and with a new one after every step."""

import pytest

from gputracker.ledger.faults.updates import MOST_ENDED
from gputracker.ledger.phrases import timestamp
from hack.builders import GPU, dra_device, node, pod, resource_slice
from hack.replay import bound
from tests.faults.machine import Machine, sentinel, sound
from tests.history.world import START
from tests.ledger.test_sharing import hami, hami_text
from tests.ledgers import condition, message

DAY = 86400
ALL_FREE, ONE_DOWN = (4, 0, 4, 0), (4, 0, 3, 1)


@pytest.fixture(params=[False, True], ids=["one operator", "restarts"])
def bare(request):
    return Machine(restarting=request.param)


@pytest.fixture
def machine(bare):
    return bare.step(sound()).read()


def test_a_card_stays_down_when_its_gauge_moves_on_or_prometheus_is_away(machine):
    began = machine.read(card2="Xid79").now
    for step in (machine.read, machine.read_nothing, lambda: machine.read(after=30 * DAY)):
        assert (step().story, machine.figures) == ([("Xid79", "2", None)], ONE_DOWN)
    (fault,) = machine.faults
    assert [fault[key] for key in ("start", "uuid", "serial", "pciAddress", "model")] == [
        *(timestamp(began), "GPU-2", "S-GPU-2", "00000000:12:00.0", "T4")
    ]
    assert "Card 2: the card has fallen off the bus (Xid79)" in message(machine.status, "Degraded")


def test_a_reboot_ends_it_only_with_a_clean_reading_from_afterwards(machine):
    machine.read(card2="Xid79").step(sound("second"))
    assert machine.figures == ONE_DOWN, "the reading is from before"
    assert machine.read_nothing().figures == ONE_DOWN
    assert machine.read(lost=[2]).figures == ONE_DOWN
    assert (machine.read().story, machine.figures) == ([("Xid79", "2", "Reboot")], ALL_FREE)
    assert machine.faults[0]["end"] == timestamp(machine.now)


def test_an_error_that_comes_back_with_the_reboot_needs_another(machine):
    machine.read(card2="Xid79").step(sound("second")).read(card2="Xid79").read()
    assert machine.story == [("Xid79", "2", None)]


def test_another_card_in_the_slot_ends_it_and_cards_that_change_places_do_not(machine):
    machine.read(card2="Xid79").read(uuids=["GPU-0", "GPU-2", "GPU-1", "GPU-3"])
    assert (machine.story, machine.account.unhealthy) == ([("Xid79", "2", None)], (1,))
    machine.read(uuids=["GPU-0", "GPU-1", "GPU-new", "GPU-3"])
    assert (machine.story, machine.figures) == ([("Xid79", "2", "Replaced")], ALL_FREE)


def test_a_card_that_is_missing_after_a_reboot_has_not_recovered_and_blames_no_other(machine):
    machine.read(card1="Xid79").step(sound("second", cards=3)).read(uuids=["GPU-0", "GPU-2", "GPU-3"])
    machine.read(uuids=["GPU-0", "GPU-2", "GPU-3"], after=600)
    assert (machine.story, machine.figures) == ([("Xid79", "1", None)], ONE_DOWN)
    assert machine.account.unhealthy == (3,), "the others have moved up"


def test_a_verdict_ends_when_its_source_denies_it_and_not_when_it_is_silent(machine):
    machine.read(card0="UncorrectedECC").read()
    assert machine.figures == ONE_DOWN
    assert machine.read(denied=("UncorrectedECC",)).story == [("UncorrectedECC", "0", "Withdrawn")]


@pytest.mark.parametrize("typed", ["{}", " {} ", "{}\n", "f0000000, {}", "upper"])
def test_an_admin_ends_it_though_the_gauge_still_shows_it(machine, typed):
    name = machine.read(card2="Xid119").faults[0]["id"]
    machine.recovered(name.upper() if typed == "upper" else typed.format(name))
    assert machine.read(card2="Xid119").read_nothing().read(card2="Xid119").story == [("Xid119", "2", "Admin")]
    assert (machine.figures, condition(machine.status, "SpecValid")[0]) == (ALL_FREE, "True")
    machine.read().read(card2="Xid119")
    assert machine.story[1:] == [("Xid119", "2", None)], "the annotation is of that fault alone"


def test_an_annotation_that_is_no_id_says_which_there_are(machine):
    name = machine.read(card2="Xid79").faults[0]["id"]
    assert machine.recovered("true").figures == ONE_DOWN
    assert name in message(machine.status, "SpecValid")


def test_no_admin_frees_a_card_that_kubernetes_does_not_offer(machine):
    machine.recovered(machine.step(sound().failing(1)).faults[0]["id"])
    assert (machine.story, machine.figures) == ([("LostUnits", "3?", None)], ONE_DOWN)


def test_all_that_is_said_of_one_card_is_one_fault_and_a_guess_gives_way_to_a_name(machine):
    began = machine.step(sound().failing(1)).now
    assert "uuid" not in machine.faults[0]
    machine.read(card1="Xid154 Xid79")
    assert (machine.story, machine.figures) == ([("Xid79", "1", None)], ONE_DOWN)
    assert [machine.faults[0][key] for key in ("start", "signals")] == [
        *(timestamp(began), ["Xid79", "Xid154", "LostUnits"])
    ]
    assert machine.step(sound()).read().figures == ONE_DOWN, "a plugin that restarts forgets the Xid"


def test_an_unnamed_card_has_its_nodes_driver(bare):
    labels = {"nvidia.com/cuda.driver-version.full": "570.86.15"}
    (fault,) = bare.step(sound().labels(labels)).step(sound().labels(labels).failing(1)).faults
    assert (bare.story, fault.get("driverVersion")) == ([("LostUnits", "3?", None)], "570.86.15")


def test_lost_units_end_when_they_are_offered_again(machine):
    machine.step(sound().failing(2)).step(sound().failing(1))
    assert sorted(recovery or "" for *_, recovery in machine.story) == ["", "Withdrawn"]
    assert machine.step(sound()).figures == ALL_FREE


@pytest.mark.parametrize("away", [sound().failing(4), sound().offers(GPU, 0), sound().failing(4).cordoned()])
def test_a_plugin_that_restarts_is_no_fault(machine, away):
    machine.step(pod("p").on("a").gpus(1))
    for _ in range(3):
        machine.step(away).step(sound(), after=200)
    assert (machine.faults, machine.figures) == ([], (4, 1, 3, 0))


def test_a_plugin_that_stays_away_is_a_fault_from_when_it_went():
    machine = Machine().step(sound())
    began = machine.step(sound().failing(4)).now
    assert machine.step(after=299).faults == []
    assert (machine.step(after=1).story, machine.faults[0]["start"]) == (
        [("NoneOffered", "node", None)],
        timestamp(began),
    )
    assert machine.step(sound()).story == [("NoneOffered", "node", "Withdrawn")]


def test_a_plugin_that_restarts_does_not_end_a_fault(machine):
    machine.step(sound().failing(1)).step(sound().failing(4)).step(sound().failing(1))
    assert machine.story == [("LostUnits", "3?", None)]


def ready(status, at, body=None):
    return (body or sound()).condition("Ready", status, "NodeStatusUnknown" * (status != "True"), "", timestamp(at))


def test_a_node_that_is_not_ready_is_down_by_its_conditions_times(machine):
    machine.step(ready("Unknown", START + 150)).step(ready("True", START + 700), after=3600)
    assert machine.story == [("NodeNotReady", "node", "Withdrawn")]
    assert (machine.faults[0]["start"], machine.faults[0]["end"]) == (timestamp(START + 150), timestamp(START + 700))


def test_a_node_that_was_cordoned_first_is_in_maintenance_and_one_cordoned_afterwards_is_not(machine):
    machine.step(sound().cordoned()).step(ready("Unknown", machine.now, sound().cordoned()))
    machine.step(ready("True", machine.now + 30)).step(ready("Unknown", machine.now + 60))
    machine.step(ready("Unknown", machine.now, sound().cordoned()))
    assert machine.story == [("Maintenance", "node", "Withdrawn"), ("NodeNotReady", "node", None)]
    assert machine.account.recent_outages == 1


def test_a_node_that_joins_has_no_fault(bare):
    joining = ready("False", bare.now, sound().offers(GPU, 0))
    joining["metadata"]["creationTimestamp"] = timestamp(bare.now)
    bare.step(joining).step(ready("True", bare.now, joining)).step(after=900).step(joining.offers(GPU, 4))
    assert (bare.faults, bare.figures) == ([], ALL_FREE)


@pytest.mark.parametrize(
    ("body", "story", "down"),
    [
        (sentinel("ErrorCode:DCGM_FR_VOLATILE_DBE_DETECTED GPU:1 A double-bit error."), [("NVSentinel", "1")], 1),
        (sentinel("ErrorCode:79 PCI:0000:13:00 x", kind="SysLogsXIDError"), [("NVSentinel", "3")], 1),
        (sentinel("GPU:0 x", "GPU_UUID:GPU-2 y"), [("NVSentinel", "0"), ("NVSentinel", "2")], 2),
        (sentinel("ErrorCode:13 PCI:0000:13:00 x", kind="SysLogsXIDError"), [], 0),
        (sentinel("ErrorCode:20034 NVSWITCH:0 PCI:0000:13:00", kind="SysLogsSXIDError"), [("NVSentinel", "node")], 4),
        (sound().condition("KernelDeadlock", "True", "DockerHung"), [("KernelDeadlock", "node")], 4),
        (sound().condition("FrequentKubeletRestart", "True"), [("FrequentKubeletRestart", "node")], 0),
        (sound().condition("AcceleratedHardwareReady", "False", "NvidiaXID63Error"), [("OtherCondition", "node")], 0),
        (sentinel("DCGM:ALL x", kind="GpuDcgmConnectivityFailure"), [("OtherCondition", "node")], 0),
        (sound().condition("AcceleratedHardwareReady", "True").condition("KernelDeadlock", "False"), [], 0),
        (sound().condition("DiskPressure", "True").condition("EtcdIsVoter", "True"), [], 0),
    ],
)
def test_a_nodes_conditions(machine, body, story, down):
    assert sorted(machine.step(body).story) == [(*one, None) for one in story]
    assert machine.figures == (4, 0, 4 - down, down)
    assert (sorted(machine.step(sound()).story), machine.figures) == ([(*one, "Withdrawn") for one in story], ALL_FREE)


def test_a_condition_about_a_card_that_has_been_taken_out_blames_no_other():
    assert Machine().step(sound()).read().step(sentinel("GPU_UUID:GPU-taken-out x")).faults == []


def test_a_detector_that_cannot_tell_has_withdrawn_nothing(machine):
    machine.step(sound().condition("KernelDeadlock", "True")).step(sound().condition("KernelDeadlock", "Unknown"))
    assert machine.story == [("KernelDeadlock", "node", None)]


def test_a_warning_is_on_record_once_and_marks_no_card(machine):
    machine.read(card1="Xid63 RemapPending").read(card1="Xid63 RemapPending")
    assert sorted(machine.story) == [("RemapPending", "1", None), ("Xid63", "1", "Momentary")]
    assert (machine.figures, machine.account.recent_outages) == (ALL_FREE, 0)


@pytest.mark.parametrize("xid", ["Xid171", "Xid172"])
def test_the_xids_that_follow_a_double_bit_error_take_the_card_down(machine, xid):
    assert (machine.read(card1=xid).story, machine.figures) == ([(xid, "1", None)], ONE_DOWN)


def test_a_tainted_device(bare):
    def cards(*taints):
        devices = [dra_device(f"gpu-{at}", "80Gi", uuid=f"GPU-{at}", productName="NVIDIA H100") for at in "01"]
        return resource_slice("a", [devices[0], devices[1] | {"taints": list(taints)}])

    bare.step(node("a"), cards()).step(cards({"key": "gpu.nvidia.com/xid", "value": "63", "effect": "None"}))
    assert bare.faults == []
    bare.step(cards({"key": "gpu.nvidia.com/xid", "value": "79", "effect": "NoSchedule"}))
    assert [bare.faults[0][key] for key in ("uuid", "detail")] == ["GPU-1", "gpu.nvidia.com/xid=79"]
    assert bare.step(cards()).story == [("DeviceTaint", "1", "Withdrawn")]


def test_a_card_that_its_plugin_lists_as_unhealthy(bare):
    bare.step(hami(hami_text("true", "true"))).step(hami(hami_text("false", "true")))
    assert (bare.faults[0]["uuid"], bare.figures) == ("GPU-0", (2, 0, 1, 1))
    assert bare.step(hami(hami_text("true", "true"))).story == [("PluginUnhealthy", "0", "Withdrawn")]


def rejected(name, at, why):
    body = bound(pod(name).gpus(1), "a", at, at)
    said = f"Pod was rejected: Allocate failed due to {why}, which is unexpected"
    body["status"] |= {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": said}
    return body


def test_pods_that_are_rejected_for_a_lost_card(machine):
    machine.step(rejected("early", machine.now, "no healthy devices present; cannot allocate unhealthy devices"))
    assert machine.faults == [], "the kubelet says that after any reboot"
    lost = "device plugin GetPreferredAllocation rpc failed with err: error getting NVLink for devices: GPU is lost"
    machine.step(rejected("p", machine.now + 5, lost))
    assert (machine.story, machine.hit) == ([("PodRejected", "3?", None)], ["p"])
    machine.step(sound("second")).step()
    assert machine.story == [("PodRejected", "3?", "Reboot")], "and the pod that is still there opens no other"


def test_a_node_keeps_failing_for_thirty_days_and_keeps_a_bounded_record(machine):
    for count in range(1, 40):
        machine.step(sound().failing(2)).step(sound())
        assert condition(machine.status, "KeepsFailing")[0] == str(count >= 3), "two cards at once are one outage"
    assert len(machine.faults) == MOST_ENDED
    assert condition(machine.step(after=30 * DAY).status, "KeepsFailing")[0] == "False"


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (sound(), sound().failing(1)),
        (sound(cards=1), sound(cards=1).failing(1)),
        (sentinel(), sentinel("GPU:1 x")),
        (hami(hami_text("true", "true")), hami(hami_text("false", "true"))),
    ],
)
def test_a_card_that_flaps_is_one_fault_and_is_soon_written_no_more(good, bad):
    machine = Machine().step(good, pod("p").on("a").gpus(1))
    for _ in range(300):
        machine.step(bad, after=1).step(good, after=1)
    assert (len(machine.faults), machine.figures[3]) == (1, 1)
    assert machine.statuses_written <= 7
    calm = machine.now
    assert (machine.step(after=30).faults[0]["end"], machine.figures[3]) == (timestamp(calm), 0)


@pytest.mark.parametrize(
    ("kind", "event", "address"),
    [
        ("SysLogsXIDError", "ErrorCode:79 PCI:0000:17:00 x", "0000:17:00"),
        ("GpuMemWatch", "GPU:1 PCI:0000:2a:00.0 x", "0000:2a:00.0"),
        ("GpuMemWatch", "GPU:1 PCI:unknown x", None),
        # This address is the switch's.
        ("SysLogsSXIDError", "ErrorCode:20034 NVSWITCH:0 PCI:0000:c3:00.0 NVLINK:28 GPU:1 x", None),
    ],
)
def test_a_fault_has_the_pci_address_that_nvsentinel_gives_for_its_card(kind, event, address):
    (fault,) = Machine(restarting=True).step(sound()).step(sentinel(event, kind=kind)).step().faults
    assert fault.get("pciAddress") == address


def test_two_addresses_are_two_cards_and_each_keeps_its_own():
    def xids(*addresses):
        return sentinel(*(f"ErrorCode:79 PCI:{address} x" for address in addresses), kind="SysLogsXIDError")

    machine = Machine(restarting=True).step(sound()).step(xids("0000:17:00", "0000:2a:00")).step(xids("0000:2a:00"))
    ends = {fault["pciAddress"]: fault.get("recovery") for fault in machine.faults}
    assert ends == {"0000:17:00": "Withdrawn", "0000:2a:00": None}
    # Within half a minute, the same card's fault would be reopened.
    machine.step(xids(), after=5).step(xids("0000:3d:00"), after=5)
    assert [fault["pciAddress"] for fault in machine.faults if not fault.get("recovery")] == ["0000:3d:00"]
