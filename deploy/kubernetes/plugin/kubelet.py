"""Calls to and from the kubelet, over gRPC. The build compiles kubelet.proto to kubelet.pb."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

# None of these has types.
grpc = import_module("grpc")
descriptors = import_module("google.protobuf.descriptor_pb2")
factory = import_module("google.protobuf.message_factory")

SCHEMA = descriptors.FileDescriptorSet.FromString(Path(__file__).with_name("kubelet.pb").read_bytes())
MESSAGES: dict[str, Any] = factory.GetMessages(SCHEMA.file)
# From a method's name to the kind of its request, and its handler.
Methods = dict[str, tuple[str, Callable[[Any, Any], Any]]]


def pack(message: Any) -> Any:
    return message.SerializeToString()


def call(socket: Path, method: str, request: Any, reply_kind: str = "Nothing") -> Any:
    with grpc.insecure_channel(f"unix:{socket}", [("grpc.default_authority", "localhost")]) as channel:
        return channel.unary_unary(method, pack, MESSAGES[reply_kind].FromString)(request, timeout=5)


def serve(socket: Path, service: str, methods: Methods, streams: Methods) -> Any:
    """Gives the server, which runs until its stop()."""
    handlers = {name: make(handler, MESSAGES[kind].FromString, pack)
                for group, make in ((methods, grpc.unary_unary_rpc_method_handler),
                                    (streams, grpc.unary_stream_rpc_method_handler))
                for name, (kind, handler) in group.items()}
    server = grpc.server(ThreadPoolExecutor(16), [grpc.method_handlers_generic_handler(service, handlers)])
    socket.unlink(missing_ok=True)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    return server
