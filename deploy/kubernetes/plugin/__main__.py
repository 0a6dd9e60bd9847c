"""Telewarp's device plugin. It offers GPU memory to the kubelet, and makes each container that gets some a tenant."""

import argparse
import contextlib
import logging
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kubelet
from kubelet import MESSAGES, grpc
from node import DaemonError, Node, prefer

RESOURCE = "telewarp.internal/memory-gib"
OPTIONS = MESSAGES["Options"](wants_pre_start=True, has_preferences=True)


class Plugin:
    def __init__(self, node: Node, options: argparse.Namespace) -> None:
        self.node = node
        self.options = options
        self.socket: Path = options.kubelet / "device-plugins/telewarp.sock"
        self.server: Any = None
        self.is_registered = False
        self.health: dict[str, bool] = {}  # replaced, never changed, since other threads read it

    def watch(self, _: Any, context: Any) -> Iterator[Any]:
        told = None
        while context.is_active():
            if told != (health := self.health):
                told = health
                yield MESSAGES["Offer"](units=[{"id": unit, "health": "Healthy" if is_well else "Unhealthy"}
                                               for unit, is_well in health.items()])
            time.sleep(self.options.interval / 4)
        self.is_registered = False

    def choose(self, wishes: Any, _: Any) -> Any:
        return MESSAGES["UnitsOfContainers"](containers=[
            {"ids": prefer(wish.available, list(wish.required), wish.count)} for wish in wishes.containers])

    def allocate(self, request: Any, _: Any) -> Any:
        """The kubelet keeps the answer, over restarts and reboots, so it depends on nothing but the units."""
        return MESSAGES["Edits"](containers=[
            {"variables": variables,
             "mounts": [{"inside": inside, "outside": outside, "is_read_only": True} for inside, outside in mounts]}
            for variables, mounts in (self.node.edits(container.ids) for container in request.containers)])

    def pod_holding(self, units: set[str]) -> str:
        """Only for the tenant's name. The kubelet does not list what init containers hold."""
        with contextlib.suppress(grpc.RpcError):
            pods = kubelet.call(self.options.kubelet / "pod-resources/kubelet.sock", "/v1.PodResourcesLister/List",
                                MESSAGES["Nothing"](), "Pods").pods
            for pod in pods:
                if any(holding.resource == RESOURCE and not units.isdisjoint(holding.ids)
                       for container in pod.containers for holding in container.holdings):
                    return str(pod.name)
        return "pod"

    def pre_start(self, units: Any, context: Any) -> Any:
        """Not at allocation, which gives a pod's init container and its main one the same units before either runs."""
        try:
            name = self.node.start_tenant(self.pod_holding(set(units.ids)), list(units.ids))
            logging.info("tenant %s has %d GiB", name, len(units.ids))
        except DaemonError as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        return MESSAGES["Nothing"]()

    def survey(self) -> None:
        known = set(self.node.devices)
        try:
            units = self.node.units(self.options.memory_percent, self.options.use_cpu)
            self.node.follow_settings(always=self.node.devices != known)
        except DaemonError as error:
            logging.warning("%s", error)
            self.node.forget_devices()
            units = []
        health = dict.fromkeys(self.health, False) | dict.fromkeys(units, True)
        if health != self.health or not self.server:
            logging.info("offering %d GiB", len(units))
        self.health = health

    def stop(self) -> None:
        if self.server:
            self.server.stop(None).wait()

    def register(self) -> None:
        """A kubelet that starts removes the plugins' sockets, and has forgotten them."""
        if not self.server or not self.socket.exists():
            self.stop()
            self.server = kubelet.serve(self.socket, "v1beta1.DevicePlugin", {
                "GetDevicePluginOptions": ("Nothing", lambda *_: OPTIONS),
                "GetPreferredAllocation": ("Wishes", self.choose),
                "Allocate": ("UnitsOfContainers", self.allocate),
                "PreStartContainer": ("Units", self.pre_start),
            }, {"ListAndWatch": ("Nothing", self.watch)})
            self.is_registered = False
        if self.is_registered:
            return
        try:
            kubelet.call(self.socket.with_name("kubelet.sock"), "/v1beta1.Registration/Register",
                         MESSAGES["Registration"](version="v1beta1", endpoint=self.socket.name, resource=RESOURCE,
                                                  options=OPTIONS))
            self.is_registered = True
            logging.info("registered %s", RESOURCE)
        except grpc.RpcError as error:
            logging.warning("cannot register with the kubelet in %s: %s", self.socket.parent, error.details())


def main() -> None:
    parser = argparse.ArgumentParser("device-plugin", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="shared with the daemon, at its path on the node")
    parser.add_argument("--settings", type=Path, required=True, help="the operator's part of the daemon's settings")
    parser.add_argument("--prepare", action="store_true", help="only fill the folder, before the daemon starts")
    parser.add_argument("--kubelet", type=Path, default=Path("/var/lib/kubelet"), help="the kubelet's folder")
    parser.add_argument("--memory-percent", type=int, default=90, help="the part of each device to offer")
    parser.add_argument("--use-cpu", action="store_true", help="offer the CPU where there is no GPU")
    parser.add_argument("--interval", type=float, default=2, help="seconds between looks at the daemon")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    os.umask(0o022)
    node = Node(options.folder, options.settings)
    if options.prepare:
        node.prepare()
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    plugin = Plugin(node, options)
    try:
        while True:
            plugin.survey()
            plugin.register()
            time.sleep(options.interval)
    except KeyboardInterrupt:
        pass
    finally:
        plugin.stop()


main()
