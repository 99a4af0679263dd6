"""A real node: a kubelet and containerd in a QEMU guest, which reaches nothing but the API server."""

import contextlib
import json
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from hack.control_plane import ControlPlane
from hack.e2e_node.cache import cached, debian, run
from hack.e2e_node.images import PAUSE, images
from hack.pod_network import PodNetwork
from hack.processes import Process, free_port, wait_for
from hack.tools import tool

NODE = "gpu-1"
# The guest has a stand-in for NVIDIA's library here, where no loader looks.
DRIVER_STAND_IN = "/opt/driver/libnvidia-ml.so.1"

_HERE = Path(__file__).parent
_PACKAGES = (
    "containerd containernetworking-plugins dnsmasq-base iproute2 iptables kmod linux-image-cloud-amd64 mount procps "
    "runc"
)
_BOOT_SECONDS = 1200
_ADDRESS = "10.96.0.15"
# On the node: the kubelet's port, and the one that `open_pod_port` forwards to a pod.
_KUBELET_PORT, _POD_PORT = 10250, 10260
_KUBELET_CLIENT = "kubelet-client"
_CLIENT_CERTIFICATE = f"{_KUBELET_CLIENT}.crt"
_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/mnt/settings/cni"}}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "isDefaultGateway": True,
            "ipMasq": True,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/24"}]]},
        }
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "resolvConf": "",
    # With it, a pod's status has the health of its devices.
    "featureGates": {"ResourceHealthStatus": True},
    "clusterDNS": ["10.244.0.1"],
    "clusterDomain": "cluster.local",
    "authentication": {"x509": {"clientCAFile": f"/mnt/settings/{_CLIENT_CERTIFICATE}"}},
}


class Guest:
    def __init__(self, port: socket.socket, network: PodNetwork, port_for_pods: int) -> None:
        self._network, self._port_for_pods = network, port_for_pods
        self._port = port.makefile("rw", errors="replace")
        self._answer()

    def shell(self, command: str) -> str:
        """The output of one line of shell, run as root on the node."""
        print(command, file=self._port, flush=True)
        return self._answer()

    def open_pod_port(self, address: str) -> None:
        """Lets the API server reach this `IP:PORT` of a pod, in place of the one that was opened before."""
        self.shell(f"iptables -t nat -I PREROUTING -d {_ADDRESS} -p tcp --dport {_POD_PORT} -j DNAT --to {address}")
        routes = {known: port for known, port in self._network.routes.items() if port != self._port_for_pods}
        self._network.routes = routes | {address: self._port_for_pods}

    def _answer(self) -> str:
        output = ""
        for line in self._port:
            if line == "::status 0\n":
                return output.strip()
            if line.startswith("::status "):
                raise RuntimeError(f"a command on the node failed: {output.strip()}")
            output += line
        raise RuntimeError("the node has stopped")


def client_certificate(directory: Path, name: str, subject: str) -> tuple[Path, Path]:
    """Creates a certificate that is its own authority, and returns it and its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = ("req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", subject)
    run(tool("openssl"), *request, "-out", certificate, "-keyout", key)
    return certificate, key


def flags_to_reach_guest(directory: Path, network: PodNetwork) -> list[str]:
    """Returns the API server's flags. It reaches the kubelet and pods only through the network's tunnel."""
    certificate, key = client_certificate(directory, _KUBELET_CLIENT, "/O=system:masters/CN=kube-apiserver")
    return [
        network.api_server_flag,
        "--kubelet-preferred-address-types=InternalIP",
        f"--kubelet-client-certificate={certificate}",
        f"--kubelet-client-key={key}",
    ]


@contextlib.contextmanager
def booted(plane: ControlPlane, network: PodNetwork) -> Iterator[Guest]:
    """The control plane must have been started with `flags_to_reach_guest` for its own directory."""
    kubelet, layout = tool("kubelet"), images()
    inputs: list[str | Path] = [_PACKAGES, str(kubelet), _HERE / "init.sh", _HERE / "nvml_stand_in.c"]
    system = cached("node's disk", inputs, lambda folder: _build_system(folder, kubelet))
    host_ports = {_KUBELET_PORT: free_port(), _POD_PORT: free_port()}
    network.routes[f"{_ADDRESS}:{_KUBELET_PORT}"] = host_ports[_KUBELET_PORT]
    inward = ",".join(f"hostfwd=tcp:127.0.0.1:{outer}-{_ADDRESS}:{inner}" for inner, outer in host_ports.items())
    disks = (system / "disk", _images_disk(layout, plane.directory), _settings_disk(plane))
    api_server = f"tcp:10.96.0.1:443-cmd:nc 127.0.0.1 {plane.url.rpartition(':')[2]}"
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-smp", "2", "-m", "4096"),
        *("-accel", "tcg,thread=multi", "-cpu", "Nehalem"),
        *("-kernel", system / "vmlinuz", "-initrd", system / "initrd.img"),
        *("-append", "root=/dev/vda rw init=/init.sh console=ttyS0 quiet panic=-1 mitigations=off net.ifnames=0"),
        # What the guest writes is thrown away with it.
        *(part for disk in disks for part in ("-drive", f"file={disk},format=raw,if=virtio,snapshot=on")),
        # That is the address of the Service `kubernetes`, so pods need no kube-proxy to reach it.
        *("-netdev", f"user,id=net,restrict=on,net=10.96.0.0/24,guestfwd={api_server},{inward}"),
        *("-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"),
        *(
            "-serial",
            f"file:{plane.directory / 'console.log'}",
            "-serial",
            f"unix:{plane.directory / 'shell'},server=on,wait=on",
        ),
    ]
    qemu = Process(command, plane.directory / "qemu.log")
    try:
        with socket.socket(socket.AF_UNIX) as port:
            wait_for(lambda: port.connect_ex(str(plane.directory / "shell")) == 0, "QEMU to start")
            port.settimeout(_BOOT_SECONDS)
            print("Booting the node and importing its images, which takes minutes", file=sys.stderr, flush=True)
            try:
                guest = Guest(port, network, host_ports[_POD_PORT])
            except (RuntimeError, TimeoutError):
                raise RuntimeError(f"the node did not boot: {(plane.directory / 'console.log').read_text()}") from None
            # The guest's clock starts up to a second behind the host's, which would add a second to a pod's bill.
            guest.shell(f"date --set=@{time.time() + 1}")
            wait_for(lambda: plane.cluster.get("Node", NODE), "the node to register", _BOOT_SECONDS)
            yield guest
    finally:
        qemu.stop()


def _build_system(folder: Path, kubelet: Path) -> None:
    root = folder / "root"
    debian(root, _PACKAGES.split())
    shutil.copy(kubelet, root / "usr/local/bin")
    shutil.copy(_HERE / "init.sh", root)
    library = root / DRIVER_STAND_IN.lstrip("/")
    library.parent.mkdir()
    run("gcc", "-shared", "-fPIC", "-o", library, _HERE / "nvml_stand_in.c")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, folder)
    run("mkfs.ext4", "-d", root, folder / "disk", "12G")
    shutil.rmtree(root)


def _images_disk(layout: Path, directory: Path) -> Path:
    (directory / "images").mkdir()
    run("tar", "--create", f"--file={directory / 'images/images.tar'}", f"--directory={layout}", ".")
    run("mkfs.ext4", "-d", directory / "images", directory / "images.disk", "2G")
    return directory / "images.disk"


def _settings_disk(plane: ControlPlane) -> Path:
    settings = plane.directory / "settings"
    (settings / "cni").mkdir(parents=True)
    kubeconfig = json.loads(plane.kubeconfig.read_text())
    kubeconfig["clusters"][0]["cluster"] = {"server": "https://10.96.0.1", "certificate-authority": "ca.crt"}
    files = {
        "name": NODE,
        "ca.crt": plane.ca_file.read_text(),
        "containerd.toml": _CONTAINERD,
        "cni/pods.conflist": json.dumps(_NETWORK),
        "kubelet.json": json.dumps(_KUBELET),
        _CLIENT_CERTIFICATE: (plane.directory / _CLIENT_CERTIFICATE).read_text(),
        "kubeconfig": json.dumps(kubeconfig),
    }
    for name, text in files.items():
        (settings / name).write_text(text)
    run("mkfs.ext4", "-d", settings, plane.directory / "settings.disk", "8M")
    return plane.directory / "settings.disk"
