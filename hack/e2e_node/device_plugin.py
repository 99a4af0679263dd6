"""A device plugin for made-up cards, which runs in a pod on the real node and needs only grpcio.

It offers the devices in /cards/offered, one "ID Healthy" or "ID Unhealthy" on each line, and follows that file.
https://github.com/kubernetes/kubelet/blob/master/pkg/apis/deviceplugin/v1beta1/api.proto
"""

import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

_SOCKETS, _ENDPOINT = Path("/var/lib/kubelet/device-plugins"), "cards.sock"
_OFFERED = Path("/cards/offered")


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field of protobuf. None of ours is longer than 127 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def _list_and_watch(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
    sent = None
    while context.is_active():
        if (offered := _OFFERED.read_bytes()) != sent:
            devices = (line.split() for line in offered.splitlines())
            yield b"".join(_field(1, _field(1, name) + _field(2, health)) for name, health in devices)
            sent = offered
        time.sleep(0.5)


def main() -> None:
    methods: dict[str, Any] = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(_list_and_watch),
        # The kubelet asks for one container at a time, and a made-up card has nothing to mount.
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda request, context: _field(1, b"")),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix:{_SOCKETS / _ENDPOINT}")
    server.start()
    with grpc.insecure_channel(f"unix:{_SOCKETS}/kubelet.sock", [("grpc.default_authority", "localhost")]) as kubelet:
        register: Any = kubelet.unary_unary("/v1beta1.Registration/Register")
        register(_field(1, b"v1beta1") + _field(2, _ENDPOINT.encode()) + _field(3, b"nvidia.com/gpu"))
    signal.signal(signal.SIGTERM, lambda *_: server.stop(0))
    server.wait_for_termination()


if __name__ == "__main__":
    main()
