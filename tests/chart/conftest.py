import os
import subprocess

import pytest

from hack.tools import tool
from tests.chart.installing import CHART, SERVER_VALIDATES, SPACE


@pytest.fixture
def plane(bare_plane):
    bare_plane.cluster.namespaces(SPACE, "team-a")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    bare_plane.cluster.patch("Namespace", SPACE, {"metadata": {"labels": labels}})
    return bare_plane


@pytest.fixture
def helm(plane, cluster, tmp_path):
    def run(verb, *flags, check=True, chart=CHART, kubeconfig=None):
        source = [] if verb in ("uninstall", "rollback") else [chart, *SERVER_VALIDATES]
        command = [tool("helm"), verb, "gputracker", *source, f"--namespace={SPACE}", *flags]
        environment = {"KUBECONFIG": str(kubeconfig or plane.kubeconfig), "HOME": str(tmp_path)}
        environment |= {name: os.environ[name] for name in ("GOGC", "GOMAXPROCS")}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    yield run
    run("uninstall", "--ignore-not-found")
