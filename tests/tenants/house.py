"""A daemon with tenants, for the tests and the benchmark in this folder."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

PTX = Path(__file__).with_name("kernels.ptx")
# Each tenant is a user id that nobody has.
USERS = {name: 61001 + index for index, name in enumerate(("ann", "bob", "cat", "dan", "eve"))}
OUT_OF_MEMORY, NO_DEVICE, ILLEGAL_ADDRESS, TIMEOUT, LAUNCH_FAILED, NOT_PERMITTED = 2, 100, 700, 702, 719, 800


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


class Lodger:
    """One process of lodger.c. Without a command in front, it runs on the system's CUDA."""

    def __init__(self, build, prefix=(), user=None, ptx=PTX):
        self.errors = tempfile.TemporaryFile("w+")
        command = [*prefix, build / "tests/lodger", ptx, *([str(user)] if user else [])]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors,
                                        text=True)

    def tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def hear(self):
        """The CUresult and the two numbers after it."""
        return tuple(map(int, self.process.stdout.readline().split()))

    def ask(self, *words):
        self.tell(*words)
        return self.hear()

    def check(self, answer):
        assert answer[:1] == (0,), f"{answer}: {self.said()}"
        return answer[1:]

    def do(self, *words):
        return self.check(self.ask(*words))

    def stop_walking(self):
        """Gives the number of walks, all of which were right."""
        walks, _ = self.do("nothing")
        self.hear()
        return walks

    def said(self):
        return os.pread(self.errors.fileno(), 1 << 16, 0).decode()

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.errors.close()


class House(contextlib.ExitStack):
    """`settings` maps a section's name, or a tenant's, to its lines."""

    def __init__(self, build, *options, state=None, **settings):
        super().__init__()
        self.build = build
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        self.url = f"unix:{self.folder}/socket"
        self.state = state or self.folder / "state"
        self.config = self.folder / "telewarp.ini"
        self.write(**settings)
        with open(self.folder / "log", "w") as log:
            self.daemon = subprocess.Popen(["setpriv", "--pdeathsig", "TERM", build / "bin/telewarpd", "--socket",
                                            self.folder / "socket", "--config", self.config, "--state-dir", self.state,
                                            *options], stderr=log)
        self.callback(self.stop)
        eventually(lambda: "listening on unix" in self.log() or self.daemon.poll() is not None, 300)

    def stop(self):
        self.daemon.terminate()
        assert self.daemon.wait(60) == 0 and "Sanitizer" not in self.log(), self.log()

    def write(self, **settings):
        sections = [f"[{name}]\n{settings.get(name, '')}\n" for name in ("daemon", "default")]
        sections += [f"[tenant {name}]\nusers = {user}\n{settings.get(name, '')}\n" for name, user in USERS.items()]
        self.config.write_text("".join(sections))

    def log(self):
        return (self.folder / "log").read_text()

    def command(self, verb, *arguments):
        return [self.build / "bin/telewarp", verb, "--server", self.url, *map(str, arguments)]

    def telewarp(self, *arguments):
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=300, check=False)

    def status(self):
        return json.loads(self.telewarp("status", "--json").stdout)

    def has_gpu(self):
        devices = json.loads(self.telewarp("devices", "--json").stdout)["devices"]
        return any(device["kind"] != "CPU" for device in devices)

    def workers(self):
        return set(map(int, Path(f"/proc/{self.daemon.pid}/task/{self.daemon.pid}/children").read_text().split()))

    def context(self, lodger):
        return next((each for each in self.status()["contexts"] if each["pid"] == lodger.process.pid), None)

    def lodger(self, tenant=None, *options, ptx=PTX):
        lodger = Lodger(self.build, self.command("run", "--no-jit-help", *options), USERS.get(tenant), ptx)
        self.callback(lambda: lodger.errors.closed or lodger.close())
        return lodger

    def started(self, *arguments):
        lodger = self.lodger(*arguments)
        lodger.do("start")
        return lodger
