"""The product as it is installed elsewhere: from a wheel, from git, and by the workflows."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest
import yaml

from hack import REPOSITORY
from hack.builders import gpu_node, pod
from hack.operator_process import OperatorProcess
from hack.processes import free_port
from hack.tools import tool
from tests.watching import eventually, listed


def run(*command, cwd=None):
    return subprocess.check_output(list(map(str, command)), cwd=cwd, text=True)


def files_in(folder):
    """Returns the files' paths within the folder, without bytecode."""
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def used_checkout(directory):
    """Copies the checkout as it is now, and adds what `make lint` and `make demo` leave in it."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).splitlines():
        if (REPOSITORY / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, directory / name)
    for name in ("node_modules/typescript/index.js", "build/openapi.d.ts", ".demo/history.db"):
        (directory / name).parent.mkdir(parents=True)
        (directory / name).touch()
    return directory


def git_url(directory):
    """Makes a git repository of just what the image is built from."""
    directory.mkdir()
    for name in re.findall(r"^!(.+)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(REPOSITORY / name, directory / name)
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-qmt"],
    ):
        run("git", *command, cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs(plane, cluster, tmp_path, way):
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", f"--wheel-dir={tmp_path}", used_checkout(tmp_path / "source"))
        (target,) = tmp_path.glob("*.whl")
    else:
        target = git_url(tmp_path / "source")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(*pip, "--python", python, "install", "--no-deps", target)
    site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["gputracker"]
    installed = files_in(site / "gputracker")
    assert installed == files_in(REPOSITORY / "operator/gputracker")
    assert {path.suffix for path in installed} == {".py", ".typed", ".html", ".css", ".js"}
    # The dependencies are ours; a path file does not bring the checkout with it.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import gputracker; print(gputracker.__file__)", cwd=tmp_path).startswith(str(site))
    assert len(list(yaml.safe_load_all(run(python.with_name("kubectl-gputracker"), "crds")))) == 4

    cluster.add(gpu_node("a"), pod("train").on("a").gpus(3))
    program, history = python.with_name("gputracker"), f"--history=sqlite:///{tmp_path / 'history.db'}"
    # A new database needs the migrations, which are found by their path and never imported.
    operator = OperatorProcess(
        plane.kubeconfig, tmp_path / "log", f"--api-port={free_port()}", history, program=program
    )
    try:
        eventually(lambda: listed(cluster), "a")
        eventually(lambda: cluster.get("GPUNode", "a")["status"]["allocatedGPUs"], 3)
        with httpx.Client(base_url=operator.api_url, trust_env=False) as api:
            eventually(lambda: api.get("/").status_code, 200)
            for file in (REPOSITORY / "operator/gputracker/api/page").iterdir():
                assert api.get("/" if file.name == "index.html" else f"/{file.name}").content == file.read_bytes()

        def recorded_pods():
            jobs = json.loads(run(program, "jobs", history, "--output=json", cwd=tmp_path))["jobs"]
            return [(one["name"], one["gpus"]) for job in jobs for one in job["pods"]]

        eventually(recorded_pods, [("train", 3)])
    finally:
        operator.stop()


def test_actionlint_accepts_the_workflows():
    workflows = list((REPOSITORY / ".github/workflows").glob("*.yaml"))
    assert len(workflows) == 3
    assert run(tool("actionlint"), *workflows) == ""
