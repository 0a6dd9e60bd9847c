"""The node's daemon, as the plugin sees it: its devices, and a tenant for each container.

Everything lies in one folder, which has the same path on the node and in the daemon's pod:

    client/         the libraries that containers get
    telewarp.ini    the operator's settings, then the containers' tenants
    telewarp.sock   and, in telewarp.sock.d/, the tenants' own sockets
    links/          for each set of units, a link to its present tenant's socket folder
    tenants.json    which tenant holds which units
    state/          the daemon's

A unit is one GiB of one device, and its id is the device's UUID, a slash and a number.
"""

import hashlib
import json
import logging
import secrets
import shutil
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PREFIX = Path(__file__).resolve().parents[3]
GIB = 1 << 30
# In telewarp.ini, after the operator's settings.
MARK = b"\n# The device plugin writes the rest.\n"
Tenants = dict[str, list[str]]


class DaemonError(Exception):
    pass


def device_of(unit: str) -> str:
    return unit.partition("/")[0]


def prefer(available: Iterable[str], required: list[str], count: int) -> list[str]:
    """Takes the fullest device that has room, or else as few devices as will do."""
    free: dict[str, list[str]] = {}
    for unit in sorted(set(available) - set(required)):
        free.setdefault(device_of(unit), []).append(unit)
    chosen = list(required)
    while free and (missing := count - len(chosen)) > 0:
        in_use = set(map(device_of, chosen))
        ranks = [(device not in in_use, len(units) < missing, abs(len(units) - missing), device)
                 for device, units in free.items()]
        chosen += free.pop(min(ranks)[-1])[:missing]
    return chosen


def write_whole(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Programs that have the old file mapped keep it."""
    draft = path.with_name(path.name + ".new")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)


class Node:
    def __init__(self, folder: Path, settings: Path) -> None:
        self.folder = folder
        self.settings = settings
        self.record = folder / "tenants.json"
        self.hall = folder / "telewarp.sock.d"
        self.devices: set[str] = set()  # all that the daemon has, drained or not
        self.lock = threading.Lock()
        self.tried_settings: bytes | None = None

    def prepare(self) -> None:
        """Before the daemon starts. The tenants follow once it has said which devices there are."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        for source in [PREFIX / "bin/telewarp", *(PREFIX / "lib/telewarp").rglob("*")]:
            if source.is_dir():
                continue
            copy = self.folder / "client" / source.relative_to(PREFIX)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink():
                copy.unlink(missing_ok=True)
                copy.symlink_to(source.readlink())
            else:
                write_whole(copy, source.read_bytes(), 0o755)
        (self.folder / "links").mkdir(exist_ok=True)
        write_whole(self.folder / "telewarp.ini", self.settings.read_bytes())

    def telewarp(self, *arguments: str) -> str:
        try:
            done = subprocess.run([self.folder / "client/bin/telewarp", *arguments], capture_output=True, text=True,
                                  env={"TELEWARP_SERVER": f"unix:{self.folder}/telewarp.sock"}, timeout=20, check=False)
        except subprocess.TimeoutExpired as error:
            raise DaemonError("the daemon does not answer") from error
        if done.returncode and not done.stdout:
            raise DaemonError(done.stderr.strip())
        return done.stdout

    def units(self, percent: int, use_cpu: bool) -> list[str]:
        """Those of the devices that take new contexts."""
        devices = json.loads(self.telewarp("devices", "--json"))["devices"]
        usable = [each for each in devices if each["index"] is not None and (use_cpu or each["kind"] != "CPU")]
        self.devices |= {each["uuid"] for each in usable}
        return [f"{each['uuid']}/{number:04}" for each in usable
                for number in range(each["memory_bytes"] * percent // 100 // GIB)]

    def link_of(self, units: Iterable[str]) -> Path:
        return self.folder / "links" / hashlib.sha256(" ".join(sorted(units)).encode()).hexdigest()[:32]

    def edits(self, units: Iterable[str]) -> tuple[dict[str, str], list[tuple[str, str]]]:
        """A container's variables, and its mounts as pairs of the inside and the outside."""
        spec = json.loads(self.telewarp("cdi", "--rootless", "--socket", f"{self.link_of(units)}/telewarp.sock"))
        parts: list[Any] = [spec["containerEdits"], spec["devices"][0]["containerEdits"]]
        return (dict(each.split("=", 1) for part in parts for each in part["env"]),
                [(each["containerPath"], each["hostPath"]) for part in parts for each in part["mounts"]])

    def tenants(self) -> Tenants:
        return dict(json.loads(self.record.read_bytes())) if self.record.exists() else {}

    def configure(self, settings: bytes, tenants: Tenants) -> None:
        lines = []
        for name, units in tenants.items():
            lines += [f"[tenant {name}]", "socket = yes", f"memory = {len(units)}G", f"weight = {len(units)}"]
            lines += [f"devices = {each}" for each in sorted(set(map(device_of, units)) & self.devices) or ["none"]]
        path = self.folder / "telewarp.ini"
        before = path.read_bytes()
        write_whole(path, settings + MARK + "\n".join([*lines, ""]).encode())
        try:
            self.telewarp("reload")
        except DaemonError:
            # A daemon that restarts must find a file that it can read.
            write_whole(path, before)
            raise

    def follow_settings(self, always: bool) -> None:
        """Bad settings are logged, and leave the last good ones in force."""
        with self.lock:
            settings = self.settings.read_bytes()
            if settings == self.tried_settings and not always:
                return
            try:
                self.configure(settings, self.tenants())
                logging.info("applied %s", self.settings)
            except DaemonError as error:
                logging.error("%s is not applied: %s", self.settings, error)
                # Unless the file is at fault, this fails too, and the next round tries again.
                self.configure(self.running_settings(), self.tenants())
            self.tried_settings = settings

    def running_settings(self) -> bytes:
        return (self.folder / "telewarp.ini").read_bytes().partition(MARK)[0]

    def forget_devices(self) -> None:
        """A daemon that restarts may find other devices, and would refuse a file that names the old ones."""
        with self.lock:
            self.devices = set()
            # One that never started may be waiting for the operator to mend the settings.
            has_run = self.tried_settings is not None
            write_whole(self.folder / "telewarp.ini", self.running_settings() if has_run else self.settings.read_bytes())

    def start_tenant(self, pod: str, units: list[str]) -> str:
        """The kubelet never says that a container has ended, so a tenant lasts until one of its units is reused."""
        name = f"{pod[:23]}@{secrets.token_hex(4)}"
        with self.lock:
            if not self.devices:
                raise DaemonError("the daemon is not running, or has no device")
            tenants = {other: held for other, held in self.tenants().items() if set(units).isdisjoint(held)}
            tenants[name] = units
            self.configure(self.running_settings(), tenants)
            write_whole(self.record, json.dumps(tenants).encode())
            link = self.link_of(units)
            link.unlink(missing_ok=True)
            link.symlink_to(self.hall / name)
            self.sweep(tenants)
        return name

    def sweep(self, tenants: Tenants) -> None:
        for link in (self.folder / "links").iterdir():
            if link.readlink().name not in tenants:
                link.unlink()
        pattern = "*@" + "[0-9a-f]" * 8
        for folder in [*self.hall.glob(pattern), *self.folder.glob(f"state/*/{pattern}")]:
            if folder.name not in tenants:
                # A worker that is being ended may still write. The next sweep gets the rest.
                shutil.rmtree(folder, ignore_errors=True)
