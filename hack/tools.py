"""Fetches the programs that the tests and checks run into .tools: most from conda-forge, and a few from Debian."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hack import REPOSITORY

TOOLS_DIRECTORY = REPOSITORY / ".tools"

# `make test TEST_KUBERNETES=1.29 TEST_HELM=3` runs on other versions.
KUBERNETES_VERSION = os.environ.get("TEST_KUBERNETES") or "1.34"
KUBERNETES_MINOR = int(KUBERNETES_VERSION.split(".")[1])
HELM_VERSION = os.environ.get("TEST_HELM") or "4"

_KUBERNETES = ("kubernetes-server {kubernetes}.*", "kubernetes-client {kubernetes}.*", "etcd")

# Each set is installed on its own, when one of its programs is first asked for.
PACKAGES_BY_PROGRAM = {
    "etcd": _KUBERNETES,
    "kube-apiserver": _KUBERNETES,
    "kube-scheduler": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    "kubectl": _KUBERNETES,
    "kubelet": _KUBERNETES,
    "helm": (f"kubernetes-helm {HELM_VERSION}.*",),
    "openssl": ("openssl",),
    "prometheus": ("prometheus",),
    "postgres": ("postgresql",),
    "oauth2-proxy": ("oauth2-proxy 7.15.*",),
    "actionlint": ("actionlint",),
    "geckodriver": ("geckodriver",),
    "node": ("nodejs 24.*",),
    "npm": ("nodejs 24.*",),
    "kind": ("kubernetes-kind",),
}


def tool(program: str, kubernetes: str = KUBERNETES_VERSION) -> Path:
    """Returns the path of a program, which is fetched if it is not there yet."""
    packages = tuple(package.format(kubernetes=kubernetes) for package in PACKAGES_BY_PROGRAM[program])
    # Named after the package list, so that a changed version is fetched afresh.
    prefix = TOOLS_DIRECTORY / hashlib.sha256(repr(packages).encode()).hexdigest()[:12]
    installed = prefix / ".installed"
    if not installed.exists():
        TOOLS_DIRECTORY.mkdir(exist_ok=True)
        with (TOOLS_DIRECTORY / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers ask at the same moment
            if not installed.exists():
                print(f"Fetching {', '.join(packages)} into .tools", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                install(packages, prefix)
                installed.touch()
    return prefix / "bin" / program


def debian_tool(program: str) -> Path:
    """Returns the path of a program that conda-forge lacks. Its package is only unpacked, so no service starts."""
    if on_path := shutil.which(program):
        return Path(on_path)
    prefix = TOOLS_DIRECTORY / program
    TOOLS_DIRECTORY.mkdir(exist_ok=True)
    with (TOOLS_DIRECTORY / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            if not shutil.which("apt-get"):
                sys.exit(f"The tests need {program} on the PATH.")
            shutil.rmtree(prefix, ignore_errors=True)
            # With a private folder for its package lists, apt-get needs no root.
            (prefix / "lists/partial").mkdir(parents=True)
            apt = ["apt-get", "-qq", "-o", f"Dir::State::lists={prefix / 'lists'}", "-o", f"Dir::Cache={prefix}"]
            for step in (["update"], ["download", program]):
                subprocess.run([*apt, *step], cwd=prefix, check=True)
            subprocess.run(["dpkg", "-x", next(prefix.glob("*.deb")), prefix], check=True)
            shutil.rmtree(prefix / "lists")
            (prefix / ".installed").touch()
    return prefix / "usr/bin" / program


def install(packages: tuple[str, ...], prefix: Path, seen_as: Path | None = None) -> None:
    """Installs conda packages into `prefix`. `seen_as` is the path that they will run from, if that differs."""
    command = [sys.executable, "-m", "hack.conda_install", str(prefix), str(seen_as or prefix), *packages]
    subprocess.run(command, cwd=REPOSITORY, check=True)


def link(programs: list[str]) -> None:
    """Puts programs in .tools/bin, the one folder that a shell needs on its PATH."""
    directory = TOOLS_DIRECTORY / "bin"
    directory.mkdir(parents=True, exist_ok=True)
    for program in programs:
        target = tool(program)
        if (directory / program).resolve() != target.resolve():
            (directory / program).unlink(missing_ok=True)
            (directory / program).symlink_to(target)


if __name__ == "__main__":
    link(sys.argv[1:])
