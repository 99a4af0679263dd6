"""What a pod lacks and a developer's shell has."""

import pwd

from hack.builders import gpu_node
from hack.operator_process import GPUTRACKER
from hack.processes import Process, free_port
from tests.watching import eventually, listed


def test_it_runs_as_a_uid_with_no_name_and_no_environment(plane, cluster, tmp_path):
    uid = max({65532, 65533} - {user.pw_uid for user in pwd.getpwall()})
    # In a user namespace the process has that uid, and may still read this checkout.
    nameless = ["unshare", "--user", f"--map-user={uid}", f"--map-group={uid}", "env", "--ignore-environment"]
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--metrics-port={free_port()}", f"--api-port={free_port()}"]
    operator = Process([*nameless, GPUTRACKER, "run", "--leader-elect", *flags], tmp_path / "log")
    try:
        eventually(lambda: listed(cluster), "")
        cluster.create(gpu_node("a"))
        eventually(lambda: listed(cluster), "a")
    finally:
        operator.stop()
        print(operator.output())
    assert "Traceback" not in operator.output()
