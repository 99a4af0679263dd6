"""Builds the images that the node runs. No registry is asked: the base is Debian with Python 3.12."""

import shutil
import ssl
import tempfile
from pathlib import Path

from gputracker import __version__
from hack import REPOSITORY
from hack.e2e_node.cache import cached, debian, run
from hack.released import FIRST_RELEASE, LAST_RELEASE, released
from hack.tools import install, tool

# The name that the chart has by default, as containerd spells it out.
OPERATOR = f"docker.io/library/gputracker-operator:{__version__}"
# Each release's image has its commit for a tag.
_RELEASES = (FIRST_RELEASE, LAST_RELEASE)
BASE, PAUSE, PROMETHEUS = (f"localhost/{name}:local" for name in ("base", "pause", "prometheus"))

_PYTHON = "3.12"
_OTHERS = {
    # The released package is found before today's, so no module of today's can stand in for one of the release.
    # The first release does not start without a user name, which this gives it.
    **{
        f"docker.io/library/gputracker-operator:{commit}": f"""FROM {OPERATOR}
        COPY {commit}/operator/gputracker /opt/released/gputracker
        ENV PYTHONPATH=/opt/released USER=gputracker"""
        for commit in _RELEASES
    },
    PAUSE: f'FROM {BASE}\nENTRYPOINT ["sleep", "infinity"]',
    # Prometheus' own image names its user too, which `runAsNonRoot` does not accept without a number.
    PROMETHEUS: f'FROM {BASE}\nCOPY prometheus /bin/\nUSER nobody\nENTRYPOINT ["/bin/prometheus"]',
}


def images() -> Path:
    """An OCI layout with all of them, in which they share their layers."""
    base = cached("base image", [Path(__file__)], _build_base)
    names = ("Dockerfile", ".dockerignore", "pyproject.toml", "requirements.lock", "README.md", "LICENSE")
    source = [path for path in (REPOSITORY / "operator").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    inputs: list[str | Path] = [str(base), *_RELEASES, *(REPOSITORY / name for name in names), *sorted(source)]
    return cached("images", inputs, lambda folder: _build_images(base / "root", folder / "layout")) / "layout"


def _build_base(folder: Path) -> None:
    root = folder / "root"
    # grpcio needs the C++ library, which python:3.12-slim has too.
    debian(root, ["ca-certificates", "libstdc++6"])
    install((f"python {_PYTHON}.*",), root / "usr/local", seen_as=Path("/usr/local"))
    # Every byte of an image is unpacked by an emulated processor.
    for unused in (root / "usr/local/include", root / "usr/local/share", root / "usr/local/man"):
        shutil.rmtree(unused, ignore_errors=True)
    # python:3.12-slim has neither of these.
    for unused in (*root.glob("usr/local/lib/*.a"), *root.glob("usr/local/lib/**/*.pyc")):
        unused.unlink()
    # During the build, pip trusts what this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt", root / "etc/pip.crt")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/pip.crt\n")


def _build_images(base_root: Path, layout: Path) -> None:
    with tempfile.TemporaryDirectory(dir=layout.parent) as scratch:
        # Neither needs anything of the kernel, so this works in a container too.
        buildah = ("buildah", f"--root={scratch}/store", f"--runroot={scratch}/run", "--storage-driver=vfs")
        build = (*buildah, "build", "--isolation=chroot", "--pull=never")
        recipe, context = Path(scratch, "recipe"), Path(scratch, "context")
        recipe.write_text("FROM scratch\nCOPY . /\nENV PATH=/usr/local/bin:/usr/sbin:/usr/bin\n")
        run(*build, f"--file={recipe}", f"--tag={BASE}", base_root)
        run(*build, f"--build-arg=BASE_IMAGE={BASE}", f"--tag={OPERATOR}", REPOSITORY)
        for commit in _RELEASES:
            (context / commit).mkdir(parents=True)
            released("operator", context / commit, commit)
        shutil.copy(tool("prometheus"), context)
        for name, text in _OTHERS.items():
            recipe.write_text(text)
            run(*build, f"--file={recipe}", f"--tag={name}", context)
        for name in (OPERATOR, *_OTHERS):
            # `push` would compress the layers, and the guest take minutes to undo that.
            container = run(*buildah, "from", "--pull=never", name).strip()
            run(*buildah, "commit", "--rm", "--disable-compression", container, f"oci:{layout}:{name}")
