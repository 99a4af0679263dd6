from hack.builders import gpu_node
from hack.operator_process import GPUTRACKER
from hack.proxy import refusal
from tests.watching import eventually, listed


def leads(operator):
    return operator.metric("gputracker_leader")


def holder(cluster):
    return cluster.get("Lease", "gputracker")["spec"]["holderIdentity"]


def test_one_writer_and_a_standby_that_takes_over(cluster, start, settled):
    first = start("--leader-elect", program=GPUTRACKER)
    eventually(lambda: leads(first), 1)
    second = start("--leader-elect")
    cluster.create(gpu_node("a"))
    settled()
    assert (leads(second), second.metric("gputracker_writes_total"), second.metric("gputracker_node_gpus")) == (
        0,
        0,
        None,
    )

    before = holder(cluster)
    assert first.terminate() == 0
    assert holder(cluster) != before, "it gives the Lease up, so that nobody waits for it to expire"
    eventually(lambda: leads(second), 1)

    third = start("--leader-elect")
    second.stop()
    cluster.delete("Node", "a")
    settled()
    assert leads(third) == 1


def test_a_leader_that_loses_its_lease_stops_writing(cluster, start, proxy, settled):
    operator = start("--leader-elect", kubeconfig=proxy.kubeconfig)
    settled()
    proxy.fault = lambda request: refusal(500) if "/leases" in request.path else None
    eventually(lambda: leads(operator), 0)
    cluster.create(gpu_node("a"))
    # By the time that another replica has started, this one would long have written.
    other = start("--leader-elect")
    assert (listed(cluster), leads(other)) == ("", 0)
    settled()
    assert leads(operator) == 0
